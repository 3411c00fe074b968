"""Plans with actions as plain values, for tables, letters, records and the service."""

import numpy as np

from ..arrays import Ints
from ..plans.action_plans import ActionPlans
from ..plans.export import Entry, plain_record, plain_value
from ..plans.paths import APPROVED, NOT_FOLLOWED, PathSteps
from ..problem.actions.dynamics import STOP
from ..problem.query import Query
from .action_wording import Teller, in_brief, outline, outlook
from .wording import Words

ENDS = {STOP: "stop", APPROVED: "approved", NOT_FOLLOWED: "not followed"}
_FIGURES = (
    "cost", "score_after", "chance", "chance_error", "expected_cost", "months", "path_chance",
)  # fmt: skip


class ActionEntries:
    """Describes the `plans` that were found for a `query`."""

    def __init__(self, plans: ActionPlans, query: Query, words: Words) -> None:
        self._plans = plans
        self._query = query
        self._words = words
        self._teller = Teller(query.problem, words)

    def texts(self) -> tuple[Ints, Ints, list[str]]:
        """List each step's input row, its plan's rank there, and its words with their notes."""
        row = []
        texts = []
        for position, plans in enumerate(self.plans()):
            for text in in_brief(plans[0]["steps"]) if plans else ():
                row.append(position)
                texts.append(text)
        return np.array(row, np.int64), np.zeros(len(row), np.int64), texts

    def recorded(self) -> list[list[Entry]]:
        """Give the plans as a record holds them: with their branches, and no letter's sentences."""
        pairs = zip(self._bare_plans(), self._branches(), strict=True)
        return [[plan | {"branches": branches} for plan in plans] for plans, branches in pairs]

    def plans(self, ranges: bool = False) -> list[list[Entry]]:
        """Give each input row its plan, if it has one. An action's amount has no range."""
        return [
            [plan | {"outlook": outlook(plan), "outline": outline(plan["steps"])} for plan in plans]
            for plans in self._bare_plans()
        ]

    def _bare_plans(self) -> list[list[Entry]]:
        steps = self._plans.advice.steps
        figures = self._plans.summary[list(_FIGURES)].rename(columns={"score_after": "score"})
        lines = figures.to_dict("records")
        found: list[list[Entry]] = [[] for _ in lines]
        for position, own in self._runs(steps.row):
            path = steps[own]
            plan = {**lines[position], "steps": self._steps(path), "follows": self._follows(path)}
            found[position].append(plan)
        return found

    def _branches(self) -> list[list[Entry]]:
        """List every state to which each row's advice can lead, so that its chance can be checked.

        A state has an `action`, its `amount` and the two states that are `next`; or else an `end`.
        Its `reach` is the probability of coming to it or, in a sample, the share it stands for.
        """
        forks = self._plans.advice.forks
        words = self._plans.words
        states = [
            {"end": ENDS[action]}
            if action in ENDS
            else {
                "action": plain_value(words.names[action]),
                "amount": plain_value(words.amount(action, amount)),
                "next": [None if state < 0 else state for state in following],
            }
            for action, amount, following in zip(
                forks.action.tolist(), forks.amount.tolist(), forks.child.tolist(), strict=True
            )
        ]
        for state, reach in zip(states, forks.reach.tolist(), strict=True):
            state["reach"] = reach
        found: list[list[Entry]] = [[] for _ in range(len(self._plans))]
        for position, own in self._runs(forks.row):
            found[position] = states[own]
        return found

    def _runs(self, row: Ints) -> list[tuple[int, slice]]:
        """Pair each applicant in the sorted `row` with their part of it, by input position."""
        applicants, first, count = np.unique(row, return_index=True, return_counts=True)
        parts = map(slice, first.tolist(), (first + count).tolist(), strict=True)
        return list(zip(self._query.position[applicants].tolist(), parts, strict=True))

    def _steps(self, path: PathSteps) -> list[Entry]:
        words = self._plans.words
        steps = []
        for k, action in enumerate(path.action.tolist()):
            amount = float(path.amount[k])
            other = int(path.other_action[k])
            other_amount = float(path.other_amount[k])
            may_fail = 0 < path.chance[k] < 1
            feature, before, after = words.change(action, amount, path.before[k])
            step = {
                "action": words.names[action],
                "amount": words.amount(action, amount),
                "text": self._teller.text(action, amount, path.before[k]),
                "feature": feature,
                "before": before,
                "after": after,
                "cost": path.cost[k],
                "months": path.months[k],
                "chance": path.chance[k],
                "works": path.worked[k],
                "otherwise": self._teller.text(other, other_amount) if may_fail else None,
                "otherwise_action": words.names[other] if may_fail and other not in ENDS else None,
            }
            changes = words.changed_cells(path.before[k], path.after[k])
            steps.append(plain_record(step) | {"changes": changes})
        return steps

    def _follows(self, path: PathSteps) -> list[str]:
        """Say where the model's columns end up, unless a feature's own step has said it."""
        problem = self._query.problem
        space = problem.space
        final = path.after[-1].copy()
        final[len(problem.schema.inputs) :] = np.nan
        for k in np.flatnonzero(path.action < len(space)):
            own = np.array(space.columns[path.action[k]])
            final[own[final[own] == path.after[k, own]]] = np.nan
        changes = self._plans.words.changed_cells(path.before[0], final)
        return [self._words.knock_on(*change.values()) for change in changes]
