"""Train a policy with sb3-contrib's MaskablePPO."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from ..envs import rewards
from ..envs.sb3 import RecourseVecEnv
from ..models.copies.network import Layer
from ..problem.problem import Problem
from .policy import MeritPolicy

ENVS, ROLLOUT = 512, 8  # episodes are a few steps long, so rollouts are wide and short


class Settings(Protocol):
    seed: int
    steps: int
    patience: int | None
    reward: rewards.Term | None
    hidden: list[int]
    learning_rate: float
    progress: bool


def train(problem: Problem, settings: Settings) -> tuple[list[Layer], pd.DataFrame]:
    """Return the policy's layers and the learning curve."""
    # The critic learns best on returns of about 1, whatever the units of cost.
    space = problem.space
    unit = float(np.mean(space.cost(space.every, space.low, space.high))) or 1.0
    reward = rewards.bind(settings.reward, problem) * (1 / unit)
    env = RecourseVecEnv(problem, ENVS, reward=reward, freeze_rate=0.2)
    with _own_random_state(), _progress_bar(settings.progress) as bar:
        model = MaskablePPO(
            MeritPolicy,
            env,
            learning_rate=lambda left: settings.learning_rate * max(left, 0.1),
            n_steps=ROLLOUT,
            batch_size=512,
            n_epochs=3,
            gamma=1.0,
            gae_lambda=0.8,
            ent_coef=0.01,
            policy_kwargs={"net_arch": settings.hidden},
            seed=settings.seed,
            device="cpu",
        )
        model.set_logger(Logger(None, []))  # the default one makes a folder
        watcher = _Watcher(settings, unit, bar)
        model.learn(settings.steps, watcher, log_interval=10**9)
    assert isinstance(model.policy, MeritPolicy)
    lines = watcher.curve[1:] or watcher.curve  # by the first update only short episodes have ended
    curve = pd.DataFrame(lines, columns=["steps", "reward", "success", "cost"])
    return model.policy.actor_layers(), curve


class _Watcher(BaseCallback):
    """Records the learning curve, moves the progress bar, and stops when the return levels off."""

    def __init__(self, settings: Settings, unit: float, bar: Progress) -> None:
        super().__init__()
        self.curve: list[tuple[int, float, float, float]] = []
        self._patience, self._unit, self._bar = settings.patience, unit, bar
        self._task = bar.add_task("Training", total=settings.steps)
        self._ended: list[dict[str, Any]] = []
        self._improving = True

    def _on_step(self) -> bool:
        self._ended += [info for info in self.locals["infos"] if info]
        return self._improving

    def _on_rollout_end(self) -> None:
        if not self._ended:
            return
        ended, self._ended = self._ended, []
        costs = [info["cost"] for info in ended if info["is_success"]]
        reward = self._unit * float(np.mean([info["episode"]["r"] for info in ended]))
        success, cost = len(costs) / len(ended), float(np.mean(costs)) if costs else np.nan
        self.curve.append((self.num_timesteps, reward, success, cost))
        description = f"Training: {success:.0%} succeed, at a cost of {cost:.2f}"
        self._bar.update(self._task, completed=self.num_timesteps, description=description)
        self._improving = not _has_levelled(
            [line[1] for line in self.curve], self._patience, self._unit
        )


def _has_levelled(returns: list[float], patience: int | None, unit: float) -> bool:
    """Compare means over `patience` updates, since a single update's return is noisy."""
    if patience is None or len(returns) < 2 * patience:
        return False
    recent, earlier = returns[-patience:], returns[-2 * patience : -patience]
    return bool(np.mean(recent) - np.mean(earlier) < 0.005 * unit)


def _progress_bar(wanted: bool) -> Progress:
    console = Console(stderr=True)
    shown = wanted and (console.is_terminal or console.is_jupyter)
    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not shown)


@contextmanager
def _own_random_state() -> Iterator[None]:
    """stable-baselines3 seeds and draws from the global generators; put them back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    threads, validating = torch.get_num_threads(), torch.distributions.Distribution._validate_args
    torch.set_num_threads(1)  # the same agent on any number of cores, and no slower at this size
    torch.distributions.Distribution.set_default_validate_args(False)
    try:
        with torch.random.fork_rng(), torch.enable_grad():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        torch.set_num_threads(threads)
        torch.distributions.Distribution.set_default_validate_args(validating)
