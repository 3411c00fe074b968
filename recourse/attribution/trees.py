"""Interventional Shapley values of a tree ensemble, for 512 background rows at a time.

Take an applicant, a background row and a leaf. A mix of the two rows reaches the leaf only if the
`a` columns on which the background row breaks the leaf's conditions come from the applicant, and
the `b` on which the applicant does come from the background row. Each of the first then earns
(a - 1)! b! / (a + b)! of the leaf's value, and each of the others loses a! (b - 1)! / (a + b)!
(Lundberg et al., 2020). Here sets of rows are bits, so one instruction serves them all, and what
depends only on the background is worked out once for the applicants who share it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import beta
from sklearn.utils import gen_batches

from ..arrays import Floats, Ints
from ..kernels import called_kernel, inner_kernel, kernel
from ..models.copies.tree_kernels import Nodes, goes_left
from ..models.copies.trees import Ensemble
from .bitsets import ROWS, WORDS, Table, Words, any_of, bit_counts, load, repeated, store, sum_of

Bins = NDArray[np.int32]  # for each row and column

_WHOLE = 2.0**53  # shares are counted in such parts, so that 512 of them fit in a word


class Paths(NamedTuple):
    """A node stands for the conditions that the way to it puts on its parent's column."""

    splits: Ints  # tree by tree, each before those below it
    first_split: Ints  # of each tree
    leaves: Ints  # those that are not 0, as half of a fully grown forest's are
    first_leaf: Ints
    slot: Ints  # by node, that column
    earlier: Ints  # the last node above with conditions on the same column, or else the root
    deciders: Ints  # leaf by leaf, the last node on the way to it for each column
    first_decider: Ints


class _Scratch(NamedTuple):
    """Sets of rows for the tree and the leaf at hand. Nodes are counted from the root."""

    theirs: Table  # by node, the background rows that fail its conditions
    own: NDArray[np.uint64]  # the applicants who do, by word and by node of any tree
    failing: Table  # by count, the background rows that fail on so many of the leaf's columns
    passed: Ints  # the leaf's deciders that the applicant passes
    failed: Ints


def leaf_shares(most_columns: int) -> Floats:
    """Return, by a and b, the share of a leaf's value that each of the a columns earns."""
    counts = np.arange(most_columns + 1)
    return np.vstack([0.0 * counts, beta(counts[1:, None], counts + 1)])


class TreeShapley:
    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        self._paths = _paths(ensemble.nodes, ensemble.roots)
        shares = leaf_shares(np.diff(self._paths.first_decider).max(initial=0))
        self._shares = np.rint(shares * _WHOLE).astype(np.int64)

    def __call__(self, matrix: Floats, reference: Floats, background: Ints) -> Floats:
        """`background` lists rows of `reference`: for each row of `matrix`, or once for all."""
        ensemble = self._ensemble
        reference_bins = ensemble.scorer.bins(reference)
        values = np.zeros(matrix.shape)
        for part in gen_batches(len(matrix), ROWS):
            totals = _totals(
                bins=ensemble.scorer.bins(matrix[part]),
                reference=reference_bins,
                background=np.array(background if len(background) == 1 else background[part]),
                nodes=ensemble.nodes,
                roots=ensemble.roots,
                paths=self._paths,
                shares=self._shares,
            )
            values[part, ensemble.scorer.columns] = totals / (_WHOLE * background.shape[1])
        return values


def _paths(nodes: Nodes, roots: Ints) -> Paths:
    splits = np.flatnonzero(nodes.slot >= 0)
    leaves = np.flatnonzero((nodes.slot < 0) & (nodes.value != 0))
    parent = np.full(len(nodes.slot), -1)
    parent[nodes.left[splits]] = parent[nodes.right[splits]] = splits
    slot = np.where(parent >= 0, nodes.slot[parent], -1).astype(np.int64)
    depth, earlier, deciders, first_decider = _climb(parent, slot, leaves)
    tree = np.searchsorted(roots, splits, side="right")
    return Paths(
        splits=splits[np.lexsort([depth[splits], tree])],
        first_split=np.searchsorted(splits, roots),
        leaves=leaves,
        first_leaf=np.searchsorted(leaves, roots),
        slot=slot,
        earlier=earlier,
        deciders=deciders,
        first_decider=first_decider,
    )


@kernel
def _climb(parent: Ints, slot: Ints, leaves: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Return each node's depth, and the `earlier`, `deciders` and `first_decider` of `Paths`."""
    depth = np.zeros(len(parent), np.int64)
    earlier = np.full(len(parent), -1)
    for node in range(len(parent)):
        above = parent[node]
        while above >= 0:
            depth[node] += 1
            if earlier[node] < 0 and (slot[above] == slot[node] or parent[above] < 0):
                earlier[node] = above
            above = parent[above]
    deciders = np.empty(depth[leaves].sum(), np.int64)
    first = np.zeros(len(leaves) + 1, np.int64)
    met = np.full(slot.max() + 1, -1)  # for each column, the last leaf whose way had it
    count = 0
    for number, leaf in enumerate(leaves):
        above = leaf
        while parent[above] >= 0:
            if met[slot[above]] != leaf:
                met[slot[above]] = leaf
                deciders[count] = above
                count += 1
            above = parent[above]
        first[number + 1] = count
    return depth, earlier, deciders[:count].copy(), first


@kernel
def _totals(
    bins: Bins, reference: Bins, background: Ints, nodes: Nodes, roots: Ints, paths: Paths,
    shares: Ints,
) -> Floats:  # fmt: skip
    """Take up to `ROWS` applicants."""
    totals = np.zeros(bins.shape)
    up_to = np.empty((nodes.starts[-1], WORDS), np.uint64)
    scratch = _Scratch(
        theirs=np.zeros((np.diff(roots).max(), WORDS), np.uint64),
        own=np.empty(((len(bins) + 63) // 64, len(nodes.slot)), np.uint64),
        failing=np.empty((len(shares) + 1, WORDS), np.uint64),
        passed=np.empty(len(shares), np.int64),
        failed=np.empty(len(shares), np.int64),
    )
    _sort_into_bins(up_to, bins, np.arange(len(bins)), nodes)
    for tree in range(len(roots) - 1):
        _find_failures(scratch.theirs, up_to, tree, nodes, roots, paths)
        for word, own in enumerate(scratch.own):
            for node in range(roots[tree], roots[tree + 1]):
                own[node] = scratch.theirs[node - roots[tree], word]
    for first, members in enumerate(background):
        places = range(first, first + 1 if len(background) > 1 else len(bins))
        for start in range(0, len(members), ROWS):
            _sort_into_bins(up_to, reference, members[start : start + ROWS], nodes)
            _add_trees(totals, places, up_to, nodes, roots, paths, shares, scratch)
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
def _find_failures(
    failures: Table, up_to: Table, tree: int, nodes: Nodes, roots: Ints, paths: Paths
) -> None:
    """Fill `failures` with the rows that fail each of a tree's nodes."""
    root = roots[tree]
    for node in paths.splits[paths.first_split[tree] : paths.first_split[tree + 1]]:
        first = nodes.starts[nodes.slot[node]]
        missing = nodes.starts[nodes.slot[node] + 1] - 1
        everyone = load(up_to, missing)
        if nodes.subset[node] < 0:
            absent = everyone ^ load(up_to, missing - 1)
            left = load(up_to, nodes.last_left[node])
            left = left | (absent & repeated(-np.int64(nodes.missing_left[node])))
        else:
            left = lower = repeated(0)
            for held in range(first, missing + 1):
                if goes_left(nodes, node, held):
                    left = left | (load(up_to, held) ^ lower)
                lower = load(up_to, held)
        already = load(failures, paths.earlier[nodes.left[node]] - root)
        store(failures, nodes.left[node] - root, already | (everyone ^ left))
        store(failures, nodes.right[node] - root, already | left)


@called_kernel
def _add_trees(
    totals: Floats, places: range, up_to: Table, nodes: Nodes, roots: Ints, paths: Paths,
    shares: Ints, scratch: _Scratch,
) -> None:  # fmt: skip
    """Add to the `totals` of the applicants at `places`."""
    everyone = load(up_to, len(up_to) - 1)
    for tree in range(len(roots) - 1):
        _find_failures(scratch.theirs, up_to, tree, nodes, roots, paths)
        root = roots[tree]
        for leaf in range(paths.first_leaf[tree], paths.first_leaf[tree + 1]):
            deciders = paths.deciders[paths.first_decider[leaf] : paths.first_decider[leaf + 1]]
            counted = False
            for place in places:
                shut_out, b = _try_applicant(scratch, place, deciders, root)
                reaching = everyone ^ shut_out
                if any_of(reaching):  # a leaf that no mix reaches may hold NaN
                    if not counted:
                        _count_failures(scratch, everyone, deciders, root)
                        counted = True
                    _add_leaf(totals[place], leaf, reaching, b, root, nodes, paths, shares, scratch)


@inner_kernel
def _try_applicant(scratch: _Scratch, place: int, deciders: Ints, root: int) -> tuple[Words, int]:
    """Sort a leaf's deciders into `scratch.passed` and `scratch.failed`.

    Returns:
        The background rows that fail where the applicant does too, and on how many columns the
        applicant fails.
    """
    own = scratch.own[place >> 6]
    shut_out = repeated(0)
    b = 0
    for done, decider in enumerate(deciders):  # with no branch, since none could be predicted
        fails = int(own[np.uint64(decider)] >> np.uint64(place & 63) & np.uint64(1) != 0)
        shut_out = shut_out | (load(scratch.theirs, decider - root) & repeated(-fails))
        scratch.passed[np.uint64(done - b)] = scratch.failed[np.uint64(b)] = decider
        b += fails
    return shut_out, b


@inner_kernel
def _count_failures(scratch: _Scratch, everyone: Words, deciders: Ints, root: int) -> None:
    """Fill `scratch.failing`: each decider moves the rows that fail it up by one."""
    store(scratch.failing, 0, everyone)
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
    total: Floats, leaf: int, reaching: Words, b: int, root: int, nodes: Nodes, paths: Paths,
    shares: Ints, scratch: _Scratch,
) -> None:  # fmt: skip
    """Share a leaf's value out among its columns, for the background rows `reaching` it."""
    value = nodes.value[paths.leaves[leaf]]
    most = paths.first_decider[leaf + 1] - paths.first_decider[leaf] - b
    loss = repeated(0)
    for a in range(most + 1):
        rows = load(scratch.failing, a) & reaching
        loss = loss + bit_counts(rows) * repeated(shares[np.uint64(b), a])
    lost = value * sum_of(loss)
    for decider in scratch.failed[:b]:
        total[np.uint64(paths.slot[np.uint64(decider)])] -= lost
    for decider in scratch.passed[:most]:
        fail = load(scratch.theirs, decider - root) & reaching
        gain = repeated(0)
        for a in range(1, most + 1):
            rows = load(scratch.failing, a) & fail
            gain = gain + bit_counts(rows) * repeated(shares[np.uint64(a), np.uint64(b)])
        total[np.uint64(paths.slot[np.uint64(decider)])] += value * sum_of(gain)
