"""A batch of episodes, stepped as one array. The Gymnasium faces are thin layers over this."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Bools, Floats, Ints
from ..errors import SettingError, is_number
from ..problem.problem import Problem
from ..problem.query import Query
from . import transition
from .actions import Actions
from .checks import (
    check_amounts,
    check_choices,
    check_no_other_settings,
    observer_class,
    one_for_each,
)
from .observation import Observer
from .population import LazyPopulation, Population, denied_rows, given_rows
from .rewards import Step, Term, bind
from .transition import Moves, State

ActionKind = Literal["discrete", "hybrid"]


def check_action_kind(actions: Any) -> None:
    if actions not in ("discrete", "hybrid"):
        raise SettingError(f"actions must be 'discrete' or 'hybrid', not {actions!r}.")


@dataclass(frozen=True)
class Result:
    """What one step gave each episode."""

    reward: Floats
    terminated: Bools
    truncated: Bools
    succeeded: Bools
    illegal: Bools


class BaseEpisodes(ABC):
    """`count` episodes that step together, on either kind of problem.

    Attributes:
        n_choices: How many discrete actions there are or, if `hybrid`, choices with an amount.
        mask: (count, n_choices): those that are legal now.
        steps: How many steps each episode has taken, illegal ones included.
    """

    n_choices: int
    mask: Bools
    observer: Any

    def __init__(
        self,
        problem: Problem,
        count: int,
        *,
        actions: ActionKind = "discrete",
        freeze_rate: float = 0.0,
        illegal_penalty: float = 1.0,
        **unknown: Any,
    ) -> None:
        check_no_other_settings(unknown)
        if not isinstance(problem, Problem):
            raise SettingError(f"problem must be a Problem, not {type(problem).__name__}.")
        check_action_kind(actions)
        if not (is_number(freeze_rate) and 0 <= freeze_rate < 1 and is_number(illegal_penalty)):
            raise SettingError("freeze_rate must lie in [0, 1), and illegal_penalty be a number.")
        self.problem = problem
        self.count = count
        self.hybrid = actions == "hybrid"
        self.freeze_rate = freeze_rate
        self.illegal_penalty = illegal_penalty

    def reset(self, rng: np.random.Generator, options: dict[str, Any] | None = None) -> None:
        """Start every episode, from the denied training rows or from `options["row"]`."""
        if unknown := set(options or ()) - {"row"}:
            raise SettingError(f"reset takes only the option 'row', not {sorted(unknown)}.")
        given = (options or {}).get("row")
        self.rng = rng
        self._drawn = given is None
        self.steps = np.zeros(self.count, int)
        self._start(None if given is None else self._given(given))

    @abstractmethod
    def _start(self, given: Query | None) -> None:
        """Start every episode from some applicants, or else from the denied training rows."""

    @abstractmethod
    def restart(self, which: Bools) -> None:
        """Start some episodes again, from the applicants of the last `reset`."""

    @abstractmethod
    def step(self, choice: ArrayLike, amount: ArrayLike | None = None) -> Result:
        """Take an action in each episode: a discrete one, or a choice and its `amount`."""

    @abstractmethod
    def observe(self, which: Bools | slice = slice(None)) -> NDArray[np.float32]:
        """Return what an agent sees in some episodes."""

    @property
    @abstractmethod
    def cost(self) -> Floats:
        """What each episode has spent so far."""

    def _given(self, rows: Any) -> Query:
        if isinstance(rows, Integral):
            data = self.problem.sample(np.iinfo(int).max)
            if not 0 <= int(rows) < len(data):
                raise SettingError(f"row must be a position from 0 to {len(data) - 1}, not {rows}.")
            rows = data.iloc[[rows]]
        return given_rows(self.problem, rows, "row")

    def _given_rows(self, size: int, count: int) -> Ints:
        """Pick `count` of `size` given rows. A table with one for each episode goes in order."""
        in_order = size == count == self.count
        return np.arange(size) if in_order else self.rng.integers(size, size=count)

    @property
    def _freezes(self) -> bool:
        return bool(self.freeze_rate) and self._drawn

    def _drawn_frozen(self, is_open: Bools) -> Bools:
        """Pick what to freeze in new episodes, and never all that `is_open` in one."""
        rate = self.freeze_rate * self.rng.integers(2, size=(len(is_open), 1))
        frozen: Bools = self.rng.random(is_open.shape) < rate
        frozen &= (is_open & ~frozen).any(axis=1, keepdims=True)
        return frozen

    def _checked(self, choice: ArrayLike, amount: ArrayLike | None) -> tuple[Ints, Floats | None]:
        """Return each episode's choice, and its amount if `hybrid`."""
        choices = one_for_each(choice, self.count)
        check_choices(choices, self.n_choices)
        if not self.hybrid:
            return choices.astype(int), None
        amounts = one_for_each(amount, self.count).astype(float)
        check_amounts(amounts)
        return choices.astype(int), amounts


class Episodes(BaseEpisodes):
    """The episodes of a problem that has only features. The settings are those of `RecourseEnv`.

    Args:
        applicants: Whom to draw from, in place of the denied training rows.
    """

    observer: Observer

    def __init__(
        self,
        problem: Problem,
        count: int,
        *,
        reward: Term | None = None,
        observer: type[Observer] | None = None,
        applicants: Query | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(problem, count, **settings)
        self.actions = Actions(problem)
        self.observer = observer_class(observer, Observer)(problem, self.actions, self.hybrid)
        self.reward = bind(reward, problem)
        self.n_choices = len(problem.space if self.hybrid else self.actions)
        self._query = applicants
        self.most_steps = 4 * problem.max_changes + 8  # only illegal actions can use these up

    @cached_property
    def denied(self) -> Population:
        """The applicants whom episodes are drawn from, unless `reset` is given others."""
        if self._query is None and self.problem.copy is None:
            return LazyPopulation(self.problem, self.actions)
        query = self._query or denied_rows(self.problem, self.actions)
        return Population.of(query, self.actions)

    @property
    def cost(self) -> Floats:
        return self.state.cost

    def _start(self, given: Query | None) -> None:
        self.population = self.denied if given is None else Population.of(given, self.actions)
        self.state = self._draw(self.count)
        self._update_mask()

    def restart(self, which: Bools) -> None:
        self.state = self.state[np.arange(self.count)]  # a reward term may have kept the old one
        self.state[which] = self._draw(int(which.sum()))
        self.steps[which] = 0
        self._update_mask()

    def _draw(self, count: int) -> State:
        population = self.population
        if self._drawn:
            row = population.draw(count, self.rng)
        else:
            row = self._given_rows(len(population.query), count)
        state = population.root[row]
        if self._freezes:
            state.open = state.open & ~self._drawn_frozen(state.open)
        return state

    def _update_mask(self) -> None:
        mask = self.population.action_table.mask(self.state) & ~self.state.solved[:, None]
        self.mask = self.actions.any_by_feature(mask) if self.hybrid else mask

    def observe(self, which: Bools | slice = slice(None)) -> NDArray[np.float32]:
        return self.observer(self.state[which], self.population.action_table)

    def step(self, choice: ArrayLike, amount: ArrayLike | None = None) -> Result:
        """Take an action in each episode: a discrete one, or a feature and its `amount`."""
        query = self.population.query
        before = self.state
        moves = self._legal_moves(choice, amount)
        outcome = transition.score_moves(query, before, moves)
        scored = np.isfinite(outcome.gap)  # a row that the model refuses is no place to be
        moves = moves[scored]
        self.state = before[np.arange(self.count)]
        self.state[moves.parent] = transition.apply_moves(query, before, moves, outcome[scored])
        self.steps += 1
        self._update_mask()
        illegal = np.ones(self.count, bool)
        illegal[moves.parent] = False
        terminated = np.count_nonzero(self.mask, axis=1) == 0
        truncated = ~terminated & (self.steps >= self.most_steps)
        solved = self.state.solved
        step = Step(
            query=query, before=before, after=self.state, succeeded=solved, ended=terminated
        )
        return Result(
            reward=self.reward(step) - self.illegal_penalty * illegal,
            terminated=terminated,
            truncated=truncated,
            succeeded=solved,
            illegal=illegal,
        )

    def _legal_moves(self, choice: ArrayLike, amount: ArrayLike | None) -> Moves:
        table = self.population.action_table
        chosen, amounts = self._checked(choice, amount)
        parent = np.flatnonzero(self.mask[np.arange(self.count), chosen])
        if amounts is None:
            return table.moves(self.state, parent, chosen[parent])
        moves = table.hybrid(self.state, parent, chosen[parent], amounts[parent])
        return moves[transition.legal(table.query, self.state, moves)]
