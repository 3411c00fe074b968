"""The search that agents, `Greedy` and `Policy` share: a beam, tightening, and a wider retry."""

from __future__ import annotations

import numpy as np

from ..arrays import Array, best_in_groups, namespace, positions, where_true
from ..envs.actions import Actions
from ..envs.transition import State
from ..plans.check import Proposals, nested
from ..problem.problem import Problem
from ..problem.query import Query
from .beam import Width, beam_search
from .guides import Board, Guide, Lookahead
from .tighten import tighten

_MENU_CELLS = 60_000  # applicants times actions searched at once; more would leave the cache
_RETRY = Width(states=8, moves=24, first_moves=96, finalists=4, thrifty=False)


class Searcher:
    def __init__(
        self, problem: Problem, actions: Actions, guide: Guide, beam: int, tighten: bool
    ) -> None:
        self.tighten = tighten
        width = Width(beam, 2 * beam, 6 * beam, (beam + 1) // 2) if beam > 1 else Width(1, 1, 1, 1)
        self.passes = [(actions, guide, width)]
        if beam > 1 or tighten:
            self.passes.append((actions, Lookahead(thrifty=False), _RETRY))

    def __call__(self, query: Query) -> Proposals:
        size = max(_MENU_CELLS // len(self.passes[0][0]), 16) * (1 if query.on_copy else 4)
        everyone, parts = positions(query.origin), []
        for first in range(0, len(query), size):
            found = self._plans(query.select(everyone[first : first + size]))
            parts.append(Proposals(found.row + first, found.values))
        return Proposals.join(parts)

    def _plans(self, query: Query) -> State:
        """Find one plan an applicant at a time, each on other features than those before it."""
        xp = namespace(query.origin)
        wanting, found = positions(query.origin), []
        taken = xp.zeros(
            (len(query), 0, query.start.shape[1]), dtype=xp.bool, device=wanting.device
        )
        while len(wanting) and len(found) < query.n_plans:
            plans = self._next_plans(query, wanting, taken)
            found.append(plans)
            latest = xp.zeros_like(query.start, dtype=xp.bool)
            latest[plans.row] = plans.changed
            taken, wanting = xp.concat([taken, latest[:, None]], axis=1), plans.row
        return State.join(found)

    def _next_plans(self, query: Query, wanting: Array, taken: Array) -> State:
        xp, found = namespace(wanting), []
        for actions, guide, width in self.passes:
            board = Board(query.select(wanting), actions)
            plans = beam_search(board, guide, width, taken[wanting])
            if self.tighten:
                plans = tighten(board.query, actions.thresholds, plans)
                repeats = nested(plans.changed[:, None], taken[wanting[plans.row]])
                plans = plans[~xp.any(repeats, axis=1)]
            plans = plans[best_in_groups(plans.row, plans.cost, 1)]
            failed = xp.ones_like(wanting, dtype=xp.bool)
            failed[plans.row] = False
            plans.row = wanting[plans.row]
            found.append(plans)
            if not len(wanting := wanting[failed]):
                break
        return State.join(found)
