"""What each discrete action means for each applicant: its value, its cost and its gain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, Batch, Bools, Floats, Ints, best_in_groups, cells, clip, pick
from ..kernels import kernel
from ..problem.query import Query
from .actions import Actions, amounts_of, hybrid_moves
from .sweep import Applicants, Options, Sweep, Trees, sweep, take_up, value_of
from .transition import Moves, Outcome, State, legal, score_moves

_CELLS = 30_000  # applicants times actions that are tried at once
_TIE = 1e-10  # between two running sums
_HUGE = 1e6  # stands in for the gap of a row that has no score


@dataclass
class ActionTable:
    """Arrays are (applicants, actions)."""

    query: Query
    actions: Actions
    value: Array
    offered: Array
    cost: Array
    least_cost: Array  # of any value that no smaller size reaches
    gain: Array  # how much nearer success the action takes the row that it was tried on

    def mask(self, state: State) -> Array:
        """Return the legal actions of each state."""
        query = self.query
        mask = pick(self.offered, state.row) & np.take(state.open, self.actions.feature, axis=1)
        formulas = query.problem.formulas
        if not formulas.simple:
            parent, action = np.nonzero(mask & ~formulas.one_cell[self.actions.feature])
            mask[parent, action] = legal(query, state, self.moves(state, parent, action))
        return mask

    def merit(self, state: State) -> Array:
        """Return the log of each action's gain for its cost, counting no gain past the target."""
        log_gain, log_cost = self._logs
        needed = np.log(np.maximum(state.distance, 1e-9)).astype(np.float32)
        merit = np.minimum(pick(log_gain, state.row), needed[:, None])
        merit -= pick(log_cost, state.row)
        return merit

    @cached_property
    def amount(self) -> Array:
        """The amount by which a hybrid action would make the same move."""
        row = np.arange(len(self.value))[:, None]
        return amounts_of(self.query, row, self.actions.feature, self.value)

    @cached_property
    def by_gain(self) -> Array:
        """A key that puts the most helpful actions first, whatever they cost."""
        return np.where(self.gain > 1e-9, -self.gain, self._idle)

    @property
    def _idle(self) -> Array:
        """An action that does nothing alone may work with another, and most likely at full size."""
        return 100 - np.tanh(self.gain) - 1e-3 * self.actions.to_limit

    @cached_property
    def _logs(self) -> list[Array]:
        helps = self.gain > 1e-9
        log_gain = np.log(np.maximum(self.gain, 1e-9).astype(np.float32))
        log_cost = np.log((self.cost + 1e-6).astype(np.float32))
        return [log_gain, np.where(helps, log_cost, self._idle.astype(np.float32))]

    def moves(self, state: State, parent: Array, action: Array) -> Moves:
        return Moves(
            parent, self.actions.feature[action], cells(self.value, state.row[parent], action)
        )

    def hybrid(self, state: State, parent: Array, feature: Array, amount: Array) -> Moves:
        """Read hybrid actions. On trees an amount goes to the nearest threshold in the table."""
        moves = hybrid_moves(self.query, state, parent, feature, amount)
        if not (self.query.on_copy and self.actions.thresholds.complete.any()):
            return moves
        own = np.flatnonzero(self.actions.thresholds.complete[feature])
        row, action = state.row[parent[own], None], self.actions.of_feature[feature[own]]
        values = cells(self.value, row, action)
        off = np.where(
            cells(self.offered, row, action), abs(values - moves.value[own, None]), np.inf
        )
        nearest = np.arange(len(own)), off.argmin(axis=1)
        moves.value[own] = np.where(off[nearest] < np.inf, values[nearest], moves.value[own])
        return moves


def make_action_table(query: Query, actions: Actions, root: State) -> ActionTable:
    """Try each action on the applicant's own row. `root` is the first state of every applicant."""
    sweepable = actions.sweeper is not None and query.on_copy and not query.side
    if sweepable and actions.thresholds.complete[query.problem.space.numeric].all():
        formulas = query.problem.formulas
        if not formulas.rules and formulas.outliers is None:
            return _swept(query, actions)
    parts = [_alone(_Trial(part, actions), own) for part, own, _ in _slices(query, actions, root)]
    return ActionTable(query, actions, **vars(_Tables.join(parts)))


def action_table_near(query: Query, actions: Actions, near: State, limit: Array) -> ActionTable:
    """Try each action that may cost under `limit` with the other features as they are in `near`.

    A change often helps more beside others than alone, which the applicant's own row cannot show.
    """
    slices = _slices(query, actions, near)
    parts = [_beside(_Trial(part, actions, limit[row]), own) for part, own, row in slices]
    return ActionTable(query, actions, **vars(_Tables.join(parts)))


def _slices(query: Query, actions: Actions, state: State) -> Iterator[tuple[Query, State, Array]]:
    """Trials are many, and are quicker in slices that stay in the cache. Real calls are not."""
    size = max(_CELLS // len(actions), 1) if query.on_copy else len(query)
    if len(query) <= size:
        yield query, state, state.row
        return
    for first in range(0, len(query), size):
        row = state.row[first : first + size]
        yield query.select(row), replace(state[row], row=np.arange(len(row))), row


def _alone(trial: _Trial, root: State) -> _Tables:
    distance = score_moves(trial.query, root, trial.moves).distance
    best = _most_helpful(trial.owner, distance)
    return trial.tables(best, root.distance[trial.moves.parent[best]] - distance[best])


def _beside(trial: _Trial, near: State) -> _Tables:
    query = trial.query
    row, feature = np.nonzero(near.changed)
    dropped = score_moves(query, near, Moves(row, feature, query.start[row, feature]))
    without = _level(near)[:, None] + np.zeros_like(near.values)
    without[row, feature] = _level(dropped)
    level = _level(score_moves(query, near, trial.moves))
    best = best_in_groups(trial.owner, level, 1)
    chosen = trial.moves[best]
    return trial.tables(best, without[chosen.parent, chosen.feature] - level[best])


def _level(outcome: Outcome) -> Array:
    """Return the distance to success, which here falls below 0 with room to spare."""
    return -np.maximum(-outcome.gap - outcome.violation, -_HUGE)


@dataclass
class _Tables(Batch):
    value: Array
    offered: Array
    cost: Array
    least_cost: Array
    gain: Array


class _Trial:
    """The `moves` that actions could stand for. Those of one row's action share an `owner`."""

    def __init__(self, query: Query, actions: Actions, limit: Array | None = None) -> None:
        feature, sign = actions.feature, actions.sign
        first, shorter, value, least, offered = _reaches(query, actions)
        if limit is not None:
            offered &= least < limit[:, None]
        row, action = np.nonzero(offered)
        self.moves, self.owner = Moves(row, feature[action], value[offered]), np.arange(len(row))
        if query.on_copy and actions.thresholds.known.any():
            self.moves, self.owner = _at_thresholds(
                query, actions, self.moves, sign[action], shorter[offered]
            )
        self.query, self._actions, self._action = query, actions, action
        self._first, self._value, self._least = first, value, least

    def tables(self, best: Array, gains: Array) -> _Tables:
        """Let each action stand for the move of its own that is among the `best`."""
        value = self._value
        place = self.moves.parent[best], self._action[self.owner[best]]
        offered, gain = np.zeros_like(value, dtype=bool), np.zeros_like(value)
        offered[place], value[place] = True, self.moves.value[best]
        gain[place] = np.maximum(gains, -_HUGE)
        cost = self.query.problem.space.cost(self._actions.feature, self._first, value)
        return _Tables(value, offered, cost, self._least, gain)


def _reaches(query: Query, actions: Actions) -> tuple[Floats, Floats, Floats, Floats, Bools]:
    """Find the values that each action covers.

    Returns:
        The applicant's own value; the values past which the action begins and at which it ends;
        the least that it can cost; and whether it covers any value that is allowed.
    """
    space = query.problem.space
    first = np.take(query.start, actions.feature, axis=1)
    far = _far_ends(query, actions)
    near = np.where(actions.follows, np.roll(far, 1, axis=1), first)
    cheapest = space.cost(actions.feature, first, np.where(actions.sign == 0, far, near))
    offered = query.permits(np.arange(len(first))[:, None], actions.feature, far)
    offered &= (actions.sign == 0) | ((far - near) * actions.sign > 0)
    return first, near, far, np.maximum(cheapest, space.change_cost), offered


def _swept(query: Query, actions: Actions) -> ActionTable:
    """Make the same table as `_alone` does, from one sweep of each applicant's row."""
    sweeper = actions.sweeper
    assert sweeper is not None
    assert query.problem.copy_gap is not None
    first, _, value, least, offered = _reaches(query, actions)
    gain = np.zeros(value.shape)
    tables = sweeper.workspace(), sweeper.trees, sweeper.options, sweeper.applicants(query)
    _pick_options(*tables, actions.feature, actions.sign, value, offered, gain)
    gain /= query.problem.copy_gap.spread
    cost = query.problem.space.cost(actions.feature, first, value)
    return ActionTable(query, actions, value, offered, cost, least, gain)


@kernel
def _pick_options(
    work: Sweep,
    trees: Trees,
    options: Options,
    applicants: Applicants,
    feature: Ints,
    sign: Floats,
    value: Floats,
    offered: Bools,
    gain: Floats,
) -> None:
    """Move each action's `value` to its most helpful option, as `_most_helpful` picks it."""
    for row in range(len(value)):
        take_up(work, trees, options, applicants, row)
        own = max(sweep(work, trees, options, work.home), 0.0)
        option = np.int64(0)
        for action in range(len(feature)):
            i = feature[action]
            way = int(sign[action])
            if not action or (i, way) != (feature[action - 1], int(sign[action - 1])):
                option = np.int64(work.home[i]) + way  # larger sizes go on from where this ends
            if not offered[row, action] or options.slot[i] < 0:
                offered[row, action] &= way == 0
                continue
            if way == 0:
                level = options.first[i] + int(value[row, action])
                gain[row, action] = own - max(work.distance[level], 0.0)
                continue
            far = value[row, action]
            best = np.inf
            while work.begin[i] <= option < work.end[i]:
                if work.cost[option] < np.inf:
                    amount = value_of(work, options, applicants, row, i, option)
                    if (amount - far) * way > 0:
                        break
                    if best > 0 and work.distance[option] <= best + _TIE:
                        best = max(min(work.distance[option], best), 0.0)
                        value[row, action] = amount
                option += way
            offered[row, action] = best < np.inf
            gain[row, action] = own - best if best < np.inf else 0.0


def _far_ends(query: Query, actions: Actions) -> Array:
    """Return the level that each action sets, or the farthest value that it reaches."""
    space, feature, sign = query.problem.space, actions.feature, actions.sign
    # Indexing would lay these out by column, and every later look-up would copy them whole.
    first, low, high = (np.take(t, feature, axis=1) for t in (query.start, query.low, query.high))
    base = clip(first, low - actions.step, high + actions.step)  # a row outside comes in first
    sized = space.at(feature, space.index(feature, clip(base + sign * actions.amount, low, high)))
    return np.where(sign == 0, actions.amount, sized)


def _at_thresholds(
    query: Query, actions: Actions, moves: Moves, sign: Array, shorter: Array
) -> tuple[Moves, Array]:
    """Replace each move by the thresholds that it passes and a smaller size does not.

    Returns the new moves, and which move each came from. A move that passes no threshold is
    dropped, unless more than the thresholds matters for its feature.
    """
    thresholds, row, feature = actions.thresholds, moves.parent, moves.feature
    plain = ~thresholds.complete
    owner, value = thresholds.between(query, row, feature, sign, shorter, moves.value, plain)
    if query.problem.space.has_codes:
        permitted = query.permits(row[owner], feature[owner], value)
        owner, value = owner[permitted], value[permitted]
    return Moves(moves.parent[owner], moves.feature[owner], value), owner


def _most_helpful(owner: Array, distance: Array) -> Array:
    """Pick the nearest success of each owner, or else what leaves the least distance.

    Of equal failures the farthest is taken, since it may help once something else has changed.
    """
    key = np.where(distance > 0, distance, (np.arange(len(owner)) - len(owner)).astype(np.float64))
    return np.flip(len(owner) - 1 - best_in_groups(-np.flip(owner), np.flip(key) + 0.0, 1))
