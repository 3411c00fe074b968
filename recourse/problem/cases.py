"""Restate a rule that holds a `where` as one comparison for each case."""

from collections.abc import Callable, Iterator, Set
from functools import partial

from .expressions import (
    Comparison,
    Condition,
    Node,
    Where,
    all_of,
    any_of,
    children,
    columns_of,
    comparisons_of,
    is_linear,
    rewritten,
    walk,
    with_comparisons,
)

_MOST_CASES = 200  # comparisons; each `where` in a sum doubles their number


def split_where(test: Comparison, wanted: Callable[[Where], object]) -> Condition:
    """Restate a comparison as one for each branch of its first `wanted` where, if it has any.

    One within another `where` is not taken, since it may be undefined and yet do no harm.
    """
    choice = next(filter(wanted, _outer_wheres(test)), None)
    if choice is None:
        return test
    then = rewritten(test, lambda part: choice.then if part is choice else None)
    otherwise = rewritten(test, lambda part: choice.otherwise if part is choice else None)
    fails = choice.test.negated()
    is_defined = any_of(choice.test, fails)
    return all_of(any_of(fails, then), any_of(choice.test, otherwise), is_defined)


def _outer_wheres(node: Node) -> Iterator[Where]:
    if isinstance(node, Where):
        yield node
    else:
        for child in children(node):
            yield from _outer_wheres(child)


def split_moving_where(test: Comparison, moving: Set[int]) -> Condition:
    """Split at a `where` within which some test reads a column that moves, if there is one."""

    def can_switch(choice: Where) -> bool:
        tests = (part.test for part in walk(choice) if isinstance(part, Where))
        return any(columns_of(inner) & moving for inner in tests)

    return split_where(test, can_switch)


def by_cases(rule: Condition, split: Callable[[Comparison], Condition]) -> Condition:
    """Split a rule's comparisons again and again, until none splits or there are too many."""
    count = len(comparisons_of(rule))
    before = 0
    while before < count <= _MOST_CASES:
        rule = with_comparisons(rule, split)
        before = count
        count = len(comparisons_of(rule))
    return rule


def is_linear_by_cases(rule: Condition, moving: Set[int]) -> bool:
    """Say whether a rule comes down to comparisons of straight pieces, joined by and and or."""
    cases = by_cases(rule, partial(split_moving_where, moving=moving))
    return all(
        is_linear(side, moving, kinks=True)
        for test in comparisons_of(cases)
        for side in (test.left, test.right)
    )
