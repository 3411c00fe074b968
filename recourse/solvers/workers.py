"""Split applicants over threads, in a way that Ctrl-C can stop."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numba
import numpy as np

from ..arrays import Array

T = TypeVar("T")


def in_threads(work: Callable[[int, Array], T], count: int, n_jobs: int | None) -> list[T]:
    """Return `work(i, stop)` for each i. It must end soon once `stop[0]` is set.

    Compiled code cannot see a signal, so the work runs off the main thread, which only waits.
    """
    stop = np.zeros(1, bool)
    pool = ThreadPoolExecutor(n_jobs or numba.config.NUMBA_NUM_THREADS)
    try:
        futures = [pool.submit(work, i, stop) for i in range(count)]
        while wait(futures, timeout=0.2).not_done:  # on Windows an endless wait hides Ctrl-C
            pass
        return [future.result() for future in futures]
    finally:
        stop[0] = True
        pool.shutdown(cancel_futures=True)
