"""Permutation importance, and a test that a column has none."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ..arrays import Floats
from ..attribution.output import input_names, position
from ..errors import DataError, SettingError, require_count
from ..problem.narrowing import by_row
from ..problem.problem import Problem
from .panel import Panel, usable, with_interval
from .view import View

_ROWS_AT_ONCE = 100_000


def importance(
    problem: Problem,
    rows: Any,
    outcomes: Any = None,
    *,
    repeats: int = 5,
    most: int = 2_000,
    seed: int = 0,
) -> View:
    """Rank the columns, by giving applicants the cells of random training rows in each in turn.

    Args:
        problem: The problem whose model is shown.
        rows: The applicants.
        outcomes: A column, or a value for each row, that says how each case turned out. With
            them, importance is the rise in squared error. Without, it is how far the score moves.
        repeats: How many cells each applicant is given in each column.
        most: The most rows to use.
        seed: The same seed gives the same draws.

    Returns:
        A `View`, whose `table` has a line for each column, the most important first.

    Example:
        >>> rc.views.importance(problem, data).table.index.tolist()
        ['income', 'debt', 'housing']
    """
    panel = Panel(usable(problem, rows), most, seed)
    return importance_of(panel, require_count("repeats", repeats), _truth(panel, outcomes))


def importance_of(panel: Panel, repeats: int, truth: Floats | None = None) -> View:
    width = panel.cells.shape[1]
    before = _loss(panel, panel.own.score, truth)
    rises = np.empty((width, panel.count))
    # Columns share calls, since a wide model takes long over even a few rows.
    for part in gen_batches(width, max(_ROWS_AT_ONCE // (repeats * panel.count), 1)):
        column = np.arange(width)[part].repeat(repeats)
        scores = panel.swapped(column, panel.rng.choice(panel.donors, (len(column), panel.count)))
        rises[part] = pd.DataFrame(_loss(panel, scores, truth) - before).groupby(column).mean()
    table = with_interval("importance", *panel.means(rises), panel.cells.columns.rename("column"))
    meaning = f"Mean shift in {panel.unit}" if truth is None else "Rise in mean squared error"
    table = table.sort_values("importance", ascending=False, kind="stable")
    return View(table, title="Permutation importance", meaning=meaning, kind="ranking")


def no_importance_test(
    problem: Problem,
    rows: Any,
    column: Any,
    outcomes: Any = None,
    *,
    shuffles: int = 199,
    most: int = 2_000,
    seed: int = 0,
) -> float:
    """Test whether the model does as well with one column shuffled among the rows.

    Args:
        problem: The problem whose model is tested.
        rows: The applicants.
        column: The column to shuffle.
        outcomes: A column, or a value for each row, that says how each case turned out. Without
            them, doing well is giving the same scores, so any use of the column counts.
        shuffles: How many times to shuffle. The least p-value is 1 / (shuffles + 1).
        most: The most rows to use.
        seed: The same seed gives the same shuffles.

    Returns:
        The p-value. A small one says that the column matters.

    Example:
        >>> rc.views.no_importance_test(problem, data, "housing", shuffles=19)
        0.05
    """
    panel = Panel(usable(problem, rows), most, seed)
    shuffles = require_count("shuffles", shuffles)
    truth = _truth(panel, outcomes)
    unread = {*problem.spec.data_columns} - {*input_names(problem)}
    if isinstance(column, Hashable) and column in unread:
        return 1.0
    j = position(problem, "column", column)
    if panel.cells.iloc[: panel.count, j].nunique(dropna=False) < 2:
        raise DataError(f"{column!r} is the same in all rows, so shuffling it shows nothing.")
    scores = panel.swapped(j, panel.rng.random((shuffles, panel.count)).argsort())
    if np.isnan(scores).all(axis=1).any():
        raise DataError(f"The model gives no score to many rows once {column!r} is shuffled.")
    rises = _loss(panel, scores, truth) - _loss(panel, panel.own.score, truth)
    rise = np.nansum(rises, axis=1) / panel.count
    return float((1 + np.sum(rise <= problem.gate.rounding)) / (1 + shuffles))


def _loss(panel: Panel, scores: Floats, truth: Floats | None) -> Floats:
    return abs(scores - panel.own.score) if truth is None else (scores - truth) ** 2


def _truth(panel: Panel, outcomes: Any) -> Floats | None:
    """Return what each applicant's score would be in a perfect model, or NaN."""
    if outcomes is None:
        return None
    source = panel.query.source
    reading = panel.problem.gate.reading
    if not (isinstance(outcomes, Hashable) or np.ndim(outcomes) == 1):
        raise SettingError("outcomes must be the name of a column, or one value for each row.")
    if np.ndim(outcomes) == 0 and outcomes not in source.columns:
        raise SettingError(f"outcomes: the rows have no column {outcomes!r}.")
    given = by_row("outcomes", outcomes, source.index) if np.ndim(outcomes) else source[outcomes]
    known = given.iloc[panel.query.position]
    classes = panel.problem.spec.classes
    if classes is None and known.dtype.kind in "iufb" and known.notna().any():
        return np.asarray(known.to_numpy(float, na_value=np.nan))
    labelled = known.notna().any() and known.dropna().isin(classes or ()).all()
    if labelled and panel.problem.spec.form != "decisions":
        return np.where(known.isna(), np.nan, known.isin([reading.target.label]))
    raise SettingError(
        "outcomes must be the labels of a model of probabilities, or numbers for a regressor."
    )
