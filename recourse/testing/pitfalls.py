"""Inputs on which recourse libraries have been known to fail."""

import csv
import io
import json
import tracemalloc
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import recourse as rc

from .loans import TEXTS, denied_loans, loan_problem, loans
from .subject import Fit, check, optional
from .toys import changed_sets, grid, toy

AB = grid(a=range(4), b=range(4))


def final(method: rc.Method, **row: Any) -> Any:
    return method.explain(pd.DataFrame([row])).counterfactuals.iloc[0].to_dict()


@check()
def two_changes_that_work_only_together(fit: Fit) -> None:
    method = fit(toy(lambda x: ((x["a"] >= 1) & (x["b"] >= 1)) * 1.0, AB, ["a", "b"]))
    assert final(method, a=0, b=0) == {"a": 1, "b": 1}


@check("stump", "rare positives", "early stopping")
def xgboost_approves_the_plan(fit: Fit, kind: str) -> None:
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice([0.1, 0.2], 300) if kind == "stump" else rng.random(300)})
    y = X["a"] > (0.15 if kind == "stump" else 0.9)
    if kind == "early stopping":
        model = optional("xgboost").XGBClassifier(early_stopping_rounds=2)
        model.fit(X, y, eval_set=[(X, y ^ (rng.random(300) < 0.05))], verbose=False)
    else:
        model = (
            optional("xgboost")
            .XGBClassifier(n_estimators=1 if kind == "stump" else 10, max_depth=1)
            .fit(X, y)
        )
    problem = rc.Problem(model, X, target=rc.Target(1), features={"a": rc.Numeric(step=0.001)})
    after = fit(problem).explain(X[model.predict(X) == 0][:10]).counterfactuals
    assert problem.copy is not None
    assert list(model.predict(after)) == [1] * 10
    assert not model.predict(after - 0.001).any()


@check("words", "numbers")
def each_row_aims_at_the_stated_target(fit: Fit, labels: str) -> None:
    bad, good = ("bad", "good") if labels == "words" else (1, 0)
    model = LogisticRegression().fit(AB, np.where(AB["a"] + AB["b"] > 3, good, bad))
    method = fit(rc.Problem(model, AB, target=rc.Target(good), features=["a", "b"]))
    plans = method.explain(AB.iloc[[0, -1, 1]])
    assert list(plans.summary["status"])[1] == "already_met"
    assert list(model.predict(plans.counterfactuals)) == [good, good]


@check()
def an_upper_cut_off_on_default(fit: Fit) -> None:
    X = grid(debt=range(100))
    model = LogisticRegression(alpha=100).fit(X, X["debt"] > 50)
    problem = rc.Problem(model, X, target=rc.Target(True, at_most=0.08), features=["debt"])
    safe = X["debt"][model.predict_proba(X)[:, 1] <= 0.08]
    assert final(fit(problem), debt=90) == {"debt": safe.max()}


@check("logit", "logit as a black box", "xgboost", "xgboost as a black box")
def a_score_exactly_on_the_cut_off_counts(fit: Fit, case: str) -> None:
    kind = LogisticRegression if "logit" in case else optional("xgboost").XGBClassifier
    exact_copy = "black box" not in case
    X = grid(a=list(range(10)) * 20)
    model = kind().fit(X, np.arange(200) // 10 < 2 * X["a"])
    cut_off = float(model.predict_proba(X[:10])[6, 1])
    target = rc.Target(1, at_least=cut_off)
    problem = rc.Problem(model, X, target=target, features=["a"], exact_copy=exact_copy)
    plans = fit(problem).explain(X.iloc[[2, 6]])
    assert list(plans.summary["status"])[1] == "already_met"
    assert list(plans.counterfactuals["a"]) == [6]


@check(0, 1)
def a_fixed_threshold_classifier_keeps_its_threshold(fit: Fit, label: int) -> None:
    X = grid(a=range(100))
    model = FixedThresholdClassifier(LogisticRegression(alpha=100), threshold=0.9).fit(
        X, X["a"] // 50
    )
    method = fit(rc.Problem(model, X, target=rc.Target(label), features=["a"]))
    wanted = X["a"][model.predict(X) == label]
    assert method.problem.copy is not None
    assert final(method, a=99 * (1 - label)) == {"a": wanted.min() if label else wanted.max()}


@check()
def the_most_helpful_column_is_immutable(fit: Fit) -> None:
    method = fit(toy(lambda x: x["a"] + x["b"] / 3, AB, {"b": rc.Numeric(direction="up")}))
    assert final(method, a=0, b=0) == {"a": 0, "b": 3}
    stricter = fit(toy(method.problem.model, AB, {"b": rc.Numeric(direction="up")}, at_least=2))
    assert list(stricter.explain({"a": 0, "b": 3}).summary["status"]) == ["impossible"]


@check()
def a_value_outside_its_bounds_may_stay(fit: Fit) -> None:
    features = {"a": rc.Numeric(bounds=(30, 40), scale=1), "b": rc.Numeric(scale=1)}
    method = fit(toy(lambda x: x["a"] / 30 + x["b"], grid(a=[10, 35], b=range(4)), features))
    assert final(method, a=10, b=0) == {"a": 10, "b": 1}
    assert method.explain({"a": 10, "b": 0}, freeze=["b"]).counterfactuals["a"].item() == 30


@check()
def a_rule_between_two_changeable_columns(fit: Fit) -> None:
    data = grid(late_30=range(6), late_90=range(6)).query("late_90 <= late_30")
    rules = ["late_90 <= late_30"]
    method = fit(toy(lambda x: 2.0 - x["late_30"], data, list(data), rules=rules))
    after = method.explain(data.query("late_30 > 1")).counterfactuals
    assert list(after["late_30"]) == [1] * 18
    assert list(after["late_90"]) == list(data.query("late_30 > 1")["late_90"].clip(upper=1))


@check()
def dummies_are_one_feature(fit: Fit) -> None:
    data = pd.DataFrame({"own": [0, 1, 0], "rent": [0, 0, 1]})
    features = {"housing": rc.OneHot(["own", "rent"])}
    plans = fit(toy(lambda x: x["own"] + 0.9 * x["rent"], data, features)).explain(data)
    assert plans.counterfactuals.to_dict("list") == {"own": [1, 1], "rent": [0, 0]}
    assert list(plans.summary["n_changes"]) == [1, 0, 1]
    both = fit(toy(lambda x: x["own"] + x["rent"], data, features, at_least=2))
    assert both.explain(data).counterfactuals.empty


@check()
def a_derived_column_is_recomputed(fit: Fit) -> None:
    data = grid(debt=range(0, 100, 10), income=[50, 100]).eval("dti = debt / income")
    derived = {"dti": "debt / income"}
    method = fit(toy(lambda x: -x["dti"], data, ["debt"], at_least=-0.3, derived=derived))
    plans = method.explain({"debt": 80, "income": 100, "dti": 0.8})
    assert plans.counterfactuals.iloc[0].to_dict() == {"debt": 30, "income": 100, "dti": 0.3}
    assert list(plans.summary["n_changes"]) == [1]


@check()
def a_degree_cannot_be_handed_back(fit: Fit) -> None:
    degrees = ["school", "bachelor", "master"]
    features = {"degree": rc.Ordinal(degrees, direction="up")}
    data = grid(degree=degrees)
    method = fit(toy(lambda x: (x["degree"] == "bachelor") * 1.0, data, features))
    assert list(method.explain(data).summary["status"])[1:] == ["already_met", "impossible"]


@check()
def age_follows_tenure(fit: Fit) -> None:
    data = grid(tenure=range(10), age=range(20, 60, 5))
    settings: dict[str, Any] = {"effects": {"tenure": {"age": 1}}, "protected": ["age"]}
    method = fit(toy(lambda x: x["tenure"] / 5, data, ["tenure"], **settings))
    assert final(method, tenure=2, age=30) == {"tenure": 5, "age": 33}


@check("a", "b")
def weights_steer_the_advice(fit: Fit, advice: str) -> None:
    features = {name: rc.Numeric(weight=1 if name == advice else 10) for name in "ab"}
    plans = fit(toy(lambda x: 1.0 * x["a"] + x["b"], AB, features)).explain(AB[:1])
    assert changed_sets(plans) == [{advice}]


@check()
def two_routes_give_two_plans(fit: Fit) -> None:
    data = grid(a=range(3), b=range(3), c=range(3), d=range(3))
    method = fit(toy(lambda x: ((x["a"] >= 1) | (x["b"] * x["c"] >= 1)) * 1.0, data, list(data)))
    assert changed_sets(method.explain(data[:1], n_plans=5)) == [{"a"}, {"b", "c"}]


@check()
def one_hopeless_row_does_not_stop_the_rest(fit: Fit) -> None:
    rows = pd.DataFrame({"a": 0, "b": [0] * 50 + [1] + [0] * 49})
    plans = fit(toy(lambda x: x["a"] * (x["b"] == 0) * 1.0, AB, ["a"])).explain(rows)
    assert len(plans.counterfactuals) == 99
    assert plans.summary["status"][50] in ("impossible", "not_found")


@check()
def a_single_stump(fit: Fit) -> None:
    model = DecisionTreeClassifier(max_depth=1).fit(AB, AB["a"] >= 2)
    method = fit(rc.Problem(model, AB, target=rc.Target(True), features=["a", "b"]))
    assert final(method, a=0, b=0) == {"a": 2, "b": 0}


@check()
def a_function_that_returns_only_labels(fit: Fit) -> None:
    def decide(rows: pd.DataFrame) -> Any:
        return np.where(rows["a"] + 2 * rows["b"] >= 8, "yes", "no")

    method = fit(rc.Problem(decide, AB, target=rc.Target("yes"), features=["a", "b"]))
    assert final(method, a=0, b=0) == {"a": 2, "b": 3}


@check()
def dtypes_reach_the_model_and_come_back(fit: Fit) -> None:
    dtypes = {"term": "category", "flag": bool, "count": "Int64", "city": "string", "n": "int8"}
    data = grid(term=[36, 60], flag=[0, 1], count=range(3), city=["x", "y"], n=range(3))
    data = data.astype(dtypes)

    def score(rows: pd.DataFrame) -> Any:
        assert rows.dtypes.equals(data.dtypes)
        parts = [rows["term"] == 60, rows["flag"], rows["count"] > 0, rows["city"] == "y"]
        return sum(part.astype(float) for part in [*parts, rows["n"] > 0]) / 5

    method = fit(toy(score, data, list(data)))
    after = method.explain(data[:1]).counterfactuals
    assert after.dtypes.equals(data.dtypes)
    assert after.iloc[0].tolist() == [60, True, 1, "y", 1]
    loose = {"term": 36, "flag": False, "count": 0.0, "city": "x", "n": 0}
    assert list(final(method, **loose).values()) == [60, True, 1, "y", 1]


@check()
def a_typing_mistake_is_invalid_and_an_extreme_is_answered(fit: Fit) -> None:
    towns = [f"town {i}" for i in range(25)]
    data = grid(a=range(4), income=[10, 15, 20], housing=["own", "rent"], town=towns)

    def score(rows: pd.DataFrame) -> Any:
        if (rows["town"] == "atlantis").any():
            raise KeyError("no such town")
        return rows["a"] / np.where(rows["town"] == "new town", 3, 1)

    cells = [("town", "new town"), ("income", 40), ("town", "atlantis"), ("housing", "rnet")]
    cells += [("income", 10**9), ("income", -10), ("income", np.nan)]
    rows = pd.DataFrame([{**data.iloc[0], name: cell} for name, cell in cells])
    plans = fit(toy(score, data, ["a", "income"])).explain(rows)
    pd.testing.assert_frame_equal(plans.counterfactuals, rows[:2].assign(a=[3, 1]))
    assert list(plans.summary["status"][2:]) == ["invalid"] * 5
    for (name, _), message in zip(cells, plans.summary["message"], strict=True):
        assert message.startswith(f"{name} is ")


@check()
def many_rows_with_an_id_column(fit: Fit) -> None:
    count = 100_000
    data = pd.DataFrame({"id": [f"id-{i}" for i in range(count)], "a": np.arange(count) % 150})
    model = make_pipeline(make_column_transformer(("passthrough", ["a"])), LinearRegression())
    model.fit(data, data["a"])
    method = fit(toy(model, data, ["a"], at_least=0.5))
    tracemalloc.start()
    after = method.explain(data).counterfactuals
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    pd.testing.assert_frame_equal(after, data[data["a"] == 0].assign(a=1))
    assert method.problem.copy is not None
    assert peak < 100e6


@check()
def a_pipeline_is_taken_whole(fit: Fit) -> None:
    problem = loan_problem("forest")
    assert isinstance(problem.model[-1], RandomForestClassifier)
    steps = fit(problem).explain(denied_loans(problem.model, 24)).steps
    assert set(steps["feature"]) - {"housing"} == {"income", "debt", "late", "savings"}


def _booster(library: str) -> Any:
    if library == "xgboost":
        settings = {"max_depth": 3, "enable_categorical": True, "max_cat_to_onehot": 1}
        return optional(library).XGBClassifier(n_estimators=15, **settings)
    if library == "lightgbm":
        return optional(library).LGBMClassifier(n_estimators=15, verbose=-1, min_data_per_group=5)
    return HistGradientBoostingClassifier(max_iter=15)


@check("xgboost", "lightgbm", "scikit-learn")
def native_categories_in_any_order(fit: Fit, library: str) -> None:
    model = _booster(library)
    X, y = loans()
    X = X.astype(dict.fromkeys(TEXTS, "category"))
    model.fit(X, y == "good")
    problem = rc.Problem(model, X, target=rc.Target(1), features=["debt", "savings", "housing"])
    method = fit(problem)
    rows = X[model.predict(X) == 0][:20]
    shuffled = rows.assign(
        **{c: rows[c].cat.reorder_categories(rows[c].cat.categories[::-1]) for c in TEXTS}
    )
    plans = method.explain(rows)
    assert problem.copy is not None
    assert "savings" in set(plans.steps["feature"])
    assert model.predict(plans.counterfactuals).all()
    pd.testing.assert_frame_equal(method.explain(shuffled).steps, plans.steps)


@check("nan", "none", "na")
def missing_cells_and_codes_are_left_alone(fit: Fit, missing: str) -> None:
    cells = {
        "nan": pd.Series([np.nan, -9, -8]),
        "none": pd.Series([None, -9, -7], dtype=object),
        "na": pd.Series([pd.NA, -7, -8], dtype="Int64"),
    }[missing]
    data = grid(a=[-9, -8, -7, 0, 1, 2, 3, 4], b=range(4))
    features = {"a": rc.Numeric(weight=0.01), "b": rc.Numeric()}

    def score(rows: pd.DataFrame) -> Any:
        return (rows["a"].fillna(-20) >= -7) * (rows["a"].fillna(0) != -7) + rows["b"] / 3

    rows = pd.DataFrame({"a": cells, "b": 0})
    valid = {"a": rc.Valid(missing=True)}
    plans = fit(toy(score, data, features, special=[-7, -8, -9], valid=valid)).explain(rows)
    pd.testing.assert_frame_equal(plans.counterfactuals, rows.assign(b=3))


@check()
def nothing_is_advised_to_become_a_code(fit: Fit) -> None:
    features = {"a": rc.Numeric(bounds=(-10, 5), special=[-7, -8])}
    method = fit(toy(lambda x: -x["a"] / 7, grid(a=range(6)), features))
    assert final(method, a=0) == {"a": -9}


@check()
def every_status_is_exported(fit: Fit) -> None:
    features = {"a": rc.Numeric(direction="up")}
    method = fit(toy(lambda x: x["a"] - x["b"] * 1.0, AB, features))
    rows = pd.DataFrame({"a": [3, 0, 3, 0, np.inf], "b": np.array([0, 0, 9, 9, 0], np.int32)})
    plans = method.explain(rows)
    statuses = list(plans.summary["status"])
    assert {"already_met", "impossible", "invalid"} <= set(statuses)
    records = json.loads(plans.to_json(), parse_constant=int)  # which refuses NaN
    lines = list(csv.DictReader(io.StringIO(plans.to_csv())))
    assert [r["status"] for r in records] == [line["status"] for line in lines] == statuses
    assert lines[1]["plan"] == "Increase a from 0 to 1"
    assert records[4]["score_before"] is None
