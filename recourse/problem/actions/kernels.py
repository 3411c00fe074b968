"""What actions do to a row, in compiled code. `Dynamics` is the way to call it.

An amount is given by its *index* in the action's grid. An action with no amount has the index 0.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Bools, Floats, Ints, copy_into
from ...kernels import called_kernel, exact_inner_kernel, inner_kernel, kernel
from ..links import Followers, follow
from ..program import Program, run

Counts = NDArray[np.int16]

# Amounts that are tried, evenly spaced, to find the range that is allowed. Few will do where the
# conditions leave one stretch of them.
_SAMPLES = 64
_FEW_SAMPLES = 4
_PAST_A_LIMIT = 0.1  # the violation of an outcome that a limit rules out


class Grids(NamedTuple):
    """By action. Amounts are `listed`, or else the multiples of numerator / denominator."""

    size: Ints
    first: Ints  # the first multiple, or the first place in `listed`
    numerator: Floats
    denominator: Floats
    is_listed: Bools
    is_float32: Bools
    listed: Floats


class Tables(NamedTuple):
    """A problem's actions. The features come first. Formulas are given by their numbers."""

    program: Program
    requires: Ints
    cost: Ints
    chance: Ints
    months: Ints
    first_setting: Ints  # into the next two: for each action, when it works and when it fails
    setting_column: Ints
    setting_formula: Ints
    times: Ints
    is_one_stretch: Bools
    grids: Grids
    is_float32: Bools  # by column
    feature_value: Ints  # by feature, the formula that reads it
    followers: Followers
    cuts: Bools  # (followers, actions): whether taking the action cuts it from its causes
    max_changes: int
    horizon: int


class Limits(NamedTuple):
    """What each applicant may do. Every array has a line for each applicant."""

    origin: Floats  # the row that `old` reads
    indices: Ints  # (applicants, actions, first and last)
    weights: Floats  # (applicants, actions)
    cells: Floats  # (applicants, columns, low and high)
    followers: Floats  # (applicants, followers, low and high)
    watched: Bools  # (applicants, actions): whether an outcome could pass one of those


class Scratch(NamedTuple):
    """Working space. Each thread needs its own."""

    own: Floats  # the applicant's own row, and then the amount
    stack: Floats
    after: Floats
    values_before: Floats  # of the features
    values_after: Floats


@exact_inner_kernel
def _amount(grids: Grids, action: int, index: int) -> float:
    place = grids.first[action] + index
    if grids.is_listed[action]:
        return grids.listed[place]
    amount = place * grids.numerator[action] / grids.denominator[action]
    return np.float64(np.float32(amount)) if grids.is_float32[action] else amount


@kernel
def fill_amounts(grids: Grids, action: Ints, index: Ints, amounts: Floats) -> None:
    for i in range(len(action)):
        amounts[i] = _amount(grids, action[i], index[i])


@kernel
def fill_indices(grids: Grids, action: Ints, amounts: Floats, index: Ints) -> None:
    """Find the first index whose amount is not below the one given: the size, if there is none."""
    for i in range(len(action)):
        low = 0
        high = grids.size[action[i]]
        while low < high:
            middle = (low + high) // 2
            if _amount(grids, action[i], middle) < amounts[i]:
                low = middle + 1
            else:
                high = middle
        index[i] = low


@called_kernel
def _value(program: Program, formula: int, cells: Floats, own: Floats, stack: Floats) -> float:
    """Call the interpreter without pasting it in, since it is large and slow to compile."""
    return float(run(program, formula, cells, own, stack))


@inner_kernel
def _make_outcome(
    tables: Tables, action: int, fails: int, cells: Floats, scratch: Scratch, after: Floats
) -> None:
    """Write into `after` the cells that an action itself leaves. The amount is in `scratch`."""
    copy_into(cells, after)
    outcome = 2 * action + fails
    for k in range(tables.first_setting[outcome], tables.first_setting[outcome + 1]):
        j = tables.setting_column[k]
        new = run(tables.program, tables.setting_formula[k], cells, scratch.own, scratch.stack)
        if abs(new) < np.inf:
            after[j] = np.float64(np.float32(new)) if tables.is_float32[j] else new


@called_kernel
def _move_followers(
    tables: Tables,
    limits: Floats,
    action: int,
    cells: Floats,
    taken: Counts,
    scratch: Scratch,
    after: Floats,
) -> bool:
    """Carry an outcome on to effects, causes and derived columns. Return whether it is defined."""
    for i in range(len(tables.feature_value)):
        formula = tables.feature_value[i]
        scratch.values_before[i] = _value(tables.program, formula, cells, cells, scratch.stack)
        scratch.values_after[i] = _value(tables.program, formula, after, after, scratch.stack)
    defined = True
    for k in range(len(tables.followers.column)):
        is_cut = tables.cuts[k, action]
        for earlier in range(len(taken)):
            is_cut |= tables.cuts[k, earlier] & (taken[earlier] > 0)
        if not is_cut:
            defined &= follow(
                tables.followers,
                k,
                scratch.own,
                cells,
                scratch.values_before,
                scratch.values_after,
                limits[k],
                scratch.stack,
                after,
            )
    return defined


@inner_kernel
def _unmet(tables: Tables, cells: Floats, action: int, index: int, scratch: Scratch) -> float:
    """Put an amount in `scratch`. Return 0 if `requires` allows it, and more the further off."""
    scratch.own[-1] = _amount(tables.grids, action, index)
    return float(run(tables.program, tables.requires[action], cells, scratch.own, scratch.stack))


@called_kernel
def _past_limits(
    tables: Tables,
    limits: Limits,
    row: int,
    cells: Floats,
    taken: Counts,
    action: int,
    scratch: Scratch,
) -> float:
    """Return 0 if both outcomes of an action keep the limits. The amount is in `scratch`."""
    chance = _value(tables.program, tables.chance[action], cells, scratch.own, scratch.stack)
    after = scratch.after
    for fails in range(int(chance <= 0), 1 + int(chance < 1)):
        _make_outcome(tables, action, fails, cells, scratch, after)
        if len(tables.followers.column) and not _move_followers(
            tables, limits.followers[row], action, cells, taken, scratch, after
        ):
            return _PAST_A_LIMIT
        for j in range(len(cells)):  # a cell that is past a limit may stay there, or come back
            too_low = after[j] < limits.cells[row, j, 0] and not after[j] >= cells[j]
            too_high = after[j] > limits.cells[row, j, 1] and not after[j] <= cells[j]
            if too_low or too_high:
                return _PAST_A_LIMIT
    return 0.0


@inner_kernel
def _total(taken: Counts, count: int) -> int:
    total = 0
    for action in range(count):
        total += taken[action]
    return total


@inner_kernel
def _has_turn(tables: Tables, taken: Counts, action: int) -> bool:
    """Say whether the limits on counts leave room for an action."""
    n_features = len(tables.feature_value)
    too_many = action < n_features and _total(taken, n_features) >= tables.max_changes
    return bool(taken[action] < tables.times[action] and not too_many)


@kernel
def fill_allowed(
    tables: Tables,
    limits: Limits,
    row: Ints,
    cells: Floats,
    taken: Counts,
    state: Ints,
    action: Ints,
    index: Ints,
    scratch: Scratch,
    allowed: Bools,
) -> None:
    for i in range(len(state)):
        s = state[i]
        a = action[i]
        copy_into(limits.origin[row[s]], scratch.own)
        allowed[i] = (
            limits.indices[row[s], a, 0] <= index[i] <= limits.indices[row[s], a, 1]
            and _total(taken[s], taken.shape[1]) < tables.horizon
            and _has_turn(tables, taken[s], a)
            and _unmet(tables, cells[s], a, index[i], scratch) == 0
        )
        if allowed[i] and limits.watched[row[s], a]:
            allowed[i] = _past_limits(tables, limits, row[s], cells[s], taken[s], a, scratch) == 0


@kernel
def fill_ranges(
    tables: Tables,
    limits: Limits,
    row: Ints,
    cells: Floats,
    taken: Counts,
    scratch: Scratch,
    ranges: Ints,
) -> None:
    """Find each action's lowest and highest allowed index. They are 1 and 0 if there is none."""
    for s in range(len(row)):
        r = row[s]
        copy_into(limits.origin[r], scratch.own)
        has_time = _total(taken[s], taken.shape[1]) < tables.horizon
        for a in range(taken.shape[1]):
            ranges[s, a, 0] = 1
            ranges[s, a, 1] = 0
            first = limits.indices[r, a, 0]
            last = limits.indices[r, a, 1]
            if first > last or not (has_time and _has_turn(tables, taken[s], a)):
                continue
            if first == last and not limits.watched[r, a]:  # most actions, so spare them the calls
                if _unmet(tables, cells[s], a, first, scratch) == 0:
                    ranges[s, a, 0] = first
                    ranges[s, a, 1] = first
                continue
            low = _edge(tables, limits, r, cells[s], taken[s], a, first, last, scratch)
            if low >= 0:
                ranges[s, a, 0] = low
                ranges[s, a, 1] = low
            if 0 <= low < last:
                ranges[s, a, 1] = _edge(
                    tables, limits, r, cells[s], taken[s], a, last, low, scratch
                )


@called_kernel
def _edge(
    tables: Tables,
    limits: Limits,
    row: int,
    cells: Floats,
    taken: Counts,
    action: int,
    start: int,
    end: int,
    scratch: Scratch,
) -> int:
    """Return the first allowed index on the way from `start` to `end`, or -1.

    A fine grid is sampled, and then sampled again: up to the first allowed sample or, if there is
    none, around the sample that came nearest.
    """
    found = -1
    is_one_stretch = tables.is_one_stretch[action] and not limits.watched[row, action]
    samples = _FEW_SAMPLES if is_one_stretch else _SAMPLES
    while True:
        gaps = min(abs(end - start), samples if found < 0 else 2)
        nearest = 0
        least = np.inf
        for k in range(gaps + 1):
            index = start + (end - start) * k // max(gaps, 1)
            violation = _unmet(tables, cells, action, index, scratch)
            if violation == 0 and limits.watched[row, action]:
                violation = _past_limits(tables, limits, row, cells, taken, action, scratch)
            if violation < least:
                least = violation
                nearest = k
            if violation == 0:
                found = index
                break
        if gaps == abs(end - start) or (least == 0 and nearest == 0):
            return found
        if is_one_stretch and least > 0 and nearest in (0, gaps):
            # An end came nearest. Unless the next amount is nearer still, none is allowed.
            inwards = 1 if (end > start) == (nearest == 0) else -1
            index = (start if nearest == 0 else end) + inwards
            if _unmet(tables, cells, action, index, scratch) >= least:
                return found
        before = start + (end - start) * max(nearest - 1, 0) // gaps
        end = start + (end - start) * min(nearest + (least > 0), gaps) // gaps
        start = before


@kernel
def fill_branches(
    tables: Tables,
    limits: Limits,
    row: Ints,
    cells: Floats,
    taken: Counts,
    state: Ints,
    action: Ints,
    index: Ints,
    scratch: Scratch,
    figures: Floats,
    outcome: Ints,
    new_row: Ints,
    new_cells: Floats,
    new_taken: Counts,
) -> int:
    """Work out allowed choices, and return how many states they lead to.

    `figures` gets the cost, chance and months of each choice. `outcome` gets the number of the new
    state when it works and when it fails, or -1 if that cannot happen.
    """
    program = tables.program
    own = scratch.own
    count = 0
    for i in range(len(state)):
        s = state[i]
        a = action[i]
        copy_into(limits.origin[row[s]], own)
        own[-1] = _amount(tables.grids, a, index[i])
        cost = _value(program, tables.cost[a], cells[s], own, scratch.stack)
        chance = _value(program, tables.chance[a], cells[s], own, scratch.stack)
        figures[0, i] = max(cost, 0.0) * limits.weights[row[s], a]
        figures[1, i] = min(max(chance, 0.0), 1.0)
        figures[2, i] = max(_value(program, tables.months[a], cells[s], own, scratch.stack), 0.0)
        outcome[i, 0] = -1
        outcome[i, 1] = -1
        for fails in range(int(chance <= 0), 1 + int(chance < 1)):
            after = new_cells[count]
            _make_outcome(tables, a, fails, cells[s], scratch, after)
            if len(tables.followers.column):
                _move_followers(
                    tables, limits.followers[row[s]], a, cells[s], taken[s], scratch, after
                )
            copy_into(taken[s], new_taken[count])
            new_taken[count, a] += 1
            new_row[count] = row[s]
            outcome[i, fails] = count
            count += 1
    return count
