"""Write a table in parts, which are then joined into one file."""

import gzip
import io
import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from ...errors import FileError, needs
from ...evaluation.formats import records
from ...plans.export import escape_formula
from ...plans.view import printable
from .blocks import suffix_of

_MOST_SHEET_ROWS = 1_048_575


class TextFormat:
    """Parts of text, gzipped or not, can simply follow each other."""

    def __init__(self, delimiter: str | None, zipped: bool) -> None:
        self._delimiter = delimiter
        self._zipped = zipped

    def part(self, table: pd.DataFrame, first: bool) -> bytes:
        if self._delimiter is None:
            return self.packed(to_json_lines(records(table)))
        texts = {n: _inert(c) for n, c in table.items() if c.dtype.kind == "O"}
        safe = pd.DataFrame({**table, **texts}).rename(columns=escape_formula)
        return self.packed(
            safe.to_csv(sep=self._delimiter, index=False, header=first, lineterminator="\r\n")
        )

    def packed(self, text: str) -> bytes:
        content = text.encode(errors="replace")
        return gzip.compress(content, 6, mtime=0) if self._zipped else content

    def join(self, parts: Iterable[bytes], file: IO[bytes]) -> None:
        for part in parts:
            file.write(part)


def _inert(cells: pd.Series) -> pd.Series:
    codes, seen = pd.factorize(cells)
    return pd.Series(
        np.fromiter([*map(escape_formula, seen.tolist()), None], object)[codes], cells.index, object
    )


def to_json_lines(items: Iterable[Any]) -> str:
    return "".join(f"{json.dumps(item, allow_nan=False)}\n" for item in items)


class Parquet:
    def __init__(self) -> None:
        with needs("pyarrow", extra="parquet"):
            import pyarrow.parquet  # noqa: F401

    def part(self, table: pd.DataFrame, first: bool) -> bytes:
        texts = [name for name, cells in table.items() if cells.dtype.kind == "O"]
        return bytes(table.astype(dict.fromkeys(texts, "string")).to_parquet(index=False))

    def join(self, parts: Iterable[bytes], file: IO[bytes]) -> None:
        import pyarrow.parquet

        tables = (pyarrow.parquet.read_table(io.BytesIO(part)) for part in parts)
        first = next(tables)
        with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table.cast(first.schema))


class Workbook:
    def part(self, table: pd.DataFrame, first: bool) -> bytes:
        header = [list(table.columns)] if first else []
        return json.dumps(header + [list(line.values()) for line in records(table)]).encode()

    def join(self, parts: Iterable[bytes], file: IO[bytes]) -> None:
        from openpyxl import Workbook as Book
        from openpyxl.cell import WriteOnlyCell

        book = Book(write_only=True)
        sheet = book.create_sheet("plans")
        sheet.freeze_panes = "B2"

        def cell(value: Any) -> Any:
            if isinstance(value, int) and abs(value) >= 10**15:  # Excel would round such an ID
                value = str(value)
            if not isinstance(value, str):
                return value
            made = WriteOnlyCell(sheet, printable(value))
            made.data_type = "s"  # never a formula
            return made

        for number, line in enumerate(line for part in parts for line in json.loads(part)):
            if number > _MOST_SHEET_ROWS:
                raise FileError(
                    f"A sheet holds at most {_MOST_SHEET_ROWS:,} rows. Write CSV or Parquet."
                )
            sheet.append([cell(value) for value in line])
        book.save(file)


Format = TextFormat | Parquet | Workbook
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}


def format_of(path: Path) -> Format:
    if suffix_of(path) in _DELIMITERS:
        return TextFormat(_DELIMITERS[suffix_of(path)], path.suffix.lower() == ".gz")
    if path.suffix.lower() in (".parquet", ".xlsx"):
        return Parquet() if path.suffix.lower() == ".parquet" else Workbook()
    raise FileError(
        f"{path} must end in .csv, .tsv or .jsonl (with or without .gz), .parquet or .xlsx."
    )
