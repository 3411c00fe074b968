"""The values at which a tree model's answer can change."""

from __future__ import annotations

import sys

import numpy as np

from ..arrays import Array, kernel
from ..models.copies.trees import Ensemble
from ..problem.problem import Problem
from ..problem.query import Query

MOST_STOPS, MOST_STOPS_IF_SLOW = 256, 64  # for one feature and direction


class Thresholds:
    """For each amount and direction, the first grid value past each of the model's splits.

    `known` marks the features that have such stops. One that moves other columns has none,
    because their splits matter too.
    """

    def __init__(self, problem: Problem, thinned: bool = True) -> None:
        space, copy = problem.space, problem.copy
        self.stepped = copy is not None and copy.stepped
        self.known = space.numeric & ~problem.links.linked & self.stepped
        lanes = [np.empty(0)] * (2 * len(space))
        for i in np.flatnonzero(self.known).tolist():
            assert copy is not None
            quick = all(isinstance(body, Ensemble) and body.quick for body in copy.bodies)
            most = (MOST_STOPS if quick else MOST_STOPS_IF_SLOW) if thinned else sys.maxsize
            cuts = np.clip(copy.cuts(space.column[i]), *_just_outside(problem, i))
            up = space.beyond(i, cuts, 1.0)
            # A lane holds sign * value, so that both directions run upwards.
            lanes[2 * i] = _thinned(up, most)
            lanes[2 * i + 1] = _thinned(-space.beyond(i, up, -1.0), most)
        self._stops = np.concatenate(lanes)
        self._starts = np.cumsum([0, *map(len, lanes)])

    def between(
        self, feature: Array, sign: Array, after: Array, until: Array
    ) -> tuple[Array, Array]:
        """List the stops past `after` and up to `until`: whose each is, and its value."""
        lane = 2 * feature + (sign < 0)
        owner, stop = _between(self._stops, self._starts, lane, sign * after, sign * until)
        return owner, sign[owner] * stop + 0.0

    def within_reach(self, query: Query, row: Array, feature: Array) -> tuple[Array, Array]:
        """List the stops that applicants may move features to: whose each is, and its value."""
        owner, sign = np.repeat(np.arange(len(row)), 2), np.tile([1.0, -1.0], len(row))
        row, feature = row[owner], feature[owner]
        low, high = query.low[row, feature], query.high[row, feature]
        lane, value = self.between(
            feature, sign, query.start[row, feature], np.where(sign > 0, high, low)
        )
        return owner[lane], np.clip(value, low[lane], high[lane])


def _just_outside(problem: Problem, i: int) -> tuple[float, float]:
    space = problem.space
    return space.beyond(i, space.low[i], -1.0), space.high[i]


def _thinned(stops: Array, most: int) -> Array:
    stops = np.unique(stops)
    return stops[np.linspace(0, len(stops) - 1, most).astype(int)] if len(stops) > most else stops


@kernel
def _between(stops: Array, starts: Array, lane: Array, after: Array, until: Array) -> Array:
    first, count = np.empty(len(lane), np.int64), np.empty(len(lane), np.int64)
    for i in range(len(lane)):
        own = stops[starts[lane[i]] : starts[lane[i] + 1]]
        passed = np.searchsorted(own, after[i], "right")
        first[i] = starts[lane[i]] + passed
        count[i] = max(np.searchsorted(own, until[i], "right") - passed, 0)
    owner, value = np.empty(count.sum(), np.int64), np.empty(count.sum())
    filled = 0
    for i in range(len(lane)):
        for stop in range(first[i], first[i] + count[i]):
            owner[filled], value[filled] = i, stops[stop]
            filled += 1
    return owner, value
