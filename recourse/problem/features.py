"""How users say what may change. `Problem` checks these, so that an error can name the column."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from ..models.columns import Name

Direction = Literal["any", "up", "down"]


@dataclass(frozen=True)
class Numeric:
    """An amount. A change costs `weight * abs(change) / scale`.

    A new value is a multiple of `step` inside `bounds`, at most `max_change` from the old one.
    That is an amount, or a share of the applicant's own value such as "10%".
    What is left out is inferred from the data, and so is an end of `bounds` that is None.
    `special` lists codes such as -9 that are states, not amounts.
    """

    direction: Direction = "any"
    bounds: tuple[float | None, float | None] | None = None
    step: float | None = None
    max_change: float | str | None = None
    scale: float | None = None
    weight: float = 1.0
    special: Collection[float] | None = None


@dataclass(frozen=True)
class Ordinal:
    """Ordered levels, lowest first. A change costs `weight` for each level moved.

    `special` lists levels outside the order, such as "unknown", which are left as they are.
    """

    levels: Sequence[Any]
    direction: Direction = "any"
    weight: float = 1.0
    special: Collection[Any] | None = None


@dataclass(frozen=True)
class Categorical:
    """Levels without an order. A change costs `weight`.

    `levels` limits what a value may become. `transitions` maps a level to those it may become;
    a level that it leaves out stays as it is.
    """

    levels: Collection[Any] | None = None
    transitions: Mapping[Any, Collection[Any]] | None = None
    weight: float = 1.0
    special: Collection[Any] | None = None


@dataclass(frozen=True)
class OneHot:
    """A category that is already encoded as 0/1 `columns`, which name its levels.

    `dropped` names the level of rows that are 0 in every column. It defaults to "other" if the
    data has such rows. The rest is as in `Categorical`.
    """

    columns: Sequence[Name]
    _: KW_ONLY
    dropped: str | None = None
    levels: Collection[Any] | None = None
    transitions: Mapping[Any, Collection[Any]] | None = None
    weight: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Valid:
    """The values that an applicant's cell may hold. A row with another is `invalid`.

    What is left out is inferred from the data; `problem.describe()` shows the result.

    Args:
        low: The least valid number, or `-math.inf` for no limit.
        high: The greatest valid number, or `math.inf` for no limit.
        levels: The only valid values, in place of `low` and `high`.
        new_levels: Whether a level that the data lacks is valid.
        missing: Whether a blank cell is valid.

    Example:
        >>> valid = {"age": Valid(low=18, high=110), "income": Valid(missing=True)}
    """

    low: float | None = None
    high: float | None = None
    levels: Collection[Any] | None = None
    new_levels: bool | None = None
    missing: bool | None = None


@dataclass(frozen=True)
class Effect:
    """How much each unit or level of one column moves another, and what happens at its limit.

    A plain number in `effects` stands for `Effect(number)`.

    Args:
        rate: The change in the moved column for each unit or level.
        at_limit: With "block", a plan that would take the moved column past a limit is not
            allowed. With "stop", the column stops at the limit and the plan goes on.

    Example:
        >>> effects = {"debt": {"savings": Effect(1, at_limit="stop")}}
    """

    rate: float
    _: KW_ONLY
    at_limit: Literal["block", "stop"] = "block"


Spec = Numeric | Ordinal | Categorical | OneHot
