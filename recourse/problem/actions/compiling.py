"""Actions as formulas. A feature is an action too: it sets one column, once and for certain."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from ...errors import ProblemError, is_number
from ...models.columns import Name
from ..arguments import spellings
from ..expressions import (
    ALWAYS,
    Call,
    Cell,
    Comparison,
    Condition,
    Constant,
    Expression,
    Junction,
    Where,
    all_of,
    any_of,
    call,
    columns_read,
    substituted,
    walk,
)
from ..parser import Parser, Text, function_in
from ..program import Op
from ..resolve import Feature
from ..schema import Schema
from ..space import FeatureSpace
from ..spec import ProblemSpec
from .reading import AMOUNT, ActionSpec, Settings

_NO_VALUE = Constant(math.nan)


@dataclass(frozen=True)
class Grid:
    """An action's amounts: `count` multiples of `step` from the `first`, or those `listed`."""

    count: int = 1
    first: int = 0
    step: Fraction = Fraction(1)
    listed: tuple[float, ...] = ()

    @classmethod
    def between(cls, low: float, high: float, step: float, *, slack: float = 1e-12) -> Grid:
        """`slack` is the relative error with which the ends are known."""
        exact = Fraction(step).limit_denominator(int(1e6 / min(step, 1)))  # so 3 * 0.1 is 0.3
        first = math.ceil(low / exact - min(abs(low / exact) * slack, 0.25))
        last = math.floor(high / exact + min(abs(high / exact) * slack, 0.25))
        return cls(count=max(last - first + 1, 0), first=first, step=exact)


@dataclass(frozen=True)
class CompiledAction:
    """The formulas of one action. They read the amount as one more cell of the applicant's row."""

    name: Name
    sets: dict[int, Expression]
    requires: Condition
    cost: Expression
    least_cost: float  # under which it never costs
    otherwise: dict[int, Expression] = field(default_factory=dict)
    chance: Expression = field(default_factory=lambda: Constant(1.0))
    months: Expression = field(default_factory=lambda: Constant(0.0))
    times: int | None = 1
    grid: Grid | None = None

    @property
    def is_one_stretch(self) -> bool:
        """Whether `requires` should leave one stretch of amounts, and no islands."""
        for node in walk(self.requires):
            is_either = isinstance(node, Junction) and not node.needs_all
            # A figure is compared with itself to see that it is finite, which leaves no islands.
            is_equation = (
                isinstance(node, Comparison) and node.sign == "==" and node.left is not node.right
            )
            jumps = isinstance(node, Where) or (
                isinstance(node, Call) and node.function in (Op.FLOOR, Op.ROUND)
            )
            if (
                is_either
                or is_equation
                or jumps
                or (isinstance(node, Cell) and node.table is not None)
            ):
                return False
        return True


def amount_cell(schema: Schema, table: list[float] | None = None) -> Cell:
    """Read the amount or, given a `table`, its entry for the amount."""
    return Cell(len(schema.columns), None if table is None else np.array(table, float), old=True)


class ActionParser(Parser):
    """Also reads `x`, and formulas whose value is a level."""

    def __init__(
        self, text: Text, schema: Schema, space: FeatureSpace, *, has_amount: bool
    ) -> None:
        names = spellings([*schema.position, *space.names, *[AMOUNT] * has_amount])
        super().__init__(text, schema, space.features, names)
        self._has_amount = has_amount

    def _number(self, node: ast.expr) -> Expression:
        if self._has_amount and self._column_in(node) == AMOUNT:
            return amount_cell(self.schema)
        return super()._number(node)

    def finite(self) -> Expression:
        """Read a formula, and refuse one that has no value on any row, such as 1 / 0."""
        formula = self.formula()
        if not columns_read(formula) and not math.isfinite(_constant(formula)):
            raise self.text.error("is not a finite number")
        return formula

    def level_formula(self, name: Name) -> Expression:
        return self._level(name, self.text.tree(self.text.tokens))

    def _level(self, name: Name, node: ast.expr) -> Expression:
        if function_in(node) == "where":
            test, *branches = self._arguments(node)
            return Where(self._condition(test), *(self._level(name, part) for part in branches))
        if function_in(node) is None and self._column_in(node) == name:
            return Cell(self._position(name))
        level = self._atom(node)
        if not (isinstance(level, str) or is_number(level)):
            raise self.text.error(f'must give a "level" of {name!r}, or where(test, "a", "b")')
        levels = self.schema.columns[self._position(name)].levels
        return Constant(float(self._place(name, level, levels)))


class ActionCompiler:
    """Turns a problem's actions and features into `CompiledAction`s."""

    def __init__(self, spec: ProblemSpec, schema: Schema, space: FeatureSpace) -> None:
        self._spec = spec
        self._schema = schema
        self._space = space

    def action(self, action: ActionSpec) -> CompiledAction:
        def parser(field: str, source: str) -> ActionParser:
            text = Text(f"{action.where}: {field}", source)
            return ActionParser(text, self._schema, self._space, has_amount=bool(action.amount))

        def settings(field: str, pairs: Settings) -> dict[int, Expression]:
            formulas: dict[int, Expression] = {}
            for name, value in pairs:
                j = self._schema.position[name]
                column = self._schema.columns[j]
                if isinstance(value, tuple):
                    formulas[j] = Constant(float(column.codes[value[0]]))
                    continue
                own = parser(f"{field}[{name!r}]", value)
                formula = own.finite() if column.kind == "number" else own.level_formula(name)
                formulas[j] = self._without_codes(formula)
            return formulas

        cost = self._without_codes(parser("cost", action.cost or "1").finite())
        chance = self._without_codes(parser("chance", action.chance).finite())
        months = self._without_codes(parser("months", action.months).finite())
        # A figure that cannot be worked out, as from a missing cell, rules the action out.
        tests: list[Condition] = [
            Comparison("==", figure, figure)
            for figure in (cost, chance, months)
            if not isinstance(figure, Constant)
        ]
        if action.requires is not None:
            tests.append(self._without_codes(parser("requires", action.requires).rule()))
        is_priced = action.cost is None and self._spec.cost == "function"
        grid = None if action.amount is None else Grid.between(*action.amount)
        if grid is not None and not grid.count:
            raise ProblemError(f"{action.where}: amount has no multiple of its step in its bounds.")
        return CompiledAction(
            name=action.name,
            sets=settings("sets", action.sets),
            otherwise=settings("otherwise", action.otherwise),
            requires=all_of(*tests) if tests else ALWAYS,
            cost=cost,
            least_cost=0.0 if is_priced or columns_read(cost) else max(0.0, _constant(cost)),
            chance=chance,
            months=months,
            times=action.times,
            grid=grid,
        )

    def _without_codes[NodeT: (Expression, Condition)](self, node: NodeT) -> NodeT:
        """Read special codes as missing."""
        profiles = self._spec.profiles

        def blanked(cell: Cell) -> Cell:
            if cell.column == len(profiles):  # the amount
                return cell
            return replace(cell, special=profiles[cell.column].special)

        return substituted(node, blanked)

    def feature(self, i: int) -> CompiledAction:
        """The amount of a feature's action is its new value, or the position of its new level."""
        feature = self._space.features[i]
        old = self.value_of(i)
        new = amount_cell(self._schema)
        change = call(Op.ABS, call(Op.SUBTRACT, new, old))
        tests: list[Condition] = [Comparison("!=", new, old)]
        if feature.direction != "any":
            lower, higher = (old, new) if feature.direction == "up" else (new, old)
            tests.append(Comparison("<", lower, higher))
        if feature.max_change:
            tests.append(Comparison("<=", change, Constant(feature.max_change)))
        if feature.max_percent:
            share = Constant(feature.max_percent / 100)
            tests.append(Comparison("<=", change, call(Op.MULTIPLY, share, call(Op.ABS, old))))
        tests += self._permitted(i, old)
        size = self._size(i, old=old, new=new, change=change)
        return CompiledAction(
            name=feature.name,
            sets=self._own_cells(i),
            requires=all_of(*tests),
            cost=call(Op.ADD, size, Constant(self._spec.change_cost)),
            least_cost=self._spec.change_cost,
            grid=self._grid(i),
        )

    def value_of(self, i: int) -> Expression:
        """Read a feature's amount, or the position of its level. It is NaN if there is none."""
        space = self._space
        feature = space.features[i]
        cells = [self._without_codes(Cell(j)) for j in space.columns[i]]
        if feature.kind == "numeric":
            return cells[0]
        if feature.kind == "onehot":  # with no dummy set, it is the last level
            dropped = len(cells)
            terms: list[Expression] = [
                call(Op.MULTIPLY, Constant(k - dropped), c) for k, c in enumerate(cells)
            ]
            return _total([Constant(dropped), *terms])
        column = self._schema.columns[space.column[i]]
        if column.kind == "level":
            positions = space.level(i, np.arange(len(column.levels) + 1.0))
            return self._without_codes(Cell(int(space.column[i]), positions))
        # A column of numbers has no codes to look a level up by. Its place counts from 1 here.
        places = [
            Where(Comparison("==", cells[0], Constant(cell)), Constant(k + 1.0), Constant(0.0))
            for k, cell in enumerate(self._level_cells(i))
        ]
        table_place = _total(places)
        found = Comparison("!=", table_place, Constant(0.0))
        return Where(found, call(Op.SUBTRACT, table_place, Constant(1.0)), _NO_VALUE)

    def _level_cells(self, i: int) -> list[float]:
        levels = np.arange(len(self._space.features[i].levels), dtype=float)
        return list(self._space.cell(np.full(len(levels), i), levels).tolist())

    def _own_cells(self, i: int) -> dict[int, Expression]:
        feature = self._space.features[i]
        columns = self._space.columns[i]
        if feature.kind == "numeric":
            return {columns[0]: amount_cell(self._schema)}
        if feature.kind == "onehot":
            dummies = np.eye(len(columns), len(feature.levels)).tolist()
            return {j: amount_cell(self._schema, dummies[k]) for k, j in enumerate(columns)}
        return {columns[0]: amount_cell(self._schema, self._level_cells(i))}

    def _permitted(self, i: int, old: Expression) -> list[Condition]:
        """Keep an amount off the special codes, and a level to its transitions."""
        feature = self._space.features[i]
        if feature.kind == "numeric":
            codes = self._spec.profiles[self._space.column[i]].special
            return [Comparison("!=", amount_cell(self._schema), Constant(code)) for code in codes]

        def is_among(positions: list[int]) -> Condition:
            table = [float(k in positions) for k in range(len(feature.levels))]
            return Comparison("==", amount_cell(self._schema, table), Constant(1.0))

        tests: list[Condition] = [is_among(list(feature.closed)).negated()]
        if feature.transitions is not None:
            ways = [
                all_of(Comparison("==", old, Constant(float(k))), is_among(list(onward)))
                for k, onward in enumerate(feature.transitions)
            ]
            tests.append(any_of(*ways))
        return tests

    def _size(self, i: int, *, old: Expression, new: Expression, change: Expression) -> Expression:
        """Return the formula of `FeatureSpace.cost`, without the cost of a change as such."""
        space = self._space
        feature = space.features[i]
        rate = Constant(float(space.rate[i]))
        if space.nominal[i]:
            return rate
        if feature.knots:
            shift = call(Op.SUBTRACT, _percentile(new, feature), _percentile(old, feature))
            return call(Op.MULTIPLY, Constant(feature.weight), call(Op.ABS, shift))
        size = call(Op.MULTIPLY, change, rate)
        if space.squared[i]:
            return call(Op.DIVIDE, call(Op.MULTIPLY, size, change), Constant(feature.scale))
        return size

    def _grid(self, i: int) -> Grid:
        space = self._space
        feature = space.features[i]
        if feature.kind != "numeric":
            return Grid(count=len(feature.levels))
        if feature.values:
            listed = tuple(
                value for value in feature.values if feature.low <= value <= feature.high
            )
            return Grid(count=len(listed), listed=listed)
        # The space's ends are on the grid already, though perhaps only as closely as a float32.
        return Grid.between(space.low[i], space.high[i], feature.step, slack=1e-6)


def _constant(formula: Expression) -> float:
    """Work out a formula that reads no column."""
    return float(formula(np.empty((1, 0)))[0])


def _percentile(value: Expression, feature: Feature) -> Expression:
    """Add up the pieces of the distribution's curve that lie under a value."""
    pieces: list[Expression] = [Constant(0.0)]
    for (low, below), (high, above) in pairwise(zip(feature.knots, feature.shares, strict=True)):
        inside = call(Op.MIN, call(Op.MAX, value, Constant(low)), Constant(high))
        slope = Constant((above - below) / (high - low))
        pieces.append(call(Op.MULTIPLY, slope, call(Op.SUBTRACT, inside, Constant(low))))
    return _total(pieces)


def _total(terms: Sequence[Expression]) -> Expression:
    """Add in halves, so that the tree of a long sum is not deep."""
    if len(terms) <= 2:
        return reduce(partial(call, Op.ADD), terms)
    return call(Op.ADD, _total(terms[: len(terms) // 2]), _total(terms[len(terms) // 2 :]))
