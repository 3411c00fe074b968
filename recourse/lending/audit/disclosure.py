"""Keep single people out of an audit: no figure may rest on fewer than five of them."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...problem.problem import Problem
from ...problem.profile import COMMON
from ...problem.schema import plain

OTHERS = "(others)"
RARE = "(rare)"


def too_few(count: Any) -> Any:
    """Say whether a count, or each of an array, is of somebody but not of a crowd."""
    return (count > 0) & (count < COMMON)


def pooled(groups: pd.Categorical) -> pd.Categorical:
    """Put the groups of a few people together, under no name of theirs.

    If they are still few, they join the largest group, whose figures they move least.
    """
    sizes = np.bincount(groups.codes, minlength=len(groups.categories))
    rare = too_few(sizes)
    names = np.array(groups.categories, object)
    names[rare] = OTHERS
    if too_few(sizes[rare].sum()):
        largest = sizes.argmax()
        names[rare] = names[largest] = f"{names[largest]} and others"
    order = dict.fromkeys([*names[~rare], *names[rare]])
    return pd.Categorical(names[groups.codes], list(order))


def withheld(groups: pd.Categorical, counted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the groups for which a mean over the `counted` rows may not be shown.

    The total less the groups that are shown gives the rest. So if that rest is a few people too,
    the next smallest group is withheld with them.
    """
    sizes = np.bincount(groups.codes[counted], minlength=len(groups.categories))
    hidden: NDArray[np.bool_] = too_few(sizes)
    if too_few(sizes[hidden].sum()) and (sizes >= COMMON).any():
        hidden[np.where(sizes >= COMMON, sizes, np.inf).argmin()] = True
    return hidden


def limits_in_words(problem: Problem) -> str:
    """Describe the problem, without the levels that only a few training rows have."""
    assert problem.data is not None
    data = problem.data

    def rare(name: Any, levels: tuple[Any, ...]) -> tuple[Any, ...]:
        if not levels or name not in data.columns:
            return ()
        counts = data[name].value_counts()
        scarce = set(map(plain, counts.index[too_few(counts)]))
        return tuple(level for level in levels if level in scarce)

    def masked(name: Any, levels: tuple[Any, ...]) -> tuple[Any, ...]:
        hidden = set(rare(name, levels))
        return tuple(RARE if level in hidden else level for level in levels)

    spec = problem.spec
    shown = copy.copy(problem)
    shown.spec = replace(
        spec,
        columns=tuple(replace(c, rare=(*c.rare, *rare(c.name, c.levels))) for c in spec.columns),
        features=tuple(replace(f, levels=masked(f.name, f.levels)) for f in spec.features),
    )
    return shown.describe()
