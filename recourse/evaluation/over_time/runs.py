"""One run of one policy: fit it, time its decisions, and follow it through every outcome."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ...arrays import Batch, Bools, Floats, Ints
from ...plans.action_words import ActionWords
from ...plans.method import Method
from ...problem.actions.dynamics import Choices, States
from ...problem.problem import Problem
from ...problem.query import Query
from ...sequential.outcomes import NO_NODE, Outcomes, follow
from ...sequential.world import BARELY_DENIED, World
from ..guard import Overrun, watching, within
from ..refitting import accepted, fitted
from ..runs import described
from .policies import VIOLATIONS, decider

MOST_STATES = 512  # that are followed for an applicant after each step
_ROWS_AT_ONCE = 256
_WORST_SHARE = 0.1
_SINGLES_SECONDS = 10.0  # a slow policy gets fewer one-row decisions
_FEWEST_SINGLES = 5


@dataclass(frozen=True)
class Terms:
    """What is the same for every policy."""

    query: Query
    time_limit: float | None
    singles: int
    shown: Ints  # the applicants whose paths are put in words


@dataclass
class Figures(Batch):
    """What a policy holds for each applicant."""

    chance: Floats
    chance_error: Floats
    expected_cost: Floats
    worst_tenth: Floats
    spent: Floats
    months: Floats
    faults: Ints  # (applicants, VIOLATIONS)
    misled: Bools

    @classmethod
    def of(cls, outcomes: Outcomes, faults: Ints) -> Figures:
        visits = outcomes.visits

        def expected(values: Floats) -> Floats:
            sums = np.bincount(outcomes.states.row, visits.weight * values, minlength=len(faults))
            return sums.astype(float)

        return cls(
            chance=outcomes.chance.round(12),  # so that a sure thing is not 99.9%
            chance_error=outcomes.chance_error,
            expected_cost=outcomes.expected_cost,
            worst_tenth=outcomes.worst_cost(_WORST_SHARE),
            spent=expected(visits.cost),
            months=expected(visits.months),
            faults=faults,
            misled=outcomes.misled,
        )

    @classmethod
    def giving_up(cls, query: Query) -> Figures:
        count = len(query)
        return cls(
            chance=np.zeros(count),
            chance_error=np.zeros(count),
            expected_cost=np.full(count, query.problem.failure_cost),
            worst_tenth=np.full(count, query.problem.failure_cost),
            spent=np.zeros(count),
            months=np.zeros(count),
            faults=np.zeros((count, len(VIOLATIONS)), np.int64),
            misled=np.zeros(count, bool),
        )


@dataclass
class Effort:
    """What the first decisions of some applicants took."""

    seconds: float = 0.0
    model_rows: int = 0
    copy_rows: int = 0

    @contextmanager
    def counting(self, policy: Any, problem: Problem) -> Iterator[None]:
        is_ours = isinstance(policy, Method)
        tally = (policy.problem if is_ours else problem).gate.tally
        before = replace(tally)
        with watching(None if is_ours else problem.model) as seen:
            began = time.perf_counter()
            yield
            self.seconds += time.perf_counter() - began
        self.model_rows += max(tally.model_rows - before.model_rows, seen.model_rows)
        self.copy_rows += tally.copy_rows - before.copy_rows


@dataclass
class Run:
    figures: Figures
    seed: int | None
    policy: Any = None  # as fitted
    status: str = "ok"
    message: str = ""
    fit_seconds: float = np.nan
    effort: Effort = field(default_factory=Effort)
    single_seconds: list[float] = field(default_factory=list)
    paths: dict[int, list[str]] = field(default_factory=dict)  # of the applicants shown


def denied_start(world: World) -> States:
    """Return the first states of applicants whom the user's model is known to deny."""
    start = world.start()
    start.gap = np.maximum(start.gap, BARELY_DENIED)
    return start


def run_once(policy: Any, seed: int | None, terms: Terms, *, refit: bool = True) -> Run:
    """A run that fails gives up on every applicant, and has the reason in its `message`."""
    failed = Run(Figures.giving_up(terms.query), seed)
    try:
        with within(terms.time_limit):
            began = time.perf_counter()
            policy, earlier = _fitted(policy, seed if refit else None, terms.query.problem)
            _decide_for_one(policy, seed, terms.query, row=0)  # compiling counts as fitting
            run = replace(failed, policy=policy, effort=Effort(), paths={})
            run.fit_seconds = earlier + time.perf_counter() - began
            _follow_all(run, terms)
    except Overrun:
        message = f"It was stopped after {terms.time_limit:g} s."
        return replace(failed, status="overran", message=message)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return replace(failed, status="crashed", message=described(error))
    try:
        with within(terms.time_limit):
            run.single_seconds = _singles(run, terms)
    except Overrun:
        run.message = "One-row decisions ran out of time."
    except Exception as error:
        run.message = f"One-row decisions failed. {described(error)}"
    return run


def _fitted(policy: Any, seed: int | None, problem: Problem) -> tuple[Any, float]:
    """Return the policy ready for use, and the seconds of fitting that it had before now."""
    if hasattr(policy, "explain") or not hasattr(policy, "fit"):
        return fitted(policy, seed, problem)
    policy = copy.copy(policy)
    if seed is not None and hasattr(policy, "seed"):
        policy.seed = seed
    policy.fit(problem, **accepted(policy.fit, seed=seed))
    return policy, 0.0


def _follow_all(run: Run, terms: Terms) -> None:
    parts = []
    for some in gen_batches(len(terms.query), _ROWS_AT_ONCE):
        world = World(terms.query.select(some))
        faults = np.zeros((len(world.query), len(VIOLATIONS)), np.int64)
        outcomes = _follow(run, world, faults)
        parts.append(Figures.of(outcomes, faults))
        for row in terms.shown[(some.start <= terms.shown) & (terms.shown < some.stop)].tolist():
            run.paths[row] = _likeliest_path(world, outcomes, row - some.start)
    run.figures = Figures.join(parts)


def _follow(run: Run, world: World, faults: Ints) -> Outcomes:
    """Only first decisions are timed, since an exact search has made the later ones by then."""
    start = denied_start(world)
    with run.effort.counting(run.policy, world.problem):
        decide = decider(run.policy, world, start, seed=run.seed, faults=faults)

    def timed_at_first(world: World, states: States) -> Choices:
        if states.taken.any():
            return decide(world, states)
        with run.effort.counting(run.policy, world.problem):
            return decide(world, states)

    return follow(world, timed_at_first, most_states=MOST_STATES, start=start)


def _likeliest_path(world: World, outcomes: Outcomes, row: int) -> list[str]:
    """Put an applicant's likeliest path to approval in words. It is empty if there is none."""
    visits = outcomes.visits
    words = ActionWords(world.problem)
    ends = outcomes.likeliest_ends()
    steps: list[str] = []
    for visit in ends[outcomes.states.row[ends] == row]:
        while (parent := visits.parent[visit]) != NO_NODE:
            amount = world.dynamics.amounts(visits.action[[parent]], visits.index[[parent]])[0]
            text = words.text(visits.action[parent], amount, outcomes.states.cells[parent])
            steps.insert(0, text if visits.worked[visit] else f"{text} (which fails)")
            visit = parent
    return steps


def _decide_for_one(policy: Any, seed: int | None, query: Query, *, row: int) -> None:
    world = World(query.select(np.array([row])))
    start = denied_start(world)
    faults = np.zeros((1, len(VIOLATIONS)), np.int64)
    if world.is_open(start).all():
        decider(policy, world, start, seed=seed, faults=faults)(world, start)


def _singles(run: Run, terms: Terms) -> list[float]:
    """Time first decisions for one applicant at a time."""
    seconds: list[float] = []
    for row in np.random.default_rng(0).permutation(len(terms.query))[: terms.singles].tolist():
        if len(seconds) >= _FEWEST_SINGLES and sum(seconds) > _SINGLES_SECONDS:
            break
        began = time.perf_counter()
        _decide_for_one(run.policy, run.seed, terms.query, row=row)
        seconds.append(time.perf_counter() - began)
    return seconds
