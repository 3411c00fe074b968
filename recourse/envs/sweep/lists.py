"""Options that are listed for each applicant, as on every model but a sum of small trees.

On such a model the score changes between two options too, and is taken to run straight there.
"""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...kernels import inner_kernel
from ...problem.query import Query
from ..transition import Moves, State
from .workspace import Sweep, narrow, new_workspace

_NOISE = 1e-6  # of a step


class OptionLists(NamedTuple):
    """A model holds these as `lists`. Its scores are shifted so that the target begins at 0."""

    first: Ints  # (applicants * features + 1): where each feature's options begin
    home: Ints  # these four have the shape (applicants, features)
    anchor: Ints
    low: Floats
    high: Floats
    ceiling: Floats  # by applicant: where the target ends
    step: Floats  # by feature: its grid's, or 0 if no value between two options is considered
    change_cost: Floats  # (applicants, features)
    score: Floats  # by option, from the latest sweep


def list_options(
    query: Query, anchors: State, moves: Moves, *, ceiling: Floats, limit: Floats | None = None
) -> tuple[OptionLists, Sweep, Moves]:
    """Put options in order, and price them.

    Args:
        query: The applicants.
        anchors: A state for each applicant, in order.
        moves: The options, in any order and with repeats. The applicants' own values and the
            anchors' are added.
        limit: For each applicant, a cost from which on no option is of use.
        ceiling: For each applicant, the score at which the target ends.

    Returns:
        The lists, a workspace for them, and the options as moves from the anchors.
    """
    space = query.problem.space
    every = np.arange(query.start.size)  # a *lane* is one feature of one applicant
    changed = np.flatnonzero(anchors.changed)
    present = anchors.values.reshape(-1)
    lane = np.concatenate([every, changed, moves.parent * len(space) + moves.feature])
    value = np.concatenate([query.start.reshape(-1), present[changed], moves.value])
    lane, value = _sorted_once_each(lane, value)

    row, feature = np.divmod(lane, len(space))
    options = Moves(row, feature, value)
    start = query.start.reshape(-1)[lane]
    cost = query.price(row, feature, value)
    is_home = value == start
    is_anchor = value == present[lane]
    if limit is not None:
        # An amount that is too dear still counts if it follows one that is not.
        inner = np.arange(len(lane)) - np.sign(value - start).astype(np.int64)
        least_cost = np.where(space.numeric[feature], cost[inner], cost)
        kept = np.flatnonzero((least_cost < limit[row]) | is_home | is_anchor)
        lane = lane[kept]
        options = options[kept]
        cost = cost[kept]
        is_home = is_home[kept]
        is_anchor = is_anchor[kept]

    lists = OptionLists(
        first=np.searchsorted(lane, np.arange(len(every) + 1)),
        home=np.flatnonzero(is_home).reshape(query.start.shape),
        anchor=np.flatnonzero(is_anchor).reshape(query.start.shape),
        low=np.ascontiguousarray(query.low),
        high=np.ascontiguousarray(query.high),
        ceiling=ceiling,
        step=np.array([0.0 if f.levels or f.values else f.step for f in space.features]),
        change_cost=space.change_cost * query.feature_weights,
        score=np.empty(len(lane)),
    )
    return lists, new_workspace(len(space), value=options.value, cost=cost), options


def _sorted_once_each(lane: Ints, value: Floats) -> tuple[Ints, Floats]:
    """Order by lane and then by value. Two plain sorts are several times quicker than lexsort."""
    by_value = np.argsort(value)
    keys = np.sort((lane[by_value] << 32) + np.arange(len(lane)))
    order = by_value[keys & (2**32 - 1)]
    lane = lane[order]
    value = value[order]
    is_new: Bools = np.ones(len(order), bool)
    is_new[1:] = (lane[1:] != lane[:-1]) | (value[1:] != value[:-1])
    return lane[is_new], value[is_new]


@inner_kernel
def take_up(model: Any, work: Sweep) -> None:
    """Find what can change for the applicant of `work`."""
    lists = model.lists
    row = work.row[0]
    features = len(lists.step)
    work.n_movable[0] = 0
    for feature in range(features):
        work.home[feature] = lists.home[row, feature]
        work.anchor[feature] = lists.anchor[row, feature]
        work.begin[feature] = lists.first[row * features + feature]
        work.end[feature] = lists.first[row * features + feature + 1]
        if work.end[feature] - work.begin[feature] > 1:
            work.movable[work.n_movable[0]] = feature
            work.n_movable[0] += 1


@inner_kernel
def between_options(
    model: Any, work: Sweep, feature: int, limit: float
) -> tuple[np.int64, float, float]:
    """Find where the straight line between two options first meets the target.

    Returns:
        The farther of the two options, the value on the grid, and its cost. The option is -1 if
        no such value costs less than `limit`.
    """
    lists = model.lists
    best_option = np.int64(-1)
    best_value = 0.0
    step = lists.step[feature]
    row = work.row[0]
    ceiling = lists.ceiling[row]
    if step == 0 or (work.nearest[feature] > 0 and ceiling == np.inf):
        return best_option, best_value, limit
    home = np.int64(work.home[feature])
    for way in (-1, 1):
        inner = home
        while work.begin[feature] <= inner + way < work.end[feature] and work.cost[inner] < limit:
            outer = inner + way
            before = lists.score[inner]
            after = lists.score[outer]
            if before < 0 <= after or before > ceiling >= after:
                edge = 0.0 if before < 0 else ceiling
                length = work.value[outer] - work.value[inner]
                value = work.value[inner] + length * (edge - before) / (after - before)
                value = way * step * np.ceil(way * value / step - _NOISE)
                value = min(max(value, lists.low[row, feature]), lists.high[row, feature])
                share = (value - work.value[inner]) / length
                paid = work.cost[inner] if inner != home else lists.change_cost[row, feature]
                cost = paid + share * (work.cost[outer] - paid)
                is_inside = abs(before + share * (after - before) - edge) <= ceiling
                if 0 < share < 1 and is_inside and cost < limit:
                    best_option = outer
                    best_value = value
                    limit = cost
            inner = outer
    return best_option, best_value, limit


@inner_kernel
def give_up_from(model: Any, work: Sweep, limit: float) -> None:
    narrow(work, limit, 1)  # a cheaper value may lie just before an option that is too dear
