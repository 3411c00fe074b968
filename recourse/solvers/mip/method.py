"""`MIP`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pulp

from ...arrays import Bools, Floats
from ...errors import ProblemError, SettingError, is_number, require_count
from ...models.copies.network import Network
from ...plans.method import Method
from ...problem.problem import Problem
from ...problem.query import Query
from ...threads import in_threads, stop_flag
from ..exact import ExactSolver, Incumbents, Task, curved_formula
from .columns import Row
from .features import EncodedFeature, encode_feature
from .models import TreeEncoder, network_margins
from .program import IntegerProgram, Linear, default_solver, set_up_for_proofs, total, value_of
from .target import TargetEncoder

_BETTER = 5e-7  # than the starting plan; within the 1e-6 to which optimality is claimed
_MOST_REFINEMENTS = 60

Objective = Callable[[Row], Linear]


class MIP(ExactSolver):
    """Proves the cheapest plan on linear models, tree ensembles and ReLU networks.

    It states each applicant's problem as a mixed-integer programme, which HiGHS solves.

    Args:
        start: A method whose plans prune the programme; `Greedy` by default.
        max_nodes: HiGHS's budget for each plan. Past it, the best so far is `found`, with a bound.
        time_limit: Seconds for each solve. With it, results depend on the machine's speed.
        solver: A PuLP solver to use in place of HiGHS, with its own limits. A `pulp.HiGHS` gets the
            settings that proofs need wherever it has none of its own.

    Example:
        >>> summary = rc.MIP().fit(problem).explain(denied).summary
        >>> summary["status"].tolist(), summary["cost"].round(2).tolist()
        (['optimal', 'optimal'], [0.6, 0.4])
    """

    def __init__(
        self,
        *,
        start: Method | None = None,
        max_nodes: int = 5_000,
        time_limit: float | None = None,
        solver: Any = None,
    ) -> None:
        super().__init__(start)
        if time_limit is not None and not (is_number(time_limit) and time_limit > 0):
            raise SettingError(f"time_limit must be a number above 0, not {time_limit!r}.")
        if solver is not None and not (isinstance(solver, pulp.LpSolver) and solver.available()):
            raise SettingError("solver must be an installed PuLP solver, such as pulp.HiGHS().")
        if solver is not None and time_limit is not None:
            raise SettingError("time_limit is for the default solver. Set yours with timeLimit=.")
        self.max_nodes = require_count("max_nodes", max_nodes)
        self.time_limit = time_limit
        self.solver = solver

    def prepare(self, problem: Problem) -> None:
        if problem.copy is None:
            raise ProblemError(
                f"{type(self).__name__} needs an exact copy, but {problem.gate.no_copy}. "
                "Use Greedy."
            )
        if curved := curved_formula(problem):
            raise ProblemError(
                f"{type(self).__name__} needs {curved} to be linear in the columns that can "
                "change. Use Auto or Greedy."
            )
        super().prepare(problem)

    def solve(self, query: Query, task: Task) -> Incumbents:
        return self.minimise(query, task, None)

    def minimise(self, query: Query, task: Task, aim: Objective | None) -> Incumbents:
        """`aim` makes an objective to use in place of the cost."""
        solver = set_up_for_proofs(self.solver or default_solver(self.max_nodes, self.time_limit))
        answers = in_threads(partial(_solve_one, query, task, solver, aim), range(len(query)))
        return Incumbents(*map(np.array, zip(*answers, strict=True)))


def _solve_one(
    query: Query, task: Task, solver: Any, aim: Objective | None, row: int
) -> tuple[Floats, float]:
    limit = task.limit[row] - _BETTER
    program = IntegerProgram()
    stop = stop_flag()
    features = [encode_feature(program, query, row, i, limit) for i in range(query.start.shape[1])]
    cost = total((feature.cost, 1.0) for feature in features)
    if np.isfinite(limit):
        program.at_most(cost, limit)
    program.at_most(_changes(features, np.ones(len(features), bool)), query.problem.max_changes)
    for earlier in task.taken[row]:
        program.at_most(_changes(features, earlier), earlier.sum() - 1)
    columns = Row(program, query, row, features)
    target = TargetEncoder(program, _margins(columns, limit), task.criterion, task.best_effort)
    objective = total([(target.slack, -1.0)]) if task.best_effort else cost
    objective = objective if aim is None else aim(columns)
    if (outliers := query.problem.formulas.outliers) is not None:
        program.at_most(outliers.floor, TreeEncoder(outliers.depth, columns, limit).margin)
    for _ in range(_MOST_REFINEMENTS):
        result = program.minimise(objective, solver, stop)
        values = None
        rough = False
        if stop[0] or not result.found:
            break
        values = np.array([feature.solution(query, i) for i, feature in enumerate(features)])
        final, _ = query.apply(np.array([row]), values[None])
        assert query.problem.copy is not None
        rough = columns.refine(final[0]) or target.refine(query.problem.copy.margins(final)[0])
        if aim is None and not task.best_effort:
            rough |= (
                sum(f.square.refine(v) for f, v in zip(features, values, strict=True) if f.square)
                > 0
            )
        if not rough:
            break
    if values is None or (rough and not task.best_effort):
        values = np.full(len(features), np.nan)
    if not task.best_effort:
        return values, min(max(result.bound, 0.0), limit)
    reached = value_of(objective) - 1e-6 if result.found else np.inf
    return values, np.inf if result.bound >= reached and not rough else 0.0


def _changes(features: list[EncodedFeature], among: Bools) -> Linear:
    return total((f.changed, 1.0) for f, counted in zip(features, among, strict=True) if counted)


def _margins(row: Row, limit: float) -> list[Linear]:
    assert row.query.problem.copy is not None
    margins = []
    for body in row.query.problem.copy.bodies:
        margins += (
            network_margins(body, row)
            if isinstance(body, Network)
            else [TreeEncoder(body, row, limit).margin]
        )
    return margins
