"""The episodes on which an agent for actions over time is trained."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...density.blends import exchanged
from ...density.training import training_rows
from ...errors import ProblemError
from ...problem.actions.dynamics import Branches
from ...problem.problem import Problem
from ...problem.query import Query, is_denied
from ...sequential.world import World

if TYPE_CHECKING:  # it brings in torch
    from ..training import Monitor

_MOST_ROWS = 40_000
_MOST_CELLS = 2_000_000  # of the applicants, and of their limits
_EXCHANGED = 0.25  # the share of a blend's cells that come from other rows
MOST_FOLLOWED = 8  # options from one visited state, in a problem that has more


def practice_rows(problem: Problem, *, count: int, seed: int) -> Query:
    """Return about `count` denied applicants: training rows, and blends of them.

    An agent sees each applicant hundreds of times, and would learn a few thousand by heart.
    """
    query = training_rows(problem, _MOST_ROWS)
    denied = _denied(query)
    if not len(denied):
        raise ProblemError(
            "No row of the data misses the target, so there is nothing to train on. "
            "Add such rows, or use Greedy, which needs none."
        )
    count = min(count, _MOST_ROWS, _MOST_CELLS // (query.origin.shape[1] + len(problem.dynamics)))
    rng = np.random.default_rng(seed)
    own = rng.permutation(denied)[:count]
    blended = rng.choice(denied, count - len(own))
    donors = query.origin[denied]
    cells = exchanged(problem, query.origin[blended], donors, share=_EXCHANGED, rng=rng)
    rows = replace(
        query.select(np.append(own, blended)), origin=np.vstack([query.origin[own], cells])
    )
    return rows.select(_denied(rows))


def _denied(query: Query) -> Ints:
    return np.flatnonzero(is_denied(query.own_gap))


class Practice:
    """Episodes that run side by side. One that ends starts again with another applicant.

    They never give up while an action is left, so that an agent learns what going on would cost.
    """

    def __init__(self, applicants: Query, *, count: int, seed: int) -> None:
        self.world = World(applicants)
        self.rng = np.random.default_rng(seed)
        starts = self.world.start()
        self._starts = starts[can_act(self.world.ranges(starts))]
        if not len(self._starts):
            raise ProblemError(
                "No denied row of the data can take any action, so there is nothing to train on. "
                "Check each action's requires."
            )
        self.states = self._starts[self.rng.integers(len(self._starts), size=count)]
        self._spent = np.zeros(count)
        self._ended: list[tuple[Floats, Bools]] = []

    def advance(self, branches: Branches, taken: Ints, goes_on: Bools) -> tuple[Ints, Bools]:
        """Take one of the `branches` in each episode, and draw its outcome.

        Args:
            taken: For each episode, the number of its choice.
            goes_on: For each of the branches' states, whether an episode would continue there.

        Returns:
            The state of the branches that each episode came to, and whether it continues.
        """
        fails = self.rng.random(len(taken)) >= branches.chance[taken]
        reached = branches.outcome[taken, fails.astype(int)]
        self.states = branches.states[reached]
        self._spent += branches.cost[taken]
        ended = ~goes_on[reached]
        self._ended.append((self._spent[ended], self.states.gap[ended] <= 0))
        self._spent[ended] = 0.0
        self.states[ended] = self._starts[self.rng.integers(len(self._starts), size=ended.sum())]
        return reached, ~ended

    def report_to(self, monitor: Monitor, steps: int) -> None:
        """Add the episodes that have ended since the last call to the learning curve."""
        spent, succeeded = map(np.concatenate, zip(*self._ended, strict=True))
        self._ended = []
        returns = -(spent + self.world.failure_cost * ~succeeded)
        monitor.record(steps, returns / monitor.unit, succeeded, spent)


def can_act(ranges: Ints) -> Bools:
    """Mark the states, of `World.ranges`, in which some action is allowed."""
    return np.asarray((ranges[:, :, 0] <= ranges[:, :, 1]).any(axis=1))
