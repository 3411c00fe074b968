"""Actions and their amounts, in the user's own words."""

import math
from typing import Any

import numpy as np

from ..arrays import Floats
from ..problem.actions.dynamics import STOP
from ..problem.problem import Problem
from . import view
from .export import Entry, plain_record
from .paths import APPROVED, NOT_FOLLOWED

_ENDINGS = {
    STOP: "No further step is advised",
    APPROVED: "Nothing more is needed",
    NOT_FOLLOWED: "Ask for the next step",
}


class ActionWords:
    """Actions are numbered as in `Dynamics`. This keeps names only, and none of the data."""

    def __init__(self, problem: Problem) -> None:
        self.names = problem.dynamics.names
        self._space = problem.space
        self._columns = problem.schema.columns
        self._texts = [action.text for action in problem.spec.actions]

    def amount(self, action: int, amount: float) -> Any:
        """Return an amount as the user would write it: a feature's may be a level. Else None."""
        if math.isnan(amount):
            return None
        if action < len(self._space):
            return self._space.label(action, amount)
        return int(amount) if amount % 1 == 0 else amount

    def change(self, action: int, amount: float, before: Floats) -> tuple[Any, Any, Any]:
        """Return a feature's name, old value and new value. For any other action they are None."""
        space = self._space
        if action >= len(space):
            return None, None, None
        old = space.label(action, space.value_in(action, before))
        return self.names[action], old, self.amount(action, amount)

    def text(self, action: int, amount: float, before: Floats | None = None) -> str:
        """Put a step in words. Given the row `before` it, a feature's step names its old value."""
        space = self._space
        if action in _ENDINGS:
            return _ENDINGS[action]
        if action >= len(space):
            text = self._texts[action - len(space)]
            return text if math.isnan(amount) else text.replace("{x}", view.amount(amount, 15))
        is_amount = bool(space.numeric[action])
        if before is None:
            new = self.amount(action, amount)
            shown = view.amount(new, 15) if is_amount else view.level(new)
            return f"Change {self.names[action]} to {shown}"
        step = dict(
            zip(("feature", "before", "after"), self.change(action, amount, before), strict=True)
        )
        return view.instruction(step, [step["feature"]] * is_amount)

    def changed_cells(self, before: Floats, after: Floats) -> list[Entry]:
        """List the cells in which two rows differ, as records of plain values."""
        differs = (before != after) & ~np.isnan(after)
        return [
            plain_record(
                {
                    "column": self._columns[j].name,
                    "before": self._cell(j, before[j]),
                    "after": self._cell(j, after[j]),
                }
            )
            for j in np.flatnonzero(differs).tolist()
        ]

    def _cell(self, j: int, cell: float) -> Any:
        column = self._columns[j]
        if column.kind == "level":  # a missing cell and a level that the data lacks have no name
            return column.levels[int(cell)] if cell < len(column.levels) else None
        return int(cell) if cell % 1 == 0 else cell
