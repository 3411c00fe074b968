"""Which of a problem's formulas a linear programme cannot state."""

from __future__ import annotations

from ..problem.cases import is_linear_by_cases
from ..problem.expressions import Expression, Where, columns_of, is_linear, walk
from ..problem.problem import Problem


def curved_formula(problem: Problem) -> str | None:
    """Name the first derived column or rule that the MIP cannot take, if there is one."""
    formulas = problem.formulas
    moving = set(formulas.moving)
    # A derived cell is recomputed only if an input moves. The programme takes that to be so when a
    # feature behind it changes, which is false of an input that has a flat stretch or a fold.
    inputs = {source for j, _, _ in formulas.derived for source in formulas.sources[j]}
    for j, formula, _ in formulas.derived:
        fits = is_linear(formula, moving, kinks=j not in inputs)
        if not fits or (j in inputs and _has_branches(formula, moving)):
            return f"derived[{problem.schema.columns[j].name!r}]"
    for text, rule, _ in formulas.rules:
        if not is_linear_by_cases(rule, moving):
            return f"the rule {text!r}"
    return None


def _has_branches(formula: Expression, moving: set[int]) -> bool:
    return any(isinstance(part, Where) and columns_of(part) & moving for part in walk(formula))
