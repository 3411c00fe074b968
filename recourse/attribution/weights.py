"""Interactions read from a network's weights: NID (Tsang et al., 2018), PID (Liu et al., 2020)."""

from collections import defaultdict
from itertools import combinations

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..density.training import training_rows
from ..errors import ProblemError
from ..models.copies.network import Network
from ..problem.problem import Problem
from .encoded import Encoded
from .output import input_names

_LARGEST = 10  # columns in an interaction


def nid(problem: Problem, pairs: bool = True) -> pd.Series:
    """Rank the interactions in a network, by neural interaction detection.

    A set of columns counts by the weakest of their weights into each first hidden unit, times that
    unit's influence on the output.

    Args:
        problem: A problem whose model is a network with an exact copy.
        pairs: Whether to rank only pairs of columns, or sets of any size.

    Returns:
        The strength of each pair or set, the strongest first.

    Example:
        >>> from sklearn.neural_network import MLPRegressor
        >>> amounts = data[["income", "debt"]]
        >>> network = MLPRegressor(hidden_layer_sizes=[4], max_iter=5, random_state=0)
        >>> network = network.fit(amounts, data["income"])
        >>> small = rc.Problem(network, amounts, target=target, features=features)
        >>> rc.attribution.nid(small).index.tolist()
        [('income', 'debt')]
    """
    first, later = _weights(problem)
    influence = np.ones(later[-1].shape[1])
    for weights in reversed(later):
        influence = weights @ influence
    return _ranked(problem, first, np.sort(first, axis=0)[::-1] * influence, pairs)


def pid(problem: Problem, pairs: bool = True) -> pd.Series:
    """Rank the interactions in a network, by persistence interaction detection.

    A set of columns counts by how long it alone reaches the output through a unit, as ever weaker
    weights are let in.

    Args:
        problem: A problem whose model is a network with an exact copy.
        pairs: Whether to rank only pairs of columns, or sets of any size.

    Returns:
        The strength of each pair or set, the strongest first.

    Example:
        >>> from sklearn.neural_network import MLPRegressor
        >>> amounts = data[["income", "debt"]]
        >>> network = MLPRegressor(hidden_layer_sizes=[4], max_iter=5, random_state=0)
        >>> network = network.fit(amounts, data["income"])
        >>> small = rc.Problem(network, amounts, target=target, features=features)
        >>> rc.attribution.pid(small).index.tolist()
        [('income', 'debt')]
    """
    first, later = _weights(problem)
    reach = np.ones(later[-1].shape[1])
    for weights in reversed(later):
        reach = np.minimum(weights / (weights.max() or 1), reach).max(axis=1)
    births = np.minimum(np.sort(first, axis=0)[::-1] / (first.max() or 1), reach)
    lives = np.diff(births, axis=0, append=0) ** 2
    # A pair is in every set from the one that its weaker column joins.
    return _ranked(problem, first, lives[::-1].cumsum(axis=0)[::-1] if pairs else lives, pairs)


def _weights(problem: Problem) -> tuple[Floats, list[Floats]]:
    """Return sizes of weights. A raw column's is the spread of what it adds to a unit."""
    network = isinstance(problem, Problem) and problem.copy and problem.copy.parts[0]
    if not isinstance(network, Network) or not network.layers:
        raise ProblemError("NID and PID take a Problem whose model is a network with a copy.")
    encoded = Encoded(network)
    rows = encoded(training_rows(problem, 2_000).origin)
    weights = encoded.layers[0][0]
    own = (encoded.columns == j for j in range(len(problem.schema.inputs)))
    first = np.array([np.nanstd(rows[:, entries] @ weights[entries], axis=0) for entries in own])
    return first, [abs(weights) for weights, _ in network.layers]


def _ranked(problem: Problem, first: Floats, strengths: Floats, pairs: bool) -> pd.Series:
    """`strengths[k, unit]` is that of a set whose weakest column is the unit's kth strongest."""
    order = np.argsort(-first, axis=0, kind="stable")
    names = input_names(problem)
    found: dict[tuple[int, ...], float] = defaultdict(float)
    if pairs:
        own = np.take_along_axis(strengths, order.argsort(axis=0), axis=0)
        found = {
            both: own[list(both)].min(axis=0).sum() for both in combinations(range(len(own)), 2)
        }
    else:
        for ranked, own in zip(order.T, strengths.T, strict=True):
            for k in range(1, min(len(own), _LARGEST)):
                found[tuple(sorted(ranked[: k + 1]))] += own[k]
    labels = pd.Index([tuple(names[j] for j in own) for own in found], tupleize_cols=False)
    return pd.Series(list(found.values()), labels, float, "strength").sort_values(ascending=False)
