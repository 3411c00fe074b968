"""The sweep: how far from the target every single change of a row leaves it, on a sum of trees.

A feature's *options* are the stretches of it that no split divides, or its levels. In each tree, a
change of one feature can reach only the leaves which that feature alone rules out. Such a leaf
holds for a run of options. So its value, less the tree's present one, is added where the run begins
and taken off where it ends, and a running sum then gives the margin at every option.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from ..arrays import Array, Bools, Floats, Ints
from ..kernels import called_kernel, inner_kernel
from ..models.copies.trees import Ensemble
from ..problem.problem import Problem
from ..problem.query import Query

Masks = NDArray[np.uint64]  # a bit for each leaf of a tree
Places = NDArray[np.uint32]  # unsigned, so that compiled indexing checks no sign

_LEAVES = 64
_ALL_LEAVES = ~np.uint64(0)
_ROUNDING = 1e-12  # of a running sum, relative to the margin's size


class Trees(NamedTuple):
    """The trees, in blocks of one size. A *pair* is a feature and a tree that reads it."""

    masks: Masks  # (lines, trees of a block): the leaves that a bin allows
    line: Places  # (blocks, bins): each bin's line of `masks`
    values: Floats  # (trees, leaves)
    first_pair: Places  # (features + 1, blocks + 1)
    pair_tree: Places  # within its block
    pair_runs: Places  # (pairs, leaves, 2): each leaf's first option, and one past its last
    scattered: Bools  # by feature: whether some leaf holds for options that are no run
    low: float  # the target, on the sum of the trees
    high: float


class Options(NamedTuple):
    """Every feature's options, in one list. Those of an amount are in rising order."""

    first: Places  # (features + 1)
    slot: Ints  # by feature: its column among the ensemble's, or -1 if no tree reads it
    bin: Places
    least: Floats  # an option's lowest value on the grid, or the position of its level
    most: Floats
    least_place: Floats  # the same by `FeatureSpace.place`, on which costs are measured
    most_place: Floats
    first_level: Ints  # by feature: its first column of `Applicants.level_cost`; -1 for an amount
    change_cost: float
    squared: bool


class Applicants(NamedTuple):
    bins: NDArray[np.int32]  # (applicants, the ensemble's columns)
    values: Floats  # (applicants, features, 3): the start, and the lowest and highest new value
    places: Floats  # the same by `FeatureSpace.place`
    level_cost: Floats  # (applicants, levels); inf for a level that is not allowed


class Sweep(NamedTuple):
    """One applicant's options, and the arrays that sweeps work in."""

    movable: Places  # the features that can change, in the first `n_movable[0]` entries
    n_movable: Ints
    home: Places  # by feature: the applicant's own option
    begin: Places  # by feature: the options within reach are begin to end
    end: Places
    cost: Floats  # by option; inf if it is not allowed
    distance: Floats  # by option: the sweep's result, which is 0 or less on target
    nearest: Floats  # by feature: the least of those
    fixed: Masks  # by tree: the leaves that the cells which cannot change allow
    reached: Masks
    nearly: Masks  # by tree: the leaves that at most one feature rules out
    present: Floats  # by tree: the value of the leaf that is reached
    hits: Places


def can_sweep(problem: Problem) -> bool:
    """Say whether the model is one sum of small trees, and every change sets one cell."""
    if problem.copy is None or len(problem.copy.parts) != 1 or not problem.formulas.simple:
        return False
    ensemble = problem.copy.parts[0]
    return isinstance(ensemble, Ensemble) and ensemble.quick and bool(ensemble.cuts)


class Sweeper:
    """The tables for sweeping a problem's model, which `can_sweep` must allow."""

    def __init__(self, problem: Problem) -> None:
        assert problem.copy is not None
        ensemble = problem.copy.parts[0]
        assert isinstance(ensemble, Ensemble)
        self._ensemble = ensemble
        self.options = _options(problem, ensemble)
        self.trees = _trees(problem, ensemble, self.options)
        space = problem.space
        counts = [len(feature.levels) for feature in space.features]
        self._level_feature = np.repeat(space.every, counts)
        self._levels = np.concatenate([np.arange(count, dtype=float) for count in counts])

    def workspace(self) -> Sweep:
        features = len(self.options.slot)
        options = len(self.options.bin)
        trees = len(self.trees.values)
        return Sweep(
            movable=np.empty(features, np.uint32),
            n_movable=np.zeros(1, np.int64),
            home=np.zeros(features, np.uint32),
            begin=np.zeros(features, np.uint32),
            end=np.zeros(features, np.uint32),
            cost=np.empty(options),
            distance=np.empty(options + 1),
            nearest=np.empty(features),
            fixed=np.empty(trees, np.uint64),
            reached=np.empty(trees, np.uint64),
            nearly=np.empty(trees, np.uint64),
            present=np.empty(trees),
            hits=np.empty(trees + 1, np.uint32),
        )

    def applicants(self, query: Query) -> Applicants:
        space = query.problem.space
        values = np.stack([query.start, query.low, query.high], axis=2)
        level_cost = np.empty((len(query), 0))
        if len(self._levels):
            row = np.arange(len(query))[:, None]
            start = query.start[:, self._level_feature]
            allowed = query.permits(row, self._level_feature, self._levels)
            cost = space.cost(self._level_feature, start, self._levels)
            level_cost = np.ascontiguousarray(np.where(allowed, cost, np.inf))
        return Applicants(
            bins=self._ensemble.scorer.bins(query.origin),
            values=values,
            places=np.ascontiguousarray(space.place(space.every[:, None], values)),
            level_cost=level_cost,
        )


def _options(problem: Problem, ensemble: Ensemble) -> Options:
    space = problem.space
    slots = {column: slot for slot, column in enumerate(ensemble.cuts)}
    slot = np.array([slots.get(column, -1) for column in space.column.tolist()])
    bins, least, most = [], [], []
    own_bins: Array
    for i, feature in enumerate(space.features):
        cuts = ensemble.cuts.get(space.column[i])
        if cuts is None:
            own_bins = own_least = own_most = np.empty(0)
        elif space.numeric[i]:
            own_bins = np.arange(len(cuts) + 1)
            outside = space.beyond(i, space.low[i], -1.0), space.high[i]
            firsts = space.beyond(i, np.clip(cuts, *outside), 1.0)
            own_least = np.append(space.low[i], firsts)
            own_most = np.append(space.beyond(i, firsts, -1.0), space.high[i])
        else:
            own_least = own_most = np.arange(len(feature.levels), dtype=float)
            own_bins = np.searchsorted(cuts, space.cell(np.full(len(own_least), i), own_least))
        bins.append(own_bins + ensemble.nodes.starts[slot[i]])
        least.append(own_least)
        most.append(own_most)
    feature_of = np.repeat(space.every, [len(own) for own in bins])
    level_counts = np.array([len(feature.levels) for feature in space.features])
    return Options(
        first=np.cumsum([0, *map(len, bins)]).astype(np.uint32),
        slot=slot,
        bin=np.concatenate(bins).astype(np.uint32),
        least=np.concatenate(least),
        most=np.concatenate(most),
        least_place=space.place(feature_of, np.concatenate(least)),
        most_place=space.place(feature_of, np.concatenate(most)),
        first_level=np.where(space.numeric, -1, np.cumsum(level_counts) - level_counts),
        change_cost=space.change_cost,
        squared=bool(space.squared.any()),
    )


def _trees(problem: Problem, ensemble: Ensemble, options: Options) -> Trees:
    blocks = ensemble.scorer.blocks
    width = blocks[0].masks.shape[1]
    # The last block is filled up with trees of one leaf that is worth nothing.
    masks = np.ones((sum(len(block.masks) for block in blocks), width), np.uint64)
    values = np.zeros((len(blocks), width, _LEAVES))
    line = np.empty((len(blocks), len(blocks[0].line_of_bin)), np.uint32)
    first_line = 0
    for b, block in enumerate(blocks):
        lines, trees = block.masks.shape
        masks[first_line : first_line + lines, :trees] = block.masks
        values[b, :trees, : block.values.shape[1]] = block.values
        line[b] = first_line + block.line_of_bin
        first_line += lines

    features = len(options.slot)
    first_pair = np.zeros((features + 1, len(blocks) + 1), np.uint32)
    pair_tree = [np.empty(0, np.int64)]
    pair_runs = [np.empty((0, _LEAVES, 2), np.uint32)]
    scattered = np.zeros(features, bool)
    for i in np.flatnonzero(options.slot >= 0):
        first_pair[i] = sum(map(len, pair_tree))
        for b in range(len(blocks)):
            by_option = masks[line[b, options.bin[options.first[i] : options.first[i + 1]]]]
            readers = np.flatnonzero((by_option != by_option[0]).any(axis=0))
            runs, has_holes = _runs(by_option[:, readers])
            pair_tree.append(readers)
            pair_runs.append(runs + options.first[i])
            scattered[i] |= has_holes
            first_pair[i, b + 1 :] += np.uint32(len(readers))

    assert problem.copy_gap is not None
    band = problem.copy_gap.band
    room = _ROUNDING * (1 + abs(ensemble.base)) * (-1 if problem.judge.goal.strict else 1)
    return Trees(
        masks=masks,
        line=line,
        values=np.nan_to_num(values).reshape(-1, _LEAVES),  # NaN is a scorecard's "in no bin"
        first_pair=first_pair,
        pair_tree=np.concatenate(pair_tree).astype(np.uint32),
        pair_runs=np.concatenate(pair_runs),
        scattered=scattered,
        low=band.low - ensemble.base - room,
        high=band.high - ensemble.base + room,
    )


def _runs(masks: Masks) -> tuple[Places, bool]:
    """From (options, trees) masks, find each leaf's run of options, and whether any has holes."""
    allowed = np.unpackbits(
        np.ascontiguousarray(masks, "<u8").view(np.uint8), axis=1, bitorder="little"
    ).reshape(*masks.shape, _LEAVES)
    count = allowed.sum(axis=0)
    begin = allowed.argmax(axis=0)
    end = np.where(count > 0, len(masks) - allowed[::-1].argmax(axis=0), begin)
    return np.stack([begin, end], axis=2).astype(np.uint32), bool(np.any(end - begin != count))


@called_kernel
def take_up(work: Sweep, trees: Trees, options: Options, applicants: Applicants, row: int) -> None:
    """Set `work` up for one applicant: what can change, how far, and at what cost."""
    bins = applicants.bins[row]
    work.n_movable[0] = 0
    for feature in range(len(options.slot)):
        low = applicants.values[row, feature, 1]
        high = applicants.values[row, feature, 2]
        if options.slot[feature] < 0 or low > high:
            continue
        work.movable[work.n_movable[0]] = feature
        work.n_movable[0] += 1
        if options.first_level[feature] < 0:
            _price_amounts(work, options, applicants, row, feature)
        else:
            _price_levels(work, options, applicants, row, feature)
        work.cost[work.home[feature]] = 0.0
        work.begin[feature] = options.first[feature]
        work.end[feature] = options.first[feature + 1]
    narrow(work, np.inf)

    width = trees.masks.shape[1]
    for tree in range(len(work.fixed)):
        work.fixed[tree] = _ALL_LEAVES
    for slot in range(len(bins)):
        moves = False
        for k in range(work.n_movable[0]):
            moves |= options.slot[work.movable[k]] == slot
        for block in range(0 if moves else len(trees.line)):
            allowed = trees.masks[trees.line[block, bins[slot]]]
            fixed = work.fixed[block * width : (block + 1) * width]
            for tree in range(width):
                fixed[tree] &= allowed[tree]


@inner_kernel
def _price_amounts(
    work: Sweep, options: Options, applicants: Applicants, row: int, feature: int
) -> None:
    first = options.first[feature]
    home = first + applicants.bins[row, options.slot[feature]] - options.bin[first]
    work.home[feature] = home
    low = applicants.values[row, feature, 1]
    high = applicants.values[row, feature, 2]
    start_place = applicants.places[row, feature, 0]
    low_place = applicants.places[row, feature, 1]
    high_place = applicants.places[row, feature, 2]
    for option in range(first, options.first[feature + 1]):
        above = max(options.least_place[option], low_place) - start_place
        below = start_place - min(options.most_place[option], high_place)
        size = above if option > home else below
        size = size * size if options.squared else size
        within_reach = max(options.least[option], low) <= min(options.most[option], high)
        work.cost[option] = size + options.change_cost if within_reach else np.inf


@inner_kernel
def _price_levels(
    work: Sweep, options: Options, applicants: Applicants, row: int, feature: int
) -> None:
    first = options.first[feature]
    work.home[feature] = first + int(applicants.values[row, feature, 0])
    for level in range(options.first[feature + 1] - first):
        work.cost[first + level] = applicants.level_cost[row, options.first_level[feature] + level]


@inner_kernel
def narrow(work: Sweep, limit: float) -> None:
    """Leave out, from both ends of each feature, the options that cost `limit` or more."""
    for k in range(work.n_movable[0]):
        feature = work.movable[k]
        begin = np.int64(work.begin[feature])
        end = np.int64(work.end[feature])
        while begin < work.home[feature] and work.cost[begin] >= limit:
            begin += 1
        while end - 1 > work.home[feature] and work.cost[end - 1] >= limit:
            end -= 1
        work.begin[feature] = begin
        work.end[feature] = end


@inner_kernel
def value_of(
    work: Sweep, options: Options, applicants: Applicants, row: int, feature: int, option: int
) -> float:
    """Return the value of an option that lies nearest the applicant's own."""
    if option == work.home[feature]:
        return float(applicants.values[row, feature, 0])
    if option > work.home[feature]:
        return float(max(options.least[option], applicants.values[row, feature, 1]))
    return float(min(options.most[option], applicants.values[row, feature, 2]))


@inner_kernel
def _distance_to_target(trees: Trees, margin: float) -> float:
    """Return how far a margin lies outside the target: 0 or less within it."""
    return max(trees.low - margin, margin - trees.high)


@called_kernel
def sweep(work: Sweep, trees: Trees, options: Options, state: Places) -> float:
    """Fill `work.distance` for each option within reach, and return the state's own distance.

    `state` holds an option for each feature.
    """
    margin = _locate(work, trees, options, state)
    for k in range(work.n_movable[0]):
        feature = work.movable[k]
        begin = work.begin[feature]
        end = work.end[feature]
        if end - begin == 1 and state[feature] == begin:
            work.distance[begin] = work.nearest[feature] = _distance_to_target(trees, margin)
            continue
        # The entry past the end belongs to a later feature, which has not been swept yet.
        for option in range(begin, end + 1):
            work.distance[option] = 0.0
        for block in range(len(trees.line)):
            _add_leaves(work, trees, options, block, feature, state[feature])
        running = margin
        nearest = np.inf
        for option in range(begin, end):
            running += work.distance[option]
            work.distance[option] = _distance_to_target(trees, running)
            nearest = min(nearest, work.distance[option])
        work.nearest[feature] = nearest
    return float(_distance_to_target(trees, margin))


@inner_kernel
def _locate(work: Sweep, trees: Trees, options: Options, state: Places) -> float:
    """Fill `reached`, `nearly` and `present` for a state, and return its margin."""
    width = trees.masks.shape[1]
    for tree in range(len(work.fixed)):
        work.reached[tree] = work.fixed[tree]
        work.nearly[tree] = work.fixed[tree]
    for block in range(len(trees.line)):
        reached = work.reached[block * width : (block + 1) * width]
        nearly = work.nearly[block * width : (block + 1) * width]
        for k in range(work.n_movable[0]):
            allowed = trees.masks[trees.line[block, options.bin[state[work.movable[k]]]]]
            for tree in range(width):
                nearly[tree] &= reached[tree] | allowed[tree]
                reached[tree] &= allowed[tree]
    margin = 0.0
    for tree in range(len(work.fixed)):
        work.present[tree] = trees.values[tree, _lowest(work.reached[tree])]
        margin += work.present[tree]
    return margin


@inner_kernel
def _add_leaves(
    work: Sweep, trees: Trees, options: Options, block: int, feature: int, option: int
) -> None:
    """Note where one block's leaves begin and end along a feature that now has `option`."""
    offset = np.uint32(block * trees.masks.shape[1])
    allowed = trees.masks[trees.line[block, options.bin[option]]]
    begin = work.begin[feature]
    end = work.end[feature]

    # Most trees have no such leaf, and which cannot be foreseen, so list the others with no branch.
    hits = np.uint32(0)
    for pair in range(trees.first_pair[feature, block], trees.first_pair[feature, block + 1]):
        tree = trees.pair_tree[pair]
        work.hits[hits] = pair
        hits += np.uint32((work.nearly[offset + tree] & ~allowed[tree]) != 0)

    for hit in range(hits):
        pair = work.hits[hit]
        own = trees.pair_tree[pair]
        tree = offset + own
        leaves = work.nearly[tree] & ~allowed[own]
        if trees.scattered[feature]:
            for other in range(begin, end):
                there = trees.masks[trees.line[block, options.bin[other]], own]
                leaf = _lowest((leaves | work.reached[tree]) & there)
                change = trees.values[tree, leaf] - work.present[tree]
                work.distance[other] += change
                work.distance[other + 1] -= change
            continue
        while leaves:
            leaf = _lowest(leaves)
            leaves &= leaves - np.uint64(1)
            change = trees.values[tree, leaf] - work.present[tree]
            work.distance[min(max(trees.pair_runs[pair, leaf, 0], begin), end)] += change
            work.distance[min(max(trees.pair_runs[pair, leaf, 1], begin), end)] -= change


@inner_kernel
def _lowest(mask: np.uint64) -> np.uint8:
    return np.uint8(trailing_zeros(mask))
