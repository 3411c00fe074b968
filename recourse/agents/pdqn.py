"""The P-DQN agent (Xiong et al., 2018), as ReLAX uses it for recourse (Chen et al., 2022)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ..arrays import Array
from ..attribution.method import Attributor
from ..envs.observation import Observer
from ..envs.rewards import Term
from ..errors import SettingError, is_number
from ..plans.method import Method
from ..search.guides import Guide, Hybrid
from .agent import Agent, Callback
from .config import TrainConfig
from .hybrid import amounts_from, q_values
from .weights import Weights


@dataclass(frozen=True)
class Chooser:
    weights: Weights

    def __call__(self, observations: Array, masks: Array) -> tuple[Array, Array]:
        nudges = self.weights.run("amounts", observations)
        values = q_values(observations, self.weights.run("values", observations), nudges)
        return values, amounts_from(observations, nudges)


class PDQN(Agent):
    """Parametrised deep Q-learning: picks a feature, and a real amount for it.

    Args:
        curiosity: The weight of a bonus for new states and amounts, which fades to 0 in training.

    See `Agent` for the other settings.
    """

    kind = "pdqn"
    action_kind = "hybrid"
    saved = (*Agent.saved, "curiosity")

    def __init__(
        self,
        *,
        seed: int = 0,
        steps: int = 200_000,
        patience: int | None = None,
        reward: Term | None = None,
        guide: Attributor | None = None,
        teacher: Method | None = None,
        curiosity: float = 0.0,
        hidden: Sequence[int] = (128, 128),
        learning_rate: float = 2e-3,
        beam: int = 5,
        tighten: bool = True,
        progress: bool = True,
        callback: Callback | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            seed, steps, patience, reward, guide, teacher, hidden, learning_rate, beam, tighten,
            progress, callback, device,
        )  # fmt: skip
        if not (is_number(curiosity) and curiosity >= 0):
            raise SettingError(f"curiosity must be a number, 0 or more, not {curiosity!r}.")
        self.curiosity = float(curiosity)

    def train(self, config: TrainConfig) -> tuple[Weights, pd.DataFrame]:
        from .pdqn_training import train  # brings in torch

        return train(config, self.curiosity)

    def follow(self, weights: Weights, observe: Observer) -> Guide:
        return Hybrid(Chooser(weights), observe)
