"""How far the rows lie from the training data."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...arrays import Array
from ...problem.profile import COMMON, blank
from ...problem.query import Query, make_query
from .disclosure import too_few

_TRAINING_ROWS, _BINS = 100_000, 10
SCORE = "(score)"


def drift(query: Query, score: Array) -> pd.DataFrame:
    """Return the population stability index of the score and of each column, largest first."""
    problem = query.problem
    training, _ = make_query(problem, problem.sample(_TRAINING_ROWS))
    before = training.own_verdict().score
    lines = {SCORE: (stability(before[~np.isnan(before)], score, (), False), np.nan, np.nan)}
    for j, column in enumerate(problem.schema.inputs):
        if column.kind != "opaque":
            old, new = training.origin[:, j], query.origin[:, j]
            special = problem.definition.profiles[j].special
            index = stability(old, new, special, column.kind == "level")
            lines[str(column.name)] = (index, _missing_share(old), _missing_share(new))
    table = pd.DataFrame.from_dict(lines, "index", columns=["psi", "missing_before", "missing_now"])
    return table.rename_axis("column").sort_values("psi", ascending=False, kind="stable")


def _missing_share(cells: Array) -> float:
    missing = np.isnan(cells)
    return np.nan if too_few(missing.sum()) else float(missing.mean())


def stability(old: Array, new: Array, special: tuple[float, ...], levels: bool) -> float:
    """Amounts are binned at the old deciles. Each level, code or gap has its own bin.

    Bins that only a few rows fall in are taken together.
    """
    both = np.concatenate([old, new])
    state = blank(both, special) | levels
    known = old[~state[: len(old)]]
    edges = np.quantile(known, np.arange(1, _BINS) / _BINS, method="lower") if len(known) else []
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
