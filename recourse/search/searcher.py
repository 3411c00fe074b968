"""The search that agents, `Greedy` and `Policy` share: a beam, a wider retry, and revision."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..arrays import Array, Bools, Ints, best_in_groups
from ..envs.actions import Actions
from ..envs.transition import State
from ..plans import passes
from ..plans.check import Proposals, nested
from ..problem.query import Query
from .beam import Width, beam_search
from .climb import climb
from .extremes import extreme_search
from .guides import Board, Guide, Lookahead
from .on_trees import search_on_trees
from .revise import local_search, to_revise
from .tighten import tighten

# Applicants times actions searched at once: on a copy, what stays in the cache; on the real model,
# more, to save calls.
_CELLS_ON_COPY, _CELLS_ON_MODEL = 160_000, 400_000
_RETRY = Width(states=8, moves=24, first_moves=96, finalists=4, thrifty=False)

Finder = Callable[[Board, Array], State]  # successes, given the features that earlier plans took
Pass = tuple[str, Actions, Finder]  # with its name in `found_by`


class Searcher:
    """Each pass takes the applicants for whom those before it found nothing.

    `name` is what `found_by` calls the first pass, the beam that follows `guide`.
    """

    def __init__(
        self, actions: Actions, guide: Guide, beam: int, tighten: bool, name: str = passes.FALLBACK
    ) -> None:
        self.actions, self.tighten = actions, tighten
        self._on_trees: Callable[[Query], tuple[Proposals, Ints]] | None = None
        if tighten and actions.sweeper is not None:
            self._on_trees = partial(
                search_on_trees, actions=actions, guide=guide, beam=beam, name=name
            )
        width = Width(beam, 2 * beam, 5 * beam, beam // 2) if beam > 1 else Width(1, 1, 1, 1)
        self._revision: Width | None = None
        if beam > 1 and tighten:
            self._revision = Width((3 * beam + 1) // 2, 2 * beam + 2, 2 * beam + 2, beam // 2)
        self.passes: list[Pass] = [(name, actions, partial(beam_search, guide, width))]
        if beam > 1 or tighten:
            retry = partial(beam_search, Lookahead(False), _RETRY)
            self.passes.append((passes.WIDER_SEARCH, actions.finer, retry))
            copy = actions.problem.copy
            if actions.thresholds.stepped:
                self.passes.append((passes.CLIMBING, actions, climb))
            elif copy is None or not copy.linear:
                self.passes.append((passes.CLIMBING, actions.finer, climb))
                self.passes.append((passes.EXTREMES, actions, extreme_search))

    def begin_with(self, name: str, find: Finder, alone: bool = False) -> None:
        """Put another method's finder first. Its plans are tightened, but stay its own."""
        self.passes = [(name, self.actions, find), *([] if alone else self.passes)]
        self._revision = None
        self._on_trees = None

    def __call__(self, query: Query) -> Proposals:
        """Find one plan an applicant at a time, each on other features than those before it."""
        plans = self._first_plans(query)
        found = [plans]
        taken = np.zeros((len(query), 0, query.start.shape[1]), bool)
        while len(plans) and len(found) < query.n_plans:
            latest = np.zeros_like(query.start, dtype=bool)
            latest[plans.row] = plans.values != query.start[plans.row]
            taken = np.concatenate([taken, latest[:, None]], axis=1)
            plans = self._revised_plans(query, plans.row, taken)
            found.append(plans)
        return Proposals.join(found)

    def _first_plans(self, query: Query) -> Proposals:
        none_taken = np.zeros((len(query), 0, query.start.shape[1]), bool)
        if self._on_trees is None or not query.on_copy:
            return self._revised_plans(query, np.arange(len(query)), none_taken)
        plans, left = self._on_trees(query)
        if not len(left):
            return plans
        return Proposals.join([plans, self._revised_plans(query, left, none_taken)])

    def _revised_plans(self, query: Query, wanting: Ints, taken: Bools) -> Proposals:
        plans, found_by = self._next_plans(query, wanting, taken)
        if self._revision is not None:
            first_cost = plans.cost.copy()
            self._revise(query, self._revision, plans, taken)
            found_by[plans.cost < first_cost] += passes.REVISED
        return Proposals(plans.row, plans.values, found_by)

    def _next_plans(
        self, query: Query, wanting: Array, taken: Array
    ) -> tuple[State, NDArray[np.object_]]:
        """Return a plan for each applicant who gets one, and the name of the pass that found it."""
        found = []
        found_by: list[str] = []
        failed = np.zeros_like(query.position, dtype=bool)
        failed[wanting] = True
        for name, actions, find in self.passes:
            for row in _batches(query, actions, np.flatnonzero(failed)):
                found.append(plans := self._best(query, row, (actions, find), taken))
                found_by += [name] * len(plans)
                failed[plans.row] = False
        return State.join(found), np.array(found_by, object)

    def _revise(self, query: Query, width: Width, plans: State, taken: Array) -> None:
        """Replace, in place, each plan that a search around it can undercut."""
        plan, left_out = to_revise(query, plans)
        first, place = plans[plan], np.zeros_like(query.position)
        place[plans.row] = np.arange(len(plans.row))
        for part in _batches(query, self.actions, np.arange(len(plan))):
            old = first[part]
            find = partial(local_search, width, old, left_out[part])
            new = self._finalists(Board(query.select(old.row), self.actions), find, taken[old.row])
            new = _cheapest(new, old.row)
            new = new[new.cost < plans.cost[place[new.row]] - 1e-9]
            plans[place[new.row]] = new

    def _best(
        self, query: Query, row: Array, search: tuple[Actions, Finder], taken: Array
    ) -> State:
        """Return the cheapest plan that one search finds for each applicant at `row`."""
        own, taken = query.select(row), taken[row]
        plans = self._finalists(Board(own, search[0]), search[1], taken)
        if self.tighten and query.problem.target.two_sided:
            plans = self._with_crossings(own, plans, search, taken)
        return _cheapest(plans, row)

    def _finalists(self, board: Board, find: Finder, taken: Array) -> State:
        plans = find(board, taken)
        if not self.tighten:
            return plans
        plans = tighten(board.query, board.actions.thresholds, plans)
        if not taken.shape[1]:
            return plans
        return plans[~np.any(nested(plans.changed[:, None], taken[plans.row]), axis=1)]

    def _with_crossings(
        self, query: Query, plans: State, search: tuple[Actions, Finder], taken: Array
    ) -> State:
        """Actions may step over a narrow band. Aim past its near edge, and tighten back into it."""
        found, (actions, find) = [plans], search
        for side in (1, -1):
            half = replace(query, side=side)
            if len(row := np.flatnonzero(half.own_gap > 0)):
                more = self._finalists(Board(half.select(row), actions), find, taken[row])
                more.row = row[more.row]
                found.append(more[query.succeeds(more.row, more.values)] if len(more) else more)
        joined = State.join(found)
        return joined[np.argsort(joined.row, stable=True)]


def _cheapest(plans: State, row: Array) -> State:
    """Give plans back to the applicants at `row`, and keep the cheapest for each."""
    plans.row = row[plans.row]
    return plans[best_in_groups(plans.row, plans.cost, 1)]


def _batches(query: Query, actions: Actions, items: Array) -> Iterator[Array]:
    size = max((_CELLS_ON_COPY if query.on_copy else _CELLS_ON_MODEL) // len(actions), 16)
    return (items[first : first + size] for first in range(0, len(items), size))
