"""The [features], [effects] and [valid] of a problem file, as the library's own kinds."""

from collections.abc import Collection
from dataclasses import MISSING, fields
from typing import Any

import pandas as pd

from ..errors import ProblemError, suggest
from ..problem.features import Categorical, Effect, FeatureSpec, Numeric, OneHot, Ordinal, Valid
from .problem_keys import check_keys
from .tables.names import key

UNDECIDED = "?"
_KINDS: dict[str, Any] = {
    "numeric": Numeric, "ordinal": Ordinal, "categorical": Categorical, "onehot": OneHot,
}  # fmt: skip


def features_of(given: Any, data: pd.DataFrame, encoded: Collection[str]) -> Any:
    """`encoded` are the columns that the model is known to read as categories."""
    if not given:
        raise ProblemError(
            "nothing may change yet. Add a [features.NAME] table, with its direction, for each "
            "column that an applicant can change, or an [actions.NAME] table for each action."
        )
    if not isinstance(given, dict):
        return given
    return {name: _feature(name, table, data, encoded) for name, table in given.items()}


def effects_of(given: Any) -> Any:
    """Read each rate that is written as a table. `Problem` checks the rest."""
    if not isinstance(given, dict):
        return given
    effects = {}
    for source, moved in given.items():
        effects[source] = dict(moved) if isinstance(moved, dict) else moved
        for target, rate in moved.items() if isinstance(moved, dict) else ():
            if isinstance(rate, dict):
                check_table(f"effects.{source}.{target}", rate, Effect)
                effects[source][target] = Effect(**rate)
    return effects


def valid_of(given: dict[str, dict[str, Any]]) -> dict[str, Valid]:
    for name, table in given.items():
        check_table(f"valid.{name}", table, Valid)
    return {name: Valid(**table) for name, table in given.items()}


def _feature(
    name: str, table: Any, data: pd.DataFrame, encoded: Collection[str]
) -> FeatureSpec | None:
    where = f"features.{name}"
    if not isinstance(table, dict):
        raise ProblemError(f"{where} must be a table, such as [{where}].")
    if not table or (name not in data and "columns" not in table):
        return None  # the problem infers it, or says that there is no such column
    table = dict(table)
    if table.get("direction") == UNDECIDED:
        raise ProblemError(f'{where}: say which way it may go: direction = "up", "down" or "any".')
    kind = str(table.pop("kind", None) or _inferred(table, data.get(name), name in encoded)).lower()
    if kind not in _KINDS:
        raise ProblemError(f"{where}: there is no kind {kind!r}. {suggest(kind, _KINDS)}")
    if kind == "ordinal" and name in data and getattr(data[name].dtype, "ordered", False):
        table.setdefault("levels", data[name].cat.categories.tolist())
    check_table(f"{where} ({kind})", table, _KINDS[kind])
    if "bounds" in table:
        table["bounds"] = ends_of(table["bounds"])
    if isinstance(moves := table.get("transitions"), dict) and name in data:
        levels = {
            key(level): level
            for level in data[name].dropna().unique().tolist()
            if not isinstance(level, str)
        }
        table["transitions"] = {
            levels.get(key(old), old): new for old, new in moves.items()
        }  # keys are text
    return _KINDS[kind](**table)


def ends_of(bounds: Any) -> Any:
    """Bounds may be a table, since a TOML list cannot leave an end out."""
    if isinstance(bounds, dict) and set(bounds) <= {"low", "high"}:
        return bounds.get("low"), bounds.get("high")
    return bounds


def _inferred(table: dict[str, Any], cells: Any, encoded: bool) -> str:
    if "columns" in table:
        return "onehot"
    if table.keys() & {"bounds", "step", "max_change", "scale"}:
        return "numeric"
    amounts = cells.dtype.kind in "iuf" and not table.keys() & {"levels", "transitions"}
    if "direction" in table or getattr(cells.dtype, "ordered", False):
        return "numeric" if amounts and not encoded else "ordinal"
    return "numeric" if amounts and not encoded else "categorical"


def check_table(where: str, table: dict[str, Any], kind: Any) -> None:
    """Check that a table has the keys of the dataclass `kind`."""
    try:
        check_keys(table, [field.name for field in fields(kind)])
    except ValueError as error:
        raise ProblemError(f"{where}: {error}") from None
    for field in fields(kind):
        if field.default is MISSING and field.name not in table:
            raise ProblemError(
                f"{where} needs {field.name}" + ", lowest first." * (kind is Ordinal)
            )
