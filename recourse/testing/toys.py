"""Tiny problems whose best plans can be seen by eye."""

from typing import Any

import pandas as pd

import recourse as rc


def grid(**columns: Any) -> pd.DataFrame:
    """Every combination of the columns' values."""
    return pd.MultiIndex.from_product(columns.values(), names=list(columns)).to_frame(index=False)


def toy(
    score: Any, data: pd.DataFrame, features: Any, at_least: float = 1, **settings: Any
) -> rc.Problem:
    """A problem on a plain function, which must reach `at_least`."""
    target = rc.Target(at_least=at_least)
    return rc.Problem(score, data, target=target, features=features, **settings)


def changed_sets(plans: rc.Plans, row: int = 0) -> list[set[Any]]:
    steps = plans.steps[plans.steps["row"] == row]
    return [set(plan["feature"]) for _, plan in steps.groupby("plan")]
