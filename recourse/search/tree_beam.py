"""The compiled search on trees: a beam in which each step sees every single change, by a sweep.

A sweep shows a state's cheapest one-change finish exactly, and any change that can be dropped or
shortened, so nothing needs tightening by trial. A state holds an option for each feature.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..envs.sweep import (
    Applicants,
    Options,
    Places,
    Sweep,
    Sweeper,
    Trees,
    narrow,
    sweep,
    take_up,
    value_of,
)
from ..kernels import called_kernel, inner_kernel, kernel
from ..problem.query import Query

# How an applicant's search ended.
BY_BEAM, BY_REVISION, BY_CLIMBING, NO_PLAN = range(4)

_MOST_STEPS = 32
_MOST_REVISIONS = 8
_CLIMBING_WIDTH = 6
_CHEAPER = 1e-9  # than the best plan so far, to count
_PROGRESS = 1e-9
_HOPE = 0.5  # a state is given up if it costs too much even with this share of its cost to go

_CANDIDATE = np.dtype(
    [("key", "f8"), ("tag", "u8"), ("parent", "i8"), ("feature", "i8"), ("option", "i8")]
)
_STATUS = np.dtype(
    [
        ("max_changes", "i8"),
        ("width", "i8"),
        ("climbing", "?"),  # states are ranked by nearness to the target, and not by likely cost
        ("left_out", "i8"),  # a feature that may only finish a plan, or -1
        ("states", "i8"),  # how many there are at this step
        ("candidates", "i8"),
        ("best_cost", "f8"),
        ("nearest", "f8"),  # the least distance to the target that was seen
    ],
    align=True,
)


class _Beam(NamedTuple):
    status: np.ndarray  # one record of `_STATUS`
    states: Places  # (2, width, features): this step's and the next one's, in turn
    candidates: np.ndarray  # records of `_CANDIDATE`: the next step's states, best first
    best: Places  # the cheapest plan so far
    earlier: Places  # the plan that is being revised


def search_trees(
    sweeper: Sweeper, query: Query, *, width: int, openings: Floats
) -> tuple[Floats, Ints]:
    """Find each applicant's cheapest plan that the beam can, without regard to rules.

    Args:
        sweeper: The tables of the query's problem.
        query: The applicants.
        width: How many states are kept at each step.
        openings: First moves that are kept besides. The shape is (applicants, moves, 2), for a
            feature, or -1 if there is no move, and its value.

    Returns:
        The features' values after each plan, and how each applicant's search ended.
    """
    features = query.start.shape[1]
    room = max(width + openings.shape[1], _CLIMBING_WIDTH)
    beam = _Beam(
        status=np.zeros(1, _STATUS),
        states=np.zeros((2, room, features), np.uint32),
        candidates=np.zeros(room, _CANDIDATE),
        best=np.zeros(features, np.uint32),
        earlier=np.zeros(features, np.uint32),
    )
    beam.status["max_changes"] = query.problem.max_changes
    values = query.start.copy()
    ended = np.empty(len(query), np.int64)
    tables = sweeper.workspace(), sweeper.trees, sweeper.options
    _search_all(beam, *tables, sweeper.applicants(query), width, openings, values, ended)
    return values, ended


@kernel
def _search_all(
    beam: _Beam,
    work: Sweep,
    trees: Trees,
    options: Options,
    applicants: Applicants,
    width: int,
    openings: Floats,
    values: Floats,
    ended: Ints,
) -> None:
    for row in range(len(values)):
        take_up(work, trees, options, applicants, row)
        ended[row] = _search(beam, work, trees, options, width, openings[row])
        for feature in work.movable[: work.n_movable[0] if ended[row] < NO_PLAN else 0]:
            option = beam.best[feature]
            values[row, feature] = value_of(work, options, applicants, row, feature, option)


@called_kernel
def _search(
    beam: _Beam, work: Sweep, trees: Trees, options: Options, width: int, openings: Floats
) -> int:
    status = beam.status[0]
    status.best_cost = np.inf
    status.nearest = np.inf
    status.left_out = -1
    status.climbing = False
    status.width = width
    _run(beam, work, trees, options, work.home, openings)
    ended = BY_BEAM
    cost = status.best_cost
    # Bargains are small steps, and these may use up the changes that are allowed.
    if cost == np.inf or _changes(work, beam.best) == status.max_changes < work.n_movable[0]:
        status.climbing = True
        status.width = _CLIMBING_WIDTH if cost == np.inf else width
        _run(beam, work, trees, options, work.home, openings[:0])
        status.climbing = False
        ended = BY_CLIMBING if cost == np.inf else BY_REVISION if status.best_cost < cost else ended
    if status.best_cost == np.inf:
        return NO_PLAN

    # Changes often help more together than alone, so start again from the plan less each of them.
    for revision in range(_MOST_REVISIONS + 1):
        _tighten(beam, work, trees, options)
        cost = status.best_cost
        if revision == _MOST_REVISIONS or _changes(work, beam.best) < 2:
            break
        _copy(beam.best, beam.earlier)
        status.width = 1
        for feature in work.movable[: work.n_movable[0]]:
            option = beam.earlier[feature]
            if option != work.home[feature]:
                status.left_out = feature
                beam.earlier[feature] = work.home[feature]
                _run(beam, work, trees, options, beam.earlier, openings[:0])
                beam.earlier[feature] = option
        if status.best_cost == cost:
            break
        ended = BY_REVISION if ended == BY_BEAM else ended
    return ended


@inner_kernel
def _tighten(beam: _Beam, work: Sweep, trees: Trees, options: Options) -> None:
    """Drop or shorten the change that saves most, until none can be."""
    cost = np.inf
    while beam.status[0].best_cost < cost and _changes(work, beam.best) > 1:
        cost = beam.status[0].best_cost
        sweep(work, trees, options, beam.best)
        _finish(beam, work, beam.best)


@called_kernel
def _run(
    beam: _Beam, work: Sweep, trees: Trees, options: Options, start: Places, openings: Floats
) -> None:
    """Search from one state, and note any plan that is cheaper than the best so far."""
    status = beam.status[0]
    _copy(start, beam.states[0, 0])
    status.states = 1
    stalled = 0
    had_plan = status.best_cost < np.inf
    for step in range(_MOST_STEPS):
        states = beam.states[step % 2]
        nearest = status.nearest
        status.candidates = 0
        for parent in range(status.states):
            state = states[parent]
            distance = sweep(work, trees, options, state)
            status.nearest = min(status.nearest, distance)
            _finish(beam, work, state)
            _branch(beam, work, state, parent, distance)
        if step == 0:
            _add_openings(beam, work, options, openings)
        if status.climbing:
            stalled = stalled + 1 if step and status.nearest > nearest - _PROGRESS else 0
            if stalled == 2 or (
                step + 1 >= status.max_changes if had_plan else status.best_cost < np.inf
            ):
                return

        following = beam.states[1 - step % 2]
        status.states = 0
        for candidate in beam.candidates[: status.candidates]:
            state = following[status.states]
            _copy(states[candidate.parent], state)
            state[candidate.feature] = candidate.option
            status.states += _cost(work, state) < status.best_cost - _CHEAPER
        if not status.states:
            return


@called_kernel
def _finish(beam: _Beam, work: Sweep, state: Places) -> None:
    """Find the cheapest plan that differs from a swept state in one feature."""
    status = beam.status[0]
    spent = _cost(work, state)
    full = _changes(work, state) >= status.max_changes
    to_beat = status.best_cost - _CHEAPER
    best_feature = np.int64(-1)
    best_option = np.int64(-1)
    for feature in work.movable[: work.n_movable[0]]:
        if work.nearest[feature] > 0 or (full and state[feature] == work.home[feature]):
            continue
        others = spent - work.cost[state[feature]]
        for option in range(work.begin[feature], work.end[feature]):
            if work.distance[option] <= 0 and others + work.cost[option] < to_beat:
                to_beat = others + work.cost[option] - _CHEAPER
                best_feature = np.int64(feature)
                best_option = np.int64(option)
    if best_feature >= 0:
        _copy(state, beam.best)
        beam.best[best_feature] = best_option
        status.best_cost = _cost(work, beam.best)
        narrow(work, status.best_cost + _CHEAPER)


@inner_kernel
def _branch(beam: _Beam, work: Sweep, state: Places, parent: int, distance: float) -> None:
    """Offer one option of each feature of a swept state as a candidate for the next step."""
    status = beam.status[0]
    spent = _cost(work, state)
    full = _changes(work, state) >= status.max_changes
    for feature in work.movable[: work.n_movable[0]]:
        now = state[feature]
        if feature == status.left_out or (full and now == work.home[feature]):
            continue
        allowance = status.best_cost - spent
        if status.climbing:
            option, key = _most_helpful(work, feature, _HOPE * allowance + work.cost[now])
        elif work.nearest[feature] >= distance - _PROGRESS:
            continue
        else:
            option, price, to_go = _best_bargain(work, feature, now, distance, allowance)
            key = spent + price + to_go
            option = option if price + _HOPE * to_go < allowance else -1
        if option >= 0 and option != now:
            _offer(beam, state, parent, feature, option, key)


@inner_kernel
def _best_bargain(
    work: Sweep, feature: int, now: int, distance: float, allowance: float
) -> tuple[np.int64, float, float]:
    """Find the option that gains most for its cost, short of the target, or -1.

    Returns it, what it adds to the cost, and what the rest of the way would cost at its rate.
    """
    paid = work.cost[now]
    # Without this, the least nudge to a change that is already paid for would always look best.
    overhead = 0.1 * (paid > 0)
    best_option = np.int64(-1)
    best_gain = 0.0
    best_price = 1.0
    for option in range(work.begin[feature], work.end[feature]):
        gain = distance - work.distance[option]
        price = work.cost[option] - paid + overhead
        if gain * best_price <= best_gain * price:
            continue
        if _PROGRESS < gain < distance and 0 < price < allowance:
            best_option = np.int64(option)
            best_gain = gain
            best_price = price
    to_go = (distance - best_gain) * best_price / max(best_gain, _PROGRESS)
    return best_option, best_price - overhead, to_go


@inner_kernel
def _most_helpful(work: Sweep, feature: int, most: float) -> tuple[np.int64, float]:
    """Find the option nearest the target. Of equals the dearest is taken, as it may help later."""
    best_option = np.int64(-1)
    best_key = np.inf
    for option in range(work.begin[feature], work.end[feature]):
        key = work.distance[option] - 1e-11 * min(work.cost[option], 1e3)
        if key < best_key and work.cost[option] < most:
            best_option = np.int64(option)
            best_key = key
    return best_option, best_key


@inner_kernel
def _offer(beam: _Beam, state: Places, parent: int, feature: int, option: int, key: float) -> None:
    """Insert a candidate by its key, unless it is known or the beam is full of better ones."""
    status = beam.status[0]
    candidates = beam.candidates
    if status.candidates == status.width and key >= candidates[status.width - 1].key:
        return
    tag = _scrambled(np.uint64(option)) - _scrambled(np.uint64(state[feature]))
    for other in state:
        tag += _scrambled(np.uint64(other))
    for known in candidates[: status.candidates]:
        if known.tag == tag:
            return
    place = min(status.candidates, status.width - 1)
    status.candidates = place + 1
    while place > 0 and candidates[place - 1].key > key:
        candidates[place] = candidates[place - 1]
        place -= 1
    new = candidates[place]
    new.key = key
    new.tag = tag
    new.parent = parent
    new.feature = feature
    new.option = option


@inner_kernel
def _scrambled(option: np.uint64) -> np.uint64:
    """Sums of these tell sets of options apart, but for a rare collision."""
    bits = (option + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


@inner_kernel
def _add_openings(beam: _Beam, work: Sweep, options: Options, openings: Floats) -> None:
    status = beam.status[0]
    for move in range(len(openings)):
        feature = int(openings[move, 0])
        if feature < 0 or options.slot[feature] < 0:
            continue
        option = np.int64(work.begin[feature])
        while option < work.end[feature] and options.most[option] < openings[move, 1]:
            option += 1
        is_new = option < work.end[feature] and option != work.home[feature]
        for known in beam.candidates[: status.candidates]:
            is_new &= known.option != option
        if is_new:
            new = beam.candidates[status.candidates]
            new.parent = 0
            new.feature = feature
            new.option = option
            status.candidates += 1


@inner_kernel
def _copy(state: Places, into: Places) -> None:
    for feature in range(len(state)):
        into[feature] = state[feature]


@inner_kernel
def _cost(work: Sweep, state: Places) -> float:
    cost = 0.0
    for feature in work.movable[: work.n_movable[0]]:
        cost += work.cost[state[feature]]
    return cost


@inner_kernel
def _changes(work: Sweep, state: Places) -> int:
    count = 0
    for feature in work.movable[: work.n_movable[0]]:
        count += state[feature] != work.home[feature]
    return count
