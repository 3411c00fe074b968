"""Tighten plans on the black box, in few calls.

A plan is tight once the black box has refused its *cuts*: each change dropped, and each made one
step shorter. A round asks about those. In case one works, it asks at the same time about where the
plan is then likely to end up, and about the cuts of those plans.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Bools, Floats, Ints, ranks_in_groups
from ...envs.transition import arrived
from ...plans.check import Proposals
from ..tighten import cuts, tighten
from .ledger import Candidates, Ledger, runs

# By round: into how many parts a stretch is cut, and the most rows for an applicant. Few get to the
# later rounds, so more rows there are a small price for a call that the whole batch saves.
_PARTS = np.array([2, 8, 24, 48])
_MOST_ROWS = np.array([20, 80, 300, 600])
_ROWS_A_PART = 4  # of those that are left, under a budget

# The kinds of question, the most useful first.
_LIKELY = "likely"  # where the change is expected to end
_POSSIBLE = "possible"  # where it may well end
_NARROWING = "narrowing"  # to learn where it ends


def questions(ledger: Ledger, plans: Candidates, rounds: Ints) -> Proposals:
    """Choose what to ask about some applicants' best plans: nothing, if a plan is tight.

    Args:
        rounds: For each applicant of the ledger, how many rounds have gone to tightening.
    """
    query = ledger.imagined
    own_cuts = ledger.unasked(cuts(query, plans.plans)[0])
    plans = plans[np.isin(plans.row, own_cuts.row)]
    if not len(plans):
        return own_cuts
    stage = np.minimum(rounds, len(_PARTS) - 1)
    parts = np.clip(ledger.rows_left / _ROWS_A_PART, 2, _PARTS[stage]).astype(np.int64)
    shorter = [_tight_on_stand_in(ledger, plans)]
    for plan, own in enumerate(runs(ledger.answers.row, plans.row)):
        row = plans.row[plan]
        shorter += _shortened(ledger, row, plans.values[plan], ledger.answers[own], parts[row])
    tries = ledger.unasked(Proposals.join(shorter))
    likely = tries[tries.found_by == _LIKELY]
    possible = tries[tries.found_by == _POSSIBLE]
    wanted = [own_cuts, likely, cuts(query, likely)[0], possible, tries, cuts(query, possible)[0]]
    listed = ledger.unasked(Proposals.join(wanted))
    rank = ranks_in_groups(listed.row)
    most = np.maximum(_MOST_ROWS[stage], np.bincount(own_cuts.row, minlength=len(query)))
    return listed[rank < most[listed.row]]


def _tight_on_stand_in(ledger: Ledger, plans: Candidates) -> Proposals:
    """Tighten plans on the stand-in, corrected so that it is right about each."""
    query = replace(ledger.imagined.select(plans.row), correction=plans.lead - plans.guess)
    states = arrived(query, np.arange(len(plans)), plans.values.copy())
    tight = tighten(query, ledger.stand_in.actions.thresholds, states)
    return Proposals(plans.row, tight.values, found_by=_LIKELY)


def _shortened(
    ledger: Ledger, row: int, values: Floats, answers: Candidates, parts: int
) -> list[Proposals]:
    """Shorten each change of one applicant's plan, by what that one's `answers` say."""
    space = ledger.query.problem.space
    # Places are steps on the grid, counted from the plan back towards the applicant's own values.
    way = np.sign(ledger.query.start[row] - values)
    present = space.index(space.every, values)
    places = way * (space.index(space.every, answers.values) - present)
    lengths = way * (space.index(space.every, ledger.query.start[row]) - present)
    is_same = answers.values == values
    is_longer = (places < 0) & ~space.nominal

    listed = []
    all_at_once = values.copy()
    for i in np.flatnonzero((lengths > 1) & ~space.nominal).tolist():
        line = _Line(
            places=places[:, i],
            leads=answers.lead,
            works=ledger.succeeds(answers.lead),
            is_on=np.delete(is_same, i, axis=1).all(axis=1),
            is_beside=np.delete(is_same | is_longer, i, axis=1).all(axis=1),
            length=lengths[i],
        )
        # A change that is as short as it can be ends just past a jump.
        jumps = space.index(i, ledger.stand_in.jumps(int(space.column[i])))
        stops = np.sort(way[i] * (jumps + (way[i] < 0) - present[i]))
        for kind, tries in line.tries(stops, parts).items():
            tries = tries[(tries > 0) & (tries < line.length)]
            shortened = np.tile(values, (len(tries), 1))
            shortened[:, i] = space.at(i, present[i] + way[i] * tries)
            listed.append(Proposals(np.full(len(tries), row), shortened, found_by=kind))
        all_at_once[i] = space.at(i, present[i] + way[i] * line.bracket()[0])
    return [Proposals(np.array([row]), all_at_once[None], found_by=_LIKELY), *listed]


@dataclass(frozen=True)
class _Line:
    """An applicant's answers, seen along one change of their plan. The plan is at the place 0.

    Attributes:
        is_on: Marks those that differ from the plan in this change alone.
        is_beside: And those whose other changes are longer, which hint at the same.
        length: The place at which the change is dropped.
    """

    places: Floats
    leads: Floats
    works: Bools
    is_on: Bools
    is_beside: Bools
    length: float

    def _first_failure(self, among: Bools, after: float) -> float:
        return float(
            self.places[among & ~self.works & (self.places > after)].min(initial=self.length)
        )

    def bracket(self) -> tuple[float, float]:
        """Return the farthest place that seems to work, and the first after it that does not."""
        seems_good = (
            self.is_beside & self.works & (self.places < self._first_failure(self.is_on, 0))
        )
        good = float(self.places[seems_good].max(initial=0.0))
        return good, self._first_failure(self.is_beside, good)

    def tries(self, stops: Floats, parts: int) -> dict[str, Floats]:
        """Choose places to ask about, by kind. At `stops` the model is known to jump."""
        good, bad = self.bracket()
        stops = stops[(stops >= good) & (stops < bad)]
        # With no failure seen, a cut is likelier small than large.
        spread = np.linspace if bad < self.length else np.geomspace
        possible = narrowing = np.empty(0)
        if bad == 1:  # that may be only a hint, which must not hold the plan to one step a round
            narrowing = np.geomspace(1, self._first_failure(self.is_on, 0), parts // 4 + 1)
        elif bad - good <= parts + 1:
            possible = np.arange(good, bad)
        elif len(stops) > parts:
            narrowing = stops[spread(1, len(stops), parts).astype(int) - 1]
        else:
            possible = stops
            narrowing = stops + 1
            if not (stops > good).any():
                narrowing = np.append(narrowing, good + spread(1, bad - good, parts + 1))
        return {_LIKELY: self._crossing(), _POSSIBLE: possible, _NARROWING: np.floor(narrowing)}

    def _crossing(self) -> Floats:
        """On a smooth model, the line through the nearest two answers shows where success ends."""
        known = np.flatnonzero(self.is_on & np.isfinite(self.leads))
        nearest = known[np.argsort(abs(self.places[known]))[:2]]
        fall = -np.diff(self.leads[nearest])
        if not fall.any():
            return np.empty(0)
        return np.floor(self.leads[nearest[0]] / fall * np.diff(self.places[nearest]))
