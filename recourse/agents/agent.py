"""What the agents share: settings, training, fine-tuning and saving."""

import copy
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ..attribution.method import Attributor, check_attributor
from ..devices import check_device
from ..envs import rewards
from ..envs.actions import SHARES, Actions
from ..envs.episodes import ActionKind
from ..envs.observation import Observer
from ..envs.population import can_act, denied_rows
from ..errors import ProblemError, SettingError, is_number, require_count
from ..files import FilePath
from ..plans.method import Method, check_helper, helper_for
from ..problem.problem import Problem
from ..problem.query import Query
from ..problem.schema import plain
from ..search.guides import Guide
from ..search.methods import SearchMethod
from ..search.preference import Preference
from ..search.stand_in.learning import TRAIN_CALLS
from ..search.stand_in.stand_in import StandIn
from . import storage
from .config import TrainConfig, Training, neighbourhood
from .over_time.guides import LearnedGuide
from .over_time.practice import practice_rows
from .weights import Weights

_STUDIED_ROWS = 4_000  # a guide or a teacher works on each row, so it gets fewer
_FEWEST_ROWS = 2_000  # that a stand-in is learned from, by default
_STEPS_OVER_TIME = 700_000
_TUNING_DIVISOR = 8  # fine-tuning takes an eighth of the steps
_TUNING_RATE = 0.3  # of the learning rate
_CURVE_TITLES = {
    "reward": "Mean return",
    "success": "Share that succeed",
    "cost": "Cost of a success",
}

Callback = Callable[[int, "Agent"], object]


class Agent(SearchMethod):
    """The base class of `PPO` and `PDQN`, which list its settings.

    An agent is a policy that `fit` trains on the denied training rows. It then guides the search
    for each applicant's plan, and can be saved and fine-tuned.

    Example:
        >>> isinstance(agent, rc.Agent)
        True
        >>> agent.learning_curve.columns.tolist()
        ['steps', 'reward', 'success', 'cost']
    """

    kind: ClassVar[str]  # its name in a saved file
    default_steps: ClassVar[int]  # on a problem that has only features
    action_kind: ClassVar[ActionKind]
    observer: ClassVar[type[Observer]] = Observer
    saved: ClassVar[tuple[str, ...]] = (
        "seed", "steps", "patience", "hidden", "learning_rate", "beam", "tighten", "max_calls",
        "train_calls",
    )  # fmt: skip

    def __init__(
        self,
        *,
        seed: int,
        steps: int | None,
        patience: int | None,
        reward: rewards.Term | None,
        guide: Attributor | None,
        teacher: Method | None,
        hidden: Sequence[int],
        learning_rate: float,
        beam: int,
        tighten: bool,
        max_calls: int | None,
        stand_in: bool | SearchMethod,
        train_calls: int | None,
        progress: bool,
        callback: Callback | None,
        device: str,
    ) -> None:
        super().__init__(
            beam=beam,
            tighten=tighten,
            max_calls=max_calls,
            stand_in=stand_in,
            train_calls=train_calls,
            device=device,
        )
        self.seed = require_count("seed", seed, 0)
        self.steps = None if steps is None else require_count("steps", steps)
        if self.seed >= 2**32:
            raise SettingError(f"seed must be under 2**32, not {seed}.")
        self.patience = None if patience is None else require_count("patience", patience)
        if not isinstance(hidden, Sequence):
            raise SettingError(f"hidden must list the widths of the layers, not be {hidden!r}.")
        for width in hidden:
            require_count("hidden", width)
        self.hidden = hidden
        if not (is_number(learning_rate) and learning_rate > 0):
            raise SettingError(f"learning_rate must be a number above 0, not {learning_rate!r}.")
        self.learning_rate = float(learning_rate)
        self.reward = reward
        self.progress = progress
        if guide is not None:
            check_attributor("guide", guide)
        check_helper("teacher", teacher)
        if not (callback is None or callable(callback)):
            raise SettingError(f"callback must be a function, not {callback!r}.")
        self.guide = guide
        self.teacher = teacher
        self.callback = callback

    @abstractmethod
    def train(self, config: TrainConfig) -> tuple[Weights, pd.DataFrame]:
        """Return the trained networks and the learning curve."""

    @abstractmethod
    def follow(self, weights: Weights, observe: Observer) -> Guide:
        """Return the guide that acts on trained networks."""

    @abstractmethod
    def train_over_time(self, config: Training) -> tuple[Weights, pd.DataFrame]:
        """Do as `train` on a problem with actions."""

    @abstractmethod
    def follow_over_time(self, weights: Weights, problem: Problem) -> LearnedGuide:
        """Do as `follow` on a problem with actions."""

    def prepare(self, problem: Problem) -> None:
        steps = self._steps_for(problem)
        self._learn(problem, start=None, around=None, steps=steps, rate=self.learning_rate)

    def _steps_for(self, problem: Problem) -> int:
        return self.steps or (_STEPS_OVER_TIME if problem.over_time else self.default_steps)

    def make_guide(self, problem: Problem, actions: Actions) -> Guide:
        observe = self.observer(problem, actions, self.action_kind == "hybrid")
        return self.follow(self._weights, observe)

    def _new_stand_in(self, problem: Problem) -> StandIn | None:
        """A short training learns the model from as many rows as it has steps."""
        calls = min(max(self.steps or TRAIN_CALLS, _FEWEST_ROWS), TRAIN_CALLS)
        learned = partial(self._stand_in_for, problem, seed=self.seed, progress=self.progress)
        try:
            return learned(calls=calls)
        except ProblemError:  # so few may hold no denied row
            if self.train_calls or calls == TRAIN_CALLS:
                raise
            return learned(calls=TRAIN_CALLS)

    def _learn(
        self, problem: Problem, *, start: Weights | None, around: Any, steps: int, rate: float
    ) -> None:
        """Train from the weights `start`, if given, on the denied training rows or `around` one."""
        if problem.over_time:
            self._check_over_time()
        near = None if around is None else neighbourhood(problem, around)
        is_same = start is not None and problem is self._problem
        stand_in = self.stand_in_ if is_same else self._new_stand_in(problem)
        searched = problem if stand_in is None else stand_in.problem
        if start is not None and not is_same:
            self.teacher = self.teacher and self.teacher.fitted_to(searched)
        if near is not None:
            applicants = near if stand_in is None else stand_in.right_about(near)
        else:
            applicants = self._denied(searched, stand_in, steps)
        training = Training(
            applicants=applicants,
            hidden=list(map(int, self.hidden)),
            steps=steps,
            learning_rate=rate,
            seed=self.seed,
            patience=self.patience,
            progress=self.progress,
            report=None if self.callback is None else partial(self._report, problem, stand_in),
            device=check_device(self.device),
            start=start,
        )
        if problem.over_time:
            weights, curve = self.train_over_time(training)
        else:
            weights, curve = self.train(self._config(training))
        self._holding(weights, curve, problem, stand_in)

    def _denied(self, searched: Problem, stand_in: StandIn | None, steps: int) -> Query:
        """Return the applicants to train on."""
        try:
            if searched.over_time:
                return practice_rows(searched, count=steps, seed=self.seed)
            return denied_rows(searched, Actions(searched))
        except ProblemError:
            # Where denials are rare, a stand-in from few rows may approve everyone.
            known = None if stand_in is None else stand_in.denied
            if known is None or not (searched.over_time or len(can_act(known))):
                raise
            return known if searched.over_time else known.select(can_act(known))

    def _check_over_time(self) -> None:
        for name in ("reward", "guide", "teacher", "curiosity"):
            if getattr(self, name, None) not in (None, 0.0):
                raise SettingError(
                    f"{name} is for problems that have only features. With actions, an agent "
                    "learns from their costs and the failure_cost, so state it there."
                )

    def _config(self, training: Training) -> TrainConfig:
        applicants = training.applicants
        teacher = self.teacher
        reward = rewards.default() if self.reward is None else self.reward
        if self.guide is not None:
            reward = reward + rewards.Attributed(self.guide)
        if teacher is not None:
            teacher = helper_for("teacher", teacher, training.problem)
        if self.guide is not None or teacher is not None:
            applicants = applicants.select(np.arange(min(len(applicants), _STUDIED_ROWS)))
        return TrainConfig(
            **vars(replace(training, applicants=applicants)),
            actions=self.action_kind,
            observer=self.observer,
            reward=reward,
            teacher=teacher,
        )

    def _report(
        self,
        problem: Problem,
        stand_in: StandIn | None,
        steps: int,
        weights: Weights,
        curve: pd.DataFrame,
    ) -> None:
        assert self.callback is not None
        self.callback(steps, copy.copy(self)._holding(weights, curve, problem, stand_in))

    def fine_tune(
        self, problem: Problem | None = None, *, around: Any = None, steps: int | None = None
    ) -> Self:
        """Train on from this agent's weights, which is quicker than starting again.

        Args:
            problem: Another problem, as after the model was retrained.
            around: One applicant. Training is then on that row and on rows near it.
            steps: How long to train. It is an eighth of the agent's `steps` by default.

        Returns:
            A new agent. This one stays as it is.

        Example:
            >>> stricter = rc.Problem(model, data, target=rc.Target(at_least=70), features=features)
            >>> agent.fine_tune(stricter).explain(denied).counterfactuals["income"].tolist()
            [60, 60]
        """
        own = self.problem  # raises unless fitted
        return self.tuned(self._weights, own if problem is None else problem, around, steps)

    def tuned(self, start: Weights, problem: Problem, around: Any, steps: int | None) -> Self:
        if not isinstance(problem, Problem):
            raise SettingError(f"fine_tune takes a Problem, not {type(problem).__name__}.")
        steps = max(self._steps_for(problem) // _TUNING_DIVISOR, 1) if steps is None else steps
        if ("steps left" in start.inputs) != problem.over_time:
            raise SettingError(
                "An agent for actions and one for features alone have nothing in common. "
                "Train a new one."
            )
        began = time.perf_counter()
        agent = copy.copy(self)
        if problem is not self._problem:  # a shared stand-in is of another model
            agent.stand_in = self.stand_in is not False
        agent._learn(
            problem,
            start=start,
            around=around,
            steps=require_count("steps", steps),
            rate=_TUNING_RATE * self.learning_rate,
        )
        agent.fit_seconds = time.perf_counter() - began
        return agent

    def _holding(
        self,
        weights: Weights,
        curve: pd.DataFrame,
        problem: Problem,
        stand_in: StandIn | None,
        shares: Sequence[float] = SHARES,
    ) -> Self:
        """Take trained networks, whose actions have the sizes `shares`."""
        searched = problem if stand_in is None else stand_in.problem
        self._weights = weights
        self._curve = curve
        if problem.over_time:
            self._cost_guide = self.follow_over_time(weights, searched)
        else:
            self._actions = Actions(searched, shares)
            self._guide = self.make_guide(searched, self._actions)
            self._preference = Preference.of(self.reward, searched)
        self.stand_in_ = stand_in
        self._problem = problem
        return self

    @property
    def learning_curve(self) -> pd.DataFrame:
        """A line for each update: `steps`, and episodes' mean `reward`, `success` and `cost`."""
        _ = self.problem  # raises unless fitted
        return self._curve

    def plot_learning_curve(self) -> Any:
        """Draw how the agent improved in training.

        Returns:
            A matplotlib figure of `learning_curve`.

        Example:
            >>> figure = agent.plot_learning_curve()
        """
        from matplotlib import pyplot  # slow to import

        curve = self.learning_curve
        figure, axes = pyplot.subplots(1, len(_CURVE_TITLES), figsize=(10, 3), layout="constrained")
        for axis, (column, title) in zip(axes, _CURVE_TITLES.items(), strict=True):
            axis.plot(curve["steps"] / 1_000, curve[column])
            axis.set(title=title, xlabel="Thousands of steps")
            axis.grid(alpha=0.3)
        figure.suptitle("Training episodes: the policy alone, exploring")
        return figure

    def save(self, path: FilePath) -> None:
        """Write the agent and its problem, without the model or any rows, for `recourse.load`.

        Args:
            path: The file to write.

        Example:
            >>> agent.save("agent.rc")
            >>> rc.load("agent.rc", model).steps
            1000
        """
        problem = self.problem
        settings = {name: plain(getattr(self, name)) for name in self.saved}
        settings["hidden"] = list(map(int, self.hidden))
        settings["stand_in"] = self.stand_in is not False
        stored = storage.Stored(
            kind=self.kind,
            settings=settings,
            shares=() if problem.over_time else self._actions.shares,
            weights=self._weights,
            curve=self._curve,
            stand_in={} if self.stand_in_ is None else self.stand_in_.arrays,
            needs_reward=self._preference is not None,
        )
        storage.write(path, stored, problem)

    def restore(self, stored: storage.Stored, problem: Problem) -> Self:
        is_wanted = stored.stand_in and problem.copy is None
        stand_in = StandIn(problem, stored.stand_in) if is_wanted else None
        return self._holding(stored.weights, stored.curve, problem, stand_in, stored.shares)
