"""The search that agents, `Greedy` and `Policy` share, and that other methods fall back on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..arrays import Bools, Floats, best_in_groups, numbered, ranks_in_groups
from ..envs.action_table import (
    ActionTable,
    make_action_table,
    sweeper_at_start,
    swept_action_table,
)
from ..envs.actions import Actions
from ..envs.sweep.sweeper import Sweeper
from ..envs.sweep.trees import TreeModel
from ..envs.transition import Moves, State, arrived, start
from ..models.copies.network import DeviceNetwork, Network
from ..plans import passes
from ..plans.check import Proposals, cheapest, feasible
from ..problem.meter import Metered
from ..problem.query import Query
from .beam import NO_PLAN, beam_search
from .budget import plans_within
from .extremes import extreme_search
from .further import NextPlans, is_new, without_one_of_each
from .guides import Guide, best_merit, play
from .preference import Preference
from .repair import has_equation
from .rounds import Rounds, options_around
from .tighten import tighten
from .trades import traded

# For applicants who get no plan on trees.
_WIDER_BEAM = 11
_WIDER_OPENINGS = 32

Finder = Callable[[Query], State]  # returns any number of successes, in the order of applicants


@dataclass(frozen=True)
class Searcher:
    """Each pass takes the applicants for whom those before it found nothing.

    Attributes:
        actions: Those of the problem.
        beam, tighten: As for `Greedy`.
        guide: An agent or policy, if there is one.
        name: What `found_by` calls the beam.
        preference: Ranks plans, if their cost does not.
        max_calls: The most rows that the model scores for a plan, the final check included.
    """

    actions: Actions
    beam: int
    tighten: bool
    guide: Guide | None = None
    name: str = passes.FALLBACK
    preference: Preference | None = None
    max_calls: int | None = None

    def __call__(self, query: Query) -> Proposals:
        return plans_within(self.max_calls, query, self.next_plans)

    @property
    def is_policy_alone(self) -> bool:
        return self.beam == 1 and not self.tighten

    def next_plans(self, query: Query, taken: Bools) -> Proposals:
        """Find at most one more plan for each applicant. See `NextPlans`."""
        cheapest_plans = partial(self._next_plans, self._passes(query))
        if self.preference is None or self.is_policy_alone:
            return cheapest_plans(query, taken)
        played = self._batched(partial(self._from_finder, passes.POLICY, self._play))
        return self.preference.best(query, taken, cheapest_plans, others=played(query, taken))

    def summits(self, query: Query, taken: Bools) -> Floats:
        """For applicants who have no plan, return the values that come nearest to success."""
        sweeper = sweeper_at_start(query, self.actions)
        no_openings = np.empty((len(query), 0, 2))
        return beam_search(
            sweeper, query, width=self._width, openings=no_openings, taken=taken
        ).values

    def first_pass(self, query: Query) -> Proposals:
        """Find a plan for those applicants for whom that is easy."""
        return self._passes(query)[0](query, np.zeros((len(query), 0, query.start.shape[1]), bool))

    def after(self, name: str, find: Finder, query: Query, *, fallback: bool = True) -> Proposals:
        """Let another method's finder go first. Its plans are tightened, but stay its own."""
        first = partial(self._from_finder, name, find)
        steps = [
            self._batched(first, with_options=False),
            *(self._passes(query) if fallback else []),
        ]
        return plans_within(self.max_calls, query, partial(self._next_plans, steps))

    def _next_plans(self, steps: list[NextPlans], query: Query, taken: Bools) -> Proposals:
        plans = _in_turn(steps, query, taken)
        if query.problem.cost_function is None or not (self.tighten and len(plans)):
            return plans
        batches = self.actions.batches(query.select(plans.row), with_options=True)
        return Proposals.join([traded(query, self.actions, plans[part], taken) for part in batches])

    def _passes(self, query: Query) -> list[NextPlans]:
        if self.is_policy_alone:
            alone = partial(self._from_finder, self.name, self._play)
            return [self._batched(alone, with_options=False)]
        in_rounds = self._batched(self._in_rounds)
        extremes = partial(self._from_finder, passes.EXTREMES, extreme_search)
        if not self._sweeps_are_exact(query):
            return [in_rounds, extremes]
        on_trees = bool(self.actions.tree_tables)
        first = self._in_one_run if on_trees else self._batched(self._in_one_run)
        steps: list[NextPlans] = [first, self._batched(self._wider)] if on_trees else [first]
        # Only rounds find the very amount that a rule asks for, or the one next to a special code.
        formulas = query.problem.formulas
        if has_equation(formulas):
            steps[0] = partial(_cheaper_of, first, in_rounds)
        elif formulas.rules or query.problem.space.has_codes or self.actions.network_tables:
            steps.append(in_rounds)
        # Only on a linear model does every change show its worth when it is alone.
        return [*steps, extremes] if on_trees or self.actions.network_tables else steps

    def _sweeps_are_exact(self, query: Query) -> bool:
        copy = query.problem.copy
        if copy is None or not query.on_copy:
            return False
        body = copy.parts[0]
        if self.actions.tree_tables or self.actions.network_tables:
            return not isinstance(body, DeviceNetwork)
        # The effects that are measured on one linear score do add up.
        formulas = query.problem.formulas
        is_one_sum = isinstance(body, Network) and not body.layers and len(body.biases) == 1
        return is_one_sum and formulas.simple and formulas.outliers is None

    def _batched(self, next_plans: NextPlans, *, with_options: bool = True) -> NextPlans:
        def in_batches(query: Query, taken: Bools) -> Proposals:
            batches = self.actions.batches(query, with_options=with_options)
            if len(batches) == 1:
                return next_plans(query, taken)
            parts = []
            for batch in batches:
                plans = next_plans(query.select(batch), taken[batch])
                plans.row = plans.row + batch.start
                parts.append(plans)
            return Proposals.join(parts)

        return in_batches

    def _in_one_run(self, query: Query, taken: Bools, openings: Floats | None = None) -> Proposals:
        """Search a model on which every sweep is exact.

        A sweep is cheaper than an agent's network here, so the guide picks only first moves.
        """
        sweeper = sweeper_at_start(query, self.actions, near_rules=True)
        if openings is None:
            table = swept_action_table(query, self.actions, sweeper) if self.guide else None
            openings = self._openings(query, table)
        found = beam_search(sweeper, query, width=self._width, openings=openings, taken=taken)
        row = np.flatnonzero(found.ended != NO_PLAN)
        names = np.array([self.name, self.name + passes.REVISED, passes.CLIMBING], object)
        plans = Proposals(row, found.trimmed[row], names[found.ended[row]])
        if query.problem.space.has_codes:
            plans = plans[feasible(query, plans)]
        if isinstance(sweeper.model, TreeModel) and sweeper.checks is None and not taken.shape[1]:
            return plans  # the options were all the values that matter, so the plans are tight

        states = arrived(query, plans.row, plans.values)
        short = np.flatnonzero(~states.solved)  # where the score was not straight between options
        if len(short):
            states[short] = arrived(query, plans.row[short], found.values[plans.row[short]])
        works = states.solved
        states = self._tightened(query, states[works])
        return Proposals(states.row, states.values, plans.found_by[works])

    def _wider(self, query: Query, taken: Bools) -> Proposals:
        """On trees, changes may show no progress alone. So open with moves from all over."""
        moves = self.actions.options(query)
        moves = moves[np.argsort(moves.parent, kind="stable")]
        counts = np.bincount(moves.parent, minlength=len(query))
        stride = -(-counts // _WIDER_OPENINGS)
        moves = moves[numbered(counts)[1] % stride[moves.parent] == 0]
        wider = replace(self, beam=_WIDER_BEAM, name=passes.WIDER_SEARCH)
        return wider._in_one_run(query, taken, _as_openings(moves, len(query), _WIDER_OPENINGS))

    def _in_rounds(self, query: Query, taken: Bools) -> Proposals:
        """Search any model by measuring it. The guide plays a whole episode, as one more guess."""
        root = start(query, np.arange(len(query)))
        sweeper = Sweeper.measured(query, root, options_around(query, self.actions, root))
        rounds = Rounds(query, self.actions, taken=taken, width=self._width)
        table = None
        if self.guide:
            table = swept_action_table(query, self.actions, sweeper)
            ends = play(self.guide, table)
            rounds.add(ends[ends.changed.any(axis=1)])
        plans = self._tightened(query, rounds.run(sweeper, self._openings(query, table)))
        return _cheapest_new(plans, taken, self.name)

    def _play(self, query: Query) -> State:
        ends = play(self.guide or best_merit, make_action_table(query, self.actions))
        return ends[ends.solved]

    def _from_finder(self, name: str, find: Finder, query: Query, taken: Bools) -> Proposals:
        plans = self._tightened(query, find(without_one_of_each(query, taken)))
        return _cheapest_new(plans, taken, name)

    @property
    def _width(self) -> int:
        """Each state of the compiled beam sees every change, so it needs fewer."""
        return self.beam // 2 + 1

    def _openings(self, query: Query, table: ActionTable | None) -> Floats:
        """Return the guide's first moves."""
        if self.guide is None or table is None:
            return np.empty((len(query), 0, 2))
        count = (self._width + 1) // 2
        moves = self.guide(table, start(query, np.arange(len(query))), count)
        return _as_openings(moves, len(query), count)

    def _tightened(self, query: Query, plans: State) -> State:
        if not self.tighten:
            return plans
        return tighten(query, self.actions.thresholds, plans, frugal=isinstance(query, Metered))


def _as_openings(moves: Moves, applicants: int, count: int) -> Floats:
    """Put first moves, at most `count` for each applicant, in the form that `beam_search` takes."""
    rank = ranks_in_groups(moves.parent)
    openings = np.full((applicants, count, 2), -1.0)
    openings[moves.parent, rank, 0] = moves.feature
    openings[moves.parent, rank, 1] = moves.value
    return openings


def _cheapest_new(plans: State, taken: Bools, name: str) -> Proposals:
    plans = plans[is_new(taken, plans.row, plans.changed)]
    plans = plans[best_in_groups(plans.row, plans.cost, 1)]
    return Proposals(plans.row, plans.values, name)


def _cheaper_of(first: NextPlans, second: NextPlans, query: Query, taken: Bools) -> Proposals:
    return cheapest(query, Proposals.join([first(query, taken), second(query, taken)]))


def _in_turn(steps: list[NextPlans], query: Query, taken: Bools) -> Proposals:
    plans = steps[0](query, taken)
    if len(steps) == 1 or len(plans) == len(query):
        return plans
    left = np.delete(np.arange(len(query)), plans.row)
    more = _in_turn(steps[1:], query.select(left), taken[left])
    more.row = left[more.row]
    return Proposals.join([plans, more])
