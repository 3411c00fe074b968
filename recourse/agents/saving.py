"""Open a saved agent."""

from __future__ import annotations

from typing import Any

from ..errors import FileError, ModelError
from ..files import FilePath
from ..problem.definition import Definition
from ..problem.problem import Problem
from . import storage
from .agent import Agent
from .cgan import CGAN
from .csvae import CSVAE
from .generative import Generative
from .pdqn import PDQN
from .ppo import PPO

_KINDS: dict[str, Any] = {kind.kind: kind for kind in (PPO, PDQN, CGAN, CSVAE)}


def load(path: FilePath, model: Any, *, device: str = "cpu") -> Agent | Generative:
    """Open a file from `save`, given the model that the agent was trained for, or its problem."""
    stored, origin = storage.read(path)
    try:
        if isinstance(problem := model, Problem):
            _check_same(path, origin.definition, problem.definition)
        else:
            problem = Problem.restore(origin.definition, model, origin.probes)
        same = problem.judge.agrees(origin.scores)
    except ModelError:
        same = False
    if not same:
        raise FileError(
            f"{path} was trained for another model: this one scores its test rows differently. "
            "Pass the model that it was trained for, or train again (fine_tune is quick)."
        )
    return _untrained(path, stored, device).restore(stored, problem)


def fine_tune(
    path: FilePath, problem: Problem, *, steps: int | None = None, device: str = "cpu"
) -> Agent:
    """Train a saved agent on for `problem`, whose model may be another than it was saved with."""
    stored, _ = storage.read(path)
    if not isinstance(agent := _untrained(path, stored, device), Agent):
        raise FileError(f"{path} holds a {stored.kind}, which cannot be fine-tuned. Fit a new one.")
    return agent.tuned(stored.weights, problem, None, steps)


def _check_same(path: FilePath, saved: Definition, given: Definition) -> None:
    for name, value in vars(saved).items():
        if value != getattr(given, name) and name not in ("data_columns", "protected", "no_copy"):
            part = "training data" if name in ("columns", "n_inputs", "profiles") else name
            raise FileError(
                f"{path} was trained for another problem, which differs in its {part}. "
                "Train an agent for this one."
            )


def _untrained(path: FilePath, stored: storage.Stored, device: str) -> Agent | Generative:
    if stored.kind not in _KINDS:
        raise FileError(f"{path} holds a {stored.kind} agent, unknown here. Upgrade recourse.")
    method: Agent | Generative = _KINDS[stored.kind](**stored.settings, device=device)
    return method
