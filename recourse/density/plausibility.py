"""How much rows look like the training rows that the model approves."""

import numpy as np
from sklearn.neighbors import LocalOutlierFactor

from ..arrays import Floats
from ..errors import ProblemError
from ..problem.problem import Problem
from .autoencoder import Autoencoder
from .standard import Standardiser
from .training import training_rows

_MOST_ROWS = 5_000
_NEAREST = 5
_LOF_NEIGHBOURS = 20
_FARTHEST = 6.0  # scales; outliers in the data would swamp what the autoencoders learn


class Plausibility:
    """Four measures, each the lower the better. Distance is L1, as in `Standardiser.points`."""

    def __init__(self, problem: Problem, device: str = "cpu") -> None:
        self._standardise = Standardiser(problem)
        query = training_rows(problem, _MOST_ROWS)
        points = self._standardise.points(query.origin)
        met = query.own_verdict().met
        approved = np.unique(points[met], axis=0)  # equal rows would have an infinite density
        if len(approved) <= _NEAREST or met.all():
            raise ProblemError("The data has too few approved or denied rows.")
        count = min(_LOF_NEIGHBOURS, len(approved) - 1)
        self._outliers = LocalOutlierFactor(count, metric="manhattan", novelty=True).fit(approved)
        points = points.clip(-_FARTHEST, _FARTHEST)
        narrow = max(points.shape[1] // 3, 1)
        self._coders = [
            Autoencoder.fit(own, 0, narrow, device) for own in (points[met], points[~met], points)
        ]

    def __call__(self, matrix: Floats) -> dict[str, Floats]:
        """IM1 and IM2 are those of Van Looveren and Klaise (2021)."""
        points = self._standardise.points(matrix)
        approved, denied, anyone = (coder.reconstruct(points) for coder in self._coders)
        return {
            "neighbour_distance": self._outliers.kneighbors(points, _NEAREST)[0].mean(axis=1),
            "lof": -self._outliers.score_samples(points),
            "im1": _squared(points - approved) / (_squared(points - denied) + 1e-8),
            "im2": _squared(approved - anyone) / (np.abs(points).sum(axis=1) + 1e-8),
        }


def _squared(differences: Floats) -> Floats:
    return np.square(differences).sum(axis=1)
