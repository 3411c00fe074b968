"""What formulas and rules mean, against NumPy and against values worked out by hand."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from random_formulas import CURVED, as_written, by_numpy, random_comparison, random_formula

import recourse as rc
from recourse.problem import program
from recourse.problem.arguments import spellings
from recourse.problem.parser import Parser, Text
from recourse.testing.toys import grid, toy

GRADES = ["low", "mid", "high"]
DATA = grid(a=range(-2, 5), min=[0, 1.5, 3], grade=GRADES, housing=["own", "rent"], city=[0, 1])
DATA["flag"] = DATA["a"] % 3 == 0
BEFORE = DATA.sample(frac=1, random_state=0).reset_index(drop=True)
FEATURES = {"a": rc.Numeric(), "grade": rc.Ordinal(GRADES), "place": rc.OneHot(["city"])}


@cache
def plain_problem():
    return toy(lambda x: x["a"] * 1.0, DATA, FEATURES)


def parsed(text):
    problem = plain_problem()
    names = spellings([*DATA, "place"])
    return Parser(Text("rules", text), problem.schema, problem.space.features, names)


@cache
def matrices():
    return [plain_problem().schema.encode(rows)[0] for rows in (DATA, BEFORE)]


def test_random_formulas_and_rules_agree_with_numpy():
    rng = np.random.default_rng(0)
    leaves = ["a", "b", "old(a)", "old(b)", "0", "1", "2.5"]
    rows, before = (table[["a"]].assign(b=table["min"]) for table in (DATA, BEFORE))

    def written(formula):
        return as_written(formula).replace("b", "min").replace("amins", "abs")

    finite = 0
    for _ in range(300):
        formula = random_formula(rng, CURVED, leaves, 3)
        values = parsed(written(formula)).formula()(*matrices())
        truth = by_numpy(formula, rows, before)
        np.testing.assert_allclose(values, truth, rtol=1e-9, atol=1e-9, err_msg=formula)
        finite += np.isfinite(truth).mean()
        rule = random_comparison(rng, CURVED, leaves, 2)
        holds = parsed(written(rule)).rule().violation(*matrices()) == 0
        assert list(holds) == list(by_numpy(rule, rows, before) == 1), rule
    assert finite > 150


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("pmt(0.01, 12, 1000)", 88.8487886783417),
        ("pmt(0, 49, 4900)", 100),
        ("pmt(1e-15, 12, 1200)", 100),
        ("-2 ** 2 + 2 ** 3 ** 2", 508),
        ("round(2.5) + round(3.5) + floor(-0.5)", 5),
        ("where(0.1 + 0.2 == 0.3, 1, 1 / 0)", 1),
        ("where(1 < 2 or log(-1) < 0, 1, 2)", 1),
        ("where(1 < 2 and log(-1) < 0, 1, 2)", np.nan),
        ("min(1 / 0, 5)", 5),
        ("max(0 / 0, 5)", np.nan),
    ],
)
def test_known_values(formula, value):
    assert parsed(formula).formula()(*matrices())[0] == pytest.approx(value, 1e-13, nan_ok=True)


@pytest.mark.parametrize(
    ("rule", "truth"),
    [
        ('old(housing) == "rent"', lambda r, o: o.housing == "rent"),
        ("old(housing) not in ['rent']", lambda r, o: o.housing == "own"),
        ("'mid' <= old(grade)", lambda r, o: o.grade != "low"),
        ("housing != old(housing)", lambda r, o: r.housing != o.housing),
        ("grade > old(grade)", lambda r, o: GRADES.index(r.grade) > GRADES.index(o.grade)),
        ("old(place) == place", lambda r, o: r.city == o.city),
        ("old(place) == 'other'", lambda r, o: o.city == 0),
        ("if old(flag) then a >= old(a)", lambda r, o: not o.flag or r.a >= o.a),
        ("a <= where(housing == 'own' and not flag, 3, 0)",
         lambda r, o: r.a <= (3 if r.housing == "own" and not r.flag else 0)),
        ("min(min, a) < old(min + a)", lambda r, o: min(r.min, r.a) < o.min + o.a),
    ],
)  # fmt: skip
def test_old_and_where_read_levels_and_flags(rule, truth):
    holds = parsed(rule).rule().violation(*matrices()) == 0
    assert list(holds) == list(map(truth, DATA.itertuples(), BEFORE.itertuples(), strict=True))


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("a ^ 2 < 4", r"write \*\* for a power"),
        ("pmt(0.01, a) < 4", r"write pmt\(rate, periods, principal\)"),
        ("max(a) < 4", r"write max\(a, b, ...\)"),
        ("max(a, 1, **a) < 4", "wrong arguments"),
        ("old() == 'own'", r"write old\(column\)"),
        ("ceil(a) < 4", "The functions are abs, exp"),
        ("round(a, a) < 4", "whole number of decimals"),
        ("round(a, 0.5) < 4", "whole number of decimals"),
        ("where(a + 1, 1, 2) < 4", "needs a comparison"),
        ("where(flag, 'own', 2) < 4", "may hold only"),
        ("old(housing) > 1", "as a number"),
        ("housing > old(housing)", "not Ordinal"),
        ("old(housing) == 'rant'", "Did you mean 'rent'"),
        ("old(b) > 1", "no column 'b'"),
        ("where(" * 12 + "a" + " in (1, 2, 3, 4), 1, 2)" * 12 + " > 1", "once it is written out"),
    ],
    ids=range(15),
)
def test_a_bad_formula_is_refused(rule, complaint):
    with pytest.raises(rc.ProblemError, match=complaint):
        toy(lambda x: x["a"] * 1.0, DATA, FEATURES, rules=[rule])


def test_the_longest_formulas_are_no_deeper_than_python_allows():
    rules = ["-" * 390 + "a <= min", " ** ".join(["a"] * 195) + " != min + 1"]
    settings = {"rules": rules, "valid": {"min": rc.Valid(missing=True)}}
    problem = toy(lambda x: x["a"] * 1.0, DATA, FEATURES, **settings)
    rows = DATA.head(2).assign(a=0, min=[3, np.nan])
    assert list(rc.explain(problem, rows).summary["status"]) == ["found", "not_found"]


def test_a_problem_without_formulas_never_calls_the_interpreter(monkeypatch):
    monkeypatch.setattr(program, "_run_rows", None)
    problem = toy(lambda x: x["a"] * 1.0, DATA, FEATURES, effects={"a": {"min": 1}})
    records = rc.Desk(rc.Greedy().fit(problem), top=0).decide(DATA.head(2)).records()
    assert all(record["plans"] for record in records)


def test_a_derived_column_may_read_its_own_old_value_and_a_one_hot_feature():
    derived = {"min": "where(place == old(place), old(min), 0) + a - old(a)"}
    problem = toy(lambda x: x["a"] + 2.0 * x["city"], DATA, FEATURES, at_least=6, derived=derived)
    rows = DATA.head(2).assign(a=3, min=1.5, city=[0, 1])
    after = rc.explain(problem, rows).counterfactuals
    assert after[["a", "city", "min"]].to_numpy().tolist() == [[4, 1, 1], [4, 1, 2.5]]


def test_a_derived_column_needs_no_cell_of_the_branch_that_it_does_not_take():
    data = grid(debt=range(10), income=[-9, 2, 4, 5, np.nan], employed=[0, 1])
    data["load"] = data["debt"] / data["income"].where(data["employed"] == 1, 1)
    data["load"] = data["load"].where(data["load"] >= 0, 0)
    derived = {"load": "where(employed, debt / income, debt)"}
    problem = toy(lambda x: 6.0 - x["debt"], data, ["debt"], derived=derived, special=[-9])
    rows = data.query("debt == 9 and not income > 0")
    plans = rc.explain(problem, rows)
    assert list(plans.summary["status"]) == ["found", "not_found"] * 2
    assert list(plans.counterfactuals["load"]) == [5, 5]


@pytest.mark.parametrize(
    ("rule", "allowed"),
    [
        ("amount <= where(employed, 5 * income, 4)", range(5)),
        ("amount <= where(not employed, 5 * income, 4)", range(7)),
        ("amount <= min(5 * income, 3)", range(4)),
        ("amount <= max(5 * income, 8)", range(9)),
        ("2 * max(amount - 20 * income, 0) <= 1", range(7)),
        ("2 * abs(amount - 20 * income) <= 1", [6]),
        ("pmt(0.01 * income, 12, amount) <= 1", range(7)),
        ("amount * where(income > 3, 1, 2) >= 5", range(6, 10)),
        ("amount <= old(income)", range(7)),
    ],
)
def test_what_a_rule_allows_where_a_cell_is_missing(rule, allowed):
    data = grid(amount=range(10), income=[1, 2, 5, np.nan], employed=[0, 1])
    problem = toy(lambda x: x["amount"] * 1.0, data, ["amount"], rules=[rule])
    before = pd.DataFrame({"amount": [6] * 10, "income": np.nan, "employed": 0})
    origin, after = (problem.schema.encode(t)[0] for t in (before, before.assign(amount=range(10))))
    assert list(np.flatnonzero(problem.formulas.violation(after, origin) == 0)) == list(allowed)


def test_the_search_meets_a_curved_rule_exactly():
    data = grid(amount=range(1_000, 40_001, 1_000), term=[12, 30, 47, 60], income=[900, 2_000])
    features = {"amount": rc.Numeric("down", (500, 40_000), step=1)}
    rules = ["0.399 * income <= pmt(0.01, term, amount ** 1.01) <= 0.4 * income"]
    problem = toy(lambda x: 40_000.0 - x["amount"], data, features, rules=rules)
    rows = data.query("amount == 40_000 and income == 900")
    most = (360 * (1 - 1.01 ** -rows["term"]) / 0.01) ** (1 / 1.01)
    after = rc.Greedy().fit(problem).explain(rows).counterfactuals
    assert list(after["amount"]) == list(np.floor(most))
