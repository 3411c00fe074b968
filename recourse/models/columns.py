"""How one raw column is held in a matrix of floats."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

type Name = Hashable


@dataclass(frozen=True)
class Column:
    """A column of the training data. Missing cells are NaN in the matrix.

    A number is held as itself, and a level as its position in `levels` (one past the end if
    unseen). An opaque column, such as an ID or a date, is never encoded: the model gets its cells
    straight from the applicant's row, and its one level only fills synthetic rows.
    """

    name: Name
    dtype: str
    kind: Literal["number", "level", "opaque"]
    levels: tuple[Any, ...] = ()
    ordered: bool = False
    blank_is_none: bool = False  # encoders tell None from NaN
    rare: tuple[Any, ...] = ()  # levels or categories that so few people hold that none is shown
    hidden: bool = False  # whether those are placeholders, as in a saved agent
    default: float | None = None  # a state's value, where a row does not give one

    @cached_property
    def codes(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @property
    def shown(self) -> list[Any]:
        """The levels that may be named in a message or a file."""
        rare = set(self.rare)
        return [level for level in self.levels if level not in rare]

    @property
    def single(self) -> bool:
        return self.dtype.lower() == "float32"

    @property
    def whole(self) -> bool:
        return self.dtype.lower().startswith(("int", "uint", "bool"))
