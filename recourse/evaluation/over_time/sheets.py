"""What each figure of a comparison of policies means, and its tables as written cells."""

import math

from ..columns import ReportColumn, percent, written
from ..results import Results
from ..sheets import Sheet, figure_sheets, pair_sheet, violation_sheets

_OUTCOMES = "Outcomes"
_GAP = "Gap to the optimum"
_WORK = "Latency and work"

COLUMNS = {
    "chance": ReportColumn("Chance", "Mean probability of approval", _OUTCOMES, share=True),
    "chance_error": ReportColumn(
        "Its error", "The most standard error that sampling adds to it", _OUTCOMES, share=True
    ),
    "expected_cost": ReportColumn(
        "Expected cost", "Mean cost of the actions, and of failure where it ends so", _OUTCOMES
    ),
    "worst_tenth": ReportColumn(
        "Worst tenth", "The same, over each row's dearest tenth of outcomes", _OUTCOMES
    ),
    "spent": ReportColumn("Spent", "Mean cost of the actions alone", _OUTCOMES),
    "months": ReportColumn("Months", "Mean time until approval or giving up", _OUTCOMES),
    "violations": ReportColumn(
        "Violations",
        "Rows with an illegal choice, which counts as giving up",
        _OUTCOMES,
        share=True,
    ),
    "gap": ReportColumn("Gap", "Mean expected cost above the least possible", _GAP, share=True),
    "gap_rows": ReportColumn("Rows", "Those whose optimum is proved, on which it is taken", _GAP),
    "decision_ms": ReportColumn("ms a decision", "For the first decisions, in a batch", _WORK),
    "single_ms": ReportColumn("One row, ms", "Median time of one first decision", _WORK),
    "fit_seconds": ReportColumn("Fit, s", "Fitting, and a first call", _WORK),
    "model_rows": ReportColumn(
        "Rows on model", "Rows scored on the real model, for a first decision", _WORK
    ),
    "copy_rows": ReportColumn(
        "Rows on copy", "Rows scored on the exact copy, for a first decision", _WORK
    ),
}


def sheets(report: Results) -> list[Sheet]:
    table = report.table
    names = [name for name in COLUMNS if name in table and table[name].notna().any()]
    if not table["chance_error"].any():
        names.remove("chance_error")
    if "gap" not in names and "gap_rows" in names:
        names.remove("gap_rows")
    found = figure_sheets(report, {name: COLUMNS[name] for name in names}, _written)
    if len(table) > 1:
        meaning = "The line's expected cost over the column's, on all rows"
        found.append(pair_sheet(report, list(table.index), meaning))
    return found + violation_sheets(report, "Illegal choices")


def _written(value: float, name: str) -> str:
    if name == "gap":
        return written(value, name)
    if name == "gap_rows" and not math.isnan(value):
        return f"{value:,.0f}"
    return percent(value) if COLUMNS[name].share else written(value)
