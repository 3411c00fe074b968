"""`recourse act`."""

import re
import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import FileError, SettingError, suggest
from ...files import atomic_write
from ...lending.next_steps import check_over_time
from ..output_kinds import Kind
from ..outputs import Output, claimed, publish
from ..problem_file import Setup
from ..tables.applicants import Applicants, read_all
from ..tables.blocks import Source
from ..tables.names import Spellings, is_blank, key
from ..tables.writing import format_of
from ..work import RunSummary, state_remarks
from .shared import fitted_method, opened, problem_inputs, tell

_COUNT_HEADER = re.compile(
    r"\s*taken[\s_.-]*(?P<colon>:?)(?P<action>.*)", re.IGNORECASE | re.DOTALL
)
_MOST_COUNT = 10_000


@dataclass(frozen=True)
class History:
    """What the command line says of the way so far."""

    taken: list[str]
    original: Path | None
    freeze: list[str]


def run(
    path: Path,
    source: Source,
    history: History,
    agent: Path | None,
    method: str | None,
    output: Path | None,
    allow_pickle: bool,
) -> None:
    table_format = format_of(output or Path("steps.csv"))
    outputs = [Output(output, Kind.NEXT_STEPS)] if output else []
    with claimed(outputs, [*problem_inputs(path), source.path, history.original, agent]):
        setup = opened(path, allow_pickle)
        check_over_time(setup.problem)
        found = read_all(source, setup.column_parser(source.decimal))
        tell(state_remarks(setup.problem, found))
        taken = _counts(setup, source, found, history.taken)
        original = history.original and _original(setup, replace(source, path=history.original))
        desk = setup.desk(fitted_method(setup, agent, method), top=0)
        table = desk.act(
            found.rows, taken, original=original, freeze=history.freeze, faults=found.faults
        )
        table["message"] = [
            f"{message} {found.notes.get(row, '')}".strip()
            for row, message in enumerate(table["message"])
        ]
        label = "id" if table.index.name in table.columns else table.index.name
        parts = [table_format.part(table.rename_axis(label).reset_index(), first=True)]
        if outputs:
            with atomic_write(outputs[0].draft) as file:
                table_format.join(parts, file)
            publish(outputs)
        else:
            table_format.join(parts, sys.stdout.buffer)
            sys.stdout.buffer.flush()
    tell(RunSummary.of(table).lines())
    tell(f"Wrote {own.path}." for own in outputs)


def _counts(setup: Setup, source: Source, found: Applicants, for_all: list[str]) -> pd.DataFrame:
    """Add up the file's counts and the command line's. A bad count makes its row invalid."""
    names = setup.problem.dynamics.names
    known = Spellings(names)
    counts = pd.DataFrame(0, found.rows.index, names)
    for name, count in Counter(for_all).items():
        if known.find(name) is None:
            raise SettingError(f"--taken: there is no action {name!r}. {suggest(name, names)}")
        counts[known.find(name)] += count
    columns = _count_columns(setup, found, known)
    for column, name in columns.items():
        if known.find(name) is None:
            raise FileError(
                f"{source.path}: the column {column!r} counts no action. {suggest(name, names)}"
            )
        cells = ["0" if is_blank(cell) else key(cell) for cell in found.rows[column]]
        is_count = np.array([c.isdecimal() and int(c) <= _MOST_COUNT for c in cells], bool)
        for row in np.flatnonzero(~is_count).tolist():
            found.faults.setdefault(row, f"{column} is {cells[row]!r}, which is not a count.")
        counts[known.find(name)] += np.where(is_count, cells, "0").astype(int)
    if not (for_all or columns):
        tell([f"No action counts as tried. Give --taken, or columns like 'taken: {names[-1]}'."])
    return counts


def _count_columns(setup: Setup, found: Applicants, known: Spellings) -> dict[str, str]:
    """Find columns such as "taken: save". One with no colon counts only if it names an action."""
    spare = [column for column in found.rows if column not in setup.problem.schema.position]
    headers = {column: _COUNT_HEADER.fullmatch(str(column)) for column in spare}
    return {
        column: header["action"].strip()
        for column, header in headers.items()
        if header and (header["colon"] or known.find(header["action"]) is not None)
    }


def _original(setup: Setup, source: Source) -> pd.DataFrame:
    found = read_all(source, setup.column_parser(source.decimal))
    if found.faults:
        raise FileError(f"{source.path}: {found.faults[min(found.faults)]} Mend or delete it.")
    return found.rows
