"""Reward terms. Add them, scale them, or write your own: `Success() + 2 * Cost() + my_function`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..attribution.adverse import harms
from ..attribution.method import Attributor, check_attributor
from ..density.neighbours import Neighbours
from ..errors import SettingError, is_number
from ..problem.problem import Problem
from ..problem.query import Query
from .transition import State, start

_FARTHEST = 10.0  # a distance to success counts up to this


@dataclass(frozen=True)
class Step:
    """One step of a batch of episodes. After an illegal action, `after` equals `before`."""

    query: Query
    before: State
    after: State
    succeeded: Array
    ended: Array


class Reward:
    """Base of terms. A term gives one number for each episode in a `Step`."""

    def __call__(self, step: Step) -> Array:
        raise NotImplementedError

    def bound_to(self, problem: Problem) -> Reward:
        """Return the term to use on `problem`. Override this to work something out once."""
        return self

    def __add__(self, other: Term) -> Reward:
        return Sum((*_terms(self), *_terms(other)))

    def __radd__(self, other: Term) -> Reward:
        return Sum((*_terms(other), *_terms(self)))

    def __mul__(self, factor: float) -> Reward:
        if not is_number(factor):
            raise SettingError(f"A reward can be multiplied by a number, not by {factor!r}.")
        return Sum(tuple((factor * weight, term) for weight, term in _terms(self)))

    __rmul__ = __mul__


Term = Callable[[Step], Array]


@dataclass(frozen=True)
class Sum(Reward):
    terms: tuple[tuple[float, Term], ...]

    def __call__(self, step: Step) -> Array:
        total = np.zeros(len(step.after))
        for weight, term in self.terms:
            value = np.asarray(term(step), float)
            if value.shape not in ((), total.shape) or not np.isfinite(value).all():
                raise SettingError(f"reward: {term!r} must give a finite number for each episode.")
            total += weight * value
        return total

    def bound_to(self, problem: Problem) -> Reward:
        return Sum(
            tuple((w, t.bound_to(problem) if isinstance(t, Reward) else t) for w, t in self.terms)
        )


def _terms(term: Any) -> tuple[tuple[float, Term], ...]:
    if isinstance(term, type) or not callable(term):
        raise SettingError(f"reward must be a term such as Cost(), or a function, not {term!r}.")
    return term.terms if isinstance(term, Sum) else ((1.0, term),)


def bind(reward: Term | None, problem: Problem) -> Reward:
    """Make a user's reward, or the default one, ready for use."""
    return Sum(_terms(default() if reward is None else reward)).bound_to(problem)


def default() -> Reward:
    return Success() + Cost() + Progress()


@dataclass(frozen=True)
class Success(Reward):
    """`bonus` for reaching the target, and minus `penalty` for ending without it.

    The penalty defaults to the cost of the two largest changes, so that giving up seldom pays.
    """

    bonus: float = 1.0
    penalty: float | None = None

    def bound_to(self, problem: Problem) -> Reward:
        space = problem.space
        largest = np.sort(space.cost(space.every, space.low, space.high))[-2:].sum()
        return replace(self, penalty=float(largest)) if self.penalty is None else self

    def __call__(self, step: Step) -> Array:
        return np.where(step.succeeded, self.bonus, -(self.penalty or 0.0) * step.ended)


@dataclass(frozen=True)
class Cost(Reward):
    """Minus the cost of the change, `change_cost` included."""

    def __call__(self, step: Step) -> Array:
        return step.before.cost - step.after.cost


@dataclass(frozen=True)
class Sparsity(Reward):
    """Minus 1 for each feature changed."""

    def __call__(self, step: Step) -> Array:
        return step.before.changed.sum(axis=1) - step.after.changed.sum(axis=1)


class Potential(Reward):
    """Shaping by a potential that is zero at the end, which leaves the best plan the best."""

    def potential(self, query: Query, state: State) -> Array:
        raise NotImplementedError

    def __call__(self, step: Step) -> Array:
        after = np.where(step.ended, 0.0, self.potential(step.query, step.after))
        return after - self.potential(step.query, step.before)


@dataclass(frozen=True)
class Progress(Potential):
    """Shaping by the distance to the target and to keeping the rules."""

    def potential(self, query: Query, state: State) -> Array:
        return -np.minimum(state.distance, _FARTHEST)


class Attributed(Potential):
    """Shaping by how much of the harm that `method` lays on features has been undone.

    A change undoes its feature's harm as far as it goes towards the background's mean. The harms
    share out the applicant's distance to success, and are worked out once for all applicants.
    """

    def __init__(self, method: Attributor) -> None:
        check_attributor("Attributed's method", method)
        self.method = method
        self._known: tuple[Query, Array, Array] | None = None

    def bound_to(self, problem: Problem) -> Reward:
        return Attributed(self.method.fitted_to(problem))

    def potential(self, query: Query, state: State) -> Array:
        if self._known is None or self._known[0] is not query:
            harm, way = harms(self.method, query)
            distance = np.minimum(start(query, np.arange(len(query))).distance, _FARTHEST)
            share = harm / np.maximum(harm.sum(axis=1, keepdims=True), 1e-12)
            self._known = query, share * distance[:, None], way
        harm, way = (table[state.row] for table in self._known[1:])
        moved = (state.values - query.start[state.row]) / np.where(way == 0, 1, way)
        undone = np.where(way == 0, state.changed, np.clip(moved, 0, 1))
        return -np.sum(harm * (1 - undone), axis=1)


@dataclass(frozen=True)
class DataDistance(Reward):
    """At the end, minus the distance from the final row to the nearest training row."""

    neighbours: Neighbours | None = None

    def bound_to(self, problem: Problem) -> Reward:
        return DataDistance(Neighbours(problem))

    def __call__(self, step: Step) -> Array:
        assert self.neighbours is not None
        reward = np.zeros(len(step.after))
        reward[step.ended] = -self.neighbours.distance(step.after.matrix[step.ended])
        return reward
