"""The states that a search has met, as an AND/OR graph with expected costs backed up through it.

A node is a state. An edge is a choice, and has a child for each outcome. A node whose choices
have not been tried is a *tip*, and its value is an estimate. Any other's is that of its best edge,
or the cost of failure if that is less.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints, copy_into
from ..kernels import inner_kernel, kernel
from ..problem.actions.dynamics import STOP, Choices, States
from ..problem.actions.kernels import Counts
from .world import Keys, World

# Shares of a cheap action's cost. A step has a tiny cost, so that none is taken for nothing.
_TIE = 1e-11
_STEP_COST = 1e-9
_ROUNDING = 1e-15  # of a value, which a large cost of failure makes large
_NONE = -1

Estimate = Callable[[World, States], Floats]


class Nodes(NamedTuple):
    row: Ints
    cells: Floats
    taken: Counts
    gap: Floats
    key: Keys
    value: Floats  # the expected cost from here on
    is_tip: Bools
    last_edge: Ints
    best_edge: Ints
    # The frontier pass works these out.
    shortfall: Floats  # by how much the value must fall to change the best choices above it
    reach: Floats  # the probability of coming here, if the choices on the way are taken
    visit: Ints  # the pass that last set them


class Edges(NamedTuple):
    node: Ints
    action: Ints
    amount: Ints  # its index
    cost: Floats
    chance: Floats
    child: Ints  # (edges, 2): when it works and when it fails, or -1
    earlier: Ints  # the node's edge before this one, or -1
    value: Floats
    shortfall: Floats
    stride: Ints  # how far off an amount to try next; 0 if there is none


class Graph:
    """One graph for several applicants, whose nodes never meet. The roots are the first nodes.

    Args:
        world: The applicants.
        roots: A state of each that is open.
        estimate: Gives the value of new tips.

    Attributes:
        owner: For each node, its root.
        sizes: How many nodes each root has.
        has_success: Whether an approved state has been met under each root.
    """

    def __init__(self, world: World, roots: States, estimate: Estimate) -> None:
        self.world = world
        self._estimate = estimate
        self._passes = 0
        self._small_cost = min(world.dynamics.small_cost, world.failure_cost)
        self.n_roots = len(roots)
        self.n_nodes = len(roots)
        self.n_edges = 0
        self.sizes = np.ones(len(roots), np.int64)
        self.has_success = np.zeros(len(roots), bool)
        self.owner = np.arange(len(roots))
        self._expanded = np.empty(0, np.int64)  # by root, and then each before its children
        self._rank = np.empty(0, np.int64)  # by which those are sorted
        self.nodes = _root_nodes(roots, keys=world.keys(roots))
        self.edges = _no_edges()
        self._slots = np.empty(0, np.int64)  # a hash table of nodes

    @property
    def states(self) -> States:
        nodes = self.nodes
        return States(row=nodes.row, cells=nodes.cells, taken=nodes.taken, gap=nodes.gap)

    def tips(self, first: int = 0) -> Ints:
        """List the tips, from the node `first` on."""
        return first + np.flatnonzero(self.nodes.is_tip[first : self.n_nodes])

    def expand(self, tips: Ints, choices: Choices, stride: Ints) -> None:
        """Try `choices`, whose states are nodes, and mark `tips` as expanded. Then `back_up`."""
        world = self.world
        branches = world.branches(self.states, choices, scored=False)
        new = branches.states
        self._reserve(nodes=len(new), edges=len(choices))
        first = self.n_nodes
        node_of = np.empty(len(new) + 1, np.int64)
        node_of[-1] = _NONE
        # Two roots may be states of one applicant, so a key holds the root too.
        owner = np.empty(len(new) + 1, np.int64)
        owner[branches.outcome] = self.owner[choices.state, None]
        keys = world.keys(States(row=owner[:-1], cells=new.cells, taken=new.taken, gap=new.gap))
        self.n_nodes = _add_nodes(
            self.nodes, first, self._slots, keys, new.row, new.cells, new.taken, node_of
        )
        self.owner[node_of[:-1]] = owner[:-1]
        self._evaluate(slice(first, self.n_nodes))

        added = slice(self.n_edges, self.n_edges + len(choices))
        edges = self.edges
        edges.node[added] = choices.state
        edges.action[added] = choices.action
        edges.amount[added] = choices.index
        edges.cost[added] = branches.cost + _STEP_COST * self._small_cost
        edges.chance[added] = branches.chance
        edges.child[added] = node_of[branches.outcome]
        edges.stride[added] = stride
        _link(self.nodes, edges, added.start, added.stop)
        self.n_edges = added.stop

        self.nodes.is_tip[tips] = False
        depth = self.nodes.taken[tips].sum(axis=1)
        rank = np.append(self._rank, self.owner[tips] * (world.horizon + 1) + depth)
        order = rank.argsort(kind="stable")
        self._rank = rank[order]
        self._expanded = np.append(self._expanded, tips)[order]

    def _evaluate(self, fresh: slice) -> None:
        world = self.world
        states = self.states[fresh]
        states.gap[:] = world.gap(states)
        is_open = world.is_open(states)
        approved = states.gap <= 0
        value = np.where(approved, 0.0, world.failure_cost)
        if is_open.any():
            value[is_open] = self._estimate(world, states[is_open])
        self.nodes.value[fresh] = value
        self.nodes.is_tip[fresh] = is_open
        self.sizes += np.bincount(self.owner[fresh], minlength=self.n_roots)
        self.has_success[self.owner[fresh][approved]] = True

    def _reserve(self, *, nodes: int, edges: int) -> None:
        if self.n_edges + edges > len(self.edges.node):
            self.edges = _grown(self.edges, used=self.n_edges, size=3 * (self.n_edges + edges))
        if self.n_nodes + nodes > len(self.nodes.row) or not len(self._slots):
            size = 3 * (self.n_nodes + nodes)
            self.nodes = _grown(self.nodes, used=self.n_nodes, size=size)
            self.owner = np.resize(self.owner, size)
            self._slots = np.full(2 ** (size.bit_length() + 1), _NONE)
            _fill_slots(self._slots, self.nodes.key, self.n_roots, self.n_nodes)

    def back_up(self, searching: Bools) -> None:
        """Update the values under the roots that are marked."""
        tie = _TIE * self._small_cost
        _back_up(self.nodes, self.edges, self._under(searching), self.world.failure_cost, tie)

    def frontier(self, searching: Bools, *, within: float, by_chance: bool) -> tuple[Ints, Ints]:
        """Set `shortfall` and `reach` under the marked roots, and list what could be tried next.

        Args:
            within: What has a greater shortfall than this is left out.
            by_chance: Whether a shortfall grows as an outcome on the way gets less likely.

        Returns:
            Tips, and edges with a stride. Both are in the order of their roots.
        """
        self._passes += 1
        roots = slice(self.n_roots)
        self.nodes.visit[roots] = self._passes
        tips = np.empty(self.n_nodes, np.int64)
        edges = np.empty(self.n_edges, np.int64)
        tie = _TIE * self._small_cost
        order = self._under(searching)
        n_tips, n_edges = _frontier(
            self.nodes, self.edges, order, self._passes, within, tie, by_chance, tips, edges
        )
        return tips[:n_tips], edges[:n_edges]

    def _under(self, searching: Bools) -> Ints:
        return self._expanded[searching[self._rank // (self.world.horizon + 1)]]

    def best(self, node: Ints) -> Choices:
        """Return the best choice at expanded nodes: STOP where none is better than failure."""
        edge = self.nodes.best_edge[node]
        goes_on = self.nodes.value[node] < self.world.failure_cost
        action = np.full(len(node), STOP)
        index = np.zeros(len(node), np.int64)
        action[goes_on] = self.edges.action[edge[goes_on]]
        index[goes_on] = self.edges.amount[edge[goes_on]]
        return Choices(state=node, action=action, index=index)

    def solution(self, roots: Ints) -> Ints:
        """List the expanded nodes to which the best choices can lead from some roots."""
        found = [roots]
        while len(found[-1]):
            node = found[-1][self.nodes.value[found[-1]] < self.world.failure_cost]
            child = np.unique(self.edges.child[self.nodes.best_edge[node]])
            child = child[child != _NONE]
            found.append(child[self.nodes.last_edge[child] != _NONE])
        return np.concatenate(found)


def _root_nodes(roots: States, *, keys: Keys) -> Nodes:
    count = len(roots)
    return Nodes(
        row=roots.row.copy(),
        cells=roots.cells.copy(),
        taken=roots.taken.copy(),
        gap=roots.gap.copy(),
        key=keys,
        value=np.zeros(count),
        is_tip=np.ones(count, bool),
        last_edge=np.full(count, _NONE),
        best_edge=np.full(count, _NONE),
        shortfall=np.zeros(count),
        reach=np.ones(count),
        visit=np.zeros(count, np.int64),
    )


def _no_edges() -> Edges:
    floats: dict[str, Any] = dict.fromkeys(("cost", "chance", "value", "shortfall"), np.empty(0))
    whole: dict[str, Any] = dict.fromkeys(
        ("node", "action", "amount", "earlier", "stride"), np.empty(0, np.int64)
    )
    return Edges(child=np.empty((0, 2), np.int64), **floats, **whole)


def _grown[Arrays: (Nodes, Edges)](arrays: Arrays, *, used: int, size: int) -> Arrays:
    longer: list[Any] = []
    array: NDArray[Any]
    for array in arrays:
        longer.append(np.empty((size, *array.shape[1:]), array.dtype))
        longer[-1][:used] = array[:used]
    return type(arrays)(*longer)


@kernel
def _fill_slots(slots: Ints, keys: Keys, first: int, end: int) -> None:
    mask = np.uint64(len(slots) - 1)
    for node in range(first, end):
        slot = keys[node] & mask
        while slots[slot] != _NONE:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = node


@kernel
def _add_nodes(
    nodes: Nodes,
    count: int,
    slots: Ints,
    keys: Keys,
    row: Ints,
    cells: Floats,
    taken: Counts,
    node_of: Ints,
) -> int:
    """Find each state's node, adding those that are new. Return the number of nodes."""
    mask = np.uint64(len(slots) - 1)
    for i in range(len(keys)):
        slot = keys[i] & mask
        while slots[slot] != _NONE and nodes.key[slots[slot]] != keys[i]:
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] == _NONE:
            slots[slot] = count
            nodes.key[count] = keys[i]
            nodes.row[count] = row[i]
            copy_into(cells[i], nodes.cells[count])
            copy_into(taken[i], nodes.taken[count])
            nodes.last_edge[count] = _NONE
            nodes.best_edge[count] = _NONE
            nodes.visit[count] = 0
            count += 1
        node_of[i] = slots[slot]
    return count


@kernel
def _link(nodes: Nodes, edges: Edges, first: int, end: int) -> None:
    for edge in range(first, end):
        edges.earlier[edge] = nodes.last_edge[edges.node[edge]]
        nodes.last_edge[edges.node[edge]] = edge


@kernel
def _back_up(nodes: Nodes, edges: Edges, order: Ints, failure_cost: float, tie: float) -> None:
    """Of edges that tie, the best is that of the first action, with the least amount."""
    for place in range(len(order) - 1, -1, -1):
        node = order[place]
        best = _NONE
        least = np.inf
        edge = nodes.last_edge[node]
        while edge != _NONE:
            value = edges.cost[edge]
            if edges.child[edge, 0] != _NONE:
                value += edges.chance[edge] * nodes.value[edges.child[edge, 0]]
            if edges.child[edge, 1] != _NONE:
                value += (1 - edges.chance[edge]) * nodes.value[edges.child[edge, 1]]
            edges.value[edge] = value
            noise = tie + _ROUNDING * abs(value)
            if value < least - noise or (
                value <= least + noise
                and (edges.action[edge], edges.amount[edge])
                < (edges.action[best], edges.amount[best])
            ):
                best = edge
                least = value
            edge = edges.earlier[edge]
        nodes.best_edge[node] = best
        nodes.value[node] = min(least, failure_cost)


@kernel
def _frontier(
    nodes: Nodes,
    edges: Edges,
    order: Ints,
    visit: int,
    within: float,
    tie: float,
    by_chance: bool,
    tips: Ints,
    with_stride: Ints,
) -> tuple[int, int]:
    n_tips = 0
    n_edges = 0
    for node in order:
        if nodes.visit[node] != visit or nodes.best_edge[node] == _NONE:
            continue
        # The look-ahead follows its best line even where stopping looks better, since its
        # estimates may be too high. A bound is never too high.
        least = edges.value[nodes.best_edge[node]] if by_chance else nodes.value[node]
        noise = 2 * (tie + _ROUNDING * abs(least))
        edge = nodes.last_edge[node]
        while edge != _NONE:
            regret = edges.value[edge] - least
            edges.shortfall[edge] = nodes.shortfall[node] + (regret if regret > noise else 0.0)
            if edges.shortfall[edge] <= within and edges.stride[edge] > 0:
                with_stride[n_edges] = edge
                n_edges += 1
            for fails in range(2):
                child = edges.child[edge, fails]
                if child == _NONE:
                    continue
                chance = 1 - edges.chance[edge] if fails else edges.chance[edge]
                shortfall = edges.shortfall[edge] / chance if by_chance else edges.shortfall[edge]
                if shortfall > within:
                    continue
                if nodes.visit[child] != visit and nodes.is_tip[child]:
                    tips[n_tips] = child
                    n_tips += 1
                _arrive(nodes, child, visit, shortfall, nodes.reach[node] * chance)
            edge = edges.earlier[edge]
    return n_tips, n_edges


@inner_kernel
def _arrive(nodes: Nodes, node: int, visit: int, shortfall: float, reach: float) -> None:
    """Of the ways to a node, keep the one with the least shortfall, and then the likeliest."""
    if nodes.visit[node] != visit or shortfall < nodes.shortfall[node]:
        nodes.visit[node] = visit
        nodes.shortfall[node] = shortfall
        nodes.reach[node] = reach
    elif shortfall == nodes.shortfall[node]:
        nodes.reach[node] = max(nodes.reach[node], reach)
