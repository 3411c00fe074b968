"""The generative methods, and Bayesian optimisation."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import recourse as rc
from lender import lay_out, run
from recourse.agents.cgan import _umbrella
from recourse.agents.training_data import TrainingData
from recourse.testing.loans import denied_loans, loan_model, loan_problem, loans


@pytest.fixture(scope="module", params=[rc.CGAN, rc.CSVAE])
def trained(request):
    return request.param(steps=300, tighten=False, fallback=False).fit(loan_problem("mlp"))


@pytest.mark.long
def test_the_networks_alone_learn_to_answer(trained):
    problem, rows = trained.problem, denied_loans(trained.problem.model)
    untrained = type(trained)(steps=1, tighten=False, fallback=False).fit(problem)
    cost, before, best = (
        m.explain(rows).summary["cost"] for m in (trained, untrained, rc.Greedy().fit(problem))
    )
    assert cost.notna().mean() > 0.9
    assert cost.mean() < 2 * best.mean()
    both = cost.notna() & before.notna()  # an untrained network answers only the easy rows
    assert cost[both].mean() < 0.95 * before[both].mean()
    assert (trained.explain(rows, n_plans=2).steps["plan"] == 2).any()


def test_they_save_like_agents(trained, tmp_path):
    trained.save(path := tmp_path / "a.rc")
    rows = denied_loans(trained.problem.model)
    pd.testing.assert_frame_equal(
        rc.load(path, trained.problem.model).explain(rows).steps, trained.explain(rows).steps
    )
    with pytest.raises(rc.FileError, match="another model"):
        rc.load(path, loan_model("logit"))
    with pytest.raises(rc.FileError, match="cannot be fine-tuned"):
        rc.fine_tune(path, trained.problem)


def test_the_generator_learns_a_route_that_exists_only_through_an_effect():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 50, (500, 3)), columns=["a", "b", "c"])
    features = dict.fromkeys("ab", rc.Numeric(bounds=(0, 120)))
    problem = rc.Problem(
        lambda rows: rows["c"],
        data,
        target=rc.Target(at_least=40),
        features=features,
        effects={"a": {"c": 1}},
    )
    rows = data[data["c"] < 40][:50]
    after = (
        rc.CGAN(steps=300, tighten=False, fallback=False).fit(problem).explain(rows).counterfactuals
    )
    moved = (after - rows).abs().mean()
    assert len(after) == 50
    assert moved["a"] > 5 * moved["b"]


def test_rare_applicants_are_weighed_up():
    examples = TrainingData(loan_problem(), 0, 1, "cpu")
    chances, gap = _umbrella(examples), examples.gap[examples.denied]
    assert chances[gap > np.quantile(gap, 0.97)].mean() > 1.4 * np.median(chances)


@pytest.mark.parametrize("budget", [20, 100])
@pytest.mark.parametrize("target", [rc.Target(at_least=0.7), rc.Target(at_least=0.7, at_most=0.8)])
def test_bayesopt_keeps_to_its_budget_for_every_applicant(budget, target):
    calls, data = Counter(), loans()[0].assign(who=0)

    def paid(rows):
        calls.update(rows["who"])
        return loan_model("mlp").predict_proba(rows)[:, 1]

    settings = {"target": target, "features": ["income", "debt", "late", "savings", "housing"]}
    method = rc.BayesOpt(max_calls=budget).fit(problem := rc.Problem(paid, data, **settings))
    rows = denied_loans(loan_model("mlp"), 20).assign(who=range(1, 21))
    cost = method.explain(rows).summary["cost"]
    assert max(calls[who] for who in rows["who"]) <= budget
    if budget == 100:
        assert cost.notna().mean() >= (0.85 if target.two_sided else 1)
        assert cost.mean() < 1.15 * rc.Greedy().fit(problem).explain(rows).summary["cost"].mean()


@pytest.mark.long
def test_the_command_line_knows_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path, family="logit")
    run("fit problem.toml --method csvae --steps 2")
    for options in ("--agent agent.rc", "--method bayesopt", "--method dace"):
        assert ",found," in run(f"explain problem.toml rows.csv {options}").stdout
