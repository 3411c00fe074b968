"""Made-up applicants: rows with some of their cells taken from other rows."""

from dataclasses import replace

import numpy as np

from ..arrays import Bools, Floats
from ..problem.problem import Problem
from ..problem.query import Query


def exchanged(
    problem: Problem, cells: Floats, donors: Floats, *, share: float, rng: np.random.Generator
) -> Floats:
    """Replace a share of the `cells` of some rows, each by that of one of the `donors`."""
    donor = rng.choice(len(donors), size=cells.shape)
    swapped = (rng.random(cells.shape) < share) & _stands_alone(problem)
    return np.where(swapped, np.take_along_axis(donors, donor, axis=0), cells)


def moved_to(query: Query, matrix: Floats) -> Query:
    """Return the applicants as if they had applied with the rows of `matrix`."""
    start = query.problem.space.values(matrix, query.source.iloc[query.position], {})
    moved = replace(query, origin=matrix, start=np.nan_to_num(start), blank=np.isnan(start))
    return moved.limited(moved.floor, moved.ceiling)


def _stands_alone(problem: Problem) -> Bools:
    """Mark the columns whose cell can be exchanged without contradicting another."""
    alone = np.ones(len(problem.schema.columns), bool)
    for follower, sources in problem.formulas.sources.items():
        alone[[follower, *sources]] = False
    for columns in problem.space.columns:
        alone[columns] &= len(columns) == 1
    return alone
