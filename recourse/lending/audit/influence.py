"""Whether a column moves the score, with all else held still."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats
from ...models.columns import Name
from ...problem.profile import COMMON
from ...problem.query import Query
from ..protected import scored_columns
from .disclosure import too_few

_ROWS = 2_000  # applicants tried
_VALUES = 12  # that each is given


def influence(query: Query, names: Iterable[Name]) -> pd.DataFrame:
    """Give applicants other people's values of each column, and see what the model says."""
    problem = query.problem
    query = query.select(np.random.default_rng(0).permutation(len(query))[:_ROWS])
    scored = scored_columns(problem)
    lines = {}
    for name in names:
        shifts = np.zeros((1, len(query)))
        flips = np.zeros((1, len(query)), bool)
        if name in scored:
            shifts, flips = _swapped(query, name)
        shift = np.sort(shifts.max(axis=0))
        moved = np.sum(shift > problem.gate.tolerance)
        lines[name] = {
            "scored": name in scored,
            "moves_score": bool(moved),
            "mean_shift": np.nan if too_few(moved) else shift.mean(),
            "largest_shift": np.nan if too_few(moved) else shift[-COMMON],  # no one person's
            "decisions_flipped": flips.any(axis=0).mean(),
        }
    columns = ["scored", "moves_score", "mean_shift", "largest_shift", "decisions_flipped"]
    return pd.DataFrame.from_dict(lines, "index", columns=columns).rename_axis("column")


def _swapped(query: Query, name: Name) -> tuple[Floats, Bools]:
    """Return, by value and applicant, how far the score moves and whether the decision does."""
    problem = query.problem
    j = query.problem.schema.position[name]
    source = query.source.iloc[query.position]
    own = query.own_verdict()
    shifts = [np.zeros(len(query))]
    flips = [np.zeros(len(query), bool)]
    for donor in _donors(source[name]):
        rows = source.copy(deep=False)
        rows[name] = source[name].take([donor] * len(source)).array
        matrix = query.origin.copy()
        matrix[:, j] = query.origin[donor, j]
        problem.formulas.recompute(matrix, query.origin)
        other = problem.decision.verdict(matrix, rows, np.arange(len(rows)))
        shifts.append(np.nan_to_num(abs(other.score - own.score)))
        flips.append((other.met != own.met) & ~np.isnan(other.score))
    return np.array(shifts), np.array(flips)


def _donors(cells: pd.Series) -> list[int]:
    """Pick a row for each of the commonest levels, or for each of a spread of amounts.

    The most extreme amounts are left out, as a linear model's shifts would give them away.
    """
    cells = cells.reset_index(drop=True).dropna()
    if cells.dtype.kind in "iuf":
        extreme = min(COMMON - 1, (len(cells) - 1) // 2)
        cells = cells.sort_values(kind="stable").iloc[extreme : len(cells) - extreme]
        if cells.nunique() > _VALUES:
            return list(cells.index[np.linspace(0, len(cells) - 1, _VALUES).astype(int)])
    return list(cells[cells.isin(cells.value_counts().index[:_VALUES])].drop_duplicates().index)
