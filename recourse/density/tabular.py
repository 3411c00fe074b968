"""Applicants as points for networks and Gaussian processes, and points back as plans."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Batch, Floats, Ints
from ..problem.problem import Problem
from ..problem.query import Query
from .drafts import largest_changes, on_grid
from .standard import Standardiser

_FAR = 6.0  # standard scores of columns that stay are cut off here


@dataclass
class Points[Held](Batch):  # of arrays or, in training, tensors
    """`own` has a standard score for each amount, and a flag for each level of the rest."""

    own: Held
    low: Held  # the least and the most that each entry of `own` may become
    high: Held
    price: Held  # of a unit of an amount, or of taking a level
    fixed: Held  # the columns that no plan moves, and which features are blank
    following: Held  # the columns that effects and formulas move


class Tabular:
    """It needs only the problem's aggregates, so a saved method can rebuild it."""

    def __init__(self, problem: Problem) -> None:
        space = problem.space
        self._space = space
        own = {j for columns in space.columns for j in columns}
        moving = set(problem.formulas.moving)
        self._fixed = Standardiser(problem, set(range(len(problem.schema.columns))) - moving)
        self._following = Standardiser(problem, moving - own)
        sizes = [max(len(feature.levels), 1) for feature in space.features]
        self.feature = np.repeat(space.every, sizes)  # of each entry
        self.amount = space.numeric[self.feature]
        self.members = 1.0 * (self.feature[:, None] == space.every)
        self._firsts = np.cumsum([0, *sizes])
        self._level = np.arange(len(self.feature)) - self._firsts[self.feature] + 0.0
        profiles = [problem.spec.profiles[j] for j in space.column[self.feature]]
        self._centre = np.array([profile.centre for profile in profiles])
        self._scale = np.array([profile.scale for profile in profiles])

    def entries(self, values: Floats) -> Floats:
        """Restate features' values, which lie along the last axis."""
        each = values[..., self.feature]
        return np.where(self.amount, (each - self._centre) / self._scale, each == self._level)

    def __call__(self, query: Query) -> Points[Floats]:
        blank = query.blank[:, self.feature]
        start = query.start[:, self.feature]
        own = np.where(blank, 0.0, self.entries(query.start))
        movable = query.low <= query.high
        ends = [
            np.where(movable[:, self.feature], self.entries(end), own)
            for end in (query.low, query.high)
        ]
        takes = query.permits(
            np.arange(len(query))[:, None], self.feature, np.where(self.amount, start, self._level)
        )
        low = np.where(self.amount, np.minimum(ends[0], own), 0.0)
        high = np.where(self.amount, np.maximum(ends[1], own), takes | (start == self._level))
        after = np.where(self.amount, start + self._scale, self._level)
        price = self._space.cost(self.feature, start, after) - self._space.change_cost * self.amount
        price *= query.feature_weights[:, self.feature]
        fixed = self._fixed.points(query.origin).clip(-_FAR, _FAR)
        return Points(
            own=own,
            low=low,
            high=high,
            price=price,
            fixed=np.hstack([fixed, query.blank]),
            following=self._following.points(query.origin).clip(-_FAR, _FAR),
        )

    def values(self, query: Query, row: Ints, points: Points[Floats], wanted: Floats) -> Floats:
        """Return the permitted values nearest `wanted`, for the features that it moves most."""
        ideal = (self._centre + self._scale * wanted)[:, self._firsts[:-1]]
        values = on_grid(query, row, ideal)
        liked = np.where(points.high[row] > 0, wanted, -np.inf)
        for i in np.flatnonzero(~self._space.numeric).tolist():
            values[:, i] = liked[:, self._firsts[i] : self._firsts[i + 1]].argmax(axis=1)
        moved = np.clip(wanted, points.low[row], points.high[row]) - points.own[row]
        return largest_changes(query, row, values, sizes=abs(moved) @ self.members)
