"""Shapley values against a whole group, sampled only for as long as the caller is in doubt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Batch, Bools, Floats, Ints
from ..problem.query import Query
from ..problem.scoring import Verdict
from .coalitions import shapley_weights
from .effects import MainEffects
from .engine import exact_values
from .game import Game, Switches, make_game, slices, subsets
from .output import Output
from .pooled import pooled

MOST_MIXES = 2**18  # that are scored for an applicant
_SETS_AT_LEAST = 2_048  # that a value in doubt may get, however many columns there are
_FIRST_DRAWS = 32  # rows of the group; each round then doubles them
_WIDE = 64  # with more columns, the first round has half as many
_REPEATED_FROM = 0.5  # the share of the group past which each draw gets two sets of columns
_UNSEEN = 1.0  # rows' worth of a main effect's variance, for odd rows that are not yet drawn
_ENUMERATED = 6  # with no more columns, scoring all subsets costs little more than sampling
_WALKED = 4_096  # deep trees are walked at once for a group of up to this size
_WALK_GAIN = 32  # rows of the group that are walked in the time of one draw
_PRIOR = 4  # rows' worth of belief that a value falls as the other row's main effect rises
_CELLS = 4_000_000  # applicants times draws times columns, at once
_SURE = 1e-15  # so that far tails have the log-odds that a copy of the model gives them

# Takes applicants' positions in the query, their values and the standard errors of those.
# Marks the values that must be known more closely.
Doubts = Callable[[Ints, Floats, Floats], Bools]


class SettlingShapley:
    """Interventional Shapley values against every row of `group`, however the model is given.

    They are exact for linear models, most trees, and any model that proves to be a sum of its
    columns' effects. Otherwise rows of the group and sets of columns are drawn, in rounds.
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
        self.order = np.random.default_rng(0).permutation(len(group))
        self._effects: dict[bool, MainEffects] = {}  # by whether the copy is used

    def __call__(self, query: Query, verdict: Verdict, doubts: Doubts) -> Floats:
        """Return a line for each applicant, and a column for each that the model takes."""
        problem = query.problem
        on_copy = np.zeros(len(query), bool)
        if problem.copy is not None and len(query):
            on_copy = ~problem.gate.copy_disagrees(query.origin, verdict)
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
        errors = np.zeros(values.shape)
        sums = _Sums.zeros(len(row), self._width)
        plan = _rounds(len(group), self._width)
        spent = np.zeros(len(row), np.int64)  # mixes, at most
        rounds = np.zeros(values.shape, np.int64)  # that each value has had
        in_doubt = np.isnan(values).any(axis=1, keepdims=True).repeat(self._width, axis=1)
        walkable = query.on_copy and self._walk is not None
        while in_doubt.any():
            # Those with the fewest rounds go first, so other applicants only make a row wait.
            done = rounds[in_doubt].min()
            this = plan[done]
            wanted = in_doubt & (rounds == done)
            spent += 2 * this.sets * (wanted.sum(axis=1) + wanted.any(axis=1))
            if done:
                in_doubt[spent > MOST_MIXES] = wanted[spent > MOST_MIXES] = False
            active = np.flatnonzero(wanted.any(axis=1))
            if walkable and len(group) <= _WALK_GAIN * this.end:
                values[active] = self._walked(query.origin[row[active]])
                in_doubt[active] = False
                continue
            other = self.order[np.arange(this.first, this.end) % len(group)]
            share = min(this.end / len(group), 1)
            members = coalitions(len(other), this.repeats, self._width, seed=this.first)
            others = group.select(other)
            for part in slices(len(active), max(_CELLS // members.size, 1)):
                own = active[part]
                game = make_game(query.select(row[own]), others, self._output)
                applicant, column = np.nonzero(wanted[own])
                cells = own[applicant], column
                drawn = estimates(game, wanted[own], members)
                sums.add(cells, drawn, control=-effects.centred[other].T[column])
                values[cells], errors[cells] = sums[cells].estimate(share, control_variance[column])
            rounds += wanted
            in_doubt[active] = doubts(row[active], values[active], errors[active])
            in_doubt &= rounds < len(plan)
        return values

    def _walked(self, matrix: Floats) -> Floats:
        assert self._walk is not None
        everyone = np.arange(len(self._group))[None]
        return np.asarray(self._walk(matrix, self._group.origin, everyone)[:, : self._width])


class _Round(NamedTuple):
    first: int  # draw
    end: int
    repeats: int  # sets of columns for each draw

    @property
    def sets(self) -> int:
        return (self.end - self.first) * self.repeats


def _rounds(size: int, width: int) -> list[_Round]:
    """Plan the rounds for a group of `size` rows. Past that many draws, they are whole passes."""
    most_sets = max(MOST_MIXES // (2 * (width + 1)), _SETS_AT_LEAST)
    rounds: list[_Round] = []
    first = 0
    end = min(_FIRST_DRAWS if width <= _WIDE else _FIRST_DRAWS // 2, size)
    while True:
        rounds.append(_Round(first, end, repeats=2 if end > _REPEATED_FROM * size else 1))
        if sum(each.sets for each in rounds) > most_sets:
            return rounds[:-1]
        first = end
        end = size if end < size <= 3 * end else 2 * end


def coalitions(draws: int, repeats: int, width: int, seed: int) -> Bools:
    """Draw sets of columns, of the shape (draws, repeats, columns).

    A Shapley value is what a column adds on average to a set in which each other column stands
    with one chance, itself uniform (Owen, 1972). So one set serves all columns. Complements cover
    the chances above a half, and those below are spread evenly.
    """
    rng = np.random.default_rng(seed)
    strata = rng.permuted(np.tile(np.arange(draws), (repeats, 1)), axis=1).T
    chance = (strata + rng.random(strata.shape)) / (2 * draws)
    return np.asarray(rng.random((draws, repeats, width)) < chance[..., None])


def rows_a_draw(width: int, *, wanted: int) -> int:
    """Return the most rows that `estimates` scores for one applicant, other row and set."""
    return 2**width if width <= _ENUMERATED else 2 * (wanted + 1)


def estimates(game: Game, wanted: Bools, members: Bools) -> Floats:
    """Estimate the `wanted` values (applicants, columns) against each of the game's other rows.

    Returns:
        The shape (wanted values, other rows, repeats), with an estimate for each set in `members`.
    """
    draws, repeats, width = members.shape
    if width <= _ENUMERATED:
        applicant, other = np.divmod(np.arange(len(wanted) * draws), draws)
        exact = game.masked(applicant, other, subsets(width)[None]) @ shapley_weights(width)
        by_value = exact.reshape(len(wanted), draws, width).transpose(0, 2, 1)[wanted]
        return np.repeat(by_value[..., None], repeats, axis=2)
    needed = game.differs(np.arange(draws)[None]) & wanted[:, None]
    # Each pair is first scored with no column switched.
    listed = np.concatenate([needed.any(axis=2, keepdims=True), needed], axis=2)
    applicant, other, column = np.nonzero(listed)
    switches = Switches(applicant, other, column - 1)
    found = np.zeros((wanted.sum(), draws, repeats))
    if not len(switches):
        return found
    scores = game.switched(switches, members)
    # What a column adds to a set, it takes from the complement.
    balance = (scores[..., 0] - scores[..., 1]) / 2
    unswitched = switches.column < 0
    change = (balance - balance[unswitched][np.cumsum(unswitched) - 1])[~unswitched]
    switches = switches[~unswitched]
    leaves = members[switches.other, :, switches.column]
    number = (np.cumsum(wanted) - 1).reshape(wanted.shape)[switches.applicant, switches.column]
    found[number, switches.other] = np.where(leaves, -change, change)
    return found


@dataclass
class _Sums(Batch):
    """Running sums over the draws, for each applicant and column.

    The control is a variate with a known mean of 0 that explains much of a value's spread.
    """

    count: Floats
    value: Floats
    control: Floats
    value_squared: Floats
    control_squared: Floats
    product: Floats
    repeated: Floats  # how many draws had two estimates
    noise: Floats  # the variance between those, which the sets of columns cause

    @classmethod
    def zeros(cls, count: int, width: int) -> _Sums:
        return cls(*np.zeros((8, count, width)))

    def add(self, cells: tuple[Ints, Ints], estimates: Floats, control: Floats) -> None:
        """A draw is left out if one of its mixes has no score."""
        first = estimates[..., 0]
        last = estimates[..., -1]
        scored = np.isfinite(first + last)
        value = np.where(scored, (first + last) / 2, 0.0)
        control = control * scored
        self.count[cells] += scored.sum(axis=1)
        self.value[cells] += value.sum(axis=1)
        self.control[cells] += control.sum(axis=1)
        self.value_squared[cells] += (value**2).sum(axis=1)
        self.control_squared[cells] += (control**2).sum(axis=1)
        self.product[cells] += (value * control).sum(axis=1)
        if estimates.shape[2] > 1:
            self.repeated[cells] += scored.sum(axis=1)
            self.noise[cells] += np.where(scored, (first - last) ** 2 / 2, 0.0).sum(axis=1)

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
        residual = np.maximum(residual, 0) + _UNSEEN * control_variance
        # Once repeats have measured the noise, only it stays as the group is used up.
        used_up = share * (self.repeated > 0)
        noise = self.noise / np.maximum(self.repeated, 1) * (count - self.repeated / 2)
        variance = (1 - used_up) * residual + used_up * noise
        errors = np.sqrt(variance / (count * np.maximum(count - 2, 1)))
        return values, np.where(self.count > 0, errors, np.inf)
