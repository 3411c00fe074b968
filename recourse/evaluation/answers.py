"""Rows as a method is given them, and its answers matched back to them."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..errors import DataError
from ..models.columns import Name
from ..plans.plans import Plans
from ..problem.problem import Problem
from ..problem.query import make_query
from ..problem.schema import as_frame, plain
from .credit import Credit


@dataclass(frozen=True)
class Answers:
    row: Ints  # the applicant of each, sorted; an applicant's first answer is the one that counts
    table: pd.DataFrame

    @property
    def rank(self) -> Ints:
        return np.arange(len(self.row)) - np.searchsorted(self.row, self.row)

    def __getitem__(self, index: Ints | Bools | slice) -> Answers:
        return Answers(self.row[index], self.table.iloc[index])


class Cohort:
    """The rows that need a plan. `query` holds them alone, and `given` all rows."""

    def __init__(self, problem: Problem, rows: Any, weights: Any = None) -> None:
        self._names = problem.spec.data_columns
        self.given, self._container = as_frame(rows, "rows", self._names)
        self._native = rows if self._container != "pandas" else self.given
        query, _ = make_query(problem, self.given, weights=weights)
        before = query.own_verdict()
        self.query = query.select(before.denied)
        self.met = int(before.met.sum())
        self.unusable = len(self.given) - self.met - len(self.query)
        if not len(self.query):
            raise DataError(
                f"No row needs a plan: {self.met} meet the target, and {self.unusable} cannot be "
                "scored. Pass rows that the model turns down."
            )

    def __len__(self) -> int:
        return len(self.query)

    def rows(self, which: Ints | list[int] | slice = slice(None)) -> Any:
        """Return a copy of applicants' rows, in the kind of table that the user gave."""
        position = self.query.position[which]
        if self._container != "pandas":
            return (np.atleast_2d(self._native) if self._container == "numpy" else self._native)[
                position
            ]
        rows = self.given.iloc[position].copy()
        return rows if self.given.index.is_unique else rows.set_axis(position)

    def weights(self, which: Ints | list[int] | slice = slice(None)) -> dict[Name, Floats] | None:
        """Return the personal weights of the same `rows`, as `explain` takes them."""
        if self.query.weights is None:
            return None
        problem = self.query.problem
        names = problem.dynamics.names if problem.over_time else problem.space.names
        return dict(zip(names, self.query.weights[which].T.copy(), strict=True))

    def read(self, result: Any, n_plans: int, asked: bool) -> tuple[Answers, Credit]:
        """Take what a method returned for `rows()` if it was `asked`, or else made for all rows."""
        plans = result if isinstance(result, Plans) else None
        offered = self.query.position if asked else np.arange(len(self.given))
        if isinstance(result, Plans) and self._container == "pandas" and self._by_label(asked):
            result = result.all_counterfactuals
        if isinstance(result, Plans):
            self._check_length(len(result), len(offered))
            table = result.all_counterfactuals
            position = offered[result.positions]
        else:
            table, container = as_frame(result, "What the method returned", self._names)
            position = self._positions(table, offered, container == "pandas", asked)
        table = self._as_given(table)
        applicant = np.full(len(self.given), -1)
        applicant[self.query.position] = np.arange(len(self))
        row = applicant[position]
        if asked and len(row) <= len(self) and (row < 0).any():
            raise DataError("The answers have labels of rows not asked for. Keep the rows' index.")
        kept = np.flatnonzero((row >= 0) & table.notna().any(axis=1).to_numpy())
        line = kept[np.argsort(row[kept], kind="stable")]
        answers = Answers(row, table)[line]
        credit = Credit.unknown(len(self))
        if plans is not None:
            first = line[answers.rank == 0]
            credit = Credit.of(plans, row=row[first], line=first, count=len(self))
        return answers[np.flatnonzero(answers.rank < n_plans)], credit

    def _as_given(self, table: pd.DataFrame) -> pd.DataFrame:
        """Undo what a CSV file does to dates, and to text that looks like numbers."""
        schema = self.query.problem.schema
        table = table.copy(deep=False)
        for name in table.columns.intersection(self.given.columns):
            own = self.given[name]
            if name not in schema.position or own.dtype == table[name].dtype:
                continue
            column = schema.columns[schema.position[name]]
            if column.kind != "number":
                levels = pd.Series(
                    column.levels if column.kind == "level" else [],
                    dtype=own.dtype if own.dtype.kind == "M" else object,
                )
                known = pd.concat([own.astype(levels.dtype), levels]).dropna().drop_duplicates()
                table[name] = _read_back(table[name], known)
        return table

    def _by_label(self, asked: bool) -> bool:
        return asked or self.given.index.is_unique

    def _positions(self, table: pd.DataFrame, offered: Ints, labelled: bool, asked: bool) -> Ints:
        if not labelled:
            self._check_length(len(table), len(offered))
            return offered
        if self._container != "pandas":  # its lines are numbered as it was given them
            return offered[_found(pd.RangeIndex(len(offered)), table.index)]
        if self._by_label(asked):
            index = self.given.index
            return _found(index if index.is_unique else pd.RangeIndex(len(index)), table.index)
        if not table.index.equals(self.given.index):
            raise DataError(
                "The rows' index repeats labels, so the answers cannot be matched to them. "
                "Give both a unique index."
            )
        return offered

    @staticmethod
    def _check_length(given: int, wanted: int) -> None:
        if given != wanted:
            raise DataError(
                f"There are {given} answers for {wanted} rows, and no index to match them by. "
                "Give a line for each row, with every cell missing where there is no answer."
            )


def _read_back(cells: pd.Series, known: pd.Series) -> pd.Series:
    strange = cells.notna() & ~cells.astype(object).isin(known.tolist())
    if not (strange.any() and len(known)):
        return cells
    text = io.StringIO(known.to_csv(header=False))
    reread = pd.read_csv(text, header=None, keep_default_na=False).iloc[:, -1]
    unique = ~reread.duplicated(keep=False).to_numpy()
    meanings = dict(zip(reread[unique], known[unique], strict=True))
    return cells.astype(object).mask(
        strange, cells.astype(object).map(lambda c: meanings.get(c, c))
    )


def _found(index: pd.Index, labels: pd.Index) -> Ints:
    position = index.get_indexer(labels) if len(labels) else np.empty(0, int)
    if (position < 0).any():
        raise DataError(
            f"The answers have the index label {plain(labels[position < 0][0])!r}, which no row "
            "has. Label each answer as its row is labelled."
        )
    return position
