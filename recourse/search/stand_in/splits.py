"""Where a stand-in's trees may split: at every grid value, or where the model is seen to jump."""

from collections.abc import Callable

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...problem.problem import Problem
from ...problem.profile import blank, coarse
from ...problem.query import Query
from .trees import MOST_CUTS

_ROWS_A_STRETCH = 8  # that finding a jump takes, on average
_QUANTILES = 54  # of the cuts of a column whose jumps are known

# Takes applicants of a query and a row for each, and returns the model's leads.
Ask = Callable[[Ints, Floats], Floats]


def usual_cuts(problem: Problem, data: Floats, jumps: dict[int, Floats]) -> dict[int, Floats]:
    """Choose the cuts of each column of amounts. None gives away one person's value.

    Args:
        data: Training rows.
        jumps: What `find_jumps` returned.
    """
    space = problem.space
    cuts = {}
    for j, column in enumerate(problem.schema.inputs):
        if column.kind != "number" and len(column.levels) < MOST_CUTS:
            continue
        special = problem.spec.profiles[j].special
        known = data[~blank(data[:, j], special), j]
        wanted = [np.array(special), np.nextafter(special, -np.inf)]  # the most wanted first
        for i in np.flatnonzero((space.column == j) & ~is_fine(problem)).tolist():
            first, last = space.index(i, np.array([space.low[i], space.high[i]]))
            grid = space.at(i, np.arange(first - 1, last + 1))
            wanted.append(grid if space.numeric[i] else space.cell(np.full(1, i), grid[1:, None]))
        if j in jumps:
            wanted.append(jumps[j][: MOST_CUTS - _QUANTILES // 2])
        if len(known):
            wanted.append(coarse(known, _QUANTILES if j in jumps else MOST_CUTS))
        listed = np.concatenate([part.ravel() for part in wanted])
        _, first_seen = np.unique(listed, return_index=True)
        cuts[j] = np.sort(listed[np.sort(first_seen)[:MOST_CUTS]])
    return cuts


def is_fine(problem: Problem) -> Bools:
    """Mark the features whose grid has too many values to cut at each."""
    space = problem.space
    steps = space.index(space.every, space.high) - space.index(space.every, space.low)
    return steps > MOST_CUTS - _QUANTILES


def find_jumps(
    query: Query, matrix: Floats, ask: Ask, *, budget: int, rng: np.random.Generator
) -> dict[int, Floats]:
    """Bisect short stretches of the fine features, always towards the larger change in score.

    Args:
        query, matrix: Applicants, and for each a row to start from.
        budget: About how many rows to score.

    Returns:
        By column, the last grid value before each jump, for the jumps that matter most first.
    """
    space = query.problem.space
    row, feature = np.nonzero(is_fine(query.problem) & space.numeric & ~query.blank)
    if not len(row):
        return {}
    chosen = rng.integers(len(row), size=budget // _ROWS_A_STRETCH)
    row = row[chosen]
    feature = feature[chosen]
    ends = _stretches(query, matrix, feature, rng)

    def leads_at(which: Ints, index: Floats) -> Floats:
        edited = matrix[row[which]]
        edited[np.arange(len(which)), space.column[feature[which]]] = space.at(
            feature[which], index
        )
        return ask(row[which], edited)

    every = np.arange(len(row))
    leads = np.stack([leads_at(every, index) for index in ends])
    with np.errstate(invalid="ignore"):  # a row with no score shows no jump
        while len(live := every[(ends[1] - ends[0] > 1) & (abs(leads[1] - leads[0]) > 0)]):
            middle = ends[:, live].sum(axis=0) // 2
            lead = leads_at(live, middle)
            is_lower = abs(lead - leads[0, live]) > abs(leads[1, live] - lead)
            ends[is_lower.astype(int), live] = middle
            leads[is_lower.astype(int), live] = np.where(np.isfinite(lead), lead, np.nan)
        size = np.nan_to_num(abs(leads[1] - leads[0]), posinf=0.0)

    jumps = {}
    for i in np.unique(feature).tolist():
        own = (feature == i) & (size > 0)
        index, alike = np.unique(ends[0, own], return_inverse=True)
        mean_size = np.bincount(alike, size[own]) / np.sqrt(np.bincount(alike))
        jumps[int(space.column[i])] = space.at(i, index[np.argsort(-mean_size, kind="stable")])
    return jumps


def _stretches(query: Query, matrix: Floats, feature: Ints, rng: np.random.Generator) -> Floats:
    """Draw the two ends of a stretch of each feature, as places on its grid."""
    space = query.problem.space
    ends = np.empty((2, len(feature)))
    for i in np.unique(feature).tolist():
        own = feature == i
        # Models split where the data are. Even steps reach the rest of the range.
        seen = np.clip(matrix[~query.blank[:, i], space.column[i]], space.low[i], space.high[i])
        quantiles = np.quantile(seen, np.linspace(0, 1, 3 * _QUANTILES))
        even = np.linspace(space.low[i], space.high[i], _QUANTILES)
        marks = np.unique(space.index(i, np.append(quantiles, even)))
        place = rng.uniform(-1, len(marks) - 1, own.sum()) + np.array([[0], [1]])
        ends[:, own] = np.rint(np.interp(place, np.arange(len(marks)), marks))
    return ends
