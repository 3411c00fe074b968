"""`Desk`: a method, a reference group and a wording, ready to decide on applicants."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..errors import SettingError, require_count
from ..plans.method import Method
from ..problem.query import make_query
from ..problem.schema import Faults, as_frame
from .decisions import Decisions
from .ranges.search import Ranges
from .reasons import Against, Reasoner
from .row_limits import RowLimits
from .wording import Wording, Words


class Desk:
    """Gives applicants their score, reasons and plans together.

    Args:
        method: A fitted method, whose problem has training rows.
        against: The group that reasons compare with: training rows that only just pass
            ("cut_off"), or all of them ("average").
        top: The most reasons for one applicant. With 0 there are none, which is quicker.
        wording: The lender's own words for columns, values and reasons.

    Example:
        >>> desk = rc.Desk(agent, top=1)
        >>> desk.decide(denied).table["reason_codes"].to_dict()
        {'Ann': 'income', 'Bob': 'debt'}
    """

    def __init__(
        self,
        method: Method,
        *,
        against: Against = "cut_off",
        top: int = 4,
        wording: Wording | None = None,
    ) -> None:
        if not isinstance(method, Method):
            raise SettingError(f"Desk takes a fitted method, not {type(method).__name__}.")
        self.method = method
        self.problem = method.problem
        self.against = against
        self.top = require_count("top", top, 0)
        self.words = Words(self.problem, wording)
        self.reasoner = Reasoner(self.problem, self.words, against, top) if top else None

    def decide(
        self,
        rows: Any,
        n_plans: int = 1,
        freeze: Any = (),
        bounds: Any = None,
        *,
        faults: Faults | None = None,
    ) -> Decisions:
        """Score applicants, and find reasons and plans for those who are denied.

        Args:
            rows, n_plans, freeze, bounds: As for `Method.explain`.
            faults: By position, rows that are already known to be invalid, and why.

        Returns:
            `Decisions`, which gives a table, notices or records.

        Example:
            >>> decisions = rc.Desk(agent).decide(denied, freeze=["debt"])
            >>> decisions.table.loc["Bob", "plan"]
            'Increase income from 45 to 60'
        """
        frame, _ = as_frame(rows, "rows", self.problem.spec.data_columns)
        n_plans = require_count("n_plans", n_plans)
        limits = RowLimits.of_call(frame.index, freeze, bounds)
        query, found = make_query(self.problem, frame, limits.freeze, limits.bounds, n_plans)
        if faults:
            query = query.select(~np.isin(query.position, list(faults)))
            found = found | faults
        plans = self.method.answer(query, found)
        checked = plans.checked
        reasons = None
        if self.reasoner is not None:
            planned = np.zeros(query.start.shape, bool)
            np.logical_or.at(planned, checked.row, checked.step > 0)
            reasons = self.reasoner(query, plans.verdict, planned)
        return Decisions(
            desk=self, query=query, checked=checked, plans=plans, reasons=reasons, limits=limits
        )

    @cached_property
    def ranges(self) -> Ranges:
        """What finds the ranges of this desk's plans."""
        return Ranges(self.problem)
