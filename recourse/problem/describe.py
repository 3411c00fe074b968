"""A problem in words."""

from ..models.columns import Name
from .resolve import Feature
from .screening import domain_in_words
from .space import FeatureSpace
from .spec import ProblemSpec


class Description(str):
    """Text that shows as itself at a prompt."""

    __repr__ = str.__str__


def describe(
    spec: ProblemSpec,
    space: FeatureSpace,
    copy: str | None,
    no_copy: str | None,
    *,
    failure_cost: float | None,
) -> Description:
    size = {"percentile": "percentile shift", "squared": "(change / scale) squared"}.get(
        spec.cost, "change / scale"
    )
    lines = [
        f"Target: {spec.target}",
        f"Model: exact copy ({copy})" if copy else f"Model: black box ({no_copy})",
    ]
    has_function = spec.cost == "function"
    if has_function:
        lines.append("Cost: your function of the rows before and after")
    elif spec.features:
        lines.append(f"Cost: weight x {size}, plus {spec.change_cost:g} for each change")
    if spec.features:
        lines += [
            f"Most changes in a plan: {spec.max_changes or 'no limit'}",
            "May change (* inferred from the data):",
        ]
    for i, feature in enumerate(spec.features):
        special = spec.profiles[space.column[i]].special
        column = spec.columns[space.column[i]]
        codes = [column.levels[int(c)] if column.kind == "level" else _number(c) for c in special]
        limits = _amount(feature) if feature.kind == "numeric" else _levels(feature)
        limits += [f"weight {feature.weight:g}"] * (not has_function)
        limits += [f"special {_joined(codes)}"] * bool(codes)
        lines.append(f"  {feature.name}: {'; '.join(limits)}")
        lines += [f"    {move}" for move in _transitions(feature)]
    if failure_cost is not None:
        lines += _over_time(spec, failure_cost)
    lines += [f"Rule: {rule}" for rule in spec.rules]
    if spec.outliers is not None:
        lines.append(f"Outlier limit: {spec.outliers.share:.1%} of the approved rows lie past it")
    lines += [f"Derived: {name} = {formula}" for name, formula in spec.derived]
    lines += [f"Cause: {name} = {formula} + own residual" for name, formula in spec.causes]
    lines += [_effect(spec, *effect) for effect in spec.effects]
    lines += [f"Protected: {_joined(list(spec.protected))}"] * bool(spec.protected)
    lines.append("Valid values (a row with another is invalid):")
    for column, profile, domain in zip(spec.columns, spec.profiles, spec.domains, strict=True):
        lines.append(f"  {column.name}: {domain_in_words(column, profile, domain)}")
    return Description("\n".join(lines))


def _over_time(spec: ProblemSpec, failure_cost: float) -> list[str]:
    lines = [
        f"Most actions in a plan: {spec.horizon}",
        f"Cost of ending without approval: {_number(failure_cost)}",
    ]
    for column in spec.columns:
        if column.default is not None:
            lines.append(f"State: {column.name}, {_number(column.default)} unless the row gives it")
    lines.append("Actions:")
    for action in spec.actions:
        often = {None: "any number of times", 1: "once"}.get(action.times, f"{action.times} times")
        cost = action.cost or ("by your function" if spec.cost == "function" else "1")
        figures = {"cost": cost, "chance": action.chance, "months": action.months}
        terms = [f"{name} {text.removesuffix('.0')}" for name, text in figures.items()]
        lines.append(f"  {action.name}: {'; '.join([often, *terms])}")
        if action.amount is not None:
            lines.append("    x from {} to {}, step {}".format(*map(_number, action.amount)))
        if action.requires is not None:
            lines.append(f"    requires {action.requires}")
        for word, settings in (("sets", action.sets), ("otherwise sets", action.otherwise)):
            for name, new in settings:
                lines.append(f"    {word} {name} to {new if isinstance(new, str) else new[0]}")
    return lines


def _effect(spec: ProblemSpec, source: Name, target: Name, rate: float) -> str:
    text = f"Effect: each unit of {source} moves {target} by {rate:g}"
    domain = spec.domains[[column.name for column in spec.columns].index(target)]
    limits = [_number(limit) for limit in (domain.floor, domain.ceiling) if limit is not None]
    if not limits:
        return text
    outcome = "it stops at" if target in spec.stopping else "no plan may take it past"
    return f"{text}; {outcome} {' or '.join(limits)}"


def _amount(feature: Feature) -> list[str]:
    def shown(field: str) -> str:
        return _number(getattr(feature, field)) + "*" * (field in feature.inferred)

    limits = [
        f"direction {feature.direction}",
        f"bounds {shown('low')} to {shown('high')}",
    ]
    if feature.values:
        limits.append(f"only to {_joined([_number(value) for value in feature.values])}")
    else:
        limits.append(f"step {shown('step')}")
    limits += [f"by at most {shown('max_change')}"] if feature.max_change else []
    if feature.max_percent:
        limits.append(f"by at most {_number(feature.max_percent)}% of the applicant's own value")
    return limits + ([] if feature.knots else [f"scale {shown('scale')}"])


def _levels(feature: Feature) -> list[str]:
    levels = feature.levels
    if feature.kind == "ordinal":
        limits = [f"direction {feature.direction}", " | ".join(map(str, levels))]
        return limits + [f"never to {levels[i]}" for i in feature.closed]
    if feature.transitions is None:
        return [f"to {_joined([v for i, v in enumerate(levels) if i not in feature.closed])}"]
    return []


def _transitions(feature: Feature) -> list[str]:
    levels = feature.levels
    return [
        f"from {levels[old]}: to {_joined([levels[i] for i in new if i not in feature.closed])}"
        for old, new in enumerate(feature.transitions or ())
        if new
    ]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value % 1 == 0 else f"{value:,.6g}"


def _joined(items: list[object]) -> str:
    return ", ".join(map(str, items))
