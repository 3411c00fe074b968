"""The least expected cost, proved by AO* (Martelli and Montanari, 1973).

Tips are valued by a bound that is never too high. Once the best choices lead to no tip, no other
policy can cost less. With no chances this is best-first search, and with them it is backward
induction over the states that could matter.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints, numbered
from ..problem.actions.dynamics import Choices, States
from ..threads import pause
from .graph import Graph
from .planner import Decide, decided
from .world import Keys, World

_FIRST_BUDGET = 2_000  # states for an applicant. Those who need more start again with more
_BUDGET_GROWTH = 10
_STATES_AT_ONCE = 400_000
_CHECKS_A_STATE = 10  # of the budget: the most amounts that are checked in a round
_EAGER_SHARE = 0.25  # of the tips, expanded in a round beside those that must be


@dataclass(frozen=True)
class Solution:
    """The best policies that were proved.

    Attributes:
        lower_bound: For each starting state, an expected cost that no policy is under.
        proved: Whether the bound is that of a policy held here.
        keys, choices: The states that those policies can reach, and what to do in each.
    """

    lower_bound: Floats
    proved: Bools
    keys: Keys
    choices: Choices

    def or_else(self, fallback: Decide) -> Decide:
        """Decide by the proved policies, and by `fallback` in any state that they do not reach."""
        keys, first = np.unique(self.keys, return_index=True)
        known = pd.Index(keys)

        def decide(world: World, states: States) -> Choices:
            place = known.get_indexer(world.keys(states))
            found = place >= 0
            choices = decided(fallback, world, states, ~found)
            choices.action[found] = self.choices.action[first[place[found]]]
            choices.index[found] = self.choices.index[first[place[found]]]
            return choices

        return decide


def solve(world: World, roots: States, *, max_states: int) -> Solution:
    """Prove the best policy from each open state, where that takes at most `max_states` states."""
    lower_bound = np.zeros(len(roots))
    proved = np.zeros(len(roots), bool)
    keys = [np.empty(0, np.uint64)]
    choices = [Choices(*np.empty((3, 0), np.int64))]
    budget = 0
    while budget < max_states and not proved.all():
        budget = min(max(_BUDGET_GROWTH * budget, _FIRST_BUDGET), max_states)
        left = np.flatnonzero(~proved)
        size = max(_STATES_AT_ONCE // (budget * world.dynamics.state_weight), 1)
        for first in range(0, len(left), size):
            some = left[first : first + size]
            graph, proved[some] = _search(world, roots[some], budget)
            lower_bound[some] = graph.nodes.value[: len(some)]
            node = graph.solution(np.flatnonzero(proved[some]))
            keys.append(world.keys(graph.states[node]))
            choices.append(graph.best(node))
            del graph  # or two would be held while the next one grows
    return Solution(
        lower_bound=lower_bound,
        proved=proved,
        keys=np.concatenate(keys),
        choices=Choices.join(choices),
    )


def _search(world: World, roots: States, budget: int) -> tuple[Graph, Bools]:
    """Return the graph, and which of its roots are proved."""
    graph = Graph(world, roots, _one_more_action)
    proved = np.zeros(len(roots), bool)
    searching = np.ones(len(roots), bool)
    tips = np.arange(len(roots))
    while len(tips):
        pause()
        choices = _every_choice(graph, tips, searching, budget)
        tips = tips[searching[graph.owner[tips]]]
        graph.expand(tips, choices, stride=np.zeros(len(choices), np.int64))
        graph.back_up(searching)

        tips, _ = graph.frontier(searching, within=np.inf, by_chance=False)
        shortfall = graph.nodes.shortfall[tips]
        owner = graph.owner[tips]
        unfinished = np.bincount(owner[shortfall == 0], minlength=len(roots)) > 0
        proved |= searching & ~unfinished
        searching &= unfinished
        tips = tips[searching[owner] & _are_nearest(owner, shortfall)]
    return graph, proved


def _one_more_action(world: World, states: States) -> Floats:
    """An open state costs at least the cheapest action that is left, or else failure."""
    dynamics = world.dynamics
    least = dynamics.least_cost * world.limits.weights[states.row]
    is_left = states.taken < dynamics.times
    return np.asarray(least.min(axis=1, where=is_left, initial=world.failure_cost))


def _every_choice(graph: Graph, tips: Ints, searching: Bools, budget: int) -> Choices:
    """List all that is allowed at some tips. A root that would pass its budget stops searching.

    Every amount is checked, since `World.ranges` samples a fine grid and may miss an island.
    """
    world = graph.world
    first, last = world.limits.indices[graph.nodes.row[tips]].transpose(2, 0, 1)
    counts = np.maximum(last - first + 1, 0) * (graph.nodes.taken[tips] < world.dynamics.times)
    # Count first, since one fine grid may be too much to check.
    checks = np.bincount(graph.owner[tips], counts.sum(axis=1), minlength=graph.n_roots)
    searching &= checks <= _CHECKS_A_STATE * budget
    counts[~searching[graph.owner[tips]]] = 0

    pair, offset = numbered(counts.ravel())
    tip, action = np.divmod(pair, counts.shape[1])
    choices = Choices(state=tips[tip], action=action, index=first.ravel()[pair] + offset)
    choices = choices[world.allows(graph.states, choices)]
    owner = graph.owner[choices.state]
    searching &= graph.sizes + np.bincount(owner, minlength=graph.n_roots) <= budget
    return choices[searching[owner]]


def _are_nearest(owner: Ints, shortfall: Floats) -> Bools:
    """Mark the tips of the best policy, and a share of each root's next best, to save rounds."""
    order = np.lexsort((shortfall, owner))
    counts = np.bincount(owner)
    _, rank = numbered(counts)
    marked = shortfall == 0
    marked[order[rank < _EAGER_SHARE * counts[owner[order]]]] = True
    return marked
