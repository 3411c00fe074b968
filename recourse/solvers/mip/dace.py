"""`DACE`: the MIP, with a cost that prefers changes and final rows like those in the data."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Floats
from ...density.dace import DaceCost
from ...errors import SettingError, is_number, require_count
from ...plans.method import Method
from ...problem.problem import Problem
from ...problem.query import Query
from ..exact import Incumbents, Task
from .columns import Row
from .method import MIP
from .program import IntegerProgram, Linear, extent, total


class DACE(MIP):
    """A `MIP` that prefers changes and final rows like those in the data.

    It minimises a change's Mahalanobis size, which allows for how columns vary together, plus the
    final row's local outlier factor. It can prove that there is no plan, but calls none `optimal`.

    Args:
        lof_weight: The weight of the outlier factor.
        prototypes: How many centres of approved rows the outlier factor is measured against.
        stretch: A plan may cost, by the problem's own cost, this many times as much as `start`'s.
        tighten: Whether to then drop and shorten changes, which may undo part of the gain.
        start, max_nodes, time_limit, solver: As for `MIP`.

    Example:
        >>> rc.DACE(prototypes=3).fit(problem).explain(denied).summary["status"].tolist()
        ['found', 'found']
    """

    def __init__(
        self,
        *,
        lof_weight: float = 1.0,
        prototypes: int = 20,
        stretch: float = 2.0,
        tighten: bool = True,
        start: Method | None = None,
        max_nodes: int = 500,
        time_limit: float | None = None,
        solver: Any = None,
    ) -> None:
        super().__init__(start=start, max_nodes=max_nodes, time_limit=time_limit, solver=solver)
        for name, value, least in (("lof_weight", lof_weight, 0), ("stretch", stretch, 1)):
            if not (is_number(value) and value >= least):
                raise SettingError(f"{name} must be a number, {least} or more, not {value!r}.")
        self.lof_weight = lof_weight
        self.stretch = stretch
        self.tighten = tighten
        self.prototypes = require_count("prototypes", prototypes)

    def prepare(self, problem: Problem) -> None:
        super().prepare(problem)
        self.measure = DaceCost(problem, self.prototypes)

    def solve(self, query: Query, task: Task) -> Incumbents:
        if task.best_effort:
            return super().solve(query, task)
        wider = replace(task, limit=self.stretch * task.limit + 1e-6)
        solved = self.minimise(query, wider, partial(_objective, self.measure, self.lof_weight))
        return Incumbents(solved.values, np.where(np.isinf(solved.bound), np.inf, np.nan))


def _objective(measure: DaceCost, lof_weight: float, row: Row) -> Linear:
    program = row.program
    own = measure.standardise.points(row.origin[None])[0]
    shifts = _shifts(measure, row)
    terms = [(_size(program, total(zip(shifts, line, strict=True))), 1.0) for line in measure.root]
    terms += [(feature.changed, row.query.problem.space.change_cost) for feature in row.features]
    if lof_weight:
        terms.append((_outlier_factor(program, measure, own, shifts), lof_weight))
    return total(terms)


def _shifts(measure: DaceCost, row: Row) -> list[Linear]:
    """Return how far each coordinate that can move does."""
    standardise = measure.standardise
    shifts = list[Linear]()
    for k in measure.moving.tolist():
        j = int(standardise.columns[k])
        code = standardise.codes[k]
        if j not in row.value or not standardise.rates[k]:
            shifts.append(0.0)
        elif np.isnan(code):
            shifts.append(
                total(
                    [(row.value[j], standardise.rates[k]), (row.origin[j], -standardise.rates[k])]
                )
            )
        else:
            cases = row.partition(j)
            flags = (cases.cells == code) - 1.0 * (row.origin[j] == code)
            shifts.append(total(zip(cases.taken, standardise.rates[k] * flags, strict=True)))
    return shifts


def _size(program: IntegerProgram, term: Linear) -> Linear:
    """Return what is at least the absolute value, and so equal to it once minimised."""
    size = program.variable(0.0, max(map(abs, extent(term))))
    program.at_most(term, size)
    program.at_most(total([(term, -1.0)]), size)
    return size


def _outlier_factor(
    program: IntegerProgram, measure: DaceCost, own: Floats, shifts: list[Linear]
) -> Linear:
    """Which of two centres is nearer is linear in the row, since the row's square cancels."""
    away = measure.centres - own
    moving = measure.moving
    nearest = program.one_of(len(away), ordered=False)
    scores = [
        total([(line @ line, 1.0), *zip(shifts, -2 * line[moving], strict=True)]) for line in away
    ]
    least = program.variable(min(extent(s)[0] for s in scores), min(extent(s)[1] for s in scores))
    for flag, score in zip(nearest, scores, strict=True):
        program.at_most(least, score)
        program.at_most_if(flag, score, least)
    rest = abs(np.delete(away, moving, axis=1)).sum(axis=1)
    gaps = (
        total([(s, 1.0), *zip(nearest, -away[:, k], strict=True)])
        for s, k in zip(shifts, moving, strict=True)
    )
    distance = total(
        [*zip(nearest, rest, strict=True), *((_size(program, gap), 1.0) for gap in gaps)]
    )
    factor = program.variable(1.0, max(extent(distance)[1] * measure.density.max(), 1.0))
    program.at_most(total(zip(nearest, rest * measure.density, strict=True)), factor)
    for flag, density in zip(nearest, measure.density, strict=True):
        program.at_most_if(flag, total([(distance, density)]), factor)
    return factor
