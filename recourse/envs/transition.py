"""The one batched transition, behind the environments and the search."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import (
    Array,
    Batch,
    Edits,
    cells,
    pick,
)
from ..problem.query import Query

_CELLS = 4_000_000  # of the rows that are scored at once


@dataclass
class Outcome(Batch):
    gap: Array  # to the target: 0 or less on it, inf for a row that is undefined or has no score
    violation: Array  # of the rules: 0 when all hold

    @property
    def distance(self) -> Array:
        """How far from success; 0 at success."""
        return np.maximum(self.gap, 0.0) + self.violation

    @property
    def solved(self) -> Array:
        return (self.gap <= 0) & (self.violation == 0)


@dataclass
class State(Outcome):
    """Applicants part-way through a plan."""

    row: Array  # which applicant of the query
    values: Array  # of the features
    matrix: Array  # the current row
    changed: Array
    open: Array  # the features that may still be changed
    cost: Array  # so far


@dataclass
class Moves(Batch):
    """Each sets one feature of the state at `parent`."""

    parent: Array
    feature: Array
    value: Array


def start(query: Query, row: Array) -> State:
    matrix, movable = query.origin[row], query.low[row] <= query.high[row]
    gap, violation = query.own_gap[row], query.violation(row, matrix)
    unchanged = np.zeros_like(movable)
    return State(gap, violation, row, query.start[row], matrix, unchanged, movable, violation * 0.0)


def arrived(query: Query, row: Array, values: Array) -> State:
    """Return the states at the end of whole plans."""
    matrix, outcome = _whole_rows(query, row, values)
    changed, cost = values != query.start[row], query.cost(row, values)
    return State(
        outcome.gap, outcome.violation, row, values, matrix, changed, changed & False, cost
    )


def _whole_rows(query: Query, row: Array, values: Array) -> tuple[Array, Outcome]:
    matrix, defined = query.apply(row, values)
    gap = np.where(defined, query.gap(row, matrix), np.inf)
    return matrix, Outcome(gap, query.violation(row, matrix))


def score_moves(query: Query, state: State, moves: Moves) -> Outcome:
    """Score where moves would lead, without keeping the states."""
    size = max(_CELLS // state.matrix.shape[1], 1)
    if len(moves) > size:
        slices = (moves[first : first + size] for first in range(0, len(moves), size))
        return Outcome.join([score_moves(query, state, part) for part in slices])
    formulas = query.problem.formulas
    if formulas.simple:
        return _score_cells(query, state, moves)
    gap = np.zeros_like(moves.value)
    outcome, quick = Outcome(gap, gap + 0.0), formulas.one_cell[moves.feature]
    if not query.on_copy:  # calls of the real model are dearer than whole rows
        quick &= False
    for which, look in (
        (np.flatnonzero(quick), _score_cells),
        (np.flatnonzero(~quick), _score_rows),
    ):
        if len(which):
            outcome[which] = look(query, state, moves[which])
    return outcome


def _score_cells(query: Query, state: State, moves: Moves) -> Outcome:
    formulas, edits = query.problem.formulas, _edits(query, moves)
    gap = query.gap(state.row, state.matrix, edits) if len(moves) else moves.value
    violation = state.violation
    if formulas.outliers is not None:
        violation = formulas.rule_violation(state.matrix, pick(query.origin, state.row))
    violation = violation[moves.parent]
    if formulas.rules and len(ruled := np.flatnonzero(formulas.ruled[moves.feature])):
        edited = _edits(query, moves[ruled]).applied_to(state.matrix)
        origin = pick(query.origin, state.row[moves.parent[ruled]])
        violation[ruled] = formulas.rule_violation(edited, origin)
    if formulas.outliers is not None and len(moves):
        violation = violation + formulas.outliers.violation(state.matrix, edits)
    return Outcome(gap, violation)


def _score_rows(query: Query, state: State, moves: Moves) -> Outcome:
    return _whole_rows(query, state.row[moves.parent], _values_after(state, moves))[1]


def apply_moves(query: Query, state: State, moves: Moves, outcome: Outcome | None = None) -> State:
    """Carry out moves. Pass their `outcome` if it is already known."""
    outcome = score_moves(query, state, moves) if outcome is None else outcome
    each = np.arange(len(moves.parent))
    row, values = state.row[moves.parent], _values_after(state, moves)
    changed, still_open = values != pick(query.start, row), pick(state.open, moves.parent)
    still_open[each, moves.feature] = False
    still_open &= np.sum(changed, axis=1, keepdims=True) < query.problem.max_changes
    matrix, _ = rows_after(query, state, moves)
    cost = query.cost(row, values)
    return State(outcome.gap, outcome.violation, row, values, matrix, changed, still_open, cost)


def cost_of(query: Query, state: State, moves: Moves) -> Array:
    """Return the cost of each move's value, counted from the applicant's own."""
    space, first = query.problem.space, cells(query.start, state.row[moves.parent], moves.feature)
    return space.cost(moves.feature, first, moves.value)


def legal(query: Query, state: State, moves: Moves) -> Array:
    """Say which moves keep every limit. Rules bind only the final row, so they are not asked."""
    allowed = state.open[moves.parent, moves.feature]
    allowed &= query.permits(state.row[moves.parent], moves.feature, moves.value)
    if not query.problem.formulas.simple:
        tried = np.flatnonzero(allowed)
        allowed[tried] = rows_after(query, state, moves[tried])[1]
    return allowed


def rows_after(query: Query, state: State, moves: Moves) -> tuple[Array, Array | None]:
    """Return the rows that moves lead to and, unless all must be, which of them are defined."""
    if not query.problem.formulas.simple:
        return query.apply(state.row[moves.parent], _values_after(state, moves))
    return _edits(query, moves).applied_to(state.matrix), None


def _edits(query: Query, moves: Moves) -> Edits:
    space = query.problem.space
    return Edits(moves.parent, space.column[moves.feature], space.cell(moves.feature, moves.value))


def _values_after(state: State, moves: Moves) -> Array:
    values = pick(state.values, moves.parent)
    values[np.arange(len(values)), moves.feature] = moves.value
    return values
