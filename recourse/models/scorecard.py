"""A points scorecard: each column falls in a bin, and the bins' points add up."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import DataError, ModelError, is_number, suggest
from . import optbinning_table
from .columns import Name

_FIELDS = ("feature", "low", "high", "level", "bin", "points")


@dataclass
class Bins:
    """One column's bins. A listed level or code wins over a range that holds it."""

    ranges: list[tuple[pd.Interval, float]] = field(default_factory=list)
    levels: dict[Any, float] = field(default_factory=dict)
    missing: float = np.nan

    def points(self, cells: pd.Series) -> Floats:
        """Return each cell's points, or NaN where no bin holds it."""
        points = np.full(len(cells), np.nan)
        if self.ranges:
            x = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
            for span, value in self.ranges:
                above = x >= span.left if span.closed_left else x > span.left
                points[above & (x <= span.right if span.closed_right else x < span.right)] = value
        if self.levels:
            codes, seen = pd.factorize(cells)  # a dict, unlike an index, takes 1 for True
            listed = np.array([*(self.levels.get(level, np.nan) for level in seen), np.nan])[codes]
            points = np.where(np.isnan(listed), points, listed)
        points[cells.isna().to_numpy()] = self.missing
        return points

    def edges(self) -> list[float]:
        ends = [end for span, _ in self.ranges for end in (span.left, span.right)]
        return [
            float(edge)
            for edge in [*ends, *self.levels]
            if is_number(edge) or isinstance(edge, bool)
        ]


class Scorecard:
    """A model made from a table with a line for each bin.

    The table has the columns `feature` and `points`, and states a bin as `low` and `high`
    (low <= x < high; empty for no limit) or as a `level`. A line with none of them is the bin for
    missing values. One column `bin` may stand for all three, holding a `(low, high)` pair, a
    `pandas.Interval`, a level, a list of levels, or None.

    The table of optbinning's `Scorecard.table`, with `Variable`, `Bin` and `Points`, is taken as
    it is, also after a trip through a file.

    Args:
        table: The bins.
        base: Points that everyone gets. For optbinning, this is its `intercept_`.
        special: The codes of optbinning's "Special" lines, which its table lacks. Give a list for
            all variables, or a mapping from a variable, or from the name of a bin, to its codes.

    Example:
        >>> table = {"Variable": "debt", "Bin": ["(-inf, inf)", "Special"], "Points": [30, 5]}
        >>> rc.Scorecard(table, special=[-9]).predict(pd.DataFrame({"debt": [100, -9]})).tolist()
        [30.0, 5.0]
    """

    def __init__(self, table: Any, base: float = 0.0, *, special: Any = None) -> None:
        lines = table.to_pandas() if hasattr(table, "to_pandas") else pd.DataFrame(table)
        self._without_codes: set[Name] = set()  # features whose "Special" line has no codes
        if optbinning_table.is_optbinning(lines):
            if special is None:
                self._without_codes = {name for name, _ in optbinning_table.special_bins(lines)}
            lines = optbinning_table.plain_lines(lines, special)
        elif special is not None:
            raise ModelError("Scorecard: special is for optbinning's table. Give codes as levels.")
        _check_header(lines)
        if not is_number(base):
            raise ModelError(f"Scorecard: base must be a number, not {base!r}.")
        self.base = float(base)
        self.bins: dict[Name, Bins] = {}
        for line in lines.to_dict("records"):
            if pd.isna(line["feature"]) or not is_number(line["points"]):
                raise ModelError(f"Scorecard: every line needs a feature and points: {line}.")
            _add(self.bins.setdefault(line["feature"], Bins()), line)
        for name, bins in self.bins.items():
            _check_overlap(name, bins)
        self.feature_names_in_ = list(self.bins)

    def check_codes(self, name: Name, codes: list[Any]) -> None:
        """Refuse special codes of a column that would be scored as amounts for want of `special`.

        Args:
            name: The column.
            codes: The special codes that a problem declares for it.
        """
        if codes and name in self._without_codes:
            raise ModelError(
                f'Scorecard: the table does not say which codes of {name!r} are "Special". '
                f"Pass special={codes} to Scorecard, or special=[] if optbinning was given none."
            )

    def predict(self, rows: pd.DataFrame) -> Floats:
        """Score applicants.

        Args:
            rows: A table with a column for each of the scorecard's features.

        Returns:
            Each row's total points.

        Example:
            >>> model.predict(denied).tolist()
            [30.0, 30.0]
        """
        total = np.zeros(len(rows))
        for name, bins in self.bins.items():
            if name not in rows.columns:
                raise DataError(f"The scorecard needs the column {name!r}.")
            points = bins.points(rows[name])
            if np.isnan(points).any():
                raise DataError(f"A value of {name!r} is in no bin of the scorecard. Add a bin.")
            total += points
        return _without_noise(total + self.base)


def _without_noise(total: Floats) -> Floats:
    """Keep 15 digits, so that 0.1 and 0.7 points reach a cut-off of 0.8."""
    digits = 14 - np.floor(np.log10(np.maximum(np.abs(total), 1)))
    return np.where(digits > 0, np.rint(total * 10**digits) / 10**digits, total)


def _check_header(lines: pd.DataFrame) -> None:
    if lines.empty or not {"feature", "points"} <= set(lines.columns):
        raise ModelError(
            "Scorecard: the table needs lines with the columns feature and points, "
            "and low and high, level or bin. optbinning's has Variable, Bin and Points."
        )
    for name in lines.columns:
        if name not in _FIELDS:
            raise ModelError(f"Scorecard: unknown column {name!r}. {suggest(name, _FIELDS)}")


def _add(bins: Bins, line: dict[str, Any]) -> None:
    where = f"Scorecard: {line['feature']!r}"
    points = float(line["points"])
    given = {k: v for k, v in line.items() if isinstance(v, tuple | list | set) or pd.notna(v)}
    held = given.get("bin", given.get("level"))
    if "low" in given or "high" in given:
        if held is not None:
            raise ModelError(f"{where} has a line with both a range and a level. Give one.")
        held = (given.get("low"), given.get("high"))
    if isinstance(held, tuple | pd.Interval):
        bins.ranges.append((_interval(where, held), points))
    elif held is None:
        if not np.isnan(bins.missing):
            raise ModelError(f"{where} has two lines for missing values. Keep one.")
        bins.missing = points
    else:
        for level in held if isinstance(held, list | set) else [held]:
            if level in bins.levels:
                raise ModelError(f"{where} lists the level {level!r} twice. Keep one.")
            bins.levels[level] = points


def _interval(where: str, held: Any) -> pd.Interval:
    if isinstance(held, pd.Interval):
        return held
    try:
        low, high = held
        return pd.Interval(
            -np.inf if low is None else float(low), np.inf if high is None else float(high), "left"
        )
    except TypeError, ValueError:
        raise ModelError(f"{where} has the range {held}. Give two numbers, low first.") from None


def _check_overlap(name: Name, bins: Bins) -> None:
    for first, second in pairwise(sorted(span for span, _ in bins.ranges)):
        if first.overlaps(second):
            raise ModelError(f"Scorecard: the bins {first} and {second} of {name!r} overlap.")
    if bins.ranges:  # a CSV file gives codes as text when other features have text levels
        codes = pd.to_numeric(pd.Series(list(bins.levels), dtype=object), errors="coerce")
        if codes.isna().any():
            raise ModelError(f"Scorecard: {name!r} has ranges, so its levels must be numbers.")
        bins.levels = dict(zip(codes, bins.levels.values(), strict=True))
