"""What follows from a change: one-hot columns, then effects, then derived columns."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from itertools import groupby

import numpy as np

from ..arrays import Array, Floats, clip
from ..errors import ProblemError
from .dependencies import Dependencies
from .expressions import Condition, Expression, columns_of
from .outliers import Outliers
from .profile import blank
from .rules import Rules
from .schema import Schema
from .space import FeatureSpace
from .spec import ProblemSpec

_ROUNDING = 1e-12  # of a column's size; 0.3 - 3 * 0.1 does not pass a floor of 0


class Formulas:
    """Turns the values of features into rows, and says how far those are from being allowed.

    Columns are numbered as in the schema. See `Dependencies` for the attributes that it shares.

    Attributes:
        rules: The rules.
        outliers: The outlier limit, if there is one.
        linked: For each feature, whether other columns follow it.
        ruled: For each feature, whether changing it can make or break a rule.
        one_cell: For each feature, whether a change sets one cell and nothing else.
        simple: Whether that is so of every feature.
        pushed: The features that an effect moves.
        stopping: The followers that stop at their limits. The others' limits block a plan.
    """

    def __init__(
        self,
        schema: Schema,
        space: FeatureSpace,
        definition: ProblemSpec,
        derived: Mapping[int, Expression],
        rules: Mapping[str, Condition],
        outliers: Outliers | None,
    ) -> None:
        dependencies = Dependencies(derived, definition=definition, schema=schema, space=space)
        self.space = space
        self.outliers = outliers
        self.rules = Rules(rules, definition=definition, space=space, dependencies=dependencies)
        self.effects = dependencies.effects
        self.derived = dependencies.derived
        self.followers = dependencies.followers
        self.sources = dependencies.sources
        self.touched = dependencies.touched
        self.moving = dependencies.moving
        self.stopping = {schema.position[name] for name in definition.stopping}

        self._feature_of = dependencies.feature_of
        self._special = [profile.special for profile in definition.profiles]
        self._scale = [profile.scale for profile in definition.profiles]
        self._names = [column.name for column in schema.columns]
        self._single = [column.single for column in schema.columns]
        self._hot = [i for i, feature in enumerate(space.features) if feature.kind == "onehot"]
        self._limits = {j: _own_limits(definition, j) for j in self.followers}

        own_columns = zip(self.touched, space.columns, strict=True)
        self.linked = np.array([touched != set(own) for touched, own in own_columns])
        in_rules = {j for rule in self.rules for j in columns_of(rule.condition)}
        self.ruled = np.array([bool(touched & in_rules) for touched in self.touched])
        moved = {self._feature_of.get(target) for _, target, _ in self.effects}
        self.pushed = [i for i in range(len(space)) if i in moved]
        self.one_cell = ~self.linked
        self.one_cell[self._hot + self.pushed] = False
        self.simple = bool(self.one_cell.all())

    def check_formulas(self, matrix: Array) -> None:
        """Refuse a formula that the data contradicts: the least change would make its cell jump."""
        for j, formula, _ in self.derived:
            rows = matrix[~blank(matrix[:, j], self._special[j])]
            values = formula(rows)
            known = ~np.isnan(values)
            cells = rows[known, j]
            rounding = 1.0 * np.all(cells % 1 == 0)
            wrong = np.abs(values[known] - cells) > rounding + 0.25 * self._scale[j]
            if np.sum(wrong) > len(cells) / 2:
                raise ProblemError(
                    f"derived[{self._names[j]!r}]: the formula disagrees with most rows of the "
                    "data. Check its units, and that it gives a row's own cell if nothing changes."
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
            for j, formula, _ in self.derived:
                inputs = list(self.sources[j])
                due = np.any(abs(matrix[:, inputs] - origin[:, inputs]) > 0, axis=1)
                new = self._within_limits(j, formula(matrix, origin), origin, narrowed)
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
        return list(self.rules.violations(matrix, origin).T) if self.rules else []

    def violation(self, matrix: Array, origin: Array) -> Array:
        """Add up the violations of the rules and of the outlier limit."""
        total = self.rule_violation(matrix, origin)
        return total if self.outliers is None else total + self.outliers.violation(matrix)

    def rule_violation(self, matrix: Array, origin: Array) -> Array:
        return sum(self.violations(matrix, origin), np.zeros(len(matrix)))

    def unknown(self, k: int, row: Floats) -> frozenset[int]:
        """Return the columns behind rule `k` in which a row has no amount or level."""
        return self.rules.unknown(k, row)


def _own_limits(definition: ProblemSpec, j: int) -> tuple[float, float]:
    domain = definition.domains[j]
    return (
        -np.inf if domain.floor is None else domain.floor,
        np.inf if domain.ceiling is None else domain.ceiling,
    )
