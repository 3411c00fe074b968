"""Rows made of other rows' cells, scored by the user's own model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..problem.query import Query
from ..problem.scoring import Verdict
from .columns import input_names


class Mixer:
    """`frame` holds the model's columns for the rows of all `parts`, one after another."""

    def __init__(self, *parts: Query) -> None:
        self._judge, schema = parts[0].problem.judge, parts[0].problem.schema
        names = input_names(parts[0].problem)
        given = [part.source[names].iloc[part.position].astype(object) for part in parts]
        cells = np.vstack([part.origin for part in parts])
        self.frame = schema.decode(cells, pd.concat(given), np.arange(len(cells)))
        self._columns = {name: (_held(own), own.dtype) for name, own in self.frame.items()}

    def __call__(self, picks: Iterable[Array]) -> Verdict:
        """`picks` says, for each column in turn, which row each mix takes its cell from."""
        mixes = {
            name: pd.Series(cells.take(rows), dtype=kind, copy=False)
            for rows, (name, (cells, kind)) in zip(picks, self._columns.items(), strict=True)
        }
        return self._judge.on_frame(pd.DataFrame(mixes, copy=False))


def _held(cells: pd.Series) -> Any:
    return cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.array
