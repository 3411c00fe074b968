"""Check the names in a problem's arguments against the data, and against each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

from ..errors import ProblemError, is_number, suggest
from ..models.columns import Name
from .features import OneHot, Spec
from .limits import MOST_ENTRIES, check_limit
from .parser import Text
from .resolve import listed


def spellings(names: Iterable[Name]) -> dict[str, Name]:
    """Map each way to write a name to it. Column 3 of an array is 3, "3" or "x3"."""
    names = list(names)
    return {f"x{n}": n for n in names if isinstance(n, int)} | {str(n): n for n in names}


@dataclass
class Statement:
    """The user's arguments, with every name known and spelled as in the data."""

    features: dict[Name, Spec | None]
    columns_of: dict[Name, list[Name]]
    rules: list[str]
    derived: dict[Name, str]
    effects: list[tuple[Name, Name, float]]
    protected: list[Name]
    used: list[Name]  # the columns that features, rules, formulas and effects read or set


class _Reader:
    def __init__(self, columns: Iterable[Name]) -> None:
        self.columns = list(columns)
        self.known = spellings(self.columns)
        self.used: dict[Name, None] = {}

    def find(self, field: str, name: Any) -> Name:
        if str(name) not in self.known:
            hint = suggest(name, self.columns)
            raise ProblemError(f"{field}: the data has no column {name!r}. {hint}")
        return self.known[str(name)]

    def use(self, field: str, name: Any) -> Name:
        self.used[found := self.find(field, name)] = None
        return found

    def use_text(self, field: str, source: Any, others: Iterable[Name] = ()) -> str:
        for name in Text(field, source).names:
            if name not in others:
                self.use(f"{field} ({source})", name)
        return str(source)


def read_statement(
    columns: Iterable[Name], features: Any, rules: Any, derived: Any, effects: Any, protected: Any
) -> Statement:
    for field, given in {
        "features": features,
        "rules": rules,
        "derived": derived,
        "effects": effects,
    }.items():
        if isinstance(given, Sized) and not isinstance(given, str):
            check_limit(field, len(given), "entries", MOST_ENTRIES)
    reader = _Reader(columns)
    specs, columns_of = _features(reader, features)
    statement = Statement(
        specs,
        columns_of,
        [reader.use_text("rules", rule, specs) for rule in listed("rules", rules)],
        {
            reader.use("derived", name): reader.use_text(f"derived[{name!r}]", formula)
            for name, formula in _mapping("derived", derived, "a column to its formula").items()
        },
        _effects(reader, effects),
        [reader.find("protected", name) for name in listed("protected", protected)],
        list(reader.used),
    )
    _check_roles(statement)
    return statement


def _mapping(field: str, given: Any, meaning: str) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise ProblemError(f"{field} must map {meaning}, not be a {type(given).__name__}.")
    return given or {}


def _features(
    reader: _Reader, given: Any
) -> tuple[dict[Name, Spec | None], dict[Name, list[Name]]]:
    if not isinstance(given, Mapping):
        given = dict.fromkeys(listed("features", given))
    if not given:
        raise ProblemError("features is empty. Name at least one column that may change.")
    specs, columns_of = {}, {}
    for name, spec in given.items():
        where = f"features[{name!r}]"
        if spec is not None and not isinstance(spec, Spec):
            raise ProblemError(
                f"{where} must be Numeric(), Ordinal(...), Categorical() or OneHot(...), "
                f"not {spec!r}."
            )
        if isinstance(spec, OneHot):
            columns = [reader.use(where, column) for column in listed(where, spec.columns)]
            if not columns or (str(name) in reader.known and columns != [name]):
                raise ProblemError(f"{where}: a OneHot needs columns, and a name of its own.")
        else:
            columns = [name := reader.use("features", name)]
        specs[name], columns_of[name] = spec, columns
    return specs, columns_of


def _effects(reader: _Reader, given: Any) -> list[tuple[Name, Name, float]]:
    effects = []
    for source, moved in _mapping("effects", given, "a column to what it moves").items():
        where = f"effects[{source!r}]"
        for target, rate in _mapping(where, moved, "a column to a number").items():
            if not is_number(rate):
                raise ProblemError(f"{where}[{target!r}] must be a number, not {rate!r}.")
            effects.append((reader.use("effects", source), reader.use(where, target), float(rate)))
    return effects


def _check_roles(statement: Statement) -> None:
    owner: dict[Name, Name] = {}
    for feature, columns in statement.columns_of.items():
        for column in columns:
            if column in owner:
                raise ProblemError(f"features lists the column {column!r} twice. Keep one.")
            owner[column] = feature
    for role, names in (("protected", statement.protected), ("derived", statement.derived)):
        for name in names:
            if name in owner:
                raise ProblemError(
                    f"{name!r} is {role}, so no plan may ask to change it. Take it out of features."
                )
    for name in (name for effect in statement.effects for name in effect[:2]):
        if name in statement.derived:
            raise ProblemError(f"effects: {name!r} is derived, and effects come before derived.")
