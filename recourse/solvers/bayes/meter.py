"""A query that scores no row twice, and no more rows for an applicant than their budget."""

from dataclasses import dataclass, field, fields

import numpy as np

from ...arrays import Edits, Floats, Ints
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
        keys = metered._keys(query.position, query.origin)
        metered.known.update(zip(keys, query.own_gap.tolist(), strict=True))
        return metered

    def _keys(self, position: Ints, matrix: Floats) -> list[tuple[int, bytes]]:
        return list(zip(position.tolist(), (line.tobytes() for line in matrix + 0.0), strict=True))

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
            unscored = [key for key in new if self.known[key] == np.inf]
            if unscored:
                self.left[unscored[-1][0]] -= 1  # the model is asked about the last such row again
        return np.array([self.known.get(key, np.inf) for key in keys])
