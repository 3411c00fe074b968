"""Shapley values against a whole group, sampled only for as long as the caller is in doubt."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays import Batch, Floats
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
_WALKED = 256  # deep trees are walked at once for a group of up to this size
_PRIOR = 4  # rows' worth of belief that a value falls as the other row's main effect rises
_CELLS = 4_000_000  # applicants times draws times columns, at once
_SURE = 1e-15  # so that far tails have the log-odds that a copy of the model gives them

# Takes applicants' positions in the query, their values and the standard errors of those.
Settled = Callable[[NDArray[np.int64], Floats, Floats], NDArray[np.bool_]]


class SettlingShapley:
    """Interventional Shapley values against every row of `group`, however the model is given.

    They are exact for linear models, most trees, and any model that proves to be a sum of its
    columns' effects. Otherwise rows of the group and orders of the columns are drawn. The draws
    are the same for every applicant, so a row's values do not depend on its batch.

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

    def __call__(self, query: Query, verdict: Verdict, settled: Settled) -> Floats:
        """Return a line for each applicant, and a column for each that the model takes."""
        problem = query.problem
        on_copy = np.zeros(len(query), bool)
        if problem.copy is not None and len(query):
            on_copy = ~disagrees(problem.judge, problem.copy, query.origin, verdict)
        values = np.empty((len(query), self._width))
        for flag in np.unique(on_copy).tolist():
            row = np.flatnonzero(on_copy == flag)
            values[row] = self._values(replace(query, on_copy=flag), row, settled)
        return values

    def _values(self, query: Query, row: NDArray[np.int64], settled: Settled) -> Floats:
        if query.on_copy and self._pool is not None:
            return np.asarray(self._pool(query.origin[row])[:, : self._width])
        size = max(_CELLS // (2 * _FIRST_DRAWS * self._width), 1)
        return np.vstack(
            [self._sampled(query, row[part], settled) for part in slices(len(row), size)]
        )

    def _sampled(self, query: Query, row: NDArray[np.int64], settled: Settled) -> Floats:
        group = replace(self._group, on_copy=query.on_copy)
        walk = self._walk if query.on_copy else None
        if walk is not None and len(group) <= _WALKED:
            return self._walked(query.origin[row])
        if query.on_copy not in self._effects:
            self._effects[query.on_copy] = MainEffects(group, self._output)
        effects = self._effects[query.on_copy]
        values = effects.values(query.select(row))
        left = np.flatnonzero(np.isnan(values).any(axis=1))
        sums = _Sums.zeros(len(left), self._width)
        drawn = 0
        for total in _rounds(len(group), MOST_MIXES // (4 * (self._width + 1))):
            if not len(left):
                break
            if walk is not None and len(group) <= 2 * total:  # exact values now cost no more
                values[left] = self._walked(query.origin[row[left]])
                break
            other = self._order[np.arange(drawn, total) % len(group)]
            keys = np.random.default_rng(drawn).random((len(other), 2, self._width))
            for part in slices(len(left), max(_CELLS // keys.size, 1)):
                game = make_game(query.select(row[left[part]]), group.select(other), self._output)
                sums.add(part, _estimates(game, len(left[part]), keys), -effects.centred[other])
            drawn = total
            values[left], errors = sums.estimate(
                share=min(drawn / len(group), 1), control_variance=effects.centred.var(axis=0)
            )
            unsettled = ~settled(row[left], values[left], errors)
            left = left[unsettled]
            sums = sums[unsettled]
        return values

    def _walked(self, matrix: Floats) -> Floats:
        assert self._walk is not None
        everyone = np.tile(np.arange(len(self._group)), (len(matrix), 1))
        return np.asarray(self._walk(matrix, self._group.origin, everyone)[:, : self._width])


def _rounds(size: int, most: int) -> list[int]:
    """List how many draws are done after each round. Past `size`, they are whole passes."""
    totals = [min(_FIRST_DRAWS, size)]
    while True:
        last = totals[-1]
        following = size if last < size <= 3 * last else 2 * last
        if following > most:
            return totals
        totals.append(following)


def _estimates(game: Game, count: int, keys: Floats) -> Floats:
    """Estimate the values of `count` applicants against each other row, twice and independently.

    `keys` (other rows, 2, columns) sorts the columns into two orders, each used with its reverse.
    The result has the shape (applicants, other rows, 2, columns).
    """
    size = len(keys)
    differs = game.differs(np.tile(np.arange(size), (count, 1))).reshape(count * size, -1)
    players = differs.sum(axis=1)
    estimates = np.zeros((count * size, 2, game.width))
    for n in np.unique(players[players > 0]).tolist():
        chosen = np.flatnonzero(players == n)
        mixes = 2**n if n <= _ENUMERATED else 4 * (n + 1)
        for part in slices(len(chosen), game.pairs_at_once(mixes)):
            pair = chosen[part]
            columns = np.nonzero(differs[pair])[1].reshape(-1, n)
            pairs = Pairs(applicant=pair // size, other=pair % size, columns=columns)
            if n <= _ENUMERATED:
                shares = (game.coalitions(pairs, subsets(n)[None]) @ shapley_weights(n))[..., None]
            else:
                own_keys = np.take_along_axis(keys[pairs.other], columns[:, None], axis=2)
                ranks = own_keys.argsort().argsort()
                ranks = np.concatenate([ranks, n - 1 - ranks], axis=1)
                added = np.take_along_axis(np.diff(game.chains(pairs, ranks)), ranks, axis=2)
                shares = (added[:, :2] + added[:, 2:]).transpose(0, 2, 1) / 2
            estimates[pair[:, None], :, columns] = shares
    return estimates.reshape(count, size, 2, -1)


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

    def add(self, part: slice, estimates: Floats, control: Floats) -> None:
        """A draw is left out if the model gave one of its mixes no score."""
        scored = np.isfinite(estimates.sum(axis=(2, 3)))[..., None]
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

    def estimate(self, share: float, control_variance: Floats) -> tuple[Floats, Floats]:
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
