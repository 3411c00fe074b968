"""`View`: a table, and its plot."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..attribution.attributions import shown
from ..plans.view import printable

_BLUE = "#1f5fa8"
_GREY = "#9aa4b1"
_MOST_BARS = 20
_MOST_LINES = 100


@dataclass(frozen=True, repr=False, eq=False)
class View:
    """A view of the model: a table that can draw itself.

    Attributes:
        table: A figure with the `low` and `high` ends of its 95% bootstrap interval.
        title, meaning: What the view is, and what its figure measures.
        lines: For ICE, each applicant's own curve, with a column for each line of `table`.

    Example:
        >>> rc.views.partial_dependence(problem, data, "housing").table.columns.tolist()
        ['score', 'low', 'high']
    """

    table: pd.DataFrame
    title: str
    meaning: str
    kind: Literal["ranking", "levels", "curve"]
    lines: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"{self.title}: {self.meaning}\n{self.table.round(4)!r}"

    def plot(self, axis: Any = None) -> Any:
        """Draw the view.

        Args:
            axis: The matplotlib axis to draw on. By default, a new one is made.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = rc.views.partial_dependence(problem, data, "income").plot()
            >>> figure.axes[0].get_title()
            'Partial dependence'
        """
        if axis is None:
            from matplotlib import pyplot  # slow to import

            axis = pyplot.subplots(figsize=(6.5, 4.5), layout="constrained")[1]
        (self._ranking if self.kind == "ranking" else self._curve)(axis)
        axis.set_title(self.title)
        axis.grid(alpha=0.3)
        return axis.figure

    def _ranking(self, axis: Any) -> None:
        table = self.table.head(_MOST_BARS)
        place = np.arange(len(table))
        axis.barh(place, table.iloc[:, 0], color=_BLUE, alpha=0.6)
        axis.hlines(place, table["low"], table["high"], "black")
        axis.set_yticks(place, _labels(table.index), parse_math=False)  # a $ is a dollar
        axis.set_xlabel(self.meaning, parse_math=False)
        axis.invert_yaxis()

    def _curve(self, axis: Any) -> None:
        figure, low, high = self.table.to_numpy().T
        index = self.table.index
        place = index.to_numpy(float) if self.kind == "curve" else np.arange(len(index))
        if self.lines is not None:
            axis.plot(place, self.lines.head(_MOST_LINES).T.to_numpy(), _GREY, alpha=0.4, lw=0.7)
        if self.kind == "curve":
            axis.fill_between(place, low, high, color=_BLUE, alpha=0.25, lw=0)
            axis.plot(place, figure, _BLUE)
        else:
            axis.vlines(place, low, high, _BLUE)
            axis.scatter(place, figure, color=_BLUE, zorder=3)
            axis.set_xticks(place, _labels(index), rotation=30, ha="right", parse_math=False)
        axis.set_xlabel(printable(str(index.name)), parse_math=False)
        axis.set_ylabel(self.meaning, parse_math=False)


def _labels(index: pd.Index) -> list[str]:
    return [printable(shown(name))[:30] for name in index]
