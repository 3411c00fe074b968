"""Open a text file, plain or gzipped, within limits."""

import codecs
import gzip
import io
from pathlib import Path
from typing import IO, cast

from ...errors import FileError

LONGEST_LINE = 2**20  # bytes; the check is by block, so up to twice that may pass
MOST_HELD = 2**31  # bytes of a file that is read whole
_GZIP_RATIO = 500  # no real table shrinks so much,
_GZIP_FREE = 2**28  # once it is past this size


def open_text(path: Path, most_bytes: float = float("inf")) -> IO[str]:
    """Open UTF-8, UTF-16 or Windows-1252. A file that mixes them fails when it is read."""
    block = _first_odd_block(path, most_bytes)
    encoding = "utf-8-sig"
    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif not block.startswith(codecs.BOM_UTF8):
        try:
            block.decode("utf-8")
        except UnicodeDecodeError:
            encoding = "windows-1252"
    return io.TextIOWrapper(_open(path), encoding, newline="")


def _open(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))


def _first_odd_block(path: Path, most_bytes: float) -> bytes:
    """Check the file's size, and return its first block that is not ASCII, if it has one."""
    most = min(most_bytes, max(_GZIP_FREE, _GZIP_RATIO * path.stat().st_size))
    odd = b""
    with _open(path) as file:
        while block := file.read(LONGEST_LINE):
            while block[-1] > 127 and len(block) < 2 * LONGEST_LINE and (more := file.read(2)):
                block += more  # do not cut a character in two
            if max(file.tell(), path.stat().st_size) > most:
                raise FileError(f"{path} holds more than the limit of {most / 2**20:,.0f} MB.")
            if len(block) >= LONGEST_LINE and b"\n" not in block and b"\r" not in block:
                raise FileError(f"{path} has a line past the limit of 1 MB. Is it a table?")
            if not odd and not block.isascii():
                odd = block
    return odd
