"""A nearest-centroid classifier is linear: the squares of the row cancel between classes."""

from typing import Any

import numpy as np

from ..arrays import Floats


def by_distance(model: Any) -> bool:
    """With equal priors, `predict` goes by plain distance, and may disagree with its scores."""
    if type(model).__name__ != "NearestCentroid" or model.metric != "euclidean":
        return False
    return bool(np.allclose(model.class_prior_, 1 / len(model.classes_)))


def planes(model: Any, plain: bool) -> tuple[Floats, Floats]:
    """Return weights and biases of each class's score, or of the second's lead over the first."""
    spread = model.within_class_std_dev_
    inverse = 1.0 if plain else np.where(spread != 0, spread, 1.0) ** -2.0
    weights = 2 * (model.centroids_ * inverse).T
    biases = -np.sum(model.centroids_**2 * inverse, axis=1)
    biases += 0 if plain else 2 * np.log(model.class_prior_)
    return (np.diff(weights), np.diff(biases)) if len(biases) == 2 else (weights, biases)
