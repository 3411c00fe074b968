"""A last resort for a model that gives no hint of progress, as when it returns only labels."""

from __future__ import annotations

import numpy as np

from ..arrays import Array, best_in_groups, like, namespace, positions, where_true
from ..envs.actions import hybrid_moves
from ..envs.transition import State, arrived
from .guides import Board

TRIES = 256


def corner_search(board: Board, taken: Array) -> State:
    """Push many features to one end or the other at once, in the same ways for all rows."""
    query, root, xp = board.query, board.root, namespace(taken)
    rng, count = np.random.default_rng(0), query.start.shape[1]
    amounts = like(np.clip(rng.normal(0, 4, (TRIES, count)), -1, 1), root.cost)
    rank = rng.random((TRIES, count)).argsort(axis=1)
    chosen = like(rank < query.problem.max_changes, root.cost)
    flat = ~xp.any(board.menu.gain > 0, axis=1) & ~xp.any(taken, axis=(1, 2))
    row = xp.repeat(where_true(flat), TRIES)
    trial = positions(row) % TRIES
    plan, feature = xp.nonzero(chosen[trial] & root.open[row])
    moves = hybrid_moves(query, root, row[plan], feature, amounts[trial[plan], feature])
    kept = query.permits(moves.parent, moves.feature, moves.value)
    values = query.start[row]
    values[plan[kept], feature[kept]] = moves.value[kept]
    states = arrived(query, row, values)
    states = states[states.solved]
    return states[best_in_groups(states.row, states.cost, 4)]
