"""What an agent sees."""

from __future__ import annotations

from ..arrays import Array, namespace
from ..density.standard import Standardiser
from ..problem.problem import Problem
from .transition import State

LIMIT = 6.0


class Observer:
    """The current row, what has changed, what still may, the changes left, the gap and the rules."""

    def __init__(self, problem: Problem) -> None:
        self._standardise = Standardiser(problem)
        self._max_changes = problem.max_changes
        self.size = self._standardise.width + 2 * len(problem.space) + 3

    def __call__(self, state: State) -> Array:
        xp = namespace(state.matrix)
        numbers, blanks, levels = self._standardise(state.matrix)
        left = 1 - xp.sum(state.changed, axis=1, dtype=xp.float64) / self._max_changes
        measures = xp.concat(
            [numbers, xp.stack([left, 2 * state.gap, state.breach], axis=1)], axis=1
        )
        parts = [xp.clip(measures, -LIMIT, LIMIT), blanks, levels, state.changed, state.open]
        return xp.concat([xp.astype(part, xp.float32) for part in parts], axis=1)
