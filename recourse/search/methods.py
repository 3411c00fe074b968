"""Methods that are the shared search with one guide or another."""

import copy
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from ..arrays import Ints
from ..devices import CPU, check_device
from ..envs.actions import Actions
from ..errors import SettingError, require_count
from ..plans import passes
from ..plans.method import Method, Proposals
from ..problem.actions.dynamics import States
from ..problem.meter import check_max_calls
from ..problem.problem import Problem
from ..problem.query import Query
from ..sequential.guides import CostGuide, PolicyGuide
from ..sequential.lookahead import LookAhead
from ..sequential.planner import Decide, Strategy, within_budget
from ..sequential.world import World
from .guides import Guide
from .preference import Preference
from .searcher import Searcher
from .stand_in.consulting import Consultant
from .stand_in.deciding import OnStandIn
from .stand_in.learning import FEWEST_TRAIN_CALLS, TRAIN_CALLS, learn
from .stand_in.stand_in import StandIn


class SearchMethod(Method):
    """A method that is the shared search, with the guide that `make_guide` gives.

    Args:
        beam: How many partial plans are kept for each applicant.
        tighten: Whether to drop and shorten changes until none can be. Both may be set after
            `fit`; `beam=1, tighten=False` is the guide alone.
        max_calls: The most rows that the model scores for an applicant's plan. It may be set after
            `fit` too.
        stand_in: Whether to learn a stand-in for a model that has no exact copy, or a fitted method
            whose stand-in to use.
        train_calls: The most rows that the model scores for that.
        device: A torch device, such as "cuda", on which to score the copy of a network. It may be
            set after `fit` too.
    """

    thread_safe = True
    plans_over_time = True
    stand_in_: StandIn | None = None  # the one that `fit` has learned
    _preference: Preference | None = None

    def __init__(
        self,
        *,
        beam: int = 5,
        tighten: bool = True,
        max_calls: int | None = None,
        stand_in: bool | SearchMethod = False,
        train_calls: int | None = None,
        device: str = CPU,
    ) -> None:
        self.beam = require_count("beam", beam)
        self.tighten = tighten
        self.max_calls = check_max_calls(max_calls)
        if not isinstance(stand_in, bool | SearchMethod):
            raise SettingError(f"stand_in must be True, False or a fitted agent, not {stand_in!r}.")
        self.stand_in = stand_in
        if train_calls is not None:
            train_calls = require_count("train_calls", train_calls, FEWEST_TRAIN_CALLS)
            if stand_in is not True:
                raise SettingError(
                    "train_calls limits the learning of a stand-in. Set stand_in=True."
                )
        self.train_calls = train_calls
        self.device = check_device(device)

    @abstractmethod
    def make_guide(self, problem: Problem, actions: Actions) -> Guide | None:
        """Return the policy that guides the search, if there is one, training it if need be."""

    def make_cost_guide(self, problem: Problem) -> CostGuide:
        """Return the guide of the look-ahead on a problem with actions, training it if need be."""
        return CostGuide(problem)

    def prepare(self, problem: Problem) -> None:
        stand_in = self._stand_in_for(problem)
        searched = problem if stand_in is None else stand_in.problem
        if problem.over_time:
            self._cost_guide = self.make_cost_guide(searched)
        else:
            actions = Actions(problem) if stand_in is None else stand_in.actions
            self._guide = self.make_guide(searched, actions)
            self._actions = actions
        self.stand_in_ = stand_in

    def _stand_in_for(
        self, problem: Problem, *, calls: int = TRAIN_CALLS, seed: int = 0, progress: bool = True
    ) -> StandIn | None:
        """Learn a stand-in if one is wanted. `calls` is for when `train_calls` is not set."""
        lender = self.stand_in
        if problem.copy is not None or lender is False:
            return None
        if lender is True or not lender.fitted:  # as in a clone
            calls = self.train_calls or getattr(lender, "train_calls", None) or calls
            device = check_device(self.device)
            return learn(problem, calls=calls, seed=seed, device=device, progress=progress)
        if lender.stand_in_ is None or lender.problem is not problem:
            raise SettingError(
                "stand_in must be True, or a method that has learned a stand-in for this very "
                "Problem."
            )
        return lender.stand_in_

    @property
    def ranks_plans(self) -> bool:
        return self._preference is not None

    @property
    def _first_pass(self) -> str:
        if self._guide is None:
            return passes.BEAM
        return passes.POLICY if self.beam == 1 and not self.tighten else passes.GUIDED_BEAM

    def policy_alone(self) -> Method | None:
        over_time = self.problem.over_time
        if not (isinstance(self._cost_guide, PolicyGuide) if over_time else self._guide):
            return None
        alone = copy.copy(self)
        alone.beam = 1
        alone.tighten = False
        return alone

    def strategy(self, world: World, states: States) -> Strategy:
        guide = self._cost_guide
        beam = require_count("beam", self.beam)
        decide: Decide = LookAhead(guide, beam=beam, tighten=self.tighten)
        found_by = passes.LOOK_AHEAD
        if isinstance(guide, PolicyGuide):
            found_by = passes.GUIDED_LOOK_AHEAD
            if beam == 1 and not self.tighten:
                decide = guide.decide
                found_by = passes.POLICY
        if self.stand_in_ is not None:
            decide = OnStandIn(self.stand_in_, decide)
        return Strategy(within_budget(decide, check_max_calls(self.max_calls)), found_by=found_by)

    def _wanting(self, query: Query) -> Ints:
        # The applicants' own rows go with the first questions, which saves a call.
        return super()._wanting(query) if self.stand_in_ is None else np.arange(len(query))

    def propose(self, query: Query) -> Proposals:
        max_calls = check_max_calls(self.max_calls)
        search = Searcher(
            self._actions,
            beam=require_count("beam", self.beam),
            tighten=self.tighten,
            guide=self._guide,
            name=self._first_pass,
            preference=self._preference,
        )
        if self.stand_in_ is not None:
            actions = self.stand_in_.actions_on_black_box
            fallback = replace(search, actions=actions, guide=None, name=passes.FALLBACK)
            return Consultant(self.stand_in_, search, fallback, max_calls)(query)
        device = check_device(self.device)
        if device != CPU:
            query = replace(query, problem=query.problem.scored_on(device))
        return replace(search, max_calls=max_calls)(query)


class Greedy(SearchMethod):
    """The search with no policy. It tries first the actions that gain most for their cost.

    Args:
        beam: How many partial plans are kept for each applicant. More find cheaper plans, slower.
        tighten: Whether to drop and shorten changes until none can be.
        max_calls: The most rows that the model scores for an applicant's plan, the final check
            included. Each further plan may take as many again.
        stand_in: True to learn a stand-in for a model that has no exact copy, as agents do. Or a
            fitted agent, to use its stand-in.
        train_calls: The most rows that the model scores to learn that. The default is 280,000.
        device: A torch device, such as "cuda", on which to score the copy of a network.

    Example:
        >>> rc.Greedy().fit(problem).explain(denied).steps["after"].tolist()
        [40, 9]
    """

    def make_guide(self, problem: Problem, actions: Actions) -> None:
        return None
