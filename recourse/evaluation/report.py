"""`Report`: what `evaluate` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..files import FilePath, saved_as
from . import formats


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The `to_` methods return text, and write it too if given a path.

    Attributes:
        table: A line for each method.
        intervals: The `low` and `high` end of each figure's 95% bootstrap interval.
        pairwise: Costs on the rows that both of two methods solved.
        violations: How many answers break each kind of limit.
        passes: The share of rows whose valid answer each of a method's passes found.
        rows: A line for each method, seed and row that needs a plan.
        samples: Every method's answer to a few rows, in words.
    """

    table: pd.DataFrame
    intervals: pd.DataFrame
    pairwise: pd.DataFrame
    violations: pd.DataFrame
    passes: pd.DataFrame
    rows: pd.DataFrame
    samples: pd.DataFrame
    heading: str
    notes: list[str]

    def to_html(self, path: FilePath | None = None) -> str:
        """One page that needs no other file and no network."""
        from .page import page  # brings in matplotlib

        return saved_as(path, page(self))

    def to_markdown(self, path: FilePath | None = None) -> str:
        return saved_as(path, formats.markdown(self))

    def to_latex(self, path: FilePath | None = None) -> str:
        """Tables for the booktabs package."""
        return saved_as(path, formats.latex(self))

    def to_csv(self, path: FilePath | None = None) -> str:
        """`table`, with each figure's interval beside it."""
        return saved_as(path, formats.csv(self))

    def to_json(self, path: FilePath | None = None) -> str:
        """All tables, as strict JSON. An unknown or infinite figure is null."""
        return saved_as(path, formats.json(self))

    def plot(self) -> Any:
        """Return a matplotlib figure: cost against latency, validity against cost, and the gaps."""
        from matplotlib import pyplot

        from .plots import draw

        return draw(self, pyplot.figure())

    def __repr__(self) -> str:
        return formats.text(self)
