"""These run on a GPU where there is one, and otherwise on a stand-in that is as strict."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch

import recourse as rc
from helpers import quick_pdqn, quick_ppo
from other_device import NAME, other_device
from recourse.testing.loans import denied_loans, loan_problem

LINKS = {
    "rules": ["if savings == 'some' then debt <= 99 * income"],
    "cost": "percentile",
    "effects": {"savings": {"age": 1}},
}


@pytest.fixture
def device():
    with nullcontext() if torch.cuda.is_available() else other_device() as work:
        yield ("cuda" if work is None else NAME), work


def assert_same_plans_there(method, rows, device, n_plans=1):
    method.device = "cpu"
    method._actions.network_tables = None  # as on a device, where a network is measured
    expected = method.explain(rows, n_plans)
    method.device, work = device
    done = 0 if work is None else work.total()
    found = method.explain(rows, n_plans)
    assert work is None or work.total() > done + 10
    pd.testing.assert_frame_equal(found.summary, expected.summary, rtol=1e-4)
    assert len(found.steps) == len(expected.steps) > 0


def test_the_stand_in_refuses_what_a_gpu_would():
    with other_device():
        away = torch.ones(2, device=NAME)
        assert (away + 1).cpu().tolist() == [2, 2]
        for mistake in (lambda: away + torch.ones(2), lambda: np.ones(2) * away, away.numpy):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()


@pytest.mark.parametrize(
    ("make", "family", "settings"),
    [
        (rc.Greedy, "mlp", LINKS),
        (quick_ppo, "mlp", {}),
    ],
)
@pytest.mark.long
def test_a_network_gives_the_same_plans_on_a_device(make, family, settings, request):
    method = make().fit(loan_problem(family, **settings))
    rows = denied_loans(method.problem.model, 20)
    assert_same_plans_there(method, rows, request.getfixturevalue("device"), n_plans=2)


@pytest.mark.parametrize(
    "make",
    [
        lambda device: quick_ppo(device=device, teacher=rc.Greedy()),
        lambda device: quick_pdqn(device=device, teacher=rc.Greedy(), curiosity=0.1),
        lambda device: rc.Prototype(device=device, encoder="autoencoder"),
        lambda device: rc.CGAN(device=device, steps=2),
        lambda device: rc.CSVAE(device=device, steps=2),
    ],
)
def test_networks_train_on_the_device(make, device, monkeypatch):
    monkeypatch.setattr("recourse.agents.ppo_training._IMITATION_BATCHES", 2)
    monkeypatch.setattr("recourse.density.autoencoder._UPDATES", 3)
    (name, work), problem = device, loan_problem("forest")
    method = make(name).fit(problem)
    assert work is None or work["backward"] > 0
    assert len(method.explain(denied_loans(problem.model, 10)).counterfactuals) == 10


@pytest.mark.parametrize("agent", [quick_ppo, quick_pdqn])
def test_agents_for_actions_train_on_the_device(agent, device):
    name, work = device
    base = loan_problem("logit")
    repay = rc.Action(
        sets={"debt": "debt - x"}, amount=rc.Numeric(bounds=(100, 9_000), step=100), chance=0.8
    )
    problem = rc.Problem(base.model, base.data, target=base.target, actions={"repay": repay})
    method = agent(device=name, steps=100).fit(problem)
    assert work is None or work["backward"] > 0
    assert "repay" in set(method.act(denied_loans(problem.model, 10))["action"])


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(rc.SettingError, match="device 'cuda:99' cannot be used"):
        rc.PPO(device="cuda:99")
