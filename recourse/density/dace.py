"""The parts of DACE's cost (Kanamori et al., 2020), learned from the training rows."""

import warnings

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.covariance import ledoit_wolf

from ..arrays import Floats
from ..errors import ProblemError
from ..problem.problem import Problem
from ..problem.profile import COMMON
from .standard import Standardiser
from .training import training_rows

_MOST_ROWS = 5_000
_FARTHEST = 6.0


class DaceCost:
    """`root` measures a change against how the columns vary together. `centres` of approved rows,
    with their `reach` and `density`, give the local outlier factor with one neighbour.
    """

    def __init__(self, problem: Problem, count: int) -> None:
        self.standardise = Standardiser(problem)
        query = training_rows(problem, _MOST_ROWS)
        points = self.standardise.points(query.origin).clip(-_FARTHEST, _FARTHEST)
        self.moving = np.flatnonzero(np.isin(self.standardise.columns, problem.formulas.moving))
        # Dummies and constant columns leave the covariance singular; the ridge bounds its inverse.
        covariance = ledoit_wolf(points)[0] + 0.02 * np.eye(points.shape[1])
        sizes, axes = np.linalg.eigh(np.linalg.inv(covariance)[np.ix_(self.moving, self.moving)])
        self.root = axes * np.sqrt(sizes) @ axes.T
        self.centres = _centres(points[query.own_verdict().met], count)
        apart = cdist(self.centres, self.centres, "cityblock")
        np.fill_diagonal(apart, np.inf)
        self.reach = apart.min(axis=1) if len(apart) > 1 else np.ones(1)
        self.density = 1 / self.reach  # the nearest centre's own reach is never more

    def __call__(self, origin: Floats, final: Floats) -> tuple[Floats, Floats]:
        """Return the Mahalanobis size of each change, and the outlier factor of each final row."""
        old = self.standardise.points(origin)
        new = self.standardise.points(final)
        nearest = cdist(new, self.centres, "sqeuclidean").argmin(axis=1)
        distance = np.maximum(abs(new - self.centres[nearest]).sum(axis=1), self.reach[nearest])
        size = abs((new - old)[:, self.moving] @ self.root).sum(axis=1)
        return size, distance * self.density[nearest]


def _centres(approved: Floats, count: int) -> Floats:
    """Each is the mean of several people, so that no plan leads to one person's row."""
    if len(approved) < COMMON:
        raise ProblemError(f"DACE needs {COMMON} approved rows in the data. Use MIP.")
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct rows than clusters
        fitted = KMeans(min(count, len(approved) // COMMON), n_init=1, random_state=0).fit(approved)
    large = np.flatnonzero(np.bincount(fitted.labels_) >= COMMON)
    return np.unique(fitted.cluster_centers_[large], axis=0)
