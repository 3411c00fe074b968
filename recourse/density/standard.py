"""Rows on a common scale, from the problem's aggregates alone."""

import numpy as np

from ..arrays import Bools, Floats
from ..problem.problem import Problem

MOST_LEVELS = 64  # flags for one column


class Standardiser:
    def __init__(
        self, problem: Problem, only: set[int] | None = None, *, scales: Floats | None = None
    ) -> None:
        """Take `only` some columns. `scales`, one for each column, replace the profiles' own."""
        held = list(enumerate(zip(problem.schema.columns, problem.spec.profiles, strict=True)))
        held = [(j, both) for j, both in held if only is None or j in only]
        numbers = {j: profile for j, (column, profile) in held if column.kind == "number"}
        profiles = list(numbers.values())
        self._numbers = np.array(list(numbers), np.int64)
        self._centre = np.array([profile.centre for profile in profiles], float)
        self._scale = np.array([profile.scale for profile in profiles], float)
        if scales is not None:
            self._scale = scales[self._numbers]
        self._gappy = np.flatnonzero([p.has_missing or bool(p.special) for p in profiles])
        depth = max((len(profile.special) for profile in profiles), default=0)
        padded = [[*profile.special, *[np.nan] * depth][:depth] for profile in profiles]
        self._special = list(np.array(padded, float).T) if depth else []
        levels = [
            (j, code)
            for j, (column, profile) in held
            if column.kind == "level"
            for code in profile.points[:MOST_LEVELS]
        ]
        self._level_column = np.array([j for j, _ in levels], np.int64)
        self._level_code = np.array([code for _, code in levels], float)
        self.width = len(profiles) + len(self._gappy) + len(levels)
        # For each coordinate of `points`: its column, its level if any, and its rate of change.
        self.columns = np.concatenate(
            [self._numbers, self._numbers[self._gappy], self._level_column]
        )
        self.codes = np.append([np.nan] * (self.width - len(levels)), self._level_code)
        self.rates = np.concatenate([1 / self._scale, 0 * self._gappy, [0.5] * len(levels)])
        columns = problem.schema.columns
        self.names = (  # of the three parts
            [f"{columns[j].name}" for j in numbers],
            [f"{columns[j].name} is blank" for j in self._numbers[self._gappy]],
            [f"{columns[j].name} is {columns[j].levels[int(code)]!r}" for j, code in levels],
        )

    def __call__(self, matrix: Floats) -> tuple[Floats, Bools, Bools]:
        """Return standard scores (0 where there is no amount), flags for that, and level flags."""
        numbers = matrix[:, self._numbers]
        blank = np.isnan(numbers)
        for codes in self._special:
            blank |= numbers == codes
        scores = np.where(blank, 0.0, (numbers - self._centre) / self._scale)
        return scores, blank[:, self._gappy], matrix[:, self._level_column] == self._level_code

    def points(self, matrix: Floats) -> Floats:
        """Place rows so that L1 distance is in scales, plus 1 for each level that differs."""
        numbers, blanks, levels = self(matrix)
        return np.hstack([numbers, blanks, levels / 2])
