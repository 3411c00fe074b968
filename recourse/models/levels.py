"""The lists of levels that a fitted model holds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .model import library
from .scorecard import Scorecard
from .xgboost_levels import stored_levels


def parts(model: Any) -> Iterator[Any]:
    """Walk through all that a fitted estimator holds."""
    waiting = [model]
    seen = set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, str | int | float) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, dict):
            waiting += part.values()
        elif isinstance(part, list | tuple | set):
            waiting += part
        elif isinstance(part, np.ndarray) and part.dtype == object:
            waiting += part.ravel().tolist()
        elif type(part).__module__.startswith("sklearn") or hasattr(part, "get_params"):
            waiting += getattr(part, "__dict__", {}).values()


def encoder_levels(part: Any) -> list[list[Any]]:
    """Return the levels of each column of a scikit-learn encoder, or nothing for another part."""
    lists = getattr(part, "__dict__", {}).get("categories_")
    if not isinstance(lists, list):
        return []
    return [[level for level in np.asarray(own).tolist() if pd.notna(level)] for own in lists]


def level_lists(model: Any) -> list[list[Any]]:
    """Return every list of levels in a model, without saying which column each is for."""
    lists: list[list[Any]] = []
    for part in parts(model):
        lists += encoder_levels(part)
        if isinstance(part, Scorecard):
            lists += [list(bins.levels) for bins in part.bins.values()]
        elif library(part) == "lightgbm":
            lists += getattr(part, "pandas_categorical", None) or []
        elif library(part) == "xgboost" and hasattr(part, "save_raw"):
            lists += stored_levels(part).values()
    return lists
