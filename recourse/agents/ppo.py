"""The PPO agent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..arrays import Array
from ..envs.actions import Actions
from ..envs.observation import Observer
from ..envs.rewards import Term
from ..errors import SettingError, is_number, require_count
from ..files import FilePath
from ..models.copies.network import Layer, forward
from ..problem.problem import Problem
from ..search.guides import Discrete, Guide
from ..search.methods import SearchMethod
from . import storage
from .curve import plot_curve


@dataclass(frozen=True)
class Actor:
    """The trained policy as plain arrays, so that answering needs no torch."""

    layers: list[Layer]

    def __call__(self, observations: Array, masks: Array) -> Array:
        weights, biases = self.layers[0]
        seen, merits = observations[:, : len(weights)], observations[:, len(weights) :]
        outputs = forward(self.layers[1:], seen @ weights + biases)
        return outputs[:, :-1] + outputs[:, -1:] * merits


class PPO(SearchMethod):
    """Masked proximal policy optimisation. The trained policy guides the shared search.

    Args:
        steps: The most environment steps to train for.
        patience: Stop after this many updates without a better return; None never stops early.
        reward: A sum of terms from `recourse.rewards`.
        hidden: The widths of the policy's hidden layers.
        progress: Whether to show a progress bar, on a terminal or in a notebook.
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        steps: int = 300_000,
        patience: int | None = 16,
        reward: Term | None = None,
        hidden: Sequence[int] = (128, 128),
        learning_rate: float = 3e-3,
        beam: int = 6,
        tighten: bool = True,
        progress: bool = True,
    ) -> None:
        super().__init__(beam=beam, tighten=tighten)
        self.seed, self.steps = require_count("seed", seed, 0), require_count("steps", steps)
        self.patience = None if patience is None else require_count("patience", patience)
        if not isinstance(hidden, Sequence):
            raise SettingError(f"hidden must list the widths of the layers, not be {hidden!r}.")
        self.hidden = [require_count("hidden", width) for width in hidden]
        if not (is_number(learning_rate) and learning_rate > 0):
            raise SettingError(f"learning_rate must be a number above 0, not {learning_rate!r}.")
        self.learning_rate, self.reward, self.progress = float(learning_rate), reward, progress

    def make_guide(self, problem: Problem, actions: Actions) -> Guide:
        from .training import train  # brings in torch

        layers, self._curve = train(problem, self)
        self._actor = Actor(layers)
        return Discrete(self._actor, Observer(problem, actions))

    @property
    def learning_curve(self) -> pd.DataFrame:
        """A line for each update: `steps`, and episodes' mean `reward`, `success` and `cost`."""
        _ = self.problem  # raises unless fitted
        return self._curve

    def plot_learning_curve(self) -> Any:
        """Return a matplotlib figure of `learning_curve`."""
        return plot_curve(self.learning_curve)

    def save(self, path: FilePath) -> None:
        """Write the agent and its problem, without the model or any rows. See `recourse.load`."""
        names = ("seed", "steps", "patience", "hidden", "learning_rate", "beam", "tighten")
        settings = {name: getattr(self, name) for name in names}
        stored = storage.Stored(
            "ppo", settings, self.problem, self._actions.shares, self._actor.layers, self._curve
        )
        storage.write(path, stored)

    @classmethod
    def restore(cls, stored: storage.Stored) -> PPO:
        agent = cls(**stored.settings)
        agent._actor, agent._curve = Actor(stored.layers), stored.curve
        agent._actions, agent._problem = Actions(stored.problem, stored.shares), stored.problem
        agent._guide = Discrete(agent._actor, Observer(stored.problem, agent._actions))
        return agent
