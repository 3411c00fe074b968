"""Group fairness of the decisions against known outcomes, through fairlearn."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats
from ...errors import SettingError, needs, suggest
from ...problem.target import Target
from .disclosure import withheld


def favourable(outcomes: pd.Series, good: Any, target: Target) -> Floats:
    """Return 1 for a good outcome, 0 for a bad one, and NaN where it is not known."""
    seen = outcomes.dropna().unique().tolist()
    label = target.label if good is None else good
    if label is None or (target.two_sided and good is None):
        raise SettingError(
            f"Say which outcome is the good one with the good option. {suggest('', seen)}"
        )
    matches = [value for value in seen if value == label or _spelled(value) == _spelled(label)]
    if not matches:
        raise SettingError(
            f"No outcome is {label!r}. Name the good one with the good option. "
            f"{suggest(label, seen)}"
        )
    hit = outcomes.isin(matches).to_numpy()
    unwanted = good is None and target.at_most is not None  # as in P(default) <= 0.08
    return np.where(outcomes.isna(), np.nan, hit != unwanted)


def _spelled(value: Any) -> str:
    return str(value).casefold().removesuffix(".0")


def fairness(
    by: Mapping[str, pd.Categorical], approved: Bools, good: Floats
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rates of each group, and for each grouping the usual measures of parity."""
    with needs("fairlearn", extra="fairness"):
        from fairlearn import metrics
    from sklearn.metrics import accuracy_score

    rates = {
        "selection_rate": metrics.selection_rate,
        "true_positive_rate": _where_defined(metrics.true_positive_rate, 1),
        "false_positive_rate": _where_defined(metrics.false_positive_rate, 0),
        "accuracy": accuracy_score,
    }
    known = ~np.isnan(good)
    pair = {"y_true": good[known].astype(int), "y_pred": approved[known].astype(int)}
    tables = {}
    parity = {}
    for name, groups in by.items():
        members = np.asarray(groups)[known]
        frame = metrics.MetricFrame(metrics=rates, **pair, sensitive_features=members)
        table = frame.by_group.reindex(groups.categories)
        _withhold(table, groups, good)
        tables[name] = table = table[table.index.isin(members)]
        # Taken from the rates that are shown, as a gap would give a withheld one away.
        spread = (table.max() - table.min()).where(table.count() >= min(len(table), 2))
        selection = table["selection_rate"]
        ratio = selection.min() / selection.max() if selection.max() > 0 else np.nan
        parity[name] = {
            "demographic_parity_difference": spread["selection_rate"],
            "demographic_parity_ratio": ratio if spread.notna()["selection_rate"] else np.nan,
            "equal_opportunity_difference": spread["true_positive_rate"],
            "equalized_odds_difference": spread[
                ["true_positive_rate", "false_positive_rate"]
            ].max(),
        }
    return pd.concat(tables, names=["by", "group"]), pd.DataFrame(parity).T.rename_axis("by")


def _withhold(rates: pd.DataFrame, groups: pd.Categorical, good: Floats) -> None:
    """Blank the rates that rest on a few people, and those from which such a rate follows."""
    rates.loc[withheld(groups, ~np.isnan(good)), :] = np.nan
    by_outcome = ["true_positive_rate", "false_positive_rate", "accuracy"]
    rates.loc[withheld(groups, good == 1) | withheld(groups, good == 0), by_outcome] = np.nan


def _where_defined(rate: Any, outcome: int) -> Any:
    """fairlearn says 0 for a group that has no such outcome, which would look like a wide gap."""

    def defined(truth: Floats, decided: Floats) -> float:
        return float(rate(truth, decided, pos_label=1)) if np.any(truth == outcome) else np.nan

    return defined
