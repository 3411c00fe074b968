"""How a user's model, data and arguments become a `ProblemSpec`."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import pandas as pd

from ..errors import ProblemError, require_count
from ..models.columns import Column, Name
from ..models.copies.build import nominal_columns
from ..models.copies.copy import Copy
from ..models.copies.inputs import NOT_ENCODED
from ..models.model import Container, fitted_names, input_names
from ..models.scorecard import Scorecard
from . import arguments
from .actions import reading
from .arguments import Effects, Features, Spellings, listed
from .causes import Causes, check_amounts, check_one_role, read_causes
from .domains import Domain, as_stated, make_domain
from .encoding import encoded_sample, infer_column, levels_named, with_rare
from .equations import fitted_equation
from .features import Valid
from .fidelity import tested_copy
from .first_call import make_gate
from .gate import Gate
from .limits import MOST_LEVELS_IN_ALL, check_limit
from .outliers import grow_forest
from .parser import Text
from .profile import Profile, make_profile
from .resolve import Feature, resolve_feature
from .schema import Schema
from .spec import ProblemSpec


def build_spec(
    model: Any,
    data: pd.DataFrame,
    container: Container,
    *,
    target: Any,
    features: Any,
    actions: Any,
    state: Mapping[str, float],
    horizon: Any,
    failure_cost: Any,
    rules: Any,
    derived: Any,
    effects: Any,
    causes: Any,
    valid: Any,
    protected: Any,
    special: Any,
    max_changes: Any,
    change_cost: Any,
    cost: Any,
    outliers: Any,
    exact_copy: bool,
) -> tuple[ProblemSpec, Gate]:
    """Check the arguments of `Problem`, and infer what they leave out.

    Args:
        model: The user's model.
        data: The training rows, as given.
        container: The kind of table that they came in.
        state: What `read_state` makes of the argument.

    Returns:
        The specification, and the gate that holds the model and its exact copy.
    """
    # Check the arguments, and spell their names as the data does.
    arguments.check_sizes(
        data, features=features, rules=rules, derived=derived, effects=effects, causes=causes
    )
    arguments.check_settings(target=target, change_cost=change_cost, cost=cost, outliers=outliers)
    if max_changes is not None:
        max_changes = require_count("max_changes", max_changes, error=ProblemError)
    data_columns = tuple(data.columns)
    data = reading.with_state(data, state)
    known = arguments.spellings(data.columns)
    features, columns_of = arguments.read_features(features, known)
    actions = reading.read_actions(actions, data, known, features=features)
    horizon = reading.read_horizon(horizon, actions, n_features=len(features))
    reading.check_given(actions, features, state=state, horizon=horizon, failure_cost=failure_cost)
    rules = listed("rules", rules)
    derived = arguments.read_mapping("derived", derived, known, to="its formula")
    effects, stopping = arguments.read_effects(effects, known)
    causes = read_causes(causes, known, columns_of)
    valid = arguments.read_mapping("valid", valid, known, to="a Valid")
    protected = arguments.read_names("protected", protected, known)
    changing = [name for own in columns_of.values() for name in own]
    linked = _linked_columns(rules, derived, effects, causes, features=features, known=known)
    acted_on = [
        name
        for action in actions
        for name in (*action.columns, *action.columns_read(known, features=features))
    ]
    named = dict.fromkeys([*changing, *linked, *acted_on, *state])
    reading.check_settable(actions, protected=protected, derived=derived)
    arguments.check_roles(changing, protected=protected, derived=derived, effects=effects)
    check_one_role(causes, derived=derived, effects=effects)

    # The problem holds the model's inputs, and then the other columns that it names.
    inputs = _model_inputs(model, data_columns, protected=protected, state=state)
    names = list(dict.fromkeys([*inputs, *named]))
    codes = {name: _special_codes(name, features, special) for name in names}
    # A level that the user spells out is no secret, however few people hold it.
    texts = [*rules, *derived.values(), *(own for own in causes.values() if isinstance(own, str))]
    quoted = [level for text in texts for level in Text("rules", text).texts]
    quoted += [level for action in actions for level in action.levels()]
    public = {
        name: [*codes[name], *quoted, *levels_named(name, features.get(name), valid.get(name))]
        for name in names
    }

    # Encode the data, learn how to call the model, and copy it. A column of rare values could
    # identify people, so it is encoded only on a second try, if the copy needs it.
    for wary in (True, False):
        columns = [
            infer_column(
                name,
                data[name],
                named=name in named,
                feature=features.get(name),
                codes=codes[name],
                public=public[name],
                wary=wary,
            )
            for name in names
        ]
        columns = [replace(column, default=state.get(str(column.name))) for column in columns]
        arguments.check_linked(
            columns, features=features, derived=derived, causes=causes, effects=effects
        )
        arguments.check_valid(valid, columns)
        profiles = [make_profile(column, data, codes[column.name]) for column in columns]
        schema = Schema(columns, n_inputs=len(inputs))
        gate = make_gate(model, container, data, target=target, schema=schema, profiles=profiles)
        copy: Copy | str = "exact_copy is False"
        if exact_copy:
            copy = tested_copy(gate, *encoded_sample(schema, data))
        if not (isinstance(copy, str) and copy.endswith(NOT_ENCODED)):
            break
    _check_scorecard_codes(model, schema, profiles)
    nominal = copy.nominal if isinstance(copy, Copy) else set()  # numbers read as categories
    if isinstance(copy, str) and None in features.values():
        nominal = nominal_columns(model, schema.inputs)

    # Infer each feature's limits.
    resolved = [
        resolve_feature(
            name,
            stated,
            places=[schema.position[column] for column in columns_of[name]],
            data=data,
            gate=gate,
            profiles=profiles,
            nominal=nominal,
            valid=valid.get(name, Valid()),
            codes_declared=special is not None,
            percentile=cost == "percentile",
        )
        for name, stated in features.items()
    ]
    n_levels = sum(len(feature.levels) for feature in resolved)
    check_limit("features", n_levels, "levels in all", MOST_LEVELS_IN_ALL)

    # Infer each column's valid values. Only now is it known which numbers are levels.
    feature_of = {feature.name: feature for feature in resolved if feature.kind != "onehot"}
    domains = []
    for j, name in enumerate(names):
        feature = feature_of.get(name)
        is_code = j in nominal and (feature is None or feature.kind != "numeric")
        domain = make_domain(
            columns[j], data, profiles[j], nominal=is_code, has_copy=isinstance(copy, Copy)
        )
        if name in state:  # the data need not show what values it takes
            domain = Domain()
        domain = as_stated(
            domain,
            feature=feature,
            derived=name in derived,
            caused=name in causes,
            valid=valid.get(name),
        )
        domains.append(domain)
        levels = feature.levels if feature and feature.kind == "categorical" else domain.levels
        if columns[j].kind == "number" and levels is not None:
            columns[j] = with_rare(columns[j], data[name], levels=levels, public=public[name])

    equations = _equations(
        causes,
        data,
        columns,
        profiles=profiles,
        domains=domains,
        features=resolved,
        nominal=nominal,
    )
    forest = None
    if outliers is not None:
        forest = grow_forest(
            float(outliers), gate, data, profiles=profiles, domains=domains, protected=protected
        )
    spec = ProblemSpec(
        columns=tuple(columns),
        n_inputs=len(inputs),
        data_columns=data_columns,
        profiles=tuple(profiles),
        domains=tuple(domains),
        features=tuple(resolved),
        target=target,
        rules=tuple(rules),
        derived=tuple((name, str(formula)) for name, formula in derived.items()),
        effects=effects,
        stopping=stopping,
        causes=equations,
        protected=protected,
        max_changes=max_changes,
        change_cost=0.0 if callable(cost) else float(change_cost),
        cost="function" if callable(cost) else cost,
        outliers=forest,
        container=gate.model.container,
        form=gate.model.form,
        classes=None if gate.model.classes is None else tuple(gate.model.classes),
        no_copy=copy if isinstance(copy, str) else None,
        actions=actions,
        horizon=horizon,
        failure_cost=reading.read_failure_cost(failure_cost),
    )
    return spec, gate.with_copy(copy)


def _equations(
    causes: Causes,
    data: pd.DataFrame,
    columns: Sequence[Column],
    *,
    profiles: Sequence[Profile],
    domains: Sequence[Domain],
    features: Sequence[Feature],
    nominal: Set[int],
) -> tuple[tuple[Name, str], ...]:
    """Pair each caused column with its equation, which is fitted if only parents are given."""
    position = {column.name: j for j, column in enumerate(columns)}
    coded = {columns[j].name for j in nominal}
    coded |= {feature.name for feature in features if feature.kind == "categorical"}
    equations = []
    for name, stated in causes.items():
        check_amounts(name, domains[position[name]], is_coded=name in coded)
        if not isinstance(stated, str):
            stated = fitted_equation(
                columns[position[name]],
                [columns[position[parent]] for parent in stated],
                data,
                profiles={own: profiles[j] for own, j in position.items()},
                coded=coded,
            )
        elif not Text(f"causes[{name!r}]", stated).names:
            raise ProblemError(f"causes[{name!r}]: {stated!r} reads no parent. Name a column.")
        equations.append((name, stated))
    return tuple(equations)


def _model_inputs(
    model: Any, columns: Sequence[Name], *, protected: Sequence[Name], state: Mapping[str, float]
) -> list[Name]:
    for name in fitted_names(model) or () if state else ():
        if name in state:
            raise ProblemError(f"state: the model reads {name!r}, so it is no state. Take it out.")
    return input_names(model, [name for name in columns if name not in state], protected)


def _linked_columns(
    rules: Sequence[str],
    derived: Mapping[Name, str],
    effects: Effects,
    causes: Causes,
    *,
    features: Features,
    known: Spellings,
) -> Iterator[Name]:
    """Yield the columns that rules, formulas and effects read or set."""

    def read_by(field: str, text: str) -> Iterator[Name]:
        for name in Text(field, text).names:
            if name not in features:  # a OneHot's name is no column
                yield arguments.find_column(f"{field} ({text})", name, known)

    for rule in rules:
        yield from read_by("rules", rule)
    for name, formula in derived.items():
        yield name
        yield from read_by(f"derived[{name!r}]", formula)
    for source, moved, _ in effects:
        yield from (source, moved)
    for name, stated in causes.items():
        yield name
        yield from read_by(f"causes[{name!r}]", stated) if isinstance(stated, str) else stated


def _special_codes(name: Name, features: Features, special: Any) -> list[Any]:
    own = getattr(features.get(name), "special", None)
    return [*listed("special", special), *listed(f"features[{name!r}]: special", own)]


def _check_scorecard_codes(model: Any, schema: Schema, profiles: list[Profile]) -> None:
    if isinstance(model, Scorecard):
        for column, profile in zip(schema.inputs, profiles, strict=False):
            model.check_codes(column.name, list(profile.special))
