"""The tables of an audit. `Audit` describes them, and adds the exports."""

from dataclasses import dataclass

import pandas as pd

from ...views.view import View


@dataclass(frozen=True, repr=False, eq=False)
class AuditResults:
    groups: pd.DataFrame
    gaps: pd.DataFrame
    influence: pd.DataFrame
    rates: pd.DataFrame | None
    parity: pd.DataFrame | None
    statuses: pd.Series
    fidelity: pd.Series
    optimality: pd.Series
    drift: pd.DataFrame
    views: list[View]
    limits: str
    target: str
    method: str
    small: int
