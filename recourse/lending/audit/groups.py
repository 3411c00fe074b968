"""Approval, recourse and cost by group, and each group's gap to the largest."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Ints
from ...errors import SettingError
from ...evaluation.bootstrap import Bootstrap
from ...problem.profile import coarse
from .disclosure import pooled, withheld

MOST_GROUPS = 50
_MOST_NUMBERS = 12  # numbers with more values are cut into quartiles
MISSING = "(missing)"
_SHUFFLES = 9_999
_BINS = 200


def grouped(name: Any, cells: pd.Series) -> pd.Categorical:
    """Put each row in a group, none of which is of a few people."""
    numbers = cells.dtype.kind in "iuf"
    if numbers and cells.nunique() > _MOST_NUMBERS:
        return _quartiles(cells.to_numpy(float, na_value=np.nan))
    if (count := cells.nunique()) > MOST_GROUPS:
        raise SettingError(f"by: {name!r} has {count:,} groups, past the limit of {MOST_GROUPS}.")
    held = pd.Categorical(cells).remove_unused_categories()
    labels = [f"{level:.15g}" if numbers else str(level) for level in held.categories]
    return _with_missing(held.codes, labels)


def _quartiles(values: Floats) -> pd.Categorical:
    """Cut at rounded quartiles, and name no ends, since exact ones are somebody's values."""
    tops = np.unique(coarse(values[~np.isnan(values)], 3))
    edges = [f"{top + 0.0:,.10g}" for top in tops]
    between = [f"over {low} to {high}" for low, high in pairwise(edges)]
    labels = [f"up to {edges[0]}", *between, f"over {edges[-1]}"]
    return _with_missing(np.where(np.isnan(values), -1, np.searchsorted(tops, values)), labels)


def _with_missing(codes: Ints, labels: list[str]) -> pd.Categorical:
    named = np.array([*labels, MISSING], object)[codes]
    groups = pd.Categorical(named, list(dict.fromkeys([*labels, MISSING])))
    return pooled(groups.remove_unused_categories())


def measures(summary: pd.DataFrame) -> dict[str, Floats]:
    """Return each measure for each row, NaN where it does not apply."""
    status = summary["status"].to_numpy()
    denied = status != "already_met"
    planned = np.isin(status, ["found", "optimal"])
    shares = {
        "approval_rate": 1.0 * ~denied,
        "with_recourse": np.where(denied, planned, np.nan),
        "proved_without": np.where(denied, status == "impossible", np.nan),
    }
    if "expected_cost" not in summary:
        return shares | {"cost": np.where(planned, summary["cost"], np.nan)}
    # With actions, one path's cost says little, and those without a plan count as failing.
    return shares | {
        name: np.where(denied, summary[name], np.nan) for name in ("chance", "expected_cost")
    }


def compare(
    by: Mapping[str, pd.Categorical], values: Mapping[str, Floats], small: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a line for each group, and one for each gap."""
    bootstrap = Bootstrap(len(values["approval_rate"]))
    rng = np.random.default_rng(seed)
    denied = values["approval_rate"] == 0
    lines = []
    gaps = []
    for name, groups in by.items():
        largest = int(np.bincount(groups.codes).argmax())
        shown = {
            measure: np.where(withheld(groups, ~np.isnan(cells))[groups.codes], np.nan, cells)
            for measure, cells in values.items()
        }
        for code, group in enumerate(groups.categories):
            inside = groups.codes == code
            line = {
                "by": name,
                "group": group,
                "rows": inside.sum(),
                "denied": denied[inside].sum(),
            }
            line["small"] = line["rows"] < small or 0 < line["denied"] < small
            for measure, cells in shown.items():
                own, theirs = (np.where(groups.codes == c, cells, np.nan) for c in (code, largest))
                line |= zip(_with_ends(measure), bootstrap.mean(own[None]), strict=True)
                if code != largest:
                    gap = bootstrap.difference(own[None], theirs[None])
                    chance = permutation_test(own, theirs, rng)
                    gaps.append((name, group, groups.categories[largest], measure, *gap, chance))
            lines.append(line)
    columns = ["by", "group", "against", "measure", "gap", "low", "high", "p_value"]
    table = pd.DataFrame(gaps, columns=columns).astype({"p_value": float})
    table["p_adjusted"] = table.groupby(["by", "measure"])["p_value"].transform(holm)
    return pd.DataFrame(lines).set_index(["by", "group"]), table.set_index(
        ["by", "group", "measure"]
    )


def _with_ends(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def permutation_test(first: Floats, second: Floats, rng: np.random.Generator) -> float:
    """Return how often shuffling the two groups gives as wide a gap between their means.

    A shuffle only decides how many of each value a group gets, so that is what is drawn. Many
    distinct values are first pooled into narrow bins, which makes the cost independent of size.
    """
    first = first[~np.isnan(first)]
    second = second[~np.isnan(second)]
    if not (len(first) and len(second)):
        return np.nan
    both = np.concatenate([first, second])
    edges = np.unique(both)
    if len(edges) > _BINS:
        edges = np.unique(np.quantile(both, np.linspace(0, 1, _BINS), method="lower"))
    place = np.searchsorted(edges, both)
    counts = np.bincount(place)
    excess = np.bincount(place, both) / counts - both.mean()
    seen = abs(excess[place[: len(first)]].sum())
    shuffled = abs(rng.multivariate_hypergeometric(counts, len(first), _SHUFFLES) @ excess)
    return float((1 + np.sum(shuffled >= seen - 1e-9 * (1 + seen))) / (1 + _SHUFFLES))


def holm(chances: pd.Series) -> pd.Series:
    """Adjust p-values for there being several groups."""
    known = chances.dropna().sort_values()
    return (known * np.arange(len(known), 0, -1)).cummax().clip(upper=1).reindex(chances.index)
