"""What methods and attribution methods share: they are fitted to one problem."""

import copy
import inspect
import math
import time
from annotationlib import Format
from typing import Any, Self

from sklearn.base import BaseEstimator

from ..errors import NotFittedError, SettingError
from ..problem.problem import Problem


class Fittable(BaseEstimator):  # type: ignore[misc]
    """The constructor only stores settings, so `repr` shows them and `sklearn.clone` works."""

    _problem: Problem | None = None
    fit_seconds = math.nan  # unknown until `fit`, and for a loaded agent

    @classmethod
    def _get_param_names(cls) -> list[str]:
        named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        # A user's annotation may name a type that is imported only for the type checker.
        parameters = inspect.signature(cls, annotation_format=Format.FORWARDREF).parameters
        return sorted(name for name in parameters if parameters[name].kind in named)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's settings, of those that are stored under their own names."""
        params = {
            name: getattr(self, name) for name in self._get_param_names() if hasattr(self, name)
        }
        for name, helper in list(params.items()) if deep else ():
            if isinstance(helper, Fittable):
                params |= {f"{name}__{key}": value for key, value in helper.get_params().items()}
        return params

    def __sklearn_is_fitted__(self) -> bool:
        return self.fitted

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def fitted(self) -> bool:
        return self._problem is not None

    @property
    def problem(self) -> Problem:
        if self._problem is None:
            raise NotFittedError(f"{type(self).__name__} is not fitted. Call fit(problem) first.")
        return self._problem

    def fit(self, problem: Problem) -> Self:
        """Get ready to answer on a problem. For an agent, this is its training.

        Args:
            problem: The model, the target and what may change. A method that cannot honour the
                problem raises `ProblemError`, and names one that can.

        Returns:
            The method itself.

        Example:
            >>> rc.Greedy().fit(problem).fitted
            True
        """
        if not isinstance(problem, Problem):
            raise SettingError(f"fit takes a Problem, not {type(problem).__name__}.")
        self.check_problem(problem)
        began = time.perf_counter()
        self.prepare(problem)
        self._problem = problem
        self.fit_seconds = time.perf_counter() - began
        return self

    def check_problem(self, problem: Problem) -> None:
        """Refuse a kind of problem that a whole family of methods cannot honour."""

    def prepare(self, problem: Problem) -> None:
        """Learn what is needed, or refuse a problem that cannot be honoured."""

    def fitted_to(self, problem: Problem) -> Self:
        """Return this if it is fitted to `problem`, and otherwise a copy that is."""
        return self if self._problem is problem else copy.copy(self).fit(problem)
