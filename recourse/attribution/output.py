"""The number that attributions add up to, and the columns among which it is shared out."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from ..arrays import Edits, Floats
from ..errors import SettingError, suggest
from ..models.copies.copy import Copy
from ..models.model import last_step
from ..problem.problem import Problem
from ..problem.query import Query

# These average votes, and often say exactly 0 or 1.
_AVERAGING = (
    RandomForestClassifier,
    ExtraTreesClassifier,
    DecisionTreeClassifier,
    BaggingClassifier,
    KNeighborsClassifier,
)


class Output:
    """The target's log-odds, or its probability if the model adds those, or the plain score.

    `weights` is set if the output is a weighted sum of a copy's margins, plus `offset`.

    Args:
        unit: The scale to use. By default it follows from the kind of model.
        sure: How far a probability is held from 0 and 1, so that its log-odds are finite.
    """

    def __init__(self, problem: Problem, unit: str | None = None, sure: float = 1e-9) -> None:
        self._reading = problem.gate.reading
        self._copy = problem.copy
        self._sure = sure
        self.unit = "probability" if problem.spec.form == "labels" else "score"
        if self._reading.probability:
            averages = isinstance(last_step(problem.model), _AVERAGING)
            self.unit = "probability" if averages else "log-odds"
        units = [self.unit, "probability" if self._reading.probability else "score"]
        if unit is not None:
            self.unit = unit
            units = [unit]
        self.weights: Floats | None = None
        self.offset = 0.0
        if self._copy is not None and not isinstance(self._copy.parts[0], Copy):
            self._find_weights(problem, units)

    def of_score(self, score: Floats) -> Floats:
        if self.unit != "log-odds":
            return score
        return np.asarray(logit(np.clip(score, self._sure, 1 - self._sure)))

    def of(self, query: Query) -> Floats:
        if query.on_copy:
            return self.on_copy(query.origin)
        return self.of_score(query.own_verdict().score)

    def on_copy(self, matrix: Floats, edits: Edits | None = None) -> Floats:
        assert self._copy is not None
        return self.of_margins(self._copy.margins(matrix, edits))

    def of_margins(self, margins: Floats) -> Floats:
        if self.weights is not None:
            return margins @ self.weights + self.offset
        return self.of_score(self._score(margins))

    def _score(self, margins: Floats) -> Floats:
        assert self._copy is not None
        with np.errstate(all="ignore"):
            return np.asarray(self._reading.score(self._copy.link(margins)))

    def _find_weights(self, problem: Problem, units: list[str]) -> None:
        """Fit a plane to the copy's link, near and far, and keep it if it is exact."""
        assert self._copy is not None
        seen = self._copy.margins(problem.gate.probes)
        seen = seen[np.isfinite(seen).all(axis=1)]
        spread = np.random.default_rng(0).uniform(-3, 3, (64 + 4 * seen.shape[1], seen.shape[1]))
        margins = np.vstack([seen, spread])
        score = self._score(margins)
        for unit in dict.fromkeys(units):
            # Rounding blurs log-odds far from 0. A plateau at exactly 0 or 1 is no blur.
            clear = (abs(score - 0.5) < 0.4999) | (abs(margins).max(axis=1) <= 3)
            rows = clear if unit == "log-odds" else slice(None)
            outputs = logit(score[rows]) if unit == "log-odds" else score
            if (plane := _plane(margins[rows], outputs)) is not None:
                self.unit = unit
                self.weights = plane[:-1]
                self.offset = float(plane[-1])
                return


def _plane(points: Floats, heights: Floats) -> Floats | None:
    if not np.isfinite(heights).all():
        return None
    terms = np.column_stack([points, np.ones(len(points))])
    plane = np.linalg.lstsq(terms, heights)[0]
    plane = np.where(abs(plane - plane.round()) < 1e-9, plane.round(), plane)  # mostly 1, 0 or -1
    return plane if np.allclose(terms @ plane, heights, 1e-9, 1e-9) else None


def input_names(problem: Problem) -> list[Any]:
    return [column.name for column in problem.schema.inputs]


def position(problem: Problem, field: str, name: Any) -> int:
    if not isinstance(name, Hashable):
        raise SettingError(f"{field} takes the name of a column, not a {type(name).__name__}.")
    if name not in (names := input_names(problem)):
        raise SettingError(f"{field}: the model takes no column {name!r}. {suggest(name, names)}")
    return names.index(name)
