"""What each discrete action means for each applicant: its value, its cost and its gain."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints, Singles, cells, pick
from ..kernels import inner_kernel, kernel
from ..problem.query import Query
from .actions import Actions, amounts_of, hybrid_moves
from .sweep.checks import Checks
from .sweep.sweeper import Model, Sweeper, sweep, take_up
from .sweep.workspace import Sweep
from .transition import Moves, State, legal, start

_TIE = 1e-10  # between two running sums


@dataclass
class ActionTable:
    """Arrays are (applicants, actions)."""

    query: Query
    actions: Actions
    value: Floats
    offered: Bools
    cost: Floats
    gain: Floats  # how much nearer success the action takes the applicant's own row

    @classmethod
    def blank(cls, query: Query, actions: Actions) -> ActionTable:
        """Make a table that offers nothing yet."""
        shape = (len(query), len(actions))
        return cls(
            query=query,
            actions=actions,
            value=np.take(query.start, actions.feature, axis=1),
            offered=np.zeros(shape, bool),
            cost=np.zeros(shape),
            gain=np.zeros(shape),
        )

    def fill(self, row: Ints, part: ActionTable) -> None:
        """Take the lines of some applicants from a table of those alone."""
        for name in _Entries._fields:
            getattr(self, name)[row] = getattr(part, name)
        if "amount" in vars(self):
            self.amount[row] = part.amount
        for own, theirs in zip(self._logs, part._logs, strict=True):
            own[row] = theirs

    def mask(self, state: State) -> Bools:
        """Return the legal actions of each state."""
        query = self.query
        mask = pick(self.offered, state.row) & np.take(state.open, self.actions.feature, axis=1)
        formulas = query.problem.formulas
        if not formulas.simple:
            parent, action = np.nonzero(mask & ~formulas.one_cell[self.actions.feature])
            mask[parent, action] = legal(query, state, self.moves(state, parent, action))
        return mask

    def merit(self, state: State) -> Singles:
        """Return the log of each action's gain for its cost, counting no gain past the target."""
        log_gain, log_cost = self._logs
        needed = np.log(np.maximum(state.distance, 1e-9)).astype(np.float32)
        merit = np.minimum(pick(log_gain, state.row), needed[:, None])
        merit -= pick(log_cost, state.row)
        return merit

    @cached_property
    def amount(self) -> Floats:
        """The amount by which a hybrid action would make the same move."""
        row = np.arange(len(self.value))[:, None]
        return amounts_of(self.query, row, self.actions.feature, self.value)

    @cached_property
    def _logs(self) -> tuple[Singles, Singles]:
        helps = self.gain > 1e-9
        log_gain = np.log(np.maximum(self.gain, 1e-9).astype(np.float32))
        log_cost = np.log((self.cost + 1e-6).astype(np.float32))
        # An action that does nothing alone may work with another, and most likely at full size.
        idle = 100 - np.tanh(self.gain) - 1e-3 * self.actions.to_limit
        return log_gain, np.where(helps, log_cost, idle.astype(np.float32))

    def moves(self, state: State, parent: Ints, action: Ints) -> Moves:
        return Moves(
            parent, self.actions.feature[action], cells(self.value, state.row[parent], action)
        )

    def hybrid(self, state: State, parent: Ints, feature: Ints, amount: Floats) -> Moves:
        """Read hybrid actions. On trees an amount goes to the nearest threshold in the table."""
        moves = hybrid_moves(self.query, state, parent, feature, amount)
        if not (self.query.on_copy and self.actions.thresholds.complete.any()):
            return moves
        own = np.flatnonzero(self.actions.thresholds.complete[feature])
        row = state.row[parent[own], None]
        action = self.actions.of_feature[feature[own]]
        values = cells(self.value, row, action)
        off = np.where(
            cells(self.offered, row, action), abs(values - moves.value[own, None]), np.inf
        )
        nearest = np.arange(len(own)), off.argmin(axis=1)
        moves.value[own] = np.where(off[nearest] < np.inf, values[nearest], moves.value[own])
        return moves


def make_action_table(query: Query, actions: Actions) -> ActionTable:
    """Try each action on every applicant's own row."""
    parts = []
    for batch in actions.batches(query, with_options=not actions.tree_tables):
        some = query.select(batch)
        parts.append(swept_action_table(some, actions, sweeper_at_start(some, actions)))
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _Entries._fields
    }
    return ActionTable(query, actions, **arrays)


def sweeper_at_start(query: Query, actions: Actions, *, near_rules: bool = False) -> Sweeper:
    """Make the model ready for sweeps that are exact on the applicants' own rows.

    `near_rules` is as for `Actions.options`.
    """
    if actions.tree_tables and query.on_copy:
        return Sweeper.on_trees(query, actions.tree_tables)
    root = start(query, np.arange(len(query)))
    options = actions.options(query, near_rules=near_rules)
    if actions.network_tables and query.on_copy:
        return Sweeper.on_network(query, actions.network_tables, root, options)
    return Sweeper.measured(query, root, options)


def swept_action_table(query: Query, actions: Actions, sweeper: Sweeper) -> ActionTable:
    """Read the table off one sweep of each applicant's own row."""
    table = ActionTable.blank(query, actions)
    entries = _Entries(value=table.value, offered=table.offered, cost=table.cost, gain=table.gain)
    base = actions.bases(query)
    listed = actions.feature, actions.sign, actions.amount
    _pick_options(
        sweeper.model,
        sweeper.checks,
        sweeper.work,
        unit=sweeper.unit,
        actions=listed,
        base=base,
        steps=actions.steps,
        entries=entries,
    )
    return table


class _Entries(NamedTuple):
    value: Floats
    offered: Bools
    cost: Floats
    gain: Floats


@kernel
def _pick_options(
    model: Model,
    checks: Checks | None,
    work: Sweep,
    unit: float,
    actions: tuple[Ints, Floats, Floats],
    base: Floats,
    steps: Floats,
    entries: _Entries,
) -> None:
    """Let each action stand for the most helpful option that no smaller size reaches."""
    feature, sign, amount = actions
    for row in range(len(base)):
        work.row[0] = row
        take_up(model, work)
        own = max(sweep(model, checks, work, work.home), 0.0)
        option = np.int64(0)
        for action in range(len(feature)):
            i = feature[action]
            way = int(sign[action])
            if work.end[i] - work.begin[i] < 2:
                continue
            if not action or (i, way) != (feature[action - 1], int(sign[action - 1])):
                option = np.int64(work.home[i]) + way  # larger sizes go on from where this ends
            if way == 0:
                best = _level(work, i, amount[action])
            else:
                far = base[row, i] + way * (amount[action] + steps[i] / 2)  # it ends on the grid
                best, option = _best_on_the_way(work, i, option, way, far)
            if best >= 0:
                entries.offered[row, action] = True
                entries.value[row, action] = work.value[best]
                entries.cost[row, action] = work.cost[best]
                entries.gain[row, action] = (own - max(work.distance[best], 0.0)) / unit


@inner_kernel
def _level(work: Sweep, feature: int, level: float) -> np.int64:
    """Return the option of a level, or -1 if the applicant may not move to it."""
    for option in range(work.begin[feature], work.end[feature]):
        if work.value[option] == level and option != work.home[feature]:
            return np.int64(option if work.cost[option] < np.inf else -1)
    return np.int64(-1)


@inner_kernel
def _best_on_the_way(
    work: Sweep, feature: int, option: np.int64, way: int, far: float
) -> tuple[np.int64, np.int64]:
    """Pick the nearest success up to the value `far`, or else what leaves the least distance.

    Of equal failures the farthest is taken, since it may help once something else has changed.

    Returns:
        That option or -1, and the first option past `far`.
    """
    best = np.int64(-1)
    least = np.inf
    while work.begin[feature] <= option < work.end[feature]:
        if work.cost[option] < np.inf:
            if (work.value[option] - far) * way > 0:
                break
            if least > 0 and work.distance[option] <= least + _TIE:
                least = min(work.distance[option], least)
                best = option
        option += way
    return best, option
