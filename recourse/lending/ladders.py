"""The values past a step's own that must be scored before a range can be promised."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..problem.expressions import Comparison, Condition, columns_of
from ..problem.problem import Problem
from ..problem.query import Query

RUNGS = 256
FAR = 1e15  # what holds here on trees or a linear model holds all the way


class Ladders:
    """For each amount, either marks between which nothing can go wrong, or else its own grid.

    Trees are level between their splits and a linear model is straight, so a few marks stand for
    all values. That needs the feature to move no other column, and its rules to be convex.
    """

    def __init__(self, problem: Problem) -> None:
        self._space = space = problem.space
        links, copy = problem.links, problem.copy
        amounts = space.numeric & ~np.isin(space.every, links.pushed)
        varying = {j for i in np.flatnonzero(amounts) for j in links.touched[i]}
        knotty = {j for _, rule, read in links.rules if not _convex(rule, varying) for j in read}
        self.ranged = amounts
        self.straight = np.zeros(len(space), bool)  # if so, the two ends stand for all between
        self._marks: dict[tuple[int, float], Array] = {}
        if copy is None:
            return
        linear = copy.linear and copy.margins(problem.judge.probes).shape[1] == 1
        for i in np.flatnonzero(amounts & ~links.linked).tolist():
            j = space.column[i]
            cuts = copy.cuts(j)
            self.straight[i] = linear and not len(cuts) and j not in knotty
            if self.straight[i] or (copy.stepped and j not in knotty):
                for sign in (1.0, -1.0):
                    self._marks[i, sign] = self._marks_for(problem, i, cuts, sign)

    def _marks_for(self, problem: Problem, i: int, cuts: Array, sign: float) -> Array:
        """Return sign * value, rising."""
        space = self._space
        column = problem.schema.columns[space.column[i]]
        whole = column.whole and space.features[i].step % 1 == 0
        marks = [_far_sides(cuts[abs(cuts) < FAR], sign, whole, column.single), [sign * FAR]]
        if self.straight[i] or problem.links.ruled[i]:  # these can fail between two splits
            count = RUNGS - 1 if self.straight[i] else 17
            marks.append(space.nearest(i, np.linspace(space.low[i], space.high[i], count)))
        return np.unique(sign * np.concatenate(marks))

    def __call__(self, query: Query, row: Array, feature: Array, value: Array) -> Array:
        """Return a line for each step: its value, the rungs past it, then NaN."""
        space, sign = self._space, np.sign(value - query.start[row, feature])
        index = space.index(feature, value)[:, None] + sign[:, None] * np.arange(RUNGS + 1)
        rungs = space.at(feature[:, None], index)
        inside = (rungs >= query.low[row, feature, None]) & (
            rungs <= query.high[row, feature, None]
        )
        rungs[~inside] = np.nan
        for (i, way), marks in self._marks.items():
            own = np.flatnonzero((feature == i) & (sign == way))
            first = np.searchsorted(marks, way * value[own], "right")
            rungs[own, 1:] = (
                way * np.append(marks, [np.nan] * RUNGS)[first[:, None] + np.arange(RUNGS)]
            )
        return rungs


def _far_sides(cuts: Array, sign: float, whole: bool, single: bool) -> Array:
    """Return the last value that the column can hold before each cut, coming along `sign`."""
    if whole:
        return np.floor(cuts) + (sign < 0)
    near = cuts.astype(np.float32) if single else cuts
    below = np.where(near > cuts, np.nextafter(near, -np.inf), near)
    return (below if sign > 0 else np.nextafter(below, np.inf)).astype(float)


def _convex(rule: Condition, varying: set[int]) -> bool:
    if not columns_of(rule) & varying:
        return True
    if isinstance(rule, Comparison):
        return rule.sign != "!="
    live = [part for part in rule.parts if columns_of(part) & varying]
    return (rule.needs_all or len(live) == 1) and all(_convex(part, varying) for part in live)
