"""From judged runs to the report's tables."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Ints
from ..problem.query import Query
from .bootstrap import Bootstrap, Estimate, statistic
from .optimum import Bracket
from .referee import VIOLATIONS, Assessment
from .runs import Run

Columns = dict[str, NDArray[Any]]  # each is (runs, applicants)

# The columns of `Report.rows` that are not metrics.
_OWN = {
    "answered", "approved", "valid", "own_valid", "found_by", "violation", "cost", "changes",
    "score", "optimum", "lower_bound", "best_known",
}  # fmt: skip
RESERVED = {*_OWN, "method", "seed", "row", "status", "message"}


def firsts(judged: Assessment) -> Assessment:
    """Keep each applicant's first answer."""
    return judged[np.diff(judged.row, prepend=-1) > 0]


def by_applicant(row: Ints, values: NDArray[Any], count: int, rest: Any = np.nan) -> NDArray[Any]:
    table = np.full(count, rest)
    table[row] = values
    return table


def own_columns(run: Run, count: int) -> dict[str, NDArray[Any]]:
    first = firsts(run.judged)
    valid = by_applicant(first.row, first.valid, count, False)
    numbers = {"cost": first.cost, "changes": first.changes, "score": first.score}
    kinds = first.broken @ (1 << np.arange(len(VIOLATIONS)))
    return {
        "answered": np.isin(np.arange(count), first.row),
        "approved": by_applicant(first.row, first.approved, count, False),
        "valid": valid,
        "own_valid": run.credit.own * valid,
        "found_by": run.credit.found_by,
        "violation": by_applicant(first.row, kinds, count, 0),  # a bit for each kind
        **{name: by_applicant(first.row, values, count) for name, values in numbers.items()},
    }


def rows_table(
    query: Query, runs: Mapping[str, list[Run]], columns: Mapping[str, Columns]
) -> pd.DataFrame:
    labels = query.source.index[query.position]
    parts = [
        pd.DataFrame(
            {"method": name, "seed": run.seed, "row": query.position}
            | {column: table[i] for column, table in columns[name].items()},
            labels,
        )
        for name, own in runs.items()
        for i, run in enumerate(own)
    ]
    table = pd.concat(parts)
    kinds, place = np.unique(table["violation"], return_inverse=True)
    words = [", ".join(v for i, v in enumerate(VIOLATIONS) if bits >> i & 1) for bits in kinds]
    table["violation"] = np.array(words, object)[place]
    return table


def quality(bootstrap: Bootstrap, columns: Columns, known: Bracket | None) -> dict[str, Estimate]:
    valid = columns["valid"]
    cost = np.where(valid, columns["cost"], np.nan)
    own_valid = columns["own_valid"]
    if not np.isnan(own_valid).all():  # a run that failed solves nothing, as for `validity`
        own_valid = np.where(valid, own_valid, 0)
    figures = {
        "validity": bootstrap.share(valid),
        "own_validity": bootstrap.share(own_valid),
        "proximity": bootstrap.mean(cost),
        "sparsity": bootstrap.mean(np.where(valid, columns["changes"], np.nan)),
        "answered": bootstrap.share(columns["answered"]),
        "violations": bootstrap.share(columns["violation"] > 0),
    }
    if known is not None:
        figures |= known.gaps(bootstrap, cost)
    return figures | {name: bootstrap.mean(t) for name, t in columns.items() if name not in _OWN}


def work(runs: list[Run], applicants: int) -> dict[str, Estimate]:
    """Figures of time and of calls. If a run overran there are none: the rest were quicker."""
    overran = any(run.status == "overran" for run in runs)
    done = [] if overran else [run for run in runs if run.status == "ok"]
    seconds, shortest, longest = statistic([run.batch_seconds for run in done])
    singles = [1e3 * seconds for run in done for seconds in run.single_seconds]
    tallies = [run.tally for run in done if run.tally is not None]
    return {
        "rows_per_second": (applicants / seconds, applicants / longest, applicants / shortest),
        "single_ms": statistic(singles, 0.5),
        "single_p99_ms": statistic(singles, 0.99),
        "fit_seconds": statistic([run.fit_seconds for run in done]),
        "model_calls": statistic([tally.model_calls for tally in tallies]),
        "model_rows": statistic([tally.model_rows / applicants for tally in tallies]),
        "copy_rows": statistic([tally.copy_rows / applicants for tally in tallies]),
        "discarded": statistic([tally.discarded for tally in tallies]),
    }


def payback(table: pd.DataFrame, method: str, other: str) -> float:
    """The rows from which `method` has taken no more time in all than `other`; inf if never."""
    fit = table["fit_seconds"]
    speed = table["rows_per_second"]
    extra = fit[method] - fit[other]
    saved = 1 / speed[other] - 1 / speed[method]
    if np.isnan(extra + saved) or method == other:
        return np.nan
    return float(np.ceil(max(extra, 0) / saved)) if saved > 0 else np.inf


def pairwise(
    bootstrap: Bootstrap, columns: Mapping[str, Columns], table: pd.DataFrame
) -> pd.DataFrame:
    """Compare costs on the rows that both methods solved, so that skipping hard rows cannot win."""
    lines = []
    for method, other in permutations(columns, 2):
        both = columns[method]["valid"] & columns[other]["valid"]
        ours, theirs = (np.where(both, columns[name]["cost"], 0.0) for name in (method, other))
        counts = (both, ours < theirs - 1e-9, ours > theirs + 1e-9)
        shared, cheaper, dearer = (flags.sum() / len(flags) for flags in counts)
        ratio = bootstrap.ratio(ours, theirs)
        lines.append(
            (method, other, shared, *ratio, cheaper, dearer, payback(table, method, other))
        )
    names = [
        "method",
        "versus",
        "rows",
        "cost_ratio",
        "low",
        "high",
        "cheaper",
        "dearer",
        "payback_rows",
    ]
    return pd.DataFrame(lines, columns=names).set_index(names[:2])


def passes(columns: Mapping[str, Columns]) -> pd.DataFrame:
    """For each method that names its passes, the share of rows with a valid answer from each."""
    shares = {}
    for name, own in columns.items():
        found_by = pd.Series(own["found_by"][own["valid"] & (own["found_by"] != "")])
        if len(found_by):
            shares[name] = found_by.value_counts() / own["valid"].size
    table = pd.DataFrame.from_dict(shares, "index", float)
    return table.reindex(list(shares)).fillna(0).rename_axis("method")


def violations(columns: Mapping[str, Columns]) -> pd.DataFrame:
    counts = {
        name: [np.sum(own["violation"] >> i & 1) for i in range(len(VIOLATIONS))]
        for name, own in columns.items()
    }
    return pd.DataFrame(counts, VIOLATIONS).T.rename_axis("method")
