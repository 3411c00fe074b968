"""Choose the plans to ask the black box about: those that together should save the most.

This is Bayesian optimisation, with the stand-in as the prior mean. Draws of the stand-in's errors
show which few plans of the pool, asked together, leave the cheapest plan on average.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...plans.check import Proposals
from .ledger import Ledger, runs
from .pool import SIZE, Pools

_APPLICANTS_AT_ONCE = 128  # each has thousands of neighbours
_DRAWS = 256
_TAILS = 5  # degrees of freedom, since large errors are commoner than under a normal curve
# The share of a plan's cost that one more row must promise to save, and one more round.
_LEAST_A_ROW = 0.0004
_LEAST_A_ROUND = 0.005
# With no plan yet, failure counts as this share of a plan's cost worse than the dearest plan.
_FAILURE = 0.1
_FINAL_FAILURE = 3.0  # in the last round, or where the target is hard to reach
_SURE = 0.7  # the chance of being the best plan after a round, from which one is a favourite


@dataclass(frozen=True)
class Questions:
    """What to ask in one round, the most useful first, and which plans are all but sure to win."""

    plans: Proposals
    is_favourite: Bools


def questions(
    ledger: Ledger, pools: Pools, applicants: Ints, *, most: Ints, is_last: bool
) -> Questions:
    """Choose plans for some applicants, and none for one whom another round would hardly help.

    Args:
        most: For each applicant of the ledger, how many plans to choose at most.
        is_last: Whether no round of exploring follows.
    """
    batches = np.split(applicants, range(_APPLICANTS_AT_ONCE, len(applicants), _APPLICANTS_AT_ONCE))
    parts = [_questions(ledger, pools, some, most=most, is_last=is_last) for some in batches]
    return Questions(
        plans=Proposals.join([part.plans for part in parts]),
        is_favourite=np.concatenate([part.is_favourite for part in parts]),
    )


def _questions(
    ledger: Ledger, pools: Pools, applicants: Ints, *, most: Ints, is_last: bool
) -> Questions:
    posteriors = ledger.posteriors(applicants)
    best = ledger.best()
    has_plan = np.isin(np.arange(len(ledger.query)), best.row)
    is_lost = ~has_plan & ledger.has_asked
    searched = pools.searched(applicants, posteriors, is_lost[applicants])

    # Savings count against the best plan so far, or else against the price of failure.
    known = Proposals.join([searched, best.plans])
    unit = _highest(known.row, ledger.imagined.cost(known.row, known.values), len(has_plan))
    unit[unit == 0] = 1.0
    is_hard = is_lost & pools.has_summit
    to_beat = _highest(searched.row, ledger.price(searched), len(has_plan))
    to_beat += unit * np.where(is_last | is_hard, _FINAL_FAILURE, _FAILURE)
    to_beat[best.row] = best.price

    pool = pools.around(applicants, posteriors, searched, to_beat)
    places = ledger.stand_in.errors.places(pool.matrix)
    guess = pools.hopes(pool)
    saving = (to_beat[pool.row] - pool.price) / unit[pool.row]
    chosen: list[int] = []
    is_favourite: list[bool] = []
    for row, posterior, own in zip(applicants, posteriors, runs(pool.row, applicants), strict=True):
        leads = guess[own, None] + posterior.draws(places[own], _NOISE[: own.stop - own.start])
        savings = saving[own, None] * ledger.succeeds(leads)
        picks, saved = _best_together(savings, most=most[row])
        if has_plan[row] and saved.mean() < _LEAST_A_ROUND:
            continue
        chosen += [own.start + pick for pick in picks]
        is_favourite += list(np.mean((savings[picks] == saved) & (saved > 0), axis=1) > _SURE)
    return Questions(pool.plans[np.array(chosen, np.int64)], np.array(is_favourite, bool))


def _highest(row: Ints, values: Floats, count: int) -> Floats:
    """Return the highest of each of `count` applicants' values, or 0 if there is none."""
    highest = np.full(count, np.nan)
    np.fmax.at(highest, row, values)
    return np.nan_to_num(highest)


def _best_together(savings: Floats, *, most: int) -> tuple[list[int], Floats]:
    """Pick, one after another, the plan that adds most to the mean of the best saving.

    Args:
        savings: Of the shape (plans, draws): what each plan saves, which is 0 where it fails.

    Returns:
        The picks, and what the best of them saves in each draw.
    """
    picks: list[int] = []
    saved = np.zeros(_DRAWS)
    while len(picks) < min(most, len(savings)):
        gain = np.maximum(savings - saved, 0.0).mean(axis=1)
        if gain.max() <= _LEAST_A_ROW:
            break
        picks.append(int(gain.argmax()))
        saved = np.maximum(saved, savings[picks[-1]])
    return picks, saved


def _noise() -> Floats:
    """Draw from Student's t, the same for every applicant, so that batches do not matter."""
    rng = np.random.default_rng(0)
    normals = rng.standard_normal((SIZE, _DRAWS // 2))
    draws = normals / np.sqrt(rng.chisquare(_TAILS, _DRAWS // 2) / _TAILS)
    return np.hstack([draws, -draws])


_NOISE = _noise()
