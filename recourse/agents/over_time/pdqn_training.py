"""P-DQN (Xiong et al., 2018) for actions over time.

One network gives each action an amount, and another values the action with that amount. The
dynamics are known, so every allowed action in a visited state gets a target, averaged over its
outcomes. A target keeps the estimate from when it was made, so the replay memory is short.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...arrays import Batch
from ...sequential.options import scaled_choices
from ..config import Training
from ..pdqn_learner import inverted
from ..training import monitored
from ..weights import Weights
from .guides import BENDS, MOST_TRIED, AmountsAndValues, amount_terms, highest
from .networks import Networks, as_tensor, value_losses, values_after
from .practice import Practice

P = dict(envs=512, keep=16, updates=12, batch=256, eps=0.2, noise=0.3, anywhere=0.3, lr=1.0)  # noqa
_LINES = 40  # of the learning curve


@dataclass
class Samples(Batch):
    """Visited states. All but the first two have a column for each action."""

    observations: Tensor
    base: Tensor
    tried: Tensor
    amounts: Tensor
    targets: Tensor  # in units of a usual action's cost


def train(config: Training) -> tuple[Weights, pd.DataFrame]:
    ENVS = int(P["envs"])
    practice = Practice(config.applicants, count=ENVS, seed=config.seed)
    guide = AmountsAndValues(config.problem)
    rounds = -(-config.steps // ENVS)
    recent: deque[Samples] = deque(maxlen=int(P["keep"]))
    with monitored(config) as monitor:
        networks = Networks(config, guide.observe.names, _outputs(config, guide))
        optimizer = torch.optim.Adam(networks.parameters(), fused=True)
        for done in range(1, rounds + 1):
            left = 1 - (done - 1) / rounds
            guide.weights = networks.weights()  # until the next round, the target networks
            recent.append(_step(practice, guide, boldness=max(left, 0.2)))
            columns = zip(*(vars(samples).values() for samples in recent), strict=True)
            memory = Samples(*map(torch.cat, columns))
            optimizer.param_groups[0]["lr"] = P["lr"] * config.learning_rate * max(left, 0.02)
            for batch in torch.randint(len(memory), (int(P["updates"]), int(P["batch"]))):
                optimizer.zero_grad()
                _loss(networks, memory[batch], guide).backward()  # type: ignore[no-untyped-call]
                optimizer.step()
            if done * _LINES // rounds > (done - 1) * _LINES // rounds:
                practice.report_to(monitor, done * ENVS)
                monitor.report(done * ENVS, networks.weights)
                if monitor.levelled:
                    break
    return networks.weights(), monitor.curve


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

    amounts = np.clip(amounts + boldness * P["noise"] * rng.normal(size=amounts.shape), -1.0, 1.0)
    anywhere = rng.random(amounts.shape) < P["anywhere"]
    amounts = np.where(anywhere, rng.uniform(-1.0, 1.0, amounts.shape), amounts)
    random_order = np.where(allowed, rng.random(allowed.shape), -np.inf)
    explores = rng.random((len(states), 1)) < boldness * P["eps"]
    taken = highest(np.where(explores, random_order, -values), 1)
    tried = taken | highest(-values, MOST_TRIED // 2) | highest(random_order, MOST_TRIED)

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
        base=as_tensor(guide.base(states) / guide.unit),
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
    losses = value_losses(values, base=batch.base[:, None], target=batch.targets)
    return loss + (losses * batch.tried).sum(1).mean()
