"""Attributions as advice on the features that may change, and the plans that they induce."""

import numpy as np
from sklearn.utils import gen_batches

from ..arrays import Floats, Ints, best_in_groups
from ..density.quantiles import Quantiles
from ..density.training import training_rows
from ..plans.method import Method, Proposals
from ..problem.problem import Problem
from ..problem.query import Query
from .shares import SharesSource


def harms(method: SharesSource, query: Query) -> tuple[Floats, Floats]:
    """Return how far each feature keeps each applicant from the target, and its way to the mean.

    A feature answers for the columns that it moves. Its harm is 0 if it helps or cannot change.
    The way is the change that takes it to the background's mean, or 0 if there is no such thing.
    """
    problem = query.problem
    shares = method.shares(query)
    space = problem.space
    width = shares.values.shape[1]
    moves = np.array([[j in touched for touched in problem.formulas.touched] for j in range(width)])
    too_high = query.own_verdict().measure > problem.gate.reading.bounds.high
    harm = (
        np.where(too_high[:, None] | (not method.signed), 1, -1)
        * np.nan_to_num(shares.values)
        @ moves
    )
    towards = shares.towards[:, np.minimum(space.column, width - 1)]
    ordered = (space.column < width) & ~space.nominal & ~query.blank
    way = np.where(ordered, np.nan_to_num(towards - query.start), 0.0)
    return np.maximum(harm, 0) * (query.low <= query.high), way


_MOST_ROWS = 20_000
_BATCH = 512
# How far the most harmful feature moves, in quantiles. Past 1, the others catch up.
_STRIDES = np.concatenate([np.linspace(0.01, 1, 100), np.geomspace(1.1, 100, 14)])


class Induced(Method):
    """What `Attributor.induce` runs (Albini et al., 2022)."""

    thread_safe = True

    def __init__(self, attributor: SharesSource, top: int) -> None:
        self._attributor = attributor
        self._top = top

    def prepare(self, problem: Problem) -> None:
        data = training_rows(problem, _MOST_ROWS)
        self._quantiles = Quantiles(problem, data.origin)

    def propose(self, query: Query) -> Proposals:
        harm, way = harms(self._attributor, query)
        harm *= np.where(way > 0, query.high > query.start, (way < 0) & (query.low < query.start))
        rank = np.argsort(np.argsort(-harm, axis=1, kind="stable"), axis=1)
        harm *= rank < min(self._top, query.problem.max_changes)
        pace = np.sign(way) * harm / np.maximum(harm.max(axis=1, keepdims=True), 1e-300)
        batches = [np.arange(len(query))[part] for part in gen_batches(max(len(query), 1), _BATCH)]
        return Proposals.join([self._first_success(query, rows, pace) for rows in batches])

    def _first_success(self, query: Query, rows: Ints, pace: Floats) -> Proposals:
        row = np.repeat(rows, len(_STRIDES))
        stride = np.tile(_STRIDES, len(rows))
        values = self._moved(query, row, pace[row] * stride[:, None])
        works = np.flatnonzero(query.succeeds(row, values))
        return Proposals(row, values)[works[best_in_groups(row[works], stride[works], 1)]]

    def _moved(self, query: Query, row: Ints, shift: Floats) -> Floats:
        space = query.problem.space
        start = query.start[row]
        wanted = start.copy()
        for i in np.flatnonzero(shift.any(axis=0)).tolist():
            share = self._quantiles.share(space.column[i], start[:, i]) + shift[:, i]
            wanted[:, i] = self._quantiles.amount(space.column[i], share)
        limited = np.clip(wanted, query.low[row], query.high[row])
        values = space.nearest(space.every, limited)
        onward = ((wanted - start) * shift > 0) & ((values - start) * shift > 0)
        return np.where(onward & query.permits(row[:, None], space.every, values), values, start)
