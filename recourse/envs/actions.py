"""Actions, discrete and hybrid, and the moves that they stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, best_in_groups, clip, namespace, positions, where_true
from ..problem.problem import Problem
from ..problem.query import Query
from .thresholds import Thresholds
from .transition import Moves, State, legal, peek

# How far an action moves an amount, as a share of its range. One more goes to the limit.
SHARES = (0.01, 0.025, 0.05, 0.09, 0.14, 0.2, 0.28, 0.38, 0.52, 0.72)


class Actions:
    """The discrete actions: a feature with one of its levels, or with a direction and a size."""

    def __init__(self, problem: Problem, shares: Sequence[float] = SHARES) -> None:
        self.shares = tuple(shares)
        self.thresholds = Thresholds(problem)
        lines: list[tuple[int, float, float]] = []
        for i, feature in enumerate(problem.space.features):
            if feature.kind != "numeric":
                lines += [(i, 0.0, level) for level in range(len(feature.levels))]
                continue
            span = min(feature.high - feature.low, feature.max_change or np.inf)
            sizes = np.unique(np.ceil(np.array(shares) * span / feature.step)) * feature.step
            signs = {"up": [1.0], "down": [-1.0], "any": [1.0, -1.0]}[feature.direction]
            lines += [(i, s, size) for s in signs for size in [*sizes[sizes < span], 1e300]]
        self.feature, self.sign, self.amount = map(np.array, zip(*lines, strict=True))
        self.amount = self.amount.astype(float)  # a size, or the position of a level
        self.step = np.array([problem.space.features[i].step for i in self.feature])
        same_lane = (np.diff(self.feature, prepend=-1) == 0) & (np.diff(self.sign, prepend=0) == 0)
        self.follows = same_lane & (self.sign != 0)  # whether a smaller size comes just before

    def __len__(self) -> int:
        return len(self.feature)


@dataclass
class Menu:
    """What each discrete action means for each applicant. Arrays are (applicants, actions)."""

    actions: Actions
    value: Array
    offered: Array
    least_cost: Array  # of any value that no smaller size reaches

    def mask(self, query: Query, state: State) -> Array:
        """Return the legal actions of each state."""
        mask = self.offered[state.row] & state.open[:, self.actions.feature]
        links = query.problem.links
        if links.linked.any():
            parent, action = namespace(mask).nonzero(mask & links.linked[self.actions.feature])
            mask[parent, action] = legal(query, state, self.moves(state, parent, action))
        return mask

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
    least = space.cost(feature, first, xp.where(sign == 0, value, shorter))
    menu = Menu(actions, value, offered, xp.where(least > 0, least, space.change_cost))
    if query.on_copy and actions.thresholds.known.any():
        _snap(query, root, menu, shorter)
    return menu


def _snap(query: Query, root: State, menu: Menu, shorter: Array) -> None:
    """Move each size to the best of the model's thresholds that a smaller size does not reach."""
    actions = menu.actions
    row, action = np.nonzero(menu.offered & actions.thresholds.known[actions.feature])
    feature, sign = actions.feature[action], actions.sign[action]
    owner, value = actions.thresholds.between(
        feature, sign, shorter[row, action], menu.value[row, action]
    )
    # A size that crosses no threshold does nothing, unless a rule reads the feature.
    menu.offered[row, action] = query.problem.links.ruled[feature]
    row, action, feature = row[owner], action[owner], feature[owner]
    value = clip(value, query.low[row, feature], query.high[row, feature])
    distance = peek(query, root, Moves(row, feature, value)).distance
    # Of equals, take the nearest if it succeeds, else the farthest: it may help with another change.
    key = np.where(distance > 0, distance - 1e-12 * (positions(owner) - _first_of(owner)), -1.0)
    best = best_in_groups(owner, key, 1)
    row, action, feature, value = row[best], action[best], feature[best], value[best]
    kept = ~query.problem.links.ruled[feature] | (distance[best] < root.distance[row])
    kept &= query.permits(row, feature, value)
    menu.value[row[kept], action[kept]] = value[kept]
    menu.offered[row[kept], action[kept]] = True


def _first_of(group: Array) -> Array:
    """Return, for each item of sorted groups, where its group begins."""
    return np.maximum.accumulate(np.where(np.diff(group, prepend=-1) > 0, positions(group), 0))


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
