"""The target, restated as conditions on a copy's margins."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logit, softmax

from ..arrays import Floats
from ..models.copies.copy import Copy
from ..problem.problem import Problem
from ..problem.target import TIE, Bounds

_HUGE = 1e25  # a bound this far out is no limit, or cannot be reached
_HARD = 2.0**10


class MarginTarget(NamedTuple):
    """Met when `weights @ margins >= floors` and, if `label` is not -1, when the log-odds of that
    class under a softmax lie between `low` and `high`."""

    weights: Floats
    floors: Floats
    label: int = -1
    low: float = -np.inf
    high: float = np.inf

    def with_floor(self, floor: float) -> MarginTarget:
        """Add a margin that must reach `floor`. It weighs so much that no best effort trades it."""
        weights = np.pad(self.weights, ((0, 1), (0, 1)))
        weights[-1, -1] = _HARD
        return self._replace(weights=weights, floors=np.append(self.floors, _HARD * floor))


class BoundedSum(NamedTuple):
    """Met when `weights @ margins` lies between `low` and `high`."""

    weights: Floats
    low: float
    high: float


def as_bounded_sum(criterion: MarginTarget) -> BoundedSum | None:
    """Restate a criterion as limits on one sum of the margins, or return None if it has several."""
    count = criterion.weights.shape[1]
    if criterion.label >= 0:
        if count != 2:
            return None
        lead = np.where(np.arange(2) == criterion.label, 1.0, -1.0)  # which is the log-odds
        return BoundedSum(lead, criterion.low, criterion.high)
    if not len(criterion.floors):
        return BoundedSum(np.zeros(count), -np.inf, np.inf)
    # The first weight that counts is made 1, so that loose and safe criteria share their sum.
    leading = np.argmax(criterion.weights[0] != 0)
    factors = criterion.weights[:, leading]
    weights = criterion.weights[0] / factors[0]
    if not np.array_equal(np.outer(factors, weights), criterion.weights):
        return None
    ends = criterion.floors / factors
    return BoundedSum(
        weights,
        low=ends[factors > 0].max(initial=-np.inf),
        high=ends[factors < 0].min(initial=np.inf),
    )


def criterion(problem: Problem, safe: bool = False) -> MarginTarget | None:
    """Return None if the copy's link allows no proof.

    For proofs the cut-off is loosened by the copy's rounding error. `safe` tightens it instead.
    """
    gate = problem.gate
    copy = gate.copy
    if copy is None or isinstance(copy.parts[0], Copy):
        return None
    reading = gate.reading
    margins = copy.margins(gate.probes)
    tight = safe or (reading.strict and not gate.is_float32)
    bounds = reading.bounds.narrowed(reading.target.margin + gate.rounding * (1 if tight else -1))
    unit = np.eye(margins.shape[1])
    if len(unit) == 1:
        ends = gate.distance.carried(
            bounds
        )  # in units of the margin's spread, so that tolerances fit it
        size = 2.0 ** round(math.log2(gate.distance.spread))
        return _within(unit[0], ends, size)
    margins = margins[np.isfinite(margins).all(axis=1)]
    outputs = copy.link(margins)
    own = unit[reading.column]
    others = np.delete(unit, reading.column, axis=0)
    ties = TIE * (np.arange(len(others)) < reading.column)
    if np.allclose(outputs, softmax(margins, axis=1), rtol=0, atol=1e-12):
        low, high = logit(np.clip([bounds.low, bounds.high], 0, 1)).tolist()
        if reading.by_prediction:
            return MarginTarget(own - others, min(low, _HUGE) + ties)
        return MarginTarget(
            weights=unit[:0],
            floors=np.empty(0),
            label=reading.column,
            low=min(low, _HUGE),
            high=max(high, -_HUGE),
        )
    if not np.array_equal(outputs, margins):
        return None
    if not reading.by_prediction:
        return _within(own, bounds, 1.0)
    if reading.probability:
        return MarginTarget((1 - bounds.low) * own - bounds.low * others, ties / 2)
    return MarginTarget((own - others) / 2, bounds.low + ties / 2)


def _within(weights: Floats, bounds: Bounds, size: float) -> MarginTarget:
    floors = np.minimum([bounds.low, -bounds.high], _HUGE)
    kept = floors > -_HUGE
    return MarginTarget(np.array([weights, -weights])[kept] / size, floors[kept] / size)
