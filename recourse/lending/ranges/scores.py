"""Bounds on what a copy of the model gives any row of a box."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Batch, Floats, Ints
from ...kernels import inner_kernel, kernel
from ...models.copies.copy import Copy
from ...models.copies.network import Network
from ...models.copies.tree_kernels import Nodes, goes_left
from ...models.copies.trees import Ensemble
from .intervals import Interval, spanning


@dataclass
class Splits(Batch):
    """For each box, the split within it that leaves the most in doubt."""

    column: Ints  # -1 if there is none
    cut: Floats  # the last value on its lower side
    spread: Floats  # of the leaves that the box reaches in that split's tree

    @classmethod
    def none(cls, count: int) -> Splits:
        return cls(np.full(count, -1), np.zeros(count), np.zeros(count))


def margin_bounds(copy: Copy, cells: Interval) -> tuple[Interval, Splits]:
    """Bound `copy.margins` for rows between the two matrices of `cells`."""
    bounds = []
    best = Splits.none(len(cells.low))
    for part in copy.parts:
        if isinstance(part, Network):
            bounds.append(_network_bounds(part, cells))
            continue
        own, splits = (
            _output_bounds(part, cells) if isinstance(part, Copy) else tree_bounds(part, cells)
        )
        bounds.append(own)
        wider = splits.spread > best.spread
        best[wider] = splits[wider]
    lows, highs = zip(*bounds, strict=True)
    if isinstance(copy.parts[0], Copy):
        return Interval(np.mean(lows, axis=0), np.mean(highs, axis=0)), best
    return Interval(np.hstack(lows), np.hstack(highs)), best


def extremes(margins: Interval, output: int) -> tuple[Floats, Floats]:
    """Return the two sets of margins between which one output of the model lies.

    An output is monotone in a lone margin. Of several, it rises with its own and falls with the
    others.
    """
    count = margins.low.shape[1]
    own = (np.arange(count) == output) | (count == 1)
    return np.where(own, margins.low, margins.high), np.where(own, margins.high, margins.low)


def _output_bounds(copy: Copy, cells: Interval) -> tuple[Interval, Splits]:
    margins, splits = margin_bounds(copy, cells)
    bounds = spanning(*map(copy.link, margins))
    for output in range(bounds.low.shape[1] if margins.low.shape[1] > 1 else 0):
        own = spanning(*(copy.link(end)[:, output] for end in extremes(margins, output)))
        bounds.low[:, output] = own.low
        bounds.high[:, output] = own.high
    return bounds, splits


def _network_bounds(network: Network, cells: Interval) -> Interval:
    """Follow one row of each box through the layers, with bounds on how far the others stray.

    Each column that varies can shift a unit by a share of some amount within an interval. These
    shifts have the shape (boxes, columns that vary and their directions, units). They are exact
    for a linear model, and wherever no ReLU switches inside the box.
    """
    anchor = np.clip(0, cells.low, cells.high)  # from a huge amount, the small ones would be lost
    values = network.first_layer(anchor)
    shifts = _first_shifts(network, cells, anchor)
    for weights, biases in network.layers:
        reach = _reach(values, shifts)
        on = (reach.low >= 0)[:, None]
        off = (reach.high <= 0)[:, None]
        low = np.where(on, shifts.low, np.minimum(shifts.low, 0) * ~off)
        high = np.where(on, shifts.high, np.maximum(shifts.high, 0) * ~off)
        rising = np.maximum(weights, 0)
        falling = np.minimum(weights, 0)
        shifts = Interval(low @ rising + high @ falling, high @ rising + low @ falling)
        values = np.maximum(values, 0) @ weights + biases
    return _reach(values, shifts)


def _first_shifts(network: Network, cells: Interval, anchor: Floats) -> Interval:
    varies = cells.low < cells.high
    column = np.argsort(~varies, axis=1, kind="stable")[:, : varies.sum(axis=1).max(initial=0)]
    slopes = network.slopes[np.minimum(column, len(network.slopes) - 1)]
    lows = []
    for end in cells:
        change = np.take_along_axis(np.where(varies, end - anchor, 0), column, axis=1)
        lows.append(change[..., None] * slopes)
    highs = list(lows)
    for j, cuts, table in network.tables:
        if varies[:, j].any():
            first, last, own = (np.searchsorted(cuts, rows[:, j]) for rows in (*cells, anchor))
            spans, which = np.unique(np.column_stack([first, last]), axis=0, return_inverse=True)
            for shifts, extreme in ((lows, np.min), (highs, np.max)):
                found = np.array([extreme(table[a : b + 1], axis=0) for a, b in spans])
                shifts.append((found[which.ravel()] - table[own])[:, None])
    return Interval(np.concatenate(lows, axis=1), np.concatenate(highs, axis=1))


def _reach(values: Floats, shifts: Interval) -> Interval:
    return Interval(
        values + np.minimum(shifts.low, 0).sum(axis=1),
        values + np.maximum(shifts.high, 0).sum(axis=1),
    )


def tree_bounds(trees: Ensemble, cells: Interval) -> tuple[Interval, Splits]:
    """Add up the least and the greatest leaf that a box reaches in each tree."""
    scorer = trees.scorer
    low, high, slot, last_bin, spread = _walk(
        scorer.bins(cells.low), scorer.bins(cells.high), trees.nodes, trees.roots
    )
    splits = Splits.none(len(low))
    split = slot >= 0
    splits[split] = Splits(scorer.columns[slot[split]], scorer.cuts[last_bin[split]], spread[split])
    return Interval(trees.base + low[:, None], trees.base + high[:, None]), splits


@kernel
def _walk(first: NDArray[np.int32], last: NDArray[np.int32], nodes: Nodes, roots: Ints) -> Any:
    """`first` and `last` hold each box's bins. Return its bounds, and its most telling split."""
    count = len(first)
    low = np.zeros(count)
    high = np.zeros(count)
    spread = np.zeros(count)
    slot = np.full(count, -1)
    last_bin = np.zeros(count, np.int64)
    stack = np.empty(np.diff(roots).max() + 1, np.int64)
    for root in roots[:-1]:
        for box in range(count):
            least, most, fork, fork_bin = _walk_tree(first[box], last[box], nodes, root, stack)
            low[box] += least
            high[box] += most
            if most - least > spread[box] and fork >= 0:
                spread[box] = most - least
                slot[box] = nodes.slot[fork]
                last_bin[box] = fork_bin
    return low, high, slot, last_bin, spread


@inner_kernel
def _walk_tree(
    first: NDArray[np.int32], last: NDArray[np.int32], nodes: Nodes, root: int, stack: Ints
) -> Any:
    """Return the least and the greatest leaf, and the first node and bin at which the box parts."""
    least = np.inf
    most = -np.inf
    fork = fork_bin = -1
    stack[0] = root
    height = 1
    while height:
        height -= 1
        node = stack[height]
        while nodes.slot[node] >= 0:
            slot = nodes.slot[node]
            left = goes_left(nodes, node, first[slot])
            if first[slot] != last[slot]:
                parting = _parting_bin(nodes, node, first[slot], last[slot], left)
                if parting >= 0:
                    stack[height] = nodes.right[node] if left else nodes.left[node]
                    height += 1
                    if fork < 0:
                        fork = node
                        fork_bin = parting
            node = nodes.left[node] if left else nodes.right[node]
        value = nodes.value[node]
        unscored = np.isnan(value)  # a scorecard has no bin there
        least = -np.inf if unscored else min(least, value)
        most = np.inf if unscored else max(most, value)
    return least, most, fork, fork_bin


@inner_kernel
def _parting_bin(nodes: Nodes, node: int, first: int, last: int, left: bool) -> Any:
    """Return the last bin that goes the same way as the first, or -1 if all do."""
    if nodes.subset[node] < 0:
        return nodes.last_left[node] if first <= nodes.last_left[node] < last else -1
    for held in range(first, last):
        if goes_left(nodes, node, held + 1) != left:
            return held
    return -1
