"""Letters, records and audits of plans with actions."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import recourse as rc
from recourse.errors import ProblemError, SettingError
from recourse.lending.action_wording import odds
from recourse.lending.records import digest

DATA = pd.DataFrame(
    [(i, d, h) for i in range(30, 70, 2) for d in range(12) for h in ("own", "rent")],
    columns=["income", "debt", "housing"],
)
ROWS = pd.DataFrame({"income": [50, 68, 30], "debt": [5, 0, 11], "housing": "rent"}, list("abc"))
ACTIONS = {
    "raise": rc.Action(
        sets={"income": "income + 5"}, chance=0.4, cost=0.2, months=2, text="Ask <for> a raise"
    ),
    "save": rc.Action(sets={"cash": "cash + 2"}, cost=0.5, months=1, times=None),
    "repay": rc.Action(
        sets={"debt": "debt - x", "cash": "cash - x"},
        amount=rc.Numeric(bounds=(1, 10), step=1),
        requires="x <= cash",
        cost="x / 10",
        text="Pay off {x}",
    ),
}


def points(rows):
    return rows["income"] - rows["debt"]


def make(**settings):
    defaults = {"actions": ACTIONS, "state": {"cash": 0}, "horizon": 5, "failure_cost": 10}
    return rc.Problem(points, DATA, target=rc.Target(at_least=50), **defaults | settings)


def decide(problem, rows=ROWS, **settings):
    return rc.Desk(rc.Auto().fit(problem)).decide(rows, **settings)


def letter(decisions):
    return " ".join(decisions.notices()[0].text.split())


@pytest.fixture(scope="module")
def problem():
    return make()


@pytest.fixture(scope="module")
def decisions(problem):
    return decide(problem, n_plans=3)


def test_a_letter_follows_the_likeliest_path_through_a_failed_step(decisions):
    assert (
        "1. Ask <for> a raise (2 months) We assume that the chance of this working out is about 4 "
        "in 10. If it does, nothing more is needed. If it does not, go on as below. "
        "2. Save (3 times, 3 months in all) 3. Pay off 5"
    ) in letter(decisions)
    assert "They take about 5 months" in letter(decisions)
    html = decisions.notices()[0].html
    assert "Ask &lt;for&gt; a raise" in html
    assert "our own assumptions" in html
    assert "plan_2" not in decisions.table
    assert decisions.table.loc["a", "plan"].startswith("Ask <for> a raise (2 months) [40% chance")


def test_a_letter_gives_a_chance_under_1_and_promises_nothing():
    text = letter(decide(make(horizon=2)))
    assert "would approve today at about 4 in 10" in text
    assert "If it does not, no further step is advised" in text
    assert "would have approved" not in text
    assert "our own assumptions" in text


def test_no_chance_is_rounded_to_a_sure_thing():
    assert list(map(odds, (0.999, 0.82, 0.001))) == [
        "more than 99 in 100",
        "about 82 in 100",
        "less than 1 in 100",
    ]


def test_a_template_that_hides_the_chance_is_refused(decisions):
    steps = "{% for plan in plans %}{{ plan.steps[0].text }}{% endfor %}"
    with pytest.raises(SettingError, match="text_template shows plans but not their chance"):
        decisions.notices(rc.Letterhead(text_template=steps))
    with_chance = rc.Letterhead(text_template=steps.replace("steps[0].text", "chance"))
    assert decisions.notices(with_chance)[0].text == "1.0"


def test_a_reason_can_change_if_an_action_that_is_not_frozen_moves_it(problem):
    assert decide(problem).table.loc["c", "cannot_change"] == ""
    assert decide(problem, freeze=["repay"]).table.loc["c", "cannot_change"] == "debt"
    assert decide(problem, freeze=["income"]).table.loc["c", "cannot_change"] == "income"


def test_a_feature_beside_actions_takes_the_lenders_words_and_verifies():
    mixed = make(
        actions={"raise": ACTIONS["raise"]},
        state=None,
        features={"debt": rc.Numeric(direction="down", bounds=(0, 11))},
    )
    wording = rc.Wording(labels={"debt": "your debt"}, units={"debt": "$"})
    desk = rc.Desk(rc.Auto().fit(mixed), wording=wording)
    found = desk.decide(ROWS)
    assert "2. Reduce your debt from $5 to $0" in letter(found)
    assert rc.verify(mixed, found.records())["ok"].all()
    assert desk.act(ROWS, {"raise": 1}).loc["a", "text"] == "Change your debt to $0"


def test_the_next_step_is_given_beside_rows_that_cannot_be_used(problem):
    rows = pd.concat([ROWS, ROWS.head(1)]).assign(cash=[6, 0, 0, "much"])
    steps = rc.Desk(rc.Auto().fit(problem)).act(rows, {"raise": 1, "save": 3})
    assert steps["status"].tolist() == ["next_step", "already_met", "stop", "invalid"]
    assert steps["text"].iloc[0] == "Pay off 5"
    assert "cash is 'much'" in steps["message"].iloc[3]


def test_a_row_that_no_action_has_moved_is_screened_as_explain_does(problem):
    desk = rc.Desk(rc.Auto().fit(problem))
    mistyped = ROWS.assign(debt=[-5, 0, -5])
    steps = desk.act(mistyped, {"repay": [0, 0, 1]})
    assert steps["status"].tolist() == ["invalid", "already_met", "stop"]
    assert steps.loc["a", "message"] == desk.decide(mistyped).table.loc["a", "message"]
    steps = desk.act(ROWS, {"raise": 1}, original=mistyped[::-1])
    assert steps["status"].tolist() == ["invalid", "already_met", "invalid"]
    assert steps.loc["a", "message"].startswith("In the original row: debt")


def test_records_hold_after_a_trip_through_json(problem, decisions):
    assert rc.verify(problem, json.loads(json.dumps(decisions.records())))["ok"].all()


@pytest.mark.parametrize(
    "changes",
    [
        {"features": ["income"]},
        {"actions": {"raise": rc.Action(sets={"income": "income + 5"}, chance=0.5)}},
    ],
)
def test_records_hold_what_a_cost_function_reads(changes):
    def hardship(before, after):
        is_favoured = before.index == "a"
        return (1 + before["children"] - is_favoured) * (after["income"] - before["income"]).abs()

    data = DATA.assign(children=1)
    model = LinearRegression().fit(DATA[["income", "debt"]], points(DATA))
    priced = rc.Problem(model, data, target=rc.Target(at_least=49.5), cost=hardship, **changes)
    found = rc.Desk(rc.Greedy().fit(priced), top=0).decide(ROWS.assign(children=[2, 0, 1]))
    records = json.loads(json.dumps(found.records()))
    assert records[0]["plans"][0]["cost"] == 10
    assert rc.verify(priced, records)["ok"].all()
    assert not rc.verify(priced, [altered(records[0], ["applicant", "children"], 0)])["ok"][0]


def altered(record, path, value):
    """Change one value, and give the record the checksum that fits."""
    record = copy.deepcopy(record)
    holder = record
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    del record["checksum"]
    return record | {"checksum": digest(record)}


@pytest.mark.parametrize(
    ("path", "value", "fault"),
    [
        (["chance"], 0.9, "has a chance of 1 "),
        (["expected_cost"], 0.1, "expected cost of 1.4,"),
        (["months"], 1, "another score, cost, duration"),
        (["path_chance"], 1, "path chance"),
        (["steps", 0, "chance"], 0.9, "chance at step 1"),
        (["steps", 0, "works"], True, "misstates what follows a setback"),
        (["steps", 0, "otherwise"], None, "misstates what follows a setback"),
        (["steps", 0, "otherwise"], "No further step is advised", "other words"),
        (["steps", 4, "text"], "Pay off 4", "other words than the problem's at step 5"),
        (["steps", 4, "amount"], 4, "its own branches at step 5"),
        (["steps", 4, "changes", 0, "after"], 1, "amounts that it states"),
        (["branches", -2, "amount"], 4, "is not approved"),
        (["branches", -2, "amount"], 7, "not allowed"),
        (["branches", -2, "amount"], 5.5, "not allowed"),
        (["branches", 0, "action"], "win", "not allowed"),
        (["branches", 0, "next"], [1, None], "outcomes that it states"),
        (["branches", 0, "next"], [1, 1], "do not meet"),
        (["branches", 1, "next"], [0, None], "do not meet"),
    ],
)
def test_verify_catches_an_altered_plan(problem, decisions, path, value, fault):
    record = altered(decisions.records()[0], ["plans", 0, *path], value)
    assert fault in rc.verify(problem, [record])["faults"][0]


def test_verify_holds_a_record_to_its_own_limits_and_problem(problem, decisions):
    record = decisions.records()[0]
    frozen = altered(record, ["freeze"], ["save"])
    assert "takes 'save' where" in rc.verify(problem, [frozen])["faults"][0]
    assert "other limits" in rc.verify(make(horizon=6), [record])["faults"][0]
    ruled = make(rules=["debt >= 1"])
    assert "breaks a limit" in rc.verify(ruled, [record])["faults"][0]
    without = make(actions=None, state=None, horizon=None, failure_cost=None, features=["debt"])
    assert not rc.verify(without, [record])["ok"][0]
    assert not rc.verify(problem, decide(without).records())["ok"][0]


def test_a_sampled_chance_must_be_that_of_the_recorded_sample():
    attempt = rc.Action(  # the history tells all paths apart
        sets={"income": "income + 1", "history": "2 * history + 1"},
        otherwise={"history": "2 * history"},
        chance=0.5,
        cost=0.01,
        times=None,
    )
    many = make(actions={"try": attempt}, state={"history": 0}, horizon=10)
    record = decide(many, ROWS.head(1)).records()[0]
    assert record["plans"][0]["chance_error"] > 0
    assert rc.verify(many, [record])["ok"][0]
    for path, value, fault in [
        (["chance"], 0.05, "has a sampled chance of"),
        (["chance"], 0.999, "has a sampled chance of"),
        (["chance_error"], 0.0, "has a sampled chance of"),
        (["branches", 1, "reach"], 0.9, "do not add up"),
    ]:
        assert fault in rc.verify(many, [altered(record, ["plans", 0, *path], value)])["faults"][0]


def test_attributions_and_views_need_no_features(problem):
    shapley = rc.attribution.Shapley().fit(problem)
    assert list(shapley.explain(ROWS).values) == list(DATA)
    assert rc.views.importance(problem, DATA).table.index[0] == "income"
    with pytest.raises(ProblemError, match="has actions"):
        shapley.induce(ROWS)


def test_an_audit_compares_chances_and_expected_costs(problem):
    rows = DATA.iloc[::7]
    audit = rc.audit(problem, rows, by="housing", method=rc.Greedy(), second_model=points, proofs=9)
    summary = rc.Greedy().fit(problem).explain(rows).summary.query("status != 'already_met'")
    everyone = audit.groups.iloc[0]
    assert everyone["chance"] == pytest.approx(summary["chance"].mean(), abs=0.03)
    assert everyone["expected_cost"] == pytest.approx(summary["expected_cost"].mean(), rel=0.03)
    assert everyone["survival"] == 1
    assert "cost" not in audit.groups
    assert audit.optimality["proved"] > 0
    assert np.isclose(audit.optimality["gap"], audit.optimality["gap_at_least"])
    assert "Expected cost" in audit.to_html()
