"""Scores against the target, from the user's model or from its exact copy."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Batch, Bools, Edits, Floats, Ints
from ..errors import ModelError
from ..models.copies.copy import Copy
from ..models.copies.inputs import last_true
from ..models.model import Model, Outputs, quoted
from .consistency import check_consistent
from .schema import Schema
from .target import Band, Goal

_FAR = 1e30  # a margin that no model reaches
_CONTROL_ROWS = 32
_OUTAGES = (ConnectionError, TimeoutError, MemoryError)  # never the fault of a row


@dataclass
class Verdict(Batch):
    """The user's model's word on rows. The score is NaN where it fails or gives no number."""

    score: Floats
    measure: Floats
    met: Bools
    cleared: Bools  # met, with the margin to spare

    @property
    def denied(self) -> Bools:
        return ~self.met & np.isfinite(self.score)


@dataclass
class Tally:
    """The work done on a problem so far."""

    model_calls: int = 0
    model_rows: int = 0
    copy_rows: int = 0
    discarded: int = 0  # proposals that the final check threw out


class Judge:
    """Asks the user's own model. `probes` are synthetic rows, some of which it should take.

    A row gets no score only if the model fails on it twice, and then still scores rows that it
    scored before. Any other failure is the model's, and raises `ModelError`.
    """

    def __init__(self, model: Model, goal: Goal, schema: Schema, probes: Floats) -> None:
        self.model = model
        self.goal = goal
        self.schema = schema
        self.single = any(c.single for c in schema.inputs)
        self.tally = Tally()
        self._controls: pd.DataFrame | None = None  # rows that the model is known to score
        self._needs_two_rows = False
        self.probes = probes
        self.on_probes = self(probes)
        scored = np.flatnonzero(np.isfinite(self.on_probes.score))
        self.typical = probes[scored[:1]] if len(scored) else None
        sizes = np.abs([*self.on_probes.score[scored], goal.band.low, goal.band.high])
        self.size = float(np.median(sizes[np.isfinite(sizes)])) + 1.0
        # A probe that widens a dtype would change how the model reads the others.
        fitting = probes[np.isfinite(self.on_probes.measure) & ~schema.misfits(probes).any(axis=1)]
        if len(fitting):
            controls = schema.decode(fitting[:_CONTROL_ROWS], None, None)
            self._keep_controls(controls)
            noise = check_consistent(self.measure, controls, model)
            self.single |= noise > 1e-10 * self.size  # it works in float32, whatever it returns
        self._gap = Gap(self, self.on_probes.measure, None, noisy=self.single)

    def vouch_for(self, rows: pd.DataFrame) -> None:
        """Take training rows to tell a dead model by, if it scores none of the probes."""
        if self._controls is None:
            rows = rows.reset_index(drop=True)
            scored = rows[np.isfinite(self.on_frame(rows).measure)]
            if len(scored):
                self._keep_controls(scored.head(_CONTROL_ROWS).reset_index(drop=True))

    def _keep_controls(self, rows: pd.DataFrame) -> None:
        # A function that squeezes its arrays fails on a lone row, and a service may limit batches.
        self._needs_two_rows = not self._takes(rows.head(1))
        self._controls = rows if self._takes(rows) else rows.head(1)

    def _takes(self, rows: pd.DataFrame) -> bool:
        try:
            self.ask(rows)
        except Exception:
            return False
        return True

    @property
    def rounding(self) -> float:
        """How far two ways of working out the same score may differ."""
        return (1e-6 if self.single else 1e-14) * self.size

    @property
    def tolerance(self) -> float:
        """How far the same model's scores may differ between machines."""
        return 10 * self.rounding + 1e-9 * self.size

    def __call__(
        self,
        matrix: Floats,
        source: pd.DataFrame | None = None,
        row: Ints | None = None,
        *,
        frugal: bool = False,
    ) -> Verdict:
        """Score rows in one call. If that fails, find the rows at fault and score the rest.

        `frugal` is for a search, whose calls may be counted: see `_confirm_unscored`.
        """
        row = np.zeros(len(matrix), int) if row is None else row
        odd = self.schema.widening(matrix, source, row)
        if odd.any() and not odd.all():  # the wider dtype must not affect other rows
            verdict = _unscored(len(matrix))
            for part in (odd, ~odd):
                verdict[part] = self(matrix[part], source, row[part], frugal=frugal)
            return verdict
        return self.on_frame(self.schema.decode(matrix, source, row), frugal=frugal)

    def on_frame(self, frame: pd.DataFrame, *, frugal: bool = False) -> Verdict:
        """Score a table of the model's columns, as `__call__` does a matrix."""
        verdict = self._attempt(frame, frugal)
        if verdict is None:
            self._check_alive(frugal=True)  # before a dead model is tried on every row
            verdict = self._halves(frame, frugal)
        if np.isnan(verdict.measure).any():
            self._check_alive(frugal)
        return verdict

    def measure(self, frame: pd.DataFrame) -> Floats:
        """Return the goal's measure of each row, from one call that may raise anything."""
        return np.asarray(self.ask(frame).measure)

    def agrees(self, scores: Floats) -> bool:
        """Say whether these are the scores that the model gave the probes."""
        return np.allclose(self.on_probes.score, scores, 0, self.tolerance, equal_nan=True)

    def unchanged(self) -> bool:
        try:
            return self.agrees(self(self.probes).score)
        except ModelError:
            return False

    def gap(self, matrix: Floats, source: pd.DataFrame, row: Ints, side: int) -> Floats:
        verdict = self._straight(matrix)
        if verdict is None:
            verdict = self(matrix, source, row, frugal=True)
        gap = self._gap.of(verdict.measure, side)
        if self.goal.by_prediction:  # the model's own predict has the last word
            # It may ask for more than the cut-off, and then a better score must still show.
            short = np.where(gap > 0, np.maximum(gap, 1e-9), 1e-3 * np.exp(np.minimum(gap, 0)))
            gap = np.where(verdict.cleared, np.minimum(gap, 0), short)
        return gap

    def _straight(self, matrix: Floats) -> Verdict | None:
        """Give a torch module the matrix itself. If it fails, the usual way finds the bad rows."""
        inputs = self.schema.inputs
        model = self.model
        if model.library != "torch" or model.decides or not len(matrix):
            return None
        if any(column.kind != "number" for column in inputs):
            return None
        try:
            verdict = self._read(model.tensor_outputs(matrix[:, : len(inputs)]), None)
        except Exception:
            return None
        if np.isnan(verdict.measure).any():
            frame = self.schema.decode(matrix, None, None)
            self._confirm_unscored(frame, verdict, frugal=True)
            self._check_alive(frugal=True)
        return verdict

    def ask(self, frame: pd.DataFrame) -> Verdict:
        """Score rows in one call, and let any error through."""
        if len(frame) == 1 and self._needs_two_rows:
            return self.ask(pd.concat([frame, frame], ignore_index=True))[:1]
        return self._read(self.model.outputs(frame), frame) if len(frame) else _unscored(0)

    def _read(self, outputs: Outputs, frame: pd.DataFrame | None) -> Verdict:
        goal = self.goal
        self.tally.model_calls += 1
        self.tally.model_rows += len(outputs)
        if self.model.classes is None and outputs.shape[1] > 1:
            raise ModelError(
                f"The model returns {outputs.shape[1]} numbers a row. If they are class "
                "probabilities, name the column in the target: Target(1, at_least=...). "
                "If they are several outputs, pass a function that returns the one that decides."
            )
        self.single |= outputs.dtype == np.float32
        outputs = np.where(np.isfinite(outputs), outputs, np.nan)
        measure = goal.measure(outputs)
        met = goal.band.gap(measure) <= 0
        if goal.by_prediction and self.model.decides:
            met = self.model.predictions(frame) == goal.target.label
        elif goal.by_prediction:
            met = (outputs.argmax(axis=1) == goal.column) & (outputs.shape[1] > 1 or met)
        met &= ~np.isnan(measure)
        cleared = met.copy()
        if goal.target.margin:
            cleared &= goal.band.narrowed(goal.target.margin).gap(measure) <= 0
        return Verdict(score=goal.score(outputs), measure=measure, met=met, cleared=cleared)

    def _attempt(self, frame: pd.DataFrame, frugal: bool) -> Verdict | None:
        """Return None if the model raises an error that a row may have caused."""
        try:
            verdict = self.ask(frame)
        except ModelError:
            raise
        except _OUTAGES as error:
            if len(frame) == 1:  # a smaller batch may still get through
                raise _stopped(f"It raised {type(error).__name__}.") from None
            return None
        except Exception:
            return None
        self._confirm_unscored(frame, verdict, frugal)
        return verdict

    def _halves(self, frame: pd.DataFrame, frugal: bool) -> Verdict:
        """Score the rows of a table on which the model has just raised an error."""
        if len(frame) == 1:
            second_try = self._attempt(frame, frugal)
            return _unscored(1) if second_try is None else second_try
        parts = []
        for half in (frame.iloc[: len(frame) // 2], frame.iloc[len(frame) // 2 :]):
            half = half.reset_index(drop=True)
            verdict = self._attempt(half, frugal)
            parts.append(self._halves(half, frugal) if verdict is None else verdict)
        return Verdict.join(parts)

    def _confirm_unscored(self, frame: pd.DataFrame, verdict: Verdict, frugal: bool) -> None:
        """Ask again about the rows that got NaN or, if `frugal`, about the last of them."""
        unscored = np.isnan(verdict.measure).nonzero()[0]
        if not len(unscored):
            return
        again = frame.iloc[unscored[-1:] if frugal else unscored].reset_index(drop=True)
        try:
            second = self.measure(again)
        except Exception:  # no score either
            return
        if np.isfinite(second).any():
            raise _stopped("It gave NaN for a row, and scored it differently when asked again.")

    def _check_alive(self, frugal: bool) -> None:
        """Do not blame the rows for a model that has stopped working."""
        if self._controls is None:
            return
        try:
            scores = self.measure(self._controls.head(1) if frugal else self._controls)
        except Exception as error:
            if self.typical is None:  # the controls are people's rows, which the text may quote
                raise _stopped(f"It raised {type(error).__name__}.") from None
            raise _stopped(f"It raised {quoted(error)}") from error
        if np.isnan(scores).any():
            raise _stopped("It now gives NaN for rows that it scored before.")


def _stopped(sign: str) -> ModelError:
    return ModelError(f"The model has stopped working. {sign}")


def _unscored(count: int) -> Verdict:
    nothing = np.full(count, np.nan)
    return Verdict(nothing, nothing.copy(), np.zeros(count, bool), np.zeros(count, bool))


class Gap:
    """The distance to the target, margin included, in typical spreads. 0 or less is on target.

    It is taken on log-odds, or on a copy's one margin, where progress shows even when the
    probability is flat. A copy's cut-off is loosened by its rounding error, so that a score exactly
    on it counts. A `noisy` score (float32 sums) differs from batch to batch, so it must instead
    clear the cut-off by that error, or hit it exactly.
    """

    def __init__(self, judge: Judge, typical: Floats, copy: Copy | None, noisy: bool) -> None:
        self._goal = judge.goal
        self._copy = copy
        self._on_margin = copy is not None and typical.ndim == 2 and typical.shape[1] == 1
        exact = judge.goal.band.narrowed(judge.goal.target.margin)
        allowance = judge.rounding * (1 if noisy or judge.goal.strict else -1)
        self.band = self.carried(exact.narrowed(allowance) if noisy or copy else exact)
        self._exact = self.carried(exact) if noisy and not judge.goal.strict else None
        seen = self._position(typical)
        self.spread = float(np.std(seen[np.isfinite(seen)])) if np.isfinite(seen).any() else 0.0
        self.spread = self.spread if self.spread > 1e-9 * judge.size else 1.0

    def __call__(self, matrix: Floats, edits: Edits | None, side: int) -> Floats:
        assert self._copy is not None
        return self.of(self._copy.margins(matrix, edits), side)

    def of(self, scores: Floats, side: int) -> Floats:
        """Take a copy's margins, or the real model's measure."""
        position = self._position(scores)
        gap = self.band.gap(position, side)
        if self._exact is not None:
            gap = np.where(abs(self._exact.gap(position, side)) <= 1e-13, 0.0, gap)
        return np.asarray(gap / self.spread)

    def _position(self, scores: Floats) -> Floats:
        if self._on_margin:
            return scores[:, 0]
        if self._copy is None:
            return self._stretched(scores)
        return self._stretched(self._measure(scores))

    def _measure(self, margins: Floats) -> Floats:
        assert self._copy is not None
        with np.errstate(all="ignore"):
            return np.asarray(self._goal.measure(self._copy.link(margins)))

    def _stretched(self, measure: Floats) -> Floats:
        if not self._goal.probability:
            return measure
        near = np.clip(measure, -5e-5, 1 + 5e-5)  # a forest's 0 and 1 must stay finite
        return np.where(np.isinf(measure), measure, np.log((near + 1e-4) / (1 + 1e-4 - near)))

    def carried(self, band: Band) -> Band:
        """Restate a band of the measure as one of `_position`."""
        if not self._on_margin:
            return Band(*self._stretched(np.array([band.low, band.high])).tolist())
        left, right = self._measure(np.array([[-_FAR], [_FAR]]))
        sign = 1.0 if right >= left else -1.0
        low, high = sorted([sign * band.low, sign * band.high])

        def before_ends(margins: Floats) -> Bools:
            rising = sign * self._measure(np.clip(margins, -_FAR, _FAR)[:, None])
            return np.array([rising[0] < low, rising[1] <= high])

        last_below, last_within = np.clip(last_true(before_ends, 2), -_FAR, _FAR).tolist()
        return Band(math.nextafter(last_below, math.inf), last_within)
