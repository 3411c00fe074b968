"""Sweeping a model that was measured around one state, the *anchor*.

Each option was scored with the other features as they are in the anchor. The sweep adds these
effects up. That is exact within one change of the anchor, and everywhere on a linear model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...kernels import inner_kernel
from ...problem.query import Query
from ..transition import Moves, State, rows_after, score_moves
from .lists import OptionLists, list_options
from .workspace import FAR, Places, Sweep, added


class MeasuredModel(NamedTuple):
    """A batch of applicants, each measured around their own anchor.

    A *gate* is a score with limits. The first is the target, and the second, if there is one, is
    the outlier limit. Scores are shifted so that each gate's lower limit is 0.
    """

    lists: OptionLists
    base: Floats  # (applicants, gates): the anchor's scores
    effect: Floats  # (gates, options)
    trust: int  # in how many features a state may differ from the anchor
    scores: Floats  # working space, by gate: those of the state that is being swept


def measure(
    query: Query, anchors: State, moves: Moves, limit: Floats | None
) -> tuple[MeasuredModel, Sweep, Moves]:
    """Score every option from its anchor, in one batch. See `list_options` for the arguments.

    Returns:
        What the sweep runs on, and the moves that were seen to succeed.
    """
    # A distance to a target with two ends does not say on which side a row is.
    rising = replace(query, side=1) if query.problem.target.two_sided else query
    base = -anchors.gap
    ceiling = np.full(len(query), np.inf)
    if rising is not query:
        base = -rising.gap(anchors.row, anchors.matrix)
        ceiling = base - replace(query, side=-1).gap(anchors.row, anchors.matrix)

    lists, work, options = list_options(query, anchors, moves, limit=limit, ceiling=ceiling)
    is_move = np.ones(len(options), bool)
    is_move[lists.anchor] = False
    place = np.flatnonzero(is_move)
    tried = options[place]
    outcome = score_moves(rising, anchors, tried)
    bases = [base]
    scores = [-np.minimum(outcome.gap, FAR)]
    outliers = query.problem.formulas.outliers
    if outliers is not None:
        bases.append(outliers.margin(anchors.matrix))
        scores.append(outliers.margin(rows_after(query, anchors, tried)[0]))

    effect = np.zeros((len(bases), len(options)))
    for gate, score in enumerate(scores):
        effect[gate, place] = score - bases[gate][tried.parent]
    model = MeasuredModel(
        lists, np.column_stack(bases), effect, trust=len(lists.step), scores=np.empty(len(bases))
    )
    succeeded = outcome.solved & (scores[0] <= ceiling[tried.parent])
    return model, work, tried[np.flatnonzero(succeeded)]


@inner_kernel
def sweep(model: MeasuredModel, work: Sweep, state: Places) -> float:
    """Fill `work.distance` for each option within reach, and return the state's own distance."""
    row = work.row[0]
    movable = work.movable[: work.n_movable[0]]
    for gate in range(len(model.scores)):
        model.scores[gate] = model.base[row, gate]
        for feature in movable:
            model.scores[gate] += model.effect[gate, state[feature]]

    ceiling = model.lists.ceiling[row]
    away = 0
    for feature in movable:
        away += state[feature] != work.anchor[feature]
    for feature in movable:
        others = model.scores[0] - model.effect[0, state[feature]]
        others_away = away - (state[feature] != work.anchor[feature])
        nearest = np.inf
        for option in range(work.begin[feature], work.end[feature]):
            shortfall = _shortfall(model, state[feature], option)
            if others_away + (option != work.anchor[feature]) > model.trust:
                shortfall = FAR
            score = others + model.effect[0, option]
            model.lists.score[option] = np.nan if shortfall > 0 else score
            work.distance[option] = _distance(score, ceiling, shortfall)
            nearest = min(nearest, work.distance[option])
        work.nearest[feature] = nearest
    return float(_distance(model.scores[0], ceiling, _shortfall(model, state[0], state[0])))


@inner_kernel
def _distance(score: float, ceiling: float, shortfall: float) -> float:
    return float(added(max(-score, score - ceiling), shortfall))


@inner_kernel
def _shortfall(model: MeasuredModel, now: int, option: int) -> float:
    """Return how far the outlier limit is missed, if one option replaces another."""
    if len(model.scores) == 1:
        return 0.0
    return float(model.effect[1, now] - model.effect[1, option] - model.scores[1])
