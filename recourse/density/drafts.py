"""From drafts, which may hold any numbers, to plans that keep every feature's limits.

Arrays have a line for each draft and a column for each feature. `row` is each draft's applicant.
"""

import numpy as np

from ..arrays import Floats, Ints
from ..problem.query import Query


def on_grid(query: Query, row: Ints, ideal: Floats) -> Floats:
    """Return the grid value within reach that is nearest each `ideal`, or the applicant's own."""
    space = query.problem.space
    start = query.start[row]
    values = space.nearest(space.every, np.clip(ideal, query.low[row], query.high[row]))
    return np.where(abs(values - ideal) < abs(start - ideal), values, start)


def largest_changes(query: Query, row: Ints, values: Floats, *, sizes: Floats) -> Floats:
    """Undo the changes that are not permitted, and then all but the `max_changes` largest."""
    problem = query.problem
    kept = query.permits(row[:, None], problem.space.every, values)
    if problem.max_changes < len(problem.space):
        rank = np.argsort(np.argsort(-sizes * kept, axis=1, kind="stable"), axis=1)
        kept &= rank < problem.max_changes
    return np.where(kept, values, query.start[row])
