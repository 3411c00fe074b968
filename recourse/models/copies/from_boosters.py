"""Read LightGBM, XGBoost and CatBoost models from their own dumps."""

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ..xgboost_levels import stored_levels
from .copy import LOGITS, VALUES, Copy, Link
from .from_sklearn import scaled_logits
from .inputs import Input, Line, NoCopy, Table, as_single
from .trees import Ensemble, NodeLine, Tree, tree_of

_LOG_LINKED = ("poisson", "gamma", "tweedie")
_LIGHTGBM_ZERO = float(np.float32(1e-35))  # anything this small is read as 0


def _pandas_categories(inputs: list[Input]) -> dict[int, Table]:
    return {i: t for i, t in enumerate(inputs) if isinstance(t, Table) and t.pandas_category}


def read_lightgbm(model: Any, inputs: list[Input]) -> Copy:
    booster = getattr(model, "booster_", model)
    dump = booster.dump_model()
    if "objective" not in dump:
        raise NoCopy("LightGBM with a custom objective has no copy")
    inputs = list(inputs)
    categories = _pandas_categories(inputs).items()
    for (i, table), levels in zip(categories, booster.pandas_categorical or [], strict=True):
        inputs[i] = table.recoded(levels)
    width = dump["num_tree_per_iteration"]
    weight = width / len(dump["tree_info"]) if dump["average_output"] else 1.0
    trees = [_lightgbm_tree(info["tree_structure"], weight) for info in dump["tree_info"]]
    objective, *options = dump["objective"].split()
    link: Link = np.exp if objective in _LOG_LINKED else VALUES
    if objective in ("binary", "multiclass", "cross_entropy"):
        slopes = [float(o.removeprefix("sigmoid:")) for o in options if o.startswith("sigmoid:")]
        link = partial(scaled_logits, slopes[0] if slopes else 1.0)
    return Copy([Ensemble(trees[k::width], inputs, 0.0) for k in range(width)], link)


def _lightgbm_tree(root: dict[str, Any], weight: float) -> Tree:
    queue = [root]
    lines = []
    listed = {}
    for i, node in enumerate(queue):
        if "leaf_value" in node:
            if "leaf_coeff" in node:
                raise NoCopy("LightGBM with linear leaves has no copy")
            lines.append((-1, 0.0, 0, 0, False, node["leaf_value"] * weight))
            continue
        limit = node["threshold"]
        if node["decision_type"] == "==":
            listed[i] = [int(code) for code in str(limit).split("||")]
            limit = 0.0
            missing_left = False
        elif node["missing_type"] == "Zero":
            raise NoCopy("LightGBM with zero_as_missing has no copy")
        else:  # NaN is read as 0 if training had none
            missing_left = node["default_left"] if node["missing_type"] == "NaN" else limit >= 0
            limit = np.nextafter(limit, -1) if limit == -_LIGHTGBM_ZERO else limit
        lines.append((node["split_feature"], limit, len(queue), len(queue) + 1, missing_left, 0.0))
        queue += [node["left_child"], node["right_child"]]
    return replace(tree_of(lines), listed=listed)


def read_xgboost(model: Any, inputs: list[Input]) -> Copy:
    booster = model
    missing = np.nan  # a bare booster does not hold the setting
    if hasattr(model, "get_booster"):
        booster = model.get_booster()
        missing = float(np.float32(model.missing))
        if hasattr(booster, "best_iteration"):  # the wrapper predicts with fewer trees
            booster = booster[: booster.best_iteration + 1]
    learner = json.loads(booster.save_raw("json"))["learner"]
    if learner["gradient_booster"]["name"] != "gbtree":
        raise NoCopy(f"XGBoost's {learner['gradient_booster']['name']} booster has no copy")
    inputs = list(inputs)
    trained_levels = stored_levels(booster)
    for i, table in _pandas_categories(inputs).items():
        # A booster that holds its levels recodes the column. Any other takes the data's codes.
        levels = table.values[:-2]
        recodes = set(levels) <= set(trained_levels.get(i, ()))
        inputs[i] = table.recoded(trained_levels[i] if recodes else levels)
    inputs = [item.then(as_single) for item in inputs]
    forest = learner["gradient_booster"]["model"]
    weights = forest.get("weight_drop") or [1.0] * len(forest["trees"])  # left by dropout
    trees = list(map(_xgboost_tree, forest["trees"], weights, strict=True))
    if not np.isnan(missing):
        inputs = [_with_missing(missing, item, i, trees) for i, item in enumerate(inputs)]
    groups = np.array(forest["tree_info"])
    bases = np.ravel(json.loads(learner["learner_model_param"]["base_score"]))
    objective = learner["objective"]["name"]
    link = VALUES
    if objective.endswith("logistic"):
        bases = logit(bases)
        link = LOGITS if objective.startswith("binary") else expit
    elif objective.endswith(_LOG_LINKED):
        bases = np.log(bases)
        link = np.exp
    elif objective.startswith("multi"):
        link = LOGITS
    ensembles = [
        Ensemble([trees[i] for i in np.flatnonzero(groups == k)], inputs, b)
        for k, b in enumerate(np.broadcast_to(bases, groups.max() + 1))
    ]
    return Copy(ensembles, link, single=True)


def _with_missing(missing: float, item: Input, feature: int, trees: list[Tree]) -> Input:
    """Give the number that stands for a missing cell a bin of its own, which holds NaN."""
    if isinstance(item, Line):
        codes = [
            code
            for tree in trees
            for node, listed in tree.listed.items()
            if tree.feature[node] == feature
            for code in listed
        ]
        if codes:
            item = item.as_levels(np.unique([*codes, missing]))
        else:
            limits = [tree.threshold[tree.feature == feature] for tree in trees]
            around = np.array([np.nextafter(missing, -np.inf), missing])
            item = item.cut_after(np.concatenate([*limits, around]))
    return item.holding(np.where(item.values == missing, np.nan, item.values))


def _xgboost_tree(dump: dict[str, Any], weight: float) -> Tree:
    if int(dump["tree_param"]["size_leaf_vector"]) > 1:
        raise NoCopy("XGBoost with several outputs in a leaf has no copy")
    left = np.array(dump["left_children"])
    right = np.array(dump["right_children"])
    conditions = np.array(dump["split_conditions"], np.float32)  # at a leaf, its value
    missing_left = np.array(dump["default_left"], bool)
    spans = zip(dump["categories_segments"], dump["categories_sizes"], strict=True)
    listed = {
        node: dump["categories"][start : start + size]
        for node, (start, size) in zip(dump["categories_nodes"], spans, strict=True)
    }
    for node in listed:  # listed categories go right
        left[node], right[node] = right[node], left[node]
        missing_left[node] = ~missing_left[node]
    feature = np.where(left < 0, -1, dump["split_indices"])
    below = np.nextafter(conditions, np.float32(-np.inf))  # the test is x < condition
    return Tree(
        feature=feature,
        threshold=below,
        left=left,
        right=right,
        missing_left=missing_left,
        value=conditions * np.float32(weight),
        listed=listed,
    )


def read_catboost(model: Any, inputs: list[Input]) -> Copy:
    if model.get_cat_feature_indices() or model.get_text_feature_indices():
        raise NoCopy("CatBoost's hashed categories have no copy")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json")
        dump = json.loads(path.read_bytes())
    if "oblivious_trees" not in dump:
        raise NoCopy("CatBoost with trees that are not symmetric has no copy")
    features = dump["features_info"]["float_features"]
    inputs = [item.then(as_single) for item in inputs]
    scale, bases = dump["scale_and_bias"]
    ensembles = []
    for k, base in enumerate(bases):
        trees = [
            _catboost_tree(t["splits"] or [], features, t["leaf_values"][k :: len(bases)], scale)
            for t in dump["oblivious_trees"]
        ]
        ensembles.append(Ensemble(trees, inputs, base))
    loss = str(model.get_all_params().get("loss_function")).lower()
    link: Link = (
        np.exp
        if type(model).__name__ == "CatBoostRegressor" and loss.startswith(_LOG_LINKED)
        else VALUES
    )
    return Copy(ensembles, LOGITS if hasattr(model, "predict_proba") else link)


def _catboost_tree(splits: list[Any], features: list[Any], leaves: Any, scale: float) -> Tree:
    """Unfold a symmetric tree. Its last split sets the highest bit of a leaf's number."""
    lines: list[NodeLine] = []
    for depth, split in enumerate(reversed(splits)):
        feature = features[split["float_feature_index"]]
        column = feature["flat_feature_index"]
        border = float(np.float32(split["border"]))
        missing_left = feature["nan_value_treatment"] != "AsTrue"
        for node in range(2**depth - 1, 2 ** (depth + 1) - 1):
            lines.append((column, border, 2 * node + 1, 2 * node + 2, missing_left, 0.0))
    return tree_of(lines + [(-1, 0.0, 0, 0, False, scale * leaf) for leaf in leaves])
