"""Problems with actions in the problem file, the commands and the service."""

import io
from pathlib import Path

import pandas as pd
import pytest
from starlette.testclient import TestClient

import recourse as rc
from lender import applicants, lay_out, lay_out_actions, refusal, run
from recourse.app import demo
from recourse.app.problem_file import open_setup
from recourse.app.service.api import make_app
from recourse.app.service.guard import Access
from recourse.datasets import german_credit
from recourse.errors import ProblemError

NOTICE = '[notice]\nacknowledge_protected = ["sex"]\n'
RAISE = "ask for a raise"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out_actions(tmp_path, NOTICE)
    return tmp_path


def rewrite(old, new):
    path = Path("problem.toml")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def printed(line):
    return pd.read_csv(io.StringIO(run(line).stdout), dtype={"id": str}, index_col="id")


@pytest.mark.parametrize("times", ['"unlimited"', "inf"])
def test_a_problem_file_states_actions(folder, times):
    rewrite('"unlimited"', times)
    spec = rc.read_problem("problem.toml").spec
    save, repay, *_ = spec.actions
    assert (spec.features, spec.horizon, spec.failure_cost) == ((), 6, 12)
    assert (save.times, repay.times, repay.amount) == (None, 1, (500, 2000, 500))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("months = 1", "month = 1", r"actions\['save'\]: unknown key 'month'.*months"),
        ('"unlimited"', "0", r"actions\['save'\]: times .*\"unlimited\""),
        ("{ bounds = [500, 2000], step = 500 }", "500", r"actions\['repay'\]: amount takes"),
        ("chance = 0.4", "chance = 40", r"actions\['ask for a raise'\]: chance"),
        ('sets = { cash = "cash + 500" }', "", r"actions\['save'\] needs sets"),
        ("cash = 0", "cash = 0\nhorizon = 3", "horizon is a setting"),
    ],
)
def test_a_mistake_names_its_key(folder, old, new, message):
    rewrite(old, new)
    with pytest.raises(ProblemError, match=message):
        rc.read_problem("problem.toml")


def test_causes_bind_plans_and_their_records(folder):
    lay_out(folder, '[causes]\nlate = "debt / 1000"\nincome = ["age"]\n', family="logit")
    assert list(dict(rc.read_problem("problem.toml").spec.causes)) == ["late", "income"]
    run("explain problem.toml rows.csv --records r.jsonl --method greedy")
    assert "late then goes from" in Path("r.jsonl").read_text()
    run("verify problem.toml r.jsonl")
    rewrite("debt / 1000", "debt / 999")
    assert "other limits" in run("verify problem.toml r.jsonl", code=1).stdout


def test_explain_writes_letters_and_records_that_verify(folder):
    result = run("explain problem.toml rows.csv -o p.xlsx --notices n --records r.jsonl")
    assert "no column 'cash', so it is 0" in result.stderr
    assert pd.read_excel("p.xlsx")["chance"][3] == pytest.approx(0.4)
    assert "about 4 in 10" in Path("n/000004-00003.txt").read_text()
    assert "12 of 12" in run("verify problem.toml r.jsonl").stderr
    run("explain problem.toml rows.csv -o p.xlsx --method greedy")  # it replaces its own kind
    rewrite("chance = 0.4", "chance = 0.5")
    assert "chance at step" in run("verify problem.toml r.jsonl", code=1).stdout


def test_a_state_column_is_optional_and_so_is_each_cell(folder):
    rows = applicants().iloc[[10, 10, 10]].assign(Cash=["1,000.00", "", "plenty"])
    rows.to_csv("rows.csv", index=False)
    table = printed("explain problem.toml rows.csv")
    assert table["n_changes"].tolist()[:2] == [1, 2]
    assert "cash is 'plenty'" in table["message"].iloc[2]


def test_act_reads_what_was_tried_from_the_file_and_the_options(folder):
    rows = applicants().iloc[[3, 3, 3]].assign(**{"Taken: Ask for a raise": ["", "1", "-1"]})
    rows.to_csv("rows.csv", index=False)
    table = printed("act problem.toml rows.csv --original rows.csv")
    assert table["status"].tolist() == ["next_step", "stop", "invalid"]
    assert table["action"].iloc[0] == RAISE
    for _ in range(2):
        run(["act", "problem.toml", "rows.csv", "--taken", RAISE, "-o", "next.csv"])
    assert pd.read_csv("next.csv")["status"][0] == "stop"
    assert "Did you mean 'save'" in refusal("act problem.toml rows.csv --taken safe")
    rows.assign(**{"taken: safe": 1}).to_csv("rows.csv", index=False)
    assert "counts no action" in refusal("act problem.toml rows.csv")


@pytest.mark.parametrize("header", ["taken_ask_for_a_raise", "Taken : ask for a raise"])
def test_act_reads_a_count_under_another_spelling(folder, header):
    counts = {header: [0, 1], "taken: save": 0, "taken_on": "2026-01-01"}
    applicants().iloc[[3, 3]].assign(**counts).to_csv("rows.csv", index=False)
    assert printed("act problem.toml rows.csv")["status"].tolist() == ["next_step", "stop"]


def test_act_is_refused_without_actions(folder):
    lay_out(folder, family="logit")
    assert "has no actions" in refusal("act problem.toml rows.csv")


def test_the_service_plans_and_gives_the_next_step(folder):
    setup = open_setup(folder / "problem.toml", allow_pickle=False)
    app = make_app(setup.desk(rc.Auto().fit(setup.problem)), Access.at("127.0.0.1", [], None))
    applicant = applicants().drop(columns="id").iloc[1].to_dict()
    with TestClient(app, base_url="http://127.0.0.1") as client:

        def post(path, **body):
            return client.post(path, json={"applicant": applicant, **body}).json()

        (plan,) = post("/explain", n_plans=3, ranges=True)["plans"]
        shapes = client.get("/openapi.json").json()["components"]["schemas"]
        assert set(plan) == set(shapes["ActionPlan"]["properties"])
        assert set(plan["steps"][0]) == set(shapes["ActionStep"]["properties"])
        assert RAISE in [step["action"] for step in plan["steps"]]
        assert RAISE not in str(post("/explain", freeze=[RAISE])["plans"])

        misspelt = applicant | {"Cash": 2_000}
        for path in ("/act", "/explain"):
            assert "'Cash' looks like the state 'cash'" in post(path, applicant=misspelt)["detail"]
        batch = client.post("/explain/batch", json={"applicants": [misspelt, applicant]}).json()
        assert [answer["status"] for answer in batch] == ["invalid", "optimal"]

        applicant["cash"] = 2_000
        step = post("/act", taken={RAISE: 1, "save": 4}, id="x")
        assert (step["id"], step["status"], step["text"]) == (
            "x",
            "next_step",
            "Pay off <b>2,000</b>",
        )
        assert "taken.safe" in post("/act", taken={"safe": 1})["detail"]
        assert "original" in post("/act", original=applicant | {"debt": "x"})["detail"]
        assert post("/act", applicant=applicant | {"housing": "tent"})["status"] == "invalid"


def test_the_demo_shows_a_plan_with_a_setback():
    rows, outcome = german_credit()
    model = demo.fit_model(rows, outcome)
    denied = rows[model.predict_proba(rows)[:, 1] < demo.CUT_OFF]
    lines = demo.plan_over_time(demo.make_problem_over_time(model, rows), denied)
    assert any("If it does not" in line for line in lines)


def test_compare_follows_methods_through_their_outcomes(folder):
    for _ in range(2):  # the second run replaces the first one's report
        run("compare problem.toml rows.csv --rows 4 -o report.csv")
    table = pd.read_csv("report.csv", index_col="method")
    assert table.index.tolist() == ["greedy", "auto"]
    assert table.loc["auto", "expected_cost"] <= table.loc["greedy", "expected_cost"] + 1e-9
    assert "cannot plan actions" in refusal("compare problem.toml rows.csv --method mip")
    assert "changed rows" in refusal("compare problem.toml rows.csv --answers rows.csv")


def test_a_saved_agent_plans_actions(folder):
    run("fit problem.toml --steps 1")
    run("explain problem.toml rows.csv --agent agent.rc --records r.jsonl -o plans.csv")
    assert pd.read_csv("plans.csv")["status"].eq("found").any()
    assert "12 of 12" in run("verify problem.toml r.jsonl").stderr
