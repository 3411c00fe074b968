"""Advice can be followed: effects keep their limits, and values exist."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import recourse as rc
from helpers import Nothing
from recourse.testing.toys import grid

SOLVERS = {
    "linear": (LinearRegression, lambda: rc.MIP(start=Nothing())),
    "trees by MIP": (DecisionTreeRegressor, lambda: rc.MIP(start=Nothing())),
    "trees": (DecisionTreeRegressor, lambda: rc.TreeSearch(start=Nothing())),
    "search": (LinearRegression, rc.Greedy),
}


def fitted(solver, data, score, at_least, **settings):
    kind, method = SOLVERS[solver]
    model = kind().fit(data.fillna(0), score(data.fillna(0)))
    if data.isna().any().any() and kind is LinearRegression:
        from sklearn.impute import SimpleImputer
        from sklearn.pipeline import make_pipeline

        model = make_pipeline(SimpleImputer(strategy="constant"), kind()).fit(
            data, score(data.fillna(0))
        )
    problem = rc.Problem(model, data, target=rc.Target(at_least=at_least - 1e-6), **settings)
    return method().fit(problem)


DEBTS = grid(debt=range(12), savings=range(12))
PAYING = {"features": {"debt": rc.Numeric("down")}}


def paying(solver, effect, **settings):
    effects = {"debt": {"savings": effect}}
    return fitted(solver, DEBTS, lambda x: -x["debt"], -3, effects=effects, **PAYING, **settings)


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_effect_blocks_at_a_sign_that_the_data_never_has(solver):
    rows = DEBTS[DEBTS["debt"] > 3]
    plans = paying(solver, 1).explain(rows)
    affordable = rows[rows["savings"] >= rows["debt"] - 3]
    expected = affordable.assign(debt=3, savings=affordable["savings"] - affordable["debt"] + 3)
    pd.testing.assert_frame_equal(plans.counterfactuals, expected)
    if solver != "search":
        stuck = plans.summary.drop(affordable.index)
        assert (stuck["status"] == "impossible").all()
        assert stuck["message"].str.contains("the limit on savings").all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_effect_may_stop_at_the_floor(solver):
    rows = DEBTS[DEBTS["debt"] > 3]
    method = paying(solver, rc.Effect(1, at_limit="stop"), valid={"savings": rc.Valid(low=0)})
    expected = rows.assign(debt=3, savings=(rows["savings"] - rows["debt"] + 3).clip(lower=0))
    pd.testing.assert_frame_equal(method.explain(rows).counterfactuals, expected)
    kept = method.explain(rows, freeze=["savings"]).counterfactuals
    pd.testing.assert_frame_equal(kept, rows.assign(debt=3))


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_effect_keeps_the_calls_own_limits(solver):
    method = paying(solver, 1)
    rows = pd.DataFrame({"debt": [5, 5, 5], "savings": [9, 8, 11]})
    assert method.explain(rows, freeze=["savings"]).counterfactuals.empty
    frozen = pd.DataFrame({"savings": [False, False, True]})
    plans = method.explain(rows, freeze=frozen, bounds={"savings": (7, None)})
    assert plans.counterfactuals.to_dict("index") == {0: {"debt": 3, "savings": 7}}


@pytest.mark.parametrize("solver", ["linear", "trees by MIP", "search"])
def test_an_effect_keeps_the_bounds_of_a_feature(solver):
    features = {"debt": rc.Numeric("down"), "savings": rc.Numeric("down", bounds=(4, 11))}
    effects = {"debt": {"savings": 1}}
    valid = {"savings": rc.Valid(low=-50)}  # which must not lift the bounds
    method = fitted(
        solver, DEBTS, lambda x: -x["debt"], -3, features=features, effects=effects, valid=valid
    )
    plans = method.explain(pd.DataFrame({"debt": 5, "savings": [6, 5, 2]}))
    assert plans.counterfactuals.to_dict("index") == {0: {"debt": 3, "savings": 4}}


def test_effects_on_one_column_must_agree():
    data = grid(a=range(3), b=range(3), c=range(3))
    effects = {"a": {"c": 1}, "b": {"c": rc.Effect(1, at_limit="stop")}}
    with pytest.raises(rc.ProblemError, match="the same at_limit"):
        fitted("search", data, lambda x: x["a"], 1, features=["a", "b"], effects=effects)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("cost", ["scale", "squared", "percentile"])
def test_a_column_of_a_few_values_is_advised_only_those(solver, cost):
    data = grid(term=[12, 24, 36, 60], rate=[1.5, 2.25, 7.0], other=range(3))
    method = fitted(
        solver, data, lambda x: -x["term"] - x["rate"], -34, features=["term", "rate"], cost=cost
    )
    rows = pd.DataFrame({"term": [60, 36, 48], "rate": 7.0, "other": 0})
    assert method.explain(rows).counterfactuals["term"].tolist() == [24, 24, 24]
    plans = method.explain({"term": 28, "rate": 7.0, "other": 0}, freeze=["term"])
    if solver in ("linear", "search"):
        assert plans.counterfactuals["rate"].tolist() == [2.25]
    assert "only to 12, 24, 36, 60" in method.problem.describe()


@pytest.mark.parametrize("bounds", [None, {"share": (2 / 7, None)}])
def test_the_next_of_a_few_values_is_reached_though_it_is_no_round_number(bounds):
    data = pd.DataFrame({"share": [1 / 7, 2 / 7, 5 / 7, 6 / 7] * 50})
    problem = rc.Problem(
        lambda rows: rows["share"],
        data,
        target=rc.Target(at_least=0.25),
        features={"share": rc.Numeric(direction="up")},
    )
    plans = rc.Greedy().fit(problem).explain(data.head(1), bounds=bounds)
    assert plans.counterfactuals["share"].tolist() == [2 / 7]


def test_a_rare_value_among_a_few_does_not_open_the_whole_grid():
    data = pd.DataFrame({"term": [36, 60] * 48 + [84] * 4})
    method = fitted("search", data, lambda x: -x["term"], -50, features=["term"])
    assert method.explain(data[-6:]).counterfactuals["term"].tolist() == [36] * 5


def test_a_given_step_or_valid_levels_replace_the_few_values():
    data = grid(term=[36, 60], other=range(9))
    for settings, advice in [
        ({"features": {"term": rc.Numeric(step=1)}}, 50),
        ({"features": ["term"], "valid": {"term": rc.Valid(levels=[36, 48, 60])}}, 48),
    ]:
        method = fitted("search", data, lambda x: -x["term"], -50, **settings)
        assert method.explain(data[-1:]).counterfactuals["term"].tolist() == [advice]


GAPPY = grid(a=range(6), b=range(6), limit=[np.nan, 2, 4, 9])
RULES = {  # each with its meaning
    "a <= limit": lambda a, b, limit: a <= limit,
    "a >= limit - 3": lambda a, b, limit: a >= limit - 3,
    "a - b <= limit": lambda a, b, limit: a - b <= limit,
    "a * limit <= 8": lambda a, b, limit: a * limit <= 8,
    "if a > 3 then limit > 3": lambda a, b, limit: a <= 3 or limit > 3,
    "if b >= 2 then a <= limit": lambda a, b, limit: b < 2 or a <= limit,
}


@pytest.mark.parametrize("solver", ["linear", "search"])
@pytest.mark.parametrize("rule", RULES)
def test_no_plan_moves_towards_breaking_a_rule_that_cannot_be_checked(solver, rule):
    features = {"a": rc.Numeric(scale=1), "b": rc.Numeric(scale=1, weight=3)}
    method = fitted(solver, GAPPY, lambda x: x["a"] + x["b"], 6, features=features, rules=[rule])
    rows = GAPPY[GAPPY["limit"].isna() & (GAPPY["a"] + GAPPY["b"] < 6)]
    plans = method.explain(rows)
    holds = RULES[rule]
    limits = np.arange(0.25, 12, 0.25) if "*" in rule else np.arange(-12, 12, 0.5)
    for label, row in rows.iterrows():
        costs = [
            abs(a - row.a) + 3 * abs(b - row.b) + 0.1 * (int(a != row.a) + int(b != row.b))
            for a, b in itertools.product(range(6), repeat=2)
            if a + b >= 6 and all(holds(a, b, x) for x in limits if holds(row.a, row.b, x))
        ]
        cost = plans.summary["cost"][label]
        if solver == "linear":
            assert cost == pytest.approx(min(costs, default=np.nan), nan_ok=True)
        assert not cost < min(costs, default=np.inf) - 1e-9
    assert plans.summary["message"].str.contains("cannot be checked, since limit is missing").all()


def test_a_missing_derived_cell_does_not_hide_a_move_towards_breaking_its_rule():
    data = grid(debt=range(1, 9), income=[np.nan, 10, 20, 30]).eval("burden = debt / income")
    method = fitted(
        "search",
        data,
        lambda x: x["debt"],
        6,
        features=["debt"],
        derived={"burden": "debt / income"},
        rules=["burden <= 0.7"],
    )
    plans = method.explain(data[data["debt"] == 2])
    assert plans.counterfactuals["income"].tolist() == [10, 20, 30]


def test_an_accepted_row_that_breaks_a_rule_is_said_to():
    method = fitted("search", GAPPY, lambda x: x["a"], 3, features=["a"], rules=["a <= limit"])
    rows = pd.DataFrame({"a": 5, "b": 0, "limit": [9, 2, np.nan]})
    assert method.explain(rows).summary["message"].tolist() == [
        "The target is already met.",
        "The target is already met. This row breaks the rule a <= limit.",
        "The target is already met. The rule a <= limit cannot be checked, since limit is missing.",
    ]
