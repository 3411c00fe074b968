"""What follows from a change: one-hot columns, effects and derived columns, then the rules."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

import numpy as np

from ..arrays import Array, clip
from ..errors import ProblemError
from .definition import Definition
from .expressions import (
    ALWAYS,
    Arithmetic,
    Cell,
    Condition,
    Constant,
    Expression,
    columns_of,
    comparisons_of,
    is_linear,
    substituted,
)
from .outliers import Outliers
from .profile import blank
from .schema import Schema
from .space import FeatureSpace
from .unchecked import as_before, no_worse

_ROUNDING = 1e-12  # of a column's size; 0.3 - 3 * 0.1 does not pass a floor of 0


class Formulas:
    """Columns are numbered as in the schema."""

    def __init__(
        self,
        schema: Schema,
        space: FeatureSpace,
        definition: Definition,
        derived: Mapping[int, Expression],
        rules: Mapping[str, Condition],
        outliers: Outliers | None,
    ) -> None:
        profiles = definition.profiles
        effects = definition.effects
        self.space, self.outliers = space, outliers
        self._points = [profile.points for profile in profiles]
        self._special = [profile.special for profile in profiles]
        self._names = [column.name for column in schema.columns]
        self._level_counts = [len(column.levels) for column in schema.columns]
        self._scale = [profile.scale for profile in profiles]
        self._single = [column.single for column in schema.columns]
        self._hot = [i for i, feature in enumerate(space.features) if feature.kind == "onehot"]
        self._feature_of = {j: i for i, columns in enumerate(space.columns) for j in columns}
        effect_list = [(schema.position[a], schema.position[b], rate) for a, b, rate in effects]
        sources = {j: columns_of(formula) for j, formula in derived.items()}
        for source, target, _ in effect_list:
            sources.setdefault(target, set()).add(source)
        order = _in_order(sources, schema)
        self.effects = sorted(effect_list, key=lambda effect: order.index(effect[1]))
        self.derived = [(j, derived[j], sorted(sources[j])) for j in order if j in derived]
        self.rules = [(text, rule, sorted(columns_of(rule))) for text, rule in rules.items()]
        self.touched = [_downstream(set(own), sources, order) for own in space.columns]
        self.moving = sorted(set().union(*self.touched))
        _check_linear(rules, set(self.moving))
        self.linked = np.array(
            [t != set(c) for t, c in zip(self.touched, space.columns, strict=True)]
        )
        read = {j for *_, columns in self.rules for j in columns}
        self.ruled = np.array([bool(columns & read) for columns in self.touched])
        moved = {self._feature_of.get(target) for _, target, _ in self.effects}
        self.pushed = [i for i in range(len(space)) if i in moved]  # features that an effect moves
        # The columns that effects and formulas move, and the limits that these may not pass.
        self.followers = [j for j in order if j in sources]
        self.stopping = {schema.position[name] for name in definition.stopping}
        self._limits = {j: _own_limits(definition, j) for j in self.followers}
        self._behind = [sorted(_upstream(set(read), sources, order)) for *_, read in self.rules]
        self._skips_unchecked = definition.skips_unchecked_rules
        self._restated: dict[tuple[int, frozenset[int]], Condition] = {}
        self.one_cell = ~self.linked  # whether a change sets one cell and nothing else
        self.one_cell[self._hot + self.pushed] = False
        self.simple = bool(self.one_cell.all())

    def check_formulas(self, matrix: Array) -> None:
        """Refuse a formula that the data contradicts: the least change would make its cell jump."""
        for j, formula, inputs in self.derived:
            rows = matrix[~self._any_blank(matrix, [j, *inputs])]
            with np.errstate(all="ignore"):
                error = np.abs(formula(rows) - rows[:, j])
            rounding = 1.0 * np.all(rows[:, j] % 1 == 0)
            if np.sum(error > rounding + 0.25 * self._scale[j]) > len(rows) / 2:
                raise ProblemError(
                    f"derived[{self._names[j]!r}]: the formula disagrees with most rows of the "
                    "data. Check its units."
                )

    def unblocked(self) -> Formulas:
        """Return these without the limits that block a plan, to see what an effect adds."""
        formulas = copy.copy(self)
        formulas._limits = {
            j: limits if j in self.stopping else (-np.inf, np.inf)
            for j, limits in self._limits.items()
        }
        return formulas

    def apply(
        self, origin: Array, start: Array, values: Array, narrowed: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the rows that features' `values` make of `origin`, and which are defined.

        `narrowed` holds a call's own limits on the `followers`: (rows, followers, low and high).
        """
        space = self.space
        changed = values != start
        matrix = np.asarray(origin, copy=True)
        own = space.cell(space.every, values)
        matrix[:, space.column] = np.where(changed, own, origin[:, space.column])
        for i in self._hot:
            for place, j in enumerate(space.columns[i]):
                flag = (values[:, i] == place).astype(np.float64)
                matrix[:, j] = np.where(changed[:, i], flag, origin[:, j])
        defined = np.ones_like(changed[:, 0])
        with np.errstate(all="ignore"):
            for target, effects in groupby(self.effects, key=lambda effect: effect[1]):
                new = matrix[:, target]
                due = np.zeros_like(defined)
                for source, _, rate in effects:
                    i = self._feature_of.get(source, -1)
                    moved = matrix[:, source] - origin[:, source]
                    if i >= 0 and not space.numeric[i]:
                        moved = values[:, i] - start[:, i]
                    new = np.where(abs(moved) > 0, new + rate * moved, new)
                    due |= abs(moved) > 0
                new = self._within_limits(target, new, origin, narrowed)
                defined &= self._update(matrix, target, new, due)
        if self.derived:
            defined &= self.recompute(matrix, origin, narrowed)
        return matrix, defined

    def recompute(self, matrix: Array, origin: Array, narrowed: Array | None = None) -> Array:
        """Update in place the derived cells whose inputs have moved. Say where that is defined."""
        defined = np.ones_like(matrix[:, 0], dtype=bool)
        with np.errstate(all="ignore"):
            for j, formula, inputs in self.derived:
                due = np.any(abs(matrix[:, inputs] - origin[:, inputs]) > 0, axis=1)
                new = np.where(self._any_blank(matrix, inputs), np.nan, formula(matrix))
                new = self._within_limits(j, new, origin, narrowed)
                defined &= self._update(matrix, j, new, due)
        return defined

    def limits(self, j: int, origin: Array, narrowed: Array | None) -> tuple[Array, Array]:
        """Return how far down and up a follower may go. One that is past a limit may stay there."""
        low, high = (np.full(len(origin), limit) for limit in self._limits[j])
        if narrowed is not None:
            low = np.maximum(low, narrowed[:, self.followers.index(j), 0])
            high = np.minimum(high, narrowed[:, self.followers.index(j), 1])
        return np.minimum(low, origin[:, j]), np.maximum(high, origin[:, j])

    def _within_limits(self, j: int, new: Array, origin: Array, narrowed: Array | None) -> Array:
        """Stop a follower's new values at its limits, or make NaN of those that pass them."""
        if narrowed is None and self._limits[j] == (-np.inf, np.inf):
            return new
        held = clip(new, *self.limits(j, origin, narrowed))
        if j in self.stopping:
            return held
        noise = _ROUNDING * (abs(origin[:, j]) + self._scale[j])
        return np.where(abs(held - new) <= noise, held, np.nan)

    def _update(self, matrix: Array, j: int, new: Array, due: Array) -> Array:
        """Set a column where `due`, but no missing or special cell. Say where that is defined."""
        if self._single[j]:
            new = new.astype(np.float32).astype(np.float64)
        due = due & ~blank(matrix[:, j], self._special[j])
        usable = np.isfinite(new) & ~blank(new, self._special[j])
        matrix[:, j] = np.where(due & usable, new, matrix[:, j])
        return usable | ~due

    def violations(self, matrix: Array, origin: Array) -> list[Array]:
        """Return how far each rule is from holding, in rows that plans make of `origin`."""
        with np.errstate(all="ignore"):
            return [self._violation_of(k, matrix, origin) for k in range(len(self.rules))]

    def _violation_of(self, k: int, matrix: Array, origin: Array) -> Array:
        _, rule, read = self.rules[k]
        violation = rule.violation(matrix)
        unchecked = np.flatnonzero(self._any_blank(origin, read))
        if not len(unchecked):
            return violation
        both = np.concatenate([matrix[unchecked], origin[unchecked]], axis=1)
        behind = self._behind[k]
        blanks = np.column_stack([blank(both[:, j], self._special[j]) for j in behind])
        patterns, pattern_of = np.unique(blanks, axis=0, return_inverse=True)
        for p, pattern in enumerate(patterns):
            restated = self.restated(k, frozenset(np.array(behind)[pattern].tolist()))
            own = pattern_of == p
            violation[unchecked[own]] = restated.violation(both[own])
        return violation

    def violation(self, matrix: Array, origin: Array) -> Array:
        """Add up the violations of the rules and of the outlier limit."""
        total = self.rule_violation(matrix, origin)
        return total if self.outliers is None else total + self.outliers.violation(matrix)

    def rule_violation(self, matrix: Array, origin: Array) -> Array:
        return sum(self.violations(matrix, origin), np.full(matrix.shape[0], 0.0))

    def unknown(self, k: int, row: Array) -> frozenset[int]:
        """Return the columns behind rule `k` in which a row has no amount or level."""
        return frozenset(j for j in self._behind[k] if blank(row[j], self._special[j]))

    def restated(self, k: int, unknown: frozenset[int]) -> Condition:
        """Return what rule `k` asks of a plan if some of its cells are unknown. See `no_worse`."""
        if self._skips_unchecked:
            return ALWAYS
        if (k, unknown) not in self._restated:
            guesses = [{j: self._guess(j, unknown, end) for j in unknown} for end in (0, -1)]
            self._restated[k, unknown] = no_worse(self.rules[k][1], guesses, len(self._names))
        return self._restated[k, unknown]

    def _guess(self, j: int, unknown: frozenset[int], end: int) -> Expression:
        """Stand in for an unknown cell by a low or high typical value, as a plan would move it."""
        typical = [point for point in self._points[j] if point] or [1.0]  # 0 hides a product
        formulas = {column: formula for column, formula, _ in self.derived}
        if j in formulas and j in self.moving:
            return substituted(formulas[j], lambda cell: self._known_or_guessed(cell, unknown, end))
        guess: Expression = Constant(typical[end])
        for source, target, rate in self.effects:
            if target == j and source not in unknown:
                position = self._position(source)
                moved = Arithmetic("-", position, as_before(position, len(self._names)))
                guess = Arithmetic("+", guess, Arithmetic("*", Constant(rate), moved))
        return guess

    def _known_or_guessed(self, cell: Cell, unknown: frozenset[int], end: int) -> Expression:
        return self._guess(cell.column, unknown, end) if cell.column in unknown else cell

    def _position(self, j: int) -> Cell:
        """Read an effect's source: an amount, or the position of an ordinal level."""
        i = self._feature_of.get(j)
        if i is None or not self._level_counts[j]:
            return Cell(j)
        return Cell(j, self.space.level(i, np.arange(self._level_counts[j] + 1.0)))

    def _any_blank(self, matrix: Array, columns: list[int]) -> Array:
        marked = np.zeros_like(matrix[:, 0], dtype=bool)
        for j in columns:
            marked |= blank(matrix[:, j], self._special[j])
        return marked


def _in_order(sources: dict[int, set[int]], schema: Schema) -> list[int]:
    try:
        return list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        cycle = " -> ".join(str(schema.columns[j].name) for j in error.args[1])
        raise ProblemError(f"effects and derived form a cycle: {cycle}. Remove a link.") from None


def _downstream(columns: set[int], sources: dict[int, set[int]], order: list[int]) -> set[int]:
    for j in order:
        if sources.get(j, set()) & columns:
            columns.add(j)
    return columns


def _upstream(columns: set[int], sources: dict[int, set[int]], order: list[int]) -> set[int]:
    for j in reversed(order):
        if j in columns:
            columns |= sources.get(j, set())
    return columns


def _own_limits(definition: Definition, j: int) -> tuple[float, float]:
    domain = definition.domains[j]
    return (
        -np.inf if domain.floor is None else domain.floor,
        np.inf if domain.ceiling is None else domain.ceiling,
    )


def _check_linear(rules: Mapping[str, Condition], moving: set[int]) -> None:
    for text, rule in rules.items():
        if not all(is_linear(s, moving) for c in comparisons_of(rule) for s in (c.left, c.right)):
            raise ProblemError(
                f"rules: {text!r} is not linear in the columns that can change. "
                "Multiply it out, or state the product or ratio in derived."
            )
