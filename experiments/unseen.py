"""Made-up lenders, with models and data that nothing in the library was tuned on."""

from functools import cache, partial

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import recourse as rc

from lending import encoded

TRAINING_ROWS = 10_000
MODELS = {
    "xgboost": lambda: XGBClassifier(
        n_estimators=300, learning_rate=0.05, enable_categorical=True, n_jobs=1
    ),
    "catboost": lambda: encoded(
        CatBoostClassifier(
            300, verbose=0, allow_writing_files=False, thread_count=1, border_count=64
        )
    ),
    "deep forest": lambda: encoded(RandomForestClassifier(50, random_state=0)),
    "network": lambda: encoded(MLPClassifier((128, 64), early_stopping=True, random_state=0)),
    "rules": lambda: encoded(LogisticRegression(max_iter=500)),
    "black box": lambda: encoded(
        make_pipeline(Nystroem(n_components=100, random_state=0), LogisticRegression())
    ),
}


def people(count, width, seed):
    """Skewed amounts, counts and categories that share a few causes, and one ratio."""
    world, rng = np.random.default_rng(width), np.random.default_rng(seed)
    causes = rng.normal(size=(count, 4)) @ world.normal(0, 0.35, (4, width - 1))
    hidden = causes + rng.normal(0, 0.7, causes.shape)
    kinds = (
        lambda x: np.round(3_000 * np.exp(x / 2), -1).astype(int) + 10,
        lambda x: np.round(50 + 12 * x, 1),
        lambda x: np.floor(np.exp(x / 1.5)).astype(int),
        lambda x: np.round(800 * np.exp(x / 2), 2),
        lambda x: pd.cut(x, [-np.inf, -0.8, 0, 0.8, np.inf], labels=list("abcd")).as_unordered(),
    )
    rows = pd.DataFrame({f"c{j}": kinds[j % 5](hidden[:, j]) for j in range(width - 1)})
    weights = 1.5 * (-1.0) ** np.arange(width - 1) / np.sqrt(1 + np.arange(width - 1))
    merit = np.tanh(hidden) @ weights + 0.5 * hidden[:, 0] * hidden[:, 2]
    good = merit + rng.logistic(0, 0.5, count) > 0
    return pd.concat([rows, (rows["c3"] / rows["c0"]).rename("ratio")], axis=1), good.astype(int)


@cache
def unseen(model, width):
    """Return what builds the problem. Of the first 50 columns, four in five may change."""
    rows, good = people(TRAINING_ROWS, width, 0)
    names = [f"c{j}" for j in range(min(width - 1, 50)) if j % 5 != 2]
    features = {
        n: rc.Categorical() if rows[n].dtype == "category" else rc.Numeric(special=())
        for n in names
    }
    settings = {"target": rc.Target(1, at_least=0.6), "features": features, "max_changes": 4}
    if model == "rules":
        settings["derived"] = {"ratio": "c3 / c0"}
        settings["rules"] = ["c3 <= 2 * c0", "if c4 == 'a' then c1 <= 70"]
    else:
        settings["independent"] = ["ratio"]  # so that only one case times a derived column
    return partial(rc.Problem, MODELS[model]().fit(rows, good), rows, **settings)


def denied(problem, count):
    rows = people(3 * count + 100, problem.data.shape[1], 1)[0]
    return rows[problem.model.predict_proba(rows)[:, 1] < 0.6][:count].reset_index(drop=True)
