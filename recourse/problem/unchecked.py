"""Rules that read a missing or special cell: no plan may move towards breaking one.

Such a rule is restated as a condition on the row after a plan and, through `old`, the row before.
"""

from collections.abc import Callable, Sequence, Set

import numpy as np

from .cases import by_cases, split_where
from .expressions import (
    ALWAYS,
    NEVER,
    RISING,
    Call,
    Cell,
    Comparison,
    Condition,
    Constant,
    Expression,
    Junction,
    Node,
    Where,
    all_of,
    any_of,
    as_old,
    call,
    columns_of,
    columns_read,
    comparisons_of,
    substituted,
    walk,
    with_comparisons,
)
from .program import Op

_SMOOTH = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.ANNUITY)
_NEVER_FALLING = (Op.ADD, Op.MIN, Op.MAX, Op.FLOOR, Op.ROUND, *RISING)  # as an argument rises


class Guess(Constant):
    """A number that stands in for an unknown cell."""


def no_worse(
    rule: Condition,
    *,
    unknown: Set[int],
    guesses: Sequence[Callable[[Cell], Expression]],
    moving: Set[int],
) -> Condition:
    """Restate a rule for applicants in whose rows some of its cells are unknown.

    The result holds if the known cells do not break the rule, and if the plan keeps it wherever it
    held before, whatever the unknown cells are.

    Args:
        rule: A condition with no `not` in it, as the parser makes them.
        unknown: The columns whose cells are unknown.
        guesses: Each returns a known cell as it is, and puts a `Guess` in the place of an unknown
            one. A comparison must get no worse under any of them.
        moving: The columns that a plan can change.
    """

    def is_known(test: Comparison) -> bool:
        return not columns_read(test) & unknown

    def kept(node: Condition) -> Condition:
        if isinstance(node, Junction):
            each = all_of(*map(kept, node.parts))
            return each if node.needs_all else any_of(is_certain(node, unknown), each)
        if is_known(node):
            return any_of(node, as_old(node).negated())
        excess = call(Op.SUBTRACT, node.left, node.right)
        way = -1 if node.sign in ("<", "<=") else 0
        return all_of(*(_moves_only(substituted(excess, guess), way, moving) for guess in guesses))

    rule = _known_parts_apart(rule, unknown)
    possible = with_comparisons(rule, lambda test: test if is_known(test) else ALWAYS)
    return all_of(possible, kept(rule))


def is_certain(rule: Condition, unknown: Set[int]) -> Condition:
    """Return the condition under which the known cells alone show that a rule holds."""
    rule = _known_parts_apart(rule, unknown)
    return with_comparisons(rule, lambda test: NEVER if columns_read(test) & unknown else test)


def _known_parts_apart(rule: Condition, unknown: Set[int]) -> Condition:
    """Make comparisons of their own of what can be checked, such as 9 in `a <= min(b, 9)`."""

    def can_choose(choice: Where) -> bool:
        return bool(columns_read(choice) & unknown) and not columns_read(choice.test) & unknown

    def split(test: Comparison) -> Condition:
        if not columns_read(test) & unknown:
            return test
        if test.sign in ("<", "<="):
            if isinstance(test.left, Call) and test.left.function in (Op.MIN, Op.MAX):
                parts = [Comparison(test.sign, side, test.right) for side in test.left.arguments]
                return Junction(test.left.function == Op.MAX, tuple(parts))
            if isinstance(test.right, Call) and test.right.function in (Op.MIN, Op.MAX):
                parts = [Comparison(test.sign, test.left, side) for side in test.right.arguments]
                return Junction(test.right.function == Op.MIN, tuple(parts))
        return split_where(test, can_choose)

    return by_cases(rule, split)


def _moves_only(node: Expression, way: int, moving: Set[int]) -> Condition:
    """Ask that an expression only falls (`way` is -1), only rises (1), or stays as it was (0)."""
    if not _bends(node, moving):
        before = as_old(node)
        if way > 0:
            return Comparison("<=", before, node)
        return Comparison("<=" if way else "==", node, before)
    # A guess may lie on a flat stretch, and say nothing of other values. So ask it of each part.
    if isinstance(node, Where):
        sides = [side for test in comparisons_of(node.test) for side in (test.left, test.right)]
        parts = [(node.then, way), (node.otherwise, way), *((side, 0) for side in sides)]
    else:
        assert isinstance(node, Call)
        parts = [(argument, 0) for argument in node.arguments]
        if node.function in _NEVER_FALLING:
            parts = [(argument, way) for argument in node.arguments]
        elif node.function == Op.SUBTRACT:
            parts = [(node.arguments[0], way), (node.arguments[1], -way)]
        elif way and (scaled := _scaled_moves_only(node, way, moving)):
            return scaled
    return all_of(*(_moves_only(part, own, moving) for part, own in parts if _moves(part, moving)))


def _scaled_moves_only(node: Call, way: int, moving: Set[int]) -> Condition | None:
    """Do as `_moves_only` if the node multiplies or divides by a factor that no plan changes."""
    if node.function not in (Op.MULTIPLY, Op.DIVIDE):
        return None
    scaled, factor = node.arguments
    if node.function == Op.MULTIPLY and _moves(factor, moving):
        factor, scaled = node.arguments
    if _moves(factor, moving):
        return None
    is_positive = Comparison("<", Constant(0.0), factor)
    if not columns_read(factor):
        value = np.nan_to_num(factor(np.empty((1, 0)))[0])
        return _moves_only(scaled, way * int(np.sign(value)), moving)
    same_way = all_of(is_positive, _moves_only(scaled, way, moving))
    return any_of(same_way, _moves_only(scaled, 0, moving))


def _bends(node: Expression, moving: Set[int]) -> bool:
    """Say whether a low and a high guess are too few to show which way a plan moves the result."""
    if not _moves(node, moving):
        return False
    if isinstance(node, Call) and node.function in (Op.ADD, Op.SUBTRACT):
        return _bends(node.arguments[0], moving) or _bends(node.arguments[1], moving)
    return any(_is_bend(part, moving) for part in walk(node))


def _is_bend(node: Node, moving: Set[int]) -> bool:
    if not isinstance(node, Call | Where):
        return False
    if isinstance(node, Call) and node.function in _SMOOTH:
        return False
    if isinstance(node, Call) and node.function in RISING and not _moves(node, moving):
        return False
    return any(isinstance(part, Guess) for part in walk(node))


def _moves(node: Node, moving: Set[int]) -> bool:
    return bool(columns_of(node) & moving)
