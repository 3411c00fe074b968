"""Beam search over the MDP, for all applicants at once."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, best_in_groups, cells
from ..envs.transition import Outcome, State, apply_moves, cost_of, score_moves
from .guides import Board, Guide, Ranked
from .repair import with_repairs

MOST_STEPS = 32
# The cost to go is mostly too hopeful, so ranking weighs it up. It is too gloomy where changes help
# each other, so pruning weighs it down.
_WHEN_RANKING, _WHEN_PRUNING = 2.0, 0.9


@dataclass(frozen=True)
class Width:
    """One applicant's budget at each step."""

    states: int  # kept
    moves: int  # tried from each state
    first_moves: int  # tried from the applicant's own row
    finalists: int  # successful plans returned
    thrifty: bool = True  # rank states by likely cost; otherwise by nearness to success


@dataclass
class _Tried(Ranked, Outcome):
    """Moves with where they lead."""

    row: Array
    cost: Array
    leading: Array  # whether the guide's first choices lead to it, as far as is known


def beam_search(
    guide: Guide,
    width: Width,
    board: Board,
    taken: Array,
    starts: State | None = None,
    limit: Array | None = None,
) -> State:
    """Return each applicant's most promising successful states.

    `taken` (applicants, plans, features) holds the features changed by earlier plans. No state
    returned changes all of such a set, or only a part of one. The search sets out from `starts`,
    or else the applicants' own rows, and gives up on states that would cost over `limit`.
    """
    query, state = board.query, board.root if starts is None else starts
    to_beat = np.full(len(query), np.inf) if limit is None else limit + 0.0
    finished, promise = [state[:0]], [state.cost[:0]]
    leading = ~np.any(state.changed, axis=1)
    for depth in range(min(query.problem.max_changes, MOST_STEPS)):
        state = _without_supersets(state, taken)
        count = width.moves if depth else width.first_moves
        moves = guide(board, state, to_beat[state.row] - state.cost, count)
        moves = with_repairs(query, state, moves) if count > 1 else moves
        tried = _try(board, state, moves, leading)
        solved = tried.solved
        if np.any(solved):
            won, likely = _winners(
                board, state, tried[np.flatnonzero(solved)], taken, width.finalists
            )
            finished.append(apply_moves(query, state, won, won))
            promise.append(likely)
            best = best_in_groups(won.row, likely, 1)
            to_beat[won.row[best]] = np.minimum(to_beat[won.row[best]], 1.02 * likely[best])
        hopeful = tried.cost + query.problem.space.change_cost < to_beat[tried.row]
        if not len(alive := np.flatnonzero(hopeful & ~solved & np.isfinite(tried.gap))):
            break
        if not len(kept := _survivors(board, state, tried[alive], to_beat, width)):
            break
        state, leading = apply_moves(query, state, kept, kept), kept.leading
    found, likely = State.join(finished), np.concatenate(promise)
    order = np.argsort(found.row, stable=True)
    return found[order[best_in_groups(found.row[order], likely[order], width.finalists)]]


def _try(board: Board, state: State, moves: Ranked, leading: Array) -> _Tried:
    outcome = score_moves(board.query, state, moves)
    cost = state.cost[moves.parent] + cost_of(board.query, state, moves)
    row = state.row[moves.parent]
    made = moves.parent, moves.feature, moves.value, moves.key
    return _Tried(outcome.gap, outcome.violation, *made, row, cost, leading[moves.parent])


def _winners(
    board: Board, state: State, won: _Tried, taken: Array, count: int
) -> tuple[_Tried, Array]:
    """Keep the successes likely to cost least once their last change stops at the target."""
    space = board.query.problem.space
    if taken.shape[1]:
        within = ~np.any(state.changed[won.parent][:, None] & ~taken[won.row], axis=2)
        won = won[~np.any(within & taken[won.row, :, won.feature], axis=1)]
    spare = -won.gap / np.maximum(np.maximum(state.gap[won.parent], 0.0) - won.gap, 1e-12)
    first = cells(board.query.start, won.row, won.feature)
    steps = np.maximum(
        abs(space.index(won.feature, won.value) - space.index(won.feature, first)), 1
    )
    spare = np.floor(spare * steps) / steps  # only whole steps can be taken back
    size = won.cost - state.cost[won.parent] - space.change_cost
    smooth = space.numeric & ~(board.actions.thresholds.known & board.query.on_copy)
    smooth = (smooth & ~board.query.problem.formulas.ruled)[won.feature]
    likely = won.cost - np.where(smooth & (state.violation[won.parent] == 0), spare * size, 0.0)
    kept = best_in_groups(won.row, likely, count, won.parent * len(space) + won.feature)
    return won[kept], likely[kept]


def _survivors(board: Board, state: State, tried: _Tried, to_beat: Array, width: Width) -> _Tried:
    """Keep the best states, and the best for each set of changed features before any other.

    The guide's own path always stays, since a trained one sees what the cost to go cannot.
    """
    if width.moves == 1:
        return tried
    space = board.query.problem.space
    distance = tried.distance
    ahead = np.maximum(board.cost_to_go.after(state, tried, distance), space.change_cost)
    own = np.flatnonzero(tried.leading)
    tried.leading[own] = False
    tried.leading[own[best_in_groups(tried.row[own], tried.key[own], 1)]] = True
    near = np.flatnonzero(tried.leading | (tried.cost + _WHEN_PRUNING * ahead < to_beat[tried.row]))
    # With no progress to go by, a larger change is the more likely to matter later.
    key = tried.cost + _WHEN_RANKING * ahead if width.thrifty else distance - 1e-9 * tried.cost
    tags = np.sum(state.changed * space.marks, axis=1)[tried.parent] + space.marks[tried.feature]
    row, key = tried.row[near], key[near]
    key[tried.leading[near]] = -np.inf
    key[best_in_groups(row, key, width.states, tags[near])] = -np.inf
    return tried[near[best_in_groups(row, key, width.states)]]


def _without_supersets(state: State, taken: Array) -> State:
    """Close each feature that would complete the set of an earlier plan."""
    if not taken.shape[1]:
        return state
    lacking = taken[state.row] & ~state.changed[:, None]
    last = np.any(lacking & (np.sum(lacking, axis=2, keepdims=True) == 1), axis=1)
    return replace(state, open=state.open & ~last)
