"""Engineered columns that are not declared are found, and chance agreement is not."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import recourse as rc
from lender import run
from recourse.datasets import german_credit
from recourse.testing.toys import toy


def people(count=400):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": rng.integers(1_000, 9_000, count),
            "debt": rng.integers(0, 5_000, count),
            "card debt": rng.integers(1, 900, count) * (rng.random(count) < 0.2),
            "rent": rng.lognormal(6, 0.5, count).round(2),
            "term": rng.choice([36, 60], count),
            "age": np.where(rng.random(count) < 0.4, np.nan, rng.integers(18, 70, count)),
        }
    )


def problem_on(data, features=("debt",), **settings):
    return toy(lambda rows: np.ones(len(rows)), data, list(features), **settings)


@pytest.mark.parametrize(
    ("made", "formula"),
    [
        (lambda x: x.debt / x.income, "debt / income"),
        (lambda x: (x.debt / x.income).round(2), "debt / income"),
        (lambda x: (x.debt / x.income).astype("float32"), "debt / income"),
        (lambda x: (100 * x.debt / x.income).round(1), "100 * debt / income"),
        (lambda x: x.income / x.debt.replace(0, np.nan), "income / debt"),
        (lambda x: x.debt / (x.income + 1), "debt / (income + 1)"),
        (lambda x: x.debt / x.term, "debt / term"),
        (lambda x: x.debt / x.age, "debt / age"),
        (lambda x: x.debt * x.term, "debt * term"),
        (lambda x: x.debt + x["card debt"], "debt + `card debt`"),
        (lambda x: x.debt + x["card debt"] + x.rent, "debt + `card debt` + rent"),
        (lambda x: x.rent - x.debt, "rent - debt"),
        (lambda x: x.debt + x.income + 25 * x.term, "income + debt + 25 * term"),
        (lambda x: x.debt + x.income + x.age, "income + debt + age"),
        (lambda x: ((x.debt + x.rent) / x.income).round(3), "(debt + rent) / income"),
        (lambda x: x.debt * 100 // x.income, "100 * debt / income"),
        (lambda x: np.log((x.debt / x.income).replace(0, np.nan)), "log(debt / income)"),
        (lambda x: x.debt / 12, "debt / 12"),
        (lambda x: np.log1p(x.debt), "log1p(debt)"),
        (lambda x: np.log(x.debt.replace(0, np.nan)), "log(debt)"),
        (lambda x: np.log10(x.debt + 1), None),
        (lambda x: np.sqrt(x.debt), "sqrt(debt)"),
        (lambda x: (x.debt / x.income).mask(x.index < 4, 0.5), "debt / income"),
    ],
)
def test_the_refusal_holds_the_line_that_mends_it(made, formula):
    data = people().assign(made=made)
    with pytest.raises(rc.ProblemError, match="made is") as refusal:
        problem_on(data)
    derived = json.loads(re.search(r"derived=(\{.*?\}) in Python", str(refusal.value))[1])
    assert formula is None or derived == {"made": formula}
    problem_on(data, derived=derived)
    problem_on(data, independent=["made"])


@pytest.mark.parametrize("stale", [1, 30])
@pytest.mark.parametrize("formula", ["a + b + c", "(a + b) / c", "a + 2 * b"])
def test_stale_cells_hide_no_sum(formula, stale):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(100, 5_000, (2_000, 3)), columns=["a", "b", "c"])
    data["made"] = data.eval(formula).astype(float)
    data.loc[[100, *rng.choice(2_000, stale - 1)], "made"] *= 1.3
    with pytest.raises(rc.ProblemError, match=re.escape(f"made is {formula}")):
        problem_on(data, features=["a"])


def test_the_order_of_the_columns_does_not_make_income_follow_the_ratio():
    data = people().eval("ratio = debt / income")
    with pytest.raises(rc.ProblemError, match="ratio is debt / income"):
        problem_on(data[data.columns[::-1]])
    with pytest.raises(rc.ProblemError, match="ratio is debt / income"):
        problem_on(data, features=["debt", "income", "ratio"])


def test_a_whole_chain_is_named_and_half_of_it_is_not_enough():
    data = people().eval("total = debt + rent").eval("burden = total / income")
    with pytest.raises(rc.ProblemError, match=r"total is debt \+ rent.*burden is"):
        problem_on(data)
    with pytest.raises(rc.ProblemError, match="burden is"):
        problem_on(data, derived={"total": "debt + rent"})
    problem_on(data, derived={"total": "debt + rent", "burden": "total / income"})
    problem_on(data, derived={"total": "debt + rent", "burden": "(debt + rent) / income"})


@pytest.mark.parametrize(
    "settings",
    [{"effects": {"debt": {"income": -0.1}}}, {"rules": ["if income < 25 then z < 3 or debt < 5"]}],
)
def test_an_effect_or_a_rule_that_does_not_keep_a_relation_does_not_hide_it(settings):
    with pytest.raises(rc.ProblemError, match="z is debt / income"):
        problem_on(people().eval("z = debt / income"), **settings)


def test_init_writes_each_formula_the_right_way_round(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = people().assign(
        owed=lambda x: x.debt + x.income,
        share=lambda x: (x.debt + 1e-9) / x.rent,
        size=lambda x: np.sqrt(x.rent),
    )
    data[data.columns[::-1]].to_csv("train.csv", index=False)
    Path("made_model.py").write_text("def score(t):\n    return -t.share\n")
    run("init made_model.py:score train.csv --at-least -1")
    text = Path("problem.toml").read_text()
    derived = tomllib.loads(text)["derived"]
    assert set(derived) == {"owed", "share", "size"}
    assert "# term = { low = 0, high = 180, missing = false }" in text
    assert "advised only [36, 60]" in text
    Path("problem.toml").write_text(
        text + '[features.debt]\ndirection = "down"\n[valid]\nterm = { levels = [36, 60] }\n'
        '[effects]\ndebt = { income = { rate = 1, at_limit = "stop" } }\n'
    )
    described = rc.read_problem("problem.toml").describe()
    assert "term: one of 36, 60" in described
    assert "it stops at 0" in described


def test_a_relation_that_no_plan_can_break_is_left_alone():
    data = people().eval("total = debt + rent")
    problem_on(data, features=["income"])
    problem_on(data, effects={"debt": {"total": 1}})
    problem_on(data, features=["debt", "total"], rules=["total == debt + rent"])
    unread = DecisionTreeRegressor(max_depth=2).fit(people(), data["debt"])
    toy(unread, data, ["debt"])


@pytest.mark.parametrize("seed", range(5))
def test_columns_that_are_mostly_zero_do_not_agree_by_chance(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(1, (3_000, 12)) * (rng.random((3_000, 12)) < 0.01)
    data = pd.DataFrame(counts).add_prefix("late")
    data["nearly"] = data["late0"] + (rng.random(3_000) < 0.005)
    assert len(problem_on(data, features=data.columns).space) == 13


@pytest.mark.parametrize("most", [9, 900])
def test_a_count_that_is_often_one_less_is_no_copy(most):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"all": rng.integers(1, most, 2_000)})
    data["older"] = data["all"] - (rng.random(2_000) < 0.05)
    assert problem_on(data, features=["all"])


def test_real_data_has_no_relation():
    rows = german_credit()[0]
    assert problem_on(rows, features=rows.select_dtypes("number").columns)


def test_the_tree_search_proves_through_a_logarithm():
    data = people().assign(size=lambda x: np.log(x["income"]))[["income", "size"]]
    model = DecisionTreeRegressor(max_depth=4).fit(data[["size"]], data["income"])
    problem = toy(model, data, ["income"], at_least=6_000, derived={"size": "log(income)"})
    plans = rc.TreeSearch().fit(problem).explain(data[data["income"] < 3_000][:3])
    incomes = np.arange(3_000, 9_000)
    least = incomes[model.predict(pd.DataFrame({"size": np.log(incomes)})) >= 6_000][0]
    assert plans.counterfactuals["income"].tolist() == [least] * 3
    assert (plans.summary["status"] == "optimal").all()
