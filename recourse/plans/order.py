"""The order in which to carry out a plan's changes."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..problem.query import Query

MOST_ORDERED = 10  # changes; the work doubles with each


def step_numbers(query: Query, row: Array, values: Array) -> Array:
    """Number each plan's changes from 1, and the other features 0.

    The largest change comes first, unless another order keeps the rules at more steps on the way.
    """
    space, formulas, start = query.problem.space, query.problem.formulas, query.start[row]
    changed = values != start
    cost = np.where(changed, space.cost(space.every, start, values), -1.0)
    order = np.argsort(-cost, axis=1, kind="stable")
    sizes = changed.sum(axis=1)
    if formulas.rules or not formulas.simple:
        for size in np.unique(sizes[(sizes > 1) & (sizes <= MOST_ORDERED)]):
            plans = np.flatnonzero(sizes == size)
            order[plans, :size] = _feasible_order(
                query, row[plans], values[plans], order[plans, :size]
            )
    return np.where(changed, np.argsort(order, axis=1) + 1, 0)


def _feasible_order(query: Query, row: Array, values: Array, features: Array) -> Array:
    """Reorder `features` by dynamic programming over the subsets that are already done."""
    count, size = features.shape
    plans, bits = np.arange(count), 1 << np.arange(size)
    violations = np.zeros((2**size, count), np.int8)  # the fewest from here to the end
    following = np.zeros((2**size, count), np.int8)
    for done in range(2**size - 2, -1, -1):
        made, left = features[:, (done & bits) > 0], np.flatnonzero((done & bits) == 0)
        partial = query.start[row]
        partial[plans[:, None], made] = values[plans[:, None], made]
        matrix, defined = query.apply(row, partial)
        onward = violations[done | bits[left]]
        following[done] = left[onward.argmin(axis=0)]
        violations[done] = onward.min(axis=0) + (~defined | (query.violation(row, matrix) > 0))
    order, state = np.empty_like(features), np.zeros(count, int)
    for step in range(size):
        chosen = following[state, plans]
        order[:, step] = features[plans, chosen]
        state |= bits[chosen]
    return order
