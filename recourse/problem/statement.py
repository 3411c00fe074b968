"""Check the names in a problem's arguments against the data, and against each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

from ..errors import ProblemError, is_number, suggest
from ..models.columns import Name
from .features import Effect, OneHot, Spec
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
    stopping: list[Name]  # the columns that effects move only as far as their limits
    valid: dict[Name, Any]
    independent: list[Name]
    used: list[Name]  # the columns that features, rules, formulas and effects read or set

    def levels_named(self, column: Name) -> list[Any]:
        """List the values of a column that the user's own arguments spell out."""
        spec = self.features.get(column)
        named = listed("levels", getattr(spec, "levels", None))
        named += listed("levels", getattr(self.valid.get(column), "levels", None))
        transitions = getattr(spec, "transitions", None)
        if isinstance(transitions, Mapping):
            for old, new in transitions.items():
                named += [old, *listed("transitions", new)]
        for text in (*self.rules, *self.derived.values()):
            named += [atom for atom in Text("rules", text).atoms.values() if isinstance(atom, str)]
        return named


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
    columns: Iterable[Name],
    *,
    features: Any,
    rules: Any,
    derived: Any,
    effects: Any,
    protected: Any,
    valid: Any,
    independent: Any,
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
    rule_texts = [reader.use_text("rules", rule, specs) for rule in listed("rules", rules)]
    formulas = {
        reader.use("derived", name): reader.use_text(f"derived[{name!r}]", formula, specs)
        for name, formula in _mapping("derived", derived, "a column to its formula").items()
    }
    rates, stopping = _effects(reader, effects)
    stated = {
        reader.find("valid", name): values
        for name, values in _mapping("valid", valid, "a column to a Valid").items()
    }
    statement = Statement(
        features=specs,
        columns_of=columns_of,
        rules=rule_texts,
        derived=formulas,
        effects=rates,
        protected=[reader.find("protected", name) for name in listed("protected", protected)],
        stopping=stopping,
        valid=stated,
        independent=[reader.find("independent", n) for n in listed("independent", independent)],
        used=list(reader.used),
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


def _effects(reader: _Reader, given: Any) -> tuple[list[tuple[Name, Name, float]], list[Name]]:
    """Return each effect's source, target and rate, and the targets that stop at their limits."""
    effects = []
    at_limit: dict[Name, str] = {}
    for source, moved in _mapping("effects", given, "a column to what it moves").items():
        for target, stated in _mapping(f"effects[{source!r}]", moved, "a column to a rate").items():
            where = f"effects[{source!r}][{target!r}]"
            effect = stated if isinstance(stated, Effect) else Effect(stated)
            if not is_number(effect.rate):
                raise ProblemError(f"{where} must be a number, not {effect.rate!r}.")
            if effect.at_limit not in ("block", "stop"):
                raise ProblemError(
                    f"{where}: at_limit must be 'block' or 'stop', not {effect.at_limit!r}."
                )
            source_name = reader.use("effects", source)
            target_name = reader.use(f"effects[{source!r}]", target)
            if at_limit.setdefault(target_name, effect.at_limit) != effect.at_limit:
                raise ProblemError(f"{where}: all effects on a column need the same at_limit.")
            effects.append((source_name, target_name, float(effect.rate)))
    return effects, [name for name, mode in at_limit.items() if mode == "stop"]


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
