"""The exact solver for actions over time, which `Auto` uses."""

import numpy as np

from ..errors import ProblemError
from ..plans import passes
from ..plans.method import Method, Proposals
from ..problem.actions.dynamics import States
from ..problem.query import Query
from ..sequential.exact import solve
from ..sequential.planner import Strategy
from ..sequential.world import World

_MOST_STATES_ON_COPY = 200_000
_MOST_STATES_ON_MODEL = 20_000


class OutcomeSearch(Method):
    """Proves the policy with the least expected cost, where that takes few enough states.

    Args:
        start: A fitted method, which decides for an applicant who needs more.
        max_states: The most states to search for one applicant.
    """

    plans_over_time = True

    def __init__(self, *, start: Method, max_states: int | None = None) -> None:
        self.start = start
        self.max_states = max_states

    @property
    def name(self) -> str:
        return "exact"

    @property
    def thread_safe(self) -> bool:  # type: ignore[override]
        return self.start.thread_safe

    @property
    def bounds_trusted(self) -> bool:
        return True

    def propose(self, query: Query) -> Proposals:
        raise ProblemError("OutcomeSearch is for actions over time. Use Auto.")

    def strategy(self, world: World, states: States) -> Strategy:
        default = _MOST_STATES_ON_COPY if world.query.on_copy else _MOST_STATES_ON_MODEL
        default //= world.dynamics.state_weight
        solution = solve(world, states, max_states=self.max_states or default)
        fallback = self.start.strategy(world, states[~solution.proved])
        return Strategy(
            solution.or_else(fallback.decide),
            found_by=np.where(solution.proved, passes.SOLVER, passes.START).tolist(),
            lower_bound=solution.lower_bound,
            proved=solution.proved,
        )
