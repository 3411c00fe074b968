import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import recourse as rc
from recourse.testing.loans import SAVINGS, denied_loans, loan_model, loan_problem, loans
from recourse.testing.toys import grid, toy


def only(name, spec):
    return {"features": {name: spec}}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (only("incme", rc.Numeric()), "'incme'. Did you mean 'income'"),
        (only("debt", rc.Numeric(bounds=(10, 5))), r"'debt'.*bounds \(10, 5\)"),
        (only("debt", rc.Numeric(bounds=(0, np.nan))), "'debt'.*bounds"),
        (only("debt", rc.Numeric(bounds=5)), "'debt'.*bounds"),
        (only("debt", rc.Numeric(step=0)), "'debt'.*step"),
        (only("debt", rc.Numeric(bounds=(1, 9), step=10)), "'debt'.*no multiple"),
        (only("debt", rc.Numeric(step=1e-15)), "'debt'.*too fine"),
        (only("debt", rc.Numeric(direction="less")), "'debt'.*direction"),
        (only("debt", rc.Numeric(weight=-1)), "'debt'.*weight"),
        (only("debt", rc.Numeric(scale="big")), "'debt'.*scale"),
        (only("debt", rc.Numeric(max_change=-5)), "'debt'.*max_change"),
        (only("debt", rc.Numeric(special=["x"])), "'debt'.*special"),
        (only("debt", rc.Numeric), "'debt'.*must be Numeric"),
        (only("housing", rc.Numeric()), "'housing'.*Ordinal or Categorical"),
        (only("housing", rc.Categorical(levels=["ownn"])), "'housing'.*Did you mean 'own'"),
        (only("housing", rc.Categorical(transitions={"boat": ["own"]})), "transitions names"),
        (only("savings", rc.Ordinal(SAVINGS[1:])), "'savings'.*'none'"),
        (only("savings", rc.Ordinal(set(SAVINGS))), "'savings'.*a list"),
        (only("late", rc.Ordinal(["few", "many"])), "'late'.*holds numbers"),
        (only("kind", rc.OneHot(["debt", "late"])), "'kind'.*0 or 1"),
        (only("sex", rc.Categorical()), "'sex' is protected"),
        ({"features": []}, "features is empty"),
        ({"protected": ["gender"]}, "protected.*'gender'"),
        ({"derived": {"debt": "age * 2"}}, "'debt' is derived"),
        ({"derived": {"age": "age + 1"}}, "cycle"),
        ({"derived": {"ratio": "debt / income"}}, "derived.*'ratio'"),
        ({"derived": {"age": "debt * 100"}}, "disagrees with most rows"),
        ({"derived": {"age": "debt > 1"}}, r"derived\['age'\]"),
        ({"effects": {"debt": {"late": 1}, "late": {"debt": 1}}}, "cycle"),
        ({"effects": {"housing": {"age": 1}}}, "effects: 'housing'"),
        ({"effects": {"debt": {"age": "two"}}}, r"effects\['debt'\]\['age'\]"),
        ({"rules": ["dept <= 5"]}, "rules.*Did you mean 'debt'"),
        ({"max_changes": 0}, "max_changes"),
        ({"change_cost": -1}, "change_cost"),
        ({"cost": "l2"}, "cost must be"),
        ({"target": rc.Target("great")}, "no label 'great'"),
        ({"target": rc.Target(at_least=0.5)}, "needs a label"),
        ({"target": "good"}, "must be a Target"),
        ({"model": LogisticRegression()}, "not fitted"),
        ({"model": "model.pkl"}, "model must be"),
        ({"model": lambda rows: rows["nothing"]}, "raised KeyError"),
        ({"model": lambda rows: rows["debt"] / 7}, "neither labels nor probabilities"),
        ({"model": lambda rows: 0.5, "target": rc.Target(at_least=1)}, "one answer for each row"),
    ],
)
def test_a_bad_problem_is_refused_by_name(settings, complaint):
    with pytest.raises(rc.RecourseError, match=complaint):
        loan_problem(**settings)


@pytest.mark.parametrize(
    "settings",
    [{}, {"label": 1, "at_least": 70}, {"at_least": 2, "at_most": 1}, {"label": 1, "margin": -1}],
)
def test_a_bad_target_is_refused(settings):
    with pytest.raises(rc.ProblemError, match="target"):
        rc.Target(**settings)


@pytest.mark.parametrize(
    ("change", "arguments", "complaint"),
    [
        (lambda rows: rows.rename(columns={"debt": "Debt"}), {}, "'debt'. Did you mean 'Debt'"),
        (lambda rows: rows[[*rows, "debt"]], {}, "two columns named 'debt'"),
        (lambda rows: rows.to_numpy()[:, :3], {}, "3 columns"),
        (lambda rows: "rows.csv", {}, "must be a pandas"),
        (None, {"n_plans": 0}, "n_plans"),
        (None, {"freeze": ["dept"]}, "Did you mean 'debt'"),
        (None, {"freeze": pd.DataFrame({"debt": [True]}, [-1])}, "index of the rows"),
        (None, {"freeze": {"debt": "no"}}, "True or False"),
        (None, {"bounds": {"debt": (9, 1)}}, "low end first"),
        (None, {"bounds": {"debt": 5}}, "a pair"),
        (None, {"bounds": {"debt": ("low", 5)}}, "'low' is no value"),
        (None, {"bounds": {"housing": (0, 1)}}, "not a Numeric or Ordinal"),
    ],
)
def test_a_bad_call_is_refused_by_name(change, arguments, complaint):
    method, rows = rc.Greedy().fit(loan_problem()), loans(5)[0]
    with pytest.raises(rc.RecourseError, match=complaint):
        method.explain(change(rows) if change else rows, **arguments)


def test_an_unfitted_method_says_so():
    with pytest.raises(rc.NotFittedError, match="fit"):
        rc.PPO().explain(loans(5)[0])


def test_the_forms_of_bounds_agree():
    method = rc.Greedy().fit(loan_problem())
    rows = denied_loans(method.problem.model, 20)
    low = rows["debt"] - 500
    pairs = pd.DataFrame({"debt": [(x, None) for x in low], "savings": [(None, "some")] * 20})
    nested = {("debt", "high"): np.nan, ("debt", "low"): low}
    nested |= {("savings", "low"): None, ("savings", "high"): "some"}
    expected = method.explain(rows, bounds={"debt": (low, None), "savings": (None, "some")}).steps
    assert "plenty" not in set(expected["after"])
    for bounds in (pairs.set_axis(rows.index), pd.DataFrame(nested)):
        pd.testing.assert_frame_equal(method.explain(rows, bounds=bounds).steps, expected)


def inferred(values, **settings):
    data = pd.DataFrame({"a": values})
    return toy(lambda x: x["a"] * 1.0, data, {"a": rc.Numeric(**settings)}).space.features[0]


def test_defaults_ignore_outliers_and_give_round_steps():
    values = np.random.default_rng(0).normal(500, 100, 150)
    feature = inferred([*values, 1e9])
    assert feature.step in (1, 10)
    assert 150 < feature.low < feature.high < 850
    assert feature.scale == pytest.approx(100, rel=0.2)
    assert inferred(values / 1_000).step in (0.001, 0.01)
    assert inferred([0] * 999 + [1]).high == 1
    assert inferred([*(values / 1_000), *values[:30]]).step == 0.01  # a long tail
    assert inferred([3] * 10).scale == 1


@pytest.mark.parametrize("codes", [[-9], [-9, -8, -7], [-1], [-2, -1], [999], [996, 998]])
def test_undeclared_codes_are_refused_until_declared(codes):
    values = [*range(100)] * 5 + codes * 20
    with pytest.raises(rc.ProblemError, match=rf"'a'.*{codes[0]}.*special"):
        inferred(values)
    assert inferred(values, special=codes) == inferred([*range(100)] * 5)
    assert inferred(values, bounds=(0, 99)).high == 99
    assert inferred(values, special=()).scale > 0


@pytest.mark.parametrize(
    "values",
    [[0] * 50 + [*range(500, 600)], [*range(-2, 9)] * 20, [6, 12, 18, 24, 36, 48, 60] * 9],
    ids=["many zeros", "small negatives", "loan terms"],
)
def test_plain_amounts_are_not_taken_for_codes(values):
    assert inferred(values).low == min(values)


def test_describe_shows_what_was_inferred():
    text = loan_problem(features={"late": rc.Numeric(bounds=(0, None))}).describe()
    assert "exact copy (linear model)" in text
    assert "bounds 0 to 5*; step 1*" in text


def test_percentile_cost():
    data = pd.DataFrame({"a": np.arange(1_000) ** 2})
    features = {"a": rc.Numeric(weight=2)}
    problem = toy(lambda x: x["a"] / 700**2, data, features, cost="percentile", change_cost=0.5)
    cost = rc.Greedy().fit(problem).explain({"a": 200**2}).summary["cost"].item()
    assert cost == pytest.approx(2 * 0.5 + 0.5, abs=0.005)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_new_value_is_an_exact_multiple(dtype):
    data = grid(a=[0.0, 0.1, 1.0]).astype(dtype)
    features = {"a": rc.Numeric(step=0.1, max_change=0.2, bounds=(0, 0.3))}
    plans = rc.Greedy().fit(toy(lambda x: x["a"] * 4, data, features)).explain(data[1:2])
    assert plans.counterfactuals["a"].to_numpy()[0] == np.dtype(dtype).type("0.3")
    assert plans.steps[["before", "after"]].to_numpy().tolist() == [[0.1, 0.3]]


def test_a_whole_column_widens_rather_than_rounds():
    data = grid(a=range(5))
    method = rc.Greedy().fit(toy(lambda x: x["a"] / 1.5, data, {"a": rc.Numeric(step=0.5)}))
    assert list(method.explain(data[:1]).counterfactuals["a"]) == [1.5]


def test_effects_chain_and_feed_formulas():
    data = grid(degree=["school", "bachelor", "master"], age=[20, 40], wait=[0, 9])
    data["twice"] = 2 * data["wait"]
    problem = toy(
        lambda x: (x["degree"] == "master") * 1.0,
        data,
        {"degree": rc.Ordinal(["school", "bachelor", "master"])},
        effects={"age": {"wait": 0.5}, "degree": {"age": 2}},
        derived={"twice": "2 * wait"},
    )
    plans = rc.Greedy().fit(problem).explain(data[:1])
    assert plans.counterfactuals.iloc[0].tolist() == ["master", 24, 2, 4]
    assert plans.summary["cost"].item() == pytest.approx(2.1)
    assert "age then goes from 20 to 24" in str(plans)


def test_an_effect_adds_to_a_features_own_change():
    data = grid(tenure=range(5), age=range(20, 31))
    features = {"tenure": rc.Numeric(weight=9), "age": rc.Numeric(direction="up")}
    problem = toy(
        lambda x: np.minimum(x["tenure"] / 2, x["age"] / 25),
        data,
        features,
        effects={"tenure": {"age": 1}},
    )
    steps = rc.Greedy().fit(problem).explain(data[:1]).steps
    assert steps[["before", "after"]].to_numpy().tolist() == [[0, 2], [22, 25]]


def test_a_change_that_makes_a_formula_infinite_is_illegal():
    data = grid(debt=[1, 2], income=range(5)).eval("dti = debt / income")
    problem = toy(lambda x: 1.0 - x["income"], data, ["income"], derived={"dti": "debt / income"})
    assert rc.Greedy().fit(problem).explain(data[3:4]).counterfactuals.empty


def test_a_level_that_the_model_refuses_is_never_advised():
    problem = loan_problem(features={"savings": rc.Ordinal([*SAVINGS, "heaps"])})
    steps = rc.Greedy().fit(problem).explain(denied_loans(problem.model)).steps
    assert problem.copy is not None
    assert "never to heaps" in problem.describe()
    assert "some" in set(steps["after"]) <= set(SAVINGS)


def test_numpy_and_polars_tables():
    data = grid(a=np.arange(10.0), b=np.arange(10.0))
    model = LogisticRegression().fit(data.to_numpy(), data["a"] + data["b"] > 9)
    answers = []
    for table, feature, rule in (
        (data, "a", "a <= 7 + b"),
        (data.to_numpy(), 0, "x0 <= 7 + x1"),
        (pl.from_pandas(data), "a", "a <= 7 + b"),
    ):
        problem = rc.Problem(model, table, target=rc.Target(True), features=[feature], rules=[rule])
        answers.append(rc.Greedy().fit(problem).explain(table[:10]).counterfactuals.to_numpy())
    assert answers[0].tolist() == [[10 - b, b] for b in range(2, 10)]
    assert all(np.array_equal(answer, answers[0]) for answer in answers)


def test_a_function_gets_the_kind_of_table_that_the_data_was():
    data = pl.DataFrame({"a": range(5)})
    problem = toy(lambda x: x.select(pl.col("a") / 3).to_series(), data, ["a"])
    assert list(rc.Greedy().fit(problem).explain(data[:1]).counterfactuals["a"]) == [3]


def test_a_protected_column_need_not_reach_the_model():
    data = grid(a=range(10), sex=["f", "m"])
    model = LogisticRegression().fit(data[["a"]].to_numpy(), data["a"] > 4)
    problem = rc.Problem(model, data, target=rc.Target(True), features=["a"], protected=["sex"])
    assert list(rc.Greedy().fit(problem).explain({"a": 0}).counterfactuals["a"]) == [5]


def test_a_model_that_stops_working_is_not_blamed_on_the_rows():
    working = [True]
    method = rc.Greedy().fit(
        toy(lambda x: x["a"] * 1.0 if working else 1 / 0, grid(a=range(5)), ["a"])
    )
    working.clear()
    with pytest.raises(rc.ModelError, match="stopped working"):
        method.explain(grid(a=range(5)))


def test_a_fitted_method_can_be_sent_to_another_process():
    method = rc.Greedy().fit(loan_problem("forest", rules=["debt <= 200 * income"]))
    rows = denied_loans(loan_model("forest"), 10)
    twin = pickle.loads(pickle.dumps(method))
    pd.testing.assert_frame_equal(twin.explain(rows).steps, method.explain(rows).steps)
