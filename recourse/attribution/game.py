"""The masking game: the output on rows that take some columns from an applicant, and the rest
from another row. Every estimator plays it through `Pairs`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array, Batch
from ..models.copies.network import Network, forward
from ..problem.query import Query
from .mixer import Mixer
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

    def mixed(self, applicant: Array, other: Array, own: Array) -> Array:
        """Score a few mixes a pair. `own` (pairs, mixes, all columns) marks the applicant's."""
        return self._score(applicant, self._count + other, own)

    def chains(self, pairs: Pairs, ranks: Array) -> Array:
        """Score each start of each order. `ranks` (pairs, orders, players) says who joins when."""
        count, orders, n = ranks.shape
        members = ranks[:, :, None] < np.arange(n + 1)[:, None]
        return self.coalitions(pairs, members.reshape(count, -1, n)).reshape(count, orders, n + 1)

    def pairs_at_once(self, mixes: int) -> int:
        return max(_CELLS // (mixes * self.width), 1)

    def masked(self, applicant: Array, other: Array, members: Array) -> Array:
        """Score `members` (pairs or 1, mixes, all columns), a manageable number at a time."""
        scores = np.empty((len(applicant), members.shape[1]))
        every = np.broadcast_to(np.arange(self.width), (len(applicant), self.width))
        pairs, across = Pairs(applicant, other, every), min(members.shape[1], self.pairs_at_once(1))
        for down in slices(len(pairs), self.pairs_at_once(across)):
            own = members if len(members) == 1 else members[down]
            for mixes in slices(members.shape[1], across):
                scores[down, mixes] = self.coalitions(pairs[down], own[:, mixes])
        return scores

    def against_all(self, applicant: int, members: Array) -> Array:
        """Score `members` (mixes, all columns) of one applicant with each of the other rows."""
        other = np.arange(len(self.cells) - self._count)
        return self.masked(np.full(len(other), applicant), other, members[None])


def slices(count: int, size: int) -> list[slice]:
    return [slice(first, first + size) for first in range(0, count, size)]


def subsets(n: int) -> Array:
    """Return every subset of `n` players. Counted from the end, each is the other's complement."""
    return (np.arange(2**n)[:, None] >> np.arange(n)) & 1 == 1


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
        margins = [forward(self._network.layers, flat[part]) for part in slices(len(flat), size)]
        return self._output.of_margins(np.concatenate(margins)).reshape(first.shape[:-1])

    def mixed(self, applicant: Array, other: Array, own: Array) -> Array:
        """So few mixes are quicker made as rows, in blocks that fit the cache."""
        score = super().mixed
        size = max(_CELLS_IN_CACHE // (own.shape[1] * self._first.shape[1]), 1)
        return np.vstack(
            [score(applicant[at], other[at], own[at]) for at in slices(len(own), size)]
        )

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
        self._mixer = Mixer(query, others)
        for j, column in enumerate(query.problem.schema.inputs):
            if column.kind != "number":  # the matrix cannot tell all cells apart
                cells = self._mixer.frame[column.name]
                self.cells[:, j] = pd.factorize(cells.astype(object).map(repr))[0]

    def pairs_at_once(self, mixes: int) -> int:
        return max(min(_ROWS_A_CALL, 4 * _CELLS // self.width) // mixes, 1)

    def _score(self, applicant: Array, other: Array, own: Array) -> Array:
        own = np.ascontiguousarray(own.transpose(2, 0, 1))
        picks = (np.where(flags, applicant[:, None], other[:, None]).ravel() for flags in own)
        return self._output.of_score(self._mixer(picks).score).reshape(len(applicant), -1)
