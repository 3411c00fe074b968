"""The look-ahead: a best-first search over actions and their outcomes, for one decision.

Each round expands the tips that are likeliest to change the first choice, and backs the results up
through the graph. The model is scored on every new state, so a line that reaches approval has its
true cost, and the guide's estimates stand only for what lies beyond.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Ints, best_in_groups
from ..problem.actions.dynamics import STOP, Choices, States
from .graph import Graph
from .guides import CostGuide
from .options import RUNGS
from .planner import stops
from .world import World

P = dict(doubt=0.15, floor=0.0, extra=2, per=1.0, least=0.003, within=1.0, nodes=60_000, wide=4)  # noqa: C408
_WIDER = (4, 16)  # beams, as multiples, for an applicant for whom no approval has been met


@dataclass(frozen=True)
class LookAhead:
    """Decides by searching. Call it with a world and some open states.

    Attributes:
        guide: Estimates the cost from each tip, and says which choices to try.
        beam: How many tips are expanded for an applicant in each round.
        tighten: Whether to try amounts between those that the guide names.
    """

    guide: CostGuide
    beam: int
    tighten: bool

    def __call__(self, world: World, states: States) -> Choices:
        choices = stops(len(states))
        left = np.arange(len(states))
        for factor in (1, *_WIDER):
            beam = factor * self.beam
            size = max(int(P["nodes"]) // (beam * world.horizon * len(self.guide.options)), 1)
            lost = np.zeros(len(states), bool)
            for first in range(0, len(left), size):
                some = left[first : first + size]
                graph = self._search(world, states[some], beam)
                best = graph.best(np.arange(len(some)))
                choices.action[some] = best.action
                choices.index[some] = best.index
                # A trained guide is believed when it gives up. Otherwise, look until approval is met.
                gives_up = (best.action == STOP) & self.guide.is_trained
                lost[some] = ~graph.has_success & ~gives_up
            left = np.flatnonzero(lost)
        if not self.guide.is_trained:
            choices.action[left] = STOP  # a guess is no reason to go on paying
        return choices

    def _search(self, world: World, roots: States, beam: int) -> Graph:
        graph = Graph(world, roots, self.guide.cost_to_go)
        first_stride = self._first_strides(world)
        # A line needs a round for each of its steps, and an amount one for each halving.
        rounds = P["per"] * (world.horizon - roots.steps) + P["extra"]
        rounds += 2 * int(first_stride.max()).bit_length()
        tips = np.arange(len(roots))
        coarse = np.empty(0, np.int64)
        searching = np.ones(len(roots), bool)
        while len(tips) or len(coarse):
            choices = self.guide.choices(world, graph.states[tips])
            choices.state = tips[choices.state]
            stride = first_stride[choices.action]
            if len(coarse):
                between, finer = _between(graph, coarse)
                choices = Choices.join([choices, between])
                stride = np.append(stride, finer)
            graph.expand(tips, choices, stride)
            graph.back_up(searching)
            rounds -= 1
            searching &= rounds > 0
            tips, coarse = self._next(graph, searching, beam)
            searching[:] = False
            searching[graph.owner[np.append(tips, graph.edges.node[coarse])]] = True
        return graph

    def _first_strides(self, world: World) -> Ints:
        """For each action, half the distance between two rungs, or 0 if nothing lies between."""
        half = -(-(world.dynamics.sizes - 1) // (2 * (RUNGS - 1)))
        return half * (self.guide.options.is_ladder & self.tighten)

    def _next(self, graph: Graph, searching: Bools, beam: int) -> tuple[Ints, Ints]:
        """Pick the tips to expand, and the edges beside whose amounts to try others."""
        nodes = graph.nodes
        edges = graph.edges
        unit = self.guide.unit
        tips, coarse = graph.frontier(searching, within=P["within"] * unit * 10, by_chance=True)
        # An estimate is in doubt by a share of its size. What a closer look at a tip should gain
        # falls off with how far its value would have to move.
        doubt = (
            P["doubt"] * np.minimum(nodes.value[tips], graph.world.failure_cost)
            + P["floor"] * unit
            + 1e-9
        )
        gain = nodes.reach[tips] * doubt * np.exp(-nodes.shortfall[tips] / doubt)
        worth = np.flatnonzero(gain > P["least"] * unit)
        tips = tips[worth]
        tips = tips[best_in_groups(graph.owner[tips], -gain[worth], beam)]
        if len(coarse):
            coarse = coarse[edges.shortfall[coarse] <= edges.cost[coarse]]
            owner = graph.owner[edges.node[coarse]]
            coarse = coarse[best_in_groups(owner, edges.shortfall[coarse], beam)]
        return tips, coarse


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
