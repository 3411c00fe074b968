"""The final row's columns as linear expressions, through effects and formulas; and the rules."""

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ...arrays import Floats
from ...problem.cases import split_moving_where
from ...problem.expressions import (
    KINKS,
    Call,
    Cell,
    Comparison,
    Condition,
    Expression,
    Junction,
    Where,
    columns_of,
)
from ...problem.profile import blank
from ...problem.program import ROUNDING, Op
from ...problem.query import Query
from .features import EncodedFeature
from .program import IntegerProgram, Linear, extent, total, value_of

_APART = 1e-6  # of a column's size: how near a cut the solver may put a value on the wrong side


@dataclass
class Partition:
    """Cases of which one holds, in each of which the model's splits treat a column alike."""

    cells: Floats  # a value of the column in each case
    taken: list[Linear]
    least_cost: Floats
    feature: int | None = None  # whose pieces the cases are
    near: float = 0.0  # how close to a cut a computed value may be mistaken


@dataclass
class _Strict:
    test: Comparison
    active: Linear
    excess: Linear
    clearance: float = 1e-6  # from equality, in the smallest step that `excess` can take


class Row:
    """`value` has the columns that can differ from `origin`."""

    def __init__(
        self, program: IntegerProgram, query: Query, row: int, features: list[EncodedFeature]
    ) -> None:
        self.program = program
        self.query = query
        self.features = features
        self.origin = query.origin[row]
        self._narrowed = query.narrowed_for(np.array([row]))
        self._unmoved = self.origin[None]
        self.value: dict[int, Linear] = {}
        self._partitions: dict[int, Partition] = {}
        self._strict: list[_Strict] = []
        self._set_features()
        self._apply_effects(row)
        self._derive()
        rules = query.problem.formulas.rules
        for k in range(len(rules)):
            self._require(rules.condition_for(k, self.origin), 1.0)

    def _blank(self, j: int) -> bool:
        return bool(blank(self.origin[j], self.query.problem.spec.profiles[j].special))

    def _set_features(self) -> None:
        space = self.query.problem.space
        for i, encoded in enumerate(self.features):
            for place, j in enumerate(space.columns[i] if len(encoded.taken) > 1 else []):
                cells = space.cell(np.full(len(encoded.nearest), i), encoded.nearest)
                if space.features[i].kind == "onehot":
                    cells = 1.0 * (encoded.nearest == place)
                self._partitions[j] = Partition(cells, encoded.taken, encoded.least_cost, i)
                by_case = total(zip(encoded.taken, cells, strict=True))
                self.value[j] = encoded.value if space.numeric[i] else by_case

    def _apply_effects(self, row: int) -> None:
        query = self.query
        space = self.query.problem.space
        stepped = {int(space.column[i]): i for i in np.flatnonzero(~space.numeric).tolist()}
        for target, effects in groupby(
            query.problem.formulas.effects, key=lambda effect: effect[1]
        ):
            moving = [effect for effect in effects if effect[0] in self.value]
            if not moving or self._blank(target):
                continue
            for source, _, rate in moving:
                now = self.value[source]
                before = self.origin[source]
                if source in stepped:
                    now = self.features[stepped[source]].value
                    before = query.start[row, stepped[source]]
                own = self.value.get(target, self.origin[target])
                self.value[target] = total([(own, 1.0), (now, rate), (before, -rate)])
            self._partitions.pop(target, None)
            self._keep_limits(target)
        for i in query.problem.formulas.pushed:
            if len(self.features[i].taken) > 1:
                changed = self.features[i].changed
                final = self.value[space.column[i]]
                self.program.at_most_if(changed, final, query.high[row, i])
                self.program.at_most_if(changed, query.low[row, i], final)

    def _keep_limits(self, j: int) -> None:
        """Hold a column that an effect or a formula moves within its limits."""
        formulas = self.query.problem.formulas
        low, high = (float(end[0]) for end in formulas.limits(j, self.origin[None], self._narrowed))
        if j in formulas.stopping:
            floored = self._larger(self.value[j], low)
            self.value[j] = _negative(self._larger(_negative(floored), -high))
            return
        least, most = extent(self.value[j])
        if least < low:
            self.program.at_most(low, self.value[j])
        if most > high:
            self.program.at_most(self.value[j], high)

    def _larger(self, term: Linear, floor: float) -> Linear:
        """Return max(term, floor)."""
        least, most = extent(term)
        if least >= floor or most <= floor:
            return term if least >= floor else floor
        larger = self.program.variable(floor, most)
        stopped = self.program.flag()
        self.program.at_most(term, larger)
        self.program.at_most_if(stopped, larger, floor)
        self.program.at_most_if(total([(1.0, 1.0), (stopped, -1.0)]), larger, term)
        return larger

    def _derive(self) -> None:
        formulas = self.query.problem.formulas
        for j, formula, _ in formulas.derived:
            inputs = formulas.sources[j]
            if self._blank(j) or not self.value.keys() & inputs:
                continue
            causes = [
                encoded.changed
                for encoded, touched in zip(self.features, formulas.touched, strict=True)
                if touched & self.value.keys() & inputs
            ]
            stale = self.origin[j] - formula(self._unmoved)[0]
            if not np.isfinite(stale):
                self.program.at_most(total((cause, 1.0) for cause in causes), 0.0)
                continue
            # The row's own cell may differ from the formula, and stays until an input changes.
            untouched = self._none_of(causes) if stale else 0.0
            self.value[j] = total([(self._linear(formula), 1.0), (untouched, stale)])
            self._keep_limits(j)

    def _none_of(self, flags: list[Linear]) -> Linear:
        none = self.program.variable()
        for flag in flags:
            self.program.at_most(total([(none, 1.0), (flag, 1.0)]), 1.0)
        self.program.at_most(1.0, total((flag, 1.0) for flag in [none, *flags]))
        return none

    def _linear(self, node: Expression) -> Linear:
        """What is not finite comes back as a plain float, since PuLP takes no such constant."""
        if not columns_of(node) & self.value.keys():
            return float(node(self._unmoved)[0])
        if isinstance(node, Cell):
            if node.table is None:
                return self.value[node.column]
            cases = self._partitions[node.column]
            return total(zip(cases.taken, node.table[cases.cells.astype(int)], strict=True))
        if isinstance(node, Where):  # its test reads nothing that moves
            if node.test.violation(self._unmoved)[0] == 0:
                return self._linear(node.then)
            is_defined = node.test.negated().violation(self._unmoved)[0] == 0
            return self._linear(node.otherwise) if is_defined else np.nan
        assert isinstance(node, Call)
        if node.function in KINKS:
            return self._kinked(node)
        left, right = map(self._linear, node.arguments)
        if node.function in (Op.ADD, Op.SUBTRACT):
            return _sum(left, right if node.function == Op.ADD else _negative(right))
        if node.function == Op.DIVIDE:
            return _scaled(left, 1 / right if right else np.nan)
        return _scaled(left, right) if isinstance(right, float) else _scaled(right, left)

    def _kinked(self, node: Call) -> Linear:
        terms = [self._linear(argument) for argument in node.arguments]
        if node.function == Op.ABS:
            return self._maximum(terms[0], _negative(terms[0]))
        if node.function == Op.MAX:
            return self._maximum(*terms)
        return _negative(self._maximum(*map(_negative, terms)))

    def _maximum(self, first: Linear, second: Linear) -> Linear:
        if not (_is_finite(first) and _is_finite(second)):
            lead = _sum(first, _negative(second))
            if np.isnan(lead):  # one is NaN, or both are the same infinity
                return _sum(first, second)
            return first if lead > 0 else second
        return _sum(second, self._larger(_sum(first, _negative(second)), 0.0))

    def _require(self, rule: Condition, active: Linear) -> None:
        """Make a condition hold wherever `active` is 1."""
        if isinstance(rule, Comparison):
            self._compare(rule, active)
        elif rule.needs_all or len(rule.parts) == 1:
            for part in rule.parts:
                self._require(part, active)
        else:
            flags = [self.program.flag() for _ in rule.parts]
            self.program.at_most(active, total((flag, 1.0) for flag in flags))
            for part, flag in zip(rule.parts, flags, strict=True):
                self._require(part, flag)

    def _compare(self, test: Comparison, active: Linear) -> None:
        if not columns_of(test) & self.value.keys():
            self.program.at_most(active, 1.0 * (test.violation(self._unmoved)[0] == 0))
            return
        cases = split_moving_where(test, self.value.keys())
        if cases is not test:
            self._require(cases, active)
            return
        if test.sign == "!=":
            below = Comparison("<", test.left, test.right)
            above = Comparison("<", test.right, test.left)
            self._require(Junction(False, (below, above)), active)
            return
        left = self._linear(test.left)
        right = self._linear(test.right)
        if not (_is_finite(left) and _is_finite(right)):
            self.program.at_most(active, 0.0)
            return
        excess = total([(left, 1.0), (right, -1.0)])
        size = max(map(abs, (*extent(left), *extent(right))))
        self.program.at_most_if(active, excess, ROUNDING * size)
        if test.sign == "==":
            self.program.at_most_if(active, -ROUNDING * size, excess)
        elif test.sign == "<":  # equality is let through until a solution makes use of it
            self._strict.append(_Strict(test, active, excess))

    def partition(self, j: int) -> Partition:
        """Return the cases of a column that can move.

        A solver cannot tell a value on a cut from one just past it, so at first the cases of a
        computed column overlap. `refine` parts them where that mattered.
        """
        if j not in self._partitions:
            low, high = extent(self.value[j])
            cuts = self.query.problem.cuts(j)
            near = _APART * max(abs(low), abs(high), 1e-3)
            cuts = cuts[(cuts >= low - near) & (cuts <= high + near)]
            taken = self.program.one_of(len(cuts) + 1)
            lows = cuts - near / 4
            highs = cuts + near / 4
            self.program.at_most(total(zip(taken, [low, *lows], strict=True)), self.value[j])
            self.program.at_most(self.value[j], total(zip(taken, [*highs, high], strict=True)))
            cells = np.append(cuts, np.nextafter(cuts[-1], np.inf) if len(cuts) else low)
            self._partitions[j] = Partition(cells, taken, np.zeros(len(taken)), near=near)
        return self._partitions[j]

    def refine(self, final: Floats) -> bool:
        """Cut off a solution whose true row, `final`, is on the wrong side of a rule or a cut."""
        return self._part_rules(final) | self._part_cases(final)

    def _part_rules(self, final: Floats) -> bool:
        """Keep a strict rule from equality by the least room that the solver respects."""
        wrong = False
        for strict in self._strict:
            is_broken = strict.test.violation(final[None], self._unmoved)[0] > 0
            if value_of(strict.active) > 0.5 and is_broken:
                strict.clearance = min(20 * strict.clearance, 0.5)
                wrong = True
                # PuLP keeps the terms that cancel out, with a weight of 0.
                step = min((abs(w) for w in strict.excess.values() if w), default=1.0)
                self.program.at_most_if(strict.active, strict.excess, -strict.clearance * step)
        return wrong

    def _part_cases(self, final: Floats) -> bool:
        wrong = False
        for j, cases in self._partitions.items():
            if cases.feature is not None:
                continue
            true = int(np.searchsorted(cases.cells[:-1], final[j]))
            chosen = int(np.argmax([value_of(indicator) for indicator in cases.taken]))
            if chosen > true:
                above = total((indicator, 1.0) for indicator in cases.taken[true + 1 :])
                self.program.at_most_if(above, cases.cells[true] + cases.near, self.value[j])
            elif chosen < true:
                below = total((indicator, 1.0) for indicator in cases.taken[:true])
                self.program.at_most_if(below, self.value[j], cases.cells[true - 1] - cases.near)
            wrong |= chosen != true
        return wrong


def _is_finite(term: Linear) -> bool:
    return not isinstance(term, float) or math.isfinite(term)


def _sum(first: Linear, second: Linear) -> Linear:
    endless = [term for term in (first, second) if not _is_finite(term)]
    return sum(endless) if endless else total([(first, 1.0), (second, 1.0)])


def _scaled(term: Linear, factor: float) -> Linear:
    if isinstance(term, float):
        return term * factor
    return total([(term, factor)]) if math.isfinite(factor) else np.nan


def _negative(term: Linear) -> Linear:
    return _scaled(term, -1.0)
