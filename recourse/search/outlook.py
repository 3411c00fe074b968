"""An estimate of the cost still to come, from what each action gains alone.

If gains added up, finishing would be a knapsack problem. At any price for a unit of gain, the
distance left times the price, less what the open features would earn at that price, is a lower
bound on its cost. The estimate is the best such bound over a few prices.
"""

from __future__ import annotations

from ..arrays import Array, at_least, like, namespace
from ..envs.actions import Menu
from ..envs.transition import Moves, State

_MARKUPS = (0.5, 1.0, 1.3, 1.7, 2.3, 3.2, 5.0, 9.0, 20.0, 60.0)  # over the best action's own price


class Outlook:
    def __init__(self, menu: Menu, root: State) -> None:
        xp = namespace(menu.gain)
        gain = xp.minimum(at_least(menu.gain, 0.0), root.distance[:, None])
        cheapest = xp.min(xp.where(gain > 0, menu.cost / at_least(gain, 1e-9), xp.inf), axis=1)
        cheapest = at_least(xp.where(xp.isfinite(cheapest), cheapest, 0.0), 1e-6)
        self._prices = like(_MARKUPS, gain)[:, None] * cheapest  # (prices, applicants)
        earned = self._prices[:, None] * gain.T - menu.cost.T
        best = [xp.max(earned[:, first:end], axis=1) for first, end in menu.actions.spans]
        self._earned = at_least(xp.stack(best, axis=2), 0.0)  # (prices, applicants, features)

    def _still_open(self, state: State) -> Array:
        return namespace(state.cost).sum(self._earned[:, state.row] * state.open, axis=2)

    def after(self, state: State, moves: Moves, distance: Array) -> Array:
        """Estimate the cost of finishing, once `moves` have left `distance` to go."""
        row = state.row[moves.parent]
        earned = self._still_open(state)[:, moves.parent] - self._earned[:, row, moves.feature]
        return namespace(distance).max(self._prices[:, row] * distance - earned, axis=0)
