"""Moves that make a broken rule hold exactly, which no fixed size of step would."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..envs.transition import Moves, State, legal, rows_after
from ..problem.expressions import Comparison, columns_of, comparisons_of
from ..problem.query import Query
from .guides import Ranked


def with_repairs(query: Query, state: State, moves: Ranked) -> Ranked:
    formulas = query.problem.formulas
    if not formulas.rules or not np.any(state.violation > 0):
        return moves
    found: list[Moves] = []
    violations = formulas.violations(state.matrix, query.origin[state.row])
    for (_, rule, _), violation in zip(formulas.rules, violations, strict=True):
        for comparison in comparisons_of(rule):
            read = columns_of(comparison)
            for i, touched in enumerate(formulas.touched):
                if formulas.space.numeric[i] and touched & read:
                    parent = np.flatnonzero((violation > 0) & state.open[:, i])
                    found += _solutions(query, state, parent, i, comparison) if len(parent) else []
    return moves.followed_by(found)


def _solutions(query: Query, state: State, parent: Array, i: int, test: Comparison) -> list[Moves]:
    """Solve for the feature that makes both sides equal, and offer the grid values around it."""
    space = query.problem.space
    feature = np.full_like(parent, i)
    now = state.values[parent, i]
    ahead = now + np.full(len(parent), space.features[i].step)
    with np.errstate(all="ignore"):
        here, there = (
            test.left(matrix) - test.right(matrix)
            for matrix in (
                state.matrix[parent],
                rows_after(query, state, Moves(parent, feature, ahead))[0],
            )
        )
        index = space.index(feature, now + here / (here - there) * (ahead - now))
        around = [Moves(parent, feature, space.at(feature, index + k)) for k in (-1, 0, 1)]
        return [moves[legal(query, state, moves)] for moves in around]
