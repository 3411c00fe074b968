"""Find columns that are worked out from others, such as a ratio, but are not declared as derived.

A plan that moved the parts and left such a column as it was would describe nobody. Two searches
propose formulas. One finds sums of any number of columns, perhaps over another column. The other
finds a product, ratio or function of one or two. Each proposal is then tested on a whole sample.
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
_CHECKED_ROWS = 96
_STAGES = (slice(8, 12), slice(12, 24), slice(24, _CHECKED_ROWS))
_MOST_MATCHES = 5_000  # from one pair of rows
_QUICK_ROWS = 2_000
_MOST_SUMMED = 300  # columns among which long sums are looked for
_MOST_DIVIDED = 100  # and sums over another column
_FLOAT32 = 1e-6  # relative; a column may have passed through float32

_MADE = re.compile(r"total|sum|ratio|net|avail|remain|dispos|left|spare|per\b", re.IGNORECASE)

Formula = Callable[[Floats], Floats]  # of cells with the shape (rows, columns)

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
    "log({a} / {b})": lambda a, b: np.log(a / b),
    "log({b} / {a})": lambda a, b: np.log(b / a),
}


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
        found = [relation for j in sources for relation in _pairs(table, j)]
        for columns in _complete_columns(table):
            found += _sums(table, columns)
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
        # How much each row has to tell. Scarce cells count most.
        nonzero = self.ordinary & (self.cells != 0)
        self.telling: Floats = nonzero @ (1 / np.maximum(nonzero.sum(axis=0), 1))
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
        unit = 10.0 ** -self.decimals[j]
        if any(exact) and unit <= values.std() / 10:
            self.rounding[j] = unit

    def slack(self, j: int | Ints, values: Floats) -> Floats:
        """Return how far a column's `values` may lie from the formula that made them."""
        return np.asarray(self.rounding[j] + _FLOAT32 * np.abs(values))

    def holds(self, j: int, operands: Sequence[int], expected: Floats) -> bool:
        """Test a formula on all rows, and again away from the modes, where chance cannot help."""
        own = self.cells[:, j]
        usable = self.known[:, j] & np.isfinite(expected)
        noise = _FLOAT32 * np.abs(expected[usable]).mean() if usable.any() else 0.0
        noise += _FLOAT32 * np.abs(own)
        unit = self.rounding[j]
        rounded = np.abs(own - expected) <= unit / 2 + noise
        cut_off = (
            np.abs(own - np.trunc(expected / unit + 1e-9) * unit) <= noise
        )  # none if unit is 0
        agrees = rounded if rounded.sum() >= cut_off.sum() else cut_off
        for column in (j, *operands):
            telling = usable & self.ordinary[:, column]
            if telling.sum() < _FEWEST_ROWS or agrees[telling].mean() < _AGREEING:
                return False
            if np.ptp(self.cells[usable, column]) == 0:  # as a flag is, where it divides
                return False
        return bool(agrees[usable].mean() >= _AGREEING)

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
        first = self.cells[:_CHECKED_ROWS]
        expected = made(first)
        room = self.slack(j, first[:, j]) + _FLOAT32 * np.nanmax(np.abs(first[:, j]), initial=0)
        if np.sum(np.abs(first[:, j] - expected) > room) > _CHECKED_ROWS / 8:
            return None
        if not self.holds(j, operands, made(self.cells)):
            return None
        return Relation(
            column=self.names[j],
            formula=text,
            operands=frozenset(self.names[k] for k in operands),
            error=lambda cells: cells[:, j] - made(cells),
        )


_RESERVED = ("if", "then", "and", "or", "not", "in", "True", "true", "False", "false")


def _pairs(table: _Table, a: int) -> Iterator[Relation]:
    """Find the results that are a multiple of a function of column `a`, and perhaps one more."""
    anchors = _anchors(table, a)
    if len(anchors) < _FEWEST_ROWS:
        return
    rows = table.cells[anchors]
    for pattern, of_one in _OF_ONE.items():
        for j, _ in _matches(table, rows, of_one(rows[:, [a]])):
            text = pattern.format(a=table.written(a))
            if j != a and (scaled := _scaled(table, j, [a], of_one, text)):
                yield scaled
    for pattern, of_two in _OF_TWO.items():
        for j, b in _matches(table, rows, of_two(rows[:, [a]], rows)):
            if len({j, a, b}) == 3 and table.varies[b]:
                text = pattern.format(a=table.written(a), b=table.written(b))
                if scaled := _scaled(table, j, [a, b], of_two, text):
                    yield scaled


def _anchors(table: _Table, a: int) -> Ints:
    """Pick the rows with the most to tell: column `a` is ordinary, and so are most others."""
    rows = np.flatnonzero(table.ordinary[:, a] & (table.cells[:, a] != 0))
    return rows[np.argsort(-table.telling[rows], kind="stable")[:_CHECKED_ROWS]]


def _matches(table: _Table, anchors: Floats, expected: Floats) -> list[tuple[int, int]]:
    """List each result and column of `expected` that are in proportion on the anchor rows.

    Two columns in proportion have the same ratio between two rows. So sorting `expected` by that
    ratio finds each result's few partners without trying every pair.
    """
    results = anchors[:, table.results]
    slack = table.slack(table.results, results)
    found: set[tuple[int, int]] = set()
    for first in range(0, 2 * _ANCHORS, 2):
        keys = expected[first] / expected[first + 1]
        order = np.argsort(keys)
        wanted = results[first] / results[first + 1]
        error = slack[first : first + 2] / np.abs(results[first : first + 2])  # relative
        room = 2 * np.abs(wanted) * error.sum(axis=0)
        usable = np.flatnonzero(np.isfinite(wanted + room))
        begin = np.searchsorted(keys[order], (wanted - room)[usable], side="left")
        end = np.searchsorted(keys[order], (wanted + room)[usable], side="right")
        owner, offset = numbered(np.minimum(end - begin, _MOST_MATCHES // max(len(usable), 1) + 1))
        result = usable[owner]
        partner = order[begin[owner] + offset]

        # Nearly all of these are chance, which a few more rows show cheaply.
        factor = results[first, result] / expected[first, partner]
        misses = np.zeros(len(result), int)
        for rows in _STAGES:
            scaled = factor * expected[rows][:, partner]
            allowed = slack[rows][:, result] + 2 * error[0, result] * np.abs(scaled)
            misses += np.sum(np.abs(results[rows][:, result] - scaled) > allowed, axis=0)
            kept = misses <= 1 + rows.stop // 24
            result, partner, factor, misses = (a[kept] for a in (result, partner, factor, misses))
        found |= set(zip(table.results[result].tolist(), partner.tolist(), strict=True))
    return sorted(found)


def _scaled(
    table: _Table, j: int, operands: list[int], function: Callable[..., Floats], text: str
) -> Relation | None:
    """Test whether column `j` is a constant multiple of a function, such as 100 for a percent."""

    def times(factor: float) -> Formula:
        return lambda cells: factor * function(*cells[:, operands].T)

    factors = (table.cells[:, j] / times(1)(table.cells))[table.ordinary[:, j]]
    factors = factors[np.isfinite(factors) & (factors != 0)]
    if len(factors) < _FEWEST_ROWS:
        return None
    low, factor, high = np.quantile(
        factors[:_QUICK_ROWS], [0.1, 0.5, 0.9], method="nearest"
    ).tolist()
    if not table.rounding[j] and high - low > 4 * _FLOAT32 * abs(factor):
        return None
    whole = f"({text})" if re.search(" [-+] ", text) and "/" not in text else text
    for digits in (1, 2, 3, 9):  # the shortest that works
        multiple = float(f"{factor:.{digits}g}")
        divisor = float(f"{1 / factor:.{digits}g}")
        multiplied = text if multiple == 1 else f"{multiple:.9g} * {whole}"
        relation = table.tested(j, multiplied, operands, times(multiple))
        relation = relation or table.tested(
            j, f"{whole} / {divisor:.9g}", operands, times(1 / divisor)
        )
        if relation is not None:
            return relation
    return None


def _complete_columns(table: _Table) -> Iterator[Ints]:
    """Yield sets of columns that enough rows have in full: the nearly complete, and then more."""
    share = table.known.mean(axis=0)
    order = [j for j in np.argsort(-share, kind="stable") if table.varies[j]][:_MOST_SUMMED]
    complete = np.ones(len(table.cells), bool)
    taken: list[int] = []
    for j in order:
        if share[j] < 0.95 and taken and share[taken[-1]] >= 0.95:
            yield np.sort(taken)
        if (complete & table.known[:, j]).sum() >= 2 * len(taken) + _FEWEST_ROWS:
            complete &= table.known[:, j]
            taken.append(j)
    yield np.sort(taken).astype(int)


def _sums(table: _Table, columns: Ints) -> Iterator[Relation]:
    """Find the results that are a constant plus multiples of other columns, by least squares."""
    rows = table.cells[table.known[:, columns].all(axis=1)][: 5 * len(columns) + 500]
    columns = columns[np.ptp(rows[:, columns], axis=0) > 0]
    if len(columns) < 2:
        return
    cells = rows[:, columns]
    spread = cells.std(axis=0)
    scores = (cells - cells.mean(axis=0)) / spread

    # Column k of the triangle says how column k follows from those before it, and what is left.
    triangle = np.linalg.qr(scores, mode="r") / np.sqrt(len(rows))
    free: list[int] = []
    for k, j in enumerate(columns.tolist()):
        weights = np.linalg.lstsq(triangle[:, free], triangle[:, k])[0]
        residual = np.linalg.norm(triangle[:, free] @ weights - triangle[:, k])
        noise = table.slack(j, cells[:, k]).mean() / spread[k] + _FLOAT32
        if residual > noise:
            free.append(k)
            continue
        members = [*columns[free][abs(weights) > noise].tolist(), j]
        for result in set(members) & set(table.results.tolist()):
            if relation := _linear(table, result, [other for other in members if other != result]):
                yield relation
    if len(free) <= _MOST_DIVIDED:
        yield from _quotients(table, rows, columns[free], scores[:, free])


def _quotients(table: _Table, rows: Floats, columns: Ints, scores: Floats) -> Iterator[Relation]:
    """Find the results which, times another column, are a sum: (debt + rent) / income."""
    basis, triangle = np.linalg.qr(scores)
    for j in np.intersect1d(columns, table.results).tolist():
        products = rows[:, [j]] * rows[:, columns]
        products -= products.mean(axis=0)
        spread = products.std(axis=0)
        within = basis.T @ products
        residual = (products - basis @ within).std(axis=0)
        noise = (table.slack(j, rows[:, [j]]) * np.abs(rows[:, columns])).mean(axis=0)
        for k in np.flatnonzero((residual <= noise) & (noise < spread / 10)).tolist():
            weights = np.linalg.solve(triangle, within[:, k])
            terms = [
                i for i in columns[abs(weights) > noise[k]].tolist() if i not in (j, columns[k])
            ]
            if len(terms) > 1 and (relation := _linear(table, j, terms, over=int(columns[k]))):
                yield relation


def _linear(table: _Table, j: int, terms: list[int], over: int | None = None) -> Relation | None:
    """Fit column `j` as a sum of `terms`, divided by the column `over` if there is one."""
    operands = terms if over is None else [*terms, over]
    rows = table.cells[table.known[:, [j, *operands]].all(axis=1)]

    def divisor(cells: Floats) -> Floats | float:
        return 1.0 if over is None else cells[:, over]

    def summed(weights: list[float], constant: float) -> Formula:
        return lambda cells: (cells[:, terms] @ weights + constant) / divisor(cells)

    total = rows[:, j] * divisor(rows)
    design = np.column_stack([rows[:, terms], np.ones(len(rows))])
    fitted = np.linalg.lstsq(design, total)[0][:-1]
    for digits in (1, 2, 3, 9) if terms else ():
        weights = [float(f"{weight:.{digits}g}") for weight in fitted]
        offset = float(np.median(total - rows[:, terms] @ weights))
        for constant in (0.0, float(f"{offset:.6g}")):
            text = _sum_text(table, terms, weights, constant)
            text = text if over is None else f"({text}) / {table.written(over)}"
            if relation := table.tested(j, text, operands, summed(weights, constant)):
                return relation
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
