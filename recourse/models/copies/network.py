"""A ReLU network on raw columns. A linear model is a network of one layer."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ...arrays import Array, at_least, namespace
from .inputs import Input, Line, Table

Layer = tuple[Array, Array]  # weights of shape (inputs, outputs), and biases


def forward(layers: list[Layer], hidden: Array) -> Array:
    """Run the layers after the first, given the first layer's output."""
    for weights, biases in layers:
        hidden = at_least(hidden, 0.0) @ weights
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
        tables = _merged(inputs, weights)
        self.tables = [(table.column, table.cuts, table.values) for table in tables]
        self.cuts = {table.column: table.cuts for table in tables}
        self.nominal = {table.column for table in tables if table.nominal}

    def __call__(self, matrix: Array) -> Array:
        xp = namespace(matrix)
        numbers = matrix[:, self.columns]
        hidden = xp.where(xp.isnan(numbers), self.fill, numbers) @ self.weights
        hidden += self.biases
        for column, cuts, values in self.tables:
            cells = matrix[:, column] + 0.0
            hidden += values[xp.where(xp.isnan(cells), -1, xp.searchsorted(cuts, cells))]
        return forward(self.layers, hidden)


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
