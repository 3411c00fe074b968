"""The rows that applicants are compared with, and the base of methods that use one such set."""

from abc import abstractmethod
from numbers import Integral
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..density.quantiles import amounts
from ..density.training import training_rows
from ..errors import DataError, ProblemError, require_count
from ..problem.problem import Problem
from ..problem.profile import COMMON
from ..problem.query import Query, make_query
from ..problem.schema import as_frame
from ..problem.scoring import Verdict
from .game import Game, make_game
from .method import Attributor
from .output import Output
from .shares import Shares

CELLS = 4_000_000  # applicants times background rows times columns, at once


class OnBackground(Attributor):
    """`background` is rows, or how many training rows to draw, as for `Shapley`."""

    def __init__(self, *, background: Any = 100, seed: int = 0) -> None:
        self.background = check_background(background)
        self.seed = require_count("seed", seed, 0)

    def prepare(self, problem: Problem) -> None:
        self.reference = reference_rows(problem, self.background)
        self.output = Output(problem)
        self.base = self.output.of(self.reference).mean()
        self.width = len(problem.schema.inputs)
        self._towards = mean_amounts(amounts(problem, self.reference.origin)[None])
        self.at_once = min(Attributor.at_once, max(CELLS // self.reference.origin.size, 1))

    @abstractmethod
    def estimate(self, query: Query) -> tuple[Floats, Floats | None]:
        """Return values, and their standard errors if those are known."""

    def attribute(self, query: Query) -> Shares:
        values, errors = self.estimate(query)
        base = np.full(len(query), self.base)
        if not self.adds_up:
            base = self.output.of(query) - values.sum(axis=1)
        return Shares(
            values=values,
            base=base,
            towards=np.repeat(self._towards, len(query), axis=0),
            errors=np.full(values.shape, np.nan) if errors is None else errors,
        )

    def game(self, query: Query) -> Game:
        return make_game(query, self.reference, self.output)

    def everyone(self, query: Query) -> Ints:
        """List the whole background for each applicant."""
        return np.broadcast_to(np.arange(len(self.reference)), (len(query), len(self.reference)))


def check_background(background: Any) -> Any:
    drawn = isinstance(background, Integral | float | str)
    return require_count("background", background, COMMON) if drawn else background


def scored(query: Query) -> Query:
    return query.select(np.isfinite(query.own_verdict().score))


def reference_rows(problem: Problem, background: Any) -> Query:
    if isinstance(background, int):
        query = scored(training_rows(problem, max(20 * background, 2_000)))
        drawn = np.random.default_rng(0).permutation(len(query))[:background]
        return enough(query.select(drawn))
    rows, _ = as_frame(background, "background", problem.spec.data_columns)
    query, faults = make_query(problem, rows)
    unscored = ~np.isfinite(query.own_verdict().score)
    faults |= dict.fromkeys(query.position[unscored].tolist(), "The model gives it no score.")
    if faults:
        raise DataError(f"background: row {min(faults)} cannot be used. {faults[min(faults)]}")
    if not len(query):
        raise DataError("background is empty. Pass at least one row.")
    return query


def mean_amounts(held: Floats) -> Floats:
    count = np.sum(~np.isnan(held), axis=1)
    return np.where(count > 0, np.nansum(held, axis=1) / np.maximum(count, 1), np.nan)


def enough(reference: Query) -> Query:
    if len(reference) < COMMON:
        raise ProblemError(
            f"The model scores {len(reference)} rows of the data, and a background needs "
            f"{COMMON}. Add rows to the data."
        )
    return reference


def or_nearest(query: Query, verdict: Verdict, approved: Ints) -> Ints:
    """Return the rows `approved`, made up to five with those that come nearest to the target.

    Values against fewer would give away a person's cells.
    """
    if len(approved) >= COMMON:
        return approved
    usable = np.flatnonzero(np.isfinite(verdict.score))
    enough(query.select(usable))
    gap = query.problem.gate.reading.bounds.gap(verdict.measure[usable])
    return usable[np.argsort(np.where(verdict.met[usable], -np.inf, gap), kind="stable")[:COMMON]]
