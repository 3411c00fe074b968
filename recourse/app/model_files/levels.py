"""What a fitted model knows of its columns' levels and types."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import pandas as pd

from ...errors import FileError
from ...models.model import library
from ...models.scorecard import Scorecard
from ...problem.schema import plain
from ..tables.names import Spellings, is_blank, to_levels
from .parts import parts, readers


class Levels:
    """
    Attributes:
        named: The levels of the columns that the model is known to encode.
        texts: Columns that it takes as categories, though it does not say which.
    """

    def __init__(self, model: Any, inputs: list[str]) -> None:
        self.named: dict[str, list[Any]] = {}
        self.texts: set[str] = set()
        self._categories: list[str] = []  # columns that must have pandas' category dtype
        self._lightgbm: Any = None
        self._unnamed = [own for part in parts(model) for own in _encoded(part)]
        for part, names in readers(model, inputs):
            self._read(part, names)

    def _read(self, part: Any, names: list[str]) -> None:
        if len(lists := _encoded(part)) == len(names):
            self.named |= dict(zip(names, lists, strict=True))
        elif isinstance(part, Scorecard):
            bins = part.bins.items()
            self.named |= {str(name): list(own.levels) for name, own in bins if not own.ranges}
        elif library(part) == "lightgbm":
            self._lightgbm = getattr(part, "booster_", part), names
            self._unnamed += self._lightgbm[0].pandas_categorical or []
        elif library(part) == "xgboost":
            self._read_xgboost(part.get_booster() if hasattr(part, "get_booster") else part)
        elif library(part) == "catboost":
            self.texts |= {names[i] for i in part.get_cat_feature_indices()} - set(self.named)

    def _read_xgboost(self, booster: Any) -> None:
        kinds = zip(booster.feature_names or [], booster.feature_types or [], strict=False)
        self._categories = [name for name, kind in kinds if kind == "c"]
        with suppress(Exception):  # only files from XGBoost 3.1 on hold them, and need pyarrow
            stored = booster.get_categories(export_to_arrow=True).to_arrow()
            self.named |= {name: levels.to_pylist() for name, levels in stored if levels}

    def of(self, name: str, cells: list[Any]) -> list[Any]:
        """Return a column's levels. If the model does not name it, the cells tell which."""
        if name in self.named:
            return self.named[name]
        seen = {cell for cell in cells if isinstance(cell, str) and not is_blank(cell)}
        texts = [own for own in self._unnamed if all(isinstance(level, str) for level in own)]
        texts = [own for own in texts if own not in self.named.values()]
        if all(cell.strip().isdecimal() for cell in seen):  # counts and codes look alike
            return next((own for own in texts if set(own) == seen and self._is_category(name)), [])

        def overlap(levels: list[Any]) -> int:
            spellings = Spellings(levels)
            return sum(spellings.find(cell) is not None for cell in seen)

        best = max(texts, key=lambda own: (overlap(own), -len(own)), default=[])
        return best if overlap(best) > len(seen) / 2 else []

    def _is_category(self, name: str) -> bool:
        if self._lightgbm is None:
            return False
        booster, names = self._lightgbm
        declared = booster.params.get("categorical_column") or booster.params.get(
            "categorical_feature"
        )
        return name in names and names.index(name) in (declared or [])

    def as_categories(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give the category dtype to the columns that a booster was trained on as such."""
        wanted = {name: self.named.get(name) for name in self._categories if name in rows}
        rows = rows.copy(deep=False)
        for name, levels in (wanted | self._lightgbm_categories(rows)).items():
            if rows[name].dtype != "category" and levels is not None:
                cells, unknown = to_levels(rows[name], levels, gaps=True)
                cells[unknown] = None
                rows[name] = pd.Categorical(cells, levels)
            rows[name] = rows[name].astype("category")
            self.named.setdefault(name, rows[name].cat.categories.tolist())
        return rows

    def _lightgbm_categories(self, rows: pd.DataFrame) -> dict[str, Any]:
        """LightGBM keeps the levels of its categories in order, but not which columns they are."""
        if self._lightgbm is None or not (lists := self._lightgbm[0].pandas_categorical):
            return {}
        names = [name for name in self._lightgbm[1] if name in rows]
        columns = [
            name for name in names if self._is_category(name) or rows[name].dtype.kind == "O"
        ]
        if len(columns) != len(lists):
            raise FileError(
                f"The model has {len(lists)} category columns, and it is not clear which they are. "
                "Save the training data as Parquet, which keeps its types."
            )
        return dict(zip(columns, lists, strict=True))


def _encoded(part: Any) -> list[list[Any]]:
    lists = getattr(part, "__dict__", {}).get("categories_")
    return (
        [[plain(v) for v in own if pd.notna(v)] for own in lists] if isinstance(lists, list) else []
    )
