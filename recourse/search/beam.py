"""The compiled search: a beam in which each step sees every single change, by a sweep.

A sweep shows a state's cheapest one-change finish, and any change that can be dropped or
shortened. A state holds an option for each feature.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints, copy_into
from ..envs.sweep.checks import Checks
from ..envs.sweep.sweeper import Model, Sweeper, sweep, take_up
from ..envs.sweep.workspace import Places, Sweep
from ..kernels import called_kernel, kernel, pasted_kernel
from ..problem.query import Query
from .steps import (
    CHEAPER,
    PROGRESS,
    Beam,
    add_openings,
    branch,
    cost_of,
    count_changes,
    finish,
    new_beam,
)

# How an applicant's search ended.
BY_BEAM, BY_REVISION, BY_CLIMBING, NO_PLAN = range(4)

_MOST_STEPS = 32
_MOST_REVISIONS = 8
_CLIMBING_WIDTH = 6


class BeamResult(NamedTuple):
    """For each applicant, the cheapest plan that the beam saw, or else the state nearest success.

    Attributes:
        values: Each feature's value, which is one of its options.
        trimmed: The same, but one change may stop between two options, where it meets the target.
        ended: How the search ended.
    """

    values: Floats
    trimmed: Floats
    ended: Ints


def beam_search(
    sweeper: Sweeper, query: Query, *, width: int, openings: Floats, taken: Bools
) -> BeamResult:
    """Search for each applicant's cheapest plan.

    Args:
        sweeper: The model, made ready for the applicants of `query`.
        query: The applicants.
        width: How many states are kept at each step.
        openings: First moves that are kept besides. The shape is (applicants, moves, 2), for a
            feature, or -1 if there is no move, and its value.
        taken: Of the shape (applicants, plans, features): the features that earlier plans change.
            The new plan neither changes all of such a set, nor only a part of one.
    """
    beam = new_beam(query, room=max(2 * width + openings.shape[1], _CLIMBING_WIDTH), taken=taken)
    found = BeamResult(query.start.copy(), query.start.copy(), np.empty(len(query), np.int64))
    _search_all(beam, sweeper.model, sweeper.checks, sweeper.work, width, openings, found)
    row, feature = np.nonzero(found.trimmed != found.values)
    if len(row):
        value = query.problem.space.nearest(feature, found.trimmed[row, feature])
        is_allowed = query.permits(row, feature, value)  # it may be a special code
        found.trimmed[row, feature] = np.where(is_allowed, value, found.values[row, feature])
    return found


@partial(kernel, _nrt=False)  # it makes no arrays, so it need not count references
def _search_all(
    beam: Beam,
    model: Model,
    checks: Checks | None,
    work: Sweep,
    width: int,
    openings: Floats,
    found: BeamResult,
) -> None:
    status = beam.status[0]
    for row in range(len(found.ended)):
        work.row[0] = row
        take_up(model, work)
        ended = _first_plan(beam, model, checks, work, width, openings[row])
        has_plan = ended != NO_PLAN
        is_revised = has_plan and _revise(beam, model, checks, work, width, openings[row][:0])
        found.ended[row] = BY_REVISION if is_revised and ended == BY_BEAM else ended
        for feature in work.movable[: work.n_movable[0]]:
            value = work.value[beam.best[feature] if has_plan else beam.closest[feature]]
            is_trimmed = has_plan and feature == status.trimmed_feature
            found.values[row, feature] = value
            found.trimmed[row, feature] = status.trimmed_value if is_trimmed else value


@pasted_kernel
def _first_plan(
    beam: Beam, model: Model, checks: Checks | None, work: Sweep, width: int, openings: Floats
) -> int:
    """Run the beam, and climb where that is not enough. Return how the search ended."""
    status = beam.status[0]
    status.best_cost = np.inf
    status.nearest = np.inf
    status.left_out = -1
    status.climbing = False
    status.width = width
    if count_changes(work, work.anchor):
        _run(beam, model, checks, work, work.anchor, openings[:0])
    _run(beam, model, checks, work, work.home, openings)

    # Bargains are small steps, and these may use up the changes that are allowed.
    cost = status.best_cost
    if cost == np.inf or count_changes(work, beam.best) == status.max_changes < work.n_movable[0]:
        status.climbing = True
        status.width = max(2 * width, _CLIMBING_WIDTH) if cost == np.inf else width
        _run(beam, model, checks, work, work.home, openings[:0])
        status.climbing = False
    if cost == np.inf:
        return NO_PLAN if status.best_cost == np.inf else BY_CLIMBING
    return BY_REVISION if status.best_cost < cost else BY_BEAM


@pasted_kernel
def _revise(
    beam: Beam, model: Model, checks: Checks | None, work: Sweep, width: int, no_openings: Floats
) -> bool:
    """Tighten the plan, and start again from it less each of its changes. Say if that helped.

    Changes often help more together than alone. The narrowest beam, which is the fast setting,
    only tightens.
    """
    status = beam.status[0]
    movable = work.movable[: work.n_movable[0]]
    revisions = _MOST_REVISIONS if width > 1 else 0
    revision = 0
    while True:
        status.width = 0  # so a run is one sweep, which shows the best change to drop or shorten
        cost = np.inf
        while status.best_cost < cost and count_changes(work, beam.best) > 1:
            cost = status.best_cost
            _run(beam, model, checks, work, beam.best, no_openings)
        if revision == revisions or count_changes(work, beam.best) < 2:
            return revision > 0

        cost = status.best_cost
        status.width = 1
        copy_into(beam.best, beam.earlier)
        for feature in movable:
            option = beam.earlier[feature]
            if option != work.home[feature]:
                status.left_out = feature
                beam.earlier[feature] = work.home[feature]
                _run(beam, model, checks, work, beam.earlier, no_openings)
                beam.earlier[feature] = option
        if status.best_cost == cost:
            return revision > 0
        revision += 1


@called_kernel
def _run(
    beam: Beam, model: Model, checks: Checks | None, work: Sweep, start: Places, openings: Floats
) -> None:
    """Search from one state, and note any plan that is cheaper than the best so far."""
    status = beam.status[0]
    copy_into(start, beam.states[0, 0])
    status.states = 1
    stalled = 0
    had_plan = status.best_cost < np.inf
    for step in range(_MOST_STEPS):
        states = beam.states[step % 2]
        nearest = status.nearest
        status.candidates = 0
        for parent in range(status.states):
            state = states[parent]
            distance = sweep(model, checks, work, state)
            if distance <= status.nearest:
                status.nearest = distance
                copy_into(state, beam.closest)
            finish(beam, model, checks, work, state, distance)
            if status.width:
                branch(beam, work, state, parent, distance)
        if step == 0:
            add_openings(beam, work, openings)
        if status.climbing:
            stalled = stalled + 1 if step and status.nearest > nearest - PROGRESS else 0
            found_first_plan = not had_plan and status.best_cost < np.inf
            used_all_changes = had_plan and step + 1 >= status.max_changes
            if stalled == 2 or found_first_plan or used_all_changes:
                return

        following = beam.states[1 - step % 2]
        status.states = 0
        for candidate in beam.candidates[: status.candidates]:
            state = following[status.states]
            copy_into(states[candidate.parent], state)
            state[candidate.feature] = candidate.option
            status.states += cost_of(work, state) < status.best_cost - CHEAPER
        if not status.states:
            return
