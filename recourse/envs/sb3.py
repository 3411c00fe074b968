"""The vector environment as a stable-baselines3 `VecEnv`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv

from ..arrays import Bools
from ..errors import SettingError
from ..problem.problem import Problem
from .checks import as_numbers, check_amounts
from .gym import Observations, RecourseVectorEnv


class RecourseVecEnv(VecEnv):
    """The vector environment in the form that stable-baselines3 trains on.

    stable-baselines3 has no hybrid space, so a hybrid action is a box here: a preference for each
    entry of the mask, then an amount for each. The most preferred legal one is taken.

    Args:
        problem: The model, the target and what may change.
        num_envs: How many episodes run at once.
        **settings: As for `RecourseEnv`, and `max_episode_steps`.

    Example:
        >>> from recourse.envs.sb3 import RecourseVecEnv
        >>> len(RecourseVecEnv(problem, num_envs=8).reset())
        8
    """

    def __init__(self, problem: Problem, num_envs: int = 256, **settings: Any) -> None:
        self.env = RecourseVectorEnv(problem, num_envs, **settings)
        if self.env.autoreset_mode is not AutoresetMode.SAME_STEP:
            raise SettingError("stable-baselines3 restarts in the same step. Drop autoreset_mode.")
        actions = self.env.single_action_space
        if self.env.episodes.hybrid:
            actions = spaces.Box(-1.0, 1.0, (2 * self.env.episodes.n_choices,), np.float32)
        self._returns = np.zeros(num_envs)
        self._lengths = np.zeros(num_envs, int)
        super().__init__(num_envs, self.env.single_observation_space, actions)

    def reset(self) -> Any:
        observations, _ = self.env.reset(seed=self._seeds[0], options=self._options[0])
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = 0
        self._lengths[:] = 0
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions: Any = actions
        if self.env.episodes.hybrid:
            preferences, amounts = np.hsplit(self._checked_box(actions), 2)
            choice = np.where(self.env.episodes.mask, preferences, -np.inf).argmax(axis=1)
            self._actions = choice, amounts[np.arange(self.num_envs), choice]

    def _checked_box(self, actions: NDArray[Any]) -> NDArray[Any]:
        box = as_numbers(actions)
        shape = (self.num_envs, 2 * self.env.episodes.n_choices)
        if box.shape != shape:
            raise SettingError(
                f"Hybrid actions must have the shape {shape}, not {box.shape}: for each episode, "
                "a preference for each entry of the mask, and then an amount for each."
            )
        check_amounts(box, what="Each entry of a hybrid action")
        return box

    def step_wait(self) -> tuple[Observations, NDArray[np.float32], Bools, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, info = self.env.step(self._actions)
        ended = terminated | truncated
        self._returns += rewards
        self._lengths += 1
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for i in np.flatnonzero(ended).tolist():
            infos[i] = {
                "terminal_observation": info["final_obs"][i],
                "TimeLimit.truncated": truncated[i] and not terminated[i],
                "is_success": info["is_success"][i],
                "cost": info["final_info"]["cost"][i],
                "episode": {"r": self._returns[i], "l": self._lengths[i]},
            }
        self._returns[ended] = 0
        self._lengths[ended] = 0
        return observations, rewards.astype(np.float32), ended, infos

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        result = getattr(self.env, method_name)(*args, **kwargs)
        return result if indices is None else result[list(self._get_indices(indices))]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self.env, attr_name, value)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        self.env.close()
