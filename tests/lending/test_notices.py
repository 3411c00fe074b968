import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import recourse as rc
from recourse.testing.loans import CUT_OFF, denied_loans, loan_problem, loan_score, loans

ANYONE = rc.Letterhead(acknowledge_protected=["sex"])


def decide(problem, rows, n_plans=3, **settings):
    return rc.Desk(rc.Greedy().fit(problem), **settings).decide(rows, n_plans)


def card(*bins):
    lines = [{"feature": "income", "low": a, "high": b, "points": p} for a, b, p in bins]
    data = pd.DataFrame({"income": np.arange(0, 20_000, 100)})
    income = rc.Numeric("up", (0, 10_000), step=50)
    return rc.Problem(
        rc.Scorecard(lines), data, target=rc.Target(at_least=1), features={"income": income}
    )


@pytest.mark.parametrize(
    ("later", "goal"),
    [
        ([(7_300, None, 1)], "at least $7,300"),
        ([(7_300, 7_500, 1), (7_500, 8_000, 0), (8_000, None, 1)], "between $7,300 and $7,499"),
        ([(7_300, 7_310, 1), (7_310, 7_320, 0), (7_320, None, 1)], "between $7,300 and $7,309"),
        ([(7_300, 7_301, 1), (7_301, 7_320, 0), (7_320, None, 1)], "$7,300"),
        ([(7_300, 15_000, 1), (15_000, None, 0)], "between $7,300 and $14,999"),
    ],
)
def test_at_least_is_said_only_where_it_is_true(later, goal):
    wording = rc.Wording(labels={"income": "Income"}, units={"income": "$"})
    [notice] = decide(card((None, 7_300, 0), *later), {"income": 5_000}, wording=wording).notices()
    assert f"  - Increase Income from $5,000 to {goal}\n" in notice.text


def tried(step, size):
    """Spread values over a step's range, and far along an open one."""
    low, high = step.get("range", [step["after"]] * 2)
    if "range" not in step:
        return [low]
    far = [low + 1e7] if high is None else [high - 1e7] if low is None else []
    low, high = high - 60 * size if low is None else low, low + 600 * size if high is None else high
    return [*np.unique(np.round(np.linspace(low, high, 14), 0 if size >= 1 else 6)), *far]


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("forest", {}),
        ("forest", {"rules": ["debt >= 20 * income"]}),
        ("logit", {"rules": ["debt <= 1500 or debt >= 2500"]}),
        ("mlp", {}),
    ],
)
def test_any_mix_of_values_from_a_plans_ranges_is_approved(family, settings):
    problem = loan_problem(family, **settings)
    rows, sizes = denied_loans(problem.model, 25), {"income": 0.1, "debt": 50, "late": 1}
    mixes, joint = [], 0
    for row, entry in zip(
        rows.to_dict("records"), decide(problem, rows, top=0).entries(True), strict=True
    ):
        for plan in entry["plans"]:
            sides = {s["feature"]: tried(s, sizes.get(s["feature"])) for s in plan["steps"]}
            mixes += [
                row | dict(zip(sides, mix, strict=True))
                for mix in itertools.product(*sides.values())
            ]
            joint += sum("range" in step for step in plan["steps"]) > 1
    mixes = pd.DataFrame(mixes)
    assert joint > 0
    assert (loan_score(problem.model, mixes) >= CUT_OFF).all()
    for rule in problem.spec.rules:
        assert mixes.dropna().eval(rule.replace("debt >= 20", "debt + 1e-9 >= 20")).all()


def test_a_notice_never_says_that_approval_is_impossible():
    problem = loan_problem("forest", features={"late": rc.Numeric("up", (0, 6))})
    decisions = rc.Desk(rc.Auto().fit(problem)).decide(denied_loans(problem.model, 5))
    assert "impossible" in set(decisions.table["status"])
    notices = decisions.notices(ANYONE)
    assert len(notices) == 5
    for words in ("impossible", "No plan", "cannot", "never"):
        assert not any(words in notice.text + notice.html for notice in notices)
    with pytest.raises(rc.SettingError, match="'status' is undefined"):
        decisions.notices(rc.Letterhead(text_template="{{ status }}", acknowledge_protected="sex"))


def test_no_notice_is_written_until_a_scored_protected_column_is_acknowledged():
    rows, outcome = loans()
    rows = rows.assign(load=rows["debt"] / rows["age"])
    model = LogisticRegression().fit(rows[["late", "load"]], outcome)
    settings = {"target": rc.Target("good"), "features": ["late"], "protected": ["age", "sex"]}
    assert decide(rc.Problem(model, rows, **settings), rows[:9]).notices()
    indirect = decide(rc.Problem(model, rows, derived={"load": "debt / age"}, **settings), rows[:9])
    with pytest.raises(rc.SettingError, match=r"protected columns \['age'\]"):
        indirect.notices()
    assert indirect.notices(rc.Letterhead(acknowledge_protected=["age"]))


def test_users_text_stays_text_in_a_template_of_the_lenders():
    problem = loan_problem()
    rows = denied_loans(problem.model, 1).assign(name="<b>\nAl").set_axis(["<i>"])
    decisions, own = decide(problem, rows), "Dear {{ applicant.name }}"
    [notice] = decisions.notices(
        rc.Letterhead(text_template=own, html_template=own, acknowledge_protected="sex")
    )
    assert (notice.text, notice.html) == ("Dear <b> Al", "Dear &lt;b&gt;\nAl")
    assert "<i>" not in decisions.notices(ANYONE)[0].html
    for source, message in (("{% if %}", "line 1"), ("{{ id.__class__.__mro__ }}", "unsafe")):
        with pytest.raises(rc.SettingError, match=message):
            decisions.notices(rc.Letterhead(html_template=source, acknowledge_protected="sex"))


def test_a_notice_states_where_a_feature_ends_up_when_an_effect_moves_it_too():
    data = pd.DataFrame(
        np.random.default_rng(0).uniform(0, 9, (200, 2)).round(2), columns=["a", "b"]
    )
    amounts = {"a": rc.Numeric("up", (0, 20), 1, 2), "b": rc.Numeric("up", (0, 20), 1, 4)}
    problem = rc.Problem(
        lambda rows: rows["b"] - rows["a"] / 2,
        data, target=rc.Target(at_least=7), features=amounts, effects={"a": {"b": 1}},
    )  # fmt: skip
    decisions, both = decide(problem, data), 0
    for row, entry in zip(data.to_dict("records"), decisions.entries(True), strict=True):
        for plan in (plan for plan in entry["plans"] if len(plan["steps"]) == 2):
            after, both = {step["feature"]: step["after"] for step in plan["steps"]}, both + 1
            assert {step["feature"]: step["before"] for step in plan["steps"]} == row
            assert after["b"] - after["a"] / 2 >= 7
            assert not any("range" in step for step in plan["steps"])
    assert both
    assert rc.verify(problem, decisions.records())["ok"].all()
