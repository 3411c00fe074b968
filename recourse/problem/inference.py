"""Decide, from the training data, how to hold each column."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype, pandas_dtype

from ..errors import ProblemError
from ..models.columns import Column, Name
from .limits import MOST_LEVELS
from .schema import plain

COMMON = 5  # a value that this many people share says nothing about one of them
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_LEVEL = str | int | float | pd.Interval
_DAY = "2000-01-01"


def infer_column(
    name: Name, cells: pd.Series, named: bool, declared: Iterable[Any] = (), wary: bool = True
) -> Column:
    """A column that the problem `named` is always encoded.

    Of the others, those whose values could identify people are left opaque: if `wary`, all with
    mostly rare values, and otherwise only those that look like IDs.
    """
    cells = _in_known_dtype(cells)
    dtype = str(cells.dtype)
    if cells.dtype.kind in "iufb" or (dtype == "object" and infer_dtype(cells) in _NUMBERS):
        if cells.dtype.kind in "iu" and not named and (cells.abs() >= 2**53).any():
            return Column(name, dtype, "opaque", (0,))  # a float would round such an ID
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
    return Column(name, dtype, "level", levels, dtype == "category" and cells.cat.ordered, none)


def _in_known_dtype(cells: pd.Series) -> pd.Series:
    """A column is stored with the name of its dtype, so the name must be enough to restore it."""
    if isinstance(cells.dtype, pd.SparseDtype):
        return cells.sparse.to_dense()
    try:
        pandas_dtype(str(cells.dtype))
    except (TypeError, ValueError, NotImplementedError):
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
