"""Give a file's cells the types that a problem knows its columns by."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from ...arrays import Array
from ...models.columns import Column
from ...problem.problem import Problem
from ...problem.profile import Profile
from ...problem.schema import Faults, cast
from .blocks import Block, Source, read_blocks, read_whole
from .header import Wanted
from .names import Spellings, as_text, to_levels
from .numbers import Numbers
from .training import by_look

_REACH = 30  # how many times the usual amounts a reading may be; the two differ by 1,000


@dataclass
class Applicants:
    """`rows` are labelled by their IDs, or else by their number in the file, from 1."""

    rows: pd.DataFrame
    faults: Faults
    first: int  # the number of the first row
    unseen: dict[str, str] = field(default_factory=dict)  # by column, a level that the data lacks


class Typist:
    def __init__(self, problem: Problem, id_column: str | None, decimal: str | None) -> None:
        self._columns = list(zip(problem.schema.columns, problem.definition.profiles, strict=True))
        self._amounts = [str(c.name) for c in problem.schema.columns if c.kind == "number"]
        self._id, self._numbers, self._done = id_column, Numbers(decimal), 0
        needed = [str(column.name) for column in problem.schema.columns]
        known = list(map(str, problem.definition.data_columns))
        self.wanted = Wanted(
            list(dict.fromkeys([*needed, id_column] if id_column else needed)), known
        )

    def __call__(self, block: Block) -> Applicants:
        columns, unseen = dict(block.cells.items()), {}
        for column, profile in self._columns:
            name, cells = str(column.name), columns[str(column.name)]
            if column.kind == "number" and cells.dtype.kind not in "iufb":
                columns[name] = self._amount(block, column, profile)
            elif column.kind == "level":
                levels, unknown = to_levels(cells, column.levels, profile.has_missing)
                if column.blank_is_none:
                    levels[pd.isna(levels)] = None
                columns[name] = pd.Series(levels, dtype=object)
                unknown[list(block.faults)] = False
                if unknown.any():
                    unseen[name] = f"{levels[unknown][0]!r} on line {block.lines[unknown][0]}"
            elif column.kind == "opaque" and not block.typed:
                columns[name] = cells.map(as_text).replace("", np.nan)
        rows = pd.DataFrame(columns, copy=False).set_axis(self._labels(block))
        return Applicants(rows, block.faults, self._done - len(rows) + 1, unseen)

    def _amount(self, block: Block, column: Column, profile: Profile) -> pd.Series:
        """A cell that is no number stays text, so that its row is reported as invalid."""
        name, flags = str(column.name), column.dtype.startswith("bool")
        fits = partial(_fits, column, profile)
        values, bad = self._numbers(block, name, self._amounts, fits, flags)
        if bad.any():
            return pd.Series(np.where(bad, block.cells[name], values.astype(object)), dtype=object)
        return pd.Series(cast(values, column.dtype) if column.whole else values)

    def _labels(self, block: Block) -> pd.Index:
        first, self._done = self._done + 1, self._done + len(block.cells)
        if self._id is None:
            return pd.RangeIndex(first, self._done + 1, name="row")
        ids = block.cells[self._id]
        return pd.Index(ids) if block.typed else pd.Index(map(as_text, ids), object, name=self._id)


def _fits(column: Column, profile: Profile, values: Array) -> bool:
    usual, sizes = np.abs(profile.points), np.abs(values)
    lowest = 0 if min(profile.points) < 0 else usual.min() / _REACH
    within = np.all((sizes >= lowest) & (sizes <= max(usual.max(), profile.scale) * _REACH))
    return bool(within and not (column.whole and np.any(values % 1)))


def read_applicants(source: Source, typist: Typist, size: int) -> Iterator[Applicants]:
    return map(typist, read_blocks(source, typist.wanted, size))


def read_all(
    source: Source, typist: Typist, extra: Sequence[str] = (), optional: Sequence[str] = ()
) -> Applicants:
    """`extra` and `optional` columns, if the problem does not read them, are typed by look."""
    own = typist.wanted
    spellings = Spellings([*own.needed, *own.known])
    extra, optional = ([spellings.find(n) or n for n in names] for names in (extra, optional))
    needed = list(dict.fromkeys([*own.needed, *extra]))
    found = typist(block := read_whole(source, Wanted(needed, [*own.known, *optional])))
    for name in {*extra, *optional} & set(block.cells) - set(own.needed):
        found.rows[name] = by_look(block, name, source.decimal).array
    return found
