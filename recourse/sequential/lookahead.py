"""The look-ahead: a best-first search over actions and their outcomes, for one decision.

Each round expands the tips that are likeliest to change the first choice, and backs the results up
through the graph. The model is scored on every new state, so a line that reaches approval has its
true cost, and the guide's estimates stand only for what lies beyond.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Ints, best_in_groups
from ..problem.actions.dynamics import STOP, Choices, States
from .graph import Graph
from .guides import CostGuide
from .options import RUNGS
from .planner import stops
from .world import World, state_keys

# For each unit of the beam: the tips that a round expands, and the most choices that they may try
# over the horizon. The second narrows the search in a world of many actions and steps.
_TIPS = 2
_CHOICES = 1_500
_DIVERS_A_TIP = 4  # a dive is so much wider
_ROUNDS_A_STEP = 2.5  # of the steps that are left, so that a line that fails can be replaced
_STATES_AT_ONCE = 200_000
# An estimate is in doubt by this share of itself, plus the usual cost of an action.
_DOUBT = 0.15
# In usual costs of an action: what a tip must promise, and past what shortfall none can.
_LEAST_GAIN = 0.01
_MOST_SHORTFALL = 20.0


@dataclass(frozen=True)
class LookAhead:
    """Decides by searching. Call it with a world and some open states.

    Attributes:
        guide: Estimates the cost from each tip, and says which choices to try.
        beam: Sets how many tips are expanded for an applicant in each round.
        tighten: Whether to try amounts between those that the guide names.
    """

    guide: CostGuide
    beam: int
    tighten: bool

    def __call__(self, world: World, states: States) -> Choices:
        choices = stops(len(states))
        each = self._width(world) * world.horizon * len(self.guide.options)
        size = max(_STATES_AT_ONCE // (each * world.dynamics.state_weight), 1)
        for first in range(0, len(states), size):
            some = slice(first, first + size)
            best = self._decide(world, states[some])
            choices.action[some] = best.action
            choices.index[some] = best.index
        return choices

    def _width(self, world: World) -> int:
        """Return how many tips a round expands for each applicant."""
        affordable = _CHOICES * self.beam // (world.horizon * len(self.guide.options))
        return min(_TIPS * self.beam, max(affordable, 1))

    def _decide(self, world: World, roots: States) -> Choices:
        graph = Graph(world, roots, self.guide.cost_to_go)
        every = np.arange(len(roots))
        self._search(
            graph, np.ones(len(roots), bool), tips=every, steps=world.horizon - roots.steps
        )

        # The search is hopeful, so that it looks around. The decision should not be.
        tips = graph.tips()
        graph.nodes.value[tips] = np.minimum(
            self.guide.caution * graph.nodes.value[tips], world.failure_cost
        )
        graph.back_up(np.ones(len(roots), bool))
        best = graph.best(every)

        # Nobody should go on paying unless some way to approval has been seen. A trained guide is
        # believed when it gives up, and an untrained one is not.
        lost = ~graph.has_success & ((best.action != STOP) | (not self.guide.is_trained))
        if lost.any():
            self._dive(graph, lost)
            best.action[lost & ~graph.has_success] = STOP
            if not self.guide.is_trained:
                _follow_what_was_seen(graph, lost & graph.has_success, best)
        return best

    def _search(self, graph: Graph, searching: Bools, *, tips: Ints, steps: Ints) -> None:
        # A line needs a round for each of its steps, and an amount one for each halving.
        halvings = int(self._first_strides(graph.world).max()).bit_length()
        rounds = _ROUNDS_A_STEP * steps + 2 * halvings
        coarse = np.empty(0, np.int64)
        while len(tips) or len(coarse):
            self._expand(graph, tips, coarse)
            graph.back_up(searching)
            rounds -= 1
            tips, coarse = self._next(graph, searching & (rounds > 0))
            searching = np.zeros(graph.n_roots, bool)
            searching[graph.owner[np.append(tips, graph.edges.node[coarse])]] = True

    def _expand(self, graph: Graph, tips: Ints, coarse: Ints) -> None:
        choices = self.guide.choices(graph.world, graph.states[tips])
        choices.state = tips[choices.state]
        stride = self._first_strides(graph.world)[choices.action]
        if len(coarse):
            between, finer = _between(graph, coarse)
            choices = Choices.join([choices, between])
            stride = np.append(stride, finer)
        graph.expand(tips, choices, stride)

    def _first_strides(self, world: World) -> Ints:
        """For each action, half the distance between two rungs, or 0 if nothing lies between."""
        half = -(-(world.dynamics.sizes - 1) // (2 * (RUNGS - 1)))
        return half * (self.guide.options.is_ladder & self.tighten)

    def _next(self, graph: Graph, searching: Bools) -> tuple[Ints, Ints]:
        """Pick the tips to expand, and the edges beside whose amounts to try others."""
        nodes = graph.nodes
        edges = graph.edges
        unit = self.guide.unit
        width = self._width(graph.world)
        tips, coarse = graph.frontier(searching, within=_MOST_SHORTFALL * unit, by_chance=True)
        # What a closer look at a tip should gain falls off with how far its value would have to
        # move. An unlikely tip counts for little twice: it weighs little now, and there is a new
        # search if it comes about.
        doubt = _DOUBT * np.minimum(nodes.value[tips], graph.world.failure_cost) + unit
        gain = nodes.reach[tips] ** 2 * doubt * np.exp(-nodes.shortfall[tips] / doubt)
        promising = gain > _LEAST_GAIN * unit
        tips = tips[promising]
        tips = tips[best_in_groups(graph.owner[tips], -gain[promising], width)]
        if len(coarse):  # another amount saves at most the cost of this one
            coarse = coarse[edges.shortfall[coarse] <= edges.cost[coarse]]
            owner = graph.owner[edges.node[coarse]]
            coarse = coarse[best_in_groups(owner, edges.shortfall[coarse], width)]
        return tips, coarse

    def _dive(self, graph: Graph, lost: Bools) -> None:
        """Look for any approval under some roots, by a beam that heeds neither cost nor chance."""
        tips = graph.tips()
        while len(tips := tips[(lost & ~graph.has_success)[graph.owner[tips]]]):
            tips = _nearest_of_each_kind(graph, tips)
            value = graph.nodes.value[tips]
            best = best_in_groups(
                graph.owner[tips], value, _DIVERS_A_TIP * self._width(graph.world)
            )
            first_new = graph.n_nodes
            self._expand(graph, tips[best], np.empty(0, np.int64))
            tips = graph.tips(first_new)


def _nearest_of_each_kind(graph: Graph, tips: Ints) -> Ints:
    """Of the tips that have tried the same actions, keep the nearest to approval. Sort by root.

    Otherwise the amounts of one action crowd out the lines that keep it for later.
    """
    tips = tips[np.lexsort((graph.nodes.gap[tips], graph.owner[tips]))]
    no_cells = np.empty((len(tips), 0))
    taken = graph.nodes.taken[tips]
    kinds = state_keys(graph.owner[tips], no_cells, taken, graph.world.dynamics.times)
    _, first = np.unique(kinds, return_index=True)
    return tips[np.sort(first)]


def _follow_what_was_seen(graph: Graph, misled: Bools, best: Choices) -> None:
    """Where the estimates did not lead to approval, choose as if every tip were a failure."""
    graph.nodes.value[graph.tips()] = graph.world.failure_cost
    graph.back_up(misled)
    seen = graph.best(np.flatnonzero(misled))
    seen = seen[seen.action != STOP]
    best[seen.state] = seen


def _between(graph: Graph, coarse: Ints) -> tuple[Choices, Ints]:
    """Return the allowed amounts a stride to each side of some edges, and their finer stride."""
    edges = graph.edges
    stride = edges.stride[coarse]
    finer = np.where(stride > 1, (stride + 1) // 2, 0)
    edges.stride[coarse] = finer
    choices = Choices(
        state=np.tile(edges.node[coarse], 2),
        action=np.tile(edges.action[coarse], 2),
        index=np.append(edges.amount[coarse] - stride, edges.amount[coarse] + stride),
    )
    allowed = graph.world.allows(graph.states, choices)
    return choices[allowed], np.tile(finer, 2)[allowed]
