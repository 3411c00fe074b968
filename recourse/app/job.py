"""`recourse explain`: stream a file through the work, and write all outputs or none."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import FileError
from ..files import drafted
from ..progress import progress_bar
from .checkpoint import DONE, Checkpoint, checkpoint
from .tables.applicants import Applicants
from .work import Tally, Work

Blocks = Iterable[tuple[int, Applicants]]
Runner = Callable[[Work, Blocks], Iterator[tuple[int, dict[str, bytes]]]]


@dataclass(frozen=True)
class Outputs:
    table: Path | None  # None is standard output
    records: Path | None
    notices: Path | None


def run_job(
    work: Work, blocks: Iterable[Applicants], outputs: Outputs, job: str, runner: Runner
) -> tuple[Tally, int]:
    """Return the tally, and how many rows an earlier run of the same `job` had done."""
    with ExitStack() as stack:
        home = next(filter(None, (outputs.table, outputs.notices, outputs.records)), None)
        home = home.resolve() if home else Path(stack.enter_context(TemporaryDirectory()), "plans")
        kept = stack.enter_context(checkpoint(home.with_name(f".{home.name}.parts"), job))
        sizes, resumed = _work_through(work, blocks, kept, runner)
        tally = Tally()
        for part in kept.parts(DONE, len(sizes)):
            tally.add(Tally(**json.loads(part)))
        _write(work, outputs, kept, len(sizes))
    return tally, resumed


def _work_through(
    work: Work, blocks: Iterable[Applicants], kept: Checkpoint, runner: Runner
) -> tuple[list[int], int]:
    sizes, resumed, done = list[int](), 0, 0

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


def _write(work: Work, outputs: Outputs, kept: Checkpoint, count: int) -> None:
    """Nothing takes its place until all is drafted."""
    with ExitStack() as drafts:
        table = drafts.enter_context(drafted(outputs.table)) if outputs.table else sys.stdout.buffer
        work.table.join(kept.parts("table", count), table)
        table.flush()
        if outputs.records is not None:
            records = drafts.enter_context(drafted(outputs.records))
            records.writelines(kept.parts("records", count))
            records.flush()
        if outputs.notices is not None:
            _write_notices(kept.parts("notices", count), outputs.notices.resolve())


def _write_notices(parts: Iterable[bytes], folder: Path) -> None:
    """A file is named by its row's number too, because IDs may repeat, or differ only in case."""
    try:
        with TemporaryDirectory(".tmp", ".", folder.parent) as room:
            (draft := Path(room, "notices")).mkdir()
            for part in parts:
                for number, label, text, html in json.loads(part):
                    name = f"{number:06}-{re.sub(r'[^A-Za-z0-9_-]+', '_', label)[:60]}"
                    (draft / f"{name}.txt").write_text(text, "utf-8", "replace")
                    (draft / f"{name}.html").write_text(html, "utf-8", "replace")
            if folder.exists():
                draft.chmod(folder.stat().st_mode)
                folder.rmdir()
            draft.rename(folder)
    except OSError as error:
        raise FileError(f"Cannot write {folder}: {error.strerror}.") from error
