"""A small autoencoder of embedded rows. It trains in torch, and then runs on NumPy."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ..arrays import Array
from ..devices import CPU, making_on

_HIDDEN, _UPDATES, _BATCH = 64, 600, 128


class Autoencoder:
    def __init__(self, points: Array, seed: int, code: int = 12, device: str = CPU) -> None:
        with making_on(device):
            self._train(points, seed, code)

    def _train(self, points: Array, seed: int, code: int) -> None:
        import torch

        rng, width = np.random.default_rng(seed), points.shape[1]
        sizes = list(pairwise([width, _HIDDEN, min(width, code), _HIDDEN, width]))
        weights = [
            torch.tensor(rng.normal(0, size[0] ** -0.5, size)).requires_grad_() for size in sizes
        ]
        biases = [torch.zeros(size[1], dtype=torch.float64, requires_grad=True) for size in sizes]
        optimiser = torch.optim.Adam([*weights, *biases], 5e-3)
        with torch.enable_grad():
            for _ in range(_UPDATES):
                batch = torch.tensor(points[rng.integers(len(points), size=_BATCH)])
                codes = torch.tanh(batch @ weights[0] + biases[0]) @ weights[1] + biases[1]
                output = torch.tanh(codes @ weights[2] + biases[2]) @ weights[3] + biases[3]
                optimiser.zero_grad()
                ((output - batch) ** 2).mean().backward()  # type: ignore[no-untyped-call]
                optimiser.step()
        self._weights = [w.numpy(force=True) for w in weights]
        self._biases = [b.numpy(force=True) for b in biases]

    def _half(self, layer: int, inputs: Array) -> tuple[Array, Array]:
        """Run the encoder (layer 0) or the decoder (layer 2); return hidden units and outputs."""
        hidden = np.tanh(inputs @ self._weights[layer] + self._biases[layer])
        return hidden, hidden @ self._weights[layer + 1] + self._biases[layer + 1]

    def encode(self, points: Array) -> Array:
        return self._half(0, points)[1]

    def reconstruct(self, points: Array) -> Array:
        return self._half(2, self.encode(points))[1]

    def pull(self, points: Array, codes: Array) -> Array:
        """Return the gradient of half the squared distance from each point's code to `codes`."""
        hidden, own = self._half(0, points)
        return ((own - codes) @ self._weights[1].T * (1 - hidden**2)) @ self._weights[0].T

    @property
    def steepness(self) -> float:
        """An upper bound on how fast a code changes with its point."""
        return float(np.linalg.norm(self._weights[0], 2) * np.linalg.norm(self._weights[1], 2))
