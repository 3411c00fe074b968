"""The principal reasons for a denial: the largest shortfalls against a reference group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Array, Batch
from ..attribution.background import enough
from ..attribution.coalitions import BUDGET
from ..attribution.shapley import Shapley
from ..errors import SettingError, require_count
from ..problem.problem import Problem
from ..problem.profile import blank
from ..problem.query import Query, make_query
from ..problem.schema import as_frame
from ..problem.scoring import Verdict
from .codebook import Codebook
from .leverage import Leverage
from .wording import Wording, Words

Against = Literal["cut_off", "average"]

MOST_REFERENCE_ROWS = 100_000
_NEAR_SHARE, _NEAR_AT_LEAST = 0.1, 30  # of the approved rows
_SAMPLE = 100  # stand for the group where the model is too complex to take all of it
_ROWS = 2_048  # ranked at once


@dataclass
class Found(Batch):
    """Reasons, by applicant and then by rank."""

    row: Array
    number: Array  # in the codebook
    shortfall: Array
    can_change: Array


class Reasoner:
    """Holds the reference group, so that it is found once for many calls."""

    def __init__(self, problem: Problem, words: Words, against: Against, top: int) -> None:
        if against not in ("cut_off", "average"):
            raise SettingError(f"against must be 'cut_off' or 'average', not {against!r}.")
        self.problem, self.top = problem, require_count("top", top)
        self.book = Codebook(problem, words)
        group, near = _groups(problem, against)
        ranks = ((np.arange(_SAMPLE) + 0.5) * len(group) / _SAMPLE).astype(int)
        self._shapley = Shapley(budget=BUDGET).against(group, np.unique(ranks))
        self._leverage = Leverage(near)
        columns = range(len(problem.schema.inputs))
        self._moves = np.array([[j in own for own in problem.links.touched] for j in columns])

    def __call__(self, query: Query, verdict: Verdict, helps: Array | None = None) -> Found:
        """`helps` marks the features that are already known to help each applicant."""
        helps = np.zeros(query.start.shape, bool) if helps is None else helps
        denied = np.flatnonzero(verdict.denied)
        values = self._shapley.table(query.select(denied), verdict[denied]).values
        too_high = verdict.measure > self.problem.judge.goal.band.high
        harms = np.where(too_high[:, None], 1.0, -1.0) * values[query.position]
        parts = []
        for first in range(0, max(len(denied), 1), _ROWS):
            row = denied[first : first + _ROWS]
            parts.append(found := self._ranked(query.select(row), harms[row], helps[row]))
            found.row = row[found.row]
        return Found.join(parts)

    def _ranked(self, query: Query, harms: Array, helps: Array) -> Found:
        numbers, count = self.book(query.origin), len(self.book.codes)
        places = numbers + count * np.arange(len(query))[:, None]
        totals = np.bincount(places.ravel(), np.nan_to_num(harms).ravel(), len(query) * count)
        totals = totals.reshape(len(query), count)
        # Shortfalls that differ by rounding alone are equal, and go in the codebook's order.
        grains = np.rint(totals / max(self.problem.judge.rounding, 1e-9 * self.problem.judge.size))
        best = np.argsort(-grains, axis=1, kind="stable")[:, : self.top]
        row, rank = np.nonzero(np.take_along_axis(grains, best, axis=1) > 0)
        number = best[row, rank]
        # A missing or special cell stays as it is, even if a change reaches its column.
        cells = (numbers[row] == number[:, None]) & ~self._blank(query.origin)[row]
        levers = cells @ self._moves
        wanted, settled = np.zeros_like(helps), (levers & helps[row]).any(axis=1)
        np.logical_or.at(wanted, row[~settled], levers[~settled])
        helps = helps | self._leverage(query, wanted)
        return Found(row, number, totals[row, number], (levers & helps[row]).any(axis=1))

    def _blank(self, matrix: Array) -> Array:
        profiles = self.problem.definition.profiles[: len(self._moves)]
        return np.column_stack([blank(matrix[:, j], p.special) for j, p in enumerate(profiles)])

    def table(self, query: Query, found: Found) -> pd.DataFrame:
        position = query.position[found.row]
        columns = {
            "row": position,
            "rank": np.arange(len(found)) - np.searchsorted(found.row, found.row) + 1,
            "code": np.array(self.book.codes, object)[found.number],
            "reason": np.array(self.book.texts, object)[found.number],
            "shortfall": found.shortfall,
            "can_change": found.can_change,
        }
        return pd.DataFrame(columns, query.source.index[position])


def _groups(problem: Problem, against: Against) -> tuple[Query, Query]:
    """Return the reference rows in order of score, and the rows that come nearest to passing."""
    query, _ = make_query(problem, problem.sample(MOST_REFERENCE_ROWS))
    verdict = query.own_verdict()
    gap = problem.judge.goal.band.gap(verdict.measure)
    order = np.argsort(-gap, kind="stable")[: np.isfinite(gap).sum()]
    approved = order[verdict.met[order]]
    if against == "average" and not len(approved):
        return enough(query.select(order), "scores"), query.select(order[-_NEAR_AT_LEAST:])
    count = min(max(round(_NEAR_SHARE * len(approved)), _NEAR_AT_LEAST), len(approved))
    near = query.select(approved[gap[approved] >= gap[approved[:count]].min(initial=np.inf)])
    if against == "average":
        return enough(query.select(order), "scores"), near
    return enough(near, "approves", "Add such rows, or measure against the average."), near


def reasons(
    problem: Problem,
    rows: Any,
    *,
    against: Against = "cut_off",
    top: int = 4,
    wording: Wording | None = None,
) -> pd.DataFrame:
    """Return the principal reasons for each denial, a line a reason, under the rows' labels.

    Args:
        against: The reference group: training rows that only just pass, or all of them.
        top: The most reasons for one row.
        wording: The lender's reason codes and labels.
    """
    if not isinstance(problem, Problem):
        raise SettingError(f"reasons takes a Problem first, not {type(problem).__name__}.")
    reasoner = Reasoner(problem, Words(problem, wording), against, top)
    query, _ = make_query(problem, as_frame(rows, "rows", problem.definition.data_columns)[0])
    return reasoner.table(query, reasoner(query, query.own_verdict()))
