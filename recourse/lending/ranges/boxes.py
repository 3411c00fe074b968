"""Branch and bound on boxes of amounts: a box is proved, refuted by a corner, or cut in two."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Batch, Bools, Floats, Ints
from ...attribution.game import slices
from ...problem.problem import Problem
from ...problem.query import Query
from .amounts import Amounts
from .intervals import Interval, column_intervals, monotone_features
from .scores import Splits, extremes, margin_bounds, tree_bounds

_AT_ONCE = 4_096  # boxes


@dataclass
class Boxes(Batch):
    """Each holds every mix of amounts between two corners, which have a value for each feature."""

    task: Ints  # the question that it is a part of
    row: Ints  # the applicant
    near: Floats  # the corner nearest the plan
    far: Floats
    tried: Bools  # whether `near` is known to succeed

    @classmethod
    def between(cls, row: Ints, near: Floats, far: Floats) -> Boxes:
        """Make each box a task of its own."""
        return cls(np.arange(len(row)), row, near, far, np.zeros(len(row), bool))


class Prover:
    """Decides whether all of a box reaches the target, is defined and keeps the rules.

    Attributes:
        bounded: The features along which a box can be proved from bounds. Along the others it
            must be cut up until each amount has been scored.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.amounts = Amounts(problem)
        self.bounded = monotone_features(problem) & (problem.copy is not None)
        columns = range(len(problem.schema.columns))
        self._moves = np.array([[j in own for own in problem.formulas.touched] for j in columns])
        # Nearer the cut-off than this, a sum of trees may fall on the other side in the model.
        self._tie = 0.0
        if problem.copy is not None and problem.copy.stepped:
            self._tie = 1e-4 if problem.gate.is_float32 else 1e-9

    def refine(self, query: Query, boxes: Boxes) -> tuple[Boxes, Boxes]:
        """Return the boxes whose near corner fails, and the halves of those still in doubt."""
        fails = ~boxes.tried
        fails[fails] = ~self._succeeds(query, boxes.row[fails], boxes.near[fails])
        wide = boxes[~fails & (boxes.near != boxes.far).any(axis=1)]
        halves = [wide[:0]]
        for batch in slices(len(wide), _AT_ONCE):
            part = wide[batch]
            with np.errstate(all="ignore"):
                doubts, splits = self._doubts(query, part)
            unproved = doubts.any(axis=1)
            halves += self._halves(part[unproved], doubts[unproved], splits[unproved])
        return boxes[fails], Boxes.join(halves)

    def _succeeds(self, query: Query, row: Ints, values: Floats) -> Bools:
        if not len(row):
            return np.zeros(0, bool)
        matrix, keeps_rules = query.outcome(row, values)
        gap = query.gap(row, matrix)
        succeeds: Bools = keeps_rules & (gap <= 0)
        tied = succeeds & (gap > -self._tie)
        if tied.any():
            succeeds[tied] = query.verdict(row[tied], matrix[tied]).cleared
        return succeeds

    def _doubts(self, query: Query, boxes: Boxes) -> tuple[Bools, Splits]:
        """Mark the columns that keep each box from being proved, and name a split to cut it at."""
        problem = self._problem
        splits = Splits.none(len(boxes))
        if problem.copy is None:
            return np.ones((len(boxes), len(self._moves)), bool), splits
        cells, doubts = column_intervals(query, boxes.row, boxes.near, boxes.far)
        doubts[((boxes.near != boxes.far) & ~self.bounded).any(axis=1)] = True
        if (outliers := problem.formulas.outliers) is not None:
            depth, own_splits = tree_bounds(outliers.depth, cells)
            unusual = depth.low[:, 0] < outliers.floor
            doubts[unusual] = True
            splits[unusual] = own_splits[unusual]
        approved, own_splits = self._surely_approved(cells)
        doubts[:, sorted(problem.copy.read)] |= ~approved[:, None]
        splits[~approved] = own_splits[~approved]
        return doubts, splits

    def _surely_approved(self, cells: Interval) -> tuple[Bools, Splits]:
        problem = self._problem
        assert problem.copy is not None
        margins, splits = margin_bounds(problem.copy, cells)
        known = np.isfinite(np.sum(margins.high - margins.low, axis=1))
        gaps = [
            problem.gate.distance.of(np.where(known[:, None], end, 0.0), side=0)
            for end in extremes(margins, problem.gate.reading.column)
        ]
        level = (margins.low == margins.high).all(axis=1)  # then the near corner speaks for all
        return known & (level | (np.maximum(*gaps) <= -self._tie)), splits

    def _halves(self, boxes: Boxes, doubts: Bools, splits: Splits) -> list[Boxes]:
        """Cut each box at its split, or else across the widest side that moves a doubted column."""
        amounts = self.amounts
        space = self._problem.space
        each = np.arange(len(boxes))
        varies = boxes.near != boxes.far
        has_split = splits.column[:, None] >= 0
        suspects = varies & np.where(has_split, self._moves[splits.column], doubts @ self._moves)
        suspects = np.where(suspects.any(axis=1, keepdims=True), suspects, varies)
        ends = [amounts.stretched(space.every, end) for end in (boxes.near, boxes.far)]
        feature = np.where(suspects, abs(ends[1] - ends[0]), -1).argmax(axis=1)

        near = boxes.near[each, feature]
        far = boxes.far[each, feature]
        sign = np.sign(far - near)
        above_cut = amounts.after(feature, splits.cut, abs(sign))
        past_cut = np.where(sign > 0, above_cut, amounts.after(feature, above_cut, sign))
        on_split = space.column[feature] == splits.column
        start = np.where(on_split, past_cut, amounts.middle(feature, near, far))

        first = replace(boxes, far=boxes.far.copy(), tried=np.ones(len(boxes), bool))
        first.far[each, feature] = amounts.after(feature, start, -sign)
        second = replace(boxes, near=boxes.near.copy(), tried=np.zeros(len(boxes), bool))
        second.near[each, feature] = start
        return [first, second]
