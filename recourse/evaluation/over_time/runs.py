"""One run of one policy: fit it, time its decisions, and follow it through every outcome."""

import copy
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ...arrays import Batch, Bools, Floats, Ints
from ...plans.action_words import ActionWords
from ...plans.method import Method
from ...problem.actions.dynamics import States
from ...problem.problem import Problem
from ...problem.query import Query
from ...sequential.outcomes import NO_NODE, Outcomes, follow
from ...sequential.world import BARELY_DENIED, World
from ..guard import Overrun, watching, within
from ..refitting import accepted, fitted
from ..runs import described
from .policies import VIOLATIONS, question, strategy_of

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
    optimum: Floats  # where the policy is an exact search that has proved it; else NaN

    @classmethod
    def of(cls, outcomes: Outcomes, *, faults: Ints, optimum: Floats) -> Figures:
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
            optimum=optimum,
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
            optimum=np.full(count, np.nan),
        )


@dataclass(frozen=True)
class Effort:
    """What the first decisions of some applicants took."""

    seconds: float = np.nan
    model_rows: int = 0
    copy_rows: int = 0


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
            run = replace(failed, policy=policy, paths={})
            _first_decisions(run, terms.query.select(slice(1)))  # compiling counts as fitting
            run.fit_seconds = earlier + time.perf_counter() - began
            run.effort = _first_decisions(run, terms.query)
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
        outcomes, figures = _follow(run, world)
        parts.append(figures)
        for row in terms.shown[(some.start <= terms.shown) & (terms.shown < some.stop)].tolist():
            run.paths[row] = _likeliest_path(world, outcomes, row - some.start)
    run.figures = Figures.join(parts)


def _follow(run: Run, world: World) -> tuple[Outcomes, Figures]:
    start = denied_start(world)
    is_open = world.is_open(start)
    faults = np.zeros((len(start), len(VIOLATIONS)), np.int64)
    strategy = strategy_of(run.policy, world, start[is_open], seed=run.seed, faults=faults)
    outcomes = follow(world, strategy.decide, most_states=MOST_STATES, start=start)
    optimum = np.full(len(start), np.nan)
    if strategy.proved is not None and strategy.lower_bound is not None:
        optimum[is_open] = np.where(strategy.proved, strategy.lower_bound, np.nan)
    return outcomes, Figures.of(outcomes, faults=faults, optimum=optimum)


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


def _first_decisions(run: Run, query: Query) -> Effort:
    """Measure one call on a table of applicants, so that every policy is charged alike."""
    problem = query.problem
    world = World(query)
    ask = question(run.policy, world, world.dynamics.start(query.origin), run.seed)
    is_ours = isinstance(run.policy, Method)
    tally = (run.policy.problem if is_ours else problem).gate.tally
    before = replace(tally)
    with watching(None if is_ours else problem.model) as seen:
        began = time.perf_counter()
        ask()
        seconds = time.perf_counter() - began
    return Effort(
        seconds=seconds,
        model_rows=max(tally.model_rows - before.model_rows, seen.model_rows),
        copy_rows=tally.copy_rows - before.copy_rows,
    )


def _singles(run: Run, terms: Terms) -> list[float]:
    """Time first decisions for one applicant at a time."""
    seconds: list[float] = []
    for row in np.random.default_rng(0).permutation(len(terms.query))[: terms.singles].tolist():
        if len(seconds) >= _FEWEST_SINGLES and sum(seconds) > _SINGLES_SECONDS:
            break
        seconds.append(_first_decisions(run, terms.query.select(np.array([row]))).seconds)
    return seconds
