"""Compiled scoring of a tree ensemble.

A tree of up to 64 leaves is scored without walking it, as in QuickScorer (Lucchese et al., 2015):
each bin has a mask of the leaves it allows, and the masks of a row's bins leave exactly one.
A search moves one cell of a row from threshold to threshold, so only the trees that split between
the two are looked at again.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from ...arrays import Bools, Edits, Floats, Ints, first_not_below
from ...kernels import inner_kernel, kernel

BLOCK = 128  # trees that share a table of masks; one table for all would grow quadratically


class Nodes(NamedTuple):
    slot: NDArray[np.int32]  # which of the ensemble's columns a node splits, or -1 at a leaf
    last_left: NDArray[np.int32]  # the last bin that goes left
    missing_left: Bools
    subset: Ints  # if not -1, bin b goes left when subsets[subset + b] is set
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    value: Floats
    subsets: Bools
    starts: Ints  # each column's first bin


class MaskBlock(NamedTuple):
    """Masks for some trees, with one line for each run of bins that they treat alike."""

    line_of_bin: NDArray[np.int32]
    masks: NDArray[np.unsignedinteger[Any]]  # (lines, trees)
    values: Floats  # (trees, leaves)
    splitters: NDArray[
        np.uint8
    ]  # line by line, the trees whose mask differs from that of the line before
    ends: Ints  # of each line's splitters


class Scorer:
    def __init__(self, nodes: Nodes, roots: Ints, cuts: dict[int, Floats]) -> None:
        self.nodes = nodes
        self.columns = np.array(list(cuts), np.int64)
        self._slot_of = np.full(max(cuts, default=0) + 2, -1, np.int32)  # and one for the rest
        self._slot_of[self.columns] = np.arange(len(cuts))
        self.cuts = np.concatenate([[], *(np.append(c, [np.inf, np.nan]) for c in cuts.values())])
        leaves = np.add.reduceat((nodes.slot < 0).astype(int), roots[:-1])
        self.deep = roots[:-1][leaves > 64]
        small = np.flatnonzero(leaves <= 64)
        self.blocks = [
            _block(nodes, roots[trees], roots[trees + 1], leaves[trees].max())
            for trees in (small[i : i + BLOCK] for i in range(0, len(small), BLOCK))
        ]

    def bins(self, matrix: Floats) -> NDArray[np.int32]:
        return _find_bins(np.ascontiguousarray(matrix), self.columns, self.cuts, self.nodes.starts)

    def __call__(self, matrix: Floats, edits: Edits | None = None) -> Floats:
        starts = self.nodes.starts
        bins = self.bins(matrix)
        if edits is None:
            row = np.arange(len(matrix))
            slot = new_bin = np.full(len(matrix), -1, np.int32)
        else:
            row = np.ascontiguousarray(edits.row)
            cell = np.ascontiguousarray(edits.cell)
            slot = self._slot_of.take(edits.column, mode="clip")
            new_bin = _edited_bins(slot, cell, self.cuts, starts)
        total = np.zeros(len(row))
        for block in self.blocks:
            _add_from_masks(total, bins, row, slot, new_bin, block)
        if len(self.deep):
            _add_by_descent(total, bins, row, slot, new_bin, self.nodes, self.deep)
        return total


def _block(nodes: Nodes, roots: Ints, ends: Ints, most_leaves: int) -> MaskBlock:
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
        masks = masks.astype(np.uint32)
        values = values[:, :32].copy()
    differs = masks != np.roll(masks, 1, axis=0)
    splitters = np.nonzero(differs)[1].astype(np.uint8)
    return MaskBlock(line_of_bin, masks, values, splitters, np.cumsum(differs.sum(axis=1)))


@inner_kernel
def goes_left(nodes: Nodes, node: int, held: int) -> bool:
    if nodes.subset[node] >= 0:
        return nodes.subsets[nodes.subset[node] + held]
    if held == nodes.starts[nodes.slot[node] + 1] - 1:
        return nodes.missing_left[node]
    return held <= nodes.last_left[node]


@kernel
def _fill_masks(
    nodes: Nodes, roots: Ints, line_of_bin: NDArray[np.int32], bin_of_line: Ints
) -> tuple[NDArray[np.uint64], Floats]:
    masks = np.full((len(bin_of_line), len(roots)), ~np.uint64(0))
    values = np.zeros((len(roots), 64))
    order = np.empty(128, np.int64)
    child = np.empty(128, np.int64)
    below = np.empty(128, np.uint64)
    for tree in range(len(roots)):
        order[0] = roots[tree]
        count = 1
        seen = 0
        leaves = 0
        while seen < count:  # breadth first, so that children follow their parent
            if nodes.slot[order[seen]] >= 0:
                order[count] = nodes.left[order[seen]]
                order[count + 1] = nodes.right[order[seen]]
                child[seen] = count
                count += 2
            seen += 1
        for i in range(count - 1, -1, -1):
            node = order[i]
            slot = nodes.slot[order[i]]
            if slot < 0:
                below[i] = np.uint64(1) << np.uint64(leaves)
                values[tree, leaves] = nodes.value[node]
                leaves += 1
                continue
            left = below[child[i]]
            right = below[child[i] + 1]
            below[i] = left | right
            first = line_of_bin[nodes.starts[slot]]
            last = line_of_bin[nodes.starts[slot + 1] - 1]
            for line in range(first, last + 1):
                masks[line, tree] &= ~right if goes_left(nodes, node, bin_of_line[line]) else ~left
    return masks, values


@inner_kernel
def bin_of(x: float, cuts: Floats, first: int, end: int) -> int:
    return end - 1 if np.isnan(x) else first_not_below(x, cuts, first, end - 2)


@kernel
def _find_bins(matrix: Floats, columns: Ints, cuts: Floats, starts: Ints) -> NDArray[np.int32]:
    bins = np.empty((len(matrix), len(columns)), np.int32)
    for row in range(len(matrix)):
        for slot in range(len(columns)):
            x = matrix[row, columns[slot]]
            if row and x == matrix[row - 1, columns[slot]]:
                bins[row, slot] = bins[row - 1, slot]
            else:
                bins[row, slot] = bin_of(x, cuts, starts[slot], starts[slot + 1])
    return bins


@kernel
def _edited_bins(
    slots: NDArray[np.int32], cell: Floats, cuts: Floats, starts: Ints
) -> NDArray[np.int32]:
    bins = np.empty(len(cell), np.int32)
    held = 0
    for i in range(len(cell)):
        slot = slots[i]
        if slot < 0:  # no tree reads the column
            continue
        first = starts[slot]
        end = starts[slot + 1]
        x = cell[i]
        held += 1 if x > cuts[held] else -1  # a search mostly steps to the next bin
        if not (first < held < end and cuts[held - 1] < x <= cuts[held]):
            held = bin_of(x, cuts, first, end)
        bins[i] = held
    return bins


@kernel
def _add_from_masks(
    total: Floats,
    bins: NDArray[np.int32],
    row: Ints,
    slot: NDArray[np.int32],
    new_bin: NDArray[np.int32],
    block: MaskBlock,
) -> None:
    line_of_bin, masks, values, splitters, ends = block
    trees = masks.shape[1]
    reached = np.empty(trees, masks.dtype)  # the leaf that no column rules out
    nearly = np.empty(trees, masks.dtype)  # the leaves that at most one column rules out
    choices = np.empty(trees, masks.dtype)  # those that the edited column alone decides between
    own = np.empty(trees)  # each tree's value before the edit
    now = np.empty(trees)  # and after it
    line = np.uint32(0)
    for i in range(len(total)):
        new_row = i == 0 or row[i] != row[i - 1]
        if new_row:
            _locate(bins[row[i]], block, reached, nearly, own)
        if slot[i] < 0:
            total[i] += _sum(own)
            continue
        if new_row or slot[i] != slot[i - 1]:
            line = np.uint32(line_of_bin[bins[row[i], slot[i]]])
            for tree in range(trees):
                choices[tree] = reached[tree] | (nearly[tree] & ~masks[line, tree])
                now[tree] = own[tree]
        before = line
        line = np.uint32(line_of_bin[new_bin[i]])
        first = np.uint64(ends[min(before, line)])
        end = np.uint64(ends[max(before, line)])
        if end - first < trees:
            for k in range(first, end):
                tree = splitters[k]
                now[tree] = values[tree, _lowest(choices[tree] & masks[line, tree])]
        else:
            for tree in range(trees):
                now[tree] = values[tree, _lowest(choices[tree] & masks[line, tree])]
        total[i] += _sum(now)


@inner_kernel
def _lowest(mask: int) -> np.uint8:
    return np.uint8(trailing_zeros(mask))  # unsigned, so that indexing needs no check for a sign


@inner_kernel
def _sum(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@inner_kernel
def _locate(
    bins: NDArray[np.int32],
    block: MaskBlock,
    reached: NDArray[np.unsignedinteger[Any]],
    nearly: NDArray[np.unsignedinteger[Any]],
    own: Floats,
) -> None:
    """Fill `reached`, `nearly` and each tree's `own` value for one row."""
    for tree in range(len(own)):
        reached[tree] = nearly[tree] = np.iinfo(block.masks.dtype).max
    for held in bins:
        line = np.uint32(block.line_of_bin[held])
        for tree in range(len(own)):
            nearly[tree] &= reached[tree] | block.masks[line, tree]
            reached[tree] &= block.masks[line, tree]
    for tree in range(len(own)):
        own[tree] = block.values[tree, _lowest(reached[tree])]


@kernel
def _add_by_descent(
    total: Floats,
    bins: NDArray[np.int32],
    row: Ints,
    slot: NDArray[np.int32],
    new_bin: NDArray[np.int32],
    nodes: Nodes,
    roots: Ints,
) -> None:
    """Walk each row's path once. An edited row leaves it only at a split on the edited column."""
    fork = np.zeros(bins.shape[1] + 1, np.int64)  # each column's first node on the path
    walk = np.full(bins.shape[1] + 1, -1)  # on which walk that was set; the spare is for slot -1
    walks = 0
    leaf = 0
    for root in roots:
        for i in range(len(total)):
            if i == 0 or row[i] != row[i - 1]:
                walks += 1
                leaf = root
                while nodes.slot[leaf] >= 0:
                    split = nodes.slot[leaf]
                    if walk[split] != walks:
                        walk[split] = walks
                        fork[split] = leaf
                    left = goes_left(nodes, leaf, bins[row[i], split])
                    leaf = nodes.left[leaf] if left else nodes.right[leaf]
            node = fork[slot[i]] if walk[slot[i]] == walks else leaf
            while nodes.slot[node] >= 0:
                split = nodes.slot[node]
                held = new_bin[i] if split == slot[i] else bins[row[i], split]
                node = nodes.left[node] if goes_left(nodes, node, held) else nodes.right[node]
            total[i] += nodes.value[node]
