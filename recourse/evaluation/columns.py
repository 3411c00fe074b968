"""What each figure of the report means, and how it is written."""

import math
from typing import NamedTuple


class ReportColumn(NamedTuple):
    title: str
    meaning: str
    group: str
    share: bool = False  # written as a percentage


COLUMNS = {
    "validity": ReportColumn(
        "Validity",
        "Rows whose answer is on target and breaks no limit, of all that need a plan",
        "Plans",
        True,
    ),
    "own_validity": ReportColumn(
        "By itself",
        "Rows that the method's own pass solves, with no fallback; for a policy, with no search",
        "Plans",
        True,
    ),
    "proximity": ReportColumn("Proximity", "Mean cost of the valid answers", "Plans"),
    "sparsity": ReportColumn("Sparsity", "Mean number of features that they change", "Plans"),
    "answered": ReportColumn("Answered", "Rows with any answer", "Plans", True),
    "violations": ReportColumn(
        "Violations", "Rows whose answer breaks a limit or a rule", "Plans", True
    ),
    "gap_at_least": ReportColumn(
        "At least", "Mean cost above the cheapest answers known", "Gap to the optimum", True
    ),
    "gap": ReportColumn(
        "At most", "Mean cost above the proved lower bounds", "Gap to the optimum", True
    ),
    "gap_proved": ReportColumn(
        "Proved",
        "Of the solved rows measured, those on which the two meet",
        "Gap to the optimum",
        True,
    ),
    "rows_per_second": ReportColumn("Rows a second", "In one batch", "Latency"),
    "single_ms": ReportColumn("One row, ms", "Median time of a one-row call", "Latency"),
    "single_p99_ms": ReportColumn("99th pct., ms", "Its 99th percentile", "Latency"),
    "fit_seconds": ReportColumn("Fit, s", "Fitting, and a first call", "Latency"),
    "payback_rows": ReportColumn(
        "Pays back at",
        "Rows from which fitting and answering take less time than the baseline",
        "Latency",
    ),
    "model_calls": ReportColumn("Model calls", "Calls of the real model, for the batch", "Work"),
    "model_rows": ReportColumn(
        "Rows on model", "Rows scored on the real model, for each applicant", "Work"
    ),
    "copy_rows": ReportColumn(
        "Rows on copy", "Rows scored on the exact copy, for each applicant", "Work"
    ),
    "discarded": ReportColumn(
        "Discarded", "Proposals that the library's final check threw out", "Work"
    ),
    "neighbour_distance": ReportColumn(
        "Neighbours", "Mean distance to the 5 nearest approved rows", "Plausibility"
    ),
    "lof": ReportColumn(
        "LOF", "Local outlier factor among approved rows; about 1 is typical", "Plausibility"
    ),
    "im1": ReportColumn(
        "IM1",
        "Error of the approved rows' autoencoder over that of the denied rows'",
        "Plausibility",
    ),
    "im2": ReportColumn(
        "IM2",
        "How far the approved rows' autoencoder departs from that of all rows",
        "Plausibility",
    ),
    "plans": ReportColumn(
        "Plans", "Distinct valid plans for a row that has any", "Diversity and robustness"
    ),
    "diversity": ReportColumn(
        "Diversity",
        "Mean Jaccard distance between their sets of features",
        "Diversity and robustness",
    ),
    "noise_validity": ReportColumn(
        "With noise",
        "Valid answers still approved when amounts are missed a little",
        "Diversity and robustness",
        True,
    ),
    "retrained_validity": ReportColumn(
        "Retrained",
        "Valid answers that the retrained model approves",
        "Diversity and robustness",
        True,
    ),
}


def column(name: str) -> ReportColumn:
    return COLUMNS.get(name) or ReportColumn(
        name, "Its mean over the valid answers", "Your metrics"
    )


def written(value: float, name: str = "") -> str:
    if math.isnan(value):
        return "\N{EN DASH}"
    if math.isinf(value):
        return "never" if name == "payback_rows" else f"{value}"
    if column(name).share:
        is_gap = name in ("gap", "gap_at_least")
        return f"{round(value, 3) + 0.0:.1%}" if is_gap else percent(value)
    counted = name in ("model_calls", "discarded", "payback_rows") and value % 1 == 0
    return f"{value:,.0f}" if counted or abs(value) >= 99.95 else f"{value:#.3g}"


def percent(share: float) -> str:
    """No share is rounded to all or none."""
    kept = min(max(share, 0.001), 0.999) if 0 < share < 1 else share
    return written(share) if math.isnan(share) else f"{kept:.1%}"
