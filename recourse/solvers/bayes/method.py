"""`BayesOpt`."""

from dataclasses import replace

import numpy as np

from ...arrays import Ints, best_in_groups
from ...density.tabular import Tabular
from ...envs.thresholds import Thresholds
from ...errors import require_count
from ...plans.method import Method, Proposals
from ...plans.passes import OPTIMISER
from ...problem.meter import Metered
from ...problem.problem import Problem
from ...problem.query import Query
from ...search.further import one_after_another, without_one_of_each
from ...search.tighten import tighten
from .candidates import probes
from .study import Study

FEWEST_CALLS = 20
_SEARCHING = 0.58  # of the budget; tightening gets the rest
_PROBING = 0.35  # of the calls for searching
_TRIALS_A_ROUND = 3
_APPLICANTS = 128  # that are solved together


class BayesOpt(Method):
    """Spends few calls of the model, by asking a Gaussian process what to score next.

    Args:
        max_calls: The most rows scored for an applicant's plan, tightening and the final check
            included. Each further plan may take as many again.
        tighten: Whether to spend part of that on dropping and shortening changes.
        seed: The same seed gives the same plans.

    Example:
        >>> rc.BayesOpt(max_calls=40).fit(problem).explain(denied).summary["status"].tolist()
        ['found', 'found']
    """

    thread_safe = True
    max_calls: int

    def __init__(self, *, max_calls: int = 100, tighten: bool = True, seed: int = 0) -> None:
        self.max_calls = require_count("max_calls", max_calls, FEWEST_CALLS)
        self.tighten = tighten
        self.seed = require_count("seed", seed, 0)

    def prepare(self, problem: Problem) -> None:
        self._tabular = Tabular(problem)
        self._thresholds = Thresholds(problem, blind=True)

    def propose(self, query: Query) -> Proposals:
        return one_after_another(
            query, lambda some, taken: self._plans(without_one_of_each(some, taken)), spare=0
        )

    def _plans(self, query: Query) -> Proposals:
        """Solve equal applicants once. For a target with two ends, aim past the nearer."""
        told = query.on_copy or all(c.kind == "number" for c in query.problem.schema.inputs)
        told &= query.problem.cost_function is None  # that may read any column
        known = [query.origin, query.low, query.high, query.feature_weights]
        traits = np.column_stack([*known, query.position * (not told)])
        traits = np.nan_to_num(traits, nan=-np.pi)
        _, distinct, twin = np.unique(traits, return_index=True, return_inverse=True, axis=0)
        values = np.full(query.start.shape, np.nan)
        for start in range(0, len(distinct), _APPLICANTS):
            row = distinct[start : start + _APPLICANTS]
            for own, part in _by_side(query.select(row)):
                plans = self._solve(part)
                values[row[own[plans.row]]] = plans.values
        values = values[distinct[twin]]
        return Proposals(np.arange(len(query)), values, OPTIMISER)[~np.isnan(values[:, 0])]

    def _solve(self, query: Query) -> Proposals:
        # Besides, the applicant's own row is scored, and each step of the plan by the final check.
        steps = min(query.problem.max_changes, self.max_calls // 10)
        budget = self.max_calls - 2 - 2 * query.problem.target.two_sided - steps
        query = Metered.of(query, budget + 1)
        study = self.study(query, int(budget * (_SEARCHING if self.tighten else 1)))
        plans = study.wins
        plans = plans[best_in_groups(plans.row, plans.cost, 1)]
        if self.tighten:
            plans = tighten(query, self._thresholds, plans, frugal=True)
        # A plan of more steps than were allowed for needs calls to spare.
        spare = query.rows_left[plans.row]
        return Proposals(plans.row, plans.values)[plans.changed.sum(axis=1) <= steps + spare]

    def study(self, query: Query, calls: int) -> Study:
        study = Study(query, self._tabular)
        rng = np.random.default_rng(self.seed)
        study.score(probes(query, int(_PROBING * calls)))
        while (left := calls + 1 - study.gap.shape[1]) > 0:
            trials = study.promising(min(_TRIALS_A_ROUND, left), rng)
            study.score(trials)
            if (trials == query.start[:, None]).all():
                break
        return study


def _by_side(query: Query) -> list[tuple[Ints, Query]]:
    everyone = np.arange(len(query))
    if not query.problem.target.two_sided:
        return [(everyone, query)]
    below = replace(query, side=1).own_gap > 0
    sides = ((1, everyone[below]), (-1, everyone[~below]))
    return [(own, replace(query.select(own), side=side)) for side, own in sides if len(own)]
