"""The data set that ships with the package. README.md beside it gives its source and licence."""

from __future__ import annotations

from importlib.resources import files

import pandas as pd


def german_credit() -> tuple[pd.DataFrame, pd.Series]:
    """Return 1,000 loan applications, and whether each turned out "good" or "bad"."""
    with (files(__name__) / "german_corrected.csv").open("rb") as file:
        rows = pd.read_csv(file)
    return rows, rows.pop("credit_risk")
