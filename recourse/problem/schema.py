"""Tables to a matrix of floats, and back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype, pandas_dtype

from ..arrays import Array
from ..errors import DataError, ProblemError, suggest
from ..models.columns import Column, Name
from ..models.model import Container

MOST_LEVELS = 1_000
COMMON = 5  # a value that this many people share says nothing about one of them
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")

Faults = dict[int, str]  # why a row is invalid, by position


def plain(value: Any) -> Any:
    """Turn a NumPy scalar into Python's own."""
    return value.item() if isinstance(value, np.generic) else value


def as_frame(table: Any, what: str, names: Sequence[Name] = ()) -> tuple[pd.DataFrame, Container]:
    """Take any supported table. An array gets `names` for its columns."""
    container: Container = "pandas"
    if type(table).__module__.startswith("polars") and hasattr(table, "columns"):
        table, container = table.to_pandas(), "polars"
    elif isinstance(table, pd.Series):
        table = pd.DataFrame([table])
    elif isinstance(table, Mapping):
        table = pd.DataFrame([table]) if all(map(np.isscalar, table.values())) else table
    elif isinstance(table, np.ndarray) and table.ndim in (1, 2):
        table, container = pd.DataFrame(np.atleast_2d(table)), "numpy"
        if names and table.shape[1] != len(names):
            raise DataError(f"{what} has {table.shape[1]} columns; the data had {len(names)}.")
        table.columns = list(names) or table.columns
    if not isinstance(table, pd.DataFrame):
        raise DataError(
            f"{what} must be a pandas or polars DataFrame or a NumPy array, "
            f"not {type(table).__name__}."
        )
    if not table.columns.is_unique:
        twice = table.columns[table.columns.duplicated()][0]
        raise DataError(f"{what} has two columns named {twice!r}. Rename or drop one.")
    return table, container


def infer_column(name: Name, cells: pd.Series, named: bool, declared: Iterable[Any]) -> Column:
    """Decide how to hold a column. One that the problem `named` is always encoded."""
    dtype = str(cells.dtype)
    if is_numeric_dtype(cells.dtype) or (dtype == "object" and infer_dtype(cells) in _NUMBERS):
        if "int" in dtype.lower() and not named and (cells.abs() >= 2**53).any():
            return Column(name, dtype, "opaque", (0,))  # a float would round such an ID
        return Column(name, dtype, "number")
    if cells.dtype.kind in "mM" or any(isinstance(c, list | dict | np.ndarray) for c in cells[:1]):
        if named:
            raise ProblemError(f"{name!r} has the dtype {dtype}. Use a number or text instead.")
        return Column(name, dtype, "opaque", (0,))
    counts = cells.value_counts(sort=False)
    if len(counts) > MOST_LEVELS and named:
        raise ProblemError(
            f"{name!r} has {len(counts):,} levels, past the limit of {MOST_LEVELS:,}. Group them."
        )
    like_an_id = np.count_nonzero(counts) > max(20, len(cells) / 2)
    if len(counts) > MOST_LEVELS or (like_an_id and not named):
        return Column(name, dtype, "opaque", (counts.idxmax() if counts.max() >= COMMON else "0",))
    seen = counts.index.tolist() if dtype == "category" else sorted(counts.index, key=str)
    levels = tuple(dict.fromkeys(map(plain, [*seen, *declared])))
    none = dtype == "object" and any(cell is None for cell in cells[cells.isna()][:1])
    return Column(name, dtype, "level", levels, dtype == "category" and cells.cat.ordered, none)


def column_values(column: Column, cells: pd.Series, faults: Faults) -> Array:
    """Encode one column, and note the cells that are not numbers where numbers are due."""
    if column.kind == "opaque":
        return np.zeros(len(cells))
    if column.kind == "level":
        codes, levels = _factorised(cells)
        known = [column.codes.get(level, len(column.levels)) for level in levels]
        return np.array([*known, np.nan], float)[codes]
    if cells.dtype.kind in "iufb":
        held = cells.values
        quick = isinstance(held, np.ndarray)
        values = held.astype(float) if quick else cells.to_numpy(float, na_value=np.nan)
        bad = np.isinf(values)
    else:
        cells = cells.astype(object)
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        bad = ~np.isfinite(values) & cells.notna().to_numpy()
    if bad.any():
        for row, cell in zip(np.flatnonzero(bad).tolist(), cells[bad], strict=True):
            faults.setdefault(row, f"{column.name} is {plain(cell)!r}, not a finite number.")
        values = np.where(bad, np.nan, values)
    return values.astype(np.float32).astype(float) if column.single else values


def _factorised(cells: pd.Series) -> tuple[Array, list[Any]]:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.array.codes, cells.dtype.categories.tolist()
    try:
        codes, levels = pd.factorize(cells.array)
    except TypeError:  # a list in a cell is just one more unseen level
        codes, levels = pd.factorize(cells.map(lambda c: c if np.isscalar(c) else repr(c)).array)
    return codes, list(levels)


def cast(values: Array, dtype: Any) -> Any:
    """Give numbers a dtype, unless that would change one of them."""
    dtype = _dtype_named(dtype) if isinstance(dtype, str) else dtype
    if dtype.kind not in "iufb" or dtype == values.dtype:
        return values
    with np.errstate(all="ignore"):
        if isinstance(dtype, np.dtype):
            result = values.astype(dtype)
            return result if _fits(result, values) else values
        try:
            result = pd.array(values, dtype="Float64").astype(dtype)
        except (TypeError, ValueError):
            return values
    return result if _fits(result.to_numpy(float, na_value=np.nan), values) else values


def _fits(result: Array, values: Array) -> bool:
    return bool(((result == values) | ((result != result) & (values != values))).all())


_dtype_named = cache(pandas_dtype)


class Schema:
    """The columns that a problem needs; the model's own come first."""

    def __init__(self, columns: Sequence[Column], n_inputs: int) -> None:
        self.columns = list(columns)
        self.inputs = self.columns[:n_inputs]
        self.position = {column.name: j for j, column in enumerate(columns)}

    def encode(self, rows: pd.DataFrame) -> tuple[Array, Faults]:
        matrix = np.empty((len(rows), len(self.columns)))
        faults: Faults = {}
        for j, column in enumerate(self.columns):
            if column.name not in rows.columns:
                spare = [name for name in rows.columns if name not in self.position]
                hint = suggest(column.name, spare) if spare else "Add it."
                raise DataError(f"The rows lack the column {column.name!r}. {hint}")
            matrix[:, j] = column_values(column, rows[column.name], faults)
        return matrix, faults

    def decode(self, matrix: Array, source: pd.DataFrame | None, row: Array) -> pd.DataFrame:
        """Rebuild the model's columns in their training dtypes.

        What the matrix cannot hold (opaque cells, unseen levels) is taken from `source` at `row`.
        """
        cells = {}
        for j, column in enumerate(self.inputs):
            values = matrix[:, j]
            if column.kind == "number":
                cells[column.name] = cast(values, column.dtype)
            elif column.kind == "level":
                cells[column.name] = self._levels(column, values, source, row)
            elif source is not None:
                cells[column.name] = source[column.name].array.take(row)
            else:
                cells[column.name] = pd.Series(column.levels * len(values)).astype(column.dtype)
        return pd.DataFrame(cells, copy=False)

    @cached_property
    def _categories(self) -> dict[Name, pd.CategoricalDtype]:
        categories = [column for column in self.inputs if column.dtype == "category"]
        return {c.name: pd.CategoricalDtype(list(c.levels), c.ordered) for c in categories}

    def _levels(
        self, column: Column, values: Array, source: pd.DataFrame | None, row: Array
    ) -> Any:
        codes = np.where(np.isnan(values), -1, values).astype(int)
        levels = list(column.levels)
        if (unseen := codes == len(levels)).any():
            assert source is not None
            extra, others = _factorised(source[column.name].iloc[row[unseen]].astype(object))
            codes[unseen] += extra
            levels += others
        if column.dtype == "category":
            dtype = pd.CategoricalDtype(levels, column.ordered) if unseen.any() else None
            return pd.Categorical.from_codes(codes, dtype=dtype or self._categories[column.name])
        choices = np.fromiter([*levels, None if column.blank_is_none else np.nan], object)
        if column.dtype == "object":
            return pd.Series(choices[codes], dtype=object)
        return pd.array(choices, dtype=column.dtype).take(codes)


def with_changes(cells: pd.Series, column: Column, changed: Array, values: Array) -> pd.Series:
    """Put new matrix values into a user's column. Its dtype widens only if it cannot hold them."""
    new = values
    if column.kind == "level":
        new = np.fromiter(column.levels, object)[values.astype(int)]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.add_categories(
            [v for v in pd.unique(new) if v not in cells.cat.categories]
        )
    elif column.kind == "number" and is_numeric_dtype(cells.dtype):
        new = cast(values, cells.dtype)
        if new.dtype != cells.dtype:
            cells = cells.astype(float)
    elif column.kind == "number":
        cells, new = cells.astype(object), cast(values, column.dtype)
    elif not all(isinstance(level, str) for level in new) or is_numeric_dtype(cells.dtype):
        new = pd.Series(new).infer_objects().array
        cells = cells if new.dtype == cells.dtype else cells.astype(object)
    result = cells.array.copy()
    result[changed] = new
    return pd.Series(result, cells.index, cells.dtype, copy=False)
