"""Hill climbing on trees, for applicants who need nearly the best score within reach."""

from __future__ import annotations

import numpy as np

from ..arrays import Array, best_in_groups
from ..envs.transition import Moves, State, advance, peek
from .guides import Board

MOST_ROUNDS = 24


def climb(board: Board, taken: Array) -> State:
    """Make the most helpful move while there is one.

    Unlike the beam, this tries every threshold afresh at each step, and may revise a change.
    """
    query = board.query
    state = board.root[~taken.any(axis=(1, 2))]  # only for an applicant's first plan
    found = [state[:0]]
    for done in range(MOST_ROUNDS):
        if not len(state):
            break
        moves = _all_moves(board, state)
        outcome = peek(query, state, moves)
        best = best_in_groups(moves.parent, outcome.distance, 1)
        # Gains shrink from round to round, so give up where this pace would not get there.
        left, rounds = outcome.distance[best], max(query.problem.max_changes - done, 3)
        best = best[left < rounds * (state.distance[moves.parent[best]] - left)]
        state = advance(query, state, moves[best], outcome[best])
        found.append(state[state.solved])
        state = state[~state.solved]
    plans = State.join(found)
    return plans[np.argsort(plans.row)]


def _all_moves(board: Board, state: State) -> Moves:
    query, menu, thresholds = board.query, board.menu, board.actions.thresholds
    free = state.changed.sum(axis=1, keepdims=True) < query.problem.max_changes
    usable = (state.changed | free) & board.root.open[state.row]
    parent, feature = np.nonzero(usable & thresholds.known)
    owner, value = thresholds.within_reach(query, state.row[parent], feature)
    stops = Moves(parent[owner], feature[owner], value)
    stops = stops[query.permits(state.row[stops.parent], stops.feature, stops.value)]
    others = menu.offered[state.row] & (usable & ~thresholds.known)[:, board.actions.feature]
    moves = Moves.join([stops, menu.moves(state, *np.nonzero(others))])
    return moves[np.argsort(moves.parent, kind="stable")]
