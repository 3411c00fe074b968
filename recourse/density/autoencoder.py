"""The one small autoencoder, and how networks like it are trained.

Layers are plain arrays, so the same code runs on torch to train and on NumPy to answer.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import Floats
from ..devices import CPU, training_on
from ..tensors import namespace

HIDDEN = 64
_UPDATES = 600
_BATCH = 128
Layers = list[tuple[Any, Any]]  # weights and biases: arrays or, in training, tensors
Loss = Callable[[Mapping[str, Layers]], Any]


def fresh(rng: np.random.Generator, sizes: Sequence[int], last: float = 1.0) -> Layers:
    """`last` scales the final layer, which starts a network near 0 if it is small."""
    layers = [(rng.normal(0, max(a, 1) ** -0.5, (a, b)), np.zeros(b)) for a, b in pairwise(sizes)]
    return [*layers[:-1], (last * layers[-1][0], layers[-1][1])]


def run(layers: Layers, inputs: Any) -> Any:
    for weights, biases in layers[:-1]:
        inputs = namespace(inputs).tanh(inputs @ weights + biases)
    return inputs @ layers[-1][0] + layers[-1][1]


def train(
    networks: Mapping[str, Layers],
    losses: Mapping[tuple[str, ...], Loss],
    steps: int,
    rate: float = 5e-3,
    device: str = CPU,
) -> dict[str, Layers]:
    """At each step, each loss in turn moves the networks that its key names, and no others."""
    with training_on(device):
        held = {
            name: [(tensor(w).requires_grad_(), tensor(b).requires_grad_()) for w, b in layers]
            for name, layers in networks.items()
        }
        _descend(held, losses, steps, rate)
    return {name: [(_array(w), _array(b)) for w, b in layers] for name, layers in held.items()}


def _descend(
    held: Mapping[str, Layers], losses: Mapping[tuple[str, ...], Loss], steps: int, rate: float
) -> None:
    import torch

    groups = {key: [p for name in key for layer in held[name] for p in layer] for key in losses}
    optimisers = {
        key: torch.optim.Adam(own, rate, (0.8, 0.99), fused=True) for key, own in groups.items()
    }
    for step in range(steps):
        for key, loss in losses.items():
            optimisers[key].param_groups[0]["lr"] = rate * min(2.1 - 2 * step / steps, 1)
            optimisers[key].zero_grad()
            loss(held).backward(inputs=groups[key])
            optimisers[key].step()


def tensor(array: Any) -> Any:
    import torch

    return torch.tensor(array, dtype=torch.float32)


def _array(held: Any) -> Floats:
    return held.numpy(force=True).astype(float)


@dataclass(frozen=True)
class Autoencoder:
    """The decoder may take more than the code, and give something other than the input."""

    encoder: Layers
    decoder: Layers

    @classmethod
    def of(cls, networks: Mapping[str, Layers]) -> Autoencoder:
        return cls(networks["encoder"], networks["decoder"])

    @classmethod
    def fit(cls, points: Floats, seed: int, code: int = 12, device: str = CPU) -> Autoencoder:
        """Learn to give the points back through a narrow code."""
        rng = np.random.default_rng(seed)
        width = points.shape[1]
        sizes = [width, HIDDEN, min(width, code)]

        def error(networks: Mapping[str, Layers]) -> Any:
            batch = tensor(points[rng.integers(len(points), size=_BATCH)])
            return ((cls.of(networks).reconstruct(batch) - batch) ** 2).mean()

        start = {"encoder": fresh(rng, sizes), "decoder": fresh(rng, sizes[::-1])}
        return cls.of(train(start, {("encoder", "decoder"): error}, _UPDATES, device=device))

    def encode(self, *parts: Any) -> Any:
        return run(self.encoder, namespace(parts[0]).concat(parts, axis=1))

    def decode(self, *parts: Any) -> Any:
        return run(self.decoder, namespace(parts[0]).concat(parts, axis=1))

    def reconstruct(self, points: Any) -> Any:
        return self.decode(self.encode(points))

    def pull(self, points: Floats, codes: Floats) -> Floats:
        """Return the gradient of half the squared distance from each point's code to `codes`."""
        (first, biases), (second, _) = self.encoder
        slopes = 1 - np.tanh(points @ first + biases) ** 2
        return ((self.encode(points) - codes) @ second.T * slopes) @ first.T

    @property
    def steepness(self) -> float:
        """An upper bound on how fast a code changes with its point."""
        return float(np.prod([np.linalg.norm(weights, 2) for weights, _ in self.encoder]))
