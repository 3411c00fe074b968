"""Columns that the user names, as positions among the model's."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from ..errors import SettingError, suggest
from ..problem.problem import Problem


def input_names(problem: Problem) -> list[Any]:
    return [column.name for column in problem.schema.inputs]


def position(problem: Problem, field: str, name: Any) -> int:
    if not isinstance(name, Hashable):
        raise SettingError(f"{field} takes the name of a column, not a {type(name).__name__}.")
    if name not in (names := input_names(problem)):
        raise SettingError(f"{field}: the model takes no column {name!r}. {suggest(name, names)}")
    return names.index(name)
