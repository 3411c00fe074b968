"""Answer from a stand-in, with a few batched rounds of questions to the black box."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Ints
from ...plans.check import Proposals
from ...problem.meter import Metered
from ...problem.query import Query
from ..budget import metered_plans
from ..further import one_after_another
from ..searcher import Searcher
from ..tighten import MOST_ROUNDS, cuts
from . import exploring, settling
from .ledger import Ledger
from .pool import Pools
from .stand_in import StandIn

_EXPLORING_ROUNDS = 4
_ROUNDS_TO_IMPROVE = 2  # of those, for one who has a plan, if rows have no limit
_MOST_A_ROUND = 24  # plans for one applicant, while exploring
_ROWS_A_ROUND = 5  # a budget allows one round for so many of its rows
_USUAL_STEPS = 2
_AMPLE = 100  # rows, from which a budget can spare some to save calls
_CUT_AHEAD = 4  # plans whose cuts are then asked along with them
_HOPELESS = 5.0  # standard deviations of the stand-in's error, from the summit to the target


@dataclass(frozen=True)
class Consultant:
    """Finds plans that the black box has approved. Call it with some applicants.

    An applicant's rounds go first to finding a cheap plan, and then to making it tight.

    Attributes:
        search: The method's search, on the stand-in.
        fallback: A search on the black box itself, for those whom the stand-in fails.
        max_calls: The most rows for each plan of an applicant, the final check included.
    """

    stand_in: StandIn
    search: Searcher
    fallback: Searcher
    max_calls: int | None

    def __call__(self, query: Query) -> Proposals:
        if self.max_calls is None:
            return one_after_another(query, self._next_plans)
        return one_after_another(query, self._next_plans, spare=0)

    def _next_plans(self, applicants: Query, taken: Bools) -> Proposals:
        # The final check scores the applicant's own row again, and the ledger allows for the steps.
        query = Metered.of(applicants, np.inf if self.max_calls is None else self.max_calls - 1)
        preference = None if self.search.is_policy_alone else self.search.preference
        ledger = Ledger(query, self.stand_in, pricing=preference.price if preference else None)
        pools = Pools(ledger, self.search, taken)
        self._ask_in_rounds(ledger, pools)
        best = ledger.best()
        plans = Proposals(best.row, best.values, found_by=self.search.name)

        left = np.setdiff1d(np.flatnonzero(ledger.is_denied), best.row)
        left = left[ledger.rows_left[left] > 2 * len(self.fallback.actions)]  # one sweep, and more
        if not len(left) or self.search.is_policy_alone:
            return plans
        left = left[~_is_hopeless(ledger, pools, left)]
        if not len(left):
            return plans
        more = metered_plans(self.fallback.next_plans, query.select(left), taken[left])
        more.row = left[more.row]
        return Proposals.join([plans, more])

    def _ask_in_rounds(self, ledger: Ledger, pools: Pools) -> None:
        count = len(ledger.query)
        budget = np.inf if self.max_calls is None else self.max_calls
        is_ample = budget >= _AMPLE
        is_exploring = np.ones(count, bool)
        settling_rounds = np.zeros(count, np.int64)
        for done in range(int(np.clip(budget / _ROWS_A_ROUND, _EXPLORING_ROUNDS, MOST_ROUNDS))):
            best = ledger.best()
            if done >= _EXPLORING_ROUNDS:
                is_exploring[:] = False
            elif done >= _ROUNDS_TO_IMPROVE and self.max_calls is None:
                is_exploring[best.row] = False

            wanted = [best.plans[:0]]
            applicants = np.flatnonzero(is_exploring & ledger.is_denied)
            if len(applicants):
                wanted = self._explore(ledger, pools, applicants, done=done, is_ample=is_ample)
                is_exploring[np.setdiff1d(best.row, wanted[0].row)] = False
            plans = best[~is_exploring[best.row] | is_ample]
            if self.search.tighten and len(plans):
                wanted.append(settling.questions(ledger, plans, settling_rounds))
                settling_rounds[plans.row] += 1
            if not (ledger.ask(Proposals.join(wanted)) or (is_exploring & ledger.is_denied).any()):
                return

    def _explore(
        self, ledger: Ledger, pools: Pools, applicants: Ints, *, done: int, is_ample: bool
    ) -> list[Proposals]:
        """List the plans to try, cuts that may save a round, and summits for those with no plan."""
        rounds_left = _EXPLORING_ROUNDS - done
        share = np.ceil((ledger.rows_left - _USUAL_STEPS) / rounds_left)
        most = np.clip(share, 1, _MOST_A_ROUND).astype(np.int64)
        chosen = exploring.questions(ledger, pools, applicants, most=most, is_last=rounds_left == 1)
        plans = chosen.plans
        wanted = [plans]
        if self.search.tighten:
            rank = np.arange(len(plans)) - plans.row.searchsorted(plans.row)
            is_cut = chosen.is_favourite | ((rank < _CUT_AHEAD) & is_ample & (done > 0))
            wanted.append(cuts(ledger.query, plans[is_cut])[0])
        if is_ample and done:
            lost = np.setdiff1d(applicants, ledger.best().row)
            wanted.append(Proposals(lost, pools.summits[lost]))
        return wanted


def _is_hopeless(ledger: Ledger, pools: Pools, applicants: Ints) -> Bools:
    """Say who stayed far short of the target, even at the best that the stand-in sees for them.

    That counts only if the score did rise. A model that stays flat may hide a plan anywhere.
    """
    if ledger.ceiling < np.inf:
        return np.zeros(len(applicants), bool)
    highest = np.full(len(ledger.query), -np.inf)
    np.maximum.at(highest, ledger.answers.row, ledger.answers.lead)
    size = np.array([posterior.size for posterior in ledger.posteriors(applicants)])
    has_risen = (highest > ledger.own_leads)[applicants]
    has_summit = (pools.summits != ledger.query.start).any(axis=1)[applicants]
    return np.asarray(has_summit & has_risen & (highest[applicants] < -_HOPELESS * size))
