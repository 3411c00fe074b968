"""The boosters' own files."""

import re
from pathlib import Path
from typing import Any

from ...errors import FileError, needs

# An attribute for the booster. Once loaded, an old one looks like a new one that had no levels.
CANNOT_HOLD_LEVELS = "recourse_cannot_hold_levels"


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
    content = path.read_bytes()
    booster = xgboost.Booster(model_file=bytearray(content))
    if b"feature_segments" not in content:  # the section on levels, which 3.1 brought
        booster.set_attr(**{CANNOT_HOLD_LEVELS: "yes"})
    if (wrapper := booster.attr("scikit_learn")) is None:
        return booster
    # After early stopping, the wrapper that saved it predicts with fewer trees than the booster.
    kind = xgboost.XGBClassifier if "classifier" in wrapper else xgboost.XGBRegressor
    model = kind()
    model.load_model(booster.save_raw())
    model.enable_categorical = True
    return model


def catboost(path: Path) -> Any:
    with needs("catboost", extra="boosters"):
        import catboost
    model = catboost.CatBoost().load_model(str(path), format=path.suffix.lower()[1:])
    return catboost.to_classifier(model) if len(model.classes_) else catboost.to_regressor(model)
