"""Methods show their settings, and work with scikit-learn's `clone`."""

import logging
from importlib.metadata import version

import numba
import pytest
from sklearn.base import clone

import recourse as rc
from helpers import Nothing
from recourse import kernels
from recourse.testing.loans import loan_problem

SHOWN = [
    "Greedy(beam=2)",
    "PPO(hidden=[8], seed=3)",
    "PDQN(curiosity=0.1)",
    "CGAN(fallback=False)",
    "CSVAE(steps=7)",
    "Auto(start=Greedy(beam=1))",
    "TreeSearch(max_nodes=9)",
    "MIP(time_limit=2)",
    "DACE(stretch=3)",
    "Prototype(k=9)",
    "BayesOpt(max_calls=40)",
    "Shapley()",
    "CounterfactualSHAP(k=7)",
]


@pytest.mark.parametrize("text", SHOWN)
def test_a_clone_shows_the_same_settings(text):
    method = eval(text, {name: getattr(rc, name) for name in rc.__all__})
    assert repr(clone(method)) == repr(method) == text


def test_a_clone_is_not_fitted_and_takes_other_settings():
    fitted = rc.Auto(start=rc.Greedy()).fit(loan_problem())
    other = clone(fitted).set_params(start__beam=2)
    assert (other.fitted, other.start.beam, fitted.start.beam) == (False, 2, 5)


def test_a_method_that_stores_its_settings_otherwise_still_prints():
    class Own(Nothing):
        def __init__(self, size, *more, depth=1):
            self._size = size
            self.depth = depth

    assert repr(Own(3, depth=2)) == "Own(depth=2)"


def test_thread_safety_is_declared_and_not_passed_on_to_another_propose():
    class Tuned(rc.Greedy):
        pass

    class Counting(rc.Greedy):
        def propose(self, query):
            self.calls = 1
            return super().propose(query)

    methods = [rc.Greedy(), Tuned(), Counting(), Nothing(), rc.Policy(max)]
    assert [method.thread_safe for method in methods] == [True, True, False, False, False]


def test_the_version_and_the_agents_base_are_public():
    assert rc.__version__ == version("recourse-rl")
    assert issubclass(rc.PPO, rc.Agent)


def test_compiling_is_announced_once(caplog):
    def ours():
        return 1

    ours.__module__ = "recourse.search"
    with (
        caplog.at_level(logging.WARNING),
        numba.core.event.install_listener("numba:compile", kernels._CompileNotice()),
    ):
        numba.njit(lambda: 2)()
        assert not caplog.records
        numba.njit(ours)()
        said = len(caplog.records)
        numba.njit(ours)()
    assert 0 < said == len(caplog.records)
