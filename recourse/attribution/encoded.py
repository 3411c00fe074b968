"""The copy of a network as plain layers, on amounts and on a flag for each level or bin."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from ..arrays import Bools, Floats, Ints
from ..kernels import inner_kernel, kernel
from ..models.copies.network import Network, forward

_BLOCK = 512  # mixes that go through the layers together

Singles = NDArray[np.float32]


class Encoded:
    """`columns` gives the raw column of each entry."""

    def __init__(self, network: Network) -> None:
        self._network = network
        first = np.vstack([network.weights, *(values for *_, values in network.tables)])
        # A level that the model refuses has no weights.
        self.layers = [(np.nan_to_num(first), network.biases), *network.layers]
        flags = [column for column, _, values in network.tables for _ in values]
        self.columns = np.array([*network.columns, *flags], np.int64)

    def __call__(self, matrix: Floats) -> Floats:
        encoded = np.zeros((len(matrix), len(self.columns)))
        np.put_along_axis(encoded, *self.sparse(matrix), axis=1)
        return encoded

    def sparse(self, matrix: Floats) -> tuple[Ints, Floats]:
        """List each row's amounts and raised flags: which entries they are, and their values."""
        network = self._network
        count = len(network.columns)
        entries = np.tile(np.arange(count + len(network.tables)), (len(matrix), 1))
        values = np.ones(entries.shape)
        numbers = matrix[:, network.columns]
        values[:, :count] = np.where(np.isnan(numbers), network.fill, numbers)
        first = count
        for place, (column, cuts, table) in enumerate(network.tables, count):
            cells = matrix[:, column]
            line = np.where(np.isnan(cells), len(table) - 1, np.searchsorted(cuts, cells))
            entries[:, place] = first + line
            first += len(table)
        return entries, values


class _Rows(NamedTuple):
    """The applicants and then the other rows, as from `Encoded.sparse`, with the first layer."""

    entries: Ints
    values: Floats
    columns: Ints  # by entry
    weights: Singles  # by entry
    others: Singles  # the first layer's output for each of the other rows


class SwitchedMixes:
    """Scores for `Game.switched`, from changes to the first layer's output.

    It works in float32, whose rounding is far below any error of sampling.
    """

    def __init__(self, network: Network, cells: Floats, others_first_layer: Floats) -> None:
        encoded = Encoded(network)
        layers = [(w.astype(np.float32), b.astype(np.float32)) for w, b in encoded.layers]
        self._later_layers = layers[1:]
        self._rows = _Rows(
            *encoded.sparse(cells),
            columns=encoded.columns,
            weights=layers[0][0],
            others=others_first_layer.astype(np.float32),
        )

    def margins(self, applicant: Ints, other: Ints, column: Ints, members: Bools) -> Floats:
        """The block is always multiplied whole, so that a mix's place in it changes nothing."""
        mixes = 2 * members.shape[1]
        block = np.zeros((_BLOCK, self._rows.others.shape[1]), np.float32)
        margins = []
        for part in gen_batches(len(column), _BLOCK // mixes):
            _fill(block, applicant[part], other[part], column[part], members, self._rows)
            margins.append(forward(self._later_layers, block)[: len(column[part]) * mixes].copy())
        return np.concatenate(margins, dtype=float)


@kernel
def _fill(
    block: Singles, applicant: Ints, other: Ints, column: Ints, members: Bools, rows: _Rows
) -> None:
    """Fill `block` with the first layer's output for each switch, mix and complement."""
    _, count, width = members.shape
    mixes = np.empty((2 * count, block.shape[1]), np.float32)  # before any switch
    shifts = np.empty((width, block.shape[1]), np.float32)
    for i in range(len(column)):
        if i == 0 or applicant[i] != applicant[i - 1] or other[i] != other[i - 1]:
            _find_shifts(shifts, applicant[i], other[i], rows)
            _mix(mixes, shifts, other[i], members, rows)
        switched = np.uint64(max(column[i], 0))
        for mix in range(2 * count):
            holds = members[other[i], mix // 2, switched] != mix % 2
            sign = np.float32((1 - 2 * holds) * (column[i] >= 0))
            line = np.uint64(2 * count * i + mix)
            for unit in range(block.shape[1]):
                block[line, unit] = mixes[mix, unit] + sign * shifts[switched, unit]


@inner_kernel
def _find_shifts(shifts: Singles, applicant: int, other: int, rows: _Rows) -> None:
    """Work out what each of the applicant's cells would add to the other row's first layer."""
    other += len(rows.entries) - len(rows.others)
    for line in range(len(shifts)):
        for unit in range(shifts.shape[1]):
            shifts[line, unit] = 0
    for place in range(rows.entries.shape[1]):
        new = np.uint64(rows.entries[applicant, place])
        old = np.uint64(rows.entries[other, place])
        column = np.uint64(rows.columns[new])
        change = np.float32(rows.values[applicant, place] - rows.values[other, place])
        if new == old:
            for unit in range(shifts.shape[1]):
                shifts[column, unit] += change * rows.weights[new, unit]
        else:
            for unit in range(shifts.shape[1]):
                shifts[column, unit] += rows.weights[new, unit] - rows.weights[old, unit]


@inner_kernel
def _mix(mixes: Singles, shifts: Singles, other: int, members: Bools, rows: _Rows) -> None:
    for mix in range(len(mixes)):
        for unit in range(mixes.shape[1]):
            mixes[mix, unit] = rows.others[np.uint64(other), unit]
    for pair in range(members.shape[1]):
        for column in range(len(shifts)):  # each is in either the mix or its complement
            holder = np.uint64(2 * pair + 1 - members[other, pair, column])
            for unit in range(mixes.shape[1]):
                mixes[holder, unit] += shifts[column, unit]
