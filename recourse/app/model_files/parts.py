"""Walk through all that a fitted estimator holds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np


def parts(model: Any) -> Iterator[Any]:
    waiting, seen = [model], set()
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
