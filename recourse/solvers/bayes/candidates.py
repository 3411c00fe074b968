"""Sets of changes worth putting to the Gaussian process. Making them scores nothing.

Arrays are (applicants, candidates, features). All applicants get the same random numbers, so that
a plan does not depend on its batch.
"""

from __future__ import annotations

import numpy as np

from ...arrays import Array, numbered
from ...envs.transition import Moves, State
from ...problem.query import Query
from ...search.repair import repairs


def probes(query: Query, most: int) -> Array:
    """Move one feature at a time: each amount half-way to its farther limit, then some levels."""
    space, count = query.problem.space, len(query)
    feature, level = numbered(np.array([max(len(f.levels), 1) for f in space.features]))
    order = np.argsort(level, kind="stable")
    feature, level = feature[order], level[order]
    start, low, high = (table[:, feature] for table in (query.start, query.low, query.high))
    far = np.where(high - start >= start - low, high, low)
    half = space.nearest(feature, np.clip((start + far) / 2, low, high))
    value = np.where(space.numeric[feature], np.where(half == start, far, half), level)
    allowed = query.permits(np.arange(count)[:, None], feature, value)
    values = np.repeat(query.start[:, None], len(feature), axis=1)
    values[:, np.arange(len(feature)), feature] = np.where(allowed, value, start)
    return np.take_along_axis(
        values, np.argsort(~allowed, axis=1, kind="stable")[:, :most, None], 1
    )


def mutants(query: Query, parents: Array, count: int, rng: np.random.Generator) -> Array:
    """Scale a parent's changes, drop some, and set a few features anew."""
    space, shape = query.problem.space, (count, parents.shape[2])
    start, low, high = (table[:, None] for table in (query.start, query.low, query.high))
    values = parents[:, rng.integers(parents.shape[1], size=count)]
    factor = np.exp(rng.normal(0, 0.3, (count, 1)) * rng.integers(2, size=(count, 1)))
    factor = factor * np.exp(rng.normal(0, 0.6, shape) * (rng.random(shape) < 0.25))
    values = np.where(space.nominal, values, start + (values - start) * factor)
    values = np.where(rng.random(shape) < rng.choice([0, 0.15, 0.5], (count, 1)), start, values)
    fresh = rng.random(shape) < rng.choice([0.5, 1, 1, 2, 5], (count, 1)) / shape[1]
    upward = (low > start) | ((high > start) & (rng.random(shape) < 0.5))
    share = np.minimum(1.3 * rng.random(shape) ** 1.5, 1)  # small moves, and the limit itself
    new = np.where(
        space.nominal,
        rng.uniform(-0.5, space.high + 0.5, shape),
        start + share * (np.where(upward, high, low) - start),
    )
    return _permitted(query, np.where(fresh, new, values), rng.random(shape))


def _permitted(query: Query, wanted: Array, priority: Array) -> Array:
    space, start = query.problem.space, query.start[:, None]
    values = space.nearest(space.every, np.clip(wanted, query.low[:, None], query.high[:, None]))
    row = np.arange(len(query))[:, None, None]
    changed = (wanted != start) & query.permits(row, space.every, values)
    if query.problem.max_changes < len(space):
        changed &= (
            np.argsort(np.argsort(-priority * changed, axis=2), axis=2) < query.problem.max_changes
        )
    return np.where(changed, values, start)


def feasible(query: Query, candidates: Array) -> tuple[Array, Array]:
    """Mend those that one more change would bring within the rules, and mark all that are."""
    formulas, (count, size, width) = query.problem.formulas, candidates.shape
    if formulas.simple and not formulas.rules and formulas.outliers is None:
        return candidates, np.ones((count, size), bool)
    row, values = np.repeat(np.arange(count), size), candidates.reshape(-1, width).copy()
    matrix, defined = query.apply(row, values)
    violation, changed = query.violation(row, matrix), values != query.start[row]
    free = changed.sum(axis=1, keepdims=True) < query.problem.max_changes
    state = State(violation, violation, row, values, matrix, changed, free & ~changed, violation)
    moves = Moves.join([Moves(row[:0], row[:0], violation[:0]), *repairs(query, state)])
    moves = moves[state.open[moves.parent, moves.feature]]
    mended = values[moves.parent]
    mended[np.arange(len(moves)), moves.feature] = moves.value
    fixed, whole = query.apply(row[moves.parent], mended)
    works = whole & (query.violation(row[moves.parent], fixed) == 0)
    kept = defined & (violation == 0)
    values[moves.parent[works]], kept[moves.parent[works]] = mended[works], True
    return values.reshape(candidates.shape), kept.reshape(count, size)
