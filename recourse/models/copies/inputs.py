"""Each input of a model, as a function of the one raw column that it comes from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Bools, Floats, Ints
from ..columns import Column

LARGEST = float(np.finfo(np.float64).max)
NOT_ENCODED = "which has too many values to encode"
UNSEEN = "\N{REPLACEMENT CHARACTER}unseen"

Step = Callable[[NDArray[Any]], NDArray[Any]]


class NoCopy(Exception):
    """Says which part of the model has no exact copy."""


@dataclass(frozen=True)
class Line:
    """A rising, affine function of a numeric column. It repeats the pipeline's own arithmetic."""

    column: int
    single: bool
    steps: tuple[Step, ...] = ()

    def __call__(self, raw: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            for step in self.steps:
                raw = step(raw)
        return raw

    def then(self, step: Step) -> Line:
        return replace(self, steps=(*self.steps, step))

    def last_at_most(self, limits: Floats) -> Floats:
        """Return for each limit the largest raw value whose image does not pass it."""
        return last_true(lambda raw: self(raw) <= limits, len(limits))

    def cut_at(self, edges: Floats) -> Table:
        """Tabulate for a reader that is constant on each edge and between edges."""
        edges = np.asarray(edges, float)
        return self.cut_after(np.concatenate([np.nextafter(edges, -np.inf), edges]))

    def cut_after(self, limits: Floats) -> Table:
        """Tabulate for a reader that only asks whether its input is at most each of `limits`."""
        cuts = np.unique(self.last_at_most(limits))
        points = np.concatenate([cuts, np.nextafter(cuts[-1:], np.inf) if len(cuts) else [0.0]])
        return Table(self.column, self.single, cuts, self(np.append(points, np.nan)))

    def as_levels(self, levels: NDArray[Any]) -> Table:
        return replace(self.cut_at(levels), nominal=True)


@dataclass(frozen=True)
class Table:
    """A step function of a column: `values[i]` holds up to and including `cuts[i]`.

    Two more values follow: for anything past the last cut, and for a missing cell.
    """

    column: int
    single: bool
    cuts: Floats
    values: NDArray[Any]
    nominal: bool = False  # the model reads the column as a category
    pandas_category: bool = False

    def __call__(self, raw: NDArray[Any]) -> NDArray[Any]:
        return self.values[np.where(np.isnan(raw), -1, np.searchsorted(self.cuts, raw))]

    def then(self, step: Step) -> Table:
        return self.holding(step(self.values))

    def holding(self, values: NDArray[Any]) -> Table:
        return replace(self, values=values, pandas_category=False)

    def recoded(self, categories: Any) -> Table:
        """Replace each value by its position among `categories`, or NaN."""
        codes = {level: code for code, level in enumerate(categories)}
        return self.holding(np.array([codes.get(value, np.nan) for value in self.values], float))


@dataclass(frozen=True)
class Opaque:
    """A column that is not encoded. A copy exists only if the model drops it."""

    name: object


Input = Line | Table


def raw_input(position: int, column: Column) -> Input | Opaque:
    if column.kind == "opaque":
        return Opaque(column.name)
    if column.kind == "number":
        return Line(position, column.single)
    numbers = not any(isinstance(level, str) for level in column.levels)
    ends = [np.nan if numbers else UNSEEN, None if column.blank_is_none else np.nan]
    values = np.fromiter([*column.levels, *ends], object)
    cuts = np.arange(len(column.levels), dtype=float)
    return Table(
        column=position,
        single=False,
        cuts=cuts,
        values=values,
        nominal=True,
        pandas_category=column.dtype == "category",
    )


def readable(inputs: list[Any]) -> list[Input]:
    for item in inputs:
        if isinstance(item, Opaque):
            raise NoCopy(f"the model reads {item.name!r}, {NOT_ENCODED}")
    return inputs


def as_single(values: NDArray[Any]) -> Floats:
    return values.astype(np.float32).astype(float)


def last_true(test: Callable[[Floats], Bools], count: int) -> Floats:
    """Bisect the floats for the last at which each of `count` tests holds; -inf if at none."""
    top = np.float64(LARGEST).view(np.int64)
    low = np.full(count, -top - 1)
    high = np.full(count, top + 1)
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        holds = test(_as_float(middle))
        low = np.where(holds, middle, low)
        high = np.where(holds, high, middle)
    return _as_float(low)


def _as_float(rank: Ints) -> Floats:
    return np.copysign(np.abs(rank).view(np.float64), rank)
