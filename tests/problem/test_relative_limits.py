"""`max_change="10%"`: a limit that is a share of the applicant's own value."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LinearRegression
from starlette.testclient import TestClient

import recourse as rc
from helpers import quick_ppo
from recourse.app.service.api import make_app
from recourse.app.service.guard import Access
from recourse.lending.records import problem_fingerprint
from recourse.testing.toys import grid

DATA = grid(income=range(-100, 301, 10), need=[1, 10, 29, 30, 58, 59])
DATA["need"] += DATA["income"]
# The first three need exactly 29% more. The others need one unit more than they may add.
ROWS = pd.DataFrame({"income": [100, 200, -100] * 2 + [0]})
ROWS["need"] = [129, 258, -71, 130, 259, -70, 1]


@cache
def problem_with(max_change):
    model = LinearRegression().fit(DATA, DATA["income"] - DATA["need"])
    features = {"income": rc.Numeric(bounds=(-100, 300), max_change=max_change)}
    return rc.Problem(model, DATA, target=rc.Target(at_least=-0.5), features=features)


@pytest.mark.parametrize("method", [rc.Greedy, rc.MIP, rc.Prototype, rc.BayesOpt])
def test_each_applicant_may_go_as_far_as_their_own_share(method):
    plans = method().fit(problem_with("29%")).explain(ROWS)
    assert list(plans.counterfactuals["income"]) == [129, 258, -71]


def test_the_limit_is_described_and_named_as_an_obstacle():
    problem = problem_with("29%")
    assert "by at most 29% of the applicant's own value" in problem.describe()
    assert "the max_change of income" in rc.explain(problem, ROWS).summary["message"].iloc[3]


def test_the_evaluator_holds_others_to_it():
    answers = {"theirs": ROWS.assign(income=ROWS["need"])}
    report = rc.evaluate(problem_with("29%"), answers, ROWS, singles=0, metrics=[])
    assert list(report.rows["valid"]) == [True] * 3 + [False] * 4


def test_a_saved_agent_keeps_it(tmp_path):
    problem = problem_with("29%")
    quick_ppo().fit(problem).save(tmp_path / "agent")
    plans = rc.load(tmp_path / "agent", problem.model).explain(ROWS)
    assert list(plans.counterfactuals["income"]) == [129, 258, -71]
    with pytest.raises(rc.FileError, match="differs in its features"):
        rc.load(tmp_path / "agent", problem_with("30%"))


def test_a_problem_file_states_it_and_the_service_keeps_it(tmp_path):
    skops.io.dump(problem_with(None).model, tmp_path / "model.skops")
    DATA.to_csv(tmp_path / "train.csv", index=False)
    (tmp_path / "problem.toml").write_text("""
        model = "model.skops"
        data = "train.csv"
        rules = ["income <= max(old(income) + 40, 0)"]
        target.at_least = -0.5
        features.income = { max_change = "29%", bounds = [-100, 300] }
    """)
    desk = rc.Desk(rc.Greedy().fit(rc.read_problem(tmp_path / "problem.toml")), top=0)
    with TestClient(make_app(desk, Access()), "http://localhost") as client:
        answers = client.post("/explain/batch", json={"applicants": ROWS.to_dict("records")}).json()
    assert [bool(answer["plans"]) for answer in answers] == [True, False, True] + [False] * 4


def test_records_tell_limits_apart():
    limits = [None, 29, "29%", "30%", " 29.0 % "]
    hashes = [problem_fingerprint(problem_with(limit).spec) for limit in limits]
    assert len(set(hashes)) == 4
    assert hashes[2] == hashes[4]


@pytest.mark.parametrize("limit", ["10", "0%", "-5%", "ten%", "inf%", "%", np.nan, True])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(rc.ProblemError, match=r"'income'.*max_change.*such as \"10%\""):
        problem_with(limit)
