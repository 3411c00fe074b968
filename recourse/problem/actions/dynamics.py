"""A problem's actions, applied to batches of states. No model is scored here."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Batch, Bools, Floats, Ints
from ...errors import ProblemError
from ..expressions import Cell, Expression, Node, walk
from ..fingerprint import typical_cases
from ..formulas import Formulas
from ..program import joined
from ..schema import Schema
from ..spec import ProblemSpec
from . import kernels
from .compiling import ActionCompiler, CompiledAction, Grid
from .kernels import Counts, Grids, Limits, Scratch, Tables

STOP = -1  # in place of an action's number
_LEAST_ODDS = 0.01
_ORDINARY_CELLS = 40  # of a state
_FAR_ABOVE = 10  # the default cost of failure, over that of the dearest plan


@dataclass
class States(Batch):
    """Where applicants stand after some actions."""

    row: Ints  # the applicant
    cells: Floats  # a column for each of the schema's
    taken: Counts  # how often each action has been tried
    gap: Floats  # the distance from success: 0 or less on it, and inf where there is no score

    @property
    def steps(self) -> Ints:
        return self.taken.sum(axis=1, dtype=np.int64)


@dataclass
class Choices(Batch):
    """Actions to take, each with its amount."""

    state: Ints  # a position in some `States`
    action: Ints  # or STOP
    index: Ints  # of the amount in the action's grid; 0 if the action has none


@dataclass(frozen=True)
class Branches:
    """What choices lead to. The `gap` of the new `states` is still to be filled in."""

    cost: Floats
    chance: Floats
    months: Floats
    outcome: Ints  # (choices, 2): the new state if it works and if it fails, or -1 if it cannot
    states: States

    def expected(self, values: Floats) -> Floats:
        """Average, for each choice, some values of the new states over its outcomes."""
        works, fails = np.append(values, 0.0)[self.outcome].T
        return self.chance * works + (1 - self.chance) * fails


class Dynamics:
    """The actions of a problem, numbered with its features first.

    Attributes:
        names: Each action's name.
        has_amount: Whether an action has an amount. A feature's is its new value or level.
        sizes: How many amounts each action has; 1 if it has none.
        times: How often each can be tried within the horizon.
        remembered: Up to what count it matters how often each has been tried.
        least_cost: A cost under which an action never falls.
        touched: (actions, columns): the columns that an action can change, with their followers.
    """

    def __init__(self, spec: ProblemSpec, schema: Schema, formulas: Formulas) -> None:
        assert spec.horizon is not None
        space = formulas.space
        compiler = ActionCompiler(spec, schema, space)
        self._actions = [
            *map(compiler.feature, range(len(space))),
            *map(compiler.action, spec.actions),
        ]
        self._spec = spec
        self._formulas = formulas
        self.horizon = spec.horizon
        self.n_features = len(space)
        self.names = [action.name for action in self._actions]
        self.has_amount = np.array([action.grid is not None for action in self._actions])
        self.least_cost = np.array([action.least_cost for action in self._actions])
        self.times = np.array([min(a.times or self.horizon, self.horizon) for a in self._actions])

        own = np.zeros((len(self), len(schema.columns)), bool)
        self.touched = own.copy()
        for number, action in enumerate(self._actions):
            own[number, [*action.sets, *action.otherwise]] = True
            self.touched[number, list(formulas.downstream({*action.sets, *action.otherwise}))] = (
                True
            )
        self._moves_followers = self.touched[:, formulas.followers].any(axis=1)
        links = formulas.links
        cuts = np.ascontiguousarray(own[:, links.column].T & links.is_caused[:, None])
        matters = cuts.any(axis=0) | (np.arange(len(self)) < self.n_features)
        self.remembered = np.where(self.times < self.horizon, self.times, matters)

        values = [compiler.value_of(i) for i in range(len(space))]
        self._tables = self._tabulated(schema, feature_values=values, cuts=cuts)
        self.sizes = self._tables.grids.size

    def __len__(self) -> int:
        return len(self._actions)

    @cached_property
    def hides_old(self) -> Bools:
        """Mark the actions that can change a column whose `old` value a formula or rule reads."""
        nodes: list[Node] = [rule.condition for rule in self._formulas.rules]
        for action in self._actions:
            nodes += [action.requires, action.cost, action.chance, action.months]
            nodes += [*action.sets.values(), *action.otherwise.values()]
        cells = (part for node in nodes for part in walk(node) if isinstance(part, Cell))
        read = [cell.column for cell in cells if cell.old]
        is_read = np.isin(np.arange(self.touched.shape[1]), read)
        return self.touched[:, is_read].any(axis=1)

    @property
    def state_weight(self) -> int:
        """How many ordinary states take the memory of one. Budgets of states are divided by it."""
        cells = self.touched.shape[1] + len(self) // 4  # a count takes a quarter of a cell
        return -(-cells // _ORDINARY_CELLS)

    def _tabulated(
        self, schema: Schema, *, feature_values: list[Expression], cuts: Bools
    ) -> Tables:
        nodes: list[Node] = []

        def numbered(new: list[Expression] | list[Node]) -> Ints:
            nodes.extend(new)
            return np.arange(len(nodes) - len(new), len(nodes))

        actions = self._actions
        outcomes = [outcome for action in actions for outcome in (action.sets, action.otherwise)]
        is_float32 = np.array([column.single for column in schema.columns])
        space = self._formulas.space
        rounded = np.zeros(len(self), bool)
        rounded[: len(space)] = is_float32[space.column] & space.numeric
        formulas = {
            field: numbered([getattr(action, field) for action in actions])
            for field in ("requires", "cost", "chance", "months")
        }
        formulas["setting_formula"] = numbered([f for own in outcomes for f in own.values()])
        formulas["feature_value"] = numbered(feature_values)
        return Tables(
            program=joined([node.program for node in nodes]),
            first_setting=np.cumsum([0, *map(len, outcomes)]),
            setting_column=np.array([j for own in outcomes for j in own], np.int64),
            times=self.times,
            is_one_stretch=np.array([action.is_one_stretch for action in actions]),
            grids=_grids(actions, is_float32=rounded),
            is_float32=is_float32,
            followers=self._formulas.links,
            cuts=cuts,
            max_changes=self._spec.max_changes or len(space),
            horizon=self.horizon,
            **formulas,
        )

    def limits(
        self,
        origin: Floats,
        *,
        amounts: Floats | None = None,
        cells: Floats | None = None,
        followers: Floats | None = None,
        weights: Floats | None = None,
    ) -> Limits:
        """Put together what applicants may do, from the problem's limits and those of a call.

        Args:
            origin: The applicants' own rows.
            amounts, cells, followers: The call's lowest and highest amount for each action, value
                for each column, and value for each follower: (applicants, those, 2).
            weights: By applicant, what each action's cost is multiplied by.
        """
        count = len(origin)
        indices = np.zeros((count, len(self), 2), np.int64)
        indices[:, :, 1] = self.sizes - 1
        if amounts is not None:
            action = np.tile(np.arange(len(self)), count)
            low, high = amounts.reshape(-1, 2).T
            first = self.first_index(action, low)
            last = self.first_index(action, np.nextafter(high, np.inf)) - 1
            indices = np.column_stack([first, last]).reshape(indices.shape)
        ends = np.repeat(self._valid_ends[None], count, axis=0)
        if cells is not None:
            ends[:, :, 0] = np.maximum(ends[:, :, 0], cells[:, :, 0])
            ends[:, :, 1] = np.minimum(ends[:, :, 1], cells[:, :, 1])
        is_limited = (ends[:, :, 0] > -np.inf) | (ends[:, :, 1] < np.inf)
        return Limits(
            origin=np.array(origin, order="C"),
            indices=indices,
            weights=np.ones((count, len(self)))
            if weights is None
            else np.array(weights, order="C"),
            cells=ends,
            followers=self._formulas.link_limits(origin, followers),
            watched=np.ascontiguousarray(is_limited @ self.touched.T | self._moves_followers),
        )

    @cached_property
    def _valid_ends(self) -> Floats:
        """What the user calls valid binds an action. What is inferred from the data does not."""
        ends = np.tile([-np.inf, np.inf], (len(self._spec.columns), 1))
        for j, domain in enumerate(self._spec.domains):
            for side, name in enumerate(("low", "high")):
                if name in domain.stated and getattr(domain, name) is not None:
                    ends[j, side] = getattr(domain, name)
        return ends

    def start(self, cells: Floats) -> States:
        """Return the states of applicants who have done nothing yet, with no `gap`."""
        return States(
            row=np.arange(len(cells)),
            cells=np.array(cells, order="C"),
            taken=np.zeros((len(cells), len(self)), np.int16),
            gap=np.full(len(cells), np.nan),
        )

    def amounts(self, action: Ints, index: Ints) -> Floats:
        """Return the amounts that indices stand for; NaN for STOP, and if an action has none."""
        amounts = np.empty(len(action))
        kernels.fill_amounts(self._tables.grids, np.maximum(action, 0), _plain(index), amounts)
        return np.where(self.has_amount[action] & (action != STOP), amounts, np.nan)

    def first_index(self, action: Ints, amounts: Floats) -> Ints:
        """Return the first index whose amount is not below the one given, or else the size."""
        index = np.empty(len(action), np.int64)
        kernels.fill_indices(self._tables.grids, _plain(action), np.array(amounts, float), index)
        return index

    def ranges(self, limits: Limits, states: States) -> Ints:
        """Find the lowest and highest index allowed: (states, actions, 2), or else 1 and 0."""
        ranges = np.empty((len(states), len(self), 2), np.int64)
        given = states.row, states.cells, states.taken
        kernels.fill_ranges(self._tables, limits, *given, self._scratch(), ranges)
        return ranges

    def allows(self, limits: Limits, states: States, choices: Choices) -> Bools:
        """Mark the choices that may be taken. None of them may be STOP."""
        allowed = np.empty(len(choices), bool)
        kernels.fill_allowed(*self._arguments(limits, states, choices), allowed)
        return allowed

    def branches(self, limits: Limits, states: States, choices: Choices) -> Branches:
        """Work out both outcomes of choices that are allowed."""
        most = 2 * len(choices)
        figures = np.empty((3, len(choices)))
        outcome = np.empty((len(choices), 2), np.int64)
        new = States(
            row=np.empty(most, np.int64),
            cells=np.empty((most, states.cells.shape[1])),
            taken=np.empty((most, len(self)), np.int16),
            gap=np.full(most, np.nan),
        )
        arguments = self._arguments(limits, states, choices)
        count = kernels.fill_branches(*arguments, figures, outcome, new.row, new.cells, new.taken)
        cost, chance, months = figures
        return Branches(
            cost=cost, chance=chance, months=months, outcome=outcome, states=new[:count]
        )

    def _arguments(self, limits: Limits, states: States, choices: Choices) -> tuple[object, ...]:
        chosen = map(_plain, (choices.state, choices.action, choices.index))
        given = states.row, states.cells, states.taken
        return (self._tables, limits, *given, *chosen, self._scratch())

    def _scratch(self) -> Scratch:
        width = len(self._spec.columns)
        programs = self._tables.program, self._tables.followers.program
        return Scratch(
            own=np.empty(width + 1),
            stack=np.empty(max(len(program.operations) for program in programs)),
            after=np.empty(width),
            values_before=np.empty(self.n_features),
            values_after=np.empty(self.n_features),
        )

    def trials(self, cells: Floats, *, actions: Ints) -> tuple[States, Choices, Branches]:
        """Take actions once on each row, with their middle amounts, whether allowed or not.

        That shows the size of what an action does, also of one that only becomes possible later.
        """
        states = self.start(cells)
        state = states.row.repeat(len(actions))
        action = np.tile(actions, len(cells))
        choices = Choices(state=state, action=action, index=self.sizes[action] // 2)
        return states, choices, self.branches(self.limits(cells), states, choices)

    @cached_property
    def typical_trials(self) -> tuple[States, Choices, Branches]:
        """The `trials` on synthetic rows, which a saved agent has too."""
        return self.trials(typical_cases(self._spec), actions=np.flatnonzero(self.sizes))

    @cached_property
    def small_cost(self) -> float:
        """The least cost above 0 in the `typical_trials`, or 1 if that is less."""
        cost = self.typical_trials[2].cost
        return float(cost.min(where=cost > 0, initial=1.0))

    def default_failure_cost(self, action: Ints, cost: Floats) -> float:
        """Return a round figure far above any plan, given the `cost` of some typical actions."""
        dearest = np.zeros(len(self))
        np.fmax.at(dearest, action, np.where(np.isfinite(cost), cost, 0.0))
        # An action that seldom works must still be worth a try.
        _, choices, branches = self.typical_trials
        odds = np.ones(len(self))
        np.fmin.at(odds, choices.action, np.where(branches.chance > 0, branches.chance, 1.0))
        dearest /= np.maximum(odds, _LEAST_ODDS)
        plan = np.sort(np.repeat(dearest, self.times))[-self.horizon :].sum()
        return float(f"{_FAR_ABOVE * (plan or 1.0):.1g}")

    def check_figures(self, cells: Floats) -> None:
        """Refuse a cost, chance or duration that is out of range on rows where it is allowed."""
        states = self.start(cells)
        ranges = self.ranges(self.limits(cells), states)
        for number, stated in enumerate(self._spec.actions, self.n_features):
            state = np.flatnonzero(ranges[:, number, 0] <= ranges[:, number, 1]).repeat(2)
            index = ranges[state[::2], number].ravel()
            own = np.column_stack([cells[state], self.amounts(np.full(len(state), number), index)])
            for field, most in (("cost", math.inf), ("chance", 1.0), ("months", math.inf)):
                values = getattr(self._actions[number], field)(own)
                if np.any((values < -1e-9) | (values > most + 1e-9)):
                    allowed = "0 or more" if most == math.inf else "from 0 to 1"
                    raise ProblemError(
                        f"{stated.where}: {field} must be {allowed}, and is not on some rows of "
                        "the data. Limit it with min and max, or rule those rows out in requires."
                    )


def _plain(numbers: Ints) -> Ints:
    """Any other layout of an array would be compiled anew."""
    return np.require(numbers, np.int64, ["C", "W"])


def _grids(actions: list[CompiledAction], *, is_float32: Bools) -> Grids:
    grids = [action.grid or Grid() for action in actions]
    is_listed = np.array([bool(grid.listed) for grid in grids])
    first_listed = np.cumsum([0, *(len(grid.listed) for grid in grids)])[:-1]
    listed = np.array([value for grid in grids for value in grid.listed], float)
    return Grids(
        size=np.array([grid.count for grid in grids], np.int64),
        first=np.where(is_listed, first_listed, [grid.first for grid in grids]),
        numerator=np.array([float(grid.step.numerator) for grid in grids]),
        denominator=np.array([float(grid.step.denominator) for grid in grids]),
        is_listed=is_listed,
        is_float32=is_float32,
        listed=listed,
    )
