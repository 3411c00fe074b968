"""What each column does by itself, and the Shapley values of a model that is a sum of that."""

import numpy as np
from numpy.typing import NDArray

from ..problem.query import Query
from .game import Game, make_game
from .output import Output

_TRIALS = 32  # rows of the group with which an applicant is mixed, each way round


class MainEffects:
    """How the output moves as one row of a group, the anchor, takes other values one at a time.

    Attributes:
        centred: The effect of each of the group's cells, less its column's mean.
    """

    def __init__(self, group: Query, output: Output) -> None:
        self._output = output
        self._single = group.problem.gate.is_float32
        outputs = output.of(group)
        anchor = np.argsort(outputs, kind="stable")[len(group) // 2]
        self._level = outputs[anchor]
        trials = np.random.default_rng(0).permutation(len(group))[:_TRIALS]
        self._others = group.select(np.append(anchor, trials))
        effects = self._effects(make_game(group, self._others, output), len(group))
        self._trials = effects[trials]
        self._mean = effects.mean(axis=0)
        self.centred: NDArray[np.float64] = np.nan_to_num(effects - self._mean)
        self._additive = self._agree(outputs, self._level + effects.sum(axis=1)).all()

    def values(self, query: Query) -> NDArray[np.float64]:
        """Return exact values against the whole group, or NaN where the model is no plain sum.

        It must be one on every row of the group, and on the applicant's row and mixes of it.
        """
        if not self._additive:
            return np.full((len(query), len(self._mean)), np.nan)
        game = make_game(query, self._others, self._output)
        own = self._effects(game, len(query))
        additive = self._agree(self._output.of(query), self._level + own.sum(axis=1))
        count = len(self._trials)
        half = np.random.default_rng(0).random((count, 1, game.width)) < 0.5
        members = np.concatenate([half, ~half], axis=1)
        applicant, trial = np.divmod(np.arange(len(query) * count), count)
        found = game.masked(applicant, 1 + trial, members[trial])
        parts = np.where(members[trial], own[applicant, None], self._trials[trial, None])
        agree = self._agree(found, self._level + parts.sum(axis=2))
        additive &= agree.reshape(len(query), -1).all(axis=1)
        return np.where(additive[:, None], own - self._mean, np.nan)

    def _effects(self, game: Game, count: int) -> NDArray[np.float64]:
        """Score each distinct cell of the game's `count` applicants once."""
        found = [
            np.unique(cells, return_index=True, return_inverse=True)[1:]
            for cells in game.cells[:count].T
        ]
        effects = np.empty((count, game.width))
        batch = max(game.pairs_at_once(1) // count, 1)  # columns
        for start in range(0, game.width, batch):
            columns = np.arange(start, min(start + batch, game.width))
            sizes = [len(found[j][0]) for j in columns]
            holder = np.concatenate([found[j][0] for j in columns])
            alone = np.repeat(columns, sizes)[:, None, None] == np.arange(game.width)
            moved = game.masked(holder, np.zeros_like(holder), alone)[:, 0] - self._level
            for j, own in zip(columns, np.split(moved, np.cumsum(sizes)[:-1]), strict=True):
                effects[:, j] = own[found[j][1]]
        return effects

    def _agree(self, found: NDArray[np.float64], summed: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Compare within rounding, which in log-odds grows as the probability nears 0 or 1."""
        rounding = 2.0**-23 if self._single else 2.0**-52
        size = 1 + abs(self._level) + abs(summed)
        room = (16 if self._single else 1e4) * rounding * size * np.sqrt(len(self._mean))
        if self._output.unit == "log-odds":
            room = room + 4 * rounding * np.exp(np.minimum(abs(summed), 50))
        return np.asarray(abs(found - summed) <= room)
