"""The values at which a tree model's answer can change."""

import sys

import numpy as np

from ..arrays import Bools, Floats, Ints, cells, first_not_below
from ..kernels import inner_kernel, kernel
from ..models.copies.trees import Ensemble
from ..problem.problem import Problem
from ..problem.query import Query

_MOST_STOPS = 256  # for one feature and direction
_MOST_STOPS_IF_SLOW = 64


class Thresholds:
    """For each amount and direction, the first grid value past each of the model's splits.

    `known` marks the features that have such stops. One that moves other columns has none,
    because their splits matter too. `complete` marks those for which nothing but a stop matters.
    If `blind`, none is known, as for a black box.
    """

    def __init__(self, problem: Problem, *, thinned: bool = True, blind: bool = False) -> None:
        space = problem.space
        copy = problem.copy
        self.stepped = copy is not None and copy.stepped and not blind
        self.smooth = copy is not None and copy.dense and not blind
        self.known = space.numeric & ~problem.formulas.linked & self.stepped
        self.known[problem.formulas.caused_features] = False  # any change cuts one from its parents
        self.complete = self.known & ~problem.formulas.ruled & (not space.has_codes)
        lanes = [np.empty(0)] * (2 * len(space))
        for i in np.flatnonzero(self.known).tolist():
            assert copy is not None
            quick = all(isinstance(body, Ensemble) and body.quick for body in copy.bodies)
            most = (_MOST_STOPS if quick else _MOST_STOPS_IF_SLOW) if thinned else sys.maxsize
            just_below = space.beyond(i, space.low[i], -1.0)
            cuts = np.clip(problem.cuts(space.column[i]), just_below, space.high[i])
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
        self,
        query: Query,
        row: Ints,
        feature: Ints,
        sign: Floats,
        after: Floats,
        until: Floats,
        *,
        closing: Bools | None = None,
    ) -> tuple[Ints, Floats]:
        """List the stops past `after` and up to `until`: whose each is, and its value.

        A stop short of the applicant's limits moves up to them. For the features that `closing`
        marks, `until` itself comes last.
        """
        closing = np.zeros_like(self.known) if closing is None else closing
        first, end = _spans(self._stops, self._starts, feature, sign, after, until)
        low = cells(query.low, row, feature)
        high = cells(query.high, row, feature)
        return _listed(self._stops, first, end, sign, until, closing[feature], low, high)

    def within_reach(self, query: Query, row: Ints, feature: Ints) -> tuple[Ints, Floats]:
        """List the stops that applicants may move features to: whose each is, and its value."""
        owner = np.repeat(np.arange(len(row)), 2)
        sign = np.tile([1.0, -1.0], len(row))
        row = row[owner]
        feature = feature[owner]
        until = np.where(sign > 0, query.high[row, feature], query.low[row, feature])
        own = query.start[row, feature]
        lane, value = self.between(query, row, feature, sign, own, until, closing=~self.complete)
        return owner[lane], value


def _thinned(stops: Floats, most: int) -> Floats:
    stops = np.unique(stops)
    return stops[np.linspace(0, len(stops) - 1, most).astype(int)] if len(stops) > most else stops


@kernel
def _spans(
    stops: Floats, starts: Ints, feature: Ints, sign: Floats, after: Floats, until: Floats
) -> tuple[Ints, Ints]:
    """Return where each stretch's stops begin and end."""
    first = np.empty(len(sign), np.int64)
    end = np.empty(len(sign), np.int64)
    for i in range(len(sign)):
        lane = 2 * feature[i] + (sign[i] < 0)
        same_lane = i > 0 and feature[i] == feature[i - 1] and sign[i] == sign[i - 1]
        if same_lane and after[i] == until[i - 1]:
            first[i] = end[i - 1]
        else:
            first[i] = _first_past(sign[i] * after[i], stops, starts[lane], starts[lane + 1])
        end[i] = _first_past(sign[i] * until[i], stops, starts[lane], starts[lane + 1])
    return first, end


@kernel
def _listed(
    stops: Floats,
    first: Ints,
    end: Ints,
    sign: Floats,
    until: Floats,
    closing: Bools,
    low: Floats,
    high: Floats,
) -> tuple[Ints, Floats]:
    count = np.maximum(end - first, 0).sum() + closing.sum()
    owner = np.empty(count, np.int64)
    value = np.empty(count)
    filled = 0
    for i in range(len(sign)):
        for stop in range(first[i], end[i]):
            owner[filled] = i
            value[filled] = min(max(sign[i] * stops[stop] + 0.0, low[i]), high[i])
            filled += 1
        if closing[i]:
            owner[filled] = i
            value[filled] = until[i]
            filled += 1
    return owner, value


@inner_kernel
def _first_past(x: float, stops: Floats, first: int, end: int) -> int:
    place = first_not_below(x, stops, first, end)
    return place + (place < end and stops[place] == x)
