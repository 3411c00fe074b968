"""Judge changed rows, whoever made them, by the problem's limits and the user's own model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ..arrays import Batch, Bools, Floats, Ints
from ..problem.formulas import Formulas
from ..problem.problem import Problem
from ..problem.query import Query
from ..problem.resolve import Feature
from ..problem.schema import Faults
from .answers import Answers

VIOLATIONS = (
    "immutable", "bad value", "direction", "bounds", "max_change", "step", "level", "max_changes",
    "derived", "rule", "outlier",
)  # fmt: skip
_ROWS = 10_000  # judged at once, to stay in the cache
_NOISE = 1e-9  # a relative difference this small is left by saving a table, not by a method
_FORMULA_NOISE = 1e-6  # in a cell that another program worked out, perhaps in float32


@dataclass
class Assessment(Batch):
    """What the referee found, with a line for each answer."""

    row: Ints
    values: Floats  # of the features
    matrix: Floats  # the changed row
    score: Floats
    approved: Bools
    broken: Bools  # a flag for each of `VIOLATIONS`
    cost: Floats  # NaN if it changes something that has no cost
    changes: Ints

    @property
    def valid(self) -> Bools:
        return self.approved & ~self.broken.any(axis=1)


def referee(query: Query, answers: Answers) -> Assessment:
    chunks = gen_batches(max(len(answers.row), 1), _ROWS)
    return Assessment.join([_assess(query, answers[chunk]) for chunk in chunks])


def _assess(query: Query, answers: Answers) -> Assessment:
    """Whatever is forgiven as rounding is put right first, so that it cannot sway the model."""
    problem = query.problem
    own = query.select(answers.row)
    faults = Faults()
    matrix = own.origin
    if len(own):
        matrix, faults = problem.schema.encode(answers.table)
    matrix = _snapped(matrix, own.origin)
    moved = (matrix != own.origin) & ~(np.isnan(matrix) & np.isnan(own.origin))
    values, spoilt = _values(own, matrix, moved, answers.table)
    values = _as_meant(own, values)
    matrix, stale = _rebuilt(own, values, matrix)
    changed = values != own.start
    unreadable = np.isin(np.arange(len(own)), list(faults))
    strays = np.delete(moved, problem.formulas.moving, axis=1).sum(axis=1) + _unencoded(
        own, answers, moved
    )
    changes = np.sum(changed | spoilt, axis=1) + strays
    broken = {
        "immutable": strays > 0,
        "bad value": unreadable | spoilt.any(axis=1),
        **{name: np.any(flags & changed, axis=1) for name, flags in _limits(own, values).items()},
        "max_changes": changes > (problem.spec.max_changes or np.inf),
        "derived": stale & ~spoilt.any(axis=1),
        "rule": problem.formulas.rule_violation(matrix, own.origin) > 0,
        "outlier": outliers.violation(matrix) > 0
        if (outliers := problem.formulas.outliers)
        else np.zeros(len(own), bool),
    }
    verdict = (
        problem.decision.verdict(matrix, answers.table, np.arange(len(own))) if len(own) else None
    )
    score, approved = (verdict.score, verdict.cleared) if verdict else (own.start[:, 0], unreadable)
    cost = np.full(len(own), np.nan)
    priced = np.flatnonzero(~(broken["immutable"] | broken["bad value"]))
    cost[priced] = own.cost(priced, values[priced])
    flags = np.column_stack([broken[name] for name in VIOLATIONS])
    return Assessment(
        row=answers.row,
        values=values,
        matrix=matrix,
        score=score,
        approved=approved & ~unreadable,
        broken=flags,
        cost=cost,
        changes=changes,
    )


def _snapped(cells: Floats, exact: Floats) -> Floats:
    """Replace the cells that are `exact`, but for rounding or for passing through float32."""
    with np.errstate(over="ignore"):
        near = (abs(cells - exact) <= _NOISE * abs(exact)) | (cells == exact.astype(np.float32))
    return np.where(near, exact, cells)


def _as_meant(query: Query, values: Floats) -> Floats:
    space = query.problem.space
    low, high = np.array([(f.low, f.high) for f in space.features]).T
    on_grid = space.nearest(space.every, values)
    meant = np.where(_binding_steps(query.problem), _snapped(values, on_grid), values)
    meant = _snapped(meant, meant.clip(low, high))
    return np.where(space.numeric & (values != query.start), meant, values)


def _values(
    query: Query, matrix: Floats, moved: Bools, table: pd.DataFrame
) -> tuple[Floats, Bools]:
    """Return what each feature was set to, and where that was from or to no usable value."""
    space = query.problem.space
    formulas = query.problem.formulas.unblocked()
    touched = np.column_stack([moved[:, columns].any(axis=1) for columns in space.columns])
    read = space.values(matrix, table, {})
    spoilt = touched & (np.isnan(read) | query.blank)
    usable = ~np.isnan(read) & ~query.blank
    values = np.where(usable, read, query.start)
    values[:, formulas.pushed] = query.start[:, formulas.pushed]
    _without_caused(query, formulas, values, np.where(usable, read, np.nan))
    for _ in 2 * formulas.pushed:  # take away what effects did, which may be a chain
        applied, _ = formulas.apply(query.origin, query.start, values)
        for i in formulas.pushed:
            own = values[:, i] + read[:, i] - applied[:, space.column[i]]
            near = space.at(i, space.index(i, own))
            own = np.where(_close(own, near, space.features[i].scale), near, own)
            still = _close(own, query.start[:, i], space.features[i].scale) | ~usable[:, i]
            values[:, i] = np.where(still, query.start[:, i], own)
        _without_caused(query, formulas, values, np.where(usable, read, np.nan))
    return values, spoilt


def _without_caused(query: Query, formulas: Formulas, values: Floats, read: Floats) -> None:
    """A feature that is `read` where its causes put it was not acted on. Put that in `values`."""
    space = query.problem.space
    for i in formulas.caused_features:
        values[:, i] = query.start[:, i]
        applied, _ = formulas.apply(query.origin, query.start, values)
        followed = _close(read[:, i], applied[:, space.column[i]], space.features[i].scale)
        values[:, i] = np.where(followed | np.isnan(read[:, i]), query.start[:, i], read[:, i])


def _close(first: Floats, second: Floats, scale: Floats | float) -> Bools:
    near = abs(first - second) <= _FORMULA_NOISE * (abs(second) + scale)
    return near | (np.isnan(first) & np.isnan(second))


def _limits(query: Query, values: Floats) -> dict[str, Bools]:
    """Mark the values that break each kind of limit."""
    space = query.problem.space
    start = query.start
    features = space.features
    change = values - start
    sign = np.array([{"up": 1, "down": -1, "any": 0}[f.direction] for f in features])
    low, high, most = np.array([(f.low, f.high, f.max_change or np.inf) for f in features]).T
    percent = np.array([f.max_percent or 0.0 for f in features])
    # A share of an amount is seldom a round number, so saving a table may have rounded it up.
    most = np.where(percent > 0, np.abs(start) * (percent / 100 + _NOISE), most)
    # What the grid takes to be within a limit, such as float32's 0.3, is within it.
    on_grid = space.nearest(space.every, values)
    reached = (values >= query.low) & (values <= query.high)
    outside = (values < np.minimum(low, space.low)) | (values > np.maximum(high, space.high))
    if pushed := query.problem.formulas.pushed:  # limits bind what the effect makes of it, too
        final = query.apply(np.arange(len(query)), values)[0][:, space.column[pushed]]
        beyond = (final < query.low[:, pushed]) | (final > query.high[:, pushed])
        outside[:, pushed] |= beyond & reached[:, pushed]
    permitted = space.permits(space.every, start, values)
    return {
        "direction": change * sign < 0,
        "bounds": outside & space.numeric,
        "max_change": (np.abs(change) > most * (1 + 1e-12)) & ~reached,
        "step": _binding_steps(query.problem) & (values != on_grid),
        "level": np.broadcast_to(np.logical_not(permitted), values.shape),
    }


def _binding_steps(problem: Problem) -> Bools:
    """A step for real numbers that nobody chose, or a very fine one, only stands in for them."""

    def binds(feature: Feature) -> bool:
        if feature.values:
            return True
        if "step" not in feature.inferred:
            return feature.step > min(1e-3, feature.scale / 100)
        if problem.data is None or feature.step != 1:
            return feature.step == 1
        return not (pd.to_numeric(problem.data[feature.name], "coerce") % 1 > 0).any()

    return np.array([binds(feature) for feature in problem.space.features])


def _rebuilt(query: Query, values: Floats, matrix: Floats) -> tuple[Floats, Bools]:
    """Return the rows that `values` make, and mark the answers that say something else."""
    problem = query.problem
    columns = query.problem.formulas.moving
    expected, defined = problem.formulas.apply(query.origin, query.start, values)
    scale = np.array([problem.spec.profiles[j].scale for j in columns])
    agrees = _close(matrix[:, columns], expected[:, columns], scale)
    matrix[:, columns] = np.where(agrees, expected[:, columns], matrix[:, columns])
    return matrix, ~(defined & agrees.all(axis=1))


def _unencoded(query: Query, answers: Answers, moved: Bools) -> Ints:
    """Count the changes that the matrix cannot show: free text, unseen levels, other columns."""
    problem = query.problem
    count = np.zeros(len(query), int)
    columns = {column.name: (j, column) for j, column in enumerate(problem.schema.columns)}
    for name in problem.spec.data_columns:
        if name not in answers.table.columns or name not in query.source.columns:
            continue
        if name in columns and columns[name][1].kind == "number":
            continue
        rows = np.arange(len(query))
        if name in columns and columns[name][1].kind != "opaque":
            j, column = columns[name]
            rows = rows[(query.origin[:, j] == len(column.levels)) & ~moved[:, j]]
        elif name not in columns and name not in problem.spec.protected:
            continue  # nothing reads it
        old = query.source[name].iloc[query.position[rows]].to_numpy(object, na_value=None)
        count[rows] += old != answers.table[name].iloc[rows].to_numpy(object, na_value=None)
    return count
