"""Ask the model about cells that the data never showed, to name any that make a row invalid."""

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats
from ..models.copies.inputs import UNSEEN
from .problem import Problem
from .schema import Faults, plain

_TRIALS = 16  # rows on which a hidden level is tried


def try_on_model(
    problem: Problem, rows: pd.DataFrame, origin: Floats, odd: Bools, faults: Faults
) -> None:
    """Try each kind of `odd` cell on the model, to name any that it refuses."""
    gate = problem.gate
    if gate.typical is None:
        return
    columns = problem.schema.inputs
    odd[list(faults)] = False
    for j in np.flatnonzero(odd.any(axis=0)):
        suspects = np.flatnonzero(odd[:, j])
        given = rows[columns[j].name].iloc[suspects]
        _, first, kind = np.unique(given.map(repr).astype(object), True, True)
        trials = np.repeat(gate.typical, len(first), axis=0)
        trials[:, j] = origin[suspects[first], j]
        refused = np.isnan(gate.verdict(trials, rows, suspects[first]).score)[kind]
        for row, cell in zip(suspects[refused].tolist(), given[refused], strict=True):
            value = "missing" if np.isnan(origin[row, j]) else repr(plain(cell))
            faults.setdefault(
                row, f"{columns[j].name} is {value}, which the model does not accept."
            )


def try_hidden_levels(problem: Problem, rows: pd.DataFrame, origin: Floats, faults: Faults) -> None:
    """Where a saved agent lacks its rare levels' names, let the model tell one from a mistake.

    A level that the model knows gets other scores than a made-up one.
    """
    gate = problem.gate
    for j, column in enumerate(problem.schema.inputs):
        takes_any = problem.spec.domains[j].new_levels and column.dtype != "category"
        if not column.hidden or column.kind != "level" or takes_any:
            continue
        unseen = np.flatnonzero(origin[:, j] == len(column.levels))
        given = rows[column.name].iloc[unseen]
        for level in given.drop_duplicates():
            own = unseen[(given == level).to_numpy()]
            source = rows.iloc[own[[0, 0]]].astype({column.name: object})
            source.iloc[1, source.columns.get_loc(column.name)] = (
                UNSEEN if isinstance(level, str) else -(2**24)
            )
            trials = gate.probes[:_TRIALS].copy()
            trials[:, j] = len(column.levels)
            real, made_up = (
                gate.verdict(trials, source, np.full(len(trials), k)).score for k in (0, 1)
            )
            if np.allclose(real, made_up, rtol=0, atol=gate.tolerance, equal_nan=True):
                fault = (
                    f"{column.name} is {plain(level)!r}, which the model does not know. If it is "
                    "a rare level of the data, load the agent with its Problem."
                )
                faults.update({row: fault for row in own.tolist() if row not in faults})
