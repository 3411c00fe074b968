"""The MDP: one batched transition, with Gymnasium and stable-baselines3 faces."""

from . import rewards
from .gym import RecourseEnv, RecourseVectorEnv

__all__ = ["RecourseEnv", "RecourseVectorEnv", "rewards"]
