"""Measures of valid answers beyond their cost. Each gives columns with a number for each answer."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ..arrays import Floats
from ..density.plausibility import Plausibility
from ..errors import ModelError, ServiceError, SettingError, suggest
from ..models.model import Model, containers
from ..problem.gate import Gate
from ..problem.query import Query
from ..problem.schema import changed_rows
from .referee import Assessment

BUILT_IN = ("gap", "plausibility", "noise")
MOST_ROWS_FOR_ALL = 10_000
_DRAWS = 20
_CELLS = 4_000_000

Metric = Callable[[Assessment], Mapping[str, Floats]]


def chosen(metrics: Any, count: int) -> tuple[list[str], dict[str, Any]]:
    """Return the names of the built-in metrics that are wanted, and the user's functions."""
    usual = list(BUILT_IN) if count <= MOST_ROWS_FOR_ALL else []
    if metrics is None or isinstance(metrics, Mapping):
        names = usual
        own = {str(name): function for name, function in (metrics or {}).items()}
    else:
        listed = list(metrics) if isinstance(metrics, list | tuple | set) else [metrics]
        names = [item for item in listed if isinstance(item, str)]
        own = {getattr(f, "__name__", repr(f)): f for f in listed if not isinstance(f, str)}
        if len(names) + len(own) < len(listed):
            raise SettingError("metrics: two functions have one name. Name them in a dict.")
    for name in set(names) - {*BUILT_IN, "validity", "proximity", "sparsity"}:
        raise SettingError(f"metrics: there is no {name!r}. {suggest(name, BUILT_IN)}")
    for name, function in own.items():
        if not callable(function):
            raise SettingError(f"metrics: {name} must be a function of the rows before and after.")
    return [name for name in BUILT_IN if name in names], own


class Plausible:
    def __init__(self, query: Query, device: str) -> None:
        self._problem = query.problem
        self._device = device

    @cached_property
    def _measures(self) -> Plausibility:
        return Plausibility(self._problem, self._device)

    def __call__(self, answers: Assessment) -> Mapping[str, Floats]:
        return self._measures(answers.matrix)


def noisy(query: Query, noise: float, answers: Assessment) -> Mapping[str, Floats]:
    """The share of tries still approved when each changed amount is missed by a random error."""
    space = query.problem.space
    batch_size = max(_CELLS // (_DRAWS * query.origin.shape[1]), 1)
    scale = noise * np.array([feature.scale for feature in space.features])
    # An applicant meets the same errors whichever method advised them.
    errors = np.random.default_rng(0).normal(size=(997, _DRAWS, len(space))) * scale
    shares = []
    for chunk in gen_batches(len(answers), batch_size):
        part = answers[chunk]
        row = np.repeat(part.row, _DRAWS)
        values = np.repeat(part.values, _DRAWS, axis=0)
        error = errors[part.row % len(errors)].reshape(values.shape)
        start = query.start[row]
        missed = values + space.nearest(space.every, error)
        missed = missed.clip(np.minimum(space.low, start), np.maximum(space.high, start))
        matrix, defined = query.apply(
            row, np.where((values != start) & space.numeric, missed, values)
        )
        shares.append((query.verdict(row, matrix).met & defined).reshape(-1, _DRAWS).mean(axis=1))
    return {"noise_validity": np.concatenate(shares)}


def retrained_metric(query: Query, models: list[Any]) -> Metric:
    gates = [gate_for(query, model, "retrained") for model in models]

    def surviving(answers: Assessment) -> Mapping[str, Floats]:
        row = query.position[answers.row]
        met = [gate.verdict(answers.matrix, query.source, row).met for gate in gates]
        return {"retrained_validity": np.mean(met, axis=0)}

    return surviving


def gate_for(query: Query, native: Any, field: str) -> Gate:
    """Put the problem's target to another model."""
    problem = query.problem
    schema = query.problem.schema
    sample = schema.decode(query.origin[:200], query.source, query.position[:200])
    try:
        container = containers(native, problem.spec.container)[0]
        model = Model.inspect(
            native, container, sample, problem.target.label, problem.target.bounded
        )
        model.outputs(sample)
        return Gate(model, problem.target, schema, problem.gate.probes)
    except ServiceError:
        raise
    except Exception as error:
        raise ModelError(
            f"{field} must be a fitted model of the same columns and labels: {error}"
        ) from error


def users_metric(query: Query, name: str, function: Callable[..., Any]) -> Metric:
    return partial(_call_users, query, name, function)


def _call_users(
    query: Query, name: str, function: Callable[..., Any], answers: Assessment
) -> Mapping[str, Floats]:
    before: pd.DataFrame = query.source.take(query.position[answers.row])
    after = changed_rows(query.problem.schema, before, query.origin[answers.row], answers.matrix)
    values = np.asarray(function(before, after), float)
    if values.shape != (len(answers),):
        raise SettingError(f"It must return one number for each of the {len(answers)} answers.")
    return {name: values}


def variety(query: Query, judged: Assessment) -> Mapping[str, Floats]:
    """Count each applicant's distinct valid plans, and take the mean Jaccard distance of pairs."""
    valid = judged[judged.valid]
    lines = np.unique(np.column_stack([valid.row, valid.values]), axis=0)
    row = lines[:, 0].astype(int)
    changed = lines[:, 1:] != query.start[row]
    count = np.bincount(row, minlength=len(query))
    total = np.zeros(len(query))
    for apart in range(1, count.max()):
        first = np.flatnonzero(row[apart:] == row[:-apart])
        one = changed[first]
        other = changed[first + apart]
        np.add.at(total, row[first], np.sum(one != other, axis=1) / np.sum(one | other, axis=1))
    diversity = total / np.maximum(count * (count - 1) / 2, 1)
    return {
        "plans": np.where(count, count, np.nan),
        "diversity": np.where(count, diversity, np.nan),
    }
