"""Which columns follow which, through effects, causes and derived columns."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ..errors import ProblemError
from .causes import counterfactual
from .expressions import Cell, Expression, columns_of, columns_read, substituted
from .schema import Schema
from .space import FeatureSpace
from .spec import ProblemSpec


class Derived(NamedTuple):
    column: int
    formula: Expression  # NaN where it needs a missing or special cell
    read: list[int]  # the columns, with those under `old`


class Dependencies:
    """Columns are numbered as in the schema. Cycles are refused.

    Attributes:
        followers: The columns that effects and formulas move, each after those that it follows.
        effects: Each effect's source, target and rate, in the order of `followers`.
        derived: The derived columns, in the same order.
        caused: The columns with a parent that can change, in the same order. Each has the formula
            of its new value.
        sources: For each follower, the columns whose change moves it.
        touched: For each feature, its own columns and all that follow them.
        moving: The columns that a plan can change.
        feature_of: The feature that a column belongs to.
    """

    def __init__(
        self,
        formulas: Mapping[int, Expression],
        equations: Mapping[int, Expression],
        *,
        spec: ProblemSpec,
        schema: Schema,
        space: FeatureSpace,
    ) -> None:
        def without_codes(cell: Cell) -> Cell:
            return replace(cell, special=spec.profiles[cell.column].special)

        effects = [(schema.position[a], schema.position[b], r) for a, b, r in spec.effects]
        self.sources = {j: columns_of(formula) for j, formula in {**formulas, **equations}.items()}
        for source, target, _ in effects:
            self.sources.setdefault(target, set()).add(source)
        self.followers = [j for j in _in_order(self.sources, schema) if j in self.sources]
        self.effects = sorted(effects, key=lambda effect: self.followers.index(effect[1]))
        self.derived = [
            Derived(j, substituted(formulas[j], without_codes), sorted(columns_read(formulas[j])))
            for j in self.followers
            if j in formulas
        ]
        self.touched = [self.downstream(own) for own in space.columns]
        acted_on = [schema.position[name] for action in spec.actions for name in action.columns]
        self.moving: list[int] = sorted(self.downstream(acted_on).union(*self.touched))
        self.feature_of = {j: i for i, columns in enumerate(space.columns) for j in columns}

        self.caused: list[Derived] = []
        for j in [j for j in self.followers if j in equations]:
            if self.sources[j].isdisjoint(self.moving):  # it has nothing to follow
                self.followers.remove(j)
                del self.sources[j]
                continue
            feature = self.feature_of.get(j)
            in_whole_steps = feature is None or space.features[feature].step % 1 == 0
            formula = counterfactual(
                j,
                substituted(equations[j], without_codes),
                moving=set(self.moving),
                domain=spec.domains[j],
                whole=spec.domains[j].whole and in_whole_steps,
            )
            self.caused.append(Derived(j, formula, sorted(columns_read(formula))))

    def upstream(self, columns: Iterable[int]) -> set[int]:
        """Return `columns` with all that they are worked out from."""
        found = set(columns)
        reads = self.sources | {column: set(read) for column, _, read in self.derived + self.caused}
        for j in reversed(self.followers):
            if j in found:
                found |= reads[j]
        return found

    def downstream(self, columns: Iterable[int]) -> set[int]:
        """Return `columns` with all that follow them."""
        found = set(columns)
        for j in self.followers:
            if self.sources[j] & found:
                found.add(j)
        return found


def _in_order(sources: dict[int, set[int]], schema: Schema) -> list[int]:
    try:
        return list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        cycle = " -> ".join(str(schema.columns[j].name) for j in error.args[1])
        raise ProblemError(
            f"causes, effects and derived form a cycle: {cycle}. Remove a link."
        ) from None
