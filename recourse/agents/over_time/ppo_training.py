"""PPO (Schulman et al., 2017) for actions over time.

The dynamics are known, so the advantages need not be sampled. In every state of a rollout, each
option is followed one step through both of its outcomes, and the clipped objective is averaged
over the options. That takes away most of the noise, which a cost of failure makes large.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from torch import Tensor

from ...arrays import Batch, Bools, Floats
from ..config import Training
from ..training import monitored
from ..weights import Weights
from .guides import MOST_TRIED, ActorCritic, highest
from .networks import Networks, as_tensor, value_losses, values_after
from .practice import Practice

P = dict(
    envs=256,
    rollout=8,
    epochs=4,
    batch=256,
    lam=0.5,
    clip=0.3,
    ent=0.05,
    temper=0.5,
    best=0.0,
    lr=1.0,
    wd=0.0,
)  # noqa
_LINES = 40  # of the learning curve
_UNLIKELY = -1e4  # the logit of an option that is not allowed


@dataclass
class Samples(Batch):
    """States of a rollout. Costs are in units of a usual action's."""

    observations: Tensor
    allowed: Tensor  # (states, options)
    tried: Tensor  # the options that were followed
    log_chances: Tensor  # with which the policy took each of those
    advantages: Tensor
    base: Tensor
    target: Tensor  # for the critic


def train(config: Training) -> tuple[Weights, pd.DataFrame]:
    ENVS = int(P["envs"])
    ROLLOUT = int(P["rollout"])
    practice = Practice(config.applicants, count=ENVS, seed=config.seed)
    guide = ActorCritic(config.problem)
    updates = -(-config.steps // (ENVS * ROLLOUT))
    with monitored(config) as monitor:
        outputs = {"actor": guide.options.names, "critic": ["value"]}
        networks = Networks(config, guide.observe.names, outputs)
        optimizer = torch.optim.AdamW(networks.parameters(), weight_decay=P["wd"], fused=True)
        for done in range(1, updates + 1):
            left = 1 - (done - 1) / updates
            guide.weights = networks.weights()
            samples = _rollout(practice, guide)
            optimizer.param_groups[0]["lr"] = P["lr"] * config.learning_rate * max(left, 0.02)
            for _ in range(int(P["epochs"])):
                for batch in torch.randperm(len(samples)).split(int(P["batch"])):
                    optimizer.zero_grad()
                    _loss(networks, samples[batch], entropy=P["ent"] * left).backward()  # type: ignore[no-untyped-call]
                    optimizer.step()
            if done * _LINES // updates > (done - 1) * _LINES // updates:
                practice.report_to(monitor, done * ENVS * ROLLOUT)
                monitor.report(done * ENVS * ROLLOUT, networks.weights)
                if monitor.levelled:
                    break
    return networks.weights(), monitor.curve


def _rollout(practice: Practice, guide: ActorCritic) -> Samples:
    steps = [_step(practice, guide) for _ in range(int(P["rollout"]))]
    # A target is one step of the model and then the critic. Where the episode went on, the
    # critic's error there is known by now, and a share of it is passed back, as in GAE.
    for (earlier, guessed, went_on), (later, _, _) in zip(steps[-2::-1], steps[::-1], strict=False):
        known = later.target.clamp(max=practice.world.failure_cost / guide.unit)
        earlier.target += (
            P["lam"] * as_tensor(went_on * 1.0) * (known - as_tensor(guessed / guide.unit))
        )
    columns = zip(*(vars(samples).values() for samples, _, _ in steps), strict=True)
    return Samples(*map(torch.cat, columns))


def _step(practice: Practice, guide: ActorCritic) -> tuple[Samples, Floats, Bools]:
    """Act in each episode. Also return the critic's value of where it led, and if it goes on."""
    world = practice.world
    states = practice.states
    ranges = world.ranges(states)
    observations = guide.observe(states, ranges)
    indices = guide.options.indices(world, states, ranges)
    preferences = guide.preferences(observations, indices >= 0)

    # Gumbel noise draws options from the policy without replacement. The first is the one taken.
    drawn = preferences + practice.rng.gumbel(size=preferences.shape)
    tried = highest(drawn, MOST_TRIED)
    branches = world.branches(states, guide.options.choices(indices, tried))
    values, goes_on = values_after(guide, world, branches)
    costs = np.zeros(tried.shape)
    costs[tried] = (branches.cost + branches.expected(values)) / guide.unit
    chances = softmax(np.where(tried, preferences, -np.inf), axis=1)
    expected = (chances * costs).sum(axis=1)
    least = np.where(tried, costs, np.inf).min(axis=1)

    samples = Samples(
        observations=torch.as_tensor(observations),
        allowed=torch.as_tensor(indices >= 0),
        tried=torch.as_tensor(tried),
        log_chances=as_tensor(np.log(chances + 1e-30)),
        advantages=as_tensor(
            tried * (expected[:, None] - costs) / (expected[:, None] + 0.5) ** P.get("norm", 0.5)
        ),
        base=as_tensor(guide.base(states) / guide.unit),
        target=as_tensor(expected + P["best"] * (least - expected)),
    )
    reached, went_on = practice.advance(branches, np.flatnonzero(highest(drawn, 1)[tried]), goes_on)
    return samples, values[reached], went_on


def _loss(networks: Networks, batch: Samples, *, entropy: float) -> Tensor:
    logits = networks.parts["actor"](batch.observations)
    log_chances = logits.masked_fill(~batch.tried, _UNLIKELY).log_softmax(1)
    ratio = (log_chances - batch.log_chances).clamp(max=5.0).exp()
    clipped = ratio.clamp(1 - P["clip"], 1 + P["clip"])
    weight = (P["temper"] * batch.log_chances).softmax(1)
    gain = weight * torch.minimum(ratio * batch.advantages, clipped * batch.advantages)
    log_all = logits.masked_fill(~batch.allowed, _UNLIKELY).log_softmax(1)
    spread = -(log_all.exp() * log_all).sum(1)
    log_ratio = networks.parts["critic"](batch.observations)[:, 0]
    critic = value_losses(log_ratio, base=batch.base, target=batch.target)
    return (critic - gain.sum(1) - entropy * spread).mean()
