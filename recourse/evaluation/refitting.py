"""Make a method ready for a run, with the run's seed, and leave the user's own object alone."""

import copy
import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any

from ..plans.fitting import Fittable
from ..plans.proofs import same_problem
from ..problem.problem import Problem


def fitted(method: Any, seed: int | None, problem: Problem) -> tuple[Any, float]:
    """Return the method ready for use, and the seconds of fitting that it had before now.

    A method of ours that is fitted keeps its own problem. Any other is fitted to `problem`.
    """
    if not (hasattr(method, "fit") and hasattr(method, "explain")):
        return method, 0.0
    if isinstance(method, Fittable) and method.fitted:
        return _refitted(method, seed, problem)
    method, earlier = _seeded(method, seed, problem)
    method.fit(problem, **accepted(method.fit, seed=seed))
    return method, earlier


def lacks_rows(method: Any, problem: Problem) -> bool:
    """Say whether a method, or one of its helpers, has no training rows to be fitted to again."""
    if isinstance(method, Fittable) and method.fitted and _to_refit_on(method, problem) is None:
        return True
    return any(lacks_rows(helper, problem) for helper in _helpers(method).values())


def accepted(function: Callable[..., Any], **settings: Any) -> dict[str, Any]:
    """Keep the settings that a function has parameters for."""
    names = _parameters(function)
    return {name: value for name, value in settings.items() if name in names and value is not None}


def _refitted(method: Fittable, seed: int | None, problem: Problem) -> tuple[Fittable, float]:
    own = None if seed is None else _to_refit_on(method, problem)
    if own is None:
        return method, _seconds_so_far(method)
    method, earlier = _seeded(method, seed, problem)
    method.fit(own, **accepted(method.fit, seed=seed))
    return method, earlier


def _to_refit_on(method: Fittable, problem: Problem) -> Problem | None:
    """A loaded agent's problem holds no rows, so the evaluator's stands in if it is the same."""
    own = method.problem
    if own.data is not None:
        return own
    same = same_problem(problem, own.spec, own.gate.on_probes.score, own.copy_hash)
    return problem if same and problem.data is not None else None


def _seeded(method: Any, seed: int | None, problem: Problem) -> tuple[Any, float]:
    """Copy a method and its helpers, and give each the seed. Fitted helpers are fitted again."""
    method = copy.copy(method)
    if seed is not None and hasattr(method, "seed"):
        method.seed = seed
    earlier = 0.0
    for name, given in _helpers(method).items():
        helper, seconds = (_refitted if given.fitted else _seeded)(given, seed, problem)
        setattr(method, name, helper)
        earlier += seconds
    return method, earlier


def _seconds_so_far(method: Fittable) -> float:
    """A helper that came fitted took time that the method's own `fit_seconds` does not hold."""
    own = method.fit_seconds if method.fitted else 0.0
    return own + sum(_seconds_so_far(helper) for helper in _helpers(method).values())


def _helpers(method: Any) -> dict[str, Fittable]:
    """Find the methods among a method's settings, such as `start`, `teacher` and `guide`."""
    names = {
        name for kind in type(method).__mro__ for name in _parameters(vars(kind).get("__init__"))
    }
    held = getattr(method, "__dict__", {})
    return {
        name: value for name, value in held.items() if name in names and isinstance(value, Fittable)
    }


def _parameters(function: Any) -> set[str]:
    try:
        return set(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)
    except TypeError, ValueError:  # not a function, or compiled code with no signature
        return set()
