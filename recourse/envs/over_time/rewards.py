"""The reward terms of `recourse.rewards`, on a problem with actions."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Bools, Floats
from ...errors import SettingError
from ...problem.actions.dynamics import States
from ...problem.problem import Problem
from ..rewards import Attributed, Cost, Reward, Success, Sum, Term, bind


@dataclass
class EpisodeStates(States):
    """States with what has been spent on the way. A reward term's `Step` holds two of these."""

    cost: Floats
    months: Floats

    @property
    def matrix(self) -> Floats:
        return self.cells

    @property
    def changed(self) -> Bools:
        """Whether each action has been tried."""
        return self.taken > 0

    @property
    def distance(self) -> Floats:
        return np.maximum(self.gap, 0.0)


def bind_over_time(reward: Term | None, problem: Problem) -> Reward:
    """Make a reward ready for use. The default sums to minus the problem's own cost."""
    given = Sum(()) + (Success(bonus=0.0) + Cost() if reward is None else reward)
    assert isinstance(given, Sum)
    terms = tuple((weight, _adapted(term, problem)) for weight, term in given.terms)
    return bind(Sum(terms), problem)


def _adapted(term: Term, problem: Problem) -> Term:
    if isinstance(term, Attributed):
        raise SettingError(
            "reward: Attributed credits the changes of features, and this problem has actions. "
            "Use Progress."
        )
    if isinstance(term, Success) and term.penalty is None:
        return replace(term, penalty=problem.failure_cost)
    return term
