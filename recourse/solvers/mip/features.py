"""One applicant's features, limits and cost.

A feature takes one of several pieces: staying, a level, or a run of grid values over which the
cost is linear and no split or special code falls. This generalises the action grids of Ustun et
al. (2019) and the mixed polytope of Russell (2019).
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...problem.query import Query
from .program import IntegerProgram, Linear, total, value_of
from .squares import Square

_FINEST = 2e-7  # a step that costs less than this is left continuous, and rounded afterwards


@dataclass
class EncodedFeature:
    """A feature's pieces. Each starts at `nearest` and runs `steps` grid steps further."""

    nearest: Floats
    least_cost: Floats
    taken: list[Linear]  # indicators
    steps: list[Linear]
    signs: Floats
    changed: Linear
    value: Linear
    cost: Linear
    square: Square | None = None

    def solution(self, query: Query, i: int) -> float:
        piece = int(np.argmax([value_of(indicator) for indicator in self.taken]))
        if not (steps := np.ceil(value_of(self.steps[piece]) - 1e-4)) > 0:
            return float(self.nearest[piece])
        space = query.problem.space
        return float(space.at(i, space.index(i, self.nearest[piece]) + self.signs[piece] * steps))


def encode_feature(
    program: IntegerProgram, query: Query, row: int, i: int, limit: float
) -> EncodedFeature:
    space = query.problem.space
    start = query.start[row, i]
    pieces = _pieces(query, row, i, limit)
    step = space.features[i].step
    weight = 1.0 if query.weights is None else float(query.weights[row, i])
    taken = program.one_of(len(pieces), ordered=not space.nominal[i])
    steps = []
    value = []
    cost = []
    for (first, last, low, high), indicator in zip(pieces, taken, strict=True):
        count = round(abs(last - first) / step)
        rate = (high - low) / max(count, 1)
        if rate > 0 and space.squared[i]:
            reach = np.sqrt(
                max(limit / weight - space.change_cost, 0) * space.features[i].scale / space.rate[i]
            )
            count = min(count, np.floor((reach - abs(first - start)) / step + 1e-6))
        elif rate > 0:
            count = min(count, np.floor((limit - low) / rate + 1e-6))
        steps.append(_steps(program, indicator, count, rate))
        value += [(indicator, first), (steps[-1], np.sign(last - first) * step)]
        cost += [(indicator, low), (steps[-1], rate)]
    firsts, _, lows, _ = map(np.array, zip(*pieces, strict=True))
    signs = np.sign(firsts - start)
    changed = total([(1.0, 1.0), (taken[int(np.flatnonzero(signs == 0)[0])], -1.0)])
    encoded = EncodedFeature(
        nearest=firsts,
        least_cost=lows,
        taken=taken,
        steps=steps,
        signs=signs,
        changed=changed,
        value=total(value),
        cost=total(cost),
    )
    if space.squared[i] and not all(isinstance(own, float) for own in steps):
        encoded.square = Square(
            program=program, space=space, i=i, start=start, value=encoded.value, changed=changed
        )
        encoded.cost = total([(encoded.square.cost, weight), (changed, weight * space.change_cost)])
    return encoded


def _pieces(query: Query, row: int, i: int, limit: float) -> list[tuple[float, ...]]:
    """List the affordable pieces in order: the near and the far end of each, and their costs."""
    space = query.problem.space
    formulas = query.problem.formulas
    start = query.start[row, i]
    assert query.problem.copy is not None
    if space.features[i].values:
        nearest = farthest = np.array(space.features[i].values)
    elif space.numeric[i]:
        nearest, farthest = _runs(query, row, i)
        if query.problem.copy.stepped and formulas.one_cell[i] and not formulas.ruled[i]:
            farthest = nearest  # within a run nothing but the cost changes
    else:
        nearest = farthest = np.arange(len(space.features[i].levels), dtype=float)
    feature = np.full(len(nearest), i)
    least, most = (query.price(row, feature, ends) for ends in (nearest, farthest))
    kept = query.permits(row, feature, nearest) & (least <= limit)
    moves = np.column_stack([nearest, farthest, least, most])[kept]
    return sorted([(start, start, 0.0, 0.0), *map(tuple, moves.tolist())])


def _steps(program: IntegerProgram, indicator: Linear, count: float, rate: float) -> Linear:
    """Return how many of `count` steps are taken along a piece: none unless it is chosen."""
    if count <= 0:
        return 0.0
    if rate < _FINEST and count > 1e5:  # as a share, since so small a coefficient would be dropped
        program.at_most(share := program.variable(), indicator)
        return total([(share, count)])
    program.at_most(steps := program.variable(0, count, whole=True), total([(indicator, count)]))
    return steps


def _runs(query: Query, row: int, i: int) -> tuple[Floats, Floats]:
    """Cut an amount's reach into runs, and return the near and the far end of each."""
    problem = query.problem
    space = query.problem.space
    start = query.start[row, i]
    low = query.low[row, i]
    high = query.high[row, i]
    if low > high:
        return np.empty(0), np.empty(0)
    j = space.column[i]
    alone = np.array([start, *problem.spec.profiles[j].special])  # each a run of its own
    cuts = np.concatenate(
        [problem.cuts(j), space.features[i].knots, alone, np.nextafter(alone, -np.inf)]
    )
    firsts = np.unique([low, *space.beyond(i, cuts[(cuts >= low) & (cuts < high)], 1.0)])
    lasts = np.append(space.beyond(i, firsts[1:], -1.0), high)
    return np.where(firsts > start, firsts, lasts), np.where(firsts > start, lasts, firsts)
