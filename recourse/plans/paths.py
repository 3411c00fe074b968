"""From all the outcomes of a policy to what a person is told: one path, and its setbacks."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays import Batch, Bools, Floats, Ints, ranks_in_groups
from ..problem.actions.dynamics import STOP
from ..problem.query import Query
from ..problem.scoring import Verdict
from ..sequential.outcomes import NO_NODE, Outcomes, follow
from ..sequential.planner import Decide, Planner, decided, once_each
from ..sequential.world import BARELY_DENIED, World

# In place of an action's number, for what comes next.
APPROVED = -2
NOT_FOLLOWED = -3  # one of too many outcomes, for which a sample stands in

_MOST_STATES = 64  # that are followed for an applicant after each step


@dataclass
class Prospects(Batch):
    """What following the advice holds for each applicant."""

    chance: Floats
    chance_error: Floats
    expected_cost: Floats
    lower_bound: Floats  # on the expected cost of any policy, or NaN
    proved: Bools  # whether this policy reaches it
    found_by: NDArray[np.object_]


@dataclass
class PathSteps(Batch):
    """The steps of each applicant's likeliest path to approval, in order."""

    row: Ints
    action: Ints
    amount: Floats
    cost: Floats
    chance: Floats  # that the action works
    months: Floats
    worked: Bools  # on this path
    before: Floats  # (steps, columns)
    after: Floats
    score: Floats  # the user's model's, after the step
    other_action: Ints  # what comes next after the other outcome, if there is one
    other_amount: Floats


@dataclass
class Forks(Batch):
    """Every state to which the advice can lead, by applicant, with what to do there."""

    row: Ints
    reach: Floats
    action: Ints
    amount: Floats
    chance: Floats
    months: Floats
    child: Ints  # (forks, 2), counted from the applicant's first


@dataclass(frozen=True)
class Advice:
    """A policy, followed through and checked for some applicants."""

    verdict: Verdict
    prospects: Prospects
    steps: PathSteps
    forks: Forks

    @classmethod
    def gathered(cls, parts: list[tuple[Ints, Advice]]) -> Advice:
        """Join the advice for runs of applicants. Each comes with its applicants' positions."""
        return cls(
            verdict=Verdict.join([part.verdict for _, part in parts]),
            prospects=Prospects.join([part.prospects for _, part in parts]),
            steps=PathSteps.join([replace(p.steps, row=row[p.steps.row]) for row, p in parts]),
            forks=Forks.join([replace(p.forks, row=row[p.forks.row]) for row, p in parts]),
        )


def advise(query: Query, plan: Planner) -> Advice:
    """Follow a method's policy for each applicant whom the user's model denies."""
    world = World(query)
    verdict = query.own_verdict()
    start = world.start()
    # The model has the last word on who needs a plan, and a margin binds only plans.
    start.gap = np.where(verdict.denied, np.maximum(start.gap, BARELY_DENIED), np.inf)
    wanting = world.is_open(start)
    strategy = plan(world, start[wanting])
    outcomes = follow(world, once_each(strategy.decide), most_states=_MOST_STATES, start=start)

    lower_bound = np.full(len(query), np.nan)
    proved = np.zeros(len(query), bool)
    if strategy.lower_bound is not None:
        lower_bound[wanting] = strategy.lower_bound
        proved[wanting] = strategy.proved
    proved &= ~outcomes.misled
    # A proved policy's cost is known exactly, even if its outcomes were sampled.
    is_known = proved & (outcomes.chance_error > 0)
    expected_cost = np.where(is_known, lower_bound, outcomes.expected_cost)
    lower_bound = np.where(proved, expected_cost, lower_bound)
    found_by = np.full(len(query), "", object)
    found_by[wanting] = strategy.found_by
    prospects = Prospects(
        chance=outcomes.chance,
        chance_error=outcomes.chance_error,
        expected_cost=expected_cost,
        proved=proved,
        lower_bound=np.where(outcomes.misled, np.nan, lower_bound),
        found_by=found_by,
    )
    steps = _likeliest_paths(world, outcomes, strategy.decide)
    return Advice(verdict=verdict, prospects=prospects, steps=steps, forks=_forks(world, outcomes))


def _likeliest_paths(world: World, outcomes: Outcomes, decide: Decide) -> PathSteps:
    visits = outcomes.visits
    states = outcomes.states
    found = [outcomes.likeliest_ends()]
    while len(found[-1]):
        parent = visits.parent[found[-1]]
        found.append(parent[visits.parent[parent] != NO_NODE])
    reached = np.concatenate(found)
    reached = reached[np.lexsort((reached, states.row[reached]))]
    at = visits.parent[reached]
    worked = visits.worked[reached]

    # What to do after the other outcome is known, unless that state was left out of a sample.
    other = visits.child[at, worked.astype(int)]
    other_action = np.where(other == NO_NODE, STOP, _next_actions(world, outcomes)[other])
    other_index = visits.index[other]
    unknown = other_action == NOT_FOLLOWED
    choices = decided(decide, world, states[other], unknown)
    other_action[unknown] = choices.action[unknown]
    other_index[unknown] = choices.index[unknown]

    amounts = world.dynamics.amounts
    return PathSteps(
        row=states.row[at],
        action=visits.action[at],
        amount=amounts(visits.action[at], visits.index[at]),
        cost=visits.cost[at],
        chance=visits.chance[at],
        months=visits.months[at],
        worked=worked,
        before=states.cells[at],
        after=states.cells[reached],
        score=world.query.verdict(states.row[reached], states.cells[reached]).score,
        other_action=other_action,
        other_amount=amounts(np.maximum(other_action, STOP), other_index),
    )


def _next_actions(world: World, outcomes: Outcomes) -> Ints:
    """Return what is done at each visit, or else why nothing is."""
    skipped = (outcomes.visits.weight == 0) & world.is_open(outcomes.states)
    action = np.where(skipped, NOT_FOLLOWED, outcomes.visits.action)
    return np.where(outcomes.approved, APPROVED, action)


def _forks(world: World, outcomes: Outcomes) -> Forks:
    visits = outcomes.visits
    order = outcomes.states.row.argsort(kind="stable")
    row = outcomes.states.row[order]
    number = np.empty(len(order), np.int64)
    number[order] = ranks_in_groups(row)
    forks = Forks(
        row=outcomes.states.row,
        reach=visits.weight,
        action=_next_actions(world, outcomes),
        amount=world.dynamics.amounts(visits.action, visits.index),
        chance=visits.chance,
        months=visits.months,
        child=np.where(visits.child == NO_NODE, NO_NODE, number[visits.child]),
    )
    return forks[order]
