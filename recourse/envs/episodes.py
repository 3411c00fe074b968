"""A batch of episodes, stepped as one array. The Gymnasium faces are thin layers over this."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import DataError, ProblemError, SettingError, is_number
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from ..problem.schema import as_frame
from . import transition
from .actions import Actions, Menu, hybrid_moves, make_menu
from .observation import Observer
from .rewards import Step, Term, bind
from .transition import Moves, State

ActionKind = Literal["discrete", "hybrid"]
MOST_TRAINING_ROWS = 50_000
MOST_MENU_CELLS = 1_500_000


def check_action_kind(actions: Any) -> None:
    if actions not in ("discrete", "hybrid"):
        raise SettingError(f"actions must be 'discrete' or 'hybrid', not {actions!r}.")


@dataclass(frozen=True)
class Pool:
    """The applicants that episodes start from."""

    query: Query
    root: State
    menu: Menu

    @classmethod
    def of(cls, query: Query, actions: Actions) -> Pool:
        root = transition.start(query, np.arange(len(query)))
        return cls(query, root, make_menu(query, actions, root))


@dataclass(frozen=True)
class Result:
    reward: Array
    terminated: Array
    truncated: Array
    succeeded: Array
    illegal: Array


class Episodes:
    """
    Args:
        actions: "discrete", or "hybrid" for a feature and an amount from -1 to 1.
        reward: A sum of terms from `recourse.rewards`.
        freeze_rate: In half of the drawn episodes, each feature is frozen with this chance.
        illegal_penalty: Taken from the reward for an illegal action, which changes nothing.
    """

    def __init__(
        self,
        problem: Problem,
        count: int,
        actions: ActionKind = "discrete",
        reward: Term | None = None,
        freeze_rate: float = 0.0,
        illegal_penalty: float = 1.0,
    ) -> None:
        if not isinstance(problem, Problem):
            raise SettingError(f"problem must be a Problem, not {type(problem).__name__}.")
        check_action_kind(actions)
        if not (is_number(freeze_rate) and 0 <= freeze_rate < 1 and is_number(illegal_penalty)):
            raise SettingError("freeze_rate must lie in [0, 1), and illegal_penalty be a number.")
        self.problem, self.count, self.hybrid = problem, count, actions == "hybrid"
        self.actions = Actions(problem)
        self.observer = Observer(problem, self.actions)
        self.reward = bind(reward, problem)
        self.freeze_rate, self.illegal_penalty = freeze_rate, illegal_penalty
        self.most_steps = 4 * problem.max_changes + 8  # only illegal actions can use these up

    @cached_property
    def denied(self) -> Pool:
        """Training rows that miss the target and can do something about it."""
        query, _ = make_query(self.problem, self.problem.sample(MOST_TRAINING_ROWS))
        gap = query.gap(np.arange(len(query)), query.origin)
        wanting = (gap > 0) & np.isfinite(gap) & (query.low <= query.high).any(axis=1)
        if not wanting.any():
            raise ProblemError(
                "No row of the data misses the target and can change, so there is nothing to "
                "train on. Add such rows, or use Greedy, which needs none."
            )
        most = max(MOST_MENU_CELLS // len(self.actions), 256)
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(wanting))[:most]
        return Pool.of(query.select(chosen), self.actions)

    def reset(self, rng: np.random.Generator, options: dict[str, Any] | None = None) -> None:
        """Start every episode, from the denied training rows or from `options["row"]`."""
        if unknown := set(options or ()) - {"row"}:
            raise SettingError(f"reset takes only the option 'row', not {sorted(unknown)}.")
        given = (options or {}).get("row")
        self.rng, self._drawn = rng, given is None
        self.pool = self.denied if given is None else self._given(given)
        self.state = self._draw(self.count)
        self.steps = np.zeros(self.count, int)
        self._update_mask()

    def restart(self, which: Array) -> None:
        self.state = self.state[np.arange(self.count)]  # a reward term may have kept the old one
        self.state[which] = self._draw(int(which.sum()))
        self.steps[which] = 0
        self._update_mask()

    def _given(self, rows: Any) -> Pool:
        if isinstance(rows, Integral):
            data = self.problem.sample(np.iinfo(int).max)
            if not 0 <= int(rows) < len(data):
                raise SettingError(f"row must be a position from 0 to {len(data) - 1}, not {rows}.")
            rows = data.iloc[[rows]]
        frame: pd.DataFrame = as_frame(rows, "row", self.problem.definition.data_columns)[0]
        query, faults = make_query(self.problem, frame)
        if faults or not len(query):
            raise DataError(f"row cannot be used: {next(iter(faults.values()), 'it is empty.')}")
        return Pool.of(query, self.actions)

    def _draw(self, count: int) -> State:
        size = len(self.pool.root)
        in_order = not self._drawn and size == count == self.count
        state = self.pool.root[np.arange(size) if in_order else self.rng.integers(size, size=count)]
        if self.freeze_rate and self._drawn:
            rate = self.freeze_rate * self.rng.integers(2, size=(count, 1))
            kept = state.open & (self.rng.random(state.open.shape) >= rate)
            state.open = np.where(kept.any(axis=1, keepdims=True), kept, state.open)
        return state

    def _update_mask(self) -> None:
        mask = self.pool.menu.mask(self.pool.query, self.state) & ~self.state.solved[:, None]
        if self.hybrid:
            firsts = [first for first, _ in self.actions.spans]
            mask = np.logical_or.reduceat(mask, firsts, axis=1)
        self.mask = mask

    def observe(self, which: Array = slice(None)) -> Array:
        return self.observer(self.state[which], self.pool.menu)

    def step(self, choice: Array, amount: Array | None = None) -> Result:
        """Take an action in each episode: a discrete one, or a feature and its `amount`."""
        query, before = self.pool.query, self.state
        moves = self._legal_moves(choice, amount)
        outcome = transition.peek(query, before, moves)
        scored = np.isfinite(outcome.gap)  # a row that the model refuses is no place to be
        moves = moves[scored]
        self.state = before[np.arange(self.count)]
        self.state[moves.parent] = transition.advance(query, before, moves, outcome[scored])
        self.steps += 1
        self._update_mask()
        illegal = np.ones(self.count, bool)
        illegal[moves.parent] = False
        terminated = ~self.mask.any(axis=1)
        truncated = ~terminated & (self.steps >= self.most_steps)
        step = Step(query, before, self.state, self.state.solved, terminated)
        reward = self.reward(step) - self.illegal_penalty * illegal
        return Result(reward, terminated, truncated, self.state.solved, illegal)

    def _legal_moves(self, choice: Array, amount: Array | None) -> Moves:
        choice, size = np.asarray(choice).reshape(-1), self.mask.shape[1]
        if len(choice) != self.count or not np.isin(choice, np.arange(size)).all():
            raise SettingError(f"An action must be a whole number from 0 to {size - 1}.")
        choice = choice.astype(int)
        parent = np.flatnonzero(self.mask[np.arange(self.count), choice])
        if amount is None:
            return self.pool.menu.moves(self.state, parent, choice[parent])
        amount = np.asarray(amount, float).reshape(-1)
        if len(amount) != self.count or not np.isfinite(amount).all():
            raise SettingError("An action's amount must be one number from -1 to 1.")
        moves = hybrid_moves(self.pool.query, self.state, parent, choice[parent], amount[parent])
        return moves[transition.legal(self.pool.query, self.state, moves)]
