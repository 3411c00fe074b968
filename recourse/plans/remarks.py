"""What a row's message says besides its status: odd cells, and rules that are in doubt."""

from __future__ import annotations

import numpy as np

from ..arrays import Bools
from ..problem.profile import blank
from ..problem.query import Query
from ..problem.unchecked import is_certain


def remarks(query: Query, accepted: Bools) -> dict[int, list[str]]:
    """Return sentences for the applicants about whom there is something to say."""
    problem = query.problem
    formulas = problem.formulas
    found = problem.screen.remarks(query.source, query.position, query.origin)
    violations = formulas.violations(query.origin, query.origin)
    for k, (text, _, read) in enumerate(formulas.rules):
        for row in np.flatnonzero(accepted & (violations[k] > 0)).tolist():
            found.setdefault(row, []).append(f"This row breaks the rule {text}.")
        blanks = [blank(query.origin[:, j], problem.definition.profiles[j].special) for j in read]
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
