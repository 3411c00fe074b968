"""The masking game: the output on rows that take some columns from an applicant, and the rest
from another row. Every estimator plays it through `Pairs`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ..arrays import Batch, Bools, Edits, Floats, Ints
from ..models.copies.network import Network, forward
from ..problem.query import Query
from ..problem.scoring import Verdict
from .encoded import SwitchedMixes
from .output import Output, input_names

_CELLS = 2_000_000  # that are scored at once
_CELLS_IN_CACHE = 65_536
_ROWS_A_CALL = 30_000  # of the user's model


@dataclass
class Pairs(Batch):
    """An applicant, another row, and the columns that are the players, in their order."""

    applicant: Ints
    other: Ints
    columns: Ints


@dataclass
class Switches(Batch):
    """An applicant, another row, and a column or -1 for none. Those of one pair stand together."""

    applicant: Ints
    other: Ints
    column: Ints


class Game(ABC):
    """`cells` holds the applicants and then the other rows. Equal cells have equal numbers."""

    cells: Floats

    def __init__(self, query: Query, others: Query, output: Output) -> None:
        self._output = output
        self._count = len(query)
        self.width = len(query.problem.schema.inputs)
        self.cells = np.vstack([query.origin, others.origin])[:, : self.width]

    @abstractmethod
    def _score(self, applicant: Ints, other: Ints, own: Bools) -> Floats:
        """`own` (pairs, mixes, columns) marks what comes from the applicant."""

    def differs(self, background: Ints) -> Bools:
        """Mark, by applicant and background row, the columns on which the two differ."""
        own = self.cells[: self._count, None]
        theirs = self.cells[self._count + background]
        return np.asarray((own != theirs) & ~(np.isnan(own) & np.isnan(theirs)))

    def coalitions(self, pairs: Pairs, members: Bools) -> Floats:
        """Score `members` (pairs or 1, mixes, players). Other columns are the other row's."""
        own = np.zeros((len(pairs), members.shape[1], self.width), bool)
        own[np.arange(len(pairs))[:, None], :, pairs.columns] = members.transpose(0, 2, 1)
        return self._score(pairs.applicant, self._count + pairs.other, own)

    def switched(self, switches: Switches, members: Bools) -> Floats:
        """Score mixes, each with one column switched over to the other side.

        Args:
            members: Of the shape (other rows, mixes, all columns). It marks what comes from the
                applicant. Each such mix is scored, and then its complement.

        Returns:
            The shape (switches, mixes, 2).
        """
        both = np.stack([members, ~members], axis=2).reshape(len(members), -1, self.width)
        scores = np.empty((len(switches), both.shape[1]))
        for part in slices(len(switches), self.pairs_at_once(both.shape[1])):
            scores[part] = self._switched(switches[part], both)
        return scores.reshape(len(switches), -1, 2)

    def _switched(self, switches: Switches, members: Bools) -> Floats:
        own = members[switches.other]
        some = np.flatnonzero(switches.column >= 0)
        own[some, :, switches.column[some]] ^= True
        return self._score(switches.applicant, self._count + switches.other, own)

    def chains(self, pairs: Pairs, ranks: Ints) -> Floats:
        """Score each start of each order. `ranks` (pairs, orders, players) says who joins when."""
        count, orders, n = ranks.shape
        members = ranks[:, :, None] < np.arange(n + 1)[:, None]
        return self.coalitions(pairs, members.reshape(count, -1, n)).reshape(count, orders, n + 1)

    def pairs_at_once(self, mixes: int) -> int:
        return max(_CELLS // (mixes * self.width), 1)

    def masked(self, applicant: Ints, other: Ints, members: Bools) -> Floats:
        """Score `members` (pairs or 1, mixes, all columns), a manageable number at a time."""
        scores = np.empty((len(applicant), members.shape[1]))
        every = np.broadcast_to(np.arange(self.width), (len(applicant), self.width))
        pairs = Pairs(applicant, other, every)
        across = min(members.shape[1], self.pairs_at_once(1))
        for down in slices(len(pairs), self.pairs_at_once(across)):
            own = members if len(members) == 1 else members[down]
            for mixes in slices(members.shape[1], across):
                scores[down, mixes] = self.coalitions(pairs[down], own[:, mixes])
        return scores

    def against_all(self, applicant: int, members: Bools) -> Floats:
        """Score `members` (mixes, all columns) of one applicant with each of the other rows."""
        other = np.arange(len(self.cells) - self._count)
        return self.masked(np.full(len(other), applicant), other, members[None])


def slices(count: int, size: int) -> list[slice]:
    """Cut `count` items into batches. Unlike `gen_batches`, this takes a count of 0."""
    return list(gen_batches(count, size)) if count else []


def subsets(n: int) -> Bools:
    """Return every subset of `n` players. Counted from the end, each is the other's complement."""
    return np.asarray((np.arange(2**n)[:, None] >> np.arange(n)) & 1 == 1)


def make_game(query: Query, others: Query, output: Output) -> Game:
    copy = query.problem.copy
    if not query.on_copy or copy is None:
        return _OnModel(query, others, output)
    return (_OnNetwork if copy.dense else _OnCopy)(query, others, output)


class _OnCopy(Game):
    def _score(self, applicant: Ints, other: Ints, own: Bools) -> Floats:
        mixes = np.where(own, self.cells[applicant, None], self.cells[other, None])
        return self._output.on_copy(mixes.reshape(-1, self.width)).reshape(len(applicant), -1)

    def _switched(self, switches: Switches, members: Bools) -> Floats:
        """Trees score an edit of a row much more quickly than a new row."""
        other = self._count + switches.other
        starts = (np.diff(switches.applicant, prepend=-1) != 0) | (np.diff(other, prepend=-1) != 0)
        row = np.cumsum(starts) - 1
        column = np.maximum(switches.column, 0)
        own_cells = self.cells[switches.applicant[starts]]
        their_cells = self.cells[other[starts]]
        scores = []
        for own in members.transpose(1, 0, 2):
            mixes = np.where(own[switches.other[starts]], own_cells, their_cells)
            own_next = own[switches.other, column] ^ (switches.column >= 0)
            cell = np.where(own_next, own_cells[row, column], their_cells[row, column])
            scores.append(self._output.on_copy(mixes, Edits(row, column, cell)))
        return np.column_stack(scores)


class _OnNetwork(_OnCopy):
    """Each column adds its own part to the first layer, so no mixed row need be made."""

    def __init__(self, query: Query, others: Query, output: Output) -> None:
        super().__init__(query, others, output)
        network = query.problem.copy and query.problem.copy.parts[0]
        assert isinstance(network, Network)
        self._network = network
        self._first = network.first_layer(others.origin)

    def pairs_at_once(self, mixes: int) -> int:
        return max(16 * _CELLS_IN_CACHE // (mixes * self._first.shape[1]), 1)

    def _parts(self, pairs: Pairs) -> Floats:
        rows = self._count + pairs.other, pairs.applicant
        old, new = (self.cells[row[:, None], pairs.columns].ravel() for row in rows)
        shifts = np.zeros((len(old), self._first.shape[1]))
        self._network.shift(shifts, pairs.columns.ravel(), old, new)
        return shifts.reshape(*pairs.columns.shape, -1)

    def _finish(self, first: Floats) -> Floats:
        flat = first.reshape(-1, first.shape[-1])
        size = max(_CELLS_IN_CACHE // first.shape[-1], 1)
        margins = [forward(self._network.layers, flat[part]) for part in slices(len(flat), size)]
        return self._output.of_margins(np.concatenate(margins)).reshape(first.shape[:-1])

    def switched(self, switches: Switches, members: Bools) -> Floats:
        mixes = SwitchedMixes(self._network, self.cells, self._first)
        margins = mixes.margins(switches.applicant, switches.other, switches.column, members)
        return self._output.of_margins(margins).reshape(len(switches), -1, 2)

    def coalitions(self, pairs: Pairs, members: Bools) -> Floats:
        first = members.astype(float) @ self._parts(pairs)
        first += self._first[pairs.other, None]
        return self._finish(first)

    def chains(self, pairs: Pairs, ranks: Ints) -> Floats:
        count, orders, n = ranks.shape
        parts = self._parts(pairs).reshape(count * n, -1)
        joining = ranks.argsort(axis=2)
        first = np.empty((n + 1, count, orders, parts.shape[1]))
        first[0] = self._first[pairs.other, None]
        places = joining + n * np.arange(count)[:, None, None]
        parts.take(places.transpose(2, 0, 1), axis=0, out=first[1:], mode="clip")
        for step in range(n):  # several times quicker than cumsum
            first[step + 1] += first[step]
        return self._finish(first).transpose(1, 2, 0)


class Mixer:
    """`frame` holds the model's columns for the rows of all `parts`, one after another."""

    def __init__(self, *parts: Query) -> None:
        self._caller = parts[0].problem.gate.caller
        schema = parts[0].problem.schema
        names = input_names(parts[0].problem)
        given = [part.source[names].iloc[part.position].astype(object) for part in parts]
        cells = np.vstack([part.origin for part in parts])
        self.frame = schema.decode(cells, pd.concat(given), np.arange(len(cells)))
        self._columns = {name: (_held(own), own.dtype) for name, own in self.frame.items()}

    def __call__(self, picks: Iterable[Ints]) -> Verdict:
        """`picks` says, for each column in turn, which row each mix takes its cell from."""
        mixes = {
            name: pd.Series(cells.take(rows), dtype=kind, copy=False)
            for rows, (name, (cells, kind)) in zip(picks, self._columns.items(), strict=True)
        }
        return self._caller.on_frame(pd.DataFrame(mixes, copy=False))


def _held(cells: pd.Series) -> Any:
    return cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.array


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

    def _score(self, applicant: Ints, other: Ints, own: Bools) -> Floats:
        own = np.ascontiguousarray(own.transpose(2, 0, 1))
        picks = (np.where(flags, applicant[:, None], other[:, None]).ravel() for flags in own)
        return self._output.of_score(self._mixer(picks).score).reshape(len(applicant), -1)
