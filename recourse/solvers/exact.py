"""What the exact solvers share: a first plan, further plans, proofs, and what stands in the way."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays import Batch, Bools, Floats, Ints
from ..envs.thresholds import Thresholds
from ..envs.transition import arrived
from ..errors import ProblemError
from ..plans.check import PROVED, cheapest, nested, working
from ..plans.method import Findings, Method, Proposals, check_helper, helper_for
from ..plans.passes import SOLVER, START
from ..problem.cases import is_linear_by_cases
from ..problem.expressions import Expression, Where, columns_of, is_linear, walk
from ..problem.problem import Problem
from ..problem.query import Query
from ..search.methods import Greedy
from ..search.tighten import tighten
from .criterion import MarginTarget, criterion
from .infeasibility import blocking_limits

_SPARE_ROUNDS = 32  # for plans on only some of a cheaper plan's features, which are not reported


@dataclass(frozen=True)
class Task:
    """What to solve for each applicant of a query."""

    criterion: MarginTarget
    limit: Floats  # only cheaper plans are wanted
    taken: Bools  # (applicants, sets, features): no plan may change all of a set
    best_effort: bool = False  # get as near the target as can be, at any cost

    def select(self, row: Ints | slice) -> Task:
        return replace(self, limit=self.limit[row], taken=self.taken[row])


@dataclass
class Incumbents(Batch):
    """For each applicant, the best plan that one solve found, and its bound."""

    values: Floats  # NaN if nothing under the limit was found
    bound: Floats  # no plan is cheaper; for a best effort, inf if no plan gets nearer


@dataclass(frozen=True)
class Solutions:
    """All that a solver has for the applicants of a query."""

    plans: Proposals
    bound: Floats  # for each applicant: no plan is cheaper
    proved: Bools  # whether each of their plans is the cheapest left, and none is missing


class ExactSolver(Method):
    tighten = True

    def __init__(self, start: Method | None) -> None:
        check_helper("start", start)
        self.start = start

    @property
    def thread_safe(self) -> bool:  # type: ignore[override]
        return self._starter.thread_safe

    @property
    def bounds_trusted(self) -> bool:
        return type(self).__module__.startswith("recourse.")  # a subclass may claim anything

    @abstractmethod
    def solve(self, query: Query, task: Task) -> Incumbents:
        """Find each applicant's cheapest plan, or as good a bound as the budget allows."""

    def check_problem(self, problem: Problem) -> None:
        super().check_problem(problem)
        if problem.cost_function is not None or problem.formulas.caused:
            what = "causes" if problem.formulas.caused else "a cost function"
            raise ProblemError(
                f"{type(self).__name__} cannot prove plans under {what}. "
                "Use Auto, Greedy, PPO or PDQN, which search without a proof."
            )

    def prepare(self, problem: Problem) -> None:
        self._starter = fitted_start(self.start, problem)
        self._loose = criterion(problem)
        self._safe = criterion(problem, safe=True)
        self._thresholds = Thresholds(problem)

    def propose(self, query: Query) -> Findings:
        if not query.on_copy or self._loose is None:  # nothing to prove on
            return Findings(self.seeds(query), method=self._starter.name)
        found = self.solutions(query)
        hopeless = np.flatnonzero(np.isinf(found.bound))
        notes = self._why_impossible(query.select(hopeless)) if len(hopeless) else []
        return Findings(found.plans, found.bound, dict(zip(hopeless.tolist(), notes, strict=True)))

    def solutions(self, query: Query) -> Solutions:
        """Solve on the copy. A solver that needs no first plans can leave out `seeds`."""
        return self.improve(query, self.seeds(query))

    def seeds(self, query: Query) -> Proposals:
        """Return those of `start`'s plans that work."""
        found = Findings.of(self._starter.propose(query), query, self._starter)
        return working(query, Proposals(found.plans.row, found.plans.values, START))

    def improve(self, query: Query, seeds: Proposals) -> Solutions:
        """Find plans in order of cost, each time ruling out the supersets of those before."""
        taken = np.zeros((len(query), 0, query.start.shape[1]), bool)
        wanting = np.arange(len(query))
        count = np.zeros(len(query), int)
        proved = np.ones(len(query), bool)
        found = []
        bounds = []
        while len(wanting) and taken.shape[1] < query.n_plans + _SPARE_ROUNDS:
            seed = _seed(query, seeds, taken)[wanting]
            best, found_by = self._cheapest(query.select(wanting), seed, taken[wanting])
            bounds.append(best.bound)
            proved[wanting] &= _costs(query, wanting, best.values) <= best.bound + PROVED
            has = ~np.isnan(best.values[:, 0])
            plans = Proposals(wanting[has], best.values[has], found_by[has])
            latest = np.ones_like(query.start, bool)
            latest[plans.row] = plans.values != query.start[plans.row]
            count[plans.row] += ~nested(latest[:, None], taken)[plans.row].any(axis=1)
            found.append(plans)
            taken = np.concatenate([taken, latest[:, None]], axis=1)
            wanting = plans.row[count[plans.row] < query.n_plans]
        return Solutions(Proposals.join(found), bounds[0], proved)

    def _cheapest(
        self, query: Query, seed: Floats, taken: Bools
    ) -> tuple[Incumbents, NDArray[np.str_]]:
        """Return the solver's plans, or the seeds where it has none, and which each is."""
        assert self._loose is not None
        assert self._safe is not None
        limit = _costs(query, np.arange(len(query)), seed)
        task = Task(self._loose, limit, taken)
        best = self.solve(query, task)
        if len(edge := _failing(query, best.values)):
            # The solver's answer sat on an edge and fell the wrong way. What it now rules out lies
            # within rounding of that edge, unless the model itself is noisier than that.
            again = self.solve(query.select(edge), Task(self._safe, limit[edge], taken[edge]))
            noisy = query.problem.gate.is_float32 and not self._thresholds.stepped
            best[edge] = Incumbents(again.values, best.bound[edge] if noisy else again.bound)
            best.values[_failing(query, best.values)] = np.nan
        found_by = np.where(np.isnan(best.values[:, 0]), START, SOLVER)
        best.values = np.where(np.isnan(best.values), seed, best.values)
        if self.tighten and len(row := np.flatnonzero(~np.isnan(best.values[:, 0]))):
            plans = arrived(query, row, best.values[row])
            best.values[row] = tighten(query, self._thresholds, plans).values
        return best, found_by

    def _why_impossible(self, query: Query) -> list[str]:
        problem = query.problem
        count = len(query)
        assert problem.copy is not None
        assert self._loose is not None
        none = np.zeros((count, 0, query.start.shape[1]), bool)
        best = self.solve(query, Task(self._loose, np.full(count, np.inf), none, best_effort=True))
        reached = ~np.isnan(best.values[:, 0])
        values = np.where(reached[:, None], best.values, query.start)
        matrix, _ = query.apply(np.arange(count), values)
        scores = problem.gate.reading.score(problem.copy(matrix))
        reached &= query.violation(np.arange(count), matrix) == 0
        return list(
            map(_note, scores, reached, np.isinf(best.bound), blocking_limits(query), strict=True)
        )


def _note(score: float, reached: bool, proved: bool, limit: str) -> str:
    reach = f"The best score {'within reach' if proved else 'found'} is {score:.6g}. "
    if not reached:
        reach = "No change keeps every rule. " if proved else ""
    if limit:
        return f"{reach}What stands in the way is {limit}."
    return f"{reach}No single limit was found to stand in the way."


def fitted_start(start: Method | None, problem: Problem) -> Method:
    return helper_for("start", start or Greedy(), problem)


def _costs(query: Query, row: Ints, values: Floats) -> Floats:
    """Return the cost of each plan, or inf where its values are NaN."""
    return np.where(np.isnan(values[:, 0]), np.inf, query.cost(row, np.nan_to_num(values)))


def _seed(query: Query, seeds: Proposals, taken: Bools) -> Floats:
    """Return each applicant's cheapest seed that no earlier plan rules out, or NaN."""
    values = np.full(query.start.shape, np.nan)
    if not len(seeds):
        return values
    unchanged = seeds.values == query.start[seeds.row]
    seeds = seeds[(taken[seeds.row] & unchanged[:, None]).any(axis=2).all(axis=1)]
    seeds = cheapest(query, seeds)
    values[seeds.row] = seeds.values
    return values


def _failing(query: Query, values: Floats) -> Ints:
    row = np.flatnonzero(~np.isnan(values[:, 0]))
    return np.setdiff1d(row, working(query, Proposals(row, values[row])).row) if len(row) else row


def curved_formula(problem: Problem) -> str | None:
    """Name the first derived column or rule that the MIP cannot take, if there is one."""
    formulas = problem.formulas
    moving = set(formulas.moving)
    # A derived cell is recomputed only if an input moves. The programme takes that to be so when a
    # feature behind it changes, which is false of an input that has a flat stretch or a fold.
    inputs = {source for j, _, _ in formulas.derived for source in formulas.sources[j]}
    for j, formula, _ in formulas.derived:
        fits = is_linear(formula, moving, kinks=j not in inputs)
        if not fits or (j in inputs and _has_branches(formula, moving)):
            return f"derived[{problem.schema.columns[j].name!r}]"
    for text, rule, _ in formulas.rules:
        if not is_linear_by_cases(rule, moving):
            return f"the rule {text!r}"
    return None


def _has_branches(formula: Expression, moving: set[int]) -> bool:
    return any(isinstance(part, Where) and columns_of(part) & moving for part in walk(formula))
