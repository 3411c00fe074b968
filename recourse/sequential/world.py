"""Applicants in a problem with actions: what each may do, and how far a state is from success."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints, pick
from ..kernels import kernel
from ..problem.actions.dynamics import Branches, Choices, States
from ..problem.actions.kernels import Counts
from ..problem.costs import intended_rows
from ..problem.profile import blank
from ..problem.query import Query, is_denied

Keys = NDArray[np.uint64]

BARELY_DENIED = 1e-9  # the gap of a row that the copy approves and the model does not
_NEAR = 1e-6  # within this gap, the model has the last word


class World:
    """The MDP of some applicants. Planners, environments and the evaluator all work through it.

    Args:
        query: The applicants, on a problem that is `over_time`.
        origin: Their rows before any action, which `old` reads. By default, those of the query.
    """

    def __init__(self, query: Query, origin: Floats | None = None) -> None:
        problem = query.problem
        self.query = query
        self.problem = problem
        self.dynamics = problem.dynamics
        self.horizon = problem.dynamics.horizon
        self.failure_cost = problem.failure_cost
        self.limits = self.dynamics.limits(
            query.origin if origin is None else origin,
            amounts=query.amount_limits,
            cells=query.cell_limits,
            weights=query.weights,
        )

    def start(self, taken: Counts | None = None) -> States:
        """Return each applicant's state. `taken` counts the actions that they have tried."""
        states = self.dynamics.start(self.query.origin)
        if taken is not None:
            states.taken[:] = taken
        states.gap = self.gap(states)
        # The rules bind plans, and one who is approved from the start needs none.
        if self.has_conditions:
            unmoved = ~states.taken.any(axis=1) & (self.query.own_gap <= 0)
            states.gap[unmoved] = 0.0
        return states

    def ranges(self, states: States) -> Ints:
        """See `Dynamics.ranges`."""
        return self.dynamics.ranges(self.limits, states)

    def allows(self, states: States, choices: Choices) -> Bools:
        return self.dynamics.allows(self.limits, states, choices)

    def branches(self, states: States, choices: Choices, *, scored: bool = True) -> Branches:
        """Work out where allowed choices lead. Unless `scored`, the new states have no gap."""
        branches = self.dynamics.branches(self.limits, states, choices)
        if self.problem.cost_function is not None:
            self._price(states, choices, branches)
        if scored:
            branches.states.gap = self.gap(branches.states)
        return branches

    def _price(self, states: States, choices: Choices, branches: Branches) -> None:
        """Fill in the costs that the user's function gives."""
        assert self.problem.cost_function is not None
        query = self.query
        own = np.flatnonzero(self.problem.priced[choices.action])
        state = choices.state[own]
        row = states.row[state]
        cost = self.problem.cost_function(
            query.table,
            query.position[row],
            origin=pick(query.origin, row),
            before=pick(states.cells, state),
            after=intended_rows(branches)[own],
        )
        branches.cost[own] = cost * self.limits.weights[row, choices.action[own]]

    def is_open(self, states: States) -> Bools:
        """Mark the states that miss success, have a score, and lie before the horizon."""
        return is_denied(states.gap) & (states.steps < self.horizon)

    def gap(self, states: States) -> Floats:
        """Score states, on the copy if there is one. A broken rule adds to the distance."""
        if not len(states):
            return np.empty(0)
        gap = self.query.gap(states.row, states.cells)
        if not self.has_conditions:
            return gap
        violation = self._violation(states)
        return np.where(violation > 0, np.maximum(gap, 0.0) + violation, gap)

    def confirmed(self, states: States) -> States:
        """Let the user's model decide on each state that the copy approves, or nearly does."""
        near = np.flatnonzero(states.gap <= _NEAR)
        if not (self.query.on_copy and len(near)):
            return states
        some = states[near]
        approved = self.query.verdict(some.row, some.cells).cleared
        if self.has_conditions:
            approved &= (self._violation(some) == 0) | ~some.taken.any(axis=1)
        gap = states.gap.copy()
        gap[near] = np.where(approved, np.minimum(some.gap, 0), np.maximum(some.gap, BARELY_DENIED))
        return replace(states, gap=gap)

    @property
    def has_conditions(self) -> bool:
        formulas = self.problem.formulas
        return bool(formulas.rules) or formulas.outliers is not None

    def _violation(self, states: States) -> Floats:
        formulas = self.problem.formulas
        origin = pick(self.limits.origin, states.row)
        # A rule on a blank cell cannot be checked, but it can once an action has filled that in.
        for j in {j for rule in formulas.rules for j in rule.read}:
            is_blank = blank(origin[:, j], self.problem.spec.profiles[j].special)
            origin[is_blank, j] = states.cells[is_blank, j]
        return formulas.violation(states.cells, origin)

    def keys(self, states: States) -> Keys:
        """Return 64 bits for each state, which are equal where states have the same future."""
        return state_keys(states.row, states.cells, states.taken, self.dynamics.remembered)


@kernel
def state_keys(row: Ints, cells: Floats, taken: Counts, remembered: Ints) -> Keys:
    """Hash states. Each action's count is told apart up to what is `remembered` of it."""
    keys = np.empty(len(row), np.uint64)
    odd = np.uint64(0x9E3779B97F4A7C15)
    half = np.uint64(32)
    for i in range(len(row)):
        key = np.uint64(row[i]) * odd
        steps = 0
        for action in range(taken.shape[1]):
            steps += taken[i, action]
            key = (key ^ (key >> half) ^ np.uint64(min(taken[i, action], remembered[action]))) * odd
        for j in range(cells.shape[1]):
            bits = np.float64(cells[i, j]).view(np.uint64)
            key = (key ^ (key >> half) ^ bits ^ (bits >> half)) * odd
        key = (key ^ (key >> half) ^ np.uint64(steps)) * odd
        keys[i] = key ^ (key >> half)
    return keys
