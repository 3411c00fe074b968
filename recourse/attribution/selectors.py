"""Networks that learn which columns matter, with no sign: L2X (Chen et al., 2018) and CXPlain
(Schwab and Karlen, 2019).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from ..arrays import Floats, Ints
from ..density.autoencoder import Layers, tensor
from ..errors import require_count
from ..problem.query import Query
from .amortized import BATCH, Amortized, run
from .game import slices

_TEMPERATURE = 0.3
_DONORS = 8
_NEVER = -1e4


class _Selector(Amortized):
    adds_up = signed = False

    def logits(self, layers: Layers, points: Floats) -> Any:
        return run(layers, tensor(points)) + tensor(_NEVER * ~self.read)

    def finish(self, query: Query, outputs: Floats) -> Floats:
        return np.asarray(softmax(outputs + _NEVER * ~self.read, axis=1))


class L2X(_Selector):
    """Learns to pick the `k` columns from which a second network best predicts the output.

    Args:
        k: How many columns to pick.
        background: The rows to compare with, or how many training rows to draw.
        rows: How many examples to learn from. Too few training rows are made up by mixes of them.
        steps: How many times the network is updated.
        device: The torch device to train on.
        seed: The same seed gives the same values.

    Example:
        >>> method = rc.attribution.L2X(k=1, rows=100, steps=5)  # real problems need far more
        >>> method.fit(problem).explain(denied).values.shape
        (2, 3)
    """

    def __init__(
        self,
        *,
        k: int = 3,
        background: Any = 100,
        rows: int = 30_000,
        steps: int = 8_000,
        device: str = "cpu",
        seed: int = 0,
    ) -> None:
        super().__init__(background=background, rows=rows, steps=steps, device=device, seed=seed)
        self.k = require_count("k", k)

    def learn(self, examples: Query, points: Floats) -> Layers:
        outputs = (self.output.of(examples) - self.base) / self.spread

        def error(predictor: Layers, row: Ints, mask: Any) -> Any:
            seen = tensor(points[row]) * mask[:, self.standardise.columns.tolist()]
            return ((run(predictor, seen)[:, 0] - tensor(outputs[row])) ** 2).mean()

        def loss(networks: Mapping[str, Layers], row: Ints) -> Any:
            noise = tensor(self.rng.gumbel(size=(self.k, len(row), self.width)))
            draws = (self.logits(networks["selector"], points[row]) + noise) / _TEMPERATURE
            # The predictor learns from random picks alone, so a pick cannot be a coded message.
            still = [
                (weights.detach(), biases.detach()) for weights, biases in networks["predictor"]
            ]
            random = tensor(self.rng.random((len(row), self.width)) < min(self.k / self.width, 0.8))
            return error(still, row, draws.softmax(2).amax(0)) + error(
                networks["predictor"], row, random
            )

        start = {"selector": self.new(self.width), "predictor": self.new(1)}
        return self.trained(start, loss, np.isfinite(outputs))["selector"]


class CXPlain(_Selector):
    """Learns each column's share of the squared error that masking it alone causes.

    Args:
        background: The rows to compare with, or how many training rows to draw.
        rows: How many examples to learn from. Too few training rows are made up by mixes of them.
        steps: How many times the network is updated.
        device: The torch device to train on.
        seed: The same seed gives the same values.

    Example:
        >>> method = rc.attribution.CXPlain(rows=100, steps=5)  # real problems need far more
        >>> method.fit(problem).explain(denied).values.shape
        (2, 3)
    """

    def learn(self, examples: Query, points: Floats) -> Layers:
        parts = slices(len(examples), BATCH)
        harm = np.vstack([self._harm(examples.select(part)) for part in parts]) + 1e-12 * self.read
        shares = harm / np.maximum(harm.sum(axis=1, keepdims=True), 1e-300)

        def loss(networks: Mapping[str, Layers], row: Ints) -> Any:
            guess = self.logits(networks["selector"], points[row]).log_softmax(1)
            return -(tensor(shares[row]) * guess).sum(1).mean()

        start = {"selector": self.new(self.width)}
        return self.trained(start, loss, np.isfinite(harm).all(axis=1))["selector"]

    def _harm(self, query: Query) -> Floats:
        row = np.repeat(np.arange(len(query)), _DONORS)
        other = self.rng.integers(len(self.reference), size=len(row))
        scores = self.game(query).masked(row, other, ~np.eye(self.width, dtype=bool)[None])
        masked = scores.reshape(len(query), _DONORS, -1).mean(axis=1)
        return np.asarray(((masked - self.output.of(query)[:, None]) / self.spread) ** 2)
