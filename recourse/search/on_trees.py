"""The first pass of the search on a sum of small trees, which is compiled from start to end."""

from __future__ import annotations

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..envs.actions import Actions
from ..plans import passes
from ..plans.check import Proposals, feasible
from ..problem.query import Query
from .guides import Board, Guide, Lookahead
from .tighten import tightened
from .tree_beam import NO_PLAN, search_trees

_NO_SAVING = 1e-12


def search_on_trees(
    query: Query, actions: Actions, guide: Guide, *, beam: int, name: str
) -> tuple[Proposals, Ints]:
    """Find each applicant's first plan by sweeps. `actions.sweeper` must not be None.

    A sweep is cheaper than an agent's network, so a guide picks only first moves.

    Returns:
        The plans, which are tight, and the applicants whom the general search should try.
    """
    assert actions.sweeper is not None
    width = (beam + 1) // 2  # each state sees every change, so fewer are needed
    openings = _openings(query, actions, guide, count=(width + 1) // 2)
    values, ended = search_trees(actions.sweeper, query, width=width, openings=openings)

    row = np.flatnonzero(ended < NO_PLAN)
    names = np.array([name, name + passes.REVISED, passes.CLIMBING], object)
    plans = Proposals(row, values[row], names[ended[row]])
    # The sweep knows no rules. A plan that keeps them anyway is as good as any that does.
    holds = query.succeeds(plans.row, plans.values)
    if query.problem.space.has_codes:
        holds &= feasible(query, plans)
    gave_up = ended == NO_PLAN
    gave_up[row[~holds]] = True
    plans = plans[holds]

    loose = _may_shorten_at_no_saving(query, plans)
    if loose.any():
        plans = Proposals.join([plans[~loose], tightened(query, plans[loose])])
    return plans, np.flatnonzero(gave_up)


def _may_shorten_at_no_saving(query: Query, plans: Proposals) -> Bools:
    """The compiled search makes only cuts that save, so it leaves those where the cost is flat."""
    space = query.problem.space
    start = query.start[plans.row]
    plan, feature = np.nonzero(plans.values != start)
    old = start[plan, feature]
    new = plans.values[plan, feature]
    back = np.sign(old - new)
    nearer = space.beyond(feature, new, back)
    nearer = np.where(space.nominal[feature] | ((nearer - old) * back > 0), old, nearer)
    saving = space.cost(feature, old, new) - space.cost(feature, old, nearer)
    return np.bincount(plan[saving < _NO_SAVING], minlength=len(plans)) > 0


def _openings(query: Query, actions: Actions, guide: Guide, *, count: int) -> Floats:
    if isinstance(guide, Lookahead):  # the sweep's own choice is the same, and better informed
        return np.empty((len(query), 0, 2))
    board = Board(query, actions)
    moves = guide(board, board.root, np.full(len(query), np.inf), count)
    rank = np.arange(len(moves)) - np.searchsorted(moves.parent, moves.parent)
    openings = np.full((len(query), count, 2), -1.0)
    openings[moves.parent, rank] = np.column_stack([moves.feature, moves.value])
    return openings
