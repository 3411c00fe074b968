"""Keep the names of rare levels, which could point to one person, out of a saved agent.

Each is saved as a placeholder in its own position. On loading, the names come back from the user's
problem or from the model, which was trained on them. A function does not list its levels, so there
the placeholders stay.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Bools, Floats
from ..models.columns import Name
from .spec import ProblemSpec

Renaming = Mapping[Name, Mapping[Any, Any]]  # for each column, old levels to new
_FAR_NUMBER = 2**24  # float32 still holds the whole numbers under this


def placeholders(spec: ProblemSpec) -> Renaming:
    """Map each rare level to a placeholder of its own type."""
    return {
        column.name: {
            level: f"(rare level {k + 1})"
            if isinstance(level, str)
            else type(level)(_FAR_NUMBER - k)
            for k, level in enumerate(column.rare)
        }
        for column in spec.columns
        if column.rare
    }


def inverse(renaming: Renaming) -> Renaming:
    return {name: {new: old for old, new in own.items()} for name, own in renaming.items()}


def renamed(spec: ProblemSpec, renaming: Renaming, *, hidden: bool) -> ProblemSpec:
    """Rename rare levels. `hidden` says whether the new names are placeholders."""

    def swap(name: Name, levels: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(renaming[name].get(level, level) for level in levels)

    columns = [
        replace(
            column,
            levels=swap(column.name, column.levels),
            rare=swap(column.name, column.rare),
            hidden=hidden,
        )
        if column.name in renaming
        else column
        for column in spec.columns
    ]
    features = [
        replace(feature, levels=swap(feature.name, feature.levels))
        if feature.name in renaming
        else feature
        for feature in spec.features
    ]
    domains = [
        replace(domain, levels=swap(column.name, domain.levels))
        if column.name in renaming and domain.levels is not None
        else domain
        for column, domain in zip(spec.columns, spec.domains, strict=True)
    ]
    return replace(spec, columns=tuple(columns), features=tuple(features), domains=tuple(domains))


def names_from(spec: ProblemSpec, known: Sequence[Sequence[Any]]) -> Renaming:
    """Find the placeholders' names among the lists of levels that a model holds."""
    renaming = {}
    for j, column in enumerate(spec.columns):
        if column.hidden:
            levels = _all_levels(spec, j)
            fillings = {_filled(levels, column.rare, candidate) for candidate in known} - {()}
            if len(fillings) == 1:
                renaming[column.name] = dict(zip(column.rare, fillings.pop(), strict=True))
    return renaming


def _filled(
    levels: tuple[Any, ...], rare: tuple[Any, ...], candidate: Sequence[Any]
) -> tuple[Any, ...]:
    """Return the rare levels' names if `candidate` is this column's list, and else nothing."""
    hidden = set(rare)
    for ordered in (candidate, sorted(candidate, key=str)):
        pairs = list(zip(levels, ordered, strict=False))
        if len(ordered) == len(levels) and all(own in hidden or own == new for own, new in pairs):
            return tuple(new for own, new in pairs if own in hidden)
    return ()


def without_placeholders(spec: ProblemSpec) -> ProblemSpec:
    """Close the levels that still have no name, so that no plan leads to one."""
    hidden = {column.name: set(column.rare) for column in spec.columns if column.hidden}
    features = []
    for feature in spec.features:
        nameless = [k for k, v in enumerate(feature.levels) if v in hidden.get(feature.name, ())]
        features.append(replace(feature, closed=tuple(sorted({*feature.closed, *nameless}))))
    return replace(spec, features=tuple(features))


def nameless_cells(spec: ProblemSpec, rows: Floats) -> Bools:
    """Mark the cells of synthetic rows that hold a placeholder."""
    marked = np.zeros(rows.shape, bool)
    for j, column in enumerate(spec.columns):
        if column.hidden and column.kind == "level":
            marked[:, j] = np.isin(rows[:, j], [column.codes[level] for level in column.rare])
    return marked


def _all_levels(spec: ProblemSpec, j: int) -> tuple[Any, ...]:
    column = spec.columns[j]
    if column.kind == "level":
        return column.levels
    own = [feature.levels for feature in spec.features if feature.name == column.name]
    return own[0] if own else spec.domains[j].levels or ()
