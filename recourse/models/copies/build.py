"""Unwrap a model (pipelines, searches, calibration) down to a family that has a copy."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import Pipeline

from ...arrays import Floats
from ..centroids import planes
from ..columns import Column
from ..model import Form, Model, last_step, layers, library
from ..scorecard import Scorecard
from . import from_boosters, from_sklearn
from .calibration import calibrated
from .copy import DECISIONS, LOGITS, VALUES, Copy, Link, dense
from .inputs import Input, Line, NoCopy, Table, raw_input, readable
from .preprocessing import follow
from .trees import from_tables

_WRAPPED = {
    "FrozenEstimator": "estimator",
    "FixedThresholdClassifier": "estimator_",
    "TunedThresholdClassifierCV": "estimator_",
    "GridSearchCV": "best_estimator_",
    "RandomizedSearchCV": "best_estimator_",
}
_BOOSTERS = {
    "lightgbm": from_boosters.read_lightgbm,
    "xgboost": from_boosters.read_xgboost,
    "catboost": from_boosters.read_catboost,
}


def build_copy(model: Model, columns: list[Column]) -> Copy:
    """Copy a model that takes `columns`, or raise `NoCopy`. The copy is not yet tested."""
    copy = _read(model.native, [raw_input(*item) for item in enumerate(columns)], model.form)
    # A decision function is the margin itself, even where the model also has probabilities.
    return replace(copy, link=DECISIONS) if model.form == "decisions" else copy


def nominal_columns(model: Any, columns: list[Column]) -> set[int]:
    """Find the columns that a model is known to read as categories, even if it has no copy."""
    inputs: list[Any] = [raw_input(*item) for item in enumerate(columns)]
    with suppress(Exception):
        return _read(model, inputs, "values").nominal
    with suppress(Exception):
        for layer in layers(model):
            for _, step in layer.steps[:-1] if isinstance(layer, Pipeline) else []:
                inputs = follow(step, inputs)
        if library(last_step(model)) == "catboost":
            return {inputs[i].column for i in last_step(model).get_cat_feature_indices()}
    return {item.column for item in inputs if isinstance(item, Table) and item.nominal}


def _read(model: Any, inputs: list[Any], form: Form) -> Copy:
    name = type(model).__name__
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            inputs = follow(step, inputs)
        return _read(model[-1], inputs, form)
    if name in _WRAPPED:
        return _read(getattr(model, _WRAPPED[name], None) or model.estimator, inputs, form)
    if isinstance(model, CalibratedClassifierCV):
        members = [
            calibrated(_read(member.estimator, inputs, "probabilities"), member)
            for member in model.calibrated_classifiers_
        ]
        return members[0] if len(members) == 1 else Copy(members, VALUES, members[0].single)
    if isinstance(model, Scorecard):
        return _scorecard(model, readable(inputs))
    if name == "NearestCentroid" and model.metric == "euclidean":
        plain = form == "decisions"
        return dense(readable(inputs), [planes(model, plain)], DECISIONS if plain else LOGITS)
    if library(model) in _BOOSTERS:
        copy = _BOOSTERS[library(model)](model, readable(inputs))
        bare = form == "values" and len(copy.parts) == 1  # it gives P(1) alone
        return replace(copy, link=partial(_last_column, copy.link)) if bare else copy
    if library(model) == "torch":
        from . import from_torch

        return from_torch.read(model, readable(inputs), form)
    if not hasattr(model, "predict"):
        raise NoCopy("a function has no copy")
    return from_sklearn.read(model, readable(inputs))


def _last_column(link: Link, margins: Floats) -> Floats:
    return link(margins)[:, -1:]


def _scorecard(card: Scorecard, inputs: list[Input]) -> Copy:
    tables = []
    for item, bins in zip(inputs, card.bins.values(), strict=True):
        table = item.cut_at(np.array(bins.edges())) if isinstance(item, Line) else item
        tables.append(table.holding(bins.points(pd.Series(table.values))))
    return Copy([from_tables(tables, card.base)], VALUES)
