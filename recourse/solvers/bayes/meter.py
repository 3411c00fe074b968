"""A query that scores no row twice, and no more rows for an applicant than their budget."""

from __future__ import annotations

from dataclasses import dataclass, field, fields

import numpy as np

from ...arrays import Array, Edits
from ...problem.query import Query


@dataclass(frozen=True)
class Metered(Query):
    """Past the budget a row has no score. Fields go by `position`; selections share them."""

    left: dict[int, int] = field(default_factory=dict)
    known: dict[tuple[int, bytes], float] = field(default_factory=dict)

    @classmethod
    def of(cls, query: Query, budget: int) -> Metered:
        own = {item.name: getattr(query, item.name) for item in fields(Query)}
        metered = cls(**own, left=dict.fromkeys(query.position.tolist(), budget))
        metered.known.update(
            zip(metered._keys(query.position, query.origin), query.own_gap.tolist(), strict=True)
        )
        return metered

    def _keys(self, position: Array, matrix: Array) -> list[tuple[int, bytes]]:
        return list(zip(position.tolist(), (line.tobytes() for line in matrix + 0.0), strict=True))

    def gap(self, row: Array, matrix: Array, edits: Edits | None = None) -> Array:
        if edits is not None:
            row, matrix = row[edits.row], edits.applied_to(matrix)
        keys, new = self._keys(self.position[row], matrix), {}
        for i, key in enumerate(keys):
            if key not in self.known and key not in new and self.left[key[0]] > 0:
                new[key] = i
                self.left[key[0]] -= 1
        if places := list(new.values()):
            self.known.update(
                zip(new, super().gap(row[places], matrix[places]).tolist(), strict=True)
            )
            if unscored := [key for key in new if self.known[key] == np.inf]:
                self.left[unscored[-1][0]] -= 1  # the judge asks about the last such row again
        return np.array([self.known.get(key, np.inf) for key in keys])
