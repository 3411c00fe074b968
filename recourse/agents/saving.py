"""Open a saved agent."""

from __future__ import annotations

from typing import Any

from ..errors import FileError
from ..files import FilePath
from . import storage
from .ppo import PPO


def load(path: FilePath, model: Any) -> PPO:
    """Open a file from `save`, given the model that the agent was trained for."""
    stored = storage.read(path, model)
    if stored.kind != "ppo":
        raise FileError(f"{path} holds a {stored.kind} agent, unknown here. Upgrade recourse.")
    return PPO.restore(stored)
