"""The masking game: the output on rows that take some columns from an applicant, and the rest
from another row. Every estimator plays it through `Pairs`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, Batch
from ..models.copies.network import Network, forward
from ..problem.query import Query
from .output import Output

_CELLS, _CELLS_IN_CACHE, _ROWS_A_CALL = 2_000_000, 65_536, 30_000  # that are scored at once


@dataclass
class Pairs(Batch):
    """An applicant, another row, and the columns that are the players, in their order."""

    applicant: Array
    other: Array
    columns: Array


class Game(ABC):
    """`cells` holds the applicants and then the other rows. Equal cells have equal numbers."""

    cells: Array

    def __init__(self, query: Query, others: Query, output: Output) -> None:
        self._output, self._count = output, len(query)
        self.width = len(query.problem.schema.inputs)
        self.cells = np.vstack([query.origin, others.origin])[:, : self.width]

    @abstractmethod
    def _score(self, applicant: Array, other: Array, own: Array) -> Array:
        """`own` (pairs, mixes, columns) marks what comes from the applicant."""

    def differs(self, background: Array) -> Array:
        """Mark, by applicant and background row, the columns on which the two differ."""
        own, theirs = self.cells[: self._count, None], self.cells[self._count + background]
        return (own != theirs) & ~(np.isnan(own) & np.isnan(theirs))

    def coalitions(self, pairs: Pairs, members: Array) -> Array:
        """Score `members` (pairs or 1, mixes, players). Other columns are the other row's."""
        own = np.zeros((len(pairs), members.shape[1], self.width), bool)
        own[np.arange(len(pairs))[:, None], :, pairs.columns] = members.transpose(0, 2, 1)
        return self._score(pairs.applicant, self._count + pairs.other, own)

    def chains(self, pairs: Pairs, ranks: Array) -> Array:
        """Score each start of each order. `ranks` (pairs, orders, players) says who joins when."""
        count, orders, n = ranks.shape
        members = ranks[:, :, None] < np.arange(n + 1)[:, None]
        return self.coalitions(pairs, members.reshape(count, -1, n)).reshape(count, orders, n + 1)

    def pairs_at_once(self, mixes: int) -> int:
        return max(_CELLS // (mixes * self.width), 1)


def make_game(query: Query, others: Query, output: Output) -> Game:
    copy = query.problem.copy
    if not query.on_copy or copy is None:
        return _OnModel(query, others, output)
    return (_OnNetwork if copy.dense else _OnCopy)(query, others, output)


class _OnCopy(Game):
    def _score(self, applicant: Array, other: Array, own: Array) -> Array:
        mixes = np.where(own, self.cells[applicant, None], self.cells[other, None])
        return self._output.on_copy(mixes.reshape(-1, self.width)).reshape(len(applicant), -1)


class _OnNetwork(_OnCopy):
    """Each column adds its own part to the first layer, so no mixed row need be made."""

    def __init__(self, query: Query, others: Query, output: Output) -> None:
        super().__init__(query, others, output)
        network = query.problem.copy and query.problem.copy.parts[0]
        assert isinstance(network, Network)
        self._network, self._first = network, network.first_layer(others.origin)

    def pairs_at_once(self, mixes: int) -> int:
        return max(16 * _CELLS_IN_CACHE // (mixes * self._first.shape[1]), 1)

    def _parts(self, pairs: Pairs) -> Array:
        rows = self._count + pairs.other, pairs.applicant
        old, new = (self.cells[row[:, None], pairs.columns].ravel() for row in rows)
        shifts = self._network.shifts(self._network.steps(pairs.columns.ravel(), old, new))
        return shifts.reshape(*pairs.columns.shape, -1)

    def _finish(self, first: Array) -> Array:
        flat, size = first.reshape(-1, first.shape[-1]), max(_CELLS_IN_CACHE // first.shape[-1], 1)
        margins = [
            forward(self._network.layers, flat[i : i + size]) for i in range(0, len(flat), size)
        ]
        return self._output.of_margins(np.concatenate(margins)).reshape(first.shape[:-1])

    def coalitions(self, pairs: Pairs, members: Array) -> Array:
        first = members.astype(float) @ self._parts(pairs)
        first += self._first[pairs.other, None]
        return self._finish(first)

    def chains(self, pairs: Pairs, ranks: Array) -> Array:
        count, orders, n = ranks.shape
        parts, joining = self._parts(pairs).reshape(count * n, -1), ranks.argsort(axis=2)
        first = np.empty((n + 1, count, orders, parts.shape[1]))
        first[0], places = (
            self._first[pairs.other, None],
            joining + n * np.arange(count)[:, None, None],
        )
        parts.take(places.transpose(2, 0, 1), axis=0, out=first[1:], mode="clip")
        for step in range(n):  # several times quicker than cumsum
            first[step + 1] += first[step]
        return self._finish(first).transpose(1, 2, 0)


class _OnModel(Game):
    def __init__(self, query: Query, others: Query, output: Output) -> None:
        super().__init__(query, others, output)
        self._judge, schema = query.problem.judge, query.problem.schema
        names = [column.name for column in schema.inputs]
        given = [part.source[names].iloc[part.position].astype(object) for part in (query, others)]
        frame = schema.decode(self.cells, pd.concat(given), np.arange(len(self.cells)))
        self._columns = {name: (_held(cells), cells.dtype) for name, cells in frame.items()}
        for j, column in enumerate(schema.inputs):  # the matrix cannot tell all cells apart
            if column.kind != "number":
                self.cells[:, j] = pd.factorize(frame[column.name].astype(object).map(repr))[0]

    def pairs_at_once(self, mixes: int) -> int:
        return max(min(_ROWS_A_CALL, 4 * _CELLS // self.width) // mixes, 1)

    def _score(self, applicant: Array, other: Array, own: Array) -> Array:
        own = np.ascontiguousarray(own.transpose(2, 0, 1))
        mixes = {
            name: pd.Series(
                cells.take(np.where(flags, applicant[:, None], other[:, None]).ravel()),
                dtype=kind,
                copy=False,
            )
            for flags, (name, (cells, kind)) in zip(own, self._columns.items(), strict=True)
        }
        verdict = self._judge.on_frame(pd.DataFrame(mixes, copy=False))
        return self._output.of_score(verdict.score).reshape(len(applicant), -1)


def _held(cells: pd.Series) -> Any:
    return cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.array
