"""Which values of a column can be real, and which of those are usual.

A saved agent holds these, so every limit is rounded and rests on several people's values.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..models.columns import Column
from .arguments import listed
from .features import Valid
from .limits import MOST_LEVELS
from .profile import COMMON, Profile, few_values, known_values
from .resolve import Feature
from .schema import is_blank_text

FEW_LEVELS = 20  # in a column with more, a level that the data lacks is no sign of a mistake
_FAR_SPANS = 5.0  # a value this many times the data's range beyond it is taken for a mistake
_USUAL_SPANS = 0.25
_LONGEST_TAIL = 16.0
_ROWS_FOR_A_FLAG = 50  # with fewer, a count may be 0 or 1 by chance


@dataclass(frozen=True)
class Domain:
    """A column's valid values. A limit of None is no limit.

    Attributes:
        low, high: A number outside these makes its row invalid.
        usual_low, usual_high: A number outside these is remarked on.
        values: If the data has only a few numbers, those. Another is remarked on.
        whole: Whether the data has only whole numbers. A fraction is remarked on.
        levels: The values that are known, if they are not the column's own levels.
        new_levels: Whether a level that is not known is valid.
        missing: Whether a blank cell is valid.
        floor, ceiling: What no effect or formula may pass: the user's limits, or the data's sign.
        stated: Which of `low`, `high` and `levels` the user gave.
    """

    low: float | None = None
    high: float | None = None
    usual_low: float | None = None
    usual_high: float | None = None
    values: tuple[float, ...] = ()
    whole: bool = False
    levels: tuple[Any, ...] | None = None
    new_levels: bool = True
    missing: bool = True
    floor: float | None = None
    ceiling: float | None = None
    stated: tuple[str, ...] = ()


def infer_domain(column: Column, known: Floats, *, missing: bool, nominal: bool) -> Domain:
    """Infer a domain from `known`, the column without its missing cells and special codes.

    `nominal` says that the model reads the column's numbers as categories.
    """
    if column.kind == "opaque" or not len(known):
        return Domain(missing=missing)
    if column.kind == "level":
        return Domain(missing=missing, new_levels=len(np.unique(known)) > FEW_LEVELS)
    domain = replace(
        _ranges(known),
        values=few_values(known),
        whole=not np.any(known % 1),
        missing=missing,
    )
    seen = np.unique(known)
    is_flag = seen.tolist() == [0, 1] and len(known) >= _ROWS_FOR_A_FLAG
    if is_flag or column.dtype.startswith("bool"):
        return replace(domain, low=0.0, high=1.0, levels=(0.0, 1.0), new_levels=False)
    if nominal and len(seen) <= MOST_LEVELS:  # codes have no size to be far from
        return Domain(
            low=domain.floor,
            values=domain.values,
            levels=tuple(seen.tolist()),
            new_levels=len(seen) > FEW_LEVELS,
            missing=missing,
        )
    return domain


def _ranges(known: Floats) -> Domain:
    ordered = np.sort(known)
    trimmed = min(len(ordered) // 20, COMMON - 1)  # so that no one person sets an end
    least = float(ordered[trimmed])
    most = float(ordered[-1 - trimmed])
    lower, middle, upper = np.quantile(ordered, [0.1, 0.5, 0.9]).tolist()
    span = most - least
    floor = 0.0 if ordered[0] >= 0 else None
    ceiling = 0.0 if ordered[0] < 0 and ordered[-1] <= 0 else None

    if span == 0:
        # The few people who differ must pass, and so coarse a limit says nothing of their values.
        sizes = (100 * max(abs(most), 1.0), 1e9, 1e15)
        far = next((size for size in sizes if 2 * np.abs(ordered).max() <= size), None)
        return Domain(
            low=floor if floor is not None or far is None else -far,
            high=ceiling if ceiling is not None else far,
            usual_low=least,
            usual_high=most,
            floor=floor,
            ceiling=ceiling,
        )

    reach_down = _FAR_SPANS * span * _tail_factor(middle - least, middle - lower)
    reach_up = _FAR_SPANS * span * _tail_factor(most - middle, upper - middle)
    low = _rounded(least - reach_down, span, math.floor)
    high = _rounded(most + reach_up, span, math.ceil)
    usual_low = _rounded(least - _USUAL_SPANS * span, span / 5, math.floor)
    usual_high = _rounded(most + _USUAL_SPANS * span, span / 5, math.ceil)
    if least > 0:  # 10.974 typed for 10,974 lies near the data by any difference, but not by ratio
        usual_low = max(usual_low, _rounded(least / 2, least / 2, math.floor))
    if floor is not None:
        low = max(low, floor)
        usual_low = max(usual_low, floor)
    if ceiling is not None:
        high = min(high, ceiling)
        usual_high = min(usual_high, ceiling)
    return Domain(
        low=low,
        high=high,
        usual_low=usual_low,
        usual_high=usual_high,
        floor=floor,
        ceiling=ceiling,
    )


def _tail_factor(to_end: float, to_decile: float) -> float:
    """Allow more room on a side where the data itself has a long tail."""
    if to_end <= 0:
        return 1.0
    ratio = to_end / to_decile if to_decile > 0 else math.inf
    return math.sqrt(min(max(ratio, 1.0), _LONGEST_TAIL))


def _rounded(value: float, size: float, direction: Any) -> float:
    """Round outwards, to a multiple of the power of ten just under `size`."""
    exponent = math.floor(math.log10(size))
    return float(f"{direction(value / 10.0**exponent)}e{exponent}")


def make_domain(
    column: Column,
    data: pd.DataFrame,
    profile: Profile,
    *,
    nominal: bool,
    has_copy: bool,
) -> Domain:
    """Infer the domain of a column of the data. A model that `has_copy` reads no opaque column."""
    missing = profile.has_missing
    if column.kind == "opaque":
        missing = has_copy or bool(is_blank_text(data[column.name]).any())
    known = known_values(column, data, profile.special)
    return infer_domain(column, known, missing=missing, nominal=nominal)


def as_stated(
    domain: Domain,
    *,
    feature: Feature | None,
    derived: bool,
    caused: bool = False,
    valid: Valid | None = None,
) -> Domain:
    """Let what the user says of a column replace what was inferred."""
    if feature is not None and feature.kind != "numeric":  # it refuses other values itself
        domain = Domain(
            new_levels=domain.new_levels,
            missing=domain.missing,
            floor=domain.floor,
            ceiling=domain.ceiling,
        )
    if derived:  # a formula says what the column is, so only the user's own limits bind it
        domain = replace(domain, floor=None, ceiling=None)
    if valid is not None:
        domain = _with_valid(domain, valid)
    if feature is not None and feature.kind == "numeric":
        bounded = _with_bounds(domain, low=feature.given("low"), high=feature.given("high"))
        if not caused:
            return bounded
        # Bounds say what may be advised. They do not hold back what other changes bring about.
        floor = None if bounded.floor is None else _wider(min, domain.floor, bounded.floor)
        ceiling = None if bounded.ceiling is None else _wider(max, domain.ceiling, bounded.ceiling)
        return replace(bounded, floor=floor, ceiling=ceiling)
    return domain


def _with_bounds(domain: Domain, *, low: float | None, high: float | None) -> Domain:
    """Take in the bounds that the user gave a feature. What may be advised is valid."""
    if low is not None and "low" in domain.stated:
        domain = replace(domain, floor=low if domain.floor is None else max(low, domain.floor))
    elif low is not None:
        domain = replace(domain, floor=low, low=_wider(min, domain.low, low))
    if high is not None and "high" in domain.stated:
        ceiling = high if domain.ceiling is None else min(high, domain.ceiling)
        domain = replace(domain, ceiling=ceiling)
    elif high is not None:
        domain = replace(domain, ceiling=high, high=_wider(max, domain.high, high))
    if domain.levels == (0.0, 1.0) and (domain.low, domain.high) != (0.0, 1.0):
        return domain if "levels" in domain.stated else replace(domain, levels=None)
    return domain


def _wider(pick: Any, inferred: float | None, given: float) -> float | None:
    return None if inferred is None else float(pick(inferred, given))


def _with_valid(domain: Domain, stated: Valid) -> Domain:
    if stated.missing is not None:
        domain = replace(domain, missing=stated.missing)
    if stated.low is not None:
        domain = replace(domain, low=_finite(stated.low), floor=_finite(stated.low), levels=None)
    if stated.high is not None:
        high = _finite(stated.high)
        domain = replace(domain, high=high, ceiling=high, levels=None)
    if stated.levels is not None:
        levels = tuple(listed("levels", stated.levels))
        domain = replace(domain, levels=levels, new_levels=False, low=None, high=None)
    if stated.new_levels is not None:
        domain = replace(domain, new_levels=stated.new_levels)
    given = tuple(name for name in ("low", "high", "levels") if getattr(stated, name) is not None)
    return replace(domain, stated=given)


def _finite(limit: float) -> float | None:
    return float(limit) if math.isfinite(limit) else None
