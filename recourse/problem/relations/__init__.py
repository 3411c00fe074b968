"""Find columns that are worked out from others, such as a ratio, but are not declared as derived.

A plan that moved the parts and left such a column as it was would describe nobody. Two searches
propose formulas. One finds sums of any number of columns, perhaps over another column. The other
finds a product, ratio or function of one or two. Each proposal is then tested on a whole sample.
"""

from collections.abc import Collection, Sequence

import numpy as np

from ...arrays import Floats
from ...models.columns import Name
from .pairs import find_pairs
from .sample import Relation, Sample
from .sums import find_sums

__all__ = ["MOST_CELLS", "Relation", "find_relations"]

MOST_CELLS = 2_000_000  # of the sample that is searched


def find_relations(
    names: Sequence[Name], cells: Floats, changing: Collection[Name]
) -> list[list[Relation]]:
    """Find the exact relations that involve a changing column.

    Args:
        names: The columns' names.
        cells: Shape (rows, columns), with NaN for a missing or special cell.
        changing: The columns that a plan can move.

    Returns:
        For each set of related columns, the ways to write one of them in terms of the others. The
        way in which the column was most likely made comes first.
    """
    with np.errstate(all="ignore"):
        sample = Sample(names, cells)
        sources = [j for j, name in enumerate(names) if name in changing and sample.varies[j]]
        if not sources:
            return []
        found = [relation for j in sources for relation in find_pairs(sample, j)]
        found += find_sums(sample)
    groups: dict[frozenset[Name], dict[Name, Relation]] = {}
    for relation in sorted(found, key=lambda relation: len(relation.formula)):
        if relation.operands & set(changing):
            groups.setdefault(relation.members, {}).setdefault(relation.column, relation)
    return [
        sorted(ways.values(), key=sample.likelihood, reverse=True)
        for members, ways in groups.items()
        if not any(other < members for other in groups)
    ]
