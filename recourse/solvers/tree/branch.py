"""Depth-first branch and bound over boxes of one applicant's options."""

from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints, copy_into, doubled
from ...kernels import allocating_kernel, inner_kernel, kernel
from ..criterion import MarginTarget
from .bounds import Box, best_split, credit_leaves, least_cost, shrink
from .leaves import Choices, Forest, Leaves, cheapest_option

_CLOSE = 1e-9  # a plan must be cheaper, or a score better, by this much to count


class Aim(NamedTuple):
    criterion: MarginTarget
    taken: Bools
    best_effort: bool


@kernel
def branch_and_bound(
    forest: Forest,
    leaves: Leaves,
    choices: Choices,
    aim: Aim,
    limit: float,
    budget: int,
    best: Ints,
    stop: Bools,
) -> tuple[float, float, int]:
    """Put the options of the cheapest plan under `limit` in `best`.

    Returns its cost (else `limit`), a bound under which there is no plan, and the nodes visited.
    """
    width = len(choices.home)
    trees = len(forest.roots)
    capacity = len(choices.cost) + 2
    # A frame is a box, the span of `alive` with its parent's leaves, the margins of the trees
    # that have only one leaf left, and its parent's bound.
    boxes = np.empty((capacity, 2, width), np.int64)
    spans = np.empty((capacity, 2), np.int64)
    settled = np.empty((capacity, len(forest.base)))
    floors = np.zeros(capacity)
    alive = np.arange(4 * len(leaves.tree) + 1)
    copy_into(choices.first[:-1], boxes[0, 0])
    copy_into(choices.first[1:] - 1, boxes[0, 1])
    spans[0, 0] = 0
    spans[0, 1] = len(leaves.tree)
    copy_into(forest.base, settled[0])
    at = np.empty(width, np.int64)
    picks = np.empty(width, np.int64)
    current = np.zeros(trees)
    most = np.empty(trees)
    weight = np.empty(trees)
    margins = np.empty(len(forest.base))
    slope = np.empty(len(forest.base))
    credit = np.empty(capacity)
    amounts = np.empty(len(leaves.tree) + 1)
    given = np.empty((len(leaves.tree) + 1, 4), np.int64)
    top = 1
    visited = 0
    wanted = -np.inf if aim.best_effort else 0.0
    while top and visited < budget and not stop[0]:
        top -= 1
        visited += 1
        box = Box(boxes[top, 0], boxes[top, 1], at)
        cost, changes = _cheapest_point(choices, box, aim.taken)
        if max(cost, floors[top]) >= limit - _CLOSE or changes > choices.max_changes:
            continue
        first = spans[top, 0]
        end = spans[top, 1]
        if 2 * end - first > len(alive):
            alive = doubled(alive)
        left = choices.max_changes - changes
        spare = limit - _CLOSE / 2 - cost
        last = _filter(
            forest,
            leaves,
            choices,
            box,
            alive,
            first,
            end,
            spare,
            changes_left=left,
            settled=settled[top],
            margins=margins,
            current=current,
        )
        slack, curved = _slack(aim.criterion, margins, slope)
        if slack >= wanted:
            copy_into(at, best)
            if not aim.best_effort:
                limit = cost
                continue
            wanted = slack + _CLOSE * (1 + abs(slack))
        _take(slope, forest.margin, weight)
        live = alive[end:last]
        credit_leaves(
            leaves,
            choices,
            box,
            alive=live,
            current=current,
            weight=weight,
            credit=credit,
            most=most,
            given=given,
            amounts=amounts,
        )
        need = (wanted - slack) * (1 - 1e-9)  # sums of credits round too
        extra = np.inf
        price = 1.0
        if curved and _best_case(forest, aim.criterion, margins, slope, most) >= wanted:
            extra = 0.0
        elif not curved and most.sum() >= need:
            extra, price = least_cost(choices, box, credit, need, changes_left=left, picks=picks)
        if cost + extra >= limit - _CLOSE:
            continue
        spans[top, 0] = end
        spans[top, 1] = last
        floors[top] = max(floors[top], cost + extra)
        if not curved and shrink(
            choices, box, credit, price, spare=limit - cost - extra, picks=picks
        ):
            top += 1  # its cheapest point has moved, so look at it afresh
            continue
        feature, option = best_split(choices, box, credit, price)
        top += _split(boxes, spans, settled, floors, top, at, feature, option)
    return limit, _least(floors[:top], limit), visited


@inner_kernel
def _take(values: Floats, places: Ints, taken: Floats) -> None:
    """NumPy's own indexing, like its `min`, is slow to compile."""
    for i in range(len(places)):
        taken[i] = values[places[i]]


@inner_kernel
def _least(values: Floats, most: float) -> float:
    for value in values:
        most = min(most, value)
    return most


@inner_kernel
def _split(
    boxes: Ints,
    spans: Ints,
    settled: Floats,
    floors: Floats,
    top: int,
    at: Ints,
    feature: int,
    option: int,
) -> int:
    """Replace frame `top` by its halves, the one that moves on top. Return how many there are."""
    if feature < 0:
        return 0
    for f in range(len(at)):
        boxes[top + 1, 0, f] = boxes[top, 0, f]
        boxes[top + 1, 1, f] = boxes[top, 1, f]
    copy_into(settled[top], settled[top + 1])
    spans[top + 1, 0] = spans[top, 0]
    spans[top + 1, 1] = spans[top, 1]
    floors[top + 1] = floors[top]
    if option > at[feature]:
        boxes[top + 1, 0, feature] = option
        boxes[top, 1, feature] = option - 1
    else:
        boxes[top + 1, 1, feature] = option
        boxes[top, 0, feature] = option + 1
    return 2


@inner_kernel
def _cheapest_point(choices: Choices, box: Box, taken: Bools) -> tuple[float, int]:
    """Set `box.at`, and return its cost and changes; inf if it repeats an earlier plan."""
    cost = 0.0
    changes = 0
    for f in range(len(box.at)):
        box.at[f] = min(max(choices.home[f], box.low[f]), box.high[f])
        cost += choices.cost[box.at[f]]
        changes += choices.moved[box.at[f]]
    for features in taken:
        repeats = True
        for f in range(len(box.at)):
            repeats &= choices.moved[box.at[f]] >= features[f]
        if repeats:
            return np.inf, changes
    return cost, changes


@inner_kernel
def _filter(
    forest: Forest,
    leaves: Leaves,
    choices: Choices,
    box: Box,
    alive: Ints,
    first: int,
    end: int,
    spare: float,
    changes_left: int,
    settled: Floats,
    margins: Floats,
    current: Floats,
) -> int:
    """Copy past `end` the leaves still within reach, and score `box.at`. Return where they end."""
    for k in range(len(margins)):
        margins[k] = settled[k]
    last = run = end
    for i in range(first, end):
        leaf = alive[i]
        extra = 0.0
        changes = 0
        here = True
        for k in range(leaves.first[leaf], leaves.first[leaf + 1]):
            f = leaves.needs[k, 0]
            low = max(leaves.needs[k, 1], box.low[f])
            high = min(leaves.needs[k, 2], box.high[f])
            option = cheapest_option(
                choices, leaves.subsets, at=box.at[f], low=low, high=high, subset=leaves.needs[k, 3]
            )
            if option < 0:
                extra = np.inf
                here = False
                break
            extra += choices.cost[option] - choices.cost[box.at[f]]
            changes += choices.moved[option] - choices.moved[box.at[f]]
            here &= option == box.at[f]
        tree = leaves.tree[leaf]
        alive[last] = leaf
        last += extra < spare and changes <= changes_left
        if here:
            current[tree] = leaves.value[leaf]
        if i == end - 1 or leaves.tree[alive[i + 1]] != tree:
            margins[forest.margin[tree]] += current[tree]
            if last - run == 1:
                settled[forest.margin[tree]] += current[tree]
                last = run
            run = last
    return last


@inner_kernel
def _slack(criterion: MarginTarget, margins: Floats, slope: Floats) -> tuple[float, bool]:
    """Return by how much the worst condition holds, and put its gradient in `slope`.

    That tangent overestimates the condition elsewhere, unless it is flagged as curved.
    """
    worst = 1e300
    slope[:] = 0.0
    for i in range(len(criterion.floors)):
        slack = -criterion.floors[i]
        for k in range(len(margins)):
            slack += criterion.weights[i, k] * margins[k]
        if slack < worst:
            worst = slack
            copy_into(criterion.weights[i], slope)
    if criterion.label < 0:
        return worst, False
    odds = _log_odds(margins, criterion.label, slope)
    if odds - criterion.low <= criterion.high - odds:
        return min(odds - criterion.low, worst), False
    slope[:] = 1.0  # only the directions matter here
    slope[criterion.label] = -1.0
    return criterion.high - odds, True


@inner_kernel
def _log_odds(margins: Floats, label: int, slope: Floats) -> float:
    largest = -np.inf
    for k in range(len(margins)):
        largest = largest if k == label else max(largest, margins[k])
    total = 0.0
    for k in range(len(margins)):
        slope[k] = 0.0 if k == label else np.exp(margins[k] - largest)
        total += slope[k]
    for k in range(len(margins)):
        slope[k] = 1.0 if k == label else -slope[k] / total
    return float(margins[label] - largest - np.log(total))


@allocating_kernel
def _best_case(
    forest: Forest, criterion: MarginTarget, margins: Floats, slope: Floats, most: Floats
) -> float:
    """Return the slack of the upper limit on the log-odds if every tree gave its best."""
    hoped = margins.copy()
    for tree, k in enumerate(forest.margin):
        hoped[k] += most[tree] * slope[k]
    return float(criterion.high - _log_odds(hoped, criterion.label, np.empty(len(hoped))))
