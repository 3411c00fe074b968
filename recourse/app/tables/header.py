"""Find a table's header among titles and notes, by the names that it should hold."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import FileError, suggest
from ...problem.limits import MOST_COLUMNS
from .names import Spellings, as_text, key

HEAD = 100  # lines in which to look


@dataclass(frozen=True)
class Wanted:
    """A file must have the `needed` columns. All `known` ones are spelled as they are here."""

    needed: Sequence[str] = ()
    known: Sequence[str] = ()


def best_header(rows: Sequence[Sequence[Any]], wanted: Wanted) -> tuple[int, int]:
    """Return how many of the needed names the likeliest header holds, and its place."""
    keys = set(map(key, wanted.needed))
    rows = [row[: MOST_COLUMNS + 1] for row in rows]
    counts = [len(keys & set(map(key, row))) if keys else 0 for row in rows]
    if max(counts, default=0):
        return max(counts), counts.index(max(counts))
    # With no name to go by, it is the first full line. An index column may lack its name.
    filled = [sum(as_text(cell) != "" for cell in row) for row in rows]
    least = max(max(filled, default=0) - 1, min(max(filled, default=0), 2))
    return 0, next((i for i, count in enumerate(filled) if count >= least), 0)


def column_names(where: str, header: Sequence[Any], wanted: Wanted) -> list[str]:
    names = spell(where, header, wanted)
    _check_complete(where, names, wanted)
    return names


def spell(where: str, header: Sequence[Any], wanted: Wanted) -> list[str]:
    """Name each column once. One with no name stays "", and is left out."""
    if len(header) > MOST_COLUMNS:
        raise FileError(f"{where} has more columns than the limit of {MOST_COLUMNS:,}.")
    names = [as_text(cell) for cell in header]
    known = [*wanted.needed, *wanted.known]
    spellings = Spellings(known)
    written = set(names)
    taken = Counter[str]()
    for i, cell in enumerate(header):
        found = spellings.find(cell) if names[i] else None
        if found is not None and (found == names[i] or found not in written):
            names[i] = found
        taken[names[i]] += 1
        if taken[names[i]] > 1 and names[i] in wanted.needed:
            raise FileError(f"{where} has two columns named {names[i]!r}. Rename or drop one.")
        if taken[names[i]] > 1 and names[i]:
            names[i] += f" ({taken[names[i]]})"
    return names


def _check_complete(where: str, names: list[str], wanted: Wanted) -> None:
    held = set(names)
    lacking = [name for name in wanted.needed if name not in held]
    numbers = [name for name in names if re.fullmatch(r"[-+]?[\d.,]+", name)]
    counted = numbers == [str(i) for i in range(len(numbers))]  # as pandas names an array's columns
    is_data = len(numbers) >= len(names) / 4 and not counted
    if len(lacking) == len(wanted.needed) and (is_data or len(lacking) > 1 or not any(names)):
        example = f", such as {', '.join(wanted.needed[:3])}" * bool(wanted.needed)
        raise FileError(f"{where} has no header. Add a first line that names the columns{example}.")
    if lacking:
        spare = [name for name in names if name and name not in {*wanted.needed, *wanted.known}]
        more = f" and {len(lacking) - 1} more" * (len(lacking) > 1)
        hint = suggest(lacking[0], spare, "Its other columns are") if spare else "Add it."
        raise FileError(f"{where} lacks the column {lacking[0]!r}{more}. {hint}")
