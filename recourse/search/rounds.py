"""The search on a model that must be measured: in turn, the beam guesses and the model corrects.

The beam takes the measured effects of changes to add up. Where they do not, its guesses fall short
or cost too much. So each guess is scored, the model is measured again around the most promising,
which become the *anchors*, and the beam guesses again.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Bools, Floats, Ints, best_in_groups
from ..envs.actions import Actions
from ..envs.sweep.measured import MeasuredModel
from ..envs.sweep.sweeper import Sweeper
from ..envs.transition import Moves, State, added_cost, arrived, start, values_after
from ..problem.query import Query
from .beam import beam_search
from .budget import affordable
from .further import is_new
from .repair import has_equation, mended, repairs

_MOST_ROUNDS = 12  # for an applicant who has no plan yet
_SLACK = 1.1  # a state is measured if it promises to cost under this many times the best plan
_NEARBY = np.array([-0.3, -0.1, -0.02, 0.02, 0.1])  # shares of a change, measured beside it
_FINALISTS = 2


class Rounds:
    """All the states that were scored for a batch of applicants.

    Args:
        query: The applicants.
        actions: The problem's actions, which say where to measure.
        taken: The features that each applicant's earlier plans change.
        width: That of the beam. A wider one also gets more rounds.
    """

    def __init__(self, query: Query, actions: Actions, *, taken: Bools, width: int) -> None:
        self._query = query
        self._actions = actions
        self._taken = taken
        self._width = width
        self._has_equation = has_equation(query.problem.formulas)
        # A linear model's effects nearly add up, so a few rounds of one guess are enough.
        copy = query.problem.copy
        is_linear = query.on_copy and copy is not None and copy.linear and not self._has_equation
        everything = query.start.shape[1]
        self._trusts = [everything] if is_linear else [1, 2, everything]
        self._anchors_each = 1 if is_linear else min(width, 2)
        self._rounds = 2 if is_linear else 2 * width  # that may go to making a plan cheaper
        self._root = start(query, np.arange(len(query)))
        self._states = self._root
        self._is_measured = np.ones(len(query), bool)
        self._best_cost = np.full(len(query), np.inf)

    def add(self, states: State) -> None:
        """Take in states that are scored, such as those where an agent's episodes end."""
        self._states = State.join([self._states, states])
        self._is_measured = np.append(self._is_measured, ~np.isfinite(states.gap))
        plans = states[self._is_plan(states)]
        np.minimum.at(self._best_cost, plans.row, plans.cost)

    def run(self, sweeper: Sweeper, openings: Floats) -> State:
        """Return each applicant's best few plans, on different features and not yet tight.

        Args:
            sweeper: The model, measured on the applicants' own rows.
            openings: First moves for the first round, as `beam_search` takes them.
        """
        self._guess(
            self._query, self._root, sweeper, openings, _idle_together(self._query, sweeper)
        )
        for done in range(1, _MOST_ROUNDS):
            anchors = self._next_anchors(may_improve=done <= self._rounds)
            if not len(anchors):
                break
            owners = self._query.select(anchors.row)  # an applicant may have several
            own = replace(anchors, row=np.arange(len(anchors)))
            options = options_around(owners, self._actions, own)
            sweeper = Sweeper.measured(owners, own, options, limit=self._best_cost[anchors.row])
            self._guess(owners, anchors, sweeper, np.empty((len(owners), 0, 2)))
        plans = self._by_applicant(self._is_plan(self._states))
        states = self._states[plans]
        return states[best_in_groups(states.row, states.cost, _FINALISTS, self._tags(states))]

    def _guess(
        self, owners: Query, anchors: State, sweeper: Sweeper, openings: Floats, *more: Floats
    ) -> None:
        """Score what the beam finds near each anchor, where it is surer, and anywhere.

        `owners` holds each anchor's applicant. Each of `more` is another guess for every anchor.
        """
        assert sweeper.successes is not None
        taken = self._taken[anchors.row]
        parent, sure = _cheapest_successes(owners, anchors, sweeper.successes, taken)
        values = [*more]
        for changes in self._trusts:
            near = sweeper.within(changes)
            found = beam_search(near, owners, width=self._width, openings=openings, taken=taken)
            values.append(found.trimmed)
        rows = np.append(np.tile(anchors.row, len(values)), anchors.row[parent])
        known = len(self._states)
        self._score_once(rows, np.vstack([*values, sure]))
        if owners.problem.formulas.rules:
            guesses = self._states[known:]
            self._score_once(*mended(self._query, guesses.row, guesses.values, most=2))
        if self._has_equation:
            self._move_in_pairs(owners, anchors)

    def _move_in_pairs(self, owners: Query, anchors: State) -> None:
        """Amounts that an equation ties cannot move alone. So move one, and let another follow."""
        moves = options_around(owners, self._actions, replace(anchors, row=np.arange(len(anchors))))
        moves = moves[owners.problem.formulas.ruled[moves.feature]]
        row = anchors.row[moves.parent]
        row, values = mended(self._query, row, values_after(anchors.values, moves), most=1)
        is_cheaper = self._query.cost(row, values) < self._best_cost[row]
        self._score_once(row[is_cheaper], values[is_cheaper])

    def _score_once(self, row: Ints, values: Floats) -> None:
        known = len(self._states)
        lines = np.column_stack(
            [np.append(self._states.row, row), np.vstack([self._states.values, values])]
        )
        as_bytes = lines.view(np.dtype((np.void, lines.itemsize * lines.shape[1])))
        _, first = np.unique(as_bytes, return_index=True)
        new = np.sort(first[first >= known]) - known
        if len(new):
            self.add(arrived(self._query, row[new], values[new]))

    def _next_anchors(self, *, may_improve: bool) -> State:
        """Pick each applicant's most promising states that were not yet measured."""
        states = self._states
        # What the whole way would cost at the state's own rate.
        left = np.where(states.solved, states.gap, states.distance)
        promise = states.cost / np.maximum(1 - left / self._root.distance[states.row], 1e-3)
        best_cost = self._best_cost[states.row]
        wanted = ~self._is_measured & (promise <= _SLACK * best_cost)
        wanted &= may_improve | np.isinf(best_cost)

        # A plan on the features of a measured one is left to tightening, if that can move it.
        tags = self._tags(states) * len(self._query) + states.row
        is_repeat = states.solved & np.isin(tags, tags[self._is_measured & states.solved])
        wanted &= ~is_repeat | self._has_equation
        index = self._by_applicant(wanted)
        # With no plan yet, the state that is nearest success comes first.
        nearest = index[best_in_groups(states.row[index], states.distance[index], 1)]
        promise[nearest[np.isinf(best_cost[nearest])]] = -np.inf
        index = index[best_in_groups(states.row[index], promise[index], self._anchors_each)]
        self._is_measured[index] = True
        return states[index]

    def _by_applicant(self, wanted: Bools) -> Ints:
        index = np.flatnonzero(wanted)
        return index[np.argsort(self._states.row[index], kind="stable")]

    def _tags(self, states: State) -> Ints:
        tags: Ints = states.changed @ self._query.problem.space.marks
        return tags

    def _is_plan(self, states: State) -> Bools:
        is_plan: Bools = states.solved & is_new(self._taken, states.row, states.changed)
        return is_plan


def _idle_together(query: Query, sweeper: Sweeper) -> Floats:
    """Push all features that do nothing alone to their far ends, as they may work together."""
    model = sweeper.model
    assert isinstance(model, MeasuredModel)
    moved = np.add.reduceat(abs(model.effect[0]), model.lists.first[:-1]).reshape(query.start.shape)
    far = np.where(query.high - query.start >= query.start - query.low, query.high, query.low)
    each = np.arange(len(query))[:, None]
    idle = (moved == 0) & query.permits(each, query.problem.space.every, far)
    idle &= np.cumsum(idle, axis=1) <= query.problem.max_changes
    idle &= np.count_nonzero(idle, axis=1)[:, None] > 1
    return np.where(idle, far, query.start)


def _cheapest_successes(
    owners: Query, anchors: State, moves: Moves, taken: Bools
) -> tuple[Ints, Floats]:
    """Pick each anchor's cheapest measured success. Unlike a guess, it is sure to hold."""
    anchors = replace(anchors, row=np.arange(len(anchors)))
    added = added_cost(owners, anchors, moves)
    changed = anchors.changed[moves.parent]
    changed[np.arange(len(moves)), moves.feature] = (
        moves.value != owners.start[moves.parent, moves.feature]
    )
    is_sparse = np.count_nonzero(changed, axis=1) <= owners.problem.max_changes
    allowed = np.flatnonzero(is_sparse & is_new(taken, moves.parent, changed))
    best = moves[allowed[best_in_groups(moves.parent[allowed], added[allowed], 1)]]
    return best.parent, values_after(anchors.values, best)


def options_around(owners: Query, actions: Actions, anchors: State) -> Moves:
    """List the usual options, some close beside each anchor's, and those that mend a rule."""
    space = owners.problem.space
    has_all = actions.thresholds.complete & owners.on_copy
    row, feature = np.nonzero(anchors.changed & space.numeric & ~has_all)
    present = space.index(feature, anchors.values[row, feature])[:, None]
    steps = _NEARBY * (present - space.index(feature, owners.start[row, feature])[:, None])
    index = present + np.sign(steps) * np.ceil(abs(steps))
    feature = feature.repeat(len(_NEARBY))
    nearby = Moves(row.repeat(len(_NEARBY)), feature, space.at(feature, index.ravel()))
    nearby = nearby[owners.permits(nearby.parent, nearby.feature, nearby.value)]
    return affordable(
        owners, Moves.join([actions.options(owners), nearby, *repairs(owners, anchors)])
    )
