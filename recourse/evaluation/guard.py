"""Run other people's code: stop it when its time is up, and count its calls of the model."""

import inspect
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from ..problem.scoring import Tally

_CALLS = ("predict", "predict_proba", "decision_function", "forward")


class Overrun(BaseException):
    """Not an `Exception`, so that a method's own handlers let it through."""


@contextmanager
def within(seconds: float | None) -> Iterator[None]:
    """Raise `Overrun` when time is up or, where no alarm can be set, once the work has ended."""
    began = time.perf_counter()
    main = threading.current_thread() is threading.main_thread()
    alarmed = seconds is not None and main and hasattr(signal, "setitimer")
    with _alarm(seconds) if seconds and alarmed else nullcontext():
        yield
    if seconds is not None and time.perf_counter() - began > seconds:
        raise Overrun


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    def ring(*_: Any) -> None:
        raise Overrun

    began = time.perf_counter()
    handler = signal.signal(signal.SIGALRM, ring)
    due, every = signal.setitimer(signal.ITIMER_REAL, seconds, 1.0)  # again, if it is swallowed
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if due:  # the caller had an alarm of its own
            left = due - (time.perf_counter() - began)
            signal.setitimer(signal.ITIMER_REAL, max(left, 1e-3), every)


@contextmanager
def watching(model: Any) -> Iterator[Tally]:
    """Count calls of the model's own methods. A plain function cannot be watched."""
    tally = Tally()
    held = getattr(model, "__dict__", {})
    names = [name for name in _CALLS if hasattr(type(model), name) and hasattr(model, name)]
    names = [name for name in names if name not in held and isinstance(held, dict)]
    busy: list[str] = []
    held.update({name: _Counted(model, name, tally, busy) for name in names})
    try:
        yield tally
    finally:
        for name in names:
            held.pop(name, None)


class _Counted:
    """A class and not a closure, so that a method may still copy or pickle the model."""

    def __init__(self, model: Any, name: str, tally: Tally, busy: list[str]) -> None:
        self._model = model
        self.__name__ = name
        self._tally = tally
        self._busy = busy

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._busy:  # `predict` may call `predict_proba`
            rows = next(iter([*args, *kwargs.values()]), None)
            self._tally.model_calls += 1
            self._tally.model_rows += _length(rows)
        kind = type(self._model)
        own = inspect.getattr_static(kind, self.__name__).__get__(self._model, kind)
        self._busy.append(self.__name__)
        try:
            return own(*args, **kwargs)
        finally:
            self._busy.pop()


def _length(rows: Any) -> int:
    if hasattr(rows, "num_row"):  # XGBoost's own matrix
        return int(rows.num_row())
    shape = rows.shape if hasattr(rows, "shape") else np.shape(rows)
    return int(shape[0]) if len(shape) > 1 else 1
