"""What an agent sees."""

import numpy as np
from numpy.typing import NDArray

from ..arrays import Singles, cells, pick
from ..density.standard import Standardiser
from ..problem.problem import Problem
from .action_table import ActionTable
from .actions import Actions
from .transition import State

LIMIT = 6.0
MERIT_FLOOR = -3.0  # so that an action that looks useless can still be explored


class Observer:
    """The current row, the changes left, the gap, the rules, what has changed and what still may.

    Last comes each discrete action's merit: 0 for the best open one, and less for the others. For
    `hybrid` actions it is each feature's best merit, and then the amount that earns it.

    A subclass changes `__call__`, which gives a line for each state, and `size` to match.

    Args:
        problem: A problem that has only features.
        actions: Its discrete actions.
        hybrid: Whether the agent takes hybrid actions.

    Example:
        >>> from recourse.envs import Observer, RecourseEnv
        >>> class OnlyTheGap(Observer):
        ...     size = 1
        ...     def __call__(self, state, action_table):
        ...         return np.tanh(state.gap[:, None]).astype(np.float32)
        >>> RecourseEnv(problem, observer=OnlyTheGap).reset(seed=0)[0].shape
        (1,)
    """

    def __init__(self, problem: Problem, actions: Actions, hybrid: bool = False) -> None:
        self._standardise = Standardiser(problem)
        self._hybrid = hybrid
        self._max_changes = problem.max_changes
        numbers, blanks, levels = self._standardise.names

        def each(*words: str) -> list[str]:
            return [f"{name} {word}" for word in words for name in problem.space.names]

        self.names = [*numbers, "changes left", "gap left", "breach left", *blanks, *levels]
        self.names += each("has changed", "may change")
        self.names += each("merit", "amount") if hybrid else actions.names

    @property
    def size(self) -> int:
        return len(self.names)

    def __call__(self, state: State, action_table: ActionTable) -> Singles:
        numbers, blanks, levels = self._standardise(state.matrix)
        left = 1 - np.sum(state.changed, axis=1, dtype=np.float64) / self._max_changes
        measures = np.concatenate(
            [numbers, np.stack([left, 2 * state.gap, state.violation], axis=1)], axis=1
        )
        parts = [np.clip(measures, -LIMIT, LIMIT), blanks, levels, state.changed, state.open]
        merit = action_table.merit(state)
        merit[~np.take(state.open, action_table.actions.feature, axis=1)] = -1e3
        parts += _by_feature(merit, state, action_table) if self._hybrid else [_relative(merit)]
        return np.concatenate([part.astype(np.float32, copy=False) for part in parts], axis=1)


def _relative(merit: Singles) -> Singles:
    return np.maximum(merit - np.max(merit, axis=1, keepdims=True), MERIT_FLOOR)


def _by_feature(
    merit: Singles, state: State, action_table: ActionTable
) -> list[NDArray[np.floating]]:
    merit[~pick(action_table.offered, state.row)] = -1e3
    best = [
        first + np.argmax(merit[:, first:end], axis=1) for first, end in action_table.actions.spans
    ]
    action = np.stack(best, axis=1)
    return [
        _relative(cells(merit, np.arange(len(merit))[:, None], action)),
        cells(action_table.amount, state.row[:, None], action),
    ]
