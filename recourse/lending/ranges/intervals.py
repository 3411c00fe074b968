"""Interval arithmetic on a problem's effects, derived columns and rules."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...problem.expressions import (
    Call,
    Cell,
    Comparison,
    Condition,
    Expression,
    Where,
    comparisons_of,
)
from ...problem.problem import Problem
from ...problem.profile import blank
from ...problem.program import Op
from ...problem.query import Query


class Interval(NamedTuple):
    """Entry by entry, the least and the most that something can be. NaN stands for unknown."""

    low: Floats
    high: Floats


def spanning(*values: Floats) -> Interval:
    return Interval(np.min(values, axis=0), np.max(values, axis=0))


def monotone_features(problem: Problem) -> Bools:
    """Mark the features whose effects are sure to move each column one way only.

    Two routes to one column may pull against each other, and one of them may stop at a floor. A
    cause may have any shape.
    """
    caused = {j for j, _, _ in problem.formulas.caused}
    monotone = []
    for touched in problem.formulas.touched:
        targets = [target for source, target, _ in problem.formulas.effects if source in touched]
        monotone.append(len(targets) == len(set(targets)) and not caused & set(touched))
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
    for j, formula, _ in formulas.derived:
        _derive(query.problem, cells, origin, j, formula)
        doubts[:, j] |= np.isinf(cells.low[:, j]) | np.isinf(cells.high[:, j])
        floor, ceiling = formulas.limits(j, origin, query.narrowed_for(row))
        if j in formulas.stopping:
            for end in cells:
                end[:, j] = np.clip(end[:, j], floor, ceiling)
        doubts[:, j] |= (cells.low[:, j] < floor) | (cells.high[:, j] > ceiling)
    computed = {target for _, target, _ in formulas.effects}
    computed.update(column for j, _, _ in formulas.derived for column in (j, *formulas.sources[j]))
    for j in computed:  # a special code can be neither the input nor the result of arithmetic
        low = cells.low[:, j]
        high = cells.high[:, j]
        for code in query.problem.spec.profiles[j].special:
            doubts[:, j] |= (low <= code) & (code <= high) & (low < high)
    for k, rule in enumerate(formulas.rules):
        doubts[:, rule.read] |= ~_rule_kept(query.problem, k, cells, origin)[:, None]
    return cells, doubts


def _rule_kept(problem: Problem, k: int, cells: Interval, origin: Floats) -> Bools:
    """Where an applicant lacks a cell that rule `k` reads, the rule is taken as it is restated."""
    rules = problem.formulas.rules
    kept = _surely_holds(rules[k].condition, cells, origin)
    for restated, own in rules.restatements(k, origin):
        kept[own] = _surely_holds(restated, Interval(cells.low[own], cells.high[own]), origin[own])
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


def _derive(problem: Problem, cells: Interval, origin: Floats, j: int, formula: Expression) -> None:
    """Widen a derived column to all that its formula can give, since it need not be monotone."""
    inputs = list(problem.formulas.sources[j])
    low = cells.low[:, inputs]
    high = cells.high[:, inputs]
    due = (low < high).any(axis=1) & ~blank(origin[:, j], problem.spec.profiles[j].special)
    bounds = _evaluate(formula, cells, origin)
    bounds.high[np.isnan(bounds.high)] = np.inf
    bounds.low[np.isnan(bounds.low)] = -np.inf
    # Where effects cancel and no input has moved, the cell keeps the value that it came with.
    may_stay = ((low <= origin[:, inputs]) & (origin[:, inputs] <= high)).all(axis=1)
    bounds = spanning(*bounds, np.where(may_stay, origin[:, j], bounds.low))
    dtype = np.float32 if problem.schema.columns[j].single else np.float64
    cells.low[due, j] = bounds.low[due].astype(dtype)
    cells.high[due, j] = bounds.high[due].astype(dtype)


def _evaluate(node: Expression, cells: Interval, origin: Floats) -> Interval:
    """Bound an expression. Both bounds are NaN if it may be NaN anywhere in the box."""
    if isinstance(node, Where):
        return _either_branch(node, cells, origin)
    if isinstance(node, Call):
        return _of_call(node.function, [_evaluate(part, cells, origin) for part in node.arguments])
    bounds = spanning(node(cells.low, origin), node(cells.high, origin))
    if isinstance(node, Cell) and not node.old:
        column = Interval(cells.low[:, node.column], cells.high[:, node.column])
        for code in node.special:
            bounds = _unknown_where(_contains(column, code), bounds)
    return bounds


def _of_call(function: Op, arguments: list[Interval]) -> Interval:
    """Away from zero each function is monotone in each argument, so corners hold its extremes."""
    points = [[*argument] for argument in arguments]
    first = arguments[0]
    last = arguments[-1]
    if function in (Op.ABS, Op.POWER):
        points[0].append(np.clip(0.0, first.low, first.high))
    operation = Call(function, tuple(map(Cell, range(len(arguments)))))
    bounds = spanning(*(operation(np.column_stack(corner)) for corner in product(*points)))
    if function == Op.DIVIDE:
        undefined = _contains(last, 0.0)
    elif function == Op.MULTIPLY:  # zero times infinity
        undefined = (_contains(first, 0.0) | _contains(last, 0.0)) & ~_is_finite(bounds)
    elif function == Op.POWER:  # a pole, or a negative number to a fraction
        undefined = _contains(first, 0.0) & (last.low < 0)
        undefined |= (first.low < 0) & (last.low < last.high)
    else:
        return bounds
    varies = (first.low < first.high) | (last.low < last.high)
    return _unknown_where(undefined & varies, bounds)


def _either_branch(node: Where, cells: Interval, origin: Floats) -> Interval:
    then = _evaluate(node.then, cells, origin)
    otherwise = _evaluate(node.otherwise, cells, origin)
    # Each comparison's sides are bounded once, since they may hold another `where`.
    sides = _sides(node.test, cells, origin)
    is_defined = np.all([_is_finite(side) for side in sides.values()], axis=0)
    either = _unknown_where(~is_defined, spanning(*then, *otherwise))
    settled = [_holds(node.test, sides), _holds(node.test.negated(), sides)]
    return Interval(
        low=np.select(settled, [then.low, otherwise.low], either.low),
        high=np.select(settled, [then.high, otherwise.high], either.high),
    )


def _contains(interval: Interval, value: float) -> Bools:
    return (interval.low <= value) & (value <= interval.high)


def _is_finite(interval: Interval) -> Bools:
    return np.asarray(np.isfinite(interval.low) & np.isfinite(interval.high))


def _unknown_where(unknown: Bools, interval: Interval) -> Interval:
    return Interval(*(np.where(unknown, np.nan, end) for end in interval))


def _surely_holds(rule: Condition, cells: Interval, origin: Floats) -> Bools:
    return _holds(rule, _sides(rule, cells, origin))


def _sides(rule: Condition, cells: Interval, origin: Floats) -> dict[Expression, Interval]:
    sides = [side for test in comparisons_of(rule) for side in (test.left, test.right)]
    return {side: _evaluate(side, cells, origin) for side in sides}


def _holds(rule: Condition, sides: dict[Expression, Interval]) -> Bools:
    """Say where a condition holds throughout the bounds on its comparisons' sides."""
    if not isinstance(rule, Comparison):
        combine = np.logical_and if rule.needs_all else np.logical_or
        return np.asarray(combine.reduce([_holds(part, sides) for part in rule.parts]))
    left = sides[rule.left]
    right = sides[rule.right]
    if rule.sign == "!=":
        apart = _compare("<", left.high, right.low) | _compare("<", right.high, left.low)
        return apart & _is_finite(left) & _is_finite(right)
    return _compare(rule.sign, left.high, right.low) & _compare(rule.sign, left.low, right.high)


def _compare(sign: str, left: Floats, right: Floats) -> Bools:
    """Compare with the same room for rounding that rules have."""
    violation = Comparison(sign, Cell(0), Cell(1)).violation(np.column_stack([left, right]))
    return np.asarray(violation == 0)
