"""The Gymnasium environments."""

from dataclasses import replace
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
from .episodes import BaseEpisodes, Episodes, Result
from .observation import LIMIT
from .over_time.episodes import ActionEpisodes

Info = dict[str, Any]
Observations = NDArray[np.float32]


def _episodes(problem: Problem, count: int, **settings: Any) -> Any:
    """Make the episodes for a kind of problem. They refuse anything that is no problem."""
    over_time = isinstance(problem, Problem) and problem.over_time
    return (ActionEpisodes if over_time else Episodes)(problem, count, **settings)


def _autoreset_mode(given: Any) -> AutoresetMode:
    for mode in (AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP):
        if given in (mode, mode.value):
            return mode
    raise SettingError(
        f"autoreset_mode must be AutoresetMode.SAME_STEP or NEXT_STEP, not {given!r}. "
        'To reset by hand, use vectorization_mode="sync".'
    )


def _spaces(episodes: BaseEpisodes) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    observations = spaces.Box(-LIMIT, LIMIT, (episodes.observer.size,), np.float32)
    if not episodes.hybrid:
        return observations, spaces.Discrete(episodes.n_choices)
    amount = spaces.Box(-1.0, 1.0, (), np.float32)
    return observations, spaces.Tuple((spaces.Discrete(episodes.n_choices), amount))


def _step(episodes: BaseEpisodes, action: Any) -> Result:
    if not episodes.hybrid:
        return episodes.step(action)
    parts = list(action) if np.iterable(action) else [action]
    if len(parts) != 2:
        raise SettingError("A hybrid action is a pair: the number of a choice, and an amount.")
    return episodes.step(*parts)


def _info(episodes: BaseEpisodes, result: Result | None = None) -> Info:
    # int8 is what Gymnasium's `sample(mask=...)` takes.
    info = {"action_mask": episodes.mask.astype(np.int8), "cost": episodes.cost.copy()}
    return info | ({"is_success": result.succeeded, "illegal": result.illegal} if result else {})


class RecourseEnv(gymnasium.Env[Observations, Any]):
    """The Gymnasium environment. An episode is one applicant.

    A step changes one feature or, on a problem with actions, tries one of them. There the last
    choice gives up, and the default return is minus the cost, with that of failure.

    Args:
        problem: The model, the target and what may change.
        render_mode: Always None, since nothing is drawn.
        **settings: Any of the following.
            actions: "discrete", or "hybrid" for a feature or action and an amount from -1 to 1.
            reward: A sum of terms from `recourse.rewards`.
            freeze_rate: In half of the drawn episodes, each feature or action is frozen with this
                chance.
            illegal_penalty: Taken from the reward for an illegal action, which changes nothing.
            observer: A subclass of `Observer`, or with actions of `ActionObserver`, to change what
                an agent sees.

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
        self.episodes = _episodes(problem, 1, **settings)
        self.observation_space, self.action_space = _spaces(self.episodes)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observations, Info]:
        """Start an episode.

        Args:
            seed: The seed by which applicants, and the outcomes of their actions, are drawn.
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
        """Change one feature, or try one action.

        Args:
            action: An action's number or, with hybrid actions, such a number and an amount.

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
        return np.array(self.episodes.mask[0])


def _first(info: Info) -> Info:
    return {key: value[0] if value.ndim > 1 else value[0].item() for key, value in info.items()}


class RecourseVectorEnv(VectorEnv[Observations, Any, NDArray[Any]]):
    """Many episodes as one array. One that ends starts again by itself.

    Args:
        problem: The model, the target and what may change.
        num_envs: How many episodes run at once.
        autoreset_mode: With `SAME_STEP`, an episode restarts within the step that ends it. With
            `NEXT_STEP`, which `NormalizeObservation` needs, the next step does only that.
        max_episode_steps: After so many steps, an episode is truncated.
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

    def __init__(
        self,
        problem: Problem,
        num_envs: int = 1,
        render_mode: None = None,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        self.num_envs = require_count("num_envs", num_envs)
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        if max_episode_steps is not None:
            max_episode_steps = require_count("max_episode_steps", max_episode_steps)
        self.max_episode_steps = max_episode_steps
        self.episodes = _episodes(problem, self.num_envs, **settings)
        self.single_observation_space, self.single_action_space = _spaces(self.episodes)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observations, Info]:
        super().reset(seed=seed)
        self.episodes.reset(self.np_random, options)
        self._ended = np.zeros(self.num_envs, bool)
        return self.episodes.observe(), self._flagged(_info(self.episodes))

    def step(self, actions: Any) -> tuple[Observations, Floats, Bools, Bools, Info]:
        episodes = self.episodes
        result = _step(episodes, actions)
        if self.max_episode_steps is not None:
            is_late = episodes.steps >= self.max_episode_steps
            result = replace(result, truncated=result.truncated | is_late)
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            result = self._restart_earlier(result)
            info = self._flagged(_info(episodes, result))
        else:
            info = self._restart_now(result)
        return episodes.observe(), result.reward, result.terminated, result.truncated, info

    def _restart_earlier(self, result: Result) -> Result:
        """Restart the episodes that the step before ended, and void what this one gave them."""
        if self._ended.any():
            self.episodes.restart(self._ended)
            running = ~self._ended
            result = Result(
                reward=np.where(running, result.reward, 0.0),
                terminated=result.terminated & running,
                truncated=result.truncated & running,
                succeeded=result.succeeded & running,
                illegal=result.illegal & running,
            )
        self._ended = result.terminated | result.truncated
        return result

    def _restart_now(self, result: Result) -> Info:
        """Restart the episodes that this step has ended. The info holds how they ended."""
        episodes = self.episodes
        ended = result.terminated | result.truncated
        info = self._flagged(_info(episodes, result))
        if not ended.any():
            return info
        final = np.full(self.num_envs, None)
        final[ended] = np.fromiter(episodes.observe(ended), object)
        episodes.restart(ended)
        last = {"final_obs": final, "_final_obs": ended, "final_info": info, "_final_info": ended}
        return info | self._flagged(_info(episodes)) | last

    def action_masks(self) -> Bools:
        return np.array(self.episodes.mask)

    def _flagged(self, info: Info) -> Info:
        """Say, as Gymnasium's wrappers expect, that every episode has every key."""
        return info | {f"_{key}": np.ones(self.num_envs, bool) for key in info}
