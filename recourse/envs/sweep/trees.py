"""Sweeping a sum of small trees, exactly.

A feature's options are the stretches of it that no split divides, or its levels. In each tree, a
change of one feature can reach only the leaves which that feature alone rules out. Such a leaf
holds for a run of options. So its value, less the tree's present one, is added where the run begins
and taken off where it ends, and a running sum then gives the margin at every option.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from ...arrays import Bools, Floats, Ints, first_not_below
from ...kernels import inner_kernel
from .workspace import Places, Sweep, narrow

Masks = NDArray[np.uint64]  # a bit for each leaf of a tree

_ALL_LEAVES = ~np.uint64(0)
# Added to the cost for each option that is passed. So a change whose size costs nothing is still
# as short as it can be.
_TIE_BREAK = 1e-8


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


class Stretches(NamedTuple):
    """Every feature's options, in one list. Those of an amount are in rising order."""

    first: Places  # (features + 1)
    slot: Ints  # by feature: its column among the ensemble's, or -1 if it has none
    bin: Places
    cut: Floats  # the highest value of its stretch
    least: Floats  # an option's lowest value on the grid, or the position of its level
    most: Floats
    least_place: Floats  # the same by `FeatureSpace.place`, on which costs are measured
    most_place: Floats
    first_level: Ints  # by feature: its first column of `TreeModel.level_cost`; -1 for an amount
    change_cost: float
    squared: bool


class TreeModel(NamedTuple):
    """The trees with a batch of applicants, and working space."""

    trees: Trees
    options: Stretches
    bins: NDArray[np.int32]  # (applicants, the ensemble's columns)
    values: Floats  # (applicants, features, 3): the start, and the lowest and highest new value
    places: Floats  # the same by `FeatureSpace.place`
    weights: Floats  # (applicants, features): personal ones
    level_cost: Floats  # (applicants, levels); inf for a level that is not allowed
    correction: Floats  # by applicant: added to the margin
    fixed: Masks  # by tree: the leaves that the cells which cannot change allow
    reached: Masks
    nearly: Masks  # by tree: the leaves that at most one feature rules out
    present: Floats  # by tree: the value of the leaf that is reached
    hits: Places


@inner_kernel
def take_up(model: TreeModel, work: Sweep) -> None:
    """Find what can change for the applicant of `work`, how far, and at what cost."""
    options = model.options
    row = work.row[0]
    work.n_movable[0] = 0
    for feature in range(len(options.slot)):
        work.begin[feature] = options.first[feature]
        is_stuck = model.values[row, feature, 1] > model.values[row, feature, 2]
        work.end[feature] = options.first[feature if is_stuck else feature + 1]
        if work.begin[feature] == work.end[feature]:
            continue
        work.movable[work.n_movable[0]] = feature
        work.n_movable[0] += 1
        if options.first_level[feature] < 0:
            _price_amounts(model, work, row, feature)
        else:
            _price_levels(model, work, row, feature)
        work.anchor[feature] = work.home[feature]
        work.cost[work.home[feature]] = 0.0
        work.value[work.home[feature]] = model.values[row, feature, 0]
    narrow(work, np.inf, 0)
    _fix_the_other_cells(model, work, model.bins[row])


@inner_kernel
def _price_amounts(model: TreeModel, work: Sweep, row: int, feature: int) -> None:
    """An option stands for the value of its stretch that lies nearest the applicant's own."""
    options = model.options
    first = np.int64(options.first[feature])
    end = np.int64(options.first[feature + 1])
    home = first_not_below(model.values[row, feature, 0], options.cut, first, end - 1)
    work.home[feature] = home
    low = model.values[row, feature, 1]
    high = model.values[row, feature, 2]
    start_place = model.places[row, feature, 0]
    low_place = model.places[row, feature, 1]
    high_place = model.places[row, feature, 2]
    weight = model.weights[row, feature]
    for option in range(options.first[feature], options.first[feature + 1]):
        least = max(options.least[option], low)
        most = min(options.most[option], high)
        above = max(options.least_place[option], low_place) - start_place
        below = start_place - min(options.most_place[option], high_place)
        size = above if option > home else below
        size = size * size if options.squared else size
        cost = weight * (size + options.change_cost) + _TIE_BREAK * abs(np.int64(option) - home)
        work.value[option] = least if option > home else most
        work.cost[option] = cost if least <= most else np.inf


@inner_kernel
def _price_levels(model: TreeModel, work: Sweep, row: int, feature: int) -> None:
    options = model.options
    first = options.first[feature]
    own = int(model.values[row, feature, 0])
    work.home[feature] = first + own
    for level in range(np.int64(options.first[feature + 1] - first)):
        cost = model.level_cost[row, options.first_level[feature] + level]
        work.value[first + level] = level
        work.cost[first + level] = cost + _TIE_BREAK * abs(level - own)


@inner_kernel
def _fix_the_other_cells(model: TreeModel, work: Sweep, bins: NDArray[np.int32]) -> None:
    for tree in range(len(model.fixed)):
        model.fixed[tree] = _ALL_LEAVES
    for slot in range(len(bins)):
        moves = False
        for feature in work.movable[: work.n_movable[0]]:
            moves |= model.options.slot[feature] == slot
        if not moves:
            rule_out(model.trees, model.fixed, np.int64(bins[slot]))


@inner_kernel
def rule_out(trees: Trees, leaves: Masks, held: int) -> None:
    """Take from each tree's `leaves` those that the bin `held` does not allow."""
    width = trees.masks.shape[1]
    for block in range(len(trees.line)):
        allowed = trees.masks[trees.line[block, held]]
        own = leaves[block * width : (block + 1) * width]
        for tree in range(width):
            own[tree] &= allowed[tree]


@inner_kernel
def distance_to_target(trees: Trees, margin: float) -> float:
    """Return how far a margin lies outside the target: 0 or less within it."""
    return max(trees.low - margin, margin - trees.high)


@inner_kernel
def sweep(model: TreeModel, work: Sweep, state: Places) -> float:
    """Fill `work.distance` for each option within reach, and return the state's own distance."""
    trees = model.trees
    margin = _locate(model, work, state)
    for feature in work.movable[: work.n_movable[0]]:
        begin = work.begin[feature]
        end = work.end[feature]
        if end - begin == 1 and state[feature] == begin:
            work.distance[begin] = work.nearest[feature] = distance_to_target(trees, margin)
            continue
        # The entry past the end belongs to a later feature, which has not been swept yet.
        for option in range(begin, end + 1):
            work.distance[option] = 0.0
        for block in range(len(trees.line)):
            _add_leaves(model, work, block, feature, state[feature])
        running = margin
        nearest = np.inf
        for option in range(begin, end):
            running += work.distance[option]
            work.distance[option] = distance_to_target(trees, running)
            nearest = min(nearest, work.distance[option])
        work.nearest[feature] = nearest
    return float(distance_to_target(trees, margin))


@inner_kernel
def _locate(model: TreeModel, work: Sweep, state: Places) -> float:
    """Fill `reached`, `nearly` and `present` for a state, and return its margin."""
    trees = model.trees
    options = model.options
    width = trees.masks.shape[1]
    for tree in range(len(model.fixed)):
        model.reached[tree] = model.fixed[tree]
        model.nearly[tree] = model.fixed[tree]
    for block in range(len(trees.line)):
        reached = model.reached[block * width : (block + 1) * width]
        nearly = model.nearly[block * width : (block + 1) * width]
        for k in range(work.n_movable[0]):
            allowed = trees.masks[trees.line[block, options.bin[state[work.movable[k]]]]]
            for tree in range(width):
                nearly[tree] &= reached[tree] | allowed[tree]
                reached[tree] &= allowed[tree]
    margin = model.correction[work.row[0]]
    for tree in range(len(model.fixed)):
        model.present[tree] = trees.values[tree, lowest_leaf(model.reached[tree])]
        margin += model.present[tree]
    return float(margin)


@inner_kernel
def _add_leaves(model: TreeModel, work: Sweep, block: int, feature: int, option: int) -> None:
    """Note where one block's leaves begin and end along a feature that now has `option`."""
    trees = model.trees
    options = model.options
    offset = np.uint32(block * trees.masks.shape[1])
    allowed = trees.masks[trees.line[block, options.bin[option]]]
    begin = work.begin[feature]
    end = work.end[feature]

    # Most trees have no such leaf, and which cannot be foreseen, so list the others with no branch.
    hits = np.uint32(0)
    for pair in range(trees.first_pair[feature, block], trees.first_pair[feature, block + 1]):
        tree = trees.pair_tree[pair]
        model.hits[hits] = pair
        hits += np.uint32((model.nearly[offset + tree] & ~allowed[tree]) != 0)

    for hit in range(hits):
        pair = model.hits[hit]
        own = trees.pair_tree[pair]
        tree = offset + own
        leaves = model.nearly[tree] & ~allowed[own]
        if trees.scattered[feature]:
            before = 0.0
            for other in range(begin, end):
                there = trees.masks[trees.line[block, options.bin[other]], own]
                leaf = lowest_leaf((leaves | model.reached[tree]) & there)
                change = trees.values[tree, leaf] - model.present[tree]
                work.distance[other] += change - before
                before = change
            continue
        while leaves:
            leaf = lowest_leaf(leaves)
            leaves &= leaves - np.uint64(1)
            change = trees.values[tree, leaf] - model.present[tree]
            work.distance[min(max(trees.pair_runs[pair, leaf, 0], begin), end)] += change
            work.distance[min(max(trees.pair_runs[pair, leaf, 1], begin), end)] -= change


@inner_kernel
def lowest_leaf(mask: np.uint64) -> np.uint8:
    return np.uint8(trailing_zeros(mask))
