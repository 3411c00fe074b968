"""The P-DQN agent (Xiong et al., 2018), as ReLAX uses it for recourse (Chen et al., 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Bools
from ..attribution.method import Attributor
from ..envs.observation import Observer
from ..envs.rewards import Term
from ..errors import SettingError, is_number
from ..plans.method import Method
from ..problem.problem import Problem
from ..search.guides import Guide, Hybrid
from ..search.methods import SearchMethod
from .agent import Agent, Callback
from .config import TrainConfig, Training
from .hybrid import amounts_from, q_values
from .over_time.guides import AmountsAndValues, LearnedGuide
from .weights import Weights


@dataclass(frozen=True)
class Chooser:
    weights: Weights

    def __call__(
        self, observations: NDArray[np.float32], masks: Bools
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        nudges = self.weights.run("amounts", observations)
        values = q_values(observations, self.weights.run("values", observations), nudges)
        return values, amounts_from(observations, nudges)


class PDQN(Agent):
    """An agent that learns by parametrised deep Q-learning to pick a feature and an amount for it.

    Args:
        seed: The same seed gives the same agent.
        steps: The most environment steps to train for. The default is 200,000, or 700,000 on a
            problem with actions.
        patience: Stop after this many updates without a better return; None never stops early.
        reward: A sum of terms from `recourse.rewards`; `rewards.default()` if left out.
            The search then returns the plan that earns most.
        guide: An attribution method, whose values shape the reward.
        teacher: A method whose plans for training rows the agent also learns to imitate.
        curiosity: The weight of a bonus for new states and amounts, which fades to 0 in training.
        hidden: The widths of the networks' hidden layers.
        learning_rate: The size of the first updates. It falls during training.
        beam: How many partial plans the search keeps for each applicant.
        tighten: Whether to drop and shorten changes until none can be.
        max_calls: The most rows that the model scores for an applicant's plan, the final check
            included. Each further plan may take as many again.
        stand_in: Whether to learn a stand-in for a model that has no exact copy, and to train and
            search on that. Or a fitted agent, to use its stand-in.
        train_calls: The most rows that the model scores to learn the stand-in. The default is
            280,000, or `steps` if that is fewer, down to 2,000.
        progress: Whether to show a progress bar, on a terminal or in a notebook.
        callback: Called at each update with the steps so far and the agent as it then is.
        device: A torch device, such as "cuda", to train on and to score the copy of a network on.

    Example:
        >>> agent = rc.PDQN(steps=1_000, hidden=[16]).fit(problem)  # real problems need more
        >>> agent.explain(denied).steps["after"].tolist()
        [40, 9]
    """

    kind = "pdqn"
    default_steps = 200_000
    action_kind = "hybrid"
    saved = (*Agent.saved, "curiosity")

    def __init__(
        self,
        *,
        seed: int = 0,
        steps: int | None = None,
        patience: int | None = None,
        reward: Term | None = None,
        guide: Attributor | None = None,
        teacher: Method | None = None,
        curiosity: float = 0.0,
        hidden: Sequence[int] = (128, 128),
        learning_rate: float = 2e-3,
        beam: int = 5,
        tighten: bool = True,
        max_calls: int | None = None,
        stand_in: bool | SearchMethod = True,
        train_calls: int | None = None,
        progress: bool = True,
        callback: Callback | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            seed=seed,
            steps=steps,
            patience=patience,
            reward=reward,
            guide=guide,
            teacher=teacher,
            hidden=hidden,
            learning_rate=learning_rate,
            beam=beam,
            tighten=tighten,
            max_calls=max_calls,
            stand_in=stand_in,
            train_calls=train_calls,
            progress=progress,
            callback=callback,
            device=device,
        )
        if not (is_number(curiosity) and curiosity >= 0):
            raise SettingError(f"curiosity must be a number, 0 or more, not {curiosity!r}.")
        self.curiosity = float(curiosity)

    def train(self, config: TrainConfig) -> tuple[Weights, pd.DataFrame]:
        from .pdqn_training import train  # brings in torch

        return train(config, self.curiosity)

    def follow(self, weights: Weights, observe: Observer) -> Guide:
        return Hybrid(Chooser(weights), observe)

    def train_over_time(self, config: Training) -> tuple[Weights, pd.DataFrame]:
        from .over_time.pdqn_training import train  # brings in torch

        return train(config)

    def follow_over_time(self, weights: Weights, problem: Problem) -> LearnedGuide:
        return AmountsAndValues(problem, weights)
