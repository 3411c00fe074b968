"""`TreeSearch`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.utils import gen_batches

from ...arrays import Ints
from ...errors import ProblemError, require_count
from ...models.copies.trees import Ensemble
from ...plans.method import Method
from ...problem.problem import Problem
from ...problem.query import Query
from ...threads import in_threads, stop_flag
from ..exact import ExactSolver, Incumbents, Task, curved_formula
from .branch import Aim, branch_and_bound
from .leaves import Choices, Leaves, merged, reachable
from .options import OptionMaker, Options

_CHUNK = 256  # applicants whose options are listed at once
_RUN = 8  # applicants whom a thread takes at once. A typical one is solved quicker than handed over


class TreeSearch(ExactSolver):
    """Proves the cheapest plan on a tree ensemble, by branch and bound.

    Args:
        start: A method whose plans the search starts from; `Greedy` by default.
        max_nodes: The budget for each plan. Past it, the best so far is `found`, with a bound.

    Example:
        >>> plans = rc.TreeSearch().fit(problem).explain(denied, freeze=["income"])
        >>> plans.summary["status"].to_dict()
        {'Ann': 'impossible', 'Bob': 'optimal'}
    """

    def __init__(self, *, start: Method | None = None, max_nodes: int = 20_000) -> None:
        super().__init__(start)
        self.max_nodes = require_count("max_nodes", max_nodes)

    def prepare(self, problem: Problem) -> None:
        if problem.copy is None:
            raise ProblemError(
                f"TreeSearch needs an exact copy, but {problem.gate.no_copy}. Use Greedy."
            )
        if not problem.copy.stepped:
            other = "Auto" if curved_formula(problem) else "MIP"
            raise ProblemError(
                f"TreeSearch needs trees, not a {problem.copy.describe()}. Use {other}."
            )
        self._options = OptionMaker(problem)
        ensembles = [body for body in problem.copy.bodies if isinstance(body, Ensemble)]
        outliers = [] if problem.formulas.outliers is None else [problem.formulas.outliers.depth]
        self._forest = merged(ensembles + outliers, self._options.touched)
        super().prepare(problem)
        if outliers and self._loose is not None and self._loose.label >= 0:
            raise ProblemError(
                "TreeSearch takes no outlier limit beside a bound among several classes. Use MIP."
            )

    def solve(self, query: Query, task: Task) -> Incumbents:
        if (outliers := query.problem.formulas.outliers) is not None:
            task = replace(task, criterion=task.criterion.with_floor(outliers.floor))
        solved = Incumbents(np.full(query.start.shape, np.nan), task.limit.copy())
        for chunk in gen_batches(len(query), _CHUNK):
            rows = np.arange(chunk.start, chunk.stop)
            options = self._options(query.select(rows), task.limit[rows])
            lanes = np.searchsorted(options.lane, np.arange(len(rows) * query.start.shape[1] + 1))
            one = partial(
                self._solve_one,
                query,
                task,
                options=options,
                lanes=lanes,
                offset=chunk.start,
                solved=solved,
            )
            size = min(_RUN, math.ceil(len(rows) / _RUN))  # a few hard rows must spread out too
            runs = [range(len(rows))[run] for run in gen_batches(len(rows), size)]
            list(in_threads(partial(_each, one), runs))
        return solved

    def _solve_one(
        self,
        query: Query,
        task: Task,
        i: int,
        *,
        options: Options,
        lanes: Ints,
        offset: int,
        solved: Incumbents,
    ) -> None:
        space = query.problem.space
        row = offset + i
        first = lanes[i * len(space) : (i + 1) * len(space) + 1]
        if np.any(first[1:] == first[:-1]):  # a rule leaves some feature no value at all
            return
        own = options[first[0] : first[-1]]
        first = first - first[0]
        home = np.lexsort((own.moved, own.cost, own.lane))[first[:-1]]
        moved = own.moved.astype(np.int64)
        choices = Choices(
            first=first,
            cost=own.cost,
            moved=moved,
            home=home,
            ordered=~space.nominal,
            max_changes=query.problem.max_changes,
        )
        limit = float(task.limit[row])
        best = np.full(len(space), -1)
        leaves = reachable(self._forest, choices, query.origin[row], own.cells, limit)
        aim = Aim(task.criterion, np.ascontiguousarray(task.taken[row]), task.best_effort)
        solved.bound[row] = self._deepen(leaves, choices, aim, limit=limit, best=best)
        if best[0] >= 0:
            solved.values[row] = own.value[best]

    def _deepen(
        self, leaves: Leaves, choices: Choices, aim: Aim, *, limit: float, best: Ints
    ) -> float:
        """Search. If most of the budget goes without a proof, spend the rest on the bound."""
        stop = stop_flag()
        run = partial(branch_and_bound, self._forest, leaves, choices, aim)
        budget = self.max_nodes // (10 if aim.best_effort else 1)
        limit, bound, spent = run(limit, max(2 * budget // 3, 1), best, stop)
        while bound < limit and spent < budget and not (stop[0] or aim.best_effort):
            # A lower limit prunes far more. Either it holds no plan, or it holds a better one.
            trial = min(bound + 0.25 * (limit - bound), 1.5 * bound + choices.cost.max() / 20)
            cost, proved, visited = run(trial, budget - spent, best, stop)
            limit = cost if cost < trial else limit
            bound = max(bound, proved)
            spent += visited
        return float(bound)


def _each(solve: Callable[[int], None], applicants: range) -> None:
    for i in applicants:
        solve(i)
