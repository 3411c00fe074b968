"""What the generative methods learn from: training rows, and a smooth stand-in for the model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats, Ints
from ..density.autoencoder import HIDDEN, Layers, fresh, run, tensor, train
from ..density.tabular import Points, Tabular
from ..density.training import training_rows
from ..envs.actions import hybrid_moves
from ..envs.transition import arrived, start
from ..errors import ProblemError
from ..problem.problem import Problem
from ..tensors import AnyArray, like, namespace

if TYPE_CHECKING:
    from torch import Tensor

BATCH = 256
_MOST_ROWS = 20_000
_TRIALS_A_STEP = 32
_FARTHEST = 4.0


class TrainingData:
    def __init__(self, problem: Problem, seed: int, steps: int, device: str) -> None:
        query = training_rows(problem, _MOST_ROWS)
        query = query.select(np.isfinite(query.own_gap))
        self._query = query
        if not len(query):
            raise ProblemError("The model scores no row of the data. Use Greedy.")
        self.rng = np.random.default_rng(seed)
        self.steps = steps
        self.device = device
        self.tabular = Tabular(problem)
        self.change_cost = problem.space.change_cost
        self.points = self.tabular(query)
        self.gap = query.own_gap.clip(-_FARTHEST, _FARTHEST)
        self.points.own = self.points.own.clip(-2 * _FARTHEST, 2 * _FARTHEST)
        everyone = np.arange(len(query))
        # With no such rows the networks learn little, and the shared search does the work.
        self.denied, self.approved = (
            everyone[own] if own.any() else everyone for own in (self.gap > 0, self.gap <= 0)
        )

    def batch(self, row: Ints) -> Points[Tensor]:
        return Points(*map(tensor, vars(self.points[row]).values()))

    def stand_in(self) -> Layers:
        """Learn the distance to success after changes. The changes are really carried out, so it
        knows effects, derived columns and rules, and serves for trees and black boxes too.
        """
        row, values = self._trials()
        state = arrived(self._query, row, values)
        entries = np.where(
            self._query.blank[row][:, self.tabular.feature], 0, self.tabular.entries(values)
        )
        distance = np.clip(
            np.where(state.violation > 0, state.distance, state.gap), -_FARTHEST, _FARTHEST
        )

        def error(networks: Mapping[str, Layers]) -> Any:
            own = self.rng.integers(len(row), size=BATCH)
            guess = distances(networks["stand-in"], self.batch(row[own]), tensor(entries[own]))
            return ((guess - tensor(distance[own])) ** 2).mean()

        width = sum(
            part.shape[1] for part in (entries, entries, self.points.fixed, self.points.following)
        )
        first = {"stand-in": fresh(self.rng, [width, HIDDEN, HIDDEN, 1])}
        return train(first, {("stand-in",): error}, self.steps, device=self.device)["stand-in"]

    def _trials(self) -> tuple[Ints, Floats]:
        """Change a few features of some rows: half to an approved row's value, half to any."""
        query = self._query
        rng = self.rng
        count = _TRIALS_A_STEP * self.steps
        row = np.where(
            rng.random(count) < 0.7,
            rng.choice(self.denied, count),
            rng.integers(len(query), size=count),
        )
        values = query.start[row]
        chance = rng.uniform(0, min(5 / query.start.shape[1], 1), (count, 1))
        trial, feature = np.nonzero(
            (rng.random(values.shape) < chance) & (query.low <= query.high)[row]
        )
        root = start(query, np.arange(len(query)))
        anywhere = hybrid_moves(
            query, root, row[trial], feature, rng.uniform(-1.1, 1.1, len(trial))
        ).value
        theirs = query.start[rng.choice(self.approved, len(trial)), feature]
        new = np.where(rng.random(len(trial)) < 0.5, anywhere, theirs)
        kept = query.permits(row[trial], feature, new)
        values[trial[kept], feature[kept]] = new[kept]
        return row, values


def distances[A: (AnyArray, Tensor)](stand_in: Layers, points: Points[A], entries: A) -> A:
    parts = [entries, points.own, points.fixed, points.following]
    return run(stand_in, namespace(entries).concat(parts, axis=1))[:, 0]


def as_shares[A: (AnyArray, Tensor)](tabular: Tabular, logits: A, allowed: A | float = 1.0) -> A:
    """Take the softmax over each feature's allowed levels. The entries of amounts are of no use."""
    xp = namespace(logits)
    members = xp.asarray(tabular.members, dtype=logits.dtype, device=logits.device)
    odds = xp.exp(xp.clip(logits, -25.0, 25.0)) * allowed
    return odds / (odds @ members @ members.T + 1e-20)


def amount_flags[A: (AnyArray, Tensor)](tabular: Tabular, other: A) -> A:
    return like(tabular.amount, other)
