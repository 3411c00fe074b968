"""A batch of episodes on a problem with actions."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Bools, Floats, Ints, Singles
from ...density.training import training_rows
from ...problem.actions.dynamics import Choices, States
from ...problem.problem import Problem
from ...problem.query import Query
from ...sequential.options import Options, scaled_choices
from ...sequential.world import World
from ..checks import observer_class
from ..episodes import BaseEpisodes, Result
from ..population import MOST_TRAINING_ROWS, DeniedDraws
from ..rewards import Step, Term
from .observation import ActionObserver
from .rewards import EpisodeStates, bind_over_time

_NO_AMOUNT = (1, 0)  # the range of an action that is not allowed
_NOBODY = (
    "No row of the data misses the target and can take an action, so there is nobody "
    'to draw. Add such rows, or reset with options={"row": ...}.'
)


def with_giving_up(allowed: Bools) -> Bools:
    """Add to each state's mask the last choice, which gives up and is always legal."""
    return np.column_stack([allowed, np.ones(len(allowed), bool)])


class ActionEpisodes(BaseEpisodes):
    """`count` episodes that step together. The settings are those of `RecourseEnv`.

    A choice is one of the `options`, or an action if `hybrid`. One more, the last, gives up.
    """

    def __init__(
        self,
        problem: Problem,
        count: int,
        *,
        reward: Term | None = None,
        observer: type[ActionObserver] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(problem, count, **settings)
        self.options = Options(problem)
        self.observer = observer_class(observer, ActionObserver)(problem)
        self.reward = bind_over_time(reward, problem)
        self.n_choices = len(problem.dynamics if self.hybrid else self.options) + 1
        self.most_steps = 4 * problem.dynamics.horizon + 8  # only illegal actions can use these up

    @property
    def cost(self) -> Floats:
        return self.state.cost

    @cached_property
    def _denied(self) -> tuple[World, EpisodeStates, DeniedDraws]:
        """A black box scores a training row only once an episode draws it."""
        query = training_rows(self.problem, MOST_TRAINING_ROWS)
        ranges = World(query).ranges(self.problem.dynamics.start(query.origin))
        query = query.select((ranges[:, :, 0] <= ranges[:, :, 1]).any(axis=1))
        world = World(query)
        roots = _as_episodes(world.start() if query.on_copy else world.dynamics.start(query.origin))
        if not query.on_copy:
            roots.gap = np.full(len(roots), np.nan)
        return world, roots, DeniedDraws(roots.gap, partial(_first_gaps, query), nobody=_NOBODY)

    def _start(self, given: Query | None) -> None:
        if given is None:
            self.world, self._roots, self._draws = self._denied
        else:
            self.world = World(given)
            self._roots = _as_episodes(self.world.start())
        self.state, self._frozen = self._draw(self.count)
        self._update_mask()

    def restart(self, which: Bools) -> None:
        self.state = self.state[np.arange(self.count)]  # a reward term may have kept the old one
        self.state[which], self._frozen[which] = self._draw(int(which.sum()))
        self.steps[which] = 0
        self._update_mask()

    def _draw(self, count: int) -> tuple[EpisodeStates, Bools]:
        """Return first states, and the actions that are frozen in each."""
        if self._drawn:
            states = self._roots[self._draws(count, self.rng)]
        else:
            states = self._roots[self._given_rows(len(self._roots), count)]
        frozen = np.zeros(states.taken.shape, bool)
        if self._freezes:
            ranges = self.world.ranges(states)
            frozen = self._drawn_frozen(ranges[:, :, 0] <= ranges[:, :, 1])
        return states, frozen

    def _update_mask(self) -> None:
        self._ranges = self.world.ranges(self.state)
        self._ranges[self._frozen | ~self.world.is_open(self.state)[:, None]] = _NO_AMOUNT
        if self.hybrid:
            self.mask = with_giving_up(self._ranges[:, :, 0] <= self._ranges[:, :, 1])
        else:
            self._indices = self.options.indices(self.world, self.state, self._ranges)
            self.mask = with_giving_up(self._indices >= 0)

    def observe(self, which: Bools | slice = slice(None)) -> Singles:
        return self.observer(self.state[which], self._ranges[which])

    def step(self, choice: ArrayLike, amount: ArrayLike | None = None) -> Result:
        """Take an action in each episode, and draw whether it works."""
        chosen, amounts = self._checked(choice, amount)
        illegal = ~self.mask[np.arange(self.count), chosen]
        gives_up = chosen == self.n_choices - 1
        acting = np.flatnonzero(~illegal & ~gives_up)
        if amounts is None:
            option = chosen[acting]
            index = self._indices[acting, option]
            choices = Choices(state=acting, action=self.options.action[option], index=index)
        else:
            choices = scaled_choices(
                self.world,
                self.state,
                self._ranges,
                state=acting,
                action=chosen[acting],
                amount=amounts[acting],
            )
        before = self.state
        self.state = before[np.arange(self.count)]
        self.state[acting] = self._outcomes(before, choices)
        self.steps += 1
        self._update_mask()

        # Stalling counts as giving up. If it were a truncation, it would escape the failure's cost.
        is_stuck = ~self.mask[:, :-1].any(axis=1) | (self.steps >= self.most_steps)
        ended = gives_up | is_stuck
        succeeded = self.state.gap <= 0
        states: dict[str, Any] = {"before": before, "after": self.state}
        step = Step(query=self.world.query, succeeded=succeeded, ended=ended, **states)
        return Result(
            reward=self.reward(step) - self.illegal_penalty * illegal,
            terminated=ended,
            truncated=np.zeros(self.count, bool),
            succeeded=succeeded,
            illegal=illegal,
        )

    def _outcomes(self, states: EpisodeStates, choices: Choices) -> EpisodeStates:
        """Draw one outcome of each choice. Only that one is scored."""
        branches = self.world.branches(states, choices, scored=False)
        fails = self.rng.random(len(choices)) >= branches.chance
        new = branches.states[branches.outcome[np.arange(len(choices)), fails.astype(int)]]
        return EpisodeStates(
            row=new.row,
            cells=new.cells,
            taken=new.taken,
            gap=self.world.gap(new),
            cost=states.cost[choices.state] + branches.cost,
            months=states.months[choices.state] + branches.months,
        )


def _first_gaps(query: Query, row: Ints) -> Floats:
    return World(query.select(row)).start().gap


def _as_episodes(start: States) -> EpisodeStates:
    return EpisodeStates(
        row=start.row,
        cells=start.cells,
        taken=start.taken,
        gap=start.gap,
        cost=np.zeros(len(start)),
        months=np.zeros(len(start)),
    )
