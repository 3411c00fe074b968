"""The record of a decision: enough to show later what was decided, by what, and on what."""

from __future__ import annotations

import datetime
import hashlib
import json
import sys
from dataclasses import asdict, replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from ..models.model import last_step, library
from ..plans.export import Entry, plain_value
from ..problem.problem import Problem

FORMAT = 1
_TERMS = (
    "target",
    "rules",
    "derived",
    "effects",
    "protected",
    "max_changes",
    "change_cost",
    "cost",
)
_LIMITS = (
    "name", "kind", "columns", "weight", "direction", "low", "high", "step", "max_change", "scale",
    "levels", "closed", "transitions",
)  # fmt: skip


def digest(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def problem_fingerprint(problem: Problem) -> str:
    """Hash what decides whether a plan is allowed and what it costs. Old records depend on this."""
    stated, forest = asdict(replace(problem.definition, outliers=None)), problem.definition.outliers
    features = [[feature[name] for name in _LIMITS] for feature in stated["features"]]
    special = [profile["special"] for profile in stated["profiles"]]
    return digest(
        [*(stated[name] for name in _TERMS), features, special, *([forest.share] if forest else [])]
    )


def model_fingerprint(problem: Problem) -> list[float]:
    """Return four averages of the model's scores on synthetic rows.

    Unlike a hash, they can be compared with room for another machine's rounding.
    """
    scores = np.nan_to_num(problem.judge.on_probes.score)
    waves = np.cos(np.arange(4)[:, None] * np.arange(len(scores)))
    return list((waves * scores).mean(axis=1).tolist())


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
        self._common = {
            "format": FORMAT,
            "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "versions": _versions(library(last_step(problem.model))),
            "model": {"sha256": model_sha256, "scores": model_fingerprint(problem)},
            "problem": problem_fingerprint(problem),
            "target": asdict(problem.target),
        }

    def records(self, entries: list[Entry], rows: pd.DataFrame, settings: Entry) -> list[Entry]:
        """Only the columns that the decision rests on are kept."""
        names, records = list(map(str, self._names)), []
        for entry, cells in zip(entries, rows[self._names].to_numpy(object).tolist(), strict=True):
            applicant = dict(zip(names, map(plain_value, cells), strict=True))
            record = {**self._common, **settings, **entry, "applicant": applicant}
            records.append({**record, "checksum": digest(record)})
        return records
