"""How far past its planned value each step may go, with approval checked to hold.

A reader takes any mix of values from a plan's ranges to be safe, so the whole box is checked. It
grows one side at a time, and each new slice is scored before it is added.
"""

from __future__ import annotations

import numpy as np

from ..arrays import Array, numbered
from ..envs.transition import Moves, arrived, peek
from ..plans.check import Checked
from ..problem.query import Query
from .ladders import FAR, RUNGS, Ladders

_BUDGET_ON_COPY, _BUDGET_ON_MODEL = 8_192, 512  # rows scored for one plan
_ROWS = 1_000_000  # the most that are scored for the plans in hand


def far_ends(query: Query, plans: Checked, ladders: Ladders) -> Array:
    """Return, like `plans.values`, the far end of each step's range. It is infinite if all hold."""
    budget = _BUDGET_ON_COPY if query.on_copy else _BUDGET_ON_MODEL
    ends, size = plans.values.copy(), _ROWS // budget
    for first in range(0, len(plans), size):
        box = _Box(query, plans[first : first + size], ladders)
        box.grow(budget)
        ends[first : first + size] = box.ends()
    return _confirmed(query, plans, ends)


class _Box:
    """Each plan's amounts are its sides. Arrays have a line for each plan and a column a side."""

    def __init__(self, query: Query, plans: Checked, ladders: Ladders) -> None:
        self._query, self._plans = query, plans
        ranged = (plans.step > 0) & ladders.ranged
        # Where a step's value includes another's effect, that other must be exactly as stated.
        for i in query.problem.links.pushed:
            j = query.problem.space.column[i]
            ranged &= ~np.outer(
                plans.step[:, i] > 0, [j in own for own in query.problem.links.touched]
            )
        self._feature = np.argsort(~ranged, axis=1, kind="stable")[:, : ranged.sum(axis=1).max()]
        self._own = np.take_along_axis(plans.values, self._feature, axis=1)
        self._rungs = np.full((*self._feature.shape, RUNGS + 1), np.nan)
        self._rungs[..., 0] = self._own
        plan, side = np.nonzero(np.take_along_axis(ranged, self._feature, axis=1))
        self._rungs[plan, side] = ladders(
            query, plans.row[plan], self._feature[plan, side], self._own[plan, side]
        )
        self._straight = ladders.straight[self._feature]
        self._top = np.sum(~np.isnan(self._rungs), axis=2) - 1  # no rung past this can hold
        self._reach = np.zeros_like(self._top)

    def grow(self, budget: int) -> None:
        left = np.full(len(self._plans), budget)
        while (self._reach < self._top).any():
            for side in range(self._reach.shape[1]):
                counts = np.where(self._straight, np.minimum(self._reach, 1), self._reach) + 1
                counts[:, side] = 1
                area, reach = counts.prod(axis=1), self._reach[:, side]
                stride = np.minimum(np.minimum(reach + 2, self._top[:, side] - reach), left // area)
                counts[:, side], left = stride, left - area * stride
                gained = self._holding(side, counts)
                self._reach[:, side] += gained
                stopped = (gained < stride) | (stride == 0)
                self._top[stopped, side] = self._reach[stopped, side]

    def _holding(self, side: int, counts: Array) -> Array:
        """Score the slices on the next rungs of one side, and count those that hold.

        Along a slice's longest side, rows are scored as edits of one, which is far quicker.
        """
        gained, longest = counts[:, side].copy(), counts.argmax(axis=1)
        lengths, rest = counts.max(axis=1), counts.copy()
        rest[np.arange(len(rest)), longest] = gained > 0
        plan, number = numbered(rest.prod(axis=1))
        if not len(plan):
            return gained
        values, digits = self._plans.values[plan], np.empty((len(plan), counts.shape[1]), int)
        for other in range(counts.shape[1]):
            number, digits[:, other] = np.divmod(number, rest[plan, other])
            rung = self._rung(plan, other, digits[:, other], side)
            values[np.arange(len(plan)), self._feature[plan, other]] = rung
        state = arrived(self._query, self._plans.row[plan], values)
        parent, digit = numbered(lengths[plan])
        plan, along = plan[parent], longest[plan[parent]]
        moves = Moves(parent, self._feature[plan, along], self._rung(plan, along, digit, side))
        failed = ~peek(self._query, state, moves).solved | ~state.solved[parent] & (digit == 0)
        beyond = np.where(along == side, digit, digits[parent, side])
        np.minimum.at(gained, plan[failed], beyond[failed])
        return gained

    def _rung(self, plan: Array, side: Array, digit: Array, growing: int) -> Array:
        reach = self._reach[plan, side]
        within = np.where(self._straight[plan, side], digit * reach, digit)
        return self._rungs[plan, side, np.where(side == growing, reach + 1 + digit, within)]

    def ends(self) -> Array:
        ends = self._plans.values.copy()
        far = np.take_along_axis(self._rungs, self._reach[..., None], axis=2)[..., 0]
        np.put_along_axis(ends, self._feature, far, axis=1)
        return ends


def _confirmed(query: Query, plans: Checked, far: Array) -> Array:
    """Bring each end to the grid and within limits, and let the user's model score the corner."""
    space, own = query.problem.space, plans.values
    low = np.maximum(space.ceil(space.every, far), query.low[plans.row])
    high = np.minimum(space.floor(space.every, far), query.high[plans.row])
    ends = np.where(
        far > own, np.maximum(high, own), np.where(far < own, np.minimum(low, own), own)
    )
    matrix, sound = query.apply(plans.row, ends)
    holds = sound & query.verdict(plans.row, matrix).cleared
    endless = (abs(far) >= FAR) & (far != own) & ~((own == 0) & (far < 0) & (space.low == 0))
    return np.where(holds[:, None], np.where(endless, np.copysign(np.inf, far), ends), own)
