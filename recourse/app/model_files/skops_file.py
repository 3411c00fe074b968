"""skops files, with a fixed list of the types that they may hold."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import FileError
from ..archives import check_unpacked_size
from .parts import parts

_MOST_UNPACKED = 2**31  # bytes
# Beside skops' own list. Never the file's list: that would trust whatever it holds.
_ALLOWED = re.compile(
    r"""numpy\.dtype | collections\.OrderedDict | functools\.partial
    | sklearn\.(
        tree\._tree\.Tree | ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
        | calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
        | compose\._column_transformer\.(make_column_selector|_RemainderColsList)
        | neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
        | feature_selection\._univariate_selection\.(f_classif|f_regression|chi2)
        | feature_selection\._mutual_info\.mutual_info_(classif|regression)
        | model_selection\._split\.((Repeated)?(Stratified)?(Group)?KFold)
        | model_selection\._split\.((Stratified)?ShuffleSplit|TimeSeriesSplit)
        | metrics\._scorer\._(Curve|Passthrough|Multimetric)?Scorer
        | metrics\._ranking\.(roc_auc|average_precision)_score
        | metrics\._classification\.((balanced_)?accuracy|f1|precision|recall)_score
        | metrics\._classification\.(log|brier_score)_loss
        | metrics\._regression\.(r2_score|(root_)?mean_(squared|absolute)_error)
        | utils\.(_bunch\.Bunch|validation\.check_array)
        | utils\._metadata_requests\.(Method)?MetadataRequest
    )
    | lightgbm\.(basic\.Booster|sklearn\.LGBM(Classifier|Regressor))
    | xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Classifier|Regressor))
    | catboost\.core\.CatBoost(Classifier|Regressor)?""",
    re.VERBOSE,
)


def load(path: Path) -> Any:
    check_unpacked_size(path, _MOST_UNPACKED)
    import skops.io

    names = skops.io.get_untrusted_types(file=path)
    if refused := [name for name in names if not _ALLOWED.fullmatch(name)]:
        raise FileError(
            f"{path} holds {', '.join(refused)}, which could run code, so it is not opened. If you "
            "trust it, load it in a Python file of your own, and give the model as module:name."
        )
    model = skops.io.load(path, trusted=names)
    if not all(_sound(part) for part in parts(model)):
        raise FileError(f"{path} is damaged: a tree points outside its own nodes or columns.")
    return model


def _sound(part: Any) -> bool:
    """scikit-learn follows a tree's indices unchecked, on rows as wide as its owner says."""
    held = getattr(part, "__dict__", {})
    owners = [part]
    if type(part).__name__.startswith(("RandomForest", "ExtraTrees", "GradientBoosting")):
        owners = np.ravel(np.array(held.get("estimators_", []), object)).tolist()
    trees = [vars(owner)["tree_"] for owner in owners if "tree_" in getattr(owner, "__dict__", {})]
    predictors = [one for stage in held.get("_predictors", []) for one in stage]
    width = held.get("n_features_in_", 0)
    return all(_sound_tree(t, width) for t in trees) and all(
        _sound_predictor(p, width) for p in predictors
    )


def _sound_tree(tree: Any, width: int) -> bool:
    if not 0 < tree.node_count <= tree.capacity:
        return False
    split = tree.children_left != -1
    return _within(split, tree.children_left, tree.children_right, tree.feature, width)


def _sound_predictor(predictor: Any, width: int) -> bool:
    nodes = predictor.nodes
    split = nodes["is_leaf"] == 0
    listed = nodes["bitset_idx"][split & (nodes["is_categorical"] != 0)]
    sound = len(nodes) > 0 and np.all(listed < len(predictor.raw_left_cat_bitsets))
    return bool(sound) and _within(
        split, nodes["left"], nodes["right"], nodes["feature_idx"], width
    )


def _within(split: Array, left: Array, right: Array, feature: Array, width: int) -> bool:
    """Children must come after their parent, so that no path loops."""
    own = np.flatnonzero(split)
    children = np.stack([left[own], right[own]])
    inside = (
        (children > own) & (children < len(split)) & (feature[own] >= 0) & (feature[own] < width)
    )
    return bool(inside.all())
