"""What both learners share: their networks, the loss of a value, and the loop of training."""

from collections import deque
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ...arrays import Batch, Bools, Floats
from ...muon import Muon
from ...problem.actions.dynamics import Branches
from ...sequential.world import World
from ..config import Training
from ..training import exported, monitored, put_into
from ..weights import Weights
from .guides import LARGEST_LOG, LearnedGuide
from .practice import Practice

_EPISODES = 1_024  # at once. A round is one step of each
_FEWEST_ROUNDS = 200  # a short training has fewer episodes at once, so that it has so many rounds
_FEWEST_EPISODES = 32
_ROUNDS_KEPT = 4  # a target holds the estimates of its own time, so the memory is short
_UPDATES_A_ROUND = 8
_LINES = 24  # of the learning curve
_STEEPEST = 10.0  # of a value's loss


class Networks:
    """Perceptrons on the observation, by name. Each starts out by giving only zeros."""

    def __init__(self, config: Training, inputs: list[str], outputs: dict[str, list[str]]) -> None:
        self._inputs = inputs
        self._outputs = outputs
        self._layers = {
            name: _layers(len(inputs), config.hidden, len(own)) for name, own in outputs.items()
        }
        self.parts = {name: nn.Sequential(*own) for name, own in self._layers.items()}
        if config.start is not None:
            put_into(self._layers, config.start.fitted_into(self.weights()))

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


def run_training[Samples: Batch](
    config: Training,
    guide: LearnedGuide,
    *,
    outputs: dict[str, list[str]],
    step: Callable[[Practice, float], Samples],
    loss: Callable[[Networks, Samples], Tensor],
) -> tuple[Weights, pd.DataFrame]:
    """Take turns to act and to learn. Return the trained networks and the learning curve.

    Args:
        config: The applicants and the settings.
        guide: Acts on the networks as they were at the start of each round.
        outputs: The name of each network, with the names of what it gives.
        step: Acts once in each episode, given the share of training that is left.
        loss: What to minimise on a batch of the samples that `step` returns.
    """
    episodes = int(np.clip(config.steps // _FEWEST_ROUNDS, _FEWEST_EPISODES, _EPISODES))
    rounds = -(-config.steps // episodes)
    practice = Practice(config.applicants, count=episodes, seed=config.seed)
    recent: deque[Samples] = deque(maxlen=_ROUNDS_KEPT)
    with monitored(config) as monitor:
        networks = Networks(config, guide.observe.names, outputs)
        optimizer = Muon(list(networks.parts.values()))
        for done in range(1, rounds + 1):
            left = 1 - (done - 1) / rounds
            guide.weights = networks.weights()
            recent.append(step(practice, left))
            columns = zip(*(vars(samples).values() for samples in recent), strict=True)
            memory = type(recent[0])(*map(torch.cat, columns))
            drawn = memory[torch.randint(len(memory), (_UPDATES_A_ROUND, episodes // 2))]
            for update in range(_UPDATES_A_ROUND):
                optimizer.step(
                    loss(networks, drawn[update]), config.learning_rate * max(left, 0.02)
                )
            if done * _LINES // rounds > (done - 1) * _LINES // rounds:
                practice.report_to(monitor, done * episodes)
                monitor.report(done * episodes, networks.weights)
                if monitor.levelled:
                    break
    return networks.weights(), monitor.curve


def value_losses(log_ratio: Tensor, *, price: Tensor, target: Tensor) -> Tensor:
    """Return a loss that is least where `price * exp(log_ratio)` is the mean of the targets.

    It has the gradient of Poisson's deviance. A squared error of logs would make light of a small
    risk of failure. Costs are in units of a usual action's.
    """
    cost = price * log_ratio.detach().clamp(max=LARGEST_LOG).exp()
    # Only the largest errors are cut short, on a scale that grows with the cost of failure.
    steepest = _STEEPEST * target.mean()
    return (cost - target).clamp(-steepest, steepest) * log_ratio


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
