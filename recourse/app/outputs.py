"""A command's outputs: checked before any work is done, locked meanwhile, and published together.

Each output has a hidden workspace beside it, which only its owner may enter. That holds its lock,
its draft and any checkpoint, so whoever takes the lock next knows what a killed run left behind.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import FileError
from ..files import PRIVATE_FILE, PRIVATE_FOLDER, check_replaceable, put_in_place, writing
from .output_kinds import Kind


@dataclass(frozen=True)
class Output:
    """A file or folder that a command writes. `path` is as the user gave it."""

    path: Path
    kind: Kind

    @cached_property
    def target(self) -> Path:
        """The path with links followed, which is the same however the user spells it."""
        return _real(self.path)

    @property
    def workspace(self) -> Path:
        return self.target.with_name(f".{self.target.name}.parts")

    @property
    def drafts(self) -> Path:
        """A folder for unfinished files, which is removed when the claim ends."""
        return self.workspace / "drafts"

    @property
    def draft(self) -> Path:
        """Where to write the output, for `publish` to find it."""
        return self.drafts / self.target.name

    def check_free(self) -> None:
        """Refuse to take the place of anything that would be lost."""
        path = self.path
        if not path.exists():
            return
        if self.kind is Kind.PROBLEM:
            raise FileError(
                f"{path} exists, and may hold your edits. Move it, or choose another with -o."
            )
        if self.kind is Kind.NOTICES:
            # Old notices among new ones could be sent by mistake.
            if not path.is_dir() or any(path.iterdir()):
                raise FileError(
                    f"{path} must be a new or empty folder. Move it, or choose another name."
                )
            return
        check_replaceable(path)
        if not self.kind.may_replace(path):
            raise FileError(
                f"Cannot write {path}: it exists, and is not {self.kind.value} as recourse writes "
                "one. Move it, or choose another name."
            )


@contextmanager
def claimed(outputs: Sequence[Output], inputs: Iterable[Path | None]) -> Iterator[None]:
    """Keep other runs from `outputs`, having checked that writing them loses nothing.

    Args:
        outputs: All that the command writes.
        inputs: The files and folders that it reads.
    """
    _check_places(outputs, inputs)
    with ExitStack() as locks:
        for output in outputs:
            locks.enter_context(_locked(output))
            output.check_free()
        yield


def publish(outputs: Sequence[Output]) -> None:
    """Put the finished drafts of claimed outputs in their places, in the order given."""
    for output in outputs:
        output.check_free()  # another program may have put a file there while the work went on
    for output in outputs:
        with writing(output.path):
            if output.kind is Kind.NOTICES and output.target.exists():
                output.target.rmdir()
            put_in_place(output.draft, output.target, private=output.kind.private)


def by_suffix(path: Path, choices: dict[str, str]) -> str:
    if path.suffix.lower() not in choices:
        raise FileError(f"{path} must end in one of {', '.join(choices)}.")
    return choices[path.suffix.lower()]


def _check_places(outputs: Sequence[Output], inputs: Iterable[Path | None]) -> None:
    taken = {_real(path): "an input" for path in inputs if path is not None}
    for output in outputs:
        path = output.path
        target = output.target
        for other, role in taken.items():
            if any(_same(place, other) for place in (target, *target.parents)):
                raise FileError(
                    f"Cannot write {path}: it is {role}, or inside one. Choose another name."
                )
            if target in other.parents:
                raise FileError(
                    f"Cannot write {path}: it is a folder that holds {role}. Choose another name."
                )
        if not target.parent.is_dir():
            raise FileError(f"Cannot write {path}: there is no folder {path.parent}.")
        taken[target] = "another output"


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _same(first: Path, second: Path) -> bool:
    """Names that differ are one file under a hard link, or where case does not count."""
    return first == second or (first.exists() and second.exists() and first.samefile(second))


@contextmanager
def _locked(output: Output) -> Iterator[None]:
    workspace = output.workspace
    lock_file = workspace / "lock"
    with writing(output.path):
        workspace.mkdir(mode=PRIVATE_FOLDER, exist_ok=True)
    try:
        lock = FileLock(lock_file, mode=PRIVATE_FILE).acquire(timeout=0)
    except Timeout:
        raise FileError(
            f"Another run is writing {output.path}. Wait for it, or choose another name."
        ) from None
    try:
        with lock:
            try:
                workspace.chmod(PRIVATE_FOLDER)  # it may have been there before
                shutil.rmtree(output.drafts, ignore_errors=True)
                output.drafts.mkdir(mode=PRIVATE_FOLDER)
                yield
            finally:
                shutil.rmtree(output.drafts, ignore_errors=True)
                # Once the lock is released, the file may be the next run's.
                with suppress(OSError):
                    lock_file.unlink()
    finally:
        with suppress(OSError):  # it stays if it holds a checkpoint, or the next run's lock
            workspace.rmdir()
