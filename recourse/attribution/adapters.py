"""shapiq's estimators and LIME, playing our masking game."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from ..arrays import Bools, Floats
from ..errors import needs, require_count
from ..problem.limits import check_limit
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from ..problem.schema import as_frame
from .background import OnBackground, scored
from .coalitions import mean_and_error
from .game import Game, subsets
from .output import input_names

Worth = Callable[[Bools], Floats]  # the background's mean output for each of some coalitions
_MOST_INTERACTING = 40  # columns


class _Unscored(Exception):
    """The model gives no score for a mix."""


class _OnCoalitions(OnBackground):
    """
    Args:
        background: As for `Shapley`.
        coalitions: How many one run scores, each against the whole background. It is raised to
            four for each unknown. If that covers them all, the values are exact.
        repeats: Independent runs, whose spread gives the standard errors.
    """

    order = 1

    def __init__(
        self, *, background: Any = 100, coalitions: int = 256, repeats: int = 4, seed: int = 0
    ) -> None:
        super().__init__(background=background, seed=seed)
        self.coalitions = require_count("coalitions", coalitions)
        self.repeats = require_count("repeats", repeats, 2)
        self.freedom = self.repeats - 1

    @abstractmethod
    def _run(self, worth: Worth, seed: int) -> Floats:
        """Return a table with each column's effect on the diagonal, and each pair's above it."""

    def prepare(self, problem: Problem) -> None:
        super().prepare(problem)
        self._budget = max(self.coalitions, 4 * self.width**self.order // self.order)
        self._exact = 2**self.width <= self._budget * self.repeats
        self._budget = 2**self.width if self._exact else self._budget

    def _runs(self, game: Game, row: int) -> Floats:
        def worth(members: Bools) -> Floats:
            means = game.against_all(row, np.atleast_2d(members).astype(bool)).mean(axis=0)
            if np.isnan(means).any():
                raise _Unscored
            return np.asarray(means)

        seeds = range(self.seed * self.repeats, (self.seed + 1) * self.repeats)
        try:
            if self.width == 1:
                return np.diff(worth(subsets(1))).reshape(1, 1, 1)
            return np.array(
                [self._run(worth, seed) for seed in seeds[: 1 if self._exact else None]]
            )
        except _Unscored:
            return np.full((1 if self._exact else self.repeats, self.width, self.width), np.nan)

    def estimate(self, query: Query) -> tuple[Floats, Floats]:
        game = self.game(query)
        runs = (self._runs(game, row) for row in range(len(query)))
        values, errors = mean_and_error(
            np.array([(r.sum(axis=1) + r.sum(axis=2)) / 2 for r in runs])
        )
        return values, (np.zeros(values.shape) if self._exact else errors)


class _ByShapiq(_OnCoalitions):
    @abstractmethod
    def _approximator(self, shapiq: Any, seed: int) -> Any: ...

    def prepare(self, problem: Problem) -> None:
        if self.order > 1:
            check_limit(
                f"{type(self).__name__}'s model",
                len(problem.schema.inputs),
                "columns",
                _MOST_INTERACTING,
            )
        _shapiq()
        super().prepare(problem)

    def _run(self, worth: Worth, seed: int) -> Floats:
        with warnings.catch_warnings(action="ignore"):  # about a budget that covers everything
            found = self._approximator(_shapiq(), seed).approximate(self._budget, worth)
        table = np.zeros((self.width, self.width))
        for players, value in found.dict_values.items():
            if players:
                table[players[0], players[-1]] = value
        return table


def _shapiq() -> Any:
    with needs("shapiq", extra="attribution"):
        import shapiq
    return shapiq


class KernelSHAP(_ByShapiq):
    """Shapley values by weighted regression, each coalition with its complement.

    Args:
        background: The rows to compare with, or how many training rows to draw.
        coalitions: How many sets of columns one run scores, each against the whole background. It
            is raised to four for each unknown. If that covers them all, the values are exact.
        repeats: How many independent runs to make. Their spread gives the standard errors.
        seed: The same seed gives the same values.

    Example:
        >>> method = rc.attribution.KernelSHAP(background=data).fit(problem)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -20.0, 'debt': 17.5, 'housing': -5.0}
    """

    def _approximator(self, shapiq: Any, seed: int) -> Any:
        return shapiq.KernelSHAP(self.width, pairing_trick=True, random_state=seed)


class Banzhaf(_ByShapiq):
    """What a column adds to a coalition, with all coalitions equally likely.

    Args:
        background: The rows to compare with, or how many training rows to draw.
        coalitions: How many sets of columns one run scores, each against the whole background. It
            is raised to four for each unknown. If that covers them all, the values are exact.
        repeats: How many independent runs to make. Their spread gives the standard errors.
        seed: The same seed gives the same values.

    Example:
        >>> method = rc.attribution.Banzhaf(background=data).fit(problem)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -20.0, 'debt': 17.5, 'housing': -5.0}
    """

    adds_up = False

    def _approximator(self, shapiq: Any, seed: int) -> Any:
        return shapiq.SHAPIQ(self.width, 1, index="BV", pairing_trick=True, random_state=seed)


class _OfPairs(_ByShapiq):
    """`explain` gives each column half of each of its pairs, which makes Shapley values."""

    order = 2

    def interactions(self, rows: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Find what each pair of columns adds beyond what the two add alone.

        Args:
            rows: Applicants, with the columns of the problem's data.

        Returns:
            The values and their standard errors, as two tables with a column for each pair. The
            pair (a, a) is the effect of a alone.

        Example:
            >>> values, errors = rc.attribution.FaithSHAP().fit(problem).interactions(denied)
            >>> values["income", "debt"].abs().round(1).tolist()  # a scorecard only adds up
            [0.0, 0.0]
        """
        frame, _ = as_frame(rows, "rows", self.problem.spec.data_columns)
        query = scored(make_query(self.problem, frame)[0])
        first, second = np.triu_indices(self.width)
        values, errors = np.full((2, len(frame), len(first)), np.nan)
        if len(query):
            game = self.game(replace(query, on_copy=False))
            runs = np.array([self._runs(game, row)[:, first, second] for row in range(len(query))])
            value, error = mean_and_error(runs)
            values[query.position] = value
            errors[query.position] = 0 * value if self._exact else error
        names = pd.Index(input_names(self.problem))
        pairs = pd.MultiIndex.from_arrays([names[first], names[second]])
        return pd.DataFrame(values, frame.index, pairs), pd.DataFrame(errors, frame.index, pairs)


class ShapleyTaylor(_OfPairs):
    """Interactions of pairs, after Sundararajan et al. (2020).

    Args:
        background: The rows to compare with, or how many training rows to draw.
        coalitions: How many sets of columns one run scores, each against the whole background. It
            is raised to four for each unknown. If that covers them all, the values are exact.
        repeats: How many independent runs to make. Their spread gives the standard errors.
        seed: The same seed gives the same values.

    Example:
        >>> method = rc.attribution.ShapleyTaylor(background=data).fit(problem)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -20.0, 'debt': 17.5, 'housing': -5.0}
    """

    adds_up = False  # only on average

    def _approximator(self, shapiq: Any, seed: int) -> Any:
        return shapiq.SHAPIQ(self.width, 2, index="STII", top_order=False, random_state=seed)


class FaithSHAP(_OfPairs):
    """Interactions of pairs, after Tsai et al. (2023).

    Args:
        background: The rows to compare with, or how many training rows to draw.
        coalitions: How many sets of columns one run scores, each against the whole background. It
            is raised to four for each unknown. If that covers them all, the values are exact.
        repeats: How many independent runs to make. Their spread gives the standard errors.
        seed: The same seed gives the same values.

    Example:
        >>> method = rc.attribution.FaithSHAP(background=data).fit(problem)
        >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
        {'income': -20.0, 'debt': 17.5, 'housing': -5.0}
    """

    def _approximator(self, shapiq: Any, seed: int) -> Any:
        return shapiq.RegressionFSII(self.width, 2, pairing_trick=True, random_state=seed)


class LIME(_OnCoalitions):
    """A linear fit on which columns are the applicant's own, weighted by nearness to that row.

    Args:
        background: The rows to compare with, or how many training rows to draw.
        coalitions: How many sets of columns one run scores, each against the whole background. It
            is raised to four for each unknown. If that covers them all, the values are exact.
        repeats: How many independent runs to make. Their spread gives the standard errors.
        seed: The same seed gives the same values.

    Example:
        >>> values = rc.attribution.LIME().fit(problem).explain(denied).values
        >>> values.idxmin(axis=1).to_dict()  # what holds each of them back most
        {'Ann': 'income', 'Bob': 'debt'}
    """

    adds_up = False

    def _run(self, worth: Worth, seed: int) -> Floats:
        rng = np.random.default_rng(seed)
        kept = subsets(self.width) if self._exact else rng.random((self._budget, self.width)) < 0.5
        nearness = np.exp(-(~kept).sum(axis=1) / (2 * 0.75**2 * self.width))  # LIME's own width
        return np.diag(LinearRegression().fit(kept * 1.0, worth(kept), nearness).coef_)
