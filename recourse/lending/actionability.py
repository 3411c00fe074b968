"""Whether any allowed change to a feature would bring an applicant nearer the target."""

import numpy as np

from ..arrays import Bools, Floats, Ints, numbered
from ..envs.thresholds import Thresholds
from ..envs.transition import Moves, arrived, score_moves
from ..problem.query import Query
from .budget import Budget

_TRIED = np.linspace(0, 1, 33)[1:-1]  # of the way between an amount's limits


class Leverage:
    """Changes are tried on the applicant's row, and beside the others that they might make.

    For those, each feature goes as near as it may to what is typical of the `reference` rows.
    Under a `budget` they are tried on the stand-in, where a gain well within its error is none.
    """

    def __init__(self, reference: Query, budget: Budget | None = None) -> None:
        self._space = space = reference.problem.space
        self._stand_in = stand_in = None if budget is None else budget.stand_in
        self._thresholds = Thresholds(reference.problem if stand_in is None else stand_in.problem)
        self._least_gain = 1e-9 if stand_in is None else stand_in.errors.size / 4
        known = (
            values[~blank]
            for values, blank in zip(reference.start.T, reference.blank.T, strict=True)
        )
        typical = np.array([_typical(*item) for item in zip(known, space.nominal, strict=True)])
        self._typical = space.nearest(space.every, typical)
        self._counts = np.array([len(feature.levels) for feature in space.features])

    def __call__(self, query: Query, wanted: Bools) -> Bools:
        """Mark which of the `wanted` features (applicants by features) could help."""
        if self._stand_in is not None:
            query = self._stand_in.imagined(query)
        helps = np.zeros_like(wanted)
        wanted = wanted & (query.low <= query.high)
        for beside_others, moves in ((False, self._ends), (False, self._all), (True, self._all)):
            row, feature = np.nonzero(wanted & ~helps)
            if not len(row):
                break
            state = arrived(query, row, self._backdrop(query, row, feature, beside_others))
            pair, value = moves(query, row, feature)
            tried = Moves(pair, feature[pair], value)[
                query.permits(row[pair], feature[pair], value)
            ]
            better = tried.parent[
                score_moves(query, state, tried).gap < state.gap[tried.parent] - self._least_gain
            ]
            helps[row[better], feature[better]] = True
        return helps

    def _backdrop(self, query: Query, row: Ints, feature: Ints, beside_others: bool) -> Floats:
        values = query.start[row]
        if beside_others:
            near = np.clip(self._typical, query.low[row], query.high[row])
            moved = query.permits(row[:, None], self._space.every, near)
            values = np.where(moved & (self._space.every != feature[:, None]), near, values)
        return values

    def _ends(self, query: Query, row: Ints, feature: Ints) -> tuple[Ints, Floats]:
        ends = np.column_stack([query.low[row, feature], query.high[row, feature]])
        return np.repeat(np.arange(len(row)), 2), ends.ravel()

    def _all(self, query: Query, row: Ints, feature: Ints) -> tuple[Ints, Floats]:
        """List every level, every threshold of a tree model, and else a spread of amounts."""
        space = self._space
        complete = self._thresholds.complete[feature]
        levelled, level = numbered(self._counts[feature])
        stepped = np.flatnonzero(self._thresholds.known[feature])
        owner, stop = self._thresholds.within_reach(query, row[stepped], feature[stepped])
        smooth = np.flatnonzero(space.numeric[feature] & ~complete)
        low, high = (end[row[smooth], feature[smooth], None] for end in (query.low, query.high))
        spread = space.nearest(feature[smooth, None], low + _TRIED * (high - low))
        parts = [
            self._ends(query, row, feature),
            (levelled, level),
            (stepped[owner], stop),
            (np.repeat(smooth, len(_TRIED)), spread.ravel()),
        ]
        pair, value = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(pair, kind="stable")
        return pair[order], value[order]


def reached_by_actions(query: Query, blank: Bools) -> Bools:
    """Mark the model's columns that an action which is not frozen can move, for each applicant.

    An action may help only after others or with repeats, so it is not asked to help by itself. A
    `blank` cell counts only if some action overwrites it.
    """
    dynamics = query.problem.dynamics
    actions = np.arange(dynamics.n_features, len(dynamics))
    is_free = np.ones((len(query), len(actions)), bool)
    if query.amount_limits is not None:
        is_free = np.less_equal(*query.amount_limits[:, actions].transpose(2, 0, 1))
    reached = is_free @ dynamics.touched[actions]
    if query.cell_limits is not None:
        reached &= np.less_equal(*query.cell_limits.transpose(2, 0, 1))
    after = dynamics.trials(query.origin, actions=actions)[2].states
    overwritten = np.zeros_like(reached)
    is_new = (after.cells != query.origin[after.row]) & ~np.isnan(after.cells)
    np.logical_or.at(overwritten, after.row, is_new)
    width = blank.shape[1]
    return np.asarray(reached[:, :width] & (overwritten[:, :width] | ~blank))


def _typical(values: Floats, nominal: bool) -> float:
    if not len(values):
        return 0.0
    return float(np.bincount(values.astype(int)).argmax() if nominal else np.median(values))
