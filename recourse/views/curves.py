"""How the score follows one column: partial dependence, ICE and ALE."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..attribution.output import position
from ..errors import SettingError, require_count
from ..problem.problem import Problem
from ..problem.profile import COMMON
from .panel import Panel, usable, with_interval
from .view import View


def ice(problem: Problem, rows: Any, column: Any, *, points: int = 20, most: int = 2_000) -> View:
    """Show how each applicant's score follows one column, with all else held still.

    Such curves are called individual conditional expectations.

    Args:
        problem: The problem whose model is shown.
        rows: The applicants.
        column: The column to vary.
        points: The most values to try. They come from the training data.
        most: The most rows to use.

    Returns:
        A `View`, with each applicant's curve in `lines` and their mean in `table`.

    Example:
        >>> rc.views.ice(problem, denied, "housing").lines["own"].to_dict()
        {'Ann': 40.0, 'Bob': 30.0}
    """
    return ice_of(Panel(usable(problem, rows), most), position(problem, "column", column), points)


def partial_dependence(
    problem: Problem, rows: Any, column: Any, *, points: int = 20, most: int = 2_000
) -> View:
    """Show how the mean score follows one column. This is the mean of the curves of `ice`.

    Args:
        problem: The problem whose model is shown.
        rows: The applicants.
        column: The column to vary.
        points: The most values to try. They come from the training data.
        most: The most rows to use.

    Returns:
        A `View`, whose `table` has the mean score at each value.

    Example:
        >>> scores = rc.views.partial_dependence(problem, data, "housing").table["score"]
        >>> round(scores["own"] - scores["rent"])
        10
    """
    panel = Panel(usable(problem, rows), most)
    return partial_dependence_of(panel, position(problem, "column", column), points)


def ale(problem: Problem, rows: Any, column: Any, *, points: int = 20, most: int = 2_000) -> View:
    """Show the accumulated local effects of one column (Apley and Zhu, 2020).

    Each applicant moves only between the two points next to their own value, so that correlated
    columns make no impossible people.

    Args:
        problem: The problem whose model is shown.
        rows: The applicants.
        column: The column to vary, which must have an order.
        points: The most values to try. They come from the training data.
        most: The most rows to use.

    Returns:
        A `View`, whose `table` has the effect at each value, less the mean effect.

    Example:
        >>> effects = rc.views.ale(problem, data, "income").table["effect"]
        >>> round(effects.loc[60] - effects.loc[35])
        40
    """
    return ale_of(Panel(usable(problem, rows), most), position(problem, "column", column), points)


def ice_of(panel: Panel, j: int, points: int = 20) -> View:
    if not len(donor := grid(panel, j, points)):
        raise SettingError(f"column: no value of {panel.cells.columns[j]!r} is in {COMMON} rows.")
    scores = panel.swapped(j, donor[:, None])
    index, kind = _axis(panel, j, donor)
    lines = pd.DataFrame(scores.T, panel.query.source.index[panel.query.position], index)
    table = with_interval("score", *panel.means(scores), index)
    return View(
        table, title="Individual curves and their mean", meaning=panel.unit, kind=kind, lines=lines
    )


def partial_dependence_of(panel: Panel, j: int, points: int = 20) -> View:
    view = ice_of(panel, j, points)
    return replace(view, title="Partial dependence", meaning=f"Mean {view.meaning}", lines=None)


def has_order(panel: Panel, j: int) -> bool:
    return len(_steps(panel, j, 2)) > 1


def ale_of(panel: Panel, j: int, points: int = 20, fewest: int = 1) -> View:
    """A bin with under `fewest` applicants joins the next."""
    if not has_order(panel, j):
        raise SettingError(
            f"column: {panel.cells.columns[j]!r} has no order. Use partial_dependence."
        )
    donor = grid(panel, j, points)
    own = panel.amounts[: panel.count, j]
    donor = donor[_full_bins(_bins(panel.amounts[donor, j], own).sum(axis=1), fewest)]
    inside = _bins(panel.amounts[donor, j], own)
    inside &= inside.sum(axis=1, keepdims=True) >= fewest
    lower = inside.argmax(axis=0)
    rise = np.diff(panel.swapped(j, donor[np.array([lower, lower + 1])]), axis=0)
    effect, resampled = panel.means(np.where(inside, rise, np.nan))
    effects = np.vstack([effect, np.where(np.isnan(resampled), effect, resampled)])
    curves = np.pad(effects.cumsum(axis=1), ((0, 0), (1, 0)))
    shares = np.vstack(panel.means(inside.astype(float)))
    middles = (curves[:, 1:] + curves[:, :-1]) / 2
    curves -= ((middles * shares).sum(axis=1) / np.maximum(shares.sum(axis=1), 1e-300))[:, None]
    index, kind = _axis(panel, j, donor)
    table = with_interval("effect", curves[0], curves[1:], index)
    return View(
        table, title="Accumulated local effects", meaning=f"Effect on {panel.unit}", kind=kind
    )


def _full_bins(sizes: Ints, fewest: int) -> list[int]:
    """Choose edges with at least `fewest` applicants between them; all, if there are too few."""
    edges = [int(np.argmax(sizes > 0))]
    held = 0
    for edge, size in enumerate(sizes.tolist(), 1):
        held += size
        if held >= fewest:
            edges.append(edge)
            held = 0
    return edges if len(edges) > 1 else list(range(len(sizes) + 1))


def _bins(edges: Floats, held: Floats) -> Bools:
    """Mark, for each bin, the amounts in it."""
    upper = np.maximum(np.searchsorted(edges, held), 1)
    return np.asarray((upper == np.arange(1, len(edges))[:, None]) & (held >= edges[0]))


def grid(panel: Panel, j: int, points: int) -> Ints:
    """Pick a donor for each of a spread of amounts, or else for each of the commonest levels."""
    if len(steps := _steps(panel, j, require_count("points", points, 2))) > 1:
        return steps
    level = pd.factorize(panel.cells.iloc[panel.donors, j], use_na_sentinel=False)[0]
    _, first, count = np.unique(level, return_index=True, return_counts=True)
    commonest = np.argsort(-count, kind="stable")[: min(points, np.sum(count >= COMMON))]
    return panel.donors[first[commonest]]  # a rarer level could be somebody's name


def _steps(panel: Panel, j: int, points: int) -> Ints:
    """Leave out rare levels and the most extreme amounts, by which a person could be known."""
    known = panel.donors[~np.isnan(panel.amounts[panel.donors, j])]
    held = panel.amounts[known, j]
    values, first, count = np.unique(held, return_index=True, return_counts=True)
    kept = count >= COMMON
    if panel.problem.schema.inputs[j].kind == "number":
        kept = np.minimum(count.cumsum(), count[::-1].cumsum()[::-1]) >= COMMON
    values = values[kept]
    first = first[kept]
    if len(values) > points:
        wanted = np.quantile(held, np.linspace(0.01, 0.99, points), method="nearest")
        place = np.unique(np.searchsorted(values, wanted).clip(max=len(values) - 1))
        first = first[place if len(place) > 1 else [0, -1]]  # nearly all may have one value
    return np.asarray(known[first])


def _axis(panel: Panel, j: int, donor: Ints) -> tuple[pd.Index, Any]:
    index = pd.Index(panel.cells.iloc[donor, j].tolist(), name=panel.cells.columns[j])
    return index, ("curve" if has_order(panel, j) and index.dtype.kind in "iuf" else "levels")
