"""The base class of all methods."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import SettingError, require_count
from ..problem.fidelity import disagrees
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from ..problem.schema import as_frame
from ..problem.scoring import Verdict
from ..threads import cores, parallel_map, using
from .check import Checked, Proposals, distinct, final_check
from .findings import Claims, Findings
from .fitting import Fittable
from .partitions import explain_partitions, is_dask
from .plans import Plans

__all__ = ["Findings", "Method", "Proposals"]

_FEWEST_ROWS = 250  # in a chunk
_MOST_ROWS = 2_000
Answer = tuple[Verdict, Checked, Claims]


class Method(Fittable, ABC):
    """The base class of all methods that find plans.

    The constructor stores settings, `fit` takes a problem, and `explain` gives plans. A subclass
    implements `propose`, and `prepare` if it has anything to learn. Whatever it proposes is
    checked against the limits and the model before anyone sees it.

    Example:
        >>> class HighestIncome(rc.Method):
        ...     def propose(self, query):
        ...         values = query.start.copy()
        ...         values[:, 0] = query.high[:, 0]
        ...         return rc.Proposals(np.arange(len(query)), values)
        >>> HighestIncome().fit(problem).explain(denied).summary["status"].tolist()
        ['found', 'found']
    """

    thread_safe: bool = False  # whether `propose` may run on several threads at once

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        # A class that writes its own `propose` does not inherit a promise about another's.
        if "propose" in vars(cls) and "thread_safe" not in vars(cls):
            cls.thread_safe = False

    @abstractmethod
    def propose(self, query: Query) -> Proposals | Findings:
        """Return any number of candidate plans for applicants who miss the target."""

    @property
    def bounds_trusted(self) -> bool:
        """Whether other methods may be judged by this one's lower bounds."""
        return False

    def policy_alone(self) -> Method | None:
        """Return the method's policy with no search to help it, if it has one."""
        return None

    def explain(
        self,
        rows: Any,
        n_plans: int = 1,
        freeze: Any = (),
        bounds: Any = None,
        *,
        n_jobs: int | None = None,
    ) -> Plans:
        """Find plans, and check them with the user's own model.

        Args:
            rows: Applicants, with the columns of the problem's data. For a Dask frame, the
                result is one too, of what `Plans.to_frame` gives.
            n_plans: The most plans for each. No plan changes all the features that another does.
            freeze: Features that must stay, or a frame of True and False, row by row.
            bounds: Feature to (low, high). An end may be None, or hold a value for each row.
            n_jobs: Cores to use. By default all, unless that would call a black box, or a method
                that is not `thread_safe`, from several threads.

        Returns:
            `Plans`, with a status for every row and the plans that passed the check.

        Example:
            >>> plans = agent.explain(denied, freeze=["debt"])
            >>> plans.counterfactuals["income"].to_dict()
            {'Ann': 40, 'Bob': 60}
        """
        problem = self.problem
        if is_dask(rows):
            return explain_partitions(self, rows, n_plans, freeze, bounds)  # type: ignore[no-any-return]
        frame, _ = as_frame(rows, "rows", problem.definition.data_columns)
        query, faults = make_query(
            problem, frame, freeze, bounds, require_count("n_plans", n_plans)
        )
        return Plans(query, faults, *self.answer(query, n_jobs))

    def shares_work(self, n_jobs: int | None) -> bool:
        safe = self.thread_safe and self.problem.copy is not None
        return safe or n_jobs is not None

    def answer(self, query: Query, n_jobs: int | None = None) -> Answer:
        """Return the model's word on each applicant, the plans that hold, and what is proved."""
        with using(n_jobs):
            shared = self.shares_work(n_jobs)
            chunks = _chunks(len(query), chunk_rows(), cores() if shared else 1)
            if len(chunks) == 1:
                return self._answer(query)
            parts = list(parallel_map(lambda row: self._answer(query.select(row)), chunks, shared))
        before, plans, claims = map(list, zip(*parts, strict=True))
        for row, own in zip(chunks, plans, strict=True):
            own.row = row[own.row]
        return Verdict.join(before), Checked.join(plans), Claims.join(claims)

    def _answer(self, query: Query) -> Answer:
        proposals, claims = self._proposals(query)
        before, plans, refused = final_check(query, proposals)
        if query.on_copy and len(query):
            untrue, again = _misled(query, before, refused)
            claims.drop(untrue)
            if len(again):
                second = replace(query.select(again), on_copy=False)
                _, more, _ = final_check(second, self._proposals(second)[0])
                more.row = again[more.row]
                plans = distinct(Checked.join([plans, more]), query.n_plans)
        return before, plans, claims

    def _proposals(self, query: Query) -> tuple[Proposals, Claims]:
        gap = query.own_gap
        wanting = np.flatnonzero((gap > 0) & np.isfinite(gap))
        found = Findings(Proposals(wanting, query.start[wanting]))
        if len(wanting):
            own = query.select(wanting)
            found = Findings.of(self.propose(own), own, self)
        proposals = replace(found.plans, row=wanting[found.plans.row])
        claims = found.claims(wanting, len(query), self.name)
        claims.trusted = self.bounds_trusted
        return proposals, claims


def chunk_rows() -> int:
    return _MOST_ROWS


def _chunks(count: int, most: int, jobs: int) -> list[Array]:
    """Cut rows into equal runs, a few for each core, so that all finish at about the same time."""
    wanted = math.ceil(count / most)
    if jobs > 1:
        wanted = min(jobs * max(math.ceil(wanted / jobs), 2), count // _FEWEST_ROWS)
    return np.array_split(np.arange(count), max(wanted, 1))


def check_helper(field: str, helper: object) -> None:
    if helper is not None and not isinstance(helper, Method):
        raise SettingError(f"{field} must be a method, such as Auto() or an agent, not {helper!r}.")


def helper_for(field: str, helper: Method, problem: Problem) -> Method:
    """Fit a copy of a method that is not fitted. One that is must share the problem's features."""
    if not helper.fitted:
        return helper.fitted_to(problem)
    theirs, ours = helper.problem.definition, problem.definition
    if (theirs.columns, theirs.features) != (ours.columns, ours.features):
        raise SettingError(
            f"{field} was fitted to a problem with other columns or features. Fit it to this one."
        )
    return helper


def _misled(query: Query, before: Verdict, refused: Proposals) -> tuple[Array, Array]:
    """Find the applicants whom the copy scores wrongly, and all who must be searched again."""
    problem = query.problem
    assert problem.copy is not None
    untrue = disagrees(problem.judge, problem.copy, query.origin, before)
    again = untrue | (query.own_gap <= 0)
    if len(refused) and len(refused := refused[query.succeeds(refused.row, refused.values)]):
        again[refused.row] = True
        matrix, _ = query.apply(refused.row, refused.values)
        wrong = disagrees(problem.judge, problem.copy, matrix, query.verdict(refused.row, matrix))
        untrue[refused.row[wrong]] = True
    return untrue, np.flatnonzero(again & before.denied)
