"""`Problem`: a model, what counts as accepted, and what a person may change."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats
from ..errors import FileError, ModelError, ProblemError
from ..models.columns import Name
from ..models.copies.copy import Copy
from ..models.copies.network import DeviceNetwork, Network
from ..models.model import Model, classes_of
from .actions.action import Action
from .actions.dynamics import Dynamics
from .actions.reading import read_state, with_state
from .arguments import CHANGE_COST, read_names, spellings
from .build import build_spec
from .costs import CostFunction
from .decision import Decision
from .describe import Description, describe
from .encoding import encoded_sample, sample_rows
from .features import Effect, FeatureSpec, Valid
from .fidelity import tested_copy
from .fingerprint import Fingerprint, copy_hash, synthetic_cases
from .formulas import Formulas
from .gate import Gate
from .outliers import Outliers
from .parser import Parser, Text
from .schema import Schema, as_frame
from .screening import Screen
from .space import FeatureSpace
from .spec import ProblemSpec
from .target import Target
from .undeclared import UndeclaredColumns

_outliers = lru_cache(4)(Outliers)  # a problem's variants share theirs


class Problem:
    """Everything that a method needs to know. A bad problem is refused here.

    Args:
        model: Fitted, and takes the raw columns.
        data: Training rows (pandas, polars or NumPy), for limits and for training agents.
        target: What counts as accepted.
        features: What may change; all else is immutable. A list of names infers the rest.
        actions: What a person can do over time, by name. They may stand beside `features`.
        state: Numbers that actions use and the model does not see, each with its first value.
            A column of the same name in the rows overrides that value.
        horizon: The most actions in a plan.
        failure_cost: The cost of ending without approval. By default it is far above any plan.
        rules: Conditions on the final row, such as "amount <= 400 * duration" or
            "pmt(0.01, duration, amount) <= 0.4 * old(income)".
        derived: Columns to recompute, such as {"debt_ratio": "debt / income"}.
        effects: What each level or unit of a column moves, such as {"education": {"age": 2}}.
            A rate may be an `Effect`, to say what happens at the moved column's limit.
        causes: Structural equations, such as {"savings": "1.5 * max(income, 0)"}. The column moves
            by as much as its equation does, unless a plan sets it. A list of parents in place of
            a formula has the equation fitted from the data.
        independent: Columns that only happen to equal a formula of others in the data.
        valid: The values that applicants may have, such as {"age": Valid(low=18, high=110)}.
        protected: Columns that no plan may ask to change.
        special: Codes, in any column, that are states and not amounts.
        max_changes: The most features that one plan may change.
        change_cost: Added to the cost for each feature changed.
        cost: Measure an amount's change in units of its "scale", as that "squared", or in
            "percentile" shift. Or a function of two frames, the rows before and after, which
            returns each row's whole cost.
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
        features: Mapping[Any, FeatureSpec] | Sequence[Name] = (),
        actions: Mapping[str, Action] | None = None,
        state: Mapping[str, float] | None = None,
        horizon: int | None = None,
        failure_cost: float | None = None,
        rules: Sequence[str] = (),
        derived: Mapping[Any, str] | None = None,
        effects: Mapping[Any, Mapping[Any, float | Effect]] | None = None,
        causes: Mapping[Any, str | Sequence[Name]] | None = None,
        independent: Collection[Name] = (),
        valid: Mapping[Any, Valid] | None = None,
        protected: Collection[Name] = (),
        special: Collection[Any] | None = None,
        max_changes: int | None = None,
        change_cost: float = CHANGE_COST,
        cost: Literal["scale", "squared", "percentile"]
        | Callable[[pd.DataFrame, pd.DataFrame], Any] = "scale",
        outliers: float | None = None,
        exact_copy: bool = True,
    ) -> None:
        frame, container = as_frame(data, "data")
        defaults = read_state(state)
        spec, gate = build_spec(
            model,
            frame,
            container,
            target=target,
            features=features,
            actions=actions,
            state=defaults,
            horizon=horizon,
            failure_cost=failure_cost,
            rules=rules,
            derived=derived,
            effects=effects,
            causes=causes,
            valid=valid,
            protected=protected,
            special=special,
            max_changes=max_changes,
            change_cost=change_cost,
            cost=cost,
            outliers=outliers,
            exact_copy=exact_copy,
        )
        frame = with_state(frame, defaults)
        self.data: pd.DataFrame | None = frame.copy(deep=int(pd.__version__[0]) < 3)
        self.decision = Decision([gate])
        self.cost_function = CostFunction(cost, gate.schema) if callable(cost) else None
        self._set_spec(spec)
        sample, rows = encoded_sample(self.schema, frame)
        self.formulas.check_formulas(sample)
        if self.cost_function is not None:
            features_priced = self.cost_function.calibrated(self.formulas, sample, rows)
            spec = replace(spec, features=features_priced)
            self._set_spec(spec)
        if self.over_time:
            self.dynamics.check_figures(sample)
        independent = read_names("independent", independent, spellings(frame.columns))
        UndeclaredColumns(frame, spec, self.schema, self.formulas, self._dynamics).refuse(
            independent
        )

    @classmethod
    def restore(cls, spec: ProblemSpec, model: Any, probes: Floats) -> Problem:
        """Rebuild a stored problem around `model`. It has no training rows."""
        if spec.cost == "function":
            raise FileError(
                "This agent's problem has a cost function, and a saved file holds no code. "
                "Load it with its Problem in place of the model: load(path, problem)."
            )
        problem = cls.__new__(cls)
        problem.cost_function = None
        classes = None if spec.classes is None else list(spec.classes)
        if classes_of(model) not in (None, classes):
            raise ModelError("The model has other labels.")
        called = Model(model, spec.container, spec.form, classes)
        schema = Schema(spec.columns, spec.n_inputs)
        problem.data = None
        gate = Gate(called, spec.target, schema, probes)
        copy = spec.no_copy or tested_copy(gate, probes, None)
        problem.decision = Decision([gate.with_copy(copy)])
        problem._set_spec(spec)
        return problem

    def variant(self, spec: ProblemSpec, decision: Decision | None = None) -> Problem:
        """Return the problem with other limits or rules, and by default the same model and copy."""
        problem = Problem.__new__(Problem)
        vars(problem).update(vars(self))
        problem.decision = decision or self.decision
        problem._set_spec(spec)
        return problem

    def scored_on(self, device: str) -> Problem:
        """Return the problem with its copy's hidden layers on a torch device, if it has any."""
        if self.copy is None or not self.copy.dense or self.copy.linear:
            return self
        network = self.copy.parts[0]
        assert isinstance(network, Network)
        on_device = replace(self.copy, parts=[DeviceNetwork(network, device)])
        return self.variant(self.spec, decision=Decision([self.gate.with_copy(on_device)]))

    @property
    def gate(self) -> Gate:
        """The decision's one gate, for work that needs a single score, such as a proof."""
        (gate,) = self.decision.gates
        return gate

    @property
    def copy(self) -> Copy | None:
        """The model's exact copy, if it has one."""
        return self.gate.copy

    @property
    def over_time(self) -> bool:
        """Whether the problem has actions, so that a plan is a sequence with outcomes."""
        return bool(self.spec.actions)

    @property
    def dynamics(self) -> Dynamics:
        """The actions of a problem `over_time`, with its features among them."""
        assert self._dynamics is not None
        return self._dynamics

    @cached_property
    def failure_cost(self) -> float:
        """What it costs to end without approval, in a problem `over_time`."""
        if self.spec.failure_cost is not None:
            return self.spec.failure_cost
        _, choices, branches = self.dynamics.typical_trials
        action = choices.action
        cost = branches.cost
        if self.cost_function is not None:
            assert self.data is not None
            sample, rows = encoded_sample(self.schema, self.data)
            tried, price = self.cost_function.of_trials(self.dynamics, self.priced, sample, rows)
            kept = ~(self.priced & np.isin(np.arange(len(self.dynamics)), tried))[action]
            action = np.append(action[kept], tried)
            cost = np.append(cost[kept], price)
        return self.dynamics.default_failure_cost(action, cost)

    @property
    def priced(self) -> Bools:
        """Mark the `dynamics` that a cost function prices: features, and actions with no cost."""
        has_no_cost = [action.cost is None for action in self.spec.actions]
        return np.array([True] * len(self.space) + has_no_cost)

    def _set_spec(self, spec: ProblemSpec) -> None:
        self.spec = spec
        self.model = self.gate.model.native
        self.target = spec.target
        schema = self.gate.schema
        self.schema = schema
        self.space = FeatureSpace(
            spec.features,
            schema,
            spec.profiles,
            spec.change_cost,
            spec.cost == "squared",
        )
        self.max_changes = min(spec.max_changes or len(self.space), len(self.space))
        names = spellings([*schema.position, *self.space.names])

        def parser(field: str, source: str) -> Parser:
            return Parser(Text(field, source), schema, self.space.features, names)

        derived = {
            schema.position[name]: parser(f"derived[{name!r}]", formula).formula()
            for name, formula in spec.derived
        }
        equations = {
            schema.position[name]: parser(f"causes[{name!r}]", formula).formula()
            for name, formula in spec.causes
        }
        rules = {rule: parser("rules", rule).rule() for rule in spec.rules}
        outliers = None if spec.outliers is None else _outliers(spec.outliers)
        self.formulas = Formulas(schema, self.space, spec, derived, rules, outliers, equations)
        self.screen = Screen(schema, spec.profiles, spec.domains)
        self._dynamics = Dynamics(spec, schema, self.formulas) if spec.actions else None

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """What records know the model by."""
        return Fingerprint.of(self.gate, synthetic_cases(self.spec))

    @cached_property
    def copy_hash(self) -> str | None:
        return None if self.copy is None else copy_hash(self.copy)

    def cuts(self, column: int) -> Floats:
        """Return the last raw value before each jump of the copy or of the outlier limit."""
        assert self.copy is not None
        outliers = self.formulas.outliers
        own: Sequence[float] | Floats = outliers.depth.cuts.get(column, []) if outliers else []
        return np.union1d(self.copy.cuts(column), own)

    def sample(self, count: int) -> pd.DataFrame:
        """Return up to `count` training rows, always the same ones."""
        if self.data is None:
            raise ProblemError(
                "This problem came from a saved agent, which holds no training rows. "
                "Build it again with Problem(model, data, ...)."
            )
        return sample_rows(self.data, count)

    def describe(self) -> Description:
        """List the target, every limit, stated or inferred, and how the model is searched.

        Returns:
            A description to print, or to show in a notebook.

        Example:
            >>> "the score is at least 50" in str(problem.describe())
            True
        """
        access = self.copy.describe() if self.copy else None
        failure_cost = self.failure_cost if self.over_time else None
        return describe(self.spec, self.space, access, self.gate.no_copy, failure_cost=failure_cost)

    def __repr__(self) -> str:
        names: dict[str, Sequence[Name]] = {
            "may change": self.space.names,
            "actions": [action.name for action in self.spec.actions],
        }
        parts = [f"{title}: {', '.join(map(str, own))}" for title, own in names.items() if own]
        return f"Problem({self.target}; {'; '.join(parts)})"
