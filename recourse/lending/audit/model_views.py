"""What the model leans on, for the audit."""

from dataclasses import replace
from itertools import islice

import numpy as np

from ...problem.profile import COMMON, blank
from ...problem.query import Query
from ...views.curves import ale_of, grid, has_order, partial_dependence_of
from ...views.importance import importance_of
from ...views.panel import Panel, training_donors
from ...views.view import View

_ROWS = 500
_CELLS = 4_000_000
_SHOWN = 3


def model_views(query: Query) -> list[View]:
    """Return importance, and mean curves for the columns that have most of it."""
    width = len(query.problem.schema.inputs)
    most = min(_ROWS, max(_CELLS // width**2, 20))  # each column is scored in turn
    donors = training_donors(query.problem)
    views = [importance_of(Panel(query, most, donors=donors), repeats=2)]
    panel = Panel(query, most, donors=_blurred(donors))
    ranked = panel.cells.columns.get_indexer(views[0].table.index)
    for j in islice((j for j in ranked if len(grid(panel, j, 2))), _SHOWN):
        views.append(partial_dependence_of(panel, j))
        if has_order(panel, j):
            views.append(ale_of(panel, j, fewest=COMMON))
    return views


def _blurred(donors: Query) -> Query:
    """Curves run over the donors' amounts, so move each that few share to a typical, round one."""
    problem = donors.problem
    matrix = donors.origin.copy()
    listed = {name for f in problem.space.features if f.kind != "numeric" for name in f.columns}
    for j, column in enumerate(problem.schema.inputs):
        if column.kind != "number":
            continue
        profile = problem.spec.profiles[j]
        values, which, counts = np.unique(matrix[:, j], return_inverse=True, return_counts=True)
        rare = (counts < COMMON) & ~blank(values, profile.special)
        # A number that stands for a level can only become another level.
        points = values[counts >= COMMON] if column.name in listed else np.array(profile.points)
        if len(points):
            nearest = points[abs(values[rare, None] - points).argmin(axis=1)]
            values[rare] = nearest.astype(np.float32) if column.single else nearest
        matrix[:, j] = values[which]
    return replace(donors, origin=matrix)
