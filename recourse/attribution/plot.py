"""Plots of attributions."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import SettingError, require_count

if TYPE_CHECKING:
    from .attributions import Attributions

_DOWN = "#c0392b"
_UP = "#2471a3"
_MOST_DOTS = 1_000


def plot_values(result: Attributions, cells: pd.DataFrame, row: int | None, top: int) -> Any:
    from matplotlib import pyplot  # slow to import

    row = 0 if len(result) == 1 and row is None else row
    if row is not None and require_count("row", row, 0) >= len(result):
        raise SettingError(f"row must be a position from 0 to {len(result) - 1}, not {row}.")
    values = (result.values if row is None else result.values.iloc[[row]]).dropna()
    if values.empty:
        why = "" if row is None else f" {result.messages.iloc[row]}"
        raise SettingError(f"There are no values to plot.{why}")
    values, labels = _largest(values, require_count("top", top), cells, row)
    height = 1.3 + 0.32 * len(labels)
    figure, axis = pyplot.subplots(figsize=(8, height), layout="constrained")
    subject = "" if result.target.label is None else f" of the label {result.target.label!r}"
    if row is None:
        _dots(axis, values)
        title = f"{len(values):,} rows, each against its background"
    else:
        bars = axis.barh(range(len(labels)), values[0], color=np.where(values[0] < 0, _DOWN, _UP))
        axis.bar_label(bars, fmt="%+.3g", padding=3)
        axis.use_sticky_edges = False
        axis.margins(x=0.2, y=0.03)
        base = result.base_values.iloc[row]
        output = result.outputs.iloc[row]
        title = f"From {base:.3g} for the background to {output:.3g} for this row"
        title = title if result.adds_up else f"This row's output is {output:.3g}"
    axis.set_yticks(range(len(labels)), labels, parse_math=False)  # a $ is a dollar
    meaning = f"Added to the {result.unit}{subject}" if result.signed else "Share of importance"
    axis.set_xlabel(meaning, parse_math=False)
    axis.set_title(title)
    axis.invert_yaxis()
    axis.axvline(0, color="black", linewidth=0.8)
    return figure


def _largest(
    values: pd.DataFrame, top: int, cells: pd.DataFrame, row: int | None
) -> tuple[Any, list[str]]:
    """Keep the columns that matter most, and add up the rest."""
    table = values.to_numpy()
    order = np.argsort(-np.abs(table).mean(axis=0), kind="stable")
    kept, rest = (order, order[:0]) if len(order) <= top + 1 else (order[:top], order[top:])
    labels = [
        f"{cells.columns[j]}" + ("" if row is None else f" = {shown(cells.iloc[row, j])}")
        for j in kept
    ]
    labels = [textwrap.fill(label, 44, max_lines=2, placeholder="...") for label in labels]
    if not len(rest):
        return table[:, kept], labels
    others = table[:, rest].sum(axis=1)
    return np.column_stack([table[:, kept], others]), [*labels, f"{len(rest)} others"]


def shown(cell: Any) -> str:
    if pd.isna(cell) is True:
        return "missing"
    return f"{cell:.6g}" if isinstance(cell, float | np.floating) else str(cell)


def _dots(axis: Any, values: Any) -> None:
    rng = np.random.default_rng(0)
    some = values[rng.permutation(len(values))[:_MOST_DOTS]]
    heights = np.arange(some.shape[1]) + rng.uniform(-0.3, 0.3, some.shape)
    colours = np.where(some.ravel() < 0, _DOWN, _UP)
    axis.scatter(some.ravel(), heights.ravel(), s=7, c=colours, alpha=0.4, linewidths=0)
    means = values.mean(axis=0)
    axis.scatter(means, range(len(means)), marker="|", s=200, color="black", label="Mean")
    axis.legend(loc="best")
