"""The syntax tree of formulas and rules. Solvers analyse it; numbers come from its program."""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ..arrays import Floats
from .program import Instruction, Op, Program, assemble, run_rows

RISING = (Op.EXP, Op.LOG, Op.LOG1P, Op.SQRT)  # smooth, and each rises with its one argument
KINKS = (Op.MIN, Op.MAX, Op.ABS)  # made of straight pieces
_COMPARISONS = {"<": Op.LESS, "<=": Op.AT_MOST, "==": Op.EQUAL, "!=": Op.UNEQUAL}
_OPPOSITES = {"<": "<=", "<=": "<", "==": "!=", "!=": "=="}  # once the sides are swapped


class _Node:
    @cached_property
    def program(self) -> Program:
        """The tree, flattened."""
        instructions: list[Instruction] = []
        _flatten(cast("Node", self), instructions, as_truth=False)
        return assemble(instructions)

    def _run(self, rows: Floats, origin: Floats | None) -> Floats:
        first = np.zeros((len(rows), 1), np.int64)
        return run_rows(self.program, first, rows, rows if origin is None else origin)[:, 0]


class _Expression(_Node):
    def __call__(self, rows: Floats, origin: Floats | None = None) -> Floats:
        """Return the value on each row. `old` reads `origin`, or else the rows themselves."""
        return self._run(rows, origin)


class _Condition(_Node):
    def violation(self, rows: Floats, origin: Floats | None = None) -> Floats:
        """Return 0 where this holds, and elsewhere at least 0.1: more the further it is off."""
        return self._run(rows, origin)


@dataclass(frozen=True, eq=False)
class Constant(_Expression):
    value: float


@dataclass(frozen=True, eq=False)
class Cell(_Expression):
    """A column's number.

    Attributes:
        column: Its position in the schema.
        table: If given, the result is this table's entry for the cell's level.
        old: Whether to read the applicant's own row, and not the changed one.
        special: Codes that are read as missing.
    """

    column: int
    table: Floats | None = None
    old: bool = False
    special: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Call(_Expression):
    """An arithmetic sign or a function."""

    function: Op
    arguments: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Where(_Expression):
    """One of two branches. It is NaN where neither `test` nor its negation holds."""

    test: Condition
    then: Expression
    otherwise: Expression


@dataclass(frozen=True, eq=False)
class Comparison(_Condition):
    """`left` against `right` by one of <, <=, == and !=. It fails if either is not finite."""

    sign: str
    left: Expression
    right: Expression

    def negated(self) -> Comparison:
        return Comparison(_OPPOSITES[self.sign], self.right, self.left)


@dataclass(frozen=True, eq=False)
class Junction(_Condition):
    """All of `parts`, or any one of them."""

    needs_all: bool
    parts: tuple[Condition, ...]

    def negated(self) -> Junction:
        return Junction(not self.needs_all, tuple(part.negated() for part in self.parts))


Expression = Constant | Cell | Call | Where
Condition = Comparison | Junction
Node = Expression | Condition

ALWAYS = Comparison("==", Constant(0.0), Constant(0.0))
NEVER = ALWAYS.negated()


def call(function: Op, *arguments: Expression) -> Call:
    return Call(function, arguments)


def all_of(*parts: Condition) -> Junction:
    return Junction(True, parts)


def any_of(*parts: Condition) -> Junction:
    return Junction(False, parts)


def children(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Call):
        return node.arguments
    if isinstance(node, Where):
        return node.test, node.then, node.otherwise
    if isinstance(node, Comparison):
        return node.left, node.right
    return node.parts if isinstance(node, Junction) else ()


def walk(node: Node) -> Iterator[Node]:
    """Yield a node and all that lie below it, each before its children."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(children(node)))


def columns_of(node: Node) -> set[int]:
    """Return the columns whose change can change the result, so not those under `old`."""
    return {part.column for part in walk(node) if isinstance(part, Cell) and not part.old}


def columns_read(node: Node) -> set[int]:
    """Return every column that is read, under `old` or not."""
    return {part.column for part in walk(node) if isinstance(part, Cell)}


def comparisons_of(node: Condition) -> list[Comparison]:
    """List the comparisons that a condition joins. Those within a `where` are not among them."""
    if isinstance(node, Comparison):
        return [node]
    return [found for part in node.parts for found in comparisons_of(part)]


def with_comparisons(node: Condition, change: Callable[[Comparison], Condition]) -> Condition:
    """Replace each of `comparisons_of(node)` by what `change` makes of it."""
    if isinstance(node, Comparison):
        return change(node)
    return Junction(node.needs_all, tuple(with_comparisons(part, change) for part in node.parts))


def rewritten[NodeT: (Expression, Condition)](
    node: NodeT, change: Callable[[Node], Expression | None]
) -> NodeT:
    """Return a tree in which `change` has replaced each expression for which it gives another."""

    def rebuilt(part: Node) -> Node:
        if (new := change(part)) is not None:
            return new
        parts: tuple[Any, ...] = tuple(map(rebuilt, children(part)))
        if isinstance(part, Call):
            return Call(part.function, parts)
        if isinstance(part, Where):
            return Where(*parts)
        if isinstance(part, Comparison):
            return Comparison(part.sign, *parts)
        return Junction(part.needs_all, parts) if isinstance(part, Junction) else part

    return cast("NodeT", rebuilt(node))


def substituted[NodeT: (Expression, Condition)](
    node: NodeT, change: Callable[[Cell], Expression]
) -> NodeT:
    """Return a tree with each of its cells replaced by what `change` makes of it."""
    return rewritten(node, lambda part: change(part) if isinstance(part, Cell) else None)


def as_old[NodeT: (Expression, Condition)](node: NodeT) -> NodeT:
    """Read a tree on the applicant's own row."""
    return substituted(node, lambda cell: replace(cell, old=True))


def is_linear(node: Expression, moving: Set[int], *, kinks: bool = False) -> bool:
    """Say whether an expression is linear in `moving` once the other columns are filled in.

    With `kinks`, it may also take the `min`, `max` or `abs` of linear parts.
    """
    return _is_linear(node, moving, kinks=kinks, capped=False)


def _is_linear(node: Expression, moving: Set[int], *, kinks: bool, capped: bool) -> bool:
    """`capped` says that the node lies within a `min` or a `max`.

    There an infinite slope, as from dividing by a cell that holds 0, still gives a finite result.
    No linear programme can state that, so the slope must be sure to be finite.
    """
    if isinstance(node, Constant | Cell) or not columns_of(node) & moving:
        return True
    if isinstance(node, Where):
        parts: tuple[Expression, ...] = (node.then, node.otherwise)
        fits = not columns_of(node.test) & moving
    elif node.function in (Op.MULTIPLY, Op.DIVIDE):
        scaled, factor = node.arguments
        if node.function == Op.MULTIPLY and columns_of(factor) & moving:
            factor, scaled = node.arguments
        parts = (scaled,)
        fits = not columns_of(factor) & moving
        fits = fits and (not capped or _keeps_finite(node.function, factor))
    else:
        parts = node.arguments
        fits = node.function in (Op.ADD, Op.SUBTRACT) or (kinks and node.function in KINKS)
        capped = capped or node.function in (Op.MIN, Op.MAX)
    return fits and all(_is_linear(part, moving, kinks=kinks, capped=capped) for part in parts)


def _keeps_finite(function: Op, factor: Expression) -> bool:
    if columns_read(factor):
        return function == Op.MULTIPLY and isinstance(factor, Cell)
    value = factor(np.empty((1, 0)))[0]
    return bool(np.isfinite(value) if function == Op.MULTIPLY else value != 0)


def _flatten(node: Node, instructions: list[Instruction], *, as_truth: bool) -> None:
    """Append a tree's instructions. A rule gives a violation, and the test of a `where` a truth."""
    if isinstance(node, Constant):
        instructions.append((Op.NUMBER, node.value))
    elif isinstance(node, Cell):
        instructions += _reading(node)
    elif isinstance(node, Junction):
        if as_truth:
            join = Op.MIN if node.needs_all else Op.MAX
        else:
            join = Op.ADD if node.needs_all else Op.MIN
        _flatten(node.parts[0], instructions, as_truth=as_truth)
        for part in node.parts[1:]:
            _flatten(part, instructions, as_truth=as_truth)
            instructions.append((join, 0))
    else:
        for child in children(node):
            _flatten(child, instructions, as_truth=True)
        if isinstance(node, Comparison):
            instructions.append((_COMPARISONS[node.sign], as_truth))
        else:
            instructions.append((node.function if isinstance(node, Call) else Op.WHERE, 0))


def _reading(cell: Cell) -> list[Instruction]:
    instructions: list[Instruction] = [(Op.OLD_CELL if cell.old else Op.CELL, cell.column)]
    instructions += [(Op.BLANK_IF, code) for code in cell.special]
    if cell.table is not None:
        instructions.append((Op.LOOK_UP, len(cell.table)))
        instructions += [(Op.NUMBER, entry) for entry in cell.table]
    return instructions
