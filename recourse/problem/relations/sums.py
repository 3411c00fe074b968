"""Propose columns that are a sum of any number of others, perhaps over another column."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from .sample import AGREEING, FEWEST_ROWS, FLOAT32, Formula, Relation, Sample

_MOST_SUMMED = 300  # columns among which long sums are looked for
_MOST_DIVIDED = 100  # and sums over another column
_MOST_BLOCKS = 12  # of rows, which are searched one by one
_BLOCK_COLUMNS = 250  # in all blocks together, which bounds the time
_REFITS = 2


class _Proposal(NamedTuple):
    result: int
    terms: tuple[int, ...]
    over: int | None = None


def find_sums(sample: Sample) -> Iterator[Relation]:
    """Yield the sums that hold, some of them more than once."""
    for columns in _complete_columns(sample):
        rows = sample.cells[sample.known[:, columns].all(axis=1)]
        tried: set[_Proposal] = set()
        for block in _blocks(rows, width=len(columns)):
            proposals = [new for new in _sums(sample, block, columns) if new not in tried]
            tried.update(proposals)
            for proposal in proposals:
                if relation := _linear(sample, proposal):
                    yield relation


def _blocks(rows: Floats, *, width: int) -> Iterator[Floats]:
    """Yield many rows, which show scarce columns, and then a few at a time.

    One stale cell spoils a least-squares fit, and some small block is likely to have none.
    """
    yield rows[: 5 * width + 500]
    size = 2 * width + 2 * FEWEST_ROWS
    count = min(_MOST_BLOCKS, _BLOCK_COLUMNS // max(width, 1), len(rows) // size)
    for block in range(1, count + 1):
        yield rows[-block * size :][:size]


def _complete_columns(sample: Sample) -> Iterator[Ints]:
    """Yield sets of columns that enough rows have in full: the nearly complete, and then more."""
    share = sample.known.mean(axis=0)
    order = [j for j in np.argsort(-share, kind="stable") if sample.varies[j]][:_MOST_SUMMED]
    complete = np.ones(len(sample.cells), bool)
    taken: list[int] = []
    for j in order:
        if share[j] < 0.95 and taken and share[taken[-1]] >= 0.95:
            yield np.sort(taken)
        if (complete & sample.known[:, j]).sum() >= 2 * len(taken) + FEWEST_ROWS:
            complete &= sample.known[:, j]
            taken.append(j)
    yield np.sort(taken).astype(int)


def _sums(sample: Sample, rows: Floats, columns: Ints) -> Iterator[_Proposal]:
    """Find the results that are a constant plus multiples of other columns, by least squares."""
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
        noise = sample.slack(j, cells[:, k]).mean() / spread[k] + FLOAT32
        if residual > noise:
            free.append(k)
            continue
        members = [*columns[free][abs(weights) > noise].tolist(), j]
        for result in set(members) & set(sample.results.tolist()):
            yield _Proposal(result, tuple(other for other in members if other != result))
    if len(free) <= _MOST_DIVIDED:
        yield from _quotients(sample, rows, columns[free], scores[:, free])


def _quotients(sample: Sample, rows: Floats, columns: Ints, scores: Floats) -> Iterator[_Proposal]:
    """Find the results which, times another column, are a sum: (debt + rent) / income."""
    basis, triangle = np.linalg.qr(scores)
    cells = rows[:, columns]
    for j in np.intersect1d(columns, sample.results).tolist():
        products = rows[:, [j]] * cells
        products -= products.mean(axis=0)
        spread = _root_mean_square(products)
        within = basis.T @ products
        residual = _root_mean_square(products - basis @ within)
        noise = sample.slack(j, rows[:, j]) @ np.abs(cells) / len(rows)
        for k in np.flatnonzero((residual <= noise) & (noise < spread / 10)).tolist():
            weights = np.linalg.solve(triangle, within[:, k])
            terms = [
                i for i in columns[abs(weights) > noise[k]].tolist() if i not in (j, columns[k])
            ]
            if len(terms) > 1:
                yield _Proposal(j, tuple(terms), over=int(columns[k]))


def _root_mean_square(cells: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", cells, cells) / len(cells)))


def _linear(sample: Sample, proposal: _Proposal) -> Relation | None:
    """Fit the result as a sum of the terms, divided by the column `over` if there is one."""
    j = proposal.result
    terms = list(proposal.terms)
    over = proposal.over
    operands = terms if over is None else [*terms, over]
    complete = sample.known[:, [j, *operands]].all(axis=1)

    def divisor(cells: Floats) -> Floats | float:
        return 1.0 if over is None else cells[:, over]

    def summed(weights: list[float], constant: float) -> Formula:
        return lambda cells: (cells[:, terms] @ weights + constant) / divisor(cells)

    own = sample.cells[:, j]
    total = (own * divisor(sample.cells))[complete]
    slack = (sample.slack(j, own) * np.abs(divisor(sample.cells)))[complete]
    addends = sample.cells[:, terms][complete]
    design = np.column_stack([addends, np.ones(len(total))])
    fitted = _fit_without_stale_rows(design, total, slack)[:-1]
    for digits in (1, 2, 3, 9) if terms else ():
        weights = [float(f"{weight:.{digits}g}") for weight in fitted]
        offset = float(np.median(total - addends @ weights))
        for constant in (0.0, float(f"{offset:.6g}")):
            text = _sum_text(sample, terms, weights, constant)
            text = text if over is None else f"({text}) / {sample.written(over)}"
            if relation := sample.tested(j, text, operands, summed(weights, constant)):
                return relation
    return None


def _fit_without_stale_rows(design: Floats, total: Floats, slack: Floats) -> Floats:
    weights = np.linalg.lstsq(design, total)[0]
    for _ in range(_REFITS):
        error = np.abs(design @ weights - total)
        kept = (error <= slack) | (error <= np.quantile(error, AGREEING))
        if kept.all():
            break
        weights = np.linalg.lstsq(design[kept], total[kept])[0]
    return np.asarray(weights, float)


def _sum_text(sample: Sample, operands: list[int], weights: list[float], constant: float) -> str:
    terms = [
        (
            weight,
            sample.written(j) if abs(weight) == 1 else f"{abs(weight):.9g} * {sample.written(j)}",
        )
        for j, weight in zip(operands, weights, strict=True)
    ]
    if constant:
        terms.append((constant, f"{abs(constant):.9g}"))
    terms.sort(key=lambda term: term[0] < 0)
    text = " ".join(f"{'-' if weight < 0 else '+'} {term}" for weight, term in terms)
    return text.removeprefix("+ ")
