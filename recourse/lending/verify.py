"""Recheck records of decisions against a problem and its model."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import FileError, SettingError
from ..plans.check import Proposals, feasible
from ..plans.export import Entry, from_plain, plain_value
from ..problem.narrowing import call_limits
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from ..problem.released import as_released
from ..problem.scoring import Verdict
from .ranges.search import Ranges
from .records import FORMAT, Origin, digest
from .replay import replay
from .row_limits import RowLimits

Complaints = list[list[str]]  # for each record
_HOLDS = {  # by status, whether a record has a score, and plans
    "already_met": (True, False), "optimal": (True, True), "found": (True, True),
    "impossible": (True, False), "not_found": (True, False), "invalid": (False, False),
}  # fmt: skip


class _Recorded(NamedTuple):
    """A plan, as its record has it."""

    row: int  # in the query
    number: int
    plan: Entry
    faults: list[str]  # of its record


def verify(
    problem: Problem, records: Iterable[Any], model_sha256: str | None = None
) -> pd.DataFrame:
    """Check records of decisions again, against a problem and its model.

    A record is ok if it is unaltered, names this model and problem, and the model again gives its
    score and decision. Each plan must be approved within the problem's limits and the record's own
    `freeze` and `bounds`, and so must all amounts in its ranges. A plan with actions is taken
    again through all its branches, which also checks its chance and its actions' words.

    Args:
        problem: The problem under which the decisions were made.
        records: What `Decisions.records` returned.
        model_sha256: The hash of the model's file, if it has one.

    Returns:
        A table with a line for each record: its `id`, whether it is `ok`, and its `faults`.

    Example:
        >>> records = rc.Desk(agent).decide(denied).records()
        >>> records[1]["score"] = 55.0
        >>> rc.verify(problem, records)["ok"].tolist()
        [True, False]
    """
    if not isinstance(problem, Problem):
        raise SettingError(f"verify takes a Problem first, not {type(problem).__name__}.")
    records = list(records)
    faults = [[] if _intact(record) else ["It is damaged or was altered."] for record in records]
    whole = [i for i, own in enumerate(faults) if not own]
    try:
        for number in sorted({records[i]["format"] for i in whole}):
            kept = [records[i] for i in whole if records[i]["format"] == number]
            own = [faults[i] for i in whole if records[i]["format"] == number]
            # A record is held to the limits under which it was made.
            as_decided = problem.variant(as_released(problem)) if number == 1 else problem
            _check_origins(as_decided, kept, own, model_sha256)
            _check_decisions(as_decided, kept, own)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise FileError(f"A record does not have the form of its format: {error!r}.") from None
    ids = [record.get("id") if isinstance(record, Mapping) else None for record in records]
    columns = {"ok": [not own for own in faults], "faults": [" ".join(own) for own in faults]}
    return pd.DataFrame({"id": pd.Series(ids, dtype=object), **columns}).astype({"ok": bool})


def _intact(record: Any) -> bool:
    if not isinstance(record, Mapping):
        return False
    if isinstance(number := record.get("format"), int) and number > FORMAT:
        raise FileError(
            f"A record has format {number}; this version reads up to {FORMAT}. Upgrade recourse."
        )
    return bool(
        record.get("checksum") == digest({k: v for k, v in record.items() if k != "checksum"})
    )


def _close(problem: Problem, first: Any, second: Any) -> bool:
    return bool(np.all(np.abs(np.subtract(first, second)) <= problem.gate.tolerance))


def _check_origins(
    problem: Problem, records: list[Entry], faults: Complaints, model_sha256: str | None
) -> None:
    origin = Origin(problem, model_sha256, fresh=True)
    for record, own in zip(records, faults, strict=True):
        own += origin.faults(record)


def _query(problem: Problem, records: list[Entry], faults: Complaints) -> Query:
    """Put the applicants to the problem again, each under the limits of their own call."""
    limited = list(records)
    if not _limits_fit(problem, records):
        for position, record in enumerate(records):
            if not _limits_fit(problem, [record]):
                faults[position].append("Its freeze or bounds do not fit the problem.")
                limited[position] = {}
    # Bounds may leave some rows of a call no room, but not all. A spare row keeps that so.
    limits = RowLimits.of_records([*limited, {}])
    rows = _rows(problem, [*records, records[0]])
    query, _ = make_query(problem, rows, limits.freeze, limits.bounds)
    return query.select(query.position < len(records))


def _rows(problem: Problem, records: list[Entry]) -> pd.DataFrame:
    """Rebuild the applicants. A cost function may also read their other columns and labels."""
    applicants = [record["applicant"] for record in records]
    rows = from_plain(problem.schema, applicants)
    if problem.cost_function is None:
        return rows
    for name in problem.spec.data_columns:
        if name not in rows:
            rows[name] = [applicant.get(str(name)) for applicant in applicants]
    return rows.set_axis([record["id"] for record in records])


def _limits_fit(problem: Problem, records: list[Entry]) -> bool:
    limits = RowLimits.of_records([*records, {}])
    try:
        call_limits(problem, pd.RangeIndex(len(records) + 1), limits.freeze, limits.bounds)
    except SettingError:
        return False
    return True


def _check_decisions(problem: Problem, records: list[Entry], faults: Complaints) -> None:
    query = _query(problem, records, faults)
    row_of = {position: row for row, position in enumerate(query.position.tolist())}
    plans = [
        _Recorded(row=row, number=number, plan=plan, faults=faults[position])
        for position, row in row_of.items()
        if records[position]["score"] is not None
        for number, plan in enumerate(records[position]["plans"], 1)
    ]
    if problem.over_time:
        verdict = query.own_verdict()
        _check_applicants(query, verdict, records, faults)
        _replay_plans(query, [own for own in plans if not np.isnan(verdict.score[own.row])])
        return
    planned = _proposals(query, plans)
    final_rows, _ = query.apply(planned.row, planned.values)
    # One call scores the applicants and then their plans.
    rows = np.concatenate([np.arange(len(query)), planned.row])
    verdict = query.verdict(rows, np.vstack([query.origin, final_rows]))
    _check_applicants(query, verdict, records, faults)
    kept = np.flatnonzero(~np.isnan(verdict.score[planned.row]))
    if len(kept):
        plans = [plans[i] for i in kept]
        _check_plans(query, plans, planned[kept], final_rows[kept], verdict[len(query) + kept])


def _check_applicants(
    query: Query, verdict: Verdict, records: list[Entry], faults: Complaints
) -> None:
    """Check each record's score and status. `verdict` starts with the query's applicants."""
    problem = query.problem
    row_of = {position: row for row, position in enumerate(query.position.tolist())}
    for position, (record, own) in enumerate(zip(records, faults, strict=True)):
        row = row_of.get(position)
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


def _replay_plans(query: Query, plans: list[_Recorded]) -> None:
    """Check the plans of a problem with actions."""
    for recorded in plans:
        if "branches" not in recorded.plan:
            recorded.faults.append(f"Plan {recorded.number} was not made with actions.")
    plans = [recorded for recorded in plans if "branches" in recorded.plan]
    applicants = query.select(np.array([recorded.row for recorded in plans], np.int64))
    found = replay(applicants, [recorded.plan for recorded in plans])
    for recorded, fault in zip(plans, found, strict=True):
        if fault is not None:
            recorded.faults.append(f"Plan {recorded.number} {fault}.")


def _proposals(query: Query, plans: list[_Recorded]) -> Proposals:
    """A plan that cannot be read changes nothing, which no limit allows."""
    row = np.array([recorded.row for recorded in plans], np.int64)
    values = query.start[row]
    for i, recorded in enumerate(plans):
        read = _values(query, recorded.row, recorded.plan)
        if not np.isnan(read).any():
            values[i] = read
    return Proposals(row, values)


def _check_plans(
    query: Query, plans: list[_Recorded], planned: Proposals, matrix: Floats, verdict: Verdict
) -> None:
    """`matrix` holds the rows that the plans lead to, and `verdict` the model's word on those."""
    problem = query.problem
    row = planned.row
    values = planned.values
    allowed = feasible(query, planned)
    costs = query.cost(row, values)
    ends = values.copy()
    for i, (_, number, plan, faults) in enumerate(plans):
        if not allowed[i]:
            faults.append(f"Plan {number} breaks a limit.")
        elif not verdict.cleared[i]:
            faults.append(f"Plan {number} is not approved.")
        elif not (
            _close(problem, plan["score"], verdict.score[i]) and np.isclose(plan["cost"], costs[i])
        ):
            faults.append(f"Plan {number} now has another score or cost.")
        elif not _ends_as_stated(problem, plan, matrix[i]):
            faults.append(f"Plan {number} does not lead to the amounts that it states.")
        else:
            ends[i] = _far_ends(problem, plan, values[i])
    ranged = np.flatnonzero((ends != values).any(axis=1))
    holds = np.isnan(ends[ranged]).sum(axis=1) == 0
    if holds.any():
        tried = ranged[holds]
        holds[holds] = Ranges(problem).hold(query, row[tried], values[tried], ends[tried])
    for i in ranged[~holds]:
        plans[i].faults.append(f"A range of plan {plans[i].number} does not hold.")


def _ends_as_stated(problem: Problem, plan: Entry, final_row: Floats) -> bool:
    """Check the steps whose `after` includes an effect's part."""
    space = problem.space
    stated = {step["feature"]: step["after"] for step in plan["steps"]}
    return all(
        np.isclose(stated[space.names[i]], final_row[space.column[i]], rtol=1e-6, atol=0)
        for i in problem.formulas.pushed
        if space.names[i] in stated
    )


def _far_ends(problem: Problem, plan: Entry, values: Floats) -> Floats:
    """Return `values` with the far end of each range; NaN if it does not start at its step."""
    ends = values.copy()
    for step in plan["steps"]:
        if "range" not in step:
            continue
        i = problem.space.names.index(step["feature"])
        low, high = step["range"]
        if not problem.space.numeric[i] or step["after"] not in (low, high):
            ends[i] = np.nan
        elif step["after"] == low:
            ends[i] = np.inf if high is None else high
        else:
            ends[i] = -np.inf if low is None else low
    return ends


def _values(query: Query, row: int, plan: Entry) -> Floats:
    """Return the features' values after a plan, with NaN if the problem has no such step."""
    problem = query.problem
    values: Floats = query.start[row].copy()
    space = problem.space
    for step in plan["steps"]:
        if step["feature"] not in space.names:
            return values * np.nan
        i = space.names.index(step["feature"])
        after = step["after"]
        if step["before"] != plain_value(space.label(i, values[i])):
            values[i] = np.nan
        elif not space.numeric[i]:
            levels = list(map(plain_value, space.features[i].levels))
            values[i] = levels.index(after) if after in levels else np.nan
        elif isinstance(after, str):
            values[i] = np.nan
        elif i in problem.formulas.pushed:  # `after` includes an effect's part
            values[i] = space.nearest(i, np.array(values[i] + step["own_change"]))
        else:
            values[i] = (
                np.float32(after) if problem.schema.columns[space.column[i]].single else after
            )
    return values
