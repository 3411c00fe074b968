"""Match LightGBM's lists of levels to the data's columns.

It keeps a list for each column that had pandas' category dtype, in the columns' order, but not
which columns they are. It also keeps the range or the set of the numbers that it saw in each.
"""

import math
import re
from collections.abc import Mapping, Set
from typing import Any

import pandas as pd

from ...errors import FileError
from ..tables.names import Spellings, is_blank
from .parts import Sources
from .reading import Reading, is_text, levels_in, levels_question

_Places = tuple[int, ...]  # the position of each list's column


def declared_categories(booster: Any) -> list[int]:
    """Return the positions of the columns that are split by sets. Ordered categories are not."""
    return [i for i, seen in enumerate(_seen_in_training(booster)) if isinstance(seen, set)]


def infer_lightgbm_reading(
    part: Any, sources: Sources, rows: pd.DataFrame, stated: Mapping[str, Any]
) -> Reading:
    """Find the columns that `part` takes as categories. `stated` is the file's `categories`."""
    booster = getattr(part, "booster_", part)
    seen = _seen_in_training(booster)
    names = {i: name for i, name in enumerate(sources) if name is not None and name in rows}
    columns = {i: rows[name] for i, name in names.items()}
    if booster.pandas_categorical:
        reading = _matched(booster.pandas_categorical, columns, seen, stated)
    else:
        reading = _without_lists(columns, seen, stated)
        if reading.categories:  # LightGBM then turns the levels into their codes itself
            booster.pandas_categorical = list(reading.categories.values())
    reading.nominal = {name for i, name in names.items() if isinstance(seen[i], set)}
    return reading


def _seen_in_training(booster: Any) -> list[Any]:
    """For each column: a set of categories, a (low, high) pair, or None if it never varied."""
    header = booster.model_to_string(num_iteration=1)
    seen: list[Any] = []
    for info in re.findall(r"\nfeature_infos=(.*)", header)[0].split():
        if info == "none":
            seen.append(None)
        elif info.startswith("["):
            seen.append(tuple(map(float, info.strip("[]").split(":"))))
        else:
            seen.append({int(code) for code in info.split(":")} - {-1})  # -1 stands for missing
    return seen


def _without_lists(
    columns: dict[int, pd.Series], seen: list[Any], stated: Mapping[str, Any]
) -> Reading:
    """The model was trained on numbers. They may have been codes for what the data holds."""
    reading = Reading()
    for i, cells in columns.items():
        name = str(cells.name)
        is_category = cells.dtype == "category"
        if stated.get(name) == "values":
            continue
        if not (is_category or is_text(cells) or _were_codes(seen[i], cells)):
            continue
        reading.categories[name] = levels_in(cells)
        if not is_category and seen[i] is not None:
            doubt = f"The model was trained on codes for {name}, and does not hold their levels."
            reading.questions.append(levels_question(doubt, name, levels_in(cells)))
    return reading


def _were_codes(seen: Any, cells: pd.Series) -> bool:
    """Say whether the categories that it saw fit the codes of a column better than its values."""
    if not isinstance(seen, set):
        return False
    levels = levels_in(cells)
    return len(seen - set(range(len(levels)))) < len(seen - set(levels))


def _matched(
    lists: list[list[Any]],
    columns: dict[int, pd.Series],
    seen: list[Any],
    stated: Mapping[str, Any],
) -> Reading:
    # For each number of lists placed so far: the best fit, and up to two ways to reach it.
    best: dict[int, tuple[float, list[_Places]]] = {0: (0.0, [()])}
    for i, cells in columns.items():
        answer = stated.get(str(cells.name))
        as_numbers = -math.inf if isinstance(answer, list) else _fit_as_numbers(cells, seen[i])
        following: dict[int, tuple[float, list[_Places]]] = {}
        for placed, (fit, ways) in best.items():
            _offer(following, placed, fit + as_numbers, ways)
            if placed < len(lists) and answer != "values":
                as_codes = _fit_as_codes(cells, seen[i], lists[placed])
                _offer(following, placed + 1, fit + as_codes, [(*way, i) for way in ways])
        best = following
    if len(lists) not in best:
        raise FileError(
            f"The model has {len(lists)} category columns, and the data's columns do not have "
            f"their levels. The first has {lists[0][:5]}. Give the data that it was trained on."
        )
    first, *others = best[len(lists)][1]
    reading = Reading({str(columns[i].name): own for i, own in zip(first, lists, strict=True)})
    for other in others:
        for i, rival, levels in zip(first, other, lists, strict=True):
            if i != rival and levels != list(range(len(levels))):
                name = str(columns[i].name)
                doubt = f"Either {name} or {columns[rival].name} was a category in training."
                reading.questions.append(levels_question(doubt, name, levels))
    return reading


def _offer(
    best: dict[int, tuple[float, list[_Places]]], placed: int, fit: float, ways: list[_Places]
) -> None:
    held_fit, held_ways = best.get(placed, (-math.inf, []))
    if fit > held_fit:
        best[placed] = (fit, ways)
    elif fit == held_fit > -math.inf:
        best[placed] = (fit, [*held_ways, *ways][:2])


def _fit_as_numbers(cells: pd.Series, seen: Any) -> float:
    if cells.dtype == "category" or is_text(cells):
        return -math.inf
    return _fit(set(cells.dropna().unique().tolist()), seen)


def _fit_as_codes(cells: pd.Series, seen: Any, levels: list[Any]) -> float:
    if seen and not 0 <= min(seen) <= max(seen) < len(levels):
        return -math.inf
    spellings = Spellings(levels)
    values = cells.dropna().unique().tolist()
    found = [spellings.find(value) for value in values]
    code_of = {level: code for code, level in enumerate(levels)}
    codes = {code_of[level] for level in found if level is not None}
    strangers = [v for v, level in zip(values, found, strict=True) if level is None]
    strangers = [value for value in strangers if not is_blank(value)]
    if strangers and not codes:
        return -math.inf
    # Whole numbers keep ties exact. A level that the list lacks counts against it.
    return _fit(codes, seen) - bool(strangers) + (len(codes) == len(levels))


def _fit(numbers: Set[float], seen: Any) -> int:
    """Say how well the numbers that a reading gives agree with those that the model saw."""
    if not seen or not numbers:
        return 0
    if isinstance(seen, set):
        return 4 * int(seen <= numbers)
    return 2 * int(min(numbers) == seen[0]) + 2 * int(max(numbers) == seen[1])
