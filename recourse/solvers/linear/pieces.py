"""What each feature can add to a linear model's margin, and at what cost."""

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...errors import ProblemError
from ...models.copies.network import Network
from ...problem.expressions import is_linear
from ...problem.problem import Problem
from ...problem.query import Query
from .branch import Pieces

_FLOAT32_STEP = 2.0**-22  # of a value's size; finer steps do not all give different values


class PieceMaker:
    """Cuts each feature's reach into runs of values along which the margin is a straight line.

    It refuses a problem in which the features' gains do not simply add up. It ignores whatever only
    forbids plans: the rules, the outlier limit, and the limits of columns that follow others.

    Args:
        weights: The margin is this sum of the network's outputs.
    """

    def __init__(self, problem: Problem, network: Network, weights: Floats) -> None:
        space = problem.space
        self._network = network
        self._weights = weights
        self._formulas = problem.formulas.unblocked()
        followers = _followers_read(problem, network)
        for j in followers:
            _check_adds_up(problem, network, j)
        self._sets_several = np.array(
            [
                feature.kind == "onehot" or bool(touched & followers)
                for feature, touched in zip(space.features, problem.formulas.touched, strict=True)
            ]
        )
        runs = [_runs(problem, network, i) for i in range(len(space))]
        self.feature = np.repeat(space.every, [len(lows) for lows, _ in runs])
        self._lows = np.concatenate([lows for lows, _ in runs])
        self._highs = np.concatenate([highs for _, highs in runs])

    def __call__(self, query: Query, *, may_rise: bool, may_fall: bool) -> tuple[Pieces, Bools]:
        """Return the pieces, and for which applicants they tell the truth.

        `may_rise` and `may_fall` say which changes of the margin can be of use.
        """
        space = query.problem.space
        below, above = _neighbours(query)
        row, feature, near, far = self._within_reach(query, below, above)
        gain, near_defined = self._gains(query, row, feature, near)
        far_gain, far_defined = self._gains(query, row, feature, far)
        known = np.ones(len(query), bool)
        known[row[~(near_defined & far_defined)]] = False

        useful = may_rise & (np.maximum(gain, far_gain) > 0)
        useful |= may_fall & (np.minimum(gain, far_gain) < 0)
        row = row[useful]
        feature = feature[useful]
        near = near[useful]
        far = far[useful]
        start = query.start[row, feature]
        zero = _zero_index(below[row, feature], above[row, feature], rising=near > start)
        near_position = space.index(feature, near) - zero
        far_position = space.index(feature, far) - zero
        steps = np.where(near == far, 1.0, far_position - near_position)

        cost = query.price(row, feature, near)
        step_size = (space.place(feature, far) - space.place(feature, near)) / steps
        cost_curve = np.where(space.squared[feature], step_size**2, 0.0)
        cost_curve *= query.feature_weights[row, feature]
        pieces = Pieces(
            first=np.searchsorted(row * len(space) + feature, np.arange(query.start.size + 1)),
            near=near_position,
            far=far_position,
            cost=cost,
            cost_slope=(query.price(row, feature, far) - cost) / steps - cost_curve * steps,
            cost_curve=cost_curve,
            gain=gain[useful],
            gain_slope=(far_gain - gain)[useful] / steps,
        )
        return pieces, known

    def _within_reach(
        self, query: Query, below: Floats, above: Floats
    ) -> tuple[Ints, Ints, Floats, Floats]:
        """List the applicant, feature, and near and far end of the runs on either side of them."""
        space = query.problem.space
        floor = np.stack([query.low, np.maximum(query.low, space.at(space.every, above))], axis=2)
        ceiling = np.stack([np.minimum(query.high, space.at(space.every, below)), query.high], 2)
        lows = np.maximum(floor[:, self.feature], self._lows[:, None])
        highs = np.minimum(ceiling[:, self.feature], self._highs[:, None])
        row, run, rising = np.nonzero(lows <= highs)
        near = np.where(rising, lows[row, run, rising], highs[row, run, rising])
        far = np.where(rising, highs[row, run, rising], lows[row, run, rising])
        feature = self.feature[run]
        permitted = query.permits(row, feature, near)
        return row[permitted], feature[permitted], near[permitted], far[permitted]

    def _gains(self, query: Query, row: Ints, feature: Ints, value: Floats) -> tuple[Floats, Bools]:
        """Return what each change alone adds to the margin, and whether its row is defined."""
        space = query.problem.space
        gains = self._shifts(query, row, space.column[feature], space.cell(feature, value))
        defined = np.ones(len(row), bool)
        several = np.flatnonzero(self._sets_several[feature])
        if len(several):
            owner = row[several]
            origin = query.origin[owner]
            values = query.start[owner]
            values[np.arange(len(owner)), feature[several]] = value[several]
            matrix, defined[several] = self._formulas.apply(
                origin, query.start[owner], values, query.narrowed_for(owner)
            )
            change, column = np.nonzero((matrix != origin) & ~np.isnan(origin))
            shifts = self._shifts(query, owner[change], column, matrix[change, column])
            gains[several] = np.bincount(change, shifts, minlength=len(several))
        return gains, defined

    def _shifts(self, query: Query, row: Ints, column: Ints, cell: Floats) -> Floats:
        hidden = np.zeros((len(row), len(self._network.biases)))
        self._network.shift(hidden, column, query.origin[row, column], cell)
        # Not a product of matrices, whose last bits vary with the batch and would break ties.
        return np.sum(hidden * self._weights, axis=1)


def values_at(query: Query, positions: Floats) -> Floats:
    """Return the features' values at the positions that the search chose; NaN stays NaN."""
    space = query.problem.space
    zero = _zero_index(*_neighbours(query), rising=positions > 0)
    moved = space.at(space.every, zero + positions)
    return np.where(positions == 0, query.start, moved)


def _neighbours(query: Query) -> tuple[Floats, Floats]:
    """Return the grid index of the nearest value below and above each applicant's own."""
    space = query.problem.space
    index = space.index(space.every, query.start)
    nearest = space.at(space.every, index)
    return index - (nearest >= query.start), index + (nearest <= query.start)


def _zero_index(below: Floats, above: Floats, rising: Bools) -> Floats:
    """Return the grid index that positions count from. Off the grid, it differs by side."""
    return np.where(rising, above - 1, below + 1)


def _runs(problem: Problem, network: Network, i: int) -> tuple[Floats, Floats]:
    """Return the lowest and highest value of each run. A level or special code is a run alone."""
    space = problem.space
    feature = space.features[i]
    if _is_listed(problem, i):
        indices = np.arange(len(feature.values or feature.levels), dtype=float)
        return space.at(i, indices), space.at(i, indices)
    j = space.column[i]
    size = max(abs(feature.low), abs(feature.high))
    if problem.schema.columns[j].single and feature.step < _FLOAT32_STEP * size:
        raise _refusal(f"the step of {feature.name!r} is too fine for a float32 column")
    codes = np.array(problem.spec.profiles[j].special, float)
    cuts = np.concatenate(
        [network.cuts.get(j, []), feature.knots, codes, np.nextafter(codes, -np.inf)]
    )
    cuts = cuts[(cuts >= space.low[i]) & (cuts < space.high[i])]
    lows = np.unique([space.low[i], *space.beyond(i, cuts, 1.0)])
    return lows, np.append(space.beyond(i, lows[1:], -1.0), space.high[i])


def _is_listed(problem: Problem, i: int) -> bool:
    feature = problem.space.features[i]
    return feature.kind != "numeric" or bool(feature.values)


def _followers_read(problem: Problem, network: Network) -> set[int]:
    """Return the columns that effects and formulas move, and on which the margin depends."""
    formulas = problem.formulas
    sources = {j: set(inputs) for j, _, inputs in formulas.derived}
    for source, target, _ in formulas.effects:
        sources.setdefault(target, set()).add(source)
    read = set(network.read)
    for j in reversed(formulas.followers):
        if j in read:
            read |= sources[j]
    return read & set(formulas.followers) & set(formulas.moving)


def _check_adds_up(problem: Problem, network: Network, j: int) -> None:
    """Refuse a follower unless each feature adds its own share to it, straight along each run."""
    formulas = problem.formulas
    name = problem.schema.columns[j].name
    causes = [i for i, touched in enumerate(formulas.touched) if j in touched]
    if len(causes) == 1 and _is_listed(problem, causes[0]):
        return  # every value is tried, whatever the formula
    if j in formulas.stopping:
        raise _refusal(f"{name!r} follows other changes and stops at a limit")
    if len(network.cuts.get(j, [])):
        raise _refusal(f"{name!r} follows other changes and the model reads it in bins")
    for column, formula, _ in formulas.derived:
        # A cell that disagrees with its formula jumps once, however many of its inputs change.
        if column == j and len(causes) > 1:
            raise _refusal(f"the formula of {name!r} reads several changeable features")
        if column == j and not is_linear(formula, set(formulas.moving)):
            raise _refusal(f"the formula of {name!r} is not linear")


def _refusal(reason: str) -> ProblemError:
    return ProblemError(f"LinearSearch cannot solve this problem, because {reason}. Use Auto.")
