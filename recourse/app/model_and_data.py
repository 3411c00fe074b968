"""Open the model and the training data that a problem file names, and fit them to each other."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import FileError, ProblemError, RecourseError, is_number, suggest
from ..models.model import (
    Model,
    check_usable,
    classes_of,
    containers,
    fitted_names,
    input_names,
    library,
)
from ..problem.arguments import listed
from .model_files.levels import Levels
from .model_files.loading import Named, file_hash, is_code, load_model
from .model_files.onnx_classifier import as_estimator
from .model_files.onnx_file import OnnxModel
from .model_files.probing import settle_spellings
from .model_files.reading import Question, with_categories
from .model_files.scorecard_file import SCORECARDS, read_table, scorecard_of, special_questions
from .model_files.settling import Hints, check_hints, has_booster, settle_boosters
from .own_scores import score
from .problem_keys import ProblemFile, is_url
from .tables.blocks import Block, Source, read_whole
from .tables.header import Wanted
from .tables.names import is_blank, key
from .tables.training import by_look, training_rows


@dataclass
class ModelAndData:
    model: Any
    model_sha256: str | None
    data: pd.DataFrame
    inputs: list[str]
    encoded: set[str]  # the columns that the model is known to read as categories
    others: pd.DataFrame  # the columns that nothing reads, as the file has them
    assumed: bool  # whether `inputs` was taken from the data's order
    block: Block  # the data as the file has it
    scores: pd.Series | None  # the lender's own, if the problem file names them
    questions: list[Question]  # until they are answered, the model's scores are a guess


def open_model(
    name: str, folder: Path, keys: ProblemFile, allow_pickle: bool
) -> tuple[Any, pd.DataFrame | None]:
    """Return the model and, if it is a scorecard, its table."""
    if is_url(name):
        return _service(name, keys), None
    if Path(name).suffix.lower() in SCORECARDS:
        table = read_table(Source(folder / name, keys.decimal), keys.text)
        return scorecard_of(table, keys), table
    check_usable(model := load_model(name, folder, allow_pickle))
    return model, None


def _service(url: str, keys: ProblemFile) -> Any:
    from ..models.remote import Remote  # httpx is slow to import

    if not keys.inputs:
        raise ProblemError("List the columns that the service takes, as inputs. No other is sent.")
    # The token is for the file's own service, and not for a second model's.
    settings = keys.remote.model_dump(exclude_none=True) if url == keys.model else {}
    return Remote(url, columns=keys.inputs, **settings)


def read_data(keys: ProblemFile, folder: Path, inputs: list[str]) -> Block:
    """Read the training data as the file has it. It must have the columns `inputs`."""
    spelled = set(map(key, inputs))
    protected = listed("protected", keys.protected)
    given = filter(None, [keys.id, keys.outcome, keys.scores, *protected, *keys.text, *keys.state])
    wanted = Wanted(inputs, [name for name in given if key(name) not in spelled])
    block = read_whole(Source(folder / keys.data, keys.decimal, keys.sheet), wanted)
    for field, names in (("text", keys.text), ("scores", listed("scores", keys.scores))):
        for name in names:
            if name not in block.cells:
                hint = suggest(name, block.cells)
                raise FileError(f"{field}: the data has no column {name!r}. {hint}")
    return block


def open_model_and_data(keys: ProblemFile, folder: Path, allow_pickle: bool) -> ModelAndData:
    if keys.remote.model_fields_set and not is_url(keys.model):
        raise ProblemError("remote is for a scoring service, whose address is given as model.")
    model, table = open_model(keys.model, folder, keys, allow_pickle)
    names = fitted_names(model) or keys.inputs
    if keys.scores is not None and key(keys.scores) in map(key, names or []):
        raise ProblemError(
            f"scores: {keys.scores!r} is an input of the model. Name the column of its output."
        )
    block = read_data(keys, folder, names or [])
    columns = [name for name in block.cells if name != keys.scores]
    inputs = names or _unnamed_inputs(model, columns, keys)
    model = named(model, inputs)
    inputs = fitted_names(model) or inputs
    if lacking := [name for name in inputs if name not in columns]:
        hint = suggest(lacking[0], columns)
        raise FileError(f"The model takes the column {lacking[0]!r}, which the data lacks. {hint}")
    scores = None if keys.scores is None else read_scores(block, keys.scores, keys.decimal)
    hints = _hints(keys, keys.model, inputs, scores)
    check_hints(model, inputs, hints)

    # A model without names takes its columns by place, so it must not be shown others.
    has_names = bool(fitted_names(model))
    others = _mentioned(keys, columns) if has_names else listed("protected", keys.protected)
    others = [*others, *keys.state]
    used = [name for name in dict.fromkeys([*inputs, *others]) if name in columns]
    levels = Levels(model, inputs, keys.categories)
    data = training_rows(block, used, keys.text, levels, keys.decimal)[columns]
    model, reading = settle_boosters(model, data[inputs], hints)
    data = with_categories(data, reading.categories)
    encoded = {*levels.named, *reading.categories, *reading.nominal}
    if not block.typed:
        unlisted = [n for n in inputs if data[n].dtype.kind in "Ob" and n not in encoded]
        data[unlisted] = settle_spellings(model, data[inputs], block.cells, unlisted)[unlisted]
    if isinstance(model, OnnxModel):
        model = as_estimator(model, data[inputs], wants_label=keys.target.label is not None)

    is_file = not (is_code(keys.model) or is_url(keys.model))
    return ModelAndData(
        model=model,
        model_sha256=file_hash(folder / keys.model) if is_file else None,
        data=_with_spare_numbers(data, used) if has_names else data[used],
        inputs=inputs,
        encoded=encoded | levels.texts,
        others=data.drop(columns=used),
        assumed=names is None,
        block=block,
        scores=scores,
        questions=reading.questions if table is None else special_questions(table, keys, data),
    )


def _with_spare_numbers(data: pd.DataFrame, used: list[str]) -> pd.DataFrame:
    """Read the unused columns that hold plain numbers, since a used one may be made from them."""
    data = data.copy(deep=False)
    for name in data.columns.difference(used):
        with suppress(ValueError, TypeError):
            data[name] = pd.to_numeric(data[name])
    return data


def read_scores(block: Block, name: str, decimal: str | None) -> pd.Series:
    """Return a column of the data as numbers."""
    cells = by_look(block, name, decimal).rename(name)
    scores = pd.to_numeric(cells, errors="coerce").astype(float)
    for row in (scores.isna() & cells.notna()).to_numpy().nonzero()[0]:
        if not is_blank(cells.iloc[row]):
            raise FileError(
                f"{block.where}, line {block.lines[row]}: the score in {name} is "
                f"{cells.iloc[row]!r}, which is not a number."
            )
    return scores


def _hints(keys: ProblemFile, file: str, inputs: list[str], scores: pd.Series | None) -> Hints:
    def reproduces(model: Any, rows: pd.DataFrame) -> bool:
        if scores is None:
            return False
        try:
            return bool(score(model, rows, keys.scored_label).labels_giving(scores))
        except RecourseError:  # a wrong reading may make the model fail
            return False

    return Hints(
        categories=keys.categories,
        missing=keys.missing,
        special=[code for name in inputs for code in keys.codes(name) if is_number(code)],
        missing_is_lost=Path(file).suffix.lower() in (".json", ".ubj"),
        reproduces=reproduces,
    )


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


def second_model(
    file: str, keys: ProblemFile, data: pd.DataFrame, inputs: list[str], allow_pickle: bool
) -> Any:
    """Open another model, and fit it to `data`, which is typed for the first and its `inputs`."""
    model = named(open_model(file, Path(), keys, allow_pickle)[0], inputs)
    names = list(map(str, input_names(model, inputs, ())))
    if isinstance(model, OnnxModel):
        return as_estimator(model, data[names], wants_label=keys.target.label is not None)
    if not has_booster(model, names):
        return model

    def untyped(rows: pd.DataFrame) -> pd.DataFrame:
        categories = rows[names].select_dtypes("category")
        return rows[names].astype(dict.fromkeys(categories, object)).infer_objects()

    stated = Levels(model, names, keys.categories).as_categories(untyped(data))
    model, reading = settle_boosters(model, stated, _hints(keys, file, names, scores=None))
    if reading.questions:
        raise FileError(
            f"{file}: {reading.questions[0].doubt} Give this model as module:name, a function that "
            "prepares the rows as they were in training."
        )
    classes = classes_of(model)
    called = Model.plain(model, containers(model, "pandas")[0])

    def predict(rows: pd.DataFrame) -> Any:
        answer = called.call(with_categories(untyped(rows), reading.categories))
        return answer if classes is None else pd.DataFrame(answer, columns=classes)

    return predict


def _unnamed_inputs(model: Any, columns: list[str], keys: ProblemFile) -> list[str]:
    inputs = [name for name in columns if name not in (keys.id, keys.outcome, *keys.state)]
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
    parts = keys.features, keys.actions, keys.rules, keys.derived, keys.effects, keys.causes
    stated = repr([*parts, keys.protected])
    return [c for c in columns if re.search(rf"(?<!\w){re.escape(repr(c)[1:-1])}(?!\w)", stated)]
