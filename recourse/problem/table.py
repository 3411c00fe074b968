"""Frames as plain lists of arrays.

pandas takes longer to hand out or to replace one column than a search takes for a row. So a frame
is taken apart once, worked on as arrays, and put together once.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.internals import create_dataframe_from_blocks

from ..arrays import Bools, Floats, Ints
from ..models.columns import Column

type Cells = Any  # of one column: a NumPy array, or one of pandas' extension arrays

_TEXT = pd.Series([""]).dtype
_EXACT = 2.0**53  # a float holds every whole number below this
# With few rows and many columns, copying all numbers at once is quicker than asking for each.
_FEW_ROWS = 200
_MANY_COLUMNS = 12


@dataclass
class Table:
    """A frame's columns and labels."""

    columns: list[Cells]
    names: pd.Index
    index: pd.Index
    attrs: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Table:
        """Take a frame apart. The columns may be its own memory, so only read them."""
        if numbers := _plain_numbers(frame):
            places = range(frame.shape[1])
            columns = [numbers[j] if j in numbers else cells_of(frame.iloc[:, j]) for j in places]
        else:
            columns = [cells_of(series) for _, series in frame.items()]
        return cls(columns, frame.columns, frame.index, frame.attrs)

    def take(self, row: Ints) -> Table:
        """Copy some rows."""
        return Table(
            columns=[cells.take(row) for cells in self.columns],
            names=self.names.view(),
            index=self.index.take(row),
            attrs=copy.deepcopy(self.attrs) if self.attrs else {},
        )

    def to_frame(self) -> pd.DataFrame:
        """Put a frame together. It takes the extension arrays over, without a copy."""
        blocks = _blocks(self.columns)
        frame = create_dataframe_from_blocks(blocks, self.index.view(), self.names.view())
        if self.attrs:
            frame.attrs = self.attrs
        return frame


def cells_of(series: pd.Series) -> Cells:
    """Return what a Series holds. Times stay in pandas' arrays, whose cells are `Timestamp`s."""
    dtype = series.dtype
    return series.values if isinstance(dtype, np.dtype) and dtype.kind not in "mM" else series.array


def as_series(cells: Cells) -> pd.Series:
    return pd.Series(cells, dtype=cells.dtype, copy=False)


def text_columns(lines: NDArray[np.object_]) -> list[Cells]:
    """Give each line of a matrix of strings pandas' own dtype for text, all in one step."""
    if isinstance(_TEXT, np.dtype):
        return list(lines)
    texts = pd.array(lines.ravel(), dtype=_TEXT)
    width = lines.shape[1]
    return [texts[k * width : (k + 1) * width] for k in range(len(lines))]


def is_plain_number(dtype: Any) -> bool:
    """Whether this is one of NumPy's own types of number, and no wider than a float."""
    return isinstance(dtype, np.dtype) and dtype.kind in "iufb" and dtype.itemsize <= 8


def _plain_numbers(frame: pd.DataFrame) -> dict[int, Cells]:
    """Take the columns of plain numbers at once, by position, if that is quicker and exact."""
    height, width = frame.shape
    if height > _FEW_ROWS or width <= _MANY_COLUMNS:
        return {}
    dtypes = frame.dtypes.tolist()
    places = [j for j, dtype in enumerate(dtypes) if is_plain_number(dtype)]
    if len(places) <= _MANY_COLUMNS:
        return {}
    if len(places) < width:
        frame = frame.take(places, axis=1)
    numbers = frame.to_numpy(float).T
    if (np.abs(numbers) >= _EXACT).any():
        return {}
    return {j: cells.astype(dtypes[j]) for j, cells in zip(places, numbers, strict=True)}


def _blocks(columns: Sequence[Cells]) -> list[tuple[Cells, Ints]]:
    """Lay columns out as pandas does: a matrix for each NumPy dtype, and the others alone."""
    blocks = []
    places: dict[np.dtype[Any], list[int]] = {}
    for j, cells in enumerate(columns):
        if isinstance(cells, np.ndarray):
            places.setdefault(cells.dtype, []).append(j)
        else:
            blocks.append((cells, np.array([j])))
    for dtype, own in places.items():
        blocks.append((np.array([columns[j] for j in own], dtype), np.array(own)))
    return blocks


def cast(values: Floats, dtype: Any) -> Cells:
    """Give numbers a dtype, unless that would change one of them."""
    dtype = pd.api.types.pandas_dtype(dtype) if isinstance(dtype, str) else dtype
    if dtype.kind not in "iufb" or dtype == values.dtype:
        return values
    with np.errstate(all="ignore"):
        if isinstance(dtype, np.dtype):
            result = values.astype(dtype)
            return result if _same(result, values) else values
        try:
            nullable = pd.array(values, dtype="Float64").astype(dtype)
        except TypeError, ValueError:
            return values
    return nullable if _same(nullable.to_numpy(float, na_value=np.nan), values) else values


def _same(result: Cells, values: Floats) -> bool:
    equal = result == values
    return bool(equal.all() or (equal | (np.isnan(result) & np.isnan(values))).all())


def with_changes(cells: Cells, column: Column, changed: Bools, values: Floats) -> Cells:
    """Copy a column, with new matrix values. Its dtype widens only if it cannot hold them."""
    if isinstance(cells.dtype, pd.SparseDtype):
        dense = with_changes(cells.to_dense(), column, changed, values)
        return as_series(dense).astype(cells.dtype).array
    new: Cells = values
    if column.kind == "level":
        new = np.fromiter(column.levels, object)[values.astype(int)]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _with_levels(cells, changed, new.tolist())
    if new.dtype == object and not all(isinstance(value, int | float) for value in new):
        cells = cells if isinstance(cells.dtype, pd.StringDtype) else cells.astype(object)
    elif cells.dtype.kind in "iufb":
        new = cast(new.astype(float), cells.dtype)
        cells = cells if new.dtype == cells.dtype else cells_of(as_series(cells).astype(float))
    else:
        cells = cells.astype(object)
        new = cast(values, column.dtype) if column.kind == "number" else new
    result = cells.copy()
    result[changed] = new
    return result


def _with_levels(cells: pd.Categorical, changed: Bools, levels: list[Any]) -> pd.Categorical:
    """Set codes directly: assigning to a categorical takes a millisecond."""
    code_of = {level: code for code, level in enumerate(cells.categories.tolist())}
    if unknown := [level for level in dict.fromkeys(levels) if level not in code_of]:
        cells = cells.add_categories(unknown)
        code_of |= {level: code for code, level in enumerate(unknown, len(code_of))}
    codes = cells.codes.copy()
    codes[changed] = [code_of[level] for level in levels]
    return pd.Categorical.from_codes(codes, dtype=cells.dtype, validate=False)
