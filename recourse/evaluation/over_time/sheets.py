"""What each figure of a comparison of policies means, and its tables as written cells."""

from __future__ import annotations

import math

from ..columns import ReportColumn, percent, written
from ..results import Results
from ..sheets import Sheet, SheetCell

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
    groups = dict.fromkeys(COLUMNS[name].group for name in names)
    found = [_group(report, g, [n for n in names if COLUMNS[n].group == g]) for g in groups]
    if len(table) > 1:
        found.insert(-1 if _WORK in groups else len(found), _pairs(report))
    if report.violations.to_numpy().any():
        found.append(_violations(report))
    return found


def _written(value: float, name: str) -> str:
    if name == "gap_rows" and not math.isnan(value):
        return f"{value:,.0f}"
    if name != "gap" and name in COLUMNS and COLUMNS[name].share:
        return percent(value)
    return written(value, "gap" if name == "gap" else "")


def _cell(value: float, low: float, high: float, *, name: str = "") -> SheetCell:
    ends = _written(low, name), _written(high, name)
    return SheetCell(_written(value, name), "" if ends[0] == ends[1] else " to ".join(ends))


def _group(report: Results, title: str, names: list[str]) -> Sheet:
    def cell(method: str, name: str) -> SheetCell:
        return _cell(report.table.loc[method, name], *report.intervals[name].loc[method], name=name)

    methods = report.table[names].dropna(how="all").index
    lines = [[SheetCell(method), *(cell(method, name) for name in names)] for method in methods]
    meanings = {COLUMNS[name].title: COLUMNS[name].meaning for name in names}
    return Sheet(title, ["Method", *meanings], lines, meanings)


def _pairs(report: Results) -> Sheet:
    def cell(method: str, other: str) -> SheetCell:
        if method == other:
            return SheetCell("")
        return _cell(*report.pairwise.loc[(method, other), ["cost_ratio", "low", "high"]])

    names = list(report.table.index)
    lines = [[SheetCell(method), *(cell(method, other) for other in names)] for method in names]
    meaning = "The line's expected cost over the column's, on all rows"
    return Sheet("Cost, pair by pair", ["Method", *names], lines, {"Each cell": meaning})


def _violations(report: Results) -> Sheet:
    counts = report.violations.loc[report.violations.any(axis=1), report.violations.any()]
    lines = [
        [SheetCell(name), *(SheetCell(f"{n:,}") for n in line)] for name, line in counts.iterrows()
    ]
    return Sheet("Illegal choices", ["Method", *counts.columns], lines)
