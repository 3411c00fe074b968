"""Migration of what version 0.1.0 stored: saved agents of format 2, and records of format 1.

That version knew no valid values, no limits on effects and no short lists of values. It skipped
a rule that read a missing cell, and it let a few people's values set a scale.
"""

from dataclasses import replace

from ..models.columns import Column
from .domains import FEW_LEVELS, Domain, as_stated
from .features import Numeric
from .outliers import grow_forest
from .problem import Problem
from .profile import Profile, known_values, robust_scale
from .resolve import Feature, resolve_numeric, with_values
from .spec import ProblemSpec

_FAR_SCALES = 10_000  # the stored quantiles say nothing of a column's tails
_FEW_QUANTILES = 5


def as_released(problem: Problem) -> ProblemSpec:
    """Return the specification that version 0.1.0 gave the same arguments and data."""
    spec = problem.spec
    profiles = list(spec.profiles)
    features = {feature.name: replace(feature, values=()) for feature in spec.features}
    for j, column in enumerate(spec.columns):
        if column.kind != "number" or problem.data is None:
            continue
        known = known_values(column, problem.data, profiles[j].special)
        if not len(known):
            continue
        profiles[j] = replace(profiles[j], scale=robust_scale(known))
        feature = features.get(column.name)
        if feature is not None and feature.kind == "numeric":
            features[column.name] = resolve_numeric(
                column,
                _as_given(feature),
                known,
                codes_declared=True,
                percentile=spec.cost == "percentile",
            )
    domains = tuple(Domain() for _ in profiles)
    forest = spec.outliers
    if forest is not None and problem.data is not None:
        forest = grow_forest(
            forest.share,
            problem.gate,
            problem.data,
            profiles=profiles,
            domains=domains,
            protected=spec.protected,
        )
    return replace(
        spec,
        columns=tuple(replace(column, rare=()) for column in spec.columns),
        profiles=tuple(profiles),
        features=tuple(features.values()),
        outliers=forest,
        domains=domains,
        stopping=(),
        skips_unchecked_rules=True,
    )


def _as_given(feature: Feature) -> Numeric:
    return Numeric(
        direction=feature.direction,
        bounds=(feature.given("low"), feature.given("high")),
        step=feature.given("step"),
        max_change=f"{feature.max_percent}%" if feature.max_percent else feature.max_change,
        scale=feature.given("scale"),
        weight=feature.weight,
    )


def upgraded(spec: ProblemSpec) -> ProblemSpec:
    """Give a stored specification today's safeguards, as far as its quantiles allow."""
    by_name = {feature.name: feature for feature in spec.features if feature.kind != "onehot"}
    derived = dict(spec.derived)
    domains = []
    for column, profile in zip(spec.columns, spec.profiles, strict=True):
        feature = by_name.get(column.name)
        domain = _domain(column, profile)
        domains.append(as_stated(domain, feature=feature, derived=column.name in derived))
        if feature is not None and feature.kind == "numeric":
            by_name[column.name] = with_values(feature, _few_values(feature, profile))
    features = [by_name.get(feature.name, feature) for feature in spec.features]
    return replace(spec, features=tuple(features), domains=tuple(domains))


def _domain(column: Column, profile: Profile) -> Domain:
    if column.kind == "opaque":
        return Domain()
    if column.kind == "level":
        return Domain(missing=profile.has_missing, new_levels=len(profile.points) > FEW_LEVELS)
    least = profile.points[0]
    reach = _FAR_SCALES * profile.scale
    floor = 0.0 if least >= 0 else None
    return Domain(
        low=0.0 if least > 0 else float(f"{least - reach:.1g}"),
        high=float(f"{2 * abs(profile.points[-1]) + reach:.1g}"),
        usual_low=floor,
        missing=profile.has_missing,
        floor=floor,
    )


def _few_values(feature: Feature, profile: Profile) -> list[float]:
    values = sorted(set(profile.points))
    covers = values[0] <= feature.low and feature.high <= values[-1]
    return values if covers and 2 <= len(values) <= _FEW_QUANTILES else []
