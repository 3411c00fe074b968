"""Tell from a model's answers alone whether it adds up probabilities or log-odds.

A forest averages its trees' probabilities, and a booster adds their log-odds. On the scale on which
a model is such a sum, the interaction of columns that share no term is exactly 0. On the other
scale it is not. A function that wraps a model answers alike, so it gets the same unit.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from ..problem.query import Query
from .game import Mixer, subsets

_ROWS = 4_096  # that are scored
_DONORS = 1_000  # that lend their cells
_MOST_COLUMNS = 8  # that change together
_CLEAR = 1e-4  # an interaction that no rounding explains, in log-odds
_EVIDENCE = 0.02  # the share of clear interactions that must vanish on the other scale


def natural_unit(rows: Query) -> str:
    """Return "log-odds" or "probability" for a model of probabilities, and else its plain unit.

    Args:
        rows: Training rows that the model scores.
    """
    problem = rows.problem
    if not problem.gate.reading.probability:
        return "probability" if problem.spec.form == "labels" else "score"
    scores = _cubes(rows.select(slice(_DONORS)))
    inside = np.all((scores > 1e-3) & (scores < 1 - 1e-3), axis=1)  # rounding blurs the tails
    # Both are put in log-odds at each cube's own mean, so that one tolerance serves them.
    mean = scores[inside].mean(axis=1, keepdims=True)
    in_probability = abs(_interactions(scores[inside])) / (mean * (1 - mean))
    in_log_odds = abs(_interactions(logit(scores[inside])))
    rounding = 1e-6 if problem.gate.is_float32 else 1e-10
    clear = np.maximum(in_probability, in_log_odds) > _CLEAR
    for_probability = np.sum(clear & (in_probability < rounding))
    for_log_odds = np.sum(clear & (in_log_odds < rounding))
    if max(for_probability, for_log_odds) > _EVIDENCE * clear.sum():
        return "probability" if for_probability > for_log_odds else "log-odds"
    return "probability" if np.isin(scores, (0, 1)).any() else "log-odds"


def _cubes(rows: Query) -> NDArray[np.float64]:
    """Score rows with every subset of a few of their cells changed: (rows, subsets).

    Half of the rows get the cells of strangers. The others get nearby amounts, which fewer trees
    tell apart.
    """
    rng = np.random.default_rng(0)
    count = len(rows)
    width = len(rows.problem.schema.inputs)
    changed = subsets(min(width, _MOST_COLUMNS))
    base = rng.integers(count, size=_ROWS // len(changed))
    order = np.argsort(rows.origin[:, :width], axis=0, kind="stable")
    rank = np.argsort(order, axis=0)[base]
    stride = np.where(np.arange(len(base)) % 2, count, count // 20 + 2)[:, None]
    donor = np.take_along_axis(order, (rank + rng.integers(1, stride, rank.shape)) % count, axis=0)
    place = rng.random(rank.shape).argsort(axis=1)  # among the changed columns, or past them
    changed = np.pad(changed, ((0, 0), (0, width - changed.shape[1])))
    picks = (
        np.where(changed[:, place[:, j]].T, donor[:, j, None], base[:, None]).ravel()
        for j in range(width)
    )
    return np.asarray(Mixer(rows)(picks).score.reshape(len(base), -1))


def _interactions(cubes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the mixed difference over each set of two or more of the changed columns."""
    count = int(np.log2(cubes.shape[1]))
    differences = cubes.reshape(len(cubes), *[2] * count)
    for axis in range(1, count + 1):
        differences = np.diff(differences, axis=axis, prepend=0)
    return differences.reshape(cubes.shape)[:, subsets(count).sum(axis=1) > 1]
