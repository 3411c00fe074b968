"""Learn how a model answers, and make sure that it takes the data."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..errors import ModelError, ProblemError, ServiceError
from ..models.model import Container, Model, containers, quoted
from .consistency import (
    READS_INDEX,
    check_consistent,
    check_ignores_index,
    check_same_predictions,
    rows_with_gaps,
)
from .encoding import encoded_sample
from .fidelity import synthetic_rows
from .gate import Gate
from .profile import Profile
from .schema import Schema
from .target import Target

_PIECES = 32  # into which rows are cut, to leave out those that the model fails on
_CHECKED_ROWS = 200


def make_gate(
    native: Any,
    container: Container,
    data: pd.DataFrame,
    *,
    target: Target,
    schema: Schema,
    profiles: list[Profile],
) -> Gate:
    """Find out how to call the user's model, and check that its scores can be relied on.

    The model may fail on some rows of the `data`, which came in the kind of table `container`.

    Raises:
        ModelError: If the model scores no row, or not by the row's own cells alone.
    """
    matrix, sample = encoded_sample(schema, data)
    probes = synthetic_rows(profiles)
    rows = schema.decode(matrix, sample, np.arange(len(matrix)))
    synthetic = schema.decode(probes, None, None)
    kinds = containers(native, container)
    try:
        model, accepted = _first_working(native, kinds, target, rows, synthetic)
    except ServiceError:
        raise
    except ModelError:
        plain = Model.plain(native, kinds[0])
        if _works(plain, rows.set_axis(sample.index)) and not _works(plain, rows):
            raise ModelError(READS_INDEX) from None
        if target.label is None and _returns_text(plain, rows):
            raise ModelError(
                "The model returns text, which is no score to bound. Name the label to reach in "
                'the target, as in Target("approved").'
            ) from None
        raise
    gate = Gate(model, target, schema, probes)
    if accepted is not synthetic:
        checked = _checked_rows(accepted)
        gate.caller.vouch_for(checked)
        check_consistent(gate.caller.measure, checked, model)
        if gate.reading.by_prediction and model.decides:
            check_same_predictions(model, checked.reset_index(drop=True))
        if model.container == "pandas" and not data.index.equals(pd.RangeIndex(len(data))):
            check_ignores_index(
                gate.caller.measure, _in_order(checked, sample.index[checked.index])
            )
    return gate


def _first_working(
    native: Any,
    kinds: list[Container],
    target: Target,
    rows: pd.DataFrame,
    synthetic: pd.DataFrame,
) -> tuple[Model, pd.DataFrame]:
    """Return the model, and the first trial table that it takes."""
    for trial in _trials(Model.plain(native, kinds[-1]), rows, synthetic):
        for kind in kinds if len(trial) else []:
            try:
                table = trial.reset_index(drop=True)
                model = Model.inspect(native, kind, table, target.label, target.bounded)
                outputs = model.outputs(table)
            except ModelError:
                raise
            except Exception as error:
                failure = error
                continue
            if target.label is not None and model.classes is None:
                raise ProblemError(
                    "target has a label, but the model gives plain outputs. Drop it."
                )
            if not np.isfinite(outputs).any():
                raise ModelError("The model returns NaN or infinity for every row of the data.")
            return model, trial
    # The last trial was of synthetic rows, so this error, which may quote a cell, is about no one.
    raise ModelError(
        f"The model cannot score the data. It raised {quoted(failure)}\n"
        f"It is given the raw columns {list(rows.columns[:12])}, so any encoding must be part of "
        "it, as in a Pipeline."
    ) from failure


def _trials(model: Model, rows: pd.DataFrame, synthetic: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The data may hold rows that the model fails on, so try fewer and fewer of them."""
    yield rows
    complete = rows.dropna()
    if len(complete) < len(rows):
        yield complete
    pieces = np.array_split(np.arange(len(complete)), _PIECES)
    working = [
        position
        for piece in pieces
        if len(piece) and _works(model, complete.iloc[piece].reset_index(drop=True))
        for position in piece
    ]
    yield complete.iloc[working]
    yield complete.iloc[:1]
    yield synthetic


def _works(model: Model, rows: pd.DataFrame) -> bool:
    try:
        return not pd.isna(np.asarray(model.call(rows))).all()
    except ServiceError:
        raise
    except Exception:
        return False


def _returns_text(model: Model, rows: pd.DataFrame) -> bool:
    with suppress(Exception):
        return bool(infer_dtype(np.asarray(model.call(rows), object).ravel()) == "string")
    return False


def _checked_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep a few rows, since the model may be slow or paid for, and among them some with gaps."""
    first = np.arange(min(len(rows), _CHECKED_ROWS))
    return rows.iloc[np.union1d(first, rows_with_gaps(rows))]


def _in_order(rows: pd.DataFrame, labels: pd.Index) -> pd.DataFrame:
    """Label the rows and sort them, so that a function which sorts them changes nothing."""
    labelled = rows.set_axis(labels)
    with suppress(TypeError):  # labels of mixed types have no order
        return labelled.sort_index()
    return labelled
