"""Shapley values of any model, from its scores on mixes of an applicant and a background row.

Values against a background are the mean of those against each of its rows, and only the columns
on which the two rows differ take part.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.special import beta

from ..arrays import Array
from .game import Game, Pairs


def by_mixing(game: Game, background: Array, budget: int, seed: int) -> Array:
    """`background` lists other rows for each applicant. `budget` is an applicant's."""
    count, size, width = (differs := game.differs(background)).shape
    applicant, place = np.divmod(np.arange(count * size), size)
    differs, other = differs.reshape(-1, width), background.ravel()
    players, values = differs.sum(axis=1), np.zeros((count, width))
    cheap = np.sum(2.0 ** np.minimum(players, 62).reshape(count, size), axis=1) <= budget
    exact = cheap[applicant] | (players <= max(np.log2(budget / size), 2))
    for n in np.unique(players[players > 0]).tolist():
        orders = 2 * max(budget // (2 * size * (n + 1)), 1)
        for enumerated, mixes in ((True, 2 ** min(n, 62)), (False, orders * (n + 1))):
            chosen, step = (
                np.flatnonzero((players == n) & (exact == enumerated)),
                game.pairs_at_once(mixes),
            )
            for pair in (chosen[first : first + step] for first in range(0, len(chosen), step)):
                pairs = Pairs(
                    applicant[pair], other[pair], np.nonzero(differs[pair])[1].reshape(-1, n)
                )
                if enumerated:
                    shares = _enumerated(game, pairs)
                else:
                    shares = _sampled(game, pairs, _ranks(seed, size, orders, n)[place[pair]])
                np.add.at(values, (pairs.applicant[:, None], pairs.columns), shares)
    return values / size


def _enumerated(game: Game, pairs: Pairs) -> Array:
    n = pairs.columns.shape[1]
    members = (np.arange(2**n)[:, None] >> np.arange(n)) & 1 == 1
    size = members.sum(axis=1, keepdims=True)
    weights = beta(size + ~members, n - size + members)
    return game.coalitions(pairs, members[None]) @ np.where(members, weights, -weights)


def _sampled(game: Game, pairs: Pairs, ranks: Array) -> Array:
    """Average what each player adds on joining. `ranks` is (pairs, orders, players)."""
    return np.take_along_axis(np.diff(game.chains(pairs, ranks)), ranks, axis=2).mean(axis=1)


@lru_cache(64)
def _ranks(seed: int, size: int, orders: int, n: int) -> Array:
    """Draw orders for each place in a background, each with its reverse, alike for all rows."""
    ranks = np.random.default_rng([seed, n]).random((size, orders // 2, n)).argsort()
    return np.concatenate([ranks, n - 1 - ranks], axis=1)
