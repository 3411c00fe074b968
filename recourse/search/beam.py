"""Beam search over the MDP, for all applicants at once."""

from __future__ import annotations

from dataclasses import dataclass

from ..arrays import Array, at_least, best_in_groups, filled, namespace, where_true
from ..envs.transition import Moves, Outcome, State, added_cost, advance, peek
from .guides import HOPELESS, Board, Guide
from .repair import with_repairs

MOST_STEPS = 24


@dataclass(frozen=True)
class Width:
    """One applicant's budget at each step."""

    states: int  # kept
    moves: int  # tried from each state
    first_moves: int  # tried from the applicant's own row
    finalists: int  # successful plans returned
    thrifty: bool = True  # rank states by likely cost; otherwise by nearness to success


def beam_search(board: Board, guide: Guide, width: Width, taken: Array) -> State:
    """Return each applicant's most promising successful states.

    `taken` (applicants, plans, features) holds the features changed by earlier plans. No state
    returned changes all of such a set, or only a part of one.
    """
    query, state = board.query, board.root
    xp = namespace(state.cost)
    cheapest = filled(len(state), xp.inf, state.cost)
    finished, promise = [state[:0]], [state.cost[:0]]
    for depth in range(min(query.problem.max_changes, MOST_STEPS)):
        state = _without_supersets(state, taken)
        count = width.moves if depth else width.first_moves
        moves = guide(board, state, cheapest[state.row] - state.cost, count)
        if width.first_moves > 1:
            moves = with_repairs(query, state, moves)
        outcome = peek(query, state, moves)
        row = state.row[moves.parent]
        cost = state.cost[moves.parent] + added_cost(query, state, moves)

        won = where_true(outcome.solved)
        won = won[~_part_of_taken(state, moves[won], taken)]
        best = won[best_in_groups(row[won], cost[won], 1)]
        cheapest[row[best]] = xp.minimum(cheapest[row[best]], cost[best])
        likely = _cost_if_tightened(board, state, moves[won], outcome[won], cost[won])
        lane = moves.parent[won] * state.open.shape[1] + moves.feature[won]
        kept = best_in_groups(row[won], likely, width.finalists, lane)
        finished.append(advance(query, state, moves[won[kept]], outcome[won[kept]]))
        promise.append(likely[kept])

        hopeful = cost + query.problem.space.change_cost < cheapest[row]
        alive = where_true(hopeful & ~outcome.solved & xp.isfinite(outcome.gap))
        alive = alive[_survivors(board, state, moves[alive], outcome[alive], cost[alive], width)]
        state = advance(query, state, moves[alive], outcome[alive])
        state = state[xp.any(state.open, axis=1)]
        if not len(state):
            break
    found, likely = State.join(finished), xp.concat(promise)
    order = xp.argsort(found.row, stable=True)
    return found[order[best_in_groups(found.row[order], likely[order], width.finalists)]]


def _survivors(
    board: Board, state: State, moves: Moves, outcome: Outcome, cost: Array, width: Width
) -> Array:
    xp, row = namespace(cost), state.row[moves.parent]
    distance, first = outcome.distance, board.root.distance[row]
    # With no progress to go by, a larger change is the more likely to matter later.
    key = distance - 1e-9 * cost
    if width.thrifty:
        progress = first - distance
        key = xp.where(
            progress > 0, cost * first / at_least(progress, 1e-6), 1e3 * HOPELESS**0.5 + key
        )
    return best_in_groups(row, key, width.states, _tags(board, state, moves, width))


def _tags(board: Board, state: State, moves: Moves, width: Width) -> Array:
    """Give moves that end with the same features changed the same number."""
    xp, every = namespace(moves.value), board.query.problem.space.every
    marks = (every + 1) ** 3 * 2_654_435_761 % 1_000_000_007
    sets = xp.sum(state.changed * marks, axis=1)
    return sets[moves.parent] + marks[moves.feature]


def _cost_if_tightened(
    board: Board, state: State, moves: Moves, outcome: Outcome, cost: Array
) -> Array:
    """Guess the cost once the last change stops at the target instead of passing it."""
    xp, space = namespace(cost), board.query.problem.space
    before = at_least(state.gap[moves.parent], 0.0)
    spare = -outcome.gap / at_least(before - outcome.gap, 1e-12)
    size = cost - state.cost[moves.parent] - space.change_cost
    smooth = space.numeric & ~(board.actions.thresholds.known & board.query.on_copy)
    return cost - xp.where(smooth[moves.feature], spare * size, 0.0)


def _without_supersets(state: State, taken: Array) -> State:
    """Close each feature that would complete the set of an earlier plan."""
    if not taken.shape[1]:
        return state
    xp = namespace(taken)
    lacking = taken[state.row] & ~state.changed[:, None]
    state = state[where_true(state.row >= 0)]
    state.open &= ~xp.any(lacking & (xp.sum(lacking, axis=2, keepdims=True) == 1), axis=1)
    return state


def _part_of_taken(state: State, moves: Moves, taken: Array) -> Array:
    xp, sets = namespace(taken), taken[state.row[moves.parent]]
    holds_earlier = ~xp.any(state.changed[moves.parent][:, None] & ~sets, axis=2)
    return xp.any(holds_earlier & taken[state.row[moves.parent], :, moves.feature], axis=1)
