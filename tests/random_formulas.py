"""Random formulas as text, and what NumPy makes of that text."""

import re
from functools import reduce

import numpy as np

LINEAR = ["({} + {})", "({} - {})", "(2 * {})", "({} / 4)", "-{}"]
KINKED = [*LINEAR, "min({}, {})", "max({}, {}, {})", "abs({})", "where({test}, {}, {})"]
CURVED = [
    *KINKED,
    "({} * {})",
    "({} / {})",
    "({}) ** 2",
    "({}) ** -1",
    "({}) ** 1.5",
    "2 ** min({}, 9)",
    "floor({} / 2)",
    "round({} / 2)",
    "round({} / 8, 1)",
    "round(7 * {}, -1)",
    "log({})",
    "log1p({})",
    "exp(min({}, 9))",
    "sqrt({})",
    "pmt(0.01 * {leaf}, {leaf} + 3, {})",
]


def random_formula(rng, forms, leaves, depth):
    if depth == 0 or rng.random() < 0.1:
        return str(rng.choice(leaves))

    def filled(hole):
        if hole[0] == "{test}":
            return random_comparison(rng, forms, leaves, depth - 1)
        return random_formula(rng, forms, leaves, 0 if hole[0] == "{leaf}" else depth - 1)

    return re.sub(r"\{\w*\}", filled, rng.choice(forms))


def random_comparison(rng, forms, leaves, depth, signs=("<", "<=", ">", ">=", "==", "!=")):
    left, right = (random_formula(rng, forms, leaves, depth) for _ in "lr")
    return f"Side({left}) {rng.choice(signs)} Side({right})"


def as_written(formula):
    """Leave out the marks that only the oracle needs."""
    return formula.replace("Side(", "(")


class Side:
    """Compares as the docs say: allowing for rounding, and to NaN if a side is not finite."""

    def __init__(self, value):
        self.value = np.asarray(value, float)

    def truth(self, other, below, equal, above):
        tied = np.isclose(self.value, other.value, rtol=2e-13, atol=0)
        holds = np.where(tied, equal, np.where(self.value < other.value, below, above))
        return np.where(np.isfinite(self.value - other.value), holds, np.nan)

    def __lt__(self, other):
        return self.truth(other, 1, 0, 0)

    def __le__(self, other):
        return self.truth(other, 1, 1, 0)

    def __eq__(self, other):
        return self.truth(other, 0, 1, 0)

    def __ne__(self, other):
        return self.truth(other, 1, 0, 1)


def pmt(rate, periods, principal):
    level = principal * rate / (1 - (1 + rate) ** -periods)
    return np.where(rate == 0, principal / periods, level)


FUNCTIONS = {name: getattr(np, name) for name in ("abs", "floor", "exp", "log", "log1p", "sqrt")}
FUNCTIONS |= {
    "Side": Side,
    "pmt": pmt,
    "round": lambda value, decimals=0: np.round(value, int(decimals)),
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "where": lambda test, a, b: np.where(np.isnan(test), np.nan, np.where(test == 1, a, b)),
    "number": np.float64,
}


def by_numpy(formula, rows, before):
    """Evaluate a formula on a table. A comparison gives 1 where it holds."""
    cells = {name: np.asarray(rows[name], float) for name in rows}
    cells |= {f"old_{name}": np.asarray(before[name], float) for name in rows}
    text = re.sub(r"old\((\w+)\)", r"old_\1", formula)
    text = re.sub(r"(?<![\w.])\d+(\.\d+)?", r"number(\g<0>)", text)  # so that 1 / 0 is no error
    with np.errstate(all="ignore"):
        return np.broadcast_to(eval(text, dict(FUNCTIONS), cells), len(rows))
