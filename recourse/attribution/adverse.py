"""Attributions, read as advice on the features that may change."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from ..problem.query import Query

if TYPE_CHECKING:
    from .method import Attributor


def harms(method: Attributor, query: Query) -> tuple[Array, Array]:
    """Return how far each feature keeps each applicant from the target, and its way to the mean.

    A feature answers for the columns that it moves. Its harm is 0 if it helps or cannot change.
    The way is the change that takes it to the background's mean, or 0 if there is no such thing.
    """
    problem, shares = query.problem, method.shares(query)
    space, width = problem.space, shares.values.shape[1]
    moves = np.array([[j in touched for touched in problem.formulas.touched] for j in range(width)])
    too_high = query.own_verdict().measure > problem.judge.goal.band.high
    harm = (
        np.where(too_high[:, None] | (not method.signed), 1, -1)
        * np.nan_to_num(shares.values)
        @ moves
    )
    towards = shares.towards[:, np.minimum(space.column, width - 1)]
    ordered = (space.column < width) & ~space.nominal & ~query.blank
    way = np.where(ordered, np.nan_to_num(towards - query.start), 0.0)
    return np.maximum(harm, 0) * (query.low <= query.high), way
