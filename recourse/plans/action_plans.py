"""`ActionPlans`: the `Plans` of a problem with actions over time."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, pick, ranks_in_groups
from ..problem.actions.dynamics import STOP
from ..problem.query import Query
from ..problem.schema import Faults, changed_rows
from ..sequential.outcomes import NO_NODE
from . import action_view, export, view
from .action_words import ActionWords
from .paths import APPROVED, Advice
from .plans import Plans
from .status import statuses_over_time


class ActionPlans(Plans):
    """Plans for a problem with actions. A plan is the likeliest path to approval.

    `summary` also has the `chance` of approval and the `expected_cost` of following the advice
    through any setbacks. `steps` names each `action`, and says what to do after its other outcome.

    Attributes:
        branches: Every state to which the advice can lead, with what to do there.
        advice: The arrays from which the tables are made.
        words: Puts an action and its amount in words.
    """

    def __init__(self, *, query: Query, faults: Faults, advice: Advice, method: str) -> None:
        problem = query.problem
        steps = advice.steps
        self.method = method
        self.target = problem.target
        self.verdict = advice.verdict
        self.advice = advice
        self.proofs = None
        self.words = ActionWords(problem)
        self._schema = problem.schema
        self._index = query.source.index
        self._applicants = query.position
        self._planned, self._first_step, self._n_steps = np.unique(
            steps.row, return_index=True, return_counts=True
        )
        self._last_step = self._first_step + self._n_steps - 1
        self._position = query.position[self._planned]
        self._rank = np.zeros(len(self._planned), np.int64)
        self._rows = query.table.take(self._position)
        self._status, self._message, self._bound = statuses_over_time(
            query, faults, before=advice.verdict, prospects=advice.prospects, planned=self._planned
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A line for each input row, in its order and with its index."""
        steps = self.advice.steps
        prospects = self.advice.prospects
        met = self._applicants[self.verdict.met]
        denied = self.verdict.denied

        def column(values: Floats | Ints, rows: Ints, *, if_met: Floats | float) -> Floats:
            cells = np.full(len(self), np.nan)
            cells[rows] = values
            cells[met] = if_met
            return cells

        def of_path(values: Floats | Ints, if_met: Floats | float = 0.0) -> Floats:
            return column(values, self._position, if_met=if_met)

        def of_policy(values: Floats, if_met: float = 0.0) -> Floats:
            return column(values[denied], self._applicants[denied], if_met=if_met)

        own_score = self.verdict.score[self.verdict.met]
        odds = np.where(steps.worked, steps.chance, 1 - steps.chance)
        found_by = np.full(len(self), "", object)
        found_by[self._position] = prospects.found_by[self._planned]
        columns = {
            "status": self._status,
            "cost": of_path(np.add.reduceat(steps.cost, self._first_step)),
            "n_changes": of_path(self._n_steps),
            "score_before": column(self.verdict.score, self._applicants, if_met=own_score),
            "score_after": of_path(steps.score[self._last_step], if_met=own_score),
            "lower_bound": self._bound,
            "method": np.full(len(self), self.method, object),
            "found_by": found_by,
            "message": self._message,
            "chance": of_policy(prospects.chance, if_met=1.0),
            "chance_error": of_policy(prospects.chance_error),
            "expected_cost": of_policy(prospects.expected_cost),
            "months": of_path(np.add.reduceat(steps.months, self._first_step)),
            "path_chance": of_path(np.multiply.reduceat(odds, self._first_step), if_met=1.0),
        }
        return pd.DataFrame(columns, index=self._index)

    @cached_property
    def all_counterfactuals(self) -> pd.DataFrame:
        """The same as `counterfactuals`, since a row has one plan."""
        return self._final_rows(np.arange(len(self._planned)))

    def _final_rows(self, plan: Ints) -> pd.DataFrame:
        steps = self.advice.steps
        origin = pick(steps.before, self._first_step[plan])
        final = pick(steps.after, self._last_step[plan])
        return changed_rows(self._schema, rows=self._rows.take(plan), origin=origin, final=final)

    @cached_property
    def steps(self) -> pd.DataFrame:
        """Every step of every plan. `row` counts from 0; `plan` and `step` count from 1.

        `feature`, `before` and `after` are filled in where the step changes a feature. `works` says
        whether the action works on this path, and `otherwise` what to do after its other outcome.
        """
        steps = self.advice.steps
        words = self.words
        chosen = list(zip(steps.action.tolist(), steps.amount.tolist(), steps.before, strict=True))
        changes = [words.change(*choice) for choice in chosen]
        is_sure = (steps.chance == 0) | (steps.chance == 1)
        others = zip(steps.other_action.tolist(), steps.other_amount.tolist(), is_sure, strict=True)
        columns = {
            "row": self._applicants[steps.row],
            "plan": np.ones(len(steps), np.int64),
            "step": ranks_in_groups(steps.row) + 1,
            "action": _objects([words.names[action] for action in steps.action]),
            "amount": _objects([words.amount(action, amount) for action, amount, _ in chosen]),
            "text": _objects([words.text(*choice) for choice in chosen]),
            "feature": _objects([feature for feature, _, _ in changes]),
            "before": _objects([before for _, before, _ in changes]),
            "after": _objects([after for _, _, after in changes]),
            "cost": steps.cost,
            "score": steps.score,
            "months": steps.months,
            "chance": steps.chance,
            "works": steps.worked,
            "otherwise": _objects([None if sure else words.text(a, x) for a, x, sure in others]),
        }
        return pd.DataFrame(columns)

    @cached_property
    def branches(self) -> pd.DataFrame:
        """Every state to which the advice can lead. An applicant starts at their `state` 0.

        `reach` is the probability of coming to a state, and `chance` that its action works.
        `months` is how long it takes. `if_works` and `if_fails` are the states that follow, or -1.
        """
        forks = self.advice.forks
        forks = forks[np.isin(forks.row, self._planned)]
        words = self.words
        chosen = list(zip(forks.action.tolist(), forks.amount.tolist(), strict=True))
        columns = {
            "row": self._applicants[forks.row],
            "state": ranks_in_groups(forks.row),
            "reach": forks.reach,
            "approved": forks.action == APPROVED,
            "action": _objects([words.names[a] if a > STOP else None for a, _ in chosen]),
            "amount": _objects([words.amount(*choice) for choice in chosen]),
            "text": _objects([words.text(*choice) for choice in chosen]),
            "chance": np.where(forks.child.max(axis=1, initial=NO_NODE) >= 0, forks.chance, np.nan),
            "months": forks.months,
            "if_works": forks.child[:, 0],
            "if_fails": forks.child[:, 1],
        }
        return pd.DataFrame(columns)

    def _records(self, count: int) -> list[list[export.Entry]]:
        records: list[list[export.Entry]] = [[] for _ in range(count)]
        steps = self.advice.steps
        shown = self.steps[self.steps["row"] < count]
        for k, step in enumerate(shown.drop(columns="plan").to_dict("records")):
            plans = records[step.pop("row")]
            if not plans:
                plans.append({"cost": 0.0, "steps": [], "follows": []})
            changes = self.words.changed_cells(steps.before[k], steps.after[k])
            plans[0]["cost"] += step["cost"]
            plans[0]["steps"].append({**export.plain_record(step), "changes": changes})
        return records

    def knock_ons(self, limit: float = np.inf) -> dict[tuple[int, int], list[dict[str, Any]]]:
        """There are none apart: each step's `changes` in `to_json` list all the cells it moves."""
        return {}

    def to_text(self, limit: int | None = None) -> str:
        return action_view.to_text(self._entries(limit), self.summary["status"], self.target)

    def _repr_html_(self) -> str:
        entries = self._entries(view.SHOWN)
        return action_view.to_html(entries, self.branches, self.summary["status"], self.target)


def _objects(values: list[Any]) -> pd.Series:
    return pd.Series(np.fromiter(values, object, len(values)), dtype=object)
