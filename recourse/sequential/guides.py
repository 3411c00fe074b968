"""A guide tells the look-ahead what a state is likely to cost, and which choices to try there."""

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..problem.actions.dynamics import Choices, States
from ..problem.encoding import encoded_sample
from ..problem.problem import Problem
from .options import Options
from .world import World

_FREE_ACTIONS = 100  # where no action has a cost, so many count as much as failure


class CostGuide:
    """The guide with no training. It tries every option, and puts a price on each unit of gap.

    Attributes:
        unit: The usual cost of an action.
        rate: The price of a unit of gap.
        is_trained: Whether its estimates are good enough to give up by.
        caution: What its estimates are multiplied by when the search is over and a choice is due.
    """

    is_trained = False
    caution = 1.5

    def __init__(self, problem: Problem) -> None:
        self.options = Options(problem)
        self.unit = usual_cost(problem)
        self.rate = _price_of_gap(problem) or self.unit

    def price(self, states: States) -> Floats:
        """Return what closing each state's gap costs at the usual rate."""
        return self.rate * np.maximum(states.gap, 0.0) + self.unit / 2

    def cost_to_go(self, world: World, states: States) -> Floats:
        """Estimate the expected cost from open states. It may pass the cost of failure."""
        return self.price(states)

    def choices(self, world: World, states: States) -> Choices:
        """List the choices that are worth a look."""
        return self.options.every(world, states)


class PolicyGuide(CostGuide, ABC):
    """A guide that can also act with no search."""

    @abstractmethod
    def decide(self, world: World, states: States) -> Choices:
        """Return one allowed choice, or STOP, for each open state."""


def usual_cost(problem: Problem) -> float:
    """Return the mean cost of an action on synthetic rows, of those that have one."""
    cost = _trial_costs(problem)
    paid = cost[np.isfinite(cost) & (cost > 0)]
    return float(paid.mean()) if len(paid) else problem.failure_cost / _FREE_ACTIONS


def _trial_costs(problem: Problem) -> Floats:
    """Return the cost of each of the `typical_trials`."""
    _, choices, branches = problem.dynamics.typical_trials
    if problem.cost_function is None:
        return branches.cost
    # The user's function takes real rows, so each action that it prices gets its mean cost there.
    rows = encoded_sample(problem.schema, problem.data)
    action, cost = problem.cost_function.of_trials(problem.dynamics, problem.priced, *rows)
    means = pd.Series(cost).groupby(action).mean().reindex(choices.action).to_numpy()
    return np.where(problem.priced[choices.action], means, branches.cost)


def _price_of_gap(problem: Problem) -> float | None:
    """Take each action once on synthetic rows, and see what it costs to close a unit of gap."""
    dynamics = problem.dynamics
    states, choices, branches = dynamics.typical_trials
    gaps = problem.decision.gap_on_synthetic(np.vstack([states.cells, branches.states.cells]))
    before, after = np.split(gaps, [len(states)])
    cost = _trial_costs(problem)
    with np.errstate(invalid="ignore"):
        gain = np.maximum(before[choices.state] - branches.expected(after), 0.0)
    # An action that only prepares for another has no gain, and its cost is part of the price.
    counted = np.isfinite(cost + gain)
    repeats = dynamics.times[choices.action[counted]]
    total_gain = repeats @ gain[counted]
    return float(repeats @ cost[counted] / total_gain) if total_gain > 0 else None
