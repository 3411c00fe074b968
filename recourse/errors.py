"""The library's errors. Each message names the field and the mend."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real


class RecourseError(Exception):
    """Base of every error that recourse raises on purpose."""


class ProblemError(RecourseError, ValueError):
    """The problem is stated wrongly: a feature, rule, target or limit."""


class DataError(RecourseError, ValueError):
    """A table cannot be used as a whole. One bad row is `invalid` instead."""


class ModelError(RecourseError):
    """The model cannot be called, or answers in a form that cannot be read."""


class SettingError(RecourseError, ValueError):
    """An argument of a method or an environment is wrong."""


class NotFittedError(RecourseError):
    """A method was used before `fit`."""


class FileError(RecourseError):
    """A file cannot be read or written, or belongs to another model."""


@contextmanager
def needs(package: str, extra: str) -> Iterator[None]:
    """Wrap the import of an optional package."""
    try:
        yield
    except ImportError:
        raise RecourseError(f"This needs {package}. Install the extra named {extra}.") from None


def suggest(name: object, known: Iterable[object], lead: str = "Choose from") -> str:
    """Return a sentence that offers the closest known name, or else lists a few."""
    options = [str(option) for option in known]
    if close := difflib.get_close_matches(str(name), options, n=1):
        return f"Did you mean {close[0]!r}?"
    more = ", ..." if len(options) > 12 else ""
    return f"{lead}: {', '.join(options[:12])}{more}."


def is_number(value: object) -> bool:
    """Say whether `value` is a finite number, and not a truth value."""
    return isinstance(value, Real) and not isinstance(value, bool) and _is_finite(value)


def _is_finite(value: Real) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:  # an integer that no float can hold
        return False


def require_count(
    field: str, value: object, least: int = 1, error: type[RecourseError] = SettingError
) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise error(f"{field} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
