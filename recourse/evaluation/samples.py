"""A few applicants' plans from every method, in words."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..plans.view import instruction
from ..problem.query import Query
from .referee import VIOLATIONS, Assessment

_SHOWN = 3


def samples(query: Query, answers: Mapping[str, Assessment]) -> pd.DataFrame:
    """Applicants are drawn at random, so that no method is shown at its best."""
    rows = np.sort(np.random.default_rng(0).permutation(len(query))[:_SHOWN])
    lines = [
        (query.source.index[query.position[row]], name, *_described(query, own[own.row == row]))
        for row in rows
        for name, own in answers.items()
    ]
    return pd.DataFrame(lines, columns=["id", "method", "verdict", "cost", "plan"])


def _described(query: Query, answers: Assessment) -> tuple[str, float, str]:
    if not len(answers):
        return "no answer", np.nan, ""
    space = query.problem.space
    old = query.start[answers.row[0]]
    new = answers.values[0]
    amounts = {feature.name for feature in space.features if feature.kind == "numeric"}
    steps = [
        {
            "feature": space.names[i],
            "before": space.label(i, old[i]),
            "after": space.label(i, new[i]),
        }
        for i in np.flatnonzero(old != new).tolist()
    ]
    faults = [f"breaks {name}" for name in np.array(VIOLATIONS)[answers.broken[0]]]
    verdict = ", ".join(["denied"] * (not answers.approved[0]) + faults) or "valid"
    return verdict, answers.cost[0], "; ".join(instruction(step, amounts) for step in steps)
