"""The base class of all methods."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..errors import NotFittedError, SettingError, require_count
from ..problem.fidelity import disagrees
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from ..problem.schema import as_frame
from ..problem.scoring import Verdict
from .check import Checked, Proposals, final_check
from .plans import Plans

__all__ = ["Method", "Proposals"]


class Method(ABC):
    """The constructor stores settings, `fit` takes a problem, and `explain` gives plans.

    A subclass implements `propose`, and `prepare` if it has anything to learn.
    """

    _problem: Problem | None = None

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def problem(self) -> Problem:
        if self._problem is None:
            raise NotFittedError(f"{type(self).__name__} is not fitted. Call fit(problem) first.")
        return self._problem

    def fit(self, problem: Problem) -> Self:
        if not isinstance(problem, Problem):
            raise SettingError(f"fit takes a Problem, not {type(problem).__name__}.")
        self.prepare(problem)
        self._problem = problem
        return self

    def prepare(self, problem: Problem) -> None:  # noqa: B027 - most methods need nothing
        """Learn what `propose` needs, or refuse a problem that this method cannot honour."""

    @abstractmethod
    def propose(self, query: Query) -> Proposals:
        """Return any number of candidate plans for applicants who miss the target."""

    def explain(self, rows: Any, n_plans: int = 1, freeze: Any = (), bounds: Any = None) -> Plans:
        """Find plans, and check them with the user's own model.

        Args:
            rows: Applicants, with the columns of the problem's data.
            n_plans: The most plans for each. No plan changes all the features that another does.
            freeze: Features that must stay, or a frame of True and False, row by row.
            bounds: Feature to (low, high). An end may be None, or hold a value for each row.
        """
        problem = self.problem
        frame, _ = as_frame(rows, "rows", problem.definition.data_columns)
        query, faults = make_query(
            problem, frame, freeze, bounds, require_count("n_plans", n_plans)
        )
        before, plans, refused = final_check(query, self._proposals(query))
        if query.on_copy and len(again := _misled(query, before, refused)):
            second = replace(query.select(again), on_copy=False)
            _, more, _ = final_check(second, self._proposals(second))
            more.row = again[more.row]
            plans = Checked.join([plans[~np.isin(plans.row, more.row)], more])
            plans = plans[np.argsort(plans.row, kind="stable")]
        return Plans(query, faults, before, plans, self.name)

    def _proposals(self, query: Query) -> Proposals:
        movable = np.flatnonzero((query.low <= query.high).any(axis=1))
        gap = query.gap(movable, query.origin[movable])
        wanting = movable[(gap > 0) & np.isfinite(gap)]
        if not len(wanting):
            return Proposals(wanting, query.start[wanting])
        found = self.propose(query.select(wanting))
        row, values = np.asarray(found.row, int), np.asarray(found.values, float)
        if values.shape != (len(row), query.start.shape[1]) or np.any(row % len(wanting) != row):
            raise SettingError(
                f"{type(self).__name__}.propose must give, for each plan, a row of the query "
                "and a value for every feature."
            )
        return Proposals(wanting[row], values)


def _misled(query: Query, before: Verdict, refused: Proposals) -> Array:
    """Find the applicants on whom the copy and the real model part ways."""
    problem, everyone = query.problem, np.arange(len(query))
    assert problem.copy is not None
    if not len(query):
        return everyone
    misled = disagrees(problem.judge, problem.copy, query.origin, before)
    misled |= query.gap(everyone, query.origin) <= 0
    if len(refused):
        misled[refused.row[query.succeeds(refused.row, refused.values)]] = True
    return np.flatnonzero(misled & ~before.met & np.isfinite(before.score))
