"""The base of methods that train a network once, and then answer in one pass."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..density.autoencoder import Layers, fresh, train
from ..density.standard import Standardiser
from ..devices import check_device
from ..errors import ProblemError, require_count
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from ..tensors import relu_layers
from .background import OnBackground, enough, scored

WIDE = 128
BATCH = 256
_SWAPPED = 0.25
BatchLoss = Callable[[Mapping[str, Layers], Ints], Any]  # of networks, on some of the examples


class Amortized(OnBackground):
    """
    Args:
        background: As for `Shapley`.
        rows: How many examples to learn from. Too few training rows are made up by mixes of them.
        steps: Updates of the network.
        device: The torch device to train on.
    """

    def __init__(
        self,
        *,
        background: Any = 100,
        rows: int = 30_000,
        steps: int = 8_000,
        device: str = "cpu",
        seed: int = 0,
    ) -> None:
        super().__init__(background=background, seed=seed)
        self.rows = require_count("rows", rows, 100)
        self.steps = require_count("steps", steps)
        self.device = check_device(device)

    @abstractmethod
    def learn(self, examples: Query, points: Floats) -> Layers:
        """Return the network that maps `points` to a number for each column."""

    @abstractmethod
    def finish(self, query: Query, outputs: Floats) -> Floats:
        """Turn the network's outputs into values."""

    def prepare(self, problem: Problem) -> None:
        super().prepare(problem)
        self.rng = np.random.default_rng(self.seed)
        self.at_once = 2_048
        self.standardise = Standardiser(problem, set(range(self.width)))
        # A column that the model is known to ignore gets exactly 0.
        self.read = np.isin(
            np.arange(self.width), list(problem.copy.read if problem.copy else range(self.width))
        )
        examples = enough(scored(make_query(problem, self._examples(problem))[0]))
        self.spread = float(self.output.of(examples).std()) or 1.0
        self._network = self.learn(examples, self.points(examples.origin))

    def _examples(self, problem: Problem) -> pd.DataFrame:
        real = problem.sample(self.rows)
        own = self.rng.permutation(self.rows)
        picks = {}
        for name, cells in real.items():
            swapped = (own >= len(real)) & (self.rng.random(self.rows) < _SWAPPED)
            donor = np.where(swapped, self.rng.integers(len(real), size=self.rows), own % len(real))
            picks[name] = cells.take(donor).reset_index(drop=True)
        return pd.DataFrame(picks)

    def points(self, matrix: Floats) -> Floats:
        scores, blanks, levels = self.standardise(matrix)
        return np.hstack([np.arcsinh(scores), blanks, levels])  # long tails would swamp the rest

    def new(self, outputs: int) -> Layers:
        return fresh(self.rng, [self.standardise.width, WIDE, WIDE, outputs], last=0.1)

    def trained(
        self, networks: Mapping[str, Layers], loss: BatchLoss, usable: Any, share: float = 1.0
    ) -> dict[str, Layers]:
        """Descend `loss` on batches of the examples marked `usable`, for a `share` of the steps."""
        rows = np.flatnonzero(usable)
        if not len(rows):
            raise ProblemError(f"The model scores no mix of rows, so {self.name} cannot learn.")
        losses = {tuple(networks): lambda held: loss(held, self.rng.choice(rows, BATCH))}
        return train(networks, losses, max(int(share * self.steps), 1), 4e-3, self.device)

    def estimate(self, query: Query) -> tuple[Floats, None]:
        return self.finish(query, run(self._network, self.points(query.origin))), None


def run(layers: Layers, inputs: Any) -> Any:
    """Unlike tanh, a ReLU can follow a value that keeps growing with its column."""
    (weights, biases), *later = layers
    return relu_layers(later, inputs @ weights + biases)
