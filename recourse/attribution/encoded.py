"""The copy of a network as plain layers, on amounts and on a flag for each level or bin."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..models.copies.network import Network


class Encoded:
    """`columns` gives the raw column of each entry."""

    def __init__(self, network: Network) -> None:
        self._network = network
        # A level that the model refuses has no weights.
        first = np.nan_to_num(
            np.vstack([network.weights, *(values for *_, values in network.tables)])
        )
        self.layers = [(first, network.biases), *network.layers]
        flags = [column for column, _, values in network.tables for _ in values]
        self.columns = np.array([*network.columns, *flags], np.int64)

    def __call__(self, matrix: Array) -> Array:
        numbers = matrix[:, self._network.columns]
        parts = [np.where(np.isnan(numbers), self._network.fill, numbers)]
        for column, cuts, values in self._network.tables:
            cells = matrix[:, column]
            line = np.where(np.isnan(cells), len(values) - 1, np.searchsorted(cuts, cells))
            parts.append(line[:, None] == np.arange(len(values)))
        return np.hstack(parts)
