"""The tables on which a sum of small trees is swept."""

import numpy as np

from ...arrays import Floats
from ...models.copies.trees import Ensemble
from ...problem.problem import Problem
from ...problem.query import Query
from ...problem.target import Bounds
from .checks import Checks
from .linked import LinkedModel
from .trees import Masks, Stretches, TreeModel, Trees
from .workspace import Places, Sweep, new_workspace

_LEAVES = 64
_ROUNDING = 1e-12  # of a running sum, relative to the margin's size
_EVEN_PARTS = 64
_MOST_LINKED = 48  # columns that one feature sets. With more, measuring is quicker


def are_small_trees(problem: Problem) -> bool:
    """Say whether the model is one sum of trees, each of up to 64 leaves."""
    if problem.copy is None or len(problem.copy.parts) != 1:
        return False
    if problem.cost_function is not None:  # these tables work out every cost themselves
        return False
    ensemble = problem.copy.parts[0]
    if not (isinstance(ensemble, Ensemble) and ensemble.quick and ensemble.cuts):
        return False
    return all(len(touched & ensemble.read) <= _MOST_LINKED for touched in problem.formulas.touched)


class TreeTables:
    """The tables of one sum of small trees: the problem's model, or its outlier limit.

    Args:
        problem: Its features' options are the same for both.
        ensemble: The trees.
        bounds: The margins that are allowed.
    """

    def __init__(self, problem: Problem, ensemble: Ensemble, bounds: Bounds) -> None:
        self._ensemble = ensemble
        self._is_limit = problem.copy is None or ensemble is not problem.copy.parts[0]
        self._options = _options(problem, ensemble)
        self._trees = _trees(ensemble, self._options, bounds)
        space = problem.space
        counts = [len(feature.levels) for feature in space.features]
        self._level_feature = np.repeat(space.every, counts)
        self._levels = np.concatenate([np.arange(count, dtype=float) for count in counts])
        formulas = problem.formulas
        linked = {j for i in np.flatnonzero(~formulas.one_cell) for j in formulas.touched[i]}
        self._linked_slots = np.flatnonzero([column in linked for column in ensemble.cuts])
        columns = ensemble.scorer.columns[self._linked_slots]
        self._touches = np.array([np.isin(columns, list(own)) for own in formulas.touched])

    def workspace(self) -> Sweep:
        options = len(self._options.bin)
        features = len(self._options.slot)
        return new_workspace(features, value=np.empty(options), cost=np.empty(options))

    def for_applicants(self, query: Query, checks: Checks | None) -> TreeModel | LinkedModel:
        plain = self._plain_model(query)
        if query.problem.formulas.simple:
            return plain
        assert checks is not None
        starts = self._ensemble.nodes.starts
        slots = self._linked_slots
        plain.bins[:, slots] = starts[-1]
        return LinkedModel(
            plain=plain,
            checks=checks,
            is_linked=~query.problem.formulas.one_cell,
            touches=self._touches,
            column=self._ensemble.scorer.columns[slots],
            first_bin=starts[slots],
            end_bin=starts[slots + 1],
            cuts=self._ensemble.scorer.cuts,
            bins=np.zeros((2, len(slots)), np.int64),
            fixed=np.empty_like(plain.fixed),
            others=np.empty((2, len(plain.fixed)), np.uint64),
        )

    def _plain_model(self, query: Query) -> TreeModel:
        space = query.problem.space
        values = np.stack([query.start, query.low, query.high], axis=2)
        level_cost = np.empty((len(query), 0))
        if len(self._levels):
            row = np.arange(len(query))[:, None]
            allowed = query.permits(row, self._level_feature, self._levels)
            cost = query.price(row, self._level_feature, self._levels)
            level_cost = np.ascontiguousarray(np.where(allowed, cost, np.inf))
        trees = len(self._trees.values)
        return TreeModel(
            trees=self._trees,
            options=self._options,
            bins=self._ensemble.scorer.bins(query.origin),
            values=values,
            places=np.ascontiguousarray(space.place(space.every[:, None], values)),
            weights=query.feature_weights,
            level_cost=level_cost,
            correction=np.zeros(len(query)) if self._is_limit else query.corrections,
            fixed=np.empty(trees, np.uint64),
            reached=np.empty(trees, np.uint64),
            nearly=np.empty(trees, np.uint64),
            present=np.empty(trees),
            hits=np.empty(trees + 1, np.uint32),
        )


def tree_gates(problem: Problem) -> list[TreeTables]:
    """Return the tables of a model that `are_small_trees` allows, and of any outlier limit."""
    assert problem.copy is not None
    ensemble = problem.copy.parts[0]
    assert isinstance(ensemble, Ensemble)
    room = _ROUNDING * (1 + abs(ensemble.base))
    bounds = problem.gate.distance.bounds.narrowed(room if problem.gate.reading.strict else -room)
    gates = [TreeTables(problem, ensemble, bounds)]
    outliers = problem.formulas.outliers
    if outliers is not None and outliers.depth.cuts:
        gates.append(TreeTables(problem, outliers.depth, Bounds(outliers.floor, np.inf)))
    return gates


def _options(problem: Problem, ensemble: Ensemble) -> Stretches:
    space = problem.space
    slots = {column: slot for slot, column in enumerate(ensemble.cuts)}
    slot = np.array([slots.get(column, -1) for column in space.column.tolist()])
    slot[~problem.formulas.one_cell] = -1
    stretches = [_stretches(problem, i) for i in range(len(space))]
    slot[[own.size == 0 for own in stretches]] = -1  # the trees ask only whether it is missing
    bins = []
    for i, (cut, _, _) in enumerate(stretches):
        splits = ensemble.cuts[space.column[i]] if slot[i] >= 0 else np.empty(0)
        cells = space.cell(np.full(len(cut), i), cut)
        bins.append(np.searchsorted(splits, cells) + ensemble.nodes.starts[slot[i]])
    cut, least, most = np.concatenate(stretches, axis=1)
    feature_of = np.repeat(space.every, [len(own) for own in bins])
    level_counts = np.array([len(feature.levels) for feature in space.features])
    return Stretches(
        first=np.cumsum([0, *map(len, bins)]).astype(np.uint32),
        slot=slot,
        bin=np.concatenate(bins).astype(np.uint32),
        cut=cut,
        least=least,
        most=most,
        least_place=space.place(feature_of, least),
        most_place=space.place(feature_of, most),
        first_level=np.where(space.numeric, -1, np.cumsum(level_counts) - level_counts),
        change_cost=space.change_cost,
        squared=bool(space.squared.any()),
    )


def _stretches(problem: Problem, i: int) -> Floats:
    """Return the `cut`, `least` and `most` of a feature's options, as three lines."""
    space = problem.space
    splits = problem.cuts(space.column[i])
    does_more = problem.formulas.ruled[i] or not problem.formulas.one_cell[i]
    if not space.numeric[i]:
        return np.tile(np.arange(len(space.features[i].levels), dtype=float), (3, 1))
    if not len(splits) and not does_more:
        return np.empty((3, 0))
    cuts = splits
    if does_more:  # between two splits, a rule may come to hold or another column cross its own
        evenly = np.linspace(space.low[i], space.high[i], _EVEN_PARTS + 1)
        cuts = np.union1d(splits, space.beyond(i, space.nearest(i, evenly), -1.0))
    below_all = space.beyond(i, space.low[i], -1.0)
    firsts = space.beyond(i, np.clip(cuts, below_all, space.high[i]), 1.0)
    least = np.append(space.low[i], firsts)
    most = np.append(space.beyond(i, firsts, -1.0), space.high[i])
    return np.stack([np.append(cuts, np.inf), least, most])


def _trees(ensemble: Ensemble, options: Stretches, bounds: Bounds) -> Trees:
    blocks = ensemble.scorer.blocks
    width = blocks[0].masks.shape[1]
    # The last block is filled up with trees of one leaf that is worth nothing.
    masks = np.ones((sum(len(block.masks) for block in blocks) + 1, width), np.uint64)
    masks[-1] = ~np.uint64(0)  # for the bin of a column that no tree reads, which comes last
    values = np.zeros((len(blocks), width, _LEAVES))
    line = np.full((len(blocks), len(blocks[0].line_of_bin) + 1), len(masks) - 1, np.uint32)
    first_line = 0
    for b, block in enumerate(blocks):
        lines, trees = block.masks.shape
        masks[first_line : first_line + lines, :trees] = block.masks
        values[b, :trees, : block.values.shape[1]] = block.values
        line[b, :-1] = first_line + block.line_of_bin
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

    # NaN is a scorecard's "in no bin". Such a leaf must miss the target, whatever the others add.
    near_end = min(abs(bounds.low), abs(bounds.high))
    way_out = -1.0 if near_end == abs(bounds.low) else 1.0
    unscored = way_out * (near_end + abs(ensemble.base) + np.nansum(np.abs(values)) + 1)
    return Trees(
        masks=masks,
        line=line,
        values=np.nan_to_num(values, nan=unscored).reshape(-1, _LEAVES),
        first_pair=first_pair,
        pair_tree=np.concatenate(pair_tree).astype(np.uint32),
        pair_runs=np.concatenate(pair_runs),
        scattered=scattered,
        low=bounds.low - ensemble.base,
        high=bounds.high - ensemble.base,
    )


def _runs(masks: Masks) -> tuple[Places, bool]:
    """From (options, trees) masks, find each leaf's run of options, and whether any has holes."""
    none = np.zeros_like(masks[:1])
    padded = np.concatenate([none, masks, none])
    flips = padded[1:] ^ padded[:-1]
    option, tree = np.nonzero(flips)
    bits = flips[option, tree].astype("<u8").view(np.uint8).reshape(-1, 8)
    flip, leaf = np.nonzero(np.unpackbits(bits, axis=1, bitorder="little"))
    # Each leaf's flips come in pairs, in the order of the options: on, and then off.
    order = np.argsort(tree[flip] * _LEAVES + leaf, kind="stable")
    owner = (tree[flip] * _LEAVES + leaf)[order[::2]]
    runs = np.zeros((masks.shape[1] * _LEAVES, 2), np.uint32)
    runs[owner] = option[flip[order]].reshape(-1, 2)
    return runs.reshape(-1, _LEAVES, 2), bool(np.any(np.diff(owner) == 0))
