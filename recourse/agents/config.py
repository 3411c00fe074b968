"""What an agent is trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..density.blends import moved_to
from ..envs import rewards
from ..envs.episodes import ActionKind
from ..envs.observation import Observer
from ..envs.population import can_act, given_rows
from ..errors import DataError
from ..plans.method import Method
from ..problem.problem import Problem
from ..problem.query import Query
from ..sequential.guides import usual_cost
from .weights import Weights

_NEIGHBOURS = 256
_JITTER = 0.1  # in units of a feature's scale
_FREEZE_RATE = 0.2


@dataclass(kw_only=True)
class Training:
    """What training needs on any kind of problem."""

    applicants: Query
    hidden: list[int]
    steps: int
    learning_rate: float
    seed: int
    patience: int | None
    progress: bool
    report: Callable[[int, Weights, pd.DataFrame], None] | None
    device: str
    start: Weights | None = None

    @property
    def problem(self) -> Problem:
        return self.applicants.problem

    @cached_property
    def unit(self) -> float:
        """Rewards are divided by this, as a critic learns best on returns of about 1."""
        if self.problem.over_time:
            return usual_cost(self.problem)
        space = self.problem.space
        return float(np.mean(space.cost(space.every, space.low, space.high))) or 1.0


@dataclass(kw_only=True)
class TrainConfig(Training):
    """With what the environment of a problem that has only features needs too."""

    actions: ActionKind
    observer: type[Observer]
    reward: rewards.Term
    teacher: Method | None

    @property
    def settings(self) -> dict[str, Any]:
        """Those of the environment."""
        return {
            "actions": self.actions,
            "observer": self.observer,
            "reward": rewards.bind(self.reward, self.problem) * (1 / self.unit),
            "freeze_rate": _FREEZE_RATE,
            "applicants": self.applicants,
        }


def neighbourhood(problem: Problem, row: Any) -> Query:
    """Return an applicant many times: half as they are, and half with their amounts jittered."""
    query = given_rows(problem, row, "around")
    space = problem.space
    if len(query) != 1:
        raise DataError(f"around takes one applicant, not {len(query)}.")
    if problem.over_time:  # the outcomes of the actions lead to rows near it
        if not 0 < query.own_gap[0] < np.inf:
            raise DataError("around: this applicant meets the target, or has no score.")
        return query
    if not len(can_act(query)):
        raise DataError("around: this applicant meets the target or can change nothing.")
    query = query.select(np.zeros(2 * _NEIGHBOURS, int))
    every = np.arange(len(query))
    scale = np.array([feature.scale for feature in space.features]) * space.numeric
    noise = np.random.default_rng(0).normal(0, _JITTER, query.start.shape) * scale
    values = space.nearest(space.every, query.start + noise)
    moves = (every >= _NEIGHBOURS)[:, None] & space.numeric & ~query.blank
    values = np.where(moves & (values >= space.low) & (values <= space.high), values, query.start)
    matrix, defined = query.apply(every, values)
    near = moved_to(query, matrix).select(defined)
    return near.select(can_act(near))
