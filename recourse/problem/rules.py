"""A problem's rules, and how far rows are from keeping them."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from .dependencies import Dependencies
from .expressions import (
    ALWAYS,
    Cell,
    Condition,
    Constant,
    Expression,
    as_old,
    call,
    columns_read,
    substituted,
)
from .profile import blank
from .program import Op, Program, joined, run_rows
from .space import FeatureSpace
from .spec import ProblemSpec
from .unchecked import Guess, no_worse


class Rule(NamedTuple):
    text: str
    condition: Condition
    read: list[int]  # the columns, with those under `old`


class Rules:
    """A list of `Rule`s. For an applicant who lacks a cell that one reads, that one is restated."""

    def __init__(
        self,
        conditions: Mapping[str, Condition],
        *,
        spec: ProblemSpec,
        space: FeatureSpace,
        dependencies: Dependencies,
    ) -> None:
        self._rules = [
            Rule(text, condition, sorted(columns_read(condition)))
            for text, condition in conditions.items()
        ]
        self._spec = spec
        self._space = space
        self._dependencies = dependencies
        self._special = [profile.special for profile in spec.profiles]
        self._behind = [sorted(dependencies.upstream(rule.read)) for rule in self._rules]
        self._read = sorted({j for rule in self._rules for j in rule.read})
        self._program = joined([rule.condition.program for rule in self._rules])
        self._restated: dict[tuple[int, frozenset[int]], Condition] = {}

    def __len__(self) -> int:
        return len(self._rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules)

    def __getitem__(self, k: int) -> Rule:
        return self._rules[k]

    def violations(self, matrix: Floats, origin: Floats) -> Floats:
        """Return, by row and rule, how far the rows that plans make of `origin` are from it."""
        program, formulas = self.compiled_for(origin)
        return run_rows(program, formulas, matrix, origin)

    def compiled_for(self, origin: Floats) -> tuple[Program, Ints]:
        """Return a program and, by applicant and rule, the number of the formula to run in it.

        Example:
            A kernel finds how far `row` is from rule `k`, for applicant `i`, by
            `run(program, formulas[i, k], row, origin[i], stack)`.
        """
        formulas = np.arange(len(self), dtype=np.int64)[None].repeat(len(origin), axis=0)
        if not len(self._lacking(origin, self._read)):
            return self._program, formulas
        programs = [self._program]
        for k in range(len(self)):
            for condition, applicants in self.restatements(k, origin):
                formulas[applicants, k] = len(self) + len(programs) - 1
                programs.append(condition.program)
        return joined(programs), formulas

    def restatements(self, k: int, origin: Floats) -> list[tuple[Condition, Ints]]:
        """List each form that rule `k` takes where it cannot be checked, and the rows it is for."""
        lacking = self._lacking(origin, self._rules[k].read)
        if not len(lacking):
            return []
        behind = np.array(self._behind[k])
        blanks = np.column_stack([blank(origin[lacking, j], self._special[j]) for j in behind])
        patterns, pattern_of = np.unique(blanks, axis=0, return_inverse=True)
        return [
            (self._restate(k, frozenset(behind[pattern].tolist())), lacking[pattern_of == p])
            for p, pattern in enumerate(patterns)
        ]

    def condition_for(self, k: int, row: Floats) -> Condition:
        """Return what rule `k` asks of the plans for one applicant."""
        unknown = self.unknown(k, row)
        if unknown.isdisjoint(self._rules[k].read):
            return self._rules[k].condition
        return self._restate(k, unknown)

    def unknown(self, k: int, row: Floats) -> frozenset[int]:
        """Return the columns behind rule `k` in which a row has no amount or level."""
        return frozenset(j for j in self._behind[k] if blank(row[j], self._special[j]))

    def _lacking(self, origin: Floats, columns: list[int]) -> Ints:
        marked = np.zeros(len(origin), bool)
        for j in columns:
            marked |= blank(origin[:, j], self._special[j])
        return np.flatnonzero(marked)

    def _restate(self, k: int, unknown: frozenset[int]) -> Condition:
        if self._spec.skips_unchecked_rules:
            return ALWAYS
        if (k, unknown) not in self._restated:
            self._restated[k, unknown] = no_worse(
                self._rules[k].condition,
                unknown=unknown,
                guesses=[partial(self._guess, unknown=unknown, end=end) for end in (0, -1)],
                moving=set(self._dependencies.moving),
            )
        return self._restated[k, unknown]

    def _guess(self, cell: Cell, *, unknown: frozenset[int], end: int) -> Expression:
        """Stand in for an unknown cell by a low or high typical value, as a plan would move it."""
        j = cell.column
        if j not in unknown:
            return cell
        points = self._spec.profiles[j].points
        typical = [point for point in points if point] or [1.0]  # 0 hides a product
        guess: Expression = Guess(typical[end])
        if cell.old or j not in self._dependencies.moving:
            return guess
        for column, formula, _ in self._dependencies.derived:
            if column == j:
                filled = substituted(formula, partial(self._guess, unknown=unknown, end=end))
                return call(Op.ADD, filled, Guess(0.0))  # a guess, even if all its inputs are known
        for column, formula, _ in self._dependencies.caused:
            if column == j:
                return substituted(formula, partial(self._guess, unknown=unknown, end=end))
        for source, target, rate in self._dependencies.effects:
            if target == j and source not in unknown:
                position = self._position(source)
                moved = call(Op.SUBTRACT, position, as_old(position))
                guess = call(Op.ADD, guess, call(Op.MULTIPLY, Constant(rate), moved))
        return guess

    def _position(self, j: int) -> Cell:
        """Read an effect's source: an amount, or the position of an ordinal level."""
        i = self._dependencies.feature_of.get(j)
        count = len(self._spec.columns[j].levels)
        if i is None or not count:
            return Cell(j)
        return Cell(j, self._space.level(i, np.arange(count + 1.0)))
