"""`LinearSearch`."""

from functools import partial

import numpy as np
from sklearn.utils import gen_batches

from ...errors import ProblemError, require_count
from ...models.copies.network import Network
from ...plans.method import Method, Proposals
from ...problem.problem import Problem
from ...problem.query import Query
from ...threads import in_threads, stop_flag
from ..criterion import as_bounded_sum
from ..exact import ExactSolver, Incumbents, Solutions, Task
from ..mip.method import MIP
from .branch import Demands, Scratch, furthest, search
from .pieces import PieceMaker, values_at

MIP_NODES = 500  # a budget for HiGHS that keeps a row within seconds
_RUNS_AT_ONCE = 2**15  # over all the applicants of a chunk


class LinearSearch(ExactSolver):
    """Proves the cheapest plan on a linear model, by branch and bound.

    It searches as if there were no rules. A plan that keeps them all the same is the cheapest.
    An applicant whose plan breaks one, or whose budget is spent, goes to the `MIP`.

    Args:
        start: A method whose plans the `MIP` starts from; `Greedy` by default. It runs only for
            the applicants who are left, and answers them itself if the `MIP` refuses the problem.
        max_nodes: The budget for each plan.

    Example:
        >>> from sklearn.linear_model import LinearRegression
        >>> amounts = data[["income", "debt"]]
        >>> line = LinearRegression().fit(amounts, 2 * data["income"] - data["debt"])
        >>> linear = rc.Problem(line, amounts, target=rc.Target(at_least=80.5), features=features)
        >>> plans = rc.LinearSearch().fit(linear).explain(denied)
        >>> plans.summary["status"].tolist(), plans.counterfactuals["income"].tolist()
        (['optimal', 'optimal'], [43, 47])
    """

    def __init__(self, *, start: Method | None = None, max_nodes: int = 5_000) -> None:
        super().__init__(start)
        self.max_nodes = require_count("max_nodes", max_nodes)

    def prepare(self, problem: Problem) -> None:
        if problem.copy is None:
            raise ProblemError(
                f"LinearSearch needs an exact copy, but {problem.gate.no_copy}. Use Greedy."
            )
        network = problem.copy.parts[0]
        if not isinstance(network, Network) or network.layers:
            raise ProblemError(
                f"LinearSearch needs a linear model, not a {problem.copy.describe()}. Use Auto."
            )
        super().prepare(problem)
        interval = None if self._loose is None else as_bounded_sum(self._loose)
        if interval is None:
            raise ProblemError(
                "LinearSearch needs a target on one score, not among several classes. Use Auto."
            )
        self._network = network
        self._pieces = PieceMaker(problem, network, interval.weights)
        try:
            self._mip: MIP | None = MIP(start=self._starter, max_nodes=MIP_NODES).fit(problem)
        except ProblemError:  # a formula or a rule is not linear
            self._mip = None

    def solutions(self, query: Query) -> Solutions:
        nothing = Proposals(np.empty(0, int), query.start[:0])
        found = self.improve(query, nothing)
        left = np.flatnonzero(~found.proved)
        if not len(left):
            return found
        rest = query.select(left)
        plans = self.seeds(rest)
        if self._mip is not None:
            more = self._mip.improve(rest, plans)
            plans = more.plans
            found.bound[left] = np.maximum(found.bound[left], more.bound)
            found.proved[left] = more.proved
        plans.row = left[plans.row]
        return Solutions(Proposals.join([found.plans, plans]), found.bound, found.proved)

    def solve(self, query: Query, task: Task) -> Incumbents:
        size = max(_RUNS_AT_ONCE // len(self._pieces.feature), 1)
        chunks = gen_batches(len(query), size)
        solved = Incumbents.join(list(in_threads(partial(self._relaxed, query, task), chunks)))
        row = np.flatnonzero(~np.isnan(solved.values[:, 0]))
        matrix, defined = query.apply(row, solved.values[row])
        forbidden = row[~defined | (query.violation(row, matrix) > 0)]
        solved.values[forbidden] = np.nan  # its cost is a lower bound still
        if task.best_effort:
            solved.bound[forbidden] = 0.0
            left = np.flatnonzero(solved.bound == 0)
            if len(left) and self._mip is not None:
                solved[left] = self._mip.solve(query.select(left), task.select(left))
        return solved

    def _relaxed(self, query: Query, task: Task, chunk: slice) -> Incumbents:
        """Solve for some applicants, as if nothing but the features' own limits bound a plan."""
        query = query.select(chunk)
        task = task.select(chunk)
        interval = as_bounded_sum(task.criterion)
        assert interval is not None
        # Only beside a second end can a change that leads away from the target be of use.
        pieces, known = self._pieces(
            query, may_rise=interval.low > -np.inf, may_fall=interval.high < np.inf
        )
        margin = self._network(query.origin) @ interval.weights
        demands = Demands(
            least=interval.low - margin,
            most=interval.high - margin,
            limit=task.limit,
            taken=np.ascontiguousarray(task.taken),
            max_changes=query.problem.max_changes,
        )
        scratch = Scratch.sized(query.start.shape[1], self.max_nodes)
        positions = np.full(query.start.shape, np.nan)
        bounds = np.empty(len(query))
        if task.best_effort:
            furthest(pieces, demands, scratch, positions, bounds)
        else:
            search(pieces, demands, scratch, positions, bounds, stop_flag())
        positions[~known] = np.nan
        bounds[~known] = 0.0
        return Incumbents(values_at(query, positions), bounds)
