"""`recourse explain`."""

import datetime
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path

from ...errors import FileError, needs
from ...lending.records import digest
from ...plans.method import Method
from ...problem.fingerprint import Fingerprint, synthetic_cases
from ...threads import cores, parallel_map, using
from ..job import Blocks, Outputs, Runner, run_job
from ..model_files.loading import file_hash
from ..outputs import claimed
from ..problem_file import Setup
from ..tables.applicants import read_applicants
from ..tables.blocks import Source, files_of, suffix_of
from ..tables.writing import TextFormat, format_of
from ..work import BlockProcessor, RunSummary, state_remarks
from .shared import fitted_method, opened, problem_inputs, tell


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
    table_format = format_of(outputs.table.path if outputs.table else Path("plans.csv"))
    records_format = _records_format(outputs.records.path) if outputs.records else None
    inputs = [*problem_inputs(path), source.path, request.agent]
    with claimed(outputs.on_disk(), inputs):
        setup = opened(path, allow_pickle)
        letterhead = None if outputs.notices is None else setup.letterhead()
        if letterhead is not None:
            letterhead.check(setup.problem, 1 if request.reasons is None else request.reasons)
        block_size = Method.chunk_rows
        blocks = read_applicants(source, setup.column_parser(source.decimal), block_size)
        first = next(blocks)  # a bad header is refused before the method is fitted
        tell(state_remarks(setup.problem, first))
        method = fitted_method(setup, request.agent, request.method, request.device)
        work = BlockProcessor(
            desk=setup.desk(method, request.reasons),
            n_plans=request.n_plans,
            freeze=request.freeze,
            table=table_format,
            records=records_format,
            letterhead=letterhead,
            model_sha256=setup.model_sha256,
        )
        job = _identity(setup, inputs, source, request, outputs)
        with using(machines.jobs), _runner(machines, method) as runner:
            tally, resumed = run_job(work, chain([first], blocks), outputs, job, runner)
    _report(tally, resumed, outputs)


def _report(tally: RunSummary, resumed: int, outputs: Outputs) -> None:
    if resumed:
        tell([f"Went on after {resumed:,} rows from an earlier run."])
    tell(tally.lines())
    tell(f"Wrote {output.path}." for output in (outputs.table, outputs.records) if output)
    if outputs.notices is not None:
        tell([f"Wrote {tally.notices:,} notices to {outputs.notices.path}."])


def _records_format(path: Path) -> TextFormat:
    if suffix_of(path) not in (".jsonl", ".ndjson"):
        raise FileError(f"{path} must end in .jsonl or .jsonl.gz.")
    return TextFormat(delimiter=None, zipped=path.suffix.lower() == ".gz")


def _runner(machines: Machines, method: Method) -> AbstractContextManager[Runner]:
    if machines.scheduler is None:
        return nullcontext(partial(_on_this_machine, method.shares_work(machines.jobs)))
    with needs("Dask", extra="dask"):
        from ..cluster import on_cluster
    return on_cluster(machines.scheduler)


def _on_this_machine(
    shared: bool, work: BlockProcessor, blocks: Blocks
) -> Iterator[tuple[int, dict[str, bytes]]]:
    """With few blocks, the method shares out the rows of each in its turn."""
    blocks = iter(blocks)
    first = list(islice(blocks, 2 * cores()))
    shared &= len(first) == 2 * cores()
    return parallel_map(
        lambda item: (item[0], work(item[1], item[0] == 0)), chain(first, blocks), shared
    )


def _identity(
    setup: Setup, inputs: list[Path | None], source: Source, request: Request, outputs: Outputs
) -> str:
    """Hash all that the output depends on, so that no block of another job is taken up."""
    files = [file for path in inputs if path is not None for file in files_of(path)]
    dated = outputs.notices and datetime.date.today()
    settings = [source, request, outputs, dated, Method.chunk_rows, version("recourse-rl")]
    # The files do not hold all of a model that is code, or a pickle that calls some.
    problem = setup.problem
    model = Fingerprint.of(problem.gate, synthetic_cases(problem.spec), copy=problem.copy)
    return digest([list(map(file_hash, files)), model.structure, model.sums(), settings])[:16]
