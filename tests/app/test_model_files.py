import os
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBClassifier

import recourse as rc
from helpers import to_onnx
from lender import with_ids
from recourse.testing.loans import TEXTS, loan_model, loans, pipeline

ROWS, OUTCOME = loans(300)
GOOD = 1 * (OUTCOME == "good")
NUMBERS = ROWS[["debt", "late", "age"]]
# Levels in an order of their own, and a category of numbers.
KINDS = ROWS.astype(dict.fromkeys(["late", *TEXTS], "category"))
KINDS["savings"] = KINDS["savings"].cat.reorder_categories(["some", "none", "plenty", "little"])


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def opening(name, rows=ROWS, target="label = 1\nat_least = 0.7", more="", **settings):
        with_ids(rows).assign(result=GOOD).to_csv("train.csv", index=False)
        head = f'model = "{name}"\ndata = "train.csv"\nid = "id"\noutcome = "result"\n{more}\n'
        (tmp_path / "p.toml").write_text(f'{head}features = ["debt"]\n[target]\n{target}')
        return rc.read_problem("p.toml", **settings)

    return opening


def assert_scores(problem, expected, copied=True):
    found = (
        rc.Greedy(beam=1, tighten=False).fit(problem).explain(problem.data).summary["score_before"]
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert (problem.copy is not None) == copied, problem.gate.no_copy


def stopped_early():
    model = XGBClassifier(
        enable_categorical=True, early_stopping_rounds=3, learning_rate=0.9, n_jobs=1
    )
    return model.fit(KINDS[:200], GOOD[:200], eval_set=[(KINDS[200:], GOOD[200:])], verbose=False)


def catboost(rows, **settings):
    return CatBoostClassifier(
        8, verbose=0, allow_writing_files=False, thread_count=1, **settings
    ).fit(rows, GOOD)


def lightgbm():
    return LGBMClassifier(n_estimators=8, min_data_per_group=5, verbose=-1).fit(KINDS, GOOD)


@pytest.mark.parametrize(
    ("name", "make", "rows"),
    [
        ("m.txt", lightgbm, KINDS),
        ("m.skops", lightgbm, KINDS),
        ("m.json", stopped_early, KINDS),
        ("m.ubj", stopped_early, KINDS),
        ("m.cbm", lambda: catboost(NUMBERS), NUMBERS),
        ("m.skops", lambda: HistGradientBoostingClassifier(max_iter=5).fit(KINDS, GOOD), KINDS),
        ("m.skops", lambda: pipeline(RandomForestClassifier(3)).fit(ROWS, GOOD), ROWS),
    ],
)
def test_a_saved_model_and_a_csv_score_as_the_model_did(name, make, rows, opened):
    model = make()
    if name.endswith("skops"):
        skops.io.dump(model, name)
    else:
        getattr(model, "booster_", model).save_model(name)
    assert_scores(opened(name, rows), model.predict_proba(rows)[:, 1])


def test_a_boosters_output_may_be_bounded_without_a_label(opened):
    (model := lightgbm()).booster_.save_model("m.txt")
    assert_scores(opened("m.txt", KINDS, "at_most = 0.3"), model.predict_proba(KINDS)[:, 1])


@pytest.mark.parametrize("level", ["None", np.nan])
def test_the_model_says_whether_none_is_a_level_or_missing(level, opened):
    written = ROWS.replace(
        {"savings": {"none": "None"}, "housing": {"own": "01", "rent": "02", "free": "3"}}
    )
    seen = written.replace("None", level)
    model = pipeline(LogisticRegression(), encoder=OneHotEncoder(handle_unknown="ignore")).fit(
        seen, GOOD
    )
    skops.io.dump(model, "m.skops")
    assert_scores(opened("m.skops", written), model.predict_proba(seen)[:, 1])


def test_a_model_without_names_gets_its_columns_by_place(opened):
    model = LogisticRegression().fit(NUMBERS.to_numpy(), GOOD)
    skops.io.dump(model, "m.skops")
    with pytest.raises(rc.FileError, match="inputs option"):
        opened("m.skops")
    problem = opened(
        "m.skops", ROWS.iloc[:, ::-1], more='inputs = ["debt", "late", "age"]\nprotected = ["sex"]'
    )
    assert_scores(problem, model.predict_proba(NUMBERS.to_numpy())[:, 1])


@pytest.mark.parametrize("by_column", [True, False])
def test_onnx(by_column, opened, tmp_path):
    rows = (ROWS if by_column else NUMBERS).astype(
        {name: "float32" for name in ROWS.select_dtypes("number") if by_column or name in NUMBERS}
    )
    model = loan_model("logit") if by_column else LogisticRegression().fit(rows, OUTCOME)
    example = rows[:1].astype(dict.fromkeys(TEXTS, object)) if by_column else rows[:1].to_numpy()
    (tmp_path / "m.onnx").write_bytes(to_onnx(model, example).SerializeToString())
    problem = opened("m.onnx", rows, 'label = "good"\nat_least = 0.7')
    assert_scores(problem, model.predict_proba(rows)[:, 1], copied=False)


def test_a_function_gets_neither_the_id_nor_the_outcome(opened, tmp_path):
    (tmp_path / "own_rules.py").write_text("def score(rows):\n    return rows.sum(axis=1)\n")
    assert_scores(
        opened("own_rules:score", NUMBERS, "at_most = 900"), NUMBERS.sum(axis=1), copied=False
    )
    with pytest.raises(rc.FileError, match="has no attribute 'scor'"):
        opened("own_rules.py:scor")


def test_a_scorecard(opened, tmp_path):
    lines = [
        "feature;low;high;level;points",
        "debt;;2.000;;10,5",
        "debt;2.000;;;0",
        "sex;;;f;1",
        "sex;;;m;2",
    ]
    (tmp_path / "card.csv").write_text("\n".join(lines))
    problem = opened("card.csv", target="at_least = 510", more="base_points = 500")
    assert_scores(problem, 501 + 10.5 * (ROWS["debt"] < 2_000) + (ROWS["sex"] == "m"))


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_a_pickle_is_opened_only_on_request(opened, tmp_path):
    for name in ("m.pkl", "m.skops", "m.txt", "m.model"):
        (tmp_path / name).write_bytes(pickle.dumps(Trap()))
        with pytest.raises(
            rc.FileError, match="runs whatever code.*--allow-pickle" if name == "m.pkl" else name
        ):
            opened(name)
    assert not (tmp_path / "sprung").exists()
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(loan_model("logit")))
    assert opened("m.pkl", target='label = "good"', allow_pickle=True).copy.linear


def test_a_skops_file_is_not_trusted_on_its_own_word(opened):
    skops.io.dump(
        make_pipeline(FunctionTransformer(pd.read_pickle), LogisticRegression()), "m.skops"
    )
    with pytest.raises(rc.FileError, match=r"read_pickle, which could run code"):
        opened("m.skops")


@pytest.mark.parametrize(
    ("part", "value"), [("children_left", 10**6), ("children_right", 0), ("feature", 3)]
)
def test_a_tree_that_points_outside_itself_is_refused(part, value, opened):
    forest = RandomForestClassifier(2, max_depth=2).fit(NUMBERS, GOOD)
    boosted = HistGradientBoostingClassifier(max_iter=2).fit(NUMBERS, GOOD)
    getattr(forest.estimators_[1].tree_, part)[0] = value
    boosted._predictors[1][0].nodes[
        part.removeprefix("children_").replace("feature", "feature_idx")
    ][0] = value
    for model in (forest, boosted):
        skops.io.dump(model, "m.skops")
        with pytest.raises(rc.FileError, match="points outside"):
            opened("m.skops", NUMBERS)


def test_codes_that_an_encoder_knows_as_text_stay_text(opened):
    rows = ROWS.assign(housing=ROWS["housing"].map({"own": "1", "rent": "2", "free": "3"}))
    encoder = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    model = pipeline(LogisticRegression(), encoder=encoder).fit(rows, GOOD)
    skops.io.dump(model, "m.skops")
    assert_scores(opened("m.skops", rows), model.predict_proba(rows)[:, 1])


def test_a_wrapped_booster_gets_its_categories(opened):
    model = CalibratedClassifierCV(FrozenEstimator(make_pipeline(lightgbm()))).fit(KINDS, GOOD)
    skops.io.dump(model, "m.skops")
    assert_scores(opened("m.skops", KINDS), model.predict_proba(KINDS)[:, 1])


@pytest.mark.parametrize("padded", [True, False])
def test_a_model_that_lists_no_levels_is_asked_how_it_spells_them(padded, opened):
    written = ROWS[["debt", "savings"]].assign(savings=" " + ROWS["savings"])
    seen = written if padded else ROWS[["debt", "savings"]]
    (model := catboost(seen, cat_features=["savings"])).save_model("m.cbm")
    assert_scores(opened("m.cbm", written), model.predict_proba(seen)[:, 1], copied=False)


def test_catboost_keeps_its_link(opened):
    model = CatBoostRegressor(8, loss_function="Poisson", verbose=0, allow_writing_files=False)
    model.fit(NUMBERS[["debt", "age"]], NUMBERS["late"]).save_model("m.cbm")
    assert_scores(opened("m.cbm", NUMBERS, "at_most = 1"), model.predict(NUMBERS[["debt", "age"]]))


def test_a_scorecards_levels_type_the_data(opened, tmp_path):
    rows = NUMBERS.assign(kids=np.resize(["0", "1", "1", "2+"], 300), old=NUMBERS["age"] > 40)
    lines = ["debt,0,,1", "kids,,0,0", "kids,,1,10", "kids,,2+,20", "old,,TRUE,100", "old,,FALSE,0"]
    (tmp_path / "card.csv").write_text("\n".join(["feature,low,level,points", *lines]))
    expected = 1 + 10 * rows["kids"].str[0].astype(int) + 100 * rows["old"]
    assert_scores(opened("card.csv", rows, "at_least = 50"), expected)
