"""The record of a decision: enough to show later what was decided, by what, and on what."""

from __future__ import annotations

import datetime
import sys
from functools import cache
from importlib.metadata import version

import pandas as pd

from ..models.model import last_step, library
from ..plans.export import Entry, plain_value
from ..problem.problem import Problem
from .origin import Origin, digest

FORMAT = 2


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
            **Origin(problem, model_sha256).fields,
        }

    def records(self, entries: list[Entry], rows: pd.DataFrame, settings: Entry) -> list[Entry]:
        """Only the columns that the decision rests on are kept."""
        names, records = list(map(str, self._names)), []
        for entry, cells in zip(entries, rows[self._names].to_numpy(object).tolist(), strict=True):
            applicant = dict(zip(names, map(plain_value, cells), strict=True))
            record = {**self._common, **settings, **entry, "applicant": applicant}
            records.append({**record, "checksum": digest(record)})
        return records
