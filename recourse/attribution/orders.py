"""Orders in which players join: at random, or spread out as in Mitchell et al. (2022)."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..arrays import Array
from .coalitions import Allowance
from .game import Game, Pairs

_CANDIDATES, _LARGEST_SET = 25, 16


def by_orders(sampling: str, game: Game, pairs: Pairs, place: Array, allowance: Allowance) -> Array:
    """Average what each player adds on joining, over each set of orders."""
    ranks = _ranks(sampling, allowance, pairs.columns.shape[1])[place]
    flat = ranks.reshape(len(ranks), -1, ranks.shape[-1])
    added = np.take_along_axis(np.diff(game.chains(pairs, flat)), flat, axis=2)
    return added.reshape(ranks.shape).mean(axis=2)


@lru_cache(64)
def _ranks(sampling: str, allowance: Allowance, n: int) -> Array:
    """Draw (places, independent sets, orders, players), each order with its reverse."""
    orders = allowance.mixes // (2 * (n + 1))
    most = {"antithetic": 1, "orthogonal": n - 1, "herded": _LARGEST_SET}[sampling]
    together = min(orders // allowance.repeats, most)
    shape = allowance.size, orders // together, together, n
    ranks = SAMPLINGS[sampling](np.random.default_rng([allowance.seed, n]), shape)
    return np.concatenate([ranks, n - 1 - ranks], axis=2)


def _random(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return rng.random(shape).argsort()


def _orthogonal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Rank the entries of directions at right angles to each other, and to (1, 1, ...)."""
    draws = rng.normal(size=shape)
    directions, _ = np.linalg.qr((draws - draws.mean(axis=-1, keepdims=True)).swapaxes(-1, -2))
    return directions.swapaxes(-1, -2).argsort().argsort()


def _herded(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Of several orders, add the one least like those so far, by the Mallows kernel."""
    ranks, (first, second) = _random(rng, shape), np.triu_indices(shape[-1], 1)
    for own in ranks.reshape(-1, *shape[-2:]):
        for k in range(1, len(own)):
            tried = _random(rng, (_CANDIDATES, shape[-1]))
            new, old = (np.sign(r[:, first] - r[:, second]) * 1.0 for r in (tried, own[:k]))
            agreement = new @ old.T / len(first)  # with a reverse, it is the opposite
            own[k] = tried[np.cosh(2.5 * agreement).sum(axis=1).argmin()]
    return ranks


SAMPLINGS: dict[str, Callable[[np.random.Generator, tuple[int, ...]], Array]] = {
    "antithetic": _random,
    "orthogonal": _orthogonal,
    "herded": _herded,
}
