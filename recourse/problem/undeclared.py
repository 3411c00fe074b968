"""Refuse a problem in which a column that the model reads should follow a change, but would not."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from ..arrays import Floats
from ..errors import ProblemError
from ..models.columns import Name
from .encoding import sample_rows
from .expressions import columns_of, comparisons_of
from .formulas import Formulas
from .relations import MOST_CELLS, Relation, find_relations
from .schema import Schema
from .spec import ProblemSpec

_MOST_ROWS = 20_000


def sample_of(data: pd.DataFrame) -> pd.DataFrame:
    return sample_rows(data, min(_MOST_ROWS, MOST_CELLS // max(data.shape[1], 1)))


def numeric_cells(
    rows: pd.DataFrame, special: dict[Name, Iterable[float]]
) -> tuple[list[Name], Floats]:
    """Return the names and cells of the numeric columns, with NaN for special codes."""
    names = [
        name
        for name, dtype in rows.dtypes.items()
        if is_numeric_dtype(dtype) and not is_bool_dtype(dtype) and dtype.kind != "c"
    ]
    cells = np.array(rows[names].to_numpy(float, na_value=np.nan))
    for j, name in enumerate(names):
        cells[np.isin(cells[:, j], list(special.get(name, ()))), j] = np.nan
    return names, cells


class UndeclaredColumns:
    """Looks in the training data for relations that a problem's plans would break."""

    def __init__(
        self, data: pd.DataFrame, spec: ProblemSpec, schema: Schema, formulas: Formulas
    ) -> None:
        self._schema = schema
        self._formulas = formulas
        self._rows = sample_of(data)
        special: dict[Name, Iterable[float]] = {
            column.name: profile.special
            for column, profile in zip(spec.columns, spec.profiles, strict=True)
            if column.kind == "number"
        }
        self._names, self._cells = numeric_cells(self._rows, special)
        self._inputs = {column.name for column in schema.inputs}
        self._own = {column for feature in spec.features for column in feature.columns}
        self._moving = self._named(formulas.moving)

    def _named(self, columns: Iterable[int]) -> set[Name]:
        return {self._schema.columns[j].name for j in columns}

    def refuse(self, independent: Collection[Name]) -> None:
        """Raise a `ProblemError` with the formulas to declare, if there are any."""
        stale: dict[Name, Relation] = {}
        changing = self._moving
        while changing:  # what must follow a change may in turn have columns made from it
            found: dict[Name, Relation] = {}
            for ways in find_relations(self._names, self._cells, changing=changing):
                members = ways[0].members
                follows_stale = bool(members & stale.keys())
                if members & set(independent) or not (follows_stale or self._is_broken(ways[0])):
                    continue
                if follows_stale:
                    ways = [way for way in ways if way.column not in {*stale, *self._moving}]
                if relation := self._to_derive(ways):
                    found.setdefault(relation.column, relation)
            found = acyclic(found.values(), stale)
            changing = set(found) - set(stale)
            stale |= found
        if stale:
            raise ProblemError(_complaint(list(stale.values())))

    def _is_broken(self, relation: Relation) -> bool:
        """Change each feature on rows of the data, and see whether the relation survives."""
        formulas = self._formulas.unblocked()
        for _, rule, _ in formulas.rules:
            is_equation = [test.sign for test in comparisons_of(rule)] == ["=="]
            if is_equation and relation.members <= self._named(columns_of(rule)):
                return False
        origin, _ = self._schema.encode(self._rows)
        start = formulas.space.values(origin, self._rows, {})
        for i, touched in enumerate(formulas.touched):
            moved = relation.members & self._named(touched)
            if not moved:
                continue
            values = np.nan_to_num(start)
            values[:, i] = np.roll(values[:, i], 1)
            matrix, defined = formulas.apply(origin, np.nan_to_num(start), values)
            cells = self._cells.copy()
            for name in moved:
                cells[:, self._names.index(name)] = matrix[:, self._schema.position[name]]
            with np.errstate(all="ignore"):
                before = np.abs(relation.error(self._cells))
                after = np.abs(relation.error(cells))
            changed = np.isfinite(start[:, i]) & (values[:, i] != start[:, i])
            telling = defined & changed & np.isfinite(before + after)
            if telling.any():
                size = np.nanstd(self._cells[:, self._names.index(relation.column)])
                rounding = 3 * np.quantile(before[telling], 0.95) + 1e-4 * size
                # An effect that stops at a limit may break it in some rows, as its user meant.
                if np.quantile(after[telling], 0.5 if formulas.stopping else 0.9) > rounding:
                    return True
        return False

    def _to_derive(self, ways: list[Relation]) -> Relation | None:
        """Pick the column that ought to follow, or None if the model does not read it."""
        if not ways:
            return None
        members = ways[0].members
        if not members & self._own <= self._inputs:  # the model sees the change only through it
            ways = [way for way in ways if way.column in self._inputs]
        elif not members <= self._inputs and ways[0].column in self._own:
            return None  # the column that the model does not read can take up the change
        fixed = [way for way in ways if way.column not in self._moving]
        own = [way for way in ways if way.column in self._own]
        chosen = next(iter(fixed or own), None)
        return chosen if chosen is not None and chosen.column in self._inputs else None


def acyclic(relations: Iterable[Relation], known: Mapping[Name, Relation]) -> dict[Name, Relation]:
    """Add to the `known` formulas each one for a new column that does not lead back to itself."""
    kept = dict(known)
    for relation in relations:
        graph = {name: own.operands for name, own in {**kept, relation.column: relation}.items()}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError:
            continue
        kept.setdefault(relation.column, relation)
    return kept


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
