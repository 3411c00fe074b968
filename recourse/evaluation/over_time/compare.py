"""Run policies on the same applicants, and gather the report's tables."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import ModelError, SettingError
from ...plans.action_view import percent
from ...plans.method import Method
from ...problem.query import Query
from ...progress import progress_bar
from ..bootstrap import Bootstrap, Estimate, statistic
from .optimum import Optimum, prove
from .policies import VIOLATIONS
from .report import ActionReport
from .runs import MOST_STATES, Run, Terms, run_once
from .sheets import COLUMNS

Runs = Mapping[str, list[Run]]  # by policy, one for each seed

_MEANS = ("chance_error", "expected_cost", "worst_tenth", "spent", "months")
_SEARCH = ("beam", "tighten")  # the settings in which a policy alone differs from its method
_SHOWN = 3


def refuse_settings(metrics: Any, **is_set: bool) -> None:
    """Refuse the settings of `evaluate` that are about changed rows, and not about policies."""
    is_plain = metrics is None or (isinstance(metrics, list | tuple) and set(metrics) <= {"gap"})
    if not is_plain:
        raise SettingError('On a problem with actions, metrics may only be ["gap"] or [].')
    for name in is_set:
        if is_set[name]:
            raise SettingError(f"{name} does not apply to a problem with actions. Leave it out.")


def compare_policies(
    query: Query,
    policies: Mapping[str, Any],
    *,
    seeds: list[int | None],
    time_limit: float | None,
    singles: int,
    proofs: int,
    max_states: int | None,
    progress: bool,
    notes: list[str],
) -> ActionReport:
    """Do the work of `evaluate` for applicants who are all denied."""
    shown = np.sort(np.random.default_rng(0).permutation(len(query))[:_SHOWN])
    terms = Terms(query=query, time_limit=time_limit, singles=singles, shown=shown)
    runs = _run_all(policies, seeds, terms, progress)
    every = [run.figures for own in runs.values() for run in own]
    optimum = None
    if proofs:
        misled = np.any([figures.misled for figures in every], axis=0)
        known = np.fmin.reduce([figures.optimum for figures in every])
        optimum = prove(query, rows=proofs, max_states=max_states, known=known, misled=misled)
        notes = [*notes, optimum.note()]
    if any(figures.chance_error.any() for figures in every):
        notes = [*notes, f"Past {MOST_STATES} states a step for a row, outcomes were sampled."]

    bootstrap = Bootstrap(len(query))
    table, intervals = _tables(
        {
            name: _quality(bootstrap, own, optimum) | _work(own, len(query))
            for name, own in runs.items()
        }
    )
    worst = [max(own, key=lambda r: (r.status != "ok", r.message != "")) for own in runs.values()]
    table["status"] = [run.status for run in worst]
    table["message"] = [run.message for run in worst]
    faults = {name: _stacked(own, "faults").sum(axis=(0, 1)) for name, own in runs.items()}
    problem = query.problem
    return ActionReport(
        table=table,
        intervals=intervals,
        pairwise=_pairwise(bootstrap, runs),
        violations=pd.DataFrame(faults, VIOLATIONS).T.rename_axis("method"),
        passes=pd.DataFrame(index=pd.Index([], name="method")),
        rows=_rows(query, runs, optimum),
        samples=_samples(terms, runs),
        heading=(
            f"{len(query):,} rows that need a plan. Target: {problem.target}. The horizon is "
            f"{problem.dynamics.horizon}, and failure costs {problem.failure_cost:g}."
        ),
        notes=notes,
    )


def _run_all(
    policies: Mapping[str, Any], seeds: list[int | None], terms: Terms, progress: bool
) -> Runs:
    runs: dict[str, list[Run]] = {}
    gate = terms.query.problem.gate
    steady = gate.unchanged()
    with progress_bar(progress) as bar:
        for name, policy in bar.track(policies.items(), description="Following policies"):
            runs[name] = [run_once(policy, seed, terms) for seed in seeds]
            alone = [_alone(run.policy) for run in runs[name]]
            if all(alone) and f"{name} alone" not in policies:
                runs[f"{name} alone"] = [
                    run_once(own, seed, terms, refit=False)
                    for own, seed in zip(alone, seeds, strict=True)
                ]
            if steady and not gate.unchanged():
                raise ModelError(f"{name} has altered the model, so no answer can be judged by it.")
    return runs


def _alone(policy: Any) -> Method | None:
    """Return a method's policy with no look-ahead, unless that is what the method is."""
    alone = policy.policy_alone() if isinstance(policy, Method) else None
    if alone is None or all(getattr(policy, k, None) == getattr(alone, k, None) for k in _SEARCH):
        return None
    return alone


def _stacked(runs: list[Run], name: str) -> NDArray[Any]:
    return np.stack([getattr(run.figures, name) for run in runs])


def _quality(bootstrap: Bootstrap, runs: list[Run], optimum: Optimum | None) -> dict[str, Estimate]:
    figures = {name: bootstrap.mean(_stacked(runs, name)) for name in _MEANS}
    figures["chance"] = bootstrap.share(_stacked(runs, "chance"))
    figures["violations"] = bootstrap.share(_stacked(runs, "faults").sum(axis=2) > 0)
    if optimum is not None:
        cost = _stacked(runs, "expected_cost")
        least = np.broadcast_to(optimum.cost, cost.shape)
        is_proved = np.isfinite(least)
        excess = np.where(is_proved, cost - least, 0.0).round(10)
        figures["gap"] = bootstrap.ratio(excess, np.where(is_proved, least, 0.0))
        figures["gap_rows"] = (is_proved[0].sum(), np.nan, np.nan)
    return figures


def _work(runs: list[Run], applicants: int) -> dict[str, Estimate]:
    """Figures of time and of rows. If a run overran there are none: the rest were quicker."""
    overran = any(run.status == "overran" for run in runs)
    done = [] if overran else [run for run in runs if run.status == "ok"]
    # An outside policy that seems to score nothing may have a model of its own.
    seen = [
        run.effort
        for run in done
        if isinstance(run.policy, Method) or run.effort.model_rows or run.effort.copy_rows
    ]
    return {
        "decision_ms": statistic([1e3 * run.effort.seconds / applicants for run in done]),
        "single_ms": statistic([1e3 * one for run in done for one in run.single_seconds], 0.5),
        "fit_seconds": statistic([run.fit_seconds for run in done]),
        "model_rows": statistic([effort.model_rows / applicants for effort in seen]),
        "copy_rows": statistic([effort.copy_rows / applicants for effort in seen]),
    }


def _tables(figures: Mapping[str, dict[str, Estimate]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the figures, and their intervals."""
    names = [name for name in COLUMNS if name in next(iter(figures.values()))]
    index = pd.Index(list(figures), name="method")
    cells = np.array([[own[name] for name in names] for own in figures.values()], float)
    ends = pd.MultiIndex.from_product([names, ["low", "high"]])
    return (
        pd.DataFrame(cells[:, :, 0], index, names),
        pd.DataFrame(cells[:, :, 1:].reshape(len(index), -1), index, ends),
    )


def _pairwise(bootstrap: Bootstrap, runs: Runs) -> pd.DataFrame:
    lines = []
    for method, other in permutations(runs, 2):
        ours = _stacked(runs[method], "expected_cost")
        theirs = _stacked(runs[other], "expected_cost")
        cheaper = np.sum(ours < theirs - 1e-9) / len(ours)
        dearer = np.sum(ours > theirs + 1e-9) / len(ours)
        lines.append((method, other, *bootstrap.ratio(ours, theirs), cheaper, dearer))
    names = ["method", "versus", "cost_ratio", "low", "high", "cheaper", "dearer"]
    return pd.DataFrame(lines, columns=names).set_index(names[:2])


def _kinds(counts: NDArray[np.int64]) -> str:
    return ", ".join(kind for kind, count in zip(VIOLATIONS, counts, strict=True) if count)


def _rows(query: Query, runs: Runs, optimum: Optimum | None) -> pd.DataFrame:
    parts = []
    for name, own in runs.items():
        for run in own:
            columns: dict[str, Any] = {"method": name, "seed": run.seed, "row": query.position}
            columns |= {column: getattr(run.figures, column) for column in ("chance", *_MEANS)}
            columns["violation"] = [_kinds(counts) for counts in run.figures.faults]
            if optimum is not None:
                columns["optimum"] = optimum.cost
            parts.append(pd.DataFrame(columns, query.source.index[query.position]))
    return pd.concat(parts)


def _samples(terms: Terms, runs: Runs) -> pd.DataFrame:
    """Applicants are drawn at random, so that no policy is shown at its best."""
    query = terms.query
    lines = []
    for row in terms.shown.tolist():
        for name, (run, *_) in runs.items():
            steps = run.paths.get(row, [])
            verdict = _kinds(run.figures.faults[row]) or ("valid" if steps else "no answer")
            chance = percent(run.figures.chance[row])
            plan = f"Approved {chance} of the time, likeliest by: {'; '.join(steps)}" * bool(steps)
            label = query.source.index[query.position[row]]
            lines.append((label, name, verdict, run.figures.expected_cost[row], plan))
    return pd.DataFrame(lines, columns=["id", "method", "verdict", "cost", "plan"])
