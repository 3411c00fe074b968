"""A model's file is scored as its owner scores the model, or the problem file is asked."""

import io
import json
import pickle
import re
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
import xgboost
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from onnx import TensorProto, helper, numpy_helper
from scipy.stats import loguniform
from sklearn.cluster import BisectingKMeans, FeatureAgglomeration
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.model_selection import RandomizedSearchCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler
from sklearn.random_projection import SparseRandomProjection
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

import recourse as rc
from helpers import to_onnx
from lender import refusal, run
from recourse.app.own_scores import score
from recourse.app.problem_file import open_setup

RNG = np.random.default_rng(3)
COUNT = 240
GROUP = RNG.integers(0, 4, COUNT)
ROWS = pd.DataFrame({"pay": RNG.integers(10, 99, COUNT), "owed": RNG.integers(1, 50, COUNT)})
GOOD = 1 * (ROWS["pay"] - ROWS["owed"] + 40 * (GROUP % 2) + RNG.normal(0, 8, COUNT) > 50)
CELLS = ROWS.to_numpy(np.float32)
ZONES = ROWS.assign(zone=GROUP + 1)
CODED = ROWS.assign(owed=ROWS["owed"].mask((GROUP == 0) & (GOOD == 0), -8))
HALF = "label = 1\nat_least = 0.5"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(model, rows, more="", target=HALF, **settings):
    rows.to_csv("train.csv", index=False)
    head = f'model = "{model}"\ndata = "train.csv"\nfeatures = ["pay"]\n'
    Path("p.toml").write_text(f"{head}{more}\n[target]\n{target}", "utf-8")
    return rc.read_problem("p.toml", **settings)


def assert_scores(problem, expected):
    """The rows are read as applicants are, so this holds for what the model is given in the end."""
    plans = rc.Greedy(beam=1, tighten=False).fit(problem).explain(problem.data[:40])
    np.testing.assert_allclose(plans.summary["score_before"], expected[:40], atol=1e-4)


def as_category(rows, levels, **settings):
    return rows.assign(zone=pd.Categorical.from_codes(GROUP, levels, **settings))


def saved_xgboost(rows, old=False, **settings):
    model = XGBClassifier(n_estimators=6, max_depth=3, enable_categorical=True, **settings)
    model.fit(rows, GOOD).save_model("m.json")
    if old:  # versions before 3.1 lack this section
        content = json.loads(Path("m.json").read_text())
        del content["learner"]["gradient_booster"]["model"]["cats"]
        Path("m.json").write_text(json.dumps(content))
    return model.predict_proba(rows)[:, 1]


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (ZONES, {"feature_types": ["q", "q", "c"]}),
        (as_category(ROWS, [1, 2, 3, 4]), {}),
        (as_category(ROWS, ["a", "b", "c", "d"]), {}),
        (as_category(ROWS, ["Köln", "Ulm", "Zürich", "Évry"]), {}),
    ],
)
def test_xgboost_categories_need_no_key_where_the_file_settles_them(rows, settings, old):
    expected = saved_xgboost(rows, old, **settings)
    assert_scores(opened("m.json", rows), expected)


def test_xgboost_levels_in_an_order_that_the_file_lacks_are_asked():
    rows = as_category(ROWS, ["low", "mid", "high", "top"])
    expected = saved_xgboost(rows, old=True)
    with pytest.raises(rc.ProblemError, match=r'categories.zone = \["high", "low", "mid", "top"\]'):
        opened("m.json", rows)
    with pytest.raises(rc.FileError, match="lacks the level 'top'"):
        opened("m.json", rows, 'categories.zone = ["low", "mid", "high"]')
    problem = opened("m.json", rows, 'categories.zone = ["low", "mid", "high", "top"]')
    assert_scores(problem, expected)


def test_an_old_xgboost_file_that_cannot_be_replayed_takes_an_answer_or_the_scores():
    rows = as_category(ROWS, [1, 2, 3, 4])
    expected = saved_xgboost(rows, old=True, subsample=0.8)
    with pytest.raises(rc.ProblemError, match=r'categories.zone = "values"'):
        opened("m.json", rows)
    assert_scores(opened("m.json", rows, "categories.zone = [1, 2, 3, 4]"), expected)
    assert_scores(opened("m.json", rows.assign(own=expected), 'scores = "own"'), expected)


@pytest.mark.parametrize(("code", "missing"), [(-8, -8), (-8, np.nan), (0, 0), (0, np.nan)])
def test_the_trees_show_what_xgboost_took_as_missing(code, missing):
    rows = CODED.replace(-8, code)
    expected = saved_xgboost(rows, missing=missing)
    assert_scores(opened("m.json", rows), expected)


def test_missing_is_asked_only_if_no_split_rules_the_code_out():
    expected = saved_xgboost(CODED, subsample=0.8)
    assert_scores(opened("m.json", CODED), expected)
    expected = saved_xgboost(CODED, subsample=0.8, missing=-8)
    with pytest.raises(rc.ProblemError, match="missing = -8 "):
        opened("m.json", CODED)
    assert_scores(opened("m.json", CODED, "missing = -8"), expected)
    assert "Answer that in the file" in run("init m.json train.csv -o q.toml").stderr
    assert "\n# missing = -8 " in Path("q.toml").read_text()


def test_a_bare_booster_is_told_what_is_missing():
    matrix = xgboost.DMatrix(CODED, GOOD, missing=-8)
    booster = xgboost.train({"objective": "binary:logistic"}, matrix, 4)
    booster.save_model("m.ubj")
    assert_scores(opened("m.ubj", CODED), booster.predict(matrix))


def test_a_second_model_gets_the_same_codes_whichever_levels_a_batch_has():
    rows = as_category(ROWS, ["a", "b", "c", "d"])
    expected = saved_xgboost(rows, old=True)
    opened("m.json", rows)
    setup = open_setup(Path("p.toml"), allow_pickle=False)
    second = setup.other_model("m.json", allow_pickle=False)
    np.testing.assert_allclose(second(setup.problem.data[GROUP == 3])[1], expected[GROUP == 3])


def small_lightgbm():
    return LGBMClassifier(n_estimators=6, min_child_samples=5, min_data_per_group=5, verbose=-1)


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (as_category(ZONES.rename(columns={"zone": "kids"}), [1, 2, 3, 4], ordered=True), {}),
        (as_category(ROWS, [60, 12, 36, 24], ordered=True), {}),
        (as_category(ROWS, ["01", "02", "03", "04"], ordered=True), {}),
        (ZONES, {"categorical_feature": ["zone"]}),
    ],
)
def test_lightgbm_categories_of_numbers(rows, settings):
    model = small_lightgbm().fit(rows, GOOD, **settings)
    model.booster_.save_model("m.txt")
    assert_scores(opened("m.txt", rows), model.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("levels", [["d", "b", "a", "c"], [40, 10, 30, 20]])
def test_lightgbm_trained_on_codes_asks_for_their_levels(levels):
    codes = ROWS.assign(zone=GROUP)
    data = lightgbm.Dataset(codes, GOOD, categorical_feature=["zone"])
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1, "min_data_per_group": 5}, data, 5
    )
    booster.save_model("m.txt")
    rows = as_category(ROWS, levels)
    with pytest.raises(rc.ProblemError, match="trained on codes for zone"):
        opened("m.txt", rows)
    answer = f"categories.zone = {json.dumps(levels)}"
    assert_scores(opened("m.txt", rows, answer), booster.predict(codes))


@pytest.mark.parametrize("levels", [["NA", "01", "x", "True"], [7, 3, 9, 5]])
@pytest.mark.parametrize(
    "last",
    [
        small_lightgbm(),
        XGBClassifier(n_estimators=4, enable_categorical=True),
        HistGradientBoostingClassifier(max_iter=4),
    ],
)
def test_a_pipeline_that_ends_in_native_categories(last, levels):
    rows = as_category(ROWS, levels)
    columns = make_column_transformer((StandardScaler(), ["owed"]), remainder="passthrough")
    model = make_pipeline(columns.set_output(transform="pandas"), last).fit(rows, GOOD)
    skops.io.dump(model, "m.skops")
    assert_scores(opened("m.skops", rows), model.predict_proba(rows)[:, 1])


@pytest.mark.parametrize(
    ("trained", "written"),
    [
        (["True", "False"] * 2, None),
        (["true", "false"] * 2, ["TRUE", "FALSE"] * 2),
        ([True, False] * 2, None),
        (["01", "02", "NA", "1.0"], None),
        (["01", "02", "03", "10"], [1, 2, 3, 10]),
        ([1, 2, 3, 4], [1.0, 2.0, 3.0, 4.0]),
    ],
)
def test_catboost_gets_its_own_spelling_of_levels(trained, written):
    rows = ROWS.assign(zone=np.array(trained)[GROUP])
    model = CatBoostClassifier(12, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(rows, GOOD, cat_features=["zone"]).save_model("m.cbm")
    problem = opened("m.cbm", ROWS.assign(zone=np.array(written or trained)[GROUP]))
    assert_scores(problem, model.predict_proba(rows)[:, 1])


def save_onnx(model, example=CELLS, **options):
    opsets = {"": 17, "ai.onnx.ml": 3}
    graph = to_onnx(model, example[:1], options=options or None, target_opset=opsets)
    Path("m.onnx").write_bytes(graph.SerializeToString())


@pytest.mark.parametrize(
    ("model", "labels", "options"),
    [
        (LogisticRegression(), [2, 1], {"zipmap": False}),
        (LogisticRegression(), [2, 1], {"zipmap": "columns"}),
        (LogisticRegression(), [2, 1], {"zipmap": False, "output_class_labels": True}),
        (GaussianNB(priors=[1 - 1e-4, 1e-4]), ["bad", "good"], {"zipmap": False}),
        (RandomForestClassifier(10, random_state=0), [-1, 1], {}),
    ],
)
def test_onnx_labels_are_the_models_own(model, labels, options):
    save_onnx(model.fit(CELLS, np.array(labels)[GOOD]), **options)
    problem = opened("m.onnx", ROWS, target=f"label = {json.dumps(labels[1])}\nat_least = 0.5")
    assert_scores(problem, model.predict_proba(CELLS)[:, list(model.classes_).index(labels[1])])
    copy = pickle.loads(pickle.dumps(problem.model))
    assert copy.predict_proba(ROWS).max() <= 1


@pytest.mark.parametrize("model", [SVC(), LinearSVC()])
def test_onnx_raw_scores_are_not_probabilities(model):
    save_onnx(model.fit(CELLS, GOOD))
    assert_scores(opened("m.onnx", ROWS, target="at_least = 0.2"), model.decision_function(CELLS))
    assert_scores(opened("m.onnx", ROWS, target="label = 1"), model.decision_function(CELLS))
    with pytest.raises(rc.ProblemError, match="probability"):
        opened("m.onnx", ROWS)


def test_an_onnx_probability_just_over_one_in_a_graph_for_one_row():
    nodes = [helper.make_node("MatMul", ["X", "weights"], ["chance"])]
    weights = numpy_helper.from_array(np.float32([[1.0000001 / 98], [0]]), "weights")
    given = helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 2])
    chance = helper.make_tensor_value_info("chance", TensorProto.FLOAT, [1, 1])
    graph = helper.make_graph(nodes, "share", [given], [chance], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    Path("m.onnx").write_bytes(model.SerializeToString())
    problem = opened("m.onnx", ROWS)
    assert problem.model.graph(ROWS).max() > 1 == problem.model.predict_proba(ROWS).max()
    assert_scores(problem, ROWS["pay"] / 98)


def test_an_onnx_regressor_is_scored_by_its_mean():
    save_onnx(model := BayesianRidge().fit(CELLS, GOOD), return_std=True)
    assert_scores(opened("m.onnx", ROWS, target="at_least = 0.5"), model.predict(CELLS))


@pytest.mark.parametrize("levels", [["01", "02", "3", np.nan], ["true", "false"] * 2])
def test_onnx_inputs_of_text(levels):
    rows = ROWS.astype("float32").assign(
        zone=pd.Series(np.array(levels, object)[GROUP], dtype=object)
    )
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, ["zone"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(rows, GOOD)
    save_onnx(model, rows)
    assert_scores(opened("m.onnx", rows), model.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("shapes", [None, ({0: torch.export.Dim("rows", max=64)},)])
def test_an_exported_program_takes_any_number_of_rows(shapes):
    network = torch.nn.Sequential(torch.nn.Linear(2, 1))
    program = torch.export.export(network, (torch.ones(50, 2),), dynamic_shapes=shapes)
    torch.export.save(program, "m.pt2")
    with pytest.raises(rc.FileError, match=r"can hold pickles.*--allow-pickle"):
        opened("m.pt2", ROWS)
    problem = opened("m.pt2", ROWS, allow_pickle=True)
    expected = network(torch.tensor(CELLS)).detach()
    assert_scores(problem, expected.sigmoid()[:, 0].numpy())
    assert pickle.loads(pickle.dumps(problem.model)).n_features_in_ == 2
    run("init m.pt2 train.csv --label 1 --allow-pickle")


@pytest.mark.parametrize(
    "steps",
    [
        [KNeighborsClassifier()],
        [KNeighborsClassifier(algorithm="ball_tree", metric="canberra", leaf_size=5)],
        [SplineTransformer(), SparseRandomProjection(3), SVC(probability=True)],
        [BisectingKMeans(3), FeatureAgglomeration(2), GaussianProcessClassifier(optimizer=None)],
        [RandomizedSearchCV(LogisticRegression(), {"C": loguniform(0.1, 9)}, n_iter=1, cv=2)],
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_scikit_learns_own_parts_open_from_skops(steps):
    model = make_pipeline(*steps).fit(ROWS, GOOD)
    skops.io.dump(model, "m.skops")
    scored = score(opened("m.skops", ROWS).model, ROWS, label=1)
    np.testing.assert_allclose(scored.by_label[1], model.predict_proba(ROWS)[:, 1])


@pytest.mark.parametrize("unwrapped", [False, True])
def test_a_spline_with_too_few_coefficients_is_refused(unwrapped):
    splines = SplineTransformer().fit(ROWS)
    spline = splines.bsplines_[0]
    inner = getattr(spline, "_delegate_to", spline)  # newer versions of SciPy wrap it
    inner.c = inner.c[:1]
    if unwrapped:
        splines.bsplines_[0] = inner
    skops.io.dump(splines, "m.skops")
    with pytest.raises(rc.FileError, match="points outside"):
        opened("m.skops", ROWS)


def test_indices_that_native_code_follows_are_checked():
    def damaged(model, array_of, value):
        array_of(model.fit(ROWS, GOOD))[-1] = value
        return model

    for model in (
        damaged(KNeighborsClassifier(), lambda own: own._tree.get_arrays()[1], COUNT),
        damaged(KNeighborsClassifier(), lambda own: own._tree.get_arrays()[2]["is_leaf"], 0),
        damaged(KNeighborsClassifier(), lambda own: own._y, 2),
        damaged(SVC(), lambda own: own._n_support, COUNT),
    ):
        skops.io.dump(model, "m.skops")
        with pytest.raises(rc.FileError, match="points outside"):
            opened("m.skops", ROWS)


@pytest.mark.parametrize(
    "model", [Ridge(), MultiOutputClassifier(GaussianNB()), MLPClassifier(2, max_iter=2)]
)
def test_init_refuses_a_model_with_several_outputs(model):
    skops.io.dump(model.fit(ROWS, np.column_stack([GOOD, GROUP % 2])), "m.skops")
    ROWS.to_csv("train.csv", index=False)
    assert re.search("several outputs|multilabel", refusal("init m.skops train.csv"))


def test_init_takes_a_classifier_with_a_raw_score_for_each_label():
    skops.io.dump(LinearSVC().fit(ROWS, GROUP), "m.skops")
    ROWS.to_csv("train.csv", index=False)
    run("init m.skops train.csv")
    assert "one of [0, 1, 2, 3]" in Path("problem.toml").read_text()


class TestOwnScores:
    @pytest.fixture
    def chance(self):
        model = LogisticRegression().fit(CELLS, GOOD)
        skops.io.dump(model, "m.skops")
        return model.predict_proba(ROWS.to_numpy())[:, 1]

    @pytest.mark.parametrize("form", ["{:.2f}", "{:.3g}", "{:.4e}", "{}"])
    def test_rounding_is_allowed_and_the_column_is_no_input(self, chance, form):
        written = ["", *map(form.format, chance[1:])]
        problem = opened("m.skops", ROWS.assign(own=written), 'scores = "own"')
        assert list(problem.data) == ["pay", "owed"]

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            (lambda p: 1 - p, "scores_label = 0"),
            (lambda p: 100 * p, "another scale"),
            (lambda p: np.where(ROWS["owed"] == 7, 0.5, p), "In all of them owed is 7"),
            (lambda p: np.round(p + 0.011 * (np.arange(COUNT) == 9), 2), "1 of the 240.*row 10 "),
            (lambda p: p[::-1], "another model"),
        ],
    )
    def test_a_difference_is_refused_with_its_likely_cause(self, chance, change, cause):
        with pytest.raises(rc.ModelError, match=cause):
            opened("m.skops", ROWS.assign(own=change(chance)), 'scores = "own"')

    def test_an_input_cannot_be_the_scores(self, chance):
        with pytest.raises(rc.ProblemError, match="is an input"):
            opened("m.skops", ROWS, 'scores = "owed"\ninputs = ["pay", "owed"]')

    def test_init_keeps_them_from_a_model_of_unnamed_columns(self, chance):
        ROWS.assign(PD=(1 - chance).round(3)).to_csv("train.csv", index=False)
        run("init m.skops train.csv --label 1 --at-least 0.5")
        text = Path("problem.toml").read_text()
        assert 'scores = "PD"\nscores_label = 0\ninputs = ["pay", "owed"]' in text

    def test_init_tells_them_from_outcomes_and_other_scores(self):
        model = LogisticRegression().fit(ROWS, GOOD)
        skops.io.dump(model, "m.skops")
        chance = model.predict_proba(ROWS)[:, 1]
        rows = ROWS.assign(pred=model.predict(ROWS), bureau_score=500 + ROWS["pay"])
        for name, more, expected in (
            ("a", {}, "\n# scores = "),
            ("b", {"x9": chance.round(4)}, '\nscores = "x9"'),
            ("c", {"score": chance**2}, '\nscores = "score"'),
        ):
            rows.assign(**more).to_csv("train.csv", index=False)
            told = run(f"init m.skops train.csv -o {name}.toml").stderr
            assert expected in Path(f"{name}.toml").read_text()
            assert ("does not reproduce" in told) == (name == "c")


class TestOptbinning:
    rows = CODED.assign(zone=np.array(["for free", "it's, [so]", "01", None], object)[GROUP])
    expected = np.where(CODED["owed"] < 0, 7, np.where(CODED["owed"] < 20.5, 30, 10))
    expected = expected + np.array([1, 1, 2, 4])[GROUP] + 100

    @staticmethod
    def table(kind=lambda levels: np.array(levels, object), special="Special"):
        bins = {
            "pay": ["(-inf, inf)", "Special", "Missing"],
            "owed": ["(-inf, 20.50)", "[20.50, inf)", special, "Missing"],
            "zone": [kind(["for free", "it's, [so]"]), kind(["01"]), "Special", "Missing"],
        }
        parts = [pd.DataFrame({"Variable": name, "Bin": own}) for name, own in bins.items()]
        return pd.concat(parts).assign(WoE=0.1, Points=[100, 0, 0, 30, 10, 7, 0, 1, 2, 0, 4])

    @pytest.mark.parametrize("kind", [list, np.array, pd.array, pd.Categorical])
    def test_its_table_before_and_after_a_file(self, kind):
        table = self.table(kind)
        for own in (table, pd.read_csv(io.StringIO(table.to_csv()))):
            card = rc.Scorecard(own, special=[-8])
            assert list(card.predict(self.rows)) == list(self.expected)
        table.to_csv("card.csv")
        problem = opened("card.csv", self.rows, "special = [-8]", "at_least = 120")
        assert_scores(problem, self.expected)

    def test_codes_that_the_table_lacks_are_asked(self):
        self.table().to_csv("card.csv")
        with pytest.raises(rc.ProblemError, match=r"special = \[-8\]"):
            opened("card.csv", self.rows, target="at_least = 120")
        with pytest.raises(rc.ModelError, match=r"Pass special=\[-8\]"):
            rc.Scorecard(self.table()).check_codes("owed", [-8])
        self.table(special="no file").to_csv("card.csv")
        with pytest.raises(rc.ModelError, match="special_bins"):
            opened("card.csv", self.rows, target="at_least = 120")
        answer = 'special_bins = { "no file" = [-8] }'
        assert_scores(opened("card.csv", self.rows, answer, "at_least = 120"), self.expected)

    def test_a_list_that_was_cut_short_is_refused(self):
        table = {"Variable": ["zone"], "Bin": ["['a', 'b', ..., 'z']"], "Points": [1]}
        with pytest.raises(rc.ModelError, match="cut short"):
            rc.Scorecard(table)
