"""Each input row's status, message and lower bound."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..problem.query import Query
from ..problem.schema import Faults
from ..problem.scoring import Verdict
from .check import Checked
from .findings import PROVED, Claims
from .remarks import remarks


def statuses(
    query: Query, faults: Faults, before: Verdict, best: Checked, claims: Claims
) -> tuple[Array, Array, Array]:
    """`best` holds the cheapest checked plan of each applicant who has one."""
    count, at = len(query.source), query.position
    status, message = np.full(count, "invalid", object), np.full(count, "", object)
    bound = claims.bound.copy()
    bound[best.row[bound[best.row] > best.cost + PROVED]] = np.nan  # the plan refutes the claim
    proved = best[bound[best.row] >= best.cost - PROVED]
    bound[proved.row] = proved.cost
    stuck = (query.low > query.high).all(axis=1)
    for name, rows, text in (
        ("not_found", slice(None), "The search found no plan. One may still exist."),
        ("impossible", np.isinf(bound), "No plan exists within the stated limits."),
        ("impossible", stuck, "Nothing can change for this row within the stated limits."),
        ("found", best.row, ""),
        ("optimal", proved.row, ""),
        ("already_met", before.met, "The target is already met."),
    ):
        status[at[rows]], message[at[rows]] = name, text
    noted = (status[at] == "impossible") & (claims.note != "")
    message[at[noted]] += " " + claims.note[noted]
    for row, texts in remarks(query, before.met).items():
        message[at[row]] = " ".join([message[at[row]], *texts]).lstrip()
    for row in np.flatnonzero(np.isnan(before.score)).tolist():
        inputs = zip(query.problem.schema.inputs, query.origin[row], strict=False)
        missing = "".join(f" {column.name} is missing." for column, x in inputs if np.isnan(x))
        faults[at[row]] = f"The model gives this row no score.{missing}"
    status[list(faults)], message[list(faults)] = "invalid", list(faults.values())
    lower = np.full(count, np.nan)
    lower[at] = np.where(np.isfinite(bound + before.score) & ~before.met, bound, np.nan)
    return status, message, lower
