"""Train a policy with sb3-contrib's MaskablePPO."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from ..envs.episodes import Episodes
from ..envs.sb3 import RecourseVecEnv
from .config import TrainConfig
from .policy import ResidualPolicy
from .teaching import Demonstrations, make_demonstrations
from .training import Monitor, exported, monitored, put_into
from .weights import Weights

ENVS = 512
ROLLOUT = 8  # episodes are a few steps long, so rollouts are wide and short
_IMITATION_BATCHES = 300  # all before training: later ones pull against the policy gradient


def train(config: TrainConfig) -> tuple[Weights, pd.DataFrame]:
    env = RecourseVecEnv(config.problem, ENVS, **config.settings)
    episodes = env.env.episodes
    with monitored(config) as monitor:
        model = MaskablePPO(
            ResidualPolicy,
            env,
            learning_rate=lambda left: config.learning_rate * max(left, 0.1),
            n_steps=ROLLOUT,
            batch_size=512,
            n_epochs=3,
            gamma=1.0,
            gae_lambda=0.8,
            ent_coef=0.01,
            policy_kwargs={"net_arch": config.hidden},
            seed=config.seed,
            device=config.device,
        )
        model.set_logger(Logger(None, []))  # the default one makes a folder
        policy = model.policy
        assert isinstance(policy, ResidualPolicy)
        if config.start is not None:
            put_into(policy.networks(), config.start.fitted_into(_weights(policy, episodes)))
        if demonstrations := make_demonstrations(config.teacher, episodes, config.seed):
            _imitate(policy, demonstrations, config.learning_rate)
        weights = partial(_weights, policy, episodes)
        model.learn(config.steps, _Watcher(monitor, weights), log_interval=10**9)
    return weights(), monitor.curve


def _weights(policy: ResidualPolicy, episodes: Episodes) -> Weights:
    inputs = episodes.observer.names[: -len(episodes.actions)]
    outputs = {"actor": [*episodes.actions.names, "trust"], "critic": ["value"]}
    return exported(policy.networks(), inputs, outputs)


def _imitate(policy: ResidualPolicy, demonstrations: Demonstrations, rate: float) -> None:
    optimizer = torch.optim.Adam(policy.parameters(), rate, fused=True)
    for _ in range(_IMITATION_BATCHES):
        batch = demonstrations.drawn()
        optimizer.zero_grad()
        batch.surprise(policy.logits(batch.observations)).backward()  # type: ignore[no-untyped-call]
        optimizer.step()


class _Watcher(BaseCallback):
    """Reports ended episodes, and stops when the return levels off."""

    def __init__(self, monitor: Monitor, weights: Callable[[], Weights]) -> None:
        super().__init__()
        self._monitor = monitor
        self._weights = weights
        self._ended: list[dict[str, Any]] = []
        self._improving = True

    def _on_step(self) -> bool:
        self._ended += [info for info in self.locals["infos"] if info]
        return self._improving

    def _on_rollout_end(self) -> None:
        ended = self._ended
        self._ended = []
        returns = np.array([info["episode"]["r"] for info in ended])
        succeeded, costs = (
            np.array([info[key] for info in ended]) for key in ("is_success", "cost")
        )
        self._monitor.record(self.num_timesteps, returns, succeeded, costs)
        self._monitor.report(self.num_timesteps, self._weights)
        self._improving = not self._monitor.levelled
