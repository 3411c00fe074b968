"""A guide picks the moves that the beam tries from each state."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ..arrays import (
    Array,
    best_in_groups,
    best_in_rows,
    cells,
    pick,
)
from ..envs.action_table import ActionTable, make_action_table
from ..envs.actions import Actions
from ..envs.checks import as_numbers, check_amounts, check_choices
from ..envs.observation import Observer
from ..envs.transition import Moves, State, legal, start
from ..errors import SettingError
from ..problem.query import Query
from .cost_to_go import CostToGo


class Board:
    """A batch of applicants under search, with what is worked out once for each."""

    def __init__(self, query: Query, actions: Actions) -> None:
        self.query, self.actions = query, actions
        self.root = start(query, np.arange(len(query.origin)))

    @cached_property
    def action_table(self) -> ActionTable:
        return make_action_table(self.query, self.actions, self.root)

    @cached_property
    def cost_to_go(self) -> CostToGo:
        return CostToGo(self.action_table, self.root)

    def affordable(self, state: State, allowance: Array, mask: Array) -> Array:
        return mask & (pick(self.action_table.least_cost, state.row) < allowance[:, None])


def without_one_of_each(query: Query, taken: Array) -> Query:
    """Freeze one feature of each earlier plan, so that a new plan cannot hold all of one."""
    if not taken.shape[1]:
        return query
    floor = query.floor.copy()
    for earlier in taken.swapaxes(0, 1):
        floor[np.arange(len(floor)), (earlier * query.problem.space.marks).argmax(axis=1)] = (
            math.inf
        )
    narrowed = query.limited(floor, query.ceiling)
    vars(narrowed)["own_gap"] = query.own_gap
    return narrowed


@dataclass
class Ranked(Moves):
    key: Array  # among the moves of one state, the lower the better

    def followed_by(self, others: list[Moves]) -> Ranked:
        """Add moves that rank after all of these, keeping the order by state."""
        last = [Ranked(m.parent, m.feature, m.value, np.full(len(m), np.inf)) for m in others]
        joined = Ranked.join([self, *last])
        return joined[np.argsort(joined.parent, stable=True)]


def _best(board: Board, state: State, key: Array, mask: Array, count: int) -> Ranked:
    parent, action = best_in_rows(key, mask, count)
    moves = board.action_table.moves(state, parent, action)
    return Ranked(parent, moves.feature, moves.value, cells(key, parent, action))


class Guide(Protocol):
    def __call__(self, board: Board, state: State, allowance: Array, count: int) -> Ranked:
        """Return up to `count` legal moves a state, by state. Those past `allowance` are no use."""


@dataclass(frozen=True)
class Lookahead:
    """Expects each action to help as much as it does alone.

    If `thrifty` it prefers gain for cost, and otherwise gain at any cost.
    """

    thrifty: bool = True

    def __call__(self, board: Board, state: State, allowance: Array, count: int) -> Ranked:
        action_table = board.action_table
        mask = board.affordable(state, allowance, action_table.mask(state))
        key = -action_table.merit(state) if self.thrifty else action_table.by_gain[state.row]
        return _best(board, state, key, mask, count)


@dataclass(frozen=True)
class Discrete:
    """Follows `policy(observations, masks)`: a preference for every action, or one action a row."""

    policy: Callable[[Array, Array], Any]
    observe: Observer

    def __call__(self, board: Board, state: State, allowance: Array, count: int) -> Ranked:
        mask = board.action_table.mask(state)
        alive = np.any(mask, axis=1)
        key = _as_key(
            self.policy(self.observe(state, board.action_table), mask | ~alive[:, None]), mask
        )
        mask = board.affordable(state, allowance, mask) & (key < np.inf)
        return _best(board, state, key, mask, count)


@dataclass(frozen=True)
class Hybrid:
    """Follows `policy(observations, masks)`, which returns features and amounts.

    Features are a preference for each, or one a row; amounts are one for each, or one a row.
    With one amount a feature a beam would have little to try, so two thirds of its moves are
    `Lookahead`'s.
    """

    policy: Callable[[Array, Array], Any]
    observe: Observer

    def __call__(self, board: Board, state: State, allowance: Array, count: int) -> Ranked:
        mask = state.open
        answer = self.policy(
            self.observe(state, board.action_table), mask | ~np.any(mask, axis=1, keepdims=True)
        )
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise SettingError("A hybrid policy must return a pair: features and amounts.")
        key, amounts = _as_key(answer[0], mask), _as_array(answer[1])
        if tuple(amounts.shape) not in (tuple(mask.shape), (len(state), 1), (len(state),)):
            raise SettingError(
                "A hybrid policy's actions must have an amount a row, or one a feature, "
                f"not the shape {tuple(amounts.shape)}."
            )
        parent, feature = np.nonzero(mask & (key < np.inf))
        amounts = np.broadcast_to(np.reshape(amounts, (len(state), -1)), mask.shape)
        amounts = amounts[parent, feature]
        check_amounts(amounts)
        moves = board.action_table.hybrid(state, parent, feature, amounts)
        moves = moves[legal(board.query, state, moves)]
        ranked = Ranked(moves.parent, moves.feature, moves.value, key[moves.parent, moves.feature])
        own = ranked[best_in_groups(ranked.parent, ranked.key, most := -(-count // 3))]
        if count == most:
            return own
        return own.followed_by([Lookahead()(board, state, allowance, count - most)])


def _as_array(answer: Any) -> Array:
    is_tensor = hasattr(answer, "detach")
    return as_numbers(answer.detach().cpu().numpy() if is_tensor else answer)


def _as_key(answer: Any, mask: Array) -> Array:
    """Turn a policy's answer into a key for each action, lowest first."""
    answer = _as_array(answer)
    if tuple(answer.shape) == tuple(mask.shape):
        if np.any(np.isnan(answer) & mask):
            raise SettingError("A policy's preference for a legal action must not be NaN.")
        return -answer if np.isdtype(answer.dtype, "real floating") else -1.0 * answer
    if tuple(answer.shape) != tuple(mask.shape[:1]):
        raise SettingError(
            f"A policy must return the shape {tuple(mask.shape)} of its masks, or one action a "
            f"row, not {tuple(answer.shape)}."
        )
    check_choices(answer, mask.shape[1])
    return np.where(np.arange(len(mask[0])) == answer[:, None], 0.0, np.inf)
