"""The outlier limit: an isolation forest (Liu et al., 2008) that a plan's final row must pass."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Edits, Floats
from ..errors import ProblemError
from ..models.columns import Column, Name
from ..models.copies.inputs import Input, Line, Table
from ..models.copies.trees import Ensemble, tree_of
from .domains import Domain
from .encoding import encoded_sample
from .gate import Gate
from .profile import Profile

_TREES = 60
_ROWS_A_TREE = 64
_FEWEST_ROWS = 20
_SAMPLE = 10_000


@dataclass(frozen=True)
class OutlierForest:
    """Plain values, so that it can be saved. A row passes if its mean depth is `floor` or more."""

    share: float
    floor: float
    columns: tuple[int, ...]
    frequencies: tuple[tuple[float, ...], ...]  # by which a column's levels are ordered
    trees: tuple[tuple[tuple[int, float, int, int, bool, float], ...], ...]

    def ensemble(self) -> Ensemble:
        inputs = [_input(j, own) for j, own in zip(self.columns, self.frequencies, strict=True)]
        return Ensemble([tree_of(list(nodes)) for nodes in self.trees], inputs, 0.0)


class Outliers:
    def __init__(self, forest: OutlierForest) -> None:
        self.depth = forest.ensemble()
        self.floor = forest.floor

    def margin(self, matrix: Floats, edits: Edits | None = None) -> Floats:
        """Return how far within the limit rows lie: less than 0 beyond it."""
        return self.depth(matrix, edits)[:, 0] - self.floor

    def violation(self, matrix: Floats, edits: Edits | None = None) -> Floats:
        """As for a rule: 0 within the limit, and from 0.1 up beyond it."""
        short = -self.margin(matrix, edits)
        return np.where(short > 0, 0.1 + short, 0.0)


def grow_forest(
    share: float,
    gate: Gate,
    data: pd.DataFrame,
    *,
    profiles: Sequence[Profile],
    domains: Sequence[Domain],
    protected: Collection[Name],
) -> OutlierForest:
    """Put the limit where `share` of the approved training rows lie beyond it."""
    from sklearn.ensemble import IsolationForest

    matrix, rows = encoded_sample(gate.schema, data, _SAMPLE)
    approved = matrix[gate.verdict(matrix, rows, np.arange(len(rows))).met]
    columns = gate.schema.columns
    # Protected columns are left out: being in a small group must not make an outlier.
    used = [j for j, c in enumerate(columns) if c.kind != "opaque" and c.name not in protected]
    if len(approved) < _FEWEST_ROWS:
        raise ProblemError(
            f"outliers: the model approves {len(approved)} rows of the data, and the limit needs "
            f"{_FEWEST_ROWS}."
        )
    frequencies = tuple(_frequencies(columns[j], approved[:, j]) for j in used)
    cells = [_input(j, own)(approved[:, j]) for j, own in zip(used, frequencies, strict=True)]
    grains = [0.0 if own else _grain(profiles[j]) for j, own in zip(used, frequencies, strict=True)]
    fitted = IsolationForest(
        n_estimators=_TREES, max_samples=min(_ROWS_A_TREE, len(approved)), random_state=0
    ).fit(np.column_stack(cells))
    # A split far out in a tail would show the one person who is there.
    usual = np.array([(domains[j].usual_low, domains[j].usual_high) for j in used], float)
    trees = tuple(_nodes(member.tree_, np.array(grains), usual) for member in fitted.estimators_)
    forest = OutlierForest(share, 0.0, tuple(used), frequencies, trees)
    depth = np.quantile(forest.ensemble()(approved), share, method="lower")
    return replace(forest, floor=float(depth) - 1e-6)  # so that no row sits on the limit


def _frequencies(column: Column, cells: Floats) -> tuple[float, ...]:
    if column.kind != "level":
        return ()
    counts = np.bincount(cells[~np.isnan(cells)].astype(int), minlength=len(column.levels) + 1)
    return tuple(np.round(counts / len(cells), 2).tolist())


def _input(j: int, frequencies: tuple[float, ...]) -> Input:
    if not frequencies:
        return Line(j, False)
    cuts = np.arange(len(frequencies) - 1, dtype=float)
    return Table(j, False, cuts, np.array([*frequencies, np.nan]), nominal=True)


def _grain(profile: Profile) -> float:
    """Splits are rounded to this, which hides people's values and keeps the solvers' work small."""
    return float(2.0 ** math.floor(math.log2(profile.scale / 3)))


def _nodes(
    tree: Any, grains: Floats, usual: Floats
) -> tuple[tuple[int, float, int, int, bool, float], ...]:
    split = tree.children_left >= 0
    size = np.maximum(tree.n_node_samples, 2)
    grain = grains[np.where(split, tree.feature, 0)]
    low, high = usual[np.where(split, tree.feature, 0)].T
    threshold = np.fmin(np.fmax(tree.threshold, low), high)  # a limit of NaN is none
    rounded = np.where(
        grain > 0, np.floor(threshold / np.where(grain > 0, grain, 1)) * grain, threshold
    )
    # A leaf that still holds several rows counts the depth that parting them would take.
    further = np.where(size > 2, 2 * (np.log(size - 1) + np.euler_gamma - (size - 1) / size), 1.0)
    depth = tree.compute_node_depths() - 1 + further * (tree.n_node_samples > 1)
    columns = (
        np.where(split, tree.feature, -1), np.where(split, np.clip(rounded, -1e300, 1e300), 0.0),
        tree.children_left, tree.children_right, tree.missing_go_to_left > 0, depth / _TREES,
    )  # fmt: skip
    return tuple(zip(*(column.tolist() for column in columns), strict=True))
