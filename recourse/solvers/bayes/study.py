"""What has been scored for a batch of applicants, and what to score next."""

from typing import Any

import numpy as np
from scipy.special import ndtr
from sklearn import config_context
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct

from ...arrays import Bools, Floats
from ...density.tabular import Tabular
from ...envs.transition import State, arrived
from ...problem.query import Query
from .candidates import feasible, mutants

_CANDIDATES = 120
_PARENTS = 6
_FAR = 8.0  # scales
# Mostly a plane, in spreads of the score. A few dozen points are too few to tune it on.
_KERNEL = ConstantKernel(0.1, "fixed") * DotProduct(0.0, "fixed")
_KERNEL += ConstantKernel(0.15, "fixed") * RBF(3.0, "fixed")


class Study:
    """Arrays have a line for each applicant, and an entry for each trial, their own row first."""

    def __init__(self, query: Query, tabular: Tabular) -> None:
        self.query = query
        self._tabular = tabular
        self.values = query.start[:, None]
        self.gap = query.own_gap[:, None]
        self.cost = np.zeros(self.gap.shape)
        self._feasible = np.zeros(self.gap.shape, bool)
        self._wins = [arrived(query, np.arange(len(query)), query.start)[:0]]

    def score(self, trials: Floats) -> None:
        """A trial that changes nothing, or was made before, costs nothing."""
        count, size, width = trials.shape
        state = arrived(self.query, np.repeat(np.arange(count), size), trials.reshape(-1, width))
        self._wins.append(state[state.solved])
        self.values = np.concatenate([self.values, trials], axis=1)
        self.gap = np.hstack([self.gap, state.gap.reshape(count, size)])
        self.cost = np.hstack([self.cost, state.cost.reshape(count, size)])
        self._feasible = np.hstack([self._feasible, state.violation.reshape(count, size) == 0])

    @property
    def wins(self) -> State:
        wins = State.join(self._wins)
        return wins[np.argsort(wins.row, kind="stable")]

    def promising(self, count: int, rng: np.random.Generator) -> Floats:
        """Breed candidates from the best trials, and again from the best of those."""
        to_beat = np.where((self.gap <= 0) & self._feasible, self.cost, np.inf).min(axis=1)
        # Cheap for the way that they get towards the target.
        gained = np.minimum(self.gap[:, :1] - self.gap, self.gap[:, :1] + 1e-9)
        priority = np.where(
            np.isinf(to_beat)[:, None], -self.gap, np.maximum(gained, 0) ** 2 / (self.cost + 1e-9)
        )
        parents = _top(self.values, priority, _PARENTS)
        beliefs = [self._belief(i) for i in range(len(self.query))]
        for _ in range(2):
            bred = np.concatenate([parents, mutants(self.query, parents, _CANDIDATES, rng)], axis=1)
            candidates, allowed = feasible(self.query, bred)
            worth = np.empty(allowed.shape)
            for i, belief in enumerate(beliefs):
                worth[i] = self._worth(i, belief, candidates[i], to_beat=to_beat[i])
            worth[~allowed | self._repeats(candidates)] = 0
            parents = _top(candidates, worth, _PARENTS)
        useful = np.sort(worth)[:, ::-1][:, :count, None] > 0
        return np.where(useful, parents[:, :count], self.query.start[:, None])

    def _shifts(self, i: int, values: Floats) -> Floats:
        shifts = self._tabular.entries(values) - self._tabular.entries(self.query.start[i])
        return _FAR * np.arcsinh(shifts / _FAR)  # no model stays a plane so far out

    def _belief(self, i: int) -> Any:
        """Model the score itself, as Spooner et al. (2021) advise, and not what it is worth."""
        scored = np.isfinite(self.gap[i])
        process = GaussianProcessRegressor(_KERNEL, alpha=1e-3, optimizer=None, copy_X_train=False)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            return process.fit(
                self._shifts(i, self.values[i, scored]), self.gap[i, scored] - self.gap[i, 0]
            )

    def _worth(self, i: int, belief: Any, candidates: Floats, to_beat: float) -> Floats:
        """The expected improvement: in the gap until there is a plan, and then in the cost."""
        with config_context(assume_finite=True):
            mean, spread = belief.predict(self._shifts(i, candidates), return_std=True)
        mean = mean + self.gap[i, 0]
        spread = spread + 1e-9
        cost = self.query.cost(np.full(len(candidates), i), candidates)
        if np.isfinite(to_beat):
            return ndtr(-mean / spread) * np.maximum(to_beat - cost, 0)
        best = max(self.gap[i].min(), 0) or self.gap[i, 0]
        return (_excess(best - mean, spread) - _excess(-mean, spread) + 1e-12) / (1 + cost) ** 0.25

    def _repeats(self, candidates: Floats) -> Bools:
        """Mark the candidates that were tried, or that stand earlier in the list."""
        # Irrational weights give different lines different sums.
        weights = np.sqrt(np.arange(2, 2 + candidates.shape[2]) + np.pi)
        marks = np.concatenate([self.values, candidates], axis=1) @ weights
        order = np.argsort(marks, axis=1, kind="stable")
        same_as_last = np.diff(np.take_along_axis(marks, order, axis=1)) == 0
        repeated = np.zeros(marks.shape, bool)
        np.put_along_axis(repeated, order[:, 1:], same_as_last, axis=1)
        return repeated[:, self.values.shape[1] :]


def _excess(mean: Floats, spread: Floats) -> Floats:
    """The mean of a normal variable's positive part."""
    z = mean / spread
    return mean * ndtr(z) + spread * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _top(values: Floats, priority: Floats, count: int) -> Floats:
    order = np.argsort(-priority, axis=1, kind="stable")
    return np.take_along_axis(values, order[:, :count, None], axis=1)
