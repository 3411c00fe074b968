"""Hill climbing, for applicants who need nearly the best score, or changes that hurt when alone."""

from __future__ import annotations

import numpy as np

from ..arrays import Array, best_in_groups
from ..envs.transition import Moves, State, apply_moves, score_moves
from .guides import Board

MOST_ROUNDS = 24


def climb(board: Board, taken: Array) -> State:
    """Make the most helpful move while there is one.

    Unlike the beam, this tries every move afresh at each step, and may revise a change.
    """
    query = board.query
    state = board.root[~np.any(taken, axis=(1, 2))]  # only for an applicant's first plan
    found = [state[:0]]
    for done in range(MOST_ROUNDS):
        if not len(state):
            break
        moves = _all_moves(board, state)
        outcome = score_moves(query, state, moves)
        best = best_in_groups(moves.parent, outcome.distance, 1)
        # Gains shrink from round to round, so give up where this pace would not get there.
        left, rounds = outcome.distance[best], max(query.problem.max_changes - done, 3)
        best = best[left < rounds * (state.distance[moves.parent[best]] - left)]
        state = apply_moves(query, state, moves[best], outcome[best])
        found.append(state[state.solved])
        state = state[~state.solved]
    plans = State.join(found)
    return plans[np.argsort(plans.row)]


def _all_moves(board: Board, state: State) -> Moves:
    query, action_table, thresholds = board.query, board.action_table, board.actions.thresholds
    known = thresholds.known
    free = np.sum(state.changed, axis=1, keepdims=True) < query.problem.max_changes
    usable = (state.changed | free) & board.root.open[state.row]
    others = action_table.offered[state.row] & (usable & ~known)[:, board.actions.feature]
    moves = action_table.moves(state, *np.nonzero(others))
    if not np.any(known):
        return moves
    parent, feature = np.nonzero(usable & known)
    owner, value = thresholds.within_reach(query, state.row[parent], feature)
    stops = Moves(parent[owner], feature[owner], value)
    moves = Moves.join([stops[query.permits(state.row[stops.parent], stops.feature, value)], moves])
    return moves[np.argsort(moves.parent, stable=True)]
