"""Check what the user said about a feature, and fill in the rest from the data."""

import math
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import ProblemError, is_number, suggest
from ..models.columns import Column, Name
from .arguments import check_numbers, listed
from .features import Categorical, Direction, FeatureSpec, Numeric, OneHot, Ordinal, Valid
from .gate import Gate
from .limits import MOST_LEVELS, check_limit
from .profile import (
    Profile,
    blank,
    coarse,
    default_bounds,
    few_values,
    known_values,
    robust_scale,
    round_step,
    suspected_codes,
    without_loners,
)
from .schema import column_values, plain
from .table import cast

_PERCENTAGE = re.compile(r"\s*((?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*%\s*")


@dataclass(frozen=True)
class Feature:
    """A feature with nothing left to infer. Levels are referred to by their positions."""

    name: Name
    kind: Literal["numeric", "ordinal", "categorical", "onehot"]
    columns: tuple[Name, ...]
    weight: float
    direction: Direction = "any"
    low: float = 0.0
    high: float = 0.0
    step: float = 1.0
    max_change: float | None = None
    scale: float = 1.0
    inferred: tuple[str, ...] = ()
    knots: tuple[float, ...] = ()  # with `shares`, the distribution for the percentile cost
    shares: tuple[float, ...] = ()
    levels: tuple[Any, ...] = ()
    closed: tuple[int, ...] = ()  # levels that nothing may become
    transitions: tuple[tuple[int, ...], ...] | None = None
    values: tuple[float, ...] = ()  # if any, an amount takes these and not the multiples of `step`
    max_percent: float | None = None  # in place of `max_change`: of the applicant's own value

    def given(self, field: str) -> float | None:
        """Return an amount's `low`, `high`, `step` or `scale`, or None if it was inferred."""
        return None if field in self.inferred else float(getattr(self, field))


def resolve_feature(
    name: Name,
    stated: FeatureSpec | None,
    *,
    places: list[int],
    data: pd.DataFrame,
    gate: Gate,
    profiles: list[Profile],
    nominal: Set[int],
    valid: Valid,
    codes_declared: bool,
    percentile: bool,
) -> Feature:
    """Resolve a feature whose columns lie at `places` in the gate's schema.

    Args:
        stated: What the user says of it. With None, even its kind is inferred.
        nominal: The columns whose numbers the model reads as categories.
        valid: What the user calls valid. No other amount is advised.
        codes_declared: Whether the problem lists special codes for all its columns.
        percentile: Whether the cost is the shift in percentile.
    """
    if isinstance(stated, OneHot):
        return _resolve_onehot(name, stated, [gate.schema.columns[j] for j in places], data)
    (j,) = places
    column = gate.schema.columns[j]
    special = profiles[j].special
    known = known_values(column, data, special)
    if stated is None and column.ordered:
        stated = Ordinal(column.levels)
    elif stated is None:
        has_levels = column.kind == "level" or j in nominal or column.dtype.startswith("bool")
        stated = Categorical() if has_levels else Numeric()
    if not isinstance(stated, Numeric):
        return _resolve_levels(column, stated, known, special=special, gate=gate)

    feature = resolve_numeric(
        column,
        stated,
        without_loners(known) if len(known) else known,
        codes_declared=codes_declared or stated.special is not None,
        percentile=percentile,
    )
    low = feature.low if valid.low is None else max(feature.low, float(valid.low))
    high = feature.high if valid.high is None else min(feature.high, float(valid.high))
    if low > high:
        raise ProblemError(f"valid[{name!r}] leaves no value within its bounds.")
    values = listed("levels", valid.levels) or few_values(known)
    return with_values(replace(feature, low=low, high=high), values)


def resolve_numeric(
    column: Column, spec: Numeric, known: Floats, *, codes_declared: bool, percentile: bool
) -> Feature:
    """`known` is the column without its missing cells and special codes."""
    where = f"features[{column.name!r}]"
    if column.kind != "number":
        raise ProblemError(
            f"{where} is Numeric, but the column has the dtype {column.dtype}. "
            "Use Ordinal or Categorical, or convert the column to numbers."
        )
    if not len(known):
        raise ProblemError(f"{where}: the column has no values besides missing and special ones.")
    low, high = _given_bounds(where, spec.bounds)
    guessed = {"low": low, "high": high, "step": spec.step, "scale": spec.scale}
    if None in (low, high):
        if not codes_declared and (codes := suspected_codes(known)):
            raise ProblemError(
                f"{where}: {[int(code) for code in codes]} look like codes, not amounts. "
                "List them in special=, or pass special=() if they are amounts."
            )
        least, most = default_bounds(known)
        low = least if low is None else low
        high = most if high is None else high
    step = _positive(where, "step", spec.step) or round_step(known)
    assert low is not None
    assert high is not None
    _check_grid(where, low, high, step)
    knots = np.unique([low, *coarse(known, 199), high]) if percentile else np.empty(0)
    max_change, max_percent = _max_change(where, spec.max_change)
    return Feature(
        name=column.name,
        kind="numeric",
        columns=(column.name,),
        weight=_weight(where, spec.weight),
        direction=_direction(where, spec.direction),
        low=low,
        high=high,
        step=step,
        max_change=max_change,
        max_percent=max_percent,
        scale=_positive(where, "scale", spec.scale) or robust_scale(known),
        inferred=tuple(field for field, value in guessed.items() if value is None),
        knots=tuple(knots.tolist()),
        shares=tuple((np.searchsorted(np.sort(known), knots, "right") / len(known)).tolist()),
    )


def _max_change(where: str, given: Any) -> tuple[float | None, float | None]:
    """Return the limit as an amount and as a percentage. At least one of them is None."""
    if given is None:
        return None, None
    if is_number(given) and given > 0:
        return float(given), None
    match = _PERCENTAGE.fullmatch(given) if isinstance(given, str) else None
    if match and 0 < float(match[1]) < math.inf:
        return None, float(match[1])
    raise ProblemError(
        f'{where}: max_change must be a number above 0, or a percentage such as "10%", '
        f"not {given!r}."
    )


def with_values(feature: Feature, values: Sequence[float]) -> Feature:
    """Keep an amount with no given step to the few `values` that its column takes."""
    if feature.kind != "numeric" or "step" not in feature.inferred:
        return feature
    ordered = sorted(set(map(float, values)))
    all_whole_numbers = feature.step == 1 and set(np.diff(ordered)) == {1.0}
    if all_whole_numbers or not any(feature.low <= value <= feature.high for value in ordered):
        return feature
    return replace(feature, values=tuple(ordered))


def _given_bounds(where: str, bounds: Any) -> tuple[float | None, float | None]:
    ends = [None, None] if bounds is None else listed(f"{where}: bounds", bounds)
    if len(ends) != 2 or not all(end is None or is_number(end) for end in ends):
        raise ProblemError(
            f"{where}: bounds must be two finite numbers (low, high), not {bounds!r}. "
            "Give None for an end that should come from the data."
        )
    low, high = (None if end is None else float(end) for end in ends)
    return low, high


def _check_grid(where: str, low: float, high: float, step: float) -> None:
    if low > high:
        raise ProblemError(f"{where}: bounds ({low:g}, {high:g}) must have the low end first.")
    if max(abs(low), abs(high)) / step > 2**50:
        raise ProblemError(f"{where}: step {step:g} is too fine for its bounds. Use a larger one.")
    if math.ceil(low / step - 1e-9) > math.floor(high / step + 1e-9):
        raise ProblemError(
            f"{where}: no multiple of step {step:g} lies within bounds ({low:g}, {high:g}). "
            "Use a smaller step or wider bounds."
        )


def _resolve_levels(
    column: Column,
    spec: Ordinal | Categorical,
    known: Floats,
    *,
    special: tuple[float, ...],
    gate: Gate,
) -> Feature:
    where = f"features[{column.name!r}]"
    held = np.unique(known)
    check_limit(where, len(held), "levels", MOST_LEVELS)
    if column.kind == "level":
        seen = [column.levels[int(code)] for code in held]
    else:
        seen = [float(str(v)) if column.single else plain(v) for v in cast(held, column.dtype)]

    spare = []  # the levels that only the column's dtype lists
    if isinstance(spec, Ordinal):
        feature = _resolve_ordinal(column, spec, seen)
    elif column.kind == "number":  # a number need not be in the data to be a level
        declared = listed(f"{where}: levels", spec.levels)
        check_numbers(where, column, declared)
        levels = sorted({*seen, *declared})
        feature = _nominal(
            column.name, kind="categorical", columns=(column.name,), spec=spec, levels=levels
        )
    else:
        spare = [v for v in column.levels if v not in seen and column.codes[v] not in special]
        feature = _nominal(
            column.name,
            kind="categorical",
            columns=(column.name,),
            spec=spec,
            levels=[*seen, *spare],
        )
        if spec.levels is not None or spec.transitions is not None:
            spare = []  # the user has said which may be advised

    cells = np.array([column.codes.get(level, level) for level in feature.levels], float)
    closed = blank(cells, special) | [level in spare for level in feature.levels]
    closed[list(feature.closed)] = True
    untried = np.array([level not in seen for level in feature.levels])
    if gate.typical is not None and untried.any():  # never advise what the model would refuse
        trials = np.repeat(gate.typical, untried.sum(), axis=0)
        trials[:, gate.schema.position[column.name]] = cells[untried]
        closed[untried] |= np.isnan(gate.verdict(trials).score)
    return replace(feature, closed=tuple(np.flatnonzero(closed).tolist()))


def _resolve_ordinal(column: Column, spec: Ordinal, seen: list[Any]) -> Feature:
    where = f"features[{column.name!r}]"
    levels = listed(f"{where}: levels", spec.levels)
    if isinstance(spec.levels, set | frozenset) or not 2 <= len(set(levels)) == len(levels):
        raise ProblemError(f"{where}: levels must be a list of two or more distinct levels.")
    check_numbers(where, column, levels)
    for level in seen:
        if level not in levels:
            raise ProblemError(
                f"{where}: the data has the level {level!r}, which levels leaves out. "
                "Add it to levels, or to special if it has no place in the order."
            )
    return Feature(
        name=column.name,
        kind="ordinal",
        columns=(column.name,),
        weight=_weight(where, spec.weight),
        direction=_direction(where, spec.direction),
        high=len(levels) - 1,
        levels=tuple(levels),
    )


def _resolve_onehot(name: Name, spec: OneHot, columns: list[Column], data: pd.DataFrame) -> Feature:
    where = f"features[{name!r}]"
    if any(column.kind != "number" for column in columns):
        raise ProblemError(f"{where}: its columns must be numbers or booleans.")
    cells = np.column_stack([column_values(column, data[column.name], {}) for column in columns])
    cells = cells[~np.isnan(cells).any(axis=1)]
    if not np.isin(cells, (0, 1)).all() or np.any(cells.sum(axis=1) > 1):
        raise ProblemError(f"{where}: its columns must hold 0 or 1, with at most one 1 in a row.")
    names = tuple(column.name for column in columns)
    levels = list(names)
    if spec.dropped is not None or np.any(cells.sum(axis=1) == 0):
        levels.append(spec.dropped or "other")
    if len(set(levels)) != len(levels):
        raise ProblemError(f"{where}: a level is named twice. Give dropped= a name of its own.")
    return _nominal(name, kind="onehot", columns=names, spec=spec, levels=levels)


def _nominal(
    name: Name,
    kind: Literal["categorical", "onehot"],
    columns: tuple[Name, ...],
    spec: Categorical | OneHot,
    levels: list[Any],
) -> Feature:
    where = f"features[{name!r}]"
    check_limit(where, len(levels), "levels", MOST_LEVELS)
    if not levels:
        raise ProblemError(f"{where} has no levels besides missing and special ones.")

    def places(field: str, given: Any) -> tuple[int, ...]:
        for level in (wanted := listed(f"{where}: {field}", given)):
            if level not in levels:
                raise ProblemError(
                    f"{where}: {field} names {level!r}, which is not a level in the data. "
                    f"{suggest(level, levels)}"
                )
        return tuple(levels.index(level) for level in wanted)

    allowed = places("levels", levels if spec.levels is None else spec.levels)
    transitions = None
    if spec.transitions is not None:
        if not isinstance(spec.transitions, Mapping):
            raise ProblemError(f"{where}: transitions must map a level to those it may become.")
        places("transitions", list(spec.transitions))
        transitions = tuple(places("transitions", spec.transitions.get(old)) for old in levels)
    return Feature(
        name=name,
        kind=kind,
        columns=columns,
        weight=_weight(where, spec.weight),
        high=len(levels) - 1,
        levels=tuple(levels),
        closed=tuple(sorted(set(range(len(levels))) - set(allowed))),
        transitions=transitions,
    )


def _positive(where: str, field: str, value: Any) -> float | None:
    if value is not None and not (is_number(value) and value > 0):
        raise ProblemError(f"{where}: {field} must be a number above 0, not {value!r}.")
    return None if value is None else float(value)


def _weight(where: str, value: Any) -> float:
    if not (is_number(value) and value >= 0):
        raise ProblemError(f"{where}: weight must be a number, 0 or more, not {value!r}.")
    return float(value)


def _direction(where: str, value: Direction) -> Direction:
    if value not in ("any", "up", "down"):
        raise ProblemError(f"{where}: direction must be 'any', 'up' or 'down', not {value!r}.")
    return value
