"""An ONNX model, as a function of the rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import FileError, needs

_TYPES = {"float": np.float32, "double": np.float64, "string": object}


class OnnxModel:
    """It takes one matrix, or one input for each column, and gives its last output."""

    def __init__(self, path: Path) -> None:
        with needs("onnxruntime", extra="onnx"):
            import onnxruntime
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors quote cells
        self._path = path.resolve()
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._inputs = self._session.get_inputs()
        self._by_column = len(self._inputs) > 1
        self.feature_names_in_: list[str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxModel, (self._path,), {"feature_names_in_": self.feature_names_in_}

    def take(self, columns: Sequence[str]) -> None:
        """Choose the model's columns among these."""
        if not self._by_column:
            width = self._inputs[0].shape[-1]
            if isinstance(width, int) and width != len(columns):
                raise FileError(
                    f"{self._path} takes {width} unnamed columns and the data has {len(columns)}. "
                    "List them, in its order, in the inputs option."
                )
            self.feature_names_in_ = list(columns)
            return
        # Exporters put an underscore for what a name may not hold.
        known = {re.sub(r"\W", "_", name): name for name in columns} | {n: n for n in columns}
        self.feature_names_in_ = [known.get(item.name, item.name) for item in self._inputs]

    def __call__(self, rows: pd.DataFrame) -> Any:
        tables = [rows[[name]] for name in rows] if self._by_column else [rows]
        feeds = {i.name: _tensor(i, table) for i, table in zip(self._inputs, tables, strict=True)}
        answer = self._session.run(None, feeds)[-1]
        return pd.DataFrame(answer, dtype=np.float32) if isinstance(answer, list) else answer


def _tensor(item: Any, table: pd.DataFrame) -> Any:
    kind = item.type.removeprefix("tensor(").removesuffix(")")
    if kind == "string":
        cells = table.to_numpy(object, na_value="").astype(str).astype(object)
    else:
        numbers = table.to_numpy(float, na_value=np.nan)
        if kind not in _TYPES and np.any(numbers % 1 != 0):
            raise ValueError("It takes whole numbers.")
        cells = numbers.astype(_TYPES.get(kind, kind))
    return cells[:, 0] if len(item.shape) == 1 else cells
