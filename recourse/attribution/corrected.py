"""Shapley values of a black box within a budget: a stand-in's, corrected by a sample."""

from dataclasses import replace

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..errors import require_count
from ..problem.problem import Problem
from ..problem.query import Query
from ..problem.scoring import Verdict
from .game import make_game, slices
from .output import Output
from .settling import Doubts, SettlingShapley, coalitions, estimates, rows_a_draw

_COLUMNS = 6  # the most whose values are corrected, for one applicant
_SMALL = 0.05  # of an applicant's largest value
_PRIOR = 3  # draws' worth of belief that the stand-in's value is right
_CELLS = 4_000_000  # applicants times draws times columns, at once


class CorrectedShapley:
    """Does as `SettlingShapley`, and has the model score at most `max_calls` rows an applicant.

    The stand-in's values cost nothing. The budget goes to those that are in doubt: the same mixes
    are scored by the model and by the stand-in, and the mean difference is added.

    Args:
        group: Rows that the model scores.
        unit: The scale of the values, as from `natural_unit`.
        stand_in: The problem, with the stand-in as its model.
        error: The usual size of the stand-in's errors, in its own units.
    """

    def __init__(
        self, group: Query, unit: str, *, stand_in: Problem, error: float, max_calls: int
    ) -> None:
        self._group = group
        self._stand_in = stand_in
        self._output = Output(group.problem, unit)
        self._own_output = Output(stand_in, "score")
        self._shapley = SettlingShapley(self._imagined(group), unit="score")
        self._slope = self._fitted_slope()
        self._error = abs(self._slope) * error / 2
        self._width = len(group.problem.schema.inputs)
        # The stand-in does not see such columns as dates, so their values are the sample's alone.
        self._is_unseen = np.array([own.kind == "opaque" for own in group.problem.schema.inputs])
        least = rows_a_draw(self._width, wanted=_COLUMNS + int(self._is_unseen.sum()))
        self._draws = require_count("The max_calls for reasons", max_calls, least) // least

    def _imagined(self, query: Query) -> Query:
        return replace(query, problem=self._stand_in, on_copy=True)

    def _fitted_slope(self) -> float:
        """Return how much the output rises with the stand-in's score, on the problem's probes."""
        gate = self._group.problem.gate
        outputs = self._output.of_score(gate.on_probes.score)
        scores = self._own_output.on_copy(gate.probes)[np.isfinite(outputs)]
        if len(np.unique(scores)) < 2:
            return 0.0
        return float(np.polyfit(scores, outputs[np.isfinite(outputs)], deg=1)[0])

    def __call__(self, query: Query, verdict: Verdict, doubts: Doubts) -> Floats:
        """Return a line for each applicant, and a column for each that the model takes."""
        slope = self._slope

        def scaled_doubts(row: Ints, values: Floats, errors: Floats) -> Bools:
            return doubts(row, slope * values, abs(slope) * errors)

        imagined = self._imagined(query)
        values = slope * self._shapley(imagined, imagined.own_verdict(), scaled_doubts)
        if not len(query):
            return values
        in_doubt = doubts(np.arange(len(query)), values, np.full(values.shape, self._error))
        by_size = np.where(in_doubt, -abs(values), np.inf).argsort(axis=1, kind="stable")
        wanted = (in_doubt & (by_size.argsort(axis=1) < _COLUMNS)) | self._is_unseen
        self._correct(values, query, wanted)

        # A small value within the stand-in's error may be of a column that the model never reads.
        least = np.minimum(self._error / 2, _SMALL * abs(values).max(axis=1, keepdims=True))
        return np.where(abs(values) < least, 0.0, values)

    def _correct(self, values: Floats, query: Query, wanted: Bools) -> None:
        """Add to the `wanted` values what the stand-in misses on a sample."""
        imagined = self._imagined(query)
        others = self._group.select(np.resize(self._shapley.order, self._draws))
        members = coalitions(self._draws, repeats=1, width=self._width, seed=0)
        active = np.flatnonzero(wanted.any(axis=1))
        for part in slices(len(active), max(_CELLS // members.size, 1)):
            row = active[part]
            real = make_game(query.select(row), others, self._output)
            own = make_game(imagined.select(row), self._imagined(others), self._own_output)
            seen = estimates(real, wanted[row], members)[..., 0]
            missed = seen - self._slope * estimates(own, wanted[row], members)[..., 0]
            is_scored = np.isfinite(missed)
            applicant, column = np.nonzero(wanted[row])
            weight = is_scored.sum(axis=1) + np.where(self._is_unseen[column], 0, _PRIOR)
            change = np.sum(missed, axis=1, where=is_scored) / np.maximum(weight, 1)
            values[row[applicant], column] += change
