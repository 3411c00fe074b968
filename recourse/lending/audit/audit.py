"""`audit`: who is approved, who has recourse and at what cost, and checks for model validation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Ints
from ...errors import DataError, SettingError, require_count, suggest
from ...evaluation.metrics import gate_for
from ...plans.method import Method, check_helper
from ...problem.arguments import listed
from ...problem.narrowing import by_row
from ...problem.problem import Problem
from ...problem.profile import COMMON
from ...problem.query import Query, make_query
from ...problem.schema import Faults, as_frame
from ...solvers.auto import Auto
from . import groups
from .disclosure import limits_in_words
from .fairness import fairness, favourable
from .influence import influence
from .model_views import model_views
from .report import Audit
from .validation import PlanEnds, drift, fidelity, optimality


def audit(
    problem: Problem,
    rows: Any,
    *,
    by: Any = None,
    method: Method | None = None,
    outcomes: Any = None,
    good: Any = None,
    second_model: Any = None,
    small: int = 30,
    proofs: int = 200,
    seed: int = 0,
    faults: Faults | None = None,
) -> Audit:
    """Compare groups of people: who is approved, who has a plan, and what it costs them.

    Args:
        problem: The model, the target and what may change.
        rows: Applicants, approved and denied alike.
        by: Columns to group by, each in turn; or by name, a value for each row. By default,
            the protected columns.
        method: What finds the plans; `Auto()` by default.
        outcomes: A column, or a value for each row, that says how each case turned out.
        good: The good outcome, if the target's label does not say.
        second_model: Another model, such as a retrained one, on which to try the plans.
        small: A group with fewer rows, or fewer denied rows, is flagged.
        proofs: For how many rows to prove the optimum.
        seed: The seed of the intervals and tests that compare the groups.
        faults: By position, rows known to be invalid and why.

    Returns:
        An `Audit`, which holds the tables and writes them as a page.

    Example:
        >>> audit = rc.audit(problem, data, by="housing", proofs=5)
        >>> audit.statuses.to_dict()
        {'optimal': 180, 'already_met': 108}
    """
    if not isinstance(problem, Problem):
        raise SettingError(f"audit takes a Problem first, not {type(problem).__name__}.")
    check_helper("method", method)
    small = require_count("small", small, 0)
    proofs = require_count("proofs", proofs, 0)
    frame, _ = as_frame(rows, "rows", problem.spec.data_columns)
    columns = _groupings(frame, problem.spec.protected if by is None else by)
    query, faults = _scored(problem, frame, faults or {})
    members = {str(n): groups.grouped(n, c.iloc[query.position]) for n, c in columns.items()}
    verdict = query.own_verdict()
    rates = None
    parity = None
    if outcomes is not None:
        known = _column(frame, "outcomes", outcomes).iloc[query.position]
        rates, parity = fairness(members, verdict.met, favourable(known, good, problem.target))
    second = None if second_model is None else gate_for(query, second_model, "second_model")
    method = (method or Auto()).fitted_to(problem)
    summary, plans = _solved(method, query)
    settled, all_plans = _settled(method, query, summary, plans)
    values = groups.measures(settled)
    if second is not None:
        values["survival"] = np.full(len(query), np.nan)
        where = frame, query.position[all_plans.row]
        values["survival"][all_plans.row] = second.verdict(all_plans.matrix, *where).met
    everyone = {"(all)": pd.Categorical(["all"] * len(query))}
    table, gaps = groups.compare(everyone | members, values, small, require_count("seed", seed, 0))
    statuses = pd.concat([summary["status"], pd.Series(["invalid"] * len(faults))]).value_counts()
    in_data = [name for name in columns if name in problem.spec.data_columns]
    return Audit(
        groups=table,
        gaps=gaps,
        influence=influence(query, dict.fromkeys([*problem.spec.protected, *in_data])),
        rates=rates,
        parity=parity,
        statuses=statuses.rename_axis("status"),
        fidelity=fidelity(query, plans),
        optimality=optimality(query.select(verdict.denied), summary[verdict.denied], proofs),
        drift=drift(query, verdict.score),
        views=model_views(query),
        limits=limits_in_words(problem),
        target=str(problem.target),
        method=method.name,
        small=small,
    )


def _groupings(frame: pd.DataFrame, by: Any) -> dict[Any, pd.Series]:
    if isinstance(by, pd.Series | np.ndarray):
        by = {getattr(by, "name", None) or "group": by}
    if not (by := by if isinstance(by, Mapping) else {name: name for name in listed("by", by)}):
        raise SettingError("by is empty, and the problem has no protected column. Name a column.")
    return {name: _column(frame, "by", given) for name, given in by.items()}


def _column(frame: pd.DataFrame, field: str, given: Any) -> pd.Series:
    if np.ndim(given) > 0:
        return by_row(field, given, frame.index)
    if given not in frame.columns:
        raise SettingError(f"{field}: the rows have no column {given!r}. {suggest(given, frame)}")
    return frame[given]


def _scored(problem: Problem, frame: pd.DataFrame, faults: Faults) -> tuple[Query, Faults]:
    query, found = make_query(problem, frame)
    unscored = query.position[np.isnan(query.own_verdict().score)].tolist()
    faults = dict.fromkeys(unscored, "The model gives it no score.") | found | faults
    if len(faults) == len(frame):
        raise DataError(f"No row can be scored. {next(iter(faults.values()), 'There are none.')}")
    if (count := len(frame) - len(faults)) < COMMON:
        raise DataError(
            f"An audit needs {COMMON} rows that can be scored, so that it shows no single person, "
            f"and there {'is' if count == 1 else 'are'} {count}. Audit all applicants together."
        )
    return query.select(~np.isin(query.position, list(faults))), faults


def _solved(method: Method, query: Query) -> tuple[pd.DataFrame, PlanEnds]:
    """Return a line for each applicant of the query, and the plans."""
    plans = method.answer(query)
    return plans.summary.iloc[query.position].reset_index(drop=True), PlanEnds.of(plans)


def _settled(
    method: Method, query: Query, summary: pd.DataFrame, plans: PlanEnds
) -> tuple[pd.DataFrame, PlanEnds]:
    """Let a solver find or rule out a plan for those whom the method left without one."""
    left: Ints = np.flatnonzero(summary["status"] == "not_found")
    if isinstance(method, Auto) or not len(left):
        return summary, plans
    lines, more = _solved(Auto().fit(query.problem), query.select(left))
    more.row = left[more.row]
    settled = pd.concat([summary.drop(index=left), lines.set_axis(left)]).sort_index()
    return settled, PlanEnds.join([plans, more])
