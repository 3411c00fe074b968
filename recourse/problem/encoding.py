"""Decide, from the training data, how to hold each column in a matrix."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, pandas_dtype

from ..arrays import Floats
from ..errors import ProblemError, is_number
from ..models.columns import Column, Name
from .arguments import listed
from .features import FeatureSpec, Ordinal
from .limits import MOST_LEVELS, check_limit
from .profile import COMMON
from .schema import Schema, plain

_SAMPLE = 1_000  # training rows on which a model, its copy and formulas are tried
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_LEVEL = str | int | float | pd.Interval
_DAY = "2000-01-01"


def infer_column(
    name: Name,
    cells: pd.Series,
    *,
    named: bool,
    feature: FeatureSpec | None = None,
    codes: Iterable[Any] = (),
    public: Sequence[Any] = (),
    wary: bool = True,
) -> Column:
    """Hold a column as numbers or as levels, or leave it opaque if it could identify people.

    Args:
        name: The column's name.
        cells: The column of the training data.
        named: Whether the problem names the column. Then it is never opaque.
        feature: What the user says of it, if it may change.
        codes: Its special codes.
        public: The levels that may be shown, even if few people hold them.
        wary: Whether mostly rare values are enough to leave it opaque. If not, they must look
            like IDs.
    """
    where = f"features[{name!r}]"
    declared = listed(where, feature.levels) if isinstance(feature, Ordinal) else []
    check_limit(where, len(declared), "levels", MOST_LEVELS)
    if named and cells.dtype != "category":  # a code need not be in the data
        declared += [code for code in codes if isinstance(code, str)]
    cells = _in_known_dtype(cells)
    dtype = str(cells.dtype)
    if cells.dtype.kind in "iufb" or (dtype == "object" and infer_dtype(cells) in _NUMBERS):
        if cells.dtype.kind in "iu" and not named and (cells.abs() >= 2**53).any():
            return Column(name, dtype, "opaque", (0,))  # a float would round such an ID
        if not all(map(is_number, listed(where, getattr(feature, "special", None)))):
            raise ProblemError(f"{where}: special must list numbers.")
        return Column(name, dtype, "number")
    if not all(isinstance(plain(cell), _LEVEL) for cell in cells.dropna()[:MOST_LEVELS]):
        if named:
            raise ProblemError(f"{name!r} has the dtype {dtype}. Use a number or text instead.")
        return Column(name, dtype, "opaque", (0 if cells.dtype.kind == "m" else _DAY,))
    counts = cells.value_counts(sort=False)
    if len(counts) > MOST_LEVELS and named:
        raise ProblemError(
            f"{name!r} has {len(counts):,} levels, past the limit of {MOST_LEVELS:,}. Group them."
        )
    if not named and (len(counts) > MOST_LEVELS or _identifies(counts[counts > 0], wary)):
        return Column(name, dtype, "opaque", (_filler(counts),))
    seen = counts.index.tolist() if dtype == "category" else sorted(counts.index, key=str)
    levels = tuple(dict.fromkeys(map(plain, [*seen, *declared])))
    none = dtype == "object" and any(cell is None for cell in cells[cells.isna()][:1])
    ordered = dtype == "category" and cells.cat.ordered
    column = Column(name, dtype, "level", levels=levels, ordered=ordered, blank_is_none=none)
    return with_rare(column, cells, levels=levels, public=public)


def levels_named(name: Name, *stated: Any) -> list[Any]:
    """List the levels that a feature or a `Valid` spells out."""
    named = []
    for item in stated:
        named += listed(f"The levels of {name!r}", getattr(item, "levels", None))
        transitions = getattr(item, "transitions", None)
        for old, new in transitions.items() if isinstance(transitions, Mapping) else ():
            named += [old, *listed(f"features[{name!r}]: transitions", new)]
    return named


def with_rare(
    column: Column, cells: pd.Series, *, levels: Iterable[Any], public: Sequence[Any]
) -> Column:
    """Mark those of a column's `levels` that few people hold, unless they are `public`."""
    counts = cells.value_counts(sort=False)
    few = (counts <= 1) | ((counts < COMMON) & (counts < len(cells) / 20))
    # A flag or a bin of amounts is nobody's own.
    scarce = {
        level
        for level in map(plain, counts.index[few])
        if isinstance(level, str | int | float) and level not in (0, 1)
    }
    rare = scarce - set(public) if scarce else set()
    return replace(column, rare=tuple(level for level in levels if level in rare))


def _in_known_dtype(cells: pd.Series) -> pd.Series:
    """A column is stored with the name of its dtype, so the name must be enough to restore it."""
    if isinstance(cells.dtype, pd.SparseDtype):
        return cells.sparse.to_dense()
    try:
        pandas_dtype(str(cells.dtype))
    except TypeError, ValueError, NotImplementedError:
        return cells.astype(object)
    return cells


def _identifies(counts: pd.Series, wary: bool) -> bool:
    if not wary:
        return len(counts) > max(20, counts.sum() / 2)
    many = len(counts) >= 10 or len(counts) == counts.sum() >= COMMON
    return bool(many and (counts < COMMON).mean() > 0.5)


def _filler(counts: pd.Series) -> Any:
    """Return a value for synthetic rows that the model may accept, and that is no one's own."""
    if counts.max() >= COMMON:
        return plain(counts.idxmax())
    return _DAY if re.match(r"\d{4}-\d\d-\d\d", str(counts.idxmax())) else "0"


def sample_rows(data: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return up to `count` rows, always the same ones."""
    return data if len(data) <= count else data.sample(count, random_state=0)


def encoded_sample(
    schema: Schema, data: pd.DataFrame, count: int = _SAMPLE
) -> tuple[Floats, pd.DataFrame]:
    """Return the rows of a sample that can be encoded: as a matrix, and as they are."""
    rows = sample_rows(data, count)
    matrix, faults = schema.encode(rows)
    kept = np.delete(np.arange(len(rows)), list(faults))
    return matrix[kept], rows.iloc[kept]
