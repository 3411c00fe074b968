"""An ONNX model, as a function of the rows."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import FileError, needs
from .probing import NONSENSE, answers_or_none

_TYPES = {"float": np.float32, "double": np.float64, "float16": np.float16}
# ONNX has no missing text. Exporters write one of these for the level that stood for it.
_BLANK_TEXTS = ("", "nan", "None", "<NA>")


class OnnxModel:
    """It takes one matrix, several, or one input for each column. Calling it gives its scores.

    Attributes:
        label_output: The name of the output that holds the predicted label, if there is one.
        text_columns: The columns that go to inputs of text.
    """

    def __init__(self, path: Path) -> None:
        with needs("onnxruntime", extra="onnx"):
            import onnxruntime
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors quote cells
        self.path = path.resolve()
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._inputs = self._session.get_inputs()
        self.label_output = _label_output(self._session.get_outputs())
        self._score_outputs = _score_outputs(self._session.get_outputs(), self.label_output)
        self.feature_names_in_: list[str] | None = None
        self.text_columns: list[str] = []
        self._columns: list[list[str]] = []  # of each input
        self._blanks: dict[str, str] = {}  # by column, the text to give for a missing cell

    def __reduce__(self) -> tuple[Any, ...]:
        kept = ("feature_names_in_", "text_columns", "_columns", "_blanks")
        return OnnxModel, (self.path,), {name: getattr(self, name) for name in kept}

    def take(self, columns: Sequence[str]) -> None:
        """Choose the model's columns among these."""
        widths = [item.shape[-1] if len(item.shape) > 1 else 1 for item in self._inputs]
        # Exporters put an underscore for what a name may not hold.
        known = {re.sub(r"\W", "_", name): name for name in columns} | {n: n for n in columns}
        if set(widths) == {1} and (len(widths) > 1 or self._inputs[0].name in known):
            self._columns = [[known.get(item.name, item.name)] for item in self._inputs]
        else:
            self._columns = self._by_place(columns, widths)
        self.feature_names_in_ = [name for names in self._columns for name in names]
        self.text_columns = [
            name
            for item, names in zip(self._inputs, self._columns, strict=True)
            for name in names
            if _kind(item) == "string"
        ]

    def _by_place(self, columns: Sequence[str], widths: list[Any]) -> list[list[str]]:
        stated = [width if isinstance(width, int) else len(columns) for width in widths]
        if sum(stated) != len(columns):
            raise FileError(
                f"{self.path} takes {sum(stated)} unnamed columns and the data has "
                f"{len(columns)}. List them, in its order, in the inputs option."
            )
        ends = np.cumsum(stated).tolist()
        return [list(columns[end - width : end]) for end, width in zip(ends, stated, strict=True)]

    def learn_blanks(self, rows: pd.DataFrame) -> None:
        """Find the level under which each column of text knows its missing cells."""
        gappy = [name for name in self.text_columns if rows[name].isna().any()]
        for name in gappy:
            sample = rows[rows[name].isna()].head(200)
            for other in set(gappy) - {name}:  # their blanks, if not yet known, would fail it
                sample = sample.fillna({other: next(iter(rows[other].dropna()), np.nan)})
            nonsense = answers_or_none(self, sample.assign(**{name: NONSENSE}))
            levels = set(rows[name].dropna())
            for text in (text for text in _BLANK_TEXTS if text not in levels):
                answer = answers_or_none(self, sample.assign(**{name: text}))
                if answer is not None and (nonsense is None or np.any(answer != nonsense)):
                    self._blanks[name] = text
                    break

    def __call__(self, rows: pd.DataFrame) -> Any:
        """Return a column for each score. A ZipMap's scores come under their labels."""
        answers = self._run(self._score_outputs, rows)
        if isinstance(answers[0][0], dict):
            return pd.DataFrame(list(answers[0]), dtype=np.float32)
        return np.column_stack(answers)

    def labels(self, rows: pd.DataFrame) -> NDArray[Any]:
        """Return the label that the graph itself predicts for each row."""
        assert self.label_output is not None
        return self._run([self.label_output], rows)[0].reshape(len(rows))

    def _run(self, outputs: list[str], rows: pd.DataFrame) -> list[NDArray[Any]]:
        feeds = {
            item.name: self._tensor(item, rows[names])
            for item, names in zip(self._inputs, self._columns, strict=True)
        }
        size = self._inputs[0].shape[0]
        if not isinstance(size, int):
            return [np.asarray(answer) for answer in self._session.run(outputs, feeds)]
        batches = []
        for start in range(0, len(rows), size):  # the last row fills up the last batch
            batch = np.minimum(np.arange(start, start + size), len(rows) - 1)
            batches.append(self._session.run(outputs, {n: own[batch] for n, own in feeds.items()}))
        return [np.concatenate(own)[: len(rows)] for own in zip(*batches, strict=True)]

    def _tensor(self, item: Any, table: pd.DataFrame) -> NDArray[Any]:
        kind = _kind(item)
        if kind == "string":
            cells = table.to_numpy(object)
            blanks = np.array([self._blanks.get(name, "") for name in table], object)
            cells = np.where(pd.isna(cells), blanks, cells).astype(str).astype(object)
        else:
            numbers = table.to_numpy(float, na_value=np.nan)
            if kind not in _TYPES and np.any(numbers % 1 != 0):
                raise ValueError("It takes whole numbers.")
            cells = numbers.astype(_TYPES.get(kind, kind))
        return np.asarray(cells[:, 0] if len(item.shape) == 1 else cells)


def _kind(item: Any) -> str:
    return str(item.type).removeprefix("tensor(").removesuffix(")")


def _is_score(output: Any) -> bool:
    return _kind(output) in _TYPES or output.type.startswith("seq(map")


def _label_output(outputs: list[Any]) -> str | None:
    for output in outputs:
        one_a_row = all(size == 1 for size in output.shape[1:])
        if not _is_score(output) and one_a_row and output.name != "class_labels":
            return str(output.name)
    return None


def _score_outputs(outputs: list[Any], label_output: str | None) -> list[str]:
    """Choose the outputs that hold the score, by the names that exporters give them."""
    scores = [output for output in outputs if _is_score(output)]
    if not scores:
        return [label_output or outputs[-1].name]
    if label_output and len(scores) > 1 and all(len(output.shape) == 1 for output in scores):
        return [output.name for output in scores]  # one for each class
    named = [o.name for o in scores if re.search(r"probabilit|^variable$", o.name, re.IGNORECASE)]
    return named[-1:] or [scores[-1].name]
