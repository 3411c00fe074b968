"""A saved agent and a record know their model, and a saved agent knows no one person."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
import safetensors
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import recourse as rc
from helpers import quick_ppo


def people(count=400):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "income": rng.integers(20, 90, count),
            "debt": rng.integers(0, 60, count).astype(float),
            "job": rng.choice(["clerk", "driver"], count).astype(object),
        }
    )
    rows.loc[::40, "debt"] = -9
    rows.loc[1::40, "debt"] = np.nan
    rows.loc[[2, 3, 4], "job"] = ["Lighthouse keeper", "Astronaut", "Astronaut"]
    return rows.astype({"job": "str"})


BINS = [
    {"feature": "income", "high": 50, "points": 0},
    {"feature": "income", "low": 50, "high": 88, "points": 30},
    {"feature": "income", "low": 88, "points": 31},
    {"feature": "debt", "low": 0, "points": 10},
    {"feature": "debt", "level": -9, "points": 1},
    {"feature": "debt", "points": 2},
    *({"feature": "job", "level": job, "points": k} for k, job in enumerate(people().job.unique())),
]


def card_problem(changed=None, as_function=False):
    table = pd.DataFrame(BINS)
    if changed is not None:
        table.loc[changed, "points"] += 1
    card = rc.Scorecard(table)
    model = card.predict if as_function else card
    return rc.Problem(
        model, people(), target=rc.Target(at_least=35), features=["income"], special=[-9]
    )


def stored(problem, folder):
    agent = rc.CGAN(steps=1).fit(problem)
    agent.save(folder / "agent.rc")
    rows = problem.data.dropna().iloc[10:12]
    return folder / "agent.rc", rc.Desk(agent, top=0).decide(rows).records()


def assert_told_apart(path, records, same, changed):
    assert rc.load(path, same.model).fitted
    assert rc.verify(same, records)["ok"].all()
    with pytest.raises(rc.FileError, match="another model"):
        rc.load(path, changed)
    assert rc.verify(changed, records)["faults"].str.contains("another model").all()


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.long
def test_a_change_in_any_bin_is_seen(tmp_path, as_function):
    same = card_problem(as_function=as_function)
    path, records = stored(same, tmp_path)
    for changed in range(len(BINS)):
        assert_told_apart(path, records, same, card_problem(changed, as_function))


def test_a_change_in_one_leaf_is_seen_even_if_made_in_place(tmp_path):
    rows = people().drop(columns="job")
    forest = RandomForestRegressor(3, random_state=0).fit(rows, np.sin(rows.income * rows.index))

    def problem(model):
        return rc.Problem(model, rows, target=rc.Target(at_least=0.5), features=["income"])

    changed = problem(forest)
    same = problem(copy.deepcopy(forest))
    path, records = stored(changed, tmp_path)
    forest[0].tree_.value[-1] += 1e-3
    assert_told_apart(path, records, same, changed)


def test_a_change_of_a_function_at_rare_amounts_is_seen(tmp_path):
    rows = people()[["income"]].assign(late=[3, 4, 5, 6, *[0, 1, 2] * 132])

    def problem(penalty):
        def score(table):
            return table["income"] - penalty * (table["late"] >= 4)

        return rc.Problem(score, rows, target=rc.Target(at_least=50), features=["income"])

    assert_told_apart(*stored(problem(0), tmp_path), problem(0), problem(30))


def test_a_change_of_the_models_own_threshold_is_seen(tmp_path):
    rows = people()[["income"]]

    def problem(threshold):
        model = FixedThresholdClassifier(LogisticRegression(alpha=100), threshold=threshold)
        model.fit(rows, rows["income"] > 50)
        return rc.Problem(model, rows, target=rc.Target(True), features=["income"])

    assert_told_apart(*stored(problem(0.5), tmp_path), problem(0.5), problem(0.501))


def encoded_model(rows, outcome):
    columns = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    return make_pipeline(columns, LogisticRegression(max_iter=999)).fit(rows, outcome)


MODELS = {
    "encoder": encoded_model,
    "function": lambda *given: encoded_model(*given).predict_proba,
    "lightgbm": LGBMClassifier(n_estimators=5, verbose=-1).fit,
    "xgboost": XGBClassifier(n_estimators=5, enable_categorical=True).fit,
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_rare_level_is_not_saved_and_its_holder_is_still_answered(tmp_path, kind):
    rows = people().dropna().drop(columns="debt")
    if kind in ("lightgbm", "xgboost"):
        rows = rows.astype({"job": "category"})
    model = MODELS[kind](rows, (rows["income"] + 20 * (rows["job"] == "clerk") > 70) * 1)
    features = {"income": rc.Numeric(), "job": rc.Categorical(levels=["clerk"])}
    problem = rc.Problem(model, rows, target=rc.Target(1, at_least=0.6), features=features)
    agent = quick_ppo().fit(problem)
    agent.save(tmp_path / "agent.rc")
    for given in (model, problem):
        loaded = rc.load(tmp_path / "agent.rc", given)
        loaded.save(tmp_path / "again.rc")
        for path in tmp_path.iterdir():
            assert b"Astronaut" not in path.read_bytes()
            assert b"Lighthouse" not in path.read_bytes()
        own, expected = (method.explain(rows[:12]).summary for method in (loaded, agent))
        pd.testing.assert_series_equal(own["score_before"], expected["score_before"])
        if kind != "function" or given is problem:
            pd.testing.assert_frame_equal(own, expected)
        typo = loaded.explain({"income": 80, "job": "clrek"}).summary
        assert typo["status"].item() == "invalid"


@pytest.mark.parametrize("cost", ["scale", "percentile"])
def test_one_persons_amount_does_not_show_in_a_saved_agent(tmp_path, cost):
    def saved_problem(amount):
        rows = people()[["income"]].assign(bonus=0.0, assets=people()["income"][::-1].to_numpy())
        rows.loc[7, ["bonus", "assets"]] = amount
        problem = rc.Problem(
            lambda x: x["income"] * 1.0,
            rows,
            target=rc.Target(at_least=50),
            features=["income", "bonus", "assets"],
            cost=cost,
        )
        rc.CGAN(steps=1).fit(problem).save(tmp_path / "agent.rc")
        with safetensors.safe_open(tmp_path / "agent.rc", "numpy") as file:
            return json.loads(file.metadata()["agent"])["problem"]

    assert saved_problem(48_213) == saved_problem(7_654_321)
