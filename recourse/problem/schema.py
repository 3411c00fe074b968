"""Tables to a matrix of floats, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like, pandas_dtype

from ..arrays import Array, Bools, Floats
from ..errors import DataError, suggest
from ..models.columns import Column, Name
from ..models.model import Container

Faults = dict[int, str]  # why a row is invalid, by position


def plain(value: Any) -> Any:
    """Turn a NumPy scalar into Python's own."""
    return value.item() if isinstance(value, np.generic) else value


def as_frame(table: Any, what: str, names: Sequence[Name] = ()) -> tuple[pd.DataFrame, Container]:
    """Take any supported table. An array gets `names` for its columns."""
    container: Container = "pandas"
    if type(table).__module__.startswith("polars") and hasattr(table, "columns"):
        table, container = _from_polars(table), "polars"
    elif isinstance(table, pd.Series):
        table = pd.DataFrame([table])
    elif isinstance(table, Mapping):
        table = table if any(map(is_list_like, table.values())) else pd.DataFrame([table])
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


def _from_polars(table: Any) -> pd.DataFrame:
    frame = table.to_pandas()
    for cells in table:  # by default, integers with a gap would become floats, and dates times
        if cells.dtype.is_integer() and cells.null_count():
            frame[cells.name] = pd.array(cells.to_list(), dtype=str(cells.dtype))
        elif str(cells.dtype) == "Date":
            frame[cells.name] = cells.to_pandas(use_pyarrow_extension_array=True)
    return frame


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
        huge = np.array([isinstance(cell, int) and abs(cell) > 1e308 for cell in cells], bool)
        values = pd.to_numeric(cells.mask(huge, np.inf), errors="coerce").to_numpy(
            float, na_value=np.nan
        )
        bad = ~np.isfinite(values) & cells.notna().to_numpy()
    if bad.any():
        for row, cell in zip(np.flatnonzero(bad).tolist(), cells[bad], strict=True):
            faults.setdefault(row, f"{column.name} is {plain(cell)!r}, not a finite number.")
        values = np.where(bad, np.nan, values)
    return values.astype(np.float32).astype(float) if column.single else values


def is_blank_text(cells: pd.Series) -> Array:
    """Mark the cells that are missing, or hold nothing but spaces."""
    if cells.dtype.kind != "O":
        return cells.isna().to_numpy()
    return (cells.isna() | (cells.astype(str).str.strip() == "")).to_numpy(bool)


def _factorised(cells: pd.Series) -> tuple[Array, list[Any]]:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.array.codes, cells.dtype.categories.tolist()
    try:
        codes, levels = cells.array.factorize()
    except TypeError:  # a list in a cell is just one more unseen level
        codes, levels = cells.map(lambda c: c if np.isscalar(c) else repr(c)).array.factorize()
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
        self._input_names = pd.DataFrame(columns=[column.name for column in self.inputs]).columns
        self._doubles = np.array([c.kind == "number" and not c.single for c in columns])

    def encode(self, rows: pd.DataFrame) -> tuple[Array, Faults]:
        matrix = np.empty((len(rows), len(self.columns)))
        faults: Faults = {}
        given = {name: k for k, name in enumerate(rows.columns.tolist())}
        place = np.array([given.get(name, -1) for name in self.position])
        for j in np.flatnonzero(place < 0):
            name, spare = self.columns[j].name, [c for c in rows.columns if c not in self.position]
            hint = suggest(name, spare) if spare else "Add it."
            raise DataError(f"The rows lack the column {name!r}. {hint}")
        # Taking a column from pandas is slow, so plain numbers are taken all at once.
        dtypes = rows.dtypes.to_numpy()[place]
        done = self._doubles & [isinstance(d, np.dtype) and d.kind in "iuf" for d in dtypes]
        if np.count_nonzero(done) == len(given):
            numbers = rows.to_numpy(float)[:, place[done]]
        else:
            numbers = rows.take(place[done], axis=1).to_numpy(float)
        matrix[:, done] = numbers
        done[done] = ~np.isinf(numbers).any(axis=0)
        for j in np.flatnonzero(~done):
            matrix[:, j] = column_values(self.columns[j], rows[self.columns[j].name], faults)
        return matrix, faults

    def decode(self, matrix: Array, source: pd.DataFrame | None, row: Array) -> pd.DataFrame:
        """Rebuild the model's columns in their training dtypes.

        What the matrix cannot hold (opaque cells, unseen levels) is taken from `source` at `row`.
        """
        cells = {}
        for j, column in enumerate(self.inputs):
            values = matrix[:, j]
            if column.kind == "number":
                cells[j] = cast(values, column.dtype)
            elif column.kind == "level":
                cells[j] = self._levels(column, values, source, row)
            elif source is not None:
                cells[j] = _as(source[column.name].take(row), column.dtype)
            else:
                cells[j] = _as(pd.Series(column.levels * len(values)), column.dtype)
        frame = pd.DataFrame(cells, copy=False)
        frame.columns = self._input_names  # making an index of names takes as long as all the rest
        return frame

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
        gaps = np.flatnonzero(codes < 0)
        if column.dtype in ("object", "str") and source is not None and len(gaps):
            # Encoders tell None from NaN, so the model must see the one that the row has.
            cells, given = choices[codes], source[column.name].take(row[gaps]).to_numpy(object)
            cells[gaps] = [None if cell is None else np.nan for cell in given]
            if column.dtype == "object" or any(cell is None for cell in given):
                return pd.Series(cells, dtype=object)
        if column.dtype == "object":
            return pd.Series(choices[codes], dtype=object)
        return pd.array(choices, dtype=column.dtype).take(codes)

    def misfits(self, matrix: Array) -> Array:
        """Mark the cells that their column's integer dtype cannot hold."""
        cells = matrix[:, : len(self.inputs)]
        whole, nullable = self._whole
        return whole & (cells != np.rint(cells)) & ~(nullable & np.isnan(cells))

    def uncastable(self, source: pd.DataFrame | None, row: Array) -> Array:
        """Mark the rows with an opaque cell, such as a date, that cannot take its dtype."""
        marked = np.zeros(len(row), bool)
        for column in self.inputs:
            if (
                column.kind == "opaque"
                and column.dtype not in ("str", "object")
                and source is not None
            ):
                cells = source[column.name].take(row)
                if str(_as(cells, column.dtype).dtype) != column.dtype:
                    codes, seen = _factorised(cells)
                    kinds = [str(_as(pd.Series([cell]), column.dtype).dtype) for cell in seen]
                    marked |= (np.array([*kinds, column.dtype]) != column.dtype)[codes]
        return marked

    @cached_property
    def _whole(self) -> tuple[Array, Array]:
        whole = np.array([c.kind == "number" and c.whole for c in self.inputs])
        dtypes = [_dtype_named(c.dtype) if c.whole else None for c in self.inputs]
        return whole, np.array([not isinstance(dtype, np.dtype) for dtype in dtypes])


def _as(cells: pd.Series, dtype: str) -> pd.Series:
    """Give opaque cells their training dtype, if they can take it."""
    cells = cells.reset_index(drop=True)
    try:
        return cells if str(cells.dtype) == dtype else cells.astype(dtype)
    except (TypeError, ValueError):
        return cells


def changed_rows(schema: Schema, rows: pd.DataFrame, origin: Array, final: Array) -> pd.DataFrame:
    """Return `rows` with the cells in which their matrix `origin` differs from `final` replaced."""
    rows = rows.copy(deep=False)
    changed = np.abs(final - origin) > 0
    for j in np.flatnonzero(changed.any(axis=0)):
        column = schema.columns[j]
        at = changed[:, j]
        cells = with_changes(rows[column.name], column, at, final[at, j])
        rows.isetitem(rows.columns.get_loc(column.name), cells)
    return rows


def with_changes(
    cells: pd.Series, column: Column, changed: Bools, values: Floats
) -> pd.Series | NDArray[np.generic]:
    """Put new matrix values into a user's column. Its dtype widens only if it cannot hold them."""
    new = values
    if column.kind == "level":
        new = np.fromiter(column.levels, object)[values.astype(int)]
    if isinstance(cells.dtype, pd.SparseDtype):
        dense = with_changes(cells.sparse.to_dense(), column, changed, values)
        return pd.Series(dense, cells.index).astype(cells.dtype)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _with_levels(cells, changed, new)
    if new.dtype == object and not all(isinstance(value, int | float) for value in new):
        cells = cells if isinstance(cells.dtype, pd.StringDtype) else cells.astype(object)
    elif cells.dtype.kind in "iufb":
        new = cast(new.astype(float), cells.dtype)
        cells = cells if new.dtype == cells.dtype else cells.astype(float)
    else:
        cells = cells.astype(object)
        new = cast(values, column.dtype) if column.kind == "number" else new
    if isinstance(cells.dtype, np.dtype) and cells.dtype != object:
        numbers = cells.to_numpy(copy=True)  # pandas takes an array much faster than a Series
        numbers[changed] = new
        return numbers
    result = cells.array.copy()
    result[changed] = new
    return pd.Series(result, cells.index, cells.dtype, copy=False)


def _with_levels(cells: pd.Series, changed: Array, new: Array) -> pd.Series:
    """Set codes directly: assigning to a categorical takes a millisecond."""
    held, wanted = cells.array, new.tolist()
    known = set(held.categories.tolist())
    if unknown := [level for level in dict.fromkeys(wanted) if level not in known]:
        held = held.add_categories(unknown)
    place = {level: code for code, level in enumerate(held.categories.tolist())}
    codes = held.codes.copy()
    codes[changed] = [place[level] for level in wanted]
    return pd.Series(pd.Categorical.from_codes(codes, dtype=held.dtype), cells.index, copy=False)
