"""One run of one method: fit it, time it, and judge what it returns."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import SettingError
from ..plans.method import Method
from ..plans.plans import Plans
from ..plans.proofs import Proofs
from ..problem.problem import Problem
from ..problem.scoring import Tally
from .answers import Answers, Cohort
from .credit import Credit
from .guard import Overrun, watching, within
from .referee import Assessment, referee
from .refitting import accepted, fitted
from .tightening import tighter

_SINGLES_SECONDS = 10.0  # a slow method gets fewer one-row calls
_FEWEST_SINGLES = 5

Explain = Callable[[Any, Any], Any]  # of some rows, and their personal weights or None


@dataclass(frozen=True)
class Terms:
    """What is the same for every method."""

    applicants: Cohort
    n_plans: int
    tighten: bool
    time_limit: float | None
    singles: int

    @property
    def problem(self) -> Problem:
        return self.applicants.query.problem


@dataclass
class Run:
    judged: Assessment
    credit: Credit
    seed: int | None
    status: str = "ok"
    message: str = ""
    fit_seconds: float = np.nan
    batch_seconds: float = np.nan
    single_seconds: list[float] = field(default_factory=list)
    tally: Tally | None = None  # None if the method's work could not be seen
    proofs: Proofs | None = None  # if one of our exact solvers gave the answers


def is_table(method: Any) -> bool:
    return isinstance(method, Plans | np.ndarray) or hasattr(type(method), "columns")


def check_method(name: str, method: Any) -> None:
    usable = is_table(method) or callable(method) or hasattr(method, "explain")
    if isinstance(method, type) or not usable:
        raise SettingError(
            f"methods[{name!r}] must be a method such as Greedy(), a function from rows to changed "
            f"rows, or a table of changed rows, not {method!r}."
        )


def run_once(method: Any, seed: int | None, terms: Terms) -> Run:
    """A run that fails has no answers, and the reason in its `message`."""
    run = _empty_run(seed, terms)
    try:
        if is_table(method):
            _judge(run, method, terms, asked=False)
            if terms.tighten:
                run.judged = tighter(terms.applicants.query, run.judged)
            return run
        with within(terms.time_limit):
            method, explain = _batch(run, method, terms)
    except Overrun:
        message = f"It was stopped after {terms.time_limit:g} s."
        return replace(_empty_run(seed, terms), status="overran", message=message)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return replace(_empty_run(seed, terms), status="crashed", message=described(error))
    with _optional(run, "One-row calls", terms):
        run.single_seconds = _singles(explain, terms)
    if isinstance(method, Method) and np.isnan(run.credit.own).any():
        with _optional(run, "The run of the policy alone", terms):
            _credit_policy(run, method, terms)
    return run


def _empty_run(seed: int | None, terms: Terms) -> Run:
    query = terms.applicants.query
    nothing = referee(query, Answers(np.empty(0, int), query.source[:0]))
    return Run(nothing, Credit.unknown(len(query)), seed)


def _judge(run: Run, result: Any, terms: Terms, asked: bool) -> None:
    answers, run.credit = terms.applicants.read(result, terms.n_plans, asked)
    run.judged = referee(terms.applicants.query, answers)
    run.proofs = result.proofs if isinstance(result, Plans) else None


def _batch(run: Run, method: Any, terms: Terms) -> tuple[Any, Explain]:
    """Fill in the run. Return the method as fitted, and the way to call it."""
    began = time.perf_counter()
    applicants = terms.applicants
    method, earlier = fitted(method, run.seed, terms.problem)
    explain = _explainer(method, run.seed, terms.n_plans)
    if terms.singles:
        with suppress(Exception):  # compiling counts as fitting; a real fault will show again
            last = slice(-1, None)
            explain(applicants.rows(last), applicants.weights(last))
    run.fit_seconds = earlier + time.perf_counter() - began
    rows = applicants.rows()
    weights = applicants.weights()
    with _counting(run, method, terms.problem):
        began = time.perf_counter()
        result = explain(rows, weights)
        run.batch_seconds = time.perf_counter() - began
    _judge(run, result, terms, asked=True)
    if terms.tighten:
        _tighten(run, terms)
    return method, explain


def _tighten(run: Run, terms: Terms) -> None:
    """Tighten the answers, and charge the method for the time and the scoring that this takes."""
    tally = terms.problem.gate.tally
    before = replace(tally)
    began = time.perf_counter()
    run.judged = tighter(terms.applicants.query, run.judged)
    run.batch_seconds += time.perf_counter() - began
    if run.tally is not None:
        run.tally.model_calls += tally.model_calls - before.model_calls
        run.tally.model_rows += tally.model_rows - before.model_rows
        run.tally.copy_rows += tally.copy_rows - before.copy_rows


def _credit_policy(run: Run, method: Method, terms: Terms) -> None:
    """Credit a policy with the applicants whom it gets to the target with no search to help."""
    if (policy := method.policy_alone()) is None:
        return
    alone = _empty_run(run.seed, terms)
    applicants = terms.applicants
    _judge(
        alone, policy.explain(applicants.rows(), weights=applicants.weights()), terms, asked=True
    )
    run.credit.own[:] = 0
    run.credit.own[alone.judged.row[alone.judged.valid]] = 1


def _explainer(method: Any, seed: int | None, n_plans: int) -> Explain:
    explain = method.explain if hasattr(method, "explain") else method
    return partial(_answer, explain, accepted(explain, seed=seed, n_plans=n_plans))


def _answer(explain: Callable[..., Any], settings: dict[str, int], rows: Any, weights: Any) -> Any:
    personal = {} if weights is None else accepted(explain, weights=weights)
    result = explain(rows, **settings, **personal)
    if isinstance(result, Plans):
        _ = result.all_counterfactuals  # the table is part of the job, as it is for any method
    return result


@contextmanager
def _counting(run: Run, method: Any, problem: Problem) -> Iterator[None]:
    ours = (method.problem if isinstance(method, Method) else problem).gate.tally
    before = replace(ours)
    with watching(None if isinstance(method, Method) else problem.model) as seen:
        yield
    spent = Tally(*(now - then for now, then in zip(astuple(ours), astuple(before), strict=True)))
    if seen.model_rows > spent.model_rows:
        spent.model_calls = seen.model_calls
        spent.model_rows = seen.model_rows
    run.tally = spent if spent.model_rows else None


@contextmanager
def _optional(run: Run, what: str, terms: Terms) -> Iterator[None]:
    """If the work within fails, say so in `message`. The answers of the batch still stand."""
    try:
        with within(terms.time_limit):
            yield
    except Overrun:
        run.message = f"{run.message} {what} ran out of time.".strip()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        run.message = f"{run.message} {what} failed. {described(error)}".strip()


def _singles(explain: Explain, terms: Terms) -> list[float]:
    """Time one-row calls."""
    chosen = np.random.default_rng(0).permutation(len(terms.applicants))[: terms.singles]
    seconds: list[float] = []
    for i in chosen.tolist():
        if len(seconds) >= _FEWEST_SINGLES and sum(seconds) > _SINGLES_SECONDS:
            break
        row = terms.applicants.rows([i])
        weights = terms.applicants.weights([i])
        began = time.perf_counter()
        explain(row, weights)
        seconds.append(time.perf_counter() - began)
    return seconds


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:500].encode(errors="replace").decode()
