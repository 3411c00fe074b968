"""What follows from a change: one-hot columns, effects and derived columns, then the rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from ..arrays import Array, filled, namespace
from ..errors import ProblemError
from ..models.columns import Name
from .expressions import Condition, Expression, columns_of, comparisons_of, is_linear
from .outliers import Outliers
from .profile import Profile, blank
from .schema import Schema
from .space import Space


class Links:
    """Columns are numbered as in the schema."""

    def __init__(
        self,
        schema: Schema,
        space: Space,
        profiles: Sequence[Profile],
        effects: Sequence[tuple[Name, Name, float]],
        derived: Mapping[int, Expression],
        rules: Mapping[str, Condition],
        outliers: Outliers | None,
    ) -> None:
        self.space, self.outliers = space, outliers
        self._special = [profile.special for profile in profiles]
        self._names = [column.name for column in schema.columns]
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

    def apply(self, origin: Array, start: Array, values: Array) -> tuple[Array, Array]:
        """Return the rows that features' `values` make of `origin`, and which are sound."""
        space, xp = self.space, namespace(origin)
        changed = values != start
        matrix = xp.asarray(origin, copy=True)
        own = space.cell(space.every, values)
        matrix[:, space.column] = xp.where(changed, own, origin[:, space.column])
        for i in self._hot:
            for place, j in enumerate(space.columns[i]):
                flag = xp.astype(values[:, i] == place, xp.float64)
                matrix[:, j] = xp.where(changed[:, i], flag, origin[:, j])
        sound = xp.ones_like(changed[:, 0])
        with np.errstate(all="ignore"):
            for source, target, rate in self.effects:
                i = self._feature_of.get(source, -1)
                moved = matrix[:, source] - origin[:, source]
                if i >= 0 and not space.numeric[i]:
                    moved = values[:, i] - start[:, i]
                new = matrix[:, target] + rate * moved
                sound &= self._update(matrix, target, new, abs(moved) > 0)
        return matrix, (sound & self.recompute(matrix, origin) if self.derived else sound)

    def recompute(self, matrix: Array, origin: Array) -> Array:
        """Update in place the derived cells whose inputs have moved. Say where that is sound."""
        xp = namespace(matrix)
        sound = xp.ones_like(matrix[:, 0], dtype=xp.bool)
        with np.errstate(all="ignore"):
            for j, formula, inputs in self.derived:
                due = xp.any(abs(matrix[:, inputs] - origin[:, inputs]) > 0, axis=1)
                new = xp.where(self._any_blank(matrix, inputs), xp.nan, formula(matrix))
                sound &= self._update(matrix, j, new, due)
        return sound

    def _update(self, matrix: Array, j: int, new: Array, due: Array) -> Array:
        """Set a column where `due`, leaving missing and special cells. Say where that is sound."""
        xp = namespace(matrix)
        if self._single[j]:
            new = xp.astype(xp.astype(new, xp.float32), xp.float64)
        due = due & ~blank(matrix[:, j], self._special[j])
        usable = xp.isfinite(new) & ~blank(new, self._special[j])
        matrix[:, j] = xp.where(due & usable, new, matrix[:, j])
        return usable | ~due

    def breaches(self, matrix: Array) -> list[Array]:
        """Return how far each rule is from holding: 0 if it holds or is skipped."""
        xp = namespace(matrix)
        with np.errstate(all="ignore"):
            return [
                xp.where(self._any_blank(matrix, columns), 0.0, rule.breach(matrix))
                for _, rule, columns in self.rules
            ]

    def breach(self, matrix: Array) -> Array:
        """Add up the breaches of the rules and of the outlier limit."""
        total = self.rule_breach(matrix)
        return total if self.outliers is None else total + self.outliers.breach(matrix)

    def rule_breach(self, matrix: Array) -> Array:
        return sum(self.breaches(matrix), filled(matrix.shape[0], 0.0, matrix))

    def _any_blank(self, matrix: Array, columns: list[int]) -> Array:
        xp = namespace(matrix)
        marked = xp.zeros_like(matrix[:, 0], dtype=xp.bool)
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


def _check_linear(rules: Mapping[str, Condition], moving: set[int]) -> None:
    for text, rule in rules.items():
        if not all(is_linear(s, moving) for c in comparisons_of(rule) for s in (c.left, c.right)):
            raise ProblemError(
                f"rules: {text!r} is not linear in the columns that can change. "
                "Multiply it out, or state the product or ratio in derived."
            )
