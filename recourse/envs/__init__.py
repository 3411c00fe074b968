"""The MDP: one batched transition, with Gymnasium and stable-baselines3 faces."""

from . import rewards
from .gym import RecourseEnv, RecourseVectorEnv
from .observation import Observer
from .over_time.observation import ActionObserver

__all__ = ["ActionObserver", "Observer", "RecourseEnv", "RecourseVectorEnv", "rewards"]
