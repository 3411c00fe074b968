"""What the black box has said about each applicant's plans, and what it may still be asked."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...arrays import Batch, Bools, Floats, Ints, numbered
from ...plans.check import Proposals, feasible
from ...problem.meter import Metered
from ...problem.query import Query
from ..tighten import cuts
from .errors import Posterior
from .stand_in import StandIn, ceiling, real_leads

# Takes applicants, and plans for them as positions and values. Of two plans, the lower is better.
Pricing = Callable[[Query, Ints, Floats], Floats]


@dataclass
class Candidates(Batch):
    """Plans that keep every limit and rule."""

    row: Ints
    values: Floats
    matrix: Floats  # the final rows
    price: Floats
    guess: Floats  # the stand-in's lead
    lead: Floats  # the black box's: NaN until it is asked, and -inf if it gives no score

    @property
    def plans(self) -> Proposals:
        return Proposals(self.row, self.values)


class Ledger:
    """The answers for a batch of applicants. Their own rows go with the first call.

    Args:
        query: The applicants, with the rows that each may still have scored.
        stand_in: That of the problem's model.
        pricing: Ranks plans, if their cost does not.

    Attributes:
        imagined: The applicants, put to the stand-in.
        answers: By applicant, in the order in which they were asked.
    """

    def __init__(self, query: Metered, stand_in: StandIn, pricing: Pricing | None) -> None:
        self.query = query
        self.stand_in = stand_in
        self.imagined = stand_in.imagined(query)
        self.ceiling = ceiling(query.problem)
        self._pricing = pricing
        everyone = np.arange(len(query))
        self._own = self.candidates(Proposals(everyone, query.start))
        self.answers = self._own[everyone[:0]]
        self._asked = set(_keys(self._own.plans))

    @property
    def has_asked(self) -> bool:
        """Whether the first call has been made."""
        return len(self.answers) > 0

    @property
    def own_leads(self) -> Floats:
        """Those of the applicants' own rows: the stand-in's, until the black box has been asked."""
        return self._own.lead if self.has_asked else self._own.guess

    @property
    def is_denied(self) -> Bools:
        """Mark the applicants who need a plan, as far as is known."""
        return np.isfinite(self.own_leads) & ~self.succeeds(self.own_leads)

    @property
    def rows_left(self) -> Floats:
        """How many more plans each applicant may have scored, or steps in the final check."""
        return self.query.rows_left - (not self.has_asked)

    def succeeds(self, lead: Floats) -> Bools:
        return (lead >= 0) & (lead <= self.ceiling)

    def steps(self, plans: Candidates) -> Ints:
        """Count the changes of each plan."""
        return np.count_nonzero(plans.values != self.query.start[plans.row], axis=1)

    def price(self, plans: Proposals) -> Floats:
        return (self._pricing or Query.cost)(self.imagined, plans.row, plans.values)

    def unasked(self, plans: Proposals) -> Proposals:
        """Keep once each plan that is feasible and not yet asked: by applicant, and in order."""
        plans = distinct(plans)
        plans = plans[np.array([key not in self._asked for key in _keys(plans)], bool)]
        return plans[feasible(self.imagined, plans)]

    def candidates(self, plans: Proposals) -> Candidates:
        """Work out the final rows, prices and guesses of feasible plans."""
        matrix, _ = self.imagined.apply(plans.row, plans.values)
        return Candidates(
            row=plans.row,
            values=plans.values,
            matrix=matrix,
            price=self.price(plans),
            guess=self.stand_in.leads(matrix),
            lead=np.full(len(plans), np.nan),
        )

    def ask(self, wanted: Proposals) -> bool:
        """Score in one call as many of the `wanted` plans as the budget allows. Say if any was."""
        new = self.candidates(self.unasked(wanted))
        new = new[self._is_affordable(new)]
        is_first_call = not self.has_asked
        if is_first_call:
            new = Candidates.join([self._own, new])
        new.lead = real_leads(self.query, new.row, new.matrix)
        if is_first_call:
            self._own = new[: len(self.query)]
        self._asked.update(_keys(new.plans))
        answers = Candidates.join([self.answers, new])
        self.answers = answers[np.argsort(answers.row, kind="stable")]
        return len(new) > 0

    def _is_affordable(self, new: Candidates) -> Bools:
        """The final check scores every step of the plan, and any of these may become the plan."""
        owner, rank = numbered(np.bincount(new.row, minlength=len(self.query)))
        offset = owner * (new.values.shape[1] + 1)  # so that a running maximum starts afresh
        most_steps = np.maximum.accumulate(self.steps(new) + offset) - offset
        best = self.best()
        steps_of_best = np.zeros(len(self.query), int)
        steps_of_best[best.row] = self.steps(best)
        needed = rank + 1 + np.maximum(most_steps, steps_of_best[owner])
        return np.asarray(needed <= self.rows_left[owner])

    def best(self) -> Candidates:
        """Return the best success of each applicant who has one; of equals, the shortest."""
        plans = self.answers[self.succeeds(self.answers.lead) & self.is_denied[self.answers.row]]
        if self._pricing is not None:  # by which a plan that is not tight may look better
            shorter, plan = cuts(self.query, plans.plans)
            successes = set(_keys(plans.plans))
            is_loose = np.array([key in successes for key in _keys(shorter)], bool)
            plans = plans[np.delete(np.arange(len(plans)), plan[is_loose])]
        length = np.abs(plans.values - self.query.start[plans.row]).sum(axis=1)
        order = np.lexsort((length, plans.price, plans.row))
        return plans[order[np.diff(plans.row[order], prepend=-1) > 0]]

    def posteriors(self, applicants: Ints) -> list[Posterior]:
        """Correct the stand-in for each of some applicants, by that one's answers alone."""
        errors = self.stand_in.errors
        is_wanted = np.isfinite(self.answers.lead) & np.isin(self.answers.row, applicants)
        answers = self.answers[is_wanted]
        places = errors.places(answers.matrix)
        wrong = answers.lead - answers.guess
        return [
            Posterior(errors.size, places[own], wrong[own]) for own in runs(answers.row, applicants)
        ]


def runs(row: Ints, applicants: Ints) -> list[slice]:
    """Return where each of `applicants` stands in the sorted `row`."""
    first = row.searchsorted(applicants).tolist()
    end = row.searchsorted(applicants, side="right").tolist()
    return list(map(slice, first, end, strict=True))


def distinct(plans: Proposals) -> Proposals:
    """Keep each plan once: by applicant, and in order."""
    first: dict[tuple[int, bytes], int] = {}
    for i, key in enumerate(_keys(plans)):
        first.setdefault(key, i)
    kept = np.array(list(first.values()), np.int64)
    return plans[kept[np.argsort(plans.row[kept], kind="stable")]]


def _keys(plans: Proposals) -> list[tuple[int, bytes]]:
    lines = (line.tobytes() for line in plans.values + 0.0)  # which makes -0.0 into 0.0
    return list(zip(plans.row.tolist(), lines, strict=True))
