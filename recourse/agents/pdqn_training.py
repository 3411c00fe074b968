"""P-DQN's training loop."""

from __future__ import annotations

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..arrays import Array, to_numpy
from ..envs.episodes import Episodes, Result
from .course import Course
from .hybrid import amounts_from, nudges_for
from .pdqn_learner import Learner, Networks
from .replay import Replay, Transitions
from .teaching import make_lessons
from .training import exported, monitored, put_into
from .weights import Weights

ENVS, BATCH = 512, 256
_UPDATES_A_ROUND = 3  # a round is one step of every episode
_ROUNDS_A_LINE = 8  # of the learning curve
_REMEMBERED = 80_000
_RANDOM_FEATURES, _NUDGE_NOISE = 0.25, 1.0  # at first; both fade to a fifth


def train(course: Course, curiosity: float) -> tuple[Weights, pd.DataFrame]:
    episodes = Episodes(course.problem, ENVS, **course.settings)
    episodes.reset(np.random.default_rng(course.seed))
    rounds, returns = -(-course.steps // ENVS), np.zeros(ENVS)
    with monitored(course) as monitor:
        replay, ended = Replay(min(rounds * ENVS, _REMEMBERED)), []
        learner = _learner(course, episodes, curiosity)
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


def _learner(course: Course, episodes: Episodes, curiosity: float) -> Learner:
    features, width = [str(name) for name in course.problem.space.names], episodes.observer.size
    networks = Networks(width, features, course.hidden)
    if course.start is not None:
        put_into(_layers(networks), course.start.fitted_into(_weights(networks, episodes)))
    lessons = make_lessons(course.teacher, episodes, course.seed)
    return Learner(networks, width, course.learning_rate, curiosity, lessons)


@torch.no_grad()
def _step(episodes: Episodes, networks: Networks, boldness: float) -> tuple[Transitions, Result]:
    """Act in every episode: with noise on the amounts, and now and then on a random feature."""
    observations, masks = _tensor(episodes.observe()), _tensor(episodes.mask)
    nudges = networks.nudges(observations)
    values = networks.q(observations, nudges)
    at_random = torch.rand(ENVS, 1) < boldness * _RANDOM_FEATURES
    values = torch.where(at_random, torch.rand_like(values), values)
    feature = values.masked_fill(~masks, -torch.inf).argmax(1)
    noise = boldness * _NUDGE_NOISE * torch.randn_like(nudges) * (1 + 2 * at_random)
    amounts = amounts_from(observations, nudges + noise)
    result = episodes.step(to_numpy(feature), to_numpy(amounts[torch.arange(ENVS), feature]))
    transitions = Transitions(
        observations, masks, feature, nudges_for(observations, amounts),
        _tensor(result.reward).float(), _tensor(episodes.observe()), _tensor(episodes.mask),
    )  # fmt: skip
    return transitions, result


def _tensor(array: Array) -> Tensor:
    return torch.as_tensor(array)


def _layers(networks: Networks) -> dict[str, list[torch.nn.Module]]:
    return {"amounts": list(networks.amounts), "values": list(networks.values)}


def _weights(networks: Networks, episodes: Episodes) -> Weights:
    return exported(_layers(networks), episodes.observer.names, networks.outputs)
