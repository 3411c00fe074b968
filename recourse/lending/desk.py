"""`Desk`, which decides on a batch of applicants, and the `Decisions` that it returns."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints
from ..errors import SettingError, require_count
from ..plans.check import Checked
from ..plans.export import Entry, plain_value
from ..plans.method import Method
from ..plans.plans import Plans
from ..problem.query import Query, make_query
from ..problem.schema import Faults, as_frame
from .notices import Letterhead, Notice
from .ranges.search import Ranges
from .reasons import Against, Found, Reasoner
from .records import Recorder
from .row_limits import RowLimits
from .wording import Wording, Words

_NO_REASON = "No factor was found to fall short of the reference group."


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


class Decisions:
    """Scores, reasons and plans for a batch of applicants, as `Desk.decide` returns them.

    Attributes:
        table: A line for each input row, with its status, and its reasons and plans in words.
        plans: The plans, as from `explain`.
        reasons: The reasons, as from `recourse.reasons`.

    Example:
        >>> decisions = rc.Desk(agent).decide(denied)
        >>> decisions.table["score_before"].to_dict()
        {'Ann': 30.0, 'Bob': 30.0}
    """

    def __init__(
        self,
        desk: Desk,
        query: Query,
        checked: Checked,
        plans: Plans,
        reasons: Found | None,
        limits: RowLimits,
    ) -> None:
        self._desk = desk
        self._query = query
        self._checked = checked
        self._found = reasons
        self._limits = limits
        self.plans = plans

    def __len__(self) -> int:
        return len(self.plans)

    @cached_property
    def reasons(self) -> pd.DataFrame:
        """As from `recourse.reasons`."""
        if self._desk.reasoner is None or self._found is None:
            raise SettingError("There are no reasons, because top is 0.")
        return self._desk.reasoner.table(self._query, self._found)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A line for each input row: `plans.summary`, the reasons, and the plans in words."""
        columns: dict[str, Any] = {"message": self._messages}
        if self._desk.reasoner is not None and self._found is not None:
            found = self._found
            book = self._desk.reasoner.book
            row = self._query.position[found.row]
            rank = np.arange(len(row)) - np.searchsorted(row, row)
            texts, codes = (np.array(own, object)[found.number] for own in (book.texts, book.codes))
            for place in range(self._desk.top):
                columns[f"reason_{place + 1}"] = self._joined(row, texts, rank == place)
            columns["reason_codes"] = self._joined(row, codes, rank >= 0)
            columns["cannot_change"] = self._joined(row, codes, ~found.can_change)
        plan, steps = self._steps()
        own = self._checked.row
        row = self._query.position[own[plan]]
        rank = plan - np.searchsorted(own, own[plan])
        texts = np.array([self._desk.words.step(*step[:3]) for step in steps], object)
        for place in range(self._query.n_plans):
            columns[f"plan_{place + 1}" if place else "plan"] = self._joined(
                row, texts, rank == place
            )
        return self.plans.summary.assign(
            **{n: np.array(cells, object) for n, cells in columns.items()}
        )

    def _joined(self, row: Ints, texts: NDArray[np.object_], kept: Bools) -> NDArray[np.object_]:
        """Join each row's texts. `row` is sorted."""
        cells = np.full(len(self), "", object)
        row = row[kept]
        texts = texts[kept]
        first = np.diff(row, prepend=-1) > 0
        texts[~first] = "; " + texts[~first]
        if len(row):
            cells[row[first]] = np.add.reduceat(texts, np.flatnonzero(first))
        return cells

    def entries(self, ranges: bool = False) -> list[Entry]:
        """Give the decisions as plain values, ready for JSON or a template.

        Args:
            ranges: Whether steps also get the range of amounts that is proved to be approved.

        Returns:
            A dict for each input row, with its id, status, score, message, reasons and plans.

        Example:
            >>> ann, bob = rc.Desk(agent).decide(denied).entries(ranges=True)
            >>> ann["plans"][0]["steps"][0]["text"]
            'Increase income from 35 to at least 40'
        """
        summary = self.plans.summary
        lines = zip(
            summary.index, summary["status"].tolist(), summary["score_before"].tolist(),
            self._messages, self._reasons, self._plans(ranges), strict=True,
        )  # fmt: skip
        return [
            {
                "id": plain_value(label),
                "status": status,
                "score": None if math.isnan(score) else score,
                "message": message,
                "reasons": reasons,
                "plans": plans,
            }
            for label, status, score, message, reasons, plans in lines
        ]

    def notices(self, letterhead: Letterhead | None = None) -> list[Notice]:
        """Write the letters, each with the reasons for a denial and up to three plans.

        Args:
            letterhead: The lender's name and templates.

        Returns:
            A notice for each denied applicant who has a reason, with its `id`, `text` and `html`.

        Example:
            >>> notice = rc.Desk(agent).decide(denied).notices()[0]
            >>> notice.id, "at least 40" in notice.text
            ('Ann', True)
        """
        letterhead = letterhead or Letterhead()
        letterhead.check(self._desk.problem, self._desk.top)
        return letterhead.notices(self.entries(ranges=True), self._query.source)

    def records(self, model_sha256: str | None = None) -> list[Entry]:
        """Make a record of each decision, to keep and to check later with `recourse.verify`.

        Args:
            model_sha256: The hash of the model's file, if it has one.

        Returns:
            A dict of plain values for each input row.

        Example:
            >>> records = rc.Desk(agent).decide(denied).records()
            >>> records[0]["id"], records[0]["score"]
            ('Ann', 30.0)
        """
        recorder = Recorder(self._desk.problem, model_sha256)
        settings = {"method": self.plans.method, "against": self._desk.against}
        entries = [
            entry | self._limits.of_row(row) for row, entry in enumerate(self.entries(ranges=True))
        ]
        return recorder.records(entries, self._query.source, settings)

    def __repr__(self) -> str:
        return repr(self.table)

    @cached_property
    def _messages(self) -> list[str]:
        messages: list[str] = self.plans.summary["message"].tolist()
        denied = ~self.plans.summary["status"].isin(["already_met", "invalid"]).to_numpy()
        if self._found is not None:
            denied[self._query.position[self._found.row]] = False
            for row in np.flatnonzero(denied).tolist():
                messages[row] = f"{messages[row]} {_NO_REASON}".strip()
        return messages

    @cached_property
    def _reasons(self) -> list[list[Entry]]:
        reasons: list[list[Entry]] = [[] for _ in range(len(self))]
        if (found := self._found) is None or self._desk.reasoner is None:
            return reasons
        book = self._desk.reasoner.book
        columns = self._query.position[found.row], found.number, found.shortfall, found.can_change
        for row, number, shortfall, can in zip(*(c.tolist() for c in columns), strict=True):
            code = book.codes[number]
            text = book.texts[number]
            reasons[row].append(
                {"code": code, "text": text, "shortfall": shortfall, "can_change": can}
            )
        return reasons

    def _plans(self, ranges: bool) -> list[list[Entry]]:
        words = self._desk.words
        checked = self._checked
        plans: list[list[Entry]] = [[] for _ in range(len(self))]
        flat = [
            {"cost": cost, "score": score, "steps": [], "follows": []}
            for cost, score in zip(checked.cost.tolist(), checked.score.tolist(), strict=True)
        ]
        for row, plan in zip(self._query.position[checked.row].tolist(), flat, strict=True):
            plans[row].append(plan)
        owner, steps = self._steps()
        for plan, (*step, own), until in zip(
            owner.tolist(), steps, self._ends(ranges), strict=True
        ):
            flat[plan]["steps"].append(
                _step(words, until, *step) | ({"own_change": own} if own else {})
            )
        for (row, rank), changes in self.plans.knock_ons().items():
            entry = plans[row][rank - 1]
            told = {step["feature"] for step in entry["steps"]}
            entry["follows"] = [
                words.knock_on(*c.values()) for c in changes if c["column"] not in told
            ]
        return plans

    def _steps(self) -> tuple[Ints, list[tuple[Any, Any, Any, float]]]:
        """List each step's plan; and its feature, both values, and any part not due to an effect.

        An applicant is told where a feature must end up, with what the other steps do to it.
        """
        checked = self._checked
        problem = self._desk.problem
        space = problem.space
        plan, feature = checked.steps_in_order()
        start = self._query.start[checked.row[plan], feature]
        final = checked.values[plan, feature]
        pushed = np.isin(feature, problem.formulas.pushed)
        own = np.where(pushed, final - start, 0.0)
        final[pushed] = checked.matrix[plan, space.column[feature]][pushed]
        lines = zip(*(column.tolist() for column in (feature, start, final, own)), strict=True)
        return plan, [
            (space.names[i], space.label(i, a), space.label(i, b), c) for i, a, b, c in lines
        ]

    @cached_property
    def _far_ends(self) -> Floats:
        """Found once, so that notices and records promise the same."""
        return self._desk.ranges.far_ends(self._query, self._checked)

    def _ends(self, ranges: bool) -> list[Any]:
        """List the far end of each step's range, or None, in the order of `plans.steps`."""
        checked = self._checked
        space = self._desk.problem.space
        plan, feature = checked.steps_in_order()
        if not (ranges and len(checked)):
            return [None] * len(plan)
        far = self._far_ends[plan, feature]
        return [
            None if end == own else end if math.isinf(end) else space.label(i, end)
            for i, end, own in zip(
                feature.tolist(), far.tolist(), checked.values[plan, feature], strict=True
            )
        ]


def _step(words: Words, until: float | None, name: Any, before: Any, after: Any) -> Entry:
    text = words.step(name, before, after, until)
    step = {"feature": name, "before": before, "after": after, "text": text}
    for key in ("before", "after"):
        if not isinstance(step[key], str | int | float):
            step[key] = plain_value(step[key])
    if until is not None:
        step["range"] = [None if math.isinf(end) else end for end in sorted([after, until])]
    return step
