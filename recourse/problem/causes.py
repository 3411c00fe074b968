"""Structural equations: what a column becomes when its parents change.

Each person keeps their own residual, so the new value is `own + f(after) - f(before)`.
"""

from collections.abc import Collection, Iterator, Mapping, Set
from functools import partial, reduce
from typing import Any

import numpy as np

from ..errors import ProblemError
from ..models.columns import Name
from .arguments import Effects, Spellings, find_column, listed, read_mapping
from .domains import Domain
from .expressions import Call, Cell, Constant, Expression, as_old, call, columns_of
from .program import Op

Causes = dict[Name, str | tuple[Name, ...]]  # a formula, or the parents to fit one on


def read_causes(
    given: Any, known: Spellings, columns_of: Mapping[Name, tuple[Name, ...]]
) -> Causes:
    """Check the form of `causes`. `columns_of` gives each feature's columns."""
    causes: Causes = {}
    for name, stated in read_mapping("causes", given, known, to="a formula or its parents").items():
        where = f"causes[{name!r}]"
        if isinstance(stated, str):
            causes[name] = stated
            continue
        if not isinstance(stated, list | tuple | set | frozenset) or not stated:
            raise ProblemError(f"{where} must be a formula or a list of parents, not {stated!r}.")
        parents: list[Name] = []
        for parent in listed(where, stated):
            is_feature = isinstance(parent, str) and parent in columns_of
            parents += columns_of[parent] if is_feature else [find_column(where, parent, known)]
        causes[name] = tuple(dict.fromkeys(parents))
    return causes


def check_one_role(causes: Causes, *, derived: Collection[Name], effects: Effects) -> None:
    """Refuse a column that something else already works out."""
    for name in causes:
        if name in derived:
            raise ProblemError(f"{name!r} is in both causes and derived. Keep one.")
        if any(name == target for _, target, _ in effects):
            raise ProblemError(
                f"{name!r} has causes, and an effect moves it too. Write the effect into its "
                "equation."
            )


def check_amounts(name: Name, domain: Domain, *, is_coded: bool) -> None:
    """Refuse a column of codes, or one whose values have gaps in which an equation could land."""
    if is_coded or np.any(np.diff(sorted(domain.levels or ())) != 1):
        raise ProblemError(f"causes: {name!r} must hold amounts, and not a list of levels.")


def counterfactual(
    column: int, equation: Expression, *, moving: Set[int], domain: Domain, whole: bool
) -> Expression:
    """Return the formula of a caused column's new value, in which `old` reads the person's own row.

    Args:
        column: Its position in the schema.
        equation: The structural equation, which is NaN where it needs a missing or special cell.
        moving: The columns that can change. At least one is a parent.
        domain: The column's valid values, at whose ends it stops.
        whole: Whether it moves by whole numbers.
    """
    shifts = [_shift(term, sign) for term, sign in _terms(equation) if columns_of(term) & moving]
    shift: Expression = reduce(partial(call, Op.ADD), shifts)
    own = Cell(column, old=True)
    value = call(Op.ADD, own, call(Op.ROUND, shift) if whole else shift)
    floor = min(domain.levels) if domain.levels else domain.floor
    ceiling = max(domain.levels) if domain.levels else domain.ceiling
    # One who is past a limit already may stay there.
    if floor is not None:
        value = call(Op.MAX, value, call(Op.MIN, own, Constant(float(floor))))
    if ceiling is not None:
        value = call(Op.MIN, value, call(Op.MAX, own, Constant(float(ceiling))))
    return value


def _terms(node: Expression, sign: int = 1) -> Iterator[tuple[Expression, int]]:
    """Yield the terms of a sum, each with its sign."""
    if isinstance(node, Call) and node.function in (Op.ADD, Op.SUBTRACT):
        left, right = node.arguments
        yield from _terms(left, sign)
        yield from _terms(right, sign if node.function == Op.ADD else -sign)
    else:
        yield node, sign


def _shift(term: Expression, sign: int) -> Expression:
    """Return how far a term has moved. One that the person's own row gives no value stays."""
    shift = call(Op.SHIFT, term, as_old(term))
    return shift if sign > 0 else call(Op.MULTIPLY, Constant(-1.0), shift)
