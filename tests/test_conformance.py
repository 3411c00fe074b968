"""Every method is listed here, and so runs every check of `recourse.testing`."""

import random
import re
from pathlib import Path
from unittest import SkipTest

import numpy as np
import pytest

import recourse as rc
from helpers import Nothing, quick_pdqn, quick_ppo
from recourse.testing import CHECKS, Subject, check_method


def from_the_docs():
    page = (Path(__file__).parent.parent / "docs/extending.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    return names["OneChange"]()


METHODS = {
    "greedy": rc.Greedy,
    "policy": lambda: rc.Policy(lambda seen, masks: seen[:, -masks.shape[1] :]),
    "hybrid": lambda: rc.Policy(lambda _, m: (m * 1.0, np.ones(m.shape)), actions="hybrid"),
    "ppo": quick_ppo,
    "pdqn": quick_pdqn,
    "auto": rc.Auto,
    "mip": rc.MIP,
    "treesearch": rc.TreeSearch,
    "prototype": rc.Prototype,
    "autoencoder": lambda: rc.Prototype(encoder="autoencoder"),
    "cgan": lambda: rc.CGAN(steps=3),
    "csvae": lambda: rc.CSVAE(steps=3),
    "bayesopt": rc.BayesOpt,
    "dace": lambda: rc.DACE(lof_weight=0, stretch=1.1, max_nodes=1),
    "example": from_the_docs,
}


@pytest.fixture(params=METHODS, scope="session")
def subject(request):
    return request.param, Subject(METHODS[request.param]())


@pytest.mark.parametrize("check", CHECKS)
def test_conformance(subject, check):
    name, subject = subject
    try:
        CHECKS[check](subject)
    except SkipTest as reason:
        refusal = str(reason)
    else:
        return
    assert name in ("mip", "treesearch", "dace"), refusal


def only(*names):
    return [name for name in CHECKS if not name.startswith(names)]


class Boastful(Nothing):
    def propose(self, query):
        return rc.Findings(super().propose(query), np.full(len(query), np.inf))


class Moody(rc.Greedy):
    def propose(self, query):
        random.random()
        plans = super().propose(query)
        return plans if len(query) > 1 else plans[:0]


class Mute(Nothing):
    def prepare(self, problem):
        raise rc.ProblemError("No.")


class Picky(Nothing):
    def prepare(self, problem):
        raise rc.ProblemError("No, because the search is greedy. Use Greedy.")


@pytest.mark.parametrize(
    ("method", "check", "words"),
    [
        (Boastful(), "no_bound_or_proof_is_false[logit]", "impossible"),
        (Moody(), "global_random_state", "states"),
        (Moody(), "a_row_gets_the_same_plan_alone_and_in_any_batch[logit]", "shape mismatch"),
        (rc.Greedy(tighten=False), "no_change_can_be_dropped_or_shortened[logit]", "accepted"),
        (Mute(), "a_single_stump", "must say 'Use"),
        (Picky(), "a_single_stump", "No check ran"),
    ],
)
def test_a_faulty_method_is_caught(method, check, words):
    with pytest.raises(AssertionError, match=words):
        check_method(method, skip=only(check))


def test_the_outcome_of_each_check_is_returned():
    outcomes = check_method(rc.TreeSearch(), skip=only("a_single_stump", "age_follows"))
    assert outcomes["a_single_stump"] == "passed"
    assert outcomes["age_follows_tenure"].startswith("refused")
    with pytest.raises(rc.SettingError, match="a_single_stump"):
        check_method(rc.Greedy(), skip="a_single_stomp")
