"""Open a model by its file's extension, or from a module."""

import hashlib
import importlib
import re
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import FileError, RecourseError
from . import boosters
from .onnx_file import OnnxModel

_CODE = re.compile(r"(?P<module>[^:]{2,}):(?P<name>[\w.]+)")  # C:\model.txt is no such thing
_PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".pt", ".pth", ".pt2")


def _skops(path: Path) -> Any:
    from .skops_file import load  # it imports much of scikit-learn

    return load(path)


_READERS: dict[str, Callable[[Path], Any]] = {
    ".skops": _skops,
    ".txt": boosters.lightgbm,
    ".lgb": boosters.lightgbm,
    ".json": boosters.from_json,
    ".ubj": boosters.xgboost,
    ".cbm": boosters.catboost,
    ".onnx": OnnxModel,
}


def is_code(name: str) -> bool:
    return _CODE.fullmatch(name) is not None


def load_model(name: str, folder: Path, allow_pickle: bool) -> Any:
    if code := _CODE.fullmatch(name):
        return _from_module(code["module"], code["name"], folder)
    if not (path := folder / name).is_file():
        raise FileError(f"There is no model file {path}.")
    if (
        pickled := bool(set(map(str.lower, path.suffixes[-2:])) & set(_PICKLES))
        and path.suffix.lower() not in _READERS
    ):
        if not allow_pickle:
            raise _pickle_refusal(path)
    elif path.suffix.lower() not in _READERS:
        raise FileError(
            f"{path} is of no known kind. A model is a file ending in {', '.join(_READERS)}, "
            ".pkl or .pt2, a scorecard in .csv or .xlsx, or module:function."
        )
    try:
        return _unpickled(path) if pickled else _READERS[path.suffix.lower()](path)
    except RecourseError:
        raise
    except Exception as error:  # each library has its own kinds for a damaged file
        cause = str(error).strip().partition("\n")[0][:200]
        raise FileError(f"{path} is not a model of its kind, or is damaged: {cause}") from None


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _pickle_refusal(path: Path) -> FileError:
    from_torch = path.suffix.lower() in (".pt", ".pth", ".pt2")
    kind = "can hold pickles" if path.suffix.lower() == ".pt2" else "is a pickle"
    safer = "export the model to ONNX" if from_torch else "save the model with skops.io.dump"
    return FileError(
        f"{path} {kind}, and opening one runs whatever code is in it. If you trust its source, "
        f"pass --allow-pickle. Better, {safer}."
    )


def _unpickled(path: Path) -> Any:
    if path.suffix.lower() == ".pt2":
        from .torch_file import ExportedFile

        return ExportedFile(path)
    if path.suffix.lower() in (".pt", ".pth"):
        import torch

        return torch.load(path, "cpu", weights_only=False)
    import joblib

    return joblib.load(path)


def _from_module(module: str, name: str, folder: Path) -> Any:
    if module.endswith(".py"):
        folder = (folder / module).parent
        module = Path(module).stem
    if (home := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, home)
    try:
        return reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:
        raise FileError(f"Cannot load {module}:{name}. {type(error).__name__}: {error}") from None


class Named:
    """A function, with the columns that it takes."""

    def __init__(self, function: Callable[[pd.DataFrame], Any], names: Sequence[str]) -> None:
        self.function = function
        self.feature_names_in_ = list(names)

    def __call__(self, rows: pd.DataFrame) -> Any:
        return self.function(rows)
