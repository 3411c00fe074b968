"""The report's tables as written cells, for every format that people read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .columns import column, percent, written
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
    groups = dict.fromkeys(column(name).group for name in figures)
    found = [_group(report, g, [n for n in figures if column(n).group == g]) for g in groups]
    found[1:1] = [_pairs(report)] if report.table["proximity"].count() > 1 else []
    found[1:1] = [_passes(report)] if len(report.passes) else []
    return found + ([_violations(report)] if report.violations.to_numpy().any() else [])


def notes(report: Results) -> list[str]:
    troubled = report.table[report.table["message"] != ""]
    return [
        f"{name}{'' if line['status'] == 'ok' else ' ' + line['status']}: {line['message']}"
        for name, line in troubled.iterrows()
    ] + report.notes


def _cell(value: float, low: float, high: float, name: str = "") -> SheetCell:
    ends = written(low, name), written(high, name)
    return SheetCell(written(value, name), "" if ends[0] == ends[1] else " to ".join(ends))


def _group(report: Results, title: str, names: list[str]) -> Sheet:
    def cell(method: str, name: str) -> SheetCell:
        ends = report.intervals[name].loc[method] if name in report.intervals else [np.nan] * 2
        low, high = ends
        return _cell(report.table.loc[method, name], low, high, name)

    methods = report.table[names].dropna(how="all").index
    lines = [[SheetCell(m), *(cell(m, name) for name in names)] for m in methods]
    meanings = {column(name).title: column(name).meaning for name in names}
    return Sheet(title, ["Method", *(column(name).title for name in names)], lines, meanings)


def _pairs(report: Results) -> Sheet:
    def cell(method: str, other: str) -> SheetCell:
        if method == other:
            return SheetCell("")
        return _cell(*report.pairwise.loc[(method, other), ["cost_ratio", "low", "high"]])

    names = list(report.table["proximity"].dropna().index)
    lines = [[SheetCell(method), *(cell(method, other) for other in names)] for method in names]
    meaning = "The line's mean cost over the column's, on the rows that both solved"
    return Sheet("Cost, pair by pair", ["Method", *names], lines, {"Each cell": meaning})


def _passes(report: Results) -> Sheet:
    lines = [
        [SheetCell(method if i == 0 else ""), SheetCell(str(name)), SheetCell(percent(share))]
        for method, shares in report.passes.iterrows()
        for i, (name, share) in enumerate(shares[shares > 0].sort_values(ascending=False).items())
    ]
    meaning = "Those whose valid answer the pass found, of all that need a plan"
    return Sheet("Who found the plans", ["Method", "Found by", "Rows"], lines, {"Rows": meaning})


def _violations(report: Results) -> Sheet:
    counts = report.violations.loc[report.violations.any(axis=1), report.violations.any()]
    lines = [
        [SheetCell(name), *(SheetCell(f"{n:,}") for n in line)] for name, line in counts.iterrows()
    ]
    return Sheet("Answers that break each limit", ["Method", *counts.columns], lines)
