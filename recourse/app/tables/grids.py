"""Text files as numbered lines of cells, header first."""

import csv
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from ...errors import FileError
from .header import HEAD, Wanted, best_header, column_names, spell
from .text import LONGEST_LINE

Line = tuple[int, list[Any]]
_DELIMITERS = ";\t|, "  # where two do equally well, a comma is the likelier to be in a number


@dataclass
class Grid:
    names: list[str]
    lines: Iterator[Line]
    point_is_decimal: bool = False  # by the format's custom
    ragged: bool = False  # whether a line may leave out empty cells at its end


def delimited(where: str, text: Iterable[str], wanted: Wanted) -> Grid:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    text = iter(text)
    head = list(islice(text, HEAD))
    if not any(line.strip() for line in head):
        raise FileError(f"{where} is empty.")
    fits = {delimiter: _fit(head, delimiter, wanted) for delimiter in _DELIMITERS}
    delimiter = max(fits, key=lambda delimiter: fits[delimiter][:-1])
    *_, start = fits[delimiter]
    # Spaces are kept, as a model may know them, unless they stand before quotation marks.
    spaced = delimiter == " " or any(f'{delimiter} "' in line for line in head[start:])
    reader = csv.reader(
        chain(head[start:], text), delimiter=delimiter, skipinitialspace=spaced, strict=True
    )
    lines = _records(where, reader, start)
    return Grid(column_names(where, next(lines)[1], wanted), lines, delimiter == ",")


def _fit(head: list[str], delimiter: str, wanted: Wanted) -> tuple[int, bool, int, int]:
    """Say how well a delimiter fits, and on which line the header then starts."""
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    rows = []
    starts = [0]
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num)
    named, place = best_header(rows, wanted)
    alike = Counter(map(len, rows[place:]))[len(rows[place])] * (len(rows[place]) > 1)
    return named, alike > 0 and delimiter != " ", alike, starts[place]


def _records(where: str, reader: Any, skipped: int) -> Iterator[Line]:
    number = skipped + 1
    try:
        for row in reader:
            yield number, row
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise FileError(
            f"{where}, line {number}: a quotation mark is unmatched ({error})."
        ) from None


def json_lines(where: str, text: Iterable[str], wanted: Wanted) -> Grid:
    """A key that a record leaves out is a missing value."""
    records = (_record(where, n, line) for n, line in enumerate(text, 1) if line.strip())
    if not (head := list(islice(records, 100 * HEAD))):
        raise FileError(f"{where} is empty.")
    spelled: dict[tuple[str, ...], list[str]] = {}

    def renamed(record: dict[str, Any]) -> dict[str, Any]:
        if (keys := tuple(record)) not in spelled:
            spelled[keys] = spell(where, keys, wanted)
        return dict(zip(spelled[keys], record.values(), strict=True))

    names = column_names(where, list({name: 0 for _, r in head for name in renamed(r)}), wanted)
    lines = ((n, list(map(renamed(record).get, names))) for n, record in chain(head, records))
    return Grid(names, lines, point_is_decimal=True)


def _record(where: str, number: int, line: str) -> tuple[int, dict[str, Any]]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        record = getattr(error, "msg", "too large")
    if not isinstance(record, dict):
        cause = f" ({record})" * isinstance(record, str)
        raise FileError(f"{where}, line {number}: each line must be one JSON object{cause}.")
    return number, {
        k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in record.items()
    }
