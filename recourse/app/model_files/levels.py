"""What a fitted model knows of its columns' levels and types."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ...errors import FileError
from ...models.levels import encoder_levels, parts
from ...models.model import library
from ...models.scorecard import Scorecard
from ..tables.names import Spellings, is_blank, to_levels
from .lightgbm_reading import declared_categories
from .onnx_file import OnnxModel
from .parts import Sources, readers
from .reading import with_categories
from .xgboost_dump import readable_levels


class Levels:
    """
    Attributes:
        named: The levels of the columns that the model is known to encode.
        texts: Columns that it takes as text, though it does not say which levels it knows.
    """

    def __init__(self, model: Any, inputs: list[str], stated: Mapping[str, Any]) -> None:
        """`stated` is the problem file's `categories`."""
        self._stated = {name: own for name, own in stated.items() if isinstance(own, list)}
        self.named: dict[str, list[Any]] = dict(self._stated)
        self.texts: set[str] = set()
        self._declared: set[str] = set()  # the columns that LightGBM splits as categories
        self._unnamed = [own for part in parts(model) for own in encoder_levels(part)]
        for part, sources in readers(model, inputs):
            self._read(part, sources)

    def _read(self, part: Any, sources: Sources) -> None:
        if len(lists := encoder_levels(part)) == len(sources):
            self._learn(sources, lists)
        elif isinstance(part, Scorecard):
            bins = part.bins.items()
            self.named |= {str(name): list(own.levels) for name, own in bins if not own.ranges}
        elif isinstance(part, OnnxModel):
            self.texts |= set(part.text_columns)
        elif library(part) == "lightgbm":
            booster = getattr(part, "booster_", part)
            self._declared |= _at(sources, declared_categories(booster))
            self._unnamed += booster.pandas_categorical or []
        elif library(part) == "catboost":
            self.texts |= _at(sources, part.get_cat_feature_indices()) - set(self.named)
        elif library(part) == "xgboost":
            stored = readable_levels(part)
            self._learn(sources, [stored.get(i, []) for i in range(len(sources))])

    def _learn(self, sources: Sources, lists: list[list[Any]]) -> None:
        for name, levels in zip(sources, lists, strict=False):
            if name is not None and levels:
                self.named.setdefault(name, levels)

    def of(self, name: str, cells: list[Any]) -> list[Any]:
        """Return a column's levels. If the model does not name it, the cells tell which."""
        if name in self.named:
            return self.named[name]
        seen = {cell for cell in cells if isinstance(cell, str) and not is_blank(cell)}
        texts = [own for own in self._unnamed if all(isinstance(level, str) for level in own)]
        texts = [own for own in texts if own not in self.named.values()]
        if all(cell.strip().isdecimal() for cell in seen):  # counts and codes look alike
            return next((own for own in texts if set(own) == seen and name in self._declared), [])

        def overlap(levels: list[Any]) -> int:
            spellings = Spellings(levels)
            return sum(spellings.find(cell) is not None for cell in seen)

        best = max(texts, key=lambda own: (overlap(own), -len(own)), default=[])
        return best if overlap(best) > len(seen) / 2 else []

    def as_categories(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give the category dtype to the columns whose levels the problem file lists."""
        for name, levels in self._stated.items():
            if name not in rows:
                continue
            cells, unknown = to_levels(rows[name], levels, gaps=True)
            if unknown.any():
                raise FileError(
                    f"categories.{name} lacks the level {cells[unknown][0]!r}, which the data has."
                )
        return with_categories(rows, {n: own for n, own in self._stated.items() if n in rows})


def _at(sources: Sources, positions: list[int]) -> set[str]:
    return {name for i, name in enumerate(sources) if name is not None and i in positions}
