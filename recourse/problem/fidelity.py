"""Test a copy against the real model, on real rows and on both sides of its splits."""

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..models.columns import Column
from ..models.copies.build import build_copy
from ..models.copies.copy import Copy
from ..models.copies.inputs import NoCopy
from .gate import Gate
from .profile import Profile
from .scoring import Verdict
from .target import knows_cut_off

MOST_EDGES = 2_000


def synthetic_rows(profiles: list[Profile], count: int = 128) -> Floats:
    """Draw each column by itself from its typical values, so that no row is a person's."""
    rng = np.random.default_rng(0)
    return np.column_stack([rng.choice(profile.points, count) for profile in profiles])


def tested_copy(gate: Gate, matrix: Floats, source: pd.DataFrame | None) -> Copy | str:
    """Return a copy that agrees with the model, or the reason why there is none."""
    try:
        copy = build_copy(gate.model, gate.schema.inputs)
    except NoCopy as reason:
        return str(reason)
    except Exception as error:  # libraries change their insides; the black box still works
        return f"the model could not be read ({type(error).__name__})"
    if gate.reading.by_prediction and not knows_cut_off(gate.model):
        return "the model's predict has a rule of its own, which may differ from its scores"
    gate.caller.is_float32 |= copy.single
    verdict = gate.verdict(matrix, source, np.arange(len(matrix)))
    scored = np.flatnonzero(np.isfinite(verdict.score))
    if not len(scored):
        return "the model scored none of the rows that would test the copy"
    edges, row = _edge_rows(copy, gate.schema.inputs, matrix, scored)
    verdict = Verdict.join([verdict, gate.verdict(edges, source, row)])
    with np.errstate(all="ignore"):
        differs = gate.contradicts(copy(np.vstack([matrix, edges])), verdict)
    if differs.any():
        return "a copy was built, but its answers differ from the model's"
    return copy


def _edge_rows(
    copy: Copy, columns: list[Column], matrix: Floats, scored: Ints
) -> tuple[Floats, Ints]:
    rng = np.random.default_rng(0)
    cells = [
        (j, value)
        for j, column in enumerate(columns)
        if column.kind == "number" and j not in copy.nominal
        for value in _either_side(column, copy.cuts(j)).tolist()
    ]
    chosen = np.reshape(cells, (-1, 2))[rng.permutation(len(cells))[:MOST_EDGES]]
    row = rng.choice(scored, len(chosen))
    edges = matrix[row]
    edges[np.arange(len(edges)), chosen[:, 0].astype(int)] = chosen[:, 1]
    return edges, row


def _either_side(column: Column, cuts: Floats) -> Floats:
    """Return the closest values that the column can hold on each side of each cut."""
    cuts = cuts[np.abs(cuts) < 1e30]
    if column.whole:
        return np.unique([np.floor(cuts), np.floor(cuts) + 1])
    near = cuts.astype(np.float32) if column.single else cuts
    return np.unique([np.nextafter(near, -np.inf), near, np.nextafter(near, np.inf)]).astype(float)
