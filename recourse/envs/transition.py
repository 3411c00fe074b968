"""The one batched transition, behind the environments and the search."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from ..arrays import Batch, Bools, Edits, Floats, Ints, cells, pick
from ..problem.query import Query

_CELLS = 4_000_000  # of the rows that are scored at once


@dataclass
class Outcome(Batch):
    gap: Floats  # to the target: 0 or less on it, inf for a row that is undefined or has no score
    violation: Floats  # of the rules: 0 when all hold

    @property
    def distance(self) -> Floats:
        """How far from success; 0 at success."""
        return np.maximum(self.gap, 0.0) + self.violation

    @property
    def solved(self) -> Bools:
        return (self.gap <= 0) & (self.violation == 0)


@dataclass
class State(Outcome):
    """Applicants part-way through a plan."""

    row: Ints  # which applicant of the query
    values: Floats  # of the features
    matrix: Floats  # the current row
    changed: Bools
    open: Bools  # the features that may still be changed
    cost: Floats  # so far


@dataclass
class Moves(Batch):
    """Each sets one feature of the state at `parent`."""

    parent: Ints
    feature: Ints
    value: Floats


def start(query: Query, row: Ints, gap: Floats | None = None) -> State:
    """Return the states of applicants who have changed nothing yet, by default with their gaps."""
    matrix = query.origin[row]
    movable = query.low[row] <= query.high[row]
    return State(
        gap=query.own_gap[row] if gap is None else gap,
        violation=query.violation(row, matrix),
        row=row,
        values=query.start[row],
        matrix=matrix,
        changed=np.zeros_like(movable),
        open=movable,
        cost=np.zeros(len(row)),
    )


def arrived(query: Query, row: Ints, values: Floats) -> State:
    """Return the states at the end of whole plans."""
    matrix, outcome = _whole_rows(query, row, values)
    changed = values != query.start[row]
    return State(
        gap=outcome.gap,
        violation=outcome.violation,
        row=row,
        values=values,
        matrix=matrix,
        changed=changed,
        open=np.zeros_like(changed),
        cost=query.cost(row, values),
    )


def _whole_rows(query: Query, row: Ints, values: Floats) -> tuple[Floats, Outcome]:
    matrix, defined = query.apply(row, values)
    gap = np.where(defined, query.gap(row, matrix), np.inf)
    return matrix, Outcome(gap, query.violation(row, matrix))


def score_moves(query: Query, state: State, moves: Moves) -> Outcome:
    """Score where moves would lead, without keeping the states."""
    size = max(_CELLS // state.matrix.shape[1], 1)
    if len(moves) > size:
        batches = gen_batches(len(moves), size)
        return Outcome.join([score_moves(query, state, moves[batch]) for batch in batches])
    formulas = query.problem.formulas
    if formulas.simple:
        return _score_cells(query, state, moves)
    # Two calls of the real model would be dearer than building whole rows.
    by_cell = formulas.one_cell[moves.feature] & query.on_copy
    outcome = Outcome(gap=np.zeros(len(moves)), violation=np.zeros(len(moves)))
    if by_cell.any():
        outcome[by_cell] = _score_cells(query, state, moves[by_cell])
    if not by_cell.all():
        outcome[~by_cell] = _score_rows(query, state, moves[~by_cell])
    return outcome


def _score_cells(query: Query, state: State, moves: Moves) -> Outcome:
    formulas = query.problem.formulas
    edits = _edits(query, moves)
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
    return _whole_rows(query, state.row[moves.parent], values_after(state.values, moves))[1]


def apply_moves(query: Query, state: State, moves: Moves, outcome: Outcome | None = None) -> State:
    """Carry out moves. Pass their `outcome` if it is already known."""
    outcome = score_moves(query, state, moves) if outcome is None else outcome
    row = state.row[moves.parent]
    values = values_after(state.values, moves)
    changed = values != pick(query.start, row)
    still_open = pick(state.open, moves.parent)
    still_open[np.arange(len(moves)), moves.feature] = False
    still_open &= np.sum(changed, axis=1, keepdims=True) < query.problem.max_changes
    matrix, _ = rows_after(query, state, moves)
    return State(
        gap=outcome.gap,
        violation=outcome.violation,
        row=row,
        values=values,
        matrix=matrix,
        changed=changed,
        open=still_open,
        cost=query.cost(row, values),
    )


def added_cost(query: Query, state: State, moves: Moves) -> Floats:
    """Return what each move adds to the cost of its state. One that undoes a change saves some."""
    row = state.row[moves.parent]
    if query.problem.cost_function is not None:
        return query.cost(row, values_after(state.values, moves)) - state.cost[moves.parent]
    present = cells(state.values, moves.parent, moves.feature)
    return query.price(row, moves.feature, moves.value) - query.price(row, moves.feature, present)


def legal(query: Query, state: State, moves: Moves) -> Bools:
    """Say which moves keep every limit. Rules bind only the final row, so they are not asked."""
    allowed = state.open[moves.parent, moves.feature]
    allowed &= query.permits(state.row[moves.parent], moves.feature, moves.value)
    if not query.problem.formulas.simple:
        tried = np.flatnonzero(allowed)
        allowed[tried] = rows_after(query, state, moves[tried])[1]
    return allowed


def rows_after(query: Query, state: State, moves: Moves) -> tuple[Floats, Bools | None]:
    """Return the rows that moves lead to and, unless all must be, which of them are defined."""
    if not query.problem.formulas.simple:
        return query.apply(state.row[moves.parent], values_after(state.values, moves))
    return _edits(query, moves).applied_to(state.matrix), None


def _edits(query: Query, moves: Moves) -> Edits:
    space = query.problem.space
    return Edits(moves.parent, space.column[moves.feature], space.cell(moves.feature, moves.value))


def values_after(values: Floats, moves: Moves) -> Floats:
    """Return the features' values after each move, given those of the moves' parents."""
    after = pick(values, moves.parent)
    after[np.arange(len(after)), moves.feature] = moves.value
    return after
