"""Made-up loan applications, and models and problems on them."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import recourse as rc

SAVINGS = ["none", "little", "some", "plenty"]
NUMBERS = ["income", "debt", "late", "age"]
TEXTS = ["savings", "housing", "sex"]
CUT_OFF = 0.7
FAMILIES: dict[str, Callable[[], Any]] = {
    "logit": lambda: LogisticRegression(),
    "forest": lambda: RandomForestClassifier(20, max_depth=6, random_state=0),
    "mlp": lambda: MLPClassifier((12, 6), solver="lbfgs", max_iter=40, alpha=1, random_state=0),
}


def loans(count: int = 500, seed: int = 0) -> tuple[pd.DataFrame, Any]:
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": rng.lognormal(3.5, 0.4, count),
            "debt": rng.integers(0, 5_000, count),
            "late": rng.poisson(1.5, count),
            "age": rng.integers(18, 70, count),
            "savings": rng.choice(SAVINGS, count),
            "housing": rng.choice(["rent", "own", "free"], count),
            "sex": rng.choice(["f", "m"], count),
        }
    )
    quality = (
        rows["income"] / 15
        - rows["debt"] / 1_500
        - rows["late"] / 2
        + rows["age"] / 50
        + rows["savings"].map(SAVINGS.index).astype(float) / 2
        + (rows["housing"] == "own")
    )
    rows.loc[rng.random(count) < 0.05, "income"] = np.nan
    return rows, np.where(quality + rng.normal(0, 0.7, count) > 1.8, "good", "bad")


def pipeline(last: Any, scaler: Any = None, encoder: Any = None) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median"), scaler or StandardScaler())
    texts = encoder or OneHotEncoder(drop="first", sparse_output=False)
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (texts, TEXTS)), last)


@cache
def loan_model(family: str) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # near will do
        return pipeline(FAMILIES[family]()).fit(*loans())


def loan_features() -> dict[str, Any]:
    return {
        "income": rc.Numeric(direction="up", bounds=(10, 90), step=0.1, max_change=25, scale=15),
        "debt": rc.Numeric(direction="down", bounds=(500, 5_000), step=50, scale=1_500),
        "late": rc.Numeric(bounds=(0, 6), scale=1.5),
        "savings": rc.Ordinal(SAVINGS, direction="up", weight=0.6),
        "housing": rc.Categorical(transitions={"rent": ["own"], "free": ["rent"]}, weight=1.2),
    }


def loan_problem(family: str = "logit", model: Any = None, **settings: Any) -> rc.Problem:
    defaults: dict[str, Any] = {
        "target": rc.Target("good", at_least=CUT_OFF),
        "features": loan_features(),
        "protected": ["sex"],
        "max_changes": 3,
    }
    return rc.Problem(model or loan_model(family), loans()[0], **defaults | settings)


def loan_score(model: Any, rows: pd.DataFrame) -> Any:
    return model.predict_proba(rows)[:, 1]


def denied_loans(model: Any, count: int = 60) -> pd.DataFrame:
    rows, _ = loans(400, seed=1)
    return rows[loan_score(model, rows) < CUT_OFF].head(count)
