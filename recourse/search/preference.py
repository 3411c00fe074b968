"""Honour an agent's own reward: of the plans that succeed, take the one that earns most."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats, Ints, best_in_groups
from ..envs import rewards
from ..envs.transition import Moves, apply_moves, start
from ..plans.check import Proposals
from ..problem.problem import Problem
from ..problem.query import Query
from .further import NextPlans

_MOST_AVOIDED = 8  # features, for one applicant
_BETTER = 1e-9


def ranking_terms(reward: rewards.Term | None) -> rewards.Sum | None:
    """Return the terms by which a reward ranks successes, or None if it ranks them by cost.

    Success pays the same for all of an applicant's plans, and so does a potential.
    """
    if reward is None:
        return None
    terms = tuple(
        (weight, term)
        for weight, term in rewards.terms_of(reward)
        if type(term) is not rewards.Success and not isinstance(term, rewards.Potential)
    )
    is_cost = all(type(term) is rewards.Cost and weight >= 0 for weight, term in terms)
    return None if is_cost else rewards.Sum(terms)


@dataclass(frozen=True)
class Preference:
    """The `ranking_terms` of a reward, ready for a problem."""

    reward: rewards.Reward

    @classmethod
    def of(cls, reward: rewards.Term | None, problem: Problem) -> Preference | None:
        terms = ranking_terms(reward)
        return None if terms is None else cls(terms.bound_to(problem))

    def price(self, query: Query, row: Ints, values: Floats) -> Floats:
        """Return minus what plans earn as episodes that succeed, with the dearest change first."""
        changed = values != query.start[row]
        order = np.where(changed, -query.step_costs(row, values), 1.0).argsort(
            axis=1, kind="stable"
        )
        steps = changed.sum(axis=1)
        price = np.zeros(len(row))
        plan = np.flatnonzero(steps)
        state = start(query, row[plan])
        for step in range(steps.max(initial=0)):
            feature = order[plan, step]
            moves = Moves(np.arange(len(plan)), feature, values[plan, feature])
            after = apply_moves(query, state, moves)
            ended = steps[plan] == step + 1
            price[plan] -= self.reward(
                rewards.Step(query=query, before=state, after=after, succeeded=ended, ended=ended)
            )
            plan = plan[~ended]
            state = after[~ended]
        return price

    def best(self, query: Query, taken: Bools, search: NextPlans, others: Proposals) -> Proposals:
        """Search, and then again without each feature of the plan, for as long as that earns more.

        Args:
            search: Finds the cheapest plans.
            others: More plans to choose from, such as the policy's own.
        """
        plans = search(query, taken)
        floor = query.floor.copy()
        price = np.full(len(query), np.inf)
        price[plans.row] = self.price(query, plans.row, plans.values)
        found = [plans, others]
        for _ in range(_MOST_AVOIDED):
            plan, feature = np.nonzero(plans.values != query.start[plans.row])
            if not len(plan):
                break
            row = plans.row[plan]
            floors = floor[row]
            floors[np.arange(len(row)), feature] = np.inf
            tries = search(query.select(row).with_floor(floors), taken[row])
            tries = tries[np.argsort(row[tries.row], kind="stable")]
            owner = row[tries.row]
            prices = self.price(query, owner, tries.values)
            best = best_in_groups(owner, prices, 1)
            best = best[prices[best] < price[owner[best]] - _BETTER]
            floor[owner[best]] = floors[tries.row[best]]
            price[owner[best]] = prices[best]
            plans = replace(tries[best], row=owner[best])
            found.append(plans)
        plans = Proposals.join(found)
        plans = plans[np.argsort(plans.row, kind="stable")]
        return plans[best_in_groups(plans.row, self.price(query, plans.row, plans.values), 1)]
