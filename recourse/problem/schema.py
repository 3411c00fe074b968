"""Tables to a matrix of floats, and back."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, pandas_dtype

from ..arrays import Bools, Floats, Ints
from ..errors import DataError, suggest
from ..models.columns import Column, Name
from ..models.frames import with_exact_integers
from ..models.model import Container
from .table import Cells, Table, as_series, cast, cells_of, is_plain_number, with_changes

Faults = dict[int, str]  # why a row is invalid, by position


def plain(value: Any) -> Any:
    """Turn a NumPy scalar into Python's own."""
    return value.item() if isinstance(value, np.generic) else value


def as_frame(table: Any, what: str, names: Sequence[Name] = ()) -> tuple[pd.DataFrame, Container]:
    """Take any supported table. An array gets `names` for its columns."""
    container: Container = "pandas"
    if type(table).__module__.startswith("polars") and hasattr(table, "columns"):
        table = _from_polars(table)
        container = "polars"
    elif isinstance(table, pd.Series):
        table = pd.DataFrame([table])
    elif isinstance(table, Mapping):
        table = table if any(map(is_list_like, table.values())) else pd.DataFrame([table])
    elif isinstance(table, np.ndarray) and table.ndim in (1, 2):
        table = pd.DataFrame(np.atleast_2d(table))
        container = "numpy"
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
    frame = with_exact_integers(table)
    for cells in table:  # by default, dates would become times
        if str(cells.dtype) == "Date":
            frame[cells.name] = cells.to_pandas(use_pyarrow_extension_array=True)
    return frame


def column_values(column: Column, cells: pd.Series, faults: Faults) -> Floats:
    """Encode one column, and note the cells that are not numbers where numbers are due."""
    if column.kind == "opaque":
        return np.zeros(len(cells))
    if column.kind == "level":
        codes, levels = _factorised(cells_of(cells))
        return _recoding(column, levels)[codes]
    if cells.dtype.kind in "iufb":
        values: Floats = cells.to_numpy(float, na_value=np.nan, copy=True)
        bad = np.isinf(values)
    else:
        cells = cells.astype(object)
        huge = np.array([isinstance(cell, int) and abs(cell) > 1e308 for cell in cells], bool)
        numbers = pd.to_numeric(cells.mask(huge, np.inf), errors="coerce")
        values = numbers.to_numpy(float, na_value=np.nan)
        bad = ~np.isfinite(values) & cells.notna().to_numpy()
    if bad.any():
        for row, cell in zip(np.flatnonzero(bad).tolist(), cells[bad], strict=True):
            faults.setdefault(row, f"{column.name} is {plain(cell)!r}, not a finite number.")
        values = np.where(bad, np.nan, values)
    return values.astype(np.float32).astype(float) if column.single else values


def is_blank_text(cells: pd.Series) -> Bools:
    """Mark the cells that are missing, or hold nothing but spaces."""
    blank = cells.isna()
    if cells.dtype.kind == "O":
        blank |= cells.astype(str).str.strip() == ""
    return np.asarray(blank, bool)


def _factorised(cells: Cells) -> tuple[Ints, list[Any]]:
    """Return each cell's position in a list of levels, or -1 if it is missing, and that list."""
    if isinstance(cells, pd.Categorical):
        return cells.codes, cells.categories.tolist()
    try:
        codes, levels = pd.factorize(cells)
    except TypeError:  # a list in a cell is just one more unseen level
        hashable = [cell if np.isscalar(cell) else repr(cell) for cell in cells]
        codes, levels = pd.factorize(np.array(hashable, object))
    return codes, levels.tolist()


def _recoding(column: Column, levels: list[Any]) -> Floats:
    """Return what the matrix holds for each of `levels`, and last for a missing cell."""
    unseen = len(column.levels)
    return np.array([*(column.codes.get(level, unseen) for level in levels), np.nan], float)


class Schema:
    """The columns that a problem needs; the model's own come first."""

    def __init__(self, columns: Sequence[Column], n_inputs: int) -> None:
        self.columns = list(columns)
        self.inputs = self.columns[:n_inputs]
        self.position = {column.name: j for j, column in enumerate(columns)}
        self._input_names = pd.DataFrame(columns=[column.name for column in self.inputs]).columns
        self._single = [j for j, c in enumerate(columns) if c.kind == "number" and c.single]
        self.defaults = {c.name: c.default for c in columns if c.default is not None}
        # By column, the categories that rows last had, and their `_recoding`.
        self._recodings: dict[int, tuple[pd.Index, Floats]] = {}

    def encode(self, rows: pd.DataFrame | Table) -> tuple[Floats, Faults]:
        """Return a line of floats for each row, and note the cells that should be numbers."""
        columns = self._own_columns(rows if isinstance(rows, Table) else Table.of(rows))
        by_column = np.empty((len(columns), len(rows.index)))
        for j, (column, cells) in enumerate(zip(self.columns, columns, strict=True)):
            if column.kind == "level":
                by_column[j] = self._encoded_levels(j, cells)
            elif column.kind == "opaque":
                by_column[j] = 0.0
            else:  # inf marks the columns that need a closer look
                by_column[j] = cells if is_plain_number(cells.dtype) else np.inf
        faults: Faults = {}
        for j in np.flatnonzero(np.isinf(by_column).any(axis=1)).tolist():
            by_column[j] = column_values(self.columns[j], as_series(columns[j]), faults)
        for name, default in self.defaults.items():
            np.nan_to_num(by_column[self.position[name]], copy=False, nan=default)
        if self._single:
            by_column[self._single] = by_column[self._single].astype(np.float32)
        return by_column.T.copy(), faults

    def absent_states(self, given: Collection[Any]) -> dict[Any, float]:
        """Return the default of each state that is not among the `given` columns.

        One that is there in another spelling is refused, or its values would be lost unnoticed.
        """
        absent = {name: value for name, value in self.defaults.items() if name not in given}
        if absent:
            spare = {_letters(other): other for other in given if other not in self.position}
            for name in absent:
                if (other := spare.get(_letters(name))) is not None:
                    raise DataError(f"{other!r} looks like the state {name!r}. Spell it that way.")
        return absent

    def _own_columns(self, table: Table) -> list[Cells]:
        given = dict(zip(table.names.tolist(), table.columns, strict=True))
        for name, default in self.absent_states(given).items():
            given[name] = np.full(len(table.index), default)
        for name in self.position:
            if name not in given:
                spare = [other for other in given if other not in self.position]
                hint = suggest(name, spare) if spare else "Add it."
                raise DataError(f"The rows lack the column {name!r}. {hint}")
        return [given[name] for name in self.position]

    def _encoded_levels(self, j: int, cells: Cells) -> Floats:
        column = self.columns[j]
        if not isinstance(cells, pd.Categorical):
            codes, levels = _factorised(cells)
            return _recoding(column, levels).take(codes)
        categories = cells.dtype.categories
        last = self._recodings.get(j)
        if last is None or last[0] is not categories:
            last = categories, _recoding(column, categories.tolist())
            if len(column.levels) not in last[1]:  # a problem keeps nothing new of an applicant
                self._recodings[j] = last
        return np.asarray(last[1].take(cells.codes))

    def decode(self, matrix: Floats, source: pd.DataFrame | None, row: Ints | None) -> pd.DataFrame:
        """Rebuild the model's columns in their training dtypes.

        What the matrix cannot hold (opaque cells, unseen levels) is taken from `source` at `row`.
        """
        columns: dict[int, Cells] = {}
        for (kind, dtype), places in self._alike.items():
            block = matrix.T[places]
            if kind == "number":
                decoded = _numbers(block, dtype)
            elif kind == "level":
                decoded = self._levels(places.tolist(), block, source, row)
            else:
                decoded = [_opaque(self.inputs[j], len(matrix), source, row) for j in places]
            columns.update(zip(places.tolist(), decoded, strict=True))
        in_order = [columns[j] for j in range(len(self.inputs))]
        # Not a RangeIndex, which pandas is slower to align when a model recodes its columns.
        index = pd.Index(np.arange(len(matrix)), copy=False)
        return Table(in_order, names=self._input_names, index=index).to_frame()

    @cached_property
    def _alike(self) -> dict[tuple[str, Any], Ints]:
        """The model's columns that are decoded together: by kind, and numbers by dtype too."""
        groups: dict[tuple[str, Any], list[int]] = {}
        for j, column in enumerate(self.inputs):
            dtype = pandas_dtype(column.dtype) if column.kind == "number" else None
            groups.setdefault((column.kind, dtype), []).append(j)
        return {key: np.array(places) for key, places in groups.items()}

    @cached_property
    def _choices(self) -> dict[int, Cells]:
        """For each column of levels, the cell that each code stands for."""
        columns = enumerate(self.inputs)
        return {j: _choices(c, list(c.levels)) for j, c in columns if c.kind == "level"}

    def _levels(
        self, places: list[int], block: Floats, source: pd.DataFrame | None, row: Ints | None
    ) -> list[Cells]:
        all_codes = np.fmax(block, -1.0).astype(int)  # -1 where a cell is missing
        highest = all_codes.max(axis=1, initial=0).tolist()
        lowest = all_codes.min(axis=1, initial=0).tolist()
        decoded = []
        for j, codes, low, high in zip(places, all_codes, lowest, highest, strict=True):
            column = self.inputs[j]
            choices = self._choices[j]
            if high == len(column.levels) and (unseen := codes == high).any():
                assert source is not None
                assert row is not None
                given = source[column.name].iloc[row[unseen]].to_numpy(object)
                extra, others = _factorised(given)
                codes[unseen] += extra
                choices = _choices(column, [*column.levels, *others])
            cells = choices.take(codes)
            if low < 0 and column.dtype in ("object", "str") and source is not None:
                cells = _with_own_blanks(cells, codes < 0, source[column.name].take(row))
            decoded.append(cells)
        return decoded

    def misfits(self, matrix: Floats) -> Bools:
        """Mark the cells that their column's integer dtype cannot hold."""
        cells = matrix[:, : len(self.inputs)]
        whole, nullable = self._whole
        marked: Bools = whole & (cells != np.rint(cells))
        return marked if nullable is None else marked & ~(nullable & np.isnan(cells))

    @cached_property
    def _whole(self) -> tuple[Bools, Bools | None]:
        """The model's columns of integers, and those of them that take blanks, if there are any."""
        whole = [c.kind == "number" and c.whole for c in self.inputs]
        nullable = [
            is_whole and not isinstance(pandas_dtype(column.dtype), np.dtype)
            for column, is_whole in zip(self.inputs, whole, strict=True)
        ]
        return np.array(whole), np.array(nullable) if any(nullable) else None

    def widening(self, matrix: Floats, source: pd.DataFrame | None, row: Ints) -> Bools:
        """Mark the rows with a cell that cannot take its column's dtype: a fraction, a bad date."""
        marked: Bools = np.asarray(self.misfits(matrix).any(axis=1))
        if source is None:
            return marked
        for column in self._typed_opaque:
            cells = source[column.name].take(row)
            if str(_as(cells, column.dtype).dtype) != column.dtype:
                codes, seen = _factorised(cells_of(cells))
                kinds = [str(_as(pd.Series([cell]), column.dtype).dtype) for cell in seen]
                marked |= (np.array([*kinds, column.dtype]) != column.dtype)[codes]
        return marked

    @cached_property
    def _typed_opaque(self) -> list[Column]:
        return [c for c in self.inputs if c.kind == "opaque" and c.dtype not in ("str", "object")]


def _numbers(block: Floats, dtype: Any) -> list[Cells]:
    """Give each line of `block` a dtype, if it can take it."""
    if isinstance(dtype, np.dtype) and (together := cast(block, dtype)).dtype == dtype:
        return list(together)
    return [cast(values, dtype) for values in block]


def _choices(column: Column, levels: list[Any]) -> Cells:
    """Return `levels` in the column's dtype, followed by a missing cell."""
    if column.dtype == "category":
        dtype = pd.CategoricalDtype(levels, column.ordered)
        return pd.Categorical.from_codes([*range(len(levels)), -1], dtype=dtype)
    choices = np.fromiter([*levels, None if column.blank_is_none else np.nan], object)
    return choices if column.dtype == "object" else cells_of(pd.Series(choices, dtype=column.dtype))


def _with_own_blanks(cells: Cells, blank: Bools, given: pd.Series) -> Cells:
    """Encoders tell None from NaN, so the model must see the one that the row has."""
    own = [None if cell is None else np.nan for cell in given[blank].to_numpy(object)]
    if cells.dtype != object and None not in own:
        return cells
    cells = cells.astype(object)
    cells[blank] = own
    return cells


def _opaque(column: Column, count: int, source: pd.DataFrame | None, row: Ints | None) -> Cells:
    cells = pd.Series(column.levels * count) if source is None else source[column.name].take(row)
    return cells_of(_as(cells, column.dtype))


def _as(cells: pd.Series, dtype: str) -> pd.Series:
    """Give opaque cells their training dtype, if they can take it."""
    try:
        return cells if str(cells.dtype) == dtype else cells.astype(dtype)
    except TypeError, ValueError:
        return cells


def changed_rows(
    schema: Schema, rows: pd.DataFrame | Table, origin: Floats, final: Floats
) -> pd.DataFrame:
    """Return `rows` with the cells in which their matrix `origin` differs from `final` replaced.

    The result takes over a `Table`'s columns, but shares nothing with a frame.
    """
    table = rows if isinstance(rows, Table) else Table.of(rows).take(np.arange(len(rows)))
    names = table.names.tolist()
    changed = (final != origin) & ~np.isnan(final)
    for j in np.flatnonzero(changed.any(axis=0)).tolist():
        column = schema.columns[j]
        place = names.index(column.name)
        at = changed[:, j]
        table.columns[place] = with_changes(table.columns[place], column, at, final[:, j][at])
    return table.to_frame()


def _letters(name: Any) -> str:
    return "".join(filter(str.isalnum, str(name).casefold()))
