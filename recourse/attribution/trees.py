"""Interventional Shapley values of a tree ensemble, for 512 background rows at a time.

Take an applicant, a background row and a leaf. A mix of the two rows reaches the leaf only if the
`a` columns on which the background row breaks the leaf's conditions come from the applicant, and
the `b` on which the applicant does come from the background row. Each of the first then earns
(a - 1)! b! / (a + b)! of the leaf's value, and each of the others loses a! (b - 1)! / (a + b)!
(Lundberg et al., 2020). Here sets of rows are bits, so one instruction serves them all, and what
depends only on the background is worked out once for the applicants who share it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import beta

from ..arrays import Floats, Ints
from ..kernels import called_kernel, inner_kernel, kernel
from ..models.copies.tree_kernels import Nodes, goes_left
from ..models.copies.trees import Ensemble
from .bitsets import ROWS, WORDS, Table, any_of, bit_counts, load, repeated, store, sum_of

Bins = NDArray[np.int32]

_WHOLE = 2.0**53  # shares are counted in such parts, so that 512 of them fit in a word


class Paths(NamedTuple):
    """A node stands for the conditions that the way to it puts on its parent's column."""

    order: Ints  # the nodes of each tree, each before its children
    slot: Ints  # that column
    earlier: Ints  # the last node above with conditions on the same column, or else the root
    first: Ints  # where a node's `deciders` begin
    deciders: Ints  # for each leaf, the last node on the way to it for each column


class _Scratch(NamedTuple):
    """Sets of rows for the tree and the leaf at hand. Nodes are counted from the root."""

    theirs: Table  # by node, the background rows that fail its conditions
    own: Table  # and the applicants who do
    failing: Table  # by count, the background rows that fail on so many of the leaf's columns
    reaching: Table  # those of them that some mix with the applicant brings to the leaf
    passed: Ints  # the leaf's deciders that the applicant passes
    failed: Ints


def leaf_shares(most_columns: int) -> Floats:
    """Return, by a and b, the share of a leaf's value that each of the a columns earns."""
    counts = np.arange(most_columns + 1)
    return np.vstack([0.0 * counts, beta(counts[1:, None], counts + 1)])


class TreeShapley:
    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        self._paths = Paths(*_paths(ensemble.nodes, ensemble.roots))
        shares = leaf_shares(np.diff(self._paths.first).max())
        self._shares = np.rint(shares * _WHOLE).astype(np.int64)

    def __call__(self, matrix: Floats, reference: Floats, background: Ints) -> Floats:
        """`background` lists rows of `reference`: for each row of `matrix`, or once for all."""
        ensemble = self._ensemble
        totals = _totals(
            bins=ensemble.scorer.bins(matrix),
            reference=ensemble.scorer.bins(reference),
            background=np.ascontiguousarray(background),
            nodes=ensemble.nodes,
            roots=ensemble.roots,
            paths=self._paths,
            shares=self._shares,
        )
        values = np.zeros(matrix.shape)
        values[:, ensemble.scorer.columns] = totals / (_WHOLE * background.shape[1])
        return values


@kernel
def _paths(nodes: Nodes, roots: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    count = len(nodes.slot)
    order = np.empty(count, np.int64)
    parent = np.full(count, -1)
    slot = np.full(count, -1)
    for root in roots[:-1]:
        order[root] = root
        seen = root
        filled = root + 1
        while seen < filled:
            split = order[seen]
            seen += 1
            if nodes.slot[split] >= 0:
                for child in (nodes.left[split], nodes.right[split]):
                    parent[child] = split
                    slot[child] = nodes.slot[split]
                    order[filled] = child
                    filled += 1
    earlier = np.zeros(count, np.int64)
    first = np.zeros(count + 1, np.int64)
    met = np.full(len(nodes.starts), -1)  # for each column, the last leaf whose way had it
    deciders = []
    for node in range(count):
        above = parent[node]
        while above >= 0 and parent[above] >= 0 and slot[above] != slot[node]:
            above = parent[above]
        earlier[node] = max(above, 0)
        above = node
        while nodes.slot[node] < 0 and parent[above] >= 0:
            if met[slot[above]] != node:
                met[slot[above]] = node
                deciders.append(above)
            above = parent[above]
        first[node + 1] = len(deciders)
    return order, slot, earlier, first, np.array(deciders)


@kernel
def _totals(
    bins: Bins, reference: Bins, background: Ints, nodes: Nodes, roots: Ints, paths: Paths,
    shares: Ints,
) -> Floats:  # fmt: skip
    totals = np.zeros(bins.shape)
    size = np.diff(roots).max()
    own_up_to = np.empty((nodes.starts[-1], WORDS), np.uint64)
    their_up_to = np.empty_like(own_up_to)
    scratch = _Scratch(
        theirs=np.zeros((size, WORDS), np.uint64),
        own=np.zeros((len(nodes.slot), WORDS), np.uint64),
        failing=np.empty((len(shares) + 1, WORDS), np.uint64),
        reaching=np.empty((len(shares) + 1, WORDS), np.uint64),
        passed=np.empty(len(shares), np.int64),
        failed=np.empty(len(shares), np.int64),
    )
    for start in range(0, len(bins), ROWS):
        applicants = np.arange(start, min(start + ROWS, len(bins)))
        _sort_into_bins(own_up_to, bins, applicants, nodes)
        for tree in range(len(roots) - 1):
            _find_failures(scratch.own[roots[tree] :], own_up_to, nodes, paths, roots[tree:])
        together = len(applicants) if len(background) == 1 else 1  # who share a background
        for first in range(0, len(applicants), together):
            members = background[min(start + first, len(background) - 1)]
            for part in range(0, len(members), ROWS):
                _sort_into_bins(their_up_to, reference, members[part : part + ROWS], nodes)
                for tree in range(len(roots) - 1):
                    _find_failures(scratch.theirs, their_up_to, nodes, paths, roots[tree:])
                    root = roots[tree]
                    for leaf in range(root + 1, roots[tree + 1]):
                        value = nodes.value[leaf]
                        if nodes.slot[leaf] >= 0 or value == 0:  # as half of a forest's leaves are
                            continue
                        deciders = paths.deciders[paths.first[leaf] : paths.first[leaf + 1]]
                        _count_failures(scratch, deciders, root, their_up_to)
                        for place in range(first, first + together):
                            total = totals[start + place]
                            _add_leaf(total, place, value, deciders, root, paths, shares, scratch)
    return totals


@called_kernel
def _sort_into_bins(up_to: Table, bins: Bins, members: Ints, nodes: Nodes) -> None:
    """Fill `up_to` with the members in each bin or a lower one. The missing come last."""
    for held in range(len(up_to)):
        store(up_to, held, repeated(0))
    for place, member in enumerate(members):
        for held in bins[member]:
            up_to[held, place >> 6] |= np.uint64(1) << np.uint64(place & 63)
    for slot in range(len(nodes.starts) - 1):
        for held in range(nodes.starts[slot] + 1, nodes.starts[slot + 1]):
            store(up_to, held, load(up_to, held) | load(up_to, held - 1))


@called_kernel
def _find_failures(failures: Table, up_to: Table, nodes: Nodes, paths: Paths, roots: Ints) -> None:
    """Fill `failures` for the nodes of the tree that begins at the first of `roots`."""
    root = roots[0]
    for node in paths.order[root : roots[1]]:
        if nodes.slot[node] < 0:
            continue
        first = nodes.starts[nodes.slot[node]]
        missing = nodes.starts[nodes.slot[node] + 1] - 1
        everyone = load(up_to, missing)
        if nodes.subset[node] < 0:
            left = load(up_to, nodes.last_left[node])
            if nodes.missing_left[node]:
                left = left | (everyone ^ load(up_to, missing - 1))
        else:
            left = lower = repeated(0)
            for held in range(first, missing + 1):
                if goes_left(nodes, node, held):
                    left = left | (load(up_to, held) ^ lower)
                lower = load(up_to, held)
        already = load(failures, paths.earlier[nodes.left[node]] - root)
        store(failures, nodes.left[node] - root, already | (everyone ^ left))
        store(failures, nodes.right[node] - root, already | left)


@inner_kernel
def _count_failures(scratch: _Scratch, deciders: Ints, root: int, up_to: Table) -> None:
    """Fill `scratch.failing`: each decider moves the rows that fail it up by one."""
    store(scratch.failing, 0, load(up_to, len(up_to) - 1))
    for done, decider in enumerate(deciders):
        fail = load(scratch.theirs, decider - root)
        moved = repeated(0)
        for count in range(done + 1):
            rows = load(scratch.failing, count)
            store(scratch.failing, count, (rows ^ (rows & fail)) | moved)
            moved = rows & fail
        store(scratch.failing, done + 1, moved)


@inner_kernel
def _add_leaf(
    total: Floats, place: int, value: float, deciders: Ints, root: int, paths: Paths, shares: Ints,
    scratch: _Scratch,
) -> None:  # fmt: skip
    """Add what a leaf gives to the columns of the applicant who is the `place`th of their set."""
    word = np.uint64(place >> 6)
    shut_out = repeated(0)  # the rows that fail on a column on which the applicant does too
    most = b = 0
    for decider in deciders:  # with no branch, since none could be predicted
        fails = np.int64(scratch.own[np.uint64(decider), word] >> np.uint64(place & 63)) & 1
        shut_out = shut_out | (load(scratch.theirs, decider - root) & repeated(-fails))
        scratch.passed[np.uint64(most)] = scratch.failed[np.uint64(b)] = decider
        most += 1 - fails
        b += fails
    alive = shut_out ^ repeated(-1)
    loss = anyone = repeated(0)
    for a in range(most + 1):
        rows = load(scratch.failing, a) & alive
        store(scratch.reaching, a, rows)
        anyone = anyone | rows
        loss = loss + bit_counts(rows) * repeated(shares[np.uint64(b), a])
    if not any_of(anyone):  # and then the leaf may even hold NaN
        return
    lost = value * sum_of(loss)
    for decider in scratch.failed[:b]:
        total[np.uint64(paths.slot[np.uint64(decider)])] -= lost
    for decider in scratch.passed[:most]:
        fail = load(scratch.theirs, decider - root)
        gain = repeated(0)
        for a in range(1, most + 1):
            rows = load(scratch.reaching, a) & fail
            gain = gain + bit_counts(rows) * repeated(shares[np.uint64(a), np.uint64(b)])
        total[np.uint64(paths.slot[np.uint64(decider)])] += value * sum_of(gain)
