"""One step of the compiled beam: what a sweep of one state offers."""

from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, copy_into
from ..envs.sweep.checks import Checks, violation
from ..envs.sweep.sweeper import Model, between_options, give_up_from
from ..envs.sweep.workspace import Places, Sweep
from ..kernels import called_kernel, inner_kernel
from ..problem.query import Query

CHEAPER = 1e-9  # than the best plan so far, to count
PROGRESS = 1e-9
_HOPE = 0.65  # a state is given up if it costs too much even with this share of its cost to go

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
        ("trimmed_feature", "i8"),  # the best plan's change that stops before its option, or -1
        ("trimmed_value", "f8"),
        ("nearest", "f8"),  # the least distance to the target that was seen
    ],
    align=True,
)


class Beam(NamedTuple):
    """The working space of a search, which one applicant uses after another."""

    status: np.ndarray  # one record of `_STATUS`
    states: Places  # (2, width, features): this step's and the next one's, in turn
    candidates: np.ndarray  # records of `_CANDIDATE`: the next step's states, best first
    best: Places  # the cheapest plan so far
    earlier: Places  # the plan that is being revised
    closest: Places  # the state nearest success
    taken: Bools  # (applicants, earlier plans, features)


def new_beam(query: Query, *, room: int, taken: Bools) -> Beam:
    features = query.start.shape[1]
    status = np.zeros(1, _STATUS)
    status["max_changes"] = query.problem.max_changes
    return Beam(
        status=status,
        states=np.zeros((2, room, features), np.uint32),
        candidates=np.zeros(room, _CANDIDATE),
        best=np.zeros(features, np.uint32),
        earlier=np.zeros(features, np.uint32),
        closest=np.zeros(features, np.uint32),
        taken=np.ascontiguousarray(taken),
    )


@called_kernel
def finish(
    beam: Beam, model: Model, checks: Checks | None, work: Sweep, state: Places, distance: float
) -> None:
    """Find the cheapest plan that differs from a swept state in one feature."""
    status = beam.status[0]
    spent = cost_of(work, state)
    may_add = distance > 0 and count_changes(work, state) < status.max_changes
    to_beat = status.best_cost
    for feature in work.movable[: work.n_movable[0]]:
        if state[feature] == work.home[feature] and not may_add:
            continue
        others = spent - work.cost[state[feature]]
        limit = status.best_cost - CHEAPER - others
        best = np.int64(-1)
        if work.nearest[feature] <= 0:
            for option in range(work.begin[feature], work.end[feature]):
                if work.distance[option] <= 0 and work.cost[option] < limit:
                    limit = work.cost[option] - CHEAPER
                    best = np.int64(option)
        outer, value, cost = between_options(model, work, feature, limit)
        if checks is not None:  # noqa: SIM102, since Numba drops only a test that stands alone
            if outer >= 0 and violation(checks, work.row[0], np.int64(feature), value) > 0:
                outer = np.int64(-1)
        best = outer if outer >= 0 else best
        if best >= 0 and not _is_taken(beam, work, state, feature, best, np.True_):
            copy_into(state, beam.best)
            beam.best[feature] = best
            status.best_cost = others + (cost if outer >= 0 else work.cost[best])
            status.trimmed_feature = feature if outer >= 0 else -1
            status.trimmed_value = value
    if status.best_cost < to_beat:
        give_up_from(model, work, status.best_cost + CHEAPER)


@inner_kernel
def _is_taken(
    beam: Beam, work: Sweep, state: Places, feature: int, option: int, is_final: np.bool_
) -> bool:
    """Say whether a state, with one option replaced, changes all features of an earlier plan.

    A final state may not change only a part of them either.
    """
    taken = beam.taken[work.row[0]]
    for plan in range(len(taken)):
        lacking = 0
        for other in range(taken.shape[1]):
            lacking += taken[plan, other]
        extra = 0
        for other in work.movable[: work.n_movable[0]]:
            held = np.int64(option if other == feature else state[other])
            if held != work.home[other]:
                lacking -= taken[plan, other]
                extra += not taken[plan, other]
        if not lacking or (is_final and not extra):
            return True
    return False


@inner_kernel
def branch(beam: Beam, work: Sweep, state: Places, parent: int, distance: float) -> None:
    """Offer one option of each feature of a swept state as a candidate for the next step."""
    status = beam.status[0]
    spent = cost_of(work, state)
    full = count_changes(work, state) >= status.max_changes
    for feature in work.movable[: work.n_movable[0]]:
        now = state[feature]
        if feature == status.left_out or (full and now == work.home[feature]):
            continue
        allowance = status.best_cost - spent
        if status.climbing:
            option, key = _most_helpful(work, feature, _HOPE * allowance + work.cost[now])
        elif work.nearest[feature] >= distance - PROGRESS:
            continue
        else:
            option, price, to_go = _best_bargain(work, feature, now, distance, allowance)
            key = spent + price + to_go
            option = option if price + _HOPE * to_go < allowance else -1
        if (
            option >= 0
            and option != now
            and not _is_taken(beam, work, state, feature, option, np.False_)
        ):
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
        price = CHEAPER if price == 0 else price  # a free change is the best bargain of all
        if gain * best_price <= best_gain * price:
            continue
        if PROGRESS < gain < distance and 0 < price < allowance:
            best_option = np.int64(option)
            best_gain = gain
            best_price = price
    to_go = (distance - best_gain) * best_price / max(best_gain, PROGRESS)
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
def _offer(beam: Beam, state: Places, parent: int, feature: int, option: int, key: float) -> None:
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
def add_openings(beam: Beam, work: Sweep, openings: Floats) -> None:
    status = beam.status[0]
    for move in range(len(openings)):
        feature = int(openings[move, 0])
        if feature < 0:
            continue
        option = np.int64(work.begin[feature])
        while option < work.end[feature] and work.value[option] < openings[move, 1]:
            option += 1
        is_new = option < work.end[feature] and option != work.home[feature]
        is_new = is_new and work.cost[option] < np.inf
        for known in beam.candidates[: status.candidates]:
            is_new &= known.option != option
        if is_new:
            new = beam.candidates[status.candidates]
            new.parent = 0
            new.feature = feature
            new.option = option
            status.candidates += 1


@inner_kernel
def cost_of(work: Sweep, state: Places) -> float:
    cost = 0.0
    for feature in work.movable[: work.n_movable[0]]:
        cost += work.cost[state[feature]]
    return cost


@inner_kernel
def count_changes(work: Sweep, state: Places) -> int:
    count = 0
    for feature in work.movable[: work.n_movable[0]]:
        count += state[feature] != work.home[feature]
    return count
