"""Depth-first branch and bound for a knapsack in which each feature takes one position.

A feature's positions lie along a line: 0 is the applicant's own value, and 1 and -1 are the nearest
grid values above and below it. A box holds each feature to a range of positions. If a unit of gain
paid a price, each feature could choose by itself, and the result bounds the cost of any plan in the
box (a Lagrangian relaxation). The search looks for the price that gives the highest bound.

The kernels make no arrays and use no NumPy functions on them, which keeps compilation short.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...kernels import called_kernel, kernel

CLOSE = 5e-7  # a plan must be cheaper by this much; within the 1e-6 to which optimality is claimed
_DEEPEST = 10_000  # open boxes; a search that needs more ends as if out of nodes
_MOST_PRICES = 50  # tried in one box
_BEST_PRICE = 1e-9  # no price is sought that could raise the bound by less

# The lines of a point, which has a column for each feature.
POSITION, COST, GAIN, PROFIT = range(4)
# The lines of a box.
LOW, HIGH = range(2)


class Pieces(NamedTuple):
    """Runs of positions, sorted by applicant and feature.

    At `near + k`, up to `far`, a piece costs `cost + cost_slope * k + cost_curve * k**2`, and adds
    `gain + gain_slope * k` to the margin. The cost never falls from `near` to `far`.
    """

    first: Ints  # the first piece of each applicant * features + feature, and one more for the end
    near: Floats
    far: Floats
    cost: Floats
    cost_slope: Floats
    cost_curve: Floats
    gain: Floats
    gain_slope: Floats


class Demands(NamedTuple):
    """What each applicant's plan must do."""

    least: Floats  # gain
    most: Floats
    limit: Floats  # only cheaper plans are wanted
    taken: Bools  # (applicants, sets, features): no plan may change all of a set
    max_changes: int


class Scratch(NamedTuple):
    """Room for one search at a time."""

    boxes: Floats  # (depth, 2, features): the stack of open boxes
    floors: Floats  # a lower bound for each of them
    short: Floats  # a point that gains too little
    enough: Floats  # a point that gains enough, or too much
    trial: Floats
    max_nodes: int

    @classmethod
    def sized(cls, features: int, max_nodes: int) -> Scratch:
        depth = min(max_nodes, _DEEPEST) + 1
        return cls(
            boxes=np.empty((depth, 2, features)),
            floors=np.empty(depth),
            short=np.empty((4, features)),
            enough=np.empty((4, features)),
            trial=np.empty((4, features)),
            max_nodes=max_nodes,
        )


@kernel
def search(
    pieces: Pieces, demands: Demands, scratch: Scratch, best: Floats, bounds: Floats, stop: Bools
) -> None:
    """Fill in each applicant's cheapest positions, and a cost under which there is no plan.

    A line of `best` is left as it is if no plan is found.
    """
    boxes = scratch.boxes
    floors = scratch.floors
    for row in range(len(best)):
        _open(boxes[0])
        floors[0] = 0.0
        limit = demands.limit[row]
        top = 1 if demands.least[row] <= demands.most[row] else 0
        for _ in range(scratch.max_nodes):
            if top == 0 or top == len(floors) or stop[0]:
                break
            top -= 1
            if floors[top] >= limit - CLOSE:
                continue
            bound, share = _relax(
                pieces, demands, row, box=boxes[top], scratch=scratch, limit=limit
            )
            if bound >= limit - CLOSE:
                continue
            if share == 0:
                limit = bound
                _keep(scratch.short, best[row])
                continue
            limit = _complete(
                pieces,
                demands,
                row,
                box=boxes[top],
                point=scratch.short,
                limit=limit,
                best=best[row],
            )
            if bound < limit - CLOSE:
                _split(
                    box=boxes[top],
                    top=boxes[top + 1],
                    scratch=scratch,
                    taken=demands.taken[row],
                    share=share,
                )
                floors[top] = max(floors[top], bound)
                floors[top + 1] = floors[top]
                top += 2
        bounds[row] = max(limit - CLOSE, 0.0)
        for box in range(top):
            bounds[row] = min(bounds[row], floors[box])


@kernel
def furthest(
    pieces: Pieces, demands: Demands, scratch: Scratch, best: Floats, bounds: Floats
) -> None:
    """Fill in the positions that go furthest towards the target, at any cost.

    The bound is inf where they stop short of it, so that no plan gets nearer, and otherwise 0.
    """
    box = scratch.boxes[0]
    _open(box)
    for row in range(len(best)):
        sign = 1.0 if demands.least[row] > 0 else -1.0
        need = demands.least[row] if sign > 0 else -demands.most[row]
        _, gain = _respond(pieces, demands, row, box, price=sign, thrift=0.0, point=scratch.trial)
        _keep(scratch.trial, best[row])
        bounds[row] = np.inf if sign * gain < need else 0.0


@called_kernel
def _open(box: Floats) -> None:
    for f in range(box.shape[1]):
        box[LOW, f] = -np.inf
        box[HIGH, f] = np.inf


@called_kernel
def _relax(
    pieces: Pieces, demands: Demands, row: int, box: Floats, scratch: Scratch, limit: float
) -> tuple[float, float]:
    """Bound the cost of a plan in the box from below.

    Returns the bound, and how far from `scratch.short` to `scratch.enough` the target lies. That
    share is 0 if the box's cheapest point, which is then `scratch.short`, is on target already.
    """
    short_cost, short_gain = _respond(
        pieces, demands, row, box, price=0.0, thrift=1.0, point=scratch.short
    )
    if short_cost >= limit - CLOSE or _repeats(demands.taken[row], scratch.short, -1):
        return np.inf, 0.0
    if demands.least[row] <= short_gain <= demands.most[row]:
        return short_cost, 0.0

    # From here on, gains count towards the nearer end of the target.
    sign = 1.0 if short_gain < demands.least[row] else -1.0
    need = demands.least[row] if sign > 0 else -demands.most[row]
    enough_cost, enough_gain = _respond(
        pieces, demands, row, box, price=sign, thrift=0.0, point=scratch.enough
    )
    short_gain *= sign
    enough_gain *= sign
    if enough_gain < need:
        return np.inf, 0.0

    bound = short_cost
    for _ in range(_MOST_PRICES):
        # At this price the two points pay alike. If no other pays more, it is the best price.
        price = max(enough_cost - short_cost, 0.0) / (enough_gain - short_gain)
        cost, gain = _respond(
            pieces, demands, row, box, price=sign * price, thrift=1.0, point=scratch.trial
        )
        gain *= sign
        bound = max(bound, cost + price * (need - gain))
        if bound >= min(limit - CLOSE, short_cost + price * (need - short_gain) - _BEST_PRICE):
            break
        if gain >= need:
            enough_cost = cost
            enough_gain = gain
            _copy(scratch.trial, scratch.enough)
        else:
            short_cost = cost
            short_gain = gain
            _copy(scratch.trial, scratch.short)
    return bound, (need - short_gain) / (enough_gain - short_gain)


@called_kernel
def _respond(
    pieces: Pieces,
    demands: Demands,
    row: int,
    box: Floats,
    price: float,
    thrift: float,
    point: Floats,
) -> tuple[float, float]:
    """Put in `point` the positions that maximise the profit, `price * gain - thrift * cost`.

    Returns their cost and gain. The cost is inf if no point of the box keeps `max_changes`.
    """
    width = box.shape[1]
    for f in range(width):
        _stay(point, f)
        if not box[LOW, f] <= 0 <= box[HIGH, f]:
            point[PROFIT, f] = -np.inf
        for p in range(pieces.first[row * width + f], pieces.first[row * width + f + 1]):
            low, high = _steps_within(pieces.near[p], pieces.far[p], box[LOW, f], box[HIGH, f])
            if low > high:
                continue
            slope = price * pieces.gain_slope[p] - thrift * pieces.cost_slope[p]
            curve = thrift * pieces.cost_curve[p]
            if curve > 0:
                k = min(max(np.rint(slope / (2 * curve)), low), high)
            else:
                k = high if slope > 0 else low
            cost = pieces.cost[p] + k * (pieces.cost_slope[p] + k * pieces.cost_curve[p])
            gain = pieces.gain[p] + k * pieces.gain_slope[p]
            if price * gain - thrift * cost > point[PROFIT, f]:
                point[POSITION, f] = pieces.near[p] + k
                point[COST, f] = cost
                point[GAIN, f] = gain
                point[PROFIT, f] = price * gain - thrift * cost
        if point[PROFIT, f] == -np.inf:
            return np.inf, 0.0
    if not _give_up_changes(point, box, _changes(point) - demands.max_changes):
        return np.inf, 0.0
    return _total(point[COST]), _total(point[GAIN])


@called_kernel
def _give_up_changes(point: Floats, box: Floats, count: int) -> bool:
    """Undo the `count` changes that pay least, and say whether the box allows that."""
    for _ in range(count):
        worst = -1
        for f in range(box.shape[1]):
            optional = point[POSITION, f] != 0 and box[LOW, f] <= 0 <= box[HIGH, f]
            if optional and (worst < 0 or point[PROFIT, f] < point[PROFIT, worst]):
                worst = f
        if worst < 0:
            return False
        _stay(point, worst)
    return True


@called_kernel
def _complete(
    pieces: Pieces,
    demands: Demands,
    row: int,
    box: Floats,
    point: Floats,
    limit: float,
    best: Floats,
) -> float:
    """Make a plan of `point`, by moving one feature. Return the new cost to beat."""
    width = box.shape[1]
    total_cost = _total(point[COST])
    total_gain = _total(point[GAIN])
    changes = _changes(point)

    for f in range(width):
        one_too_many = point[POSITION, f] == 0 and changes == demands.max_changes
        if one_too_many or _repeats(demands.taken[row], point, f):
            continue
        least = demands.least[row] - (total_gain - point[GAIN, f])
        most = demands.most[row] - (total_gain - point[GAIN, f])
        for p in range(pieces.first[row * width + f], pieces.first[row * width + f + 1]):
            low, high = _steps_within(pieces.near[p], pieces.far[p], box[LOW, f], box[HIGH, f])
            slope = pieces.gain_slope[p]
            if slope != 0:
                to_least = (least - pieces.gain[p]) / slope
                to_most = (most - pieces.gain[p]) / slope
                low = max(low, np.ceil(min(to_least, to_most)))
                high = min(high, np.floor(max(to_least, to_most)))
            if low > high or (slope == 0 and not least <= pieces.gain[p] <= most):
                continue
            k = min(max(0.0, low), high)
            cost = pieces.cost[p] + k * (pieces.cost_slope[p] + k * pieces.cost_curve[p])
            cost += total_cost - point[COST, f]
            if cost < limit - CLOSE:
                limit = cost
                _keep(point, best)
                best[f] = pieces.near[p] + k
    return limit


@called_kernel
def _split(box: Floats, top: Floats, scratch: Scratch, taken: Bools, share: float) -> None:
    """Cut a box in two. The half that `scratch.enough` lies towards goes to `top`."""
    feature, origin, target = _dispute(box, scratch.short, scratch.enough, taken)
    direction = 1.0 if target > origin else -1.0
    if origin * target > 0:  # the feature moves in both points: cut where the target is crossed
        distance = abs(target - origin)
        last = origin + direction * min(np.floor(share * distance), distance - 1)
    else:  # settle whether it moves at all
        last = 0.0 if target != 0 else -direction
    _copy(box, top)
    box[HIGH if direction > 0 else LOW, feature] = last
    top[LOW if direction > 0 else HIGH, feature] = last + direction


@called_kernel
def _dispute(box: Floats, short: Floats, enough: Floats, taken: Bools) -> tuple[int, float, float]:
    """Choose a feature, and two of its positions that the next cut is to part."""
    # The bound ignores earlier plans, so a point that repeats one is dealt with first.
    for point in (short, enough):
        for earlier in range(len(taken)):
            if _repeats(taken[earlier : earlier + 1], point, -1):
                for f in range(box.shape[1]):
                    if taken[earlier, f] and box[LOW, f] <= 0 <= box[HIGH, f]:
                        return f, 0.0, point[POSITION, f]
    feature = 0
    widest = -1.0
    for f in range(box.shape[1]):
        if short[POSITION, f] == enough[POSITION, f]:
            continue
        if short[POSITION, f] * enough[POSITION, f] <= 0:
            return f, short[POSITION, f], enough[POSITION, f]
        if abs(enough[GAIN, f] - short[GAIN, f]) > widest:
            feature = f
            widest = abs(enough[GAIN, f] - short[GAIN, f])
    return feature, short[POSITION, feature], enough[POSITION, feature]


@called_kernel
def _repeats(taken: Bools, point: Floats, also: int) -> bool:
    """Say whether the changes of a point, and one of the feature `also`, hold an earlier plan's."""
    for earlier in range(len(taken)):
        held = True
        for f in range(point.shape[1]):
            held &= not taken[earlier, f] or point[POSITION, f] != 0 or f == also
        if held:
            return True
    return False


@called_kernel
def _steps_within(near: float, far: float, low: float, high: float) -> tuple[float, float]:
    """Return the part of a piece that lies between two positions, as steps from `near`."""
    return max(min(near, far), low) - near, min(max(near, far), high) - near


@called_kernel
def _stay(point: Floats, feature: int) -> None:
    for line in range(len(point)):
        point[line, feature] = 0.0


@called_kernel
def _keep(point: Floats, positions: Floats) -> None:
    for f in range(len(positions)):
        positions[f] = point[POSITION, f]


@called_kernel
def _changes(point: Floats) -> int:
    count = 0
    for f in range(point.shape[1]):
        count += point[POSITION, f] != 0
    return count


@called_kernel
def _total(line: Floats) -> float:
    total = 0.0
    for f in range(len(line)):
        total += line[f]
    return total


@called_kernel
def _copy(source: Floats, target: Floats) -> None:
    for line in range(len(source)):
        for f in range(source.shape[1]):
            target[line, f] = source[line, f]
