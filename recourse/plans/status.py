"""Each input row's status, message and lower bound."""

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints
from ..problem.profile import blank
from ..problem.query import Query
from ..problem.schema import Faults
from ..problem.scoring import Verdict
from ..problem.unchecked import is_certain
from .check import PROVED, Checked, Findings
from .paths import Prospects

# The cases that a row may be, each with its status and the start of its message.
_INVALID, _NOT_FOUND, _RULED_OUT, _STUCK, _NOT_WORTH_IT, _FOUND, _OPTIMAL, _MET = range(8)
_WORDS = np.array(
    [
        ("invalid", ""),
        ("not_found", "The search found no plan. One may still exist."),
        ("impossible", "No plan exists within the stated limits."),
        ("impossible", "Nothing can change for this row within the stated limits."),
        (
            "impossible",
            "No plan within the horizon is expected to cost less than giving up. "
            "A longer horizon or a higher failure_cost may allow one.",
        ),
        ("found", ""),
        ("optimal", ""),
        ("already_met", "The target is already met."),
    ],
    object,
)


def statuses(
    query: Query, faults: Faults, before: Verdict, best: Checked, findings: Findings
) -> tuple[NDArray[np.object_], NDArray[np.object_], Floats]:
    """Return the status, the message and the lower bound of each input row.

    `best` holds the cheapest checked plan of each applicant who has one.
    """
    position = query.position
    case = np.where((query.low > query.high).all(axis=1), _STUCK, _NOT_FOUND)
    case[best.row] = _FOUND
    lower_bound = np.full(len(query.source), np.nan)
    if findings.lower_bound is not None:
        bound = findings.lower_bound.copy()
        case[np.isinf(bound) & (case == _NOT_FOUND)] = _RULED_OUT
        claimed = bound[best.row]
        claimed[claimed > best.cost + PROVED] = np.nan  # the plan refutes the claim
        proved = claimed >= best.cost - PROVED
        case[best.row[proved]] = _OPTIMAL
        bound[best.row] = np.where(proved, best.cost, claimed)
        lower_bound[position] = np.where(np.isfinite(bound) & before.denied, bound, np.nan)
    case[before.met] = _MET

    status, message = _in_words(query, faults, before, case, notes=findings.notes)
    return status, message, lower_bound


def statuses_over_time(
    query: Query, faults: Faults, *, before: Verdict, prospects: Prospects, planned: Ints
) -> tuple[NDArray[np.object_], NDArray[np.object_], Floats]:
    """Do the same for a problem with actions, where the bound is on the expected cost.

    `planned` lists the applicants who have a path to approval.
    """
    problem = query.problem
    bound = prospects.lower_bound
    case = np.where(bound >= problem.failure_cost, _NOT_WORTH_IT, _NOT_FOUND)
    case[planned] = np.where(prospects.proved[planned], _OPTIMAL, _FOUND)
    case[before.met] = _MET
    lower_bound = np.full(len(query.source), np.nan)
    lower_bound[query.position] = bound
    status, message = _in_words(query, faults, before, case, notes={})
    return status, message, lower_bound


def _in_words(
    query: Query, faults: Faults, before: Verdict, case: Ints, *, notes: dict[int, str]
) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    position = query.position
    input_case = np.full(len(query.source), _INVALID)
    input_case[position] = case
    status, message = _WORDS.take(input_case, axis=0).T
    for row, note in notes.items():
        if note and case[row] in (_RULED_OUT, _STUCK):
            message[position[row]] += f" {note}"
    for row, texts in _remarks(query, accepted=before.met).items():
        message[position[row]] = " ".join([message[position[row]], *texts]).lstrip()
    for row, fault in (faults | _unscored(query, before)).items():
        status[row] = "invalid"
        message[row] = fault
    return status, message


def _unscored(query: Query, before: Verdict) -> Faults:
    faults = {}
    for row in np.isnan(before.score).nonzero()[0].tolist():
        inputs = zip(query.problem.schema.inputs, query.origin[row], strict=False)
        missing = "".join(f" {column.name} is missing." for column, x in inputs if np.isnan(x))
        faults[int(query.position[row])] = f"The model gives this row no score.{missing}"
    return faults


def _remarks(query: Query, accepted: Bools) -> dict[int, list[str]]:
    """Return sentences about odd cells and about rules that are in doubt, by applicant."""
    problem = query.problem
    formulas = problem.formulas
    found = problem.screen.remarks(query.source, query.position, query.origin)
    violations = formulas.violations(query.origin, query.origin)
    for k, (text, _, read) in enumerate(formulas.rules):
        for row in np.flatnonzero(accepted & (violations[k] > 0)).tolist():
            found.setdefault(row, []).append(f"This row breaks the rule {text}.")
        blanks = [blank(query.origin[:, j], problem.spec.profiles[j].special) for j in read]
        for row in np.flatnonzero(np.any(blanks, axis=0) & (violations[k] == 0)).tolist():
            if doubt := _doubt(query, k, row, accepted=bool(accepted[row])):
                found.setdefault(row, []).append(doubt)
    return found


def _doubt(query: Query, k: int, row: int, *, accepted: bool) -> str | None:
    """Say why rule `k` cannot be checked, for an applicant who lacks a cell that it reads."""
    formulas = query.problem.formulas
    text, rule, read = formulas.rules[k]
    cells = query.origin[row]
    unknown = formulas.unknown(k, cells) & set(read)
    with np.errstate(all="ignore"):
        if accepted and is_certain(rule, set(unknown)).violation(cells[None])[0] == 0:
            return None
    causes = " and ".join(
        f"{query.problem.schema.columns[j].name} is "
        + ("missing" if np.isnan(cells[j]) else "a special code")
        for j in sorted(unknown)
    )
    doubt = f"The rule {text} cannot be checked, since {causes}."
    return doubt if accepted else f"{doubt} No plan moves towards breaking it."
