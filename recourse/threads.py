"""Work on several cores. The heavy loops are NumPy and Numba, which let go of Python's lock."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import islice

import joblib
import numba
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from .errors import is_number, require_count


class _Own(threading.local):
    jobs: int | None = None  # how many threads this one may start
    stop: NDArray[np.bool_] | None = None  # set in a worker


_own = _Own()


class _Stopped(BaseException):
    """Ends a worker whose result is no longer wanted."""


@cache
def _all_cores() -> int:
    """joblib knows a container's quota, and Numba reads NUMBA_NUM_THREADS."""
    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))


def cores() -> int:
    return _own.jobs or _all_cores()


@contextmanager
def using(n_jobs: int | None) -> Iterator[None]:
    """Set `cores` for this thread. None leaves it, and -1 is all."""
    before = _own.jobs
    if n_jobs is not None:
        everything = is_number(n_jobs) and n_jobs == -1
        _own.jobs = _all_cores() if everything else require_count("n_jobs", n_jobs)
    try:
        yield
    finally:
        _own.jobs = before


@contextmanager
def as_worker() -> Iterator[None]:
    """Within this, all work stays on the calling thread, which is another pool's."""
    before = _own.stop, _own.jobs
    _enlist(np.zeros(1, bool))
    try:
        yield
    finally:
        _own.stop, _own.jobs = before


def stop_flag() -> NDArray[np.bool_]:
    """Return the flag that is set when this worker should give up. Compiled loops can read it."""
    return np.zeros(1, bool) if _own.stop is None else _own.stop


def pause() -> None:
    """A point at which a worker gives up, if it has been told to."""
    if _own.stop is not None and _own.stop[0]:
        raise _Stopped


def parallel_map[T, R](
    work: Callable[[T], R], items: Iterable[T], shared: bool = True
) -> Iterator[R]:
    """Yield `work(item)` for each large item: on all `cores` if `shared`, or else here."""
    if not shared or _own.stop is not None:
        yield from map(work, items)
        return
    pools = ThreadpoolController()  # BLAS and OpenMP would each take all cores for themselves

    def alone(item: T) -> R:
        with pools.select(user_api="openmp").limit(limits=1):  # this limit is a thread's own
            return work(item)

    with pools.select(user_api="blas").limit(limits=1):
        yield from in_threads(alone, items, 2 * cores())


def in_threads[T, R](
    work: Callable[[T], R], items: Iterable[T], ahead: int | None = None
) -> Iterator[R]:
    """Yield `work(item)` in order, with at most `ahead` items taken but not yet given back.

    Compiled code cannot see Ctrl-C, so the work runs off the calling thread, which only waits.
    """
    if _own.stop is not None:  # work within work
        for item in items:
            pause()
            yield work(item)
        return
    stop = np.zeros(1, bool)
    items = iter(items)
    pool = ThreadPoolExecutor(cores(), initializer=_enlist, initargs=(stop,))
    try:
        running = deque(pool.submit(work, item) for item in islice(items, ahead))
        while running:
            yield _result(running.popleft())
            running.extend(pool.submit(work, item) for item in islice(items, 1))
    finally:
        stop[0] = True
        pool.shutdown(cancel_futures=True)


def _enlist(stop: NDArray[np.bool_]) -> None:
    _own.stop = stop
    _own.jobs = 1


def _result[R](future: Future[R]) -> R:
    while wait([future], timeout=0.2).not_done:  # on Windows an endless wait hides Ctrl-C
        pass
    return future.result()
