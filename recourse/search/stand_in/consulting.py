"""Answer from a stand-in, with a few batched rounds of questions to the black box."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Ints, numbered, ranks_in_groups
from ...envs.transition import Moves, values_after
from ...plans.check import Proposals
from ...problem.meter import Metered
from ...problem.query import Query
from ..budget import metered_plans
from ..further import one_after_another
from ..searcher import Searcher
from ..tighten import MOST_ROUNDS, cuts
from . import exploring, settling
from .exploring import Questions
from .ledger import Ledger, runs
from .pool import Pools
from .stand_in import StandIn

_EXPLORING_ROUNDS = 4
_ROUNDS_TO_IMPROVE = 3  # of those, for one who has a plan, if rows have no limit
_MOST_A_ROUND = 32  # plans for one applicant, while exploring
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
        if self.max_calls is None:  # a meter would keep every row that is measured
            more = self.fallback.next_plans(applicants.select(left), taken[left])
        else:
            more = metered_plans(self.fallback.next_plans, query.select(left), taken[left])
        more.row = left[more.row]
        return Proposals.join([plans, more])

    @property
    def _is_ample(self) -> bool:
        return self.max_calls is None or self.max_calls >= _AMPLE

    def _ask_in_rounds(self, ledger: Ledger, pools: Pools) -> None:
        most_rounds = MOST_ROUNDS
        if self.max_calls is not None:
            most_rounds = min(max(self.max_calls // _ROWS_A_ROUND, _EXPLORING_ROUNDS), MOST_ROUNDS)
        is_exploring = np.ones(len(ledger.query), bool)
        settling_rounds = np.zeros(len(ledger.query), np.int64)
        for done in range(most_rounds):
            best = ledger.best()
            if done >= _EXPLORING_ROUNDS:
                is_exploring[:] = False
            elif done >= _ROUNDS_TO_IMPROVE and self.max_calls is None:
                is_exploring[best.row] = False

            wanted = [best.plans[:0]]
            if len(applicants := np.flatnonzero(is_exploring & ledger.is_denied)):
                chosen = _explored(ledger, pools, applicants, rounds_left=_EXPLORING_ROUNDS - done)
                wanted += [chosen.plans, *self._ahead_of_need(ledger, pools, chosen)]
                is_exploring[np.setdiff1d(best.row, chosen.plans.row)] = False
            plans = best[~is_exploring[best.row] | self._is_ample]
            if self.search.tighten and len(plans):
                wanted.append(settling.questions(ledger, plans, settling_rounds))
                settling_rounds[plans.row] += 1

            has_asked_more = ledger.ask(Proposals.join(wanted))
            may_explore = (is_exploring & ledger.is_denied).any()
            if not (has_asked_more or may_explore):
                return

    def _ahead_of_need(self, ledger: Ledger, pools: Pools, chosen: Questions) -> list[Proposals]:
        """List what may save a later round: cuts of likely plans, and trials for the hard cases."""
        can_spare = self._is_ample and ledger.has_asked
        wanted = []
        if self.search.tighten:
            is_early = ranks_in_groups(chosen.plans.row) < _CUT_AHEAD
            likely = chosen.plans[chosen.is_favourite | (is_early & can_spare)]
            wanted.append(cuts(ledger.query, likely)[0])
        if can_spare:
            hard = np.flatnonzero(pools.has_summit & ledger.is_denied)
            hard = np.setdiff1d(hard, ledger.best().row)
            wanted += [Proposals(hard, pools.summits[hard]), _far_ends(ledger.query, hard)]
        return wanted


def _explored(ledger: Ledger, pools: Pools, applicants: Ints, *, rounds_left: int) -> Questions:
    """Choose plans for this round's share of each applicant's rows."""
    share = np.ceil((ledger.rows_left - _USUAL_STEPS) / rounds_left)
    most = np.clip(share, 1, _MOST_A_ROUND).astype(np.int64)
    return exploring.questions(ledger, pools, applicants, most=most, is_last=rounds_left == 1)


def _far_ends(query: Query, applicants: Ints) -> Proposals:
    """List the plans of one change: to each level, and to either end of each amount."""
    space = query.problem.space
    levelled, level = numbered(np.array([len(feature.levels) for feature in space.features]))
    feature = np.concatenate([levelled, space.every, space.every])
    levels = np.broadcast_to(level, (len(applicants), len(level)))
    value = np.hstack([levels, query.low[applicants], query.high[applicants]])
    owner, place = np.nonzero(query.permits(applicants[:, None], feature, value))
    moves = Moves(applicants[owner], feature[place], value[owner, place])
    return Proposals(moves.parent, values_after(query.start, moves))


def _is_hopeless(ledger: Ledger, pools: Pools, applicants: Ints) -> Bools:
    """Say who stayed far short of the target, even at the best that the stand-in sees for them.

    The margin grows with whatever the black box gave that the stand-in did not foresee. And the
    score must have risen, since a model that stays flat may hide a plan anywhere.
    """
    if ledger.ceiling < np.inf:
        return np.zeros(len(applicants), bool)
    answers = ledger.answers[np.isfinite(ledger.answers.lead)]
    is_hopeless = pools.has_summit[applicants]
    posteriors = ledger.posteriors(applicants)
    for i, own in enumerate(runs(answers.row, applicants)):
        leads = answers.lead[own]
        errors = leads - answers.guess[own]
        surprise = errors.max() - errors[0]  # the first answer is about the applicant's own row
        margin = _HOPELESS * posteriors[i].size + 2 * surprise
        is_hopeless[i] &= leads[0] < leads.max() < -margin
    return is_hopeless
