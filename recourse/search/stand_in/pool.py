"""The plans from which the questions to the black box are chosen.

The stand-in is searched for plans that aim at, short of and past the target, by as much as it may
be wrong. These, and the plans that differ from them in one feature, are the pool.
"""

from dataclasses import replace

import numpy as np

from ...arrays import Bools, Floats, Ints, best_in_groups
from ...envs.transition import Moves, added_cost, arrived, score_moves, values_after
from ...plans.check import Proposals
from ...problem.query import Query
from ..further import is_new
from ..rounds import options_around
from ..searcher import Searcher
from ..tighten import tighten
from .errors import Posterior, chance_of, errors_at
from .ledger import Candidates, Ledger, distinct
from .stand_in import ROUNDING, rising

SIZE = 64  # of an applicant's pool

# How far past the target the searches aim, in standard deviations of the stand-in's error.
_AIMS = np.array([0.0, -1.0, 1.0, 2.5])
_WIDER_AIMS = np.array([0.0, -3.0, 1.5, 4.0, 9.0])  # after a round that gave no plan
_NEAR_MISSES = 4
_NEIGHBOURS = 320  # that are kept for an applicant by a rough guess of their worth
_LEAST_CHANCE = 0.005
_SEARCHED = "searched"


class Pools:
    """Makes the pools of a ledger's applicants, round after round.

    Args:
        search: The method's search, on the stand-in.
        taken: The features that each applicant's earlier plans change.

    Attributes:
        summits: Where the target is hard to reach, the values that come nearest to it on the
            stand-in. Elsewhere, the applicant's own.
    """

    def __init__(self, ledger: Ledger, search: Searcher, taken: Bools) -> None:
        self._ledger = ledger
        self._search = search
        self._taken = taken
        self._centres = ledger.query.origin.copy()  # where the stand-in's error matters most
        self.summits = ledger.query.start.copy()

    @property
    def way(self) -> Floats:
        """For each applicant, 1 if the lead must rise, and -1 if it must fall."""
        return np.where(self._ledger.own_leads < 0, 1.0, -1.0)

    @property
    def has_summit(self) -> Bools:
        """Mark the applicants for whom the target is hard to reach."""
        return np.asarray((self.summits != self._ledger.query.start).any(axis=1))

    def hopes(self, plans: Candidates) -> Floats:
        """Return the stand-in's leads, moved towards the target by its slack."""
        return plans.guess + self.way[plans.row] * self._ledger.stand_in.slack

    def searched(self, applicants: Ints, posteriors: list[Posterior], is_lost: Bools) -> Proposals:
        """Search the stand-in with several aims, as it is corrected at each applicant's centre."""
        places = self._ledger.stand_in.errors.places(self._centres[applicants])
        mean, deviation = errors_at(posteriors, places, owner=np.arange(len(applicants)))
        parts = []
        for own, aims in ((~is_lost, _AIMS), (is_lost, _WIDER_AIMS)):
            past = np.outer(deviation[own], aims).clip(max=self._ledger.ceiling / 2)
            correction = mean[own, None] - self.way[applicants[own], None] * past
            parts.append(self._corrected(applicants[own], correction))
        return Proposals.join(parts)

    def _corrected(self, applicants: Ints, correction: Floats) -> Proposals:
        """Search once for each of an applicant's corrections. The first plan is the new centre."""
        imagined = self._ledger.imagined
        count = correction.shape[1]
        row = applicants.repeat(count)
        query = replace(imagined.select(row), correction=correction.ravel())
        denied = np.flatnonzero(query.own_gap > 0) if len(row) else row
        if not len(denied):
            return Proposals(denied, query.start[denied])
        plans = self._search.next_plans(query.select(denied), self._taken[row[denied]])
        plans.row = denied[plans.row]
        centres = plans[plans.row % count == 0]
        self._centres[row[centres.row]] = query.apply(centres.row, centres.values)[0]

        short = np.setdiff1d(denied[denied % count == count - 1], plans.row)
        plans.row = row[plans.row]
        if not len(short) or self._search.is_policy_alone:
            return plans
        return Proposals.join([plans, self._near_summits(query.select(short), row[short])])

    def _near_summits(self, query: Query, row: Ints) -> Proposals:
        """Where the safest aim is out of reach, come as near as can be without wasteful changes."""
        stand_in = self._ledger.stand_in
        own = np.arange(len(row))
        summits = self._search.summits(query, self._taken[row])
        self.summits[row] = summits
        leads = stand_in.leads(query.apply(own, summits)[0])
        query = replace(query, correction=self.way[row] * stand_in.errors.size - leads)
        states = arrived(query, own, summits)
        states = tighten(query, stand_in.actions.thresholds, states[states.solved])
        return Proposals(row[states.row], states.values)

    def around(
        self, applicants: Ints, posteriors: list[Posterior], searched: Proposals, to_beat: Floats
    ) -> Candidates:
        """List by applicant the `searched` plans and the best neighbours, if under `to_beat`."""
        ledger = self._ledger
        plans = Proposals(searched.row, searched.values, found_by=_SEARCHED)
        anchors = distinct(Proposals.join([searched, self._answers_to_build_on(applicants)]))
        if len(anchors) and not self._search.is_policy_alone:
            neighbours = self._neighbours(applicants, posteriors, anchors, to_beat)
            plans = Proposals.join([plans, neighbours])
        plans = ledger.unasked(plans)
        pool = ledger.candidates(plans)
        changed = pool.values != ledger.query.start[pool.row]
        is_useful = (pool.price < to_beat[pool.row]) & is_new(self._taken, pool.row, changed)
        pool = pool[is_useful]

        places = ledger.stand_in.errors.places(pool.matrix)
        mean, deviation = errors_at(posteriors, places, owner=applicants.searchsorted(pool.row))
        chance = chance_of(self.hopes(pool) + mean, deviation, ceiling=ledger.ceiling)
        worth = chance * (to_beat[pool.row] - pool.price)
        worth[plans.found_by[is_useful] == _SEARCHED] = np.inf  # the safe plans are among these
        return pool[best_in_groups(pool.row, -worth, SIZE)]

    def _answers_to_build_on(self, applicants: Ints) -> Proposals:
        """Return each applicant's best plan, and the failures that promise most."""
        ledger = self._ledger
        answers = ledger.answers[np.isin(ledger.answers.row, applicants)]
        is_miss = np.isfinite(answers.lead) & ~ledger.succeeds(answers.lead)
        misses = answers[is_miss & (ledger.steps(answers) > 0)]
        way_left = misses.lead / np.minimum(ledger.own_leads[misses.row], -ROUNDING)
        promise = misses.price / np.maximum(1 - way_left, 1e-3)  # the whole way, at its own rate
        misses = misses[best_in_groups(misses.row, promise, _NEAR_MISSES)]
        best = ledger.best()
        return Proposals.join([best.plans[np.isin(best.row, applicants)], misses.plans])

    def _neighbours(
        self, applicants: Ints, posteriors: list[Posterior], anchors: Proposals, to_beat: Floats
    ) -> Proposals:
        """Return the likeliest savings among the plans one change away from an anchor."""
        ledger = self._ledger
        owners = rising(ledger.imagined.select(anchors.row))
        states = arrived(owners, np.arange(len(anchors)), anchors.values)
        parent, feature = np.nonzero(states.changed)
        drops = Moves(parent, feature, owners.start[parent, feature])
        moves = Moves.join([options_around(owners, self._search.actions, states), drops])
        room = to_beat[anchors.row] - ledger.price(anchors)
        saving = room[moves.parent] - added_cost(owners, states, moves)
        kept = np.flatnonzero(saving > 0)
        kept = kept[np.argsort(moves.parent[kept], kind="stable")]
        moves = moves[kept]

        # There are thousands, so take the error near an anchor to be about that at the anchor.
        owner = applicants.searchsorted(anchors.row)
        places = ledger.stand_in.errors.places(states.matrix)
        mean, deviation = errors_at(posteriors, places, owner=owner)
        size = np.array([posterior.size for posterior in posteriors])
        deviation = np.hypot(deviation, size[owner] / 2)
        outcome = score_moves(owners, states, moves)
        lead = mean[moves.parent] - outcome.gap
        chance = chance_of(lead, deviation[moves.parent], ceiling=ledger.ceiling)
        chance[outcome.violation > 0] = 0.0

        # Along one feature of one anchor, keep one plan that should work and one that should not.
        line = 2 * (moves.parent * len(owners.problem.space) + moves.feature) + (lead > 0)
        row = anchors.row[moves.parent]
        best = best_in_groups(row, -chance * saving[kept], _NEIGHBOURS, line)
        best = best[chance[best] > _LEAST_CHANCE]
        return Proposals(row[best], values_after(anchors.values, moves[best]))
