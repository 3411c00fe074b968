"""`recourse compare`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import typer

import recourse

from ...errors import FileError, SettingError
from ...evaluation.report import Report
from ..options import make
from ..output_kinds import Kind
from ..problem_file import Setup
from ..tables.applicants import read_all
from ..tables.blocks import Source
from ..work import reading_remarks, state_remarks
from .shared import opened, problem_inputs, report_writer, saved_agent, tell

_WRITERS = {
    ".html": "to_html",
    ".md": "to_markdown",
    ".tex": "to_latex",
    ".csv": "to_csv",
    ".json": "to_json",
}


@dataclass(frozen=True)
class Entrants:
    methods: list[Any]
    agents: list[Path]
    answers: list[Path]


def run(
    path: Path,
    source: Source,
    entrants: Entrants,
    most_rows: int | None,
    settings: dict[str, Any],
    output: Path | None,
    allow_pickle: bool,
) -> None:
    inputs = [*problem_inputs(path), source.path, *entrants.agents, *entrants.answers]
    with report_writer(output, Kind.COMPARISON, _WRITERS, inputs) as write:
        report = _compare(opened(path, allow_pickle), source, entrants, most_rows, settings)
        typer.echo(report)
        write(report)


def _compare(
    setup: Setup,
    source: Source,
    entrants: Entrants,
    most_rows: int | None,
    settings: dict[str, Any],
) -> Report:
    if entrants.answers and setup.problem.over_time:
        raise SettingError(
            "--answers holds changed rows, which do not say what actions lead to them or what to "
            "do after a setback. On a problem with actions, compare methods and agents."
        )
    rows = _readable_rows(setup, source).iloc[:most_rows]
    methods: dict[str, Any] = {str(file): saved_agent(file, setup) for file in entrants.agents}
    usual = ["greedy", "auto"] if setup.problem.over_time else ["greedy", "prototype", "auto"]
    methods |= {name: make(name) for name in map(str, entrants.methods or usual)}
    if setup.problem.over_time:  # no table of failures for a method that can never apply
        for method in methods.values():
            method.check_problem(setup.problem)
    for file in entrants.answers:
        if setup.keys.id is None:
            raise FileError(f"{file} is matched to the applicants by ID. Give id in {setup.path}.")
        answers = _readable_rows(setup, Source(file, source.decimal))
        methods[str(file)] = answers = answers[answers.index.isin(rows.index)]
        if answers.empty:
            raise FileError(f"No ID in {file} is an applicant's. Has it lost leading zeros?")
        tell([f"{file} answers {answers.index.nunique():,} of the {len(rows):,} rows."])
    return recourse.evaluate(setup.problem, methods, rows, **settings)


def _readable_rows(setup: Setup, source: Source) -> pd.DataFrame:
    found = read_all(source, setup.column_parser(source.decimal))
    tell([f"{fault} It is left out." for fault in list(found.faults.values())[:3]])
    tell([*state_remarks(setup.problem, found), *reading_remarks(found)])
    return found.rows.iloc[[row for row in range(len(found.rows)) if row not in found.faults]]
