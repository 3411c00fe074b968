"""What training shares: its own random state, the learning curve, and weights in and out."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import torch
from rich.progress import Progress
from torch import nn

from ..arrays import Bools, Floats
from ..devices import training_on, users_torch_settings
from ..progress import progress_bar
from .config import Training
from .weights import Weights

Networks = Mapping[str, Sequence[nn.Module]]


class Monitor:
    """Records the learning curve, moves the progress bar, and sees when the return levels off."""

    def __init__(self, config: Training, bar: Progress) -> None:
        self._config = config
        self.unit = config.unit
        self._bar = bar
        self._task = bar.add_task("Training", total=config.steps)
        self._lines: list[tuple[int, float, float, float]] = []

    def record(self, steps: int, returns: Floats, succeeded: Bools, costs: Floats) -> None:
        """Take the episodes that have ended since the last call."""
        if not len(returns):
            return
        success = float(np.mean(succeeded))
        cost = float(np.mean(costs[succeeded])) if success else np.nan
        self._lines.append((steps, self.unit * float(np.mean(returns)), success, cost))
        description = f"Training: {success:.0%} succeed, at a cost of {cost:.2f}"
        self._bar.update(self._task, completed=steps, description=description)

    def report(self, steps: int, weights: Callable[[], Weights]) -> None:
        if self._config.report is not None:
            # Whatever the callback draws, training goes on the same.
            with _own_random_state(), users_torch_settings():
                self._config.report(steps, weights(), self.curve)

    @property
    def levelled(self) -> bool:
        """Compare means over `patience` updates, since a single update's return is noisy."""
        patience = self._config.patience
        returns = [line[1] for line in self._lines]
        if patience is None or len(returns) < 2 * patience:
            return False
        recent = returns[-patience:]
        earlier = returns[-2 * patience : -patience]
        return bool(np.mean(recent) - np.mean(earlier) < 0.005 * self.unit)

    @property
    def curve(self) -> pd.DataFrame:
        lines = self._lines[1:] or self._lines  # by the first update only short episodes have ended
        return pd.DataFrame(lines, columns=["steps", "reward", "success", "cost"])


@contextmanager
def monitored(config: Training) -> Iterator[Monitor]:
    with _own_random_state(), progress_bar(config.progress) as bar:
        torch.manual_seed(config.seed)
        with training_on(config.device):
            yield Monitor(config, bar)


@contextmanager
def _own_random_state() -> Iterator[None]:
    """stable-baselines3 seeds and draws from the global generators; put them back afterwards."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


def exported(networks: Networks, inputs: list[str], outputs: dict[str, list[str]]) -> Weights:
    arrays = {
        name: [(m.weight.numpy(force=True).T.copy(), m.bias.numpy(force=True).copy()) for m in own]
        for name, own in _linear(networks).items()
    }
    return Weights(arrays, inputs, outputs)


def put_into(networks: Networks, weights: Weights) -> None:
    for name, own in _linear(networks).items():
        for module, (matrix, biases) in zip(own, weights.networks[name], strict=True):
            module.load_state_dict({"weight": torch.tensor(matrix.T), "bias": torch.tensor(biases)})


def _linear(networks: Networks) -> dict[str, list[nn.Linear]]:
    return {name: [m for m in own if isinstance(m, nn.Linear)] for name, own in networks.items()}
