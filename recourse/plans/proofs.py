"""An exact solver's lower bounds, kept with what they were proved for."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..problem.problem import Problem
from ..problem.query import Query
from ..problem.scoring import Verdict
from ..problem.spec import ProblemSpec


def same_problem(
    problem: Problem, spec: ProblemSpec, scores: NDArray[np.float64], copy_hash: str | None
) -> bool:
    """Say whether a problem has this spec, and a model with this copy and probe scores."""
    if None not in (copy_hash, problem.copy_hash) and copy_hash != problem.copy_hash:
        return False
    own = problem.spec
    # Neither spare columns nor the way in which the model is searched bear on a plan or its cost.
    if replace(spec, data_columns=own.data_columns, no_copy=own.no_copy) != own:
        return False
    return scores.shape == problem.gate.on_probes.score.shape and problem.gate.agrees(scores)


@dataclass(frozen=True)
class Proofs:
    """The evaluator judges other methods by these, if its problem is the same."""

    spec: ProblemSpec
    probe_scores: NDArray[np.float64]  # they tell the model, which is not kept, from another
    copy_hash: str | None
    rows: NDArray[np.float64]  # the applicants whom the solver tried, encoded
    weights: NDArray[np.float64]  # their personal ones
    bounds: NDArray[np.float64]  # for each of them; NaN if there is none

    @classmethod
    def of(cls, query: Query, before: Verdict, bounds: NDArray[np.float64]) -> Proofs:
        """Keep the bounds that hold for the problem itself: not under `freeze` or `bounds`.

        `bounds` has an entry for each input row, and `before` for each applicant of the query.
        """
        unlimited = np.isneginf(query.floor) & np.isposinf(query.ceiling)
        kept = before.denied & np.all(unlimited, axis=1)
        if query.narrowed is not None:
            kept &= np.all(query.narrowed == (-np.inf, np.inf), axis=(1, 2))
        return cls(
            spec=query.problem.spec,
            probe_scores=query.problem.gate.on_probes.score,
            copy_hash=query.problem.copy_hash,
            rows=query.origin[kept],
            weights=query.feature_weights[kept],
            bounds=bounds[query.position[kept]],
        )

    def look_up(self, query: Query) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        """Return whether each applicant was tried, and their bound or NaN.

        Applicants are matched by their cells and weights, since one label may name other rows in
        other tables.
        """
        known: dict[bytes, float] = {}
        if same_problem(query.problem, self.spec, self.probe_scores, self.copy_hash):
            known = dict(zip(_keys(self.rows, self.weights), self.bounds.tolist(), strict=True))
        keys = _keys(query.origin, query.feature_weights)
        tried = np.array([key in known for key in keys], bool)
        return tried, np.array([known.get(key, np.nan) for key in keys], float)


def _keys(rows: NDArray[np.float64], weights: NDArray[np.float64]) -> list[bytes]:
    return [line.tobytes() for line in np.hstack([rows, weights])]
