"""Walk through all that a fitted estimator holds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from ...models.model import fitted_names


def parts(model: Any) -> Iterator[Any]:
    waiting, seen = [model], set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, str | int | float) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, dict):
            waiting += part.values()
        elif isinstance(part, list | tuple | set):
            waiting += part
        elif isinstance(part, np.ndarray) and part.dtype == object:
            waiting += part.ravel().tolist()
        elif type(part).__module__.startswith("sklearn") or hasattr(part, "get_params"):
            waiting += getattr(part, "__dict__", {}).values()


def readers(model: Any, names: list[str]) -> Iterator[tuple[Any, list[str]]]:
    """List the parts that get raw columns, or columns that kept their names, and which they get."""
    if isinstance(model, Pipeline):
        for step in (step for _, step in model.steps if step not in (None, "passthrough")):
            yield from readers(step, names)
            try:
                names = list(step.get_feature_names_out(fitted_names(step) or names))
            except (AttributeError, ValueError):
                return
    elif isinstance(model, ColumnTransformer):
        for label, step, _ in model.transformers_:
            yield from readers(step, [names[i] for i in model._transformer_to_input_indices[label]])
    elif inner := _wrapped(model):
        for part in inner:
            yield from readers(part, names)
    else:
        yield model, names


def _wrapped(model: Any) -> list[Any]:
    held, kind = getattr(model, "__dict__", {}), type(model).__name__
    if kind.startswith(("Voting", "Stacking")):
        return list(held["estimators_"])
    if kind.startswith(("Frozen", "FixedThreshold", "TunedThreshold")):
        return [held.get("estimator_", held["estimator"])]
    found = [member.estimator for member in held.get("calibrated_classifiers_", [])[:1]]
    found += [step for _, step in held.get("transformer_list", [])]
    return [*found, held["best_estimator_"]] if "best_estimator_" in held else found
