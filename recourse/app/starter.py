"""`recourse init`: a first problem file, in which nothing may change yet."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..errors import ModelError, SettingError, suggest
from ..models.model import Model, classes_of, containers
from ..problem.inference import infer_column
from ..problem.profile import default_bounds, robust_scale, round_step, suspected_codes
from .feature_tables import UNDECIDED
from .materials import Materials, open_materials
from .model_files.loading import is_code
from .statement import ProblemFile
from .tables.names import Spellings, as_text, key

_ID = re.compile(r"(.*[ _-])?(id|ref|reference|key|no|number)|.*[a-z]I[Dd]", re.IGNORECASE)
_SENSITIVE = re.compile(
    r"(^|[^a-z])(age|sex|gender|race|ethnic\w*|religion|marital|marriage|national\w*|native"
    r"|foreign|disab\w*)($|[^a-z])",
    re.IGNORECASE,
)


def starter(keys: ProblemFile, output: Path, allow_pickle: bool) -> tuple[str, list[str]]:
    """Return the file's text, and what the user should be told. `keys` has paths from here."""
    materials = open_materials(keys, Path(), allow_pickle)
    labels = _labels(materials)
    target = keys.target.model_dump(exclude_defaults=True)
    if "label" in target:
        target["label"] = _known(target["label"], labels)
    columns = [_column(name, materials) for name in materials.inputs]
    suspects: dict[tuple[int, ...], list[str]] = {}
    for column in filter(lambda column: column.get("special"), columns):
        suspects.setdefault(tuple(column["special"]), []).append(column["name"])
    sensitive = [name for name in materials.data if _SENSITIVE.search(name)]
    given = keys.model_dump(exclude_defaults=True, exclude={"target"})
    given |= {name: _relative(given[name], output.parent) for name in ("model", "data")}
    remarks = _absent(keys, materials)
    if materials.assumed:
        given["inputs"] = materials.inputs
        remarks.append("The model does not name its columns. Check their order under inputs.")
    text = _TEMPLATES.get_template("starter.toml").render(
        given=_guesses(materials.others, labels) | given,
        target=target, labels=labels, columns=columns, sensitive=sensitive, undecided=UNDECIDED,
        suspects=suspects, codes=sorted({code for codes in suspects for code in codes}),
    )  # fmt: skip
    return text, remarks + [
        f"Suspected special codes {list(codes)} in {', '.join(names)}."
        for codes, names in suspects.items()
    ]


def _absent(keys: ProblemFile, materials: Materials) -> list[str]:
    columns = [*materials.data, *materials.others]
    return [
        f"The data has no column {name!r}. {suggest(name, columns)}"
        for name in (keys.id, keys.outcome)
        if name is not None and name not in columns
    ]


def _labels(materials: Materials) -> list[Any]:
    """Return the model's labels, or none if its output is a plain score. This also tries it."""
    model, rows = materials.model, materials.data[materials.inputs].head(1_000)
    called, failure = Model(model, containers(model, "pandas")[0], "values", None), None
    for sample in (rows, rows.dropna(), rows.dropna().head(1)):
        try:
            return _labels_in(classes_of(model), called.call(sample), len(sample))
        except Exception as error:
            failure = failure or error
    cause = str(failure).partition("\n")[0][:300]
    raise ModelError(f"The model cannot score the data. {type(failure).__name__}: {cause}")


def _labels_in(classes: list[Any] | None, answer: Any, count: int) -> list[Any]:
    values = np.asarray(answer).reshape(count, -1)
    if classes is not None or values.shape[1] > 1:
        return classes or list(getattr(answer, "columns", range(values.shape[1])))
    if values.dtype.kind not in "iuf":
        return sorted(pd.unique(values[:, 0]).tolist(), key=str)
    return [0, 1] if np.nanmin(values) >= 0 and np.nanmax(values) <= 1 else []


def _known(label: str, labels: list[Any]) -> Any:
    if (found := Spellings(labels).find(label)) is None:
        hint = suggest(label, labels) if labels else "Its output is a plain score."
        raise SettingError(f"--label: the model has no label {label!r}. {hint}")
    return found


def _column(name: str, materials: Materials) -> dict[str, Any]:
    cells = materials.data[name]
    column, known = infer_column(name, cells, named=False), cells.dropna()
    if column.kind == "opaque" or not len(known):
        return {"name": name, "kind": None}
    if column.kind == "level" or name in materials.encoded or cells.dtype.kind == "b":
        levels = column.levels or sorted(known.unique().tolist())
        return {
            "name": name,
            "kind": "ordinal" if column.ordered else "categorical",
            "levels": levels,
        }
    values = known.to_numpy(float)
    codes = suspected_codes(values := values[np.isfinite(values)])
    values = values[~np.isin(values, codes)]
    return {
        "name": name,
        "kind": "numeric",
        "bounds": list(default_bounds(values)),
        "step": round_step(values),
        "scale": float(f"{robust_scale(values):.3g}"),
        "special": [int(code) for code in codes],
    }


def _guesses(others: pd.DataFrame, labels: list[Any]) -> dict[str, str]:
    """Among the columns that the model does not take, find the ID and the outcome."""
    found, outcomes = dict[str, str](), set(map(key, labels))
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
    if is_code(name):
        module, function = name.rsplit(":", 1)
        file = Path(f"{module.removesuffix('.py')}.py")
        return f"{_relative(str(file), folder)}:{function}" if file.is_file() else name
    return Path(os.path.relpath(name, folder)).as_posix()


def _toml(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, float) and value % 1 == 0 and abs(value) < 1e15:
        value = int(value)
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


_TEMPLATES = Environment(
    loader=PackageLoader("recourse.app", "."),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"toml": _toml, "key": _key}
