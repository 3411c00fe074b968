"""Arithmetic and conditions on the columns of a matrix."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..arrays import Array

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
FUNCTIONS = ("exp", "log", "log1p", "sqrt")  # each rises with its one argument
ROUNDING = 1e-13  # relative; 0.1 + 0.2 <= 0.3 holds


@dataclass(frozen=True)
class Constant:
    value: float

    def __call__(self, matrix: Array) -> Array:
        return np.full(matrix.shape[0], self.value)


@dataclass(frozen=True)
class Cell:
    """A column's number or, with `table`, what the table holds for its level."""

    column: int
    table: Array | None = None

    def __call__(self, matrix: Array) -> Array:
        cells = matrix[:, self.column]
        if self.table is None:
            return cells
        return self.table[np.where(np.isnan(cells), -1.0, cells).astype(np.int64)]


@dataclass(frozen=True)
class Arithmetic:
    sign: str
    left: Expression
    right: Expression

    def __call__(self, matrix: Array) -> Array:
        return _ARITHMETIC[self.sign](self.left(matrix), self.right(matrix))


@dataclass(frozen=True)
class Call:
    """One of `FUNCTIONS`."""

    function: str
    argument: Expression

    def __call__(self, matrix: Array) -> Array:
        return getattr(np, self.function)(self.argument(matrix))


Expression = Constant | Cell | Arithmetic | Call


@dataclass(frozen=True)
class Comparison:
    """`left` against `right` by one of <, <=, == and !=."""

    sign: str
    left: Expression
    right: Expression

    def violation(self, matrix: Array) -> Array:
        """Return 0 where this holds; elsewhere 0.1 to 1.1, more the further it is off."""
        left, right = self.left(matrix), self.right(matrix)
        excess, size = left - right, abs(left) + abs(right)
        finite = np.isfinite(excess)
        equal = abs(excess) <= ROUNDING * size
        holds = {"<": (excess < 0) & ~equal, "<=": (excess < 0) | equal, "==": equal, "!=": ~equal}
        distance = np.where(finite, abs(excess) / (size + 1), 1.0)
        return np.where(holds[self.sign] & finite, 0.0, 0.1 + distance)

    def negated(self) -> Comparison:
        opposite = {"<": "<=", "<=": "<", "==": "!=", "!=": "=="}[self.sign]
        return Comparison(opposite, self.right, self.left)


@dataclass(frozen=True)
class Junction:
    """All of `parts`, or any one of them."""

    needs_all: bool
    parts: tuple[Condition, ...]

    def violation(self, matrix: Array) -> Array:
        combine = operator.add if self.needs_all else np.minimum
        return reduce(combine, (part.violation(matrix) for part in self.parts))

    def negated(self) -> Junction:
        return Junction(not self.needs_all, tuple(part.negated() for part in self.parts))


Condition = Comparison | Junction
ALWAYS = Comparison("==", Constant(0.0), Constant(0.0))
NEVER = ALWAYS.negated()


def columns_of(node: Expression | Condition) -> set[int]:
    if isinstance(node, Constant):
        return set()
    if isinstance(node, Cell):
        return {node.column}
    if isinstance(node, Call):
        return columns_of(node.argument)
    parts = node.parts if isinstance(node, Junction) else (node.left, node.right)
    return {column for part in parts for column in columns_of(part)}


def substituted(node: Expression, change: Callable[[Cell], Expression]) -> Expression:
    """Return an expression with each of its cells replaced by what `change` makes of it."""
    if isinstance(node, Constant):
        return node
    if isinstance(node, Cell):
        return change(node)
    if isinstance(node, Call):
        return replace(node, argument=substituted(node.argument, change))
    return replace(node, left=substituted(node.left, change), right=substituted(node.right, change))


def comparisons_of(node: Condition) -> list[Comparison]:
    if isinstance(node, Comparison):
        return [node]
    return [found for part in node.parts for found in comparisons_of(part)]


def is_linear(node: Expression, moving: set[int]) -> bool:
    """Say whether an expression is linear in `moving` once the other columns are filled in."""
    if isinstance(node, Call):
        return not columns_of(node) & moving
    if not isinstance(node, Arithmetic):
        return True
    left, right = (bool(columns_of(side) & moving) for side in (node.left, node.right))
    if (node.sign == "*" and left and right) or (node.sign == "/" and right):
        return False
    return is_linear(node.left, moving) and is_linear(node.right, moving)
