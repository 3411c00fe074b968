"""The report as plain text, Markdown, LaTeX, CSV and JSON."""

import json as json_module
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..plans.export import escape_formula, plain_value
from ..plans.view import printable
from .results import Results
from .sheets import Sheet, notes

INTERVALS = "Ranges are 95% bootstrap intervals."
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\N{EN DASH}": "--",
    "[": "{[}", "*": "{*}", **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}  # fmt: skip


def _grid(sheet: Sheet, escape: Callable[[str], str]) -> list[list[str]]:
    lines: list[list[Any]] = [sheet.header, *sheet.lines]
    return [[escape(printable(str(cell))) for cell in line] for line in lines]


def plain_text(heading: str, tables: list[Sheet], remarks: list[str]) -> str:
    parts = [printable(heading)]
    for sheet in tables:
        grid = [[sheet.title, *sheet.header[1:]], *([c.text for c in line] for line in sheet.lines)]
        widths = np.vectorize(len)(grid).max(axis=0)
        lines = (
            "  ".join(
                [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:], strict=True)]
            )
            for line in grid
        )
        parts.append("\n".join(map(printable, lines)))
    return "\n\n".join([*parts, "\n".join(map(printable, remarks))]).rstrip()


def markdown(report: Results, tables: list[Sheet]) -> str:
    def escape(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(words))

    parts = [f"{escape(report.heading)} {INTERVALS}"]
    for sheet in tables:
        header, *lines = _grid(sheet, escape)
        rule = ["---", *["---:"] * (len(header) - 1)]
        table = "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *lines))
        parts += [f"### {sheet.title}", table]
    parts.append("\n".join(f"- {escape(note)}" for note in notes(report)))
    return "\n\n".join(parts).rstrip() + "\n"


def latex(report: Results, tables: list[Sheet]) -> str:
    def escape(words: str) -> str:
        return words.translate(str.maketrans(_LATEX))

    parts = [f"% {printable(line)}" for line in (report.heading, INTERVALS, *notes(report))]
    for sheet in tables:
        header, *lines = (" & ".join(line) + r" \\" for line in _grid(sheet, escape))
        parts += ["", f"% {sheet.title}", rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}"]
        parts += [r"\toprule", header, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(parts) + "\n"


def _flat(report: Results) -> pd.DataFrame:
    columns = {}
    for name, figures in report.table.items():
        columns[name] = figures
        if name in report.intervals:
            columns |= {f"{name}_{end}": ends for end, ends in report.intervals[name].items()}
    return pd.DataFrame(columns).reset_index()


def csv(report: Results) -> str:
    return str(_flat(report).map(escape_formula).rename(columns=escape_formula).to_csv(index=False))


def json(report: Results) -> str:
    tables = {
        "table": _flat(report),
        "pairwise": report.pairwise.reset_index(),
        "violations": report.violations.reset_index(),
        "passes": report.passes.stack()
        .rename_axis(["method", "found_by"])
        .reset_index(name="share"),
        "samples": report.samples,
        "rows": report.rows.assign(id=report.rows.index.to_flat_index()),
    }
    content = {"heading": report.heading, "notes": report.notes}
    content |= {name: records(table) for name, table in tables.items()}
    return json_module.dumps(content, allow_nan=False, ensure_ascii=False)


def records(table: pd.DataFrame) -> Any:
    columns = [
        [x if np.isfinite(x) else None for x in cells.tolist()]
        if cells.dtype.kind == "f"
        else list(map(plain_value, cells.tolist()))
        for _, cells in table.items()
    ]
    return [dict(zip(table.columns, line, strict=True)) for line in zip(*columns, strict=True)]
