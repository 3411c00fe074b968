"""The values at which a tree model's answer can change."""

from __future__ import annotations

import sys

import numpy as np

from ..arrays import Array, cells, first_not_below
from ..kernels import inner_kernel, kernel
from ..models.copies.trees import Ensemble
from ..problem.problem import Problem
from ..problem.query import Query

MOST_STOPS, MOST_STOPS_IF_SLOW = 256, 64  # for one feature and direction


class Thresholds:
    """For each amount and direction, the first grid value past each of the model's splits.

    `known` marks the features that have such stops. One that moves other columns has none,
    because their splits matter too. `complete` marks those for which nothing but a stop matters.
    If `blind`, none is known, as for a black box.
    """

    def __init__(self, problem: Problem, thinned: bool = True, blind: bool = False) -> None:
        space, copy = problem.space, problem.copy
        self.stepped = copy is not None and copy.stepped and not blind
        self.smooth = copy is not None and copy.dense and not blind
        self.known = space.numeric & ~problem.formulas.linked & self.stepped
        self.complete = self.known & ~problem.formulas.ruled & (not space.has_codes)
        lanes = [np.empty(0)] * (2 * len(space))
        for i in np.flatnonzero(self.known).tolist():
            assert copy is not None
            quick = all(isinstance(body, Ensemble) and body.quick for body in copy.bodies)
            most = (MOST_STOPS if quick else MOST_STOPS_IF_SLOW) if thinned else sys.maxsize
            cuts = np.clip(problem.cuts(space.column[i]), *_just_outside(problem, i))
            up = space.beyond(i, cuts, 1.0)
            self.complete[i] &= len(np.unique(up)) <= most
            # A lane holds sign * value, so that both directions run upwards.
            lanes[2 * i] = _thinned(up, most)
            lanes[2 * i + 1] = _thinned(-space.beyond(i, up, -1.0), most)
        self._stops = np.concatenate(lanes)
        self._starts = np.cumsum([0, *map(len, lanes)])

    def __len__(self) -> int:
        return len(self._stops)

    def between(
        self, query: Query, row: Array, feature: Array, sign: Array, after: Array, until: Array,
        closing: Array | None = None,
    ) -> tuple[Array, Array]:  # fmt: skip
        """List the stops past `after` and up to `until`: whose each is, and its value.

        A stop short of the applicant's limits moves up to them. For the features that `closing`
        marks, `until` itself comes last.
        """
        closing = np.zeros_like(self.known) if closing is None else closing
        spans = _spans(self._stops, self._starts, feature, sign, after, until)
        ends = cells(query.low, row, feature), cells(query.high, row, feature)
        return _listed(self._stops, *spans, sign, until, closing[feature], *ends)  # type: ignore[no-any-return]

    def within_reach(self, query: Query, row: Array, feature: Array) -> tuple[Array, Array]:
        """List the stops that applicants may move features to: whose each is, and its value."""
        owner, sign = np.repeat(np.arange(len(row)), 2), np.tile([1.0, -1.0], len(row))
        row, feature = row[owner], feature[owner]
        until = np.where(sign > 0, query.high[row, feature], query.low[row, feature])
        first = query.start[row, feature]
        lane, value = self.between(query, row, feature, sign, first, until, ~self.complete)
        return owner[lane], value


def _just_outside(problem: Problem, i: int) -> tuple[float, float]:
    space = problem.space
    return space.beyond(i, space.low[i], -1.0), space.high[i]


def _thinned(stops: Array, most: int) -> Array:
    stops = np.unique(stops)
    return stops[np.linspace(0, len(stops) - 1, most).astype(int)] if len(stops) > most else stops


@kernel
def _spans(
    stops: Array, starts: Array, feature: Array, sign: Array, after: Array, until: Array
) -> Array:
    first, end = np.empty(len(sign), np.int64), np.empty(len(sign), np.int64)
    for i in range(len(sign)):
        lane = 2 * feature[i] + (sign[i] < 0)
        if (
            i
            and feature[i] == feature[i - 1]
            and (sign[i], after[i]) == (sign[i - 1], until[i - 1])
        ):
            first[i] = end[i - 1]
        else:
            first[i] = _first_past(sign[i] * after[i], stops, starts[lane], starts[lane + 1])
        end[i] = _first_past(sign[i] * until[i], stops, starts[lane], starts[lane + 1])
    return first, end


@kernel
def _listed(
    stops: Array, first: Array, end: Array, sign: Array, until: Array, closing: Array, low: Array,
    high: Array,
) -> Array:  # fmt: skip
    count = np.maximum(end - first, 0).sum() + closing.sum()
    owner, value, filled = np.empty(count, np.int64), np.empty(count), 0
    for i in range(len(sign)):
        for stop in range(first[i], end[i]):
            owner[filled] = i
            value[filled] = min(max(sign[i] * stops[stop] + 0.0, low[i]), high[i])
            filled += 1
        if closing[i]:
            owner[filled], value[filled] = i, until[i]
            filled += 1
    return owner, value


@inner_kernel
def _first_past(x: float, stops: Array, first: int, end: int) -> Array:
    place = first_not_below(x, stops, first, end)
    return place + (place < end and stops[place] == x)
