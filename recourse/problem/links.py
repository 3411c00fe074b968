"""From the values of features to a whole row, in compiled code.

A row is made in order: the features' own cells, then each follower after those that it reads.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..kernels import exact_inner_kernel, exact_kernel
from .program import Program, run

_ROUNDING = 1e-12  # of a column's size; 0.3 - 3 * 0.1 does not pass a floor of 0


class OwnCells(NamedTuple):
    """The cells that features set. A one-hot feature has several entries, and any other has one."""

    feature: Ints
    column: Ints
    first_level: Ints  # where the entry's cells for each level begin in `cells`; -1 for an amount
    cells: Floats


class Followers(NamedTuple):
    """The columns that effects and formulas move, in the order in which they are worked out."""

    column: Ints
    formula: Ints  # its number in `program`, or -1 for the target of effects
    is_caused: Bools  # by a structural equation, from which acting on the column cuts it
    stops: Bools  # at its limits. Any other follower makes a row undefined there
    is_float32: Bools
    scale: Floats
    special: Floats  # (followers, codes), filled up with NaN
    first_input: Ints  # (followers + 1), into the next three
    input_column: Ints
    input_feature: Ints  # where an effect counts a feature's levels; otherwise -1
    input_rate: Floats
    program: Program


@exact_kernel
def make_rows(
    own: OwnCells,
    followers: Followers,
    origin: Floats,
    start: Floats,
    values: Floats,
    limits: Floats,
    stack: Floats,
    rows: Floats,
    defined: Bools,
) -> None:
    """Run `make_row` on each line of the arrays, and fill `defined`."""
    for i in range(len(rows)):
        defined[i] = make_row(
            own, followers, origin[i], start[i], values[i], limits[i], stack, rows[i]
        )


@exact_inner_kernel
def make_row(
    own: OwnCells,
    followers: Followers,
    origin: Floats,
    start: Floats,
    values: Floats,
    limits: Floats,
    stack: Floats,
    row: Floats,
) -> bool:
    """Change `row` from the applicant's own to the one that a plan leads to.

    Args:
        own, followers: The problem's tables.
        origin: The applicant's own row.
        start, values: The features' values before and after the plan.
        limits: Of the shape (followers, 2): how far down and up each may go.
        stack: Working space for the followers' program.
        row: A copy of `origin`, which is changed.

    Returns:
        Whether the row is defined.
    """
    for entry in range(len(own.feature)):
        value = values[own.feature[entry]]
        if value != start[own.feature[entry]]:
            first = own.first_level[entry]
            row[own.column[entry]] = value if first < 0 else own.cells[first + int(value)]

    defined = True
    for k in range(len(followers.column)):
        j = followers.column[k]
        is_cut = followers.is_caused[k] and row[j] != origin[j]  # the plan itself sets it
        if not is_cut:
            defined &= follow(followers, k, origin, origin, start, values, limits[k], stack, row)
    return defined


@exact_inner_kernel
def follow(
    followers: Followers,
    k: int,
    origin: Floats,
    before: Floats,
    start: Floats,
    values: Floats,
    limits: Floats,
    stack: Floats,
    row: Floats,
) -> bool:
    """Update follower `k` in a `row` that has moved on from `before`. Say whether it is defined.

    The other arguments are those of `make_row`, with `limits` for this follower alone.
    """
    j = followers.column[k]
    new = row[j]
    due = False
    moved_earlier = False
    for i in range(followers.first_input[k], followers.first_input[k + 1]):
        source = followers.input_column[i]
        feature = followers.input_feature[i]
        moved = row[source] - before[source] if feature < 0 else values[feature] - start[feature]
        moved_earlier |= abs(before[source] - origin[source]) > 0
        if abs(moved) > 0:
            due = True
            new += followers.input_rate[i] * moved
    if not due or _is_blank(followers, k, row[j]):
        return True
    if followers.formula[k] >= 0:
        new = run(followers.program, followers.formula[k], row, origin, stack)
    if followers.is_caused[k]:
        # A row that is given part-way may have strayed from its equation, and keeps the difference.
        expected = origin[j]
        if moved_earlier:
            expected = run(followers.program, followers.formula[k], before, origin, stack)
        if abs(before[j] - expected) > 0:
            new += before[j] - expected
    new = _within_limits(followers, k, new, before[j], limits[0], limits[1])
    if not abs(new) < np.inf or _is_blank(followers, k, new):
        return False
    row[j] = new
    return True


@exact_inner_kernel
def _within_limits(
    followers: Followers, k: int, new: float, old: float, low: float, high: float
) -> float:
    """Stop a follower's new value at its limits, or return NaN if it may not pass them."""
    held = low if new < low else high if new > high else new
    noise = _ROUNDING * (abs(old) + followers.scale[k])
    if not followers.stops[k] and abs(held - new) > noise:
        return np.nan
    return np.float64(np.float32(held)) if followers.is_float32[k] else held


@exact_inner_kernel
def _is_blank(followers: Followers, k: int, cell: float) -> bool:
    blank = cell != cell
    for code in range(followers.special.shape[1]):
        blank |= cell == followers.special[k, code]
    return blank
