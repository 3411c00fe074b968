"""Drop and shorten the changes of successful plans, all plans at once."""

from itertools import cycle

import numpy as np

from ..arrays import Bools, Floats, Ints, best_in_groups, clip
from ..envs.thresholds import Thresholds
from ..envs.transition import (
    Moves,
    Outcome,
    State,
    added_cost,
    apply_moves,
    arrived,
    score_moves,
    values_after,
)
from ..plans.check import Proposals, working
from ..problem.query import Query

MOST_ROUNDS = 200  # reached only where rules make two changes give way in turn, by tiny steps
# Among the `_points`.
_MIDDLE = 1
_BY_LINE = 6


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
    live = np.arange(len(plans))
    pending = plans.changed
    for _ in range(MOST_ROUNDS):
        plan, feature = np.nonzero(pending)
        if not len(plan):
            break
        state = plans[live]
        present = Moves(plan, feature, state.values[plan, feature])
        least = shortest(query, thresholds, state, present, frugal=frugal)
        shorter = np.flatnonzero(least.value != present.value)
        if not len(shorter):
            break
        least = least[shorter]
        added = added_cost(query, state, least)
        if query.problem.cost_function is not None:  # by it, less may cost more
            least = least[added <= 0]
            added = added[added <= 0]
            if not len(least):
                break
        least = least[best_in_groups(least.parent, added, 1)]
        live = live[least.parent]
        plans[live] = apply_moves(query, state, least)
        # One cut can make room for another, but the change just cut is as short as it can be.
        pending = plans.changed[live]
        pending[np.arange(len(live)), least.feature] = False
    return plans


def cuts(query: Query, plans: Proposals) -> tuple[Proposals, Ints]:
    """List the plans that must fail for these to be tight, and the plan that each comes from.

    They are each change one step shorter, and each dropped. Some may break a limit or a rule.
    """
    space = query.problem.space
    plan, feature = np.nonzero(plans.values != query.start[plans.row])
    own = query.start[plans.row[plan], feature]
    present = plans.values[plan, feature]
    shorter = space.beyond(feature, present, np.sign(own - present))
    # An applicant's own value may lie between two on the grid.
    has_shorter = ~space.nominal[feature] & ((shorter - own) * (present - own) > 0)
    moves = Moves.join([Moves(plan, feature, shorter)[has_shorter], Moves(plan, feature, own)])
    moves = moves[np.argsort(moves.parent, kind="stable")]
    return Proposals(plans.row[moves.parent], values_after(plans.values, moves)), moves.parent


def shortest(
    query: Query, thresholds: Thresholds, plans: State, present: Moves, *, frugal: bool
) -> Moves:
    """Return for each change the least that still succeeds, with the plan's others as they are."""
    own = query.start[plans.row[present.parent], present.feature]
    is_smooth = query.on_copy and thresholds.smooth
    dropped, may_shrink = _first_trials(query, plans, present, own, is_smooth=is_smooth)
    best = Moves(present.parent, present.feature, np.where(dropped.solved, own, present.value))
    is_open = may_shrink & ~dropped.solved & ~query.problem.space.nominal[present.feature]
    stepped = np.flatnonzero(is_open & thresholds.known[present.feature])
    if query.on_copy and len(stepped):
        best[stepped], settled = _at_thresholds(query, thresholds, plans, best[stepped])
        is_open[stepped[settled]] = False
    rest = np.flatnonzero(is_open)
    if len(rest):
        best[rest] = _by_bracketing(query, plans, best[rest], dropped.gap[rest], frugal=frugal)
    return best


def _first_trials(
    query: Query, plans: State, present: Moves, own: Floats, *, is_smooth: bool
) -> tuple[Outcome, Bools]:
    """Score each change dropped, and say whether a shorter one may succeed.

    On a linear model or a network, it is taken to only if one step less does.
    """
    dropped = Moves(present.parent, present.feature, own)
    if not is_smooth:
        return score_moves(query, plans, dropped), np.ones(len(present), bool)
    space = query.problem.space
    less = space.beyond(present.feature, present.value, np.sign(own - present.value))
    both = Moves.join([dropped, Moves(present.parent, present.feature, less)])
    outcome = score_moves(query, plans, both)
    return outcome[: len(present)], outcome.solved[len(present) :]


def _succeeds(query: Query, plans: State, moves: Moves) -> tuple[Bools, Outcome]:
    outcome = score_moves(query, plans, moves)
    permitted = query.permits(plans.row[moves.parent], moves.feature, moves.value)
    return outcome.solved & permitted, outcome


def _at_thresholds(
    query: Query, thresholds: Thresholds, plans: State, present: Moves
) -> tuple[Moves, Bools]:
    """Try every threshold on the way, as trees are not monotone. Say where one step less fails."""
    row = plans.row[present.parent]
    feature = present.feature
    own = query.start[row, feature]
    sign = np.sign(present.value - own)
    owner, value = thresholds.between(
        query, row, feature, sign=sign, after=own, until=present.value
    )
    stops = Moves(present.parent[owner], feature[owner], value)
    works = np.flatnonzero(_succeeds(query, plans, stops)[0])
    nearest = works[np.diff(owner[works], prepend=-1) > 0]
    present.value[owner[nearest]] = value[nearest]
    settled = thresholds.complete[feature]
    unsure = np.flatnonzero(~settled)
    if len(unsure):
        less = present[unsure]
        less.value = query.problem.space.beyond(less.feature, less.value, -sign[unsure])
        settled[unsure] = ~_succeeds(query, plans, less)[0]
    return present, settled


def _by_bracketing(
    query: Query, plans: State, present: Moves, gap_if_dropped: Floats, *, frugal: bool
) -> Moves:
    """Close in from a failing and a succeeding value until they are one step apart."""
    space = query.problem.space
    feature = present.feature
    row = plans.row[present.parent]
    own = query.start[row, feature]
    sign = np.sign(present.value - own)
    entry = clip(
        space.beyond(feature, own, sign), query.low[row, feature], query.high[row, feature]
    )
    # Grid indices times the sign, so that shorter is always lower.
    bad = sign * space.index(feature, entry) - 1
    good = sign * space.index(feature, present.value)
    bad_gap = gap_if_dropped.copy()
    good_gap = plans.gap[present.parent]
    choices = cycle([_BY_LINE, _BY_LINE, _MIDDLE] if frugal else [None])
    while len(live := np.flatnonzero(good - bad > 1)):
        points = _points(bad[live], good[live], bad_gap[live], good_gap[live], only=next(choices))
        is_fresh = points > np.concatenate([bad[live, None], points[:, :-1]], axis=1)
        item, place = np.nonzero(is_fresh)
        owner = live[item]
        index = points[item, place]
        value = space.at(feature[owner], sign[owner] * index)
        tried = Moves(present.parent[owner], feature[owner], value)
        works, outcome = _succeeds(query, plans, tried)

        hits = np.flatnonzero(works)
        hits = hits[best_in_groups(owner[hits], index[hits], 1)]
        good[owner[hits]] = index[hits]
        good_gap[owner[hits]] = outcome.gap[hits]
        misses = np.flatnonzero(index < good[owner])
        misses = misses[best_in_groups(owner[misses], -index[misses], 1)]
        bad[owner[misses]] = index[misses]
        bad_gap[owner[misses]] = outcome.gap[misses]
    return Moves(present.parent, feature, space.at(feature, sign * good))


def _points(
    bad: Floats, good: Floats, bad_gap: Floats, good_gap: Floats, *, only: int | None
) -> Floats:
    """Pick indices between two: evenly, and around where a straight line would cross the target."""
    width = (good - bad)[:, None]
    drop = np.clip(bad_gap, 0.0, 1e9)
    guess = np.ceil(bad[:, None] + width * (drop / np.maximum(drop - good_gap, 1e-300))[:, None])
    even = np.floor(bad[:, None] + width * np.asarray([0.25, 0.5, 0.75, 1.0]))
    near = np.floor(width / 64)
    points = np.concatenate([even, guess - 1 - near, guess - 1, guess, guess + near], axis=1)
    points = points if only is None else points[:, only : only + 1]
    return np.sort(clip(points, bad[:, None] + 1, good[:, None] - 1), axis=1)
