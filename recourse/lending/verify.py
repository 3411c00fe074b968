"""Recheck records of decisions against a problem and its model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import FileError, SettingError
from ..plans.check import Proposals, lawful
from ..plans.export import Entry, from_plain, plain_value
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from .origin import Origin, digest
from .records import FORMAT

Complaints = list[list[str]]  # for each record
_HOLDS = {  # by status, whether a record has a score, and plans
    "already_met": (True, False), "optimal": (True, True), "found": (True, True),
    "impossible": (True, False), "not_found": (True, False), "invalid": (False, False),
}  # fmt: skip


def verify(
    problem: Problem, records: Iterable[Any], model_sha256: str | None = None
) -> pd.DataFrame:
    """Return a line for each record: its `id`, whether it is `ok`, and its `faults`.

    A record is ok if it is unaltered, names this model and problem, and the model again gives its
    score and decision, and approves each of its plans within the problem's limits.
    """
    if not isinstance(problem, Problem):
        raise SettingError(f"verify takes a Problem first, not {type(problem).__name__}.")
    records = list(records)
    faults = [[] if _intact(record) else ["It is damaged or was altered."] for record in records]
    whole = [i for i, own in enumerate(faults) if not own]
    kept, own = [records[i] for i in whole], [faults[i] for i in whole]
    try:
        _check_origins(problem, kept, own, model_sha256)
        _check_decisions(problem, kept, own)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise FileError(f"A record does not have the form of format {FORMAT}: {error!r}.") from None
    ids = [record.get("id") if isinstance(record, Mapping) else None for record in records]
    columns = {"ok": [not own for own in faults], "faults": [" ".join(own) for own in faults]}
    return pd.DataFrame({"id": pd.Series(ids, dtype=object), **columns}).astype({"ok": bool})


def _intact(record: Any) -> bool:
    if not isinstance(record, Mapping):
        return False
    if isinstance(number := record.get("format"), int) and number > FORMAT:
        raise FileError(
            f"A record has format {number}; this version reads {FORMAT}. Upgrade recourse."
        )
    return bool(
        record.get("checksum") == digest({k: v for k, v in record.items() if k != "checksum"})
    )


def _close(problem: Problem, first: Any, second: Any) -> bool:
    return bool(np.all(np.abs(np.subtract(first, second)) <= problem.judge.tolerance))


def _check_origins(
    problem: Problem, records: list[Entry], faults: Complaints, model_sha256: str | None
) -> None:
    origin = Origin(problem, model_sha256)
    for record, own in zip(records, faults, strict=True):
        own += origin.faults(record)


def _check_decisions(problem: Problem, records: list[Entry], faults: Complaints) -> None:
    query, _ = make_query(problem, from_plain(problem.schema, [r["applicant"] for r in records]))
    verdict, place = query.own_verdict(), {p: i for i, p in enumerate(query.position.tolist())}
    plans = []
    for position, (record, own) in enumerate(zip(records, faults, strict=True)):
        row = place.get(position)
        if (record["score"] is not None, bool(record["plans"])) != _HOLDS.get(record["status"]):
            own.append("Its status does not fit its score and plans.")
        if record["score"] is None:  # nothing was decided
            continue
        if row is None or np.isnan(verdict.score[row]):
            own.append("The applicant can no longer be scored.")
            continue
        if not _close(problem, record["score"], verdict.score[row]):
            own.append(f"The score is now {verdict.score[row]:.6g}, not {record['score']:.6g}.")
        if verdict.met[row] != (record["status"] == "already_met"):
            own.append(f"The applicant is now {'approved' if verdict.met[row] else 'denied'}.")
        plans += [(row, number, plan, own) for number, plan in enumerate(record["plans"], 1)]
    if plans:
        _check_plans(query, plans)


def _check_plans(query: Query, plans: list[tuple[int, int, Entry, list[str]]]) -> None:
    row = np.array([plan[0] for plan in plans])
    values = np.array([_values(query, own, plan) for own, _, plan, _ in plans])
    readable = ~np.isnan(values).any(axis=1)
    values[~readable] = query.start[row[~readable]]
    allowed = lawful(query, Proposals(row, values))
    verdict, costs = query.verdict(row, query.apply(row, values)[0]), query.cost(row, values)
    for i, (_, number, plan, own) in enumerate(plans):
        if not allowed[i]:
            own.append(f"Plan {number} breaks a limit.")
        elif not verdict.cleared[i]:
            own.append(f"Plan {number} is not approved.")
        elif not (
            _close(query.problem, plan["score"], verdict.score[i])
            and np.isclose(plan["cost"], costs[i])
        ):
            own.append(f"Plan {number} now has another score or cost.")


def _values(query: Query, row: int, plan: Entry) -> Array:
    """Return the features' values after a plan, with NaN if the problem has no such step."""
    problem, values = query.problem, query.start[row].copy()
    space = problem.space
    for step in plan["steps"]:
        if step["feature"] not in space.names:
            return values * np.nan
        i, after = space.names.index(step["feature"]), step["after"]
        if step["before"] != plain_value(space.label(i, values[i])):
            values[i] = np.nan
        elif not space.numeric[i]:
            levels = list(map(plain_value, space.features[i].levels))
            values[i] = levels.index(after) if after in levels else np.nan
        elif isinstance(after, str):
            values[i] = np.nan
        elif i in problem.links.pushed:  # `after` includes an effect's part
            values[i] = space.nearest(i, np.array(values[i] + step["own_change"]))
        else:
            values[i] = (
                np.float32(after) if problem.schema.columns[space.column[i]].single else after
            )
    return values
