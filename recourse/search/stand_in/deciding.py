"""Choose actions over time on the stand-in, and ask the black box only where it is a close call."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Edits, Floats, Ints
from ...problem.actions.dynamics import Choices, States
from ...problem.query import Query
from ...sequential.planner import Decide
from ...sequential.world import World
from .stand_in import ROUNDING, StandIn, real_leads

_CLOSE = 3.5  # standard deviations of the stand-in's error, from the edge of the target


@dataclass(frozen=True)
class OnStandIn:
    """Decides as `decide` does, on the stand-in as it is corrected to be right about each state."""

    stand_in: StandIn
    decide: Decide

    def __call__(self, world: World, states: States) -> Choices:
        real = world.query.select(states.row)  # each state has a correction of its own
        if world.has_conditions or world.problem.target.two_sided:
            leads = real_leads(real, np.arange(len(states)), states.cells)
        else:
            leads = -states.gap
        correction = np.nan_to_num(leads - self.stand_in.leads(states.cells), neginf=0.0)
        imagined = self.stand_in.imagined(real, correction)
        doubt = _CLOSE * self.stand_in.errors.size + abs(correction) + ROUNDING
        query = _Screened(**imagined.fields(), real=real, doubt=doubt)
        own = States(np.arange(len(states)), states.cells, states.taken, states.gap)
        return self.decide(World(query, origin=world.limits.origin[states.row]), own)


@dataclass(frozen=True, kw_only=True)
class _Screened(Query):
    """Applicants put to the stand-in. The black box scores rows within `doubt` of the edge."""

    real: Query
    doubt: Floats  # by applicant

    def gap(self, row: Ints, matrix: Floats, edits: Edits | None = None) -> Floats:
        assert edits is None
        gap = super().gap(row, matrix)
        close = np.flatnonzero(abs(gap) < self.doubt[row])
        close = close[np.argsort(abs(gap[close]), kind="stable")]  # a budget goes to the closest
        if len(close):
            real = self.real.gap(row[close], matrix[close])
            gap[close] = np.where(np.isfinite(real), real, gap[close])
        return gap
