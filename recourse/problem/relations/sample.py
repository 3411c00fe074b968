"""The rows in which relations are looked for, and the test that a formula holds on them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...models.columns import Name

AGREEING = 0.98  # of the rows, so that a few stale cells do not hide a formula
FEWEST_ROWS = 12  # away from the modes, on which a formula must hold
CHECKED_ROWS = 96
FLOAT32 = 1e-6  # relative; a column may have passed through float32
_MADE = re.compile(r"total|sum|ratio|net|avail|remain|dispos|left|spare|per\b", re.IGNORECASE)
_RESERVED = ("if", "then", "and", "or", "not", "in", "True", "true", "False", "false")

Formula = Callable[[Floats], Floats]  # of cells with the shape (rows, columns)


@dataclass(frozen=True)
class Relation:
    """`column` equals `formula`, which reads `operands`. `error` is their difference in rows."""

    column: Name
    formula: str
    operands: frozenset[Name]
    error: Formula

    @property
    def members(self) -> frozenset[Name]:
        return self.operands | {self.column}


class Sample:
    """The sample, with what the searches need to know of each column."""

    def __init__(self, names: Sequence[Name], cells: Floats) -> None:
        self.names = list(names)
        self.cells = np.asfortranarray(cells)
        self.known: Bools = np.isfinite(self.cells)
        self.ordinary = self.known.copy()  # known, and not the value that most rows have
        self.distinct = np.zeros(len(names), int)
        self.decimals = np.zeros(len(names), int)
        self.rounding = np.zeros(len(names))
        for j in range(len(names)):
            self._study(j)
        # How much each row has to tell. Scarce cells count most.
        nonzero = self.ordinary & (self.cells != 0)
        self.telling: Floats = nonzero @ (1 / np.maximum(nonzero.sum(axis=0), 1))
        self.varies: Bools = self.distinct > 1
        # A flag agrees with too much by chance to be taken for a result.
        self.results: Ints = np.flatnonzero(self.distinct > 2)
        # Most formulas fail on the first rows already.
        self._first = self.cells[:CHECKED_ROWS]
        largest = np.nanmax(np.abs(self._first), axis=0, initial=0)
        self._first_room = self.slack(np.arange(len(names)), self._first) + FLOAT32 * largest

    def _study(self, j: int) -> None:
        values = self.cells[self.known[:, j], j]
        distinct, counts = np.unique(values, return_counts=True)
        self.distinct[j] = len(distinct)
        if len(distinct) < 2:
            return
        if counts.max() > len(values) / 2:
            self.ordinary[:, j] &= self.cells[:, j] != distinct[counts.argmax()]
        probe = distinct[:: max(len(distinct) // 64, 1)]
        exact = [np.allclose(probe.round(d), probe, rtol=1e-7, atol=0) for d in range(7)]
        self.decimals[j] = exact.index(True) if any(exact) else len(exact)
        # A result may have been rounded, but coarse rounding would let anything through.
        unit = 10.0 ** -self.decimals[j]
        if any(exact) and unit <= values.std() / 10:
            self.rounding[j] = unit

    def slack(self, j: int | Ints, values: Floats) -> Floats:
        """Return how far a column's `values` may lie from the formula that made them."""
        return np.asarray(self.rounding[j] + FLOAT32 * np.abs(values))

    def holds(self, j: int, operands: Sequence[int], expected: Floats) -> bool:
        """Test a formula on all rows, and again away from the modes, where chance cannot help."""
        own = self.cells[:, j]
        usable = self.known[:, j] & np.isfinite(expected)
        typical = np.abs(expected[usable]).mean() if usable.any() else 0.0
        noise = FLOAT32 * (typical + np.abs(own))
        unit = self.rounding[j]
        rounded = np.abs(own - expected) <= unit / 2 + noise
        cut_off = (
            np.abs(own - np.trunc(expected / unit + 1e-9) * unit) <= noise
        )  # none if unit is 0
        agrees = rounded if rounded.sum() >= cut_off.sum() else cut_off
        for column in (j, *operands):
            telling = usable & self.ordinary[:, column]
            if telling.sum() < FEWEST_ROWS or agrees[telling].mean() < AGREEING:
                return False
            if np.ptp(self.cells[usable, column]) == 0:  # as a flag is, where it divides
                return False
        return bool(agrees[usable].mean() >= AGREEING)

    def likelihood(self, relation: Relation) -> tuple[int, bool, float, int]:
        """Rank the ways to write one relation, since the data alone cannot say which was used.

        A made column has the most decimals, or a name that says so, or parts that vary apart from
        each other, or was added last.
        """
        j = self.names.index(relation.column)
        operands = self.cells[:, [self.names.index(name) for name in relation.operands]]
        operands = operands[np.isfinite(operands).all(axis=1)]
        correlations = np.atleast_2d(np.corrcoef(operands, rowvar=False))
        closest = np.abs(np.triu(np.nan_to_num(correlations), 1)).max()
        is_named = bool(_MADE.search(str(relation.column)))
        return int(self.decimals[j]), is_named, -round(4 * closest), j

    def written(self, j: int) -> str:
        name = self.names[j]
        if isinstance(name, int):
            return f"x{name}"
        is_word = re.fullmatch(r"[^\W\d]\w*", str(name))
        return str(name) if is_word and name not in _RESERVED else f"`{name}`"

    def tested(self, j: int, text: str, operands: Sequence[int], made: Formula) -> Relation | None:
        """Return the relation that column `j` is what `made` gives, if that holds."""
        errors = np.abs(self._first[:, j] - made(self._first))
        if np.count_nonzero(errors > self._first_room[:, j]) > CHECKED_ROWS / 8:
            return None
        if not self.holds(j, operands, made(self.cells)):
            return None
        return Relation(
            column=self.names[j],
            formula=text,
            operands=frozenset(self.names[k] for k in operands),
            error=lambda cells: cells[:, j] - made(cells),
        )
