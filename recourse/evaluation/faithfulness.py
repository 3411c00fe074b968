"""`evaluate_attributions`: how right, how fast and how faithful attribution methods are."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..attribution.attributions import Attributions
from ..attribution.background import reference_rows
from ..attribution.game import make_game
from ..attribution.groups import GroupShapley
from ..attribution.method import Attributor, check_attributor
from ..attribution.output import Output
from ..attribution.shapley import Shapley
from ..density.autoencoder import Autoencoder
from ..density.standard import Standardiser
from ..density.training import training_rows
from ..errors import DataError, SettingError, require_count
from ..problem.problem import Problem
from ..problem.query import Query, make_query
from ..problem.schema import as_frame

_EXACT_BUDGET = 2**20
_MOST_REMOVED = 20


@dataclass(frozen=True, repr=False, eq=False)
class AttributionReport:
    """
    Attributes:
        table: A line for each method.
        removal: For each method, the mean change in output as its top columns are masked.
        truth_error: The relative standard error of the reference values; 0 if they are exact.
        rows: How many rows were judged: those that have such values.
    """

    table: pd.DataFrame
    removal: pd.DataFrame
    truth_error: float
    rows: int

    def __repr__(self) -> str:
        return str(self.table.to_string(float_format="{:,.3f}".format))

    def plot(self) -> Any:
        """Return a matplotlib figure of the removal curves."""
        axis = self.removal.plot(marker=".", grid=True, ylabel="Change in output; higher is better")
        return axis.figure


def evaluate_attributions(
    problem: Problem,
    methods: Mapping[str, Attributor],
    rows: Any,
    *,
    background: Any = 100,
    top: int = 3,
) -> AttributionReport:
    """Judge attribution methods against the Shapley values, and against the model.

    Args:
        problem: The problem whose model is explained.
        methods: Attribution methods by name, fitted or not.
        rows: The applicants to explain.
        background: The rows that the true values compare with, or how many training rows to draw.
        top: How many columns count as the explanation, for `oar` and for induced plans.

    Returns:
        A report, whose `table` has a line for each method, and whose `plot` draws how the output
        changes as each method's top columns are masked.

    Example:
        >>> report = rc.evaluate_attributions(problem, {"shapley": rc.Shapley()}, denied)
        >>> report.table["error"].round(3).to_dict()
        {'shapley': 0.0}
    """
    if not isinstance(methods, Mapping) or not methods:
        raise SettingError(
            "methods must map names to attribution methods, such as {'a': Shapley()}."
        )
    for name, method in methods.items():
        check_attributor(f"methods[{name!r}]", method)
    exact = Shapley(background=background, budget=_EXACT_BUDGET).fit(problem)
    top = require_count("top", top)
    frame, _ = as_frame(rows, "rows", problem.spec.data_columns)
    whole = exact.explain(frame)
    known = whole.values.notna().all(axis=1).to_numpy()
    if not known.any():
        raise DataError(f"rows: none has Shapley values. {''.join(whole.messages[:1])}".strip())
    frame = frame[known]
    truth = whole.values.to_numpy()[known]
    true_costs = _costs(exact, frame, top)
    masking = _Masking(make_query(problem, frame)[0], reference_rows(problem, background))
    lines = {}
    curves = {}
    for name, given in methods.items():
        method = given.fitted_to(problem)
        result, rate = _timed(method, frame)
        ranks = masking.ranks(result)
        costs = _costs(method, frame, top)
        curves[name] = masking.removal(ranks)
        values = result.values.fillna(0).to_numpy()  # giving a row no values must not excuse it
        lines[name] = {
            "error": relative_error(values, truth) if result.signed else np.nan,
            "rank_accuracy": rank_accuracy(values, truth),
            "rows_per_second": rate,
            "fit_seconds": method.fit_seconds,
            "removal": curves[name][1:].mean(),
            "oar": masking.oar(ranks < top),
            "flipped": np.isfinite(costs).mean() if len(costs) else np.nan,
            "counterfactual_ability": pd.Series(
                1.0 * (costs < true_costs) - (costs > true_costs)
            ).mean(),
        }
    table = pd.DataFrame(lines).T
    removal = pd.DataFrame(curves).rename_axis("Columns masked")
    blur = relative_error(truth + whole.errors.to_numpy()[known], truth)
    return AttributionReport(table.rename_axis("method"), removal, blur, len(frame))


def relative_error(values: Any, truth: Any) -> float:
    """The mean over rows of the l2 error, as a share of the l2 size of the true values."""
    values = np.asarray(values)
    truth = np.asarray(truth)
    size = np.linalg.norm(truth, axis=1)
    return float(
        pd.Series(np.linalg.norm(values - truth, axis=1) / np.where(size > 0, size, np.nan)).mean()
    )


def rank_accuracy(values: Floats, truth: Floats) -> float:
    """The share of ranks, by size, that hold the right column; the kth counts 1/k."""
    ours, theirs = (
        np.argsort(-abs(own).round(9), axis=1, kind="stable") for own in (values, truth)
    )
    return float(np.average(ours == theirs, 1, 1 / np.arange(1, ours.shape[1] + 1)).mean())


def _timed(method: Attributor, frame: pd.DataFrame) -> tuple[Attributions, float]:
    method.explain(frame.iloc[:1])  # takes any compiling and importing
    began = time.perf_counter()
    result = method.explain(frame)
    rate = len(frame) / (time.perf_counter() - began)
    if isinstance(method, GroupShapley):  # judged by raw column, like the rest
        query, _ = make_query(method.problem, frame)
        result = Attributions(query, {}, method.shares(query), result.unit, method)
    return result, rate


def _costs(method: Attributor, frame: pd.DataFrame, top: int) -> Floats:
    """Return the cost of each denied row's induced plan, or inf."""
    summary = method.induce(frame, top).summary
    return summary["cost"][summary["status"] != "already_met"].fillna(np.inf).round(9).to_numpy()


class _Masking:
    """Outputs are turned so that each row lies above the background's mean."""

    def __init__(self, query: Query, reference: Query) -> None:
        problem = query.problem
        output = Output(query.problem)
        self._game = make_game(query, reference, output)
        self._own = output.of(query)
        self._side = np.where(self._own < output.of(reference).mean(), -1, 1)
        self._standardise = Standardiser(problem, set(range(self._game.width)))
        self._applicants = self._points(query)
        self._others = self._points(reference)
        data = self._points(training_rows(problem, 5_000))
        self._coder = Autoencoder.fit(data, seed=0, code=min(data.shape[1] // 2 + 1, 12))

    def _points(self, query: Query) -> Floats:
        return self._standardise.points(query.origin).clip(-8, 8)

    def ranks(self, result: Attributions) -> Ints:
        """Rank first the columns said to push a row furthest to its side of the mean."""
        push = result.values.to_numpy() * (self._side[:, None] if result.signed else 1)
        return np.argsort(-push, axis=1, kind="stable").argsort(axis=1)

    def removal(self, ranks: Ints) -> Floats:
        removed = np.arange(min(ranks.shape[1], _MOST_REMOVED) + 1)[:, None]
        left = [
            self._game.against_all(row, own >= removed).mean(axis=0)
            for row, own in enumerate(ranks)
        ]
        return np.nanmean(self._side[:, None] * (self._own[:, None] - left), axis=0)

    def oar(self, kept: Bools) -> float:
        """After Fang et al. (2023): a resample counts by how well an autoencoder knows it."""
        held = []
        for row, own in enumerate(kept):
            points = np.where(own[self._standardise.columns], self._applicants[row], self._others)
            oddness = ((self._coder.reconstruct(points) - points) ** 2).sum(axis=1) + 1e-6
            held.append(
                np.average(self._game.against_all(row, own[None])[:, 0], weights=1 / oddness)
            )
        return float(np.nanmean(self._side * (held - self._own)))
