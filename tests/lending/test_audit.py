import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from scipy import stats

import recourse as rc
from recourse.lending.audit.groups import holm, permutation_test
from recourse.lending.audit.validation import stability
from recourse.testing.loans import loan_model, loan_problem, loan_score, loans


def planted():
    """Group b must earn 20 more, and no one may gain more than 30."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"income": rng.integers(0, 100, 400), "group": rng.choice(["a", "b"], 400, p=[0.6, 0.4])}
    )
    rows["region"] = rng.choice(["north", "south", "<i>isle"], 400, p=[0.5, 0.47, 0.03])
    lines = [{"feature": "income", "low": v, "high": v + 1, "points": v} for v in range(100)]
    lines += [{"feature": "group", "level": g, "points": p} for g, p in (("a", 20), ("b", 0))]
    income = rc.Numeric("up", (0, 99), max_change=30, scale=10)
    settings = {
        "target": rc.Target(at_least=70),
        "protected": ["group", "region"],
        "change_cost": 0,
    }
    return rc.Problem(rc.Scorecard(lines), rows, features={"income": income}, **settings), rows


def test_a_planted_gap_is_measured_and_an_absent_one_is_not_claimed():
    problem, rows = planted()
    audit = rc.audit(problem, rows, method=rc.Greedy(), proofs=20)
    lack = 70 - rows["income"] - 20 * (rows["group"] == "a")
    for group, own in lack.groupby(rows["group"]):
        line, denied = audit.groups.loc["group", group], own[own > 0]
        expected = [
            (own <= 0).mean(),
            (denied <= 30).mean(),
            (denied > 30).mean(),
            denied[denied <= 30].mean() / 10,
        ]
        assert line[
            ["approval_rate", "with_recourse", "proved_without", "cost"]
        ].tolist() == pytest.approx(expected)
        assert line["approval_rate_low"] < line["approval_rate"] < line["approval_rate_high"]
    gap = audit.gaps.loc["group", "b", "approval_rate"]
    assert gap["low"] < -0.2 < gap["high"] < 0
    assert gap["p_value"] < 0.01 < audit.gaps.loc["region", "south", "approval_rate"]["p_value"]
    assert audit.groups.index[audit.groups["small"]].tolist() == [("region", "<i>isle")]
    assert audit.influence[["moves_score", "largest_shift"]].to_numpy().tolist() == [
        [True, 20],
        [False, 0],
    ]
    assert (
        audit.influence.loc["group", "decisions_flipped"] == rows["income"].between(50, 69).mean()
    )
    assert audit.statuses["not_found"] == (lack > 30).sum()
    assert (audit.fidelity["disagreements"], audit.optimality["gap"], audit.drift["psi"].max()) == (
        0,
        0,
        0,
    )
    page = audit.to_html()
    assert "&lt;i&gt;isle (small)" in page
    assert "<i>" not in page
    assert "http" not in page
    assert json.loads(audit.to_json())["statuses"]["not_found"] == (lack > 30).sum()


@pytest.mark.parametrize("target", [rc.Target("good", at_least=0.7), rc.Target("bad", at_most=0.3)])
def test_fairness_survival_and_drift_agree_with_direct_counts(target):
    problem, (rows, outcome) = loan_problem(target=target), loans(200, seed=4)
    rows["debt"] //= 2
    second, method = loan_model("forest"), rc.Greedy().fit(problem)
    audit = rc.audit(problem, rows, method=method, outcomes=outcome, second_model=second, proofs=0)
    pair, by = (
        (outcome == "good", loan_score(problem.model, rows) >= 0.7),
        {"sensitive_features": rows["sex"]},
    )
    parity = audit.parity.loc["sex"]
    assert parity["demographic_parity_difference"] == pytest.approx(
        demographic_parity_difference(*pair, **by)
    )
    assert parity["equalized_odds_difference"] == pytest.approx(
        equalized_odds_difference(*pair, **by)
    )
    survive = loan_score(second, method.explain(rows).counterfactuals) >= 0.7
    assert audit.groups["survival"].iloc[0] == pytest.approx(survive.mean())
    assert audit.drift.drop(index="(score)").query("psi > 0.25").index.tolist() == ["debt"]


def test_the_permutation_test_agrees_with_scipy():
    rng = np.random.default_rng(0)
    first, second = rng.normal(0.2, 1, 150), rng.normal(0, 1, 250)
    theirs = stats.permutation_test(
        (first, second),
        lambda a, b, axis: abs(a.mean(axis) - b.mean(axis)),
        alternative="greater",
        random_state=0,
    )
    assert permutation_test(first, second, rng) == pytest.approx(theirs.pvalue, abs=0.02)
    exact = stats.fisher_exact([[7, 3], [2, 8]]).pvalue
    assert permutation_test(*(1.0 * (np.arange(10) < k) for k in (7, 2)), rng) == pytest.approx(
        exact, abs=0.01
    )
    assert holm(pd.Series([0.04, 0.01, 0.03])).tolist() == pytest.approx([0.06, 0.03, 0.06])


def test_the_stability_index_has_its_textbook_value():
    old, new = np.repeat([0.0, 1.0], [50, 50]), np.repeat([0.0, 1.0], [80, 20])
    assert stability(old, new, (), True) == pytest.approx(0.3 * np.log(1.6) - 0.3 * np.log(0.4))


@pytest.mark.parametrize("kept", ["approved", "five"])
def test_an_audit_with_little_to_compare_still_renders(kept):
    problem, rows = planted()
    audit = rc.audit(problem, rows[rows["income"] > 80] if kept == "approved" else rows[:5])
    assert "No gap between groups" in audit.to_html()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "grop"}, "Did you mean 'group'"),
        ({"by": {"id": [f"n{i}" for i in range(400)]}}, "past the limit of 50"),
        ({"outcomes": [0, 1] * 200}, "the good option"),
        ({"outcomes": [0, 1]}, "2 values for 400 rows"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(rc.SettingError, match=message):
        rc.audit(*planted(), **settings)
