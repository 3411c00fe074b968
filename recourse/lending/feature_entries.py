"""Plans that change features as plain values, for tables, letters, records and the service."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..plans.export import Entry, plain_value
from ..plans.plans import Plans
from ..problem.query import Query
from .ranges.search import Ranges
from .wording import Words


class FeatureEntries:
    """Describes the `plans` that were found for a `query`. `ranges` is called only when needed."""

    def __init__(
        self, plans: Plans, query: Query, words: Words, ranges: Callable[[], Ranges]
    ) -> None:
        self._plans = plans
        self._checked = plans.checked
        self._query = query
        self._words = words
        self._ranges = ranges

    def texts(self) -> tuple[Ints, Ints, list[str]]:
        """List each step's input row, its plan's rank there, and its words."""
        plan, steps = self._steps()
        own = self._checked.row
        rank = plan - np.searchsorted(own, own[plan])
        texts = [self._words.step(*step[:3]) for step in steps]
        return self._query.position[own[plan]], rank, texts

    def recorded(self) -> list[list[Entry]]:
        """Give the plans as a record holds them."""
        return self.plans(ranges=True)

    def plans(self, ranges: bool) -> list[list[Entry]]:
        """Give each input row its plans, with `ranges` if they are wanted."""
        words = self._words
        checked = self._checked
        plans: list[list[Entry]] = [[] for _ in range(len(self._plans))]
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
        for (row, rank), changes in self._plans.knock_ons().items():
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
        problem = self._query.problem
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
        return self._ranges().far_ends(self._query, self._checked)

    def _ends(self, ranges: bool) -> list[Any]:
        """List the far end of each step's range, or None, in the order of `plans.steps`."""
        checked = self._checked
        space = self._query.problem.space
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
