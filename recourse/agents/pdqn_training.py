"""P-DQN's training loop."""

import numpy as np
import pandas as pd
import torch

from ..envs.episodes import Episodes, Result
from .config import TrainConfig
from .hybrid import amounts_from, nudges_for
from .pdqn_learner import Learner, Networks
from .replay import Replay, Transitions
from .teaching import make_demonstrations
from .training import exported, monitored, put_into
from .weights import Weights

ENVS = 512
BATCH = 256
_UPDATES_A_ROUND = 3  # a round is one step of every episode
_ROUNDS_A_LINE = 8  # of the learning curve
_REMEMBERED = 80_000
# Exploration at the start of training. Both fade to a fifth.
_RANDOM_FEATURES = 0.25
_NUDGE_NOISE = 1.0


def train(config: TrainConfig, curiosity: float) -> tuple[Weights, pd.DataFrame]:
    episodes = Episodes(config.problem, ENVS, **config.settings)
    episodes.reset(np.random.default_rng(config.seed))
    rounds = -(-config.steps // ENVS)
    returns = np.zeros(ENVS)
    with monitored(config) as monitor:
        replay = Replay(min(rounds * ENVS, _REMEMBERED))
        ended = []
        learner = _learner(config, episodes, curiosity)
        for done in range(1, rounds + 1):
            left = 1 - (done - 1) / rounds
            transitions, result = _step(episodes, learner.networks, max(left, 0.2))
            replay.add(transitions)
            returns += result.reward
            over = result.terminated | result.truncated
            ended.append((returns[over], result.succeeded[over], episodes.state.cost[over]))
            returns[over] = 0
            episodes.restart(over)
            for _ in range(_UPDATES_A_ROUND):
                place, batch, weights = replay.draw(BATCH, correction=1 - 0.6 * left)
                replay.update(place, learner.update(batch, weights, left))
            if done % _ROUNDS_A_LINE == 0 or done == rounds:
                monitor.record(done * ENVS, *map(np.concatenate, zip(*ended, strict=True)))
                monitor.report(done * ENVS, lambda: _weights(learner.networks, episodes))
                ended = []
                if monitor.levelled:
                    break
    return _weights(learner.networks, episodes), monitor.curve


def _learner(config: TrainConfig, episodes: Episodes, curiosity: float) -> Learner:
    features = [str(name) for name in config.problem.space.names]
    width = episodes.observer.size
    networks = Networks(width, features, config.hidden)
    if config.start is not None:
        put_into(_layers(networks), config.start.fitted_into(_weights(networks, episodes)))
    demonstrations = make_demonstrations(config.teacher, episodes, config.seed)
    return Learner(networks, width, config.learning_rate, curiosity, demonstrations)


@torch.no_grad()
def _step(episodes: Episodes, networks: Networks, boldness: float) -> tuple[Transitions, Result]:
    """Act in every episode: with noise on the amounts, and now and then on a random feature."""
    observations = torch.as_tensor(episodes.observe())
    masks = torch.as_tensor(episodes.mask)
    nudges = networks.nudges(observations)
    values = networks.q(observations, nudges)
    at_random = torch.rand(ENVS, 1) < boldness * _RANDOM_FEATURES
    values = torch.where(at_random, torch.rand_like(values), values)
    feature = values.masked_fill(~masks, -torch.inf).argmax(1)
    noise = boldness * _NUDGE_NOISE * torch.randn_like(nudges) * (1 + 2 * at_random)
    amounts = amounts_from(observations, nudges + noise)
    result = episodes.step(
        feature.cpu().numpy(), amounts[torch.arange(ENVS), feature].cpu().numpy()
    )
    transitions = Transitions(
        observations=observations,
        masks=masks,
        feature=feature,
        nudges=nudges_for(observations, amounts),
        reward=torch.as_tensor(result.reward).float(),
        following=torch.as_tensor(episodes.observe()),
        following_masks=torch.as_tensor(episodes.mask),
    )
    return transitions, result


def _layers(networks: Networks) -> dict[str, list[torch.nn.Module]]:
    return {"amounts": list(networks.amounts), "values": list(networks.values)}


def _weights(networks: Networks, episodes: Episodes) -> Weights:
    return exported(_layers(networks), episodes.observer.names, networks.outputs)
