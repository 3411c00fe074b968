"""The command line on a black box, with budgets."""

import sys

import pandas as pd

import recourse as rc
from lender import lay_out, refusal, run

VENDOR = """
from recourse.testing.loans import loan_model

def score(rows):
    return loan_model("logit").predict_proba(rows)[:, 1]
"""


def test_fit_takes_budgets_and_explain_keeps_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "slow_vendor", raising=False)
    lay_out(tmp_path, "[reasons]\nmax_calls = 60\n")
    (tmp_path / "slow_vendor.py").write_text(VENDOR)
    path = tmp_path / "problem.toml"
    path.write_text(
        path.read_text().replace("model.skops", "slow_vendor:score").replace('"good"', "1")
    )

    assert "--agent" in refusal("explain problem.toml rows.csv")
    assert "at least 5" in refusal("fit problem.toml --max-calls 2")
    assert "for ppo and pdqn" in refusal("fit problem.toml --method cgan --train-calls 900")
    run("fit problem.toml --steps 1 --max-calls 12 --train-calls 900")
    run("explain problem.toml rows.csv --agent agent.rc -o plans.csv")
    found = pd.read_csv("plans.csv").query("status == 'found'")
    assert len(found) > 3
    assert found["reason_1"].notna().all()
    agent = rc.load("agent.rc", sys.modules["slow_vendor"].score)
    assert (agent.max_calls, agent.train_calls) == (12, 900)
