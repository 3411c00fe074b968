"""The applicants whom episodes start from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..density.training import training_rows
from ..errors import DataError, ProblemError
from ..problem.problem import Problem
from ..problem.query import Query, is_denied, make_query
from ..problem.schema import as_frame
from . import transition
from .action_table import ActionTable, make_action_table
from .actions import Actions
from .transition import State

MOST_TRAINING_ROWS = 50_000
_MOST_TABLE_CELLS = 1_500_000
_UNSCORED_ROWS = 4  # for each of those that a table may hold, since many are approved
_NOBODY = (
    "No row of the data misses the target and can change, so there is nothing to "
    "train on. Add such rows, or use Greedy, which needs none."
)


def denied_rows(problem: Problem, actions: Actions) -> Query:
    """Return training rows that miss the target and can do something about it, in random order."""
    query = training_rows(problem, MOST_TRAINING_ROWS)
    wanting = can_act(query)
    if not len(wanting):
        raise ProblemError(_NOBODY)
    return query.select(np.random.default_rng(0).permutation(wanting)[: _most_rows(actions)])


def _most_rows(actions: Actions) -> int:
    return max(_MOST_TABLE_CELLS // len(actions), 256)


def given_rows(problem: Problem, rows: Any, field: str) -> Query:
    """Read rows that must all be usable."""
    frame, _ = as_frame(rows, field, problem.spec.data_columns)
    query, faults = make_query(problem, frame)
    if faults or not len(query):
        raise DataError(f"{field} cannot be used: {next(iter(faults.values()), 'it is empty.')}")
    return query


def can_act(query: Query) -> Ints:
    """List the applicants who miss the target, and have a feature that can move."""
    return np.flatnonzero(is_denied(query.own_gap) & (query.low <= query.high).any(axis=1))


@dataclass(frozen=True)
class Population:
    """Some applicants, with their first states and their actions."""

    query: Query
    root: State
    action_table: ActionTable

    @classmethod
    def of(cls, query: Query, actions: Actions) -> Population:
        root = transition.start(query, np.arange(len(query)))
        return cls(query=query, root=root, action_table=make_action_table(query, actions))

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Pick the applicants of some episodes."""
        return rng.integers(len(self.query), size=count)


class DeniedDraws:
    """Draws denied applicants from among some who are scored only once they come up.

    Args:
        gap: Each applicant's, or NaN if it is not known. It is filled in as they are scored.
        score: Returns the gaps of some of them.
        nobody: The error's message if none turns out to be denied.
    """

    def __init__(self, gap: Floats, score: Callable[[Ints], Floats], *, nobody: str) -> None:
        self._gap = gap
        self._score = score
        self._nobody = nobody

    def __call__(self, count: int, rng: np.random.Generator) -> Ints:
        """Draw until enough are denied. Who comes does not depend on who is known already."""
        gap = self._gap
        drawn = np.empty(0, np.int64)
        tries = count
        while len(drawn) < count:
            if not (np.isnan(gap) | is_denied(gap)).any():
                raise ProblemError(self._nobody)
            row = rng.integers(len(gap), size=tries)
            if len(new := np.unique(row[np.isnan(gap[row])])):
                gap[new] = self._score(new)
            drawn = np.append(drawn, row[is_denied(gap[row])])
            tries *= 2
        return drawn[:count]


class LazyPopulation(Population):
    """The training rows of a model that has no copy, each scored only once an episode draws it."""

    def __init__(self, problem: Problem, actions: Actions) -> None:
        most = min(_UNSCORED_ROWS * _most_rows(actions), MOST_TRAINING_ROWS)
        query = training_rows(problem, most)
        query = query.select((query.low <= query.high).any(axis=1))
        root = transition.start(query, np.arange(len(query)), gap=np.full(len(query), np.nan))
        super().__init__(query=query, root=root, action_table=ActionTable.blank(query, actions))
        self._draws = DeniedDraws(root.gap, self._gaps, nobody=_NOBODY)
        self._is_measured = np.zeros(len(query), bool)

    def _gaps(self, row: Ints) -> Floats:
        return self.query.select(row).own_gap

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        drawn = self._draws(count, rng)
        if len(new := np.unique(drawn[~self._is_measured[drawn]])):
            some = self.query.select(new).knowing(self.root.gap[new])
            self.action_table.fill(new, make_action_table(some, self.action_table.actions))
            self._is_measured[new] = True
        return drawn
