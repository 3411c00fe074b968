"""Reward terms for training agents. Add them, scale them, or write your own.

Example:
    >>> reward = rc.rewards.Success() + 2 * rc.rewards.Cost()
    >>> untrained = rc.PPO(reward=reward)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Bools, Floats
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
    """One step of a batch of episodes, which a reward term is given.

    Attributes:
        query: The applicants.
        before, after: The states, each with its `values`, `changed`, `cost` and `gap`. After an
            illegal action, they are equal.
        succeeded, ended: For each episode, whether it has reached the target, and has ended.

    Example:
        >>> def dislike_of_debt_changes(step):
        ...     return -1.0 * (step.ended & step.after.changed[:, 1])
        >>> from recourse.envs import RecourseEnv
        >>> env = RecourseEnv(problem, actions="hybrid", reward=dislike_of_debt_changes)
        >>> observation, info = env.reset(options={"row": denied.loc["Bob"]})
        >>> env.step((1, -1.0))[1]  # the reward when Bob cuts his debt
        -1.0
    """

    query: Query
    before: State
    after: State
    succeeded: Bools
    ended: Bools


class Reward:
    """The base class of terms. A term gives one number for each episode in a `Step`.

    Terms can be added to each other and to plain functions, and multiplied by numbers.

    Example:
        >>> class Effort(rc.rewards.Reward):
        ...     def __call__(self, step):
        ...         return np.full(len(step.ended), -1.0)
        >>> from recourse.envs import RecourseEnv
        >>> env = RecourseEnv(problem, actions="hybrid", reward=3 * Effort())
        >>> observation, info = env.reset(options={"row": denied.loc["Bob"]})
        >>> env.step((1, -1.0))[1]
        -3.0
    """

    def __call__(self, step: Step) -> Floats:
        raise NotImplementedError

    def bound_to(self, problem: Problem) -> Reward:
        """Return the term to use on `problem`. Override this to work something out once."""
        return self

    def __add__(self, other: Term) -> Reward:
        return Sum((*terms_of(self), *terms_of(other)))

    def __radd__(self, other: Term) -> Reward:
        return Sum((*terms_of(other), *terms_of(self)))

    def __mul__(self, factor: float) -> Reward:
        if not is_number(factor):
            raise SettingError(f"A reward can be multiplied by a number, not by {factor!r}.")
        return Sum(tuple((factor * weight, term) for weight, term in terms_of(self)))

    __rmul__ = __mul__


Term = Callable[[Step], Floats]


@dataclass(frozen=True)
class Sum(Reward):
    terms: tuple[tuple[float, Term], ...]

    def __call__(self, step: Step) -> Floats:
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


def terms_of(term: Any) -> tuple[tuple[float, Term], ...]:
    """List a reward's terms, each with its weight."""
    if isinstance(term, type) or not callable(term):
        raise SettingError(f"reward must be a term such as Cost(), or a function, not {term!r}.")
    return term.terms if isinstance(term, Sum) else ((1.0, term),)


def bind(reward: Term | None, problem: Problem) -> Reward:
    """Make a user's reward, or the default one, ready for use."""
    return Sum(terms_of(default() if reward is None else reward)).bound_to(problem)


def default() -> Reward:
    """Make the reward that agents use unless they are given another.

    Returns:
        `Success() + Cost() + Progress()`.

    Example:
        >>> reward = rc.rewards.default() + 0.5 * rc.rewards.Sparsity()
        >>> [type(term).__name__ for weight, term in reward.terms]
        ['Success', 'Cost', 'Progress', 'Sparsity']
    """
    return Success() + Cost() + Progress()


@dataclass(frozen=True)
class Success(Reward):
    """A reward for reaching the target, and a penalty for ending without it.

    Args:
        bonus: The reward for success.
        penalty: What failure takes away. By default it is the cost of the two largest changes,
            so that giving up seldom pays.

    Example:
        >>> from recourse.envs import RecourseEnv
        >>> env = RecourseEnv(problem, actions="hybrid", reward=rc.rewards.Success(bonus=5))
        >>> observation, info = env.reset(options={"row": denied.loc["Bob"]})
        >>> env.step((1, -1.0))[1]  # the reward when Bob cuts his debt
        5.0
    """

    bonus: float = 1.0
    penalty: float | None = None

    def bound_to(self, problem: Problem) -> Reward:
        space = problem.space
        largest = np.sort(space.cost(space.every, space.low, space.high))[-2:].sum()
        return replace(self, penalty=float(largest)) if self.penalty is None else self

    def __call__(self, step: Step) -> Floats:
        return np.where(step.succeeded, self.bonus, -(self.penalty or 0.0) * step.ended)


@dataclass(frozen=True)
class Cost(Reward):
    """Minus the cost of the change, `change_cost` included.

    Example:
        >>> from recourse.envs import RecourseEnv
        >>> env = RecourseEnv(problem, actions="hybrid", reward=rc.rewards.Cost())
        >>> observation, info = env.reset(options={"row": denied.loc["Bob"]})
        >>> round(env.step((1, -1.0))[1], 2)  # the reward when Bob cuts his debt to 9
        -0.4
    """

    def __call__(self, step: Step) -> Floats:
        return step.before.cost - step.after.cost


@dataclass(frozen=True)
class Sparsity(Reward):
    """Minus 1 for each feature changed.

    Example:
        >>> from recourse.envs import RecourseEnv
        >>> env = RecourseEnv(problem, actions="hybrid", reward=rc.rewards.Sparsity())
        >>> observation, info = env.reset(options={"row": denied.loc["Bob"]})
        >>> env.step((1, -1.0))[1]  # the reward when Bob changes his debt
        -1.0
    """

    def __call__(self, step: Step) -> Floats:
        return (step.before.changed.sum(axis=1) - step.after.changed.sum(axis=1)).astype(float)


class Potential(Reward):
    """The base class of terms that give hints on the way, and leave the best plan the best.

    A subclass implements `potential`, which says how promising each state is. The reward is the
    rise in that, and it counts as zero at the end of an episode.

    Example:
        >>> class LowDebt(rc.rewards.Potential):
        ...     def potential(self, query, state):
        ...         return -state.values[:, 1]
        >>> from recourse.envs import RecourseEnv
        >>> env = RecourseEnv(problem, actions="hybrid", reward=LowDebt())
        >>> observation, info = env.reset(options={"row": denied.loc["Bob"]})
        >>> env.step((1, -1.0))[1]  # from -12 to the end
        12.0
    """

    def potential(self, query: Query, state: State) -> Floats:
        raise NotImplementedError

    def __call__(self, step: Step) -> Floats:
        after = np.where(step.ended, 0.0, self.potential(step.query, step.after))
        return after - self.potential(step.query, step.before)


@dataclass(frozen=True)
class Progress(Potential):
    """A reward for coming nearer to the target and to keeping the rules. See `Potential`.

    Example:
        >>> from recourse.envs import RecourseEnv
        >>> env = RecourseEnv(problem, actions="hybrid", reward=rc.rewards.Progress())
        >>> observation, info = env.reset(options={"row": denied.loc["Bob"]})
        >>> env.step((1, -1.0))[1] > 0  # the reward when Bob cuts his debt
        True
    """

    def potential(self, query: Query, state: State) -> Floats:
        return -np.minimum(state.distance, _FARTHEST)


class Attributed(Potential):
    """Shaping by how much of the harm that `method` lays on features has been undone.

    A change undoes its feature's harm as far as it goes towards the background's mean. The harms
    share out the applicant's distance to success, and are worked out once for each applicant.

    Args:
        method: An attribution method, fitted or not.

    Example:
        >>> from recourse.envs import RecourseEnv
        >>> reward = rc.rewards.Attributed(rc.Shapley())
        >>> env = RecourseEnv(problem, actions="hybrid", reward=reward)
        >>> observation, info = env.reset(options={"row": denied.loc["Bob"]})
        >>> env.step((1, -1.0))[1] > 0  # the reward when Bob cuts his debt
        True
    """

    def __init__(self, method: Attributor) -> None:
        check_attributor("Attributed's method", method)
        self.method = method
        self._known: tuple[Query, Floats, Floats] | None = None

    def bound_to(self, problem: Problem) -> Reward:
        return Attributed(self.method.fitted_to(problem))

    def potential(self, query: Query, state: State) -> Floats:
        if self._known is None or self._known[0] is not query:
            self._known = (query, np.full(query.start.shape, np.nan), np.zeros(query.start.shape))
        _, shares, ways = self._known
        # On a copy, one batch is quickest. A black box is asked only as episodes need it.
        if np.isnan(shares[state.row, 0]).any():
            wanted = np.arange(len(query)) if query.on_copy else np.unique(state.row)
            new = wanted[np.isnan(shares[wanted, 0])]
            shares[new], ways[new] = self._shares(query.select(new))
        harm = shares[state.row]
        way = ways[state.row]
        moved = (state.values - query.start[state.row]) / np.where(way == 0, 1, way)
        undone = np.where(way == 0, state.changed, np.clip(moved, 0, 1))
        return -np.sum(harm * (1 - undone), axis=1)

    def _shares(self, query: Query) -> tuple[Floats, Floats]:
        """Return each feature's share of the distance to success, and the way that undoes it."""
        harm, way = harms(self.method, query)
        distance = np.minimum(start(query, np.arange(len(query))).distance, _FARTHEST)
        share = harm / np.maximum(harm.sum(axis=1, keepdims=True), 1e-12)
        return share * distance[:, None], way


@dataclass(frozen=True)
class DataDistance(Reward):
    """At the end, minus the distance from the final row to the nearest training row.

    Args:
        neighbours: Leave this out. It is filled in with up to 1,000 of the problem's rows.

    Example:
        >>> from recourse.envs import RecourseEnv
        >>> env = RecourseEnv(problem, actions="hybrid", reward=rc.rewards.DataDistance())
        >>> observation, info = env.reset(options={"row": denied.loc["Bob"]})
        >>> env.step((1, -1.0))[1] < 0  # no training row has Bob's new debt of 9
        True
    """

    neighbours: Neighbours | None = None

    def bound_to(self, problem: Problem) -> Reward:
        return DataDistance(Neighbours(problem))

    def __call__(self, step: Step) -> Floats:
        assert self.neighbours is not None
        reward = np.zeros(len(step.after))
        reward[step.ended] = -self.neighbours.distance(step.after.matrix[step.ended])
        return reward
