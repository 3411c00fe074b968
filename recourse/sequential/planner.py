"""What a method makes of a problem with actions: a way to choose in any state."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats
from ..problem.actions.dynamics import STOP, Choices, States
from ..problem.meter import Metered
from .world import World

_ROWS_OF_A_STATE = 2  # its gap, and whether it needs a plan at all

# Takes open states, and gives one choice for each, in their order.
Decide = Callable[[World, States], Choices]


@dataclass(frozen=True)
class Strategy:
    """How to go on from some states, with what is proved about that.

    Attributes:
        decide: The choice in those states, and in any that follow from them.
        found_by: The name of the pass that decides, or a name for each state.
        lower_bound: For each state, an expected cost that no policy is under.
        proved: For each state, whether `decide` is known to reach that bound.
    """

    decide: Decide
    found_by: str | list[str]
    lower_bound: Floats | None = None
    proved: Bools | None = None


# Takes the open states from which to start.
Planner = Callable[[World, States], Strategy]


def stops(count: int) -> Choices:
    return Choices(state=np.arange(count), action=np.full(count, STOP), index=np.zeros(count, int))


def decided(decide: Decide, world: World, states: States, wanted: Bools) -> Choices:
    """Ask `decide` about the `wanted` states, and stop in the others."""
    choices = stops(len(states))
    if wanted.any():
        own = decide(world, states[wanted])
        choices.action[wanted] = own.action
        choices.index[wanted] = own.index
    return choices


def once_each(decide: Decide) -> Decide:
    """Ask only once about states that have the same future."""

    def without_repeats(world: World, states: States) -> Choices:
        _, first, alike = np.unique(world.keys(states), return_index=True, return_inverse=True)
        own = decide(world, states[first])
        return Choices(
            state=np.arange(len(states)), action=own.action[alike], index=own.index[alike]
        )

    return without_repeats


def within_budget(decide: Decide, max_calls: int | None) -> Decide:
    """Let the user's model score at most `max_calls` rows for each decision, if that is set."""
    if max_calls is None:
        return decide

    def metered(world: World, states: States) -> Choices:
        if world.query.on_copy:
            return decide(world, states)
        decisions = np.bincount(states.row, minlength=len(world.query))
        limited = copy.copy(world)
        limited.query = Metered.of(
            world.query, decisions.astype(float) * (max_calls - _ROWS_OF_A_STATE)
        )
        return decide(limited, states)

    return metered
