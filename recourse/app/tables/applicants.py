"""Give a file's cells the types that a problem knows its columns by."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...models.columns import Column
from ...problem.problem import Problem
from ...problem.profile import Profile
from ...problem.schema import Faults
from ...problem.table import cast
from .blocks import Block, Source, read_blocks, read_whole
from .header import Wanted
from .names import Spellings, as_text, to_levels
from .numbers import Numbers
from .percents import PercentReader, as_shown, is_percentage
from .training import by_look
from .workbook import Percent, unstored_formulas

_REACH = 30  # how many times the usual amounts a reading may be; the two differ by 1,000


@dataclass
class Applicants:
    """`rows` are labelled by their IDs, or else by their number in the file, from 1."""

    rows: pd.DataFrame = field(repr=False)  # Dask logs the arguments of a task that fails
    faults: Faults = field(repr=False)
    first: int  # the number of the first row
    # By position, what was odd in a row's cells. It belongs in the row's message.
    notes: dict[int, str] = field(default_factory=dict, repr=False)


class ColumnParser:
    def __init__(self, problem: Problem, id_column: str | None, decimal: str | None) -> None:
        self._columns = list(zip(problem.schema.columns, problem.spec.profiles, strict=True))
        self._amounts = [str(c.name) for c in problem.schema.columns if c.kind == "number"]
        self._id = id_column
        self._numbers = Numbers(decimal)
        self._done = 0
        self._percents = PercentReader(problem)
        self.state = list(map(str, problem.schema.defaults))  # columns that a file may leave out
        needed = [str(column.name) for column in problem.schema.columns if column.default is None]
        known = list(dict.fromkeys([*map(str, problem.spec.data_columns), *self.state]))
        self.wanted = Wanted(
            list(dict.fromkeys([*needed, id_column] if id_column else needed)), known
        )

    def __call__(self, block: Block) -> Applicants:
        columns = dict(block.cells.items())
        for name in (*self.wanted.needed, *self.state):
            if name in columns:
                _refuse_formulas(block, name)
        for column, profile in self._columns:
            name = str(column.name)
            if name not in columns:
                continue
            cells = columns[name]
            if column.kind == "number" and cells.dtype.kind not in "iufb":
                columns[name] = self._amount(block, column, profile)
            elif column.kind == "level":
                levels, _ = to_levels(cells, column.levels, profile.has_missing)
                if column.blank_is_none:
                    levels[pd.isna(levels)] = None
                columns[name] = pd.Series(levels, dtype=object)
            elif column.kind == "opaque" and not block.typed:
                columns[name] = cells.map(as_text).replace("", np.nan)
        rows = pd.DataFrame(columns, copy=False).set_axis(self._labels(block))
        notes = {row: note for row, note in block.notes.items() if row not in block.faults}
        first = self._done - len(rows) + 1
        return Applicants(rows, faults=block.faults, first=first, notes=notes)

    def _amount(self, block: Block, column: Column, profile: Profile) -> pd.Series:
        """A cell that is no number stays text, so that its row is reported as invalid."""
        name = str(column.name)
        flags = column.dtype.startswith("bool")
        fits: Callable[[Floats], bool] | None = partial(_fits, column, profile)
        if column.default is not None:  # the training data need not show what a state holds
            fits = None
            flags = True
        amounts = [own for own in self._amounts if own in block.cells]
        values, bad = self._numbers(block, name, amounts, fits, flags)
        cells = block.cells[name].to_numpy(object, copy=True)
        types = set(map(type, cells))
        if bool in types and not holds_flags(profile):
            for row, cell in enumerate(cells):
                if isinstance(cell, bool):  # or else TRUE would be read as a debt of 1
                    block.faults.setdefault(row, f"{name} is {cell}, not a number.")
                    bad[row] = True
        suspects = range(len(cells)) if Percent in types else np.flatnonzero(bad).tolist()
        for row in suspects:
            if is_percentage(cells[row]):
                values[row] = self._percentage(block, row, column, cells[row])
                bad[row] = np.isnan(values[row])
                cells[row] = as_shown(cells[row])  # a sheet's 0.35 must not pass for a number
        if bad.any():
            return pd.Series(np.where(bad, cells, values.astype(object)), dtype=object)
        return pd.Series(cast(values, column.dtype) if column.whole else values)

    def _percentage(self, block: Block, row: int, column: Column, cell: str | Percent) -> float:
        """Return the cell's value, or NaN if it is in doubt, and leave a note in the block."""
        value, remark = self._percents.read(column, cell)
        if remark:
            block.notes[row] = f"{block.notes.get(row, '')} {remark}".strip()
        return value

    def _labels(self, block: Block) -> pd.Index:
        first = self._done + 1
        self._done += len(block.cells)
        if self._id is None:
            return pd.RangeIndex(first, self._done + 1, name="row")
        ids = block.cells[self._id]
        return pd.Index(ids) if block.typed else pd.Index(map(as_text, ids), object, name=self._id)


def holds_flags(profile: Profile) -> bool:
    """Say whether a column's usual values are just 0 and 1, for which false and true may stand."""
    return set(profile.points) <= {0, 1}


def _refuse_formulas(block: Block, name: str) -> None:
    for row, fault in unstored_formulas(block.cells[name]).items():
        block.faults.setdefault(row, fault)


def _fits(column: Column, profile: Profile, values: Floats) -> bool:
    usual = np.abs(profile.points)
    sizes = np.abs(values)
    lowest = 0 if min(profile.points) < 0 else usual.min() / _REACH
    within = np.all((sizes >= lowest) & (sizes <= max(usual.max(), profile.scale) * _REACH))
    return bool(within and not (column.whole and np.any(values % 1)))


def read_applicants(source: Source, column_parser: ColumnParser, size: int) -> Iterator[Applicants]:
    return map(column_parser, read_blocks(source, column_parser.wanted, size))


def read_all(
    source: Source,
    column_parser: ColumnParser,
    extra: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> Applicants:
    """`extra` and `optional` columns, if the problem does not read them, are typed by look."""
    own = column_parser.wanted
    spellings = Spellings([*own.needed, *own.known])
    extra, optional = ([spellings.find(n) or n for n in names] for names in (extra, optional))
    needed = list(dict.fromkeys([*own.needed, *extra]))
    block = read_whole(source, Wanted(needed, [*own.known, *optional]))
    others = {*extra, *optional} & set(block.cells) - {*own.needed, *column_parser.state}
    for name in others:
        _refuse_formulas(block, name)
    found = column_parser(block)
    for name in others:
        found.rows[name] = by_look(block, name, source.decimal).array
    return found
