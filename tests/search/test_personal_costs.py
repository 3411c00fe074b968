"""Personal weights and cost functions, against brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import recourse as rc

NAMES = ["a", "b", "c"]
GRID = pd.DataFrame(itertools.product(range(13), repeat=3), columns=NAMES)
FEATURES = {name: rc.Numeric(bounds=(0, 12), step=1, scale=1) for name in NAMES}
DATA = GRID.sample(400, random_state=0).reset_index(drop=True)
TARGET = rc.Target(at_least=20.25)


def curved(rows):
    return rows["a"] + 1.3 * rows["b"] + 0.8 * rows["c"] + 0.03 * rows["a"] * rows["c"]


MODELS = {
    "linear": LinearRegression().fit(DATA, curved(DATA)),
    "trees": GradientBoostingRegressor(n_estimators=30, random_state=0).fit(DATA, curved(DATA)),
    "function": curved,
}
DENIED = DATA[curved(DATA) < 16].head(12)


def sizes(before, after):
    return (after[NAMES] - before[NAMES]).abs()


def largest(before, after):
    return sizes(before, after).max(axis=1)


def length(before, after):
    return 1000 * np.sqrt((sizes(before, after) ** 2 * [1, 3, 2]).sum(axis=1))


def discounted(before, after):
    size = sizes(before, after)
    return size["a"] + 2 * size["b"] + size["c"] * np.where(size["b"] > 0, 0.2, 3)


def least_costs(model, cost):
    """`cost` takes an applicant's position, and the rows before and after."""
    approved = GRID[np.asarray(getattr(model, "predict", model)(GRID)) >= 20.25]
    rows = [DENIED.iloc[[i] * len(approved)].set_axis(approved.index) for i in range(len(DENIED))]
    return np.array([cost(i, before, approved).min() for i, before in enumerate(rows)])


@pytest.mark.parametrize(
    "method",
    [rc.Greedy(), rc.Auto(), rc.MIP(), rc.Prototype(), rc.BayesOpt(max_calls=40)],
    ids=repr,
)
def test_weights_switch_the_advice_row_by_row(method):
    data = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    model = LinearRegression().fit(data, data["a"] + data["b"])
    features = dict.fromkeys("ab", rc.Numeric(bounds=(0, 1), step=0.25, scale=1))
    problem = rc.Problem(model, data, target=rc.Target(at_least=0.99), features=features)
    rows = pd.DataFrame({"a": [0.0, 0.0], "b": [0.0, 0.0]}, index=["x", "y"])
    weights = pd.DataFrame({"a": [10, 1], "b": [2, 10]}, index=["y", "x"])
    plans = method.fit(problem).explain(rows, weights=weights)
    assert plans.steps["feature"].tolist() == ["a", "b"]
    assert plans.steps["cost"].tolist() == pytest.approx([1.1, 2.2])
    assert plans.summary["cost"].tolist() == pytest.approx([1.1, 2.2])


@pytest.mark.parametrize(
    ("kind", "method", "power"),
    [
        ("trees", rc.TreeSearch(), 1),
        ("linear", rc.LinearSearch(), 1),
        ("linear", rc.LinearSearch(), 2),
        ("linear", rc.MIP(), 1),
        ("linear", rc.MIP(), 2),
        *[(kind, rc.Greedy(), 1) for kind in MODELS],
    ],
)
def test_plans_are_cheapest_by_each_applicants_weights(kind, method, power):
    weights = np.exp(np.random.default_rng(1).normal(size=(len(DENIED), 3)))

    def cost(i, before, after):
        size = sizes(before, after)
        return (size**power + 0.1 * (size > 0)) @ weights[i]

    shape = ["scale", "squared"][power - 1]
    problem = rc.Problem(MODELS[kind], DATA, target=TARGET, features=FEATURES, cost=shape)
    given = dict(zip(NAMES, weights.T, strict=True))
    summary = method.fit(problem).explain(DENIED, weights=given).summary
    least = least_costs(MODELS[kind], cost)
    if isinstance(method, rc.Greedy):
        assert least.sum() - 1e-6 <= summary["cost"].sum(skipna=False) <= 1.05 * least.sum()
    else:
        assert (summary["status"] == "optimal").all()
        np.testing.assert_allclose(summary["cost"], least)


@pytest.mark.parametrize("cost", [largest, length, discounted])
@pytest.mark.parametrize("kind", MODELS)
def test_a_cost_function_is_minimised_though_it_is_no_sum(kind, cost):
    problem = rc.Problem(MODELS[kind], DATA, target=TARGET, features=FEATURES, cost=cost)
    plans = rc.explain(problem, DENIED)
    summary = plans.summary
    least = least_costs(MODELS[kind], lambda i, before, after: cost(before, after))
    assert (summary["status"] == "found").all()
    assert summary["lower_bound"].isna().all()
    np.testing.assert_allclose(summary["cost"], cost(DENIED, plans.counterfactuals))
    np.testing.assert_allclose(plans.steps.groupby("row")["cost"].sum(), summary["cost"])
    assert summary["cost"].sum() <= 1.03 * least.sum()


def test_a_cost_function_reads_personal_columns_and_takes_weights():
    def cost(before, after):
        size = sizes(before, after)
        return size["a"] * before["dislike"] + 2 * size["b"] + 9 * size["c"]

    model = MODELS["linear"]
    problem = rc.Problem(model, DATA.assign(dislike=1), target=TARGET, features=FEATURES, cost=cost)
    rows = pd.DataFrame({"a": 6, "b": 6, "c": 5, "dislike": [0.1, 10, 10]})
    plans = rc.explain(problem, rows, weights={"b": [1, 1, 100]})
    assert plans.steps["feature"].tolist() == ["a", "b", "c"]
    several = rc.explain(problem, rows.head(1), n_plans=3).steps
    assert several["feature"].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("cost", "words"),
    [
        (lambda before, after: 1.0, "a number for each"),
        (lambda before, after: None, "not None"),
        (lambda before, after: (after - before).abs(), "the shape"),
        (lambda before, after: ["dear"] * len(after), "something else"),
        (lambda before, after: (before - after).sum(axis=1), "0 or more"),
        (lambda before, after: after["a"] * np.nan, "NaN"),
        (lambda before, after: after["incme"], "KeyError: 'incme'"),
        (lambda rows: rows["a"], "two frames"),
        ("function", "or a function"),
    ],
)
def test_a_bad_cost_function_is_refused_by_name(cost, words):
    with pytest.raises(rc.ProblemError, match=words):
        rc.Problem(curved, DATA, target=TARGET, features=FEATURES, cost=cost)


def test_solvers_refuse_a_cost_function_and_a_saved_agent_needs_it_again(tmp_path):
    model = MODELS["linear"]
    problem = rc.Problem(model, DATA, target=TARGET, features=FEATURES, cost=largest)
    for solver in (rc.LinearSearch(), rc.TreeSearch(), rc.MIP(), rc.DACE()):
        with pytest.raises(rc.ProblemError, match="cannot prove plans under a cost function"):
            solver.fit(problem)
    agent = rc.PPO(steps=1).fit(problem)
    agent.save(tmp_path / "agent.rc")
    with pytest.raises(rc.FileError, match="with its Problem"):
        rc.load(tmp_path / "agent.rc", model)
    again = rc.load(tmp_path / "agent.rc", problem).explain(DENIED)
    pd.testing.assert_frame_equal(again.summary, agent.explain(DENIED).summary)


def test_a_cost_function_prices_features_and_actions_that_have_no_cost():
    def cost(before, after):
        return sizes(before, after) @ [100, 30, 1000]

    actions = {
        "try": rc.Action(sets={"b": "b + 2"}, chance=0.5),
        "buy": rc.Action(sets={"c": "c + 5"}, cost=250),
    }
    problem = rc.Problem(
        lambda rows: rows["a"] + rows["b"] + rows["c"],
        DATA,
        target=rc.Target(at_least=12),
        features={"a": FEATURES["a"]},
        actions=actions,
        cost=cost,
    )
    rows = pd.DataFrame({"a": [5, 5, 5], "b": 5, "c": 0})
    plans = rc.explain(problem, rows, weights={"a": [1, 2, 1], "try": [1, 1, 3]})
    expected = [60 + 0.5 * 200, 60 + 0.5 * 250, 200]
    assert plans.summary["expected_cost"].tolist() == pytest.approx(expected)
    assert problem.failure_cost > 1000


def test_dask_frames_take_one_weight_for_all_rows():
    dask = pytest.importorskip("dask.dataframe")
    problem = rc.Problem(MODELS["linear"], DATA, target=TARGET, features=FEATURES)
    method = rc.Greedy().fit(problem)
    rows = dask.from_pandas(DENIED, npartitions=2, sort=False)
    found = method.explain(rows, weights={"b": 9}).compute()
    assert (
        found["cost"].tolist() == method.explain(DENIED, weights={"b": 9}).summary["cost"].tolist()
    )
    with pytest.raises(rc.SettingError, match="one number"):
        method.explain(rows, weights={"b": [1] * len(DENIED)})


def test_the_evaluator_hands_out_weights_and_judges_by_them():
    problem = rc.Problem(MODELS["linear"], DATA, target=TARGET, features=FEATURES)
    rows = DATA.head(20)  # some need no plan
    weights = {"b": np.linspace(1, 9, len(rows))}
    unaware = rc.explain(problem, rows)
    aware = rc.explain(problem, rows, weights=weights).summary["cost"]
    methods = {"aware": rc.Auto(), "table": unaware, "plain": lambda own: own.assign(b=12, a=12)}
    report = rc.evaluate(problem, methods, rows, weights=weights, metrics=["gap"], singles=1)
    table = report.table
    assert table["message"].tolist() == ["", "", ""]
    assert table.loc["aware", "proximity"] == pytest.approx(aware[aware > 0].mean())
    assert table.loc["aware", "gap"] == pytest.approx(0)
    assert table.loc["table", "gap"] > 0.1


def test_the_evaluator_reports_a_cost_function():
    problem = rc.Problem(curved, DATA, target=TARGET, features=FEATURES, cost=length)
    far = DENIED.assign(a=12, b=12)
    table = rc.evaluate(problem, {"far": far, "ours": rc.Greedy()}, DENIED, singles=0).table
    assert table.loc["far", "proximity"] == pytest.approx(length(DENIED, far).mean())
    assert table.loc["ours", "proximity"] < table.loc["far", "proximity"]


def test_a_cost_function_that_reorders_its_rows_is_refused():
    def by_size(before, after):
        return (after - before).abs().sum(axis=1).sort_values()

    with pytest.raises(rc.ProblemError, match="own order"):
        rc.Problem(curved, DATA, target=TARGET, features=FEATURES, cost=by_size)
