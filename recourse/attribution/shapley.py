"""Shapley values against a fixed background, or against each applicant's approved neighbours."""

from __future__ import annotations

from abc import abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..density.quantiles import Quantiles, amounts, nearest
from ..errors import DataError, ProblemError, require_count
from ..problem.inference import COMMON
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from ..problem.schema import as_frame
from .engine import Engine
from .method import Attributor, Shares
from .output import Output
from .pooled import pooled

_CELLS = 4_000_000  # applicants times background rows times columns, at once


class _AgainstBackground(Attributor):
    def __init__(self, budget: int, seed: int) -> None:
        self.budget, self.seed = require_count("budget", budget), require_count("seed", seed, 0)

    @abstractmethod
    def _background(self, query: Query) -> Array:
        """List reference rows for each applicant."""

    def _refer_to(self, reference: Query) -> None:
        self._engine = Engine(reference, Output(reference.problem), self.budget, self.seed)
        self._amounts = amounts(reference.problem, reference.origin)

    def attribute(self, query: Query) -> Shares:
        background, rows = self._background(query), np.arange(len(query))
        size = max(_CELLS // (background.shape[1] * query.origin.shape[1]), 1)
        parts = (rows[first : first + size] for first in range(0, len(rows), size))
        return Shares.join([self._against(query.select(part), background[part]) for part in parts])

    def _against(self, query: Query, background: Array) -> Shares:
        return Shares(*self._engine(query, background), _mean_amounts(self._amounts[background]))


class Shapley(_AgainstBackground):
    """Interventional Shapley values against one background for all applicants.

    Args:
        background: Rows, or how many training rows to draw (at least 5).
        budget: About how many mixed rows may be scored for an applicant, where values are not
            exact by the model's form.
    """

    def __init__(self, *, background: Any = 100, budget: int = 8_192, seed: int = 0) -> None:
        super().__init__(budget, seed)
        drawn = isinstance(background, Integral | float | str)
        self.background = require_count("background", background, COMMON) if drawn else background

    def prepare(self, problem: Problem) -> None:
        if isinstance(self.background, int):
            query, _ = make_query(problem, problem.sample(max(20 * self.background, 2_000)))
            scored = np.isfinite(query.own_verdict().score)
            drawn = np.random.default_rng(0).permutation(np.flatnonzero(scored))[: self.background]
            self._pool_from(enough(query.select(drawn), "scores"))
            return
        rows, _ = as_frame(self.background, "background", problem.definition.data_columns)
        query, faults = make_query(problem, rows)
        unscored = ~np.isfinite(query.own_verdict().score)
        faults |= dict.fromkeys(query.position[unscored].tolist(), "The model gives it no score.")
        if faults:
            raise DataError(f"background: row {min(faults)} cannot be used. {faults[min(faults)]}")
        if not len(query):
            raise DataError("background is empty. Pass at least one row.")
        self._pool_from(query)

    def against(self, group: Query, sample: Array) -> Self:
        """Fit to a large `group`, for which its `sample` stands in where the whole is too slow."""
        self._pool_from(group, sample)
        self._problem = group.problem
        return self

    def _pool_from(self, group: Query, sample: Array | None = None) -> None:
        self._refer_to(group if sample is None else group.select(sample))
        self._pool = pooled(group.problem.copy, self._engine.output.weights, group.origin)
        if self._pool is not None:
            self._base = self._engine.outputs(group).mean()
            self._towards = _mean_amounts(amounts(group.problem, group.origin)[None])

    def attribute(self, query: Query) -> Shares:
        if self._pool is None or not query.on_copy:
            return super().attribute(query)
        towards = np.repeat(self._towards, len(query), axis=0)
        values = self._pool(query.origin)[:, : towards.shape[1]]
        return Shares(values, np.full(len(query), self._base), towards)

    def _background(self, query: Query) -> Array:
        size = len(self._engine.reference)
        return np.broadcast_to(np.arange(size), (len(query), size))


class CounterfactualSHAP(_AgainstBackground):
    """Shapley values against each applicant's nearest approved training rows (Albini et al., 2022).

    Args:
        k: How many rows. It is at least 5, so that every value is an average over people.
        budget: As for `Shapley`.
    """

    def __init__(self, *, k: int = 100, budget: int = 8_192, seed: int = 0) -> None:
        super().__init__(budget, seed)
        self.k = require_count("k", k, COMMON)

    def prepare(self, problem: Problem) -> None:
        query, _ = make_query(problem, problem.sample(np.iinfo(int).max))
        approved = query.select(query.own_verdict().met)
        self._refer_to(enough(approved, "approves"))
        self._quantiles = Quantiles(problem, query.origin)
        self._places = np.asfortranarray(self._quantiles(approved.origin))

    def _background(self, query: Query) -> Array:
        count = min(self.k, len(self._places))
        return nearest(self._quantiles(query.origin), self._places, count)


def _mean_amounts(held: Array) -> Array:
    count = np.sum(~np.isnan(held), axis=1)
    return np.where(count > 0, np.nansum(held, axis=1) / np.maximum(count, 1), np.nan)


def enough(
    reference: Query, verb: str, mend: str = "Add such rows, or use Shapley(background=rows)."
) -> Query:
    if len(reference) < COMMON:
        raise ProblemError(
            f"The model {verb} {len(reference)} rows of the data, and a background needs "
            f"{COMMON}. {mend}"
        )
    return reference
