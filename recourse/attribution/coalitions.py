"""Shapley values of any model, from its scores on mixes of an applicant and a background row.

Values against a background are the mean of those against each of its rows, and only the columns
on which the two rows differ take part.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import beta

from ..arrays import Floats, Ints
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
Sampler = Callable[[Game, Pairs, Ints, Allowance], Floats]


def check_budget(budget: object) -> int | None:
    return None if budget is None else require_count("budget", budget)


def by_mixing(
    game: Game, background: Ints, budget: int | None, seed: int, sampler: Sampler
) -> tuple[Floats, Floats]:
    """Return values and their standard errors. `background` lists other rows for each applicant.

    With no `budget`, an applicant gets the usual one, or as much more as the errors need. If a
    given one is too small for them, they are NaN.
    """
    count, size, width = (differs := game.differs(background)).shape
    applicant, place = np.divmod(np.arange(count * size), size)
    differs = differs.reshape(-1, width)
    other = background.ravel()
    players = differs.sum(axis=1)
    values, variances = np.zeros((2, count, width))
    spend = budget or BUDGET
    needed = 1 + math.ceil(_FREEDOM / size)
    cheap = np.sum(2.0 ** np.minimum(players, 62).reshape(count, size), axis=1) <= spend
    exact = cheap[applicant] | (players <= max(np.log2(spend / size), 2))
    for n in np.unique(players[players > 0]).tolist():
        repeats = needed if budget is None or spend // size >= 2 * needed * (n + 1) else 1
        allowance = Allowance(
            size, mixes=max(spend // size, 2 * repeats * (n + 1)), repeats=repeats, seed=seed
        )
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


def shapley_weights(n: int) -> Floats:
    """Return what the worth of each of `subsets(n)` adds to each player's value."""
    members = subsets(n)
    size = members.sum(axis=1, keepdims=True)
    weights = beta(size + ~members, n - size + members)
    return np.asarray(np.where(members, weights, -weights))


def mean_and_error(estimates: Floats) -> tuple[Floats, Floats]:
    """Take independent estimates along the second axis."""
    mean = estimates.mean(axis=1)
    count = estimates.shape[1]
    return mean, (estimates.std(axis=1, ddof=1) / np.sqrt(count) if count > 1 else mean * np.nan)


_CANDIDATES = 25
_LARGEST_SET = 16


def by_orders(sampling: str, game: Game, pairs: Pairs, place: Ints, allowance: Allowance) -> Floats:
    """Average what each player adds on joining, over each set of orders."""
    ranks = _ranks(sampling, allowance, pairs.columns.shape[1])[place]
    flat = ranks.reshape(len(ranks), -1, ranks.shape[-1])
    added = np.take_along_axis(np.diff(game.chains(pairs, flat)), flat, axis=2)
    return np.asarray(added.reshape(ranks.shape).mean(axis=2))


@lru_cache(64)
def _ranks(sampling: str, allowance: Allowance, n: int) -> Ints:
    """Draw (places, independent sets, orders, players), each order with its reverse."""
    orders = allowance.mixes // (2 * (n + 1))
    most = {"antithetic": 1, "orthogonal": n - 1, "herded": _LARGEST_SET}[sampling]
    together = min(orders // allowance.repeats, most)
    shape = allowance.size, orders // together, together, n
    ranks = SAMPLINGS[sampling](np.random.default_rng([allowance.seed, n]), shape)
    return np.concatenate([ranks, n - 1 - ranks], axis=2)


def _random(rng: np.random.Generator, shape: tuple[int, ...]) -> Ints:
    return rng.random(shape).argsort()


def _orthogonal(rng: np.random.Generator, shape: tuple[int, ...]) -> Ints:
    """Rank the entries of directions at right angles to each other, and to (1, 1, ...)."""
    draws = rng.normal(size=shape)
    directions, _ = np.linalg.qr((draws - draws.mean(axis=-1, keepdims=True)).swapaxes(-1, -2))
    return directions.swapaxes(-1, -2).argsort().argsort()


def _herded(rng: np.random.Generator, shape: tuple[int, ...]) -> Ints:
    """Of several orders, add the one least like those so far, by the Mallows kernel."""
    ranks = _random(rng, shape)
    first, second = np.triu_indices(shape[-1], 1)
    for own in ranks.reshape(-1, *shape[-2:]):
        for k in range(1, len(own)):
            tried = _random(rng, (_CANDIDATES, shape[-1]))
            new, old = (np.sign(r[:, first] - r[:, second]) * 1.0 for r in (tried, own[:k]))
            agreement = new @ old.T / len(first)  # with a reverse, it is the opposite
            own[k] = tried[np.cosh(2.5 * agreement).sum(axis=1).argmin()]
    return ranks


SAMPLINGS: dict[str, Callable[[np.random.Generator, tuple[int, ...]], Ints]] = {
    "antithetic": _random,
    "orthogonal": _orthogonal,
    "herded": _herded,
}
