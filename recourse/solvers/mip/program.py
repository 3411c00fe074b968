"""A PuLP model, and solving it without taking PuLP's word for the status."""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np
import pulp

from ...arrays import Bools, Floats

type Linear = Any  # a number, or a PuLP variable or expression
_Status = highspy.HighsModelStatus
_SETTINGS = {"gapRel": 0, "gapAbs": 2e-7, "threads": 1}  # PuLP names these itself
_OPTIONS = {
    "presolve": "off",  # it can cut off true solutions when amounts are very large or small
    "mip_feasibility_tolerance": 1e-8,
    "primal_feasibility_tolerance": 1e-8,
    # The search starts from a good plan, so time spent on finding one is mostly lost.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_detect_symmetry": False,
    "mip_allow_restart": False,
}


@dataclass(frozen=True)
class Solution:
    found: bool  # whether the variables now hold a solution
    bound: float  # on the objective: inf if there is no solution, -inf if nothing is known


def total(terms: Iterable[tuple[Linear, float]]) -> Linear:
    """Return a weighted sum as an expression, even if it holds no variable."""
    return pulp.lpSum(term * float(weight) for term, weight in terms)


def extent(term: Linear) -> tuple[float, float]:
    """Return the least and the most that the variables' own bounds allow."""
    term = total([(term, 1.0)])
    ends = [sorted((w * v.lowBound, w * v.upBound)) for v, w in term.items() if w]
    return term.constant + sum(e[0] for e in ends), term.constant + sum(e[1] for e in ends)


@contextmanager
def _own_scheduler() -> Iterator[None]:
    """Let the solves within choose their number of threads, and bind no later solve to it.

    HiGHS sizes a scheduler at the first solve on each thread. From then on it leaves unsolved any
    model on that thread that asks for another number.
    """
    highspy.Highs.resetThreadScheduler(True)
    try:
        yield
    finally:
        highspy.Highs.resetThreadScheduler(True)


class IntegerProgram:
    def __init__(self) -> None:
        self.lp = pulp.LpProblem("recourse")
        self.lp.setObjective(total([]))
        self.feasible = True  # until a constraint without variables fails
        self._count = 0

    def variable(self, low: float = 0.0, high: float = 1.0, whole: bool = False) -> Linear:
        self._count += 1  # names are by index, as PuLP would merge "a-b" and "a b"
        kind = pulp.LpInteger if whole else pulp.LpContinuous
        return self.lp.add_variable(f"v{self._count:07}", float(low), float(high), kind)

    def flag(self) -> Linear:
        return self.variable(whole=True)

    def at_most(self, left: Linear, right: Linear) -> None:
        self._add(total([(left, 1.0), (right, -1.0)]), pulp.LpConstraintLE)

    def equal(self, left: Linear, right: Linear) -> None:
        self._add(total([(left, 1.0), (right, -1.0)]), pulp.LpConstraintEQ)

    def _add(self, excess: Linear, sense: int) -> None:
        """Add a constraint, scaled to numbers near 1, as the solver's tolerances are absolute."""
        terms = excess.items()
        effects = [abs(w) * max(abs(v.lowBound), abs(v.upBound)) for v, w in terms]
        noise = 1e-14 * max([abs(excess.constant), *effects])
        terms = [term for term, effect in zip(terms, effects, strict=True) if effect > noise]
        if not terms:
            miss = abs(excess.constant) if sense == pulp.LpConstraintEQ else excess.constant
            self.feasible &= miss <= 1e-12
            return
        sizes = [abs(w) for _, w in terms]
        unit = 2.0 ** round(math.log2(max(math.sqrt(min(sizes) * max(sizes)), max(sizes) / 1e4)))
        scaled = pulp.LpAffineExpression.from_list(terms, constant=excess.constant) / unit
        scaled.sense = sense
        self.lp.addConstraint(scaled)

    def at_most_if(self, flag: Linear, left: Linear, right: Linear) -> None:
        excess = total([(left, 1.0), (right, -1.0)])
        if (most := extent(excess)[1]) > 0:
            self.at_most(excess, total([(most, 1.0), (flag, -most)]))

    def one_of(self, count: int, ordered: bool = True) -> list[Linear]:
        """Return indicators of which exactly one is 1. Ordered ones branch as "up to here"."""
        flags = [self.flag() for _ in range(count - 1)]
        if not ordered:
            rest = total([(1.0, 1.0), *((flag, -1.0) for flag in flags)])
            self.at_most(0.0, rest)
            return [rest, *flags]
        ladder = [1.0, *flags, 0.0]
        indicators = [total([(ladder[k], 1.0), (ladder[k + 1], -1.0)]) for k in range(count)]
        for indicator in indicators[1:-1]:
            self.at_most(0.0, indicator)
        return indicators

    @_own_scheduler()
    def extents(self, terms: list[Linear]) -> Floats:
        """Bound each term over the linear relaxation of the model so far."""
        ends = np.array([extent(term) for term in terms]).reshape(-1, 2)
        undecided = np.flatnonzero((ends[:, 0] < 0) & (ends[:, 1] > 0))
        if not len(undecided):
            return ends
        self.lp.setObjective(total([]))
        highs = self._load(pulp.HiGHS(mip=False, msg=False, threads=1, presolve="off"))
        for k in undecided.tolist():
            costs = np.zeros(highs.getNumCol())
            costs[[variable.id for variable in terms[k]]] = terms[k].values()
            for side, sign in enumerate((1.0, -1.0)):
                highs.changeColsCost(len(costs), np.arange(len(costs)), sign * costs)
                highs.run()
                if highs.getModelStatus() == _Status.kOptimal:
                    end = sign * highs.getObjectiveValue() + terms[k].constant
                    ends[k, side] = end - sign * 1e-6 * (1 + abs(end))
                if ends[k, 0] >= 0:
                    break
        return ends

    def _load(self, solver: Any) -> Any:
        solver.buildSolverModel(self.lp)
        return self.lp.solverModel

    def minimise(self, objective: Linear, solver: Any, stop: Bools) -> Solution:
        objective = total([(objective, 1.0)])
        self.lp.setObjective(objective)
        if not self.feasible:
            return Solution(False, np.inf)
        if not self._count:
            return Solution(True, objective.constant)
        if not isinstance(solver, pulp.HiGHS):
            return self._by_other(objective, copy.copy(solver))
        highs = self._load(solver)
        highs.cbMipInterrupt.subscribe(lambda event: event.interrupt(bool(stop[0])))
        with _own_scheduler():
            highs.run()
        status = highs.getModelStatus()
        info = highs.getInfo()
        if status == _Status.kInfeasible:
            return Solution(False, np.inf)
        found = info.primal_solution_status == highspy.kSolutionStatusFeasible
        for variable, value in zip(
            self.lp.variables(), highs.getSolution().col_value, strict=False
        ):
            variable.varValue = value
        if self.lp.isMIP() and solver.mip:
            cut_short = (_Status.kSolutionLimit, _Status.kTimeLimit, _Status.kOptimal)
            bound = info.mip_dual_bound if status in cut_short else -np.inf
        else:
            bound = info.objective_function_value if status == _Status.kOptimal else -np.inf
        return Solution(found, bound)

    def _by_other(self, objective: Linear, solver: Any) -> Solution:
        """Not every solver gives a bound through PuLP, so ask for better until there is none."""
        best: dict[Any, float] = {}
        bound = np.inf
        for _ in range(5):
            result = self.lp.solve(solver)
            if not result.has_solution:
                break
            best = {variable: variable.varValue for variable in self.lp.variables()}
            bound = objective.value() - 5e-7
            if not any(objective.values()):
                return Solution(True, objective.constant)
            # Magnified, or a solver's own tolerance would let the same solution through again.
            self.lp.addConstraint(1e3 * (objective - bound) <= 0)
        for variable, value in best.items():
            variable.varValue = value
        proved = result.status == pulp.LpSolveStatus.Infeasible and not solver.timeLimit
        return Solution(bool(best), bound if proved else -np.inf)


def default_solver(max_nodes: int, time_limit: float | None) -> Any:
    return pulp.HiGHS(msg=False, timeLimit=time_limit, mip_max_nodes=max_nodes)


def set_up_for_proofs(solver: Any) -> Any:
    """Return a HiGHS solver with our settings wherever it has none, and any other as it is.

    HiGHS's own defaults stop at a gap, and allow errors, wider than a proof does.
    """
    if not isinstance(solver, pulp.HiGHS):
        return solver
    solver = copy.copy(solver)
    for name, value in _SETTINGS.items():
        if getattr(solver, name) is None:
            setattr(solver, name, value)
    solver.optionsDict = _OPTIONS | solver.optionsDict
    return solver


def value_of(term: Linear) -> float:
    """Read a term off the solution. A variable that no constraint names sits at its lower bound."""
    term = total([(term, 1.0)])
    values = (w * (v.lowBound if v.varValue is None else v.varValue) for v, w in term.items())
    return float(term.constant + sum(values))
