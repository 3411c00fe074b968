"""`freeze` and `bounds`: one call's limits, for all rows or row by row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import SettingError, suggest
from .problem import Problem
from .resolve import Feature, listed
from .statement import spellings


def call_limits(problem: Problem, index: pd.Index, freeze: Any, bounds: Any) -> tuple[Array, Array]:
    """Return the floor and the ceiling of each row's features. A frozen one has the floor inf."""
    space = problem.space
    freeze, bounds = (_in_pandas(given, index) for given in (freeze, bounds))
    high = np.full((len(index), len(space)), np.inf)
    low = -high
    for name, flags in _frozen(freeze, index):
        if (i := _feature(problem, "freeze", name)) is not None:
            low[flags, i] = np.inf
    for name, least, most in _ranges(bounds, index):
        i = _feature(problem, "bounds", name)
        if i is None or space.nominal[i]:
            raise SettingError(f"bounds: {name!r} is not a Numeric or Ordinal feature.")
        least, most = (_ends(space.features[i], end, index) for end in (least, most))
        if len(index) and np.all(least > most):  # on some rows only, it leaves those no room
            raise SettingError(f"bounds[{name!r}] must have the low end first.")
        low[:, i] = np.maximum(low[:, i], space.ceil(i, np.fmax(least, -np.inf)))
        high[:, i] = np.minimum(high[:, i], space.floor(i, np.fmin(most, np.inf)))
    return low, high


def _in_pandas(given: Any, index: pd.Index) -> Any:
    """A polars table has no index, so its lines go with the rows in order."""
    if not (hasattr(given, "to_pandas") and hasattr(given, "columns")):
        return given
    if len(given) != len(index):
        raise SettingError(f"freeze or bounds has {len(given)} lines for {len(index)} rows.")
    return given.to_pandas().set_axis(index)


def _feature(problem: Problem, field: str, name: Any) -> int | None:
    """Find a feature by its name or one of its columns; None for an immutable column."""
    features = problem.space.features
    known = spellings([*problem.definition.data_columns, *problem.space.names])
    if str(name) not in known:
        raise SettingError(
            f"{field}: unknown feature {name!r}. {suggest(name, problem.space.names)}"
        )
    found = known[str(name)]
    return next((i for i, f in enumerate(features) if found in (f.name, *f.columns)), None)


def _frozen(freeze: Any, index: pd.Index) -> Iterator[tuple[Any, Any]]:
    if not isinstance(freeze, pd.DataFrame | Mapping):
        yield from ((name, slice(None)) for name in listed("freeze", freeze))
        return
    for name in freeze:
        flags = by_row("freeze", freeze[name], index).dropna()
        if not flags.isin([0, 1, False, True]).all():
            raise SettingError(f"freeze[{name!r}] must hold True or False.")
        yield name, flags.index[flags.astype(bool)]


def _ranges(bounds: Any, index: pd.Index) -> Iterator[tuple[Any, Any, Any]]:
    if bounds is None:
        return
    if not isinstance(bounds, pd.DataFrame | Mapping):
        raise SettingError("bounds must map a feature to (low, high).")
    names = bounds.columns.unique(0) if isinstance(bounds, pd.DataFrame) else bounds
    for name in names:
        given = bounds[name]
        if isinstance(given, pd.Series):  # a pair in each cell
            pairs = [_pair(name, cell) for cell in by_row("bounds", given, index)]
            given = [low for low, _ in pairs], [high for _, high in pairs]
        elif isinstance(given, pd.DataFrame):
            order = ["low", "high"] if set(given.columns) == {"low", "high"} else given.columns
            given = [given[column] for column in order]
        yield name, *_pair(name, given)


def _pair(name: Any, given: Any) -> tuple[Any, Any]:
    if np.ndim(given if not isinstance(given, tuple | list) else [0]) == 0 and pd.isna(given):
        return None, None
    if not isinstance(given, tuple | list | np.ndarray) or len(given) != 2:
        raise SettingError(f"bounds[{name!r}] must be a pair (low, high), with None for no limit.")
    return given[0], given[1]


def _ends(feature: Feature, given: Any, index: pd.Index) -> Array:
    """Return one end of a bound for each row, NaN where there is none."""
    cells = by_row("bounds", given, index)
    if feature.kind == "ordinal":
        ends = cells.astype(object).map({level: i for i, level in enumerate(feature.levels)})
    else:
        ends = pd.to_numeric(cells, errors="coerce")
    if (wrong := ends.isna() & cells.notna()).any():
        raise SettingError(f"bounds[{feature.name!r}]: {cells[wrong].iloc[0]!r} is no value of it.")
    return ends.to_numpy(float, na_value=np.nan)


def by_row(field: str, given: Any, index: pd.Index) -> pd.Series:
    """Line a value, a list or a Series up with the rows. The result is indexed by position."""
    if isinstance(given, pd.Series) and not given.index.equals(index):
        if not (given.index.is_unique and index.isin(given.index).all()):
            raise SettingError(f"{field} must have the index of the rows, with a line for each.")
        given = given.reindex(index)
    if np.ndim(given) == 0:
        return pd.Series([given]).repeat(len(index)).reset_index(drop=True)
    if len(given) != len(index):
        raise SettingError(f"{field} has {len(given)} values for {len(index)} rows.")
    return pd.Series(given).reset_index(drop=True)
