"""Interventional Shapley values of a tree ensemble, for 128 background rows at a time.

Take an applicant, a background row and a leaf. A mix of the two rows reaches the leaf only if the
`a` columns on which the background row breaks the leaf's conditions come from the applicant, and
the `b` on which the applicant does come from the background row. Each of the first then earns
(a - 1)! b! / (a + b)! of the leaf's value, and each of the others loses a! (b - 1)! / (a + b)!
(Lundberg et al., 2020). Here sets of background rows are bits, so one walk serves them all.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import beta

from ..arrays import Array
from ..kernels import allocating_kernel, inner_kernel, kernel
from ..models.copies.tree_kernels import Nodes, goes_left
from ..models.copies.trees import Ensemble

_WORDS = 2
_ALL, _ONE = ~np.uint64(0), np.uint64(1)


class Paths(NamedTuple):
    """A node stands for the conditions that the way to it puts on its parent's column."""

    slot: Array  # that column
    earlier: Array  # the last node above with conditions on the same column, or else the root
    first: Array  # where a node's `deciders` begin
    deciders: Array  # for each leaf, the last node on the way to it for each column


class _Walk(NamedTuple):
    """What is known of one tree's nodes, counted from its root."""

    passing: Array  # the background rows that meet the node's conditions
    own: Array  # whether the applicant does
    alive: Array  # the background rows that some mix with the applicant brings here
    stack: Array
    failing: Array  # at a leaf: the rows that fail on exactly so many columns


def leaf_shares(most_columns: int) -> Array:
    """Return, by a and b, the share of a leaf's value that each of the a columns earns."""
    counts = np.arange(most_columns + 1)
    return np.vstack([0.0 * counts, beta(counts[1:, None], counts + 1)])


class TreeShapley:
    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        self._paths = Paths(*_paths(ensemble.nodes))
        self._shares = leaf_shares(np.diff(self._paths.first).max())

    def __call__(self, matrix: Array, reference: Array, background: Array) -> Array:
        """`background` lists, for each row of `matrix`, rows of `reference`."""
        ensemble, scorer = self._ensemble, self._ensemble.scorer
        totals = _totals(
            scorer.bins(matrix), scorer.bins(reference), np.ascontiguousarray(background),
            ensemble.nodes, ensemble.roots, self._paths, self._shares,
        )  # fmt: skip
        values = np.zeros(matrix.shape)
        values[:, scorer.columns] = totals / background.shape[1]
        return values


@kernel
def _paths(nodes: Nodes) -> Array:
    count = len(nodes.slot)
    parent, slot = np.full(count, -1), np.full(count, -1, np.int32)
    for split in np.flatnonzero(nodes.slot >= 0):
        for child in (nodes.left[split], nodes.right[split]):
            parent[child], slot[child] = split, nodes.slot[split]
    earlier, first = np.zeros(count, np.int32), np.zeros(count + 1, np.int64)
    met, deciders = np.full(len(nodes.starts), -1), []
    for node in range(count):
        above = parent[node]
        while above >= 0 and parent[above] >= 0 and slot[above] != slot[node]:
            above = parent[above]
        earlier[node], above = max(above, 0), node
        while nodes.slot[node] < 0 and parent[above] >= 0:
            if met[slot[above]] != node:
                met[slot[above]] = node
                deciders.append(np.int32(above))
            above = parent[above]
        first[node + 1] = len(deciders)
    return slot, earlier, first, np.array(deciders)


@kernel
def _totals(
    bins: Array, reference: Array, background: Array, nodes: Nodes, roots: Array, paths: Paths,
    shares: Array,
) -> Array:  # fmt: skip
    totals, size = np.zeros(bins.shape), np.diff(roots).max()
    up_to = np.empty((nodes.starts[-1], _WORDS), np.uint64)
    walk = _Walk(
        np.empty((size, _WORDS), np.uint64), np.empty(size, np.bool_),
        np.empty((size, _WORDS), np.uint64), np.empty(size + 2, np.int64),
        np.empty((len(shares) + 1, _WORDS), np.uint64),
    )  # fmt: skip
    for row in range(len(bins)):
        for first in range(0, background.shape[1], 64 * _WORDS):
            _sort_into_bins(up_to, reference, background[row, first : first + 64 * _WORDS], nodes)
            for root in roots[:-1]:
                _add_tree(totals[row], bins[row], up_to, root, nodes, paths, shares, walk)
    return totals


@allocating_kernel
def _sort_into_bins(up_to: Array, reference: Array, members: Array, nodes: Nodes) -> None:
    """Fill `up_to` with the rows in each bin or a lower one. The missing come last."""
    up_to[:] = 0
    for place, member in enumerate(members):
        for held in reference[member]:
            up_to[held, place >> 6] |= _ONE << np.uint64(place & 63)
    for slot in range(len(nodes.starts) - 1):
        for held in range(nodes.starts[slot] + 1, nodes.starts[slot + 1]):
            for word in range(_WORDS):
                up_to[held, word] |= up_to[held - 1, word]


@inner_kernel
def _add_tree(
    total: Array, bins: Array, up_to: Array, root: int, nodes: Nodes, paths: Paths, shares: Array,
    walk: _Walk,
) -> None:  # fmt: skip
    passing, own, alive, stack, _ = walk
    if nodes.slot[root] < 0:
        return
    for word in range(_WORDS):
        passing[0, word], alive[0, word] = _ALL, up_to[-1, word]
    own[0], stack[0], height = True, root, 1
    while height:
        height -= 1
        node = stack[height]
        if nodes.slot[node] < 0:
            if nodes.value[node] != 0:  # in a fully grown forest, half of the leaves are 0
                _add_leaf(total, node, root, nodes.value[node], paths, shares, walk)
            continue
        own_left = goes_left(nodes, node, bins[nodes.slot[node]])
        left, right = nodes.left[node] - root, nodes.right[node] - root
        earlier = paths.earlier[left + root] - root
        own[left], own[right] = own[earlier] & own_left, own[earlier] & ~own_left
        any_left = any_right = np.uint64(0)
        for word in range(_WORDS):
            rows_left, here = _going_left(up_to, word, nodes, node), alive[node - root, word]
            passing[left, word] = passing[earlier, word] & rows_left
            passing[right, word] = passing[earlier, word] & ~rows_left
            alive[left, word] = here & (passing[left, word] | -np.uint64(own[left]))
            alive[right, word] = here & (passing[right, word] | -np.uint64(own[right]))
            any_left |= alive[left, word]
            any_right |= alive[right, word]
        stack[height] = left + root
        height += any_left != 0
        stack[height] = right + root
        height += any_right != 0


@inner_kernel
def _going_left(up_to: Array, word: int, nodes: Nodes, node: int) -> Array:
    first, missing = nodes.starts[nodes.slot[node]], nodes.starts[nodes.slot[node] + 1] - 1
    if nodes.subset[node] < 0:
        absent = up_to[missing, word] & ~up_to[missing - 1, word]
        return up_to[nodes.last_left[node], word] | (absent & -np.uint64(nodes.missing_left[node]))
    rows = lower = np.uint64(0)
    for held in range(first, missing + 1):
        rows |= up_to[held, word] & ~lower & -np.uint64(goes_left(nodes, node, held))
        lower = up_to[held, word]
    return rows


@inner_kernel
def _add_leaf(
    total: Array, leaf: int, root: int, value: float, paths: Paths, shares: Array, walk: _Walk
) -> None:
    passing, own, alive, _, failing = walk
    first, end = paths.first[leaf], paths.first[leaf + 1]
    most = b = 0
    for word in range(_WORDS):
        failing[0, word] = alive[leaf - root, word]
    for k in range(first, end):
        node = paths.deciders[k] - root
        b += not own[node]
        most = _count_failures(failing, most, passing, node)
    loss = 0.0
    for a in range(most + 1):
        loss += shares[b, a] * (count_bits(failing[a, 0]) + count_bits(failing[a, 1]))
    for k in range(first, end):
        node, gain = paths.deciders[k] - root, 0.0
        for a in range(1, most + 1):
            rows = count_bits(failing[a, 0] & ~passing[node, 0])
            gain += shares[a, b] * (rows + count_bits(failing[a, 1] & ~passing[node, 1]))
        total[paths.slot[node + root]] += value * (gain if own[node] else -loss)


@inner_kernel
def _count_failures(failing: Array, most: int, passing: Array, node: int) -> Array:
    """Move the rows that fail `node` up by one, and return the highest count that a row has."""
    top = np.uint64(0)
    for word in range(_WORDS):
        moved = np.uint64(0)
        for a in range(most + 1):
            rows = failing[a, word]
            failing[a, word] = (rows & passing[node, word]) | moved
            moved = rows & ~passing[node, word]
        failing[most + 1, word] = moved
        top |= moved
    return most + (top != 0)


@inner_kernel
def count_bits(bits: Array) -> Array:
    """Count the set bits. The compiler knows this for a single instruction."""
    bits -= (bits >> _ONE) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    bits = (bits & pairs) + ((bits >> np.uint64(2)) & pairs)
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))
