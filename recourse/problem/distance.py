"""How far a score is from its target, on a scale where a search can see progress."""

import math

import numpy as np

from ..arrays import Bools, Floats
from ..models.copies.copy import Copy
from ..models.copies.inputs import last_true
from .target import Bounds, TargetReading

_FAR = 1e30  # a margin that no model reaches
_LEAST_CHANCE = 1e-4


class Distance:
    """The distance to the target, margin included, in typical spreads. 0 or less is on target.

    It is taken on log-odds, or on a copy's one margin, where progress shows even when the
    probability is flat. A copy's cut-off is loosened by its rounding error, so that a score exactly
    on it counts. A `noisy` score (float32 sums) differs from batch to batch, so it must instead
    clear the cut-off by that error, or hit it exactly.

    Args:
        copy: The copy whose margins are measured, or None for the model's own measure.
        typical: Those margins or measures for the probes, whose spread is the unit.
        size, rounding: Those of the `Gate`.

    Attributes:
        bounds: The target's, on the scale where the distance is taken.
    """

    def __init__(
        self,
        reading: TargetReading,
        copy: Copy | None,
        typical: Floats,
        *,
        size: float,
        rounding: float,
        noisy: bool,
    ) -> None:
        self._reading = reading
        self._copy = copy
        self._on_margin = copy is not None and typical.ndim == 2 and typical.shape[1] == 1
        exact = reading.bounds.narrowed(reading.target.margin)
        allowance = rounding if noisy or reading.strict else -rounding
        self.bounds = self.carried(exact.narrowed(allowance) if noisy or copy else exact)
        self._exact = self.carried(exact) if noisy and not reading.strict else None
        seen = self._position(typical)
        spread = float(np.std(seen[np.isfinite(seen)])) if np.isfinite(seen).any() else 0.0
        self.spread = spread if spread > 1e-9 * size else 1.0

    def of(self, scores: Floats, side: int) -> Floats:
        """Take a copy's margins, or the real model's measure."""
        position = self._position(scores)
        gap = self.bounds.gap(position, side)
        if self._exact is not None:
            gap = np.where(abs(self._exact.gap(position, side)) <= 1e-13, 0.0, gap)
        return gap / self.spread

    def _position(self, scores: Floats) -> Floats:
        if self._on_margin:
            return scores[:, 0]
        if self._copy is None:
            return self._stretched(scores)
        return self._stretched(self._measure(scores))

    def _measure(self, margins: Floats) -> Floats:
        assert self._copy is not None
        with np.errstate(all="ignore"):
            return self._reading.measure(self._copy.link(margins))

    def _stretched(self, measure: Floats) -> Floats:
        if not self._reading.probability:
            return measure
        # Near its ends the curve goes on straight, since a forest's 0 and 1 must stay finite.
        inner = np.clip(measure, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
        beyond = np.clip((measure - inner) / _LEAST_CHANCE, -2.0, 2.0)
        return np.where(np.isinf(measure), measure, np.log(inner / (1 - inner)) + beyond)

    def carried(self, bounds: Bounds) -> Bounds:
        """Restate bounds on the measure as bounds on `_position`."""
        if not self._on_margin:
            return Bounds(*self._stretched(np.array([bounds.low, bounds.high])).tolist())
        left, right = self._measure(np.array([[-_FAR], [_FAR]]))
        sign = 1.0 if right >= left else -1.0
        low, high = sorted([sign * bounds.low, sign * bounds.high])

        def before_ends(margins: Floats) -> Bools:
            rising = sign * self._measure(np.clip(margins, -_FAR, _FAR)[:, None])
            return np.array([rising[0] < low, rising[1] <= high])

        last_below, last_within = np.clip(last_true(before_ends, 2), -_FAR, _FAR).tolist()
        return Bounds(math.nextafter(last_below, math.inf), last_within)
