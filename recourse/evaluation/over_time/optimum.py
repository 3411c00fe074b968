"""The least expected cost of some applicants, by which the policies are measured."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Floats
from ...problem.query import Query
from ...sequential.exact import solve
from ...sequential.outcomes import follow
from ...sequential.planner import stops
from ...sequential.world import World
from .runs import MOST_STATES, denied_start

_BUDGET_ON_COPY = 100_000  # states for an applicant
_BUDGET_ON_MODEL = 10_000


@dataclass(frozen=True)
class Optimum:
    cost: Floats  # for each applicant; NaN where it is not proved
    tried: int
    max_states: int

    def note(self) -> str:
        proved = int(np.isfinite(self.cost).sum())
        note = (
            f"The optimum is proved for {proved:,} of the {self.tried:,} rows tried, with a "
            f"budget of {self.max_states:,} states for each that no method has proved."
        )
        if not proved:
            return f"{note} Raise max_states to measure the gap."
        if proved < self.tried:
            return f"{note} The gap is of those rows, which tend to be the easier ones."
        return note


def prove(
    query: Query, *, rows: int, max_states: int | None, known: Floats, misled: Bools
) -> Optimum:
    """Search exactly for some random `rows`, but for those whose optimum is `known` already.

    The search runs on the copy, so a proof is dropped if the user's model has decided otherwise
    on one of the applicant's states: under some policy (`misled`), or under the best one.
    """
    budget = max_states or (_BUDGET_ON_COPY if query.on_copy else _BUDGET_ON_MODEL)
    tried = np.sort(np.random.default_rng(0).permutation(len(query))[:rows])
    world = World(query.select(tried))
    start = denied_start(world)
    start.gap[np.isfinite(known[tried])] = np.inf
    is_open = world.is_open(start)
    solution = solve(world, start[is_open], max_states=budget)
    best = solution.or_else(lambda _, states: stops(len(states)))
    outcomes = follow(world, best, most_states=MOST_STATES, start=start)
    cost = np.full(len(query), np.nan)
    cost[tried] = known[tried]
    cost[tried[is_open]] = np.where(solution.proved, solution.lower_bound, np.nan)
    cost[tried[outcomes.misled]] = np.nan
    cost[misled] = np.nan
    return Optimum(cost=cost, tried=len(tried), max_states=budget)
