"""Follow raw columns through scikit-learn's column-wise transformers."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from ...errors import is_number
from .inputs import Input, Line, NoCopy, Table, readable

MOST_CELLS = 20_000_000  # of the table that an encoder's outputs are read from


def follow(step: Any, inputs: list[Any]) -> list[Any]:
    """Return the outputs of a fitted transformer."""
    if step in (None, "passthrough") or (type(step) is FunctionTransformer and step.func is None):
        return inputs
    if type(step) is Pipeline:
        for _, part in step.steps:
            inputs = follow(part, inputs)
        return inputs
    if type(step) is ColumnTransformer and not step.transformer_weights:
        taken = step._transformer_to_input_indices
        return _side_by_side(
            [(part, [inputs[i] for i in taken[name]]) for name, part, _ in step.transformers_]
        )
    if type(step) is FeatureUnion and not step.transformer_weights:
        return _side_by_side([(part, inputs) for _, part in step.transformer_list])
    if isinstance(step, SelectorMixin):
        return [inputs[i] for i in step.get_support(indices=True)]
    name = type(step).__name__
    if name not in _STEPS or not type(step).__module__.startswith("sklearn"):
        raise NoCopy(f"the step {name} has no copy")
    return _STEPS[name](step, readable(inputs))


def _side_by_side(parts: list[tuple[Any, list[Any]]]) -> list[Any]:
    return [out for step, given in parts if given and step != "drop" for out in follow(step, given)]


def _impute(step: Any, inputs: list[Input]) -> list[Input]:
    if not pd.isna(step.missing_values):
        raise NoCopy("an imputer of anything but missing values has no copy")
    filled = [
        item.then(partial(_fill, value, step.missing_values))
        for item, value in zip(inputs, step.statistics_, strict=True)
        if step.keep_empty_features or not pd.isna(value)
    ]
    flagged = step.indicator_.features_ if step.add_indicator else []
    return [*filled, *(_missing_flag(inputs[i]) for i in flagged)]


def _fill(value: Any, blank: Any, cells: NDArray[Any]) -> NDArray[Any]:
    # With the default marker, scikit-learn fills NaN and leaves None.
    missing = cells != cells if isinstance(blank, float) else pd.isna(cells)
    return np.where(missing, value, cells)


def _missing_flag(item: Input) -> Table:
    table = item.cut_at(np.empty(0)) if isinstance(item, Line) else item
    return table.holding(pd.isna(table.values).astype(float))


def _scale(step: Any, inputs: list[Input]) -> list[Input]:
    if getattr(step, "clip", False):
        raise NoCopy("a scaler that clips has no copy")
    operations: list[tuple[Any, Any]]
    if hasattr(step, "min_"):
        operations = [(np.multiply, step.scale_), (np.add, step.min_)]
    else:
        centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
        operations = [(np.subtract, centre), (np.divide, step.scale_)]
    single = all(item.single for item in inputs)
    for operation, operands in operations:
        if operands is not None:
            if single and hasattr(step, "with_mean"):  # only StandardScaler rounds its own numbers
                operands = operands.astype(np.float32)
            inputs = [
                replace(item.then(partial(_apply, operation, operand, single)), single=single)
                for item, operand in zip(inputs, operands, strict=True)
            ]
    return inputs


def _apply(operation: Any, operand: float, single: bool, cells: NDArray[Any]) -> NDArray[Any]:
    dtype = np.float32 if single else np.float64
    return operation(cells.astype(dtype), operand).astype(dtype).astype(float)


def _encode(step: Any, inputs: list[Input]) -> list[Input]:
    tables = []
    for item, known in zip(inputs, step.categories_, strict=True):
        numbers = np.array([level for level in known if is_number(level) or level in (0, 1)], float)
        table = item.as_levels(numbers) if isinstance(item, Line) else item
        if getattr(step, "handle_unknown", None) == "error":
            # The real model refuses such a row, so any value will do.
            accepted = pd.Index(table.values, dtype=object).isin(known)
            table = table.holding(np.where(accepted, table.values, known[0]))
        tables.append(table)
    return _tabulate(step, tables)


def _discretise(step: Any, inputs: list[Input]) -> list[Input]:
    edges = getattr(step, "bin_edges_", None)
    tables = []
    for i, item in enumerate(inputs):
        inner = np.array([step.threshold]) if edges is None else edges[i][1:-1]
        table = item.cut_at(inner) if isinstance(item, Line) else item
        tables.append(table.holding(np.nan_to_num(table.values.astype(float))))
    return _tabulate(step, tables)


def _tabulate(step: Any, tables: list[Table]) -> list[Input]:
    """Read a transformer's outputs by running it on every value of one input at a time."""
    ends = np.cumsum([len(table.values) for table in tables])
    spans = [slice(end - len(table.values), end) for table, end in zip(tables, ends, strict=True)]
    probe = {}
    for i, (table, span) in enumerate(zip(tables, spans, strict=True)):
        probe[i] = np.repeat(table.values[:1], ends[-1])
        probe[i][span] = table.values
    frame = pd.DataFrame({i: pd.Series(cells, dtype=cells.dtype) for i, cells in probe.items()})
    frame.columns = getattr(step, "feature_names_in_", frame.columns)
    with warnings.catch_warnings(action="ignore"):  # about the unseen levels put in on purpose
        result = step.transform(frame)
    if result.shape[0] * result.shape[1] > MOST_CELLS:
        raise NoCopy(f"the step {type(step).__name__} has too many outputs to copy")
    outputs = np.asarray(result.toarray() if sparse.issparse(result) else result, float)
    varies = ~np.isclose(outputs, outputs[0], rtol=0, atol=0, equal_nan=True)
    sources = np.searchsorted(ends, varies.argmax(axis=0), side="right")
    return [
        replace(tables[i].holding(outputs[spans[i], j]), single=False)
        for j, i in enumerate(sources)
    ]


_STEPS: dict[str, Callable[[Any, list[Input]], list[Input]]] = {
    "SimpleImputer": _impute,
    **dict.fromkeys(["StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"], _scale),
    **dict.fromkeys(["OneHotEncoder", "OrdinalEncoder", "TargetEncoder"], _encode),
    **dict.fromkeys(["KBinsDiscretizer", "Binarizer"], _discretise),
}
