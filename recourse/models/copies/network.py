"""A ReLU network on raw columns. A linear model is a network of one layer."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array, Batch, Edits, pick
from ...tensors import relu_layers
from .inputs import Input, Line, Table

_CELLS = 65_536  # of a layer's output at a time, to stay in the cache

Layer = tuple[Array, Array]  # weights of shape (inputs, outputs), and biases


def forward(layers: list[Layer], hidden: Array) -> Array:
    """Run the layers after the first, given the first layer's output, which is overwritten."""
    for weights, biases in layers:
        hidden = np.maximum(hidden, 0, out=hidden) @ weights
        hidden += biases
    return hidden


@dataclass
class Steps(Batch):
    """Changes of one cell each: by how much, and from which line of the tables to which."""

    column: Array
    change: Array
    old: Array
    new: Array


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
        self._stack_tables()

    def _stack_tables(self) -> None:
        """Put all tables in one, with a line for each column's missing cell."""
        own = {column: values for column, _, values in self.tables}
        blank = np.zeros((2, len(self.biases)))
        parts = [own.get(column, blank) for column in range(len(self.slopes))]
        self._lines, self._starts = np.vstack(parts), np.cumsum([0, *map(len, parts)])
        np.add.at(
            self._lines, self._starts[self.columns + 1] - 1, self.fill[:, None] * self.weights
        )

    def __call__(self, matrix: Array, edits: Edits | None = None) -> Array:
        first = self.first_layer(matrix)
        if edits is None:
            return self._forward(first)
        # An edited row starts from the first layer of the row that it came from.
        steps = self.steps(edits.column, matrix[edits.row, edits.column], edits.cell)
        size, outputs = max(self._cells_at_once // first.shape[1], 1), []
        for part in (slice(i, i + size) for i in range(0, max(len(steps), 1), size)):
            hidden = self.shifts(steps[part])
            hidden += pick(first, edits.row[part])
            outputs.append(self._forward(hidden))
        return np.concatenate(outputs)

    def _forward(self, hidden: Array) -> Array:
        return forward(self.layers, hidden)

    def steps(self, column: Array, old: Array, new: Array) -> Steps:
        column = np.where(column < len(self.slopes), column, len(self.slopes) - 1)
        lines, cells = [], []
        for given in (old, new):
            missing = np.isnan(given)
            cells.append(np.where(missing, 0.0, given))
            lines.append(np.where(missing, self._starts[column + 1] - 1, self._starts[column]))
        for j in set(np.unique_values(column).tolist()) & set(self.cuts) if self.cuts else ():
            own = np.flatnonzero(column == j)
            for line, given in zip(lines, (old[own], new[own]), strict=True):
                line[own] += np.where(np.isnan(given), 0, np.searchsorted(self.cuts[j], given))
        return Steps(column, cells[1] - cells[0], *lines)

    def shifts(self, steps: Steps) -> Array:
        """Return what each step adds to the first layer's output."""
        hidden = pick(self.slopes, steps.column)
        hidden *= steps.change[:, None]
        if len(own := np.flatnonzero(steps.old != steps.new)):
            hidden[own] += pick(self._lines, steps.new[own]) - pick(self._lines, steps.old[own])
        return hidden

    def first_layer(self, matrix: Array) -> Array:
        numbers = matrix[:, self.columns]
        first = np.where(np.isnan(numbers), self.fill, numbers) @ self.weights + self.biases
        for column, cuts, values in self.tables:
            first += _look_up(cuts, values, matrix[:, column])
        return first

    def terms(self, matrix: Array, weights: Array) -> Array:
        """Return what each column adds to a weighted sum of the first layer's outputs."""
        terms, numbers = np.zeros(matrix.shape), matrix[:, self.columns]
        each = np.where(np.isnan(numbers), self.fill, numbers) * (self.weights @ weights)
        np.add.at(terms.T, self.columns, each.T)
        for column, cuts, values in self.tables:
            terms[:, column] += _look_up(cuts, values @ weights, matrix[:, column])
        return terms


class DeviceNetwork(Network):
    """A network whose later layers, which are most of the work, run on a torch device."""

    _cells_at_once = 2**24  # a device wants few, large calls

    def __init__(self, network: Network, device: str) -> None:
        import torch

        vars(self).update(vars(network))
        self._tensors = [[torch.from_numpy(a).to(device) for a in layer] for layer in self.layers]

    def _forward(self, hidden: Array) -> Array:
        import torch

        on_device = torch.from_numpy(hidden).to(self._tensors[0][0].device)
        return relu_layers(self._tensors, on_device).cpu().numpy()


def _look_up(cuts: Array, values: Array, cells: Array) -> Array:
    return values[np.where(np.isnan(cells), -1, np.searchsorted(cuts, cells + 0.0))]


def _affine(line: Line) -> tuple[float, float, float]:
    """Return a line's slope, its value at 0, and the raw value that a missing cell stands for."""
    far = 2.0**60  # so far out that the offset cannot blur the slope
    offset, high, low, fill = line(np.array([0.0, far, -far, np.nan]))
    slope = (high - low) / (2 * far)
    return slope, offset, (fill - offset) / slope


def _merged(inputs: list[Input], weights: Array) -> list[Table]:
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
