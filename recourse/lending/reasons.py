"""The principal reasons for a denial: the largest shortfalls against a reference group."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ..arrays import Batch, Bools, Floats, Ints, ranks_in_groups
from ..attribution.background import enough, or_nearest
from ..attribution.corrected import CorrectedShapley
from ..attribution.settling import SettlingShapley
from ..attribution.units import natural_unit
from ..density.training import training_rows
from ..errors import SettingError, require_count
from ..problem.problem import Problem
from ..problem.profile import blank
from ..problem.query import Query, make_query
from ..problem.schema import as_frame
from ..problem.scoring import Verdict
from .actionability import Leverage, reached_by_actions
from .budget import Budget
from .codebook import Codebook
from .wording import Wording, Words

Against = Literal["cut_off", "average"]

MOST_REFERENCE_ROWS = 100_000
_NEAR_SHARE = 0.1  # of the approved rows
_NEAR_AT_LEAST = 30
_STANDARD_ERRORS = 2.5  # by which two shortfalls must differ for their order to be settled
# Two shortfalls are tied once their difference is known to within this share of the largest.
_TIED_FOR_FIRST = 0.002
_TIED = 0.01
_ROUGH = 0.03  # the most standard error of a reason's shortfall, as a share of the largest
_MINOR = 0.5  # an error below this share of its rival's adds too little doubt to be worth sampling
_ROWS = 2_048  # ranked at once


@dataclass
class Found(Batch):
    """Reasons, by applicant and then by rank."""

    row: Ints
    number: Ints  # in the codebook
    shortfall: Floats
    can_change: Bools


class Reasoner:
    """Holds the reference group, so that it is found once for many calls."""

    def __init__(
        self,
        problem: Problem,
        words: Words,
        against: Against,
        top: int,
        budget: Budget | None = None,
    ) -> None:
        if against not in ("cut_off", "average"):
            raise SettingError(f"against must be 'cut_off' or 'average', not {against!r}.")
        self.problem = problem
        self.top = require_count("top", top)
        self.book = Codebook(problem, words)
        scored, near = _groups(problem)
        group = near if against == "cut_off" else scored
        self._shapley: SettlingShapley | CorrectedShapley
        if budget is None:
            self._shapley = SettlingShapley(group, natural_unit(scored))
        else:
            self._shapley = CorrectedShapley(
                group,
                natural_unit(scored),
                stand_in=budget.stand_in.problem,
                error=budget.stand_in.errors.size,
                max_calls=budget.max_calls,
            )
        self._leverage = Leverage(near, budget) if len(problem.space) else None
        columns = range(len(problem.schema.inputs))
        touched = problem.formulas.touched
        self._moves = np.array([[j in own for own in touched] for j in columns], bool)

    def __call__(self, query: Query, verdict: Verdict, helps: Bools | None = None) -> Found:
        """`helps` marks the features that are already known to help each applicant."""
        helps = np.zeros(query.start.shape, bool) if helps is None else helps
        denied = np.flatnonzero(verdict.denied)
        too_high = verdict.measure > self.problem.gate.reading.bounds.high
        direction = np.where(too_high, 1.0, -1.0)[:, None]

        def doubts(which: Ints, values: Floats, errors: Floats) -> Bools:
            row = denied[which]
            return self._doubts(self.book(query.origin[row]), direction[row] * values, errors)

        harms = np.zeros((len(query), len(self._moves)))
        values = self._shapley(query.select(denied), verdict[denied], doubts)
        harms[denied] = direction[denied] * values
        parts = []
        for part in gen_batches(max(len(denied), 1), _ROWS):
            row = denied[part]
            found = self._ranked(query.select(row), harms[row], helps[row])
            found.row = row[found.row]
            parts.append(found)
        return Found.join(parts)

    def _by_reason(self, numbers: Ints, cells: Floats) -> Floats:
        """Add up each row's `cells` under the reasons that `numbers` gives them."""
        count = len(self.book.codes)
        places = numbers + count * np.arange(len(cells))[:, None]
        totals = np.bincount(places.ravel(), cells.ravel(), len(cells) * count)
        return totals.reshape(len(cells), count).astype(float, copy=False)

    def _doubts(self, numbers: Ints, harms: Floats, errors: Floats) -> Bools:
        """Mark the cells for which more sampling could change a row's reasons, order or sizes."""
        # Only a shortfall above 0 is a reason, so 0 takes part as one more rival.
        totals = np.pad(self._by_reason(numbers, harms), ((0, 0), (0, 1)))
        errors = np.pad(self._by_reason(numbers, errors), ((0, 0), (0, 1)))
        order = np.argsort(-totals, axis=1, kind="stable")
        totals = np.take_along_axis(totals, order, axis=1)
        errors = np.take_along_axis(errors, order, axis=1)
        in_doubt = np.zeros(totals.shape, bool)  # by place
        listed = np.ones((len(totals), 1), bool)  # whether all places so far hold a reason
        for place in range(min(self.top, totals.shape[1] - 1)):
            lead = totals[:, place, None] - totals[:, place + 1 :]
            own_error = errors[:, place, None]
            rival_errors = errors[:, place + 1 :]
            doubt = _STANDARD_ERRORS * np.hypot(own_error, rival_errors)
            tie = (_TIED if place else _TIED_FOR_FIRST) * totals[:, :1]
            contested = listed & (doubt > np.maximum(lead, tie))
            in_doubt[:, place] |= (contested & (own_error >= _MINOR * rival_errors)).any(axis=1)
            in_doubt[:, place + 1 :] |= contested & (rival_errors >= _MINOR * own_error)
            listed &= totals[:, place, None] > 0
            in_doubt[:, place] |= listed[:, 0] & (errors[:, place] > _ROUGH * totals[:, 0])
        places = np.take_along_axis(order.argsort(axis=1), numbers, axis=1)
        return np.take_along_axis(in_doubt, places, axis=1)

    def _ranked(self, query: Query, harms: Floats, helps: Bools) -> Found:
        numbers = self.book(query.origin)
        totals = self._by_reason(numbers, np.nan_to_num(harms))
        # Shortfalls that differ by rounding alone are equal, and go in the codebook's order.
        grains = np.rint(totals / max(self.problem.gate.rounding, 1e-9 * self.problem.gate.size))
        best = np.argsort(-grains, axis=1, kind="stable")[:, : self.top]
        row, rank = np.nonzero(np.take_along_axis(grains, best, axis=1) > 0)
        number = best[row, rank]
        # A missing or special cell stays as it is, even if a change reaches its column.
        cells = (numbers[row] == number[:, None]) & ~self._blank(query.origin)[row]
        levers = cells @ self._moves
        wanted = np.zeros_like(helps)
        settled = (levers & helps[row]).any(axis=1)
        np.logical_or.at(wanted, row[~settled], levers[~settled])
        if self._leverage is not None:
            helps = helps | self._leverage(query, wanted)
        can_change = (levers & helps[row]).any(axis=1)
        if self.problem.over_time:
            reached = reached_by_actions(query, self._blank(query.origin))
            can_change |= ((numbers[row] == number[:, None]) & reached[row]).any(axis=1)
        return Found(row, number, shortfall=totals[row, number], can_change=can_change)

    def _blank(self, matrix: Floats) -> Bools:
        profiles = self.problem.spec.profiles[: len(self._moves)]
        return np.column_stack([blank(matrix[:, j], p.special) for j, p in enumerate(profiles)])

    def table(self, query: Query, found: Found) -> pd.DataFrame:
        position = query.position[found.row]
        columns = {
            "row": position,
            "rank": ranks_in_groups(found.row) + 1,
            "code": np.array(self.book.codes, object)[found.number],
            "reason": np.array(self.book.texts, object)[found.number],
            "shortfall": found.shortfall,
            "can_change": found.can_change,
        }
        return pd.DataFrame(columns, query.source.index[position])


def _groups(problem: Problem) -> tuple[Query, Query]:
    """Return the training rows that the model scores, and those that only just pass."""
    query = training_rows(problem, MOST_REFERENCE_ROWS)
    verdict = query.own_verdict()
    gap = problem.gate.reading.bounds.gap(verdict.measure)
    approved = np.flatnonzero(verdict.met)
    count = max(round(_NEAR_SHARE * len(approved)), _NEAR_AT_LEAST)
    furthest = np.sort(gap[approved])[-count:].min(initial=np.inf)
    # Scores that differ by rounding alone are tied, as another way of adding them would have it.
    near = approved[gap[approved] >= furthest - 1e-12 * problem.gate.size]
    return enough(query.select(np.isfinite(gap))), query.select(or_nearest(query, verdict, near))


def reasons(
    problem: Problem,
    rows: Any,
    *,
    against: Against = "cut_off",
    top: int = 4,
    wording: Wording | None = None,
) -> pd.DataFrame:
    """Find the principal reasons for each denial: the columns that fall most short of a group.

    Args:
        problem: The model, the target and the training rows.
        rows: Applicants. Those who are approved or invalid get no reasons.
        against: The group to compare with: training rows that only just pass ("cut_off"), or all
            of them ("average").
        top: The most reasons for one row.
        wording: The lender's reason codes and labels.

    Returns:
        A table with a line for each reason, under its row's label. Its columns are `row`, `rank`,
        `code`, `reason`, `shortfall` and `can_change`.

    Example:
        >>> rc.reasons(problem, denied, top=1)["code"].to_dict()
        {'Ann': 'income', 'Bob': 'debt'}
    """
    if not isinstance(problem, Problem):
        raise SettingError(f"reasons takes a Problem first, not {type(problem).__name__}.")
    reasoner = Reasoner(problem, words=Words(problem, wording), against=against, top=top)
    query, _ = make_query(problem, as_frame(rows, "rows", problem.spec.data_columns)[0])
    return reasoner.table(query, reasoner(query, query.own_verdict()))
