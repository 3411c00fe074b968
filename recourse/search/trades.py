"""Make plans cheaper under a cost function, which need not be a sum over the changes.

The beam prices each change as if it stood alone. A *trade* gives up a part of a plan, makes up for
that with one feature, and is kept if the function says that the whole plan then costs less.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Bools, Floats, Ints, best_in_groups
from ..envs.actions import Actions
from ..envs.transition import Moves, State, arrived, score_moves, values_after
from ..plans import passes
from ..plans.check import Proposals, cheapest
from ..problem.query import Query
from .further import is_new
from .tighten import shortest, tighten

_MOST_ROUNDS = 24
_FIRST_SHARE = 0.5  # of a change, that is given up. It is halved whenever no trade helps
_LEAST_SHARE = 0.03
_WORTH_IT = 1e-3  # of a plan's cost; a smaller saving is taken, but the share still falls
_ENABLERS = 3  # that are tried for one plan
_FINALISTS = 8  # trades of one plan whose amounts are worked out exactly


def traded(query: Query, actions: Actions, plans: Proposals, taken: Bools) -> Proposals:
    """Trade while that helps. `taken` marks the features of each applicant's earlier plans."""
    query = query.select(plans.row)  # so that each plan has its own applicant
    taken = taken[plans.row]
    owner = np.arange(len(plans))
    starts = plans.values
    # A change that makes others cheaper pays only after some trades, so it gets a start of its own.
    enablers = _enablers(query, actions, plans.values)
    if len(enablers):
        owners = query.select(enablers.parent)
        bases = arrived(owners, np.arange(len(owners)), values_after(plans.values, enablers))
        at_any_cost = np.full(len(owners), np.inf)
        found = _made_up(owners, actions, bases, at_any_cost, taken[enablers.parent])
        owner = np.append(owner, enablers.parent[found.row])
        starts = np.vstack([starts, found.values])

    ends = _descend(query.select(owner), actions, starts, taken[owner])
    values = cheapest(query, Proposals(owner, ends)).values
    is_revised = (values != plans.values).any(axis=1)
    names = [
        name.removesuffix(passes.REVISED) + passes.REVISED if revised else name
        for name, revised in zip(plans.found_by, is_revised, strict=True)
    ]
    return Proposals(plans.row, values, np.array(names, object))


def _descend(query: Query, actions: Actions, values: Floats, taken: Bools) -> Floats:
    """Take each applicant's plan as far as trades lower its cost, and tighten it."""
    best = arrived(query, np.arange(len(query)), values.copy())
    share = np.full(len(query), _FIRST_SHARE)
    for _ in range(_MOST_ROUNDS):
        live = np.flatnonzero(share >= _LEAST_SHARE)
        if not len(live):
            break
        to_beat = best.cost.copy()
        row, values = _with_less(query, best[live], share[live])
        found = _made_up(query, actions, arrived(query, row, values), to_beat, taken)
        best[found.row] = found
        share[best.cost >= to_beat * (1 - _WORTH_IT)] /= 2
    tight = tighten(query, actions.thresholds, best[best.row])
    return np.where(is_new(taken, tight.row, tight.changed)[:, None], tight.values, best.values)


def _enablers(query: Query, actions: Actions, plans: Floats) -> Moves:
    """Find the least changes that `plans` lack, and that pay by making large changes cheaper."""
    moves, begins_lane = _in_lanes(query, actions)
    everything = query.start.copy()
    everything[moves.parent, moves.feature] = moves.value
    least = moves[begins_lane & (plans == query.start)[moves.parent, moves.feature]]
    undone = replace(least, value=query.start[least.parent, least.feature])
    with_it, without = (
        query.cost(least.parent, values_after(everything, own)) for own in (least, undone)
    )
    pays = np.flatnonzero(with_it < without)
    return least[pays[best_in_groups(least.parent[pays], (with_it - without)[pays], _ENABLERS)]]


def _with_less(query: Query, plans: State, share: Floats) -> tuple[Ints, Floats]:
    """List each plan with all its changes cut by a share, and with each one cut or dropped."""
    space = query.problem.space
    own = query.start[plans.row]
    cut = space.nearest(space.every, plans.values + share[:, None] * (own - plans.values))
    one_less = space.beyond(space.every, plans.values, np.sign(own - plans.values))
    cut = np.where(cut == plans.values, one_less, cut)
    is_between = (cut - own) * (plans.values - own) > 0
    cut = np.where(is_between & query.permits(plans.row[:, None], space.every, cut), cut, own)
    cut = np.where(space.nominal, plans.values, cut)

    plan, feature = np.nonzero(plans.changed & (plans.changed.sum(axis=1, keepdims=True) > 1))
    moves = Moves.join([Moves(plan, feature, new[plan, feature]) for new in (cut, own)])
    row = np.concatenate([plans.row, plans.row, plans.row[moves.parent]])
    values = np.vstack([cut, own, values_after(plans.values, moves)])
    order = np.argsort(row, kind="stable")
    return row[order], values[order]


def _made_up(query: Query, actions: Actions, bases: State, to_beat: Floats, taken: Bools) -> State:
    """Finish plans with one more move. Return each applicant's cheapest, if it is an advance."""
    moves, short_of = _nearest_successes(query, actions, bases)
    row = bases.row[moves.parent]
    values = values_after(bases.values, moves)
    changed = values != query.start[row]
    allowed = (changed.sum(axis=1) <= query.problem.max_changes) & is_new(taken, row, changed)
    # The exact amount lies between the two values, and most likely its cost does too.
    ends = [
        query.cost(row, values),
        query.cost(row, values_after(bases.values, replace(moves, value=short_of))),
    ]
    hopeful = np.flatnonzero(allowed & (np.minimum(*ends) < to_beat[row]))
    hopeful = hopeful[best_in_groups(row[hopeful], np.add(*ends)[hopeful], _FINALISTS)]
    if not len(hopeful):
        return bases[hopeful]

    rough = arrived(query, row[hopeful], values[hopeful])
    last = replace(moves[hopeful], parent=np.arange(len(hopeful)))
    last = shortest(query, actions.thresholds, rough, last, frugal=False)
    found = State.join([rough, arrived(query, rough.row, values_after(rough.values, last))])
    found = found[np.argsort(found.row, kind="stable")]
    is_advance = found.solved & (found.cost < to_beat[found.row])
    found = found[is_advance & is_new(taken, found.row, found.changed)]
    return found[best_in_groups(found.row, found.cost, 1)]


def _nearest_successes(query: Query, actions: Actions, bases: State) -> tuple[Moves, Floats]:
    """Find each level that finishes a plan, and each amount's first option that does, either way.

    Returns:
        Those moves, in the order of the plans, and for each the value of the option before it.
    """
    owners = query.select(bases.row)
    moves, begins_lane = _in_lanes(owners, actions)
    own = owners.start[moves.parent, moves.feature]
    short_of = np.where(begins_lane, own, np.roll(moves.value, 1))
    short_of = np.where(query.problem.space.numeric[moves.feature], short_of, moves.value)
    hits = np.flatnonzero(score_moves(query, bases, moves).solved)
    first = hits[np.diff(np.cumsum(begins_lane)[hits], prepend=0) > 0]
    return moves[first], short_of[first]


def _in_lanes(query: Query, actions: Actions) -> tuple[Moves, Bools]:
    """Sort the options into lanes, each leading away from the applicant's own value.

    A feature has a lane for each direction or, if its levels have no order, for each level.

    Returns:
        The options, and which of them begin a lane.
    """
    moves = actions.options(query)
    change = moves.value - query.start[moves.parent, moves.feature]
    way = np.where(query.problem.space.nominal[moves.feature], moves.value, np.sign(change))
    order = np.lexsort((np.abs(change), way, moves.feature, moves.parent))
    lanes = np.column_stack([moves.parent, moves.feature, way])[order]
    return moves[order], np.diff(lanes, axis=0, prepend=-2).any(axis=1)
