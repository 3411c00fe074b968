"""P-DQN (Xiong et al., 2018) for actions over time.

One network gives each action an amount, and another values the action with that amount. The
dynamics are known, so every allowed action in a visited state gets a target, averaged over its
outcomes.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...arrays import Batch
from ...sequential.options import scaled_choices
from ..config import Training
from ..pdqn_learner import inverted
from ..weights import Weights
from .guides import BENDS, AmountsAndValues, amount_terms, highest
from .networks import Networks, as_tensor, run_training, value_losses, values_after
from .practice import MOST_FOLLOWED, Practice

# Exploration at the start of training. The first two fade to a fifth.
_RANDOM_ACTIONS = 0.2
_AMOUNT_NOISE = 0.3
_RANDOM_AMOUNTS = 0.3


@dataclass
class Samples(Batch):
    """Visited states. All but the first two have a column for each action."""

    observations: Tensor
    price: Tensor
    tried: Tensor
    amounts: Tensor
    targets: Tensor  # in units of a usual action's cost


def train(config: Training) -> tuple[Weights, pd.DataFrame]:
    guide = AmountsAndValues(config.problem)
    return run_training(
        config,
        guide,
        outputs=_outputs(config, guide),
        step=lambda practice, left: _step(practice, guide, boldness=max(left, 0.2)),
        loss=partial(_loss, guide=guide),
    )


def _outputs(config: Training, guide: AmountsAndValues) -> dict[str, list[str]]:
    names = [str(name) for name in config.problem.dynamics.names]
    with_amount = [names[action] for action in guide.with_amount]
    shapes = [f"{name} shape {k}" for name in with_amount for k in range(1 + 2 * len(BENDS))]
    return {"values": names + shapes} | ({"amounts": with_amount} if with_amount else {})


def _step(practice: Practice, guide: AmountsAndValues, *, boldness: float) -> Samples:
    """Act in each episode: with noise on the amounts, and now and then on a random action."""
    world = practice.world
    rng = practice.rng
    states = practice.states
    ranges = world.ranges(states)
    allowed = ranges[:, :, 0] <= ranges[:, :, 1]
    observations = guide.observe(states, ranges)
    values, amounts = guide.action_values(observations, allowed)

    amounts = np.clip(
        amounts + boldness * _AMOUNT_NOISE * rng.normal(size=amounts.shape), -1.0, 1.0
    )
    anywhere = rng.random(amounts.shape) < _RANDOM_AMOUNTS
    amounts = np.where(anywhere, rng.uniform(-1.0, 1.0, amounts.shape), amounts)
    random_order = np.where(allowed, rng.random(allowed.shape), -np.inf)
    explores = rng.random((len(states), 1)) < boldness * _RANDOM_ACTIONS
    taken = highest(np.where(explores, random_order, -values), 1)
    tried = taken | highest(-values, MOST_FOLLOWED // 2) | highest(random_order, MOST_FOLLOWED)

    state, action = np.nonzero(tried)
    choices = scaled_choices(
        world, states, ranges, state=state, action=action, amount=amounts[tried]
    )
    branches = world.branches(states, choices)
    after, goes_on = values_after(guide, world, branches)
    targets = np.zeros(tried.shape)
    targets[tried] = branches.cost + branches.expected(after)
    practice.advance(branches, np.flatnonzero(taken[tried]), goes_on)
    return Samples(
        observations=torch.as_tensor(observations),
        price=as_tensor(guide.price(states) / guide.unit),
        tried=torch.as_tensor(tried),
        amounts=as_tensor(amounts),
        targets=as_tensor(targets / guide.unit),
    )


def _loss(networks: Networks, batch: Samples, guide: AmountsAndValues) -> Tensor:
    outputs = networks.parts["values"](batch.observations)
    values, shapes = outputs.tensor_split([batch.tried.shape[1]], dim=1)
    loss = torch.zeros(())
    if len(guide.with_amount):
        own = torch.as_tensor(guide.with_amount)
        bends = torch.as_tensor(BENDS)
        values = values.index_add(1, own, amount_terms(shapes, batch.amounts[:, own], bends))

        # Each amount moves down the slope of its action's value, and more slowly near its ends.
        amounts = networks.parts["amounts"](batch.observations)
        probe = amounts.detach().requires_grad_()
        terms = amount_terms(shapes.detach(), probe, bends) * batch.tried[:, own]
        (slope,) = torch.autograd.grad(terms.sum(), probe)
        ones = torch.ones_like(probe)
        loss = -(inverted(-slope, probe.detach(), -ones, ones) * amounts).sum(1).mean()
    losses = value_losses(values, price=batch.price[:, None], target=batch.targets)
    return loss + (losses * batch.tried).sum(1).mean()
