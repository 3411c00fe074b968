"""`Problem`: a model, what counts as accepted, and what a person may change."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import DataError, ModelError, ProblemError, is_number, require_count
from ..models.columns import Name
from ..models.copies.build import nominal_columns
from ..models.copies.copy import Copy
from ..models.copies.inputs import NOT_ENCODED
from ..models.copies.network import DeviceNetwork, Network
from ..models.model import Model, classes_of, input_names
from ..models.scorecard import Scorecard
from .builder import Builder
from .contact import first_contact
from .definition import Definition
from .describe import Description, describe
from .domains import Domain
from .features import Effect, Spec, Valid
from .fidelity import tested_copy
from .fingerprint import Fingerprint, copy_hash, synthetic_cases
from .formulas import Formulas
from .limits import MOST_COLUMNS, check_limit
from .outliers import Forest, Outliers, grow
from .parser import Parser, Text
from .profile import Profile
from .schema import Schema, as_frame
from .scoring import Gap, Judge
from .screening import Screen
from .space import FeatureSpace
from .statement import read_statement, spellings
from .target import Goal, Target
from .undeclared import UndeclaredColumns

SAMPLE = 1_000  # training rows on which a model and its copy are tried
_OUTLIER_SAMPLE = 10_000

_outliers = lru_cache(4)(Outliers)  # a problem's variants share theirs


class Problem:
    """Everything that a method needs to know. A bad problem is refused here.

    Args:
        model: Fitted, and takes the raw columns.
        data: Training rows (pandas, polars or NumPy), for limits and for training agents.
        target: What counts as accepted.
        features: What may change; all else is immutable. A list of names infers the rest.
        rules: Conditions on the final row, such as "amount <= 400 * duration" or
            "pmt(0.01, duration, amount) <= 0.4 * old(income)".
        derived: Columns to recompute, such as {"debt_ratio": "debt / income"}.
        effects: What each level or unit of a column moves, such as {"education": {"age": 2}}.
            A rate may be an `Effect`, to say what happens at the moved column's limit.
        independent: Columns that only happen to equal a formula of others in the data.
        valid: The values that applicants may have, such as {"age": Valid(low=18, high=110)}.
        protected: Columns that no plan may ask to change.
        special: Codes, in any column, that are states and not amounts.
        max_changes: The most features that one plan may change.
        change_cost: Added to the cost for each feature changed.
        cost: Measure an amount's change in units of its "scale", as that "squared", or in
            "percentile" shift.
        outliers: No plan may end on a row as unusual as this share of the approved training rows.
        exact_copy: False forces the search to call the model itself.

    Example:
        >>> rules = ["debt >= 0.9 * old(debt)"]  # so Bob must raise his income instead
        >>> strict = rc.Problem(model, data, target=target, features=features, rules=rules)
        >>> strict
        Problem(the score is at least 50; may change: income, debt)
        >>> rc.Greedy().fit(strict).explain(denied).counterfactuals["income"].tolist()
        [40, 60]
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        *,
        target: Target,
        features: Mapping[Any, Spec] | Sequence[Name],
        rules: Sequence[str] = (),
        derived: Mapping[Any, str] | None = None,
        effects: Mapping[Any, Mapping[Any, float | Effect]] | None = None,
        independent: Collection[Name] = (),
        valid: Mapping[Any, Valid] | None = None,
        protected: Collection[Name] = (),
        special: Collection[Any] | None = None,
        max_changes: int | None = None,
        change_cost: float = 0.1,
        cost: Literal["scale", "squared", "percentile"] = "scale",
        outliers: float | None = None,
        exact_copy: bool = True,
    ) -> None:
        frame, container = as_frame(data, "data")
        _check_settings(frame, target, change_cost, cost, outliers)
        if max_changes is not None:
            max_changes = require_count("max_changes", max_changes, error=ProblemError)
        statement = read_statement(
            frame.columns,
            features=features,
            rules=rules,
            derived=derived,
            effects=effects,
            protected=protected,
            valid=valid,
            independent=independent,
        )
        inputs = input_names(model, list(frame.columns), statement.protected)
        self.data: pd.DataFrame | None = frame.copy(deep=int(pd.__version__[0]) < 3)
        for wary in (True, False):  # a column of rare values is encoded only if a copy needs it
            builder = Builder(frame, inputs, statement, special, wary)
            matrix, sample = _usable(builder.schema, self.sample(SAMPLE))
            self.judge = first_contact(model, container, target, builder, matrix, sample)
            copy = tested_copy(self.judge, matrix, sample) if exact_copy else "exact_copy is False"
            if not (isinstance(copy, str) and copy.endswith(NOT_ENCODED)):
                break
        nominal = copy.nominal if isinstance(copy, Copy) else set()
        if isinstance(copy, str) and None in statement.features.values():
            nominal = nominal_columns(model, builder.schema.inputs)
        if isinstance(model, Scorecard):
            for column, profile in zip(builder.schema.inputs, builder.profiles, strict=False):
                model.check_codes(column.name, list(profile.special))
        called = self.judge.model
        resolved = builder.features(self.judge, nominal, cost == "percentile")
        domains = builder.domains(resolved, nominal, has_copy=isinstance(copy, Copy))
        forest = None
        if outliers is not None:
            forest = self.grow_forest(
                float(outliers), builder.profiles, domains, statement.protected
            )
        definition = Definition(
            columns=tuple(builder.columns(resolved, domains)),
            n_inputs=len(inputs),
            data_columns=tuple(frame.columns),
            profiles=tuple(builder.profiles),
            features=tuple(resolved),
            target=target,
            rules=tuple(statement.rules),
            derived=tuple(statement.derived.items()),
            effects=tuple(statement.effects),
            protected=tuple(statement.protected),
            max_changes=max_changes,
            change_cost=float(change_cost),
            cost=cost,
            container=called.container,
            form=called.form,
            classes=None if called.classes is None else tuple(called.classes),
            no_copy=copy if isinstance(copy, str) else None,
            outliers=forest,
            domains=tuple(domains),
            stopping=tuple(statement.stopping),
        )
        self._assemble(definition, copy)
        self.formulas.check_formulas(matrix)
        UndeclaredColumns(frame, definition, self.schema, self.formulas).refuse(
            statement.independent
        )

    def grow_forest(
        self,
        share: float,
        profiles: Sequence[Profile],
        domains: Sequence[Domain],
        protected: Collection[Name],
    ) -> Forest:
        """Protected columns are left out: being in a small group must not make an outlier."""
        schema = self.judge.schema
        matrix, rows = _usable(schema, self.sample(_OUTLIER_SAMPLE))
        approved = matrix[self.judge(matrix, rows, np.arange(len(rows))).met]
        used = [
            j
            for j, c in enumerate(schema.columns)
            if c.kind != "opaque" and c.name not in protected
        ]
        return grow(share, approved, schema.columns, profiles, domains, used)

    @classmethod
    def restore(cls, definition: Definition, model: Any, probes: Any) -> Problem:
        """Rebuild a stored problem around `model`. It has no training rows."""
        problem = cls.__new__(cls)
        classes = None if definition.classes is None else list(definition.classes)
        if classes_of(model) not in (None, classes):
            raise ModelError("The model has other labels.")
        called = Model(model, definition.container, definition.form, classes)
        schema = Schema(definition.columns, definition.n_inputs)
        problem.data = None
        problem.judge = Judge(called, Goal(definition.target, called), schema, probes)
        problem._assemble(
            definition, definition.no_copy or tested_copy(problem.judge, probes, None)
        )
        return problem

    def variant(self, definition: Definition) -> Problem:
        """Return the problem with other limits or rules, on the same model and copy."""
        problem = Problem.__new__(Problem)
        vars(problem).update(vars(self))
        problem._lay_out(definition)
        return problem

    def scored_on(self, device: str) -> Problem:
        """Return the problem with its copy's hidden layers on a torch device, if it has any."""
        if self.copy is None or not self.copy.dense or self.copy.linear:
            return self
        network = self.copy.parts[0]
        assert isinstance(network, Network)
        problem = self.variant(self.definition)
        problem._assemble(
            self.definition, replace(self.copy, parts=[DeviceNetwork(network, device)])
        )
        return problem

    def _assemble(self, definition: Definition, copy: Copy | str) -> None:
        self._lay_out(definition)
        self.no_copy = copy if isinstance(copy, str) else None
        self.copy = self.copy_gap = None
        if isinstance(copy, Copy):
            noisy = self.judge.single and not copy.stepped
            self.copy = copy
            self.copy_gap = Gap(self.judge, copy.margins(self.judge.probes), copy, noisy)

    def _lay_out(self, definition: Definition) -> None:
        self.definition = definition
        self.model = self.judge.model.native
        self.target = definition.target
        self.schema = schema = self.judge.schema
        self.space = FeatureSpace(
            definition.features,
            schema,
            definition.profiles,
            definition.change_cost,
            definition.cost == "squared",
        )
        self.max_changes = min(definition.max_changes or len(self.space), len(self.space))
        names = spellings([*schema.position, *self.space.names])

        def parser(field: str, source: str) -> Parser:
            return Parser(Text(field, source), schema, self.space.features, names)

        derived = {
            schema.position[name]: parser(f"derived[{name!r}]", formula).formula()
            for name, formula in definition.derived
        }
        rules = {rule: parser("rules", rule).rule() for rule in definition.rules}
        outliers = None if definition.outliers is None else _outliers(definition.outliers)
        self.formulas = Formulas(schema, self.space, definition, derived, rules, outliers)
        self.screen = Screen(schema, definition.profiles, definition.domains)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """What records know the model by."""
        return Fingerprint.of(self.judge, synthetic_cases(self.definition))

    @cached_property
    def copy_hash(self) -> str | None:
        return None if self.copy is None else copy_hash(self.copy)

    def cuts(self, column: int) -> Array:
        """Return the last raw value before each jump of the copy or of the outlier limit."""
        assert self.copy is not None
        own: Array = (
            self.formulas.outliers.depth.cuts.get(column, []) if self.formulas.outliers else []
        )
        return np.union1d(self.copy.cuts(column), own)

    def sample(self, count: int) -> pd.DataFrame:
        """Return up to `count` training rows, always the same ones."""
        if self.data is None:
            raise ProblemError(
                "This problem came from a saved agent, which holds no training rows. "
                "Build it again with Problem(model, data, ...)."
            )
        return self.data if len(self.data) <= count else self.data.sample(count, random_state=0)

    def describe(self) -> Description:
        """List the target, every limit, stated or inferred, and how the model is searched.

        Returns:
            A description to print, or to show in a notebook.

        Example:
            >>> "the score is at least 50" in str(problem.describe())
            True
        """
        access = self.copy.describe() if self.copy else None
        return describe(self.definition, self.space, access, self.no_copy)

    def __repr__(self) -> str:
        return f"Problem({self.target}; may change: {', '.join(map(str, self.space.names))})"


def _check_settings(
    data: pd.DataFrame, target: Any, change_cost: Any, cost: Any, outliers: Any
) -> None:
    if data.empty:
        raise DataError("data is empty. Pass the rows that the model was trained on.")
    check_limit("data", data.shape[1], "columns", MOST_COLUMNS)
    if not isinstance(target, Target):
        raise ProblemError(f"target must be a Target, such as Target({target!r}).")
    if not (is_number(change_cost) and change_cost >= 0):
        raise ProblemError(f"change_cost must be a number, 0 or more, not {change_cost!r}.")
    if cost not in ("scale", "squared", "percentile"):
        raise ProblemError(f"cost must be 'scale', 'squared' or 'percentile', not {cost!r}.")
    if outliers is not None and not (is_number(outliers) and 0 <= outliers < 1):
        raise ProblemError(
            f"outliers must be a share from 0 up to 1, such as 0.05, not {outliers!r}."
        )


def _usable(schema: Schema, rows: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
    matrix, faults = schema.encode(rows)
    kept = np.delete(np.arange(len(rows)), list(faults))
    return matrix[kept], rows.iloc[kept]
