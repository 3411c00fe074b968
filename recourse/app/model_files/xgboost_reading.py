"""Work out how XGBoost was given its training data, where its file does not say.

The file never holds `missing=`, and holds levels only from version 3.1 on. A doubt is settled by
the problem file, by the trees themselves or by the lender's own scores. Otherwise it is asked.
"""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...models.xgboost_levels import stored_levels
from ...problem.profile import suspected_codes
from .boosters import CANNOT_HOLD_LEVELS
from .parts import Sources
from .reading import Question, Reading, is_text, levels_in, levels_question, with_categories
from .xgboost_dump import XGBoostDump, booster_of, garbled

_FROM_PANDAS = {"int", "float", "i"}  # the types that XGBoost infers; a user writes "q"


class XGBoostReader:
    """Reads one booster, whose inputs come from the columns `sources` of `rows`."""

    def __init__(self, part: Any, sources: Sources, rows: pd.DataFrame) -> None:
        self._booster = booster_of(part)
        self._types = self._booster.feature_types or []  # of which "c" is a category
        self._stored = stored_levels(self._booster)
        self._rows = rows
        self._position = {
            name: i for i, name in enumerate(sources) if name is not None and name in rows
        }
        self._doubtful: set[str] = set()  # columns whose codes are a guess
        self._suspects: dict[float, list[str]] = {}  # what may have meant missing, and where
        self._likely: list[float] = []  # those of the suspects that must be asked about

    @cached_property
    def _dump(self) -> XGBoostDump:
        """The trees are slow to read, and needed only where there is a doubt."""
        return XGBoostDump(self._booster)

    def categories(self, stated: Mapping[str, Any]) -> Reading:
        """Return the likeliest reading of the categories. `stated` are the file's answers."""
        reading = Reading()
        for name, i in self._position.items():
            cells = self._rows[name]
            is_category = self._types[i : i + 1] == ["c"]
            if is_category:
                reading.nominal.add(name)
            if i in self._stored and _are_intact(self._stored[i], cells):
                reading.categories[name] = self._stored[i]
            elif cells.dtype == "category":  # from the problem file, or from typed data
                reading.categories[name] = levels_in(cells)
            elif is_text(cells) or (is_category and name not in stated and self._maybe_codes(name)):
                reading.categories[name] = levels = levels_in(cells)
                if self._codes_matter(i, levels):
                    self._doubtful.add(name)
                    doubt = f"The model's file does not say which code each level of {name} had."
                    reading.questions.append(levels_question(doubt, name, levels))
        return reading

    def _codes_matter(self, column: int, levels: list[Any]) -> bool:
        """Say whether sorting a column's levels may give other codes than it had in training."""
        if not self._dump.splits_on(column) or levels == list(range(len(levels))):
            return False
        return self._stored.get(column) != garbled(levels)

    def _maybe_codes(self, name: str) -> bool:
        """Say whether a category of numbers may have been given by pandas' codes."""
        levels = levels_in(self._rows[name])
        if levels == list(range(len(levels))) or _FROM_PANDAS & set(self._types):
            return True
        if self._booster.attr(CANNOT_HOLD_LEVELS) is None:
            return False  # it would hold the levels
        return self._dump.largest_code.get(self._position[name], 0) < len(levels)

    def missing_questions(self, declared: list[float]) -> list[Question]:
        """Ask about numbers that may have meant missing. `declared` are the special codes."""
        ruled_out: set[float] = set()
        likely: set[float] = set()
        for name, i in self._position.items():
            cells = self._rows[name]
            if cells.dtype.kind not in "iuf" or not self._dump.splits_on(i):
                continue
            known = cells.dropna().to_numpy(float)
            values = np.unique(known)
            codes = {*declared, *suspected_codes(known)}
            odd = self._learned_missing(i, values) and len(known) == len(cells)
            extremes = {*values[:1], *values[-1:]} if odd else set()
            for code in set(values.tolist()) & {0.0, *codes, *extremes}:
                self._suspects.setdefault(code, []).append(name)
                if self._splits_at(i, code, values):
                    ruled_out.add(code)
                elif code in codes or (odd and _looks_like_filler(code, values)):
                    likely.add(code)
        self._suspects = {c: names for c, names in self._suspects.items() if c not in ruled_out}
        self._likely = sorted(likely - ruled_out)
        if not self._likely:
            return []
        answers = {"missing = nan": "if it was trained without that option"}
        for code in self._likely:
            answers[f"missing = {code:.15g}"] = f"if it was trained with missing={code:.15g}"
        first = self._likely[0]
        doubt = (
            "XGBoost's file does not hold the missing= that the model was trained with, and "
            f"{self._suspects[first][0]} holds {first:.15g}, which may stand for missing."
        )
        return [Question(doubt, answers)]

    def _learned_missing(self, column: int, values: NDArray[np.float64]) -> bool:
        """Without missing cells, all splits send them one way, and none lies past every value."""
        limits = np.array(list(self._dump.thresholds.get(column, ())))
        past_all = values[-1:] + np.abs(values[-1:])  # where XGBoost puts such a split
        return len(self._dump.missing_goes_left.get(column, ())) > 1 or bool(
            np.isclose(limits[:, None], past_all, atol=2e-5).any()
        )

    def _splits_at(self, column: int, code: float, values: NDArray[np.float64]) -> bool:
        """Say whether a split lies where only a model that saw `code` as a number would put it.

        That is on a value above the lowest, or halfway between two that are next to each other.
        """
        place = int(np.searchsorted(values, code))
        around = values[max(place - 1, 0) : place + 2]
        limits = [*around[1:2], *((around[1:] + around[:-1]) / 2)]
        thresholds = self._dump.thresholds.get(column, set())
        return not thresholds.isdisjoint(np.array(limits, np.float32).tolist())

    def settled(self, guess: Reading, reproduces: Callable[[Reading], bool]) -> Reading:
        """Return a reading that the trees or the lender's scores bear out, or else the `guess`."""
        if not self._doubtful and not self._suspects:
            return guess
        for reading in self._rivals(guess):
            if self._grew_the_trees(reading) or reproduces(reading):
                return replace(reading, questions=[])
        return guess

    def _rivals(self, guess: Reading) -> Iterator[Reading]:
        numbers = {name for name in self._doubtful if not is_text(self._rows[name])}
        by_value = {n: own for n, own in guess.categories.items() if n not in numbers}
        for missing in (guess.missing, *self._suspects):
            for categories in (guess.categories, by_value) if numbers else (guess.categories,):
                yield replace(guess, categories=categories, missing=missing)

    def _grew_the_trees(self, reading: Reading) -> bool:
        if len(self._position) < self._booster.num_features():
            return False
        names = self._doubtful | {self._suspects[code][0] for code in self._likely}
        rows = with_categories(self._rows[list(self._position)], reading.categories)
        columns = {self._position[name] for name in names}
        return self._dump.was_trained_on(rows, reading.missing, columns)


def _are_intact(levels: list[Any], cells: pd.Series) -> bool:
    """Levels that are not ASCII may have been garbled, and are then not those of the data."""
    return all(str(level).isascii() for level in levels) or set(levels_in(cells)) <= set(levels)


def _looks_like_filler(code: float, values: NDArray[np.float64]) -> bool:
    """Say whether a value is 0, all nines, or the only negative one of its column."""
    all_nines = set(f"{abs(code):.15g}") == {"9"}
    return bool(code == 0 or all_nines or (code < 0 and np.sum(values < 0) == 1))


def with_missing(model: Any, missing: float) -> Any:
    """Return a copy of a booster, or of its wrapper, that reads a number as missing."""
    if math.isnan(missing):
        return model
    import xgboost

    if hasattr(model, "get_booster"):
        wrapper = copy.copy(model)
    else:
        wrapper = xgboost.XGBRegressor()
        wrapper.load_model(model.save_raw())
        wrapper.get_booster().set_attr(best_iteration=None)  # a bare booster uses all its trees
    wrapper.enable_categorical = True
    wrapper.missing = missing
    return wrapper
