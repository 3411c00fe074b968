"""Rows by their place in the training data, and the nearest rows by that measure."""

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints
from ..kernels import allocating_kernel, kernel
from ..problem.problem import Problem
from ..problem.profile import blank

_APART = 2.0  # between states that have no order; a distance counts up to 1


def amounts(problem: Problem, matrix: Floats) -> Floats:
    """Return each number, or each ordinal level's position. NaN marks a state."""
    space = problem.space
    width = len(problem.schema.inputs)
    held = matrix[:, :width].copy()
    nominal = problem.copy.nominal if problem.copy else set()
    for j, column in enumerate(problem.schema.inputs):
        state = blank(held[:, j], problem.spec.profiles[j].special)
        held[state | (column.kind != "number" or j in nominal), j] = np.nan
    for i, (feature, j) in enumerate(zip(space.features, space.column, strict=True)):
        if j < width and feature.kind in ("ordinal", "categorical"):
            ordered = feature.kind == "ordinal"
            held[:, j] = space.level(i, matrix[:, j]) if ordered else np.nan
    return held


class Quantiles:
    """Turns an amount or an ordinal level into the share of the rows that lie below it.

    Half of the equal rows count as below. Other levels, special codes and missing cells are
    states, at a distance of 1 from all else. There is a column for each of the model's.
    """

    def __init__(self, problem: Problem, matrix: Floats) -> None:
        self._problem = problem
        held = amounts(problem, matrix).T
        self._sorted = [np.sort(cells[~np.isnan(cells)]) for cells in held]
        self._states = [np.unique(_named(matrix[np.isnan(c), j])) for j, c in enumerate(held)]

    def __call__(self, matrix: Floats) -> NDArray[np.float32]:
        held = amounts(self._problem, matrix)
        places = np.empty(held.shape, np.float32)
        for j, cells in enumerate(held.T):
            state = np.isnan(cells)
            places[:, j] = self.share(j, cells)
            places[state, j] = self._state(j, matrix[state, j])
        return places

    def share(self, j: int, cells: Floats) -> Floats:
        known = self._sorted[j]
        ranks = np.searchsorted(known, cells) + np.searchsorted(known, cells, "right")
        return ranks / (2 * max(len(known), 1))

    def amount(self, j: int, shares: Floats) -> Floats:
        """Undo `share`, along straight lines between the values that the data has."""
        known = np.unique(self._sorted[j])
        return np.interp(shares, self.share(j, known), known) if len(known) else shares * np.nan

    def _state(self, j: int, cells: Floats) -> Floats:
        known = self._states[j]
        cells = _named(cells)
        return -_APART * np.where(np.isin(cells, known), 2 + np.searchsorted(known, cells), 1)


def _named(cells: Floats) -> Floats:
    """Let missing cells equal each other."""
    return np.where(np.isnan(cells), np.inf, cells)


def nearest(places: NDArray[np.float32], others: NDArray[np.float32], count: int) -> Ints:
    """List the `count` of `others` nearest to each row, by L1 distance; of equals, the earlier."""
    return _nearest(places, np.ascontiguousarray(others.T), count)


@kernel
def _nearest(places: NDArray[np.float32], columns: NDArray[np.float32], count: int) -> Ints:
    found = np.empty((len(places), count), np.int64)
    distance = np.empty(columns.shape[1], np.float32)
    for row in range(len(places)):
        distance[:] = 0
        for j in range(len(columns)):
            own = places[row, j]
            cells = columns[j]
            for other in range(len(distance)):
                distance[other] += min(abs(cells[other] - own), np.float32(1))
        _smallest(distance, found[row])
    return found


@allocating_kernel
def _smallest(keys: NDArray[np.float32], found: Ints) -> None:
    """Fill `found` with the places of the smallest keys, keeping them in a heap, largest first."""
    found[:] = np.argsort(keys[: len(found)], kind="mergesort")[::-1]
    worst = keys[found[0]]
    for new in range(len(found), len(keys)):
        if keys[new] >= worst:
            continue
        hole = 0
        child = 1
        while child < len(found):
            if child + 1 < len(found):
                left = found[child]
                right = found[child + 1]
                child += (keys[right], right) > (keys[left], left)
            if keys[found[child]] <= keys[new]:
                break
            found[hole] = found[child]
            hole = child
            child = 2 * child + 1
        found[hole] = new
        worst = keys[found[0]]
