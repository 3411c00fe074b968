"""The Gymnasium environments."""

from __future__ import annotations

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from ..arrays import Bools, Floats
from ..errors import SettingError, require_count
from ..problem.problem import Problem
from .episodes import Episodes, Result
from .observation import LIMIT

Info = dict[str, Any]
Observations = NDArray[np.float32]


def _spaces(episodes: Episodes) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    observations = spaces.Box(-LIMIT, LIMIT, (episodes.observer.size,), np.float32)
    if not episodes.hybrid:
        return observations, spaces.Discrete(len(episodes.actions))
    amount = spaces.Box(-1.0, 1.0, (), np.float32)
    return observations, spaces.Tuple((spaces.Discrete(len(episodes.problem.space)), amount))


def _step(episodes: Episodes, action: Any) -> Result:
    if not episodes.hybrid:
        return episodes.step(action)
    parts = list(action) if np.iterable(action) else [action]
    if len(parts) != 2:
        raise SettingError("A hybrid action is a pair: a feature's number and an amount.")
    return episodes.step(*parts)


def _info(episodes: Episodes, result: Result | None = None) -> Info:
    # int8 is what Gymnasium's `sample(mask=...)` takes.
    info = {"action_mask": episodes.mask.astype(np.int8), "cost": episodes.state.cost.copy()}
    return info | ({"is_success": result.succeeded, "illegal": result.illegal} if result else {})


class RecourseEnv(gymnasium.Env[Observations, Any]):
    """The Gymnasium environment. An episode is one applicant, and an action changes one feature.

    Args:
        problem: The model, the target and what may change.
        render_mode: Always None, since nothing is drawn.
        **settings: Any of the following.
            actions: "discrete", or "hybrid" for a feature and an amount from -1 to 1.
            reward: A sum of terms from `recourse.rewards`.
            freeze_rate: In half of the drawn episodes, each feature is frozen with this chance.
            illegal_penalty: Taken from the reward for an illegal action, which changes nothing.
            observer: A subclass of `Observer`, to change what an agent sees.

    Example:
        >>> import gymnasium
        >>> env = gymnasium.make("recourse/Recourse-v0", problem=problem)
        >>> observation, info = env.reset(seed=0)
        >>> action = env.action_space.sample(mask=info["action_mask"])
        >>> observation, reward, terminated, truncated, info = env.step(action)
        >>> info["illegal"]
        False
    """

    metadata: ClassVar[Info] = {"render_modes": []}  # type: ignore[misc]

    def __init__(self, problem: Problem, render_mode: None = None, **settings: Any) -> None:
        self.episodes = Episodes(problem, 1, **settings)
        self.observation_space, self.action_space = _spaces(self.episodes)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observations, Info]:
        """Start an episode.

        Args:
            seed: The seed by which applicants are drawn.
            options: `{"row": ...}` gives the applicant: a row, a table to draw from, or a position
                in the data. By default, a denied training row is drawn.

        Returns:
            The observation, and a dict with the `action_mask` and the `cost` so far.

        Example:
            >>> from recourse.envs import RecourseEnv
            >>> observation, info = RecourseEnv(problem).reset(options={"row": denied.loc["Ann"]})
            >>> info["cost"]
            0.0
        """
        super().reset(seed=seed)
        self.episodes.reset(self.np_random, options)
        return self.episodes.observe()[0], _first(_info(self.episodes))

    def step(self, action: Any) -> tuple[Observations, float, bool, bool, Info]:
        """Change one feature.

        Args:
            action: An action's number or, with hybrid actions, a feature's number and an amount.

        Returns:
            The observation, the reward, whether the episode has ended, whether it was cut short,
            and a dict with `action_mask`, `cost`, `is_success` and `illegal`.

        Example:
            >>> from recourse.envs import RecourseEnv
            >>> env = RecourseEnv(problem, actions="hybrid")
            >>> observation, info = env.reset(options={"row": denied.loc["Ann"]})
            >>> observation, reward, terminated, truncated, info = env.step((0, 1.0))  # most income
            >>> terminated, info["is_success"]
            (True, True)
        """
        result = _step(self.episodes, action)
        terminated = bool(result.terminated[0])
        truncated = bool(result.truncated[0])
        info = _first(_info(self.episodes, result))
        return self.episodes.observe()[0], float(result.reward[0]), terminated, truncated, info

    def action_masks(self) -> Bools:
        """Return the legal actions, where sb3-contrib looks for them."""
        return self.episodes.mask[0].copy()


def _first(info: Info) -> Info:
    return {key: value[0] if value.ndim > 1 else value[0].item() for key, value in info.items()}


class RecourseVectorEnv(VectorEnv[Observations, Any, NDArray[Any]]):
    """Many episodes as one array. One that ends starts again within the same step.

    Args:
        problem: The model, the target and what may change.
        num_envs: How many episodes run at once.
        render_mode, settings: As for `RecourseEnv`.

    Example:
        >>> import gymnasium
        >>> envs = gymnasium.make_vec("recourse/Recourse-v0", num_envs=8, problem=problem)
        >>> observations, info = envs.reset(seed=0)
        >>> actions = info["action_mask"].argmax(axis=1)
        >>> observations, rewards, terminated, truncated, info = envs.step(actions)
        >>> rewards.shape
        (8,)
    """

    metadata: ClassVar[Info] = {"autoreset_mode": AutoresetMode.SAME_STEP}  # type: ignore[misc]

    def __init__(
        self, problem: Problem, num_envs: int = 1, render_mode: None = None, **settings: Any
    ) -> None:
        self.num_envs = require_count("num_envs", num_envs)
        self.episodes = Episodes(problem, self.num_envs, **settings)
        self.single_observation_space, self.single_action_space = _spaces(self.episodes)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observations, Info]:
        super().reset(seed=seed)
        self.episodes.reset(self.np_random, options)
        return self.episodes.observe(), self._flagged(_info(self.episodes))

    def step(self, actions: Any) -> tuple[Observations, Floats, Bools, Bools, Info]:
        episodes = self.episodes
        result = _step(episodes, actions)
        ended = result.terminated | result.truncated
        info = self._flagged(_info(episodes, result))
        if ended.any():
            final = np.full(self.num_envs, None)
            final[ended] = np.fromiter(episodes.observe(ended), object)
            episodes.restart(ended)
            last = {
                "final_obs": final,
                "_final_obs": ended,
                "final_info": info,
                "_final_info": ended,
            }
            info = info | self._flagged(_info(episodes)) | last
        return episodes.observe(), result.reward, result.terminated, result.truncated, info

    def action_masks(self) -> Bools:
        return self.episodes.mask.copy()

    def _flagged(self, info: Info) -> Info:
        """Say, as Gymnasium's wrappers expect, that every episode has every key."""
        return info | {f"_{key}": np.ones(self.num_envs, bool) for key in info}
