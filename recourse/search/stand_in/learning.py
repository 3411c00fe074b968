"""Learn a stand-in for a black box, from a limited number of scored rows.

1. Score training rows, and random plans for them. Fit a linear model, trees and a network, and
   keep the kind that does best on rows that it has not seen.
2. For trees, find where the score jumps.
3. Search the stand-in, score rows around the plans that it finds, and fit again. Do that twice.
4. Measure its errors on fresh applicants.
"""

import numpy as np

from ...arrays import Bools, Floats, Ints, NamedArrays
from ...density.blends import exchanged, moved_to
from ...density.training import training_rows
from ...errors import ProblemError
from ...problem.problem import Problem
from ...problem.query import Query
from ...progress import progress_bar
from . import errors, networks, splits, trees, visits
from .stand_in import JUMPS, SLACK, UNIT, StandIn, ceiling, copy_of, real_leads

TRAIN_CALLS = 280_000
FEWEST_TRAIN_CALLS = 500
_MOST_CELLS = 20_000_000  # of all the rows that are learned from

# Shares of the rows that may be scored.
_TRAINING_ROWS = 0.06
_RANDOM_PLANS = 0.08
_JUMPS = 0.3
_FIRST_SEARCHES = 0.2
_ERRORS = 0.03

_EXCHANGED = 0.4  # the share of a made-up applicant's cells that come from other rows
_EXCHANGED_AFTER = 0.05  # and of each variation's, so that they are more than one applicant
_ROWS_A_SEARCH = 8
_HELD_OUT = 0.1
_EFFORT_IN_CONTEST = 2  # as it has few rows
# A network that leads by less, on few rows, is passed by trees once they have more.
_NETWORK_LEAD = 0.6
_EXACT = 1e-5  # a mean error that more rows would not improve on
_FARTHEST = 12.0  # a lead is learned up to this
_NEAR = 1.5  # and counts in the contest up to this
_TIED = 5  # rows with one lead, from which scores are taken to come in whole points


def learn(problem: Problem, *, calls: int, seed: int, device: str, progress: bool) -> StandIn:
    """Learn a stand-in for a problem's model, and score at most `calls` rows to do so."""
    calls = min(calls, _MOST_CELLS // len(problem.schema.columns))
    lessons = _Lessons(problem, calls=calls, seed=seed, device=device)
    with progress_bar(progress) as bar:
        task = bar.add_task("Learning the model", total=calls)
        lessons.add_random_plans(int(_RANDOM_PLANS * calls))
        stand_in, error = lessons.best_kind()
        if error > _EXACT:
            if lessons.kind == "trees" and not problem.over_time:
                lessons.add_jumps(stand_in, int(_JUMPS * calls))
            for count in (int(_FIRST_SEARCHES * calls), calls):
                bar.update(task, completed=calls - lessons.left)
                lessons.add_visits(stand_in, min(count, lessons.left - int(_ERRORS * calls)))
                stand_in = lessons.stand_in(lessons.fitted(lessons.kind))
        jumps = {f"{JUMPS}.{column}": own for column, own in lessons.jumps.items()}
        measured = lessons.errors(stand_in, int(_ERRORS * calls))
        stand_in = StandIn(problem, stand_in.arrays | measured | jumps)
    stand_in.denied = lessons.denied_rows(stand_in)
    return stand_in


def _is_denied(problem: Problem, leads: Floats) -> Bools:
    return np.isfinite(leads) & ((leads < 0) | (leads > ceiling(problem)))


class _Lessons:
    """The rows that the black box has scored so far.

    Attributes:
        left: How many more it may score.
        jumps: What `find_jumps` has found.
        kind: That of the stand-in, once `best_kind` has chosen it.
    """

    def __init__(self, problem: Problem, *, calls: int, seed: int, device: str) -> None:
        self._problem = problem
        self._seed = seed
        self._device = device
        self._rng = np.random.default_rng(seed)
        self._rows: list[Floats] = []
        self._leads: list[Floats] = []
        self.jumps: dict[int, Floats] = {}
        self.left = calls
        self.kind = "linear"

        self._data = training_rows(problem, most=max(int(_TRAINING_ROWS * calls), 100))
        leads = self._ask(self._data, np.arange(len(self._data)), self._data.origin)
        while not (is_denied := _is_denied(problem, leads)).any():
            # Denials may be rare, so look through more of the data.
            more = training_rows(problem, most=min(8 * len(self._data), self.left // 2))
            if len(more) <= len(self._data):
                raise ProblemError(
                    f"No row of the data misses the target, of {len(self._data):,} that were "
                    "scored, so there is nothing to train on. Add such rows, raise train_calls, "
                    "or use Greedy with no stand-in."
                )
            self._data = more
            leads = self._ask(more, np.arange(len(more)), more.origin)
        self._denied = self._data.select(is_denied)
        self._denied_leads = leads[is_denied]

    def _scored(self, query: Query, row: Ints, matrix: Floats, *, most: int) -> Floats:
        """Score rows. Those past the `most` get no score."""
        leads = np.full(len(row), -np.inf)
        if count := min(len(row), most):
            leads[:count] = real_leads(query, row[:count], matrix[:count])
        self.left -= count
        return leads

    def _ask(self, query: Query, row: Ints, matrix: Floats) -> Floats:
        """Score rows as far as the budget goes, and keep them to learn from."""
        leads = self._scored(query, row, matrix, most=self.left)
        is_scored = np.isfinite(leads)
        self._rows.append(matrix[is_scored, : len(self._problem.schema.inputs)])
        self._leads.append(np.clip(leads[is_scored], -_FARTHEST, _FARTHEST))
        return leads

    def denied_rows(self, stand_in: StandIn) -> Query:
        """Put the denied training rows to a stand-in, corrected so that it denies them too."""
        correction = self._denied_leads - stand_in.leads(self._denied.origin)
        return stand_in.imagined(self._denied, correction)

    def _applicants(self, count: int) -> Query:
        """Make up applicants, since a few thousand real ones would be learned by heart."""
        some = self._denied.select(self._rng.integers(len(self._denied), size=max(count, 1)))
        return moved_to(some, self._exchanged(some.origin, _EXCHANGED))

    def _exchanged(self, matrix: Floats, share: float) -> Floats:
        return exchanged(self._problem, matrix, self._denied.origin, share=share, rng=self._rng)

    def _ask_about_plans(self, query: Query, values: Floats, *, exchange: float = 0.0) -> None:
        matrix, defined = query.apply(np.arange(len(query)), values)
        self._ask(query, np.flatnonzero(defined), self._exchanged(matrix[defined], exchange))

    def add_random_plans(self, count: int) -> None:
        query = self._applicants(count)
        if self._problem.over_time:
            self._ask(query, *visits.walks(None, query, self._rng))
        else:
            self._ask_about_plans(query, visits.random_plans(query, self._rng))

    def add_visits(self, stand_in: StandIn, count: int) -> None:
        """Score about `count` rows where the search of a stand-in goes."""
        if self._problem.over_time:
            query = self._applicants(count)
            self._ask(query, *visits.walks(stand_in, query, self._rng))
            return
        query, values = self._plans(stand_in, count // _ROWS_A_SEARCH)
        query = query.select(np.tile(np.arange(len(query)), _ROWS_A_SEARCH))
        varied = visits.variations(query, np.tile(values, (_ROWS_A_SEARCH, 1)), self._rng)
        varied[: len(values)] = query.start[: len(values)]  # answering starts from these
        self._ask_about_plans(query, varied, exchange=_EXCHANGED_AFTER)

    def _plans(self, stand_in: StandIn, count: int) -> tuple[Query, Floats]:
        """Return fresh applicants, each with a plan that was searched for, or else a random one."""
        query = self._applicants(count)
        values = visits.random_plans(query, self._rng)
        found = visits.searched_plans(stand_in, query, self._rng)
        values[found.row] = found.values
        return query, values

    def add_jumps(self, stand_in: StandIn, budget: int) -> None:
        if not splits.is_fine(self._problem).any():
            return
        query, values = self._plans(stand_in, budget // (2 * _ROWS_A_SEARCH))
        matrix, defined = query.apply(np.arange(len(query)), values)
        query = query.select(defined)
        last = self.left - budget  # what must be left afterwards

        def ask(row: Ints, rows: Floats) -> Floats:
            # The rows of a bisection are near twins, which teach little for the time they take.
            return self._scored(query, row, rows, most=self.left - last)

        self.jumps = splits.find_jumps(query, matrix[defined], ask, budget=budget, rng=self._rng)

    def fitted(self, kind: str, chosen: Ints | slice = slice(None), effort: int = 1) -> NamedArrays:
        """Fit one kind of stand-in to the `chosen` rows."""
        problem = self._problem
        matrix = np.concatenate(self._rows)[chosen]
        leads = np.concatenate(self._leads)[chosen]
        if kind == "linear":
            return networks.fit_linear(problem, matrix, leads)
        if kind == "network":
            return networks.fit(
                problem, matrix, leads, effort=effort, seed=self._seed, device=self._device
            )
        cuts = splits.usual_cuts(problem, self._data.origin, self.jumps)
        return trees.fit(matrix, leads, cuts=cuts, effort=effort, seed=self._seed)

    def stand_in(self, arrays: NamedArrays) -> StandIn:
        """Where scores come in whole points, draw the line midway between a success and a failure.

        Otherwise the least error would deny half of the rows that lie exactly on the cut-off.
        """
        leads = np.concatenate(self._leads)
        lowest_success = leads[leads >= 0].min(initial=np.inf)
        highest_failure = leads[leads < 0].max(initial=-np.inf)
        is_tied = np.count_nonzero(leads == lowest_success) >= _TIED and (leads < 0).any()
        unit = np.array([self._problem.gate.distance.spread])
        slack = max(-(lowest_success + highest_failure) / 2, 0.0) if is_tied else 0.0
        return StandIn(self._problem, arrays | {SLACK: np.array([slack]), UNIT: unit})

    def best_kind(self) -> tuple[StandIn, float]:
        """Return the stand-in that does best on rows that it has not seen, and its mean error."""
        matrix = np.concatenate(self._rows)
        leads = np.concatenate(self._leads)
        order = self._rng.permutation(len(leads))
        held_out, taught = np.split(order, [int(_HELD_OUT * len(order))])
        least_error = np.inf
        for kind in ("linear", "trees", "network"):
            arrays = self.fitted(kind, taught, effort=_EFFORT_IN_CONTEST)
            guesses = copy_of(self._problem, arrays).margins(matrix[held_out])[:, 0]
            both = np.clip([guesses, leads[held_out]], -_NEAR, _NEAR)
            error = float(np.mean(np.abs(both[0] - both[1])))
            if error < least_error * (_NETWORK_LEAD if kind == "network" else 1):
                self.kind, best, least_error = kind, arrays, error
            if error <= _EXACT:
                break
        return self.stand_in(best), least_error

    def errors(self, stand_in: StandIn, count: int) -> NamedArrays:
        """Measure a stand-in on `count` rows: applicants' own, their plans, and variations."""
        if self._problem.over_time:
            query = self._applicants(count)
            row, cells = visits.walks(stand_in, query, self._rng)
            wrong = self._ask(query, row, cells) - stand_in.leads(cells)
            return errors.size_alone(wrong[np.isfinite(wrong)])
        query, values = self._plans(stand_in, count // 3)
        row = np.arange(len(query))
        plans = [query.start, values, visits.variations(query, values, self._rng)]
        rows = np.stack([query.apply(row, own)[0] for own in plans])
        matrix = np.concatenate(rows)
        wrong = (self._ask(query, np.tile(row, 3), matrix) - stand_in.leads(matrix)).reshape(3, -1)
        is_scored = np.isfinite(wrong).all(axis=0)
        pairs = np.array([[0, 1], [1, 2]])
        return errors.measure(
            self._problem,
            rows=np.concatenate(rows[:, is_scored][pairs], axis=1),
            errors=np.concatenate(wrong[:, is_scored][pairs], axis=1),
        )
