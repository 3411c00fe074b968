"""Several plans for one applicant, each on other features than those before it."""

from collections.abc import Callable

import numpy as np

from ..arrays import Bools, Ints
from ..plans.check import Proposals, nested
from ..problem.query import Query

# Takes applicants and `taken`, and returns at most one plan for each. `taken` has the shape
# (applicants, plans, features), and marks the features that each earlier plan changes.
NextPlans = Callable[[Query, Bools], Proposals]

# Tightening may cut a plan down to a part of an earlier one. It is then dropped, and the next
# round avoids its features too.
_SPARE_ROUNDS = 2


def one_after_another(query: Query, next_plans: NextPlans, spare: int = _SPARE_ROUNDS) -> Proposals:
    """Find `query.n_plans` plans for each applicant, or as many as there are."""
    taken = np.zeros((len(query), 0, query.start.shape[1]), bool)
    plans = next_plans(query, taken)
    if query.n_plans == 1:
        return plans
    found = [plans]
    count = np.bincount(plans.row, minlength=len(query))
    for _ in range(query.n_plans - 1 + spare):
        wanting = plans.row[count[plans.row] < query.n_plans]
        if not len(wanting):
            break
        latest = np.zeros(query.start.shape, bool)
        latest[plans.row] = plans.values != query.start[plans.row]
        taken = np.concatenate([taken, latest[:, None]], axis=1)
        plans = next_plans(query.select(wanting), taken[wanting])
        plans.row = wanting[plans.row]
        found.append(plans[is_new(taken, plans.row, plans.values != query.start[plans.row])])
        count[found[-1].row] += 1
    return Proposals.join(found)


def is_new(taken: Bools, row: Ints, changed: Bools) -> Bools:
    """Say which plans neither hold all of an earlier plan's features, nor only a part of them."""
    return np.count_nonzero(nested(changed[:, None], taken[row]), axis=1) == 0


def without_one_of_each(query: Query, taken: Bools) -> Query:
    """Freeze one feature of each earlier plan, so that a new plan cannot hold all of one."""
    if not taken.shape[1]:
        return query
    floor = query.floor.copy()
    for earlier in taken.swapaxes(0, 1):
        frozen = np.argmax(earlier * query.problem.space.marks, axis=1)
        floor[np.arange(len(floor)), frozen] = np.inf
    return query.with_floor(floor)
