"""The final check. No plan reaches a user except through `final_check`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Batch, best_in_groups
from ..errors import SettingError
from ..problem.query import Query
from ..problem.scoring import Verdict
from .order import step_numbers
from .passes import METHOD


@dataclass
class Proposals(Batch):
    """Candidate plans, which a method's `propose` returns. `Proposals.join` puts several together.

    Args:
        row: The applicant of each plan, as a position in the query.
        values: A line for each plan, with the value of every feature after it.
        found_by: The name of the pass that found them, or a name for each. `summary` shows it.

    Example:
        >>> for_ann = rc.Proposals(np.array([0]), np.array([[40.0, 5.0]]))
        >>> for_bob = rc.Proposals(np.array([1]), np.array([[45.0, 9.0]]), found_by="by hand")
        >>> rc.Proposals.join([for_ann, for_bob]).found_by.tolist()
        ['method', 'by hand']
    """

    row: Array
    values: Array
    found_by: Array = METHOD

    def __post_init__(self) -> None:
        if isinstance(self.found_by, str):
            self.found_by = np.full(np.shape(self.row), self.found_by, object)
        self.found_by = np.asarray(self.found_by, object)
        if self.found_by.shape != np.shape(self.row):
            raise SettingError("Proposals: found_by must be one name, or a name for each plan.")


@dataclass
class Checked(Batch):
    """Plans that passed, by applicant and then cheapest first."""

    row: Array
    values: Array
    cost: Array
    score: Array
    matrix: Array  # the final rows
    step: Array  # for each feature: when it is changed, from 1, or 0 if it is not
    step_score: Array  # for each feature: the score once it is changed
    found_by: Array

    def steps_in_order(self) -> tuple[Array, Array]:
        """List the plan and the feature of every step."""
        plan, feature = np.nonzero(self.step)
        order = np.lexsort((self.step[plan, feature], plan))
        return plan[order], feature[order]


def final_check(query: Query, proposals: Proposals) -> tuple[Verdict, Checked, Proposals]:
    """Check limits and rules, then score original, step and final rows in one call of the model.

    Returns the verdict on each applicant, the plans that hold, and those that the model refused.
    """
    plans = proposals[feasible(query, proposals)]
    step = step_numbers(query, plans.row, plans.values)
    plan, feature = np.nonzero(step)
    row = plans.row[plan]
    done = step[plan] <= step[plan, feature][:, None]
    matrix, defined = query.apply(row, np.where(done, plans.values[plan], query.start[row]))
    applicants = np.arange(len(query))
    verdict = query.verdict(np.concatenate([applicants, row]), np.vstack([query.origin, matrix]))
    before, after = verdict[: len(query)], verdict[len(query) :]
    step_score = np.full(step.shape, np.nan)
    step_score[plan, feature] = np.where(defined, after.score, np.nan)
    last = np.flatnonzero(done.all(axis=1))
    cost = query.cost(plans.row, plans.values)
    checked = Checked(
        row=plans.row,
        values=plans.values,
        cost=cost,
        score=after.score[last],
        matrix=matrix[last],
        step=step,
        step_score=step_score,
        found_by=plans.found_by,
    )
    needed = before.denied[plans.row]
    accepted = after.cleared[last]
    query.problem.judge.tally.discarded += len(proposals) - int(np.sum(accepted | ~needed))
    return before, distinct(checked[needed & accepted], query.n_plans), plans[needed & ~accepted]


def feasible(query: Query, proposals: Proposals) -> Array:
    problem, row = query.problem, proposals.row
    space, start = problem.space, query.start[row]
    changed = proposals.values != start
    with np.errstate(invalid="ignore"):
        allowed = query.permits(row[:, None], space.every, proposals.values)
        allowed &= space.floor(space.every, proposals.values) == proposals.values
    matrix, defined = query.apply(row, np.where(allowed, proposals.values, start))
    count = changed.sum(axis=1)
    within = (allowed | ~changed).all(axis=1) & (count > 0) & (count <= problem.max_changes)
    return within & defined & (query.violation(row, matrix) == 0)


def working(query: Query, plans: Proposals) -> Proposals:
    """Keep the proposals that succeed, for a method that builds on another's."""
    plans = plans[feasible(query, plans)]
    return plans[query.succeeds(plans.row, plans.values)] if len(plans) else plans


def cheapest(query: Query, plans: Proposals) -> Proposals:
    """Keep each applicant's cheapest proposal."""
    plans = plans[np.argsort(plans.row, kind="stable")]
    return plans[best_in_groups(plans.row, query.cost(plans.row, plans.values), 1)]


def distinct(plans: Checked, count: int) -> Checked:
    """Keep each applicant's cheapest plans, such that none changes all that another does."""
    plans = plans[np.lexsort((plans.cost, plans.row))]
    left, kept = np.arange(len(plans)), [np.empty(0, int)]
    while len(left) and len(kept) <= count:
        _, first, owner = np.unique(plans.row[left], return_index=True, return_inverse=True)
        kept.append(left[first])
        left = left[~nested(plans.step[left] > 0, plans.step[left[first[owner]]] > 0)]
    return plans[np.sort(np.concatenate(kept))]


def nested(first: Array, second: Array) -> Array:
    """Say where one set of changed features holds all of the other."""
    return ~(first & ~second).any(-1) | ~(second & ~first).any(-1)
