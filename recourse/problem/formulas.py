"""What follows from a change: one-hot columns, effects, causes and derived columns."""

import copy
from collections.abc import Mapping

import numpy as np

from ..arrays import Bools, Floats
from ..errors import ProblemError
from .dependencies import Dependencies
from .expressions import Condition, Expression, columns_of
from .links import Followers, OwnCells, make_rows
from .outliers import Outliers
from .profile import blank
from .program import joined, new_stack
from .rules import Rules
from .schema import Schema
from .space import FeatureSpace
from .spec import ProblemSpec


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
        caused_features: Those that causes move unless a plan sets them, each after its parents.
        own_cells, links: The tables from which compiled code makes a row.
        stopping: The followers that stop at their limits. The others' limits block a plan.
    """

    def __init__(
        self,
        schema: Schema,
        space: FeatureSpace,
        spec: ProblemSpec,
        derived: Mapping[int, Expression],
        rules: Mapping[str, Condition],
        outliers: Outliers | None,
        equations: Mapping[int, Expression],
    ) -> None:
        dependencies = Dependencies(derived, equations, spec=spec, schema=schema, space=space)
        self.space = space
        self.outliers = outliers
        self.rules = Rules(rules, spec=spec, space=space, dependencies=dependencies)
        self.effects = dependencies.effects
        self.derived = dependencies.derived
        self.caused = dependencies.caused
        self.followers = dependencies.followers
        self.sources = dependencies.sources
        self.touched = dependencies.touched
        self.moving = dependencies.moving
        self.downstream = dependencies.downstream
        self.stopping = {schema.position[name] for name in spec.stopping}

        self._special = [profile.special for profile in spec.profiles]
        self._scale = [profile.scale for profile in spec.profiles]
        self._names = [column.name for column in schema.columns]
        self._limits = {j: _own_limits(spec, j) for j in self.followers}
        # An equation stops at its column's limits by itself, so only a call's limits block it.
        self._limits |= {j: (-np.inf, np.inf) for j, _, _ in self.caused}
        self.own_cells = _own_cells(space)
        self.links = self._links(schema, dependencies)

        own_columns = zip(self.touched, space.columns, strict=True)
        self.linked = np.array([touched != set(own) for touched, own in own_columns], bool)
        in_rules = {j for rule in self.rules for j in columns_of(rule.condition)}
        self.ruled = np.array([bool(touched & in_rules) for touched in self.touched], bool)
        moved = {dependencies.feature_of.get(target) for _, target, _ in self.effects}
        self.pushed = [i for i in range(len(space)) if i in moved]
        feature_of = dependencies.feature_of
        self.caused_features = [feature_of[j] for j, _, _ in self.caused if j in feature_of]
        self.one_cell = ~self.linked
        self.one_cell[self.pushed + self.caused_features] = False
        self.one_cell &= np.array([feature.kind != "onehot" for feature in space.features], bool)
        self.simple = bool(self.one_cell.all())

    def _links(self, schema: Schema, dependencies: Dependencies) -> Followers:
        inputs: dict[int, list[tuple[int, int, float]]] = {j: [] for j in self.followers}
        for source, target, rate in self.effects:
            feature = dependencies.feature_of.get(source, -1)
            by_level = feature >= 0 and not self.space.numeric[feature]
            inputs[target].append((source, feature if by_level else -1, rate))
        computed = self.derived + self.caused
        formula_of = {j: number for number, (j, _, _) in enumerate(computed)}
        for j in formula_of:
            inputs[j] = [(source, -1, 0.0) for source in self.sources[j]]

        special = np.full((len(inputs), max(map(len, self._special))), np.nan)
        for k, j in enumerate(inputs):
            special[k, : len(self._special[j])] = self._special[j]
        listed = np.reshape([entry for own in inputs.values() for entry in own], (-1, 3))
        return Followers(
            column=np.array(list(inputs), np.int64),
            formula=np.array([formula_of.get(j, -1) for j in inputs], np.int64),
            is_caused=np.isin(list(inputs), [j for j, _, _ in self.caused]),
            stops=np.array([j in self.stopping for j in inputs], bool),
            is_float32=np.array([schema.columns[j].single for j in inputs], bool),
            scale=np.array([self._scale[j] for j in inputs], float),
            special=special,
            first_input=np.cumsum([0, *map(len, inputs.values())]),
            input_column=listed[:, 0].astype(np.int64),
            input_feature=listed[:, 1].astype(np.int64),
            input_rate=listed[:, 2].astype(float),
            program=joined([formula.program for _, formula, _ in computed]),
        )

    def check_formulas(self, matrix: Floats) -> None:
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
        self, origin: Floats, start: Floats, values: Floats, narrowed: Floats | None = None
    ) -> tuple[Floats, Bools]:
        """Return the rows that features' `values` make of `origin`, and which are defined.

        `narrowed` holds a call's own limits on the `followers`: (rows, followers, low and high).
        """
        matrix = origin.copy()
        if not self.simple:
            return matrix, self._follow(matrix, origin, start, values, narrowed)
        space = self.space
        own = space.cell(space.every, values)
        matrix[:, space.column] = np.where(values != start, own, origin[:, space.column])
        return matrix, np.ones(len(matrix), bool)

    def recompute(self, matrix: Floats, origin: Floats) -> None:
        """Update in place the derived cells whose inputs have moved."""
        links = self.links
        only_derived = copy.copy(self)
        only_derived.links = links._replace(
            input_rate=0 * links.input_rate,
            formula=np.where(links.is_caused, -1, links.formula),
            is_caused=np.zeros_like(links.is_caused),
        )
        unchanged = np.zeros((len(matrix), len(self.space)))
        only_derived._follow(matrix, origin, unchanged, unchanged, None)

    def _follow(
        self, matrix: Floats, origin: Floats, start: Floats, values: Floats, narrowed: Floats | None
    ) -> Bools:
        if not (matrix.shape == origin.shape and len(matrix) == len(start) == len(values)):
            raise ValueError("The arrays' shapes do not match.")  # compiled code checks no index
        # Any other layout of an array would be compiled anew.
        given = (np.require(array, np.float64, ["C", "W"]) for array in (origin, start, values))
        limits = self.link_limits(origin, narrowed)
        stack = new_stack(self.links.program)
        defined = np.empty(len(matrix), bool)
        make_rows(self.own_cells, self.links, *given, limits, stack, matrix, defined)
        return defined

    def link_limits(self, origin: Floats, narrowed: Floats | None) -> Floats:
        """Return the `limits` of all `links`, in the shape (rows, links, low and high)."""
        limits = np.tile([-np.inf, np.inf], (len(origin), len(self.links.column), 1))
        for k, j in enumerate(self.links.column.tolist()):
            if narrowed is not None or self._limits[j] != (-np.inf, np.inf):
                limits[:, k, 0], limits[:, k, 1] = self.limits(j, origin, narrowed)
        return limits

    def limits(self, j: int, origin: Floats, narrowed: Floats | None) -> tuple[Floats, Floats]:
        """Return how far down and up a follower may go. One that is past a limit may stay there."""
        low, high = (np.full(len(origin), limit) for limit in self._limits[j])
        if narrowed is not None:
            low = np.maximum(low, narrowed[:, self.followers.index(j), 0])
            high = np.minimum(high, narrowed[:, self.followers.index(j), 1])
        return np.minimum(low, origin[:, j]), np.maximum(high, origin[:, j])

    def violations(self, matrix: Floats, origin: Floats) -> list[Floats]:
        """Return how far each rule is from holding, in rows that plans make of `origin`."""
        return list(self.rules.violations(matrix, origin).T) if self.rules else []

    def violation(self, matrix: Floats, origin: Floats) -> Floats:
        """Add up the violations of the rules and of the outlier limit."""
        total = self.rule_violation(matrix, origin)
        return total if self.outliers is None else total + self.outliers.violation(matrix)

    def rule_violation(self, matrix: Floats, origin: Floats) -> Floats:
        return sum(self.violations(matrix, origin), np.zeros(len(matrix)))

    def unknown(self, k: int, row: Floats) -> frozenset[int]:
        """Return the columns behind rule `k` in which a row has no amount or level."""
        return self.rules.unknown(k, row)


def _own_cells(space: FeatureSpace) -> OwnCells:
    features = []
    columns = []
    tables = []
    for i, feature in enumerate(space.features):
        levels = np.arange(len(feature.levels), dtype=float)
        for place, j in enumerate(space.columns[i]):
            features.append(i)
            columns.append(j)
            is_dummy = feature.kind == "onehot"
            tables.append(
                levels == place if is_dummy else space.cell(np.full(len(levels), i), levels)
            )
    sizes = np.array([len(table) for table in tables], np.int64)
    return OwnCells(
        feature=np.array(features, np.int64),
        column=np.array(columns, np.int64),
        first_level=np.where(sizes > 0, np.cumsum(sizes) - sizes, -1),
        cells=np.concatenate([np.empty(0), *tables], dtype=float),
    )


def _own_limits(spec: ProblemSpec, j: int) -> tuple[float, float]:
    domain = spec.domains[j]
    return (
        -np.inf if domain.floor is None else domain.floor,
        np.inf if domain.ceiling is None else domain.ceiling,
    )
