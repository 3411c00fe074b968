"""Each copy against its real model, on fresh rows and on both sides of its splits."""

import numpy as np
import pandas as pd
import pytest
import torch
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import recourse as rc
from recourse.arrays import Edits
from recourse.models.copies import from_sklearn
from recourse.testing.loans import NUMBERS, TEXTS, loan_model, loans, pipeline

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LGBM = {"n_estimators": 12, "verbose": -1, "n_jobs": 1}
XGB = {"n_estimators": 12, "max_depth": 3, "n_jobs": 1}
CAT = {"iterations": 12, "depth": 3, "verbose": 0, "allow_writing_files": False}
LBFGS = {"solver": "lbfgs", "max_iter": 20, "random_state": 0}
LOGIT = linear_model.LogisticRegression


def forest(**settings):
    return ensemble.RandomForestClassifier(8, random_state=0, **settings)


CLASSIFIERS = {
    "logit": LOGIT,
    "sgd": lambda: linear_model.SGDClassifier(loss="log_loss", random_state=0),
    "svm": LinearSVC,
    "lda": LinearDiscriminantAnalysis,
    "mlp": lambda: MLPClassifier((8, 4), **LBFGS),
    "tree": lambda: DecisionTreeClassifier(random_state=0),
    "deep forest": forest,
    "many trees": lambda: ensemble.ExtraTreesClassifier(140, max_depth=3, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=8),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=8),
    "lightgbm": lambda: LGBMClassifier(**LGBM),
    "xgboost": lambda: XGBClassifier(**XGB),
    "xgboost with dropout": lambda: XGBClassifier(rate_drop=0.3, **XGB),
    "catboost": lambda: CatBoostClassifier(**CAT),
    "sigmoid": lambda: CalibratedClassifierCV(forest(max_depth=3), cv=2),
    "isotonic": lambda: CalibratedClassifierCV(LinearSVC(), method="isotonic", ensemble=False),
    "calibrated xgboost": lambda: CalibratedClassifierCV(XGBClassifier(**XGB), cv=2),
    "search": lambda: GridSearchCV(LOGIT(), {"C": [0.1, 1]}, cv=2),
}
REGRESSORS = {
    "ridge": linear_model.Ridge,
    "poisson": linear_model.PoissonRegressor,
    "mlp": lambda: MLPRegressor(hidden_layer_sizes=(8,), **LBFGS),
    "tree": lambda: DecisionTreeRegressor(max_depth=5),
    "boosting": lambda: ensemble.GradientBoostingRegressor(n_estimators=8),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=8),
    "lightgbm": lambda: LGBMRegressor(objective="poisson", **LGBM),
    "lightgbm forest": lambda: LGBMRegressor(
        boosting_type="rf", subsample=0.5, subsample_freq=1, **LGBM
    ),
    "xgboost": lambda: XGBRegressor(objective="reg:gamma", **XGB),
    "catboost": lambda: CatBoostRegressor(**CAT),
}
ENCODERS = {
    "sparse": preprocessing.OneHotEncoder(handle_unknown="ignore"),
    "infrequent": preprocessing.OneHotEncoder(max_categories=2, drop="if_binary"),
    "ordinal": preprocessing.OrdinalEncoder(),
    "target": preprocessing.TargetEncoder(),
}
SCALERS = {
    "robust": preprocessing.RobustScaler(),
    "min-max": preprocessing.MinMaxScaler(),
    "max-abs": preprocessing.MaxAbsScaler(),
    "uncentred": preprocessing.StandardScaler(with_mean=False),
    "bins": preprocessing.KBinsDiscretizer(4, strategy="uniform"),
    "flags": preprocessing.Binarizer(threshold=30),
    "selected": SelectKBest(k=2),
}


def problem_for(model, X, target):
    return rc.Problem(model, X, target=target, features=["debt", "income"])


def assert_copied(problem, rows, predict):
    """Compare on fresh rows, on both sides of each cut, and through one-cell edits."""
    assert problem.gate.no_copy is None
    rows = rows.reset_index(drop=True)
    copy, schema = problem.copy, problem.schema
    cuts = copy.cuts(schema.position["income"])
    cuts = cuts[(cuts > 0) & (cuts < 1e6)][:300].astype(rows["income"].dtype)
    income = np.concatenate([np.nextafter(cuts, -np.inf), cuts, np.nextafter(cuts, np.inf), [1]])
    parent = np.sort(np.resize(np.flatnonzero(rows["income"].notna()), len(income)))
    edges = rows.iloc[parent].assign(income=income.astype(cuts.dtype))
    edits = Edits(parent, np.full(len(parent), schema.position["income"]), income.astype(float))
    matrix = schema.encode(rows)[0]
    for outputs, table in ((copy(matrix), rows), (copy(matrix, edits), edges)):
        expected = np.reshape(predict(table), (len(table), -1))
        tolerance = 1e-5 if problem.gate.is_float32 else 1e-9
        np.testing.assert_allclose(outputs[:, -expected.shape[1] :], expected, tolerance, tolerance)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers(name, classes):
    X, y = loans()
    y = (y == "good") * (1 + (X["age"] > 45) * (classes - 2))
    model = pipeline(CLASSIFIERS[name]()).fit(X, y)
    problem, rows = problem_for(model, X, rc.Target(1)), loans(200, 2)[0]
    assert_copied(problem, rows, getattr(model, "predict_proba", None) or model.decision_function)
    after = rc.Greedy().fit(problem).explain(rows[:30]).counterfactuals
    assert set(model.predict(after).ravel()) == {1}


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors(name):
    X, _ = loans()
    model = pipeline(REGRESSORS[name]()).fit(X, 1 + X["debt"] / 1_000 + X["income"].fillna(9) / 50)
    problem, rows = problem_for(model, X, rc.Target(at_most=3.5)), loans(200, 2)[0]
    assert_copied(problem, rows, model.predict)
    after = rc.Greedy().fit(problem).explain(rows[:30]).counterfactuals
    assert model.predict(after).max() <= 3.5


@pytest.mark.parametrize("last", [LOGIT, forest])
@pytest.mark.parametrize("name", [*ENCODERS, *SCALERS])
@pytest.mark.long
def test_transformers(name, last):
    X, y = loans()
    model = pipeline(last(), SCALERS.get(name), ENCODERS.get(name)).fit(X, y)
    assert_copied(problem_for(model, X, rc.Target("good")), loans(200, 2)[0], model.predict_proba)


@pytest.mark.parametrize("last", [LOGIT, forest])
def test_float32_columns_imputed_text_and_indicators(last):
    def prepared(rows):
        rows = rows.astype(dict.fromkeys(NUMBERS, "float32"))
        return rows.assign(housing=rows["housing"].where(rows["age"] > 22))

    X, y = loans()
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), preprocessing.RobustScaler()), NUMBERS),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), ENCODERS["ordinal"]), TEXTS),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["late"]),
    )
    model = make_pipeline(columns, last()).fit(prepared(X), y)
    problem = problem_for(model, prepared(X), rc.Target("good"))
    assert_copied(problem, prepared(loans(200, 2)[0]), model.predict_proba)


@pytest.mark.parametrize("missing_in_training", [True, False])
@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "histogram", "catboost", "deep forest"])
def test_native_missing_values_and_categories(name, missing_in_training):
    def prepared(rows):
        if name in ("catboost", "deep forest"):
            return rows[NUMBERS]
        return rows.astype(dict.fromkeys(TEXTS, "category"))

    X, y = loans()
    X = prepared(X if missing_in_training else X.fillna(30.0))
    model = CLASSIFIERS[name]()
    if name == "xgboost":
        model.set_params(enable_categorical=True, max_cat_to_onehot=3)
    model.fit(X, (y == "good") | X["income"].isna())
    rows = loans(200, 2)[0]
    rows = prepared(rows.assign(savings=rows["savings"].where(rows["age"] > 25)))
    assert_copied(problem_for(model, X, rc.Target(1)), rows, model.predict_proba)


@pytest.mark.parametrize(
    "kind", [DecisionTreeClassifier, ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier]
)
def test_trees_that_split_on_categories(kind):
    X, y = loans()
    model = kind(categorical_features=["late", *TEXTS], max_depth=5, random_state=0).fit(X, y)
    problem = rc.Problem(model, X, target=rc.Target("good"), features=["debt", "late"])
    assert problem.space.nominal.tolist() == [False, True]
    rows = loans(200, 2)[0]
    rows = rows.assign(savings=rows["savings"].where(rows["age"] > 25))
    assert_copied(problem, rows, model.predict_proba)


def test_bare_boosters_and_integer_categories():
    X, y = loans()
    X, y = X[NUMBERS], y == "good"
    lightgbm = LGBMClassifier(min_data_per_group=5, **LGBM).fit(X, y, categorical_feature=["late"])
    for model, booster in (
        (lightgbm, lightgbm.booster_),
        (xgboost := XGBClassifier(**XGB).fit(X, y), xgboost.get_booster()),
    ):
        problem = problem_for(booster, X, rc.Target(1, at_least=0.6))
        assert_copied(problem, loans(200, 2)[0][NUMBERS], model.predict_proba)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("name", ["logit", "deep forest", "lightgbm", "xgboost", "catboost"])
@pytest.mark.long
def test_each_way_to_calibrate(name, method, classes):
    X, y = loans()
    y = (y == "good") * (1 + (X["age"] > 45) * (classes - 2))
    calibrated = CalibratedClassifierCV(CLASSIFIERS[name](), method=method, cv=2, ensemble=False)
    model = pipeline(calibrated).fit(X, y)
    assert_copied(problem_for(model, X, rc.Target(1)), loans(200, 2)[0], model.predict_proba)


def test_a_calibrated_pipeline():
    X, y = loans()
    model = CalibratedClassifierCV(FrozenEstimator(loan_model("forest"))).fit(X, y)
    assert_copied(problem_for(model, X, rc.Target("good")), loans(200, 2)[0], model.predict_proba)


def test_a_binned_pipeline_is_one_tree_a_column():
    X, y = loans()
    model = pipeline(LOGIT(), SCALERS["bins"]).fit(X, y)
    assert "sum of 7 trees" in problem_for(model, X, rc.Target("good")).describe()


class Custom(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 6), torch.nn.Linear(6, 1)

    def forward(self, x):
        return torch.sigmoid(self.second(torch.nn.functional.relu(self.first(x)))).squeeze(-1)


@pytest.mark.parametrize("kind", ["logits", "custom", "softmax", "tanh"])
def test_torch_modules(kind):
    torch.manual_seed(0)
    nn = torch.nn
    body = [nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout(0.5)]
    module, link = {
        "logits": (nn.Sequential(*body, nn.Linear(6, 1)), torch.sigmoid),
        "custom": (Custom(), lambda y: y),
        "softmax": (nn.Sequential(*body, nn.Linear(6, 3), nn.Softmax(1)), lambda y: y[:, 1]),
        "tanh": (nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1)), torch.sigmoid),
    }[kind]

    def score(rows):
        return link(module.eval()(torch.tensor(rows.to_numpy("float32")))).detach().numpy().ravel()

    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=NUMBERS)
    cut_off = float(np.median(score(X)))
    features = dict.fromkeys(NUMBERS, rc.Numeric(step=1e-7))  # finer than float32 can score
    problem = rc.Problem(
        module.train(), X, target=rc.Target(1, at_least=cut_off), features=features
    )
    after = rc.Greedy().fit(problem).explain(X[:40]).counterfactuals
    assert module.training
    assert problem.gate.no_copy == (
        "the torch operation tanh has no copy" if kind == "tanh" else None
    )
    assert len(after) == np.sum(score(X[:40]) < cut_off)
    assert all(cut_off <= score(after[i : i + 1]) < cut_off + 1e-4 for i in range(len(after)))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (pipeline(KNeighborsClassifier()), "KNeighborsClassifier has no copy"),
        (pipeline(SVC()), "SVC has no copy"),
        (pipeline(LOGIT(), preprocessing.PowerTransformer()), "the step PowerTransformer"),
        (pipeline(LGBMClassifier(zero_as_missing=True, **LGBM)), "zero_as_missing"),
        (CatBoostClassifier(cat_features=TEXTS, **CAT), "hashed categories"),
    ],
)
def test_anything_else_works_as_a_black_box(model, reason):
    X, y = loans()
    model.fit(X, 1 * (y == "good"))
    problem = problem_for(model, X, rc.Target(1))
    after = rc.Greedy().fit(problem).explain(X[:20]).counterfactuals
    assert reason in problem.describe()
    assert set(model.predict(after)) == {1}


def test_a_wrong_copy_is_thrown_away(monkeypatch):
    monkeypatch.setattr(from_sklearn, "as_single", lambda values: values)  # off at the edges only
    problem = problem_for(loan_model("forest"), loans()[0], rc.Target("good"))
    assert "differ from the model's" in problem.gate.no_copy


def test_where_the_copy_misleads_the_real_model_takes_over():
    X, y = loans()
    model = pipeline(LOGIT(), encoder=ENCODERS["sparse"]).fit(X, y)
    # The model knows owners. The problem's data, and so the copy, does not.
    problem = rc.Problem(
        model,
        X[X["housing"] != "own"],
        target=rc.Target("bad", at_least=0.8),
        features=["income", "debt", "late"],
        valid={"housing": rc.Valid(new_levels=True)},
    )
    owners = X[X["housing"] == "own"][:10]
    found = rc.Greedy().fit(problem).explain(owners).counterfactuals
    assert problem.copy is not None
    assert len(found) >= 3
    assert model.predict_proba(found)[:, 0].min() >= 0.8
