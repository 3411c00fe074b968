"""The conformance suite. Every method is listed here, and so runs every test in this folder."""

import re

import numpy as np
import pytest

import recourse as rc
from helpers import quick_ppo


def by_merit(observations, masks):
    return observations[:, -masks.shape[1] :]


METHODS = {
    "greedy": rc.Greedy,
    "policy": lambda: rc.Policy(by_merit),
    "hybrid": lambda: rc.Policy(lambda _, m: (m * 1.0, np.ones(m.shape)), actions="hybrid"),
    "ppo": quick_ppo,
    "auto": rc.Auto,
    "mip": rc.MIP,
    "treesearch": rc.TreeSearch,
    "prototype": rc.Prototype,
    "autoencoder": lambda: rc.Prototype(encoder="autoencoder"),
}


@pytest.fixture(params=METHODS, scope="session")
def fit(request):
    """Fit a new instance of the method. An exact solver may refuse, and name one that can."""

    def fitted(problem):
        try:
            return METHODS[request.param]().fit(problem)
        except rc.ProblemError as refusal:
            if request.param not in ("mip", "treesearch"):
                raise
            return getattr(rc, re.search(r"[Uu]se (\w+)", str(refusal))[1])().fit(problem)

    return fitted
