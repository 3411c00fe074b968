"""An estimate of the cost still to come, from what each action gains alone.

If gains added up, finishing would be a knapsack problem. At any price for a unit of gain, the
distance left times the price, less what the open features would earn at that price, is a lower
bound on its cost. The estimate is the best such bound over a few prices.
"""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..envs.action_table import ActionTable
from ..envs.transition import Moves, State

_MARKUPS = (0.5, 1.0, 1.3, 1.7, 2.3, 3.2, 5.0, 9.0, 20.0, 60.0)  # over the best action's own price


class CostToGo:
    def __init__(self, action_table: ActionTable, root: State) -> None:
        gain = np.minimum(np.maximum(action_table.gain, 0.0), root.distance[:, None])
        cheapest = np.min(
            np.where(gain > 0, action_table.cost / np.maximum(gain, 1e-9), np.inf), axis=1
        )
        cheapest = np.maximum(np.where(np.isfinite(cheapest), cheapest, 0.0), 1e-6)
        prices = np.asarray(_MARKUPS)[:, None] * cheapest
        self._prices = prices.astype(np.float32)  # (prices, applicants)
        gain, cost = _by_action(gain), _by_action(action_table.cost)
        earned = self._prices[:, None] * gain - cost
        best = [np.max(earned[:, first:end], axis=1) for first, end in action_table.actions.spans]
        self._earned = np.maximum(np.stack(best, axis=1), 0.0)  # (prices, features, applicants)

    def after(self, state: State, moves: Moves, distance: Array) -> Array:
        """Estimate the cost of finishing, once `moves` have left `distance` to go."""
        row = state.row[moves.parent]
        prices, _, applicants = self._earned.shape
        still_open = np.sum(np.take(self._earned, state.row, axis=2) * state.open.T, axis=1)
        flat = np.reshape(self._earned, (prices, -1))
        bound = np.take(self._prices, row, axis=1)
        bound *= distance.astype(np.float32)
        bound -= np.take(still_open, moves.parent, axis=1)
        bound += np.take(flat, moves.feature * applicants + row, axis=1)
        return np.max(bound, axis=0).astype(np.float64)


def _by_action(table: Array) -> Array:
    """Transpose in memory too, since NumPy is slow along a short last axis."""
    return np.reshape(np.reshape(table.T, (-1,)).astype(np.float32), table.T.shape)
