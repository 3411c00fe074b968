"""`SHEAR`, after Wang et al. (2022): enumerate a column's cooperators, and sample the rest."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.special import beta

from ..arrays import Bools, Floats, Ints
from ..problem.limits import check_limit
from ..problem.problem import Problem
from ..problem.query import Query
from .background import OnBackground
from .coalitions import Allowance, by_mixing, check_budget
from .game import Game, Pairs, subsets

_MOST_COLUMNS = 300
_PROBED = 4  # background rows on which every pair of columns is tried


class SHEAR(OnBackground):
    """Estimates Shapley values from the columns with which each one interacts most.

    Args:
        background: The rows to compare with, or how many training rows to draw.
        budget: About how many mixed rows may be scored for an applicant, as for `Shapley`.
        seed: The same seed gives the same values.

    Example:
        >>> method = rc.attribution.SHEAR(background=data).fit(problem)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -20.0, 'debt': 17.5, 'housing': -5.0}
    """

    freedom = 15  # a few background rows make up most of the variance

    def __init__(self, *, background: Any = 100, budget: int | None = None, seed: int = 0) -> None:
        super().__init__(background=background, seed=seed)
        self.budget = check_budget(budget)

    def prepare(self, problem: Problem) -> None:
        check_limit("SHEAR's model", len(problem.schema.inputs), "columns", _MOST_COLUMNS)
        super().prepare(problem)
        self.at_once = min(self.at_once, max(1_000_000 // self.width**2, 1))

    def estimate(self, query: Query) -> tuple[Floats, Floats]:
        game = self.game(query)
        sampler = partial(
            _by_cooperators, _ties(game, len(query), min(len(self.reference), _PROBED))
        )
        return by_mixing(game, self.everyone(query), self.budget, self.seed, sampler)


def _ties(game: Game, count: int, probed: int) -> Floats:
    """Measure how each two columns interact, by second differences: a ReLU has no curvature."""
    alone = np.eye(game.width, dtype=bool)
    first, second = np.triu_indices(game.width, 1)
    left_out = np.vstack([np.zeros(game.width, bool), alone, alone[first] | alone[second]])
    scores = game.masked(*np.divmod(np.arange(count * probed), probed), ~left_out[None])
    whole, one, two = np.split(scores, [1, 1 + game.width], axis=1)
    bend = abs(whole - one[:, first] - one[:, second] + two).reshape(count, probed, -1).sum(axis=1)
    ties = np.full((count, game.width, game.width), -1.0)
    ties[:, first, second] = ties[:, second, first] = np.nan_to_num(bend).round(7)
    return ties


def _by_cooperators(
    ties: Floats, game: Game, pairs: Pairs, place: Ints, allowance: Allowance
) -> Floats:
    count, n = pairs.columns.shape
    helpers = int(np.clip(np.log2(max(allowance.mixes / (allowance.repeats * n), 1)) - 1, 1, n - 1))
    own = ties[pairs.applicant[:, None, None], pairs.columns[:, :, None], pairs.columns[:, None]]
    chosen = np.argsort(-own, axis=2, kind="stable")[:, None, :, None, :helpers]
    members = _masks(allowance, n, helpers)[place]
    sets = subsets(helpers)
    np.put_along_axis(members, chosen, sets, axis=4)
    itself = np.eye(n, dtype=bool)[:, None]
    ends = np.broadcast_to([[False], [True]], (count, 2, n))
    both = np.stack([members & ~itself, members | itself], axis=4).reshape(count, -1, n)
    scores = game.coalitions(pairs, np.concatenate([ends, both], axis=1))
    added = np.diff(scores[:, 2:].reshape(*members.shape[:4], 2))[..., 0]
    values = added @ beta(sets.sum(axis=1) + 1, helpers - sets.sum(axis=1) + 1)
    return np.asarray(values + (np.diff(scores[:, :2]) - values.sum(axis=2))[..., None] / n)


@lru_cache(16)
def _masks(allowance: Allowance, n: int, helpers: int) -> Bools:
    """Draw (places, repeats, player, subset of its cooperators, who else is present).

    The more cooperators came before a player, the likelier others did too. Drawing so, and not by
    a fair coin, leaves no bias. Complementary subsets get complementary masks.
    """
    rng = np.random.default_rng([allowance.seed, n])
    size = subsets(helpers - 1).sum(axis=1)
    shape = allowance.size, allowance.repeats, n, len(size)
    half = (
        rng.random((*shape, n), np.float32)
        < rng.beta(size + 1, helpers - size + 1, shape)[..., None]
    )
    return np.concatenate([half, ~half[:, :, :, ::-1]], axis=3)
