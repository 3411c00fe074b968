"""Check applicants' cells against their columns' domains, before anything is decided on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..errors import suggest
from ..models.columns import Column
from .domains import Domain
from .profile import Profile
from .schema import Faults, Schema, is_blank_text, plain
from .space import ValueLists

_STATE_IT = "Correct it, or widen the problem's valid values."


class Screen:
    """Finds the cells that make a row invalid, and those that are only odd."""

    def __init__(
        self, schema: Schema, profiles: Sequence[Profile], domains: Sequence[Domain]
    ) -> None:
        self._schema = schema
        self._columns = schema.columns
        self._profiles = profiles
        self._domains = domains
        self._low = self._limits("low", -np.inf)
        self._high = self._limits("high", np.inf)
        self._usual_low = self._limits("usual_low", -np.inf)
        self._usual_high = self._limits("usual_high", np.inf)
        self._never_missing = np.array([not domain.missing for domain in domains])
        self._full_in_data = np.array([not profile.has_missing for profile in profiles])
        self._whole = np.array([domain.whole for domain in domains])
        self._unseen_code = np.array(
            [len(column.levels) if column.kind == "level" else np.nan for column in self._columns]
        )
        listed = [j for j, domain in enumerate(domains) if domain.levels is not None]
        self._closed_lists = [j for j in listed if not domains[j].new_levels]
        self._open_lists = [j for j in listed if domains[j].new_levels]
        self._with_values = np.flatnonzero([_has_gaps(domain) for domain in domains])
        self._values = ValueLists([np.array(domain.values, float) for domain in domains])
        self._required_opaque = [
            j
            for j, column in enumerate(self._columns)
            if column.kind == "opaque" and self._never_missing[j]
        ]

    @cached_property
    def as_stated(self) -> Screen:
        """The screen without the limits on numbers that were inferred from the data."""
        domains = list(self._domains)
        for j, column in enumerate(self._columns):
            if column.kind == "number":
                inferred = {"low", "high", "levels"} - set(domains[j].stated)
                lifted: dict[str, Any] = dict.fromkeys(inferred)
                domains[j] = replace(domains[j], **lifted)
        return Screen(self._schema, self._profiles, domains)

    def _limits(self, name: str, default: float) -> Floats:
        limits = np.array([getattr(domain, name) for domain in self._domains], float)
        single = np.array([column.single for column in self._columns])
        with np.errstate(over="ignore"):  # a float32 column cannot tell 0.1 from what it holds
            limits[single] = limits[single].astype(np.float32)
        return np.where(np.isnan(limits), default, limits)

    def add_faults(self, rows: pd.DataFrame, matrix: Floats, faults: Faults) -> None:
        """Note the first invalid cell of each row. `matrix` is `rows`, encoded."""
        suspect = (matrix < self._low) | (matrix > self._high) | (matrix == self._unseen_code)
        suspect |= np.isnan(matrix) & self._never_missing
        for j in self._closed_lists:
            suspect[:, j] |= self._unlisted(j, rows, matrix[:, j])
        for j in self._required_opaque:
            suspect[:, j] |= is_blank_text(rows[self._columns[j].name])
        for row, j, cell in self._cells(suspect, rows, np.arange(len(rows)), matrix):
            if row not in faults and (fault := self._fault(j, cell, matrix[row, j])):
                faults[row] = fault

    def unprecedented(self, matrix: Floats) -> Bools:
        """Mark the unseen levels, and the blanks in columns where the training data has none."""
        return np.asarray((matrix == self._unseen_code) | (np.isnan(matrix) & self._full_in_data))

    def remarks(self, rows: pd.DataFrame, position: Ints, matrix: Floats) -> dict[int, list[str]]:
        """Describe the odd cells of valid rows, which stand at `position` in `rows`."""
        odd = (matrix < self._usual_low) | (matrix > self._usual_high)
        odd |= self.unprecedented(matrix)
        odd |= self._whole & (matrix > np.floor(matrix))
        if len(self._with_values):
            cells = matrix.take(self._with_values, axis=1)
            unlisted = np.isnan(self._values.positions(self._with_values, cells))
            odd[:, self._with_values] |= unlisted & ~np.isnan(cells)
        for j in self._open_lists:
            odd[:, j] |= self._unlisted(j, rows.iloc[position], matrix[:, j])
        remarks: dict[int, list[str]] = {}
        for row, j, cell in self._cells(odd, rows, position, matrix):
            remarks.setdefault(row, []).append(self._remark(j, cell, matrix[row, j]))
        return remarks

    def _unlisted(self, j: int, rows: pd.DataFrame, cells: Floats) -> Bools:
        column = self._columns[j]
        levels = self._domains[j].levels or ()
        if column.kind == "opaque":
            given = rows[column.name]
            return np.asarray(~given.isin(levels) & given.notna())
        held = np.array([column.codes.get(level, np.nan) for level in levels], float)
        if column.kind == "number":
            held = np.array(levels, np.float32 if column.single else float)
        return ~np.isin(cells, held) & ~np.isnan(cells)

    def _cells(
        self, marked: Bools, rows: pd.DataFrame, position: Ints, matrix: Floats
    ) -> Iterator[tuple[int, int, object]]:
        """List marked cells by column: the row of `matrix`, the column, and the cell as given."""
        for j in np.flatnonzero(marked.any(axis=0)).tolist():
            is_code = np.isin(matrix[:, j], self._profiles[j].special)
            own = np.flatnonzero(marked[:, j] & ~is_code)
            if len(own):
                given = rows[self._columns[j].name].iloc[position[own]].tolist()
                for row, cell in zip(own.tolist(), given, strict=True):
                    yield row, j, plain(cell)

    def _fault(self, j: int, cell: object, value: float) -> str | None:
        column = self._columns[j]
        domain = self._domains[j]
        is_blank = pd.isna(cell) is True or (isinstance(cell, str) and not cell.strip())
        if np.isnan(value) or (is_blank and not domain.missing):
            return f"{column.name} is missing, and must be given. {_STATE_IT}"
        said = f"{column.name} is {_shown(column, cell, value)}"
        if domain.levels is not None and not domain.new_levels:
            if column.kind == "level" and cell in domain.levels:
                return None
            levels = _listed(column, domain)
            return f"{said}, which is not one of its levels. {_hint(column, cell, levels)}"
        if column.kind == "level":
            if domain.new_levels or column.hidden:  # only the model knows a hidden level
                return None
            return f"{said}, which is not one of its levels. {_hint(column, cell, column.shown)}"
        return f"{said}, but a valid value is {range_in_words(domain)}. {_STATE_IT}"

    def _remark(self, j: int, cell: object, value: float) -> str:
        column = self._columns[j]
        domain = self._domains[j]
        if np.isnan(value):
            return f"{column.name} is missing, which it never is in the training data."
        said = f"{column.name} is {_shown(column, cell, value)}"
        if column.hidden and column.kind == "level":
            return f"{said}, a level that is new or rare."
        if column.kind == "level" or domain.levels is not None:
            return f"{said}, a level that the training data lacks."
        if value < self._usual_low[j]:
            return f"{said}, which is unusually low."
        if value > self._usual_high[j]:
            return f"{said}, which is unusually high."
        if domain.whole and value % 1:
            return f"{said}, where the training data has whole numbers."
        return f"{said}, where the training data has {', '.join(map(number, domain.values))}."


def _has_gaps(domain: Domain) -> bool:
    """Whether a value can lie between the column's few and be caught by no other test."""
    return domain.levels is None and bool(np.any(np.diff(domain.values) > domain.whole))


def _listed(column: Column, domain: Domain) -> list[str]:
    shown = [level for level in domain.levels or () if level not in column.rare]
    return list(map(number if column.kind == "number" else str, shown))


def _shown(column: Column, cell: object, value: float) -> str:
    return number(value, column.single) if column.kind == "number" else repr(cell)


def _hint(column: Column, cell: object, levels: Sequence[object]) -> str:
    if column.kind == "number":
        return f"Choose from: {', '.join(map(str, levels))}."
    return suggest(cell, levels) if levels else _STATE_IT


def number(value: float, single: bool = False) -> str:
    """Write a number as a person would."""
    if value % 1 == 0 and abs(value) < 1e15:
        return f"{int(value):,}"
    return f"{value:,.7g}" if single else f"{value:,.12g}"


def range_in_words(domain: Domain) -> str:
    if domain.low is None:
        return "any number" if domain.high is None else f"at most {number(domain.high)}"
    if domain.high is None:
        return f"at least {number(domain.low)}"
    return f"from {number(domain.low)} to {number(domain.high)}"


def domain_in_words(column: Column, profile: Profile, domain: Domain) -> str:
    """Say what a column may hold, for `describe`."""
    if domain.levels is not None and not domain.new_levels:
        text = f"one of {', '.join(_listed(column, domain))}"
        text += ", or a rare level of the data" if column.rare and not domain.stated else ""
    elif column.kind == "number":
        text = range_in_words(domain)
    elif column.kind == "opaque" or domain.new_levels:
        text = "any level"
    else:
        text = f"one of {', '.join(map(str, column.shown))}"
        text += ", or a rare level of the data" if column.rare else ""
    if column.kind == "number" and profile.special:
        text += f", or the codes {', '.join(map(number, profile.special))}"
    return f"{text}, or missing" if domain.missing else text
