"""Shapley values against a whole group, sampled only for as long as the caller is in doubt."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Batch, Bools, Floats, Ints
from ..problem.fidelity import disagrees
from ..problem.query import Query
from ..problem.scoring import Verdict
from .coalitions import shapley_weights
from .effects import MainEffects
from .engine import exact_values
from .game import Game, Pairs, make_game, slices, subsets
from .output import Output
from .pooled import pooled

MOST_MIXES = 2**18  # that are scored for an applicant
_FIRST_DRAWS = 32  # rows of the group; each round then doubles them
_ENUMERATED = 6  # with no more players, all subsets cost about as much as four orders
_WALKED = 512  # deep trees are walked at once for a group of up to this size
_WALK_GAIN = 4  # rows of the group that are walked in the time of one draw
_PRIOR = 4  # rows' worth of belief that a value falls as the other row's main effect rises
_CELLS = 4_000_000  # applicants times draws times columns, at once
_SURE = 1e-15  # so that far tails have the log-odds that a copy of the model gives them

# Takes applicants' positions in the query, their values and the standard errors of those.
# Marks the values that must be known more closely.
Doubts = Callable[[Ints, Floats, Floats], Bools]


class SettlingShapley:
    """Interventional Shapley values against every row of `group`, however the model is given.

    They are exact for linear models, most trees, and any model that proves to be a sum of its
    columns' effects. Otherwise rows of the group and orders of the columns are drawn, in rounds.
    After the first round, only the values in doubt are sampled further. The draws are the same for
    every applicant, so a row's values do not depend on its batch.

    Args:
        group: Rows that the model scores.
        unit: The scale of the values, as from `natural_unit`.
    """

    def __init__(self, group: Query, unit: str) -> None:
        problem = group.problem
        self._group = group
        self._width = len(problem.schema.inputs)
        self._output = Output(problem, unit, sure=_SURE)
        self._pool = pooled(problem.copy, self._output.weights, group.origin)
        self._walk = None if self._pool else exact_values(problem.copy, self._output.weights)
        self._order = np.random.default_rng(0).permutation(len(group))
        self._effects: dict[bool, MainEffects] = {}  # by whether the copy is used

    def __call__(self, query: Query, verdict: Verdict, doubts: Doubts) -> Floats:
        """Return a line for each applicant, and a column for each that the model takes."""
        problem = query.problem
        on_copy = np.zeros(len(query), bool)
        if problem.copy is not None and len(query):
            on_copy = ~disagrees(problem.judge, problem.copy, query.origin, verdict)
        values = np.empty((len(query), self._width))
        for flag in np.unique(on_copy).tolist():
            row = np.flatnonzero(on_copy == flag)
            values[row] = self._values(replace(query, on_copy=flag), row, doubts)
        return values

    def _values(self, query: Query, row: Ints, doubts: Doubts) -> Floats:
        if query.on_copy and self._pool is not None:
            return np.asarray(self._pool(query.origin[row])[:, : self._width])
        size = max(_CELLS // (2 * _FIRST_DRAWS * self._width), 1)
        parts = [row[part] for part in slices(len(row), size)]
        if query.on_copy and self._walk is not None and len(self._group) <= _WALKED:
            return np.vstack([self._walked(query.origin[part]) for part in parts])
        return np.vstack([self._sampled(query, part, doubts) for part in parts])

    def _sampled(self, query: Query, row: Ints, doubts: Doubts) -> Floats:
        group = replace(self._group, on_copy=query.on_copy)
        if query.on_copy not in self._effects:
            self._effects[query.on_copy] = MainEffects(group, self._output)
        effects = self._effects[query.on_copy]
        control_variance = effects.centred.var(axis=0)
        values = effects.values(query.select(row))
        sums = _Sums.zeros(len(row), self._width)
        drawn = _rounds(len(group), MOST_MIXES // (4 * (self._width + 1)))
        rounds = np.zeros(values.shape, np.int64)  # that each value has had
        in_doubt = np.isnan(values).any(axis=1, keepdims=True).repeat(self._width, axis=1)
        walkable = query.on_copy and self._walk is not None
        while in_doubt.any():
            # Those with the fewest rounds go first, so other applicants only make a row wait.
            done = rounds[in_doubt].min()
            wanted = in_doubt & (rounds == done)
            active = np.flatnonzero(wanted.any(axis=1))
            if walkable and len(group) <= _WALK_GAIN * drawn[done + 1]:
                values[active] = self._walked(query.origin[row[active]])
                in_doubt[active] = False
                continue
            other = self._order[np.arange(drawn[done], drawn[done + 1]) % len(group)]
            keys = np.random.default_rng(drawn[done]).random((len(other), 2, self._width))
            for part in slices(len(active), max(_CELLS // keys.size, 1)):
                own = active[part]
                game = make_game(query.select(row[own]), group.select(other), self._output)
                sums.add(own, _estimates(game, wanted[own], keys), -effects.centred[other])
            rounds += wanted
            values[active], errors = sums[active].estimate(
                share=np.minimum(drawn[rounds[active]] / len(group), 1),
                control_variance=control_variance,
            )
            in_doubt[active] = doubts(row[active], values[active], errors)
            in_doubt &= rounds < len(drawn) - 1
        return values

    def _walked(self, matrix: Floats) -> Floats:
        assert self._walk is not None
        everyone = np.arange(len(self._group))[None]
        return np.asarray(self._walk(matrix, self._group.origin, everyone)[:, : self._width])


def _rounds(size: int, most: int) -> Ints:
    """List how many draws are done after 0, 1, ... rounds. Past `size`, they are whole passes."""
    totals = [0, min(_FIRST_DRAWS, size)]
    while True:
        last = totals[-1]
        following = size if last < size <= 3 * last else 2 * last
        if following > most:
            return np.array(totals)
        totals.append(following)


def _estimates(game: Game, wanted: Bools, keys: Floats) -> Floats:
    """Estimate the `wanted` values against each other row, twice and independently.

    Args:
        wanted: Of the shape (applicants, columns).
        keys: Of the shape (other rows, 2, columns). They sort the columns into two orders, each of
            which is used with its reverse.

    Returns:
        The shape (applicants, other rows, 2, columns), with NaN for the values not wanted.
    """
    differs = game.differs(np.tile(np.arange(len(keys)), (len(wanted), 1)))
    needed = differs & wanted[:, None]
    players = differs.sum(axis=2)
    estimates = np.zeros((len(wanted), *keys.shape))
    # In one order, a column by itself takes two scores, and all columns together one each.
    singly = (players > _ENUMERATED) & (2 * needed.sum(axis=2) <= players)
    applicant, other, column = np.nonzero(needed & singly[..., None])
    for part in slices(len(column), game.pairs_at_once(8)):
        shares = _of_one_column(game, applicant[part], other[part], column[part], keys)
        estimates[applicant[part], other[part], :, column[part]] = shares
    together = needed.any(axis=2) & ~singly
    for n in np.unique(players[together]).tolist():
        applicant, other = np.nonzero(together & (players == n))
        columns = np.nonzero(differs[applicant, other])[1].reshape(-1, n)
        mixes = 2**n if n <= _ENUMERATED else 4 * (n + 1)
        for part in slices(len(other), game.pairs_at_once(mixes)):
            pairs = Pairs(applicant=applicant[part], other=other[part], columns=columns[part])
            shares = _of_all_columns(game, pairs, keys)
            estimates[pairs.applicant[:, None], pairs.other[:, None], :, pairs.columns] = shares
    return np.where(wanted[:, None, None], estimates, np.nan)


def _of_one_column(game: Game, applicant: Ints, other: Ints, column: Ints, keys: Floats) -> Floats:
    """Score each pair just before and after its `column` joins. The result is (pairs, 2)."""
    own_key = keys[other, :, column][..., None]
    before = np.concatenate([keys[other] < own_key, keys[other] > own_key], axis=1)
    after = before.copy()
    after[np.arange(len(column)), :, column] = True
    scores = game.mixed(applicant, other, np.concatenate([before, after], axis=1))
    added = scores[:, 4:] - scores[:, :4]
    return np.asarray((added[:, :2] + added[:, 2:]) / 2)


def _of_all_columns(game: Game, pairs: Pairs, keys: Floats) -> Floats:
    """Score whole orders, or every subset of a few players. The result is (pairs, players, 2)."""
    n = pairs.columns.shape[1]
    if n <= _ENUMERATED:
        exact = game.coalitions(pairs, subsets(n)[None]) @ shapley_weights(n)
        return np.stack([exact, exact], axis=2)
    own_keys = np.take_along_axis(keys[pairs.other], pairs.columns[:, None], axis=2)
    ranks = own_keys.argsort().argsort()
    ranks = np.concatenate([ranks, n - 1 - ranks], axis=1)
    added = np.take_along_axis(np.diff(game.chains(pairs, ranks)), ranks, axis=2)
    return np.asarray((added[:, :2] + added[:, 2:]) / 2).transpose(0, 2, 1)


@dataclass
class _Sums(Batch):
    """Running sums over an applicant's draws, for each column.

    The control is a variate with a known mean of 0 that explains much of a value's spread.
    """

    count: Floats
    value: Floats
    control: Floats
    value_squared: Floats
    control_squared: Floats
    product: Floats
    noise: Floats  # the variance that the orders cause

    @classmethod
    def zeros(cls, count: int, width: int) -> _Sums:
        return cls(*np.zeros((7, count, width)))

    def add(self, part: Ints, estimates: Floats, control: Floats) -> None:
        """An estimate is left out if it was not wanted, or if one of its mixes has no score."""
        scored = np.isfinite(estimates).all(axis=2)
        first = np.where(scored, estimates[:, :, 0], 0.0)
        second = np.where(scored, estimates[:, :, 1], 0.0)
        value = (first + second) / 2
        control = control * scored
        self.count[part] += scored.sum(axis=1)
        self.value[part] += value.sum(axis=1)
        self.control[part] += control.sum(axis=1)
        self.value_squared[part] += (value**2).sum(axis=1)
        self.control_squared[part] += (control**2).sum(axis=1)
        self.product[part] += (value * control).sum(axis=1)
        self.noise[part] += ((first - second) ** 2).sum(axis=1) / 4

    def estimate(self, share: Floats, control_variance: Floats) -> tuple[Floats, Floats]:
        """Return values and standard errors, once `share` of the group has been drawn."""
        count = np.maximum(self.count, 1)
        value_spread = self.value_squared - self.value**2 / count
        control_spread = self.control_squared - self.control**2 / count
        joint_spread = self.product - self.value * self.control / count
        prior = _PRIOR * control_variance + 1e-300
        slope = (joint_spread + prior) / (np.maximum(control_spread, 0) + prior)
        values = (self.value - slope * self.control) / count
        residual = value_spread - 2 * slope * joint_spread + slope**2 * control_spread
        variance = (1 - share) * np.maximum(residual, 0) + share * self.noise
        errors = np.sqrt(variance / (count * np.maximum(count - 2, 1)))
        return values, np.where(self.count > 0, errors, np.inf)
