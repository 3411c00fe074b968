"""The conformance suite. Every method is listed here, and so runs every test in this folder."""

import numpy as np
import pytest

import recourse as rc
from helpers import quick_ppo


def by_merit(observations, masks):
    return observations[:, -masks.shape[1] :]


METHODS = {"greedy": rc.Greedy, "policy": lambda: rc.Policy(by_merit), "ppo": quick_ppo}
METHODS["hybrid"] = lambda: rc.Policy(
    lambda observations, masks: (masks * 1.0, np.ones(masks.shape)), actions="hybrid"
)


@pytest.fixture(params=METHODS, scope="session")
def fit(request):
    """Fit a new instance of the method to a problem."""
    return lambda problem: METHODS[request.param]().fit(problem)
