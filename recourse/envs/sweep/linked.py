"""Sweeping trees where a change may set several cells: dummies, effects and derived columns.

A feature that sets one cell is swept as usual, with those other cells as they are in the state.
For each option of any other feature, the whole row is made and its leaves are looked up.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints, copy_into
from ...kernels import inner_kernel
from ...models.copies.tree_kernels import bin_of
from . import trees
from .checks import Checks, hold, row_with
from .trees import Masks, TreeModel, distance_to_target, lowest_leaf, rule_out
from .workspace import Places, Sweep


class LinkedModel(NamedTuple):
    """A *linked* column is one that the trees read and that such a feature sets."""

    plain: TreeModel  # to which the linked columns are unread
    checks: Checks  # these make the rows
    is_linked: Bools  # by feature
    touches: Bools  # (features, linked columns)
    column: Ints  # by linked column
    first_bin: Ints
    end_bin: Ints
    cuts: Floats  # by bin
    bins: Ints  # working space, (2, linked columns): the state's, and the latest option's
    fixed: Masks  # by tree: the leaves that the cells which cannot change allow
    others: Masks  # (2, trees): what all but the linked columns allow, and all but one feature's


@inner_kernel
def take_up(model: LinkedModel, work: Sweep) -> None:
    """Find what can change for the applicant of `work`, how far, and at what cost."""
    trees.take_up(model.plain, work)
    copy_into(model.plain.fixed, model.fixed)


@inner_kernel
def sweep(model: LinkedModel, work: Sweep, state: Places) -> float:
    """Fill `work.distance` for each option within reach, and return the state's own distance."""
    plain = model.plain
    movable = work.movable[: work.n_movable[0]]
    hold(model.checks, work, state)
    row_with(model.checks, work.row[0], np.int64(0), model.checks.values[0])
    copy_into(model.fixed, plain.fixed)
    for k in range(len(model.column)):
        model.bins[0, k] = _bin(model, k)
        rule_out(plain.trees, plain.fixed, model.bins[0, k])
    own = trees.sweep(plain, work, state)

    copy_into(model.fixed, model.others[0])
    for feature in movable:
        rule_out(plain.trees, model.others[0], np.int64(plain.options.bin[state[feature]]))
    for feature in movable:
        if model.is_linked[feature]:
            _sweep_feature(model, work, np.int64(feature), own)
    return float(own)


@inner_kernel
def _sweep_feature(model: LinkedModel, work: Sweep, feature: int, distance: float) -> None:
    """Sweep one linked feature of the held state, whose own distance is given."""
    touches = model.touches[feature]
    bins = model.bins[1]
    copy_into(model.bins[0], bins)
    copy_into(model.others[0], model.others[1])
    for k in range(len(bins)):
        if not touches[k]:
            rule_out(model.plain.trees, model.others[1], bins[k])

    work.nearest[feature] = np.inf
    for option in range(work.begin[feature], work.end[feature]):
        row_with(model.checks, work.row[0], feature, work.value[option])
        crossed = False  # most options cross no split, and leave the distance as it was
        for k in range(len(bins)):
            held = _bin(model, k) if touches[k] else bins[k]
            crossed |= held != bins[k]
            bins[k] = held
        if crossed:
            margin = _margin(model, touches) + model.plain.correction[work.row[0]]
            distance = distance_to_target(model.plain.trees, margin)
        work.distance[option] = distance
        work.nearest[feature] = min(work.nearest[feature], distance)


@inner_kernel
def _bin(model: LinkedModel, k: int) -> int:
    """Return the bin of a linked column, in the row that was last made."""
    cell = model.checks.row[model.column[k]]
    return int(bin_of(cell, model.cuts, model.first_bin[k], model.end_bin[k]))


@inner_kernel
def _margin(model: LinkedModel, touches: Bools) -> float:
    reached = model.plain.reached
    copy_into(model.others[1], reached)
    for k in range(len(touches)):
        if touches[k]:
            rule_out(model.plain.trees, reached, model.bins[1, k])
    margin = 0.0
    for tree in range(len(reached)):
        margin += model.plain.trees.values[tree, lowest_leaf(reached[tree])]
    return margin
