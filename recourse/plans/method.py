"""The base class of all methods."""

import math
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..errors import ProblemError, SettingError, require_count
from ..problem.actions.dynamics import Choices, States
from ..problem.meter import FEWEST_CALLS
from ..problem.problem import Problem
from ..problem.query import Query, is_denied, make_query
from ..problem.schema import Faults, as_frame
from ..problem.scoring import Verdict
from ..sequential.planner import Strategy
from ..sequential.world import World
from ..threads import as_worker, cores, parallel_map, using
from . import acting
from .action_plans import ActionPlans
from .check import Checked, Findings, Proposals, distinct, final_check
from .fitting import Fittable
from .paths import Advice, advise
from .plans import Plans

__all__ = ["Findings", "Method", "Proposals"]

_FEWEST_ROWS = 250  # in a chunk
_ROWS_FOLLOWED = 64  # in a chunk, through all the outcomes of their actions
_ONE_AT_A_TIME = threading.Lock()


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
    max_calls: int | None = None  # the most rows that the model scores for an applicant's plan
    chunk_rows: ClassVar[int] = 2_000  # the most applicants in one call of `propose`
    plans_over_time: ClassVar[bool] = False  # whether it has a `strategy` for problems with actions

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        # A class that writes its own `propose` does not inherit a promise about another's.
        if "propose" in vars(cls) and "thread_safe" not in vars(cls):
            cls.thread_safe = False

    def check_problem(self, problem: Problem) -> None:
        if problem.over_time and not self.plans_over_time:
            raise ProblemError(
                f"{type(self).__name__} cannot plan actions over time. "
                "Use Auto, Greedy, PPO or PDQN."
            )

    @abstractmethod
    def propose(self, query: Query) -> Proposals | Findings:
        """Return any number of candidate plans for applicants who miss the target."""

    def strategy(self, world: World, states: States) -> Strategy:
        """Say how to go on from some open states. A method that `plans_over_time` has this."""
        raise NotImplementedError

    @property
    def bounds_trusted(self) -> bool:
        """Whether other methods may be judged by this one's lower bounds."""
        return False

    @property
    def ranks_plans(self) -> bool:
        """Whether `propose` lists each applicant's plans best first. If not, cost ranks them."""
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
        weights: Any = None,
        n_jobs: int | None = None,
    ) -> Plans:
        """Find plans, and check them with the user's own model.

        Args:
            rows: Applicants, with the columns of the problem's data. For a Dask frame, the
                result is one too, of what `Plans.to_frame` gives.
            n_plans: The most plans for each. No plan changes all the features that another does.
                A problem with actions has one plan for each.
            freeze: Features that must stay, or a frame of True and False, row by row.
            bounds: Feature to (low, high). An end may be None, or hold a value for each row.
            weights: Feature or action to what its cost is multiplied by: one number, or one a row.
            n_jobs: Cores to use. By default all, unless that would call a black box, a cost
                function, or a method that is not `thread_safe`, from several threads.

        Returns:
            `Plans`, with a status for every row and the plans that passed the check.

        Example:
            >>> plans = agent.explain(denied, freeze=["debt"])
            >>> plans.counterfactuals["income"].to_dict()
            {'Ann': 40, 'Bob': 60}
        """
        problem = self.problem
        if type(rows).__module__.startswith("dask") and hasattr(rows, "columns"):
            return _explain_partitions(self, rows, n_plans, freeze, bounds, weights)
        frame, _ = as_frame(rows, "rows", problem.spec.data_columns)
        n_plans = require_count("n_plans", n_plans)
        query, faults = make_query(problem, frame, freeze, bounds, n_plans, weights=weights)
        return self.answer(query, faults, n_jobs)

    def act(
        self,
        rows: Any,
        taken: Any = None,
        *,
        original: Any = None,
        freeze: Any = (),
        bounds: Any = None,
        weights: Any = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Give the next step from any state, such as after a setback.

        Args:
            rows: The applicants as they are now, with a column for each `state` that has moved.
            taken: How often each action has been tried, whether it worked or not: a frame with the
                rows' index, or a mapping. By default, none has.
            original: The applicants before their first action, if a formula or rule reads `old`.
            freeze, bounds, weights, n_jobs: As for `explain`.

        Returns:
            A frame with the rows' index, of the `action` and its `amount`. The action is None for
            one who is approved, or should stop. A feature's amount is its new value.

        Raises:
            DataError: If a row cannot be used.
            SettingError: If `original` is needed and missing.

        Example:
            >>> actions = {
            ...     "ask for a raise": rc.Action(sets={"income": "income + 5"}, chance=0.5),
            ...     "change jobs": rc.Action(sets={"income": "income + 10"}, cost=4),
            ... }
            >>> method = rc.Greedy().fit(rc.Problem(model, data, target=target, actions=actions))
            >>> method.act(denied.loc[["Ann"]])["action"].tolist()
            ['ask for a raise']
            >>> method.act(denied.loc[["Ann"]], {"ask for a raise": 1})["action"].tolist()
            ['change jobs']
        """
        problem = self.problem
        frame, _ = as_frame(rows, "rows", problem.spec.data_columns)
        query, faults = make_query(problem, frame, freeze, bounds, weights=weights, under_way=True)
        acting.refuse_faults("rows", faults, frame.index)
        origin = acting.read_original(problem, original, frame.index)
        if not problem.over_time:
            return acting.first_steps(self._answer_from(query, taken, origin, n_jobs), problem)
        counts = acting.read_taken(taken, problem.dynamics.names, frame.index)
        acting.refuse_faults("taken", acting.overused(problem, counts), frame.index)
        if origin is None:
            acting.check_needs_no_original(problem, counts)

        distinct, alike = acting.distinct_states(query, taken=counts, origin=origin)

        def decide(some: Ints) -> Choices:
            row = distinct[some]
            own = None if origin is None else origin[row]
            return acting.next_choices(
                query.select(row), self.strategy, taken=counts[row], origin=own
            )

        parts = self._in_chunks(decide, len(distinct), n_jobs, most=self.chunk_rows)
        choices = Choices.join([part for _, part in parts])
        return acting.as_steps(problem, choices[alike], frame.index)

    def _answer_from(
        self, query: Query, taken: Any, origin: Floats | None, n_jobs: int | None
    ) -> Plans:
        """Plan on from a state of a problem that has only features, each of which changes once."""
        problem = query.problem
        changed = acting.read_taken(taken, problem.space.names, query.source.index) > 0
        if origin is not None or (changed.any() and not acting.is_memoryless(problem)):
            raise SettingError(
                "In this problem, what may change next depends on the first row. Explain that row "
                "again with freeze and bounds, or state the problem with actions."
            )
        return self.answer(
            query.limited(np.where(changed, np.inf, query.floor), query.ceiling), {}, n_jobs
        )

    def _in_chunks[Result](
        self, work: Callable[[Ints], Result], size: int, n_jobs: int | None, *, most: int
    ) -> list[tuple[Ints, Result]]:
        """Do some work on runs of `size` applicants, on several cores if that is safe."""
        with using(n_jobs):
            shared = self.shares_work(n_jobs)
            count = _chunk_count(size, most, jobs=cores() if shared else 1)
            chunks = np.array_split(np.arange(size), max(count, 1))
            return list(zip(chunks, parallel_map(work, chunks, shared and count > 1), strict=True))

    def shares_work(self, n_jobs: int | None) -> bool:
        problem = self.problem
        safe = self.thread_safe and problem.copy is not None and problem.cost_function is None
        return safe or n_jobs is not None

    def answer(
        self, query: Query, faults: Faults | None = None, n_jobs: int | None = None
    ) -> Plans:
        """Do the work of `explain` on rows that `make_query` has read."""
        if query.problem.over_time:
            return self._answer_over_time(query, faults or {}, n_jobs)
        with using(n_jobs):
            shared = self.shares_work(n_jobs)
            count = _chunk_count(len(query), self.chunk_rows, jobs=cores() if shared else 1)
            if count <= 1:
                verdict, findings = self._answer(query)
            else:
                chunks = np.array_split(np.arange(len(query)), count)
                answers = parallel_map(lambda row: self._answer(query.select(row)), chunks, shared)
                verdicts, parts = zip(*answers, strict=True)
                verdict = Verdict.join(list(verdicts))
                findings = Findings.gathered(list(zip(chunks, parts, strict=True)), len(query))
        return Plans(
            query=query,
            faults=faults or {},
            verdict=verdict,
            findings=findings,
            method=findings.method or self.name,
            trusted=self.bounds_trusted,
        )

    def _answer_over_time(self, query: Query, faults: Faults, n_jobs: int | None) -> ActionPlans:
        if self.max_calls is not None:
            raise SettingError(
                "With actions, explain has the model score every outcome of the advice, so "
                "max_calls cannot hold. Use act for the next step, or a method with no max_calls."
            )

        def follow(row: Ints) -> Advice:
            return advise(query.select(row), self.strategy)

        advice = Advice.gathered(self._in_chunks(follow, len(query), n_jobs, most=_ROWS_FOLLOWED))
        return ActionPlans(query=query, faults=faults, advice=advice, method=self.name)

    def _answer(self, query: Query) -> tuple[Verdict, Findings]:
        """Return the model's word on each applicant, and findings whose plans are `Checked`."""
        found = self._findings(query)
        verdict, plans, refused = final_check(query, found.plans, in_order=self.ranks_plans)
        if query.on_copy and len(query):
            misscored, again = _misled(query, verdict, refused)
            if misscored.any():
                found = found.unproved(misscored)
            if len(again) and self._has_calls_for_second_search(query):
                on_model = replace(query.select(again), on_copy=False)
                proposals = self._findings(on_model).plans
                _, more, _ = final_check(on_model, proposals, in_order=self.ranks_plans)
                more.row = again[more.row]
                plans = distinct(
                    Checked.join([plans, more]), query.n_plans, in_order=self.ranks_plans
                )
        return verdict, Findings(plans, found.lower_bound, found.notes, found.method)

    def _has_calls_for_second_search(self, query: Query) -> bool:
        spent = 1 + query.problem.max_changes  # by the first final check
        return self.max_calls is None or self.max_calls - spent >= FEWEST_CALLS

    def _wanting(self, query: Query) -> Ints:
        """List the applicants who have a score that misses the target."""
        return is_denied(query.own_gap).nonzero()[0]

    def _findings(self, query: Query) -> Findings:
        """Ask `propose` about the applicants who need a plan."""
        wanting = self._wanting(query)
        if not len(wanting):
            return Findings(Proposals(wanting, query.start[wanting]))
        own = query.select(wanting)  # a copy, so that no method can alter what it is checked by
        found = Findings.of(self.propose(own), own, by=self)
        return Findings.gathered([(wanting, found)], len(query))


def _chunk_count(rows: int, most: int, jobs: int) -> int:
    """Give each core a few equal runs of rows, so that all finish at about the same time."""
    count = math.ceil(rows / most)
    if jobs > 1:
        count = min(jobs * max(math.ceil(count / jobs), 2), rows // min(_FEWEST_ROWS, most // 2))
    return count


def check_helper(field: str, helper: object) -> None:
    if helper is not None and not isinstance(helper, Method):
        raise SettingError(f"{field} must be a method, such as Auto() or an agent, not {helper!r}.")


def helper_for(field: str, helper: Method, problem: Problem) -> Method:
    """Fit a copy of a method that is not fitted. One that is must have the same ways to act."""
    if not helper.fitted:
        return helper.fitted_to(problem)
    theirs = helper.problem.spec
    ours = problem.spec
    if (theirs.columns, theirs.features) != (ours.columns, ours.features):
        raise SettingError(
            f"{field} was fitted to a problem with other columns or features. Fit it to this one."
        )
    if (theirs.actions, theirs.horizon) != (ours.actions, ours.horizon):
        raise SettingError(
            f"{field} was fitted to a problem with other actions or another horizon. "
            "Fit it to this one."
        )
    return helper


def _misled(query: Query, before: Verdict, refused: Proposals) -> tuple[Bools, Ints]:
    """Mark the applicants whom the copy scores wrongly, and list all who need another search."""
    problem = query.problem
    assert problem.copy is not None
    misscored = problem.gate.copy_disagrees(query.origin, before, query.own_margins)
    again = misscored | (query.own_gap <= 0)
    if len(refused):
        refused = refused[query.succeeds(refused.row, refused.values)]  # on the copy
    if len(refused):
        again[refused.row] = True
        matrix, _ = query.apply(refused.row, refused.values)
        wrong = problem.gate.copy_disagrees(matrix, query.verdict(refused.row, matrix))
        misscored[refused.row[wrong]] = True
    return misscored, (again & before.denied).nonzero()[0]


@contextmanager
def as_a_task(method: Method) -> Iterator[None]:
    """Dask has its own threads, so start none, and keep them from sharing what is not safe."""
    with as_worker(), nullcontext() if method.shares_work(None) else _ONE_AT_A_TIME:
        yield


def _explain_partitions(
    method: Method, rows: Any, n_plans: int, freeze: Any, bounds: Any, weights: Any
) -> Any:
    """`explain` on a Dask frame."""
    import dask

    pairs = bounds.values() if isinstance(bounds, Mapping) else [[bounds]]
    by_row = any(np.ndim(end) for pair in pairs if np.iterable(pair) for end in pair)
    if by_row or isinstance(freeze, Mapping) or np.ndim(freeze) > 1:
        raise SettingError("With a Dask frame, freeze and bounds must be the same for all rows.")
    if weights is not None and not (
        isinstance(weights, Mapping) and all(np.ndim(weight) == 0 for weight in weights.values())
    ):
        raise SettingError("With a Dask frame, weights must map each name to one number.")
    job = (method, n_plans, freeze, bounds, weights)
    empty = _explain_partition(rows._meta, job)  # this also refuses bad settings now
    # As one key of the graph, the method goes to each worker once, and not with every partition.
    shared_job = dask.delayed(job, f"method-{uuid.uuid4().hex}", traverse=False)
    return rows.map_partitions(_explain_partition, shared_job, meta=empty)


def _explain_partition(rows: pd.DataFrame, job: tuple[Method, int, Any, Any, Any]) -> pd.DataFrame:
    method, n_plans, freeze, bounds, weights = job
    with as_a_task(method):
        return method.explain(rows, n_plans, freeze, bounds, weights=weights).to_frame()
