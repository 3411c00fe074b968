"""A sheet of an xlsx workbook, as numbered lines of cells."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import FileError, suggest
from ...problem.schema import Faults
from ..archives import check_unpacked_size
from .grids import Grid, Line
from .header import HEAD, Wanted, best_header, column_names

_MOST_BYTES = 2**30  # unpacked
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # the parts of a number format that only print
_NEVER_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


class Percent(float):
    """A number that the sheet shows as a percentage. For 35%, it is 0.35."""


@dataclass(frozen=True)
class Formula:
    """A formula whose value the workbook does not hold, as when a program wrote it."""

    coordinate: str

    def __str__(self) -> str:
        return f"formula in {self.coordinate}"


def unstored_formulas(cells: pd.Series) -> Faults:
    """Name each `Formula` in a column, by its position."""
    if cells.dtype != object or Formula not in set(map(type, cells.to_numpy())):
        return {}
    return {
        row: f"{cells.name} is a formula with no stored value, in cell {cell.coordinate}. "
        "Recalculate and save the workbook in a spreadsheet program, or write the value itself."
        for row, cell in enumerate(cells)
        if isinstance(cell, Formula)
    }


def read_workbook(path: Path, wanted: Wanted, sheet: str | None) -> Grid:
    """Read the `sheet`, or else the one visible sheet that holds the wanted columns."""
    check_unpacked_size(path, _MOST_BYTES)
    with ExitStack() as on_failure:
        book = on_failure.enter_context(closing(_Book(path)))
        title, header_place = _find_table(book, wanted, sheet)
        lines = islice(book.lines(title), header_place, None)
        if (header := next(lines, None)) is None:
            raise FileError(f"{path} is empty.")
        names = column_names(str(path), header[1], wanted)
        on_failure.pop_all()
    needed = {j for j, name in enumerate(names) if name in wanted.needed or not wanted.needed}
    return Grid(names, _data_lines(book, lines, needed), ragged=True)


def _find_table(book: _Book, wanted: Wanted, sheet: str | None) -> tuple[str, int]:
    """Return the title of the sheet to read, and the place of the header among its lines."""
    titles = book.formulas.sheetnames
    if sheet is not None and sheet not in titles:
        raise FileError(f"{book.path} has no sheet {sheet!r}. {suggest(sheet, titles)}")
    visible = [page.title for page in book.formulas.worksheets if page.sheet_state == "visible"]
    fits = {}
    header_places = {}
    for title in visible if sheet is None else [sheet]:
        head = [cells for _, cells in islice(book.lines(title), HEAD)]
        named, place = best_header(head, wanted)
        is_table = len(head) > place + 1 and len(head[place]) > 1
        fits[title] = (named, is_table)
        header_places[title] = place
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) != 1 and (not best or any(fits[best[0]])):
        raise FileError(
            f"{book.path} has tables on the sheets {best}. Name one with the sheet option."
        )
    return best[0], header_places[best[0]]


def _data_lines(book: _Book, lines: Iterator[Line], needed: set[int]) -> Iterator[Line]:
    """Leave out the lines below a table that hold only a side column's formula, filled down."""
    with closing(book):
        for number, cells in lines:
            filled = ((j, cell) for j, cell in enumerate(cells) if cell != "")
            if any(j in needed or not isinstance(cell, Formula) for j, cell in filled):
                yield number, cells


class _Book:
    """openpyxl gives formulas or their stored values. The second view is opened only if needed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.formulas = self._open(data_only=False)
        self._values: Any = None
        self._zero_is_placeholder = False

    def close(self) -> None:
        self.formulas.close()
        if self._values is not None:
            self._values.close()

    def lines(self, title: str) -> Iterator[Line]:
        stored_rows = None
        for number, row in _numbered_rows(self.formulas[title]):
            cells = [_shown(cell) for cell in row]
            if formulas := [j for j, cell in enumerate(row) if cell.data_type == "f"]:
                stored_rows = stored_rows or self._stored_rows(title)
                stored = next(own for at, own in stored_rows if at == number)
                for j in formulas:
                    cells[j] = self._result(stored[j])
            while cells and cells[-1] == "":
                cells.pop()
            if cells:
                yield number, cells

    def _result(self, cell: Any) -> Any:
        """A result of empty text has no value either, but its type is "str"."""
        absent = cell.value is None and cell.data_type != "str"
        placeholder = self._zero_is_placeholder and cell.data_type == "n" and cell.value == 0
        return Formula(cell.coordinate) if absent or placeholder else _shown(cell)

    def _stored_rows(self, title: str) -> Iterator[tuple[int, Any]]:
        if self._values is None:
            self._values = self._open(data_only=True)
            self._zero_is_placeholder = _never_calculated(self.path)
        return _numbered_rows(self._values[title])

    def _open(self, data_only: bool) -> Any:
        import openpyxl

        return openpyxl.load_workbook(self.path, read_only=True, data_only=data_only)


def _never_calculated(path: Path) -> bool:
    """XlsxWriter, which pandas uses, stores 0 for every formula and asks for a recalculation.

    openpyxl reports that request even where the file does not make it, so the XML is searched.
    """
    with zipfile.ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if name.endswith("workbook.xml")]
        return any(_NEVER_CALCULATED.search(archive.read(name)) for name in parts)


def _numbered_rows(page: Any) -> Iterator[tuple[int, Any]]:
    page.reset_dimensions()  # many programs state them wrongly
    return enumerate(page.iter_rows(), 1)


def _shown(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str | bool):
        return value
    if not isinstance(value, int | float):
        return "" if value is None else str(value).removesuffix(" 00:00:00")
    form = cell.number_format
    if isinstance(value, int) and len(form) > 1 and not form.strip("0"):
        return str(value).zfill(len(form))  # an ID with leading zeros
    return Percent(value) if _shows_percent(form) else value


@cache
def _shows_percent(number_format: str) -> bool:
    return "%" in _LITERAL.sub("", number_format)
