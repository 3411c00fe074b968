"""The tables of a comparison of methods. `Report` describes them, and adds the exports."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    table: pd.DataFrame
    intervals: pd.DataFrame
    pairwise: pd.DataFrame
    violations: pd.DataFrame
    passes: pd.DataFrame
    rows: pd.DataFrame
    samples: pd.DataFrame
    heading: str
    notes: list[str]
