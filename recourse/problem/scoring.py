"""Calling the user's model, which may fail on some rows or stop working altogether."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Batch, Bools, Floats, Ints
from ..errors import ModelError, ServiceError
from ..models.model import Model, Outputs, quoted
from .schema import Schema
from .target import TargetReading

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


class ModelCaller:
    """Calls the user's own model, and reads its outputs against the target.

    A row gets no score only if the model fails on it twice, and then still scores the *controls*,
    which are rows that it scored before. Any other failure is the model's, and raises `ModelError`.
    """

    def __init__(self, model: Model, reading: TargetReading, schema: Schema) -> None:
        self._model = model
        self._reading = reading
        self._schema = schema
        self.is_float32 = any(column.single for column in schema.inputs)
        self.tally = Tally()
        self._controls: pd.DataFrame | None = None
        self._controls_are_people = False
        self._needs_two_rows = False

    def vouch_for_synthetic(self, scored: Floats) -> pd.DataFrame:
        """Take the first of some synthetic rows that the model scores as controls. Return them."""
        controls = self._schema.decode(scored[:_CONTROL_ROWS], None, None)
        self._keep_controls(controls)
        return controls

    def vouch_for(self, rows: pd.DataFrame) -> None:
        """Take training rows as controls, if no synthetic row would do."""
        if self._controls is None:
            rows = rows.reset_index(drop=True)
            scored = rows[np.isfinite(self.on_frame(rows).measure)]
            if len(scored):
                self._controls_are_people = True
                self._keep_controls(scored.head(_CONTROL_ROWS).reset_index(drop=True))

    def _keep_controls(self, rows: pd.DataFrame) -> None:
        # A function that squeezes its arrays fails on a lone row, and a service may limit batches.
        self._needs_two_rows = not self._takes(rows.head(1))
        self._controls = rows if self._takes(rows) else rows.head(1)

    def _takes(self, rows: pd.DataFrame) -> bool:
        try:
            self.ask(rows)
        except ServiceError:
            raise
        except Exception:
            return False
        return True

    def on_matrix(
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
        odd = self._schema.widening(matrix, source, row)
        if odd.any() and not odd.all():  # the wider dtype must not affect other rows
            verdict = _unscored(len(matrix))
            for part in (odd, ~odd):
                verdict[part] = self.on_matrix(matrix[part], source, row[part], frugal=frugal)
            return verdict
        return self.on_frame(self._schema.decode(matrix, source, row), frugal=frugal)

    def on_frame(self, frame: pd.DataFrame, *, frugal: bool = False) -> Verdict:
        """Score a table of the model's columns, as `on_matrix` does a matrix."""
        verdict = self._attempt(frame, frugal)
        if verdict is None:
            self._check_alive(frugal=True)  # before a dead model is tried on every row
            verdict = self._halves(frame, frugal)
        if np.isnan(verdict.measure).any():
            self._check_alive(frugal)
        return verdict

    def measure(self, frame: pd.DataFrame) -> Floats:
        """Return the target's measure of each row, from one call that may raise anything."""
        return self.ask(frame).measure

    def for_search(self, matrix: Floats, source: pd.DataFrame | None, row: Ints) -> Verdict:
        """Score rows as `on_matrix` does, in as little time and as few calls as may be."""
        verdict = self._straight(matrix)
        return self.on_matrix(matrix, source, row, frugal=True) if verdict is None else verdict

    def _straight(self, matrix: Floats) -> Verdict | None:
        """Give a torch module the matrix itself. If it fails, the usual way finds the bad rows."""
        inputs = self._schema.inputs
        model = self._model
        if model.library != "torch" or model.decides or not len(matrix):
            return None
        if any(column.kind != "number" for column in inputs):
            return None
        try:
            verdict = self._read(model.tensor_outputs(matrix[:, : len(inputs)]), None)
        except Exception:
            return None
        if np.isnan(verdict.measure).any():
            frame = self._schema.decode(matrix, None, None)
            self._confirm_unscored(frame, verdict, frugal=True)
            self._check_alive(frugal=True)
        return verdict

    def ask(self, frame: pd.DataFrame) -> Verdict:
        """Score rows in one call, and let any error through."""
        if len(frame) == 1 and self._needs_two_rows:
            return self.ask(pd.concat([frame, frame], ignore_index=True))[:1]
        return self._read(self._model.outputs(frame), frame) if len(frame) else _unscored(0)

    def _read(self, outputs: Outputs, frame: pd.DataFrame | None) -> Verdict:
        reading = self._reading
        self.tally.model_calls += 1
        self.tally.model_rows += len(outputs)
        if self._model.classes is None and outputs.shape[1] > 1:
            raise ModelError(
                f"The model returns {outputs.shape[1]} numbers a row. If they are class "
                "probabilities, name the column in the target: Target(1, at_least=...). "
                "If they are several outputs, pass a function that returns the one that decides."
            )
        self.is_float32 |= outputs.dtype == np.float32
        outputs = np.where(np.isfinite(outputs), outputs, np.nan)
        measure = reading.measure(outputs)
        met = reading.bounds.gap(measure) <= 0
        if reading.by_prediction and self._model.decides:
            met = self._model.predictions(frame) == reading.target.label
        elif reading.by_prediction:
            met = (outputs.argmax(axis=1) == reading.column) & (outputs.shape[1] > 1 or met)
        met &= ~np.isnan(measure)
        cleared = met.copy()
        if reading.target.margin:
            cleared &= reading.bounds.narrowed(reading.target.margin).gap(measure) <= 0
        return Verdict(score=reading.score(outputs), measure=measure, met=met, cleared=cleared)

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
        except ServiceError:
            raise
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
        except ServiceError:
            raise
        except Exception as error:
            if self._controls_are_people:  # the error's text may quote their cells
                raise _stopped(f"It raised {type(error).__name__}.") from None
            raise _stopped(f"It raised {quoted(error)}") from error
        if np.isnan(scores).any():
            raise _stopped("It now gives NaN for rows that it scored before.")


def _stopped(sign: str) -> ModelError:
    return ModelError(f"The model has stopped working. {sign}")


def _unscored(count: int) -> Verdict:
    nothing = np.full(count, np.nan)
    unmet = np.zeros(count, bool)
    return Verdict(score=nothing, measure=nothing.copy(), met=unmet, cleared=unmet.copy())
