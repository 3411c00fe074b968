"""A ReLU network on raw columns. A linear model is a network of one layer."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ...arrays import Array, Edits, filled, namespace, positions, rectified, room, where_true
from .inputs import Input, Line, Table

_CELLS = 65_536  # of a layer's output at a time, to stay in the cache

Layer = tuple[Array, Array]  # weights of shape (inputs, outputs), and biases


def forward(layers: list[Layer], hidden: Array) -> Array:
    """Run the layers after the first, given the first layer's output, which is overwritten."""
    for weights, biases in layers:
        hidden = rectified(hidden) @ weights
        hidden += biases
    return hidden


class Network:
    """The scalers and encoders are folded into the first layer."""

    def __init__(self, inputs: list[Input], layers: list[Layer]) -> None:
        (weights, biases), *self.layers = [(w.astype(float), b.astype(float)) for w, b in layers]
        lines = {i: item for i, item in enumerate(inputs) if isinstance(item, Line)}
        slope, offset, fill = np.reshape([_affine(line) for line in lines.values()], (-1, 3)).T
        self.columns = np.array([line.column for line in lines.values()], np.int64)
        self.fill = fill.copy()
        self.weights = slope[:, None] * weights[list(lines)]
        self.biases = biases + offset @ weights[list(lines)]
        self.slopes = np.zeros((max(self.columns, default=0) + 1, len(biases)))  # by raw column
        np.add.at(self.slopes, self.columns, self.weights)
        tables = _merged(inputs, weights)
        self.tables = [(table.column, table.cuts, table.values) for table in tables]
        self.cuts = {table.column: table.cuts for table in tables}
        self.nominal = {table.column for table in tables if table.nominal}
        self.read = {*np.flatnonzero(self.slopes.any(axis=1)).tolist(), *self.cuts}

    def __call__(self, matrix: Array, edits: Edits | None = None) -> Array:
        first = self.first_layer(matrix)
        if edits is None:
            return forward(self.layers, first)
        # An edited row starts from the first layer of the row that it came from.
        count, size = len(edits.row), max(room(_CELLS, first) // first.shape[1], 1)
        parts = (Edits(*(a[i : i + size] for a in edits)) for i in range(0, max(count, 1), size))
        outputs = [forward(self.layers, self._edited(matrix, first, part)) for part in parts]
        return namespace(matrix).concat(outputs)

    def first_layer(self, matrix: Array) -> Array:
        xp, numbers = namespace(matrix), matrix[:, self.columns]
        first = xp.where(xp.isnan(numbers), self.fill, numbers) @ self.weights + self.biases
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

    def _edited(self, matrix: Array, first: Array, edits: Edits) -> Array:
        xp, (row, column, cell) = namespace(matrix), edits
        old = matrix[row, column]
        shift = filled((len(row), matrix.shape[1]), 0.0, matrix)
        shift[positions(row), column] = cell - old
        hidden = shift[:, : len(self.slopes)] @ self.slopes
        hidden += xp.take(first, row, axis=0)
        for j, cuts, values in self.tables:
            if len(own := where_true(column == j)):
                hidden[own] += _look_up(cuts, values, cell[own]) - _look_up(cuts, values, old[own])
        return hidden


def _look_up(cuts: Array, values: Array, cells: Array) -> Array:
    xp = namespace(cells)
    return values[xp.where(xp.isnan(cells), -1, xp.searchsorted(cuts, cells + 0.0))]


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
