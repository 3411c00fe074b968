"""Follow a policy through every outcome, to learn its chance of approval and what it costs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Batch, Bools, Floats, Ints
from ..problem.actions.dynamics import STOP, Choices, States
from .planner import Decide, decided
from .world import World, state_keys

NO_NODE = -1


@dataclass
class Visits(Batch):
    """The states that a policy comes to. Paths that meet, at the same cost, share one."""

    weight: Floats  # the probability of coming here; 0 if a sample stands in for this state
    path_chance: Floats  # that of the likeliest path here
    parent: Ints  # the visit before this one on that path
    worked: Bools  # whether the action that led here on that path worked
    spent: Floats
    elapsed: Floats  # months
    # What is done here.
    action: Ints
    index: Ints
    cost: Floats
    chance: Floats
    months: Floats
    child: Ints  # (visits, 2): where it leads when it works and when it fails

    @classmethod
    def arriving(
        cls,
        *,
        weight: Floats,
        path_chance: Floats,
        parent: Ints,
        worked: Bools,
        spent: Floats,
        elapsed: Floats,
    ) -> Visits:
        """Make visits at which nothing is done yet."""
        count = len(weight)
        return cls(
            weight=weight,
            path_chance=path_chance,
            parent=parent,
            worked=worked,
            spent=spent,
            elapsed=elapsed,
            action=np.full(count, STOP),
            index=np.zeros(count, np.int64),
            cost=np.zeros(count),
            chance=np.ones(count),
            months=np.zeros(count),
            child=np.full((count, 2), NO_NODE),
        )


@dataclass(frozen=True)
class Outcomes:
    """All that can happen to each applicant under a policy. The first visits are the starts.

    Attributes:
        states: The state of each visit. The user's model has confirmed each that is approved.
        chance_error: For each applicant, a bound on the standard error of `chance`. It is 0 unless
            there were too many outcomes to follow, and some were sampled.
        misled: Whether the copy decided otherwise than the model on one of an applicant's states.
    """

    visits: Visits
    states: States
    failure_cost: float
    chance_error: Floats
    misled: Bools

    @cached_property
    def approved(self) -> Bools:
        """For each visit, whether it is a success."""
        return self.states.gap <= 0

    @cached_property
    def chance(self) -> Floats:
        """For each applicant, the probability of approval."""
        return np.minimum(self._by_applicant(self.visits.weight * self.approved), 1.0)

    @cached_property
    def expected_cost(self) -> Floats:
        """For each applicant, the mean cost of the actions, and of failure where it ends so."""
        return self._by_applicant(self._final_weight * self._total)

    def worst_cost(self, share: float) -> Floats:
        """For each applicant, the mean cost over the dearest `share` of the outcomes (CVaR)."""
        order = np.lexsort((-self._total, self.states.row))
        row = self.states.row[order]
        weight = self._final_weight[order]
        before = np.cumsum(weight) - weight
        before -= before[row.searchsorted(row)]
        counted = np.empty(len(order))
        counted[order] = np.clip(share - before, 0.0, weight)
        return self._by_applicant(counted * self._total) / share

    def likeliest_ends(self) -> Ints:
        """List the last visit of the likeliest path to approval, of each who has such a path."""
        visits = self.visits
        ends = np.flatnonzero(self.approved & (visits.parent != NO_NODE))
        row = self.states.row[ends]
        order = np.lexsort((visits.spent[ends], -_rounded(visits.path_chance[ends]), row))
        return ends[order[np.unique(row[order], return_index=True)[1]]]

    @property
    def _final_weight(self) -> Floats:
        return self.visits.weight * (self.visits.action == STOP)

    @property
    def _total(self) -> Floats:
        return self.visits.spent + self.failure_cost * ~self.approved

    def _by_applicant(self, values: Floats) -> Floats:
        return np.bincount(self.states.row, values, minlength=len(self.chance_error)).astype(float)


def follow(
    world: World, decide: Decide, *, most_states: int, start: States | None = None
) -> Outcomes:
    """Follow a policy down every outcome, a step at a time.

    Args:
        world: The applicants.
        decide: The policy. Its choices must be allowed.
        most_states: If an applicant has more open states than this after some step, the unlikely
            ones are sampled.
        start: The applicants' states, if they are known already.
    """
    states = world.start() if start is None else start
    count = len(states)
    layer = Visits.arriving(
        weight=np.ones(count),
        path_chance=np.ones(count),
        parent=np.full(count, NO_NODE),
        worked=np.ones(count, bool),
        spent=np.zeros(count),
        elapsed=np.zeros(count),
    )
    variance = np.zeros(count)
    misled = np.zeros(count, bool)
    all_visits: list[Visits] = []
    all_states: list[States] = []
    first = 0  # the number of the layer's first visit
    while True:
        on_copy = states.gap <= 0
        states = world.confirmed(states)
        misled[states.row[on_copy != (states.gap <= 0)]] = True
        is_open = world.is_open(states)
        variance += _thin(
            layer.weight, states.row, is_open, most_states, count, seed=len(all_visits)
        )
        choices = decided(decide, world, states, is_open & (layer.weight > 0))
        all_visits.append(layer)
        all_states.append(states)
        if (choices.action == STOP).all():
            break
        layer, states = _step(world, layer, states, choices[choices.action != STOP], first=first)
        first += len(all_visits[-1])
    return Outcomes(
        visits=Visits.join(all_visits),
        states=States.join(all_states),
        failure_cost=world.failure_cost,
        chance_error=np.sqrt(variance),
        misled=misled,
    )


def _step(
    world: World, layer: Visits, states: States, choices: Choices, *, first: int
) -> tuple[Visits, States]:
    """Note in `layer` what is done there, and return the next layer with its states."""
    branches = world.branches(states, choices, scored=False)
    at = choices.state
    layer.action[at] = choices.action
    layer.index[at] = choices.index
    layer.cost[at] = branches.cost
    layer.chance[at] = branches.chance
    layer.months[at] = branches.months

    choice, fails = np.nonzero(branches.outcome != NO_NODE)  # in the order of the new states
    parent = at[choice]
    odds = np.where(fails, 1 - branches.chance[choice], branches.chance[choice])
    path_chance = layer.path_chance[parent] * odds
    spent = layer.spent[parent] + branches.cost[choice]

    # Any policy may read every count, and the spread of the cost needs what has been spent.
    new = branches.states
    cells = np.column_stack([new.cells, _rounded(spent)])
    keys = state_keys(new.row, cells, new.taken, world.dynamics.times)
    # Sorted so that an applicant's visits, and which are sampled, do not depend on the batch.
    order = np.lexsort((-_rounded(path_chance), new.row))
    _, place, alike = np.unique(keys[order], return_index=True, return_inverse=True)
    number = np.empty(len(order), np.int64)
    number[order] = place.argsort().argsort()[alike]
    kept = order[np.sort(place)]
    layer.child[parent, fails] = first + len(layer) + number

    following = Visits.arriving(
        weight=np.bincount(number, layer.weight[parent] * odds).astype(float),
        path_chance=path_chance[kept],
        parent=first + parent[kept],
        worked=fails[kept] == 0,
        spent=spent[kept],
        elapsed=(layer.elapsed[parent] + branches.months[choice])[kept],
    )
    new = new[kept]
    new.gap = world.gap(new)
    return following, new


def _thin(weight: Floats, row: Ints, is_open: Bools, most: int, count: int, *, seed: int) -> Floats:
    """Replace the light states of crowded applicants by a stratified sample of them, in place.

    The total weight stays the same, so no estimate is biased. Returns, for each of `count`
    applicants, the most variance that this adds to the chance of approval.
    """
    variance = np.zeros(count)
    crowded = np.flatnonzero(np.bincount(row[is_open], minlength=count) > most)
    jitter = np.random.default_rng(seed).random(most + 1) if len(crowded) else np.empty(0)
    for applicant in crowded.tolist():
        own = np.arange(*row.searchsorted([applicant, applicant + 1]))
        own = own[is_open[own]]
        threshold = weight[own].sum() / most
        light = own[weight[own] < threshold]
        passed = np.cumsum(weight[light])
        mass = passed[-1]
        draws = max(most - (len(own) - len(light)), 1)
        points = (np.arange(draws) + jitter[:draws]) * mass / draws
        weight[light] = (
            np.bincount(passed.searchsorted(points), minlength=len(light)) * mass / draws
        )
        variance[applicant] = mass**2 / (4 * draws)  # a chance varies by at most 1/4
    return variance


def _rounded(values: Floats) -> Floats:
    """Drop the last bits, in which sums and products differ with their order."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(fraction, 11), exponent)
