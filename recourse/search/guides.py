"""A guide says which moves look best from each state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats, best_in_groups
from ..envs.action_table import ActionTable
from ..envs.checks import as_numbers, check_amounts, check_choices
from ..envs.observation import Observer
from ..envs.transition import Moves, State, apply_moves, legal, start
from ..errors import SettingError

PolicyFunction = Callable[[NDArray[np.float32], Bools], Any]

_MOST_STEPS = 32


class Guide(Protocol):
    def __call__(self, table: ActionTable, state: State, count: int) -> Moves:
        """Return up to `count` legal moves for each state, in the order of the states."""


def play(guide: Guide, table: ActionTable) -> State:
    """Follow a guide's first choices, and return where each applicant's episode ends."""
    query = table.query
    ends = state = start(query, np.arange(len(query)))
    for _ in range(min(query.problem.max_changes, _MOST_STEPS)):
        state = apply_moves(query, state, guide(table, state, 1))
        state = state[np.isfinite(state.gap)]
        ends[state.row] = state
        state = state[~state.solved]
        if not len(state):
            break
    return ends


def best_merit(table: ActionTable, state: State, count: int) -> Moves:
    """The guide with no training. It takes the actions that gain most for their cost."""
    return _best(table, state, -table.merit(state), table.mask(state), count)


@dataclass(frozen=True)
class Discrete:
    """Follows `policy(observations, masks)`: a preference for every action, or one action a row."""

    policy: PolicyFunction
    observe: Observer

    def __call__(self, table: ActionTable, state: State, count: int) -> Moves:
        mask = table.mask(state)
        key = as_key(self.policy(self.observe(state, table), _never_empty(mask)), mask)
        return _best(table, state, key, mask, count)


@dataclass(frozen=True)
class Hybrid:
    """Follows `policy(observations, masks)`, which returns features and amounts.

    Features are a preference for each, or one a row; amounts are one for each, or one a row.
    """

    policy: PolicyFunction
    observe: Observer

    def __call__(self, table: ActionTable, state: State, count: int) -> Moves:
        mask = state.open
        answer = self.policy(self.observe(state, table), _never_empty(mask))
        key, amounts = read_hybrid(answer, mask)
        parent, feature = np.nonzero(mask & (key < np.inf))
        amounts = amounts[parent, feature]
        check_amounts(amounts)
        moves = table.hybrid(state, parent, feature, amounts)
        moves = moves[legal(table.query, state, moves)]
        return moves[best_in_groups(moves.parent, key[moves.parent, moves.feature], count)]


def read_hybrid(answer: Any, mask: Bools) -> tuple[Floats, NDArray[Any]]:
    """Turn a hybrid policy's answer into a key and an amount for each entry of the mask."""
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise SettingError("A hybrid policy must return a pair: its choices and their amounts.")
    key = as_key(answer[0], mask)
    amounts = _as_array(answer[1])
    if amounts.shape not in (mask.shape, (len(mask), 1), (len(mask),)):
        raise SettingError(
            "A hybrid policy's actions must have an amount a row, or the shape "
            f"{mask.shape} of its masks, not {amounts.shape}."
        )
    return key, np.broadcast_to(np.reshape(amounts, (len(mask), -1)), mask.shape)


def _best(
    table: ActionTable, state: State, key: NDArray[np.floating], mask: Bools, count: int
) -> Moves:
    """Take the `count` allowed actions with the lowest keys, from each state."""
    key = np.where(mask, key, np.inf)
    each = np.arange(len(key))
    chosen = np.empty((len(key), count), np.int64)
    is_legal = np.empty(chosen.shape, bool)
    for rank in range(count):  # few are wanted, so this is quicker than sorting
        chosen[:, rank] = best = key.argmin(axis=1)
        is_legal[:, rank] = key[each, best] < np.inf
        key[each, best] = np.inf
    return table.moves(state, np.nonzero(is_legal)[0], chosen[is_legal])


def _never_empty(mask: Bools) -> Bools:
    """A policy may not be able to take a mask that allows nothing."""
    allowed: Bools = mask | ~mask.any(axis=1, keepdims=True)
    return allowed


def _as_array(answer: Any) -> NDArray[Any]:
    is_tensor = hasattr(answer, "detach")
    numbers: NDArray[Any] = as_numbers(answer.detach().cpu().numpy() if is_tensor else answer)
    return numbers


def as_key(answer: Any, mask: Bools) -> Floats:
    """Turn a policy's answer into a key for each action, lowest first."""
    numbers = _as_array(answer)
    if numbers.shape == mask.shape:
        if np.any(np.isnan(numbers) & mask):
            raise SettingError("A policy's preference for a legal action must not be NaN.")
        return -1.0 * numbers
    if numbers.shape != mask.shape[:1]:
        raise SettingError(
            f"A policy must return the shape {mask.shape} of its masks, or one action a "
            f"row, not {numbers.shape}."
        )
    check_choices(numbers, mask.shape[1])
    return np.where(np.arange(mask.shape[1]) == numbers[:, None], 0.0, np.inf)
