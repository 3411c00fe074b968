"""Cells such as 35%, which a model may know as 35 or as 0.35."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.columns import Column, Name
from ...problem.problem import Problem
from .numbers import readings
from .workbook import Percent

_SIGNS = ("%", "\N{FULLWIDTH PERCENT SIGN}")
_LEAST_POINTS = 5  # a column with such a median holds no fractions, since that would be 500%
_MOST_FRACTION = 2  # and one that seldom passes this holds nothing else
# How many times smaller or larger than any training value a reading may be. Together they stay
# below the factor of 100 that lies between the two readings.
_BELOW = 10
_ABOVE = 3


def is_percentage(cell: Any) -> bool:
    """Say whether a cell is text such as "35%", or a number that a sheet shows so."""
    return bool(_points(cell))


def as_shown(cell: str | Percent) -> str:
    """Return a percentage as the user sees it."""
    return f"{_points(cell)[0]:.12g}%" if isinstance(cell, Percent) else cell.strip()


def two_readings(cell: str | Percent) -> str:
    """Return "35 or 0.35" for 35%."""
    points = _points(cell)[0]
    return f"{points:.12g} or {_shifted(points, -2):.12g}"


def _points(cell: Any) -> list[float]:
    """List the numbers that may stand before the sign, smallest first. 1.250% gives two."""
    if isinstance(cell, Percent):
        return [_shifted(cell, 2)]
    if not (isinstance(cell, str) and cell.rstrip().endswith(_SIGNS)):
        return []
    return sorted(set(readings(cell.rstrip()[:-1]).values()), key=abs)


def _shifted(value: float, places: int) -> float:
    """Move the decimal point exactly: 0.07 * 100 is not 7, and could cross a tree's threshold."""
    return float(Decimal(repr(float(value))).scaleb(places))


@dataclass(frozen=True)
class _Sizes:
    """How large a column's values are, apart from zeros and special codes."""

    least: float
    low: float  # the 5th percentile
    median: float
    high: float  # the 95th
    most: float

    def admit(self, value: float) -> bool:
        return self.least / _BELOW <= abs(value) <= self.most * _ABOVE

    def reading(self, points: float) -> float | None:
        """Return a percentage on the column's scale, or None if that is in doubt."""
        fraction = _shifted(points, -2)
        value = points if self.median >= _LEAST_POINTS else fraction
        # Between the two clear cases lie both interest rates in points and ratios above 100%.
        unclear = self.median < _LEAST_POINTS and self.high > _MOST_FRACTION
        if unclear and abs(fraction) < self.low and abs(points) <= self.most:
            return None
        return value if self.admit(value) else None


class PercentReader:
    """Reads applicants' percentages on the scale that the training data has in their column."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._sizes: dict[Name, _Sizes | None] = {}

    def read(self, column: Column, cell: str | Percent) -> tuple[float, str]:
        """Return the cell's value, and what its row's message should say.

        The value is NaN if the training data does not settle it.
        """
        candidates = _points(cell)
        if candidates == [0]:
            return 0.0, ""
        shown = as_shown(cell)
        if column.name not in self._sizes:
            self._sizes[column.name] = self._measure(column)
        sizes = self._sizes[column.name]
        found = [sizes.reading(points) for points in candidates] if sizes else []
        values = [value for value in found if value is not None]
        if sizes is None or len(values) != 1:
            return math.nan, (
                f"{shown} may be {two_readings(cell)}. Write {column.name} as a plain number, "
                "on the scale of the training data."
            )
        if isinstance(cell, Percent) and sizes.median < _LEAST_POINTS:
            return float(cell), ""  # the number that the sheet holds, like any other
        return values[0], (
            f"{column.name} is {shown!r}, read as {values[0]:.12g} to match the training data."
        )

    def _measure(self, column: Column) -> _Sizes | None:
        if self._problem.data is None:
            return None
        place = self._problem.schema.position[column.name]
        special = self._problem.spec.profiles[place].special
        values: NDArray[np.float64]
        values = self._problem.data[column.name].to_numpy(float, na_value=np.nan)
        sizes = np.abs(values[np.isfinite(values) & ~np.isin(values, [0, *special])])
        if not len(sizes):
            return None
        return _Sizes(*np.quantile(sizes, [0, 0.05, 0.5, 0.95, 1]).tolist())
