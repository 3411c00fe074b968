"""One applicant's view of the trees: the leaves within reach, as conditions on their options."""

from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints, copy_into, doubled, first_not_below
from ...kernels import allocating_kernel, inner_kernel, kernel
from ...models.copies.tree_kernels import Nodes, bin_of, goes_left
from ...models.copies.trees import Ensemble


class Forest(NamedTuple):
    """The ensembles of all margins as one. A slot is a column of one ensemble."""

    nodes: Nodes
    cuts: Floats
    roots: Ints
    margin: Ints  # that each tree adds to
    base: Floats
    column: Ints  # of each slot
    owner: Ints  # the feature that moves the slot, or -1
    place: Ints  # of the slot's column among that feature's cells


class Choices(NamedTuple):
    """One applicant's options. Those of feature f are first[f] to first[f + 1]."""

    first: Ints
    cost: Floats
    moved: Ints
    home: Ints  # each feature's cheapest option
    ordered: Bools  # whether a feature's options lie along a line
    max_changes: int


class Leaves(NamedTuple):
    """Leaf i needs the conditions first[i] to first[i + 1].

    A condition is a line of `needs`: a feature, its lowest and highest option, and either -1 or
    an offset s, in which case only the options o with subsets[s + o] set will do.
    """

    tree: Ints
    value: Floats
    first: Ints
    needs: Ints
    subsets: Bools


def merged(ensembles: list[Ensemble], touched: list[list[int]]) -> Forest:
    """Join ensembles, numbering their nodes, slots and bins through all of them."""
    parts = []
    roots = []
    node_count = slot_count = bin_count = subset_count = 0
    for ensemble in ensembles:
        nodes = ensemble.nodes
        part = nodes._replace(
            slot=np.where(nodes.slot < 0, -1, nodes.slot + slot_count),
            last_left=nodes.last_left + bin_count,
            subset=np.where(nodes.subset < 0, -1, nodes.subset + subset_count),
            left=nodes.left + node_count,
            right=nodes.right + node_count,
            subsets=np.append(np.zeros(bin_count, bool), nodes.subsets),
            starts=nodes.starts[:-1] + bin_count,
        )
        parts.append(part)
        roots.append(ensemble.roots[:-1] + node_count)
        node_count += len(nodes.slot)
        slot_count += len(part.starts)
        bin_count += int(nodes.starts[-1])
        subset_count += len(part.subsets)
    joined = Nodes._make(map(np.concatenate, zip(*parts, strict=True)))
    columns = [column for ensemble in ensembles for column in ensemble.cuts]
    owners = {j: (i, k) for i, own in enumerate(touched) for k, j in enumerate(own)}
    owner, place = np.array([owners.get(j, (-1, 0)) for j in columns], int).reshape(-1, 2).T.copy()
    return Forest(
        nodes=joined._replace(starts=np.append(joined.starts, bin_count)),
        cuts=np.concatenate([ensemble.scorer.cuts for ensemble in ensembles]),
        roots=np.concatenate(roots),
        margin=np.repeat(np.arange(len(roots)), list(map(len, roots))),
        base=np.array([ensemble.base for ensemble in ensembles], float),
        column=np.array(columns, int),
        owner=owner,
        place=place,
    )


@inner_kernel
def cheapest_option(
    choices: Choices, subsets: Bools, at: int, low: int, high: int, subset: int
) -> int:
    """Return the cheapest option that a condition allows, or -1. `at` wins a tie."""
    if subset < 0:
        return min(max(at, low), high) if low <= high else -1
    if low <= at <= high and subsets[subset + at]:
        return at
    best = -1
    for option in range(low, high + 1):
        if subsets[subset + option] and (best < 0 or choices.cost[option] < choices.cost[best]):
            best = option
    return best


@allocating_kernel
def _option_bins(
    forest: Forest, choices: Choices, origin: Floats, cells: Floats
) -> tuple[Ints, Ints, Bools]:
    """Return each slot's bin under each option (option 0 if none moves it), and if they rise."""
    starts = forest.nodes.starts
    width = len(forest.column)
    offset = np.empty(width, np.int64)
    rising = np.ones(width, np.bool_)
    size = 0
    for slot, f in enumerate(forest.owner):
        offset[slot] = size - (choices.first[f] if f >= 0 else 0)
        size += choices.first[f + 1] - choices.first[f] if f >= 0 else 1
    bins = np.empty(size, np.int64)
    for slot, f in enumerate(forest.owner):
        own = range(choices.first[f], choices.first[f + 1]) if f >= 0 else range(0, 1)
        for option in own:
            x = cells[option, forest.place[slot]] if f >= 0 else origin[forest.column[slot]]
            at = offset[slot] + option
            bins[at] = bin_of(x, forest.cuts, starts[slot], starts[slot + 1])
            if np.isnan(x) or (option > own.start and bins[at] < bins[at - 1]):
                rising[slot] = False
    return bins, offset, rising


@inner_kernel
def _divide(
    nodes: Nodes,
    node: int,
    bins: Ints,
    offset: int,
    rising: bool,
    need: Ints,
    sides: Ints,
    subsets: Bools,
    used: int,
) -> int:
    """Fill `sides` with the parts of a condition that go left and right.

    Return how much of `subsets` is now in use.
    """
    feature = need[0]
    low = need[1]
    high = need[2]
    subset = need[3]
    sides[0, 0] = sides[1, 0] = feature
    if rising and subset < 0 and nodes.subset[node] < 0:
        first_right = nodes.last_left[node] + 1
        split = first_not_below(first_right, bins, offset + low, offset + high + 1) - offset
        sides[0, 1] = low
        sides[0, 2] = split - 1
        sides[0, 3] = -1
        sides[1, 1] = split
        sides[1, 2] = high
        sides[1, 3] = -1
        return used
    for side in range(2):
        first = high + 1
        last = low - 1
        count = 0
        own = used - low
        for option in range(low, high + 1):
            allowed = subset < 0 or subsets[subset + option]
            subsets[own + option] = (
                allowed and goes_left(nodes, node, bins[offset + option]) != side
            )
            if subsets[own + option]:
                first = min(first, option)
                last = option
                count += 1
        holes = count > 0 and count <= last - first
        sides[side, 1] = first
        sides[side, 2] = last
        sides[side, 3] = own if holes else -1
        used += (high - low + 1) * holes
    return used


def reachable(
    forest: Forest, choices: Choices, origin: Floats, cells: Floats, limit: float
) -> Leaves:
    """Return the leaves that cost less than `limit` to reach, the cheapest of each tree first.

    That order makes the bound tighter.
    """
    leaves, costs = _walk(forest, choices, origin, cells, limit)
    order = np.lexsort((costs, leaves.tree))
    first, needs = _reordered(leaves.first, leaves.needs, order)
    return Leaves(leaves.tree[order], leaves.value[order], first, needs, leaves.subsets)


@kernel
def _walk(
    forest: Forest, choices: Choices, origin: Floats, cells: Floats, limit: float
) -> tuple[Leaves, Floats]:
    """Walk the trees. Return the leaves that cost less than `limit` to reach, and their costs."""
    nodes = forest.nodes
    options = len(choices.cost)
    bins, offset, rising = _option_bins(forest, choices, origin, cells)
    capacity = len(nodes.slot)
    tree_of = np.empty(capacity, np.int64)
    value = np.empty(capacity)
    first = np.zeros(capacity + 1, np.int64)
    needs = np.empty((1024, 4), np.int64)
    subsets = np.empty(8 * options, np.bool_)
    used = options
    # A stack line is a node, its depth, the changes so far, and the condition that leads to it.
    stack = np.empty((options + 2, 7), np.int64)
    spent = np.empty(options + 2)
    path = np.empty((options + 1, 4), np.int64)
    sides = np.empty((2, 4), np.int64)
    need = np.empty(4, np.int64)
    seen = np.full(len(choices.home), -1)
    costs = np.empty(capacity)
    count = 0
    for tree, root in enumerate(forest.roots):
        stack[0, 0] = root
        stack[0, 1] = 0
        stack[0, 2], spent[0] = _at_home(choices)
        top = 1
        while top:
            top -= 1
            node = stack[top, 0]
            depth = stack[top, 1]
            changes = stack[top, 2]
            cost = spent[top]
            copy_into(stack[top, 3:], path[depth])
            while nodes.slot[node] >= 0:
                slot = nodes.slot[node]
                f = forest.owner[slot]
                if f < 0:
                    left = goes_left(nodes, node, bins[offset[slot]])
                else:
                    if used + 2 * options > len(subsets):
                        subsets = doubled(subsets)
                    _condition_on(f, path, depth, choices, need)
                    used = _divide(
                        nodes,
                        node,
                        bins,
                        offset=offset[slot],
                        rising=rising[slot],
                        need=need,
                        sides=sides,
                        subsets=subsets,
                        used=used,
                    )
                    left = sides[0, 1] <= sides[0, 2]
                    if left and sides[1, 1] <= sides[1, 2]:
                        break
                node = nodes.left[node] if left else nodes.right[node]
            if nodes.slot[node] < 0:
                while first[count] + depth > len(needs):
                    needs = doubled(needs.reshape(-1)).reshape(-1, 4)
                first[count + 1] = _record(
                    path, depth, needs, end=first[count], seen=seen, leaf=count
                )
                tree_of[count] = tree
                value[count] = nodes.value[node]
                costs[count] = cost
                count += 1
                continue
            home = choices.home[need[0]]
            old = cheapest_option(
                choices, subsets, at=home, low=need[1], high=need[2], subset=need[3]
            )
            for side in range(2):
                new = cheapest_option(
                    choices,
                    subsets,
                    at=home,
                    low=sides[side, 1],
                    high=sides[side, 2],
                    subset=sides[side, 3],
                )
                stack[top, 0] = nodes.right[node] if side else nodes.left[node]
                stack[top, 1] = depth + 1
                copy_into(sides[side], stack[top, 3:])
                stack[top, 2] = changes + choices.moved[new] - choices.moved[old]
                spent[top] = cost + choices.cost[new] - choices.cost[old]
                top += spent[top] < limit and stack[top, 2] <= choices.max_changes
    return Leaves(tree_of[:count], value[:count], first, needs, subsets), costs[:count]


@inner_kernel
def _at_home(choices: Choices) -> tuple[int, float]:
    """Return the changes and the cost of the cheapest options, which a rule may force."""
    changes = 0
    cost = 0.0
    for option in choices.home:
        changes += choices.moved[option]
        cost += choices.cost[option]
    return changes, cost


@inner_kernel
def _condition_on(feature: int, path: Ints, depth: int, choices: Choices, need: Ints) -> None:
    for step in range(depth, 0, -1):
        if path[step, 0] == feature:
            copy_into(path[step], need)
            return
    need[0] = feature
    need[1] = choices.first[feature]
    need[2] = choices.first[feature + 1] - 1
    need[3] = -1


@inner_kernel
def _record(path: Ints, depth: int, needs: Ints, end: int, seen: Ints, leaf: int) -> int:
    """Keep the last, and so the narrowest, condition on each feature."""
    for step in range(depth, 0, -1):
        if seen[path[step, 0]] != leaf:
            seen[path[step, 0]] = leaf
            copy_into(path[step], needs[end])
            end += 1
    return end


@kernel
def _reordered(first: Ints, needs: Ints, order: Ints) -> tuple[Ints, Ints]:
    """Put the leaves' conditions in another order."""
    new_first = np.zeros(len(order) + 1, np.int64)
    new_needs = np.empty((first[len(order)], 4), np.int64)
    for i, leaf in enumerate(order):
        new_first[i + 1] = new_first[i] + first[leaf + 1] - first[leaf]
        for k in range(first[leaf + 1] - first[leaf]):
            copy_into(needs[first[leaf] + k], new_needs[new_first[i] + k])
    return new_first, new_needs
