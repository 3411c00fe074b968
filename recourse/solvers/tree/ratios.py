"""Columns as functions of one feature, in a form that can be solved for it exactly."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats
from ...problem.expressions import RISING, Call, Cell, Expression, columns_of
from ...problem.formulas import Formulas
from ...problem.program import Op


class TooCurved(Exception):
    """The expression is no ratio of two straight lines."""


@dataclass(frozen=True)
class Ratio:
    """(a * x + b) / (c * x + d), for each applicant. It is a straight line unless `curved`."""

    a: Floats | float
    b: Floats | float
    c: Floats | float = 0.0
    d: Floats | float = 1.0
    curved: bool = False

    def solutions(self, levels: Floats) -> Floats:
        """Return, for each applicant, where the function equals each level, and then its pole."""
        a, b, c, d = (
            np.reshape(v, (-1, 1)) for v in np.broadcast_arrays(self.a, self.b, self.c, self.d)
        )
        return np.hstack([(levels * d - b) / (a - levels * c), -d / c])


@dataclass(frozen=True)
class Rising:
    """A rising function of a ratio, such as its logarithm."""

    inner: Ratio
    function: Op

    def solutions(self, levels: Floats) -> Floats:
        """As for a ratio. The function's own domain may end where the ratio is 0 or -1."""
        inner = self.inner
        return np.hstack(
            [inner.solutions(_INVERSES[self.function](levels)), inner.solutions(_ENDS)]
        )


_INVERSES = {Op.EXP: np.log, Op.LOG: np.exp, Op.LOG1P: np.expm1, Op.SQRT: np.square}
_SIGNS = {Op.ADD: "+", Op.SUBTRACT: "-", Op.MULTIPLY: "*", Op.DIVIDE: "/"}
_ENDS = np.array([0.0, -1.0])

Value = Ratio | Rising | Floats | np.float64  # numbers where the feature has no part


def moved_columns(formulas: Formulas, feature: int, origin: Floats) -> dict[int, Ratio | Rising]:
    """Return each column that an amount moves, as a function of the amount's new value."""
    own = int(formulas.space.column[feature])
    columns: dict[int, Ratio | Rising] = {own: Ratio(np.ones(len(origin)), np.zeros(len(origin)))}
    for source, target, rate in formulas.effects:
        if source in columns:
            shift = combine("*", combine("-", columns[source], origin[:, source]), np.float64(rate))
            columns[target] = combine("+", columns.get(target, origin[:, target]), shift)
    for j, formula, _ in formulas.derived:
        if columns.keys() & formulas.sources[j]:
            derived = as_function(formula, columns, origin)
            assert isinstance(derived, Ratio | Rising)  # since it reads a column that moves
            columns[j] = derived
    read = {source for source, _, _ in formulas.effects}
    read |= {j for *_, inputs in (*formulas.derived, *formulas.rules) for j in inputs}
    if columns.keys() & formulas.stopping & read:  # what reads it bends where it stops
        raise TooCurved
    return columns


def as_function(node: Expression, columns: dict[int, Ratio | Rising], origin: Floats) -> Value:
    if not columns_of(node) & columns.keys():
        return node(origin)
    if isinstance(node, Cell):
        return columns[node.column]
    if not isinstance(node, Call):
        raise TooCurved
    arguments = [as_function(argument, columns, origin) for argument in node.arguments]
    if node.function in _SIGNS:
        return combine(_SIGNS[node.function], *arguments)
    if node.function in RISING and isinstance(arguments[0], Ratio):
        return Rising(arguments[0], node.function)
    raise TooCurved


def combine(sign: str, left: Value, right: Value) -> Ratio:
    if isinstance(left, Rising) or isinstance(right, Rising):
        raise TooCurved
    if sign == "-":
        return combine(
            "+", left, combine("*", right, np.float64(-1)) if isinstance(right, Ratio) else -right
        )
    if isinstance(left, Ratio) and isinstance(right, Ratio):
        if left.curved or right.curved or sign == "*":
            raise TooCurved
        if sign == "+":
            return Ratio(left.a + right.a, left.b + right.b)
        return Ratio(left.a, left.b, right.a, right.b, curved=True)
    if not isinstance(left, Ratio):
        assert isinstance(right, Ratio)
        if sign == "/":
            return Ratio(left * right.c, left * right.d, right.a, right.b, curved=True)
        return combine(sign, right, left)  # a sum or a product, whose sides can be swapped
    assert not isinstance(right, Ratio)
    if sign == "+":
        return replace(left, a=left.a + right * left.c, b=left.b + right * left.d)
    factor = np.reciprocal(right) if sign == "/" else right
    return replace(left, a=left.a * factor, b=left.b * factor)
