"""How trained networks choose actions over time, and guide the look-ahead. No torch is needed."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ...arrays import Bools, Floats, Ints, Singles
from ...envs.over_time.observation import ActionObserver
from ...problem.actions.dynamics import STOP, Choices, States
from ...problem.problem import Problem
from ...sequential.guides import PolicyGuide
from ...sequential.options import scaled_choices
from ...sequential.planner import stops
from ...sequential.world import World
from ..weights import Weights

MOST_TRIED = 24  # options in one state, of a problem that has more
BENDS = np.array(
    [-0.75, -0.25, 0.25, 0.75], np.float32
)  # where a value's steps in the amount start out
_SHARPNESS = 6.0
LARGEST_LOG = 12.0
_GRAIN = 2.0**12  # outputs are rounded, since their last bits vary with the batch
_LADDERS_TRIED = 2
# Of a tip's estimate. They add up to under 1, since the look-ahead does better than the policy.
_LEARNED_SHARE = 0.72
_PRICE_SHARE = 0.15


class LearnedGuide(PolicyGuide):
    """Networks give the log of the cost of going on, over the untrained guide's estimate of it."""

    is_trained = True
    caution = 1.15

    def __init__(self, problem: Problem, weights: Weights | None = None) -> None:
        super().__init__(problem)
        self.observe = ActionObserver(problem)
        self.weights = weights or Weights({}, [], {})

    @abstractmethod
    def log_ratio(self, observations: Singles, allowed: Bools) -> Singles:
        """Return that log for the best of the `allowed` actions."""

    def going_on(self, states: States, ranges: Ints) -> Floats:
        """Estimate the cost from states if one more action is taken; inf if none can be."""
        allowed = ranges[:, :, 0] <= ranges[:, :, 1]
        log_ratio = _coarse(self.log_ratio(self.observe(states, ranges), allowed))
        cost = self.price(states) * np.exp(np.minimum(log_ratio, LARGEST_LOG))
        return np.where(allowed.any(axis=1), cost, np.inf)

    def cost_to_go(self, world: World, states: States) -> Floats:
        learned = self.going_on(states, world.ranges(states))
        # Learned values level off at the cost of failure, where the gap still shows the way.
        blend = _LEARNED_SHARE * learned + _PRICE_SHARE * self.price(states)
        return np.where(learned < np.inf, blend, world.failure_cost)

    def _unless_hopeless(
        self, world: World, states: States, ranges: Ints, choices: Choices
    ) -> Choices:
        """Stop where going on should cost more than giving up, and in unlisted states."""
        decisions = stops(len(states))
        decisions[choices.state] = choices
        decisions.action[self.going_on(states, ranges) >= world.failure_cost] = STOP
        return decisions


class ActorCritic(LearnedGuide):
    """PPO's network: the actor's preference for each option, and then the critic's value."""

    def log_ratio(self, observations: Singles, allowed: Bools) -> Singles:
        return self.weights.run("policy", observations)[:, -1]

    def preferences(self, observations: Singles, allowed: Bools) -> Floats:
        return np.where(allowed, _coarse(self.weights.run("policy", observations)[:, :-1]), -np.inf)

    def choices(self, world: World, states: States) -> Choices:
        if len(self.options) <= MOST_TRIED:
            return super().choices(world, states)
        ranges = world.ranges(states)
        indices = self.options.indices(world, states, ranges)
        preferences = self.preferences(self.observe(states, ranges), indices >= 0)
        return self.options.choices(indices, highest(preferences, MOST_TRIED))

    def decide(self, world: World, states: States) -> Choices:
        ranges = world.ranges(states)
        indices = self.options.indices(world, states, ranges)
        preferences = self.preferences(self.observe(states, ranges), indices >= 0)
        best = self.options.choices(indices, highest(preferences, 1))
        return self._unless_hopeless(world, states, ranges, best)


class AmountsAndValues(LearnedGuide):
    """P-DQN's networks: one gives each action an amount, and one values the action with it."""

    def __init__(self, problem: Problem, weights: Weights | None = None) -> None:
        super().__init__(problem, weights)
        self.with_amount = np.flatnonzero(problem.dynamics.has_amount)

    def action_values(self, observations: Singles, allowed: Bools) -> tuple[Floats, Floats]:
        """Return each action's log ratio, inf if it is not allowed, and its amount from -1 to 1."""
        outputs = self.weights.run("values", observations)
        values = outputs[:, : allowed.shape[1]].astype(float)
        amounts = np.zeros(allowed.shape)
        if len(self.with_amount):
            own = np.clip(self.weights.run("amounts", observations), -1.0, 1.0)
            values[:, self.with_amount] += amount_terms(outputs[:, allowed.shape[1] :], own, BENDS)
            amounts[:, self.with_amount] = own
        return np.where(allowed, _coarse(values), np.inf), _coarse(amounts)

    def log_ratio(self, observations: Singles, allowed: Bools) -> Singles:
        return self.action_values(observations, allowed)[0].min(axis=1).astype(np.float32)

    def _best(
        self, world: World, states: States, ranges: Ints, count: int
    ) -> tuple[Choices, Floats]:
        """List each state's best actions with their amounts, and return all the values too."""
        allowed = ranges[:, :, 0] <= ranges[:, :, 1]
        values, amounts = self.action_values(self.observe(states, ranges), allowed)
        state, action = np.nonzero(highest(-values, count))
        amount = amounts[state, action]
        return scaled_choices(
            world, states, ranges, state=state, action=action, amount=amount
        ), values

    def choices(self, world: World, states: States) -> Choices:
        if len(self.options) <= MOST_TRIED and not self.options.is_ladder.any():
            return super().choices(world, states)
        ranges = world.ranges(states)
        own, values = self._best(world, states, ranges, MOST_TRIED)
        # An amount may have settled in a poor dip, so the best actions get all their options too.
        is_best = highest(np.where(world.dynamics.has_amount, -values, -np.inf), _LADDERS_TRIED)
        indices = self.options.indices(world, states, ranges)
        wanted = (indices >= 0) & is_best[:, self.options.action]
        return Choices.join([own, self.options.choices(indices, wanted)])

    def decide(self, world: World, states: States) -> Choices:
        ranges = world.ranges(states)
        return self._unless_hopeless(world, states, ranges, self._best(world, states, ranges, 1)[0])


def amount_terms(outputs: Any, amounts: Any, bends: Any) -> Any:
    """Return what its amount adds to each action's value. The arrays are NumPy's, or torch's.

    That is a slope and a few soft steps, whose heights and places the network gives. A step suits
    recourse, since the value drops at the amount that is just enough.
    """
    shapes = outputs.reshape(len(outputs), amounts.shape[1], 1 + 2 * len(bends))
    slope = shapes[:, :, 0]
    heights = shapes[:, :, 1 : 1 + len(bends)]
    places = shapes[:, :, 1 + len(bends) :] + bends
    past = _SHARPNESS * (amounts[:, :, None] - places)
    return slope * amounts + (heights * past / (1 + abs(past))).sum(-1)


def highest(scores: Floats, count: int) -> Bools:
    """Mark the `count` highest finite scores of each line. Of equal ones, the first count."""
    marked = np.zeros(scores.shape, bool)
    np.put_along_axis(marked, (-scores).argsort(axis=1, kind="stable")[:, :count], True, axis=1)
    return marked & (scores > -np.inf)


def _coarse(outputs: Floats | Singles) -> Floats:
    return np.rint(outputs.astype(float) * _GRAIN) / _GRAIN
