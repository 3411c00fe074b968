"""A batch of episodes, stepped as one array. The Gymnasium faces are thin layers over this."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Bools, Floats, Ints
from ..density.training import training_rows
from ..errors import DataError, ProblemError, SettingError, is_number
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from ..problem.schema import as_frame
from . import transition
from .action_table import ActionTable, make_action_table
from .actions import Actions
from .checks import check_amounts, check_choices, one_for_each
from .observation import Observer
from .rewards import Step, Term, bind
from .transition import Moves, State

ActionKind = Literal["discrete", "hybrid"]
_MOST_TRAINING_ROWS = 50_000
_MOST_TABLE_CELLS = 1_500_000


def check_action_kind(actions: Any) -> None:
    if actions not in ("discrete", "hybrid"):
        raise SettingError(f"actions must be 'discrete' or 'hybrid', not {actions!r}.")


def denied_rows(problem: Problem, actions: Actions) -> Query:
    """Return training rows that miss the target and can do something about it, in random order."""
    query = training_rows(problem, _MOST_TRAINING_ROWS)
    wanting = can_act(query)
    if not len(wanting):
        raise ProblemError(
            "No row of the data misses the target and can change, so there is nothing to "
            "train on. Add such rows, or use Greedy, which needs none."
        )
    most = max(_MOST_TABLE_CELLS // len(actions), 256)
    return query.select(np.random.default_rng(0).permutation(wanting)[:most])


def given_rows(problem: Problem, rows: Any, field: str) -> Query:
    """Read rows that must all be usable."""
    frame, _ = as_frame(rows, field, problem.spec.data_columns)
    query, faults = make_query(problem, frame)
    if faults or not len(query):
        raise DataError(f"{field} cannot be used: {next(iter(faults.values()), 'it is empty.')}")
    return query


def can_act(query: Query) -> Ints:
    """List the applicants who miss the target, and have a feature that can move."""
    gap = query.own_gap
    return np.flatnonzero((gap > 0) & np.isfinite(gap) & (query.low <= query.high).any(axis=1))


@dataclass(frozen=True)
class Population:
    """Those whom episodes start from, with their first states and their actions."""

    query: Query
    root: State
    action_table: ActionTable

    @classmethod
    def of(cls, query: Query, actions: Actions) -> Population:
        root = transition.start(query, np.arange(len(query)))
        return cls(query=query, root=root, action_table=make_action_table(query, actions))


@dataclass(frozen=True)
class Result:
    """What one step gave each episode."""

    reward: Floats
    terminated: Bools
    truncated: Bools
    succeeded: Bools
    illegal: Bools


class Episodes:
    """`count` episodes that step together.

    Args:
        actions: "discrete", or "hybrid" for a feature and an amount from -1 to 1.
        reward: A sum of terms from `recourse.rewards`.
        freeze_rate: In half of the drawn episodes, each feature is frozen with this chance.
        illegal_penalty: Taken from the reward for an illegal action, which changes nothing.
        observer: A subclass of `Observer`, to change what an agent sees.
        applicants: Whom to draw from, in place of the denied training rows.
    """

    def __init__(
        self,
        problem: Problem,
        count: int,
        actions: ActionKind = "discrete",
        reward: Term | None = None,
        freeze_rate: float = 0.0,
        illegal_penalty: float = 1.0,
        observer: type[Observer] = Observer,
        applicants: Query | None = None,
    ) -> None:
        if not isinstance(problem, Problem):
            raise SettingError(f"problem must be a Problem, not {type(problem).__name__}.")
        check_action_kind(actions)
        if not (is_number(freeze_rate) and 0 <= freeze_rate < 1 and is_number(illegal_penalty)):
            raise SettingError("freeze_rate must lie in [0, 1), and illegal_penalty be a number.")
        self.problem = problem
        self.count = count
        self.hybrid = actions == "hybrid"
        self.actions = Actions(problem)
        self.observer = observer(problem, self.actions, self.hybrid)
        self.reward = bind(reward, problem)
        self.freeze_rate = freeze_rate
        self.illegal_penalty = illegal_penalty
        self._query = applicants
        self.most_steps = 4 * problem.max_changes + 8  # only illegal actions can use these up

    @cached_property
    def denied(self) -> Population:
        """The applicants whom episodes are drawn from, unless `reset` is given others."""
        query = self._query or denied_rows(self.problem, self.actions)
        return Population.of(query, self.actions)

    def reset(self, rng: np.random.Generator, options: dict[str, Any] | None = None) -> None:
        """Start every episode, from the denied training rows or from `options["row"]`."""
        if unknown := set(options or ()) - {"row"}:
            raise SettingError(f"reset takes only the option 'row', not {sorted(unknown)}.")
        given = (options or {}).get("row")
        self.rng = rng
        self._drawn = given is None
        self.population = self.denied if given is None else self._given(given)
        self.state = self._draw(self.count)
        self.steps = np.zeros(self.count, int)
        self._update_mask()

    def restart(self, which: Bools) -> None:
        self.state = self.state[np.arange(self.count)]  # a reward term may have kept the old one
        self.state[which] = self._draw(int(which.sum()))
        self.steps[which] = 0
        self._update_mask()

    def _given(self, rows: Any) -> Population:
        if isinstance(rows, Integral):
            data = self.problem.sample(np.iinfo(int).max)
            if not 0 <= int(rows) < len(data):
                raise SettingError(f"row must be a position from 0 to {len(data) - 1}, not {rows}.")
            rows = data.iloc[[rows]]
        return Population.of(given_rows(self.problem, rows, "row"), self.actions)

    def _draw(self, count: int) -> State:
        size = len(self.population.root)
        in_order = not self._drawn and size == count == self.count
        row = np.arange(size) if in_order else self.rng.integers(size, size=count)
        state = self.population.root[row]
        if self.freeze_rate and self._drawn:
            rate = self.freeze_rate * self.rng.integers(2, size=(count, 1))
            kept = state.open & (self.rng.random(state.open.shape) >= rate)
            state.open = np.where(kept.any(axis=1, keepdims=True), kept, state.open)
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
        choice = one_for_each(choice, self.count)
        check_choices(choice, self.mask.shape[1])
        choice = choice.astype(int)
        parent = np.flatnonzero(self.mask[np.arange(self.count), choice])
        if not self.hybrid:
            return table.moves(self.state, parent, choice[parent])
        amount = one_for_each(amount, self.count).astype(float)
        check_amounts(amount)
        moves = table.hybrid(self.state, parent, choice[parent], amount[parent])
        return moves[transition.legal(table.query, self.state, moves)]
