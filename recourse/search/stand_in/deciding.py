"""Choose actions over time by a look-ahead on the stand-in, corrected for each state."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...problem.actions.dynamics import STOP, Choices, States
from ...sequential.planner import Decide, stops
from ...sequential.world import World
from .stand_in import StandIn, ceiling, real_leads

_MOST_TRIES = 4


@dataclass(frozen=True)
class OnStandIn:
    """Decides as `decide` does on the stand-in, corrected so that it is right about each state.

    An action that is meant to win approval is tried on the black box first. If it falls short, that
    answer becomes the correction, and the choice is made again.
    """

    stand_in: StandIn
    decide: Decide
    tries_first: bool = True

    def __call__(self, world: World, states: States) -> Choices:
        choices = stops(len(states))
        correction = _leads(world, states) - self.stand_in.leads(states.cells)
        correction[~np.isfinite(correction)] = 0.0
        live = np.arange(len(states))
        for tries_left in reversed(range(_MOST_TRIES if self.tries_first else 1)):
            some = states[live]
            query = self.stand_in.imagined(world.query.select(some.row), correction[live])
            imagined = World(query, origin=world.limits.origin[some.row])
            some.row = np.arange(len(live))
            own = self.decide(imagined, some)
            choices.action[live] = own.action
            choices.index[live] = own.index
            if not tries_left:
                break

            own = own[own.action != STOP]
            branches = imagined.branches(some, own)
            can_work = branches.outcome[:, 0] >= 0
            ends = branches.states[branches.outcome[can_work, 0]]
            ends = ends[ends.gap <= 0]
            live = live[ends.row]
            if not len(live):
                break
            leads = real_leads(world.query, states.row[live], ends.cells)
            is_short = np.isfinite(leads) & ((leads < 0) | (leads > ceiling(world.problem)))
            live = live[is_short]
            if not len(live):
                break
            correction[live] = (leads - self.stand_in.leads(ends.cells))[is_short]
        return choices


def _leads(world: World, states: States) -> Floats:
    """Return the black box's lead of each state, which in the plain case its gap tells."""
    if world.has_rules or world.problem.target.two_sided:
        return real_leads(world.query, states.row, states.cells)
    return -states.gap
