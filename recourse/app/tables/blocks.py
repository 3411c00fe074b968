"""Read any table, a block of rows at a time, with its cells as the file has them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ...arrays import Ints
from ...errors import FileError, RecourseError, needs
from ...problem.schema import Faults
from . import grids
from .header import Wanted, column_names
from .names import as_text
from .text import MOST_HELD, open_text
from .workbook import read_workbook

_MOST_HELD_CELLS = MOST_HELD // 8
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum):?", re.IGNORECASE)
_UNREADABLE = {
    ".xls": "Save it as .xlsx or CSV.",
    ".ods": "Save it as .xlsx or CSV.",
    ".zip": "Unpack it first.",
}


@dataclass(frozen=True)
class Source:
    """A file, and the answers to what it may leave open."""

    path: Path
    decimal: str | None = None
    sheet: str | None = None


@dataclass
class Block:
    where: str
    cells: pd.DataFrame
    lines: Ints  # the number of each row's line
    faults: Faults
    point_is_decimal: bool = True
    typed: bool = False  # whether the file states its columns' types
    notes: dict[int, str] = field(default_factory=dict)  # by row, what is odd but no fault


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def files_of(path: Path) -> list[Path]:
    """List the files that an input consists of: those of a Parquet folder, or else itself."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    with needs("pyarrow", extra="parquet"):
        from .parquet import files_in
    return files_in(path)


def read_blocks(source: Source, wanted: Wanted, size: int, whole: bool = False) -> Iterator[Block]:
    """Give at least one block, even if it is empty. If `whole`, the caller will hold them all."""
    path = source.path
    suffix = suffix_of(source.path)
    if not (path.is_file() or path.is_dir()):
        raise FileError(f"There is no file {path}.")
    if suffix in _UNREADABLE:
        raise FileError(f"{path} cannot be read. {_UNREADABLE[suffix]}")
    with reading(path):
        if suffix in (".parquet", ".pq") or path.is_dir():
            yield from _parquet(path, wanted, size, whole)
        elif suffix in (".xlsx", ".xlsm"):
            yield from in_blocks(str(path), read_workbook(path, wanted, source.sheet), size)
        else:
            read = grids.json_lines if suffix in (".jsonl", ".ndjson", ".json") else grids.delimited
            with open_text(path, MOST_HELD if whole else np.inf) as text:
                yield from in_blocks(str(path), read(str(path), text, wanted), size)


def read_whole(source: Source, wanted: Wanted) -> Block:
    blocks = []
    faults: Faults = {}
    notes: dict[int, str] = {}
    done = 0
    for block in read_blocks(source, wanted, 50_000, whole=True):
        faults |= {done + row: fault for row, fault in block.faults.items()}
        notes |= {done + row: note for row, note in block.notes.items()}
        done += len(block.cells)
        blocks.append(replace(block, cells=_packed(block)))
    cells = pd.concat([block.cells for block in blocks], ignore_index=True)
    lines = np.concatenate([block.lines for block in blocks])
    return replace(blocks[0], cells=cells, lines=lines, faults=faults, notes=notes)


def _packed(block: Block) -> pd.DataFrame:
    """Text takes a fraction of the memory in pandas' own type."""
    texts = [name for name, cells in block.cells.items() if infer_dtype(cells) == "string"]
    return block.cells if block.typed else block.cells.astype(dict.fromkeys(texts, "string"))


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except RecourseError:
        raise
    except UnicodeError:
        raise FileError(
            f"{path} is not wholly in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        ) from None
    except Exception as error:  # each library has its own kinds for a damaged file
        raise FileError(f"{path} cannot be read, and may be damaged: {error}") from error


def in_blocks(where: str, grid: grids.Grid, size: int) -> Iterator[Block]:
    lines = (line for line in grid.lines if _holds_data(line[1], grid.names))
    coming = list(islice(lines, size))
    while True:
        current = coming
        coming = list(islice(lines, size))
        yield _block(where, grid, current, last=not coming)
        if not coming:
            return


def _holds_data(cells: list[Any], names: list[str]) -> bool:
    """Files that were joined repeat their header."""
    return any(map(as_text, cells)) and (cells[0] != names[0] or list(map(as_text, cells)) != names)


def _block(where: str, grid: grids.Grid, lines: list[grids.Line], last: bool) -> Block:
    width = len(grid.names)
    faults: Faults = {}
    notes: dict[int, str] = {}
    named = [j for j, name in enumerate(grid.names) if name]
    table = np.full((len(lines), width), "", object)
    if lines and named[-1] == width - 1 and all(len(cells) == width for _, cells in lines):
        table[:] = [cells for _, cells in lines]
    else:
        for row, (number, cells) in enumerate(lines):
            table[row, : len(cells)] = cells[:width]
            spilt = any(map(as_text, cells[named[-1] + 1 :]))
            if not grid.ragged and (spilt or len(cells) <= named[-1]):
                faults[row] = (
                    f"Line {number} has {len(cells)} fields, and the header {named[-1] + 1}."
                )
            elif spilt:  # in a sheet it may be a remark in the margin, or a row that has slipped
                notes[row] = f"Line {number} has cells past the header's end, which were left out."
    for row in range(len(lines))[-2:] if last else ():
        if _TOTAL.fullmatch(next(filter(None, map(as_text, table[row])), "")):
            faults[row] = f"Line {lines[row][0]} is a row of totals."
    frame = pd.DataFrame(table[:, named], columns=[grid.names[j] for j in named], dtype=object)
    numbers = np.array([number for number, _ in lines], int)
    return Block(where, frame, numbers, faults, grid.point_is_decimal, notes=notes)


def _parquet(path: Path, wanted: Wanted, size: int, whole: bool) -> Iterator[Block]:
    with needs("pyarrow", extra="parquet"):
        from .parquet import batches
    done = 0
    most_cells = _MOST_HELD_CELLS if whole else np.inf
    for frame, absent in batches(path, size, most_cells, [*wanted.needed, *wanted.known]):
        names = column_names(str(path), list(frame.columns), wanted)
        lacking = [
            name
            for name, written in zip(names, frame.columns, strict=True)
            if written in absent and name in wanted.needed
        ]
        notes = {}
        if lacking:
            note = f"This row's file has no column {', '.join(lacking)}, which is read as missing."
            notes = dict.fromkeys(range(len(frame)), note)
        frame.columns = names
        cells = frame.loc[:, frame.columns != ""]
        lines = done + 1 + np.arange(len(frame))
        yield Block(str(path), cells, lines, faults={}, typed=True, notes=notes)
        done += len(frame)
