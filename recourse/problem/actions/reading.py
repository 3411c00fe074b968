"""Check the arguments that state actions over time, and turn them into plain values."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ...errors import ProblemError, is_number, require_count, suggest
from ...models.columns import Name
from ..arguments import Features, Spellings, find_column, listed, read_mapping
from ..features import Numeric
from ..limits import MOST_ACTIONS, MOST_AMOUNTS, MOST_CHARACTERS, MOST_HORIZON, check_limit
from ..parser import Text
from ..schema import plain
from .action import Action

AMOUNT = "x"
_DEFAULT_HORIZON = 12  # where an action may be repeated without limit
_DEFAULT_AMOUNTS = 100  # about so many lie between bounds that are given with no step

Settings = tuple[tuple[Name, Any], ...]


@dataclass(frozen=True)
class ActionSpec:
    """An `Action`, checked. A setting pairs a column with a formula, or with `(level,)`."""

    name: str
    sets: Settings
    otherwise: Settings
    amount: tuple[float, float, float] | None  # the lowest, the highest and the step
    requires: str | None
    cost: str | None
    chance: str
    months: str
    times: int | None
    text: str

    @property
    def where(self) -> str:
        """How an error names the action."""
        return f"actions[{self.name!r}]"

    @property
    def columns(self) -> list[Name]:
        """The columns that either outcome sets."""
        return list(dict.fromkeys(name for name, _ in (*self.sets, *self.otherwise)))

    def texts(self) -> Iterator[Text]:
        """Yield each formula and condition."""
        for field in ("sets", "otherwise"):
            for name, value in getattr(self, field):
                if isinstance(value, str):
                    yield Text(f"{self.where}: {field}[{name!r}]", value)
        for field in ("requires", "cost", "chance", "months"):
            if getattr(self, field) is not None:
                yield Text(f"{self.where}: {field}", getattr(self, field))

    def levels(self) -> list[Any]:
        """List the levels that the action spells out."""
        bare = [value[0] for _, value in (*self.sets, *self.otherwise) if isinstance(value, tuple)]
        return bare + [level for text in self.texts() for level in text.texts]

    def columns_read(self, known: Spellings, *, features: Features) -> Iterator[Name]:
        """Yield the columns that its formulas read."""
        for text in self.texts():
            for name in text.names:
                is_amount = name == AMOUNT and self.amount is not None
                if is_amount and name in known:
                    raise text.error(
                        "is ambiguous: x is the amount and a column. Rename the column"
                    )
                if name == AMOUNT and name not in known and not is_amount:
                    raise text.error("reads x, but the action has no amount")
                if not is_amount and name not in features:  # a OneHot's name is no column
                    yield _column_or_state(f"{text.field} ({text.source})", name, known)


def _column_or_state(field: str, name: Any, known: Spellings) -> Name:
    try:
        return find_column(field, name, known)
    except ProblemError as error:
        mend = f"If the model does not see it, declare it: state={{{name!r}: 0}}."
        raise ProblemError(f"{error} {mend}") from None


def read_state(given: Any) -> dict[str, float]:
    """Return the default of each number that the model does not see."""
    if given is not None and not isinstance(given, Mapping):
        raise ProblemError("state must map a name to its first value, as in {'savings': 0}.")
    for name, value in (given or {}).items():
        if not (isinstance(name, str) and name.strip()):
            raise ProblemError(f"state: a name must be text, not {name!r}.")
        if not (is_number(value) or isinstance(value, bool)):
            raise ProblemError(f"state[{name!r}] must be a number, not {value!r}.")
    return {name: float(value) for name, value in (given or {}).items()}


def with_state(data: pd.DataFrame, state: Mapping[Any, float]) -> pd.DataFrame:
    """Return rows in which each state is a column of numbers, with its default in any gap."""
    if not state:
        return data
    data = data.copy(deep=False)
    for name, default in state.items():
        try:
            data[name] = data[name].astype(float).fillna(default) if name in data else default
        except TypeError, ValueError:
            raise ProblemError(f"state[{name!r}]: the data's column must hold numbers.") from None
    return data


def read_actions(
    given: Any, data: pd.DataFrame, known: Spellings, *, features: Features
) -> tuple[ActionSpec, ...]:
    if given is None:
        return ()
    if not isinstance(given, Mapping):
        raise ProblemError(f"actions must map names to Actions, not be a {type(given).__name__}.")
    if given:
        check_limit("actions", len(given) + len(features), "actions and features", MOST_ACTIONS)
    for name in given:
        if not (isinstance(name, str) and name.strip()):
            raise ProblemError(f"actions: a name must be text, not {name!r}.")
        if name in map(str, features):
            raise ProblemError(f"actions[{name!r}] has the name of a feature. Rename the action.")
    return tuple(
        _read_action(name, stated, data, known, features) for name, stated in given.items()
    )


def _read_action(
    name: str, stated: Any, data: pd.DataFrame, known: Spellings, features: Features
) -> ActionSpec:
    where = f"actions[{name!r}]"
    if not isinstance(stated, Action):
        raise ProblemError(f"{where} must be an Action, not {stated!r}.")

    def settings(field: str) -> Settings:
        given = getattr(stated, field)
        for column in given if isinstance(given, Mapping) else ():
            _column_or_state(f"{where}: {field}", column, known)
        values = read_mapping(f"{where}: {field}", given, known, to="its new value")
        return tuple(
            (column, _setting(f"{where}: {field}[{column!r}]", value, data[column], features))
            for column, value in values.items()
        )

    times = stated.times
    action = ActionSpec(
        name=name,
        sets=settings("sets"),
        otherwise=settings("otherwise"),
        amount=None if stated.amount is None else _amount(f"{where}: amount", stated.amount),
        requires=stated.requires,
        cost=None if stated.cost is None else _figure(f"{where}: cost", stated.cost),
        chance=_figure(f"{where}: chance", stated.chance, most=1.0),
        months=_figure(f"{where}: months", stated.months),
        times=None if times is None else require_count(f"{where}: times", times, 1, ProblemError),
        text=_text(name, stated),
    )
    if not action.sets:
        raise ProblemError(f"{where}: sets is empty. Name at least one column that it changes.")
    if stated.chance == 0:
        raise ProblemError(f"{where}: chance is 0, so it never works. Take the action out.")
    if action.otherwise and stated.chance == 1:
        raise ProblemError(f"{where} has an otherwise, but cannot fail. Give its chance.")
    names = {name for text in action.texts() for name in text.names}
    if action.amount is not None and AMOUNT not in names:
        raise ProblemError(f"{where} has an amount, but none of its formulas reads x.")
    return action


def _setting(where: str, value: Any, cells: pd.Series, features: Features) -> str | tuple[Any]:
    """Return a column's new value as a formula, or as a level in a tuple."""
    value = plain(value)
    holds_numbers = cells.dtype.kind in "iufb" or pd.api.types.infer_dtype(cells) in (
        "integer", "floating", "mixed-integer-float",
    )  # fmt: skip
    if holds_numbers:
        if not (isinstance(value, str | bool) or is_number(value)):
            raise ProblemError(f"{where} must be a formula or a number, not {value!r}.")
        return value if isinstance(value, str) else repr(float(value))
    levels = cells.cat.categories if cells.dtype == "category" else cells.dropna().unique()
    declared = listed(where, getattr(features.get(cells.name), "levels", None))
    for level in map(plain, [*levels, *declared]):
        if isinstance(value, str | int | float) and value in (level, str(level)):
            return (level,)
    if isinstance(value, str) and re.match(r"""\s*(["']|where\s*\()""", value):
        return value
    raise ProblemError(f"{where}: {value!r} is not one of its levels. {suggest(value, levels)}")


def _figure(where: str, value: Any, *, most: float = math.inf) -> str:
    if isinstance(value, str):
        return value
    if not (is_number(value) and 0 <= value <= most):
        allowed = ", 0 or more" if most == math.inf else f" from 0 to {most:g}"
        raise ProblemError(f"{where} must be a formula or a number{allowed}, not {value!r}.")
    return repr(float(value))


def _amount(where: str, stated: Any) -> tuple[float, float, float]:
    if not isinstance(stated, Numeric) or replace(stated, bounds=None, step=None) != Numeric():
        raise ProblemError(
            f"{where} must be a Numeric with only bounds and a step, such as "
            f"Numeric(bounds=(100, 5000), step=100), not {stated!r}."
        )
    ends = listed(f"{where}: bounds", stated.bounds)
    if len(ends) != 2 or not all(map(is_number, ends)) or ends[0] > ends[1]:
        raise ProblemError(f"{where} needs bounds (low, high), not {stated.bounds!r}.")
    low, high = map(float, ends)
    step = stated.step
    if step is None and (low % 1 or high % 1 or high - low == 1):  # from 0 to 1 is a share
        step = 10.0 ** math.floor(math.log10((high - low or abs(low)) / _DEFAULT_AMOUNTS))
    elif step is None:
        step = 1.0
    if not (is_number(step) and step > 0):
        raise ProblemError(f"{where}: step must be a number above 0, not {step!r}.")
    if max(abs(low), abs(high)) / step > MOST_AMOUNTS:
        raise ProblemError(f"{where}: its bounds lie more than {MOST_AMOUNTS:,} steps from 0.")
    return low, high, float(step)


def _text(name: str, stated: Action) -> str:
    where = f"actions[{name!r}]: text"
    if stated.text is None:
        return name[0].upper() + name[1:] + ("" if stated.amount is None else ": {x}")
    if not (isinstance(stated.text, str) and stated.text.strip()):
        raise ProblemError(f"{where} must be some words, not {stated.text!r}.")
    check_limit(where, len(stated.text), "characters", MOST_CHARACTERS)
    blanks = set(re.findall(r"\{[^{}]*\}", stated.text))
    if stated.amount is not None and "{x}" not in blanks:
        raise ProblemError(f"{where} must say how much. Write {{x}} where the amount goes.")
    if unknown := sorted(blanks - ({"{x}"} if stated.amount else set())):
        raise ProblemError(
            f"{where} holds {unknown[0]}. Only {{x}} is filled in, in an action with an amount."
        )
    return stated.text


def check_settable(
    actions: Collection[ActionSpec], *, protected: Collection[Name], derived: Collection[Name]
) -> None:
    for action in actions:
        for name in action.columns:
            if name in protected:
                raise ProblemError(
                    f"{action.where} sets {name!r}, which is protected. If it only follows, as age "
                    "follows waiting, set a state and link the two in effects."
                )
            if name in derived:
                raise ProblemError(
                    f"{action.where} sets {name!r}, which is derived. Set what it is derived from."
                )


def read_horizon(given: Any, actions: Collection[ActionSpec], *, n_features: int) -> int | None:
    """By default there is time to use up every action that has a limit."""
    if given is not None:
        horizon = require_count("horizon", given, error=ProblemError)
        check_limit("horizon", horizon, "steps", MOST_HORIZON)
        return horizon
    if not actions:
        return None
    limited = n_features + sum(action.times or 0 for action in actions)
    repeats = any(action.times is None for action in actions)
    return min(max(limited, _DEFAULT_HORIZON * repeats), MOST_HORIZON)


def read_failure_cost(given: Any) -> float | None:
    if given is not None and not (is_number(given) and given > 0):
        raise ProblemError(f"failure_cost must be a number above 0, not {given!r}.")
    return None if given is None else float(given)


def check_given(actions: Collection[ActionSpec], features: Features, **over_time: Any) -> None:
    """Refuse a problem in which nothing can be done, and arguments that need actions."""
    if not (features or actions):
        raise ProblemError("features is empty. Name a column that may change, or give actions.")
    for field, given in over_time.items():
        if not actions and given not in (None, {}):
            raise ProblemError(f"{field} is for actions over time. Give actions, or leave it out.")
