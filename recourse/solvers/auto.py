"""`Auto` and `explain`: the best method that the model and the rules allow, with no training."""

from collections.abc import Iterator
from typing import Any

from ..errors import ProblemError, require_count
from ..models.copies.network import Network
from ..plans.method import Findings, Method, Proposals, check_helper
from ..plans.plans import Plans
from ..problem.actions.dynamics import States
from ..problem.problem import Problem
from ..problem.query import Query
from ..sequential.planner import Strategy
from ..sequential.world import World
from .exact import fitted_start
from .outcome_search import OutcomeSearch
from .tree.method import TreeSearch

# Past these sizes a MIP takes seconds a row and seldom ends in a proof.
_MOST_HIDDEN_UNITS = 32
_MOST_NODES = 20_000


class Auto(Method):
    """`TreeSearch` or `LinearSearch` if one applies, else `MIP` for a small model, else `Greedy`.

    The solvers get small budgets. `chosen`, and the plans' `method`, say which method it is. On a
    problem with actions, it is a search over their outcomes, which is named "exact".

    Args:
        start: A method whose plans the solver starts from, and which stands in for `Greedy`.
        max_states: With actions, the most states to search for one applicant. Past that, `start`
            decides. The default is 200,000, or 20,000 for a model with no exact copy.

    Example:
        >>> method = rc.Auto().fit(problem)
        >>> method.chosen.name
        'treesearch'
    """

    plans_over_time = True

    def __init__(self, *, start: Method | None = None, max_states: int | None = None) -> None:
        check_helper("start", start)
        self.start = start
        self.max_states = None if max_states is None else require_count("max_states", max_states)

    @property
    def name(self) -> str:
        return self.chosen.name if self.fitted else "auto"

    @property
    def thread_safe(self) -> bool:  # type: ignore[override]
        return self.chosen.thread_safe

    @property
    def bounds_trusted(self) -> bool:
        return self.chosen.bounds_trusted

    def policy_alone(self) -> Method | None:
        return self.chosen.policy_alone()

    def prepare(self, problem: Problem) -> None:
        self.chosen = start = fitted_start(self.start, problem)
        if problem.over_time:
            self.chosen = OutcomeSearch(start=start, max_states=self.max_states).fit(problem)
            return
        for solver in _solvers(problem, start):
            try:
                self.chosen = solver.fit(problem)
                return
            except ProblemError:  # it cannot honour this model or these rules
                continue

    def strategy(self, world: World, states: States) -> Strategy:
        return self.chosen.strategy(world, states)

    def propose(self, query: Query) -> Proposals | Findings:
        return self.chosen.propose(query)


def _solvers(problem: Problem, start: Method) -> Iterator[Method]:
    yield TreeSearch(start=start, max_nodes=1_000)
    # These import HiGHS and PuLP, which trees seldom need.
    from .linear.method import MIP_NODES, LinearSearch
    from .mip.method import MIP

    yield LinearSearch(start=start)
    if _is_small(problem):
        yield MIP(start=start, max_nodes=MIP_NODES)


def _is_small(problem: Problem) -> bool:
    bodies = problem.copy.bodies if problem.copy else []
    hidden = sum(len(w) for body in bodies if isinstance(body, Network) for w, _ in body.layers)
    nodes = sum(body.roots[-1] for body in bodies if not isinstance(body, Network))
    return hidden <= _MOST_HIDDEN_UNITS and nodes <= _MOST_NODES


def explain(
    problem: Problem,
    rows: Any,
    n_plans: int = 1,
    freeze: Any = (),
    bounds: Any = None,
    *,
    weights: Any = None,
    n_jobs: int | None = None,
) -> Plans:
    """Find plans with no training. This is short for `Auto().fit(problem).explain(rows, ...)`.

    Args:
        problem: The model, the target and what may change.
        rows: Applicants, with the columns of the problem's data.
        n_plans: The most plans for each applicant.
        freeze: Features that must stay, or a frame of True and False, row by row.
        bounds: For some features, the lowest and highest new value, as (low, high).
        weights: Feature or action to what its cost is multiplied by: one number, or one a row.
        n_jobs: How many cores to use; see `Method.explain`.

    Returns:
        `Plans`. A row's status is `optimal` if its first plan is proved to be the cheapest.

    Example:
        >>> plans = rc.explain(problem, denied, n_plans=2)
        >>> plans.summary["status"].tolist()
        ['optimal', 'optimal']
        >>> plans.all_counterfactuals.loc["Bob"].to_numpy().tolist()
        [[45, 9, 'own'], [60, 12, 'own']]
    """
    return (
        Auto().fit(problem).explain(rows, n_plans, freeze, bounds, weights=weights, n_jobs=n_jobs)
    )
