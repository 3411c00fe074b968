"""The PPO agent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Bools
from ..attribution.method import Attributor
from ..envs.actions import Actions
from ..envs.observation import Observer
from ..envs.rewards import Term
from ..plans.method import Method
from ..problem.problem import Problem
from ..search.guides import Discrete, Guide
from ..search.methods import SearchMethod
from .agent import Agent, Callback
from .config import TrainConfig, Training
from .over_time.guides import ActorCritic, LearnedGuide
from .storage import Stored
from .weights import Weights


@dataclass(frozen=True)
class Actor:
    weights: Weights

    def __call__(self, observations: NDArray[np.float32], masks: Bools) -> NDArray[np.float32]:
        outputs = self.weights.run("actor", observations)
        return outputs[:, :-1] + outputs[:, -1:] * observations[:, len(self.weights.inputs) :]


class PPO(Agent):
    """An agent that learns by proximal policy optimisation which change to try next.

    Each of its actions sets one feature to a level, or moves it by one of a few sizes.

    Args:
        seed: The same seed gives the same agent.
        steps: The most environment steps to train for. The default is 300,000, or 700,000 on a
            problem with actions.
        patience: Stop after this many updates without a better return; None never stops early.
        reward: A sum of terms from `recourse.rewards`; `rewards.default()` if left out.
            The search then returns the plan that earns most.
        guide: An attribution method, whose values shape the reward.
        teacher: A method whose plans for training rows the agent first learns to imitate.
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
        >>> agent = rc.PPO(steps=1_000, hidden=[16]).fit(problem)  # real problems need more
        >>> agent.explain(denied).steps["after"].tolist()
        [40, 9]
    """

    kind = "ppo"
    default_steps = 300_000
    action_kind = "discrete"

    def __init__(
        self,
        *,
        seed: int = 0,
        steps: int | None = None,
        patience: int | None = 16,
        reward: Term | None = None,
        guide: Attributor | None = None,
        teacher: Method | None = None,
        hidden: Sequence[int] = (128, 128),
        learning_rate: float = 3e-3,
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

    def train(self, config: TrainConfig) -> tuple[Weights, pd.DataFrame]:
        from .ppo_training import train  # brings in torch

        return train(config)

    def restore(self, stored: Stored, problem: Problem) -> Self:
        if problem.over_time:
            return super().restore(stored, problem)
        # Inferred limits may have changed since the file was written, and the actions with them.
        old = stored.weights
        actions = [*Actions(problem, stored.shares).names, "trust"]
        layout = replace(old, outputs=old.outputs | {"actor": actions})
        return super().restore(replace(stored, weights=old.fitted_into(layout)), problem)

    def follow(self, weights: Weights, observe: Observer) -> Guide:
        return Discrete(Actor(weights), observe)

    def train_over_time(self, config: Training) -> tuple[Weights, pd.DataFrame]:
        from .over_time.ppo_training import train  # brings in torch

        return train(config)

    def follow_over_time(self, weights: Weights, problem: Problem) -> LearnedGuide:
        return ActorCritic(problem, weights)
