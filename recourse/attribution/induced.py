"""The counterfactuals that attributions induce (Albini et al., 2022)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, best_in_groups
from ..density.quantiles import Quantiles
from ..plans.method import Method, Proposals
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from .adverse import harms

if TYPE_CHECKING:
    from .method import Attributor

_MOST_ROWS, _BATCH = 20_000, 512
# How far the most harmful feature moves, in quantiles. Past 1, the others catch up.
_STRIDES = np.concatenate([np.linspace(0.01, 1, 100), np.geomspace(1.1, 100, 14)])


class Induced(Method):
    """What `Attributor.induce` runs."""

    thread_safe = True

    def __init__(self, attributor: Attributor, top: int) -> None:
        self._attributor, self._top = attributor, top

    def prepare(self, problem: Problem) -> None:
        data, _ = make_query(problem, problem.sample(_MOST_ROWS))
        self._quantiles = Quantiles(problem, data.origin)

    def propose(self, query: Query) -> Proposals:
        harm, way = harms(self._attributor, query)
        harm *= np.where(way > 0, query.high > query.start, (way < 0) & (query.low < query.start))
        rank = np.argsort(np.argsort(-harm, axis=1, kind="stable"), axis=1)
        harm *= rank < min(self._top, query.problem.max_changes)
        pace = np.sign(way) * harm / np.maximum(harm.max(axis=1, keepdims=True), 1e-300)
        batches = np.split(np.arange(len(query)), range(_BATCH, len(query), _BATCH))
        return Proposals.join([self._first_success(query, rows, pace) for rows in batches])

    def _first_success(self, query: Query, rows: Array, pace: Array) -> Proposals:
        row, stride = np.repeat(rows, len(_STRIDES)), np.tile(_STRIDES, len(rows))
        values = self._moved(query, row, pace[row] * stride[:, None])
        works = np.flatnonzero(query.succeeds(row, values))
        return Proposals(row, values)[works[best_in_groups(row[works], stride[works], 1)]]

    def _moved(self, query: Query, row: Array, shift: Array) -> Array:
        space, start = query.problem.space, query.start[row]
        wanted = start.copy()
        for i in np.flatnonzero(shift.any(axis=0)).tolist():
            share = self._quantiles.share(space.column[i], start[:, i]) + shift[:, i]
            wanted[:, i] = self._quantiles.amount(space.column[i], share)
        limited = np.clip(wanted, query.low[row], query.high[row])
        values = space.nearest(space.every, limited)
        onward = ((wanted - start) * shift > 0) & ((values - start) * shift > 0)
        return np.where(onward & query.permits(row[:, None], space.every, values), values, start)
