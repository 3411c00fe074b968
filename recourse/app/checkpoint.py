"""A long job's finished blocks, kept on disk so that a job that was stopped can go on."""

import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..files import PRIVATE_FOLDER, write_atomically

DONE = "tally"  # the part that is written last


class Checkpoint:
    """The blocks of one job, in a folder that is made when the first is kept."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has(self, block: int) -> bool:
        return self._path(block, DONE).exists()

    def keep(self, block: int, parts: Mapping[str, bytes]) -> None:
        if not self._folder.exists():
            # Another job's blocks go only now, so that a mistyped command does not cost them.
            _remove_jobs(self._folder.parent)
            self._folder.mkdir(mode=PRIVATE_FOLDER)
        for name in sorted(parts, key=lambda name: name == DONE):
            write_atomically(self._path(block, name), parts[name])

    def parts(self, name: str, count: int) -> Iterator[bytes]:
        return (self._path(block, name).read_bytes() for block in range(count))

    def discard(self) -> None:
        if self._folder.exists():
            _remove(self._folder)

    def _path(self, block: int, name: str) -> Path:
        return self._folder / f"{block}.{name}"


@contextmanager
def checkpoint(workspace: Path, job: str) -> Iterator[Checkpoint]:
    """Give the checkpoint of `job`. It is kept unless the block ends well.

    Args:
        workspace: A folder that the caller has locked.
        job: A hash of all that the job's output depends on.
    """
    yield Checkpoint(workspace / f"job-{job}")
    _remove_jobs(workspace)


def _remove_jobs(workspace: Path) -> None:
    for folder in list(workspace.glob("job-*")):
        _remove(folder)


def _remove(folder: Path) -> None:
    """Rename it first: if a kill left it half removed, its blocks would pass for finished ones."""
    shutil.rmtree(folder.rename(folder.with_name(f"job-{uuid.uuid4().hex}")))
