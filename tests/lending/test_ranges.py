"""Ranges against an oracle that scores every whole amount, or a fine comb of real ones."""

import itertools

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import recourse as rc

MODELS = {
    "trees": lambda: LGBMClassifier(n_estimators=25, min_child_samples=4, verbose=-1, n_jobs=1),
    "forest": lambda: RandomForestClassifier(10, random_state=0),
    "calibrated": lambda: CalibratedClassifierCV(MODELS["trees"](), cv=2),
    "linear": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "network": lambda: make_pipeline(
        StandardScaler(), MLPClassifier((8, 4), solver="lbfgs", max_iter=60, random_state=0)
    ),
}
DERIVED = {"derived": {"burden": "debt / income"}}
CASES = {
    "plain": ("trees", "int64", {}),
    "ties": ("forest", "int64", {}),
    "derived": ("trees", "int64", DERIVED),
    "real": ("trees", "float64", DERIVED),
    "single": ("trees", "float32", {}),
    "effect": ("trees", "int64", {"effects": {"debt": {"savings": 0.5}}}),
    "rule": ("trees", "int64", {"rules": ["debt <= 33 or debt >= 38", "income != 77"]}),
    "code": ("linear", "int64", DERIVED | {"special": [99]}),
    "outliers": ("linear", "int64", {"outliers": 0.1}),
    "band": ("linear", "float64", {"target": rc.Target(1, at_least=0.7, at_most=0.95)}),
    "calibrated": ("calibrated", "int64", {}),
    "classes": ("trees", "int64", {"classes": 3}),
    "network": ("network", "float64", DERIVED),
    "black box": ("trees", "int64", DERIVED | {"exact_copy": False}),
}


def make_case(family, dtype, settings):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "income": rng.uniform(20, 90, 400),
            "debt": rng.uniform(0, 90, 400),
            "savings": rng.uniform(100, 200, 400),
        }
    ).astype(dtype)
    merit = rows["income"] - rows["debt"] + rng.normal(0, 15, 400)
    if "derived" in settings:
        rows["burden"] = rows["debt"] / rows["income"]
    settings = dict(settings)
    labels = np.digitize(merit, [15] if settings.pop("classes", 2) == 2 else [0, 45])
    features = {
        "income": rc.Numeric("up", (20, 90), step=5, max_change=20),
        "debt": rc.Numeric("down", (10, 90), step=5, max_change=30),
    }
    settings = {"target": rc.Target(1, at_least=0.7), "features": features} | settings
    return rc.Problem(MODELS[family]().fit(rows, labels), rows, **settings), rows


def succeeds(problem, row, amounts):
    """Work out the effect, the formula and the rules by hand, and ask the model itself."""
    tried = pd.DataFrame([row] * len(amounts)).assign(**dict(amounts.items()))
    tried = tried.astype({name: problem.data[name].dtype for name in amounts})
    good = np.ones(len(tried), bool)
    if problem.spec.effects:
        tried["savings"] += 0.5 * (tried["debt"] - row["debt"])
        good &= tried["savings"] >= 0
    if "burden" in tried:
        tried["burden"] = tried["debt"] / tried["income"]
    for rule in problem.spec.rules:
        good &= tried.eval(rule)
    if problem.spec.profiles[0].special:
        good &= tried["income"] != 99
    if problem.formulas.outliers:
        good &= problem.formulas.outliers.violation(tried.to_numpy(float)) == 0
    score = problem.model.predict_proba(tried)[:, 1]
    return np.asarray(good & (score >= 0.7) & (score <= (problem.target.at_most or 1)))


def readable(step, whole):
    low, high = step.get("range", [step["after"]] * 2)
    far = [1e4, 1e9] if high is None else []
    low = 0 if low is None else low
    high = max(low, 130) if high is None else high
    return [*(np.arange(low, high + 1) if whole else np.unique(np.linspace(low, high, 97))), *far]


@pytest.mark.parametrize("name", CASES)
def test_every_amount_in_a_range_holds_and_no_end_is_false(name):
    family, dtype, settings = CASES[name]
    problem, rows = make_case(family, dtype, settings)
    rows = rows[problem.model.predict_proba(rows)[:, 1] < 0.7][:16]
    records = rc.Desk(rc.Greedy().fit(problem), top=0).decide(rows).records()
    ranges = 0
    for row, record in zip(rows.to_dict("records"), records, strict=True):
        for steps in (plan["steps"] for plan in record["plans"]):
            sides = {step["feature"]: readable(step, dtype == "int64") for step in steps}
            mixes = pd.DataFrame(itertools.product(*sides.values()), columns=list(sides))
            assert succeeds(problem, row, mixes).all(), steps
            for step in (step for step in steps if "range" in step):
                ranges += 1
                rises = step["after"] > step["before"]
                if end := step["range"][rises]:
                    past = np.array([1]) if dtype == "int64" else np.linspace(0, 1, 2_000)
                    beyond = pd.DataFrame([{s["feature"]: s["after"] for s in steps}] * len(past))
                    beyond[step["feature"]] = end + (past if rises else -past)
                    assert not succeeds(problem, row, beyond).all(), step
    assert ranges >= 3
    assert rc.verify(problem, records)["ok"].all()


@pytest.mark.parametrize(
    ("dtype", "amount", "text"),
    [
        ("int64", 20_000, "Reduce amount from 20,000 to 17,500"),  # too many amounts to score
        ("int64", 400, "Reduce amount from 400 to between 0 and 350"),
        ("float64", 400, "Reduce amount from 400 to 350"),  # fractions cannot all be scored
    ],
)
def test_a_black_box_promises_only_what_was_scored(dtype, amount, text):
    data = pd.DataFrame({"amount": np.linspace(0, amount, 101)}).astype(dtype)
    problem = rc.Problem(
        lambda rows: rows["amount"] / amount,
        data,
        target=rc.Target(at_most=0.875),
        features={"amount": rc.Numeric("down", (amount / 2, amount), step=50)},
    )
    [entry] = rc.Desk(rc.Greedy().fit(problem), top=0).decide(data[-1:]).entries(ranges=True)
    assert entry["plans"][0]["steps"][0]["text"] == text


def first_step(model, data, row, **settings):
    problem = rc.Problem(model, data, **settings)
    [entry] = rc.Desk(rc.Greedy().fit(problem), top=0).decide(row).entries(ranges=True)
    return entry["plans"][0]["steps"][0]


@pytest.mark.parametrize(
    ("settings", "row", "expected"),
    [
        ({"effects": {"debt": {"cash": 1}}}, {"cash": 45}, [35, 50]),  # cash may not pass 0
        ({"derived": {"size": "log(debt)"}}, {}, [1, 50]),
        ({"rules": ["debt <= cash"]}, {"cash": np.nan}, [None, 50]),
        ({"rules": ["debt >= 30 and debt <= cash"]}, {"cash": np.nan}, [30, 50]),
    ],
)
def test_a_range_ends_where_a_follower_or_a_rule_ends_it(settings, row, expected):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"debt": rng.integers(1, 99, 200), "cash": rng.uniform(0, 99, 200)})
    data.loc[:9, "cash"] = np.nan
    data["size"] = np.log(data["debt"])
    step = first_step(
        rc.Scorecard(
            [
                {"feature": "debt", "high": 51, "points": 1},
                {"feature": "debt", "low": 51, "points": 0},
            ]
        ),
        data,
        {"debt": 80, "cash": 90.0, "size": np.log(80)} | row,
        target=rc.Target(at_least=1),
        features={"debt": rc.Numeric("down", step=5)},
        **settings,
    )
    assert step["range"] == expected


def test_a_column_of_a_few_values_gets_no_range():
    data = pd.DataFrame({"term": [24, 36, 60] * 20})
    settings = {"target": rc.Target(at_most=40), "features": ["term"]}
    step = first_step(lambda rows: rows["term"], data, {"term": 60}, **settings)
    assert step["text"] == "Reduce term from 60 to 36"


def test_printed_amounts_are_rounded_into_the_range():
    bins = [(None, 1 / 3, 0), (1 / 3, 0.789, 1), (0.789, None, 0)]
    card = rc.Scorecard([{"feature": "x", "low": a, "high": b, "points": p} for a, b, p in bins])
    data = pd.DataFrame({"x": np.linspace(0, 1, 50)})
    features = {"x": rc.Numeric("up", (0, 1), step=1 / 3)}
    problem = rc.Problem(card, data, target=rc.Target(at_least=1), features=features)
    [entry] = rc.Desk(rc.Greedy().fit(problem), top=0).decide(data[:1]).entries(ranges=True)
    assert entry["plans"][0]["steps"][0]["text"].endswith(f"between {1 / 3!r} and 0.7")
