"""`Attributions`: what every attribution method returns, and its plot."""

import copy
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..density.quantiles import amounts
from ..errors import SettingError, needs, require_count
from ..problem.query import Query
from ..problem.schema import Faults
from .output import input_names
from .shares import Shares, SharesSource

_UNSCORED = "The model gives no score for this row, or for a mix of it and a background row."
_DOWN = "#c0392b"
_UP = "#2471a3"
_MOST_DOTS = 1_000


class Attributions:
    """Tables with a line for each input row, in its order and with its index.

    Attributes:
        values: What each of the model's raw columns adds to the output, in `unit`.
        errors: Their standard errors from sampling: 0 if exact, and NaN if unknown.
        base_values: The output less the values. If `adds_up`, that is the background's mean.
        trends: 1 or -1 where the background's mean amount or ordinal level is higher or lower.
        messages: Why a row's values are NaN; otherwise empty.

    Example:
        >>> result = rc.Shapley(background=data).fit(problem).explain(denied)
        >>> result.base_values.round(1).tolist(), result.outputs.round(1).tolist()
        ([37.5, 37.5], [30.0, 30.0])
    """

    def __init__(
        self, query: Query, faults: Faults, shares: Shares, unit: str, method: SharesSource
    ) -> None:
        problem = query.problem
        index = query.source.index
        names = input_names(problem)
        self.unit = unit if method.signed else "shares of importance"
        self.method = method.name
        self.target = problem.target
        self.adds_up = method.adds_up
        self.signed = method.signed
        self._freedom = method.freedom
        failed: Any = np.isnan(shares.values).any(axis=1)
        self.values = pd.DataFrame(np.where(failed[:, None], np.nan, shares.values), index, names)
        self.errors = pd.DataFrame(np.where(failed[:, None], np.nan, shares.errors), index, names)
        self.base_values = pd.Series(np.where(failed, np.nan, shares.base), index, name="base")
        own = np.full(shares.towards.shape, np.nan)
        own[query.position] = amounts(problem, query.origin)
        self.trends = pd.DataFrame(trends(own, shares.towards), index, names)
        messages = np.where(failed, _UNSCORED, "").astype(object)
        messages[list(faults)] = list(faults.values())
        self.messages = pd.Series(messages, index, name="message")
        self._cells = query.source[names].copy()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def outputs(self) -> pd.Series:
        return (self.base_values + self.values.to_numpy().sum(axis=1)).rename("output")

    def interval(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give each value's 95% interval. It covers sampling, and not the choice of background.

        Returns:
            The low ends and the high ends, as two tables like `values`.

        Example:
            >>> low, high = rc.Shapley().fit(problem).explain(denied).interval()
            >>> low.equals(high)  # the values of a scorecard are exact
            True
        """
        margin = stdtrit(self._freedom, 0.975) * self.errors.to_numpy()
        return self.values - margin, self.values + margin

    def merged(self, groups: Mapping[Any, list[Any]]) -> Attributions:
        """Add up the columns of each group, which must hold equal parts of one estimate."""
        result = copy.copy(self)
        names = list(groups)

        def joined(table: pd.DataFrame, join: Callable[[Any], Any]) -> pd.DataFrame:
            parts = [table[own].to_numpy() for own in groups.values()]
            columns = [part[:, 0] if part.shape[1] == 1 else join(part) for part in parts]
            return pd.DataFrame(dict(zip(names, columns, strict=True)), table.index)

        result.values = joined(self.values, lambda part: part.sum(axis=1))
        result.errors = joined(self.errors, lambda part: part.sum(axis=1))
        result.trends = joined(self.trends, lambda part: 0 * part[:, 0])
        result._cells = joined(self._cells, lambda part: [", ".join(map(shown, p)) for p in part])
        return result

    def to_shap(self) -> Any:
        """Convert the values for the plots of the shap package, which the extra `shap` installs.

        Returns:
            A `shap.Explanation`.

        Example:
            >>> rc.Shapley().fit(problem).explain(denied).to_shap().feature_names
            ['income', 'debt', 'housing']
        """
        with needs("shap", extra="shap"):
            import shap
        return shap.Explanation(
            self.values.to_numpy(copy=True),
            self.base_values.to_numpy(copy=True),
            self._cells.to_numpy(),
            feature_names=[str(name) for name in self.values.columns],
        )

    def plot(self, row: int | None = None, top: int = 10) -> Any:
        """Draw the values of the most important columns.

        Args:
            row: The position of the one row to draw. By default, all rows are drawn.
            top: How many columns to show.

        Returns:
            A matplotlib figure.

        Example:
            >>> figure = rc.Shapley().fit(problem).explain(denied).plot(row=0)
        """
        return _plot(self, self._cells, row, top)

    def _heading(self) -> str:
        return f"{len(self):,} {'row' if len(self) == 1 else 'rows'}; values in {self.unit}."

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.values.round(4)!r}"

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>{self.values.round(4).to_html(max_rows=10, max_cols=20)}"


def trends(own: Any, towards: Any) -> Any:
    """Return the sign of each way from an amount to the background's mean, or 0."""
    return np.where(np.isclose(own, towards, 1e-12, 0), 0, (towards > own) * 1 - (towards < own))


def _plot(result: Attributions, cells: pd.DataFrame, row: int | None, top: int) -> Any:
    from matplotlib import pyplot  # slow to import

    row = 0 if len(result) == 1 and row is None else row
    if row is not None and require_count("row", row, 0) >= len(result):
        raise SettingError(f"row must be a position from 0 to {len(result) - 1}, not {row}.")
    values = (result.values if row is None else result.values.iloc[[row]]).dropna()
    if values.empty:
        why = "" if row is None else f" {result.messages.iloc[row]}"
        raise SettingError(f"There are no values to plot.{why}")
    values, labels = _largest(values, require_count("top", top), cells, row)
    height = 1.3 + 0.32 * len(labels)
    figure, axis = pyplot.subplots(figsize=(8, height), layout="constrained")
    subject = "" if result.target.label is None else f" of the label {result.target.label!r}"
    if row is None:
        _dots(axis, values)
        title = f"{len(values):,} rows, each against its background"
    else:
        bars = axis.barh(range(len(labels)), values[0], color=np.where(values[0] < 0, _DOWN, _UP))
        axis.bar_label(bars, fmt="%+.3g", padding=3)
        axis.use_sticky_edges = False
        axis.margins(x=0.2, y=0.03)
        base = result.base_values.iloc[row]
        output = result.outputs.iloc[row]
        title = f"From {base:.3g} for the background to {output:.3g} for this row"
        title = title if result.adds_up else f"This row's output is {output:.3g}"
    axis.set_yticks(range(len(labels)), labels, parse_math=False)  # a $ is a dollar
    meaning = f"Added to the {result.unit}{subject}" if result.signed else "Share of importance"
    axis.set_xlabel(meaning, parse_math=False)
    axis.set_title(title)
    axis.invert_yaxis()
    axis.axvline(0, color="black", linewidth=0.8)
    return figure


def _largest(
    values: pd.DataFrame, top: int, cells: pd.DataFrame, row: int | None
) -> tuple[Any, list[str]]:
    """Keep the columns that matter most, and add up the rest."""
    table = values.to_numpy()
    order = np.argsort(-np.abs(table).mean(axis=0), kind="stable")
    kept, rest = (order, order[:0]) if len(order) <= top + 1 else (order[:top], order[top:])
    labels = [
        f"{cells.columns[j]}" + ("" if row is None else f" = {shown(cells.iloc[row, j])}")
        for j in kept
    ]
    labels = [textwrap.fill(label, 44, max_lines=2, placeholder="...") for label in labels]
    if not len(rest):
        return table[:, kept], labels
    others = table[:, rest].sum(axis=1)
    return np.column_stack([table[:, kept], others]), [*labels, f"{len(rest)} others"]


def shown(cell: Any) -> str:
    if pd.isna(cell) is True:
        return "missing"
    return f"{cell:.6g}" if isinstance(cell, float | np.floating) else str(cell)


def _dots(axis: Any, values: Any) -> None:
    rng = np.random.default_rng(0)
    some = values[rng.permutation(len(values))[:_MOST_DOTS]]
    heights = np.arange(some.shape[1]) + rng.uniform(-0.3, 0.3, some.shape)
    colours = np.where(some.ravel() < 0, _DOWN, _UP)
    axis.scatter(some.ravel(), heights.ravel(), s=7, c=colours, alpha=0.4, linewidths=0)
    means = values.mean(axis=0)
    axis.scatter(means, range(len(means)), marker="|", s=200, color="black", label="Mean")
    axis.legend(loc="best")
