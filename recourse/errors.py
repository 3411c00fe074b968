"""The library's errors. Each message names the field and the mend."""

import difflib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real


class RecourseError(Exception):
    """The base of every error that recourse raises on purpose.

    Example:
        >>> try:
        ...     rc.Greedy(beam=0)
        ... except rc.RecourseError as error:
        ...     print(type(error).__name__)
        SettingError
    """


class ProblemError(RecourseError, ValueError):
    """The problem is stated wrongly: a feature, rule, target or limit.

    Example:
        >>> rc.Target()
        Traceback (most recent call last):
        recourse.errors.ProblemError: target needs a label, at_least or at_most.
    """


class DataError(RecourseError, ValueError):
    """A table cannot be used as a whole. One bad row is `invalid` instead.

    Example:
        >>> agent.explain(denied.drop(columns="debt"))
        Traceback (most recent call last):
        recourse.errors.DataError: ...debt...
    """


class ModelError(RecourseError):
    """The model cannot be called, or answers in a form that cannot be read.

    Example:
        >>> rc.Problem("not a model", data, target=target, features=features)
        Traceback (most recent call last):
        recourse.errors.ModelError: ...
    """


class ServiceError(ModelError):
    """A scoring service cannot be reached, or its reply cannot be used. No row is at fault.

    Example:
        >>> vendor = rc.Remote("https://scores.example.com/v1", columns=["income", "debt"])
        >>> vendor.scores({"error": "closed"}, 2)
        Traceback (most recent call last):
        recourse.errors.ServiceError: ...did not reply in the form...
    """


class SettingError(RecourseError, ValueError):
    """An argument of a method or an environment is wrong.

    Example:
        >>> rc.Greedy(beam=0)
        Traceback (most recent call last):
        recourse.errors.SettingError: beam must be a whole number of at least 1, not 0.
    """


class NotFittedError(RecourseError):
    """A method was used before `fit`.

    Example:
        >>> rc.Greedy().explain(denied)
        Traceback (most recent call last):
        recourse.errors.NotFittedError: Greedy is not fitted. Call fit(problem) first.
    """


class FileError(RecourseError):
    """A file cannot be read or written, or belongs to another model.

    Example:
        >>> rc.load("missing.rc", model)
        Traceback (most recent call last):
        recourse.errors.FileError: ...missing.rc...
    """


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
