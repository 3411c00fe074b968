"""Refuse a problem in which a column that the model reads should follow a change, but would not."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from ..arrays import Bools, Floats
from ..errors import ProblemError
from ..models.columns import Name
from .actions.dynamics import Dynamics
from .arguments import spellings
from .encoding import sample_rows
from .expressions import columns_of, comparisons_of
from .formulas import Formulas
from .parser import Text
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
        self,
        data: pd.DataFrame,
        spec: ProblemSpec,
        schema: Schema,
        formulas: Formulas,
        dynamics: Dynamics | None,
    ) -> None:
        self._dynamics = dynamics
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
        self._own |= {column for action in spec.actions for column in action.columns}
        self._moving = self._named(formulas.moving)
        known = spellings(schema.position)
        self._families = {
            name: {name, *(known.get(parent) for parent in Text("causes", formula).names)}
            for name, formula in spec.causes
        }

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
        """Make each change on rows of the data, and see whether the relation survives."""
        formulas = self._formulas.unblocked()
        for name, family in self._families.items():  # the user has said how these hang together
            if name in relation.members and relation.members <= family:
                return False
        for _, rule, _ in formulas.rules:
            is_equation = [test.sign for test in comparisons_of(rule)] == ["=="]
            if is_equation and relation.members <= self._named(columns_of(rule)):
                return False
        for moved, matrix, changed in self._changes(formulas, relation.members):
            cells = self._cells.copy()
            for name in moved:
                cells[:, self._names.index(name)] = matrix[:, self._schema.position[name]]
            with np.errstate(all="ignore"):
                before = np.abs(relation.error(self._cells))
                after = np.abs(relation.error(cells))
            telling = changed & np.isfinite(before + after)
            if telling.any():
                size = np.nanstd(self._cells[:, self._names.index(relation.column)])
                rounding = 3 * np.quantile(before[telling], 0.95) + 1e-4 * size
                # An effect that stops at a limit may break it in some rows, as its user meant.
                if np.quantile(after[telling], 0.5 if formulas.stopping else 0.9) > rounding:
                    return True
        return False

    def _changes(
        self, formulas: Formulas, members: Collection[Name]
    ) -> Iterator[tuple[set[Name], Floats, Bools]]:
        """For each way to move some `members`, yield those, the new rows, and which changed."""
        origin, _ = self._schema.encode(self._rows)
        start = formulas.space.values(origin, self._rows, {})
        for i, touched in enumerate(formulas.touched):
            if moved := self._named(touched).intersection(members):
                values = np.nan_to_num(start)
                values[:, i] = np.roll(values[:, i], 1)
                matrix, defined = formulas.apply(origin, np.nan_to_num(start), values)
                changed = np.isfinite(start[:, i]) & (values[:, i] != start[:, i])
                yield moved, matrix, defined & changed
        dynamics = self._dynamics
        for action in range(dynamics.n_features, len(dynamics)) if dynamics else ():
            assert dynamics is not None
            touched = set(np.flatnonzero(dynamics.touched[action]).tolist())
            if moved := self._named(touched).intersection(members):
                _, _, branches = dynamics.trials(origin, actions=np.array([action]))
                for outcome in branches.outcome.T:
                    yield moved, branches.states.cells[outcome], outcome >= 0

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
