"""Match headers and levels to known ones, whatever their case and spacing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...arrays import Bools

# Programs write these for "no value". In text they mean that only where they are not a level.
_BLANKS = frozenset({"", "na", "n/a", "nan", "null", "<na>", "?", "."})


@lru_cache(65_536, typed=True)
def key(value: Any) -> str:
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    text = " ".join(re.sub(r"[\x00-\x1f\u200b\ufeff_]", " ", text).split())
    if whole := re.fullmatch(r"0*(\d+)(?:[.,]0{1,2})?", text):
        return whole[1]
    return text.removesuffix(".") or text


def is_blank(cell: Any) -> bool:
    """Python writes "None"; but "none" is an ordinary level."""
    return key(cell) in _BLANKS or str(cell).strip() == "None"


class Spellings:
    """Finds the one known value that a cell is, or spells."""

    def __init__(self, known: Iterable[Any]) -> None:
        self._exact = {str(value): value for value in known}
        self._loose: dict[str, list[Any]] = defaultdict(list)
        for value in self._exact.values():
            self._loose[key(value)].append(value)

    def find(self, cell: Any) -> Any:
        """Return None if there is none, or several."""
        for text in (str(cell), str(cell).strip()):
            if text in self._exact:
                return self._exact[text]
        found = self._loose.get(key(cell), [])
        return found[0] if len(found) == 1 else None


def as_text(cell: Any) -> str:
    """A spreadsheet holds the ID 7 as 7.0."""
    if isinstance(cell, str):
        return cell.strip()
    if pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell % 1 == 0 else cell)


def to_levels(
    cells: pd.Series, levels: Sequence[Any], gaps: bool
) -> tuple[NDArray[np.object_], Bools]:
    """Return the cells as levels, and mark the unknown. With `gaps`, an unknown NA is missing."""
    codes, seen = pd.factorize(cells.to_numpy(object))
    spellings = Spellings(levels)
    found = []
    unknown = []
    for cell in seen:
        level = spellings.find(cell)
        blank = level is None and (is_blank(cell) if gaps else not key(cell))
        found.append(np.nan if blank else as_text(cell) if level is None else level)
        unknown.append(level is None and not blank)
    return np.fromiter([*found, np.nan], object)[codes], np.array([*unknown, False])[codes]
