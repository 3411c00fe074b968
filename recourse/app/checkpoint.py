"""A long job's finished blocks, kept on disk so that a job that was stopped can go on."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import FileError, RecourseError
from ..files import write_atomically

DONE = "tally"  # the part that is written last


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, block: int) -> bool:
        return self._path(block, DONE).exists()

    def keep(self, block: int, parts: Mapping[str, bytes]) -> None:
        for name in sorted(parts, key=lambda name: name == DONE):
            write_atomically(self._path(block, name), parts[name])

    def parts(self, name: str, count: int) -> Iterator[bytes]:
        return (self._path(block, name).read_bytes() for block in range(count))

    def _path(self, block: int, name: str) -> Path:
        return self.folder / f"{block}.{name}"


@contextmanager
def checkpoint(folder: Path, job: str) -> Iterator[Checkpoint]:
    """Blocks of another `job` are thrown away. All go once it is done, or its input is refused."""
    folder.mkdir(mode=0o700, exist_ok=True)  # it holds applicants' data
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise FileError(f"Another run is writing the same output, by way of {folder}.") from None
    with lock:
        for other in set(folder.glob("job-*")) - {folder / f"job-{job}"}:
            shutil.rmtree(other)
        (folder / f"job-{job}").mkdir(exist_ok=True)
        try:
            yield Checkpoint(folder / f"job-{job}")
        except RecourseError as error:
            if not isinstance(error.__cause__, OSError):  # a full disk can be mended
                shutil.rmtree(folder, ignore_errors=True)
            raise
    shutil.rmtree(folder, ignore_errors=True)
