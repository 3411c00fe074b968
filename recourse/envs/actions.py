"""Actions, discrete and hybrid."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..arrays import Bools, Floats, Ints, clip
from ..problem.problem import Problem
from ..problem.query import Query
from ..problem.resolve import Feature
from .sweep.networks import NetworkTables, is_small_network
from .sweep.tree_tables import TreeTables, are_small_trees, tree_gates
from .thresholds import Thresholds
from .transition import Moves, State

# How far an action moves an amount, as a share of its range. One more goes to the limit.
SHARES = (0.01, 0.025, 0.05, 0.09, 0.14, 0.2, 0.28, 0.38, 0.52, 0.72)
_TO_LIMIT = 1e300
_NEAR_RULES = 48  # values, evenly spaced
# How many options are measured at once: on a copy, what stays in the cache; on the real model,
# more, to save calls.
_OPTIONS_ON_COPY = 60_000
_OPTIONS_ON_MODEL = 400_000


class Actions:
    """The discrete actions: a feature with one of its levels, or with a direction and a size."""

    def __init__(self, problem: Problem, shares: Sequence[float] = SHARES) -> None:
        self.problem = problem
        self.shares = tuple(shares)
        self.thresholds = Thresholds(problem)
        features = problem.space.features
        lines = [
            (i, *line) for i, feature in enumerate(features) for line in _lines(feature, shares)
        ]
        self.feature = np.array([feature for feature, _, _ in lines])
        self.sign = np.array([sign for _, sign, _ in lines])  # 0 for a level
        self.amount = np.array([amount for _, _, amount in lines], float)  # or a level's position
        self.to_limit = (self.amount == _TO_LIMIT).astype(float)
        self.steps = np.array([feature.step for feature in features], float)
        firsts = np.searchsorted(self.feature, np.arange(len(features) + 1)).tolist()
        self.spans = list(pairwise(firsts))  # each feature's actions

    def __len__(self) -> int:
        return len(self.feature)

    @cached_property
    def of_feature(self) -> Ints:
        """Each amount's actions, padded with its last."""
        first, end = np.array(self.spans).T
        most = np.max(end - first, where=self.problem.space.numeric, initial=1)
        return np.minimum(first[:, None] + np.arange(most), end[:, None] - 1)

    def any_by_feature(self, mask: Bools) -> Bools:
        return np.logical_or.reduceat(mask, [first for first, _ in self.spans], axis=1)

    @cached_property
    def names(self) -> list[str]:
        """What each action is, in words that hold for the same features under other limits."""
        names = []
        for i, sign, amount in zip(self.feature, self.sign, self.amount, strict=True):
            feature = self.problem.space.features[i]
            if sign == 0:
                names.append(f"{feature.name} to {feature.levels[int(amount)]!r}")
                continue
            share = np.searchsorted(_sizes(feature, self.shares), amount)
            size = "the limit" if amount == _TO_LIMIT else self.shares[share]
            names.append(f"{feature.name} {'up' if sign > 0 else 'down'} by {size}")
        return names

    @cached_property
    def tree_tables(self) -> list[TreeTables]:
        """The tables for sweeping the model and the outlier limit, if the model is small trees."""
        return tree_gates(self.problem) if are_small_trees(self.problem) else []

    @cached_property
    def network_tables(self) -> NetworkTables | None:
        """The same for a small network."""
        return NetworkTables(self.problem) if is_small_network(self.problem) else None

    def bases(self, query: Query) -> Floats:
        """Return the values from which sizes count. One outside the limits comes in first."""
        return clip(query.start, query.low - self.steps, query.high + self.steps)

    def _far_ends(self, query: Query) -> Floats:
        """Return the level that each action sets, or the farthest value that it reaches."""
        # Indexing would lay these out by column, and every later look-up would copy them whole.
        base = np.take(self.bases(query), self.feature, axis=1)
        low = np.take(query.low, self.feature, axis=1)
        high = np.take(query.high, self.feature, axis=1)
        wanted = clip(base + self.sign * self.amount, low, high)
        return np.where(
            self.sign == 0, self.amount, query.problem.space.nearest(self.feature, wanted)
        )

    def options(self, query: Query, *, near_rules: bool = False) -> Moves:
        """List the values to score: the actions' ends, or a tree model's splits.

        With `near_rules`, an amount that a rule reads gets many more, so that a plan can come
        close to the rule's edge.
        """
        space = query.problem.space
        each = np.arange(len(query))[:, None]
        feature = self.feature
        ends = self._far_ends(query)
        if near_rules and query.problem.formulas.rules:
            ruled = np.flatnonzero(query.problem.formulas.ruled & space.numeric)
            evenly = np.linspace(query.low[:, ruled], query.high[:, ruled], _NEAR_RULES, axis=2)
            feature = np.append(feature, ruled.repeat(_NEAR_RULES))
            ends = np.hstack([ends, space.nearest(ruled[:, None], evenly).reshape(len(query), -1)])
        wanted = query.permits(each, feature, ends)
        thresholds = self.thresholds
        at_splits = query.on_copy and thresholds.known.any()
        if at_splits:
            wanted &= ~thresholds.complete[feature]
        row, column = np.nonzero(wanted)
        moves = Moves(row, feature[column], ends[wanted])
        if not at_splits:
            return moves
        row, stepped = np.nonzero((query.low <= query.high) & thresholds.known)
        owner, value = thresholds.within_reach(query, row, stepped)
        stops = Moves(row[owner], stepped[owner], value)
        return Moves.join([moves, stops[query.permits(stops.parent, stops.feature, value)]])

    def batches(self, query: Query, *, with_options: bool) -> list[slice]:
        """Cut applicants into runs that can be handled at once.

        `with_options` says that all their `options` will be listed, and not only their actions.
        """
        most = _OPTIONS_ON_COPY if query.on_copy else _OPTIONS_ON_MODEL
        each = len(self) + (len(self.thresholds) // 2 if with_options else 0)
        size = max(most // each, 16)
        # Not scikit-learn's gen_batches, whose checks take as long as the search of one row.
        return [slice(first, first + size) for first in range(0, len(query), size)]


def _lines(feature: Feature, shares: Sequence[float]) -> list[tuple[float, float]]:
    """List the sign and the amount of each of a feature's actions."""
    if feature.kind != "numeric":
        return [(0.0, level) for level in range(len(feature.levels))]
    sizes = np.unique(_sizes(feature, shares))
    signs = {"up": [1.0], "down": [-1.0], "any": [1.0, -1.0]}[feature.direction]
    return [(sign, size) for sign in signs for size in [*sizes[sizes < _span(feature)], _TO_LIMIT]]


def _span(feature: Feature) -> float:
    """Return the largest change that an applicant within the bounds could make."""
    most = feature.max_change or np.inf
    if feature.max_percent:
        most = max(abs(feature.low), abs(feature.high)) * feature.max_percent / 100
    return min(feature.high - feature.low, most)


def _sizes(feature: Feature, shares: Sequence[float]) -> Floats:
    return np.ceil(np.array(shares) * _span(feature) / feature.step) * feature.step


def hybrid_moves(query: Query, state: State, parent: Ints, feature: Ints, amount: Floats) -> Moves:
    """Read amounts from -1 to 1 as the lowest to the highest value within reach."""
    return Moves(parent, feature, values_of(query, state.row[parent], feature, amount))


def values_of(query: Query, row: Ints, feature: Ints, amount: Floats) -> Floats:
    """Return the values that `hybrid_moves` reads these amounts as."""
    space = query.problem.space
    first = query.start[row, feature]
    low = query.low[row, feature]
    high = query.high[row, feature]
    share = (np.clip(amount.astype(np.float64), -1.0, 1.0) + 1) / 2
    wanted = low + share * (high - low)
    nearest = space.nearest(feature, wanted)
    upward = (first <= low) | ((wanted >= first) & (first < high))
    value = np.where(nearest == first, space.beyond(feature, first, 2.0 * upward - 1), nearest)
    for i in np.flatnonzero(~space.numeric).tolist():
        own = np.flatnonzero(feature == i)
        passed = _levels_passed(query, row[own], i)
        chosen = np.floor(share[own, None] * passed[:, -1:] * (1 - 1e-12))
        value[own] = np.sum(passed <= chosen, axis=1).astype(np.float64)
    return value


def amounts_of(query: Query, row: Ints, feature: Ints, value: Floats) -> Floats:
    """Return the amounts that `hybrid_moves` reads as these values. Arguments broadcast."""
    space = query.problem.space
    row, feature, value = np.broadcast_arrays(row, feature, value)
    low = query.low[row, feature]
    high = query.high[row, feature]
    share = (value - low) / np.where(high > low, high - low, 1.0)
    for i in np.flatnonzero(~space.numeric).tolist():
        own = feature == i
        passed = _levels_passed(query, row[own], i)
        place = passed[np.arange(len(passed)), value[own].astype(np.int64)]
        share[own] = (place.astype(np.float64) - 0.5) / np.maximum(passed[:, -1], 1)
    return np.clip(2 * share - 1, -1.0, 1.0)


def _levels_passed(query: Query, row: Ints, i: int) -> Ints:
    """Count, level by level, those that each applicant may take."""
    count = len(query.problem.space.features[i].levels)
    levels = np.arange(count, dtype=np.float64)
    allowed = query.permits(row[:, None], np.full_like(row, i)[:, None], levels)
    return np.cumsum(allowed.astype(np.int64), axis=1)
