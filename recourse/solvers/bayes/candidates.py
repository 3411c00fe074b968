"""Sets of changes worth putting to the Gaussian process. Making them scores nothing.

Arrays are (applicants, candidates, features). All applicants get the same random numbers, so that
a plan does not depend on its batch.
"""

import numpy as np

from ...arrays import Bools, Floats, numbered
from ...envs.transition import Moves, values_after
from ...problem.query import Query
from ...search.repair import repairs, unscored


def probes(query: Query, most: int) -> Floats:
    """Move one feature at a time: each amount half-way to its farther limit, then some levels."""
    space = query.problem.space
    feature, level = numbered(np.array([max(len(f.levels), 1) for f in space.features]))
    order = np.argsort(level, kind="stable")
    feature = feature[order]
    level = level[order]
    start = query.start[:, feature]
    low = query.low[:, feature]
    high = query.high[:, feature]
    far = np.where(high - start >= start - low, high, low)
    half = space.nearest(feature, np.clip((start + far) / 2, low, high))
    value = np.where(space.numeric[feature], np.where(half == start, far, half), level)
    allowed = query.permits(np.arange(len(query))[:, None], feature, value)
    values = np.repeat(query.start[:, None], len(feature), axis=1)
    values[:, np.arange(len(feature)), feature] = np.where(allowed, value, start)
    allowed_first = np.argsort(~allowed, axis=1, kind="stable")
    return np.take_along_axis(values, allowed_first[:, :most, None], axis=1)


def mutants(query: Query, parents: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Scale a parent's changes, drop some, and set a few features anew."""
    space = query.problem.space
    shape = (count, parents.shape[2])
    start = query.start[:, None]
    low = query.low[:, None]
    high = query.high[:, None]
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
    return _permitted(query, np.where(fresh, new, values), priority=rng.random(shape))


def _permitted(query: Query, wanted: Floats, *, priority: Floats) -> Floats:
    space = query.problem.space
    start = query.start[:, None]
    values = space.nearest(space.every, np.clip(wanted, query.low[:, None], query.high[:, None]))
    row = np.arange(len(query))[:, None, None]
    changed = (wanted != start) & query.permits(row, space.every, values)
    if query.problem.max_changes < len(space):
        rank = np.argsort(np.argsort(-priority * changed, axis=2), axis=2)
        changed &= rank < query.problem.max_changes
    return np.where(changed, values, start)


def feasible(query: Query, candidates: Floats) -> tuple[Floats, Bools]:
    """Mend those that one more change would bring within the rules, and mark all that are."""
    count, size, width = candidates.shape
    if not query.has_rules:
        return candidates, np.ones((count, size), bool)
    row = np.repeat(np.arange(count), size)
    values = candidates.reshape(-1, width).copy()
    state = unscored(query, row, values)
    none = Moves(parent=row[:0], feature=row[:0], value=np.empty(0))
    moves = Moves.join([none, *repairs(query, state)])
    moves = moves[state.open[moves.parent, moves.feature]]
    mended = values_after(values, moves)
    _, works = query.outcome(row[moves.parent], mended)
    kept = ~np.isinf(state.gap) & (state.violation == 0)
    values[moves.parent[works]] = mended[works]
    kept[moves.parent[works]] = True
    return values.reshape(candidates.shape), kept.reshape(count, size)
