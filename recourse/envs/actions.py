"""Actions, discrete and hybrid, and the moves that they stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..arrays import Array, at_least, best_in_groups, clip, namespace, positions, where_true
from ..problem.problem import Problem
from ..problem.query import Query
from .thresholds import Thresholds
from .transition import Moves, State, legal, peek

# How far an action moves an amount, as a share of its range. One more goes to the limit.
SHARES = (0.01, 0.025, 0.05, 0.09, 0.14, 0.2, 0.28, 0.38, 0.52, 0.72)
_TO_LIMIT = 1e300


class Actions:
    """The discrete actions: a feature with one of its levels, or with a direction and a size."""

    def __init__(
        self,
        problem: Problem,
        shares: Sequence[float] = SHARES,
        thresholds: Thresholds | None = None,
    ) -> None:
        self.problem, self.shares = problem, tuple(shares)
        self.thresholds = thresholds or Thresholds(problem)
        lines: list[tuple[int, float, float]] = []
        for i, feature in enumerate(problem.space.features):
            if feature.kind != "numeric":
                lines += [(i, 0.0, level) for level in range(len(feature.levels))]
                continue
            span = min(feature.high - feature.low, feature.max_change or np.inf)
            sizes = np.unique(np.ceil(np.array(shares) * span / feature.step)) * feature.step
            signs = {"up": [1.0], "down": [-1.0], "any": [1.0, -1.0]}[feature.direction]
            lines += [(i, s, size) for s in signs for size in [*sizes[sizes < span], _TO_LIMIT]]
        self.feature, self.sign, self.amount = map(np.array, zip(*lines, strict=True))
        self.amount = self.amount.astype(float)  # a size, or the position of a level
        self.to_limit = (self.amount == _TO_LIMIT).astype(float)
        self.step = np.array([problem.space.features[i].step for i in self.feature])
        same_lane = (np.diff(self.feature, prepend=-1) == 0) & (np.diff(self.sign, prepend=0) == 0)
        self.follows = same_lane & (self.sign != 0)  # whether a smaller size comes just before
        firsts = np.searchsorted(self.feature, np.arange(len(problem.space) + 1)).tolist()
        self.spans = list(pairwise(firsts))  # each feature's actions

    def __len__(self) -> int:
        return len(self.feature)

    @cached_property
    def finer(self) -> Actions:
        """The same with more sizes, for applicants whom these fail."""
        return Actions(self.problem, (0.005, 0.02, *np.arange(1, 25) / 25), self.thresholds)


@dataclass
class Menu:
    """What each discrete action means for each applicant. Arrays are (applicants, actions)."""

    actions: Actions
    value: Array
    offered: Array
    cost: Array
    least_cost: Array  # of any value that no smaller size reaches
    gain: Array  # how much nearer success the action takes the applicant's own row

    def mask(self, query: Query, state: State) -> Array:
        """Return the legal actions of each state."""
        mask = self.offered[state.row] & state.open[:, self.actions.feature]
        links = query.problem.links
        if not links.simple:
            parent, action = namespace(mask).nonzero(mask & ~links.one_cell[self.actions.feature])
            mask[parent, action] = legal(query, state, self.moves(state, parent, action))
        return mask

    def merit(self, state: State) -> Array:
        """Return the log of each action's gain for its cost, counting no gain past the target."""
        xp = namespace(state.cost)
        log_gain, log_cost = self._logs
        needed = xp.astype(xp.log(at_least(state.distance, 1e-9)), xp.float32)
        return xp.minimum(log_gain[state.row], needed[:, None]) - log_cost[state.row]

    @cached_property
    def _logs(self) -> list[Array]:
        xp = namespace(self.gain)
        helps = self.gain > 1e-9
        tables = xp.where(helps, self.gain, 1e-20), xp.where(helps, self.cost + 1e-6, 1.0)
        return [xp.log(xp.astype(table, xp.float32)) for table in tables]

    def moves(self, state: State, parent: Array, action: Array) -> Moves:
        return Moves(parent, self.actions.feature[action], self.value[state.row[parent], action])


def make_menu(query: Query, actions: Actions, root: State) -> Menu:
    """`root` is the first state of every applicant in the query."""
    xp, space = namespace(query.start), query.problem.space
    feature, sign = actions.feature, actions.sign
    first, low, high = query.start[:, feature], query.low[:, feature], query.high[:, feature]
    base = clip(first, low - actions.step, high + actions.step)  # a row outside comes in first
    sized = space.at(feature, space.index(feature, clip(base + sign * actions.amount, low, high)))
    value = xp.where(sign == 0, actions.amount, sized)
    shorter = xp.where(actions.follows, xp.roll(value, 1, axis=1), first)
    offered = query.permits(root.row[:, None], feature, value)
    offered &= (sign == 0) | ((value - shorter) * sign > 0)
    row, action = xp.nonzero(offered)
    tried, owner = Moves(row, feature[action], value[row, action]), positions(row)
    if query.on_copy and actions.thresholds.known.any():
        tried, owner = _at_thresholds(query, actions, tried, sign[action], shorter[row, action])
    distance = peek(query, root, tried).distance
    best = _most_helpful(owner, distance)
    row, action = row[owner[best]], action[owner[best]]
    offered, gain = xp.zeros_like(offered), xp.zeros_like(value)
    offered[row, action], value[row, action] = True, tried.value[best]
    gain[row, action] = at_least(root.distance[row] - distance[best], -1e6)
    cost = space.cost(feature, first, value)
    least = xp.where(
        sign == 0, cost, at_least(space.cost(feature, first, shorter), space.change_cost)
    )
    return Menu(actions, value, offered, cost, least, gain)


def _at_thresholds(
    query: Query, actions: Actions, moves: Moves, sign: Array, shorter: Array
) -> tuple[Moves, Array]:
    """Replace each move by the thresholds that it passes and a smaller size does not.

    Returns the new moves, and which move each came from. A move that passes no threshold is
    dropped, unless a rule reads its feature.
    """
    thresholds, links = actions.thresholds, query.problem.links
    owner, value = thresholds.between(moves.feature, sign, shorter, moves.value)
    row, feature = moves.parent[owner], moves.feature[owner]
    value = clip(value, query.low[row, feature], query.high[row, feature])
    if query.problem.space.has_codes:
        permitted = query.permits(row, feature, value)
        owner, value = owner[permitted], value[permitted]
    plain = where_true((links.ruled | ~thresholds.known)[moves.feature])
    if len(plain):
        owner, value = np.append(owner, plain), np.append(value, moves.value[plain])
        order = np.argsort(owner, kind="stable")
        owner, value = owner[order], value[order]
    return Moves(moves.parent[owner], moves.feature[owner], value), owner


def _most_helpful(owner: Array, distance: Array) -> Array:
    """Pick the nearest success of each owner, or else what leaves the least distance.

    Of equal failures the farthest is taken, since it may help once something else has changed.
    """
    xp = namespace(owner)
    backwards = len(owner) - 1 - positions(owner)
    key = xp.where(distance > 0, distance, -1.0 - backwards)
    return xp.flip(backwards[best_in_groups(-owner[backwards], key[backwards], 1)])


def hybrid_moves(query: Query, state: State, parent: Array, feature: Array, amount: Array) -> Moves:
    """Read amounts from -1 to 1 as the lowest to the highest value within reach."""
    xp, space, row = namespace(amount), query.problem.space, state.row[parent]
    first, low, high = query.start[row, feature], query.low[row, feature], query.high[row, feature]
    share = (xp.clip(xp.astype(amount, xp.float64), -1.0, 1.0) + 1) / 2
    wanted = low + share * (high - low)
    value = space.at(feature, space.index(feature, wanted))
    upward = (first <= low) | ((wanted >= first) & (first < high))
    value = xp.where(value == first, space.beyond(feature, first, 2.0 * upward - 1), value)
    for i in where_true(~space.numeric).tolist():
        own = where_true(feature == i)
        levels = xp.arange(len(space.features[i].levels), dtype=xp.float64, device=value.device)
        allowed = query.permits(row[own, None], feature[own, None], levels)
        passed = xp.cumulative_sum(xp.astype(allowed, xp.int64), axis=1)
        chosen = xp.floor(share[own, None] * passed[:, -1:] * (1 - 1e-12))
        value[own] = xp.astype(xp.sum(passed <= chosen, axis=1), xp.float64)
    return Moves(parent, feature, value)
