"""The [actions] and [state] of a problem file, as the library's own kinds."""

import math
from typing import Any

from ..errors import ProblemError
from ..problem.actions.action import Action
from ..problem.features import Numeric
from .feature_tables import check_table, ends_of

_UNLIMITED = ("unlimited", "no limit", "any", "none", "inf", "infinite", "infinity")
_STRAYS = ("horizon", "failure_cost", "max_changes", "change_cost")


def actions_of(given: dict[str, dict[str, Any]]) -> dict[str, Action]:
    """Read what TOML spells otherwise than Python. `Problem` checks the rest."""
    return {name: _action(f"actions[{name!r}]", table) for name, table in given.items()}


def state_of(given: dict[str, Any]) -> dict[str, Any]:
    """A setting that is written below [state] would silently become a state."""
    for name in _STRAYS:
        if name in given:
            raise ProblemError(f"state: {name} is a setting. It belongs above the first [table].")
    return given


def _action(where: str, table: dict[str, Any]) -> Action:
    check_table(where, table, Action)
    table = dict(table)
    if "amount" in table:
        table["amount"] = _amount(f"{where}: amount", table["amount"])
    if "times" in table:
        table["times"] = _times(f"{where}: times", table["times"])
    return Action(**table)


def _amount(where: str, table: Any) -> Numeric:
    if not (isinstance(table, dict) and "bounds" in table and set(table) <= {"bounds", "step"}):
        raise ProblemError(
            f"{where} takes only bounds and a step, as in "
            "amount = { bounds = [100, 5000], step = 100 }."
        )
    return Numeric(bounds=ends_of(table["bounds"]), step=table.get("step"))


def _times(where: str, given: Any) -> int | None:
    if given == math.inf or str(given).strip().lower() in _UNLIMITED:
        return None
    if type(given) is not int or given < 1:
        raise ProblemError(
            f'{where} must be a whole number, 1 or more, or "unlimited", not {given!r}.'
        )
    return given
