import json

import numpy as np
import pandas as pd
import pytest
from careers import ANN, ANN_OPTIMUM, DENIED, career, points

import recourse as rc
from recourse.evaluation.over_time import runs


@pytest.fixture(scope="module")
def problem():
    return career()


def evaluate(problem, methods, rows=ANN, **settings):
    return rc.evaluate(problem, methods, rows, **{"singles": 0, "progress": False} | settings)


def ask_twice(rows, taken):
    return np.where(taken["ask"] < 2, "ask", None)


def always(action, amount=None):
    def policy(rows, taken):
        return pd.DataFrame({"action": action, "amount": amount}, rows.index)

    return policy


def test_the_figures_are_those_worked_out_by_hand(problem):
    report = evaluate(problem, {"asks": ask_twice, "auto": rc.Auto()}, singles=1)
    expected = {
        "chance": [0.75, 1],
        "chance_error": [0, 0],
        "expected_cost": [6.5, ANN_OPTIMUM],
        "worst_tenth": [22, 6],
        "spent": [1.5, ANN_OPTIMUM],
        "months": [3, 4.5],
        "violations": [0, 0],
        "gap": [6.5 / ANN_OPTIMUM - 1, 0],
        "gap_rows": [1, 1],
    }
    for name, figures in expected.items():
        np.testing.assert_allclose(report.table[name], figures, atol=1e-8, err_msg=name)
    assert (report.table[["decision_ms", "single_ms"]] > 0).all(axis=None)
    assert report.table.loc["auto", "model_rows"] > 1
    assert report.pairwise.loc[("asks", "auto"), "cost_ratio"] == pytest.approx(6.5 / ANN_OPTIMUM)
    assert report.rows.loc["Ann", "optimum"].tolist() == pytest.approx([ANN_OPTIMUM] * 2)


@pytest.mark.parametrize(
    ("policy", "kind", "spent"),
    [
        (always("win the lottery"), "unknown action", 0),
        (always("repay"), "bad amount", 0),
        (always("repay", 0.75), "bad amount", 0),
        (always("repay", 2.5), "bad amount", 0),
        (always("repay", "all"), "bad amount", 0),
        (always("repay", np.inf), "bad amount", 0),
        (always("home", "castle"), "bad amount", 0),
        (always("repay", 2), "not allowed", 0),  # the cash is 1.5
        (always("repay", 1 + 1e-8), "not allowed", 0.5),  # the second time
    ],
)
def test_an_illegal_choice_is_counted_and_gives_up(policy, kind, spent):
    mixed = career(features={"home": rc.Categorical()})
    report = evaluate(mixed, {"mine": policy}, ANN.assign(income=50, debt=2), metrics=[])
    line = report.table.loc["mine"]
    assert (line["chance"], line["violations"], line["expected_cost"]) == (0, 1, 20 + spent)
    assert report.violations.loc["mine", kind] == report.violations.sum(axis=None) == 1
    assert report.rows["violation"].item() == kind
    assert kind in str(report)


def test_a_method_is_judged_alike_through_its_act_and_under_weights():
    mixed = career(features={"home": rc.Categorical(), "debt": rc.Numeric(step=1)})
    greedy = rc.Greedy().fit(mixed)

    def shuffled(rows, taken, original, weights):
        assert (original["cash"] == 1.5).all()
        return greedy.act(rows, taken, weights=weights).iloc[::-1]

    weights = {"ask": pd.Series(np.arange(1.0, len(DENIED) + 1), DENIED.index)}
    report = evaluate(mixed, {"ours": greedy, "outside": shuffled}, DENIED, weights=weights)
    costs = greedy.explain(DENIED, weights=weights).summary["expected_cost"]
    np.testing.assert_allclose(report.rows["expected_cost"], np.tile(costs, 2))
    assert not report.violations.any(axis=None)
    assert (report.rows["expected_cost"] >= report.rows["optimum"] - 1e-8).all()


def test_a_method_of_another_model_plans_by_its_own(problem):
    lenient = rc.Greedy().fit(career(lambda rows: points(rows) + 5))
    assert evaluate(problem, {"old": lenient}).table.loc["old", "chance"] == 0


def test_a_policy_is_also_shown_alone(problem):
    def course(observations, masks):
        return np.ones(len(masks), int)

    methods = {"mine": rc.Policy(course), "bare": rc.Policy(course, beam=1, tighten=False)}
    costs = evaluate(problem, methods).table["expected_cost"].to_dict()
    assert costs == {"mine": ANN_OPTIMUM, "mine alone": 4, "bare": 4}


def test_an_object_is_fitted_with_each_seed_and_left_as_it_was(problem):
    class Mine:
        def fit(self, problem, seed):
            self.choice = ["course", None][seed]

        def act(self, rows, taken):
            return [self.choice] * len(rows)

    mine = Mine()
    report = evaluate(problem, {"mine": mine}, seeds=2)
    assert report.rows["expected_cost"].tolist() == [4, 20]
    assert report.intervals.loc["mine", "expected_cost"].tolist() == [4, 20]
    assert not hasattr(mine, "choice")


def test_the_gap_is_only_of_the_rows_that_are_proved(problem):
    rows = pd.concat([ANN, ANN.assign(income=35, debt=3)])
    report = evaluate(problem, {"asks": ask_twice}, rows, max_states=20)
    assert report.table.loc["asks", "gap"] == pytest.approx(6.5 / ANN_OPTIMUM - 1)
    assert "proved for 1 of the 2 rows tried, with a budget of 20 states" in str(report)
    helped = evaluate(problem, {"auto": rc.Auto()}, rows, max_states=1)
    assert helped.table.loc["auto", ["gap", "gap_rows"]].tolist() == pytest.approx([0, 2], abs=1e-8)
    assert "Raise max_states" in str(evaluate(problem, {"asks": ask_twice}, rows, max_states=1))


def test_a_sampled_chance_has_its_error(monkeypatch):
    monkeypatch.setattr(runs, "MOST_STATES", 4)
    tries = {
        f"try {k}": rc.Action(sets={"income": f"income + {1 + 2**k / 1024}"}, chance=0.5)
        for k in range(9)
    }

    def in_order(rows, taken):
        return [f"try {count}" for count in taken.sum(axis=1)]

    report = evaluate(career(actions=tries, horizon=9), {"mine": in_order}, metrics=[])
    line = report.table.loc["mine"]
    assert 0 < abs(line["chance"] - 0.5) < 3 * line["chance_error"]
    assert "Its error" in str(report)


def test_failures_are_reported_and_every_export_works(problem, tmp_path):
    methods = {"<b>": ask_twice, "short": lambda rows, taken: ["ask"], "mip": rc.MIP()}
    report = evaluate(problem, methods, DENIED)
    assert report.table["status"].tolist() == ["ok", "crashed", "crashed"]
    assert report.table["chance"].tolist()[1:] == [0, 0]
    assert "an action for each" in report.table.loc["short", "message"]
    page = report.to_html()
    assert "&lt;b&gt;" in page
    assert "Worst tenth" in page
    assert 'alt="Plots of each policy' in page
    assert "Worst tenth" in report.to_markdown()
    assert "Worst tenth" in report.to_latex()
    assert len(json.loads(report.to_json())["rows"]) == 3 * len(DENIED)
    report.to_csv(tmp_path / "report.csv")
    low, high = pd.read_csv(tmp_path / "report.csv").loc[0, ["chance_low", "chance_high"]]
    assert low < report.table["chance"].iloc[0] < high


@pytest.mark.parametrize(
    "settings",
    [{"n_plans": 2}, {"tighten": True}, {"metrics": ["noise"]}, {"retrained": points}],
    ids=lambda settings: next(iter(settings)),
)
def test_a_setting_for_changed_rows_is_refused(problem, settings):
    with pytest.raises(rc.SettingError, match=next(iter(settings))):
        evaluate(problem, {"asks": ask_twice}, **settings)


def test_a_table_of_answers_is_refused(problem):
    with pytest.raises(rc.SettingError, match="table of answers"):
        evaluate(problem, {"table": ANN.assign(act=1)})
