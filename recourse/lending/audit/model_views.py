"""What the model leans on, for the audit."""

from __future__ import annotations

from itertools import islice

from ...problem.query import Query
from ...views.curves import ale_of, grid, has_order, ice_of
from ...views.importance import importance_of
from ...views.panel import Panel
from ...views.view import View

_ROWS, _CELLS, _SHOWN = 500, 4_000_000, 3


def model_views(query: Query) -> list[View]:
    """Return importance, and curves for the columns that have most of it."""
    width = len(query.problem.schema.inputs)
    panel = Panel(query, min(_ROWS, max(_CELLS // width**2, 20)))  # each column is scored in turn
    views = [importance_of(panel, repeats=2)]
    ranked = panel.cells.columns.get_indexer(views[0].table.index)
    for j in islice((j for j in ranked if len(grid(panel, j, 2))), _SHOWN):
        views += [ice_of(panel, j), *([ale_of(panel, j)] if has_order(panel, j) else [])]
    return views
