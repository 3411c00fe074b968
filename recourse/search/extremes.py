"""A last resort where progress misleads or does not show, as when a model returns only labels."""

import numpy as np
from sklearn.utils import gen_batches

from ..arrays import Ints, best_in_groups
from ..envs.actions import hybrid_moves
from ..envs.transition import State, arrived, start
from ..problem.query import Query

TRIES = 256
_CELLS = 4_000_000  # of the rows that are tried at once


def extreme_search(query: Query) -> State:
    """Push many features to one end or the other at once, in the same ways for all rows."""
    root = start(query, np.arange(len(query)))
    size = max(_CELLS // (TRIES * query.origin.shape[1]), 1)
    batches = gen_batches(len(query), size)
    return State.join([_extremes(query, root, root.row[batch]) for batch in batches])


def _extremes(query: Query, root: State, applicants: Ints) -> State:
    rng = np.random.default_rng(0)
    count = query.start.shape[1]
    amounts = np.clip(rng.normal(0, 4, (TRIES, count)), -1, 1)
    rank = rng.random((TRIES, count)).argsort(axis=1)
    chosen = rank < query.problem.max_changes
    row = np.repeat(applicants, TRIES)
    trial = np.arange(len(row)) % TRIES
    plan, feature = np.nonzero(chosen[trial] & root.open[row])
    moves = hybrid_moves(query, root, row[plan], feature, amounts[trial[plan], feature])
    kept = query.permits(moves.parent, moves.feature, moves.value)
    values = query.start[row]
    values[plan[kept], feature[kept]] = moves.value[kept]
    states = arrived(query, row, values)
    states = states[states.solved]
    return states[best_in_groups(states.row, states.cost, 4)]
