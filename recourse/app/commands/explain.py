"""`recourse explain`."""

from __future__ import annotations

import datetime
import gc
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path

from ...devices import CPU
from ...errors import FileError, needs
from ...files import check_replaceable
from ...lending.records import digest, model_fingerprint
from ...plans.method import Method, chunk_rows
from ...threads import cores, spread, using
from ..job import Blocks, Outputs, Runner, run_job
from ..model_files.loading import file_hash
from ..outputs import check_empty
from ..problem_file import Setup
from ..tables.applicants import read_applicants
from ..tables.blocks import Source, suffix_of
from ..tables.writing import Text, format_of
from ..work import Work
from .shared import fitted_method, opened, tell


@dataclass(frozen=True)
class Request:
    agent: Path | None
    method: str | None
    n_plans: int
    reasons: int | None
    freeze: list[str]
    device: str


@dataclass(frozen=True)
class Machines:
    """Where the work is done, which has no bearing on the output."""

    jobs: int | None
    scheduler: str | None


def run(
    path: Path,
    source: Source,
    request: Request,
    outputs: Outputs,
    machines: Machines,
    allow_pickle: bool,
) -> None:
    table, records = format_of(outputs.table or Path("plans.csv")), _records_format(outputs.records)
    for file in filter(None, (outputs.table, outputs.records)):
        check_replaceable(file)
    if outputs.notices is not None:
        check_empty(outputs.notices)
    setup = opened(path, allow_pickle, vars(outputs).values(), [source.path, request.agent])
    letterhead = None if outputs.notices is None else setup.letterhead()
    if letterhead is not None:
        letterhead.check(setup.problem, 1 if request.reasons is None else request.reasons)
    blocks = read_applicants(
        source, setup.typist(source.decimal), chunk_rows(request.device != CPU)
    )
    blocks = chain([next(blocks)], blocks)  # a bad header is refused before the method is fitted
    desk = setup.desk(
        fitted_method(setup, request.agent, request.method, request.device), request.reasons
    )
    work = Work(
        desk, request.n_plans, request.freeze, table, records, letterhead, setup.model_sha256
    )
    job = _identity(setup, source, request, outputs)
    gc.freeze()  # or else every full collection walks through all that the libraries hold
    with using(machines.jobs), _runner(machines, desk.method) as runner:
        try:
            tally, resumed = run_job(work, blocks, outputs, job, runner)
        finally:
            gc.unfreeze()
    remarks = [f"Went on after {resumed:,} rows from an earlier run."] * bool(
        resumed
    ) + tally.lines()
    remarks += [f"Wrote {file}." for file in (outputs.table, outputs.records) if file]
    tell(
        remarks + [f"Wrote {tally.notices:,} notices to {outputs.notices}."] * bool(outputs.notices)
    )


def _records_format(path: Path | None) -> Text | None:
    if path is not None and suffix_of(path) not in (".jsonl", ".ndjson"):
        raise FileError(f"{path} must end in .jsonl or .jsonl.gz.")
    if path is not None and path.is_file() and path.stat().st_size:
        raise FileError(f"{path} holds earlier records, which are never replaced. Name a new file.")
    return None if path is None else Text(None, path.suffix.lower() == ".gz")


def _runner(machines: Machines, method: Method) -> AbstractContextManager[Runner]:
    if machines.scheduler is None:
        return nullcontext(partial(_on_this_machine, method.shares_work(machines.jobs)))
    with needs("Dask", extra="dask"):
        from ..cluster import on_cluster
    return on_cluster(machines.scheduler)


def _on_this_machine(
    shared: bool, work: Work, blocks: Blocks
) -> Iterator[tuple[int, dict[str, bytes]]]:
    """With few blocks, the method shares out the rows of each in its turn."""
    blocks = iter(blocks)
    first = list(islice(blocks, 2 * cores()))
    shared &= len(first) == 2 * cores()
    return spread(lambda item: (item[0], work(item[1], item[0] == 0)), chain(first, blocks), shared)


def _identity(setup: Setup, source: Source, request: Request, outputs: Outputs) -> str:
    """Hash all that the output depends on, so that no block of another job is taken up."""
    named = [*setup.files, source.path, request.agent]
    files = [
        f for path in filter(None, named) for f in [path, *sorted(path.glob("**/*"))] if f.is_file()
    ]
    dated = outputs.notices and datetime.date.today()
    settings = [source, request, outputs, dated, chunk_rows(False), version("recourse-rl")]
    return digest([list(map(file_hash, files)), model_fingerprint(setup.problem), settings])[:16]
