"""Ask a model that does not list its levels how it spells them.

To it, a spelling that it does not know is like any nonsense: it fails, or scores the same.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import ServiceError
from ...models.model import Model, containers
from ..tables.names import as_text, is_blank, key

NONSENSE = "\N{REPLACEMENT CHARACTER}"
_ROWS_A_LEVEL = 100
_MOST_ROWS = 2_000
_WHOLE_NUMBER = re.compile(r"\d+(\.0+)?")
_MOST_DIGITS = 5  # that a code is padded to with zeros, as a postcode is


def settle_spellings(
    model: Any, rows: pd.DataFrame, written: pd.DataFrame, names: Iterable[str]
) -> pd.DataFrame:
    """Respell the columns `names` of `rows`, where the model shows that it knows another spelling.

    `rows` has the model's columns, and `written` has their cells as the file has them.
    """
    rows = rows.copy(deep=False)
    for name in names:
        for rival in _rivals(rows[name], written[name]):
            rows[name] = _better(model, rows, name, rival)
        for marker in filter(is_blank, rows[name].dropna().unique()):
            rows[name] = _better(model, rows, name, rows[name].mask(rows[name] == marker))
    return rows


def answers_or_none(model: Any, rows: pd.DataFrame) -> NDArray[Any] | None:
    """Return what the model answers, or None if it fails on any of the rows."""
    called = Model.plain(model, containers(model, "pandas")[0])
    try:
        answer = np.asarray(called.call(rows))
    except ServiceError:  # which says nothing about the spelling
        raise
    except Exception:
        return None
    return None if pd.isna(answer).any() else answer


def _rivals(typed: pd.Series, written: pd.Series) -> Iterator[pd.Series]:
    """List the other ways in which the model may have seen a column."""
    levels = typed.dropna().unique().tolist()

    def respelled(spell: Callable[[Any], str]) -> pd.Series:
        return typed.map({level: spell(level) for level in levels}).infer_objects()

    # Stray spaces may be part of a level, and True may be text.
    as_written = written.astype(object).where(typed.notna())
    yield as_written.map(_as_given, na_action="ignore").infer_objects()
    if all(key(level) in ("true", "false") for level in levels):
        yield respelled(lambda level: key(level).title())
        yield respelled(key)
        yield respelled(lambda level: str(int(key(level) == "true")))
    elif all(isinstance(level, str) and _WHOLE_NUMBER.fullmatch(level) for level in levels):
        # On its way to a file, the code 1 may have become 1.0, or 01 may have become 1.
        digits = respelled(lambda level: str(int(level.partition(".")[0]))).astype(object)
        for width in range(1, _MOST_DIGITS + 1):
            yield digits.str.zfill(width).infer_objects()
        yield (digits + ".0").infer_objects()


def _as_given(cell: Any) -> str:
    return cell if isinstance(cell, str) else as_text(cell)


def _better(model: Any, rows: pd.DataFrame, name: str, rival: pd.Series) -> pd.Series:
    differs = (rows[name].astype(object) != rival.astype(object)) & rows[name].notna()
    if not differs.any():
        return rows[name]
    sample = _scorable(model, rows[differs], name)
    own = answers_or_none(model, sample)
    nonsense = answers_or_none(model, sample.assign(**{name: NONSENSE}))
    if own is not None and not _same(own, nonsense):
        return rows[name]
    other = answers_or_none(model, sample.assign(**{name: rival[sample.index]}))
    return rows[name] if other is None or _same(other, own) else rival


def _scorable(model: Any, rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Pick rows of every level, less those whose gaps elsewhere would make the model fail."""
    sample = rows.groupby(name, sort=False).head(_ROWS_A_LEVEL).head(_MOST_ROWS)
    complete = sample.dropna()
    if 0 < len(complete) < len(sample) and answers_or_none(model, sample) is None:
        return complete
    return sample


def _same(first: NDArray[Any], second: NDArray[Any] | None) -> bool:
    return second is not None and np.array_equal(first, second)
