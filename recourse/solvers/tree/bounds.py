"""How much a box of options can gain, and at what cost at least.

Each leaf that beats its tree's current one credits the difference to one of the features that it
needs moved, less what other leaves have already credited to those moves. The credits bound the
gain from above and add up over features, so the least cost of a given gain is bounded by a
knapsack problem's linear relaxation.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...kernels import inner_kernel
from .leaves import Choices, Leaves, cheapest_option


class Box(NamedTuple):
    """For each feature: its lowest and highest option, and the cheapest between them."""

    low: Ints
    high: Ints
    at: Ints


@inner_kernel
def credit_leaves(
    leaves: Leaves,
    choices: Choices,
    box: Box,
    alive: Ints,
    current: Floats,
    weight: Floats,
    credit: Floats,
    most: Floats,
    given: Ints,
    amounts: Floats,
) -> None:
    """Fill `credit` for each option, and `most` with the best gain of each tree.

    `current` is each tree's value at `box.at`, and `weight` what a unit of it gains.
    """
    credit[:] = most[:] = 0.0
    tree = -1
    count = np.int64(0)  # a literal would have callees compiled twice
    for leaf in alive:
        if leaves.tree[leaf] != tree:
            tree = leaves.tree[leaf]
            count = np.int64(0)
        gain = weight[tree] * (leaves.value[leaf] - current[tree])
        if gain <= 0:
            continue
        most[tree] = max(most[tree], gain)
        gain = _uncovered(leaves, choices, box, leaf, gain, given, amounts, count)
        if gain > 0:
            _add(
                steps=credit,
                subsets=leaves.subsets,
                low=given[count, 1],
                high=given[count, 2],
                subset=given[count, 3],
                gain=gain,
            )
            amounts[count] = gain
            count += 1
    total = 0.0
    for option in range(len(credit)):
        total += credit[option]
        credit[option] = total


@inner_kernel
def _uncovered(
    leaves: Leaves,
    choices: Choices,
    box: Box,
    leaf: int,
    gain: float,
    given: Ints,
    amounts: Floats,
    count: int,
) -> float:
    """Take from a leaf's gain the `count` credits already given to the moves that it needs.

    Line `count` of `given` gets its dearest move, as a condition.
    """
    dearest = -1.0
    for k in range(leaves.first[leaf], leaves.first[leaf + 1]):
        f = leaves.needs[k, 0]
        subset = leaves.needs[k, 3]
        low = max(leaves.needs[k, 1], box.low[f])
        high = min(leaves.needs[k, 2], box.high[f])
        option = cheapest_option(
            choices, leaves.subsets, at=box.at[f], low=low, high=high, subset=subset
        )
        if option == box.at[f]:
            continue
        for i in range(count):
            if given[i, 0] == f and given[i, 1] <= low and high <= given[i, 2]:
                gain -= amounts[i] * (given[i, 3] < 0 or given[i, 3] == subset)
        if choices.cost[option] - choices.cost[box.at[f]] > dearest:
            dearest = choices.cost[option] - choices.cost[box.at[f]]
            if subset < 0 and choices.ordered[f]:  # credit all beyond too, to cover more leaves
                low, high = (low, box.high[f]) if option > box.at[f] else (box.low[f], high)
            given[count, 0] = f
            given[count, 1] = low
            given[count, 2] = high
            given[count, 3] = subset
    return gain


@inner_kernel
def _add(steps: Floats, subsets: Bools, low: int, high: int, subset: int, gain: float) -> None:
    """Add to a range of options, kept as differences between neighbours."""
    if subset < 0:
        steps[low] += gain
        steps[high + 1] -= gain
        return
    for option in range(low, high + 1):
        steps[option] += gain * subsets[subset + option]
        steps[option + 1] -= gain * subsets[subset + option]


@inner_kernel
def _respond(
    choices: Choices, box: Box, credit: Floats, price: float, picks: Ints
) -> tuple[float, float]:
    """Pick what each feature would do if a unit of gain paid `price`; return gain and cost."""
    gain = cost = 0.0
    for f in range(len(picks)):
        best = box.at[f]
        profit = price * credit[best] - choices.cost[best]
        for option in range(box.low[f], box.high[f] + 1):
            if price * credit[option] - choices.cost[option] > profit:
                best = option
                profit = price * credit[option] - choices.cost[option]
        picks[f] = best
        gain += credit[best]
        cost += choices.cost[best] - choices.cost[box.at[f]]
    return gain, cost


@inner_kernel
def _forgone(choices: Choices, box: Box, credit: Floats, changes_left: int, picks: Ints) -> float:
    """Return the credit of the picks that are new changes, but for the `changes_left` best."""
    new = 0
    for f in range(len(picks)):
        new += choices.moved[picks[f]] > choices.moved[box.at[f]]
    if new <= changes_left:
        return 0.0
    forgone = 0.0
    for f in range(len(picks)):
        if choices.moved[picks[f]] > choices.moved[box.at[f]]:
            better = 0
            for other in range(len(picks)):
                is_new = choices.moved[picks[other]] > choices.moved[box.at[other]]
                better += is_new and (credit[picks[other]], other) > (credit[picks[f]], f)
            forgone += credit[picks[f]] * (better >= changes_left)
    return forgone


@inner_kernel
def least_cost(
    choices: Choices, box: Box, credit: Floats, need: float, changes_left: int, picks: Ints
) -> tuple[float, float]:
    """Return a lower bound on the added cost of gaining `need`, and the price that gives it."""
    high_gain, high_cost = _respond(choices, box, credit, price=1e15, picks=picks)
    if high_gain - _forgone(choices, box, credit, changes_left, picks) < need:
        return np.inf, 0.0
    low_gain = low_cost = bound = price = 0.0
    for _ in range(8):  # each round cuts the two best lines so far
        price = (high_cost - low_cost) / (high_gain - low_gain)
        gain, cost = _respond(choices, box, credit, price, picks)
        bound = cost + price * (need - gain)
        if bound >= low_cost + price * (need - low_gain) - 1e-3 * bound:
            break
        if gain >= need:
            high_gain = gain
            high_cost = cost
        else:
            low_gain = gain
            low_cost = cost
    return bound, price


@inner_kernel
def shrink(
    choices: Choices, box: Box, credit: Floats, price: float, spare: float, picks: Ints
) -> bool:
    """Cut off the options that would raise the bound by `spare`. Say whether `box.at` went too."""
    moved = False
    for f in range(len(picks)):
        floor = price * credit[picks[f]] - choices.cost[picks[f]] - spare
        while price * credit[box.low[f]] - choices.cost[box.low[f]] < floor:
            box.low[f] += 1
        while price * credit[box.high[f]] - choices.cost[box.high[f]] < floor:
            box.high[f] -= 1
        moved |= not box.low[f] <= box.at[f] <= box.high[f]
    return moved


@inner_kernel
def best_split(choices: Choices, box: Box, credit: Floats, price: float) -> tuple[int, int]:
    """Choose a feature, and the option from which on it is to move; -1 if no move has credit."""
    feature = -1
    target = -1
    best = 0.0
    for f in range(len(box.at)):
        for option in range(box.low[f], box.high[f] + 1):
            if credit[option] > 1e-13 and option != box.at[f]:
                extra = choices.cost[option] - choices.cost[box.at[f]]
                score = (price + 1e-9) * credit[option] - extra
                if feature < 0 or score > best:
                    feature = f
                    target = option
                    best = score
    if feature < 0:
        return -1, -1
    option = box.at[feature]
    step = 1 if target > box.at[feature] else -1
    option += step
    while credit[option] < 0.5 * credit[target]:
        option += step
    return feature, option
