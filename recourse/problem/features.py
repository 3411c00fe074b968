"""How users say what may change. `Problem` checks these, so that an error can name the column."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from ..models.columns import Name

Direction = Literal["any", "up", "down"]


@dataclass(frozen=True)
class Numeric:
    """An amount that may change. A change costs `weight * abs(change) / scale`.

    The bounds, step and scale are inferred from the data if they are left out.

    Args:
        direction: Whether the amount may go "up", "down" or in "any" direction.
        bounds: The lowest and the highest new value. An end that is None is inferred.
        step: A new value is a multiple of this.
        max_change: How far the value may move: an amount, or a share of the applicant's own
            value such as "10%".
        scale: The size of a change that costs `weight`.
        weight: How hard this feature is to change, compared with the others.
        special: Codes such as -9 that are states and not amounts. They are left as they are.

    Example:
        >>> income = rc.Numeric(direction="up", step=1, max_change=10)
        >>> limited = rc.Problem(model, data, target=target, features={"income": income})
        >>> rc.explain(limited, denied).summary["status"].tolist()  # Bob would need 15 more
        ['optimal', 'impossible']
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
    """A category whose levels have an order, such as education.

    Args:
        levels: All the levels, lowest first.
        direction: Whether the level may go "up", "down" or in "any" direction.
        weight: The cost of each level moved.
        special: Levels outside the order, such as "unknown". They are left as they are.

    Example:
        >>> housing = rc.Ordinal(["rent", "own"], direction="up")
        >>> easier = rc.Target(at_least=40)
        >>> moving = rc.Problem(model, data, target=easier, features={"housing": housing})
        >>> rc.explain(moving, denied).steps["after"].tolist()
        ['own']
    """

    levels: Sequence[Any]
    direction: Direction = "any"
    weight: float = 1.0
    special: Collection[Any] | None = None


@dataclass(frozen=True)
class Categorical:
    """A category whose levels have no order.

    Args:
        levels: What a value may become. By default, that is any level of the data.
        transitions: For each level, those that it may become. A level that is left out stays.
        weight: The cost of a change.
        special: Levels such as "unknown", which are left as they are and never advised.

    Example:
        >>> housing = rc.Categorical(transitions={"rent": ["own"]}, weight=2)
        >>> easier = rc.Target(at_least=40)
        >>> moving = rc.Problem(model, data, target=easier, features={"housing": housing})
        >>> rc.explain(moving, denied).steps["after"].tolist()
        ['own']
    """

    levels: Collection[Any] | None = None
    transitions: Mapping[Any, Collection[Any]] | None = None
    weight: float = 1.0
    special: Collection[Any] | None = None


@dataclass(frozen=True)
class OneHot:
    """A category that is already encoded as columns of 0 and 1, which change together.

    Args:
        columns: The columns, whose names are the category's levels.
        dropped: The name of the level of rows that are 0 in every column. It is "other" by
            default, if the data has such rows.
        levels, transitions, weight: As for `Categorical`.

    Example:
        >>> encoded = pd.get_dummies(data, dtype=int)
        >>> housing = rc.OneHot(["housing_rent", "housing_own"])
        >>> def points(rows):
        ...     return rows["income"] + 30 * rows["housing_own"]
        >>> moving = rc.Problem(points, encoded, target=target, features={"housing": housing})
        >>> rc.explain(moving, encoded.head(1)).steps["after"].tolist()
        ['housing_own']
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
        >>> valid = {"income": rc.Valid(low=0, high=100)}
        >>> checked = rc.Problem(model, data, target=target, features=features, valid=valid)
        >>> rc.explain(checked, denied.assign(income=[35, 110])).summary["status"].tolist()
        ['optimal', 'invalid']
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
        Each unit of debt that is paid off takes one unit of savings. Bob pays off 3, and has 2.

        >>> effects = {"debt": {"savings": rc.Effect(1, at_limit="stop")}}
        >>> savers = data.assign(savings=np.arange(len(data)) % 31)
        >>> paying = rc.Problem(model, savers, target=target, features=features, effects=effects)
        >>> bob = denied.loc[["Bob"]].assign(savings=2)
        >>> rc.explain(paying, bob).counterfactuals["savings"].tolist()
        [0]
    """

    rate: float
    _: KW_ONLY
    at_limit: Literal["block", "stop"] = "block"


FeatureSpec = Numeric | Ordinal | Categorical | OneHot
