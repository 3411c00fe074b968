"""The report's tables as written cells, for every format that people read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .columns import ReportColumn, column, percent, written
from .results import Results


class SheetCell(NamedTuple):
    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


@dataclass
class Sheet:
    """The first cell of a line names it."""

    title: str
    header: list[str]
    lines: list[list[SheetCell]]
    meanings: dict[str, str] = field(default_factory=dict)


def sheets(report: Results) -> list[Sheet]:
    figures = report.table.drop(columns=["status", "message"]).dropna(axis=1, how="all")
    found = figure_sheets(report, {name: column(name) for name in figures})
    solvers = list(report.table["proximity"].dropna().index)
    meaning = "The line's mean cost over the column's, on the rows that both solved"
    found[1:1] = [pair_sheet(report, solvers, meaning)] if len(solvers) > 1 else []
    found[1:1] = [_passes(report)] if len(report.passes) else []
    return found + violation_sheets(report, "Answers that break each limit")


def notes(report: Results) -> list[str]:
    troubled = report.table[report.table["message"] != ""]
    return [
        f"{name}{'' if line['status'] == 'ok' else ' ' + line['status']}: {line['message']}"
        for name, line in troubled.iterrows()
    ] + report.notes


def _cell(value: float, low: float, high: float, write: Callable[[float], str]) -> SheetCell:
    ends = write(low), write(high)
    return SheetCell(write(value), "" if ends[0] == ends[1] else " to ".join(ends))


def figure_sheets(
    report: Results,
    columns: dict[str, ReportColumn],
    write: Callable[[float, str], str] = written,
) -> list[Sheet]:
    """Make a sheet for each group of some `columns`. `write` takes a figure and its name."""

    def cell(method: str, name: str) -> SheetCell:
        ends = report.intervals[name].loc[method] if name in report.intervals else [np.nan] * 2
        low, high = ends
        return _cell(report.table.loc[method, name], low, high, lambda value: write(value, name))

    found = []
    for group in dict.fromkeys(own.group for own in columns.values()):
        names = [name for name, own in columns.items() if own.group == group]
        methods = report.table[names].dropna(how="all").index
        lines = [[SheetCell(m), *(cell(m, name) for name in names)] for m in methods]
        header = ["Method", *(columns[name].title for name in names)]
        meanings = {columns[name].title: columns[name].meaning for name in names}
        found.append(Sheet(group, header, lines, meanings))
    return found


def pair_sheet(report: Results, names: list[str], meaning: str) -> Sheet:
    def cell(method: str, other: str) -> SheetCell:
        if method == other:
            return SheetCell("")
        ratio, low, high = report.pairwise.loc[(method, other), ["cost_ratio", "low", "high"]]
        return _cell(ratio, low, high, written)

    lines = [[SheetCell(method), *(cell(method, other) for other in names)] for method in names]
    return Sheet("Cost, pair by pair", ["Method", *names], lines, {"Each cell": meaning})


def _passes(report: Results) -> Sheet:
    lines = [
        [SheetCell(method if i == 0 else ""), SheetCell(str(name)), SheetCell(percent(share))]
        for method, shares in report.passes.iterrows()
        for i, (name, share) in enumerate(shares[shares > 0].sort_values(ascending=False).items())
    ]
    meaning = "Those whose valid answer the pass found, of all that need a plan"
    return Sheet("Who found the plans", ["Method", "Found by", "Rows"], lines, {"Rows": meaning})


def violation_sheets(report: Results, title: str) -> list[Sheet]:
    """Return a sheet of the counts, unless all are 0."""
    counts = report.violations.loc[report.violations.any(axis=1), report.violations.any()]
    lines = [
        [SheetCell(name), *(SheetCell(f"{n:,}") for n in line)] for name, line in counts.iterrows()
    ]
    return [Sheet(title, ["Method", *counts.columns], lines)] if lines else []
