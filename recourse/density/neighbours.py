"""How far a row is from the training rows."""

import numpy as np
from scipy.spatial.distance import cdist

from ..arrays import Floats
from ..problem.problem import Problem
from .standard import Standardiser


class Neighbours:
    """Distance is in scales for a number, and 1 for each level that differs."""

    def __init__(self, problem: Problem, most_rows: int = 1_000) -> None:
        self._standardise = Standardiser(problem)
        self._rows = self._standardise.points(problem.schema.encode(problem.sample(most_rows))[0])

    def distance(self, matrix: Floats) -> Floats:
        """Return each row's distance to the nearest training row."""
        return np.asarray(
            cdist(self._standardise.points(matrix), self._rows, "cityblock").min(axis=1)
        )
