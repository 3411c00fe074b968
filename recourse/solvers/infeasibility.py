"""Which single limit makes a plan impossible. One is named only if a plan without it is seen."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..envs.actions import Actions
from ..problem.query import Query
from ..problem.resolve import Feature
from ..search.searcher import Searcher


def blocking_limits(query: Query) -> list[str]:
    """Return for each applicant the first limit whose lifting allows a plan, or ""."""
    named = [""] * len(query)
    left = np.arange(len(query))
    for name, changes, freed in _limits(query):
        eased = _eased(query.select(left), changes, freed)
        found = Searcher(Actions(eased.problem), beam=2, tighten=False)(eased)
        for row in left[found.row].tolist():
            named[row] = name
        left = np.delete(left, found.row)
        if not len(left):
            break
    return named


def _eased(query: Query, changes: dict[str, Any], freed: int | None) -> Query:
    problem = query.problem.variant(replace(query.problem.spec, **changes))
    floor = query.floor.copy()
    ceiling = query.ceiling.copy()
    if freed is not None:
        floor[:, freed] = -np.inf
        ceiling[:, freed] = np.inf
    narrowed = query.narrowed
    if narrowed is not None and "domains" in changes:
        narrowed = None
    return replace(query, problem=problem, n_plans=1, narrowed=narrowed).limited(floor, ceiling)


def _limits(query: Query) -> Iterator[tuple[str, dict[str, Any], int | None]]:
    """List each limit's name, and the change of problem or the freed feature that lifts it."""
    spec = query.problem.spec
    limited = np.isfinite(query.floor) | np.isfinite(query.ceiling) | (query.floor > 0)
    for i in np.flatnonzero(limited.any(axis=0)).tolist():
        yield f"this call's freeze or bounds on {spec.features[i].name}", {}, i
    for j in query.problem.formulas.followers:
        free = replace(spec.domains[j], floor=None, ceiling=None)
        if free != spec.domains[j] or _is_narrowed(query, j):
            domains = (*spec.domains[:j], free, *spec.domains[j + 1 :])
            name = spec.columns[j].name
            yield f"the limit on {name}, which follows other changes", {"domains": domains}, None
    if query.problem.max_changes < len(spec.features):
        yield f"max_changes ({spec.max_changes})", {"max_changes": None}, None
    if spec.outliers is not None:
        yield "the outlier limit", {"outliers": None}, None
    for rule in spec.rules:
        yield f"the rule {rule}", {"rules": tuple(r for r in spec.rules if r != rule)}, None
    for i, feature in enumerate(spec.features):
        for name, eased in _feature_limits(feature):
            features = (*spec.features[:i], eased, *spec.features[i + 1 :])
            yield f"the {name} of {feature.name}", {"features": features}, None


def _is_narrowed(query: Query, j: int) -> bool:
    if query.narrowed is None:
        return False
    limits = query.narrowed[:, query.problem.formulas.followers.index(j)]
    return bool(np.any(limits != (-np.inf, np.inf)))


def _feature_limits(feature: Feature) -> Iterator[tuple[str, Feature]]:
    if feature.values:
        yield "short list of values", replace(feature, values=())
    if feature.max_change or feature.max_percent:
        yield "max_change", replace(feature, max_change=None, max_percent=None)
    if feature.kind == "numeric":
        span = 4 * max(feature.high - feature.low, feature.scale, feature.step)
        low = max(feature.low - span, 0.0 if feature.low >= 0 else -np.inf)
        for end, eased in (
            ("low", replace(feature, low=low)),
            ("high", replace(feature, high=feature.high + span)),
        ):
            if eased != feature:
                side = "lower" if end == "low" else "upper"
                yield f"{'inferred ' * (end in feature.inferred)}{side} bound", eased
    elif feature.kind != "ordinal" and (feature.closed or feature.transitions):
        yield "choice of levels", replace(feature, closed=(), transitions=None)
    if feature.direction != "any":
        yield "direction", replace(feature, direction="any")
