"""Check a problem's arguments, and spell each name as the data does."""

import math
from collections.abc import Collection, Iterable, Mapping, Sized
from typing import Any

import pandas as pd

from ..errors import DataError, ProblemError, is_number, suggest
from ..models.columns import Column, Name
from .features import Effect, FeatureSpec, Numeric, OneHot, Ordinal, Valid
from .limits import MOST_COLUMNS, MOST_ENTRIES, check_limit
from .schema import plain
from .target import Target

CHANGE_COST = 0.1  # by default

Spellings = Mapping[str, Name]
Features = Mapping[Name, FeatureSpec | None]  # None if the kind is to be inferred
Effects = tuple[tuple[Name, Name, float], ...]  # source, target and rate


def listed(field: str, given: Any) -> list[Any]:
    """Take a collection, or a single value as a collection of one."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        raise ProblemError(f"{field} must be a list, not a mapping.")
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [plain(given)]
    items = sorted(given, key=str) if isinstance(given, set | frozenset) else given
    return [plain(item) for item in items]


def spellings(names: Iterable[Name]) -> dict[str, Name]:
    """Map each way to write a name to it. Column 3 of an array is 3, "3" or "x3"."""
    names = list(names)
    return {f"x{n}": n for n in names if isinstance(n, int)} | {str(n): n for n in names}


def find_column(field: str, name: Any, known: Spellings) -> Name:
    if str(name) not in known:
        hint = suggest(name, dict.fromkeys(known.values()))
        raise ProblemError(f"{field}: the data has no column {name!r}. {hint}")
    return known[str(name)]


def read_names(field: str, given: Any, known: Spellings) -> tuple[Name, ...]:
    return tuple(find_column(field, name, known) for name in listed(field, given))


def read_mapping(field: str, given: Any, known: Spellings, *, to: str) -> dict[Name, Any]:
    """Read a mapping from columns. `to` says, for an error, what it should map them to."""
    if given is not None and not isinstance(given, Mapping):
        raise ProblemError(f"{field} must map a column to {to}, not be a {type(given).__name__}.")
    return {find_column(field, name, known): value for name, value in (given or {}).items()}


def read_features(given: Any, known: Spellings) -> tuple[Features, dict[Name, tuple[Name, ...]]]:
    """Return what the user says of each feature, and each feature's columns."""
    if not isinstance(given, Mapping):
        given = dict.fromkeys(listed("features", given))
    features = {}
    columns_of = {}
    for name, stated in given.items():
        where = f"features[{name!r}]"
        if not isinstance(stated, FeatureSpec | None):
            raise ProblemError(
                f"{where} must be Numeric(), Ordinal(...), Categorical() or OneHot(...), "
                f"not {stated!r}."
            )
        if isinstance(stated, OneHot):
            columns = read_names(where, stated.columns, known)
            if not columns or (str(name) in known and columns != (name,)):
                raise ProblemError(f"{where}: a OneHot needs columns, and a name of its own.")
        else:
            name = find_column("features", name, known)
            columns = (name,)
        features[name] = stated
        columns_of[name] = columns
    return features, columns_of


def read_effects(given: Any, known: Spellings) -> tuple[Effects, tuple[Name, ...]]:
    """Return the effects, and the targets that stop at their limits."""
    effects = []
    at_limit: dict[Name, str] = {}
    for source, moved in read_mapping("effects", given, known, to="what it moves").items():
        field = f"effects[{source!r}]"
        for target, stated in read_mapping(field, moved, known, to="a rate").items():
            where = f"{field}[{target!r}]"
            effect = stated if isinstance(stated, Effect) else Effect(stated)
            if not is_number(effect.rate):
                raise ProblemError(f"{where} must be a number, not {effect.rate!r}.")
            if effect.at_limit not in ("block", "stop"):
                raise ProblemError(
                    f"{where}: at_limit must be 'block' or 'stop', not {effect.at_limit!r}."
                )
            if at_limit.setdefault(target, effect.at_limit) != effect.at_limit:
                raise ProblemError(f"{where}: all effects on a column need the same at_limit.")
            effects.append((source, target, float(effect.rate)))
    return tuple(effects), tuple(name for name, mode in at_limit.items() if mode == "stop")


def check_sizes(data: pd.DataFrame, **collections: Any) -> None:
    if data.empty:
        raise DataError("data is empty. Pass the rows that the model was trained on.")
    check_limit("data", data.shape[1], "columns", MOST_COLUMNS)
    for field, given in collections.items():
        if isinstance(given, Sized) and not isinstance(given, str):
            check_limit(field, len(given), "entries", MOST_ENTRIES)


def check_settings(*, target: Any, change_cost: Any, cost: Any, outliers: Any) -> None:
    if not isinstance(target, Target):
        raise ProblemError(f"target must be a Target, such as Target({target!r}).")
    if not (is_number(change_cost) and change_cost >= 0):
        raise ProblemError(f"change_cost must be a number, 0 or more, not {change_cost!r}.")
    if callable(cost):
        if change_cost not in (0, CHANGE_COST):
            raise ProblemError(
                "A cost function gives the whole cost. Leave change_cost out, and add it there."
            )
    elif not isinstance(cost, str) or cost not in ("scale", "squared", "percentile"):
        raise ProblemError(
            "cost must be 'scale', 'squared', 'percentile' or a function of the rows before and "
            f"after, not {cost!r}."
        )
    if outliers is not None and not (is_number(outliers) and 0 <= outliers < 1):
        raise ProblemError(
            f"outliers must be a share from 0 up to 1, such as 0.05, not {outliers!r}."
        )


def check_roles(
    changing: list[Name],
    *,
    protected: Collection[Name],
    derived: Collection[Name],
    effects: Effects,
) -> None:
    """Refuse a column with two roles that exclude each other. `changing` are the features'."""
    seen = set()
    for name in changing:
        if name in seen:
            raise ProblemError(f"features lists the column {name!r} twice. Keep one.")
        seen.add(name)
        if name in protected or name in derived:
            role = "protected" if name in protected else "derived"
            raise ProblemError(
                f"{name!r} is {role}, so no plan may ask to change it. Take it out of features."
            )
    for name in (name for effect in effects for name in effect[:2]):
        if name in derived:
            raise ProblemError(f"effects: {name!r} is derived, and effects come before derived.")


def check_linked(
    columns: Iterable[Column],
    *,
    features: Features,
    derived: Iterable[Name],
    causes: Iterable[Name],
    effects: Effects,
) -> None:
    """Refuse an effect or a formula on a column that holds no amounts."""
    numbers = {column.name for column in columns if column.kind == "number"}
    linked = [("effects", a) for a, _, _ in effects if not isinstance(features.get(a), Ordinal)]
    linked += [("effects", b) for _, b, _ in effects]
    linked += [("derived", name) for name in derived]
    linked += [("causes", name) for name in causes]
    for field, name in linked:
        if name not in numbers or not isinstance(features.get(name), Numeric | None):
            other = "a parent may have levels"
            if field != "causes":
                other = "an effect's source may be Ordinal"
            raise ProblemError(f"{field}: {name!r} must hold amounts. Only {other}.")


def check_valid(valid: Mapping[Name, Any], columns: Iterable[Column]) -> None:
    by_name = {column.name: column for column in columns}
    for name, stated in valid.items():
        if name not in by_name:
            raise ProblemError(f"valid: neither the model nor the problem reads {name!r}.")
        _check_valid_values(f"valid[{name!r}]", by_name[name], stated)


def _check_valid_values(where: str, column: Column, stated: Any) -> None:
    if not isinstance(stated, Valid):
        raise ProblemError(
            f"{where} must be a Valid, such as Valid(low=0, high=120) or Valid(levels=[...]), "
            f"not {stated!r}."
        )
    ends = [end for end in (stated.low, stated.high) if end is not None]
    for end in ends:
        if not (is_number(end) or end in (-math.inf, math.inf)):
            raise ProblemError(f"{where}: low and high must be numbers, not {end!r}.")
    if ends and column.kind != "number":
        raise ProblemError(f"{where}: the column holds no numbers. Give levels.")
    if ends and stated.levels is not None:
        raise ProblemError(f"{where}: give levels, or low and high, but not both.")
    if len(ends) == 2 and ends[0] > ends[1]:
        raise ProblemError(f"{where}: low ({ends[0]:g}) is above high ({ends[1]:g}).")
    for name in ("missing", "new_levels"):
        if not isinstance(getattr(stated, name), bool | None):
            raise ProblemError(f"{where}: {name} must be True or False.")
    check_numbers(where, column, listed(f"{where}: levels", stated.levels))


def check_numbers(where: str, column: Column, levels: list[Any]) -> None:
    for level in levels if column.kind == "number" else []:
        if not (is_number(level) or isinstance(level, bool)):
            raise ProblemError(
                f"{where}: the column holds numbers, so {level!r} is no level of it."
            )
