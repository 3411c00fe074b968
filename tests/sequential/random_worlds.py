"""Small random worlds, as plain values for `enumeration` and as a `Problem`.

Every number that moves a cell is a multiple of a power of two, so that no sum is rounded.
"""

import math
import random
from functools import cache

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import recourse as rc

GRADES = ["low", "mid", "high"]
LEVELS = ["grade", "job"]
RATIO = "abs(debt) / (abs(income) + 4)"
FAMILIES = ["linear", "trees", "black box"]
CUT_OFF = 0.55


@cache
def applicants(count=400):
    rng = np.random.default_rng(0)
    home = rng.integers(0, 3, count)
    data = pd.DataFrame(
        {
            "income": rng.integers(0, 17, count),
            "debt": rng.integers(0, 17, count),
            "late": rng.choice([0, 1, 2, 3, 4, np.nan, -9], count),
            "assets": rng.integers(0, 9, count),
            "spend": rng.integers(0, 33, count) / 4,
            "own": home == 0,
            "rent": home == 1,
        },
        dtype=float,
    )
    data["ratio"] = data["debt"] / (data["income"] + 4)
    data["grade"] = rng.choice(GRADES, count)
    data["job"] = rng.choice(["none", "part", "full"], count)
    return data


def points(rows):
    total = rows["income"] - rows["debt"] - rows["late"].fillna(2).clip(lower=0) - rows["ratio"]
    total += (rows["assets"] - rows["spend"]) / 2 + 3 * rows["own"] + 3 * (rows["job"] == "full")
    total += 2 * (rows["grade"] == "high") + (rows["grade"] != "low")
    return 1 / (1 + np.exp(-total.to_numpy(float) / 3))


@cache
def model_of(family):
    if family == "black box":
        return points
    data = applicants()
    columns = make_column_transformer(
        (SimpleImputer(), [name for name in data if name not in LEVELS]),
        (OneHotEncoder(sparse_output=False), LEVELS),
    )
    trees = RandomForestClassifier(7, max_depth=5, random_state=0)
    last = LogisticRegression(alpha=50, max_iter=500) if family == "linear" else trees
    return make_pipeline(columns, last).fit(data, points(data) > 0.5)


def score(family, rows):
    rows = rows[applicants().columns]
    return points(rows) if family == "black box" else model_of(family).predict_proba(rows)[:, 1]


def price(before, after):
    """A cost function, which reads frames and dicts alike."""
    moved = abs(after["income"] - before["income"]) + abs(after["debt"] - before["debt"])
    return 0.05 + moved * 0.13 + 0.21 * (after["job"] != before["job"])


def all_actions(rng):
    def cost():
        return round(rng.uniform(0.2, 1.5), 3)

    def chance():
        return round(rng.uniform(0.25, 0.9), 2)

    return {
        "save": {
            "sets": {"cash": "cash + 3", "assets": "assets + 1"},
            "cost": cost() / 3,
            "months": 1,
            "times": None,
        },
        "repay": {
            "sets": {"debt": "debt - x", "cash": "cash - x"},
            "amounts": rng.choice([range(1, 4), range(2, 9, 2), range(1, 15)]),
            "requires": rng.choice(
                ["x <= cash and x <= debt", "x <= cash + 4", "x != 3 and x <= 9"]
            ),
            "cost": f"{cost() / 4} + x * x / {rng.randint(15, 40)}",
        },
        "overtime": {
            "sets": {"income": "income + x"},
            "amounts": rng.choice([range(1, 4), range(1, 14)]),
            "chance": "1 - x / 16",
            "otherwise": {"spend": "spend + x / 4"} if rng.random() < 0.3 else {},
            "months": "x / 2",
        },
        "raise": {
            "sets": {"income": "income + max(old(income) / 4, 2)"},
            "chance": rng.choice([chance(), 'where(job == "full", 0.8, 0.35)']),
            "otherwise": rng.choice([{}, {"income": "income - 1"}]),
            "cost": cost(),
            "times": rng.choice([1, 2, None]),
        },
        "new job": {
            "sets": {"job": '"full"', "income": "income + 2"},
            "requires": 'job != "full"',
            "chance": chance(),
            "otherwise": {"job": 'where(job == "part", "none", job)'},
            "times": 2,
        },
        "study": {
            "sets": {"grade": 'where(grade == "low", "mid", "high")', "debt": "debt + 1"},
            "cost": cost() / 2,
            "months": 6,
            "times": 2,
        },
        "dispute": {
            "sets": {"late": "max(late - 2, 0)", "debt": "max(debt - 2, 0)"},
            "cost": rng.choice([cost(), f"{cost()} + late / 8"]),
            "chance": chance(),
            "requires": rng.choice(["debt > 0", "late > 0 and debt > 0"]),
        },
        "swap": {
            "sets": {"income": "debt", "debt": "income"},
            "cost": f"abs(debt - income) * {cost()}",
        },
        "budget": {
            "sets": {"spend": "spend / 2"},
            "cost": cost() / 2,
            "chance": rng.choice([1, chance()]),
        },
        "gamble": {
            "sets": {"debt": "debt + 1"},
            "chance": "min(max(assets / 8, 0), 1)",
            "otherwise": {"debt": "max(debt - 4, 0)"},
            "cost": rng.choice([0, cost()]),
        },
    }


def all_features(rng):
    def numeric(sign):
        limits = {"max_change": rng.choice([3, 5]), "scale": rng.choice([3, 5])}
        return {
            "kind": "numeric",
            "values": range(0, 21, rng.choice([1, 2])),
            "sign": sign,
        } | limits

    features = {
        "income": numeric(1),
        "debt": numeric(-1),
        "late": numeric(-1) | {"values": range(5)},
        "grade": {"kind": "ordinal", "levels": GRADES},
        "job": {"kind": "categorical", "transitions": {"none": ["part"], "part": ["full", "none"]}},
        "home": {"kind": "onehot", "columns": ["own", "rent"]},
    }
    return {name: own | {"weight": round(rng.uniform(0.5, 2), 3)} for name, own in features.items()}


def random_world(seed):
    rng = random.Random(seed)

    def some(options, count):
        return {name: options[name] for name in rng.sample(sorted(options), count)}

    def perhaps(options, odds):
        return {name: own for name, own in options.items() if rng.random() < odds}

    family = FAMILIES[seed % 3]
    actions = some(all_actions(rng), rng.randint(3, 5))
    features = some(all_features(rng), rng.choice([0, 0, 1, 2]))
    size = sum(len(action.get("amounts", [0])) for action in actions.values()) + 3 * len(features)
    cost = rng.choice(["scale", "squared", "percentile", "function"])
    effect = ("debt", "assets", 0.5, rng.choice(["block", "stop"]))
    rules = ["debt >= old(debt) - 5", "income <= old(income) + 6", "cash >= 0"]
    amounts = {name: (2, 6) for name, action in actions.items() if "amounts" in action}
    return {
        "family": family,
        "accepts": lambda rows: score(family, rows) >= CUT_OFF,
        "levels": LEVELS,
        "actions": actions,
        "features": features,
        "max_changes": rng.choice([1, 2]),
        "horizon": 5 if size < 6 else 4 if size < 10 else 3,
        "failure_cost": rng.choice([2.5, 8.0, 40.0]),
        "cost": cost,
        "price": price if cost == "function" else None,
        "rules": [rule for rule in rules if rng.random() < 0.2],
        "derived": {"ratio": RATIO},
        "effects": [effect] * (rng.random() < 0.3),
        "causes": perhaps({"spend": "income / 4"}, 0.3),
        "valid": perhaps({"debt": (0, 20), "income": (0, 20)}, 0.3),
        "freeze": list(perhaps(dict.fromkeys([*actions, *features, "assets", "job"]), 0.07)),
        "bounds": perhaps({"income": (3, 14), "cash": (1, math.inf), **amounts}, 0.15),
        "weights": {name: rng.choice([0.25, 3]) for name in perhaps(actions | features, 0.15)},
    }


def _action(action):
    settings = {name: own for name, own in action.items() if name != "amounts"}
    if amounts := action.get("amounts"):
        settings["amount"] = rc.Numeric(bounds=(amounts[0], amounts[-1]), step=amounts.step)
    return rc.Action(**settings)


def _feature(feature):
    weight = feature["weight"]
    if feature["kind"] == "ordinal":
        return rc.Ordinal(feature["levels"], direction="up", weight=weight)
    if feature["kind"] == "categorical":
        return rc.Categorical(transitions=feature["transitions"], weight=weight)
    if feature["kind"] == "onehot":
        return rc.OneHot(feature["columns"], weight=weight)
    values = feature["values"]
    return rc.Numeric(
        direction="up" if feature["sign"] > 0 else "down",
        bounds=(values[0], values[-1]),
        step=values.step,
        max_change=feature["max_change"],
        scale=feature["scale"],
        weight=weight,
    )


def problem_of(world):
    is_function = world["family"] == "black box"
    problem = rc.Problem(
        model_of(world["family"]),
        applicants(),
        target=rc.Target(at_least=CUT_OFF) if is_function else rc.Target(True, at_least=CUT_OFF),
        actions={name: _action(action) for name, action in world["actions"].items()},
        features={name: _feature(feature) for name, feature in world["features"].items()},
        state={"cash": 0},
        special=[-9],
        max_changes=world["max_changes"],
        cost=world["price"] or world["cost"],
        effects={
            source: {column: rc.Effect(rate, at_limit=at_limit)}
            for source, column, rate, at_limit in world["effects"]
        },
        valid={name: rc.Valid(low=low, high=high) for name, (low, high) in world["valid"].items()},
        **{name: world[name] for name in ("horizon", "failure_cost", "rules", "derived", "causes")},
    )
    assert (problem.copy is None) == is_function
    for feature in problem.spec.features:  # the percentiles are inferred, and tested elsewhere
        world["features"][feature.name]["curve"] = feature.knots, feature.shares
    return problem


def rows_of(world, seed, count=4):
    """Draw some applicants who are not far from approval, and one who needs no plan."""
    data = applicants()
    scores = score(world["family"], data)
    near = data[(scores > 0.15) & (scores < CUT_OFF)].sample(count, random_state=seed)
    rows = pd.concat([near, data[scores >= CUT_OFF].sample(1, random_state=seed)])
    return rows.assign(cash=np.random.default_rng(seed).integers(0, 7, len(rows)).astype(float))
