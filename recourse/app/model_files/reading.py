"""How a model was given its training data, and the questions that its file leaves open."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ..tables.names import to_levels


@dataclass(frozen=True)
class Question:
    """What a model's file leaves open, and the problem file must say.

    Attributes:
        doubt: What is not known, in a sentence or two.
        answers: Each line that the problem file may get, and when that line is the right one.
    """

    doubt: str
    answers: dict[str, str]

    def __str__(self) -> str:
        lines = [f"  {line}  # {when}" for line, when in self.answers.items()]
        which = "one of these lines" if len(lines) > 1 else "this line"
        return "\n".join([f"{self.doubt} Put {which} above the first [table]:", *lines])


def levels_question(doubt: str, name: str, levels: list[Any]) -> Question:
    """Ask which code each level of a column had in training. Numbers may be their own codes."""
    key = f"categories.{toml_key(name)}"
    answers = {f"{key} = {toml_value(levels)}": "its levels, in the order of their codes from 0"}
    if not any(isinstance(level, str) for level in levels):
        answers[f'{key} = "values"'] = "if the model was given the numbers themselves"
    return Question(doubt, answers)


def toml_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, dict):
        pairs = (f"{toml_key(name)} = {toml_value(own)}" for name, own in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, float) and value % 1 == 0 and abs(value) < 1e15:
        value = int(value)
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


@dataclass
class Reading:
    """Which columns a booster got as codes, and what stood for missing.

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
