"""Write a file whole or not at all, for its owner alone, and never over records."""

import gzip
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from .errors import FileError

FilePath = str | os.PathLike[str]

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
_USUAL_FILE = 0o666  # less the user's umask
_HEAD = 4 * 2**20  # bytes, which hold a first record even with thousands of columns
_GZIP_MAGIC = b"\x1f\x8b"
_RECORD_KEYS = (re.compile(rb'"applicant"\s*:'), re.compile(rb'"checksum"\s*:'))


@contextmanager
def atomic_write(path: FilePath, *, private: bool = True) -> Iterator[IO[bytes]]:
    """Give a file that takes the place of `path` once the block ends well.

    Args:
        path: Where the file belongs. A link is followed.
        private: Whether only its owner may read it, as befits applicants' data. If not, it gets
            the permissions of the file that it replaces, or the usual ones.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    check_replaceable(path)
    try:
        with writing(path):
            with new_file(draft, private=private) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            put_in_place(draft, path, private=private)
    finally:
        with suppress(OSError):  # it is in place, or was never made
            draft.unlink()


def new_file(path: Path, *, private: bool = True) -> IO[bytes]:
    """Create a file and open it. A private one is never readable by others, even for a moment."""
    mode = PRIVATE_FILE if private else _USUAL_FILE
    return open(path, "xb", opener=partial(os.open, mode=mode))


def put_in_place(draft: Path, path: FilePath, *, private: bool) -> None:
    """Rename a finished draft to `path`, in one step."""
    target = Path(os.path.realpath(path))
    if not private and target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


@contextmanager
def writing(path: FilePath) -> Iterator[None]:
    """Report a failure of the system, such as a full disk, as a `FileError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror}.") from error


def check_replaceable(path: FilePath) -> None:
    """Refuse what nothing may replace: a folder, a device, a read-only file, or records."""
    if not os.path.exists(path):
        return
    if not os.path.isfile(path):
        raise FileError(f"Cannot write {path}: it is a folder or a device.")
    with writing(path):
        start = head(path)
    # Records are known by their keys, so that they are safe under any name and in any layout.
    if all(key.search(start) for key in _RECORD_KEYS):
        raise FileError(f"{path} holds earlier records, which are never replaced. Name a new file.")
    if not os.access(path, os.W_OK):
        raise FileError(f"Cannot write {path}: it is read-only.")


def head(path: FilePath) -> bytes:
    """Return the start of a file, by which its kind can be told. A gzipped one is unpacked."""
    with open(path, "rb") as file:
        start = file.read(_HEAD)
    if not start.startswith(_GZIP_MAGIC):
        return start
    unpacked = bytearray()
    try:
        with gzip.open(path) as packed:
            while len(unpacked) < _HEAD and (piece := packed.read1()):
                unpacked += piece
    except EOFError, gzip.BadGzipFile, zlib.error:  # damaged records are still records
        return bytes(unpacked) or start
    return bytes(unpacked)


def write_atomically(path: FilePath, content: bytes, *, private: bool = True) -> None:
    """Write `content` by way of `atomic_write`."""
    with atomic_write(path, private=private) as file:
        file.write(content)


def saved_as(path: FilePath | None, text: str) -> str:
    """Return the text, having written it if there is a path."""
    if path is not None:
        write_atomically(path, text.encode())
    return text
