"""Coarse aggregates of a column, and the defaults that follow from them.

These are all that a saved agent knows of the data, so none may give away one person's value.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats
from ..models.columns import Column
from .schema import column_values

COMMON = 5  # a value that this many people share says nothing about one of them
FEW_VALUES = 10


@dataclass(frozen=True)
class Profile:
    """All in matrix values. `points` are typical values; `special` ones count in nothing."""

    points: tuple[float, ...]
    scale: float
    special: tuple[float, ...]
    has_missing: bool

    @property
    def centre(self) -> float:
        return self.points[len(self.points) // 2]


def blank(values: Floats, special: tuple[float, ...]) -> Bools:
    """Mark the cells that hold no amount: missing ones and special codes."""
    marked = values != values
    for code in special:
        marked = marked | (values == code)
    return marked


def known_values(column: Column, data: pd.DataFrame, special: tuple[float, ...]) -> Floats:
    """Return a column of the data, encoded, without its missing cells and special codes."""
    values = column_values(column, data[column.name], {})
    return np.asarray(values[~blank(values, special)])


def make_profile(column: Column, data: pd.DataFrame, codes: list[Any]) -> Profile:
    """Sum up a column of the data. `codes` are its special codes, as the user wrote them."""
    if column.kind == "number":
        numbers = pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").dropna()
        held = np.array(numbers, np.float32 if column.single else float).tolist()
    else:
        held = [column.codes[code] for code in codes if code in column.codes]
    special = tuple(sorted(set(map(float, held))))
    values = column_values(column, data[column.name], {})
    known = values[~blank(values, special)]
    missing = bool(np.isnan(values).any())
    if not len(known):
        return Profile((0.0,), 1.0, special, missing)
    if column.kind != "number":
        return Profile(tuple(np.unique(known).tolist()), 1.0, special, missing)
    scale = robust_scale(without_loners(known))
    return Profile(tuple(coarse(known, 19).tolist()), scale, special, missing)


def without_loners(known: Floats) -> Floats:
    """Pull in the few values that would alone set the scale and bounds of a near-constant column.

    Elsewhere quantiles set those, and the values are returned as they are.
    """
    low, high = np.quantile(known, [0.05, 0.95])
    if low < high or len(known) < 2 * COMMON or np.isin(known, (0, 1)).all():
        return known
    ends = np.sort(known)[[COMMON - 1, -COMMON]]
    least, most = (end if end == low else float(f"{end:.2g}") for end in ends)
    pulled_in: Floats = np.clip(known, min(least, low), max(most, low))
    return known if 2 * pulled_in.var() >= known.var() else pulled_in


def few_values(known: Floats) -> tuple[float, ...]:
    """Return the values of a column that has only a few, such as terms of 36 and 60 months."""
    values, counts = np.unique(known, return_counts=True)
    common = counts >= COMMON
    if not 2 <= common.sum() <= FEW_VALUES or len(values) > 2 * common.sum() + 2:
        return ()
    return tuple(values[common].tolist())


def robust_scale(known: Floats) -> float:
    """Return the standard deviation of a normal curve with the same middle 90%.

    If a long tail reaches far into that, the middle half is used instead.
    """
    low, lower, upper, high = np.quantile(known, [0.05, 0.25, 0.75, 0.95])
    wide = (high - low) / 3.29
    narrow = (upper - lower) / 1.35
    return float((narrow if 0 < 10 * narrow < wide else wide) or np.std(known) or 1.0)


def round_step(known: Floats) -> float:
    if not np.any(known % 1):
        return 1.0
    return float(10.0 ** math.floor(math.log10(robust_scale(known) / 10)))


def coarse(known: Floats, count: int) -> Floats:
    """Return evenly spread quantiles, rounded unless many people share them."""
    points = np.quantile(known, np.linspace(0, 1, count + 2)[1:-1], method="nearest")
    return _blurred(known, points)


def _blurred(known: Floats, points: Floats) -> Floats:
    digits = -math.floor(math.log10(robust_scale(known) / 10))
    shared = np.array([np.count_nonzero(known == point) >= COMMON for point in points])
    return np.where(shared, points, np.round(points, digits))


def default_bounds(known: Floats) -> tuple[float, float]:
    """Return the middle 99% of the values, less any that lie far outside the middle 90%."""
    low, inner_low, inner_high, high = np.quantile(
        known, [0.005, 0.05, 0.95, 0.995], method="nearest"
    )
    if reach := 10 * (inner_high - inner_low):
        near = known[(known >= inner_low - reach) & (known <= inner_high + reach)]
        low = max(low, near.min())
        high = min(high, near.max())
    if low == high:  # a flag that few people have
        low = known.min()
        high = known.max()
    low, high = _blurred(known, np.array([low, high])).tolist()
    return low, high


def suspected_codes(known: Floats) -> list[float]:
    """Find a few frequent, non-zero values that lie detached from the rest, such as -9 or 999."""
    values, counts = np.unique(known, return_counts=True)
    for size in (4, 3, 2, 1):
        for end, rest in ((slice(size), slice(size, None)), (slice(-size, None), slice(-size))):
            frequent = counts[end].sum() >= len(known) / 1_000 and counts[end].max(initial=0) >= 3
            if len(values) >= size + 4 and frequent and _detached(values[end], values[rest]):
                return list(values[end].tolist())
    return []


def _detached(codes: Floats, rest: Floats) -> bool:
    if np.any(codes == 0) or np.any(codes % 1):
        return False
    gap = max(rest[0] - codes[-1], codes[0] - rest[-1])
    if codes[-1] < 0 <= rest[0]:
        return bool(gap > 1 or (len(codes) <= 2 and len(rest) > 20))
    # A long tail is detached too, but it thins out: its values do not sit side by side.
    return bool(gap > rest[-1] - rest[0] and np.ptp(codes) < gap / 4)
