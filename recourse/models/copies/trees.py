"""A sum of trees whose splits are restated, exactly, on the bins of raw columns."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Bools, Edits, Floats, Ints
from .inputs import Input, Line, Table
from .tree_kernels import Nodes, Scorer

NodeLine = tuple[int, float, int, int, bool, float]  # one node, in the order of Tree's fields


@dataclass
class Tree:
    """One tree on a model's inputs, root first. A leaf has the feature -1.

    A row goes left when its input is at most the threshold or, at a node in `listed`, is one of
    the listed categories.
    """

    feature: Ints
    threshold: Floats
    left: Ints
    right: Ints
    missing_left: Bools
    value: NDArray[Any]
    listed: dict[int, list[int]] = field(default_factory=dict)


class Ensemble:
    """`base` plus the leaves that a raw row reaches.

    Each column's values fall in bins that no split divides: one up to each of its `cuts`, one
    past the last, and one for a missing cell. Bins are numbered through all columns.
    """

    def __init__(self, trees: list[Tree], inputs: list[Input], base: float) -> None:
        self.base = base
        self.roots = np.cumsum([0, *(len(tree.feature) for tree in trees)])
        whole = joined(trees, self.roots)
        inputs = _with_categories(whole, inputs)
        users = {i: np.flatnonzero(whole.feature == i) for i in range(len(inputs))}
        users = {i: nodes for i, nodes in users.items() if len(nodes)}
        raw_limit = np.zeros(len(whole.feature))
        found = defaultdict(list)
        for i, nodes in users.items():
            item = inputs[i]
            if isinstance(item, Line):
                limits, which = np.unique(whole.threshold[nodes], return_inverse=True)
                raw_limit[nodes] = item.last_at_most(limits)[which]
            found[item.column].append(raw_limit[nodes] if isinstance(item, Line) else item.cuts)
        self.cuts = {column: np.unique(np.concatenate(found[column])) for column in sorted(found)}
        self.nominal = {i.column for i in inputs if isinstance(i, Table) and i.nominal}
        self.read = set(self.cuts)
        self.nodes = self._restated(whole, [(inputs[i], n) for i, n in users.items()], raw_limit)
        self.scorer = Scorer(self.nodes, self.roots, self.cuts)

    def __call__(self, matrix: Floats, edits: Edits | None = None) -> Floats:
        return (self.scorer(matrix, edits) + self.base)[:, None]

    def bins_of(self, column: int, cells: Floats) -> list[int]:
        """Return the bins of some values of one column."""
        cuts = self.cuts[column]
        own = np.where(np.isnan(cells), len(cuts) + 1, np.searchsorted(cuts, cells))
        return list((self.nodes.starts[list(self.cuts).index(column)] + own).tolist())

    @property
    def quick(self) -> bool:
        return not len(self.scorer.deep)

    def _restated(self, whole: Tree, users: list[tuple[Input, Ints]], raw_limit: Floats) -> Nodes:
        count = len(whole.feature)
        slots = {column: slot for slot, column in enumerate(self.cuts)}
        starts = np.cumsum([0, *(len(cuts) + 2 for cuts in self.cuts.values())])
        slot = np.full(count, -1, np.int32)
        last_left = np.zeros(count, np.int32)
        subset = np.full(count, -1, np.int64)
        missing_left = whole.missing_left.copy()
        subsets = [np.zeros(starts[-1], bool)]  # a lead, so that no offset is negative
        size = int(starts[-1])
        for item, nodes in users:
            cuts = self.cuts[item.column]
            start = starts[slots[item.column]]
            slot[nodes] = slots[item.column]
            if isinstance(item, Line):
                last_left[nodes] = start + np.searchsorted(cuts, raw_limit[nodes])
                if not np.isnan(fill := item(np.array([np.nan]))[0]):
                    missing_left[nodes] = fill <= whole.threshold[nodes]
                continue
            values = item(np.append(cuts, [np.inf, np.nan])).astype(float)
            sides, which = _sides(whole, nodes, values)
            subset[nodes] = size + which * len(values) - start
            subsets.append(sides.ravel())
            size += sides.size
        left = whole.left.astype(np.int32)
        right = whole.right.astype(np.int32)
        return Nodes(
            slot=slot,
            last_left=last_left,
            missing_left=missing_left,
            subset=subset,
            left=left,
            right=right,
            value=whole.value,
            subsets=np.concatenate(subsets),
            starts=starts,
        )


def joined(trees: list[Tree], roots: Ints) -> Tree:
    """Put trees end to end. `roots` says where each begins, and where the last ends."""

    def chain(name: str, dtype: type) -> NDArray[Any]:
        return np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype)

    shift = np.repeat(roots[:-1], np.diff(roots))
    return Tree(
        feature=chain("feature", int),
        threshold=chain("threshold", float),
        left=chain("left", int) + shift,
        right=chain("right", int) + shift,
        missing_left=chain("missing_left", bool),
        value=chain("value", float),
        listed={
            r + n: v for tree, r in zip(trees, roots, strict=False) for n, v in tree.listed.items()
        },
    )


def _with_categories(whole: Tree, inputs: list[Input]) -> list[Input]:
    """Tabulate the numeric columns that some split reads as category codes."""
    codes = defaultdict(set)
    for node, listed in whole.listed.items():
        codes[whole.feature[node]].update(listed)
    return [
        item.as_levels(np.array(sorted(codes[i]))) if codes[i] and isinstance(item, Line) else item
        for i, item in enumerate(inputs)
    ]


def _sides(whole: Tree, nodes: Ints, values: Floats) -> tuple[Bools, Ints]:
    """Return the distinct ways in which `nodes` send `values` left, and each node's way."""
    ways: dict[tuple[float, bool, tuple[int, ...] | None], int] = {}
    which = np.empty(len(nodes), int)
    for i, node in enumerate(nodes.tolist()):
        listed = tuple(whole.listed[node]) if node in whole.listed else None
        way = (whole.threshold[node], whole.missing_left[node], listed)
        which[i] = ways.setdefault(way, len(ways))
    sides = [
        np.where(np.isnan(values), missing, values <= limit if of is None else np.isin(values, of))
        for limit, missing, of in ways
    ]
    return np.array(sides), which


def from_tables(tables: list[Table], base: float) -> Ensemble:
    """Make one small tree a column from tables of points."""
    positions: list[Input] = [t.holding(np.arange(len(t.values), dtype=float)) for t in tables]
    return Ensemble([_lookup(i, t.values) for i, t in enumerate(tables)], positions, base)


def _lookup(feature: int, points: Floats) -> Tree:
    """Make a balanced tree that finds `points[i]` from i."""
    spans = [(0, len(points) - 1)]
    lines: list[NodeLine] = []
    for low, high in spans:
        if np.all(points[low : high + 1] == points[low]) or low == high:
            lines.append((-1, 0, 0, 0, False, points[low]))
        else:
            middle = (low + high) // 2
            lines.append((feature, middle, len(spans), len(spans) + 1, False, 0.0))
            spans += [(low, middle), (middle + 1, high)]
    return tree_of(lines)


def tree_of(lines: list[NodeLine]) -> Tree:
    feature, threshold, left, right, missing_left, value = map(np.array, zip(*lines, strict=True))
    return Tree(
        feature=feature,
        threshold=threshold,
        left=left,
        right=right,
        missing_left=missing_left,
        value=value,
    )
