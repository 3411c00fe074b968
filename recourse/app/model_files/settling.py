"""Give the boosters in a model their data as they had it in training."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ...errors import FileError, ProblemError, suggest
from ...models.model import containers, library
from .lightgbm_reading import infer_lightgbm_reading
from .parts import readers
from .probing import answers_or_none
from .reading import Reading, with_categories
from .xgboost_dump import booster_of
from .xgboost_reading import XGBoostReader, with_missing


@dataclass
class Hints:
    """What the problem file knows of how a booster was trained.

    Attributes:
        categories: Its `categories` key.
        missing: Its `missing` key.
        special: The special codes that it declares.
        missing_is_lost: Whether the model's file is of a kind that does not keep `missing=`.
        reproduces: Whether a model gives the lender's own scores on rows that are typed for it.
    """

    categories: Mapping[str, Any] = field(default_factory=dict)
    missing: float | None = None
    special: list[float] = field(default_factory=list)
    missing_is_lost: bool = False
    reproduces: Callable[[Any, pd.DataFrame], bool] = lambda model, rows: False


def has_booster(model: Any, inputs: list[str]) -> bool:
    return any(library(part) in ("lightgbm", "xgboost") for part, _ in readers(model, inputs))


def check_hints(model: Any, inputs: list[str], hints: Hints) -> None:
    """Refuse answers that this model has no use for."""
    if hints.missing is not None and library(model) != "xgboost":
        raise ProblemError("missing is only for a model that XGBoost saved. Remove it.")
    if hints.categories and not has_booster(model, inputs):
        raise ProblemError("categories is only for XGBoost and LightGBM. Remove it.")
    for name in hints.categories:
        if name not in inputs:
            raise ProblemError(
                f"categories: the model takes no column {name!r}. {suggest(name, inputs)}"
            )


def settle_boosters(model: Any, rows: pd.DataFrame, hints: Hints) -> tuple[Any, Reading]:
    """Return the model to call, and how to type its rows. `rows` has just the model's columns."""
    whole = Reading()
    if library(model) not in ("lightgbm", "xgboost") and _makes_its_categories(model, rows):
        return model, whole
    for part, sources in readers(model, list(rows)):
        if library(part) == "lightgbm":
            reading = infer_lightgbm_reading(part, sources, rows, hints.categories)
        elif library(part) != "xgboost":
            continue
        elif part is model:
            reading = _read_lone_xgboost(model, rows, hints)
        else:
            reader = XGBoostReader(part, sources, rows)
            reading = reader.settled(
                reader.categories(hints.categories),
                lambda own: hints.reproduces(model, with_categories(rows, own.categories)),
            )
        whole.categories |= reading.categories
        whole.nominal |= reading.nominal
        whole.missing = reading.missing
        whole.questions += [own for own in reading.questions if own not in whole.questions]
    if whole.categories and containers(model, "pandas") == ["numpy"]:
        raise FileError(
            f"The model was trained on an array, with codes for {', '.join(whole.categories)}. "
            "Give the data with those codes, or the model in the booster's own kind of file."
        )
    return with_missing(model, whole.missing), whole


def _makes_its_categories(model: Any, rows: pd.DataFrame) -> bool:
    """Say whether a function in a pipeline takes the columns as they are, and casts them itself."""
    has_function = any(getattr(part, "func", None) for part, _ in readers(model, list(rows)))
    if not has_function or not has_booster(model, list(rows)):
        return False
    texts = rows.select_dtypes(exclude=["number", "bool", "category"])
    return not texts.empty and answers_or_none(model, rows.dropna().head(200)) is not None


def _read_lone_xgboost(model: Any, rows: pd.DataFrame, hints: Hints) -> Reading:
    reader = XGBoostReader(model, list(rows), rows)
    guess = reader.categories(hints.categories)
    is_bare = not hasattr(model, "get_booster")
    booster = booster_of(model)
    if guess.categories and booster.feature_names is None:
        booster.feature_names = list(rows)  # without names it would be given an array of levels
    if hints.missing is not None:
        guess.missing = hints.missing
    elif is_bare or hints.missing_is_lost:
        guess.questions += reader.missing_questions(hints.special)
    else:
        guess.missing = math.nan if model.missing is None else model.missing

    def reproduces(reading: Reading) -> bool:
        typed = with_categories(rows, reading.categories)
        return hints.reproduces(with_missing(model, reading.missing), typed)

    return reader.settled(guess, reproduces)
