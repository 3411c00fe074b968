"""`recourse init`: a first problem file, in which nothing may change yet."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray

from ..errors import ModelError, RecourseError, SettingError, suggest
from ..models.model import Model, classes_of, containers, library, quoted
from .feature_tables import UNDECIDED
from .finding_scores import find_scores, open_without_scores
from .model_and_data import ModelAndData
from .model_files.loading import is_code
from .model_files.reading import toml_key, toml_value
from .problem_keys import ProblemFile, is_url
from .starter_columns import column_facts, made_columns
from .tables.names import Spellings, as_text, key

_ID = re.compile(r"(.*[ _-])?(id|ref|reference|key|no|number)|.*[a-z]I[Dd]", re.IGNORECASE)
_ROUNDING = 1e-5  # how far float32 may take a probability past 0 or 1
_SENSITIVE = re.compile(
    r"(^|[^a-z])(age|sex|gender|race|ethnic\w*|religion|marital|marriage|national\w*|native"
    r"|foreign|disab\w*)($|[^a-z])",
    re.IGNORECASE,
)


def starter(keys: ProblemFile, output: Path, allow_pickle: bool) -> tuple[str, list[str]]:
    """Return the file's text, and what the user should be told. `keys` has paths from here."""
    opened = open_without_scores(keys, allow_pickle)
    labels = _labels(opened, wants_label=keys.target.label is not None)
    target = keys.target.model_dump(exclude_defaults=True)
    if "label" in target:
        target["label"] = _known(target["label"], labels)
    columns = [column_facts(name, opened) for name in opened.inputs]
    derived = {made.column: made.formula for made in made_columns(opened, columns)}
    suspects: dict[tuple[int, ...], list[str]] = {}
    for column in filter(lambda column: column.get("special"), columns):
        suspects.setdefault(tuple(column["special"]), []).append(column["name"])
    sensitive = [name for name in opened.data if _SENSITIVE.search(name)]
    given = keys.model_dump(exclude_defaults=True, exclude={"target"})
    given |= {name: _relative(given[name], output.parent) for name in ("model", "data")}
    scores, remarks = _scores(opened, keys, labels, target.get("label"))
    given |= scores
    remarks += _absent(keys, opened)
    remarks += [f"{question.doubt} Answer that in the file." for question in opened.questions]
    remarks += [
        f"In the data, {name} is {formula}. Check it under [derived]."
        for name, formula in derived.items()
    ]
    if opened.assumed:
        given["inputs"] = opened.inputs
        remarks.append("The model does not name its columns. Check their order under inputs.")
    text = _TEMPLATES.get_template("starter.toml").render(
        given=_guesses(opened.others, labels) | given,
        questions=opened.questions,
        derived=derived,
        target=target,
        labels=labels,
        columns=columns,
        sensitive=sensitive,
        undecided=UNDECIDED,
        suspects=suspects,
        codes=sorted({code for codes in suspects for code in codes}),
    )
    return text, remarks + [
        f"Suspected special codes {list(codes)} in {', '.join(names)}."
        for codes, names in suspects.items()
    ]


def _scores(
    opened: ModelAndData, keys: ProblemFile, labels: list[Any], label: Any
) -> tuple[dict[str, Any], list[str]]:
    """Return the keys that name the lender's own scores, and what to say of them."""
    found = find_scores(opened, keys, labels[-1] if label is None and labels else label)
    if found is None:
        return {}, []
    given: dict[str, Any] = {"scores": found.column}
    if found.label != label:
        given["scores_label"] = found.label
    if found.fault is None:
        return given, [f"The model reproduces your own scores, in {found.column!r}."]
    return given, [f"{found.fault} If they are not this model's scores, remove the scores key."]


def _absent(keys: ProblemFile, opened: ModelAndData) -> list[str]:
    columns = [*opened.data, *opened.others]
    return [
        f"The data has no column {name!r}. {suggest(name, columns)}"
        for name in (keys.id, keys.outcome)
        if name is not None and name not in columns
    ]


def _labels(opened: ModelAndData, wants_label: bool) -> list[Any]:
    """Return the model's labels, or none if its output is a plain score. This also tries it."""
    model = opened.model
    rows = opened.data[opened.inputs].head(1_000)
    called = Model.plain(model, containers(model, "pandas")[0])
    classes = classes_of(model)
    failures = []
    for sample in (rows, rows.dropna(), rows.dropna().head(1)):
        try:
            if classes is not None and hasattr(model, "predict"):
                called.predictions(sample)  # this refuses a multilabel model
                return classes
            answer = called.call(sample)
        except RecourseError:
            raise
        except Exception as error:
            failures.append(error)
            continue
        values = np.asarray(answer).reshape(len(sample), -1)
        if library(model) == "torch" and (wants_label or values.shape[1] > 1):
            return list(range(max(values.shape[1], 2)))  # it may give logits
        if called.detects_outliers:
            return [-1, 1] if wants_label else []
        _check_one_output(values)
        return _labels_in(classes, answer, values)
    raise ModelError(f"The model cannot score the data. {quoted(failures[0])}")


def _check_one_output(values: NDArray[Any]) -> None:
    """Several numbers a row are one output only as the probabilities of one set of labels."""
    if values.shape[1] == 1:
        return
    if values.dtype.kind == "f":
        totals = values.sum(axis=1)
        if np.allclose(totals[np.isfinite(totals)], 1, atol=1e-3):
            return
    raise ModelError(
        f"The model has several outputs: it gives {values.shape[1]} answers a row, which are not "
        "the probabilities of one label each. Write a function that returns the one that decides, "
        "and give it as module:name."
    )


def _labels_in(classes: list[Any] | None, answer: Any, values: NDArray[Any]) -> list[Any]:
    if classes is not None or values.shape[1] > 1:
        return classes or list(getattr(answer, "columns", range(values.shape[1])))
    if values.dtype.kind not in "iuf":
        return sorted(pd.unique(values[:, 0]).tolist(), key=str)
    return [0, 1] if np.nanmax(abs(values - 0.5)) <= 0.5 + _ROUNDING else []


def _known(label: str, labels: list[Any]) -> Any:
    if (found := Spellings(labels).find(label)) is None:
        hint = suggest(label, labels) if labels else "Its output is a plain score."
        raise SettingError(f"--label: the model has no label {label!r}. {hint}")
    return found


def _guesses(others: pd.DataFrame, labels: list[Any]) -> dict[str, str]:
    """Among the columns that the model does not take, find the ID and the outcome."""
    found = dict[str, str]()
    outcomes = set(map(key, labels))
    for name, cells in others.items():
        if _ID.fullmatch(name) and cells.is_unique:
            found.setdefault("id", name)
        elif (
            cells.nunique() <= len(labels) + 1
            and {key(as_text(c)) for c in cells.unique()} - {""} == outcomes
        ):
            found["outcome"] = name
    return found


def _relative(name: str, folder: Path) -> str:
    if is_url(name):
        return name
    if is_code(name):
        module, function = name.rsplit(":", 1)
        file = Path(f"{module.removesuffix('.py')}.py")
        return f"{_relative(str(file), folder)}:{function}" if file.is_file() else name
    return Path(os.path.relpath(name, folder)).as_posix()


_TEMPLATES = Environment(
    loader=PackageLoader("recourse.app", "."),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"toml": toml_value, "key": toml_key}
