"""Open a saved agent."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..envs.rewards import Term
from ..errors import FileError, ModelError, ServiceError, SettingError
from ..files import FilePath
from ..models.copies.copy import Copy
from ..models.levels import level_lists
from ..problem import hidden
from ..problem.fingerprint import Fingerprint, synthetic_cases
from ..problem.problem import Problem
from ..problem.released import as_released, upgraded
from ..problem.spec import ProblemSpec
from . import storage
from .agent import Agent
from .cgan import CGAN
from .csvae import CSVAE
from .generative import Generative
from .pdqn import PDQN
from .ppo import PPO

_KINDS: dict[str, Any] = {kind.kind: kind for kind in (PPO, PDQN, CGAN, CSVAE)}
# An agent serves a problem that differs from its own in these alone.
_FREE_FIELDS = ("data_columns", "protected", "no_copy", "domains", "skips_unchecked_rules")
_FROM_THE_DATA = ("columns", "n_inputs", "profiles")


def load(
    path: FilePath, model: Any, *, reward: Term | None = None, device: str = "cpu"
) -> Agent | Generative:
    """Open a saved agent. A file that was trained for another model is refused.

    Args:
        path: A file that `save` wrote.
        model: The model that the agent was trained for, or its `Problem`. Only with the problem
            does the agent have training rows.
        reward: The reward that it was trained with, if that was one of your own. A file holds no
            code, so such an agent is refused without it.
        device: The torch device that the agent is to use.

    Returns:
        The fitted agent, or the fitted `CGAN` or `CSVAE`.

    Example:
        >>> agent.save("agent.rc")
        >>> rc.load("agent.rc", model).explain(denied).steps["after"].tolist()
        [40, 9]
    """
    unchanged = not isinstance(model, Problem)
    return open_agent(path, model, device=device, unchanged=unchanged, reward=reward)


def open_agent(
    path: FilePath, model: Any, *, device: str, unchanged: bool, reward: Term | None = None
) -> Agent | Generative:
    """Do as `load`. If the model is `unchanged` since its problem was built, reuse its copy."""
    stored, origin = storage.read(path)
    try:
        if isinstance(model, Problem):
            problem = model
            _check_same(path, origin, problem)
        else:
            problem = _restored(origin, model)
        same = _is_same_model(origin, problem, copy=problem.copy if unchanged else None)
    except ServiceError:  # which says nothing about the model behind it
        raise
    except ModelError:
        same = False
    if not same:
        raise FileError(
            f"{path} was trained for another model: this one scores its test rows differently. "
            "Pass the model that it was trained for, or its Problem, or train again (fine_tune is "
            "quick)."
        )
    names = hidden.inverse(hidden.placeholders(problem.spec))
    stored = replace(stored, weights=stored.weights.with_levels(names))
    return _untrained(path, stored, reward=reward, device=device).restore(stored, problem)


def fine_tune(
    path: FilePath,
    problem: Problem,
    *,
    steps: int | None = None,
    reward: Term | None = None,
    train_calls: int | None = None,
    device: str = "cpu",
) -> Agent:
    """Train a saved agent on for a new problem. The model that it was saved with is not needed.

    Args:
        path: A file that an agent's `save` wrote.
        problem: The new problem, as after the model was retrained.
        steps: How long to train. It is an eighth of the agent's `steps` by default.
        reward: As for `load`.
        train_calls: The most rows that a black box scores, if not as many as the agent's own.
        device: The torch device to train on.

    Returns:
        A fitted agent. The file stays as it is.

    Example:
        >>> agent.save("agent.rc")
        >>> stricter = rc.Problem(model, data, target=rc.Target(at_least=70), features=features)
        >>> rc.fine_tune("agent.rc", stricter).explain(denied).counterfactuals["income"].tolist()
        [60, 60]
    """
    stored, _ = storage.read(path)
    if train_calls is not None and stored.kind in (PPO.kind, PDQN.kind):
        stored.settings["train_calls"] = train_calls
    if not isinstance(agent := _untrained(path, stored, reward=reward, device=device), Agent):
        raise FileError(f"{path} holds a {stored.kind}, which cannot be fine-tuned. Fit a new one.")
    return agent.tuned(stored.weights, problem, None, steps)


def _restored(origin: storage.TrainedFor, model: Any) -> Problem:
    spec = origin.spec
    if origin.fingerprint is None:
        return Problem.restore(upgraded(spec), model, origin.probes)
    names = hidden.names_from(spec, level_lists(model))
    spec = hidden.without_placeholders(hidden.renamed(spec, names, hidden=False))
    nameless = hidden.nameless_cells(spec, origin.probes)
    probes = np.where(nameless, synthetic_cases(spec)[0], origin.probes)
    return Problem.restore(spec, model, probes)


def _is_same_model(origin: storage.TrainedFor, problem: Problem, *, copy: Copy | None) -> bool:
    if origin.fingerprint is None:
        return problem.gate.agrees(origin.scores)
    rows = synthetic_cases(origin.spec)
    found = Fingerprint.of(problem.gate, rows, copy=copy)
    nameless = hidden.nameless_cells(problem.spec, rows).any(axis=1)
    if nameless.any():  # the copy knows these levels by their names
        found = replace(found, structure=None)
    comparable = np.asarray(~nameless | nameless.all())
    return found.matches(origin.fingerprint, tolerance=problem.gate.tolerance, rows=comparable)


def _check_same(path: FilePath, origin: storage.TrainedFor, problem: Problem) -> None:
    saved = origin.spec
    given: ProblemSpec
    if origin.fingerprint is None:
        given = as_released(problem)
    else:
        given = hidden.renamed(problem.spec, hidden.placeholders(problem.spec), hidden=True)
    for name, value in vars(saved).items():
        if value != getattr(given, name) and name not in _FREE_FIELDS:
            part = "training data" if name in _FROM_THE_DATA else name
            raise FileError(
                f"{path} was trained for another problem, which differs in its {part}. "
                "Train an agent for this one."
            )


def _untrained(
    path: FilePath, stored: storage.Stored, *, reward: Term | None, device: str
) -> Agent | Generative:
    if stored.kind not in _KINDS:
        raise FileError(f"{path} holds a {stored.kind} agent, unknown here. Upgrade recourse.")
    kind = _KINDS[stored.kind]
    if reward is None and stored.needs_reward:
        raise FileError(
            f"{path} was trained with a reward of your own, and a saved file holds no code. Open "
            "it in Python with that reward: load(path, model, reward=...). To rank its plans by "
            "cost instead, pass reward=rewards.default()."
        )
    if reward is None:
        return kind(**stored.settings, device=device)
    if not issubclass(kind, Agent):
        raise SettingError(f"{path} holds a {stored.kind}, which takes no reward.")
    return kind(**stored.settings, reward=reward, device=device)
