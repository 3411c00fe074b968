"""How a record names the problem and the model that made it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..plans.export import Entry
from ..problem.problem import Problem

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


class Origin:
    """The fingerprints of a problem and of its model, to write in records or check them by."""

    def __init__(self, problem: Problem, model_sha256: str | None) -> None:
        self._problem = problem
        self.fields: Entry = {
            "model": {"sha256": model_sha256, "scores": model_fingerprint(problem)},
            "problem": problem_fingerprint(problem),
            "target": asdict(problem.target),
        }

    def faults(self, record: Entry) -> list[str]:
        """Say how a record's origin differs from this one."""
        own, faults = self.fields, []
        sha256 = own["model"]["sha256"]
        same_file = sha256 is not None and record["model"]["sha256"] == sha256
        difference = np.subtract(record["model"]["scores"], own["model"]["scores"])
        if not (same_file or np.all(np.abs(difference) <= self._problem.judge.tolerance)):
            faults.append("It was made with another model.")
        if (record["problem"], record["target"]) != (own["problem"], own["target"]):
            faults.append("It was made with another target or other limits.")
        return faults
