"""Methods that are the shared search with one guide or another."""

import copy
from abc import abstractmethod
from dataclasses import replace

from ..devices import CPU, check_device
from ..envs.actions import Actions
from ..errors import require_count
from ..plans import passes
from ..plans.method import Method, Proposals
from ..problem.actions.dynamics import States
from ..problem.problem import Problem
from ..problem.query import Query
from ..sequential.guides import CostGuide, PolicyGuide
from ..sequential.lookahead import LookAhead
from ..sequential.planner import Strategy
from ..sequential.world import World
from .guides import Guide
from .searcher import Searcher


class SearchMethod(Method):
    """A method that is the shared search, with the guide that `make_guide` gives.

    Args:
        beam: How many partial plans are kept for each applicant.
        tighten: Whether to drop and shorten changes until none can be. Both may be set after
            `fit`; `beam=1, tighten=False` is the guide alone.
        device: A torch device, such as "cuda", on which to score the copy of a network. It may be
            set after `fit` too.
    """

    thread_safe = True
    plans_over_time = True

    def __init__(self, *, beam: int = 5, tighten: bool = True, device: str = CPU) -> None:
        self.beam = require_count("beam", beam)
        self.tighten = tighten
        self.device = check_device(device)

    @abstractmethod
    def make_guide(self, problem: Problem, actions: Actions) -> Guide | None:
        """Return the policy that guides the search, if there is one, training it if need be."""

    def make_cost_guide(self, problem: Problem) -> CostGuide:
        """Return the guide of the look-ahead on a problem with actions, training it if need be."""
        return CostGuide(problem)

    def prepare(self, problem: Problem) -> None:
        if problem.over_time:
            self._cost_guide = self.make_cost_guide(problem)
            return
        actions = Actions(problem)
        self._guide = self.make_guide(problem, actions)
        self._actions = actions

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
        look_ahead = LookAhead(guide, beam=beam, tighten=self.tighten)
        if not isinstance(guide, PolicyGuide):
            return Strategy(look_ahead, found_by=passes.LOOK_AHEAD)
        if beam == 1 and not self.tighten:
            return Strategy(guide.decide, found_by=passes.POLICY)
        return Strategy(look_ahead, found_by=passes.GUIDED_LOOK_AHEAD)

    def propose(self, query: Query) -> Proposals:
        device = check_device(self.device)
        if device != CPU:
            query = replace(query, problem=query.problem.scored_on(device))
        search = Searcher(
            self._actions,
            beam=require_count("beam", self.beam),
            tighten=self.tighten,
            guide=self._guide,
            name=self._first_pass,
        )
        return search(query)


class Greedy(SearchMethod):
    """The search with no training. It tries first the actions that gain most for their cost.

    Args:
        beam: How many partial plans are kept for each applicant. More find cheaper plans, slower.
        tighten: Whether to drop and shorten changes until none can be.
        device: A torch device, such as "cuda", on which to score the copy of a network.

    Example:
        >>> rc.Greedy().fit(problem).explain(denied).steps["after"].tolist()
        [40, 9]
    """

    def make_guide(self, problem: Problem, actions: Actions) -> None:
        return None
