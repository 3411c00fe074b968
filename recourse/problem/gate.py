"""A gate: one score with bounds, asked of the user's model or of its exact copy."""

from copy import copy as shallow_copy

import numpy as np
import pandas as pd

from ..arrays import Bools, Edits, Floats, Ints
from ..errors import ModelError, ServiceError
from ..models.copies.copy import Copy
from ..models.model import Model
from .consistency import check_consistent
from .distance import Distance
from .schema import Schema
from .scoring import ModelCaller, Verdict
from .target import Target, TargetReading


class Gate:
    """A model, the target that its score must meet, and how far rows are from meeting it.

    A new gate tries the model on `probes`, and has no copy. `with_copy` gives it one.

    Args:
        probes: Synthetic rows, some of which the model should take.

    Attributes:
        reading: Which of the model's outputs counts, and between which bounds it must lie.
        caller: Calls the model, and finds the rows on which it fails.
        copy, no_copy: The model's exact copy, or else the reason why there is none.
        distance: Turns the copy's margins into a gap or, with no copy, the model's measure.
        typical: One probe that the model scores, if there is any.
        size: The usual size of a score, plus 1.
    """

    def __init__(self, model: Model, target: Target, schema: Schema, probes: Floats) -> None:
        self.model = model
        self.schema = schema
        self.reading = TargetReading(target, model)
        self.caller = ModelCaller(model, self.reading, schema)
        self.tally = self.caller.tally
        self.probes = probes
        self.on_probes = self.verdict(probes)

        scored = np.flatnonzero(np.isfinite(self.on_probes.score))
        self.typical = probes[scored[:1]] if len(scored) else None
        bounds = self.reading.bounds
        sizes = np.abs([*self.on_probes.score[scored], bounds.low, bounds.high])
        self.size = float(np.median(sizes[np.isfinite(sizes)])) + 1.0
        self._check_consistent()

        self.copy: Copy | None = None
        self.no_copy: str | None = "no copy was asked for"
        self._model_distance = self._distance(self.on_probes.measure, noisy=self.is_float32)
        self.distance = self._model_distance

    def _check_consistent(self) -> None:
        # A probe that widens a dtype would change how the model reads the others.
        fits = ~self.schema.misfits(self.probes).any(axis=1)
        fitting = self.probes[fits & np.isfinite(self.on_probes.measure)]
        if len(fitting):
            controls = self.caller.vouch_for_synthetic(fitting)
            noise = check_consistent(self.caller.measure, controls, self.model)
            # With such noise it works in float32, whatever it returns.
            self.caller.is_float32 |= noise > 1e-10 * self.size

    def _distance(self, typical: Floats, *, noisy: bool) -> Distance:
        return Distance(
            self.reading, self.copy, typical, size=self.size, rounding=self.rounding, noisy=noisy
        )

    def with_copy(self, copy: Copy | str) -> Gate:
        """Return the gate with a tested copy of its model, or with the reason why there is none."""
        gate = shallow_copy(self)
        if isinstance(copy, str):
            gate.copy = None
            gate.no_copy = copy
            gate.distance = self._model_distance
        else:
            gate.copy = copy
            gate.no_copy = None
            noisy = self.is_float32 and not copy.stepped
            gate.distance = gate._distance(copy.margins(self.probes), noisy=noisy)
        return gate

    @property
    def is_float32(self) -> bool:
        """Whether the model has been seen to work in float32."""
        return self.caller.is_float32

    @property
    def rounding(self) -> float:
        """How far two ways of working out the same score may differ."""
        return (1e-6 if self.is_float32 else 1e-14) * self.size

    @property
    def tolerance(self) -> float:
        """How far the same model's scores may differ between machines."""
        return 10 * self.rounding + 1e-9 * self.size

    def verdict(
        self, matrix: Floats, source: pd.DataFrame | None = None, row: Ints | None = None
    ) -> Verdict:
        """Ask the user's model. Cells that `matrix` cannot hold come from `source`, at `row`."""
        return self.caller.on_matrix(matrix, source, row)

    def gap_on_model(
        self, matrix: Floats, source: pd.DataFrame | None, row: Ints, side: int
    ) -> Floats:
        """Return the distance to the target by the user's model. See `Bounds.gap` for `side`."""
        verdict = self.caller.for_search(matrix, source, row)
        gap = self._model_distance.of(verdict.measure, side)
        if self.reading.by_prediction:  # the model's own predict has the last word
            # It may ask for more than the cut-off, and then a better score must still show.
            short = np.where(gap > 0, np.maximum(gap, 1e-9), 1e-3 * np.exp(np.minimum(gap, 0)))
            gap = np.where(verdict.cleared, np.minimum(gap, 0), short)
        return gap

    def margins(self, matrix: Floats, edits: Edits | None = None) -> Floats:
        """Score on the copy each row of `matrix`, or each row that `edits` make of them."""
        assert self.copy is not None
        margins = self.copy.margins(matrix, edits)
        self.tally.copy_rows += len(margins)
        return margins

    def copy_disagrees(
        self, matrix: Floats, verdict: Verdict, margins: Floats | None = None
    ) -> Bools:
        """Mark the rows that the model scored and the copy scores or decides otherwise.

        Pass the copy's `margins` for these rows if they are known already.
        """
        assert self.copy is not None
        with np.errstate(all="ignore"):
            outputs = self.copy(matrix) if margins is None else self.copy.link(margins)
            return self.contradicts(outputs, verdict)

    def contradicts(self, outputs: Floats, verdict: Verdict) -> Bools:
        """Mark the rows where a copy's `outputs` give another score or decision than `verdict`."""
        if outputs.shape[1] <= self.reading.column:
            return np.ones(len(outputs), bool)
        measure = self.reading.measure(outputs)
        tolerance = (2e-5 if self.is_float32 else 1e-9) * (self.size + np.abs(verdict.measure))
        gap = self.reading.bounds.gap(measure)
        same_side = ((gap <= 0) == verdict.met) | (np.abs(gap) <= tolerance)
        close = np.abs(measure - verdict.measure) <= tolerance
        return np.isfinite(verdict.score) & ~(close & same_side)

    def agrees(self, scores: Floats) -> bool:
        """Say whether these are the scores that the model gave the probes."""
        own = self.on_probes.score
        return np.allclose(own, scores, rtol=0, atol=self.tolerance, equal_nan=True)

    def unchanged(self) -> bool:
        """Say whether the model still gives the probes the scores that it first gave them."""
        try:
            return self.agrees(self.verdict(self.probes).score)
        except ServiceError:
            raise
        except ModelError:
            return False
