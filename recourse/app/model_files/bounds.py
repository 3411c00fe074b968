"""Check the indices and sizes that scikit-learn's native code follows without looking."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.neighbors import BallTree, KDTree, KNeighborsClassifier, RadiusNeighborsClassifier
from sklearn.svm._base import BaseLibSVM
from sklearn.tree._tree import Tree

# These hand their rows to their trees, which then skip their own check of the width.
_FORESTS = ("RandomForest", "ExtraTrees", "RandomTrees", "GradientBoosting", "IsolationForest")
# From SciPy 1.18 on, the first wraps the second, which a file could also hold in its place.
_SPLINES = ("BSpline", "_BSpline")


def stays_in_bounds(part: Any) -> bool:
    """Say whether one part of a loaded model reads only inside its own arrays, and the row."""
    if issparse(part):
        return _sparse_in_bounds(part)
    if isinstance(part, KDTree | BallTree):
        return _neighbour_tree_in_bounds(part)
    if type(part).__name__ in _SPLINES:
        return bool(0 <= part.k < len(part.t) - part.k - 1 <= len(part.c))
    held = getattr(part, "__dict__", {})
    if isinstance(part, BaseLibSVM) and "support_" in held:
        return _svm_in_bounds(part)
    if isinstance(part, KNeighborsClassifier | RadiusNeighborsClassifier) and "_y" in held:
        return _votes_in_bounds(part)
    if "cluster_centers_" in held and "_n_threads" in held:  # the k-means family
        return bool(part.cluster_centers_.shape[1] == part.n_features_in_)
    return _trees_in_bounds(part)


def _trees_in_bounds(part: Any) -> bool:
    held = getattr(part, "__dict__", {})
    owners = [part]
    if type(part).__name__.startswith(_FORESTS):
        owners = np.ravel(np.array(held.get("estimators_", []), object)).tolist()
    trees = [getattr(owner, "__dict__", {}).get("tree_") for owner in owners]
    trees = [tree for tree in trees if isinstance(tree, Tree)]
    predictors = [one for stage in held.get("_predictors", []) for one in stage]
    subsets = held.get("estimators_features_", [])
    width = min([held.get("n_features_in_", 0), *map(len, subsets)])
    return all(_tree_in_bounds(tree, width) for tree in trees) and all(
        _predictor_in_bounds(predictor, width) for predictor in predictors
    )


def _tree_in_bounds(tree: Any, width: int) -> bool:
    if not 0 < tree.node_count <= tree.capacity:
        return False
    split = tree.children_left != -1
    return _splits_in_bounds(split, tree.children_left, tree.children_right, tree.feature, width)


def _predictor_in_bounds(predictor: Any, width: int) -> bool:
    nodes = predictor.nodes
    split = nodes["is_leaf"] == 0
    listed = nodes["bitset_idx"][split & (nodes["is_categorical"] != 0)]
    if len(nodes) == 0 or not _all_below(listed, len(predictor.raw_left_cat_bitsets)):
        return False
    return _splits_in_bounds(
        split, left=nodes["left"], right=nodes["right"], feature=nodes["feature_idx"], width=width
    )


def _splits_in_bounds(
    split: NDArray[np.bool_],
    left: NDArray[np.intp],
    right: NDArray[np.intp],
    feature: NDArray[np.intp],
    width: int,
) -> bool:
    """Children must come after their parent, so that no path loops."""
    own = np.flatnonzero(split)
    children = np.stack([left[own], right[own]])
    descends = bool(np.all(children > own))
    return descends and _all_below(children, len(split)) and _all_below(feature[own], width)


def _neighbour_tree_in_bounds(tree: Any) -> bool:
    """Node i has the children 2i + 1 and 2i + 2, and owns a slice of the order of the points."""
    points, order, nodes, boxes, _, _, node_count, *_, metric, weights = tree.__getstate__()
    count, width = points.shape
    inner = np.flatnonzero(nodes["is_leaf"] == 0)
    return (
        0 < node_count == len(nodes)
        and boxes.shape == (2 if isinstance(tree, KDTree) else 1, node_count, width)
        and len(order) == count
        and _all_below(order, count)
        and _all_below(2 * inner + 2, node_count)
        and _all_below(nodes["idx_end"], count + 1)
        and _all_below(nodes["idx_start"], nodes["idx_end"] + 1)
        # A search by radius writes the points of the leaves into a list with room for each once.
        and _children_divide_parents(nodes, inner)
        and (weights is None or len(weights) == count)
        and _metric_fits(metric, width)
    )


def _children_divide_parents(nodes: NDArray[np.void], inner: NDArray[np.intp]) -> bool:
    left = nodes[2 * inner + 1]
    right = nodes[2 * inner + 2]
    return (
        np.array_equal(left["idx_start"], nodes["idx_start"][inner])
        and np.array_equal(left["idx_end"], right["idx_start"])
        and np.array_equal(right["idx_end"], nodes["idx_end"][inner])
    )


def _metric_fits(metric: Any, width: int) -> bool:
    """Some metrics have a weight for each column, or for each pair of them."""
    if metric is None:
        return False
    _, vector, matrix = metric.__getstate__()
    kind = type(metric).__name__
    if kind.startswith("Mahalanobis"):
        return bool(matrix.shape == (width, width))
    if kind.startswith("Minkowski"):
        return len(vector) in (0, width)
    if kind.startswith("SEuclidean"):
        return len(vector) == width
    return width == 2 or not kind.startswith("Haversine")


def _votes_in_bounds(model: Any) -> bool:
    """Each neighbour's vote is counted at the position of its class."""
    if len(model._y) != model._fit_X.shape[0]:
        return False
    return model._y.ndim > 1 or _all_below(model._y, len(model.classes_))


def _svm_in_bounds(model: Any) -> bool:
    count = model._dual_coef_.shape[1]
    classes = len(model._n_support)
    pairs = classes * (classes - 1) // 2
    if model.kernel == "precomputed" or callable(model.kernel):
        vectors_fit = _all_below(model.support_, model.shape_fit_[0])
    else:
        vectors_fit = model.support_vectors_.shape == (count, model.n_features_in_)
    # libsvm counts two classes in a regression, and does not read their sizes.
    sizes_fit = model._impl not in ("c_svc", "nu_svc") or (
        _all_below(model._n_support, count + 1) and model._n_support.sum() == count
    )
    return bool(
        vectors_fit
        and sizes_fit
        and len(model.support_) == count
        and model._dual_coef_.shape[0] == classes - 1
        and len(model._intercept_) == pairs
        and len(model._probA) == len(model._probB)
        and len(model._probA) in (0, pairs)
    )


def _sparse_in_bounds(matrix: Any) -> bool:
    if matrix.format == "coo":  # its indices are checked when it is made
        return True
    if matrix.format not in ("csr", "csc"):
        return False
    try:
        matrix.check_format(full_check=True)
    except ValueError:
        return False
    return True


def _all_below(indices: NDArray[np.intp], end: int | NDArray[np.intp]) -> bool:
    return bool(np.all((indices >= 0) & (indices < end)))
