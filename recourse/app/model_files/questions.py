"""What a model's file leaves open, and the problem file must say."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Question:
    """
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
    if isinstance(value, float) and value % 1 == 0 and abs(value) < 1e15:
        value = int(value)
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)
