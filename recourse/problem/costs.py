"""A cost that the user gives as a function of the rows before and after."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ..arrays import Bools, Floats, Ints
from ..errors import ProblemError
from .actions.dynamics import Branches, Dynamics
from .formulas import Formulas
from .resolve import Feature
from .schema import Schema, changed_rows
from .table import Table

_CELLS = 4_000_000  # of the rows in one call
_TRIAL_ROWS = 200


class CostFunction:
    """Calls the user's function on frames like those given to `explain`, and checks its answer."""

    def __init__(
        self, function: Callable[[pd.DataFrame, pd.DataFrame], Any], schema: Schema
    ) -> None:
        self._function = function
        self._schema = schema

    def __call__(
        self, table: Table, position: Ints, *, origin: Floats, before: Floats, after: Floats
    ) -> Floats:
        """Return the cost of going from each row of `before` to that of `after`.

        Args:
            table: The applicants as they were given, with any columns that only the function reads.
            position: The applicant of each change, in `table`.
            origin: Their own rows. These, `before` and `after` have the schema's columns.
        """
        cost = np.empty(len(position))
        size = max(_CELLS // len(table.columns), 1)
        for part in gen_batches(len(position), size) if len(position) else ():
            frames = (
                changed_rows(self._schema, table.take(position[part]), origin[part], cells[part])
                for cells in (before, after)
            )
            cost[part] = self._checked(*frames)
        return cost

    def _checked(self, before: pd.DataFrame, after: pd.DataFrame) -> Floats:
        index = before.index
        try:
            answer = self._function(before, after)
        except Exception as error:
            raise ProblemError(
                f"The cost function raised {type(error).__name__}: {error}. It is called with two "
                "frames, before and after, of the training data or of the rows to explain."
            ) from error
        wanted = f"The cost function must return a number for each of the {len(index)} rows"
        try:
            cost = np.asarray(answer, float)
        except TypeError, ValueError:
            raise ProblemError(f"{wanted}, but its answer holds something else.") from None
        if cost.shape not in ((len(index),), (len(index), 1)):
            found = "None" if answer is None else f"the shape {cost.shape}"
            raise ProblemError(f"{wanted}, not {found}.")
        if _is_reordered(answer, index):
            raise ProblemError(f"{wanted} in their own order, but it has sorted or grouped them.")
        if not np.isfinite(cost).all():
            raise ProblemError(
                "The cost function returned NaN or an infinity. Let it handle missing cells, as "
                "with fillna(0), and forbid a plan with rules."
            )
        if (cost < 0).any():
            raise ProblemError(
                f"The cost function returned {cost.min():g}, and a cost must be 0 or more. "
                "Take the size of a change with abs()."
            )
        return cost.ravel()

    def calibrated(
        self, formulas: Formulas, origin: Floats, rows: pd.DataFrame
    ) -> tuple[Feature, ...]:
        """Give the features weights by which their changes cost about what the function says.

        Training takes its units from those. `origin` is some `rows` of the data, encoded.
        """
        space = formulas.space
        origin = origin[:_TRIAL_ROWS]
        table = Table.of(rows)
        read = space.values(origin, rows, {})
        start = np.nan_to_num(read)
        low, high = space.reach(start)
        farthest = np.where(high - start >= start - low, high, low)
        middle = np.clip(space.nearest(space.every, (start + farthest) / 2), low, high)
        tried = np.where(space.numeric, middle, farthest)
        can_move = (low <= high) & ~np.isnan(read) & (tried != start)
        can_move &= space.permits(space.every, start, np.where(can_move, tried, start))

        features = []
        for i, feature in enumerate(space.features):
            values = np.where(space.every == i, np.where(can_move, tried, start), start)
            after, defined = formulas.apply(origin, start, values)
            row = np.flatnonzero(can_move[:, i] & defined)
            cost = self(table, row, origin=origin[row], before=origin[row], after=after[row])
            size = np.abs(tried - start)[row, i] / feature.scale
            total = len(row) if space.nominal[i] else size.sum()
            weight = float(f"{cost.sum() / total:.2g}") if total else 1.0
            features.append(replace(feature, weight=weight))
        return tuple(features)

    def of_trials(
        self, dynamics: Dynamics, priced: Bools, origin: Floats, rows: pd.DataFrame
    ) -> tuple[Ints, Floats]:
        """Try the `priced` actions on `rows` of the data. Return those allowed, and their costs."""
        origin = origin[:_TRIAL_ROWS]
        actions = np.flatnonzero(priced & (dynamics.sizes > 0))
        states, choices, branches = dynamics.trials(origin, actions=actions)
        allowed = dynamics.allows(dynamics.limits(origin), states, choices)
        row = choices.state[allowed]
        after = intended_rows(branches)[allowed]
        cost = self(Table.of(rows), row, origin=origin[row], before=origin[row], after=after)
        return choices.action[allowed], cost


def _is_reordered(answer: Any, index: pd.Index) -> bool:
    """Labels repeat, so they cannot put an answer back in order. 0, 1, 2, ... are no labels."""
    if not isinstance(answer, pd.Series | pd.DataFrame):
        return False
    return not (answer.index.equals(index) or answer.index.equals(pd.RangeIndex(len(index))))


def intended_rows(branches: Branches) -> Floats:
    """Return the row by which each choice is priced. A try costs the same if it fails."""
    works, fails = branches.outcome.T
    return np.asarray(branches.states.cells[np.where(works >= 0, works, fails)])
