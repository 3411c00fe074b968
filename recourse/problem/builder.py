"""From a user's arguments and data to the parts of a `Definition`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import ProblemError, is_number
from ..models.columns import Column, Name
from .domains import Domain, as_feature_levels, infer_domain, with_bounds, with_stated
from .features import Categorical, Numeric, OneHot, Ordinal, Spec, Valid
from .inference import COMMON, infer_column
from .limits import MOST_LEVELS, MOST_LEVELS_IN_ALL, check_limit
from .profile import Profile, blank, few_values, make_profile, without_loners
from .resolve import (
    Feature,
    given_bounds,
    listed,
    resolve_categorical,
    resolve_numeric,
    resolve_onehot,
    resolve_ordinal,
    with_values,
)
from .schema import Schema, cast, column_values, is_blank_text, plain
from .scoring import Judge
from .statement import Statement


class Builder:
    def __init__(
        self, data: pd.DataFrame, inputs: list[Name], statement: Statement, special: Any, wary: bool
    ) -> None:
        self._wary = wary
        self.data, self.statement, self.special = data, statement, special
        names = dict.fromkeys([*inputs, *statement.used])
        self.schema = Schema([self._column(name) for name in names], len(inputs))
        self.profiles = [self._profile(column) for column in self.schema.columns]
        self._check_links()

    def _column(self, name: Name) -> Column:
        spec = self.statement.features.get(name)
        declared = listed(f"features[{name!r}]", spec.levels) if isinstance(spec, Ordinal) else []
        check_limit(f"features[{name!r}]", len(declared), "levels", MOST_LEVELS)
        named = name in self.statement.used
        if named and self.data[name].dtype != "category":  # a code need not be in the data
            declared += [code for code in self._codes(name) if isinstance(code, str)]
        column = infer_column(name, self.data[name], named, declared, self._wary)
        if column.kind != "level":
            return column
        return replace(column, rare=self._rare(name, column.levels))

    def _rare(self, name: Name, levels: tuple[Any, ...]) -> tuple[Any, ...]:
        """List the levels that few people hold, and that the user's own words do not name."""
        counts = self.data[name].value_counts(sort=False)
        few = (counts <= 1) | ((counts < COMMON) & (counts < len(self.data) / 20))
        # A flag or a bin of amounts is nobody's own.
        scarce = [
            level
            for level in map(plain, counts.index[few])
            if isinstance(level, str | int | float) and level not in (0, 1)
        ]
        if not scarce:
            return ()
        rare = set(scarce) - {*self._codes(name), *self.statement.levels_named(name)}
        return tuple(level for level in levels if level in rare)

    def columns(self, features: list[Feature], domains: list[Domain]) -> list[Column]:
        """Return the schema's columns, now that it is known which numbers are levels."""
        nominal = {
            column.name: domain.levels
            for column, domain in zip(self.schema.columns, domains, strict=True)
            if domain.levels is not None
        }
        nominal |= {f.name: f.levels for f in features if f.kind == "categorical"}
        return [
            replace(column, rare=self._rare(column.name, nominal[column.name]))
            if column.kind == "number" and column.name in nominal
            else column
            for column in self.schema.columns
        ]

    def _codes(self, name: Name) -> list[Any]:
        own = getattr(self.statement.features.get(name), "special", None)
        return [*listed("special", self.special), *listed(f"features[{name!r}]: special", own)]

    def _values(self, column: Column) -> Array:
        return column_values(column, self.data[column.name], {})

    def _profile(self, column: Column) -> Profile:
        codes = self._codes(column.name)
        if column.kind == "number":
            held = pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").dropna().tolist()
            own = getattr(self.statement.features.get(column.name), "special", None)
            if not all(is_number(code) for code in listed("special", own)):
                raise ProblemError(f"features[{column.name!r}]: special must list numbers.")
            held = np.array(held, np.float32).tolist() if column.single else held
        else:
            held = [column.codes[code] for code in codes if code in column.codes]
        return make_profile(column, self._values(column), tuple(sorted(set(map(float, held)))))

    def _check_links(self) -> None:
        features = self.statement.features
        stepped = [name for name, spec in features.items() if isinstance(spec, Ordinal)]
        sources = [("effects", a) for a, *_ in self.statement.effects if a not in stepped]
        targets = [("effects", b) for _, b, _ in self.statement.effects]
        for field, name in [*sources, *targets, *(("derived", n) for n in self.statement.derived)]:
            kind = self.schema.columns[self.schema.position[name]].kind
            if kind != "number" or not isinstance(features.get(name), Numeric | None):
                raise ProblemError(
                    f"{field}: {name!r} must hold amounts. Only an effect's source may be Ordinal."
                )

    def features(self, judge: Judge, nominal: set[int], percentile: bool) -> list[Feature]:
        """`nominal` are the columns that the model is known to read as categories."""
        features = []
        for name, spec in self.statement.features.items():
            places = [self.schema.position[column] for column in self.statement.columns_of[name]]
            if isinstance(spec, OneHot):
                features.append(self._onehot(name, spec, places))
                continue
            column, profile = self.schema.columns[places[0]], self.profiles[places[0]]
            spec = spec or self._inferred(column, places[0] in nominal)
            values = self._values(column)
            known = values[~blank(values, profile.special)]
            if isinstance(spec, Numeric):
                declared = spec.special is not None or self.special is not None
                feature = self._numeric(column, spec, known, declared, percentile)
            else:
                feature = _with_levels(column, spec, profile, known, judge, places[0])
            features.append(feature)
        check_limit(
            "features", sum(len(f.levels) for f in features), "levels in all", MOST_LEVELS_IN_ALL
        )
        return features

    def _numeric(
        self, column: Column, spec: Numeric, known: Array, codes_declared: bool, percentile: bool
    ) -> Feature:
        usable = known
        if column.kind == "number" and len(known):
            usable = without_loners(known)
        feature = resolve_numeric(
            column, spec, usable, codes_declared=codes_declared, percentile=percentile
        )
        stated = self.statement.valid.get(column.name)
        if not isinstance(stated, Valid):
            return with_values(feature, few_values(known))
        # What the user calls invalid is never advised.
        limits = with_stated(Domain(), column, stated)
        if limits.low is not None:
            feature = replace(feature, low=max(feature.low, limits.low))
        if limits.high is not None:
            feature = replace(feature, high=min(feature.high, limits.high))
        if feature.low > feature.high:
            raise ProblemError(f"valid[{column.name!r}] leaves no value within its bounds.")
        return with_values(feature, limits.levels or few_values(known))

    def domains(self, features: list[Feature], nominal: set[int], has_copy: bool) -> list[Domain]:
        """`nominal` is as for `features`. A model that has a copy reads no opaque column."""
        for name in self.statement.valid:
            if name not in self.schema.position:
                raise ProblemError(f"valid: neither the model nor the problem reads {name!r}.")
        by_name = {feature.name: feature for feature in features if feature.kind != "onehot"}
        domains = []
        for j, (column, profile) in enumerate(zip(self.schema.columns, self.profiles, strict=True)):
            values = self._values(column)
            missing = profile.has_missing
            if column.kind == "opaque":
                missing = has_copy or bool(is_blank_text(self.data[column.name]).any())
            known = values[~blank(values, profile.special)]
            feature = by_name.get(column.name)
            is_code = j in nominal and (feature is None or feature.kind != "numeric")
            domain = infer_domain(column, known, missing=missing, nominal=is_code)
            if feature is not None and feature.kind != "numeric" and column.kind == "number":
                domain = as_feature_levels(domain)
            if column.name in self.statement.derived:
                # A formula says what the column is, so only the user's own limits bind it.
                domain = replace(domain, floor=None, ceiling=None)
            domain = with_stated(domain, column, self.statement.valid.get(column.name, Valid()))
            if feature is not None and feature.kind == "numeric":
                domain = with_bounds(domain, *self._given_bounds(feature.name))
            domains.append(domain)
        return domains

    def _given_bounds(self, name: Name) -> tuple[float | None, float | None]:
        bounds = getattr(self.statement.features[name], "bounds", None)
        return given_bounds(f"features[{name!r}]", bounds)

    def _onehot(self, name: Name, spec: OneHot, places: list[int]) -> Feature:
        columns = [self.schema.columns[j] for j in places]
        if any(column.kind != "number" for column in columns):
            raise ProblemError(f"features[{name!r}]: its columns must be numbers or booleans.")
        cells = np.column_stack([self._values(column) for column in columns])
        return resolve_onehot(name, spec, [column.name for column in columns], cells)

    def _inferred(self, column: Column, nominal: bool) -> Numeric | Ordinal | Categorical:
        if column.ordered:
            return Ordinal(column.levels)
        flag = column.dtype.startswith("bool")
        return Categorical() if column.kind == "level" or nominal or flag else Numeric()


def _with_levels(
    column: Column, spec: Spec, profile: Profile, known: Array, judge: Judge, position: int
) -> Feature:
    held = np.unique(known)
    check_limit(f"features[{column.name!r}]", len(held), "levels", MOST_LEVELS)
    if column.kind == "level":
        seen = [column.levels[int(code)] for code in held]
    else:
        seen = [float(str(v)) if column.single else v for v in cast(held, column.dtype)]
        seen = listed("levels", seen)
    if isinstance(spec, Ordinal):
        feature = resolve_ordinal(column, spec, seen)
    else:
        assert isinstance(spec, Categorical)
        listed_only = [v for v in column.levels if v not in seen]  # a category dtype's spare levels
        spare = [v for v in listed_only if column.codes[v] not in profile.special]
        feature = resolve_categorical(column, spec, [*seen, *spare])
        if spec.levels is None and spec.transitions is None:
            feature = replace(feature, closed=tuple(feature.levels.index(v) for v in spare))
    cells = np.array([column.codes.get(level, level) for level in feature.levels], float)
    closed = blank(cells, profile.special)
    untried = np.array([level not in seen for level in feature.levels])
    if judge.typical is not None and untried.any():  # never advise what the model would refuse
        trials = np.repeat(judge.typical, untried.sum(), axis=0)
        trials[:, position] = cells[untried]
        closed[untried] |= np.isnan(judge(trials).score)
    return replace(
        feature, closed=tuple(sorted({*feature.closed, *np.flatnonzero(closed).tolist()}))
    )
