"""What records keep of a call's limits and ranges, and letters from one template."""

import copy
import json

import numpy as np
import pandas as pd
import pytest

import recourse as rc
from recourse.lending.records import digest
from recourse.testing.loans import denied_loans, loan_problem


def resealed(record):
    return record | {"checksum": digest({k: v for k, v in record.items() if k != "checksum"})}


def faults(problem, *records):
    return rc.verify(problem, map(resealed, records))["faults"].tolist()


@pytest.fixture(scope="module")
def desk():
    return rc.Desk(rc.Greedy().fit(loan_problem("forest")))


def test_records_hold_each_rows_own_freeze_and_bounds(desk):
    rows = denied_loans(desk.problem.model, 3)
    freeze = pd.DataFrame({"debt": [True, False, False], "housing": True}, rows.index)
    bounds = {"income": ([None, 70, None], [61.25, 30, np.inf]), "savings": (None, "some")}
    records = json.loads(json.dumps(desk.decide(rows, 1, freeze, bounds).records()))
    assert [record["format"] for record in records] == [2, 2, 2]
    assert [record["freeze"] for record in records] == [["debt", "housing"], *[["housing"]] * 2]
    assert [record["bounds"] for record in records] == [
        {"income": [None, 61.25], "savings": [None, "some"]},
        {"income": [70, 30], "savings": [None, "some"]},
        {"savings": [None, "some"]},
    ]
    assert [faults(desk.problem, record) for record in records] == [[""]] * 3


def test_plans_are_checked_against_the_limits_of_their_own_record(desk):
    records = desk.decide(denied_loans(desk.problem.model, 12)).records()
    record, step = next(
        (record, step)
        for record in records
        for plan in record["plans"]
        for step in plan["steps"]
        if step["feature"] == "debt"
    )
    assert faults(
        desk.problem,
        record | {"freeze": ["debt"]},
        record | {"bounds": {"debt": [step["after"] + 1, None]}},
        record | {"bounds": {"debt": [step["after"], None]}},
        record | {"freeze": ["dept"]},
    ) == [*["Plan 1 breaks a limit."] * 2, "", "Its freeze or bounds do not fit the problem."]


def test_records_hold_the_letters_ranges_and_a_wider_one_fails():
    bins = [(None, 73, 0), (73, 81, 1), (81, 82, 0), (82, None, 1)]
    card = rc.Scorecard([{"feature": "x", "low": a, "high": b, "points": p} for a, b, p in bins])
    data = pd.DataFrame({"x": np.arange(200)})
    features = {"x": rc.Numeric("up", (0, 150), step=5)}
    problem = rc.Problem(card, data, target=rc.Target(at_least=1), features=features)
    decisions = rc.Desk(rc.Greedy().fit(problem)).decide({"x": 50})
    [record] = decisions.records()
    [step] = record["plans"][0]["steps"]
    assert step["range"] == [75, 80]
    assert step["text"] in decisions.notices()[0].text
    assert faults(problem, record) == [""]
    for step["range"] in ([75, 90], [75, None], [70, 80], [None, 75]):
        assert faults(problem, record) == ["A range of plan 1 does not hold."]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_step_that_an_effect_moves_too_verifies_and_its_amount_is_checked(dtype):
    cells = np.random.default_rng(0).uniform(0, 9, (60, 2))
    data = pd.DataFrame(cells, columns=["a", "b"], dtype=dtype)
    problem = rc.Problem(
        lambda rows: rows["b"] + rows["a"],
        data,
        target=rc.Target(at_least=13),
        features={"a": rc.Numeric("up", (0, 20), 0.1, 2), "b": rc.Numeric("up", (0, 20), 0.1, 4)},
        effects={"a": {"b": 0.3}},
    )
    records = rc.Desk(rc.Greedy().fit(problem), top=0).decide(data).records()
    assert set(faults(problem, *json.loads(json.dumps(records)))) == {""}
    record = copy.deepcopy(next(r for r in records if r["plans"] and r["plans"][0]["steps"][1:]))
    next(step for step in record["plans"][0]["steps"] if step["feature"] == "b")["after"] -= 1
    assert faults(problem, record) == ["Plan 1 does not lead to the amounts that it states."]


def test_one_template_makes_both_forms_of_the_letter(desk):
    rows = denied_loans(desk.problem.model, 1).assign(name="<Al> & Bo")

    def letter(**template):
        return desk.decide(rows).notices(rc.Letterhead(acknowledge_protected="sex", **template))[0]

    from_text = letter(text_template="Dear {{ applicant.name }},\n  no.")
    assert from_text.text == "Dear <Al> & Bo,\n  no."
    assert "Dear &lt;Al&gt; &amp; Bo,\n  no." in from_text.html
    assert "sorry" not in from_text.html
    from_page = letter(
        html_template="<title>T</title><style>p {}</style><p>Dear\n<b>{{ applicant.name }}</b>,"
        "<br>no.</p><ol><li>One</li><li>Two</li></ol><table><tr><td>a</td><td>b</td></tr></table>"
    )
    assert from_page.text == "Dear <Al> & Bo,\nno.\n\n1. One\n2. Two\n\na b\n"
