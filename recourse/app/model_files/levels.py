"""What a fitted model knows of its columns' levels and types."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import pandas as pd

from ...errors import FileError
from ...models.model import fitted_names, library
from ...problem.schema import plain
from ..tables.names import BLANKS, Spellings, key, to_levels
from .parts import parts


class Levels:
    """
    Attributes:
        named: The levels of the columns that the model is known to encode.
        texts: Columns that it takes as categories, though it does not say which.
    """

    def __init__(self, model: Any) -> None:
        self.named: dict[str, list[Any]] = {}
        self.texts: set[str] = set()
        self._unnamed: list[list[Any]] = []
        self._categories: list[str] = []  # columns that must have pandas' category dtype
        self._lightgbm = None
        for part in parts(model):
            if isinstance(lists := getattr(part, "__dict__", {}).get("categories_"), list):
                self._note(fitted_names(part), lists)
        if library(model) == "lightgbm":
            self._lightgbm = getattr(model, "booster_", model)
            self._unnamed += self._lightgbm.pandas_categorical or []
        elif library(model) == "xgboost":
            self._read_xgboost(model.get_booster() if hasattr(model, "get_booster") else model)
        elif library(model) == "catboost":
            self.texts = {model.feature_names_[i] for i in model.get_cat_feature_indices()}

    def _note(self, names: list[str] | None, lists: list[Any]) -> None:
        lists = [[plain(level) for level in own if pd.notna(level)] for own in lists]
        if names is None:
            self._unnamed += lists
        else:
            self.named |= dict(zip(names, lists, strict=True))

    def _read_xgboost(self, booster: Any) -> None:
        kinds = zip(booster.feature_names or [], booster.feature_types or [], strict=False)
        self._categories = [name for name, kind in kinds if kind == "c"]
        with suppress(Exception):  # only files from XGBoost 3.1 on hold them, and need pyarrow
            stored = booster.get_categories(export_to_arrow=True).to_arrow()
            self.named |= {name: levels.to_pylist() for name, levels in stored if levels}

    def of(self, name: str, cells: list[Any]) -> list[Any]:
        """Return a column's levels. Where an encoder lost the names, they are told by the cells."""
        if name in self.named:
            return self.named[name]
        seen = {cell for cell in cells if isinstance(cell, str) and key(cell) not in BLANKS}
        if all(re.fullmatch(r"-?(0|[1-9]\d*)", cell.strip()) for cell in seen):
            return []  # counts and codes look alike

        def overlap(levels: list[Any]) -> int:
            spellings = Spellings(levels)
            return sum(spellings.find(cell) is not None for cell in seen)

        texts = [own for own in self._unnamed if all(isinstance(level, str) for level in own)]
        best = max(texts, key=lambda own: (overlap(own), -len(own)), default=[])
        return best if overlap(best) > len(seen) / 2 else []

    def as_categories(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give the category dtype to the columns that a booster was trained on as such."""
        wanted = {name: self.named.get(name) for name in self._categories if name in rows}
        rows = rows.copy(deep=False)
        for name, levels in (wanted | self._lightgbm_categories(rows)).items():
            if rows[name].dtype != "category":
                cells = rows[name] if levels is None else to_levels(rows[name], levels, BLANKS)[0]
                known = pd.Series(cells).where(pd.Series(cells).isin(levels)) if levels else cells
                rows[name] = pd.Categorical(known, levels)
                self.named[name] = rows[name].cat.categories.tolist()
        return rows

    def _lightgbm_categories(self, rows: pd.DataFrame) -> dict[str, Any]:
        """LightGBM keeps the levels of its categories in order, but not which columns they are."""
        if self._lightgbm is None or not (lists := self._lightgbm.pandas_categorical):
            return {}
        names, settings = self._lightgbm.feature_name(), self._lightgbm.params
        declared = settings.get("categorical_column") or settings.get("categorical_feature") or []
        columns = [
            name
            for i, name in enumerate(names)
            if name in rows and (i in declared or rows[name].dtype.kind == "O")
        ]
        if len(columns) != len(lists):
            raise FileError(
                f"The model has {len(lists)} category columns, and it is not clear which they are. "
                "Save the training data as Parquet, which keeps its types."
            )
        return dict(zip(columns, lists, strict=True))
