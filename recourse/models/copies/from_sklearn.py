"""Read scikit-learn's linear models, networks and tree ensembles."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ...arrays import Floats
from .copy import DECISIONS, LOGITS, PROBABILITIES, VALUES, Copy, Link, dense
from .inputs import Input, NoCopy, as_single
from .preprocessing import follow
from .trees import Ensemble, Tree

_HASHED_SPLIT = 2  # scikit-learn's SPLIT_CATEGORICAL_HASH


def read(model: Any, inputs: list[Input]) -> Copy:
    name = type(model).__name__
    module = type(model).__module__
    if module.startswith("sklearn") and name in _READERS:
        return _READERS[name](model, inputs)
    linear = ("sklearn.linear_model", "sklearn.svm", "sklearn.discriminant_analysis")
    if module.startswith(linear) and hasattr(model, "coef_"):
        return _linear(model, inputs)
    raise NoCopy(f"{name} has no copy")


def _linear(model: Any, inputs: list[Input]) -> Copy:
    weights = np.atleast_2d(model.coef_).T
    intercept = -model.offset_ if type(model).__name__ == "SGDOneClassSVM" else model.intercept_
    layer = (weights, np.broadcast_to(intercept, weights.shape[1]))
    if not hasattr(model, "classes_"):
        return dense(inputs, [layer], _inverse_link(getattr(model, "_base_loss", None)))
    if not hasattr(model, "predict_proba"):
        return dense(inputs, [layer], DECISIONS)
    one_against_rest = type(model).__name__ == "SGDClassifier" and weights.shape[1] > 1
    return dense(inputs, [layer], _shares if one_against_rest else LOGITS)


def _shares(margins: Floats) -> Floats:
    each = expit(margins)
    return each / each.sum(axis=1, keepdims=True)


def _inverse_link(loss: Any) -> Link:
    return np.exp if loss is not None and type(loss.link).__name__ == "LogLink" else VALUES


def _perceptron(model: Any, inputs: list[Input]) -> Copy:
    if model.activation != "relu":
        raise NoCopy(f"a network with {model.activation} activation has no copy")
    formulas: dict[str, Link] = {"identity": VALUES, "exp": np.exp}
    link = formulas.get(model.out_activation_, LOGITS)
    return dense(inputs, list(zip(model.coefs_, model.intercepts_, strict=True)), link)


def _tree(fitted: Any, value: Floats) -> Tree:
    feature = np.where(fitted.children_left < 0, -1, fitted.feature)
    sides = (fitted.children_left, fitted.children_right)
    listed = {
        node: _left_levels(fitted, node)
        for node in np.flatnonzero((feature >= 0) & (fitted._n_categories[feature] > 0)).tolist()
    }
    return Tree(feature, fitted.threshold, *sides, fitted.missing_go_to_left, value, listed)


def _left_levels(fitted: Any, node: int) -> list[int]:
    """List the categories that go left. A random split holds the seed of a hash, not a set."""
    words = fitted._left_cat_bitset[node]
    if fitted.split_kind[node] != _HASHED_SPLIT:
        return _set_bits(words)
    mixed = np.arange(fitted._n_categories[fitted.feature[node]], dtype=np.uint32) ^ words[0]
    mixed = (mixed ^ (mixed >> 16)) * np.uint32(0x7FEB352D)  # scikit-learn's mix_uint32
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x846CA68B)
    return list(np.flatnonzero((mixed ^ (mixed >> 16)) & 1).tolist())


def _set_bits(words: NDArray[np.uint32]) -> list[int]:
    return list(np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist())


def _forest(model: Any, inputs: list[Input]) -> Copy:
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    if model.is_categorical_ is not None:  # categories are recoded, and keep their places
        coded = iter(follow(model._categorical_encoder, [*compress(inputs, model.is_categorical_)]))
        flagged = zip(inputs, model.is_categorical_, strict=True)
        inputs = [next(coded) if is_category else item for item, is_category in flagged]
    inputs = [item.then(as_single) for item in inputs]
    width = members[0].value.shape[2]
    ensembles = [
        Ensemble([_tree(m, m.value[:, 0, k] / len(members)) for m in members], inputs, 0.0)
        for k in ([1] if width == 2 else range(width))
    ]
    return Copy(ensembles, PROBABILITIES if hasattr(model, "classes_") else VALUES)


def _boosting(model: Any, inputs: list[Input]) -> Copy:
    if model.init not in (None, "zero"):
        raise NoCopy("gradient boosting from another model's predictions has no copy")
    inputs = [item.then(as_single) for item in inputs]
    bases = model._raw_predict_init(np.zeros((1, len(inputs)), np.float32))[0]
    ensembles = [
        Ensemble(
            [_tree(m.tree_, m.tree_.value[:, 0, 0] * model.learning_rate) for m in members],
            inputs,
            base,
        )
        for members, base in zip(model.estimators_.T, bases, strict=True)
    ]
    if not hasattr(model, "classes_"):
        return Copy(ensembles, VALUES)
    return Copy(ensembles, partial(scaled_logits, 2 if model.loss == "exponential" else 1))


def scaled_logits(factor: float, margins: Floats) -> Floats:
    return LOGITS(factor * margins)


def _histogram_boosting(model: Any, inputs: list[Input]) -> Copy:
    if model.is_categorical_ is not None:  # categories are recoded and moved to the front
        flagged = list(zip(inputs, model.is_categorical_, strict=True))
        encoder = model._preprocessor.named_transformers_["encoder"]
        inputs = follow(encoder, [item for item, is_category in flagged if is_category])
        inputs += [item for item, is_category in flagged if not is_category]
    ensembles = [
        Ensemble([histogram_tree(stage[k]) for stage in model._predictors], inputs, base)
        for k, base in enumerate(model._baseline_prediction.ravel())
    ]
    return Copy(ensembles, LOGITS if hasattr(model, "classes_") else _inverse_link(model._loss))


def histogram_tree(predictor: Any) -> Tree:
    """Read one tree of scikit-learn's histogram gradient boosting."""
    nodes = predictor.nodes
    feature = np.where(nodes["is_leaf"], -1, nodes["feature_idx"])
    fields = ("num_threshold", "left", "right", "missing_go_to_left", "value")
    listed = {
        int(node): _set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
        for node in np.flatnonzero(nodes["is_categorical"])
    }
    return replace(Tree(feature, *(nodes[name] for name in fields)), listed=listed)


_READERS: dict[str, Callable[[Any, list[Input]], Copy]] = {
    f"{family}{task}": reader
    for task in ("Classifier", "Regressor")
    for family, reader in {
        "MLP": _perceptron,
        "DecisionTree": _forest,
        "ExtraTree": _forest,
        "RandomForest": _forest,
        "ExtraTrees": _forest,
        "GradientBoosting": _boosting,
        "HistGradientBoosting": _histogram_boosting,
    }.items()
}
