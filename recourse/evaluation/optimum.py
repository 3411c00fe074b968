"""Bracket each applicant's cheapest cost, and measure how far a method's costs lie above it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..plans.check import PROVED
from ..plans.proofs import Proofs
from ..problem.query import Query
from .bootstrap import Bootstrap, Estimate
from .referee import Assessment


@dataclass(frozen=True)
class Bracket:
    """What is known of each applicant's optimum. NaN stands for nothing."""

    lower_bound: NDArray[np.float64]
    best_known: NDArray[np.float64]  # the cost of the cheapest valid answer
    counted: NDArray[np.bool_]  # the applicants on whom gaps are measured
    least_cost: NDArray[np.float64] | float  # of any plan, since it changes at least one feature

    @property
    def optimum(self) -> NDArray[np.float64]:
        """The optimum, where both ends meet."""
        return np.where(self.lower_bound >= self.best_known - PROVED, self.best_known, np.nan)

    def gaps(self, bootstrap: Bootstrap, cost: NDArray[np.float64]) -> dict[str, Estimate]:
        """Return `gap`, `gap_at_least` and `gap_proved`.

        `cost` is (runs, applicants), with NaN where a run has no valid answer. Applicants without
        a proof are not left out: they are the hard ones, on whom methods miss the optimum by most.
        """
        used = self.counted & ~np.isnan(cost)

        def above(optimum: NDArray[np.float64]) -> Estimate:
            return bootstrap.ratio(np.where(used, cost - optimum, 0), np.where(used, optimum, 0))

        at_least = above(self.best_known)
        at_most = (np.nan, np.nan, np.nan)
        if np.any(used & ~np.isnan(self.lower_bound)):
            value, _, high = above(np.fmax(self.lower_bound, self.least_cost))
            at_most = (value, at_least[1], high)  # an interval for the true gap, wherever it lies
        proved = np.where(used, ~np.isnan(self.optimum), np.nan)
        return {"gap_at_least": at_least, "gap": at_most, "gap_proved": bootstrap.mean(proved)}

    def note(self) -> str:
        """Say how many rows the gaps rest on."""
        solved = self.counted & ~np.isnan(self.best_known)
        proved = solved & ~np.isnan(self.optimum)
        drawn = "" if self.counted.all() else ", from a random sample"
        return (
            f"The gap is measured on {solved.sum():,} rows that have a plan{drawn}. "
            f"The optimum is proved for {proved.sum():,} of them."
        )


def bracket(
    query: Query,
    sample_size: int,
    answers: Iterable[Assessment] = (),
    proofs: Iterable[Proofs] = (),
) -> Bracket:
    """Gather what `answers` and `proofs` show, and let `Auto` try the rest of a random sample.

    Gaps count every applicant if solvers have tried them all. Otherwise they count the sample
    alone, because those whom someone chose to solve may be the easy ones.
    """
    evidence = _Evidence(query)
    for judged in answers:
        valid = judged[judged.valid]
        evidence.add_answers(valid.row, valid.values, valid.cost)
    for own in proofs:
        evidence.add_proofs(own)
    sampled = np.zeros(len(query), bool)
    sampled[np.random.default_rng(0).permutation(len(query))[:sample_size]] = True
    unproved = np.isnan(evidence.bracket(sampled).optimum)
    evidence.solve(np.flatnonzero(sampled & unproved))
    everyone = (sampled | evidence.tried).all() or not sampled.any()
    return evidence.bracket(sampled | everyone)


class _Evidence:
    """Valid answers, which bound the optimum from above, and proofs, which bound it from below."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._best = np.full(len(query), np.nan)
        self._best_on_grid = np.full(len(query), np.nan)
        self._bounds: list[NDArray[np.float64]] = []
        self.tried = np.zeros(len(query), bool)

    def add_answers(
        self, row: NDArray[np.intp], values: NDArray[np.float64], cost: NDArray[np.float64]
    ) -> None:
        space = self._query.problem.space
        unchanged = values == self._query.start[row]
        on_grid = np.all(unchanged | (values == space.nearest(space.every, values)), axis=1)
        np.fmin.at(self._best, row, cost)
        np.fmin.at(self._best_on_grid, row[on_grid], cost[on_grid])

    def add_proofs(self, proofs: Proofs) -> None:
        tried, bounds = proofs.look_up(self._query)
        self.tried |= tried
        self._bounds.append(bounds)

    def solve(self, row: NDArray[np.intp]) -> None:
        """Add the plans and proofs of `Auto` for these applicants, if it has an exact solver."""
        from ..solvers.auto import Auto  # slow to import, and not always wanted

        query = self._query
        if not len(row):
            return
        solver = Auto().fit(query.problem)
        if not solver.bounds_trusted:
            return
        answer = solver.answer(query.select(row))
        plans = answer.checked
        self.add_answers(row[plans.row], plans.values, plans.cost)
        bounds = np.full(len(query), np.nan)
        bounds[row] = answer.summary["lower_bound"].to_numpy()[query.position[row]]
        self._bounds.append(bounds)

    def bracket(self, counted: NDArray[np.bool_]) -> Bracket:
        lower = np.full(len(self._query), np.nan)
        for bounds in self._bounds:
            refuted = bounds > self._best_on_grid + PROVED
            lower = np.fmax(lower, np.where(refuted, np.nan, bounds))
        # A proof covers the grid. An answer between its points may be a little cheaper, and is
        # then taken as the optimum.
        lower = np.where(lower >= self._best - PROVED, self._best, lower)
        return Bracket(
            lower_bound=lower,
            best_known=self._best.copy(),
            counted=counted,
            least_cost=self._query.problem.space.change_cost
            * self._query.feature_weights.min(axis=1),
        )
