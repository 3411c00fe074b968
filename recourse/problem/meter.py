"""A query that scores no row twice, and no more rows for an applicant than their budget."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Edits, Floats, Ints
from ..errors import require_count
from .query import Query

FEWEST_CALLS = 5


def check_max_calls(max_calls: int | None) -> int | None:
    return None if max_calls is None else require_count("max_calls", max_calls, FEWEST_CALLS)


@dataclass(frozen=True)
class Metered(Query):
    """Past the budget a row has no score. Fields go by `position`; selections share them."""

    left: dict[int, float] = field(default_factory=dict)
    known: dict[tuple[int, int, bytes], float] = field(default_factory=dict)

    @classmethod
    def of(cls, query: Query, budget: float | Floats) -> Metered:
        """Allow each applicant `budget` rows, which may be infinite. Their own row is one."""
        budgets = np.broadcast_to(budget - query.is_scored, len(query)).tolist()
        left = dict(zip(query.position.tolist(), budgets, strict=True))
        metered = cls(**query.fields(), left=left)
        if query.is_scored:
            keys = metered._keys(query.position, query.origin)
            metered.known.update(zip(keys, query.own_gap.tolist(), strict=True))
        return metered

    @property
    def rows_left(self) -> Floats:
        """How many more rows each applicant may have scored."""
        return np.array([self.left[position] for position in self.position.tolist()], float)

    def charge(self, rows: Floats) -> None:
        """Take some rows off each applicant's budget. A negative number gives them back."""
        self.left.update(zip(self.position.tolist(), (self.rows_left - rows).tolist(), strict=True))

    def _keys(self, position: Ints, matrix: Floats) -> list[tuple[int, int, bytes]]:
        lines = zip(position.tolist(), matrix + 0.0, strict=True)
        return [(own, self.side, line.tobytes()) for own, line in lines]

    def gap(self, row: Ints, matrix: Floats, edits: Edits | None = None) -> Floats:
        if edits is not None:
            row = row[edits.row]
            matrix = edits.applied_to(matrix)
        keys = self._keys(self.position[row], matrix)
        new = {}
        for i, key in enumerate(keys):
            if key not in self.known and key not in new and self.left[key[0]] > 0:
                new[key] = i
                self.left[key[0]] -= 1
        if new:
            places = list(new.values())
            gaps = super().gap(row[places], matrix[places])
            self.known.update(zip(new, gaps.tolist(), strict=True))
            # The model is asked again about one such row. Each may be the one, whatever the batch.
            for position in {key[0] for key in new if self.known[key] == np.inf}:
                self.left[position] -= 1
        return np.array([self.known.get(key, np.inf) for key in keys])
