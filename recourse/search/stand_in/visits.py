"""The rows that a stand-in is taught on: at first from all over, and then where a search goes."""

import numpy as np

from ...arrays import Floats, Ints
from ...envs.actions import values_of
from ...plans.check import Proposals
from ...problem.actions.dynamics import Choices
from ...problem.query import Query
from ...sequential.world import World
from ..searcher import Searcher
from .stand_in import StandIn

_USUAL_CHANGES = 2.5
_ALL_OUT = 0.15  # the share of random plans that change all that they may, as far as they may
_OFF_TARGET = 0.15  # the spread of the leads that searches aim at, so that both sides are seen
# The chances of what happens to a plan's change in a variation, or to the plan.
_DROPPED = 0.15
_RESIZED = 0.5
_ONE_MORE = 0.4


def random_plans(query: Query, rng: np.random.Generator) -> Floats:
    """Return the features' values after a random plan for each applicant."""
    all_out = rng.random((len(query), 1)) < _ALL_OUT
    count = np.where(all_out, np.inf, rng.geometric(1 / _USUAL_CHANGES, all_out.shape))
    values = _with_changes(query, query.start, np.minimum(count, query.problem.max_changes), rng)
    shares = np.where(all_out, rng.uniform(1, 4, values.shape), rng.uniform(0, 1.2, values.shape))
    return _resized(query, values, shares)


def searched_plans(stand_in: StandIn, query: Query, rng: np.random.Generator) -> Proposals:
    """Search the stand-in as it is so far, with the quickest settings."""
    imagined = stand_in.imagined(query, correction=rng.normal(0, _OFF_TARGET, len(query)))
    denied = np.flatnonzero(imagined.own_gap > 0)
    if not len(denied):
        return Proposals(denied, query.start[denied])
    plans = Searcher(stand_in.actions, beam=2, tighten=False).first_pass(imagined.select(denied))
    return Proposals(denied[plans.row], plans.values)


def variations(query: Query, values: Floats, rng: np.random.Generator) -> Floats:
    """Vary a plan for each applicant, as a search that is corrected would."""
    one_more = rng.random((len(query), 1)) < _ONE_MORE
    added = _with_changes(query, values, one_more.astype(float), rng)
    luck = rng.random(values.shape)
    shares = np.where(luck < _RESIZED, rng.lognormal(0, 0.35, values.shape), 1.0)
    shares = np.where(added != values, rng.random(values.shape) ** 2, shares)
    return np.where(luck > 1 - _DROPPED, query.start, _resized(query, added, shares))


def _with_changes(query: Query, values: Floats, count: Floats, rng: np.random.Generator) -> Floats:
    """Give `count` more features of each applicant a value drawn from all within reach."""
    is_free = (query.low <= query.high) & (values == query.start)
    rank = np.where(is_free, rng.random(values.shape), 1.0).argsort(axis=1).argsort(axis=1)
    row, feature = np.nonzero(is_free & (rank < count))
    drawn = values_of(query, row, feature, amount=rng.uniform(-1, 1, len(row)))
    allowed = query.permits(row, feature, drawn)
    values = values.copy()
    values[row[allowed], feature[allowed]] = drawn[allowed]
    return values


def _resized(query: Query, values: Floats, shares: Floats) -> Floats:
    """Multiply the changes of amounts by `shares`, as far as that is allowed."""
    space = query.problem.space
    row, feature = np.nonzero((values != query.start) & space.numeric)
    own = query.start[row, feature]
    wanted = own + shares[row, feature] * (values[row, feature] - own)
    wanted = np.clip(wanted, query.low[row, feature], query.high[row, feature])
    wanted = space.nearest(feature, wanted)
    allowed = query.permits(row, feature, wanted)
    values = values.copy()
    values[row[allowed], feature[allowed]] = wanted[allowed]
    return values


def walks(stand_in: StandIn | None, query: Query, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Take random actions up to the horizon, or until the stand-in approves.

    Returns:
        The applicant and the cells of one state on each walk.
    """
    world = World(query if stand_in is None else stand_in.imagined(query))
    states = world.dynamics.start(query.origin)
    kept = states.cells.copy()
    for step in range(1, world.horizon + 1):
        first, last = np.moveaxis(world.ranges(states), 2, 0)
        luck = np.where(first <= last, rng.random(first.shape), -1.0)
        state = np.flatnonzero(luck.max(axis=1) >= 0)
        if not len(state):
            break
        action = luck[state].argmax(axis=1)
        index = rng.integers(first[state, action], last[state, action], endpoint=True)
        choices = Choices(state=state, action=action, index=index)
        branches = world.branches(states, choices, scored=stand_in is not None)
        fails = rng.random(len(state)) >= branches.chance
        states = branches.states[branches.outcome[np.arange(len(state)), fails.astype(int)]]
        # Any state may be the one that is kept, and a later one is likelier.
        replaces = rng.random(len(states)) < 2 / (step + 1)
        kept[states.row[replaces]] = states.cells[replaces]
        if stand_in is not None:
            states = states[states.gap > 0]
    return np.arange(len(query)), kept
