"""How a booster was given its training data: which columns as codes, and what stood for missing."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ..tables.names import to_levels
from .questions import Question


@dataclass
class Reading:
    """
    Attributes:
        categories: The columns that it got as pandas categories, with their levels by code.
        nominal: The columns of numbers that it got as they are, and splits as categories.
        missing: The number that XGBoost was told to read as missing.
        questions: What had to be guessed, and must be asked before any score is trusted.
    """

    categories: dict[str, list[Any]] = field(default_factory=dict)
    nominal: set[str] = field(default_factory=set)
    missing: float = math.nan
    questions: list[Question] = field(default_factory=list)


def with_categories(rows: pd.DataFrame, categories: Mapping[str, list[Any]]) -> pd.DataFrame:
    """Give columns the category dtype. A level that is not listed is missing, as to a booster."""
    rows = rows.copy(deep=False)
    for name, levels in categories.items():
        cells, unknown = to_levels(rows[name], levels, gaps=True)
        cells[unknown] = None
        ordered = bool(getattr(rows[name].dtype, "ordered", False))
        rows[name] = pd.Categorical(cells, levels, ordered=ordered)
    return rows


def levels_in(cells: pd.Series) -> list[Any]:
    """Return the levels that `astype("category")` would give a column, with 3.0 as 3."""
    levels = cells.astype("category").cat.categories.tolist()
    return [int(v) if isinstance(v, float) and v.is_integer() else v for v in levels]


def is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind == "O" and any(isinstance(v, str) for v in cells.dropna().unique())
