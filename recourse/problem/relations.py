"""Find columns that are worked out from others, such as a ratio, but are not declared as derived.

A plan that moved the parts and left such a column as it was would describe nobody. Two searches
propose formulas: one for sums of any number of columns, and one for a product, ratio or function
of one or two. Each proposal is then tested on every row of a sample.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints, numbered
from ..models.columns import Name

MOST_CELLS = 2_000_000  # of the sample that is searched
_AGREEING = 0.98  # of the rows, so that a few stale cells do not hide a formula
_FEWEST_ROWS = 12  # away from the modes, on which a formula must hold
_ANCHORS = 4  # pairs of rows on which products and ratios are matched
_MOST_MATCHES = 20_000  # from one pair of rows
_MOST_SUMMED = 300  # columns among which long sums are looked for
_FLOAT32 = 1e-6  # relative; a column may have passed through float32

_OF_ONE: dict[str, Callable[[Floats], Floats]] = {
    "{a}": lambda a: a,
    "log({a})": np.log,
    "log1p({a})": np.log1p,
    "sqrt({a})": np.sqrt,
    "{a} * {a}": np.square,
    "1 / {a}": np.reciprocal,
}
_OF_TWO: dict[str, Callable[[Floats, Floats], Floats]] = {
    "{a} + {b}": np.add,
    "{a} - {b}": np.subtract,
    "{a} * {b}": np.multiply,
    "{a} / {b}": np.divide,
    "{b} / {a}": lambda a, b: b / a,
    "{a} / ({b} + 1)": lambda a, b: a / (b + 1),
    "{b} / ({a} + 1)": lambda a, b: b / (a + 1),
}


@dataclass(frozen=True)
class Relation:
    """`column` equals `formula`, which reads `operands`."""

    column: Name
    formula: str
    operands: frozenset[Name]

    @property
    def members(self) -> frozenset[Name]:
        return self.operands | {self.column}


def find_relations(
    names: Sequence[Name], cells: Floats, changing: Collection[Name]
) -> list[list[Relation]]:
    """Find the exact relations that involve a changing column.

    Args:
        names: The columns' names.
        cells: Shape (rows, columns), with NaN for a missing or special cell.
        changing: The columns that a plan can move.

    Returns:
        For each set of related columns, the ways to write one of them in terms of the others. The
        way in which the column was most likely made comes first.
    """
    with np.errstate(all="ignore"):
        table = _Table(names, cells)
        sources = [j for j, name in enumerate(names) if name in changing and table.varies[j]]
        if not sources:
            return []
        found = [*_sums(table), *(r for j in sources for r in _pairs(table, j))]
    groups: dict[frozenset[Name], dict[Name, Relation]] = {}
    for relation in sorted(found, key=lambda relation: len(relation.formula)):
        if relation.operands & set(changing):
            groups.setdefault(relation.members, {}).setdefault(relation.column, relation)
    return [
        sorted(ways.values(), key=table.likelihood, reverse=True)
        for members, ways in groups.items()
        if not any(other < members for other in groups)
    ]


class _Table:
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
        self.varies: Bools = self.distinct > 1
        # A flag agrees with too much by chance to be taken for a result.
        self.results: Ints = np.flatnonzero(self.distinct > 2)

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
        half_unit = 0.5 * 10.0 ** -self.decimals[j]
        spread = np.subtract(*np.quantile(distinct, [0.9, 0.1]))
        if any(exact) and half_unit <= spread / 40:
            self.rounding[j] = half_unit * (1 + 1e-9)

    def slack(self, j: int | Ints, values: Floats) -> Floats:
        """Return how far a column's `values` may lie from the formula that made them."""
        return np.asarray(self.rounding[j] + _FLOAT32 * np.abs(values))

    def holds(self, j: int, operands: Sequence[int], expected: Floats) -> bool:
        """Test a formula on all rows, and again away from the modes, where chance cannot help."""
        own = self.cells[:, j]
        usable = self.known[:, j] & np.isfinite(expected)
        noise = _FLOAT32 * np.abs(expected[usable]).mean() if usable.any() else 0.0
        agrees = np.abs(own - expected) <= self.slack(j, own) + noise
        for column in (j, *operands):
            telling = usable & self.ordinary[:, column]
            if telling.sum() < _FEWEST_ROWS or agrees[telling].mean() < _AGREEING:
                return False
            if np.ptp(self.cells[usable, column]) == 0:  # as a flag is, where it divides
                return False
        return bool(agrees[usable].mean() >= _AGREEING)

    def likelihood(self, relation: Relation) -> tuple[int, int]:
        """A made column has the most decimals or, failing that, was added last."""
        j = self.names.index(relation.column)
        return int(self.decimals[j]), j

    def written(self, j: int) -> str:
        name = self.names[j]
        if isinstance(name, int):
            return f"x{name}"
        is_word = re.fullmatch(r"[^\W\d]\w*", str(name))
        return str(name) if is_word and name not in _RESERVED else f"`{name}`"

    def relation(self, j: int, formula: str, operands: Sequence[int]) -> Relation:
        return Relation(self.names[j], formula, frozenset(self.names[k] for k in operands))


_RESERVED = ("if", "then", "and", "or", "not", "in", "True", "true", "False", "false")


def _pairs(table: _Table, a: int) -> Iterator[Relation]:
    """Find the results that are a multiple of a function of column `a`, and perhaps one more."""
    own = table.cells[:, a]
    anchors = _anchors(table, a)
    for pattern, of_one in _OF_ONE.items():
        expected = of_one(own)
        for j, _ in _matches(table, anchors, lambda rows, e=expected: e[rows, None]):  # type: ignore[misc]
            formula = pattern.format(a=table.written(a))
            if j != a and (scaled := _scaled(table, j, [a], expected, formula)):
                yield scaled
    for pattern, of_two in _OF_TWO.items():

        def candidates(rows: Ints, of_two: Callable[[Floats, Floats], Floats] = of_two) -> Floats:
            return of_two(own[rows, None], table.cells[rows])

        for j, b in _matches(table, anchors, candidates):
            if len({j, a, b}) == 3 and table.varies[b]:
                formula = pattern.format(a=table.written(a), b=table.written(b))
                expected = of_two(own, table.cells[:, b])
                if scaled := _scaled(table, j, [a, b], expected, formula):
                    yield scaled


def _anchors(table: _Table, a: int) -> Ints:
    """Pick the rows with the most to tell: column `a` is ordinary, and so are most others."""
    telling = table.ordinary & (table.cells != 0)
    rows = np.flatnonzero(telling[:, a])
    weights = telling[rows] @ (1 / np.maximum(telling.sum(axis=0), 1))  # scarce cells count most
    return rows[np.argsort(-weights, kind="stable")[: 4 * _ANCHORS]]


def _matches(
    table: _Table, anchors: Ints, candidates: Callable[[Ints], Floats]
) -> list[tuple[int, int]]:
    """List each result and candidate that are in proportion on the anchor rows.

    Two columns in proportion have the same ratio between two rows. So sorting the candidates by
    that ratio finds each result's few partners without trying every pair.
    """
    if len(anchors) < _FEWEST_ROWS:
        return []
    expected = candidates(anchors)
    results = table.cells[anchors][:, table.results]
    error = table.slack(table.results, results) / np.abs(results)  # relative
    found: set[tuple[int, int]] = set()
    for first in range(0, 2 * _ANCHORS, 2):
        keys = expected[first] / expected[first + 1]
        order = np.argsort(keys)
        wanted = results[first] / results[first + 1]
        room = 2 * np.abs(wanted) * (error[first] + error[first + 1])
        usable = np.flatnonzero(np.isfinite(wanted + room))
        begin = np.searchsorted(keys[order], (wanted - room)[usable], side="left")
        end = np.searchsorted(keys[order], (wanted + room)[usable], side="right")
        owner, offset = numbered(np.minimum(end - begin, _MOST_MATCHES // max(len(usable), 1) + 1))
        result = usable[owner]
        partner = order[begin[owner] + offset]

        # Nearly all of these are chance, which the other anchor rows show cheaply.
        factors = results[:, result] / expected[:, partner]
        apart = np.abs(factors / factors[first] - 1) > 2 * (error[:, result] + error[first, result])
        likely = apart.sum(axis=0) <= 1
        found |= set(
            zip(table.results[result[likely]].tolist(), partner[likely].tolist(), strict=True)
        )
    return sorted(found)


def _scaled(
    table: _Table, j: int, operands: list[int], expected: Floats, formula: str
) -> Relation | None:
    """Test whether column `j` is a constant multiple of `expected`, such as 100 for a percent."""
    factors = (table.cells[:, j] / expected)[table.ordinary[:, j]]
    factors = factors[np.isfinite(factors) & (factors != 0)]
    if len(factors) < _FEWEST_ROWS:
        return None
    factor = float(np.quantile(factors, 0.5, method="nearest"))
    if re.search(" [-+] ", formula) and "/" not in formula:
        formula = f"({formula})" if abs(factor - 1) > 1e-2 else formula
    for digits in (1, 2, 3, 9):  # the shortest that works
        times = float(f"{factor:.{digits}g}")
        if table.holds(j, operands, times * expected):
            return table.relation(
                j, formula if times == 1 else f"{times:.9g} * {formula}", operands
            )
        over = float(f"{1 / factor:.{digits}g}")
        if table.holds(j, operands, expected / over):
            return table.relation(j, f"{formula} / {over:.9g}", operands)
    return None


def _sums(table: _Table) -> Iterator[Relation]:
    """Find the results that are a constant plus multiples of other columns, by least squares."""
    columns = table.results[table.known[:, table.results].mean(axis=0) >= 0.7][:_MOST_SUMMED]
    complete = table.cells[table.known[:, columns].all(axis=1)][:, columns]
    complete = complete[: 20 * len(columns) + 1_000]
    if len(columns) < 2 or len(complete) < 2 * len(columns) + _FEWEST_ROWS:
        return
    spread = complete.std(axis=0)
    columns = columns[spread > 0]
    complete = complete[:, spread > 0]
    centre = complete.mean(axis=0)
    spread = spread[spread > 0]

    # Column k of the triangle says how column k follows from those before it, and what is left.
    triangle = np.linalg.qr((complete - centre) / spread, mode="r") / np.sqrt(len(complete))
    independent: list[int] = []
    for k, j in enumerate(columns.tolist()):
        weights = np.linalg.lstsq(triangle[:, independent], triangle[:, k])[0]
        residual = np.linalg.norm(triangle[:, independent] @ weights - triangle[:, k])
        noise = float(table.slack(j, centre[k])) / spread[k] + _FLOAT32
        if residual > noise:
            independent.append(k)
            continue
        terms = [i for i, weight in zip(independent, weights, strict=True) if abs(weight) > noise]
        members = columns[[*terms, k]].tolist()
        for result in members:
            relation = _linear(table, result, [other for other in members if other != result])
            if relation is not None:
                yield relation


def _linear(table: _Table, j: int, operands: list[int]) -> Relation | None:
    if not operands:
        return None
    design = np.column_stack([table.cells[:, operands], np.ones(len(table.cells))])
    complete = table.known[:, [j, *operands]].all(axis=1)
    fitted = np.linalg.lstsq(design[complete], table.cells[complete, j])[0][:-1]
    for digits in (1, 2, 3, 9):
        weights = [float(f"{weight:.{digits}g}") for weight in fitted]
        summed = design[:, :-1] @ weights
        offset = float(np.median((table.cells[:, j] - summed)[complete]))
        for constant in (0.0, float(f"{offset:.6g}")):
            if table.holds(j, operands, summed + constant):
                return table.relation(j, _sum_text(table, operands, weights, constant), operands)
    return None


def _sum_text(table: _Table, operands: list[int], weights: list[float], constant: float) -> str:
    terms = [
        (
            weight,
            table.written(j) if abs(weight) == 1 else f"{abs(weight):.9g} * {table.written(j)}",
        )
        for j, weight in zip(operands, weights, strict=True)
    ]
    if constant:
        terms.append((constant, f"{abs(constant):.9g}"))
    terms.sort(key=lambda term: term[0] < 0)
    text = " ".join(f"{'-' if weight < 0 else '+'} {term}" for weight, term in terms)
    return text.removeprefix("+ ")
