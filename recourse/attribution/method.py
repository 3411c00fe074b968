"""The base class of attribution methods."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import ProblemError, SettingError, require_count
from ..plans.fitting import Fittable
from ..plans.plans import Plans
from ..problem.query import Query, make_query
from ..problem.schema import as_frame
from ..problem.scoring import Verdict
from .adverse import Induced
from .attributions import Attributions
from .game import slices
from .output import Output
from .shares import Shares


class Attributor(Fittable, ABC):
    """The base class of attribution methods, which say how much each column adds to a score.

    The constructor stores settings, `fit` takes a problem, and `explain` gives attributions. A
    subclass implements `attribute`, and `prepare` if it has anything to learn.

    Example:
        >>> class EqualParts(rc.attribution.Attributor):
        ...     def attribute(self, query):
        ...         scores = query.own_verdict().score
        ...         values = np.column_stack([scores / 3] * 3)
        ...         return rc.attribution.Shares(values, 0 * scores, np.nan * values)
        >>> EqualParts().fit(problem).explain(denied).values.loc["Ann"].tolist()
        [10.0, 10.0, 10.0]
    """

    adds_up = True  # whether a row's values add up to its output, less the background's mean
    signed = True  # if not, values are shares of importance, with no direction
    freedom = 30  # the degrees of freedom of its standard errors
    at_once = 512  # rows attributed

    @abstractmethod
    def attribute(self, query: Query) -> Shares:
        """Attribute `output` for a batch of applicants whom the model scores."""

    def shares(self, query: Query) -> Shares:
        """Call `attribute` in batches. The query must not be empty."""
        rows = np.arange(len(query))
        parts = slices(len(query), self.at_once)
        return Shares.join([self._checked(query.select(rows[part])) for part in parts])

    def _checked(self, query: Query) -> Shares:
        shares = self.attribute(query)
        shape = (len(query), len(query.problem.schema.inputs))
        parts = vars(shares).values() if isinstance(shares, Shares) else ()
        if [np.shape(part) for part in parts] != [shape, shape[:1], shape, shape]:
            raise SettingError(
                f"{type(self).__name__}.attribute must return Shares: values and towards of the "
                f"shape {shape}, with a column for each that the model takes, and a base a row."
            )
        return shares

    def explain(self, rows: Any) -> Attributions:
        """Say how much each of the model's columns adds to each row's score.

        Args:
            rows: Applicants, with the columns of the problem's data.

        Returns:
            `Attributions`, whose `values` have a line for each row.

        Example:
            >>> result = rc.Shapley(background=data).fit(problem).explain(denied)
            >>> result.values["debt"].round(1).to_dict()
            {'Ann': 17.5, 'Bob': -12.5}
        """
        problem = self.problem
        frame, _ = as_frame(rows, "rows", problem.spec.data_columns)
        query, faults = make_query(problem, frame)
        shares = self.table(query, query.own_verdict())
        return Attributions(query, faults, shares, Output(problem).unit, method=self)

    def table(self, query: Query, verdict: Verdict) -> Shares:
        """Return a line for each row of the query's source, NaN where there is no score."""
        problem = query.problem
        count = len(query.source)
        usable = np.isfinite(verdict.score)
        untrue = np.zeros(len(query), bool)
        if problem.copy is not None and len(query):
            untrue = problem.gate.copy_disagrees(query.origin, verdict)
        table = np.full((count, len(problem.schema.inputs)), np.nan)
        shares = Shares(table, np.full(count, np.nan), table.copy())
        for part in (query.select(usable & ~untrue), replace(query.select(untrue), on_copy=False)):
            if len(part):
                shares[part.position] = self.shares(part)
        return shares

    def induce(self, rows: Any, top: int = 3) -> Plans:
        """Move the `top` most harmful features along their trends until the model accepts.

        Each moves, in quantiles, in proportion to its attribution. Such plans are checked like any
        other, but are there to judge attributions: they are not tightened, and heed no cost.

        Args:
            rows: Applicants, with the columns of the problem's data.
            top: The most features to move.

        Returns:
            `Plans`, as from a method's `explain`.

        Example:
            >>> rc.Shapley().fit(problem).induce(denied, top=1).steps["feature"].tolist()
            ['income', 'debt']
        """
        if self.problem.over_time:
            raise ProblemError("induce moves features, and this problem has actions. Use Auto.")
        return Induced(self, require_count("top", top)).fit(self.problem).explain(rows)


def check_attributor(setting: str, method: object) -> None:
    if not isinstance(method, Attributor):
        raise SettingError(
            f"{setting} must be an attribution method, such as CounterfactualSHAP(), "
            f"not {method!r}."
        )
