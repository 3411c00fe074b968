"""A copy's margins as linear expressions in the programme's variables."""

from functools import cache

import numpy as np

from ...models.copies.network import Network
from ...models.copies.trees import Ensemble
from .columns import Row
from .program import Linear, total


def network_margins(network: Network, row: Row) -> list[Linear]:
    """ReLUs by big-M, with each layer's bounds tightened by linear programmes over the layers
    before it and the cost limit (Mohammadi et al., 2021). A linear model has only the first layer.
    """
    first = network.first_layer(row.origin[None])[0]
    moving = [j for j in row.value if j < len(network.slopes) and network.slopes[j].any()]
    terms = [
        (total([(row.value[j], 1.0), (row.origin[j], -1.0)]), network.slopes[j]) for j in moving
    ]
    for j, cuts, values in network.tables:
        if j in row.value:
            cases = row.partition(j)
            shifts = (
                values[np.searchsorted(cuts, cases.cells)]
                - values[np.searchsorted(cuts, row.origin[j])]
            )
            terms += zip(cases.taken, shifts, strict=True)
    units = [total([(b, 1.0), *((term, w[k]) for term, w in terms)]) for k, b in enumerate(first)]
    for weights, biases in network.layers:
        ends = row.program.extents(units)
        hidden = [_rectified(row, unit, *span) for unit, span in zip(units, ends, strict=True)]
        units = [
            total([(b, 1.0), *zip(hidden, w, strict=True)])
            for w, b in zip(weights.T, biases, strict=True)
        ]
    return units


def _rectified(row: Row, unit: Linear, low: float, high: float) -> Linear:
    if high <= 0 or low >= 0:
        return unit if low >= 0 else 0.0
    program = row.program
    output = program.variable(0.0, high)
    on = program.flag()
    program.at_most(unit, output)
    program.at_most(output, total([(on, high)]))
    program.at_most(output, total([(unit, 1.0), (low, -1.0), (on, low)]))
    return output


class TreeEncoder:
    """A unit of flow runs to one leaf of each tree, and passes a split only on the side that the
    row is on (after OCEAN: Parmentier and Vidal, 2021). Leaves past the cost limit are left out.
    """

    def __init__(self, ensemble: Ensemble, row: Row, limit: float) -> None:
        self.nodes = ensemble.nodes
        self.row = row
        self.limit = limit
        self.columns = list(ensemble.cuts)
        self.bins = [
            ensemble.bins_of(j, row.partition(j).cells if j in row.value else row.origin[[j]])
            for j in self.columns
        ]
        self._least = cache(self._least_cost)
        self._side = cache(self._indicator)
        terms = [(ensemble.base, 1.0)]
        for root in ensemble.roots[:-1].tolist():
            leaves = self._leaves(root, {}, certain=True)
            row.program.equal(total((flow, 1.0) for flow, _ in leaves), 1.0)
            terms += leaves
        self.margin = total(terms)

    def _leaves(
        self, node: int, cases: dict[int, int], certain: bool
    ) -> list[tuple[Linear, float]]:
        """Return the flow and value of each leaf below. `cases` has a bit mask for some slots."""
        nodes = self.nodes
        while (slot := int(nodes.slot[node])) >= 0:
            every = (1 << len(self.bins[slot])) - 1
            possible = cases.get(slot, every)
            left = self._left(node, self.bins[slot])
            if possible & left and possible & ~left:
                break
            node = nodes.left[node] if possible & left else nodes.right[node]
        else:
            return [(1.0 if certain else self.row.program.variable(), nodes.value[node])]
        leaves = []
        for child, side in ((nodes.left[node], left), (nodes.right[node], every & ~left)):
            narrowed = cases | {slot: possible & side}
            if self._cost(narrowed) <= self.limit:
                below = self._leaves(child, narrowed, certain=False)
                self.row.program.at_most(
                    total((flow, 1.0) for flow, _ in below), self._side(slot, side)
                )
                leaves += below
        return leaves

    def _left(self, node: int, bins: list[int]) -> int:
        nodes = self.nodes
        if nodes.subset[node] >= 0:
            sides = nodes.subsets[nodes.subset[node] + np.array(bins)].tolist()
        elif bins[0] == nodes.starts[nodes.slot[node] + 1] - 1:  # a missing cell never moves
            sides = [nodes.missing_left[node]]
        else:
            last = int(nodes.last_left[node])
            sides = [held <= last for held in bins]
        return sum(1 << case for case, side in enumerate(sides) if side)

    def _cost(self, cases: dict[int, int]) -> float:
        """The columns of a one-hot feature share its cost, so take the most for each feature."""
        by_feature: dict[int | None, float] = {}
        for slot, mask in cases.items():
            feature, least = self._least(slot, mask)
            by_feature[feature] = max(by_feature.get(feature, 0.0), least)
        return sum(by_feature.values())

    def _least_cost(self, slot: int, mask: int) -> tuple[int | None, float]:
        cases = self.row.partition(self.columns[slot])
        return cases.feature, min(
            c for k, c in enumerate(cases.least_cost.tolist()) if mask >> k & 1
        )

    def _indicator(self, slot: int, mask: int) -> Linear:
        taken = self.row.partition(self.columns[slot]).taken
        return total((indicator, 1.0) for k, indicator in enumerate(taken) if mask >> k & 1)
