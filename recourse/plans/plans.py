"""`Plans`: what every method returns."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Floats, Ints, pick
from ..files import FilePath, saved_as
from ..problem.query import Query
from ..problem.schema import Faults, changed_rows
from ..problem.scoring import Verdict
from ..problem.table import Table, text_columns
from . import export, view
from .check import Checked, Findings
from .proofs import Proofs
from .status import statuses

_SUMMARY_NAMES = pd.Index(export.SUMMARY_COLUMNS)


class Plans:
    """Checked plans for a batch of applicants, as `explain` returns them. Print it to read them.

    Attributes:
        summary: A line for each input row, with its status and the cost of its best plan.
        counterfactuals: The row after its best plan, for each input row that has one.
        all_counterfactuals: The row after each plan, cheapest first.
        steps: A line for every step of every plan.

    Example:
        >>> plans = agent.explain(denied)
        >>> plans.summary["status"].to_dict()
        {'Ann': 'found', 'Bob': 'found'}
        >>> plans.counterfactuals.loc["Bob"].to_dict()
        {'income': 45, 'debt': 9, 'housing': 'own'}
    """

    def __init__(
        self,
        *,
        query: Query,
        faults: Faults,
        verdict: Verdict,
        findings: Findings,
        method: str,
        trusted: bool,
    ) -> None:
        # The tables are made on first use. Only arrays and names are kept, and not the problem,
        # so that passing plans on never passes on the training data.
        problem = query.problem
        plans = findings.plans
        assert isinstance(plans, Checked)
        self.method = method
        self.target = problem.target
        self.verdict = verdict  # the model's word on each applicant of the query
        self.checked = plans
        self._space = problem.space
        self._schema = problem.schema
        self._index = query.source.index
        self._position = query.position[plans.row]
        self._origin = pick(query.origin, plans.row)
        self._start = pick(query.start, plans.row)
        self._rank = np.arange(len(plans.row)) - plans.row.searchsorted(plans.row)
        self._rows = query.table.take(self._position)  # the input row of each plan
        self._applicants = query.position
        self._best = plans.where(self._rank == 0)
        self._status, self._message, self._bound = statuses(
            query, faults, before=verdict, best=self._best, findings=findings
        )
        self._pushed = _pushed_cells(query, plans)
        self.proofs = Proofs.of(query, verdict, self._bound) if trusted else None

    def __len__(self) -> int:
        return len(self._index)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A line for each input row, in its order and with its index."""
        count = len(self)
        best = self._best
        planned = self._applicants[best.row]
        met = self._applicants[self.verdict.met]
        cost, n_changes, score_before, score_after = np.full((4, count), np.nan)
        score_before[self._applicants] = self.verdict.score
        cost[met] = 0.0
        cost[planned] = best.cost
        n_changes[met] = 0.0
        n_changes[planned] = best.step.max(axis=1)
        score_after[met] = score_before[met]
        score_after[planned] = best.score

        words = np.empty((4, count), object)
        words[0] = self._status
        words[1] = self.method
        words[2] = ""
        words[2, planned] = best.found_by
        words[3] = self._message
        status, method, found_by, message = text_columns(words)

        figures = [cost, n_changes, score_before, score_after, self._bound]
        columns = [status, *figures, method, found_by, message]
        return Table(columns, names=_SUMMARY_NAMES, index=self._index).to_frame()

    @cached_property
    def counterfactuals(self) -> pd.DataFrame:
        """The row after its best plan, for each input row that has one."""
        return self._final_rows((self._rank == 0).nonzero()[0])

    @cached_property
    def all_counterfactuals(self) -> pd.DataFrame:
        """The row after each plan, cheapest first. Plans for one row share its index label."""
        return self._final_rows(np.arange(len(self.checked)))

    @property
    def positions(self) -> NDArray[np.intp]:
        """For each line of `all_counterfactuals`, the position of its input row."""
        return np.array(self._position)

    def _final_rows(self, plan: Ints) -> pd.DataFrame:
        return changed_rows(
            self._schema,
            rows=self._rows.take(plan),
            origin=pick(self._origin, plan),
            final=pick(self.checked.matrix, plan),
        )

    @cached_property
    def steps(self) -> pd.DataFrame:
        """Every step of every plan. `row` counts from 0; `plan` and `step` count from 1."""
        space = self._space
        plans = self.checked
        plan, feature = plans.steps_in_order()
        old = self._start[plan, feature]
        new = plans.values[plan, feature]
        for i, (before, after) in self._pushed.items():
            old[feature == i] = before
            new[feature == i] = after

        def labels(values: Floats) -> pd.Series:
            cells = np.fromiter(
                map(space.label, feature.tolist(), values.tolist(), strict=True), object
            )
            return pd.Series(cells, dtype=object)

        columns = {
            "row": self._position[plan],
            "plan": self._rank[plan] + 1,
            "step": plans.step[plan, feature],
            "feature": np.fromiter(space.names, object)[feature],
            "before": labels(old),
            "after": labels(new),
            "cost": plans.step_cost[plan, feature],
            "score": plans.step_score[plan, feature],
        }
        return pd.DataFrame(columns)

    def to_frame(self) -> pd.DataFrame:
        """Put everything in one table, with a line for each input row.

        Returns:
            `summary` with the best `plan` in words, and all plans' `changes` as JSON.

        Example:
            >>> plans.to_frame().loc["Bob", "plan"]
            'Reduce debt from 12 to 9'
        """
        records = self._records(len(self))
        frame = self.summary.assign(
            plan=list(map(export.best_in_words, records)),
            changes=list(map(export.changes, records)),
        )
        texts = ["status", "method", "found_by", "message", "plan", "changes"]
        return frame.astype(dict.fromkeys(texts, "string"))

    def to_csv(self, path: FilePath | None = None) -> str:
        """Export a line for each input row, with its summary and its best plan in words.

        Args:
            path: A file to write, if one is wanted.

        Returns:
            The CSV text.

        Example:
            >>> text = plans.to_csv("plans.csv")
            >>> pd.read_csv("plans.csv")["id"].tolist()
            ['Ann', 'Bob']
        """
        return saved_as(path, export.to_csv(self._entries(), self.summary.columns))

    def to_json(self, path: FilePath | None = None) -> str:
        """Export a record for each input row, with all its plans.

        Args:
            path: A file to write, if one is wanted.

        Returns:
            Strict JSON, in which an unknown figure is null.

        Example:
            >>> import json
            >>> [record["id"] for record in json.loads(plans.to_json())]
            ['Ann', 'Bob']
        """
        return saved_as(path, export.to_json(self._entries()))

    def to_text(self, limit: int | None = None) -> str:
        """Put the plans in words.

        Args:
            limit: How many rows to show. By default, all are shown.

        Returns:
            A count of each status, and then each row's plans, step by step.

        Example:
            >>> print(plans.to_text().splitlines()[-1].strip())
            1. Reduce debt from 12 to 9
        """
        return view.to_text(self._entries(limit), self.summary["status"], self.target)

    def __repr__(self) -> str:
        return self.to_text(view.SHOWN)

    def _repr_html_(self) -> str:
        return view.to_html(self._entries(view.SHOWN), self.summary["status"], self.target)

    def _entries(self, limit: int | None = None) -> list[export.Entry]:
        summary = self.summary.iloc[:limit]
        return export.entries(summary, self._records(len(summary)))

    def _records(self, count: int) -> list[list[export.Entry]]:
        """The plans of the first `count` rows."""
        return export.plan_records(
            steps=self.steps[self.steps["row"] < count],
            amounts={feature.name for feature in self._space.features if feature.kind == "numeric"},
            knock_ons=self.knock_ons(count),
            count=count,
        )

    def knock_ons(self, limit: float = np.inf) -> dict[tuple[int, int], list[dict[str, Any]]]:
        """List, by row and plan, the cells that effects and formulas moved."""
        plans = self.checked
        space = self._space
        moved = (np.abs(plans.matrix - self._origin) > 0) & (self._position < limit)[:, None]
        for i, columns in enumerate(space.columns):
            moved[:, columns] &= plans.step[:, [i]] == 0
        before = self._origin.copy()
        for i, (_, after_its_step) in self._pushed.items():  # a later step may move it again
            own = plans.step[:, i] > 0
            j = space.column[i]
            before[own, j] = after_its_step
            moved[own, j] = (plans.matrix[own, j] != after_its_step) & (self._position[own] < limit)
        found: dict[tuple[int, int], list[dict[str, Any]]] = {}
        for plan, j in np.argwhere(moved):
            change = {"before": before[plan, j], "after": plans.matrix[plan, j]}
            key = (self._position[plan], self._rank[plan] + 1)
            found.setdefault(key, []).append({"column": self._schema.columns[j].name, **change})
        return found


def _pushed_cells(query: Query, plans: Checked) -> dict[int, tuple[Floats, Floats]]:
    """For features that an effect moves too, find what they hold before and after their step."""
    cells = {}
    for i in query.problem.formulas.pushed:
        own = plans[plans.step[:, i] > 0]
        before, after = (
            query.apply(own.row, np.where(own.step < end, own.values, query.start[own.row]))[0]
            for end in (own.step[:, [i]], own.step[:, [i]] + 1)
        )
        j = query.problem.space.column[i]
        cells[i] = before[:, j], after[:, j]
    return cells
