"""Learn how a model answers, and make sure that it takes the data."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import ModelError, ProblemError
from ..models.model import Container, Model, containers
from .builder import Builder
from .fidelity import synthetic_rows
from .scoring import Judge
from .target import Goal, Target


def first_contact(
    native: Any,
    container: Container,
    target: Target,
    builder: Builder,
    matrix: Array,
    sample: pd.DataFrame,
) -> Judge:
    schema, probes = builder.schema, synthetic_rows(builder.profiles)
    rows = schema.decode(matrix, sample, np.arange(len(matrix)))
    complete = rows.dropna().reset_index(drop=True)
    # The data may hold rows that the model refuses. Synthetic rows come last, so that the error
    # shown, which may quote a cell, is about no one.
    trials = (rows, complete, complete.iloc[:1], schema.decode(probes, None, None))
    for trial, kind in product(trials, containers(native, container)):
        try:
            model = Model.inspect(native, kind, trial, target.label, target.bounded)
            model.outputs(trial)
        except ModelError:
            raise
        except Exception as error:
            failure = error
            continue
        if target.label is not None and model.classes is None:
            raise ProblemError("target has a label, but the model gives plain outputs. Drop it.")
        judge = Judge(model, Goal(target, model), schema, probes)
        judge.ask(trial.iloc[:1])
        return judge
    raise ModelError(
        f"The model raised {type(failure).__name__} on the data. It must take the raw columns "
        f"{list(rows.columns[:12])}; put any encoding in a Pipeline."
    ) from failure
