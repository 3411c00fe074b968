"""Keep a search within `max_calls`: the most rows that the model scores for a plan."""

import copy
from dataclasses import replace

import numpy as np

from ..arrays import Bools, ranks_in_groups
from ..envs.transition import Moves
from ..plans.check import Proposals
from ..problem.meter import Metered
from ..problem.query import Query
from .further import NextPlans, one_after_another

_ROWS_A_STEP = 5  # of the budget, one row in so many is kept for the steps in the final check
_MEASURING = 0.5  # the share of the rows that are left which one round may measure


def plans_within(max_calls: int | None, query: Query, next_plans: NextPlans) -> Proposals:
    """Do as `one_after_another`, with a budget for each plan if there is one."""
    if max_calls is None:
        return one_after_another(query, next_plans)
    problem = query.problem
    most_steps = min(problem.max_changes, max_calls - 1)
    if query.on_copy:  # only the final check calls the model: on the applicant's row, and each step
        sparser = copy.copy(problem)
        sparser.max_changes = most_steps
        return one_after_another(replace(query, problem=sparser), next_plans)
    # On a problem that has a copy, this is a second search, after a final check that failed.
    budget = max_calls - 1 - (0 if problem.copy is None else 1 + most_steps)

    def within_budget(some: Query, taken: Bools) -> Proposals:
        return metered_plans(next_plans, Metered.of(some, budget), taken)

    return one_after_another(query, within_budget, spare=0)


def metered_plans(next_plans: NextPlans, query: Metered, taken: Bools) -> Proposals:
    """Search with the rows that are left, and leave enough for the steps of the final check."""
    kept_back = np.clip(np.ceil(query.rows_left / _ROWS_A_STEP), 1, query.problem.max_changes)
    query.charge(kept_back)
    plans = next_plans(query, taken)
    query.charge(-kept_back)
    steps = np.count_nonzero(plans.values != query.start[plans.row], axis=1)
    return plans[steps <= query.rows_left[plans.row]]


def affordable(query: Query, moves: Moves) -> Moves:
    """Thin each applicant's options to what the budget allows, evenly over every feature."""
    if not (isinstance(query, Metered) and len(moves)):
        return moves
    size = abs(moves.value - query.start[moves.parent, moves.feature])
    moves = moves[np.lexsort((-size, moves.feature, moves.parent))]
    lane = moves.parent * len(query.problem.space) + moves.feature
    rank = ranks_in_groups(lane)
    # The largest move of each feature comes first, then every eighth, every fourth, and so on.
    coarseness = np.where(rank == 0, np.inf, rank & -rank)
    moves = moves[np.lexsort((-coarseness, moves.parent))]
    place = ranks_in_groups(moves.parent)
    return moves[place < _MEASURING * query.rows_left[moves.parent]]
