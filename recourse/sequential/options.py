"""The discrete options of a problem with actions. An option is an action with one amount."""

import numpy as np

from ..arrays import Bools, Floats, Ints, numbered
from ..problem.actions.dynamics import Choices, States
from ..problem.problem import Problem
from .world import World

RUNGS = 9  # amounts, evenly spread over the range that a state allows
_FEW_AMOUNTS = 12  # up to so many are each an option of their own


class Options:
    """An action with few amounts or with levels has an option for each. Any other has a ladder.

    Attributes:
        action: The action of each option.
        is_ladder: For each action, whether its options are rungs between its allowed ends.
    """

    def __init__(self, problem: Problem) -> None:
        dynamics = problem.dynamics
        self._problem = problem
        self.is_ladder = dynamics.sizes > _FEW_AMOUNTS
        self.is_ladder[: dynamics.n_features] &= problem.space.numeric
        self.action, self._place = numbered(np.where(self.is_ladder, RUNGS, dynamics.sizes))
        self._is_rung = self.is_ladder[self.action]
        self._has_amounts = bool(dynamics.has_amount.any())

    def __len__(self) -> int:
        return len(self.action)

    @property
    def names(self) -> list[str]:
        """What each option is, in words."""
        dynamics = self._problem.dynamics
        features = self._problem.space.features
        amounts = dynamics.amounts(self.action, np.where(self._is_rung, 0, self._place))
        names = []
        for action, place, amount in zip(self.action, self._place, amounts, strict=True):
            name = dynamics.names[action]
            if self.is_ladder[action]:
                names.append(f"{name} at {place} of {RUNGS - 1}")
            elif action < len(features) and features[action].levels:
                names.append(f"{name} to {features[action].levels[place]!r}")
            else:
                names.append(f"{name} at {amount:g}" if dynamics.has_amount[action] else f"{name}")
        return names

    def indices(self, world: World, states: States, ranges: Ints | None = None) -> Ints:
        """Return the index of each option's amount in each state, or -1 if it is not allowed."""
        ranges = world.ranges(states) if ranges is None else ranges
        if not self._has_amounts:
            return np.where(ranges[:, :, 0] <= ranges[:, :, 1], 0, -1)
        low = ranges[:, self.action, 0]
        high = ranges[:, self.action, 1]
        rung = low + np.rint((high - low) * self._place / (RUNGS - 1)).astype(np.int64)
        index = np.where(self._is_rung, rung, self._place)
        allowed = (low <= index) & (index <= high)
        # In a narrow range, several rungs are the same amount.
        allowed[:, 1:] &= (index[:, 1:] != index[:, :-1]) | (self._place[1:] == 0)
        inner = allowed & (low < index) & (index < high)
        allowed[inner] = world.allows(states, self.choices(index, inner))
        return np.where(allowed, index, -1)

    def choices(self, indices: Ints, wanted: Bools) -> Choices:
        """List the `wanted` options of each state. Both arrays have the shape (states, options)."""
        state, option = np.nonzero(wanted)
        return Choices(state=state, action=self.action[option], index=indices[wanted])

    def every(self, world: World, states: States) -> Choices:
        """List all the options that are allowed."""
        indices = self.indices(world, states)
        return self.choices(indices, indices >= 0)


def scaled_choices(
    world: World, states: States, ranges: Ints, *, state: Ints, action: Ints, amount: Floats
) -> Choices:
    """Read amounts from -1 to 1 as the lowest to the highest that is allowed.

    Each action must have an allowed amount. One that falls in a hole becomes the nearer end.
    """
    low, high = ranges[state, action].T
    share = (np.clip(amount, -1.0, 1.0) + 1) / 2
    index = np.minimum(low + np.floor(share * (high - low + 1)).astype(np.int64), high)
    choices = Choices(state=state, action=action, index=index)
    inner = np.flatnonzero((low < index) & (index < high))
    if len(inner):
        hole = inner[~world.allows(states, choices[inner])]
        index[hole] = np.where(share[hole] < 0.5, low[hole], high[hole])
    return choices
