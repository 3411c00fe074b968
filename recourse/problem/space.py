"""All features side by side: their grids, limits and costs, as arrays.

A feature's value is a number for an amount, and the position of the level for the other kinds.
Methods take `feature`, an array of feature numbers that broadcasts against the values.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints, clip
from .profile import Profile
from .resolve import Feature
from .schema import Faults, Schema, plain


class ValueLists:
    """Several lists of numbers, which are all searched in one step.

    NumPy sorts complex numbers by their real part first, so that part is the list's number.
    """

    def __init__(self, lists: Sequence[Floats]) -> None:
        entries = [
            (number, float(value), position)
            for number, values in enumerate(lists)
            for position, value in enumerate(values)
            if not np.isnan(value)
        ]
        number, value, self._positions = np.array([*sorted(entries), (len(lists), 0.0, np.nan)]).T
        self._keys = number + 1j * value

    def positions(self, number: Ints | int, values: Floats) -> Floats:
        """Return where each value stands in the list of that `number`, or else NaN."""
        keys = number + 1j * values
        place = self._keys[:-1].searchsorted(keys)  # past the end is a key that matches nothing
        return np.where(self._keys[place] == keys, self._positions[place], np.nan)


class FeatureSpace:
    """The features of a problem, in the order in which they were given."""

    def __init__(
        self,
        features: Sequence[Feature],
        schema: Schema,
        profiles: Sequence[Profile],
        change_cost: float,
        squared: bool,
    ) -> None:
        self.features = list(features)
        self.names = [feature.name for feature in features]
        self.change_cost = change_cost
        self.every = np.arange(len(features))
        # Sums of these tell sets of features apart, but for a rare collision.
        self.marks = np.random.default_rng(0).integers(2**40, size=len(features))
        self.columns = [[schema.position[name] for name in f.columns] for f in features]
        self.column = np.array([columns[0] for columns in self.columns], np.int64)
        self.numeric = np.array([f.kind == "numeric" for f in features], bool)
        self.nominal = np.array([f.kind in ("categorical", "onehot") for f in features], bool)
        self.rate = np.array([f.weight / f.scale for f in features])
        self.squared = self.numeric & squared
        self._any_squared = squared
        self._scale = np.array([f.scale for f in features])
        self._max_change = np.array([f.max_change or np.inf for f in features])
        self._max_percent = np.array([f.max_percent or 0.0 for f in features])
        self._any_max_change = any(f.max_change or f.max_percent for f in features)
        self._only_up = np.array([f.direction == "up" for f in features], bool)
        self._only_down = np.array([f.direction == "down" for f in features], bool)
        self._sign = np.where(self._only_down, -1.0, 1.0)
        self._specials = [profiles[j].special for j in self.column]
        self._absent = []  # the features with cells that stand for no value, and those cells
        for i, j in enumerate(self.column):
            column = schema.columns[j]
            # A saved agent may not know its rare levels by name. A cell with one stays as it is.
            nameless = [len(column.levels)] if column.hidden and column.kind == "level" else []
            if codes := [*profiles[j].special, *nameless]:
                self._absent.append((i, np.array(codes, float)))
        self._hot = [i for i, f in enumerate(features) if f.kind == "onehot"]
        self._curves = [
            (i, np.array(f.knots), f.weight * np.array(f.shares))
            for i, f in enumerate(features)
            if f.knots
        ]
        self._lay_grids(schema)
        self._lay_levels(schema)

    def __len__(self) -> int:
        return len(self.features)

    def _lay_grids(self, schema: Schema) -> None:
        # 3 * 1 / 10 is 0.3, which 3 * 0.1 is not.
        steps = [
            Fraction(f.step).limit_denominator(int(1e6 / min(f.step, 1))) for f in self.features
        ]
        self._numerator = np.array([float(step.numerator) for step in steps])
        self._denominator = np.array([float(step.denominator) for step in steps])
        self._single = (
            np.array([schema.columns[j].single for j in self.column], bool) & self.numeric
        )
        self._any_single = bool(self._single.any())
        self._listed = [(i, np.array(f.values)) for i, f in enumerate(self.features) if f.values]
        self.low = self.ceil(self.every, np.array([f.low for f in self.features], float))
        self.high = self.floor(self.every, np.array([f.high for f in self.features], float))
        for i, values in self._listed:
            self.low[i] = max(self.low[i], values[0])
            self.high[i] = min(self.high[i], values[-1])
        self._codes = [
            (i, code)
            for i, codes in enumerate(self._specials)
            for code in codes
            if self.numeric[i] and self.low[i] <= code <= self.high[i]
        ]

    @property
    def has_codes(self) -> bool:
        """Whether a special code lies within some amount's bounds."""
        return bool(self._codes)

    def _lay_levels(self, schema: Schema) -> None:
        """Flatten each feature's levels and permitted moves. Amounts point at the first entry."""
        cells = [np.zeros(1)]
        moves = [np.ones(1, bool)]
        for feature, j in zip(self.features, self.column, strict=True):
            column = schema.columns[j]
            count = len(feature.levels)
            if feature.kind == "onehot":
                cells.append(np.zeros(count))
            else:
                held = np.array([column.codes.get(v, v) for v in feature.levels], float)
                cells.append(held.astype(np.float32) if column.single else held)
            permitted = np.full((count, count), feature.transitions is None)
            for old, new in enumerate(feature.transitions or ()):
                permitted[old, list(new)] = True
            permitted[:, list(feature.closed)] = False
            moves.append(permitted.ravel())
        self._count = np.array([len(f.levels) for f in self.features])
        self._cells = np.concatenate(cells)
        self._levels = ValueLists(cells[1:])
        self._moves = np.concatenate(moves)
        self._any_levels = not self.numeric.all()
        self._limited = not self._moves.all()
        self._first_cell = np.cumsum([len(part) for part in cells[:-1]]) * ~self.numeric
        self._first_move = np.cumsum([len(part) for part in moves[:-1]]) * ~self.numeric

    def at(self, feature: Ints | int, index: Floats) -> Floats:
        """Return the value that is `index` steps from zero, or from the first of a few values."""
        value: Floats = index * self._numerator[feature] / self._denominator[feature] + 0.0
        for i, values in self._listed:
            listed = _listed_value(index + 0.0, values, self.features[i].step)
            value = np.where(feature == i, listed, value)
        if self._any_single:
            rounded = value.astype(np.float32).astype(np.float64)
            value = np.where(self._single[feature], rounded, value)
        return value

    def index(self, feature: Ints | int, value: Floats) -> Floats:
        """Return the number of steps to the grid value nearest `value`."""
        index: Floats = value * self._denominator[feature] / self._numerator[feature]
        for i, values in self._listed:
            index = np.where(
                feature == i, _listed_index(value, values, self.features[i].step), index
            )
        return np.rint(index)

    def nearest(self, feature: Ints | int, value: Floats) -> Floats:
        return self.at(feature, self.index(feature, value))

    def floor(self, feature: Ints | int, value: Floats) -> Floats:
        """Return the highest grid value that is not above `value`."""
        index = self.index(feature, value)
        too_high = self.at(feature, index) > value + self._slack(feature, value)
        return self.at(feature, index - too_high)

    def ceil(self, feature: Ints | int, value: Floats) -> Floats:
        """Return the lowest grid value that is not below `value`."""
        index = self.index(feature, value)
        too_low = self.at(feature, index) < value - self._slack(feature, value)
        return self.at(feature, index + too_low)

    def _slack(self, feature: Ints | int, value: Floats) -> Floats | float:
        """A float32 column cannot tell 0.3 from the float32 nearest it."""
        if not self._any_single:
            return 0.0
        return np.where(self._single[feature], abs(value) * 2.0**-24, 0.0)

    def beyond(self, feature: Ints | int, value: Floats, sign: Floats | float) -> Floats:
        """Return the first grid value past `value`: above it for the sign 1, below it for -1."""
        index = self.index(feature, value)
        short = (self.at(feature, index) - value) * sign <= 0
        return self.at(feature, index + sign * short)

    def cost(self, feature: Ints | int, old: Floats, new: Floats) -> Floats:
        size = np.where(self.nominal[feature], 1.0, abs(new - old)) * self.rate[feature]
        if self._any_squared:
            size = np.where(
                self.squared[feature], size * abs(new - old) / self._scale[feature], size
            )
        for i, knots, shares in self._curves:
            chosen, before, after = np.broadcast_arrays(feature == i, old, new)
            shift = _curve(after[chosen], knots, shares) - _curve(before[chosen], knots, shares)
            size[chosen] = abs(shift)
        return np.where(new == old, 0.0, size + self.change_cost)

    def place(self, feature: Ints | int, value: Floats) -> Floats:
        """Return amounts on the scale on which a change costs its distance, or that squared."""
        rate = np.where(self.squared, np.sqrt(self.rate / self._scale), self.rate)
        place = value * rate[feature]
        for i, knots, shares in self._curves:
            place = np.where(feature == i, _curve(value, knots, shares), place)
        return place

    def permits(self, feature: Ints | int, old: Floats, new: Floats) -> Bools | bool:
        """Say whether a level may become another, and that no amount becomes a special code."""
        if not (self._limited or self._codes):
            return True
        before = self._level_position(feature, old)
        after = self._level_position(feature, new)
        allowed = self._moves[self._first_move[feature] + before * self._count[feature] + after]
        for i, code in self._codes:
            allowed = allowed & ~((feature == i) & (new == code))
        return np.asarray(allowed)

    def cell(self, feature: Ints, value: Floats) -> Floats:
        """Return what the matrix holds for features' values, which lie along the last axis."""
        if not self._any_levels:
            return value
        cell = np.array(value)
        level = (~self.numeric[feature]).nonzero()[0]
        place = self._first_cell[feature[level]] + value[..., level].astype(np.int64)
        cell[..., level] = self._cells[place]
        return cell

    def _level_position(self, feature: Ints | int, value: Floats) -> Ints:
        return np.where(self.numeric[feature], 0.0, value).astype(np.int64)

    def values(self, matrix: Floats, rows: pd.DataFrame, faults: Faults) -> Floats:
        """Read each feature's value off rows: NaN if missing or special. Note unknown levels."""
        cells = matrix.take(self.column, axis=1)
        for i, codes in self._absent:
            cells[np.isin(cells[:, i], codes), i] = np.nan
        if not self._any_levels:
            return cells  # an amount is its own cell
        values = np.where(self.numeric, cells, self._levels.positions(self.every, cells))
        for i in self._hot:
            dummies = matrix[:, self.columns[i]]
            cells[:, i] = dummies.sum(axis=1)  # NaN if any is missing
            values[:, i] = _hot_level(dummies, self.features[i])
        unknown = np.isnan(values) & ~np.isnan(cells)
        for row, i in zip(*unknown.nonzero(), strict=True):
            feature = self.features[i]
            held = ", ".join(f"{c} is {plain(rows[c].iloc[row])!r}" for c in feature.columns)
            faults.setdefault(int(row), f"{held}, which is not a level of {feature.name}.")
        return values

    def value_in(self, i: int, cells: Floats) -> float:
        """Read one feature's value off one row."""
        own = cells[self.columns[i]]
        if self.features[i].kind == "onehot":
            return float(_hot_level(own[None], self.features[i])[0])
        return float(own[0] if self.numeric[i] else self.level(i, own)[0])

    def level(self, i: int, cells: Floats) -> Floats:
        """Return the position of each cell among a feature's levels, or NaN."""
        return self._levels.positions(i, cells)

    def reach(self, start: Floats) -> tuple[Floats, Floats]:
        """Return the lowest and highest new value of each feature; low > high if it has none."""
        first = self.beyond(self.every, start, self._sign)
        low = np.maximum(np.where(self._only_up, first, -np.inf), self.low)
        high = np.minimum(np.where(self._only_down, first, np.inf), self.high)
        if self._any_max_change:
            share = np.abs(start) * self._max_percent / 100
            most = np.where(self._max_percent > 0, share, self._max_change)
            # Allow for the rounding in start + max_change, so that 0.1 + 0.2 reaches 0.3.
            most = most + np.where(self._single, 2.0**-23, 2.0**-50) * (np.abs(start) + most)
            low = self.ceil(self.every, np.maximum(low, start - most))
            high = self.floor(self.every, np.minimum(high, start + most))
        return low, high

    def label(self, i: int, value: float) -> Any:
        """Return a value as the user would write it."""
        if not self.numeric[i]:
            return self.features[i].levels[int(value)]
        if self._single[i]:
            value = float(str(np.float32(value)))
        return int(value) if value % 1 == 0 else value


def _listed_value(index: Floats, values: Floats, step: float) -> Floats:
    """Past its ends a list goes on by `step`, so that every value has a neighbour on each side."""
    inside = np.clip(np.where(np.isnan(index), 0.0, index), 0.0, len(values) - 1.0)
    return np.asarray(values[inside.astype(np.int64)] + (index - inside) * step)


def _listed_index(value: Floats, values: Floats, step: float) -> Floats:
    inside = clip(value, values[0], values[-1])
    places = np.arange(len(values), dtype=np.float64)
    return np.asarray(_curve(inside, values, places) + (value - inside) / step)


def _hot_level(dummies: Floats, feature: Feature) -> Floats:
    ones = (dummies == 1).sum(axis=1)
    level = np.where(ones == 1, dummies.argmax(axis=1), dummies.shape[1])
    defined = np.isin(dummies, (0, 1)).all(axis=1) & (ones <= 1) & (level < len(feature.levels))
    return np.where(defined, level, np.nan)


def _curve(x: Floats, knots: Floats, heights: Floats) -> Floats:
    """Interpolate between knots, and stay level outside them."""
    if len(knots) == 1:
        return x * 0.0
    x = clip(x, knots[0], knots[-1])
    right = np.clip(np.searchsorted(knots, x), 1, len(knots) - 1)
    share = (x - knots[right - 1]) / (knots[right] - knots[right - 1])
    return np.asarray(heights[right - 1] + share * (heights[right] - heights[right - 1]))
