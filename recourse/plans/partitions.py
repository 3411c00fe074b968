"""`explain` on a Dask frame."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import SettingError
from ..threads import as_worker

if TYPE_CHECKING:
    from .method import Method

_ONE_AT_A_TIME = threading.Lock()


def is_dask(rows: Any) -> bool:
    return type(rows).__module__.startswith("dask") and hasattr(rows, "columns")


@contextmanager
def as_a_task(method: Method) -> Iterator[None]:
    """Dask has its own threads, so start none, and keep them from sharing what is not safe."""
    with as_worker(), nullcontext() if method.shares_work(None) else _ONE_AT_A_TIME:
        yield


def explain_partitions(method: Method, rows: Any, n_plans: int, freeze: Any, bounds: Any) -> Any:
    import dask

    pairs = bounds.values() if isinstance(bounds, Mapping) else [[bounds]]
    by_row = any(np.ndim(end) for pair in pairs if np.iterable(pair) for end in pair)
    if by_row or isinstance(freeze, Mapping) or np.ndim(freeze) > 1:
        raise SettingError("With a Dask frame, freeze and bounds must be the same for all rows.")
    empty = _explain(rows._meta, (method, n_plans, freeze, bounds))  # and refuses bad settings now
    # As one key of the graph, the method goes to each worker once, and not with every partition.
    job = dask.delayed(
        (method, n_plans, freeze, bounds), f"method-{uuid.uuid4().hex}", traverse=False
    )
    return rows.map_partitions(_explain, job, meta=empty)


def _explain(rows: pd.DataFrame, job: tuple[Method, int, Any, Any]) -> pd.DataFrame:
    method, *settings = job
    with as_a_task(method):
        return method.explain(rows, *settings).to_frame()
