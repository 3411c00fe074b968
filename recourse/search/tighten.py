"""Drop and shorten the changes of successful plans, all plans at once."""

from __future__ import annotations

from itertools import cycle

import numpy as np

from ..arrays import Array, best_in_groups, clip
from ..envs.thresholds import Thresholds
from ..envs.transition import Moves, Outcome, State, apply_moves, arrived, cost_of, score_moves
from ..plans.check import Proposals, working
from ..problem.query import Query

MOST_ROUNDS = 200  # reached only where rules make two changes give way in turn, by tiny steps
_MIDDLE, _BY_LINE = 1, 6  # among the `_points`


def tightened(query: Query, proposals: Proposals) -> Proposals:
    """Keep the proposals that succeed, and drop and shorten their changes until none can be.

    Args:
        query: The applicants, as `propose` is given them.
        proposals: Candidate plans for them.

    Returns:
        The plans that succeed, each with no more change than it needs.

    Example:
        >>> from recourse.problem.query import make_query
        >>> query, faults = make_query(problem, denied)
        >>> generous = rc.Proposals(np.array([0]), np.array([[55.0, 2.0]]))
        >>> rc.tightened(query, generous).values.tolist()
        [[40.0, 5.0]]
    """
    plans = working(query, proposals)
    if not len(plans):
        return plans
    states = arrived(query, plans.row, plans.values)
    values = tighten(query, Thresholds(query.problem), states).values
    return Proposals(plans.row, values, plans.found_by)


def tighten(query: Query, thresholds: Thresholds, plans: State, frugal: bool = False) -> State:
    """Make the one cut that saves most, and again until none is left. `plans` is changed.

    If `frugal`, it scores as few rows as it can, in more calls.
    """
    live, pending = np.arange(len(plans.row)), plans.changed
    for _ in range(MOST_ROUNDS):
        plan, feature = np.nonzero(pending)
        if not len(plan):
            break
        state = plans[live]
        present = Moves(plan, feature, state.values[plan, feature])
        cuts = _shortest(query, thresholds, state, present, frugal)
        if not len(shorter := np.flatnonzero(cuts.value != present.value)):
            break
        cuts, present = cuts[shorter], present[shorter]
        added = cost_of(query, state, cuts) - cost_of(query, state, present)
        cuts = cuts[best_in_groups(cuts.parent, added, 1)]
        live = live[cuts.parent]
        plans[live] = apply_moves(query, state, cuts)
        # One cut can make room for another, but the change just cut is as short as it can be.
        pending = plans.changed[live]
        pending[np.arange(len(live)), cuts.feature] = False
    return plans


def _shortest(
    query: Query, thresholds: Thresholds, plans: State, present: Moves, frugal: bool
) -> Moves:
    """Return for each change the least that still succeeds, with the plan's others as they are."""
    space = query.problem.space
    first = query.start[plans.row[present.parent], present.feature]
    dropped, is_loose = _first_trials(query, thresholds, plans, present, first)
    best = Moves(present.parent, present.feature, np.where(dropped.solved, first, present.value))
    sized = ~dropped.solved & ~space.nominal[present.feature] & is_loose
    if query.on_copy and len(stepped := np.flatnonzero(sized & thresholds.known[present.feature])):
        best[stepped], settled = _at_thresholds(query, thresholds, plans, best[stepped])
        sized[stepped[settled]] = False
    if len(rest := np.flatnonzero(sized)):
        best[rest] = _by_bracketing(query, plans, best[rest], dropped.gap[rest], frugal)
    return best


def _first_trials(
    query: Query, thresholds: Thresholds, plans: State, present: Moves, first: Array
) -> tuple[Outcome, Array]:
    """Score each change dropped, and say whether a shorter one may succeed.

    On a linear model or a network, it may only if one step less does.
    """
    dropped = Moves(present.parent, present.feature, first)
    if not query.on_copy or not thresholds.smooth:
        return score_moves(query, plans, dropped), np.ones(len(present), bool)
    less = query.problem.space.beyond(
        present.feature, present.value, np.sign(first - present.value)
    )
    both = Moves.join([dropped, Moves(present.parent, present.feature, less)])
    outcome = score_moves(query, plans, both)
    return outcome[: len(present)], outcome.solved[len(present) :]


def _succeeds(query: Query, plans: State, moves: Moves) -> tuple[Array, Outcome]:
    outcome = score_moves(query, plans, moves)
    permitted = query.permits(plans.row[moves.parent], moves.feature, moves.value)
    return outcome.solved & permitted, outcome


def _at_thresholds(
    query: Query, thresholds: Thresholds, plans: State, present: Moves
) -> tuple[Moves, Array]:
    """Try every threshold on the way, as trees are not monotone. Say where one step less fails."""
    row, feature = plans.row[present.parent], present.feature
    first = query.start[row, feature]
    sign = np.sign(present.value - first)
    owner, value = thresholds.between(query, row, feature, sign, first, present.value)
    works = np.flatnonzero(
        score_moves(query, plans, Moves(present.parent[owner], feature[owner], value)).solved
    )
    if query.problem.space.has_codes:
        works = works[query.permits(row[owner[works]], feature[owner[works]], value[works])]
    nearest = works[np.diff(owner[works], prepend=-1) > 0]
    present.value[owner[nearest]] = value[nearest]
    settled = thresholds.complete[feature]
    if len(unsure := np.flatnonzero(~settled)):
        less = present[unsure]
        less.value = query.problem.space.beyond(less.feature, less.value, -sign[unsure])
        settled[unsure] = ~_succeeds(query, plans, less)[0]
    return present, settled


def _by_bracketing(
    query: Query, plans: State, present: Moves, gap_if_dropped: Array, frugal: bool
) -> Moves:
    """Close in from a failing and a succeeding value until they are one step apart."""
    space = query.problem.space
    feature = present.feature
    row = plans.row[present.parent]
    first = query.start[row, feature]
    sign = np.sign(present.value - first)
    entry = clip(
        space.beyond(feature, first, sign), query.low[row, feature], query.high[row, feature]
    )
    # Grid indices times the sign, so that shorter is always lower.
    bad, good = sign * space.index(feature, entry) - 1, sign * space.index(feature, present.value)
    bad_gap, good_gap = gap_if_dropped + 0.0, plans.gap[present.parent]
    choices = cycle([_BY_LINE, _BY_LINE, _MIDDLE] if frugal else [None])
    while len(live := np.flatnonzero(good - bad > 1)):
        points = _points(bad[live], good[live], bad_gap[live], good_gap[live], next(choices))
        fresh = points > np.concatenate([bad[live, None], points[:, :-1]], axis=1)
        item, place = np.nonzero(fresh)
        owner, index = live[item], points[item, place]
        value = space.at(feature[owner], sign[owner] * index)
        works, outcome = _succeeds(
            query, plans, Moves(present.parent[owner], feature[owner], value)
        )
        hits = np.flatnonzero(works)
        hits = hits[best_in_groups(owner[hits], index[hits], 1)]
        good[owner[hits]], good_gap[owner[hits]] = index[hits], outcome.gap[hits]
        misses = np.flatnonzero(index < good[owner])
        misses = misses[best_in_groups(owner[misses], -index[misses], 1)]
        bad[owner[misses]], bad_gap[owner[misses]] = index[misses], outcome.gap[misses]
    return Moves(present.parent, feature, space.at(feature, sign * good))


def _points(bad: Array, good: Array, bad_gap: Array, good_gap: Array, only: int | None) -> Array:
    """Pick indices between two: evenly, and around where a straight line would cross the target."""
    width = (good - bad)[:, None]
    drop = np.clip(bad_gap, 0.0, 1e9)
    guess = np.ceil(bad[:, None] + width * (drop / np.maximum(drop - good_gap, 1e-300))[:, None])
    even = np.floor(bad[:, None] + width * np.asarray([0.25, 0.5, 0.75, 1.0]))
    near = np.floor(width / 64)
    points = np.concatenate([even, guess - 1 - near, guess - 1, guess, guess + near], axis=1)
    points = points if only is None else points[:, only : only + 1]
    return np.sort(clip(points, bad[:, None] + 1, good[:, None] - 1), axis=1)
