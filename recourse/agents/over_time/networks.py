"""What both learners share: their layers, the loss of a value, and backing up one step."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from ...arrays import Bools, Floats
from ...problem.actions.dynamics import Branches
from ...sequential.world import World
from ..config import Training
from ..training import exported, put_into
from ..weights import Weights
from .guides import LearnedGuide

P = {"power": 0.5}


class Networks(nn.Module):
    """Perceptrons on the observation, by name. Each starts out by giving only zeros."""

    def __init__(self, config: Training, inputs: list[str], outputs: dict[str, list[str]]) -> None:
        super().__init__()
        self._inputs = inputs
        self._outputs = outputs
        layers = {
            name: _layers(len(inputs), config.hidden, len(own)) for name, own in outputs.items()
        }
        self.parts = nn.ModuleDict({name: nn.Sequential(*own) for name, own in layers.items()})
        self._layers = layers
        if config.start is not None:
            put_into(layers, config.start.fitted_into(self.weights()))

    def weights(self) -> Weights:
        return exported(self._layers, self._inputs, self._outputs)


def _layers(inputs: int, hidden: list[int], outputs: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for width in hidden:
        layers += [nn.Linear(inputs, width), nn.ReLU()]
        inputs = width
    last = nn.Linear(inputs, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return [*layers, last]


def value_losses(log_ratio: Tensor, *, base: Tensor, target: Tensor) -> Tensor:
    """Return a loss that is least where `base * exp(log_ratio)` is the mean of the targets.

    Costs range from one cheap step to that of failure. A squared error would heed only the large
    ones, and a squared error of logs would make light of a small risk of failure. This is
    Tweedie's deviance, which lies between. Costs are in units of a usual action's.
    """
    cost = base * log_ratio.detach().clamp(-12.0, 12.0).exp()
    slope = (cost - target) / cost ** P["power"]
    return slope.clamp(-P.get("clip", 10.0), P.get("clip", 10.0)) * log_ratio


def values_after(guide: LearnedGuide, world: World, branches: Branches) -> tuple[Floats, Bools]:
    """Estimate the cost from each state of some branches, and say if an episode goes on there."""
    states = branches.states
    going_on = np.full(len(states), np.inf)
    is_open = world.is_open(states)
    some = states[is_open]
    going_on[is_open] = guide.going_on(some, world.ranges(some))
    values = np.where(states.gap <= 0, 0.0, np.minimum(going_on, world.failure_cost))
    return values, going_on < np.inf


def as_tensor(array: Floats) -> Tensor:
    return torch.as_tensor(array, dtype=torch.float32)
