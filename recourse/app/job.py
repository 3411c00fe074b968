"""`recourse explain`: stream a file through the work, and write all outputs or none."""

import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..errors import FileError, ModelError
from ..files import PRIVATE_FOLDER, atomic_write, new_file, writing
from ..progress import progress_bar
from .checkpoint import DONE, Checkpoint, checkpoint
from .outputs import Output, publish
from .tables.applicants import Applicants
from .work import BlockProcessor, RunSummary

Blocks = Iterable[tuple[int, Applicants]]
Runner = Callable[[BlockProcessor, Blocks], Iterator[tuple[int, dict[str, bytes]]]]


@dataclass(frozen=True)
class Outputs:
    table: Output | None  # None is standard output
    records: Output | None
    notices: Output | None

    def on_disk(self) -> list[Output]:
        """List them in the order of publishing, so that no notice is out before its record."""
        return [output for output in (self.table, self.records, self.notices) if output]


def run_job(
    work: BlockProcessor, blocks: Iterable[Applicants], outputs: Outputs, job: str, runner: Runner
) -> tuple[RunSummary, int]:
    """Return the tally, and how many rows an earlier run of the same `job` had done.

    The caller must have claimed the outputs.
    """
    with ExitStack() as stack:
        if on_disk := outputs.on_disk():
            workspace = on_disk[0].workspace
        else:
            workspace = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kept = stack.enter_context(checkpoint(workspace, job))
        try:
            sizes, resumed = _work_through(work, _read(blocks, kept), kept, runner)
        except ModelError as error:
            if not on_disk:
                raise
            raise ModelError(
                f"{str(error).removesuffix('.')}. Finished rows are kept: once the model works, "
                "the same command goes on from there."
            ) from error
        tally = RunSummary()
        for part in kept.parts(DONE, len(sizes)):
            tally.add(RunSummary(**json.loads(part)))
        _write(work, outputs, kept, len(sizes))
    return tally, resumed


def _read(blocks: Iterable[Applicants], kept: Checkpoint) -> Iterator[Applicants]:
    """A file that is refused must be mended, which makes another job of it."""
    try:
        yield from blocks
    except FileError as error:
        if not isinstance(error.__cause__, OSError):  # a disk that failed may come back
            kept.discard()
        raise


def _work_through(
    work: BlockProcessor, blocks: Iterable[Applicants], kept: Checkpoint, runner: Runner
) -> tuple[list[int], int]:
    sizes: list[int] = []
    resumed = 0
    done = 0

    def wanting() -> Blocks:
        nonlocal resumed
        for number, block in enumerate(blocks):
            sizes.append(len(block.rows))
            if kept.has(number):
                resumed += len(block.rows)
            else:
                yield number, block

    with progress_bar(True) as bar:
        task = bar.add_task("Explaining", total=None)
        for number, parts in runner(work, wanting()):
            kept.keep(number, parts)
            done += sizes[number]
            bar.update(task, description=f"Explained {resumed + done:,} rows")
    return sizes, resumed


def _write(work: BlockProcessor, outputs: Outputs, kept: Checkpoint, count: int) -> None:
    """Nothing takes its place until all is written."""
    if outputs.records is not None:
        with atomic_write(outputs.records.draft) as file:
            file.writelines(kept.parts("records", count))
    if outputs.notices is not None:
        with writing(outputs.notices.path):
            _write_notices(kept.parts("notices", count), outputs.notices.draft)
    if outputs.table is None:
        work.table.join(kept.parts("table", count), sys.stdout.buffer)
        sys.stdout.buffer.flush()
    else:
        with _temporary_files_in(outputs.table.drafts), atomic_write(outputs.table.draft) as file:
            work.table.join(kept.parts("table", count), file)
    publish(outputs.on_disk())


@contextmanager
def _temporary_files_in(folder: Path) -> Iterator[None]:
    """openpyxl spools a sheet to a temporary file, which a kill must not leave lying about."""
    usual = tempfile.tempdir
    tempfile.tempdir = str(folder)
    try:
        yield
    finally:
        tempfile.tempdir = usual


def _write_notices(parts: Iterable[bytes], folder: Path) -> None:
    """A file is named by its row's number too, because IDs may repeat, or differ only in case."""
    folder.mkdir(mode=PRIVATE_FOLDER)
    for part in parts:
        for number, label, text, html in json.loads(part):
            name = f"{number:06}-{re.sub(r'[^A-Za-z0-9_-]+', '_', label)[:60]}"
            for suffix, letter in ((".txt", text), (".html", html)):
                with new_file(folder / f"{name}{suffix}") as file:
                    file.write(letter.encode(errors="replace"))
