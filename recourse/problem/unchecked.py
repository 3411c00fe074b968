"""Rules that read a missing or special cell: no plan may move towards breaking one.

Such a rule is restated as a condition on the row after a plan and the row before it. The two stand
side by side in one matrix, so that column `width + j` is the applicant's own value of column `j`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from .expressions import (
    ALWAYS,
    NEVER,
    Arithmetic,
    Cell,
    Comparison,
    Condition,
    Expression,
    Junction,
    columns_of,
    substituted,
)


def no_worse(rule: Condition, guesses: Sequence[Mapping[int, Expression]], width: int) -> Condition:
    """Restate a rule for applicants in whose rows some of its cells are unknown.

    The result holds if the known cells do not break the rule, and if the plan keeps it wherever it
    held before, whatever the unknown cells are.

    Args:
        rule: A condition with no `not` in it, as the parser makes them.
        guesses: What to put in the place of each unknown column. A comparison must get no worse
            under any of them.
        width: The number of columns in a row.
    """
    unknown = set(guesses[0])

    def is_known(test: Comparison) -> bool:
        return not columns_of(test) & unknown

    def kept(node: Condition) -> Condition:
        if isinstance(node, Junction):
            each = Junction(True, tuple(kept(part) for part in node.parts))
            if node.needs_all:
                return each
            certain = _mapped(node, lambda test: test if is_known(test) else NEVER)
            return Junction(False, (certain, each))
        if is_known(node):
            before = replace(
                node, left=as_before(node.left, width), right=as_before(node.right, width)
            )
            return Junction(False, (node, before.negated()))
        return Junction(True, tuple(_no_nearer(node, guess, width) for guess in guesses))

    possible = _mapped(rule, lambda test: test if is_known(test) else ALWAYS)
    return Junction(True, (possible, kept(rule)))


def is_certain(rule: Condition, unknown: set[int]) -> Condition:
    """Return the condition under which the known cells alone show that a rule holds."""
    return _mapped(rule, lambda test: NEVER if columns_of(test) & unknown else test)


def as_before(node: Expression, width: int) -> Expression:
    """Read an expression on the applicant's own row."""
    return substituted(node, lambda cell: replace(cell, column=cell.column % width + width))


def _no_nearer(test: Comparison, guess: Mapping[int, Expression], width: int) -> Comparison:
    def filled(cell: Cell) -> Expression:
        return guess.get(cell.column, cell)

    excess = substituted(Arithmetic("-", test.left, test.right), filled)
    sign = "<=" if test.sign in ("<", "<=") else "=="
    return Comparison(sign, excess, as_before(excess, width))


def _mapped(node: Condition, change: Callable[[Comparison], Condition]) -> Condition:
    if isinstance(node, Comparison):
        return change(node)
    return Junction(node.needs_all, tuple(_mapped(part, change) for part in node.parts))
