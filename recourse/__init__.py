"""Tell a person turned down by a model what to change to be accepted.

A `Problem` holds a model, what counts as accepted, and what a person may change. A method is
fitted to the problem, and its `explain` gives `Plans`.

Example:
    The examples in all other docstrings carry on from this one. Its model is a scorecard, so
    that every answer can be checked by hand. An applicant needs 50 points.

    >>> import numpy as np
    >>> import pandas as pd
    >>> import recourse as rc
    >>> model = rc.Scorecard([
    ...     {"feature": "income", "high": 40, "points": 0},
    ...     {"feature": "income", "low": 40, "high": 60, "points": 20},
    ...     {"feature": "income", "low": 60, "points": 40},
    ...     {"feature": "debt", "high": 10, "points": 30},
    ...     {"feature": "debt", "low": 10, "points": 0},
    ...     {"feature": "housing", "level": "rent", "points": 0},
    ...     {"feature": "housing", "level": "own", "points": 10},
    ... ])
    >>> data = pd.DataFrame(
    ...     [
    ...         (income, debt, housing)
    ...         for income in range(20, 80, 5)
    ...         for debt in range(0, 24, 2)
    ...         for housing in ["rent", "own"]
    ...     ],
    ...     columns=["income", "debt", "housing"],
    ... )
    >>> target = rc.Target(at_least=50)
    >>> features = {
    ...     "income": rc.Numeric(direction="up", step=1, scale=10),
    ...     "debt": rc.Numeric(direction="down", step=1, scale=10),
    ... }
    >>> problem = rc.Problem(model, data, target=target, features=features)

    Ann and Bob have 30 points each. Ann needs an income of 40, and Bob a debt under 10.

    >>> denied = pd.DataFrame(
    ...     {"income": [35, 45], "debt": [5, 12], "housing": ["rent", "own"]}, index=["Ann", "Bob"]
    ... )
    >>> agent = rc.PPO(steps=1_000, hidden=[16], progress=False).fit(problem)
    >>> plans = agent.explain(denied)
    >>> plans.steps[["feature", "before", "after"]].to_numpy().tolist()
    [['income', 35, 40], ['debt', 12, 9]]
"""

from importlib.metadata import version
from typing import Any

import gymnasium
import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so that
# `recourse --help` does not wait for scikit-learn and Numba.
_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return version("recourse-rl")
    return _public_name(name)


gymnasium.register(
    "recourse/Recourse-v0",
    entry_point="recourse.envs:RecourseEnv",
    vector_entry_point="recourse.envs:RecourseVectorEnv",
)
