"""Policy optimisation for actions over time: an actor and a critic, trained on their own episodes.

The dynamics are known, so an advantage need not be sampled. In every visited state, each option is
followed one step through both of its outcomes. With all the advantages in hand, PPO's clipped
ratio is not needed: the best policy under an entropy bonus has logits in proportion to them, and
the actor takes small steps towards that by least squares, as in natural policy gradients (Kakade,
2001). The clipped objective (Schulman et al., 2017) gave dearer plans here.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from torch import Tensor

from ...arrays import Batch
from ..config import Training
from ..weights import Weights
from .guides import ActorCritic, highest
from .networks import Networks, as_tensor, run_training, value_losses, values_after
from .practice import MOST_FOLLOWED, Practice

# What the actor's outputs are multiplied by to give logits.
_ACTING = 40.0
_JUDGED = 80.0  # for the critic, which should not count on exploration
_FITTED = 4.0  # for the weights of the actor's errors, so that poor options are learned too
_LEAST_WEIGHT = 0.02
# The critic leans this far towards the best option, since the look-ahead outdoes the actor.
_OPTIMISM = 0.3
_ACTOR_WEIGHT = 1.5


@dataclass
class Samples(Batch):
    """Visited states. Costs are in units of a usual action's."""

    observations: Tensor
    advantages: Tensor  # (states, options)
    weights: Tensor  # 0 for an option that was not followed
    price: Tensor
    target: Tensor  # for the critic


def train(config: Training) -> tuple[Weights, pd.DataFrame]:
    guide = ActorCritic(config.problem)
    return run_training(
        config,
        guide,
        outputs={"policy": [*guide.options.names, "(value)"]},
        step=lambda practice, left: _step(practice, guide),
        loss=_loss,
    )


def _step(practice: Practice, guide: ActorCritic) -> Samples:
    world = practice.world
    states = practice.states
    ranges = world.ranges(states)
    observations = guide.observe(states, ranges)
    indices = guide.options.indices(world, states, ranges)
    preferences = guide.preferences(observations, indices >= 0)

    # Gumbel noise draws from a policy without replacement. The options that are followed come from
    # the broad one, so that none is forgotten.
    noise = practice.rng.gumbel(size=(2, *preferences.shape))
    taken = highest(_ACTING * preferences + noise[0], 1)
    followed = taken | highest(_FITTED * preferences + noise[1], MOST_FOLLOWED)
    followed |= highest(preferences, MOST_FOLLOWED // 4)
    branches = world.branches(states, guide.options.choices(indices, followed))
    values, goes_on = values_after(guide, world, branches)
    practice.advance(branches, np.flatnonzero(taken[followed]), goes_on)

    costs = np.zeros(followed.shape)
    costs[followed] = (branches.cost + branches.expected(values)) / guide.unit
    preferences[~followed] = -np.inf
    expected = (softmax(_JUDGED * preferences, axis=1) * costs).sum(axis=1)
    least = costs.min(axis=1, where=followed, initial=np.inf)
    weights = softmax(_FITTED * preferences, axis=1) + _LEAST_WEIGHT * followed
    # Differences are larger where more is at stake, and should not drown the rest.
    stake = np.minimum(guide.going_on(states, ranges), world.failure_cost) / guide.unit
    advantages = followed * (expected[:, None] - costs) / (stake[:, None] + 0.5) ** 0.25
    return Samples(
        observations=torch.as_tensor(observations),
        advantages=as_tensor(advantages),
        weights=as_tensor(weights / weights.sum(axis=1, keepdims=True)),
        price=as_tensor(guide.price(states) / guide.unit),
        target=as_tensor(expected + _OPTIMISM * (least - expected)),
    )


def _loss(networks: Networks, batch: Samples) -> Tensor:
    outputs = networks.parts["policy"](batch.observations)
    errors = outputs[:, :-1] - batch.advantages
    errors = errors - (batch.weights * errors).sum(1, keepdim=True)  # a common shift is no error
    # Huber's loss, so that a fatal option need only be known as much worse than the others.
    sizes = torch.nn.functional.huber_loss(errors, torch.zeros_like(errors), "none", delta=3.0)
    actor = 2 * (batch.weights * sizes).sum(1)
    critic = value_losses(outputs[:, -1], price=batch.price, target=batch.target)
    return (critic + _ACTOR_WEIGHT * actor).mean()
