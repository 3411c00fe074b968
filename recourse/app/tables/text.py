"""Open a text file, plain or gzipped, within limits."""

from __future__ import annotations

import gzip
import io
from pathlib import Path
from typing import IO, cast

from bs4 import UnicodeDammit

from ...errors import FileError

LONGEST_LINE = 2**20  # bytes; the check is by block, so up to twice that may pass
MOST_HELD = 2**31  # bytes of a file that is read whole
_GZIP_RATIO, _GZIP_FREE = 500, 2**28  # past that size, no real table shrinks so much
_ENCODINGS = ["utf-8", "windows-1252"]  # tried in turn, unless a byte-order mark says otherwise
_SKIPPING_THE_MARK = {"utf-8": "utf-8-sig", "utf-16le": "utf-16", "utf-16be": "utf-16"}


def open_text(path: Path, most_bytes: float = float("inf")) -> IO[str]:
    sample = _sample(path, most_bytes) or b"\n"  # given nothing, it logs that decoding failed
    found = UnicodeDammit(sample, user_encodings=_ENCODINGS).original_encoding
    return io.TextIOWrapper(
        _open(path), _SKIPPING_THE_MARK.get(found or "utf-8", found), newline=""
    )


def _open(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))


def _sample(path: Path, most_bytes: float) -> bytes:
    """Check the file's size, and return the first block that can tell its encoding."""
    most = min(most_bytes, max(_GZIP_FREE, _GZIP_RATIO * path.stat().st_size))
    sample = b""
    with _open(path) as file:
        while block := file.read(LONGEST_LINE):
            while block[-1] > 127 and len(block) < 2 * LONGEST_LINE and (more := file.read(2)):
                block += more  # do not cut a character in two
            if max(file.tell(), path.stat().st_size) > most:
                raise FileError(f"{path} holds more than the limit of {most / 2**20:,.0f} MB.")
            if len(block) >= LONGEST_LINE and b"\n" not in block and b"\r" not in block:
                raise FileError(f"{path} has a line past the limit of 1 MB. Is it a table?")
            if not sample or (sample.isascii() and not block.isascii()):
                sample = block
    return sample
