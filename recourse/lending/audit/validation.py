"""How far the copy and the method can be trusted on these rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from ...arrays import Array
from ...evaluation.bootstrap import Bootstrap
from ...evaluation.optimum import bracket
from ...plans.check import PROVED, Checked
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
    """Bracket how far the method's costs lie above the optima, on `count` rows.

    `cost` is NaN where the method has no plan. Rows with no proof count too, since it is on those
    that a method misses by most. `gap` is the most that the excess can be, and `gap_at_least` the
    least.
    """
    sample = np.sort(np.random.default_rng(0).permutation(len(denied))[:count])
    cost = cost[sample]
    known = bracket(denied.select(sample), len(sample))
    # The method's own plan may be the best known, and then refutes any bound above its cost.
    best = np.fmin(known.best_known, cost)
    bound = np.where(known.lower_bound > best + PROVED, np.nan, known.lower_bound)
    known = replace(known, best_known=best, lower_bound=bound)
    gap = at_least = (np.nan, np.nan, np.nan)
    if len(sample):
        gaps = known.gaps(Bootstrap(len(sample)), cost[None])
        gap = gaps["gap"]
        at_least = gaps["gap_at_least"]
    figures = {
        "sampled": len(sample),
        "proved": int(np.sum(~np.isnan(known.optimum))),
        "missed": int(np.sum(~np.isnan(best) & np.isnan(cost))),
        **dict(zip(("gap", "gap_low", "gap_high"), gap, strict=True)),
        "gap_at_least": at_least[0],
    }
    return pd.Series(figures, dtype=object)
