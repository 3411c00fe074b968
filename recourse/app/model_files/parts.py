"""Find the parts of a fitted estimator that get raw columns."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from ...models.model import fitted_names

# For each input of a step, the raw column whose cells it holds, or None if it was computed.
type Sources = Sequence[str | None]


def readers(model: Any, sources: Sources) -> Iterator[tuple[Any, Sources]]:
    """List the steps of a model, each with the raw column behind each of its inputs."""
    if isinstance(model, Pipeline):
        for step in _steps(model):
            sources = _or_by_name(sources, step)
            yield from readers(step, sources)
            sources = _passed_on(step, sources)
    elif isinstance(model, ColumnTransformer):
        for label, step, _ in model.transformers_:
            yield from readers(step, _selected(model, label, sources))
    elif inner := _wrapped(model):
        for part in inner:
            yield from readers(part, sources)
    else:
        yield model, sources
        # HistGradientBoosting keeps the levels of its native categories in an encoder of its own.
        if (encoder := getattr(model, "_preprocessor", None)) is not None:
            yield from readers(encoder, sources)


def _passed_on(step: Any, sources: Sources) -> Sources:
    """Follow the raw columns through a step. The result is empty if the step does not tell."""
    if isinstance(step, Pipeline):
        return reduce(lambda given, inner: _passed_on(inner, given), _steps(step), sources)
    if step == "passthrough" or (isinstance(step, FunctionTransformer) and step.func is None):
        return sources
    if isinstance(step, ColumnTransformer):
        passed: list[str | None] = []
        for label, inner, _ in step.transformers_:
            span = step.output_indices_[label]
            width = span.stop - span.start
            own = _passed_on(inner, _selected(step, label, sources)) if width else []
            passed += own if len(own) == width else [None] * width
        return passed
    names = fitted_names(step) or [f"x{i}" for i in range(len(sources))]
    try:
        outputs = step.get_feature_names_out(names)
    except AttributeError, ValueError:
        return []
    keeps_cells = isinstance(step, SimpleImputer | SelectorMixin | FunctionTransformer)
    source_of = dict(zip(names, sources, strict=False)) if keeps_cells else {}
    return [source_of.get(name) for name in outputs]


def _or_by_name(sources: Sources, step: Any) -> Sources:
    """After a function of the user's own, only their names say which columns are which."""
    return sources or fitted_names(step) or []


def _steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def _selected(columns: ColumnTransformer, label: str, sources: Sources) -> Sources:
    return [sources[i] for i in columns._transformer_to_input_indices[label]] if sources else []


def _wrapped(model: Any) -> list[Any]:
    held = getattr(model, "__dict__", {})
    kind = type(model).__name__
    if kind.startswith(("Voting", "Stacking")):
        return list(held["estimators_"])
    if kind.startswith(("Frozen", "FixedThreshold", "TunedThreshold")):
        return [held.get("estimator_", held["estimator"])]
    found = [member.estimator for member in held.get("calibrated_classifiers_", [])[:1]]
    if kind.startswith(("OneVs", "OutputCode")):
        found += held["estimators_"][:1]
    if kind == "TransformedTargetRegressor":
        found.append(held["regressor_"])
    found += [step for _, step in held.get("transformer_list", [])]
    return [*found, held["best_estimator_"]] if "best_estimator_" in held else found
