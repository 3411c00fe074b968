"""What an agent sees."""

from __future__ import annotations

from ..arrays import Array, at_least, namespace
from ..density.standard import Standardiser
from ..problem.problem import Problem
from .actions import Actions, Menu
from .transition import State

LIMIT = 6.0
MERIT_FLOOR = -3.0  # so that an action that looks useless can still be explored


class Observer:
    """The current row, the changes left, the gap, the rules, what has changed and what still may.

    Last comes each discrete action's merit: 0 for the best open one, and less for the others.
    """

    def __init__(self, problem: Problem, actions: Actions) -> None:
        self._standardise = Standardiser(problem)
        self._max_changes = problem.max_changes
        self.size = self._standardise.width + 3 + 2 * len(problem.space) + len(actions)

    def __call__(self, state: State, menu: Menu) -> Array:
        xp = namespace(state.matrix)
        numbers, blanks, levels = self._standardise(state.matrix)
        left = 1 - xp.sum(state.changed, axis=1, dtype=xp.float64) / self._max_changes
        measures = xp.concat(
            [numbers, xp.stack([left, 2 * state.gap, state.breach], axis=1)], axis=1
        )
        merit = xp.where(state.open[:, menu.actions.feature], menu.merit(state), -1e3)
        merit = at_least(merit - xp.max(merit, axis=1, keepdims=True), MERIT_FLOOR)
        parts = [xp.clip(measures, -LIMIT, LIMIT), blanks, levels, state.changed, state.open, merit]
        return xp.concat([xp.astype(part, xp.float32, copy=False) for part in parts], axis=1)
