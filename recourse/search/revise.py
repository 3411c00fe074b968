"""Search again around finished plans, for cheaper ones that trade some changes for others."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..envs.action_table import action_table_near
from ..envs.transition import Moves, State, apply_moves
from ..problem.query import Query
from .beam import Width, beam_search
from .guides import Board, Lookahead

_DOMINANT = 0.5  # of a plan's cost


def to_revise(query: Query, plans: State) -> tuple[Array, Array]:
    """List the searches worth making: around which plan, and which change to leave out, or -1.

    The first search has tried every single change. On trees, one dear change may be standing in
    for several that help only together.
    """
    problem = query.problem
    costs = problem.space.cost(problem.space.every, query.start[plans.row], plans.values)
    count = np.sum(plans.changed, axis=1)
    lopsided = (count >= 3) & (np.max(costs, axis=1) >= _DOMINANT * plans.cost)
    stepped = problem.copy is not None and problem.copy.stepped
    plan, kind = np.nonzero(np.stack([count >= 2, lopsided & stepped], axis=1))
    return plan, np.where(kind == 1, np.argmax(costs, axis=1)[plan], -1)


def local_search(width: Width, plans: State, left_out: Array, board: Board, taken: Array) -> State:
    """Return successes that may undercut `plans`, of which there is one for each applicant.

    Actions are judged beside the plan's changes, less any that is `left_out`. The beam
    sets out from the applicant's own row, and from the plan with each change left out.
    """
    query = board.query
    plans = replace(plans, row=np.arange(len(plans.row)))
    near, row = plans[plans.row], np.flatnonzero(left_out >= 0)
    if len(row):
        near[row] = _without(board, plans, row, left_out[row])
    board.action_table = action_table_near(query, board.actions, near, plans.cost)
    starts = State.join([board.root, _without(board, plans, *np.nonzero(plans.changed))])
    usable = np.flatnonzero(np.isfinite(starts.gap))
    starts = starts[usable[np.argsort(starts.row[usable], stable=True)]]
    return beam_search(Lookahead(), width, board, taken, starts, plans.cost - 1e-9)


def _without(board: Board, plans: State, row: Array, feature: Array) -> State:
    state = apply_moves(board.query, plans, Moves(row, feature, board.query.start[row, feature]))
    state.open = board.root.open[row] & ~state.changed
    return state
