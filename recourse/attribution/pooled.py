"""Shapley values against one background of any size, at a cost that does not grow with it.

In a tree, all that matters of a row at a leaf is which of the leaf's columns it fails. So the
background is counted once by these patterns, and what an applicant's pattern earns (see `trees`)
is worked out the first time that it is met.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints
from ..kernels import allocating_kernel, inner_kernel, kernel
from ..models.copies.copy import Copy
from ..models.copies.network import Network
from ..models.copies.tree_kernels import Nodes, goes_left
from ..models.copies.trees import Ensemble
from .bitsets import count_bits
from .trees import Bins, leaf_shares

_MOST_COLUMNS = 20  # on the way to a leaf
_MOST_ENTRIES = 2**25  # in all leaves' tables
_BLOCK = 256  # rows that go through a tree together

Counts = NDArray[np.int32]
Pool = Callable[[Floats], Floats]


def pooled(copy: Copy | None, weights: Floats | None, background: Floats) -> Pool | None:
    """Return what attributes a weighted sum of the copy's margins, if it is simple enough."""
    if copy is None or weights is None:
        return None
    if isinstance(first := copy.parts[0], Network):
        return None if first.layers else _Linear(first, weights, background)
    parts = [
        (weight, part, _Layout(*_lay_out(part.nodes, part.roots)))
        for weight, part in zip(weights, copy.parts, strict=True)
        if weight and isinstance(part, Ensemble)
    ]
    widths = np.concatenate([[0], *(layout.width for *_, layout in parts)])
    if widths.max() > _MOST_COLUMNS or np.sum(widths * 2.0**widths) > _MOST_ENTRIES:
        return None
    return partial(_summed, [_Trees(*part, background) for part in parts])


class _Linear:
    def __init__(self, network: Network, weights: Floats, background: Floats) -> None:
        self._network = network
        self._weights = weights
        self._mean = network.terms(background, weights).mean(axis=0)

    def __call__(self, matrix: Floats) -> Floats:
        return np.asarray(self._network.terms(matrix, self._weights) - self._mean)


def _summed(parts: list[_Trees], matrix: Floats) -> Floats:
    return sum((part(matrix) for part in parts), np.zeros(matrix.shape))


class _Layout(NamedTuple):
    order: Ints  # the nodes, tree by tree, each before its children
    ends: Ints  # of each tree in `order`
    bit: Ints  # the place of a split's column among those on the way to it
    width: Ints  # for a leaf, how many columns that is; 0 for a split
    first: Ints  # where a leaf's `slots` begin
    slots: Ints


class _Trees:
    def __init__(self, weight: float, trees: Ensemble, layout: _Layout, background: Floats) -> None:
        self._trees = trees
        self._layout = layout
        self._rate = weight / len(background)
        sizes = np.where(layout.width > 0, 2**layout.width, 0)
        self._patterns = np.cumsum([0, *sizes])
        self._entries = np.cumsum([0, *(sizes * layout.width)])
        self._counts = np.zeros(self._patterns[-1], np.int32)
        _count(self._bins(background), trees.nodes, layout, self._patterns, self._counts)

    @cached_property
    def _tables(self) -> tuple[Floats, Floats]:
        """Memory is only taken up where earnings are written."""
        return leaf_shares(int(self._layout.width.max())), np.zeros(self._entries[-1])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    def _bins(self, matrix: Floats) -> Bins:
        return np.ascontiguousarray(self._trees.scorer.bins(matrix).T)

    def __call__(self, matrix: Floats) -> Floats:
        totals = _totals(
            self._bins(matrix), self._trees.nodes, self._layout, self._patterns, self._entries,
            self._counts, *self._tables,
        )  # fmt: skip
        values = np.zeros(matrix.shape)
        values[:, self._trees.scorer.columns] = totals * self._rate
        return values


@kernel
def _lay_out(nodes: Nodes, roots: Ints) -> tuple[Ints, ...]:
    count = len(nodes.slot)
    order = np.empty(count, np.int64)
    ends = np.zeros(len(roots), np.int64)
    parent = np.full(count, -1)
    bit = np.zeros(count, np.int64)
    width = np.zeros(count, np.int64)
    filled = 0
    for tree in range(len(roots) - 1):
        order[filled] = roots[tree]
        seen = filled
        filled = filled + 1
        while seen < filled:
            node = order[seen]
            seen = seen + 1
            if nodes.slot[node] >= 0:
                above = parent[node]
                while above >= 0 and nodes.slot[above] != nodes.slot[node]:
                    above = parent[above]
                bit[node] = bit[above] if above >= 0 else width[node]
                for child in (nodes.left[node], nodes.right[node]):
                    parent[child] = node
                    width[child] = max(width[node], bit[node] + 1)
                    order[filled] = child
                    filled = filled + 1
                width[node] = 0
        ends[tree + 1] = filled
    first = np.cumsum(width) - width
    slots = np.empty(width.sum(), np.int64)
    for leaf in np.flatnonzero(width):
        above = parent[leaf]
        while above >= 0:
            slots[first[leaf] + bit[above]] = nodes.slot[above]
            above = parent[above]
    return order, ends, bit, width, first, slots


@allocating_kernel
def _room(nodes: Nodes, layout: _Layout) -> NDArray[np.uint32]:
    """Return a place for the pattern of each row of a block at each node of any one tree."""
    firsts = np.append(layout.order[layout.ends[:-1]], len(nodes.slot))
    return np.zeros((np.diff(firsts).max(), _BLOCK), np.uint32)


@inner_kernel
def _descend(
    failing: NDArray[np.uint32], bins: Bins, nodes: Nodes, layout: _Layout, tree: int
) -> None:
    root = layout.order[layout.ends[tree]]
    for node in layout.order[layout.ends[tree] : layout.ends[tree + 1]]:
        if nodes.slot[node] >= 0:
            left = failing[nodes.left[node] - root]
            right = failing[nodes.right[node] - root]
            own = failing[node - root]
            held = bins[nodes.slot[node]]
            flag = np.uint32(1 << layout.bit[node])
            if nodes.subset[node] >= 0:
                for row in range(len(held)):
                    right[row] = flag * np.uint32(goes_left(nodes, node, held[row]))
            else:  # the same test, in a form that the compiler vectorises
                last = nodes.last_left[node]
                gap = np.int32(nodes.starts[nodes.slot[node] + 1] - 1)
                if_missing = flag * np.uint32(goes_left(nodes, node, gap))
                for row in range(len(held)):
                    right[row] = if_missing if held[row] == gap else flag * (held[row] <= last)
            for row in range(len(held)):
                left[row] = own[row] | (flag ^ right[row])
                right[row] = own[row] | right[row]


@kernel
def _count(bins: Bins, nodes: Nodes, layout: _Layout, patterns: Ints, counts: Counts) -> None:
    failing = _room(nodes, layout)
    for start in range(0, bins.shape[1], _BLOCK):
        block = np.ascontiguousarray(bins[:, start : start + _BLOCK])
        for tree in range(len(layout.ends) - 1):
            _descend(failing, block, nodes, layout, tree)
            members = layout.order[layout.ends[tree] : layout.ends[tree + 1]]
            for leaf in members:
                for row in range(block.shape[1] if layout.width[leaf] else 0):
                    counts[patterns[leaf] + failing[leaf - members[0], row]] += 1


@kernel
def _totals(
    bins: Bins, nodes: Nodes, layout: _Layout, patterns: Ints, entries: Ints, counts: Counts,
    shares: Floats, earned: Floats,
) -> Floats:  # fmt: skip
    """An entry of `earned` is unknown while all its bits are 0, so threads need no lock."""
    totals = np.zeros((bins.shape[1], len(bins)))
    failing = _room(nodes, layout)
    bits = earned.view(np.int64)
    draft = np.empty(len(shares))
    for start in range(0, bins.shape[1], _BLOCK):
        block = np.ascontiguousarray(bins[:, start : start + _BLOCK])
        for tree in range(len(layout.ends) - 1):
            _descend(failing, block, nodes, layout, tree)
            members = layout.order[layout.ends[tree] : layout.ends[tree + 1]]
            for leaf in members:
                width = np.uint64(layout.width[leaf])
                first = np.uint64(layout.first[leaf])
                table = np.uint64(entries[leaf])
                own = failing[leaf - members[0]]
                for row in range(block.shape[1] if width else 0):
                    entry = table + own[row] * width
                    line = np.uint64(start + row)
                    for k in range(width):
                        if not bits[entry + k]:
                            theirs = counts[patterns[leaf] : patterns[leaf + 1]]
                            _fill(draft[:width], own[row], theirs, shares, nodes.value[leaf])
                            earned[entry : entry + width] = draft[:width]
                        totals[line, np.uint64(layout.slots[first + k])] += earned[entry + k]
    return totals


@inner_kernel
def _fill(earned: Floats, own: int, counts: Counts, shares: Floats, value: float) -> None:
    """Go through the patterns that fail only where the applicant passes."""
    b = count_bits(np.uint64(own))
    loss = 0.0
    earned[:] = 0
    theirs = passed = (len(counts) - 1) & ~np.int64(own)
    while True:
        if counts[theirs]:
            a = count_bits(np.uint64(theirs))
            loss += counts[theirs] * shares[b, a]
            for k in range(len(earned)):
                earned[k] += ((theirs >> k) & 1) * counts[theirs] * shares[a, b]
        if not theirs:
            break
        theirs = (theirs - 1) & passed
    for k in range(len(earned)):
        share = earned[k] if (passed >> k) & 1 else -loss
        earned[k] = value * share if share and value else -0.0  # an unreached leaf may hold NaN
