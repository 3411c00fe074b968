"""`Attributions`: what every attribution method returns."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..density.quantiles import amounts
from ..errors import needs
from ..problem.query import Query
from ..problem.schema import Faults
from .output import input_names
from .plot import plot_values, shown

if TYPE_CHECKING:
    from .method import Attributor, Shares

_UNSCORED = "The model gives no score for this row, or for a mix of it and a background row."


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
        self, query: Query, faults: Faults, shares: Shares, unit: str, method: Attributor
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
        return plot_values(self, self._cells, row, top)

    def _heading(self) -> str:
        return f"{len(self):,} {'row' if len(self) == 1 else 'rows'}; values in {self.unit}."

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.values.round(4)!r}"

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>{self.values.round(4).to_html(max_rows=10, max_cols=20)}"


def trends(own: Any, towards: Any) -> Any:
    """Return the sign of each way from an amount to the background's mean, or 0."""
    return np.where(np.isclose(own, towards, 1e-12, 0), 0, (towards > own) * 1 - (towards < own))
