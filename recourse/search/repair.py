"""Moves that make a broken rule hold exactly, which no fixed size of step would."""

import numpy as np

from ..arrays import Floats, Ints
from ..envs.transition import Moves, State, rows_after, values_after
from ..plans.check import Proposals, feasible
from ..problem.expressions import Comparison, columns_of, comparisons_of, is_linear
from ..problem.formulas import Formulas
from ..problem.query import Query

_PARTS = 16  # into which each round cuts the stretch where a curved rule may be met


def has_equation(formulas: Formulas) -> bool:
    """Say whether a rule asks a changeable amount for one exact value, which options would miss."""
    amounts = set().union(*(formulas.touched[i] for i in np.flatnonzero(formulas.space.numeric)))
    tests = (test for rule in formulas.rules for test in comparisons_of(rule.condition))
    return any(test.sign == "==" and columns_of(test) & amounts for test in tests)


def mended(query: Query, row: Ints, values: Floats, *, most: int) -> tuple[Ints, Floats]:
    """List the plans that keep the rules, and are up to `most` repairs away from the given ones.

    Two are needed where one amount's grid has no value that fits the other's. Nothing is scored.
    """
    found = [Proposals(row[:0], values[:0])]
    for _ in range(most):
        mends = repairs(query, unscored(query, row, values))
        if not mends:
            break
        moves = Moves.join(mends)
        row = row[moves.parent]
        values = values_after(values, moves)
        plans = Proposals(row, values)
        found.append(plans[feasible(query, plans)])
    plans = Proposals.join(found)
    return plans.row, plans.values


def unscored(query: Query, row: Ints, values: Floats) -> State:
    """Return the states at the end of plans, as far as the rules go. Their gap is unknown."""
    matrix, defined = query.apply(row, values)
    changed = values != query.start[row]
    has_room = np.count_nonzero(changed, axis=1)[:, None] < query.problem.max_changes
    return State(
        gap=np.where(defined, np.nan, np.inf),
        violation=query.violation(row, matrix),
        row=row,
        values=values,
        matrix=matrix,
        changed=changed,
        open=has_room & ~changed,
        cost=query.cost(row, values),
    )


def repairs(query: Query, state: State) -> list[Moves]:
    """List the changes of one amount that bring a state to the edge of a rule that it breaks."""
    formulas = query.problem.formulas
    if not formulas.rules or not np.any(state.violation > 0):
        return []
    found: list[Moves] = []
    violations = formulas.violations(state.matrix, query.origin[state.row])
    for (_, rule, _), violation in zip(formulas.rules, violations, strict=True):
        for comparison in comparisons_of(rule):
            read = columns_of(comparison)
            for i, touched in enumerate(formulas.touched):
                parent = np.flatnonzero(violation > 0)
                if formulas.space.numeric[i] and touched & read and len(parent):
                    found += _solutions(query, state, parent, i, comparison)
    return found


def _solutions(query: Query, state: State, parent: Ints, i: int, test: Comparison) -> list[Moves]:
    """Solve for the feature that makes both sides equal, and offer the grid values around it."""
    space = query.problem.space
    touched = query.problem.formulas.touched[i]
    with np.errstate(all="ignore"):
        if is_linear(test.left, touched) and is_linear(test.right, touched):
            index = _along_line(query, state, parent, i, test)
        else:
            parent, index = _along_curve(query, state, parent, i, test)
        feature = np.full_like(parent, i)
        around = [Moves(parent, feature, space.at(feature, index + k)) for k in (-1, 0, 1)]
        return [moves[query.permits(state.row[parent], feature, moves.value)] for moves in around]


def _along_line(query: Query, state: State, parent: Ints, i: int, test: Comparison) -> Floats:
    """Return the grid index at which a straight line through two values meets the rule."""
    space = query.problem.space
    feature = np.full_like(parent, i)
    now = state.values[parent, i]
    ahead = now + space.features[i].step
    here = _excess(query, state, parent, test, state.matrix[parent])
    moved, _ = rows_after(query, state, Moves(parent, feature, ahead))
    there = _excess(query, state, parent, test, moved)
    return space.index(feature, now + here / (here - there) * (ahead - now))


def _along_curve(
    query: Query, state: State, parent: Ints, i: int, test: Comparison
) -> tuple[Ints, Floats]:
    """Close in on the nearest grid value, below and above, at which the two sides change places.

    Returns:
        A state for each value that was found, and the value's grid index.
    """
    space = query.problem.space
    low = query.low[state.row[parent], i]
    high = query.high[state.row[parent], i]
    near = space.index(i, np.tile(np.clip(state.values[parent, i], low, high), 2))
    far = space.index(i, np.concatenate([low, high]))
    parent = np.tile(parent, 2)
    side = np.sign(_excess(query, state, parent, test, state.matrix[parent]))
    while True:
        index = np.round(np.linspace(near, far, _PARTS + 1, axis=1))
        owner = np.repeat(parent, _PARTS + 1)
        feature = np.full_like(owner, i)
        rows, _ = rows_after(query, state, Moves(owner, feature, space.at(feature, index.ravel())))
        excess = _excess(query, state, owner, test, rows).reshape(index.shape)
        crossed = np.isfinite(excess) & (np.sign(excess) != side[:, None])
        found = np.flatnonzero(crossed.any(axis=1))
        first = crossed[found].argmax(axis=1)
        parent = parent[found]
        side = side[found]
        near = index[found, np.maximum(first - 1, 0)]
        far = index[found, first]
        if np.all(abs(far - near) <= 1):
            return parent, far


def _excess(query: Query, state: State, parent: Ints, test: Comparison, rows: Floats) -> Floats:
    origin = query.origin[state.row[parent]]
    return test.left(rows, origin) - test.right(rows, origin)
