"""Make plans cheaper under a cost function, which need not be a sum over the changes.

The beam prices each change as if it stood alone. A *trade* gives up a part of a plan, makes up for
that with one feature, and is kept if the function says that the whole plan then costs less.
"""

from dataclasses import dataclass, replace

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
    # A change that makes others cheaper pays only after some trades, so it gets a start of its own.
    enablers = _enablers(query, actions, plans.values)
    owner = np.append(np.arange(len(plans)), enablers.parent)
    kept = np.zeros((len(owner), query.start.shape[1]), bool)
    kept[np.arange(len(plans), len(owner)), enablers.feature] = True
    trader = _Trader(query.select(owner), actions, taken=taken[owner], kept=kept)
    ends = trader.descend(np.vstack([plans.values, values_after(plans.values, enablers)]))
    values = cheapest(query, Proposals(owner[ends.row], ends.values)).values
    is_revised = (values != plans.values).any(axis=1)
    names = [
        name.removesuffix(passes.REVISED) + passes.REVISED if revised else name
        for name, revised in zip(plans.found_by, is_revised, strict=True)
    ]
    return Proposals(plans.row, values, np.array(names, object))


@dataclass(frozen=True)
class _Trader:
    """Trades from one start for each applicant of a query.

    Attributes:
        taken: The features of each applicant's earlier plans.
        kept: The features whose change no trade may drop.
    """

    query: Query
    actions: Actions
    taken: Bools
    kept: Bools

    def descend(self, starts: Floats) -> State:
        """Return the tight plans at which trades stop helping, where a start leads to any."""
        query = self.query
        best = arrived(query, np.arange(len(query)), starts)
        best.cost[~(best.solved & self._allows(best.row, starts))] = np.inf
        share = np.full(len(query), _FIRST_SHARE)
        for _ in range(_MOST_ROUNDS):
            live = np.flatnonzero(share >= _LEAST_SHARE)
            if not len(live):
                break
            to_beat = best.cost.copy()
            row, values = _with_less(query, best[live], share[live])
            found = self._made_up(arrived(query, row, values), to_beat)
            best[found.row] = found
            share[best.cost >= to_beat * (1 - _WORTH_IT)] /= 2
        best = best[np.flatnonzero(np.isfinite(best.cost))]
        tight = tighten(query, self.actions.thresholds, best[np.arange(len(best))])
        is_repeat = ~is_new(self.taken, tight.row, tight.changed)
        tight[is_repeat] = best[is_repeat]
        return tight

    def _allows(self, row: Ints, values: Floats) -> Bools:
        changed = values != self.query.start[row]
        allowed: Bools = changed.sum(axis=1) <= self.query.problem.max_changes
        allowed &= (changed | ~self.kept[row]).all(axis=1)
        return allowed & is_new(self.taken, row, changed)

    def _made_up(self, bases: State, to_beat: Floats) -> State:
        """Finish plans with one more move. Return each applicant's cheapest, if it is a saving."""
        query = self.query
        moves, short_of = _nearest_successes(query, self.actions, bases)
        row = bases.row[moves.parent]
        values = values_after(bases.values, moves)
        # The exact amount lies between the two values, and most likely its cost does too.
        cost = query.cost(row, values)
        cost_if_short = query.cost(row, values_after(bases.values, replace(moves, value=short_of)))
        may_save = np.minimum(cost, cost_if_short) < to_beat[row]
        tried = np.flatnonzero(may_save & self._allows(row, values))
        tried = tried[best_in_groups(row[tried], (cost + cost_if_short)[tried], _FINALISTS)]
        if not len(tried):
            return bases[tried]

        rough = arrived(query, row[tried], values[tried])
        last = replace(moves[tried], parent=np.arange(len(tried)))
        last = shortest(query, self.actions.thresholds, rough, last, frugal=False)
        found = State.join([rough, arrived(query, rough.row, values_after(rough.values, last))])
        found = found[np.argsort(found.row, kind="stable")]
        saves = found.solved & (found.cost < to_beat[found.row])
        found = found[saves & self._allows(found.row, found.values)]
        return found[best_in_groups(found.row, found.cost, 1)]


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
    return moves[order], np.asarray(np.diff(lanes, axis=0, prepend=-2).any(axis=1))
