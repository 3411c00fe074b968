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
from ..errors import require_count
from .game import Game, Pairs, slices, subsets

BUDGET = 8_192  # mixed rows for an applicant
_FREEDOM = 30  # the fewest degrees of freedom behind a standard error


@dataclass(frozen=True)
class Allowance:
    """What a sampler may spend on one pair. It draws afresh for each of `size` background rows."""

    size: int
    mixes: int
    repeats: int  # the fewest independent estimates to give
    seed: int


# Takes the place of each pair in its background, and returns (pairs, estimates, players).
Sampler = Callable[[Game, Pairs, Array, Allowance], Array]


def check_budget(budget: object) -> int | None:
    return None if budget is None else require_count("budget", budget)


def by_mixing(
    game: Game, background: Array, budget: int | None, seed: int, sampler: Sampler
) -> tuple[Array, Array]:
    """Return values and their standard errors. `background` lists other rows for each applicant.

    With no `budget`, an applicant gets the usual one, or as much more as the errors need. If a
    given one is too small for them, they are NaN.
    """
    count, size, width = (differs := game.differs(background)).shape
    applicant, place = np.divmod(np.arange(count * size), size)
    differs, other = differs.reshape(-1, width), background.ravel()
    players, (values, variances) = differs.sum(axis=1), np.zeros((2, count, width))
    spend, needed = budget or BUDGET, 1 + math.ceil(_FREEDOM / size)
    cheap = np.sum(2.0 ** np.minimum(players, 62).reshape(count, size), axis=1) <= spend
    exact = cheap[applicant] | (players <= max(np.log2(spend / size), 2))
    for n in np.unique(players[players > 0]).tolist():
        repeats = needed if budget is None or spend // size >= 2 * needed * (n + 1) else 1
        allowance = Allowance(size, max(spend // size, 2 * repeats * (n + 1)), repeats, seed)
        for enumerated, mixes in ((True, 2 ** min(n, 62)), (False, allowance.mixes)):
            chosen = np.flatnonzero((players == n) & (exact == enumerated))
            for pair in (chosen[part] for part in slices(len(chosen), game.pairs_at_once(mixes))):
                columns = np.nonzero(differs[pair])[1].reshape(-1, n)
                pairs = Pairs(applicant[pair], other[pair], columns)
                cells = pairs.applicant[:, None], columns
                if enumerated:
                    shares = game.coalitions(pairs, subsets(n)[None]) @ shapley_weights(n)
                else:
                    shares, error = mean_and_error(sampler(game, pairs, place[pair], allowance))
                    np.add.at(variances, cells, error**2 if repeats > 1 else np.nan)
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
