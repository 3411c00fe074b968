"""Rows as points in a space where distance means dissimilarity, categories included."""

import numpy as np

from ..arrays import Floats, Ints
from ..problem.query import Query
from .standard import Standardiser

_FAR = 5.0  # standard scores are cut off here, so that outliers do not decide who is near


class Embedding:
    """A coordinate for each feature, and then the immutable columns.

    A category's levels are placed on a line, close together where they go with the same values of
    the other columns: the association-based distance of Le and Ho (2005), scaled to one dimension.
    """

    def __init__(self, query: Query) -> None:
        problem = query.problem
        space = query.problem.space
        fixed = set(range(len(problem.schema.inputs))) - set(problem.formulas.moving)
        self._fixed = Standardiser(problem, fixed)
        profiles = [problem.spec.profiles[j] for j in space.column]
        self._centre = np.array([profile.centre for profile in profiles])
        self.scale = np.array([profile.scale for profile in profiles])
        self.levels: dict[int, Floats] = {}
        for i in np.flatnonzero(~space.numeric).tolist():
            level = query.start[~query.blank[:, i], i].astype(int)
            line = np.arange(len(space.features[i].levels), dtype=float)
            if space.nominal[i]:
                others = Standardiser(
                    problem, set(range(query.origin.shape[1])) - set(space.columns[i])
                )
                line = _by_association(level, len(line), others, query.origin[~query.blank[:, i]])
            self.levels[i] = (
                (line - line[level].mean()) / (line[level].std() or 1) if len(level) else line
            )

    def __call__(self, query: Query) -> Floats:
        own = np.clip((query.start - self._centre) / self.scale, -_FAR, _FAR)
        for i, line in self.levels.items():
            own[:, i] = line[query.start[:, i].astype(int)]
        numbers, blanks, levels = self._fixed(query.origin)
        return np.hstack([np.where(query.blank, 0, own), numbers.clip(-_FAR, _FAR), blanks, levels])


def _by_association(level: Ints, count: int, others: Standardiser, matrix: Floats) -> Floats:
    numbers, _, flags = others(matrix)
    quarters = [numbers <= cut for cut in np.quantile(numbers, [0.25, 0.5, 0.75], axis=0)]
    traits = np.hstack([*quarters, flags])
    if not traits.size:
        return np.arange(count, dtype=float)
    seen = np.zeros((count, traits.shape[1]))
    np.add.at(seen, level, traits)
    shares = (seen + 0.5) / (np.bincount(level, minlength=count)[:, None] + 1)
    odds = np.log(shares / (1 - shares))
    own = (shares * odds).sum(axis=1)
    # The symmetric Kullback-Leibler divergence between each two levels.
    divergence = own[:, None] + own - shares @ odds.T - odds @ shares.T
    centred = divergence - divergence.mean(0) - divergence.mean(1)[:, None] + divergence.mean()
    return np.linalg.eigh(-centred)[1][:, -1]
