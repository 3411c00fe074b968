"""Propose columns that are a product, ratio or function of one or two others."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from ...arrays import Floats, Ints, numbered
from .sample import CHECKED_ROWS, FEWEST_ROWS, FLOAT32, Formula, Relation, Sample

_ANCHORS = 4  # pairs of rows on which products and ratios are matched
_STAGES = (slice(8, 12), slice(12, 24), slice(24, CHECKED_ROWS))
_MOST_MATCHES = 75_000  # from one pair of rows
_QUICK_ROWS = 2_000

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


def find_pairs(sample: Sample, a: int) -> Iterator[Relation]:
    """Find the results that are a multiple of a function of column `a`, and perhaps one more."""
    anchors = _anchors(sample, a)
    if len(anchors) < FEWEST_ROWS:
        return
    rows = sample.cells[anchors]
    # Every formula of `a` and each other column is matched at once: many small searches are slow.
    others = np.flatnonzero(sample.varies & (np.arange(rows.shape[1]) != a))
    of_one = [function(rows[:, [a]]) for function in _OF_ONE.values()]
    of_two = [function(rows[:, [a]], rows[:, others]) for function in _OF_TWO.values()]
    for k, j in _matches(sample, rows, np.hstack([*of_one, *of_two])):
        if k < len(_OF_ONE):
            pattern = list(_OF_ONE)[k]
            operands = [a]
        else:
            number, place = divmod(k - len(_OF_ONE), len(others))
            pattern = list(_OF_TWO)[number]
            operands = [a, int(others[place])]
        if j not in operands and (scaled := _scaled(sample, j, operands, pattern)):
            yield scaled


def _anchors(sample: Sample, a: int) -> Ints:
    """Pick the rows with the most to tell: column `a` is ordinary, and so are most others."""
    rows = np.flatnonzero(sample.ordinary[:, a] & (sample.cells[:, a] != 0))
    return rows[np.argsort(-sample.telling[rows], kind="stable")[:CHECKED_ROWS]]


def _matches(sample: Sample, anchors: Floats, expected: Floats) -> list[tuple[int, int]]:
    """List each column of `expected` and result that are in proportion on the anchor rows.

    Two columns in proportion have the same ratio between two rows. So sorting `expected` by that
    ratio finds each result's few partners without trying every pair.
    """
    results = anchors[:, sample.results]
    slack = sample.slack(sample.results, results)
    found: set[tuple[int, int]] = set()
    for first in range(0, 2 * _ANCHORS, 2):
        keys = expected[first] / expected[first + 1]
        order = np.argsort(keys)
        wanted = results[first] / results[first + 1]
        error = slack[first : first + 2] / np.abs(results[first : first + 2])  # relative
        tolerance = 2 * np.abs(wanted) * error.sum(axis=0)
        usable = np.flatnonzero(np.isfinite(wanted + tolerance))
        begin = np.searchsorted(keys[order], (wanted - tolerance)[usable], side="left")
        end = np.searchsorted(keys[order], (wanted + tolerance)[usable], side="right")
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
        found |= set(zip(partner.tolist(), sample.results[result].tolist(), strict=True))
    return sorted(found)


def _scaled(sample: Sample, j: int, operands: list[int], pattern: str) -> Relation | None:
    """Test whether column `j` is a constant multiple of a function, such as 100 for a percent."""
    function: Callable[..., Floats] = _OF_ONE.get(pattern) or _OF_TWO[pattern]
    text = pattern.format(a=sample.written(operands[0]), b=sample.written(operands[-1]))

    def times(factor: float) -> Formula:
        return lambda cells: factor * function(*cells[:, operands].T)

    factors = (sample.cells[:, j] / times(1)(sample.cells))[sample.ordinary[:, j]]
    factors = factors[np.isfinite(factors) & (factors != 0)]
    if len(factors) < FEWEST_ROWS:
        return None
    ordered = np.sort(factors[:_QUICK_ROWS])
    low, factor, high = (float(ordered[round(q * (len(ordered) - 1))]) for q in (0.1, 0.5, 0.9))
    if not sample.rounding[j] and high - low > 4 * FLOAT32 * abs(factor):
        return None
    whole = f"({text})" if re.search(" [-+] ", text) and "/" not in text else text
    for digits in (1, 2, 3, 9):  # the shortest that works
        multiple = float(f"{factor:.{digits}g}")
        divisor = float(f"{1 / factor:.{digits}g}")
        multiplied = text if multiple == 1 else f"{multiple:.9g} * {whole}"
        relation = sample.tested(j, multiplied, operands, times(multiple))
        relation = relation or sample.tested(
            j, f"{whole} / {divisor:.9g}", operands, times(1 / divisor)
        )
        if relation is not None:
            return relation
    return None
