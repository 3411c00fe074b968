"""A squared cost, which is convex: chords between neighbouring grid values bound it from below.

They are exact at their ends, so a few are laid first, and more wherever a solution falls short.
"""

import numpy as np

from ...problem.space import FeatureSpace
from .program import IntegerProgram, Linear, extent, total, value_of

_FIRST_CHORDS = 25


class Square:
    def __init__(
        self,
        program: IntegerProgram,
        space: FeatureSpace,
        i: int,
        start: float,
        value: Linear,
        changed: Linear,
    ) -> None:
        self._program = program
        self._space = space
        self._i = i
        self._start = start
        self._weight = space.features[i].weight
        self._scale = space.features[i].scale
        self._shift = total([(value, 1 / self._scale), (start, -1 / self._scale)])
        self._changed = changed
        low, high = (np.clip(end, space.low[i], space.high[i]) for end in extent(value))
        farthest = max(abs(low - start), abs(high - start)) / self._scale
        self.cost = program.variable(0.0, self._weight * farthest**2)
        for index in np.unique(space.index(i, np.linspace(low, high, _FIRST_CHORDS))):
            self._chord(index)

    def _chord(self, index: float) -> None:
        """Scaling by `changed` keeps it true for an applicant who stays, off the grid."""
        a, b = (self._space.at(self._i, np.array([index, index + 1])) - self._start) / self._scale
        line = [(self._shift, self._weight * (a + b)), (self._changed, -self._weight * a * b)]
        self._program.at_most(total(line), self.cost)

    def refine(self, value: float) -> bool:
        """Add chords at a solution whose cost was taken too low, and say whether it was."""
        short = (
            self._weight * ((value - self._start) / self._scale) ** 2 - value_of(self.cost) > 1e-7
        )
        for side in (-1, 0) if short else ():
            self._chord(float(self._space.index(self._i, np.array(value))) + side)
        return bool(short)
