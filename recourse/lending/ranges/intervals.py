"""Interval arithmetic on a problem's effects, derived columns and rules."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...problem.expressions import (
    Arithmetic,
    Call,
    Cell,
    Comparison,
    Condition,
    Constant,
    Expression,
)
from ...problem.problem import Problem
from ...problem.profile import blank
from ...problem.query import Query


class Interval(NamedTuple):
    """Entry by entry, the least and the most that something can be. NaN stands for unknown."""

    low: Floats
    high: Floats


def spanning(*values: Floats) -> Interval:
    return Interval(np.min(values, axis=0), np.max(values, axis=0))


def monotone_features(problem: Problem) -> Bools:
    """Mark the features whose effects are sure to move each column one way only.

    Two routes to one column may pull against each other, and one of them may stop at a floor.
    """
    monotone = []
    for touched in problem.formulas.touched:
        targets = [target for source, target, _ in problem.formulas.effects if source in touched]
        monotone.append(len(targets) == len(set(targets)))
    return np.array(monotone)


def column_intervals(query: Query, row: Ints, near: Floats, far: Floats) -> tuple[Interval, Bools]:
    """Bound the rows that come of features' values between `near` and `far`.

    Returns:
        The bounds, and the columns that may break a rule or make a row undefined. Each has a line
        for each box, and a column for each of the schema's.
    """
    formulas = query.problem.formulas
    origin = query.origin[row]
    cells, defined = _over_corners(query, row, near, far)
    doubts = np.zeros(cells.low.shape, bool)
    doubts[~defined] = True
    for j, formula, inputs in formulas.derived:
        _derive(query.problem, cells, origin, j, formula, inputs)
        doubts[:, j] |= np.isinf(cells.low[:, j]) | np.isinf(cells.high[:, j])
        floor, ceiling = formulas.limits(j, origin, query.narrowed_for(row))
        if j in formulas.stopping:
            for end in cells:
                end[:, j] = np.clip(end[:, j], floor, ceiling)
        doubts[:, j] |= (cells.low[:, j] < floor) | (cells.high[:, j] > ceiling)
    computed = {target for _, target, _ in formulas.effects}
    computed.update(column for j, _, inputs in formulas.derived for column in (j, *inputs))
    for j in computed:  # a special code can be neither the input nor the result of arithmetic
        low = cells.low[:, j]
        high = cells.high[:, j]
        for code in query.problem.definition.profiles[j].special:
            doubts[:, j] |= (low <= code) & (code <= high) & (low < high)
    for k, (_, _, columns) in enumerate(formulas.rules):
        doubts[:, columns] |= ~_rule_kept(query, k, row, cells)[:, None]
    return cells, doubts


def _rule_kept(query: Query, k: int, row: Ints, cells: Interval) -> Bools:
    """Where an applicant lacks a cell that rule `k` reads, the rule is taken as it is restated."""
    formulas = query.problem.formulas
    _, rule, columns = formulas.rules[k]
    kept = _surely_holds(rule, cells)
    by_unknown: dict[frozenset[int], list[int]] = {}
    for applicant in np.unique(row[_stays_blank(query.problem, cells, columns)]).tolist():
        by_unknown.setdefault(formulas.unknown(k, query.origin[applicant]), []).append(applicant)
    for unknown, applicants in by_unknown.items():
        own = np.isin(row, applicants)
        both = Interval(*(np.hstack([end[own], query.origin[row[own]]]) for end in cells))
        kept[own] = _surely_holds(formulas.restated(k, unknown), both)
    return kept


def _over_corners(query: Query, row: Ints, near: Floats, far: Floats) -> tuple[Interval, Bools]:
    """Effects are monotone, so a box's corners hold their extremes, and any breach of a limit."""
    formulas = query.problem.formulas
    sources = {source for source, _, _ in formulas.effects}
    pushing = (near != far) & [bool(sources & touched) for touched in formulas.touched]
    # Features with no effects move their own columns alone, so they can share any one bit.
    bit = np.where(pushing, np.cumsum(pushing, axis=1) - 1, 0)
    matrices = []
    defined = np.ones(len(row), bool)
    for corner in range(2 ** (bit.max(initial=0) + 1)):
        matrix, corner_sound = query.apply(row, np.where((corner >> bit) & 1, far, near))
        matrices.append(matrix)
        defined &= corner_sound
    return spanning(*matrices), defined


def _derive(
    problem: Problem,
    cells: Interval,
    origin: Floats,
    j: int,
    formula: Expression,
    inputs: list[int],
) -> None:
    """Widen a derived column to all that its formula can give, since it need not be monotone."""
    low = cells.low[:, inputs]
    high = cells.high[:, inputs]
    due = (low < high).any(axis=1) & ~blank(origin[:, j], problem.definition.profiles[j].special)
    due &= ~_stays_blank(problem, cells, inputs)
    bounds = _evaluate(formula, cells)
    # Where effects cancel and no input has moved, the cell keeps the value that it came with.
    may_stay = ((low <= origin[:, inputs]) & (origin[:, inputs] <= high)).all(axis=1)
    bounds = spanning(*bounds, np.where(may_stay, origin[:, j], bounds.low))
    dtype = np.float32 if problem.schema.columns[j].single else np.float64
    cells.low[due, j] = bounds.low[due].astype(dtype)
    cells.high[due, j] = bounds.high[due].astype(dtype)


def _stays_blank(problem: Problem, cells: Interval, columns: list[int]) -> Bools:
    """Say where one of `columns` is missing, or holds one special code, throughout the box."""
    stays = np.zeros(len(cells.low), bool)
    for j in columns:
        fixed = ~(cells.low[:, j] < cells.high[:, j])
        stays |= fixed & blank(cells.low[:, j], problem.definition.profiles[j].special)
    return stays


def _evaluate(node: Expression, cells: Interval) -> Interval:
    if isinstance(node, Constant | Cell):
        return spanning(node(cells.low), node(cells.high))
    if isinstance(node, Call):
        function = Call(node.function, Cell(0))  # each rises with its argument
        bounds = spanning(*(function(end[:, None]) for end in _evaluate(node.argument, cells)))
        endless = np.zeros(len(bounds.low), bool)
    else:
        left = _evaluate(node.left, cells)
        right = _evaluate(node.right, cells)
        operation = Arithmetic(node.sign, Cell(0), Cell(1))
        bounds = spanning(*(operation(np.column_stack([a, b])) for a in left for b in right))
        endless = (node.sign == "/") & (right.low <= 0) & (right.high >= 0)
    endless |= np.isnan(bounds.low)
    return Interval(np.where(endless, -np.inf, bounds.low), np.where(endless, np.inf, bounds.high))


def _surely_holds(rule: Condition, cells: Interval) -> Bools:
    if not isinstance(rule, Comparison):
        combine = np.logical_and if rule.needs_all else np.logical_or
        return np.asarray(combine.reduce([_surely_holds(part, cells) for part in rule.parts]))
    left = _evaluate(rule.left, cells)
    right = _evaluate(rule.right, cells)
    if rule.sign == "!=":
        return _compare("<", left.high, right.low) | _compare("<", right.high, left.low)
    return _compare(rule.sign, left.high, right.low) & _compare(rule.sign, left.low, right.high)


def _compare(sign: str, left: Floats, right: Floats) -> Bools:
    """Compare with the same room for rounding that rules have."""
    violation = Comparison(sign, Cell(0), Cell(1)).violation(np.column_stack([left, right]))
    return np.asarray(violation == 0)
