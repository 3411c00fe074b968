"""Write a file whole or not at all."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from .errors import FileError

FilePath = str | os.PathLike[str]


@contextmanager
def drafted(path: FilePath) -> Iterator[IO[bytes]]:
    """Give a file that takes the place of `path` once the block ends well."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    check_replaceable(path)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)  # a private file stays private
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def check_replaceable(path: FilePath) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise FileError(f"Cannot write {path}: it is a folder or a device.")


def write_atomically(path: FilePath, content: bytes) -> None:
    with drafted(path) as file:
        file.write(content)


def saved_as(path: FilePath | None, text: str) -> str:
    """Return the text, having written it if there is a path."""
    if path is not None:
        write_atomically(path, text.encode())
    return text
