"""Open the model and the training data that a problem file names, and fit them to each other."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import FileError, suggest
from ..models.model import (
    Model,
    check_usable,
    classes_of,
    containers,
    fitted_names,
    input_names,
    library,
)
from ..problem.resolve import listed
from .model_files.levels import Levels
from .model_files.loading import Named, file_hash, is_code, load_model
from .model_files.onnx_file import OnnxModel
from .model_files.parts import readers
from .model_files.probing import settle_spellings
from .model_files.scorecard_file import SCORECARDS, read_scorecard
from .statement import ProblemFile
from .tables.blocks import Source, read_whole
from .tables.header import Wanted
from .tables.names import key
from .tables.training import training_rows


@dataclass
class Materials:
    model: Any
    model_sha256: str | None
    data: pd.DataFrame
    inputs: list[str]
    encoded: set[str]  # the columns that the model is known to read as categories
    others: pd.DataFrame  # the columns that nothing reads, as the file has them
    assumed: bool  # whether `inputs` was taken from the data's order


def open_model(name: str, folder: Path, keys: ProblemFile, allow_pickle: bool) -> Any:
    if Path(name).suffix.lower() in SCORECARDS:
        return read_scorecard(Source(folder / name, keys.decimal), keys.base_points, keys.text)
    check_usable(model := load_model(name, folder, allow_pickle))
    return model


def open_materials(keys: ProblemFile, folder: Path, allow_pickle: bool) -> Materials:
    model = open_model(keys.model, folder, keys, allow_pickle)
    names = fitted_names(model) or keys.inputs
    spelled = set(map(key, names or ()))
    given = filter(None, [keys.id, keys.outcome, *listed("protected", keys.protected), *keys.text])
    wanted = Wanted(names or (), [name for name in given if key(name) not in spelled])
    block = read_whole(Source(folder / keys.data, keys.decimal, keys.sheet), wanted)
    for name in keys.text:
        if name not in block.cells:
            raise FileError(f"text: the data has no column {name!r}. {suggest(name, block.cells)}")
    inputs = names or _unnamed_inputs(model, list(block.cells), keys)
    model = named(model, inputs)
    inputs = fitted_names(model) or inputs
    levels = Levels(model, inputs)
    # A model without names takes its columns by place, so it must not be shown others.
    others = (
        _mentioned(keys, list(block.cells))
        if fitted_names(model)
        else listed("protected", keys.protected)
    )
    used = [name for name in dict.fromkeys([*inputs, *others]) if name in block.cells]
    data = training_rows(block, used, keys.text, levels, keys.decimal)
    if not block.typed and set(inputs) <= set(data):
        unlisted = [n for n in inputs if data[n].dtype.kind == "O" and n not in levels.named]
        data[unlisted] = settle_spellings(model, data[inputs], block.cells, unlisted)[unlisted]
    sha256 = None if is_code(keys.model) else file_hash(folder / keys.model)
    encoded = {*levels.named, *levels.texts}
    kept = data if fitted_names(model) else data[used]
    return Materials(model, sha256, kept, inputs, encoded, data.drop(columns=used), names is None)


def named(model: Any, inputs: list[str]) -> Any:
    """Tell a model that takes named columns, but does not list them, which they are."""
    if isinstance(model, OnnxModel):
        model.take(inputs)
    elif not (
        fitted_names(model)
        or library(model)
        or hasattr(model, "predict")
        or hasattr(model, "predict_proba")
    ):
        return Named(model, inputs)
    return model


def recast(model: Any, inputs: list[str]) -> Any:
    """Fit a second model to rows that are typed for the first."""
    model = named(model, inputs)
    names = list(map(str, input_names(model, inputs, ())))
    levels, classes = Levels(model, names), classes_of(model)
    if not any(library(part) in ("lightgbm", "xgboost") for part, _ in readers(model, names)):
        return model

    def score(rows: pd.DataFrame) -> Any:
        plain = rows[names].astype(dict.fromkeys(rows[names].select_dtypes("category"), object))
        typed = levels.as_categories(plain.infer_objects())
        answer = Model(model, containers(model, "pandas")[0], "values", None).call(typed)
        return answer if classes is None else pd.DataFrame(answer, columns=classes)

    return score


def _unnamed_inputs(model: Any, columns: list[str], keys: ProblemFile) -> list[str]:
    inputs = [name for name in columns if name not in (keys.id, keys.outcome)]
    unprotected = [name for name in inputs if name not in listed("protected", keys.protected)]
    count = getattr(model, "n_features_in_", None) or len(inputs)
    if count not in (len(inputs), len(unprotected)):
        raise FileError(
            f"The model takes {count} unnamed columns and the data has {len(inputs)}. Name the id "
            "and the outcome, or list the model's columns, in its order, in the inputs option."
        )
    return inputs if count == len(inputs) else unprotected


def _mentioned(keys: ProblemFile, columns: list[str]) -> list[str]:
    """List the columns that the problem may name. One too many only gets typed needlessly."""
    stated = repr([keys.features, keys.rules, keys.derived, keys.effects, keys.protected])
    return [c for c in columns if re.search(rf"(?<!\w){re.escape(repr(c)[1:-1])}(?!\w)", stated)]
