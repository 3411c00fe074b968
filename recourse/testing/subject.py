"""The method under test, and the list of checks."""

import copy
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple
from unittest import SkipTest

import pandas as pd

import recourse as rc

from .loans import denied_loans, loan_problem

RULE = "if housing == 'own' then debt <= 3000"
Fit = Callable[[rc.Problem], rc.Method]
CHECKS: dict[str, Callable[[Subject], None]] = {}


class Trial(NamedTuple):
    """The method fitted to a loan problem, with denied rows and its plans for them."""

    method: rc.Method
    rows: pd.DataFrame
    plans: rc.Plans


class Subject:
    """A method under test, which keeps the fitted copies that several checks share.

    Args:
        method: The method. It stays as it is, since only copies are fitted.

    Example:
        >>> subject = rc.testing.Subject(rc.Greedy())
        >>> for check in list(rc.testing.CHECKS.values())[:1]:  # only the first, to be quick
        ...     check(subject)
    """

    def __init__(self, method: rc.Method) -> None:
        self._method = method
        self._trials: dict[str, Trial] = {}

    def fit(self, problem: rc.Problem) -> rc.Method:
        """Fit a copy. It may refuse, if it names a method that can honour the problem."""
        try:
            return copy.copy(self._method).fit(problem)
        except rc.ProblemError as refusal:
            reason = str(refusal)
        words = re.findall(r"\b[Uu]se (?:rc\.)?([A-Z]\w+)", reason)
        named = [getattr(rc, word) for word in words if word in rc.__all__]
        assert named, f"A refusal must say 'Use <one of the library's methods>': {reason}"
        named[0]().fit(problem)
        raise SkipTest(f"refused: {reason}")

    def trial(self, family: str) -> Trial:
        if family not in self._trials:
            copied = family != "black box"
            problem = loan_problem(family if copied else "logit", rules=[RULE], exact_copy=copied)
            method = self.fit(problem)
            rows = denied_loans(problem.model, 24)
            self._trials[family] = Trial(method, rows, method.explain(rows))
        return self._trials[family]


def check(*cases: Any) -> Callable[[Callable[..., None]], None]:
    """List a function of `fit` as a check or, given cases, as one for each."""

    def register(function: Callable[..., None]) -> None:
        for case in [(case,) for case in cases] or [()]:
            _add(function, case, lambda subject, *case: function(subject.fit, *case))

    return register


def on_loans(function: Callable[[Trial], None]) -> None:
    """List a function of a `Trial` as a check for each family of model."""
    for family in ("logit", "forest", "mlp", "black box"):
        _add(function, (family,), lambda subject, family: function(subject.trial(family)))


def _add(function: Callable[..., None], case: tuple[Any, ...], run: Callable[..., None]) -> None:
    name = function.__name__ + "".join(f"[{item}]" for item in case)
    CHECKS[name] = lambda subject: run(subject, *case)


def optional(package: str) -> Any:
    try:
        return import_module(package)
    except ImportError:
        raise SkipTest(f"skipped: {package} is not installed.") from None
