"""A guide tells the look-ahead what a state is likely to cost, and which choices to try there."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from ..arrays import Floats
from ..problem.actions.dynamics import Choices, States
from ..problem.problem import Problem
from .options import Options
from .world import World

_FREE_ACTIONS = 100  # where no action has a cost, so many count as much as failure
P = {"infl": 1.0}


class CostGuide:
    """The guide with no training. It tries every option, and puts a price on each unit of gap.

    Attributes:
        unit: The usual cost of an action.
        rate: The price of a unit of gap.
        is_trained: Whether its estimates are good enough to give up by.
    """

    is_trained = False

    def __init__(self, problem: Problem) -> None:
        self.options = Options(problem)
        self.unit = usual_cost(problem)
        self.rate = _price_of_gap(problem) or self.unit

    def cost_to_go(self, world: World, states: States) -> Floats:
        """Estimate the expected cost from open states. It may pass the cost of failure."""
        return P["infl"] * self.rate * states.gap + 0.5 * self.unit

    def choices(self, world: World, states: States) -> Choices:
        """List the choices that are worth a look, in the order of the states."""
        return self.options.every(world, states)


class PolicyGuide(CostGuide, ABC):
    """A guide that can also act with no search."""

    @abstractmethod
    def decide(self, world: World, states: States) -> Choices:
        """Return one allowed choice, or STOP, for each open state."""


def usual_cost(problem: Problem) -> float:
    """Return the mean cost of an action on synthetic rows, of those that have one."""
    cost = problem.dynamics.typical_trials[2].cost
    paid = cost[np.isfinite(cost) & (cost > 0)]
    return float(paid.mean()) if len(paid) else problem.failure_cost / _FREE_ACTIONS


def _price_of_gap(problem: Problem) -> float | None:
    """Take each action once on synthetic rows, and see what it costs to close a unit of gap."""
    states, choices, branches = problem.dynamics.typical_trials
    gaps = problem.decision.gap_on_synthetic(np.vstack([states.cells, branches.states.cells]))
    before, after = np.split(gaps, [len(states)])
    with np.errstate(invalid="ignore"):
        gain = before[choices.state] - branches.expected(after)
    helps = np.isfinite(branches.cost + gain) & (gain > 0)
    return float(branches.cost[helps].sum() / gain[helps].sum()) if helps.any() else None
