"""Run every check on a method."""

import traceback
from collections.abc import Collection
from unittest import SkipTest

import pandas as pd

from ..errors import RecourseError, SettingError, suggest
from ..plans.method import Method
from . import over_time, pitfalls, promises
from .subject import CHECKS, Subject

__all__ = ["CHECKS", "Subject", "check_method"]


def check_method(method: Method, skip: Collection[str] = ()) -> pd.Series:
    """Fit copies of a method to many small problems, and raise AssertionError if a check fails.

    Args:
        method: The method to check. Give one that learns only a few steps.
        skip: The names of checks to leave out, with or without the case in brackets.

    Returns:
        For each check, "passed", or why it was refused or skipped.

    Example:
        >>> all_but_one = list(rc.testing.CHECKS)[1:]
        >>> rc.testing.check_method(rc.Greedy(), skip=all_but_one).iloc[0]
        'passed'
    """
    if not __debug__:
        raise RecourseError("The checks are assertions, which python -O turns off. Run without it.")
    if not isinstance(method, Method):
        raise SettingError(f"check_method takes a method, such as Greedy(), not {method!r}.")
    skip = [skip] if isinstance(skip, str) else skip
    known = {*CHECKS, *(name.partition("[")[0] for name in CHECKS)}
    for name in set(skip) - known:
        raise SettingError(f"skip: there is no check {name!r}. {suggest(name, sorted(known))}")
    subject = Subject(method)
    outcomes = {
        name: "skipped" if {name, name.partition("[")[0]} & set(skip) else _outcome(name, subject)
        for name in CHECKS
    }
    if failed := [f"{name} {text}" for name, text in outcomes.items() if text.startswith("failed")]:
        raise AssertionError(
            "\n\n".join([f"{len(failed)} of {len(CHECKS)} checks failed.", *failed])
        )
    assert "passed" in outcomes.values(), "No check ran: all were refused or skipped."
    return pd.Series(outcomes, name="outcome")


def _outcome(name: str, subject: Subject) -> str:
    try:
        CHECKS[name](subject)
    except SkipTest as reason:
        return str(reason)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        files = [module.__file__ for module in (over_time, pitfalls, promises)]
        own = [frame for frame in frames if frame.filename in files]
        shown = own[-1:] if own and isinstance(error, AssertionError) else frames[-3:]
        lines = [*traceback.format_list(shown), *traceback.format_exception_only(error)]
        return f"failed:\n{''.join(lines).rstrip()}"
    return "passed"
