"""A ReLU network on raw columns. A linear model is a network of one layer."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Bools, Edits, Floats, Ints, cells, pick
from ...kernels import inner_kernel, kernel
from ...tensors import relu_layers
from .inputs import Input, Line, Table
from .tree_kernels import bin_of

_CELLS = 65_536  # of a layer's output at a time, to stay in the cache

Layer = tuple[NDArray[Any], NDArray[Any]]  # weights of shape (inputs, outputs), and biases


def forward(layers: list[Layer], hidden: NDArray[Any]) -> NDArray[Any]:
    """Run the layers after the first, given the first layer's output, which is overwritten."""
    for weights, biases in layers:
        hidden = (
            np.maximum(hidden, np.zeros_like(hidden[:1]), out=hidden) @ weights
        )  # quicker than with 0
        hidden += biases
    return hidden


class FirstLayer(NamedTuple):
    """What each raw column adds to the first layer's output: a line of a table, and a slope.

    Arrays by column have one more entry, which stands for all later columns.
    """

    slopes: Floats  # (columns, units)
    has_table: Bools
    first_line: Ints  # (columns + 1). A column's last line is for a missing cell
    lines: Floats  # (lines, units)
    cuts: Floats  # by line: the highest cell that it is for


class Network:
    """The scalers and encoders are folded into the first layer."""

    _cells_at_once = _CELLS

    def __init__(self, inputs: list[Input], layers: list[Layer]) -> None:
        (weights, biases), *self.layers = [(w.astype(float), b.astype(float)) for w, b in layers]
        lines = {i: item for i, item in enumerate(inputs) if isinstance(item, Line)}
        slope, offset, fill = np.reshape([_affine(line) for line in lines.values()], (-1, 3)).T
        self.columns = np.array([line.column for line in lines.values()], np.int64)
        self.fill = fill.copy()
        self.weights = slope[:, None] * weights[list(lines)]
        self.biases = biases + offset @ weights[list(lines)]
        tables = _merged(inputs, weights)
        self.tables = [(table.column, table.cuts, table.values) for table in tables]
        self.cuts = {table.column: table.cuts for table in tables}
        self.nominal = {table.column for table in tables if table.nominal}
        # By raw column, and one more line that stands for all later ones.
        self.slopes = np.zeros((max([*self.columns, *self.cuts], default=0) + 2, len(biases)))
        np.add.at(self.slopes, self.columns, self.weights)
        self.read = {*np.flatnonzero(self.slopes.any(axis=1)).tolist(), *self.cuts}
        self.by_column = self._by_column()

    def _by_column(self) -> FirstLayer:
        plain = np.empty(0), np.zeros((2, len(self.biases)))
        own = {column: (cuts, values) for column, cuts, values in self.tables}
        tables = [own.get(column, plain) for column in range(len(self.slopes))]
        lines = np.vstack([values for _, values in tables])
        first_line = np.cumsum([0, *(len(values) for _, values in tables)])
        np.add.at(lines, first_line[self.columns + 1] - 1, self.fill[:, None] * self.weights)
        cuts = np.concatenate([np.append(cuts, [np.inf, np.nan]) for cuts, _ in tables])
        has_table = np.isin(np.arange(len(self.slopes)), list(own))
        return FirstLayer(self.slopes, has_table, first_line, lines, cuts)

    def __call__(self, matrix: Floats, edits: Edits | None = None) -> Floats:
        first = self.first_layer(matrix)
        if edits is None:
            return self._forward(first)
        # An edited row starts from the first layer of the row that it came from.
        old = cells(matrix, edits.row, edits.column)
        size = max(self._cells_at_once // first.shape[1], 1)
        outputs = []
        for begin in range(0, max(len(old), 1), size):
            part = slice(begin, begin + size)
            hidden = pick(first, edits.row[part])
            self.shift(hidden, edits.column[part], old[part], edits.cell[part])
            outputs.append(self._forward(hidden))
        return np.concatenate(outputs)

    def _forward(self, hidden: Floats) -> Floats:
        return forward(self.layers, hidden)

    def shift(self, hidden: Floats, column: Ints, old: Floats, new: Floats) -> None:
        """Add to each line of the first layer's output what a change of one cell does to it."""
        changes = map(np.ascontiguousarray, (column, old, new))
        _shift_all(self.by_column, hidden, *changes)

    def first_layer(self, matrix: Floats) -> Floats:
        """Return the first layer's output for whole rows."""
        numbers = matrix[:, self.columns]
        first = np.where(np.isnan(numbers), 0.0, numbers) @ self.weights + self.biases
        _add_lines(self.by_column, np.require(matrix, np.float64, ["C", "W"]), first)
        return first

    def terms(self, matrix: Floats, weights: Floats) -> Floats:
        """Return what each column adds to a weighted sum of the first layer's outputs."""
        terms, numbers = np.zeros(matrix.shape), matrix[:, self.columns]
        each = np.where(np.isnan(numbers), self.fill, numbers) * (self.weights @ weights)
        np.add.at(terms.T, self.columns, each.T)
        for column, cuts, values in self.tables:
            terms[:, column] += _look_up(cuts, values @ weights, matrix[:, column])
        return terms


@kernel
def _add_lines(layer: FirstLayer, matrix: Floats, hidden: Floats) -> None:
    """Add what tables and missing cells give. A plain amount's first line is all zeros."""
    for row in range(len(matrix)):
        for column in range(len(layer.slopes) - 1):
            first = layer.first_line[column]
            end = layer.first_line[column + 1]
            if layer.has_table[column] or np.isnan(matrix[row, column]):
                line = bin_of(matrix[row, column], layer.cuts, first, end)
                for unit in range(hidden.shape[1]):
                    hidden[row, unit] += layer.lines[line, unit]


@kernel
def _shift_all(layer: FirstLayer, hidden: Floats, column: Ints, old: Floats, new: Floats) -> None:
    for i in range(len(hidden)):
        add_shift(layer, hidden[i], column[i], old[i], new[i])


@inner_kernel
def add_shift(layer: FirstLayer, hidden: Floats, column: int, old: float, new: float) -> None:
    """Add to one row's first layer what a change of one cell does to it."""
    column = min(column, len(layer.slopes) - 1)
    change = (0.0 if np.isnan(new) else new) - (0.0 if np.isnan(old) else old)
    for unit in range(len(hidden)):
        hidden[unit] += change * layer.slopes[column, unit]
    before = bin_of(old, layer.cuts, layer.first_line[column], layer.first_line[column + 1])
    after = bin_of(new, layer.cuts, layer.first_line[column], layer.first_line[column + 1])
    if before != after:
        for unit in range(len(hidden)):
            hidden[unit] += layer.lines[after, unit] - layer.lines[before, unit]


class DeviceNetwork(Network):
    """A network whose later layers, which are most of the work, run on a torch device."""

    _cells_at_once = 2**24  # a device wants few, large calls

    def __init__(self, network: Network, device: str) -> None:
        import torch

        vars(self).update(vars(network))
        self._tensors = [[torch.from_numpy(a).to(device) for a in layer] for layer in self.layers]

    def _forward(self, hidden: Floats) -> Floats:
        import torch

        on_device = torch.from_numpy(hidden).to(self._tensors[0][0].device)
        return relu_layers(self._tensors, on_device).cpu().numpy()


def _look_up(cuts: Floats, values: Floats, raw: Floats) -> Floats:
    return values[np.where(np.isnan(raw), -1, np.searchsorted(cuts, raw + 0.0))]


def _affine(line: Line) -> tuple[float, float, float]:
    """Return a line's slope, its value at 0, and the raw value that a missing cell stands for."""
    far = 2.0**60  # so far out that the offset cannot blur the slope
    offset, high, low, fill = line(np.array([0.0, far, -far, np.nan]))
    slope = (high - low) / (2 * far)
    return slope, offset, (fill - offset) / slope


def _merged(inputs: list[Input], weights: Floats) -> list[Table]:
    """Sum the weighted tables of each column into one."""
    members: dict[int, dict[int, Table]] = defaultdict(dict)
    for i, item in enumerate(inputs):
        if isinstance(item, Table):
            members[item.column][i] = item
    merged = []
    for tables in members.values():
        cuts = np.unique(np.concatenate([table.cuts for table in tables.values()]))
        points = np.append(cuts, [np.inf, np.nan])
        values = np.column_stack([table(points) for table in tables.values()]).astype(float)
        first = max(tables.values(), key=lambda table: table.nominal)
        merged.append(replace(first, cuts=cuts, values=values @ weights[list(tables)]))
    return merged
