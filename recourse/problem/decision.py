"""A decision is a list of gates, and a row is approved when it passes them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from ..arrays import Edits, Floats, Ints
from .gate import Gate
from .scoring import Verdict


@dataclass(frozen=True)
class Decision:
    """Says whether rows are approved, and how far they are from it.

    A gap is 0 or less where every gate is cleared, and elsewhere the sum of the gaps at those that
    are not. The methods take the arguments of their namesakes in `Gate`.
    """

    gates: Sequence[Gate]

    @property
    def has_copies(self) -> bool:
        """Whether a search can do without the user's models."""
        return all(gate.copy is not None for gate in self.gates)

    def verdict(self, matrix: Floats, source: pd.DataFrame, row: Ints) -> Verdict:
        """Ask the user's models. The score is that of the first gate."""
        return reduce(_both, [gate.verdict(matrix, source, row) for gate in self.gates])

    def gap_on_model(self, matrix: Floats, source: pd.DataFrame, row: Ints, side: int) -> Floats:
        return reduce(_added, [gate.gap_on_model(matrix, source, row, side) for gate in self.gates])

    def gap_on_copy(self, matrix: Floats, edits: Edits | None, side: int) -> Floats:
        return self.gap_at([gate.margins(matrix, edits) for gate in self.gates], side)

    def gap_on_synthetic(self, matrix: Floats) -> Floats:
        """Return the gap of rows that come from nobody's table; NaN where there is no score."""
        if self.has_copies:
            return self.gap_on_copy(matrix, None, side=0)
        rows = np.zeros(len(matrix), np.int64)
        return reduce(_added, [gate.gap_on_model(matrix, None, rows, 0) for gate in self.gates])

    def gap_at(self, margins: Sequence[Floats], side: int) -> Floats:
        """Return the gap where each gate's copy gives these `margins`."""
        pairs = zip(self.gates, margins, strict=True)
        return reduce(_added, [gate.distance.of(own, side) for gate, own in pairs])


def _both(first: Verdict, second: Verdict) -> Verdict:
    return replace(first, met=first.met & second.met, cleared=first.cleared & second.cleared)


def _added(first: Floats, second: Floats) -> Floats:
    """Add two gaps. Room to spare at one gate does not make up for another."""
    return np.maximum(first, second) + np.maximum(np.minimum(first, second), 0.0)
