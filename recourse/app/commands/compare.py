"""`recourse compare`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import typer

import recourse

from ...errors import FileError
from ..choices import make
from ..outputs import by_suffix
from ..problem_file import Setup
from ..tables.applicants import read_all
from ..tables.blocks import Source
from ..work import unseen_notes
from .shared import opened, tell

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
    path: Path, source: Source, entrants: Entrants, most_rows: int | None, settings: dict[str, Any],
    output: Path | None, allow_pickle: bool,
) -> None:  # fmt: skip
    writer = output and by_suffix(output, _WRITERS)
    setup = opened(path, allow_pickle, [output], [source.path, *entrants.agents, *entrants.answers])
    rows = _sound_rows(setup, source).iloc[:most_rows]
    methods: dict[str, Any] = {
        str(file): recourse.load(file, setup.problem) for file in entrants.agents
    }
    methods |= {
        name: make(name) for name in map(str, entrants.methods or ["greedy", "prototype", "auto"])
    }
    for file in entrants.answers:
        if setup.keys.id is None:
            raise FileError(f"{file} is matched to the applicants by ID. Give id in {path}.")
        answers = _sound_rows(setup, Source(file, source.decimal))
        methods[str(file)] = answers = answers[answers.index.isin(rows.index)]
        if answers.empty:
            raise FileError(f"No ID in {file} is an applicant's. Has it lost leading zeros?")
        tell([f"{file} answers {answers.index.nunique():,} of the {len(rows):,} rows."])
    report = recourse.evaluate(setup.problem, methods, rows, **settings)
    typer.echo(report)
    if writer:
        getattr(report, writer)(output)
        tell([f"Wrote {output}."])


def _sound_rows(setup: Setup, source: Source) -> pd.DataFrame:
    found = read_all(source, setup.typist(source.decimal))
    tell([f"{fault} It is left out." for fault in list(found.faults.values())[:3]])
    tell(unseen_notes(found.unseen))
    return found.rows.iloc[[row for row in range(len(found.rows)) if row not in found.faults]]
