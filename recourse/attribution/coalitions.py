"""Shapley values of any model, from its scores on mixes of an applicant and a background row.

Values against a background are the mean of those against each of its rows, and only the columns
on which the two rows differ take part.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import beta

from ..arrays import Array
from .game import Game, Pairs, slices, subsets

_FREEDOM = 30  # the fewest degrees of freedom behind a standard error


@dataclass(frozen=True)
class Allowance:
    """What a sampler may spend on one pair. It draws afresh for each of `size` background rows."""

    size: int
    mixes: int
    repeats: int  # the fewest independent estimates to give, whatever `mixes` is
    seed: int


# Takes the place of each pair in its background, and returns (pairs, estimates, players).
Sampler = Callable[[Game, Pairs, Array, Allowance], Array]


def by_mixing(
    game: Game, background: Array, budget: int, seed: int, sampler: Sampler, errors: bool = True
) -> tuple[Array, Array]:
    """Return values and their standard errors, which without `errors` may be NaN to save work.

    `background` lists other rows for each applicant. `budget` is an applicant's.
    """
    count, size, width = (differs := game.differs(background)).shape
    applicant, place = np.divmod(np.arange(count * size), size)
    differs, other = differs.reshape(-1, width), background.ravel()
    players, (values, variances) = differs.sum(axis=1), np.zeros((2, count, width))
    cheap = np.sum(2.0 ** np.minimum(players, 62).reshape(count, size), axis=1) <= budget
    exact = cheap[applicant] | (players <= max(np.log2(budget / size), 2))
    allowance = Allowance(size, budget // size, 1 + errors * math.ceil(_FREEDOM / size), seed)
    for n in np.unique(players[players > 0]).tolist():
        drawn = max(allowance.mixes, 2 * allowance.repeats * (n + 1))
        for enumerated, mixes in ((True, 2 ** min(n, 62)), (False, drawn)):
            chosen = np.flatnonzero((players == n) & (exact == enumerated))
            for pair in (chosen[part] for part in slices(len(chosen), game.pairs_at_once(mixes))):
                columns = np.nonzero(differs[pair])[1].reshape(-1, n)
                pairs = Pairs(applicant[pair], other[pair], columns)
                cells = pairs.applicant[:, None], columns
                if enumerated:
                    shares = game.coalitions(pairs, subsets(n)[None]) @ shapley_weights(n)
                else:
                    shares, error = mean_and_error(sampler(game, pairs, place[pair], allowance))
                    np.add.at(variances, cells, error**2)
                np.add.at(values, cells, shares)
    return values / size, np.sqrt(variances) / size


def shapley_weights(n: int) -> Array:
    """Return what the worth of each of `subsets(n)` adds to each player's value."""
    members = subsets(n)
    size = members.sum(axis=1, keepdims=True)
    weights = beta(size + ~members, n - size + members)
    return np.where(members, weights, -weights)


def mean_and_error(estimates: Array) -> tuple[Array, Array]:
    """Take independent estimates along the second axis."""
    mean, count = estimates.mean(axis=1), estimates.shape[1]
    return mean, (estimates.std(axis=1, ddof=1) / np.sqrt(count) if count > 1 else mean * np.nan)
