"""`recourse audit`."""

from dataclasses import dataclass
from pathlib import Path

import typer

from ...lending.audit.audit import audit
from ...lending.audit.report import Audit
from ...progress import progress_bar
from ..output_kinds import Kind
from ..problem_file import Setup
from ..tables.applicants import read_all
from ..tables.blocks import Source
from ..tables.names import Spellings
from ..work import reading_remarks, state_remarks
from .shared import fitted_method, model_file, opened, problem_inputs, report_writer, tell

_WRITERS = {".html": "to_html", ".json": "to_json"}


@dataclass(frozen=True)
class Questions:
    by: list[str]
    outcome: str | None
    good: str | None
    second_model: str | None


def run(
    path: Path,
    source: Source,
    asked: Questions,
    agent: Path | None,
    method: str | None,
    output: Path | None,
    allow_pickle: bool,
) -> None:
    inputs = [*problem_inputs(path), source.path, agent]
    if asked.second_model:
        inputs.append(model_file(asked.second_model, Path()))
    with report_writer(output, Kind.AUDIT, _WRITERS, inputs) as write:
        report = _audit(
            opened(path, allow_pickle),
            source=source,
            asked=asked,
            agent=agent,
            method=method,
            allow_pickle=allow_pickle,
        )
        typer.echo(report)
        write(report)


def _audit(
    setup: Setup,
    source: Source,
    asked: Questions,
    agent: Path | None,
    method: str | None,
    allow_pickle: bool,
) -> Audit:
    by = asked.by or list(map(str, setup.problem.spec.protected))
    outcome = asked.outcome or setup.keys.outcome
    extra = [*by, *filter(None, [asked.outcome])]
    optional = filter(None, [outcome])
    found = read_all(source, setup.column_parser(source.decimal), extra, list(optional))
    names = Spellings(found.rows.columns)
    if outcome and not (outcome := names.find(outcome)):
        tell([f"{source.path} has no column {setup.keys.outcome!r}, so error rates are left out."])
    second = asked.second_model and setup.other_model(asked.second_model, allow_pickle)
    with progress_bar(True) as bar:
        bar.add_task(f"Auditing {len(found.rows):,} rows", total=None)
        report = audit(
            setup.problem,
            found.rows,
            by=[names.find(name) for name in by],
            method=fitted_method(setup, agent, method),
            good=asked.good,
            second_model=second,
            outcomes=outcome if outcome and found.rows[outcome].notna().any() else None,
            faults=found.faults,
        )
    tell([*state_remarks(setup.problem, found), *reading_remarks(found)])
    return report
