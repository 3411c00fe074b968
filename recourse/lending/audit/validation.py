"""Checks for model validation: of the copy, of the method, and of drift from the training data."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...arrays import Batch, Floats, Ints
from ...density.training import training_rows
from ...evaluation.bootstrap import Bootstrap
from ...evaluation.optimum import Bracket, bracket
from ...plans.action_plans import ActionPlans
from ...plans.check import PROVED
from ...plans.plans import Plans
from ...problem.profile import COMMON, blank
from ...problem.query import Query
from ...solvers.auto import Auto
from .disclosure import too_few


@dataclass
class PlanEnds(Batch):
    """The row in which each plan ends."""

    row: Ints  # the applicant
    matrix: Floats

    @classmethod
    def of(cls, plans: Plans) -> PlanEnds:
        if not isinstance(plans, ActionPlans):
            return cls(row=plans.checked.row, matrix=plans.checked.matrix)
        steps = plans.advice.steps
        is_last = np.diff(steps.row, append=-1) != 0
        return cls(row=steps.row[is_last], matrix=steps.after[is_last])


def fidelity(query: Query, plans: PlanEnds) -> pd.Series:
    """Compare the copy with the model on the applicants and on their plans."""
    problem = query.problem
    if problem.copy is None:
        return pd.Series({"copy": f"none: {problem.gate.no_copy}"})
    matrix = np.vstack([query.origin, plans.matrix])
    verdict = query.verdict(np.concatenate([np.arange(len(query)), plans.row]), matrix)
    errors = abs(problem.gate.reading.score(problem.copy(matrix)) - verdict.score)
    figures = {
        "copy": problem.copy.describe(),
        "rows_compared": len(matrix),
        "largest_difference": float(np.nanmax(errors, initial=0)),
        "disagreements": int(problem.gate.copy_disagrees(matrix, verdict).sum()),
    }
    return pd.Series(figures, dtype=object)


def optimality(denied: Query, summary: pd.DataFrame, count: int) -> pd.Series:
    """Bracket how far the method's costs lie above the optima, on `count` rows.

    `summary` is the method's. With actions, costs are expected ones. Rows with no proof count too,
    since it is on those that a method misses by most. `gap` is the most that the excess can be,
    and `gap_at_least` the least.
    """
    sample = np.sort(np.random.default_rng(0).permutation(len(denied))[:count])
    cost = _planned_cost(summary)[sample]
    if denied.problem.over_time:
        known = _bracket_over_time(denied.select(sample), summary.iloc[sample])
    else:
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


def _planned_cost(summary: pd.DataFrame) -> Floats:
    """Return the cost that a method aims to lower, or NaN where it has no plan."""
    cost = summary.get("expected_cost", summary["cost"])
    return np.where(summary["cost"].notna(), cost, np.nan)


def _bracket_over_time(query: Query, summary: pd.DataFrame) -> Bracket:
    """Let `Auto` try the applicants on whom the method has no bound of its own."""
    lower_bound = summary["lower_bound"].to_numpy(copy=True)
    best_known = _planned_cost(summary)
    untried = np.flatnonzero(np.isnan(lower_bound))
    if len(untried):
        some = query.select(untried)
        solved = Auto().fit(query.problem).answer(some).summary.iloc[some.position]
        lower_bound[untried] = solved["lower_bound"]
        best_known[untried] = _planned_cost(solved)
    return Bracket(
        lower_bound=lower_bound,
        best_known=best_known,
        counted=np.ones(len(query), bool),
        least_cost=np.zeros(len(query)),
    )


_TRAINING_ROWS = 100_000
_BINS = 10
SCORE = "(score)"


def drift(query: Query, score: Floats) -> pd.DataFrame:
    """Return the population stability index of the score and of each column, largest first."""
    problem = query.problem
    training = training_rows(problem, _TRAINING_ROWS)
    before = training.own_verdict().score
    lines = {SCORE: (stability(before[~np.isnan(before)], score, (), False), np.nan, np.nan)}
    for j, column in enumerate(problem.schema.inputs):
        if column.kind != "opaque":
            old = training.origin[:, j]
            new = query.origin[:, j]
            special = problem.spec.profiles[j].special
            index = stability(old, new, special, column.kind == "level")
            lines[str(column.name)] = (index, _missing_share(old), _missing_share(new))
    table = pd.DataFrame.from_dict(lines, "index", columns=["psi", "missing_before", "missing_now"])
    return table.rename_axis("column").sort_values("psi", ascending=False, kind="stable")


def _missing_share(cells: Floats) -> float:
    missing = np.isnan(cells)
    return np.nan if too_few(missing.sum()) else float(missing.mean())


def stability(old: Floats, new: Floats, special: tuple[float, ...], levels: bool) -> float:
    """Amounts are binned at the old deciles. Each level, code or gap has its own bin.

    Bins that only a few rows fall in are taken together.
    """
    both = np.concatenate([old, new])
    state = blank(both, special) | levels
    known = old[~state[: len(old)]]
    edges = np.empty(0)
    if len(known):
        edges = np.quantile(known, np.arange(1, _BINS) / _BINS, method="lower")
    bins = np.searchsorted(np.unique(edges), both)
    bins[state] = _BINS + np.unique(both[state], return_inverse=True)[1]
    counts = np.array(
        [np.bincount(part, minlength=bins.max() + 1) for part in np.split(bins, [len(old)])]
    )
    sparse = counts.max(axis=0) < COMMON
    counts = np.column_stack([counts[:, ~sparse], counts[:, sparse].sum(axis=1)])
    counts = np.maximum(counts[:, counts.any(axis=0)], 0.5)  # an empty bin would make it infinite
    before, after = counts / counts.sum(axis=1, keepdims=True)
    return float(np.sum((after - before) * np.log(after / before)))
