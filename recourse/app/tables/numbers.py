"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 or 1 234,5."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...arrays import Bools, Floats
from ...errors import FileError
from .blocks import Block
from .names import is_blank, key

_NUMBER = re.compile(
    r"[-+]?(?=\.?\d)(\d*|[1-9]\d{0,2}([, '])(\d{2,3}\2)*\d{3})(\.\d*)?(e[-+]?\d+)?", re.IGNORECASE
)
_TIDY = str.maketrans("\u00a0\u202f\u2009\u2019\u2212", "   '-", "$£€¥₹")
_TIDY |= {wide: wide - 0xFEE0 for wide in range(0xFF0B, 0xFF1A)}  # full-width digits and signs
_SWAP = str.maketrans(".,", ",.")
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_EVIDENCE = 300  # cells of a column that are asked

Fits = Callable[[Floats], bool]  # whether values are like the training data's


def readings(text: str) -> dict[str, float]:
    """Return the value under each decimal mark with which the text is a number."""
    text = text.translate(_TIDY).strip()
    spellings = {".": text, ",": text.translate(_SWAP)}
    return {m: float(re.sub("[, ']", "", s)) for m, s in spellings.items() if _NUMBER.fullmatch(s)}


class Numbers:
    """Reads one file's numbers. Only a cell such as 1.234 needs to know the decimal mark."""

    def __init__(self, decimal: str | None) -> None:
        self._given = decimal
        self._seen: dict[str, set[str]] = {}  # by column, the marks of numbers that read one way

    def __call__(
        self,
        block: Block,
        name: str,
        others: Sequence[str],
        fits: Fits | None = None,
        flags: bool = False,
    ) -> tuple[Floats, Bools]:
        """Return the values, and mark the cells that are no number. `others` hold numbers too."""
        cells = block.cells[name].to_numpy(object, na_value=np.nan)
        if name not in self._seen:
            self._seen[name] = _sure_marks(block.cells[name])
        mark = self._given or (min(self._seen[name]) if len(self._seen[name]) == 1 else None)
        with suppress(ValueError, TypeError, OverflowError):
            values = np.where(cells == "", np.nan, cells).astype(float)
            if mark == "." or not _open_question(cells, values):
                return values, np.zeros(len(cells), bool)
        codes, seen = pd.factorize(cells)
        options = [_options(cell, flags) for cell in seen]
        doubtful = [i for i, own in enumerate(options) if len(own) > 1 and own["."] != own[","]]
        if doubtful and mark is None:
            both = {m: np.array([options[i][m] for i in doubtful]) for m in ".,"}
            mark = self._mark(block, name, others) or _likelier(block, both, fits)
            if mark is None:
                line = block.lines[np.argmax(codes == doubtful[0])]
                raise _ambiguity(block, line, name, seen[doubtful[0]])
        known = [own.get(mark or ".", next(iter(own.values()), np.nan)) for own in options]
        return np.array([*known, np.nan])[codes], np.array([not o for o in options] + [False])[
            codes
        ]

    def _mark(self, block: Block, name: str, others: Sequence[str]) -> str | None:
        """Let numbers that read only one way decide: those of the column, or else of the rest."""
        for names in ([name], others):
            for other in names:
                self._seen.setdefault(other, set()).update(_sure_marks(block.cells[other]))
            if marks := set().union(*(self._seen[other] for other in names)):
                return min(marks) if len(marks) == 1 else None
        return None


def _open_question(cells: NDArray[np.object_], values: Floats) -> bool:
    near = cells[(abs(values) >= 1) & (abs(values) < 1_000)]
    return any(isinstance(cell, str) and cell.rstrip()[-4:-3] == "." for cell in set(near.tolist()))


def _options(cell: Any, flags: bool) -> dict[str, float]:
    if isinstance(cell, str) and (found := readings(cell)):
        return found
    if is_blank(cell) or (flags and key(cell) in _FLAGS):
        return {".": _FLAGS.get(key(cell), np.nan)}
    with suppress(ValueError, TypeError, OverflowError):
        return {".": float(cell)}
    return {}


def _sure_marks(cells: pd.Series) -> set[str]:
    marked = (c for c in cells.unique().tolist() if isinstance(c, str) and ("." in c or "," in c))
    found = map(readings, islice(marked, _EVIDENCE))
    return {mark for own in found if len(own) == 1 for mark in own}


def _likelier(block: Block, values: dict[str, Floats], fits: Fits | None) -> str | None:
    fitting = [mark for mark, own in values.items() if fits is not None and fits(own)]
    if block.point_is_decimal and np.all(abs(values["."]) < abs(values[","])):  # plain 1.234
        return None if fitting == [","] else "."
    return fitting[0] if len(fitting) == 1 else None


def _ambiguity(block: Block, line: int, name: str, text: str) -> FileError:
    low, high = sorted(readings(text).values(), key=abs)
    return FileError(
        f"{block.where}, line {line}: {name} is {text!r}, which may be {low:g} or {high:g}. "
        'Give the decimal mark with the decimal option: "." or ",".'
    )
