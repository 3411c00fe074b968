"""The boosters' own files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ...errors import FileError, needs


def lightgbm(path: Path) -> Any:
    with needs("lightgbm", extra="boosters"):
        from lightgbm import Booster
    # LightGBM ends the whole process on a file that is cut short or has Windows line ends.
    text = path.read_text("utf-8-sig")
    if "\nend of trees" not in text:
        raise FileError(f"{path} is not a LightGBM model, or is cut short.")
    return Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def from_json(path: Path) -> Any:
    if b'"learner"' in (content := path.read_bytes()):
        return xgboost(path)
    if b'"features_info"' in content:
        return catboost(path)
    raise FileError(f"{path} is not from XGBoost's or CatBoost's save_model.")


def xgboost(path: Path) -> Any:
    with needs("xgboost", extra="boosters"):
        import xgboost
    booster = xgboost.Booster(model_file=bytearray(path.read_bytes()))
    if (wrapper := booster.attr("scikit_learn")) is None:
        return booster
    # After early stopping, the wrapper that saved it predicts with fewer trees than the booster.
    kind = xgboost.XGBClassifier if "classifier" in wrapper else xgboost.XGBRegressor
    model = kind(enable_categorical=True)
    model.load_model(booster.save_raw())
    return model


def catboost(path: Path) -> Any:
    with needs("catboost", extra="boosters"):
        import catboost
    model = catboost.CatBoost().load_model(str(path), format=path.suffix.lower()[1:])
    return catboost.to_classifier(model) if len(model.classes_) else catboost.to_regressor(model)
