"""Rules and the limits of followers, checked exactly for each option of a sweep."""

from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...kernels import called_kernel, inner_kernel
from ...problem.links import Followers, OwnCells, make_row
from ...problem.program import Program, run
from ...problem.query import Query
from .workspace import FAR, Places, Sweep, added


class Checks(NamedTuple):
    own_cells: OwnCells
    links: Followers
    rules: Program
    formulas: Ints  # (applicants, rules): which formula of `rules` to run
    watched: Bools  # by feature: whether changing it can change the violation
    pushed: Ints  # (features that an effect moves, 2): each with its column
    unit: float  # of distance, for a violation of 1
    origin: Floats  # these five are by applicant
    start: Floats
    low: Floats
    high: Floats
    limits: Floats
    values: Floats  # working space: the held state
    row: Floats
    stack: Floats


def make_checks(query: Query, unit: float) -> Checks:
    formulas = query.problem.formulas
    rules, numbers = formulas.rules.compiled_for(query.origin)
    watched = formulas.ruled | formulas.linked
    watched[formulas.pushed + formulas.caused_features] = True
    pushed = np.array(formulas.pushed, np.int64)
    return Checks(
        own_cells=formulas.own_cells,
        links=formulas.links,
        rules=rules,
        formulas=numbers,
        watched=watched,
        pushed=np.column_stack([pushed, formulas.space.column[pushed]]),
        unit=unit,
        origin=np.ascontiguousarray(query.origin),
        start=np.ascontiguousarray(query.start),
        low=np.ascontiguousarray(query.low),
        high=np.ascontiguousarray(query.high),
        limits=formulas.link_limits(query.origin, query.narrowed),
        values=np.empty(query.start.shape[1]),
        row=np.empty(query.origin.shape[1]),
        stack=np.empty(len(rules.operations) + len(formulas.links.program.operations)),
    )


@inner_kernel
def add_violations(checks: Checks, work: Sweep, state: Places, distance: float) -> float:
    """Add each option's violation to a sweep. Return the state's `distance` with its own."""
    row = work.row[0]
    movable = work.movable[: work.n_movable[0]]
    out_of_play = checks.unit * FAR
    hold(checks, work, state)
    own = violation(checks, row, np.int64(0), checks.values[0])

    for feature in movable:
        if own == 0 and not checks.watched[feature]:
            continue
        work.nearest[feature] = np.inf
        for option in range(work.begin[feature], work.end[feature]):
            amount = own
            is_in_play = work.cost[option] < np.inf and work.distance[option] < out_of_play
            if checks.watched[feature] and is_in_play:
                amount = violation(checks, row, np.int64(feature), work.value[option])
            work.distance[option] = added(work.distance[option], amount)
            work.nearest[feature] = min(work.nearest[feature], work.distance[option])
    return float(added(distance, own))


@inner_kernel
def hold(checks: Checks, work: Sweep, state: Places) -> None:
    """Make `state` the one that `row_with` and `violation` start from."""
    for feature in range(len(checks.values)):
        checks.values[feature] = checks.start[work.row[0], feature]
    for feature in work.movable[: work.n_movable[0]]:
        checks.values[feature] = work.value[state[feature]]


@called_kernel
def violation(checks: Checks, row: int, feature: int, value: float) -> float:
    """Return the violation of the held state, with one feature set to `value`."""
    if not row_with(checks, row, feature, value):
        return checks.unit * FAR
    total = 0.0
    for formula in checks.formulas[row]:
        total += run(checks.rules, formula, checks.row, checks.origin[row], checks.stack)
    return checks.unit * total


@called_kernel
def row_with(checks: Checks, row: int, feature: int, value: float) -> bool:
    """Fill `checks.row` for the held state, with one feature set. Say whether it is defined."""
    origin = checks.origin[row]
    start = checks.start[row]
    for column in range(len(origin)):
        checks.row[column] = origin[column]
    held = checks.values[feature]
    checks.values[feature] = value
    defined = make_row(
        checks.own_cells,
        checks.links,
        origin,
        start,
        checks.values,
        checks.limits[row],
        checks.stack,
        checks.row,
    )
    for k in range(len(checks.pushed)):
        i = checks.pushed[k, 0]
        final = checks.row[checks.pushed[k, 1]]
        is_inside = checks.low[row, i] <= final <= checks.high[row, i]
        defined &= is_inside or checks.values[i] == start[i]
    checks.values[feature] = held
    return bool(defined)
