"""Rows put to a problem, as arrays. This is what a method works on."""

import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Bools, Edits, Floats, Ints, pick
from ..threads import pause
from .actions.reading import with_state
from .narrowing import call_limits, personal_weights
from .odd_cells import try_hidden_levels, try_on_model
from .problem import Problem
from .schema import Faults
from .scoring import Verdict
from .space import FeatureSpace
from .table import Table

_GRAIN = 2.0**32


@dataclass(frozen=True)
class Query:
    """Applicants as arrays, with what each may do. A method's `propose` is given one.

    `start`, `low` and `high` have a line for each applicant and a column for each feature. They
    hold amounts, or the positions of levels.

    Attributes:
        problem: The problem that the applicants are put to.
        start: The features' present values.
        low, high: The ends of the new values allowed. Where a feature cannot move, low > high.
        n_plans: How many plans are wanted for each applicant.

    Example:
        >>> from recourse.problem.query import make_query
        >>> query, faults = make_query(problem, denied)
        >>> query.start.tolist()
        [[35.0, 5.0], [45.0, 12.0]]
    """

    problem: Problem
    source: pd.DataFrame  # the rows as given, for cells that the matrix cannot hold
    table: Table  # the same, taken apart
    position: Ints  # of each applicant in `source`
    origin: Floats  # a column for each of the schema's
    start: Floats
    blank: Bools  # where the cell is missing or special, and `start` is 0
    low: Floats
    high: Floats
    floor: Floats  # the limits of this call alone
    ceiling: Floats
    n_plans: int = 1
    on_copy: bool = False
    side: int = 0  # 1 or -1 to heed only one end of a target with two
    narrowed: Floats | None = None  # this call's limits on what effects and formulas move
    amount_limits: Floats | None = None  # and those on actions: see `Dynamics.limits`
    cell_limits: Floats | None = None
    weights: Floats | None = None  # personal: for each feature, and then for each action
    correction: Floats | None = None  # by applicant: added to the margin of a stand-in

    def __len__(self) -> int:
        return int(self.origin.shape[0])

    def fields(self) -> dict[str, Any]:
        """Return what a `Query` is made of, from which to make one of another class."""
        return {item.name: getattr(self, item.name) for item in fields(Query)}

    def select(self, row: Ints | Bools | slice) -> Self:
        """Pick some of the applicants.

        Args:
            row: Their positions in this query, or True or False for each applicant.

        Returns:
            A query of those applicants, whose positions count from 0 again.

        Example:
            >>> from recourse.problem.query import make_query
            >>> query, faults = make_query(problem, denied)
            >>> query.select(np.array([1])).start.tolist()
            [[45.0, 12.0]]
        """
        some = copy.copy(self)
        for name, held in vars(self).items():
            if isinstance(held, np.ndarray):  # each has a line for an applicant, cached ones too
                vars(some)[name] = held[row]
        return some

    @cached_property
    def own_margins(self) -> Floats:
        """The copy's margins for each applicant's own row."""
        margins = self.problem.gate.margins(self.origin)
        return margins if self.correction is None else margins + self.correction[:, None]

    @property
    def corrections(self) -> Floats:
        """What is added to each applicant's margin, which is 0 unless the copy is a stand-in."""
        return np.zeros(len(self)) if self.correction is None else self.correction

    @cached_property
    def own_gap(self) -> Floats:
        """The `gap` of each applicant's own row."""
        if not self.on_copy:
            return self.gap(np.arange(len(self)), self.origin)
        return _coarse(self.problem.decision.gap_at([self.own_margins], self.side))

    def limited(self, floor: Floats, ceiling: Floats) -> Query:
        """Return the query under other limits for the call."""
        with np.errstate(invalid="ignore"):
            low, high = _new_values(self.problem.space, self.start, self.blank, floor, ceiling)
        return replace(self, low=low, high=high, floor=floor, ceiling=ceiling)

    def with_floor(self, floor: Floats) -> Query:
        """Return the query under another `floor`, which freezes a feature where it is inf."""
        narrowed = self.limited(floor, self.ceiling)
        return narrowed.knowing(self.own_gap) if self.is_scored else narrowed

    @property
    def is_scored(self) -> bool:
        """Whether `own_gap` is known already."""
        return "own_gap" in vars(self)

    def knowing(self, own_gap: Floats) -> Query:
        """Return the query with its `own_gap` filled in, so that the model is not asked again."""
        scored = copy.copy(self)
        vars(scored)["own_gap"] = own_gap
        return scored

    def apply(self, row: Ints, values: Floats) -> tuple[Floats, Bools]:
        """Return the rows that the features' `values` lead to, and whether each is defined.

        A row is undefined if a derived cell is not finite, or if an effect or a formula takes a
        column past its limits.
        """
        formulas = self.problem.formulas
        start = self.start[row]
        matrix, defined = formulas.apply(self.origin[row], start, values, self.narrowed_for(row))
        for i in formulas.pushed:
            final = matrix[:, formulas.space.column[i]]
            inside = (final >= self.low[row, i]) & (final <= self.high[row, i])
            defined &= inside | (values[:, i] == start[:, i])
        return matrix, defined

    @property
    def has_rules(self) -> bool:
        """Whether a plan can fail otherwise than by its score and its own features' limits."""
        formulas = self.problem.formulas
        return bool(formulas.rules) or formulas.outliers is not None or not formulas.simple

    def outcome(self, row: Ints, values: Floats) -> tuple[Floats, Bools]:
        """Return the rows that `values` lead to, and mark those that are defined and feasible."""
        matrix, defined = self.apply(row, values)
        return matrix, defined & (self.violation(row, matrix) == 0)

    def narrowed_for(self, row: Ints) -> Floats | None:
        return None if self.narrowed is None else self.narrowed[row]

    def violation(self, row: Ints, matrix: Floats) -> Floats:
        """Return how far rows are from keeping the rules and the outlier limit: 0 if they do."""
        formulas = self.problem.formulas
        return np.asarray(
            formulas.violation(matrix, pick(self.origin, row) if formulas.rules else matrix)
        )

    def permits(self, row: Ints | int, feature: Ints | int, value: Floats) -> Bools:
        """Say whether a feature may be changed to a value of its grid. Arguments broadcast."""
        start = self.start[row, feature]
        inside = (value >= self.low[row, feature]) & (value <= self.high[row, feature])
        checked = np.where(inside, value, start)
        return np.asarray(
            inside & (value != start) & self.problem.space.permits(feature, start, checked)
        )

    def cost(self, row: Ints, values: Floats) -> Floats:
        """Work out what candidate plans cost.

        Args:
            row: The applicant of each plan, as a position in the query.
            values: A line for each plan, with the new value of every feature.

        Returns:
            The cost of each plan.

        Example:
            >>> from recourse.problem.query import make_query
            >>> query, faults = make_query(problem, denied)
            >>> query.cost(np.array([0]), np.array([[40.0, 5.0]])).round(2).tolist()
            [0.6]
        """
        if self.problem.cost_function is not None and self.weights is None:
            return self._by_function(row, values)
        return np.asarray(self.step_costs(row, values).sum(axis=1))

    def step_costs(self, row: Ints, values: Floats) -> Floats:
        """Split the `cost` of plans by feature.

        A cost function prices a whole plan. Its changes share that in proportion to what each
        would cost alone.
        """
        space = self.problem.space
        start = pick(self.start, row)
        if self.problem.cost_function is None:
            costs = space.cost(space.every, start, values)
        else:
            changed = values != start
            plan, feature = changed.nonzero()
            alone = np.zeros(values.shape)
            alone[plan, feature] = self._alone(row[plan], feature, values[plan, feature])
            alone = np.where(alone.any(axis=1, keepdims=True), alone, changed)
            shares = alone / np.maximum(alone.sum(axis=1, keepdims=True), np.finfo(float).tiny)
            costs = shares * self._by_function(row, values)[:, None]
        return costs if self.weights is None else costs * pick(self.weights, row)

    def price(self, row: Ints | int, feature: Ints, value: Floats) -> Floats:
        """Return what it costs applicants to change one feature alone. Arguments broadcast."""
        if self.problem.cost_function is None:
            cost = self.problem.space.cost(feature, self.start[row, feature], value)
        else:
            arguments = np.broadcast_arrays(row, feature, value)
            cost = self._alone(*map(np.ravel, arguments)).reshape(arguments[0].shape)
        return cost if self.weights is None else cost * self.weights[row, feature]

    @property
    def feature_weights(self) -> Floats:
        """The personal weight of each applicant and feature, which is 1 unless it was given."""
        return np.ones(self.start.shape) if self.weights is None else self.weights

    def _alone(self, row: Ints, feature: Ints, value: Floats) -> Floats:
        values = pick(self.start, row)
        values[np.arange(len(row)), feature] = value
        return self._by_function(row, values)

    def _by_function(self, row: Ints, values: Floats) -> Floats:
        """Ask the user's function about the plans that change something."""
        assert self.problem.cost_function is not None
        cost = np.zeros(len(row))
        plan = np.flatnonzero((values != pick(self.start, row)).any(axis=1))
        row = row[plan]
        origin = pick(self.origin, row)
        after, _ = self.apply(row, values[plan])
        cost[plan] = self.problem.cost_function(
            self.table, self.position[row], origin=origin, before=origin, after=after
        )
        return cost

    def gap(self, row: Ints, matrix: Floats, edits: Edits | None = None) -> Floats:
        """Return the distance to the target: 0 or less on it, inf where there is no score.

        It is that of each row of `matrix`, or of each row that `edits` make of them.
        """
        pause()
        decision = self.problem.decision
        if self.on_copy and self.correction is None:
            return _coarse(decision.gap_on_copy(matrix, edits, self.side))
        if edits is not None:
            row = row[edits.row]
        if self.correction is not None:
            margins = self.problem.gate.margins(matrix, edits) + self.correction[row, None]
            return _coarse(decision.gap_at([margins], self.side))
        if edits is not None:
            matrix = edits.applied_to(matrix)
        return _coarse(decision.gap_on_model(matrix, self.source, self.position[row], self.side))

    def succeeds(self, row: Ints, values: Floats) -> Bools:
        """Say which candidate plans reach the target and keep the rules.

        Args:
            row: The applicant of each plan, as a position in the query.
            values: A line for each plan, with the new value of every feature.

        Returns:
            True or False for each plan.

        Example:
            >>> from recourse.problem.query import make_query
            >>> query, faults = make_query(problem, denied)
            >>> query.succeeds(np.array([0, 0]), np.array([[39.0, 5.0], [40.0, 5.0]])).tolist()
            [False, True]
        """
        matrix, keeps_rules = self.outcome(row, values)
        return keeps_rules & (self.gap(row, matrix) <= 0)

    def own_verdict(self) -> Verdict:
        """Ask the user's model about each applicant's own row."""
        return self.verdict(np.arange(len(self)), self.origin)

    def verdict(self, row: Ints, matrix: Floats) -> Verdict:
        return self.problem.decision.verdict(matrix, self.source, self.position[row])


def is_denied(gap: Floats) -> Bools:
    """Mark the gaps of rows that have a score, and miss the target."""
    return (gap > 0) & (gap < np.inf)


def _coarse(gap: Floats) -> Floats:
    """Round gaps, since a score's last bits vary with the batch and must not break ties.

    A gap above 0 stays above it, and NaN becomes inf.
    """
    grains = np.fmin(np.rint(gap * _GRAIN), np.inf)
    return np.where(gap > 0, np.maximum(grains, 1.0), grains) / _GRAIN


def _new_values(
    space: FeatureSpace, start: Floats, blank: Bools, floor: Floats, ceiling: Floats
) -> tuple[Floats, Floats]:
    """Return the ends of the values that each feature may take: 1 and 0 if it cannot move."""
    low, high = space.reach(start)
    low = np.maximum(low, floor)
    high = np.minimum(high, ceiling)
    can_move = (low <= high) & ((low != start) | (high != start)) & ~blank
    return np.where(can_move, low, 1.0), np.where(can_move, high, 0.0)


def make_query(
    problem: Problem,
    rows: pd.DataFrame,
    freeze: Any = (),
    bounds: Any = None,
    n_plans: int = 1,
    *,
    weights: Any = None,
    under_way: bool = False,
) -> tuple[Query, Faults]:
    """Return a query of the usable rows, and what is wrong with the others.

    Actions may have taken rows that are `under_way` past the bounds inferred from the data.
    """
    rows = with_state(rows, problem.schema.absent_states(rows.columns))
    table = Table.of(rows)
    origin, faults = problem.schema.encode(table)
    start = problem.space.values(origin, rows, faults)
    (problem.screen.as_stated if under_way else problem.screen).add_faults(rows, origin, faults)
    odd = problem.screen.unprecedented(origin)[:, : len(problem.schema.inputs)]
    odd |= problem.schema.misfits(origin)
    if odd.any():
        try_on_model(problem, rows, origin, odd, faults)
        try_hidden_levels(problem, rows, origin, faults)
    blank = np.isnan(start)
    start[blank] = 0.0
    with np.errstate(invalid="ignore", over="ignore"):  # the invalid rows are still there
        limits = call_limits(problem, rows.index, freeze, bounds)
        low, high = _new_values(problem.space, start, blank, limits.floor, limits.ceiling)
    query = Query(
        problem=problem,
        source=rows,
        table=table,
        position=np.arange(len(origin)),
        origin=origin,
        start=start,
        blank=blank,
        low=low,
        high=high,
        floor=limits.floor,
        ceiling=limits.ceiling,
        n_plans=n_plans,
        on_copy=problem.decision.has_copies,
        narrowed=limits.followers,
        amount_limits=limits.amounts,
        cell_limits=limits.cells,
        weights=personal_weights(problem, rows.index, weights),
    )
    if faults:
        query = query.select(np.delete(query.position, list(faults)))
    return query, faults
