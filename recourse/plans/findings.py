"""What a method may say beside its plans: bounds, which are the only way to claim a proof."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..errors import SettingError
from ..problem.query import Query
from .check import Proposals

PROVED = 1e-6  # a plan this close to the bound is optimal


@dataclass
class Claims:
    """For every applicant of a call."""

    bound: Array
    note: Array
    method: str
    trusted: bool = False  # whether the bounds are from one of the library's exact solvers

    @classmethod
    def join(cls, parts: list[Claims]) -> Claims:
        bound, note = ([getattr(part, name) for part in parts] for name in ("bound", "note"))
        return cls(np.concatenate(bound), np.concatenate(note), parts[0].method, parts[0].trusted)

    def drop(self, which: Array) -> None:
        self.bound[which], self.note[which] = np.nan, ""


@dataclass(frozen=True)
class Findings:
    """Candidate plans with what is proved about them, which `propose` may return instead.

    A plan that costs no more than its applicant's lower bound gets the status `optimal`.

    Args:
        plans: The candidate plans.
        lower_bound: For each applicant, a cost under which there is no plan; inf if there is none.
        notes: By applicant, why there is no plan.
        method: The method that did the work, if this one handed it on.

    Example:
        >>> class ForAnn(rc.Method):
        ...     def propose(self, query):
        ...         plan = rc.Proposals(np.array([0]), np.array([[40.0, 5.0]]))
        ...         return rc.Findings(plan, lower_bound=np.array([0.6]))
        >>> ForAnn().fit(problem).explain(denied.head(1)).summary["status"].tolist()
        ['optimal']
    """

    plans: Proposals
    lower_bound: Array | None = None
    notes: dict[int, str] = field(default_factory=dict)
    method: str | None = None

    @classmethod
    def of(cls, found: Proposals | Findings, query: Query, by: object) -> Findings:
        """Check the form of what `by.propose` returned."""
        found = found if isinstance(found, Findings) else cls(found)
        if isinstance(found.plans, Proposals):
            row, values = np.asarray(found.plans.row, int), np.asarray(found.plans.values, float)
            known = np.all((row >= 0) & (row < len(query)))
            if known and values.shape == (len(row), query.start.shape[1]):
                plans = Proposals(row, values, found.plans.found_by)
                return cls(plans, found.lower_bound, found.notes, found.method)
        raise SettingError(
            f"{type(by).__name__}.propose must return Proposals: for each plan, a row of the "
            "query and a value for every feature."
        )

    def claims(self, row: Array, count: int, method: str) -> Claims:
        """Place the bounds and notes at `row` among `count` applicants."""
        claims = Claims(np.full(count, np.nan), np.full(count, "", object), self.method or method)
        if self.lower_bound is not None:
            claims.bound[row] = self.lower_bound
        claims.note[row[list(self.notes)]] = list(self.notes.values())
        return claims
