"""An agent's networks as plain arrays, so that answering and saving need no torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..models.copies.network import Layer, forward
from ..problem.hidden import Renaming


@dataclass(frozen=True)
class Weights:
    networks: dict[str, list[Layer]]  # each reads the observation, or the first part of it
    inputs: list[str]  # the name of each number that they read
    outputs: dict[str, list[str]]  # and of each that a network gives

    def run(self, name: str, observations: NDArray[np.float32]) -> NDArray[np.float32]:
        (weights, biases), *later = self.networks[name]
        return forward(later, observations[:, : len(weights)] @ weights + biases)

    def with_levels(self, renaming: Renaming) -> Weights:
        """Rename levels in the names of the inputs and outputs, such as "housing is 'rent'"."""
        changes = {
            f"{column} {verb} {old!r}": f"{column} {verb} {new!r}"
            for column, levels in renaming.items()
            for old, new in levels.items()
            for verb in ("is", "to")
        }
        inputs = [changes.get(name, name) for name in self.inputs]
        outputs = {
            network: [changes.get(name, name) for name in names]
            for network, names in self.outputs.items()
        }
        return Weights(self.networks, inputs, outputs)

    def fitted_into(self, new: Weights) -> Weights:
        """Fill `new` by name. A retrained model's data may bring other levels, sizes and gaps."""
        networks = {}
        for name, layers in self.networks.items():
            (weights, biases), *later = layers
            layers = [(_matched(weights, self.inputs, new.inputs), biases), *later]
            (weights, biases) = layers[-1]
            names = (self.outputs[name], new.outputs[name])
            last = _matched(weights.T, *names).T.copy(), _matched(biases, *names)
            networks[name] = [*layers[:-1], last]
        return Weights(networks, new.inputs, new.outputs)


def _matched(table: NDArray[np.float32], old: list[str], new: list[str]) -> NDArray[np.float32]:
    """Reorder lines named `old` to be those named `new`; a new name gets zeros."""
    place = {name: i for i, name in enumerate(old)}
    padded = np.concatenate([table, np.zeros_like(table[:1])])
    return padded[[place.get(name, -1) for name in new]]
