"""A guide tells the look-ahead what a state is likely to cost, and which choices to try there."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from ..arrays import Floats
from ..problem.actions.dynamics import Choices, States
from ..problem.problem import Problem
from .options import Options
from .world import World

_USUAL_GAP = 1.0  # gaps are measured in spreads of the score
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
        self.unit, self.rate = _prices(problem)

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


def _prices(problem: Problem) -> tuple[float, float]:
    """Take each action once on synthetic rows, and see what it costs and how much gap it closes."""
    states, choices, branches = problem.dynamics.typical_trials
    known = np.isfinite(branches.cost) & np.isfinite(branches.chance)
    paid = branches.cost[known & (branches.cost > 0)]
    unit = float(paid.mean()) if len(paid) else problem.failure_cost / problem.dynamics.horizon / 10
    gaps = problem.decision.gap_on_synthetic(np.vstack([states.cells, branches.states.cells]))
    before, after = np.split(gaps, [len(states)])
    with np.errstate(invalid="ignore"):
        gain = before[choices.state] - branches.expected(after)
    helps = known & np.isfinite(gain) & (gain > 0)
    if not helps.any():
        return unit, unit / _USUAL_GAP
    return unit, float(branches.cost[helps].sum() / gain[helps].sum()) or unit / _USUAL_GAP
