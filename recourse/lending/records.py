"""The record of a decision: enough to show later what was decided, by what, and on what."""

import datetime
import hashlib
import json
import pickle
import sys
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..models.model import last_step, library
from ..plans.export import Entry, plain_value
from ..problem.fingerprint import Fingerprint, synthetic_cases
from ..problem.problem import Problem
from ..problem.spec import ProblemSpec

FORMAT = 2


_TERMS = ("rules", "derived", "effects", "protected", "max_changes", "change_cost", "cost")
_LIMITS = (
    "name", "kind", "columns", "weight", "direction", "low", "high", "step", "max_change", "scale",
    "levels", "closed", "transitions",
)  # fmt: skip

_CASES: WeakKeyDictionary[Problem, Floats] = WeakKeyDictionary()
# The hash of each model's pickle, at a time when the model was seen to match the problem's copy.
_COPIED_STATES: WeakKeyDictionary[Problem, bytes] = WeakKeyDictionary()


def digest(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def problem_fingerprint(spec: ProblemSpec) -> str:
    """Hash what decides whether a plan is allowed and what it costs. Old records depend on this."""
    features = [[getattr(feature, name) for name in _LIMITS] for feature in spec.features]
    special = [profile.special for profile in spec.profiles]
    stated = [getattr(spec, name) for name in _TERMS]
    terms = [asdict(spec.target), *stated, features, special]
    if spec.outliers is not None:
        terms.append(spec.outliers.share)
    if later := _later_limits(spec):
        terms.append(later)
    if spec.actions:
        terms.append(_over_time(spec))
    return digest(terms)


def _over_time(spec: ProblemSpec) -> list[Any]:
    """List what binds actions. Their words are checked step by step, and are left out here."""
    actions = [asdict(replace(action, text="")) for action in spec.actions]
    state = [[column.name, column.default] for column in spec.columns if column.default is not None]
    valid = [
        [column.name, end, getattr(domain, end)]
        for column, domain in zip(spec.columns, spec.domains, strict=True)
        for end in ("low", "high")
        if end in domain.stated
    ]
    return [actions, state, valid, spec.horizon, spec.failure_cost]


def _later_limits(spec: ProblemSpec) -> list[Any]:
    """List the limits that format 1 did not know, so that a problem with none keeps its hash."""
    limits: list[Any] = [[f.name, f.values] for f in spec.features if f.values]
    limits += [[f.name, "%", f.max_percent] for f in spec.features if f.max_percent]
    limits += [["cause", *pair] for pair in spec.causes]
    followers = {target for _, target, _ in spec.effects} | set(dict(spec.derived))
    for column, domain in zip(spec.columns, spec.domains, strict=True):
        if column.name in followers and (domain.floor, domain.ceiling) != (None, None):
            stops = column.name in spec.stopping
            limits.append([column.name, domain.floor, domain.ceiling, stops])
    return limits


def _fresh_fingerprint(problem: Problem, cases: Floats) -> Fingerprint:
    """Score the cases again, and read the model's numbers again unless they cannot have changed.

    Copying a model takes many times as long as pickling it, and an equal pickle has equal numbers.
    """
    state = None
    if problem.copy is not None:
        with suppress(Exception):  # a pipeline may hold something that cannot be pickled
            state = hashlib.sha256(pickle.dumps(problem.model)).digest()
    unchanged = state is not None and state == _COPIED_STATES.get(problem)
    fingerprint = Fingerprint.of(problem.gate, cases, copy=problem.copy if unchanged else None)
    if state is not None and fingerprint.structure == problem.copy_hash:
        _COPIED_STATES[problem] = state
    return fingerprint


class Origin:
    """The fingerprints of a problem and of its model, to write in records or check them by.

    Args:
        model_sha256: The hash of the model's file, if it came from one.
        fresh: Whether to take the model's fingerprint again, in case it was changed in place.
    """

    def __init__(self, problem: Problem, model_sha256: str | None, *, fresh: bool = False) -> None:
        self._problem = problem
        if problem not in _CASES:
            _CASES[problem] = synthetic_cases(problem.spec)
        cases = _CASES[problem]
        model = _fresh_fingerprint(problem, cases) if fresh else problem.fingerprint
        self.fields: Entry = {
            "model": {
                "sha256": model_sha256,
                "structure": model.structure,
                "cases": hashlib.sha256(cases.astype("<f8").tobytes()).hexdigest()[:16],
                "sums": model.sums(),
            },
            "problem": problem_fingerprint(problem.spec),
            "target": asdict(problem.target),
        }

    def faults(self, record: Entry) -> list[str]:
        """Say how a record's origin differs from this one."""
        own = self.fields
        faults = []
        if not self._is_same_model(record["model"]):
            faults.append("It was made with another model.")
        if (record["problem"], record["target"]) != (own["problem"], own["target"]):
            faults.append("It was made with another target or other limits.")
        return faults

    def _is_same_model(self, recorded: Entry) -> bool:
        own = self.fields["model"]
        tolerance = self._problem.gate.tolerance
        same_file = own["sha256"] is not None and recorded["sha256"] == own["sha256"]
        if "sums" not in recorded:  # format 1
            difference = np.subtract(recorded["scores"], self._probe_averages)
            return same_file or bool(np.all(np.abs(difference) <= tolerance))
        same_structure = own["structure"] is not None and recorded["structure"] == own["structure"]
        if recorded["cases"] != own["cases"]:  # other training data, so the sums say nothing
            return same_file or same_structure
        if not same_structure and None not in (recorded["structure"], own["structure"]):
            return False
        # Rounding errors of mixed signs mostly cancel in a sum.
        return bool(np.allclose(recorded["sums"], own["sums"], rtol=0, atol=4 * tolerance))

    @cached_property
    def _probe_averages(self) -> Floats:
        gate = self._problem.gate
        scores = np.nan_to_num(gate.verdict(gate.probes).score)
        waves = np.cos(np.arange(4)[:, None] * np.arange(len(scores)))
        averages: Floats = (waves * scores).mean(axis=1)
        return averages


@cache
def _versions(library: str) -> dict[str, str]:
    boosters = [library] if library in ("lightgbm", "xgboost", "catboost", "torch") else []
    found = {
        name: sys.modules[name].__version__ for name in ("numpy", "pandas", "sklearn", *boosters)
    }
    return {"recourse": version("recourse-rl"), **{name: str(v) for name, v in found.items()}}


class Recorder:
    def __init__(self, problem: Problem, model_sha256: str | None) -> None:
        self._names = [column.name for column in problem.schema.columns]
        if problem.cost_function is not None:  # it may read any column of the data
            self._names = list(dict.fromkeys([*self._names, *problem.spec.data_columns]))
        self._common = {
            "format": FORMAT,
            "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "versions": _versions(library(last_step(problem.model))),
            **Origin(problem, model_sha256).fields,
        }

    def records(self, entries: list[Entry], rows: pd.DataFrame, settings: Entry) -> list[Entry]:
        """Only the columns that the decision rests on are kept."""
        kept = [name for name in self._names if name in rows]
        names = list(map(str, kept))
        records = []
        for entry, cells in zip(entries, rows[kept].to_numpy(object).tolist(), strict=True):
            applicant = dict(zip(names, map(plain_value, cells), strict=True))
            record = {**self._common, **settings, **entry, "applicant": applicant}
            records.append({**record, "checksum": digest(record)})
        return records
