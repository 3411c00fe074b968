"""A user's policy as the guide of the look-ahead, on a problem with actions."""

import numpy as np

from ..arrays import Floats, Ints, best_in_groups
from ..envs.checks import check_amounts
from ..envs.over_time.episodes import with_giving_up
from ..envs.over_time.observation import ActionObserver
from ..problem.actions.dynamics import STOP, Choices, States
from ..problem.problem import Problem
from ..sequential.guides import PolicyGuide
from ..sequential.options import scaled_choices
from ..sequential.planner import stops
from ..sequential.world import World
from .guides import PolicyFunction, as_key, read_hybrid

_FEW_OPTIONS = 24  # up to so many, the look-ahead tries them all
_FAVOURITES = 12


class ActionGuide(PolicyGuide):
    """Follows `policy(observations, masks)`, which sees what it saw in the environment."""

    def __init__(
        self, problem: Problem, policy: PolicyFunction, *, observer: ActionObserver, hybrid: bool
    ) -> None:
        super().__init__(problem)
        self._policy = policy
        self._observe = observer
        self._hybrid = hybrid
        self._is_checked = False

    def decide(self, world: World, states: States) -> Choices:
        """A policy that names only an illegal action stops."""
        liked, key = self._ranked(world, states)
        best = liked[best_in_groups(liked.state, key, 1)]
        choices = stops(len(states))
        choices.action[best.state] = best.action
        choices.index[best.state] = best.index
        return choices

    def choices(self, world: World, states: States) -> Choices:
        has_few = len(self.options) <= _FEW_OPTIONS
        if not len(states) or (has_few and not self._hybrid):
            if len(states) and not self._is_checked:  # or a faulty policy would go unnoticed
                self._ranked(world, states)
                self._is_checked = True
            return self.options.every(world, states)
        liked, key = self._ranked(world, states)
        acts = liked.action != STOP
        liked = liked[acts]
        liked = liked[best_in_groups(liked.state, key[acts], _FAVOURITES)]
        # Where the policy ranks no alternative, the look-ahead would have nothing to weigh.
        is_wide = has_few | (np.bincount(liked.state, minlength=len(states)) < 2)
        others = self.options.every(world, states)
        both = Choices.join([liked, others[is_wide[others.state]]])
        lines = np.column_stack([both.state, both.action, both.index])
        return both[np.unique(lines, axis=0, return_index=True)[1]]

    def _ranked(self, world: World, states: States) -> tuple[Choices, Floats]:
        """List by state the legal choices that the policy names, with a key: lowest is best."""
        ranges = world.ranges(states)
        rank = self._rank_hybrid if self._hybrid else self._rank_discrete
        acts, key, key_of_stopping = rank(world, states, ranges)
        may_stop = key_of_stopping < np.inf
        choices = Choices.join([acts, stops(len(states))[may_stop]])
        order = choices.state.argsort(kind="stable")
        return choices[order], np.append(key, key_of_stopping[may_stop])[order]

    def _rank_discrete(
        self, world: World, states: States, ranges: Ints
    ) -> tuple[Choices, Floats, Floats]:
        indices = self.options.indices(world, states, ranges)
        mask = with_giving_up(indices >= 0)
        key = as_key(self._policy(self._observe(states, ranges), mask.copy()), mask)
        named = (mask & (key < np.inf))[:, :-1]
        return self.options.choices(indices, named), key[:, :-1][named], key[:, -1]

    def _rank_hybrid(
        self, world: World, states: States, ranges: Ints
    ) -> tuple[Choices, Floats, Floats]:
        mask = with_giving_up(ranges[:, :, 0] <= ranges[:, :, 1])
        key, amounts = read_hybrid(self._policy(self._observe(states, ranges), mask.copy()), mask)
        state, action = np.nonzero((mask & (key < np.inf))[:, :-1])
        amount = amounts[state, action].astype(float)
        check_amounts(amount)
        choices = scaled_choices(world, states, ranges, state=state, action=action, amount=amount)
        return choices, key[state, action], key[:, -1]
