"""`freeze` and `bounds`: one call's limits, for all rows or row by row."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..errors import SettingError, suggest
from .arguments import listed, spellings
from .problem import Problem


class CallLimits(NamedTuple):
    """One call's limits for each row. What is frozen has the floor inf."""

    floor: Floats  # (rows, features)
    ceiling: Floats
    followers: Floats | None  # (rows, followers, 2), on what effects and formulas move; or no limit
    amounts: Floats | None = None  # (rows, actions, 2), in a problem with actions
    cells: Floats | None = None  # (rows, columns, 2), on what those actions set


def call_limits(problem: Problem, index: pd.Index, freeze: Any, bounds: Any) -> CallLimits:
    space = problem.space
    high = np.full((len(index), len(space)), np.inf)
    low = -high
    if isinstance(freeze, tuple) and not freeze and bounds is None:
        return CallLimits(floor=low, ceiling=high, followers=None)
    freeze = in_pandas(freeze, index)
    bounds = in_pandas(bounds, index)
    if problem.over_time:
        return _limits_over_time(problem, index, freeze, bounds)
    followers = np.tile([-np.inf, np.inf], (len(index), len(problem.formulas.followers), 1))
    for name, flags in frozen_rows(freeze, index):
        i, k = _places(problem, "freeze", name)
        if i is not None:
            low[flags, i] = np.inf
        if k is not None:
            followers[flags, k] = np.inf, -np.inf
    for name, least, most in bounded_ends(bounds, index):
        i, k = _places(problem, "bounds", name)
        if k is None and (i is None or space.nominal[i]):
            raise SettingError(f"bounds: {name!r} is not a Numeric or Ordinal feature.")
        levels = () if i is None else space.features[i].levels
        least, most = _both_ends(name, levels, least, most, index)
        if i is not None:
            low[:, i] = np.maximum(low[:, i], space.ceil(i, least))
            high[:, i] = np.minimum(high[:, i], space.floor(i, most))
        if k is not None:
            followers[:, k, 0] = np.maximum(followers[:, k, 0], least)
            followers[:, k, 1] = np.minimum(followers[:, k, 1], most)
    unlimited = (followers == (-np.inf, np.inf)).all()
    return CallLimits(floor=low, ceiling=high, followers=None if unlimited else followers)


def _limits_over_time(problem: Problem, index: pd.Index, freeze: Any, bounds: Any) -> CallLimits:
    """A name may be an action's, a feature's or a column's. A column's limits bind all actions."""
    space = problem.space
    dynamics = problem.dynamics
    amounts = np.tile([-np.inf, np.inf], (len(index), len(dynamics), 1))
    cells = np.tile([-np.inf, np.inf], (len(index), len(problem.schema.columns), 1))
    for name, flags in frozen_rows(freeze, index):
        action, columns = action_places(problem, "freeze", name)
        if action is not None:
            amounts[flags, action] = np.inf, -np.inf
        for j in columns:
            cells[flags, j] = np.inf, -np.inf
    for name, least, most in bounded_ends(bounds, index):
        action, columns = action_places(problem, "bounds", name)
        is_feature = action is not None and action < len(space)
        levels = space.features[action].levels if action is not None and is_feature else ()
        limited = []
        if action is not None and dynamics.has_amount[action]:
            limited += [] if is_feature and space.nominal[action] else [amounts[:, action]]
        if not levels:
            limited += [cells[:, j] for j in columns if problem.schema.columns[j].kind == "number"]
        if not limited and (action is not None or columns):
            raise SettingError(f"bounds: {name!r} has no amounts or ordered levels to limit.")
        least, most = _both_ends(name, levels, least, most, index)
        for ends in limited:
            ends[:, 0] = np.maximum(ends[:, 0], least)
            ends[:, 1] = np.minimum(ends[:, 1], most)
    floor, ceiling = amounts[:, : len(space)].transpose(2, 0, 1)
    return CallLimits(floor=floor, ceiling=ceiling, followers=None, amounts=amounts, cells=cells)


def action_places(problem: Problem, field: str, name: Any) -> tuple[int | None, list[int]]:
    """Find a name among a problem's actions and features, and list the columns that it names."""
    names = problem.dynamics.names
    position = problem.schema.position
    known = spellings([*problem.spec.data_columns, *position, *names])
    if str(name) not in known:
        raise SettingError(f"{field}: unknown action or column {name!r}. {suggest(name, known)}")
    found = known[str(name)]
    for i, feature in enumerate(problem.space.features):
        if found in (feature.name, *feature.columns):
            return i, problem.space.columns[i]
    if found in names and found in position:
        raise SettingError(f"{field}: {name!r} is both an action and a column. Rename the action.")
    if found in names:
        return names.index(found), []
    return None, [position[found]] if found in position else []


def _both_ends(
    name: Any, levels: tuple[Any, ...], least: Any, most: Any, index: pd.Index
) -> tuple[Floats, Floats]:
    low = np.fmax(_ends(name, levels, least, index), -np.inf)
    high = np.fmin(_ends(name, levels, most, index), np.inf)
    if len(index) and np.all(low > high):  # on some rows only, it leaves those no room
        raise SettingError(f"bounds[{name!r}] must have the low end first.")
    return low, high


def personal_weights(problem: Problem, index: pd.Index, given: Any) -> Floats | None:
    """Return what each row's cost of each feature, and then of each action, is multiplied by."""
    if given is None:
        return None
    given = in_pandas(given, index, "weights")
    if not isinstance(given, pd.DataFrame | Mapping):
        raise SettingError("weights must map a feature or an action to a number.")
    names = problem.dynamics.names if problem.over_time else problem.space.names
    known = spellings(names)
    weights = np.ones((len(index), len(names)))
    for name in given:
        if str(name) not in known:
            raise SettingError(f"weights: {name!r} cannot be weighted. {suggest(name, names)}")
        cells = by_row("weights", given[name], index)
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        is_given = cells.notna().to_numpy()
        if not (np.isfinite(numbers) & (numbers > 0))[is_given].all():
            raise SettingError(f"weights[{name!r}] must hold numbers above 0.")
        weights[is_given, names.index(known[str(name)])] = numbers[is_given]
    return weights


def in_pandas(given: Any, index: pd.Index, field: str = "freeze or bounds") -> Any:
    """A polars table has no index, so its lines go with the rows in order."""
    if not (hasattr(given, "to_pandas") and hasattr(given, "columns")):
        return given
    if len(given) != len(index):
        raise SettingError(f"{field} has {len(given)} lines for {len(index)} rows.")
    return given.to_pandas().set_axis(index)


def _places(problem: Problem, field: str, name: Any) -> tuple[int | None, int | None]:
    """Find a name among the features, and among the columns that effects and formulas move."""
    features = problem.space.features
    known = spellings([*problem.spec.data_columns, *problem.space.names])
    if str(name) not in known:
        raise SettingError(
            f"{field}: unknown feature {name!r}. {suggest(name, problem.space.names)}"
        )
    found = known[str(name)]
    feature = next((i for i, f in enumerate(features) if found in (f.name, *f.columns)), None)
    followers = [problem.schema.columns[j].name for j in problem.formulas.followers]
    return feature, followers.index(found) if found in followers else None


def frozen_rows(freeze: Any, index: pd.Index) -> Iterator[tuple[Any, Any]]:
    if not isinstance(freeze, pd.DataFrame | Mapping):
        yield from ((name, slice(None)) for name in listed("freeze", freeze))
        return
    for name in freeze:
        flags = by_row("freeze", freeze[name], index).dropna()
        if not flags.isin([0, 1, False, True]).all():
            raise SettingError(f"freeze[{name!r}] must hold True or False.")
        yield name, flags.index[flags.astype(bool)]


def bounded_ends(bounds: Any, index: pd.Index) -> Iterator[tuple[Any, Any, Any]]:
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


def _ends(name: Any, levels: tuple[Any, ...], given: Any, index: pd.Index) -> Floats:
    """Return one end of a bound for each row, NaN where there is none."""
    cells = by_row("bounds", given, index)
    if levels:
        ends = cells.astype(object).map({level: i for i, level in enumerate(levels)})
    else:
        ends = pd.to_numeric(cells, errors="coerce")
    if (wrong := ends.isna() & cells.notna()).any():
        raise SettingError(f"bounds[{name!r}]: {cells[wrong].iloc[0]!r} is no value of it.")
    return np.asarray(ends.to_numpy(float, na_value=np.nan))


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
