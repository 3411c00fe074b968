"""A stand-in of boosted trees, for a model whose score moves in steps."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...arrays import Floats, NamedArrays
from ...errors import FileError
from ...models.copies.copy import VALUES, Copy
from ...models.copies.from_sklearn import histogram_tree
from ...models.copies.inputs import Input, Line
from ...models.copies.trees import Ensemble, Tree, joined
from ...problem.problem import Problem

NODES = "nodes"
MOST_CUTS = 254  # of a column, which is as many as scikit-learn's histograms tell apart
_LEAVES = 63  # so that the search can sweep them
_ROWS_A_TREE = 400
_FEWEST_TREES = 40
_RATE = 0.2  # high, since the scores have no noise

_NO_LEVEL = -1  # marks a split on levels, which may send only missing cells left
_FIELDS = ("feature", "threshold", "left", "right", "missing_left", "value")


def fit(
    matrix: Floats, leads: Floats, *, cuts: Mapping[int, Floats], effort: int, seed: int
) -> NamedArrays:
    """Fit trees to the leads of some rows.

    Args:
        matrix: The model's own columns.
        cuts: For each column of amounts, where the trees may split. The others hold levels.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

    # A column with one value in all rows has nothing to teach.
    varies = [j for j in range(matrix.shape[1]) if len(np.unique(matrix[:, j])) > 1] or [0]
    levels = [j for j in varies if j not in cuts]
    columns = levels + [j for j in varies if j in cuts]  # scikit-learn puts categories first too
    binned = matrix[:, columns]
    for k, j in enumerate(columns[len(levels) :], start=len(levels)):
        binned[:, k] = np.where(np.isnan(binned[:, k]), np.nan, cuts[j].searchsorted(binned[:, k]))
    model = HistGradientBoostingRegressor(
        learning_rate=_RATE,
        max_iter=max(effort * len(matrix) // _ROWS_A_TREE, _FEWEST_TREES),
        max_leaf_nodes=_LEAVES,
        min_samples_leaf=5,
        categorical_features=np.arange(len(columns)) < len(levels),
        early_stopping=False,
        random_state=seed,
    ).fit(binned, leads)

    trees = [histogram_tree(predictor) for (predictor,) in model._predictors]
    roots = np.cumsum([0, *(len(tree.feature) for tree in trees)])
    whole = joined(trees, roots)
    threshold = whole.threshold.copy()
    for k, j in enumerate(columns[len(levels) :], start=len(levels)):
        own = whole.feature == k
        last_left = np.minimum(whole.threshold[own], len(cuts[j])).astype(int)
        threshold[own] = np.append(cuts[j], np.inf)[last_left]
    seen = [np.unique(matrix[:, j]) for j in levels]  # a category's code is its place in these
    listed = [
        (node, level)
        for node, codes in whole.listed.items()
        for level in (_NO_LEVEL, *seen[whole.feature[node]][codes])
    ]
    whole = replace(whole, feature=np.append(columns, -1)[whole.feature], threshold=threshold)
    return {
        NODES: np.column_stack([getattr(whole, name) for name in _FIELDS]),
        "roots": roots,
        "listed": np.array(listed, np.int64).reshape(-1, 2),
        "base": model._baseline_prediction.ravel(),
    }


def as_copy(problem: Problem, arrays: NamedArrays) -> Copy:
    """Build the trees from what `fit` returned."""
    width = len(problem.schema.inputs)
    listed = arrays["listed"]
    trees = []
    for first, end in pairwise(arrays["roots"].tolist()):
        feature, threshold, left, right, missing_left, value = arrays[NODES][first:end].T
        tree = Tree(
            feature=feature.astype(int),
            threshold=threshold,
            left=left.astype(int) - first,
            right=right.astype(int) - first,
            missing_left=missing_left.astype(bool),
            value=value,
        )
        for node, level in listed[slice(*listed[:, 0].searchsorted([first, end]))].tolist():
            tree.listed.setdefault(node - first, []).append(level)
        _check(tree, width)
        trees.append(tree)
    inputs: list[Input] = [Line(j, single=False) for j in range(width)]
    return Copy([Ensemble(trees, inputs, base=float(arrays["base"][0]))], VALUES)


def _check(tree: Tree, width: int) -> None:
    """Compiled code follows these numbers unchecked, and they may come from a file."""
    splits = np.flatnonzero(tree.feature >= 0)
    children = np.stack([tree.left[splits], tree.right[splits]])
    has_each_once = np.array_equal(np.sort(children.ravel()), np.arange(1, len(tree.feature)))
    if not (has_each_once and (children > splits).all() and (tree.feature < width).all()):
        raise FileError("The trees of the stand-in are damaged. Train the agent again.")
