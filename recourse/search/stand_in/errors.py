"""A stand-in's errors, as a Gaussian process over one applicant's rows.

Rows that are alike have errors that are alike. So each answer of the black box corrects the
stand-in around that row, and leaves less doubt there.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit

from ...arrays import Floats, Ints, NamedArrays
from ...density.standard import Standardiser
from ...problem.problem import Problem

_SIZE = "error size"
_RATES = "error rates"
_EXACT = 1e-9  # an error of this size is rounding
_ONE_DEVIATION = 0.68  # the share of a normal curve that lies within it
_FARTHEST = 5.0
_LOG_RATES = (-7.0, 4.0)
_LOG_SIZE = (-1.0, 2.0)  # around that of the errors themselves
# These keep the covariance of near twins positive definite.
_JITTER = 1e-10
_JITTER_OF_DRAWS = 1e-6
_PRIOR_WEIGHT = 3  # of the measured size, in answers


@dataclass(frozen=True)
class Errors:
    """Two rows' errors have the correlation exp(-d), where d is the L1 distance of their `places`.

    Attributes:
        size: The standard deviation of an error.
        rates: For each coordinate of a standardised row, how fast the correlation falls.
    """

    standardise: Standardiser
    size: float
    rates: Floats

    @classmethod
    def of(cls, problem: Problem, arrays: NamedArrays) -> Errors:
        """Take what `measure` returned. Without that, the stand-in counts as exact."""
        standardise = _standardiser(problem)
        size = float(arrays[_SIZE][0]) if _SIZE in arrays else _EXACT
        return cls(standardise, size, arrays.get(_RATES, np.ones(standardise.width)))

    def places(self, matrix: Floats) -> Floats:
        return self.standardise.points(matrix) * self.rates


def _standardiser(problem: Problem) -> Standardiser:
    """An applicant's rows differ only in the columns that can move."""
    return Standardiser(problem, only={j for own in problem.formulas.touched for j in own})


def size_alone(errors: Floats) -> NamedArrays:
    """Measure the size of some errors, such that a few far out do not set it for everyone."""
    size = np.quantile(np.abs(errors), _ONE_DEVIATION) if errors.size else 0.0
    return {_SIZE: np.array([max(size, _EXACT)])}


def measure(problem: Problem, rows: Floats, errors: Floats) -> NamedArrays:
    """Find the size and the rates under which some pairs of errors are likeliest.

    Args:
        rows: Of the shape (2, pairs, columns). A pair is two rows of one applicant.
        errors: Of the shape (2, pairs).
    """
    standardise = _standardiser(problem)
    apart = np.abs(standardise.points(rows[0]) - standardise.points(rows[1]))
    differs = apart.any(axis=1)
    apart = apart[differs]
    _, column = np.unique(standardise.columns, return_inverse=True)  # levels share a rate
    unit = float(size_alone(errors)[_SIZE][0])
    squares = np.minimum(abs(errors[0] - errors[1])[differs] / unit, _FARTHEST) ** 2

    def surprise(logs: Floats) -> tuple[float, Floats]:
        """The negative log-likelihood, and its gradient."""
        rates = np.exp(logs[1:])[column]
        correlation = np.exp(-apart @ rates)
        most = 2 * np.exp(2 * logs[0])
        variance = most * (1 - correlation) + 1e-3  # lest one pair of near twins decide
        slope = 1 / variance - squares / variance**2
        by_size = 2 * most * slope @ (1 - correlation)
        by_rate = np.bincount(column, most * (slope * correlation) @ apart * rates)
        return float(np.sum(np.log(variance) + squares / variance)), np.append(by_size, by_rate)

    bounds = [_LOG_SIZE] + [_LOG_RATES] * (column.max() + 1)
    logs = minimize(surprise, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return {_SIZE: unit * np.exp(logs[:1]), _RATES: np.exp(logs[1:])[column]}


class Posterior:
    """What one applicant's answers say of the errors at other rows.

    Args:
        size: The standard deviation of an error, before any answer.
        places: Those of the rows that the black box has scored.
        errors: Its leads for them, less the stand-in's.
    """

    def __init__(self, size: float, places: Floats, errors: Floats) -> None:
        self._places = places
        known = _correlation(places, places) + _JITTER * np.eye(len(places))
        self._whiten = np.linalg.inv(np.linalg.cholesky(known))
        self._white = self._whiten @ errors
        # An applicant may be unlike those of training, so their own errors have a say in the size.
        squares = _PRIOR_WEIGHT * size**2 + self._white @ self._white
        self.size = float(np.sqrt(squares / (_PRIOR_WEIGHT + len(errors))))

    def at(self, places: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation of the error at each place."""
        explained = self._whiten @ _correlation(self._places, places)
        variance = np.maximum(1 - np.sum(explained**2, axis=0), _JITTER)
        return self._white @ explained, self.size * np.sqrt(variance)

    def draws(self, places: Floats, noise: Floats) -> Floats:
        """Turn standard `noise`, of the shape (places, draws), into joint draws of the errors."""
        explained = self._whiten @ _correlation(self._places, places)
        covariance = _correlation(places, places) - explained.T @ explained
        root = np.linalg.cholesky(covariance + _JITTER_OF_DRAWS * np.eye(len(places)))
        return (self._white @ explained)[:, None] + self.size * root @ noise


def errors_at(posteriors: list[Posterior], places: Floats, *, owner: Ints) -> tuple[Floats, Floats]:
    """Do `Posterior.at` for several applicants. `owner` is sorted, and says whose each place is."""
    parts = np.split(places, owner.searchsorted(np.arange(1, len(posteriors))))
    mean, deviation = np.hstack(list(map(Posterior.at, posteriors, parts, strict=True)))
    return mean, deviation


def chance_of(lead: Floats, deviation: Floats, *, ceiling: float) -> Floats:
    """Return about how likely a success is. A logistic curve has heavier tails than a normal."""
    scale = 0.6 * deviation
    return expit(lead / scale) - expit((lead - ceiling) / scale)


def _correlation(first: Floats, second: Floats) -> Floats:
    return np.exp(-cdist(first, second, "cityblock"))
