"""Sweeping trees where a change may set several cells: dummies, effects and derived columns.

A feature that sets one cell is swept as usual, with those other cells as they are in the state.
For each option of any other feature, the whole row is made and its leaves are looked up.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints, copy_into
from ...kernels import called_kernel, inner_kernel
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
    column: Ints  # by linked column
    first_bin: Ints
    end_bin: Ints
    cuts: Floats  # by bin
    bins: Ints  # working space, by linked column: those of the row that was last made
    fixed: Masks  # by tree: the leaves that the cells which cannot change allow
    others: Masks  # the leaves that all but the linked columns allow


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
    _find_bins(model, work.row[0], np.int64(0), model.checks.values[0])
    copy_into(model.fixed, plain.fixed)
    for held in model.bins:
        rule_out(plain.trees, plain.fixed, held)
    own = trees.sweep(plain, work, state)

    copy_into(model.fixed, model.others)
    for feature in movable:
        rule_out(plain.trees, model.others, np.int64(plain.options.bin[state[feature]]))
    distance = own
    for feature in movable:
        if not model.is_linked[feature]:
            continue
        work.nearest[feature] = np.inf
        for option in range(work.begin[feature], work.end[feature]):
            if _find_bins(model, work.row[0], np.int64(feature), work.value[option]):
                distance = distance_to_target(plain.trees, _margin(model))
            work.distance[option] = distance
            work.nearest[feature] = min(work.nearest[feature], distance)
    return float(own)


@called_kernel
def _find_bins(model: LinkedModel, row: int, feature: int, value: float) -> bool:
    """Fill `bins` for the state with one feature set to `value`. Say whether any has changed."""
    row_with(model.checks, row, feature, value)
    differs = False
    for k in range(len(model.column)):
        cell = model.checks.row[model.column[k]]
        held = bin_of(cell, model.cuts, model.first_bin[k], model.end_bin[k])
        differs |= held != model.bins[k]
        model.bins[k] = held
    return differs


@inner_kernel
def _margin(model: LinkedModel) -> float:
    reached = model.plain.reached
    copy_into(model.others, reached)
    for held in model.bins:
        rule_out(model.plain.trees, reached, held)
    margin = 0.0
    for tree in range(len(reached)):
        margin += model.plain.trees.values[tree, lowest_leaf(reached[tree])]
    return margin
