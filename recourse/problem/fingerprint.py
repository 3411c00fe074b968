"""What a model is known by in saved agents and records. Stored files depend on every detail here.

A model with an exact copy is known by a hash of the copy's numbers, which no change escapes. Every
model is also known by its scores on synthetic rows, which between them hold each level, special
code and missing cell, and amounts from all over each column's range.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints
from ..models.columns import Column
from ..models.copies.build import build_copy
from ..models.copies.copy import Copy
from ..models.copies.network import Network
from ..models.copies.trees import Ensemble
from .gate import Gate
from .spec import ProblemSpec

_TYPICAL_ROWS = 256
_MOST_ODD_ROWS = 2_048  # past this, a row holds several odd cells
_AMOUNTS = 33  # tried in each column
_BEYOND = np.array([0.5, 1, 2, 4, 16, 256])  # and so many ranges past each end
_MOST_BLANKED = 200  # columns; with more, a model that takes no blanks would refuse every row
_SUMS = 6


@dataclass(frozen=True)
class Fingerprint:
    """
    Attributes:
        structure: The hash of the model's exact copy, if it has one.
        scores: The model's answers for `synthetic_cases`: shape (rows, answers).
    """

    structure: str | None
    scores: Floats

    @classmethod
    def of(cls, gate: Gate, rows: Floats, *, copy: Copy | None = None) -> Fingerprint:
        """Take the fingerprint of a model as it is now, on rows from `synthetic_cases`.

        A copy is slow to make, so pass the `copy` of a model that cannot have changed since.
        """
        verdict = gate.verdict(rows)
        answers = [verdict.score]
        if gate.reading.by_prediction:  # then the model's own cut-off counts too
            answers.append(verdict.measure - gate.reading.bounds.low)
        try:  # even a copy that the problem does not use holds the model's numbers
            structure = copy_hash(copy or build_copy(gate.model, gate.schema.inputs))
        except Exception:
            structure = None
        return cls(structure=structure, scores=np.column_stack(answers))

    def matches(self, other: Fingerprint, *, tolerance: float, rows: Bools) -> bool:
        """Compare with another fingerprint, on the `rows` that both could score alike."""
        if None not in (self.structure, other.structure) and self.structure != other.structure:
            return False
        if self.scores.shape != other.scores.shape:
            return False
        return np.allclose(
            self.scores[rows], other.scores[rows], rtol=0, atol=tolerance, equal_nan=True
        )

    def sums(self) -> list[float]:
        """Boil the scores down to a few sums with mixed signs, for a record to hold.

        Unlike a hash, these can be compared with room for another machine's rounding.
        """
        scores = self.scores.ravel()
        scores = np.where(np.isfinite(scores), scores, -np.pi)
        signs = np.where(_scattered(_SUMS * len(scores), salt="sums") % 2, 1.0, -1.0)
        return [float(total) for total in signs.reshape(_SUMS, -1) @ scores]


def typical_cases(spec: ProblemSpec) -> Floats:
    """Return rows of typical values. They are the same on every machine, and nobody's own."""
    typical = np.empty((_TYPICAL_ROWS, len(spec.columns)))
    for j, column in enumerate(spec.columns):
        points = _typical_points(column, spec.profiles[j].points)
        typical[:, j] = points[_scattered(_TYPICAL_ROWS, salt=str(j)) % len(points)]
    return typical


def synthetic_cases(spec: ProblemSpec) -> Floats:
    """Return rows of typical values, and then such rows with one odd cell in each."""
    typical = typical_cases(spec)
    # Each odd cell goes into two rows, since other cells can hide it from a tree.
    cells = 2 * [(j, cell) for j in range(spec.n_inputs) for cell in _odd_cells(spec, j)]
    count = min(len(cells), _MOST_ODD_ROWS)
    odd = typical[_scattered(count, salt="odd") % _TYPICAL_ROWS]
    for number, (j, cell) in enumerate(cells):
        odd[number % count, j] = cell
    return np.vstack([typical, odd])


def _typical_points(column: Column, points: tuple[float, ...]) -> Floats:
    if column.kind != "level":
        return np.array(points)
    rare = {column.codes[level] for level in column.rare}
    return np.array([point for point in points if point not in rare] or points)


def _odd_cells(spec: ProblemSpec, j: int) -> list[float]:
    column = spec.columns[j]
    profile = spec.profiles[j]
    domain = spec.domains[j]
    if column.kind == "opaque":
        return []
    blanked = profile.has_missing or spec.n_inputs <= _MOST_BLANKED
    cells = [np.nan] if blanked else []
    if column.kind == "level":
        return cells + [float(code) for code in range(len(column.levels))]
    cells += profile.special
    for feature in spec.features:
        if feature.columns == (column.name,) and feature.kind in ("ordinal", "categorical"):
            return cells + [float(level) for level in feature.levels if level not in column.rare]
    cells += domain.values
    low = domain.usual_low
    high = domain.usual_high
    if low is None or high is None:
        return cells
    beyond = _BEYOND * (high - low or 1.0)
    amounts = np.concatenate([np.linspace(low, high, _AMOUNTS), high + beyond, low - beyond])
    amounts = amounts.clip(0 if low >= 0 else -np.inf, 0 if low < 0 and high <= 0 else np.inf)
    if domain.whole:
        amounts = np.round(amounts)
    return cells + list(np.unique(amounts.astype(np.float32)).astype(float))


def _scattered(count: int, *, salt: str) -> Ints:
    """Return whole numbers that look random. NumPy does not promise to keep its own streams."""
    return np.frombuffer(hashlib.shake_128(salt.encode()).digest(4 * count), "<u4").astype(np.int64)


def copy_hash(copy: Copy) -> str:
    """Hash every weight, threshold and leaf of a copy."""
    digest = hashlib.sha256()
    for body in copy.bodies:
        for numbers in _of_network(body) if isinstance(body, Network) else _of_ensemble(body):
            plain = np.nan_to_num(np.asarray(numbers, "<f8"), nan=np.pi) + 0.0  # one NaN, one zero
            digest.update(f"{plain.shape}".encode() + plain.tobytes())
    return digest.hexdigest()


def _of_network(network: Network) -> Iterator[object]:
    yield network.columns
    yield from map(_coarse, (network.weights, network.biases, network.fill))
    for column, cuts, values in network.tables:
        yield from (column, cuts, _coarse(values))
    for weights, biases in network.layers:
        yield from (weights, biases)


def _of_ensemble(ensemble: Ensemble) -> Iterator[object]:
    nodes = ensemble.nodes
    yield from (ensemble.roots, _coarse(ensemble.base))
    for column, cuts in ensemble.cuts.items():
        yield from (column, cuts)
    split = nodes.slot >= 0
    yield from (nodes.slot, nodes.subsets, _coarse(nodes.value[~split]))
    for field in (nodes.last_left, nodes.missing_left, nodes.subset, nodes.left, nodes.right):
        yield field[split]


def _coarse(numbers: Floats | float) -> NDArray[np.float32]:
    """Drop the last bits of numbers that were worked out, which may differ between machines."""
    with np.errstate(over="ignore"):
        return np.asarray(numbers, np.float32)
