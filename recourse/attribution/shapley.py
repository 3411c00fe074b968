"""Shapley values against a fixed background, or against each applicant's approved neighbours."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..arrays import Ints
from ..density.quantiles import Quantiles, amounts, nearest
from ..density.training import training_rows
from ..errors import SettingError, require_count, suggest
from ..problem.problem import Problem
from ..problem.profile import COMMON
from ..problem.query import Query
from .background import CELLS, check_background, mean_amounts, or_nearest, reference_rows
from .coalitions import SAMPLINGS, check_budget
from .engine import Engine
from .game import slices
from .method import Attributor
from .pooled import pooled
from .shares import Shares


class _AgainstBackground(Attributor):
    def __init__(self, budget: int | None, seed: int, sampling: str) -> None:
        self.budget = check_budget(budget)
        self.seed = require_count("seed", seed, 0)
        if sampling not in list(SAMPLINGS):
            raise SettingError(f"sampling cannot be {sampling!r}. {suggest(sampling, SAMPLINGS)}")
        self.sampling = sampling

    @abstractmethod
    def _background(self, query: Query) -> Ints:
        """List reference rows for each applicant."""

    def _refer_to(self, reference: Query) -> None:
        self._engine = Engine(reference, self.budget, self.seed, self.sampling)
        self._amounts = amounts(reference.problem, reference.origin)

    def attribute(self, query: Query) -> Shares:
        background = self._background(query)
        size = max(CELLS // (background.shape[1] * query.origin.shape[1]), 1)
        parts = slices(len(query), size)
        return Shares.join([self._against(query.select(part), background[part]) for part in parts])

    def _against(self, query: Query, background: Ints) -> Shares:
        values, base, errors = self._engine(query, background)
        return Shares(values, base, towards=mean_amounts(self._amounts[background]), errors=errors)


class Shapley(_AgainstBackground):
    """Interventional Shapley values against one background for all applicants.

    They share out among the columns how far a row's score is from the background's mean score.

    Args:
        background: Rows, or how many training rows to draw (at least 5).
        budget: About how many mixed rows may be scored for an applicant, where values are not
            exact by the model's form. By default 8,192, or more if standard errors need it.
        sampling: How orders are then drawn: "antithetic", "orthogonal" or "herded".
        seed: The same seed gives the same values.

    Example:
        >>> method = rc.Shapley(background=data).fit(problem)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -20.0, 'debt': 17.5, 'housing': -5.0}
    """

    def __init__(
        self,
        *,
        background: Any = 100,
        budget: int | None = None,
        sampling: str = "antithetic",
        seed: int = 0,
    ) -> None:
        super().__init__(budget, seed, sampling)
        self.background = check_background(background)

    def prepare(self, problem: Problem) -> None:
        group = reference_rows(problem, self.background)
        self._refer_to(group)
        self._pool = pooled(group.problem.copy, self._engine.output.weights, group.origin)
        if self._pool is not None:
            self._base = self._engine.output.of(group).mean()
            self._towards = mean_amounts(amounts(group.problem, group.origin)[None])

    def attribute(self, query: Query) -> Shares:
        if self._pool is None or not query.on_copy:
            return super().attribute(query)
        towards = np.repeat(self._towards, len(query), axis=0)
        values = self._pool(query.origin)[:, : towards.shape[1]]
        return Shares(
            values,
            base=np.full(len(query), self._base),
            towards=towards,
            errors=np.zeros(values.shape),
        )

    def _background(self, query: Query) -> Ints:
        size = len(self._engine.reference)
        return np.broadcast_to(np.arange(size), (len(query), size))


class CounterfactualSHAP(_AgainstBackground):
    """Shapley values against each applicant's nearest approved training rows (Albini et al., 2022).

    Args:
        k: How many rows. It is at least 5, so that every value is an average over people.
        budget, sampling, seed: As for `Shapley`.

    Example:
        >>> values = rc.CounterfactualSHAP(k=10).fit(problem).explain(denied).values
        >>> values.idxmin(axis=1).to_dict()  # what holds each of them back most
        {'Ann': 'income', 'Bob': 'debt'}
    """

    def __init__(
        self,
        *,
        k: int = 100,
        budget: int | None = None,
        sampling: str = "antithetic",
        seed: int = 0,
    ) -> None:
        super().__init__(budget, seed, sampling)
        self.k = require_count("k", k, COMMON)

    def prepare(self, problem: Problem) -> None:
        query = training_rows(problem)
        verdict = query.own_verdict()
        approved = query.select(or_nearest(query, verdict, np.flatnonzero(verdict.met)))
        self._refer_to(approved)
        self._quantiles = Quantiles(problem, query.origin)
        self._places = np.asfortranarray(self._quantiles(approved.origin))

    def _background(self, query: Query) -> Ints:
        count = min(self.k, len(self._places))
        return nearest(self._quantiles(query.origin), self._places, count)
