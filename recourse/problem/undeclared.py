"""Refuse a problem in which a column that the model reads should follow a change, but would not."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from ..arrays import Floats
from ..errors import ProblemError
from ..models.columns import Name
from .definition import Definition
from .links import Links
from .relations import MOST_CELLS, Relation, find_relations

_MOST_ROWS = 20_000


def amounts(data: pd.DataFrame, special: dict[Name, Iterable[float]]) -> tuple[list[Name], Floats]:
    """Return the numeric columns of a sample of the data, with NaN for special codes."""
    names = [
        name
        for name, dtype in data.dtypes.items()
        if is_numeric_dtype(dtype) and not is_bool_dtype(dtype) and dtype.kind != "c"
    ]
    count = min(_MOST_ROWS, MOST_CELLS // max(len(names), 1))
    sample = data if len(data) <= count else data.sample(count, random_state=0)
    cells = np.array(sample[names].to_numpy(float, na_value=np.nan))
    for j, name in enumerate(names):
        cells[np.isin(cells[:, j], list(special.get(name, ()))), j] = np.nan
    return names, cells


def refuse_undeclared(
    data: pd.DataFrame, definition: Definition, links: Links, independent: Collection[Name]
) -> None:
    columns = [column.name for column in definition.columns]
    profiles = dict(zip(columns, definition.profiles, strict=True))
    special: dict[Name, Iterable[float]] = {
        column.name: profiles[column.name].special
        for column in definition.columns
        if column.kind == "number"
    }
    moving = {columns[j] for j in links.moving}
    inputs = set(columns[: definition.n_inputs])
    stated = _stated_together(definition, links, columns)
    stale: list[Relation] = []
    for ways in find_relations(*amounts(data, special), changing=moving):
        members = ways[0].members
        if members & set(independent) or any(members <= together for together in stated):
            continue
        relation = _stale_one(ways, definition, moving, inputs)
        if relation is not None and relation.column not in [other.column for other in stale]:
            stale.append(relation)
    if stale:
        raise ProblemError(_complaint(stale))


def _stated_together(definition: Definition, links: Links, columns: list[Name]) -> list[set[Name]]:
    """List the sets of columns that a rule or a one-hot feature already keeps in step."""
    ruled = [{columns[j] for j in read} for _, _, read in links.rules]
    return [*ruled, *(set(feature.columns) for feature in definition.features)]


def _stale_one(
    ways: list[Relation], definition: Definition, moving: set[Name], inputs: set[Name]
) -> Relation | None:
    """Pick the column that ought to be derived, unless the problem deals with the relation."""
    members = ways[0].members
    own = {column for feature in definition.features for column in feature.columns}
    if members & (moving - own):  # a derived column, or one that an effect moves
        return None
    if any({source, target} <= members for source, target, _ in definition.effects):
        return None
    if not members & own <= inputs:  # the model sees the change only through another column
        ways = [way for way in ways if way.column in inputs]
    elif not members <= inputs and ways[0].column in own:
        return None  # the column that the model does not read can take up the change
    fixed = [way for way in ways if way.column not in own]
    chosen = next(iter(fixed or ways), None)
    return chosen if chosen is not None and chosen.column in inputs else None


def _complaint(stale: list[Relation]) -> str:
    facts = "; ".join(f"{relation.column} is {relation.formula}" for relation in stale)
    entries = ", ".join(f'"{relation.column}": "{relation.formula}"' for relation in stale)
    keys = ", ".join(f'"{relation.column}" = "{relation.formula}"' for relation in stale)
    names = ", ".join(f'"{relation.column}"' for relation in stale)
    return (
        f"In the data, {facts}. A plan would change one side and not the other. "
        f"Declare it, and leave it out of features: derived={{{entries}}} in Python, or "
        f"derived = {{ {keys} }} in a problem file. "
        f"If it need not follow a change, say independent = [{names}]."
    )
