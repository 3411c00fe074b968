"""Compiled scoring of a tree ensemble.

A tree of up to 64 leaves is scored without walking it, as in QuickScorer (Lucchese et al., 2015):
each bin has a mask of the leaves it allows, and the masks of a row's bins leave exactly one.
A search scores runs of rows that differ in one column, so the other columns' masks are reused.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ...arrays import Array, kernel

BLOCK = 128  # trees that share a table of masks; one table for all would grow quadratically


class Nodes(NamedTuple):
    slot: Array  # which of the ensemble's columns a node splits, or -1 at a leaf
    last_left: Array  # the last bin that goes left
    missing_left: Array
    subset: Array  # if not -1, bin b goes left when subsets[subset + b] is set
    left: Array
    right: Array
    value: Array
    subsets: Array
    starts: Array  # each column's first bin


class Scorer:
    def __init__(self, nodes: Nodes, roots: Array, cuts: dict[int, Array]) -> None:
        self.nodes = nodes
        self.columns = np.array(list(cuts), np.int64)
        self.cuts = np.concatenate([[], *(np.append(c, [np.inf, np.nan]) for c in cuts.values())])
        leaves = np.add.reduceat((nodes.slot < 0).astype(int), roots[:-1])
        self.deep = roots[:-1][leaves > 64]
        small = np.flatnonzero(leaves <= 64)
        self.blocks = [
            _block(nodes, roots[trees], roots[trees + 1], leaves[trees].max())
            for trees in (small[i : i + BLOCK] for i in range(0, len(small), BLOCK))
        ]

    def __call__(self, matrix: Array) -> Array:
        bins = _find_bins(np.ascontiguousarray(matrix), self.columns, self.cuts, self.nodes.starts)
        total = np.zeros(len(matrix))
        for line_of_bin, masks, values in self.blocks:
            _add_by_masks(total, bins, line_of_bin, masks, values)
        if len(self.deep):
            _add_by_descent(total, bins, self.nodes, self.deep)
        return total


def _block(nodes: Nodes, roots: Array, ends: Array, most_leaves: int) -> tuple[Array, Array, Array]:
    """Tabulate masks, with one line for each run of bins that these trees treat alike."""
    members = np.concatenate([np.arange(*span) for span in zip(roots, ends, strict=True)])
    splits = members[nodes.slot[members] >= 0]
    new_line = np.zeros(nodes.starts[-1], bool)
    new_line[nodes.starts[:-1]] = new_line[nodes.starts[1:] - 1] = True
    new_line[nodes.last_left[splits] + 1] = True
    for slot in np.unique(nodes.slot[splits[nodes.subset[splits] >= 0]]):
        new_line[nodes.starts[slot] : nodes.starts[slot + 1]] = True
    line_of_bin = (np.cumsum(new_line) - 1).astype(np.int32)
    masks, values = _fill_masks(nodes, roots, line_of_bin, np.flatnonzero(new_line))
    if most_leaves <= 32:
        return line_of_bin, masks.astype(np.uint32), values[:, :32].copy()
    return line_of_bin, masks, values


@kernel
def _goes_left(nodes: Nodes, node: int, held: int) -> Array:
    if nodes.subset[node] >= 0:
        return nodes.subsets[nodes.subset[node] + held]
    if held == nodes.starts[nodes.slot[node] + 1] - 1:
        return nodes.missing_left[node]
    return held <= nodes.last_left[node]


@kernel
def _fill_masks(nodes: Nodes, roots: Array, line_of_bin: Array, bin_of_line: Array) -> Array:
    masks = np.full((len(bin_of_line), len(roots)), ~np.uint64(0))
    values = np.zeros((len(roots), 64))
    order, child = np.empty(128, np.int64), np.empty(128, np.int64)
    below = np.empty(128, np.uint64)
    for tree in range(len(roots)):
        order[0], count, seen, leaves = roots[tree], 1, 0, 0
        while seen < count:  # breadth first, so that children follow their parent
            if nodes.slot[order[seen]] >= 0:
                order[count], order[count + 1] = nodes.left[order[seen]], nodes.right[order[seen]]
                child[seen] = count
                count += 2
            seen += 1
        for i in range(count - 1, -1, -1):
            node, slot = order[i], nodes.slot[order[i]]
            if slot < 0:
                below[i], values[tree, leaves] = (
                    np.uint64(1) << np.uint64(leaves),
                    nodes.value[node],
                )
                leaves += 1
                continue
            left, right = below[child[i]], below[child[i] + 1]
            below[i] = left | right
            first, last = line_of_bin[nodes.starts[slot]], line_of_bin[nodes.starts[slot + 1] - 1]
            for line in range(first, last + 1):
                masks[line, tree] &= ~right if _goes_left(nodes, node, bin_of_line[line]) else ~left
    return masks, values


@kernel
def _find_bins(matrix: Array, columns: Array, cuts: Array, starts: Array) -> Array:
    bins = np.empty((len(matrix), len(columns)), np.int32)
    for row in range(len(matrix)):
        for slot in range(len(columns)):
            x = matrix[row, columns[slot]]
            if row and x == matrix[row - 1, columns[slot]]:
                bins[row, slot] = bins[row - 1, slot]
            elif np.isnan(x):
                bins[row, slot] = starts[slot + 1] - 1
            else:
                low, size = starts[slot], starts[slot + 1] - starts[slot] - 1
                while size > 1:
                    half = size >> 1
                    low += half * (cuts[low + half - 1] < x)
                    size -= half
                bins[row, slot] = low
    return bins


@kernel
def _add_by_masks(
    total: Array, bins: Array, line_of_bin: Array, masks: Array, values: Array
) -> None:
    count, width = bins.shape
    trees = masks.shape[1]
    if width == 0:
        total += values[:, 0].sum()
        return
    others = np.empty(trees, masks.dtype)  # the leaves that all columns but `moving` allow
    moving = 0
    for row in range(count):
        differing = 0 if row else width + 1
        for slot in range(width):
            differing += bins[row, slot] != bins[row - 1, slot]
        if differing > (bins[row, moving] != bins[row - 1, moving]):
            moving, following = 0, min(row + 1, count - 1)
            while moving < width - 1 and bins[row, moving] == bins[following, moving]:
                moving += 1
            others[:] = np.iinfo(masks.dtype).max
            for slot in range(width):
                if slot != moving:
                    line = masks[line_of_bin[bins[row, slot]]]
                    for tree in range(trees):
                        others[tree] &= line[tree]
        line, score = masks[line_of_bin[bins[row, moving]]], 0.0
        for tree in range(trees):
            score += values[tree, trailing_zeros(others[tree] & line[tree])]
        total[row] += score


@kernel
def _add_by_descent(total: Array, bins: Array, nodes: Nodes, roots: Array) -> None:
    for root in roots:
        for row in range(len(bins)):
            node = root
            while nodes.slot[node] >= 0:
                left = _goes_left(nodes, node, bins[row, nodes.slot[node]])
                node = nodes.left[node] if left else nodes.right[node]
            total[row] += nodes.value[node]
