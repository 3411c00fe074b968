"""`Desk`, which decides on a batch of applicants, and the `Decisions` that it returns."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Bools, Ints, ranks_in_groups
from ..errors import SettingError, require_count
from ..plans.action_plans import ActionPlans
from ..plans.export import Entry, plain_value
from ..plans.method import Method
from ..plans.plans import Plans
from ..problem.query import Query, make_query
from ..problem.schema import Faults, as_frame
from .action_entries import ActionEntries
from .budget import Budget
from .feature_entries import FeatureEntries
from .next_steps import next_steps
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
        max_calls: On a black box, the most rows that it scores for an applicant's reasons, and for
            the ranges of each plan. The method must have a stand-in, and has its own `max_calls`.
            Building the desk scores the training rows besides.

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
        max_calls: int | None = None,
    ) -> None:
        if not isinstance(method, Method):
            raise SettingError(f"Desk takes a fitted method, not {type(method).__name__}.")
        self.method = method
        self.problem = method.problem
        self.against = against
        self.top = require_count("top", top, 0)
        self.words = Words(self.problem, wording)
        self._budget = Budget.of(method, max_calls)
        self.reasoner = None
        if top:
            self.reasoner = Reasoner(self.problem, self.words, against, top, budget=self._budget)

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
        reasons = None
        if self.reasoner is not None:
            reasons = self.reasoner(query, plans.verdict, _planned_features(query, plans))
        return Decisions(desk=self, query=query, plans=plans, reasons=reasons, limits=limits)

    def act(
        self,
        rows: Any,
        taken: Any = None,
        *,
        original: Any = None,
        freeze: Any = (),
        faults: Faults | None = None,
    ) -> pd.DataFrame:
        """Give the next step, in words, to applicants who are following a plan with actions.

        Args:
            rows, taken, original, freeze: As for `Method.act`.
            faults: By position, rows that are already known to be invalid, and why.

        Returns:
            A line for each row, with its `status`, `score`, `action`, `amount`, `text` and
            `message`. The status is "next_step", "already_met", "stop" or "invalid".

        Example:
            >>> actions = {
            ...     "ask for a raise": rc.Action(sets={"income": "income + 5"}, chance=0.5),
            ...     "change jobs": rc.Action(sets={"income": "income + 10"}, cost=4),
            ... }
            >>> method = rc.Greedy().fit(rc.Problem(model, data, target=target, actions=actions))
            >>> rc.Desk(method).act(denied, {"ask for a raise": 1}).loc["Ann", "text"]
            'Change jobs'
        """
        return next_steps(
            self.method,
            self.words,
            rows,
            taken=taken,
            original=original,
            freeze=freeze,
            faults=faults or {},
        )

    @cached_property
    def ranges(self) -> Ranges:
        """What finds the ranges of this desk's plans."""
        return Ranges(self.problem, self._budget)


def _planned_features(query: Query, plans: Plans) -> Bools:
    """Mark the features that each applicant's plans change."""
    planned = np.zeros(query.start.shape, bool)
    if isinstance(plans, ActionPlans):
        steps = plans.advice.steps
        is_feature = steps.action < len(query.problem.space)
        planned[steps.row[is_feature], steps.action[is_feature]] = True
    else:
        np.logical_or.at(planned, plans.checked.row, plans.checked.step > 0)
    return planned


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
        plans: Plans,
        reasons: Found | None,
        limits: RowLimits,
    ) -> None:
        self._desk = desk
        self._query = query
        self._found = reasons
        self._limits = limits
        self.plans = plans
        self._entries = (
            ActionEntries(plans, query, desk.words)
            if isinstance(plans, ActionPlans)
            else FeatureEntries(plans, query, desk.words, partial(getattr, desk, "ranges"))
        )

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
            rank = ranks_in_groups(row)
            texts, codes = (np.array(own, object)[found.number] for own in (book.texts, book.codes))
            for place in range(self._desk.top):
                columns[f"reason_{place + 1}"] = self._joined(row, texts, rank == place)
            columns["reason_codes"] = self._joined(row, codes, rank >= 0)
            columns["cannot_change"] = self._joined(row, codes, ~found.can_change)
        row, rank, steps = self._entries.texts()
        texts = np.array(steps, object)
        for place in range(1 if self._desk.problem.over_time else self._query.n_plans):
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
                In a problem with actions, no step has one.

        Returns:
            A dict for each input row, with its id, status, score, message, reasons and plans.

        Example:
            >>> ann, bob = rc.Desk(agent).decide(denied).entries(ranges=True)
            >>> ann["plans"][0]["steps"][0]["text"]
            'Increase income from 35 to at least 40'
        """
        return self._with_plans(self._entries.plans(ranges))

    def _with_plans(self, all_plans: list[list[Entry]]) -> list[Entry]:
        summary = self.plans.summary
        lines = zip(
            summary.index, summary["status"].tolist(), summary["score_before"].tolist(),
            self._messages, self._reasons, all_plans, strict=True,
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
        decided = self._with_plans(self._entries.recorded())
        entries = [entry | self._limits.of_row(row) for row, entry in enumerate(decided)]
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
