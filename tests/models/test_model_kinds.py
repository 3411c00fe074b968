"""Each kind of model is scored as its owner scores it, or refused with the cause."""

import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, early_stopping
from sklearn.cluster import DBSCAN, KMeans
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDOneClassSVM
from sklearn.metrics import f1_score, make_scorer
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KernelDensity, KNeighborsClassifier, LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC, OneClassSVM

import recourse as rc
from recourse.problem.problem import Problem

RNG = np.random.default_rng(0)
X = pd.DataFrame({"income": RNG.integers(20, 90, 200), "debt": RNG.integers(0, 60, 200)})
Y = (X["income"] - X["debt"] + RNG.normal(0, 6, 200) > 25).astype(int)


def problem_for(model, target, data=X):
    return rc.Problem(model, data, target=target, features=["income", "debt"], special=[-8])


def verdict(problem, rows=X):
    """Score the rows, and check that the problem does the same when it is rebuilt from a file."""
    matrix = problem.schema.encode(rows)[0]
    own = problem.gate.verdict(matrix, rows, np.arange(len(rows)))
    restored = Problem.restore(problem.spec, problem.model, problem.gate.probes)
    np.testing.assert_array_equal(
        restored.gate.verdict(matrix, rows, np.arange(len(rows))).score, own.score
    )
    assert restored.gate.no_copy == problem.gate.no_copy
    return own


@pytest.mark.parametrize(
    "detector",
    [
        IsolationForest(n_estimators=3, random_state=0),
        LocalOutlierFactor(novelty=True),
        EllipticEnvelope(random_state=0),
        OneClassSVM(),
        SGDOneClassSVM(random_state=0),
    ],
    ids=lambda detector: type(detector).__name__,
)
def test_an_outlier_detector_is_scored_by_its_decision_function(detector):
    model = make_pipeline(StandardScaler(), detector).fit(X)
    bounded = verdict(problem_for(model, rc.Target(at_least=0.03)))
    np.testing.assert_allclose(bounded.score, model.decision_function(X))
    labelled = verdict(problem_for(model, rc.Target(1)))
    np.testing.assert_allclose(labelled.score, model.decision_function(X))
    np.testing.assert_array_equal(labelled.met, model.predict(X) == 1)


@pytest.mark.parametrize("model", [GaussianMixture(1), KernelDensity(bandwidth=9)], ids=repr)
def test_a_density_is_scored_by_its_logarithm(model):
    problem = problem_for(model.fit(X), rc.Target(at_least=-8))
    np.testing.assert_allclose(verdict(problem).score, model.score_samples(X))


def test_a_cluster_is_a_label():
    model = KMeans(3, random_state=0).fit(X)
    np.testing.assert_array_equal(verdict(problem_for(model, rc.Target(2))).met, model.labels_ == 2)


TWO_LABELS = np.column_stack([Y, X["debt"] > 30])


@pytest.mark.parametrize(
    ("model", "outcomes", "target", "cause"),
    [
        (LocalOutlierFactor(), None, rc.Target(1), "novelty=True"),
        (OneClassSVM(), None, rc.Target(1, at_least=0.1), "leave the label out"),
        (DBSCAN(), None, rc.Target(0), "not fitted on"),
        (KMeans(3), None, rc.Target(at_least=1), "number of a cluster"),
        (KMeans(3), None, rc.Target(3), "no cluster 3"),
        (OneVsRestClassifier(LogisticRegression()), TWO_LABELS, rc.Target(1), "multilabel"),
        (RidgeClassifier(), TWO_LABELS, rc.Target(1), "multilabel"),
        (xgboost.XGBClassifier(n_estimators=2), TWO_LABELS, rc.Target(1), "multilabel"),
        (KNeighborsClassifier(), TWO_LABELS, rc.Target(1), "several outputs"),
        (Ridge(), TWO_LABELS, rc.Target(at_least=0.5), "several outputs"),
        (Ridge(), TWO_LABELS, rc.Target(1), "several outputs"),
    ],
)
def test_a_model_without_one_score_is_refused_with_the_cause(model, outcomes, target, cause):
    with pytest.raises(rc.RecourseError, match=cause):
        problem_for(model.fit(X, outcomes), target)


# No training row lies near the boundary, so a wrong cut-off cannot show on the data.
APART = pd.DataFrame({"a": np.r_[np.linspace(-1, 1, 20), np.linspace(5, 7, 20)].round(2)})
SIDES = np.repeat([1, 2], 20)
EVERY_STEP = pd.DataFrame({"a": np.arange(-100, 701) / 100})


def on_decisions(estimator, **settings):
    return FixedThresholdClassifier(estimator, response_method="decision_function", **settings)


def nearest_plans(model):
    """Give the advised value and the true nearest one, towards each of the two labels."""
    features = {"a": rc.Numeric(bounds=(-1, 7), step=0.01)}
    predicted = np.ravel(model.predict(EVERY_STEP))
    for label, start, nearest in ((2, 0, np.min), (1, -1, np.max)):
        problem = rc.Problem(model, APART, target=rc.Target(label), features=features)
        verdict(problem, APART)
        plans = rc.Auto().fit(problem).explain(APART.iloc[[start]])
        yield problem, plans, nearest(EVERY_STEP["a"][predicted == label])


@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(LinearSVC(), threshold=-0.5),
        FixedThresholdClassifier(LinearSVC(), threshold=0.4, pos_label=1),
        on_decisions(LogisticRegression(), threshold=0.9),
        make_pipeline(StandardScaler(), on_decisions(LogisticRegression(), threshold=-1)),
        GridSearchCV(FixedThresholdClassifier(LinearSVC()), {"threshold": [0.3]}, cv=2),
        FrozenEstimator(
            make_pipeline(FixedThresholdClassifier(LogisticRegression(), threshold=0.2)).fit(
                APART, SIDES
            )
        ),
        TunedThresholdClassifierCV(LinearSVC(), thresholds=[-0.6, -0.5], cv=2),
        TunedThresholdClassifierCV(
            LogisticRegression(),
            scoring=make_scorer(f1_score, pos_label=1),
            thresholds=[0.8, 0.85],
            cv=2,
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_threshold_is_read_on_its_own_scale(model):
    for problem, plans, nearest in nearest_plans(model.fit(APART, SIDES)):
        assert problem.gate.no_copy is None
        assert plans.counterfactuals["a"].tolist() == [nearest]


def test_a_threshold_around_a_fitted_model_needs_no_fit():
    model = FixedThresholdClassifier(LogisticRegression().fit(APART, SIDES), threshold=0.2)
    for _, plans, nearest in nearest_plans(model):
        assert plans.counterfactuals["a"].tolist() == [nearest]


@pytest.mark.parametrize("cut_off", [0.2, 0.9])
def test_nothing_is_proved_about_a_predict_of_the_users_own(cut_off):
    model = LogisticRegression().fit(APART, SIDES)
    model.predict = lambda rows: np.where(model.predict_proba(rows)[:, 1] > cut_off, 2, 1)
    for problem, plans, nearest in nearest_plans(model):
        assert "rule of its own" in problem.gate.no_copy
        assert plans.counterfactuals["a"].tolist() == [nearest]


def test_catboosts_own_threshold():
    model = CatBoostClassifier(5, depth=2, verbose=0, allow_writing_files=False).fit(X, Y)
    model.set_probability_threshold(0.7)
    problem = problem_for(model, rc.Target(1))
    assert problem.gate.no_copy is None
    assert problem.gate.reading.bounds.low == pytest.approx(0.7)


def assert_copied(model, data, expected):
    problem = problem_for(model, rc.Target(1, at_least=0.5), data)
    assert problem.gate.no_copy is None
    np.testing.assert_allclose(verdict(problem, data).score, expected, atol=1e-6)
    np.testing.assert_allclose(
        problem.copy(problem.schema.encode(data)[0])[:, 1], expected, atol=1e-5
    )


REGION = 1 + Y + 2 * (X["debt"] % 2)


@pytest.mark.parametrize("missing", [-8, 0, 2, 30])
def test_xgboost_with_its_own_missing_value_and_integer_categories(missing):
    data = X.assign(debt=X["debt"].mask((Y == 0) & (X.index % 3 == 0), missing), region=REGION)
    kinds = {"feature_types": ["q", "q", "c"], "enable_categorical": True}
    model = xgboost.XGBClassifier(n_estimators=8, missing=missing, colsample_bytree=0.5, **kinds)
    assert_copied(model.fit(data, Y), data, model.predict_proba(data)[:, 1])


@pytest.mark.parametrize("levels", [[10, 20, 30, 40], ["n", "e", "south", "w"]])
def test_xgboost_matches_pandas_categories_by_level(levels):
    data = X.assign(region=pd.Categorical.from_codes(REGION - 1, levels))
    model = xgboost.XGBClassifier(n_estimators=4, enable_categorical=True).fit(data, Y)
    reordered = data.assign(region=data["region"].cat.reorder_categories(levels[::-1]))
    for form in (model, model.get_booster()):
        assert_copied(form, reordered, model.predict_proba(data)[:, 1])


def test_a_bare_booster_does_not_take_levels_for_codes():
    data = X.assign(region=REGION)
    model = xgboost.XGBClassifier(n_estimators=2, enable_categorical=True)
    model.fit(data.astype({"region": "category"}), Y)
    with pytest.raises(rc.ModelError, match="'region' as a pandas category"):
        problem_for(model.get_booster(), rc.Target(1), data)


@pytest.mark.filterwarnings("ignore:The argument 'eval_set'")
def test_after_early_stopping_each_form_uses_the_trees_that_its_own_predict_does():
    worse = [(X, 1 - Y)]
    wrapper = xgboost.XGBClassifier(early_stopping_rounds=3).fit(X, Y, eval_set=worse, verbose=0)
    bare = wrapper.get_booster()
    assert wrapper.best_iteration + 1 < bare.num_boosted_rounds()
    assert_copied(wrapper, X, wrapper.predict_proba(X)[:, 1])
    assert_copied(bare, X, bare.predict(xgboost.DMatrix(X)))
    light = LGBMClassifier(verbose=-1).fit(X, Y, eval_set=worse, callbacks=[early_stopping(3)])
    assert_copied(light.booster_, X, light.predict_proba(X)[:, 1])


def test_lightgbm_with_ordered_integer_categories():
    data = X.assign(region=pd.Categorical(REGION, [4, 2, 3, 1], ordered=True))
    model = LGBMClassifier(n_estimators=4, verbose=-1).fit(data, Y)
    for form in (model, model.booster_):
        assert_copied(form, data, model.predict_proba(data)[:, 1])


def test_a_probability_may_be_rounded_past_its_range():
    def probability(rows):
        return np.clip((rows["income"] - rows["debt"]) / 40, -1e-7, 1 + 1e-7)

    scores = verdict(problem_for(probability, rc.Target(1, at_least=0.5, at_most=1))).score
    np.testing.assert_array_equal(scores, probability(X).clip(0, 1))


def exported(module, rows, **limits):
    shapes = ({0: torch.export.Dim("rows", **limits)},) if limits else None
    return torch.export.export(module, (torch.zeros(rows, 2),), dynamic_shapes=shapes)


NEEDS_TORCHSCRIPT = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="This version of torch no longer makes TorchScript"
)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "convert",
    [
        lambda module: exported(module, 7),
        lambda module: exported(module, 5, min=3, max=64).module(),
        lambda module: exported(module, 5, min=2).module(),
        pytest.param(lambda module: torch.jit.script(module).train(), marks=NEEDS_TORCHSCRIPT),
        pytest.param(
            lambda module: torch.jit.freeze(torch.jit.trace(module, torch.zeros(3, 2))),
            marks=NEEDS_TORCHSCRIPT,
        ),
    ],
    ids=["fixed batch", "limited batch", "any batch", "scripted", "frozen"],
)
def test_exported_and_scripted_modules(convert):
    module = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Dropout(0.5)).eval()
    module[0].load_state_dict({"weight": torch.tensor([[0.1, -0.1]]), "bias": -torch.ones(1)})
    expected = module(torch.tensor(X.to_numpy("float32"))).sigmoid().detach().numpy()[:, 0]
    problem = problem_for(convert(module), rc.Target(1, at_least=0.6))
    np.testing.assert_allclose(verdict(problem).score, expected, atol=1e-6)
    plans = rc.Greedy().fit(problem).explain(X[expected < 0.6][:1])
    assert plans.summary["status"].tolist() == ["found"]


def test_text_answers_need_a_label_in_the_target():
    rows = pd.DataFrame({"income": range(20, 80)})

    def decide(rows):
        return np.where(rows["income"] > 50, "accept", "decline")

    with pytest.raises(rc.ModelError, match="returns text"):
        rc.Problem(decide, rows, target=rc.Target(at_least=0.5), features=["income"])
