"""`evaluate`: run methods on the same rows, and judge them all alike."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..devices import check_device
from ..errors import ModelError, SettingError, is_number, require_count, suggest
from ..problem.problem import Problem
from ..problem.query import Query
from ..progress import progress_bar
from . import metrics as measures
from . import tables
from .answers import Cohort
from .bootstrap import Bootstrap
from .columns import COLUMNS
from .optimum import Bracket, bracket
from .over_time.compare import compare_policies, refuse_settings
from .over_time.policies import check_policy
from .refitting import lacks_rows
from .report import Report
from .runs import Run, Terms, check_method, described, is_table, run_once
from .samples import samples


def evaluate(
    problem: Problem,
    methods: Mapping[str, Any],
    rows: Any,
    *,
    seeds: int | Iterable[int] | None = None,
    n_plans: int = 1,
    weights: Any = None,
    tighten: bool = False,
    time_limit: float | None = None,
    metrics: Any = None,
    retrained: Any = None,
    baseline: str | None = None,
    noise: float = 0.1,
    proofs: int = 200,
    max_states: int | None = None,
    singles: int = 100,
    progress: bool = True,
    device: str = "cpu",
) -> Report:
    """Compare methods on the rows that need a plan. Every answer is checked again here.

    Args:
        problem: The problem by which every answer is judged.
        methods: By name: one of ours, fitted or not; a function from rows to changed rows; an
            object with `fit(problem)` and `explain(rows)`; or a table of changed rows. On a
            problem with actions: one of ours, an object with `act(rows, taken)`, or such a
            function, which is followed through every outcome.
        rows: The applicants. Those who need no plan are left out.
        seeds: How many, or which. Every method is fitted and run again with each. One that is
            already fitted keeps its own problem.
        n_plans: How many answers a row count towards diversity. All else is of the first.
        weights: Personal weights, as for `explain`. Every answer is priced by them, and a method
            that has a `weights` parameter is given them.
        tighten: Whether to tighten every method's valid answers.
        time_limit: Seconds for fitting and answering, after which a method is stopped.
        metrics: A list of those wanted, from "gap", "plausibility", "noise" and functions of the
            rows before and after; or a dict of such functions, to add to the usual ones.
        retrained: Another model, or a list of them, on which to try the plans.
        baseline: The method against which training pays back; by default the last that is timed.
        noise: The error in carrying out a change, as a share of the feature's scale.
        proofs: For how many rows `Auto` tries to prove the optimum, if no method here has.
        max_states: With actions, the most states to search in the proof for one row. The default
            is 100,000, or 10,000 for a model with no exact copy.
        singles: How many one-row calls to time. With 0, each method is called only once.
        progress: Whether to show a progress bar, on a terminal or in a notebook.
        device: The torch device on which the plausibility metrics train.

    Returns:
        A `Report`, whose `table` has a line for each method.

    Example:
        >>> def earn_five_more(rows):
        ...     return rows.assign(income=rows["income"] + 5)
        >>> methods = {"ppo": agent, "mine": earn_five_more}
        >>> report = rc.evaluate(problem, methods, denied, metrics=["gap"], singles=0)
        >>> report.table["validity"].to_dict()
        {'ppo': 1.0, 'mine': 0.5}
    """
    if not isinstance(problem, Problem):
        raise SettingError(f"evaluate takes a Problem first, not {type(problem).__name__}.")
    _check(problem, methods, baseline, time_limit, noise)
    seed_list = _seeds(seeds)
    proofs = require_count("proofs", proofs, 0)
    n_plans = require_count("n_plans", n_plans)
    singles = require_count("singles", singles, 0)
    applicants = Cohort(problem, rows, weights)
    query = applicants.query
    notes = _notes(applicants, [] if problem.over_time else metrics)
    if seeds is not None:
        notes += [
            f"{name} is or uses a loaded agent of another problem. Without that problem's training "
            "rows the agent cannot be fitted again, so it is the same for every seed."
            for name, method in methods.items()
            if lacks_rows(method, problem)
        ]
    if problem.over_time:
        refuse_settings(
            metrics,
            n_plans=n_plans > 1,
            tighten=tighten,
            retrained=retrained is not None,
            baseline=baseline is not None,
        )
        return compare_policies(
            query,
            methods,
            seeds=seed_list,
            time_limit=time_limit,
            singles=singles,
            proofs=proofs if metrics is None or "gap" in metrics else 0,
            max_states=None if max_states is None else require_count("max_states", max_states),
            progress=progress,
            notes=notes,
        )
    if max_states is not None:
        raise SettingError("max_states applies only to a problem with actions. Leave it out.")
    names, own = measures.chosen(metrics, len(query))
    wanted = _metrics(
        query, names, own, noise=noise, retrained=retrained, device=check_device(device)
    )
    terms = Terms(applicants, n_plans, tighten, time_limit, singles)
    runs = _run_all(methods, seed_list, terms, progress)
    known = _bracket(query, runs, proofs) if "gap" in names else None
    shared = {}
    if known is not None:
        shared = {name: getattr(known, name) for name in ("optimum", "lower_bound", "best_known")}
    columns = {
        name: _stacked([_columns(name, run, terms, wanted, notes) | shared for run in own_runs])
        for name, own_runs in runs.items()
    }
    if known is not None:
        notes.append(known.note())
    return _report(
        query, runs, columns, known=known, baseline=baseline, notes=list(dict.fromkeys(notes))
    )


def _bracket(query: Query, runs: dict[str, list[Run]], sample_size: int) -> Bracket:
    every_run = [run for own in runs.values() for run in own]
    return bracket(
        query,
        sample_size,
        answers=[run.judged for run in every_run],
        proofs=[run.proofs for run in every_run if run.proofs is not None],
    )


def _check(problem: Problem, methods: Any, baseline: Any, time_limit: Any, noise: Any) -> None:
    if (
        not isinstance(methods, Mapping)
        or not methods
        or not all(isinstance(n, str) for n in methods)
    ):
        raise SettingError('methods must be a dict by name, such as {"greedy": Greedy()}.')
    for name, method in methods.items():
        (check_policy if problem.over_time else check_method)(name, method)
    if baseline is not None and baseline not in methods:
        raise SettingError(
            f"baseline: no method is named {baseline!r}. {suggest(baseline, methods)}"
        )
    for field, value in (("time_limit", 1 if time_limit is None else time_limit), ("noise", noise)):
        if not (is_number(value) and value > 0):
            raise SettingError(f"{field} must be a number above 0, not {value!r}.")


def _seeds(seeds: Any) -> list[int | None]:
    if seeds is None:
        return [None]
    listed = list(seeds) if isinstance(seeds, Iterable) else range(require_count("seeds", seeds))
    if not listed:
        raise SettingError("seeds is empty. Give a count, or a list of seeds.")
    return [require_count("seeds", seed, 0) for seed in listed]


def _notes(applicants: Cohort, metrics: Any) -> list[str]:
    notes = []
    if applicants.met or applicants.unusable:
        notes.append(
            f"Of {len(applicants.given):,} rows, {applicants.met:,} already meet the target and "
            f"{applicants.unusable:,} cannot be scored. They are left out."
        )
    if len(applicants) > measures.MOST_ROWS_FOR_ALL and not isinstance(metrics, list | tuple):
        notes.append(f"For so many rows, ask for more with metrics={list(measures.BUILT_IN)}.")
    return notes


def _metrics(
    query: Query, names: list[str], own: dict[str, Any], noise: float, retrained: Any, device: str
) -> dict[str, measures.Metric]:
    known = {
        "plausibility": measures.Plausible(query, device),
        "noise": partial(measures.noisy, query, noise),
    }
    wanted: dict[str, Any] = {name: metric for name, metric in known.items() if name in names}
    if retrained is not None:
        models = retrained if isinstance(retrained, list | tuple) else [retrained]
        wanted["retrained"] = measures.retrained_metric(query, list(models))
    for name, function in own.items():
        if name in {*COLUMNS, *tables.RESERVED, *wanted}:
            raise SettingError(f"metrics: the name {name!r} is taken. Choose another.")
        wanted[name] = measures.users_metric(query, name, function)
    return wanted


def _run_all(
    methods: Mapping[str, Any], seeds: list[int | None], terms: Terms, progress: bool
) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {name: [] for name in methods}
    jobs = [
        (n, seed)
        for n, method in methods.items()
        for seed in ([None] if is_table(method) else seeds)
    ]
    steady = terms.problem.gate.unchanged()
    with progress_bar(progress) as bar:
        task = bar.add_task("", total=len(jobs))
        for done, (name, seed) in enumerate(jobs):
            bar.update(task, completed=done, description=f"Running {name}")
            runs[name].append(run_once(methods[name], seed, terms))
            if steady and not is_table(methods[name]) and not terms.problem.gate.unchanged():
                raise ModelError(f"{name} has altered the model, so no answer can be judged by it.")
    return runs


def _columns(
    method: str, run: Run, terms: Terms, metrics: dict[str, measures.Metric], notes: list[str]
) -> dict[str, NDArray[Any]]:
    """Measure one run. A metric that fails is noted, so that the runs are not lost to it."""
    query = terms.applicants.query
    first = tables.firsts(run.judged)
    columns = tables.own_columns(run, len(query))
    valid = first[first.valid]
    if terms.n_plans > 1:
        columns |= measures.variety(query, run.judged)
    for name, metric in metrics.items() if len(valid) else ():
        try:
            columns |= {
                k: tables.by_applicant(valid.row, v, len(query)) for k, v in metric(valid).items()
            }
        except Exception as error:
            notes.append(f"The metric {name} failed for {method}. {described(error)}")
    return columns


def _stacked(runs: list[dict[str, NDArray[Any]]]) -> tables.Columns:
    absent = np.full(len(runs[0]["valid"]), np.nan)
    names = dict.fromkeys(name for run in runs for name in run)
    return {name: np.stack([run.get(name, absent) for run in runs]) for name in names}


def _worst(runs: list[Run]) -> Run:
    """Return the first run that failed, or else the first with a message."""
    return max(runs, key=lambda run: (run.status != "ok", run.message != ""))


def _report(
    query: Query,
    runs: dict[str, list[Run]],
    columns: dict[str, tables.Columns],
    known: Bracket | None,
    baseline: str | None,
    notes: list[str],
) -> Report:
    bootstrap = Bootstrap(len(query))
    figures = {
        name: tables.quality(bootstrap, columns[name], known) | tables.work(own, len(query))
        for name, own in runs.items()
    }
    table, low, high = (
        pd.DataFrame.from_dict(
            {m: {k: v[i] for k, v in own.items()} for m, own in figures.items()}, "index", float
        )
        for i in range(3)
    )
    baseline = baseline or table["rows_per_second"].last_valid_index()
    table["payback_rows"] = [tables.payback(table, name, baseline or name) for name in table.index]
    if table["payback_rows"].notna().any():
        notes.append(f"The baseline for paying back is {baseline}.")
    failed = {name: _worst(own) for name, own in runs.items()}
    table["status"] = [run.status for run in failed.values()]
    table["message"] = [run.message for run in failed.values()]
    order = [name for name in COLUMNS if name in table.columns[:-2]]
    table = table[[*dict.fromkeys([*order, *table.columns])]].rename_axis("method")
    intervals = pd.concat({"low": low, "high": high}, axis=1).swaplevel(axis=1)
    return Report(
        table=table,
        intervals=intervals[[name for name in table if name in low]].rename_axis("method"),
        pairwise=tables.pairwise(bootstrap, columns, table),
        violations=tables.violations(columns),
        passes=tables.passes(columns),
        rows=tables.rows_table(query, runs, columns),
        samples=samples(query, {name: own[0].judged for name, own in runs.items()}),
        heading=f"{len(query):,} rows that need a plan. Target: {query.problem.target}.",
        notes=notes,
    )
