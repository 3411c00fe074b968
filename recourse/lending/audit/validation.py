"""How far the copy and the method can be trusted on these rows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...arrays import Array
from ...evaluation.bootstrap import Bootstrap
from ...evaluation.metrics import optima
from ...plans.check import Checked
from ...problem.fidelity import disagrees
from ...problem.query import Query


def fidelity(query: Query, plans: Checked) -> pd.Series:
    """Compare the copy with the model on the applicants and on their plans."""
    problem = query.problem
    if problem.copy is None:
        return pd.Series({"copy": f"none: {problem.no_copy}"})
    matrix = np.vstack([query.origin, plans.matrix])
    verdict = query.verdict(np.concatenate([np.arange(len(query)), plans.row]), matrix)
    errors = abs(problem.judge.goal.score(problem.copy(matrix)) - verdict.score)
    figures = {
        "copy": problem.copy.describe(),
        "rows_compared": len(matrix),
        "largest_difference": float(np.nanmax(errors, initial=0)),
        "disagreements": int(disagrees(problem.judge, problem.copy, matrix, verdict).sum()),
    }
    return pd.Series(figures, dtype=object)


def optimality(denied: Query, cost: Array, count: int) -> pd.Series:
    """Compare the method's costs, NaN where it has no plan, with optima proved on a sample."""
    best = optima(denied, count) if len(denied) else cost
    both = ~np.isnan(best + cost)
    gap = [np.nan] * 3
    if both.any():
        excess, least = (np.where(both, figure, 0)[None] for figure in (cost - best, best))
        gap = list(Bootstrap(len(cost)).ratio(excess, least))
    figures = {
        "sampled": min(count, len(denied)),
        "proved": int(np.sum(~np.isnan(best))),
        "missed": int(np.sum(~np.isnan(best) & np.isnan(cost))),
        **dict(zip(("gap", "gap_low", "gap_high"), gap, strict=True)),
    }
    return pd.Series(figures, dtype=object)
