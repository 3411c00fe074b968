"""Ask a model that does not list its levels how it spells them.

To it, a spelling that it does not know is like any nonsense: it fails, or scores the same.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ...models.model import Model, containers
from ..tables.names import is_blank

_ROWS = 200


def settle_spellings(
    model: Any, rows: pd.DataFrame, written: pd.DataFrame, names: Iterable[str]
) -> pd.DataFrame:
    """`rows` has the model's columns. Put back stray spaces, or blank out "NA", where it shows."""
    called, rows = (
        Model(model, containers(model, "pandas")[0], "values", None),
        rows.copy(deep=False),
    )
    for name in names:
        given = written[name].astype(object).where(rows[name].notna())
        if given.dropna().map(lambda cell: isinstance(cell, str) and cell != cell.strip()).any():
            rows[name] = _better(called, rows, name, given.infer_objects())
        for marker in filter(is_blank, rows[name].dropna().unique()):
            rows[name] = _better(called, rows, name, rows[name].mask(rows[name] == marker))
    return rows


def _better(model: Model, rows: pd.DataFrame, name: str, other: pd.Series) -> pd.Series:
    differs = (rows[name] != other) & rows[name].notna()
    sample = rows[differs].head(_ROWS)
    own, rival, nonsense = (
        _scores(model, sample.assign(**{name: cells}))
        for cells in (sample[name], other, "\N{REPLACEMENT CHARACTER}")
    )
    unknown = own is None or np.array_equal(own, nonsense)
    return other if unknown and rival is not None and not np.array_equal(rival, own) else rows[name]


def _scores(model: Model, rows: pd.DataFrame) -> Any:
    try:
        answer = np.asarray(model.call(rows))
    except Exception:
        return None
    return None if pd.isna(answer).any() else answer
