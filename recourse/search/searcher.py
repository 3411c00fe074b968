"""The search that agents, `Greedy` and `Policy` share: a beam, tightening, and a wider retry."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..arrays import Array, best_in_groups, namespace, positions, where_true
from ..envs.actions import Actions
from ..envs.transition import State
from ..plans.check import Proposals, nested
from ..problem.query import Query
from .beam import Width, beam_search
from .climb import climb
from .corners import corner_search
from .guides import Board, Guide, Lookahead
from .tighten import tighten

# Applicants times actions searched at once: on a copy, what stays in the cache; on the real model,
# more, to save calls.
_CELLS_ON_COPY, _CELLS_ON_MODEL = 60_000, 400_000
_RETRY = Width(states=8, moves=24, first_moves=96, finalists=4, thrifty=False)


Finder = Callable[[Board, Array], State]  # successes, given the features that earlier plans took


class Searcher:
    """Each pass takes the applicants for whom those before it found nothing."""

    def __init__(self, actions: Actions, guide: Guide, beam: int, tighten: bool) -> None:
        self.actions, self.tighten = actions, tighten
        width = Width(beam, 2 * beam, 6 * beam, (beam + 1) // 2) if beam > 1 else Width(1, 1, 1, 1)
        self.passes: list[tuple[Actions, Finder]] = [(actions, partial(beam_search, guide, width))]
        if beam > 1 or tighten:
            self.passes.append((actions.finer, partial(beam_search, Lookahead(False), _RETRY)))
            if actions.thresholds.stepped:
                self.passes.append((actions, climb))
            elif actions.problem.copy is None:
                self.passes.append((actions, corner_search))

    def __call__(self, query: Query) -> Proposals:
        size = max((_CELLS_ON_COPY if query.on_copy else _CELLS_ON_MODEL) // len(self.actions), 16)
        everyone, parts = positions(query.origin), []
        for first in range(0, len(query), size):
            found = self._plans(query.select(everyone[first : first + size]))
            parts.append(Proposals(found.row + first, found.values))
        return Proposals.join(parts)

    def _plans(self, query: Query) -> State:
        """Find one plan an applicant at a time, each on other features than those before it."""
        xp = namespace(query.origin)
        wanting, found = positions(query.origin), list[State]()
        taken = xp.zeros_like(query.start, dtype=xp.bool)[:, None][:, :0]
        while len(wanting) and len(found) < query.n_plans:
            plans = self._next_plans(query, wanting, taken)
            found.append(plans)
            latest = xp.zeros_like(query.start, dtype=xp.bool)
            latest[plans.row] = plans.changed
            taken, wanting = xp.concat([taken, latest[:, None]], axis=1), plans.row
        return State.join(found)

    def _next_plans(self, query: Query, wanting: Array, taken: Array) -> State:
        xp, found = namespace(wanting), []
        for actions, find in self.passes:
            own = query.select(wanting)
            plans = self._finalists(Board(own, actions), find, taken[wanting])
            if self.tighten and query.problem.target.two_sided:
                plans = self._with_crossings(own, plans, (actions, find), taken[wanting])
            plans = plans[best_in_groups(plans.row, plans.cost, 1)]
            failed = xp.ones_like(wanting, dtype=xp.bool)
            failed[plans.row] = False
            plans.row = wanting[plans.row]
            found.append(plans)
            if not len(wanting := wanting[failed]):
                break
        return State.join(found)

    def _finalists(self, board: Board, find: Finder, taken: Array) -> State:
        plans = find(board, taken)
        if not self.tighten:
            return plans
        plans = tighten(board.query, board.actions.thresholds, plans)
        if not taken.shape[1]:
            return plans
        return plans[
            ~namespace(taken).any(nested(plans.changed[:, None], taken[plans.row]), axis=1)
        ]

    def _with_crossings(
        self, query: Query, plans: State, search: tuple[Actions, Finder], taken: Array
    ) -> State:
        """Actions may step over a narrow band. Aim past its near edge, and tighten back into it."""
        found, (actions, find) = [plans], search
        for side in (1, -1):
            half = replace(query, side=side)
            if len(row := where_true(half.gap(positions(query.origin), query.origin) > 0)):
                more = self._finalists(Board(half.select(row), actions), find, taken[row])
                more.row = row[more.row]
                found.append(more[query.succeeds(more.row, more.values)] if len(more) else more)
        joined = State.join(found)
        return joined[namespace(taken).argsort(joined.row, stable=True)]
