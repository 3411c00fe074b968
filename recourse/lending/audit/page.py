"""The audit as one self-contained page."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...evaluation.formats import INTERVALS
from ...evaluation.page import TEMPLATES, embedded
from ...plans.view import printable
from .results import AuditResults
from .sheets import COSTS, MEASURES, findings, heading, sheets


def page(audit: AuditResults) -> str:
    return TEMPLATES.get_template("lending/audit/page.html").render(
        heading=f"{heading(audit)} {INTERVALS}",
        notes=findings(audit),
        sheets=sheets(audit),
        plot=embedded(_drawn(audit)),
        views=embedded(_views(audit)),
        limits=audit.limits,
    )


def _drawn(audit: AuditResults) -> Figure:
    table = audit.groups.iloc[1:]
    figure = Figure(figsize=(10, 0.9 + 0.26 * len(table)), layout="constrained")
    measures = [name for name in MEASURES if name in table and name != "proved_without"]
    axes = figure.subplots(1, len(measures), sharey=True)
    place = np.arange(len(table))
    colours = np.where(table["small"], "#9aa4b1", "#1f5fa8").tolist()
    for axis, name in zip(axes, measures, strict=True):
        axis.axvline(audit.groups[name].iloc[0], color="#9aa4b1", linestyle=":")
        axis.hlines(place, table[f"{name}_low"], table[f"{name}_high"], colours)
        axis.scatter(table[name], place, 24, colours, clip_on=False)
        axis.set(title=MEASURES[name][0], xlim=(0, None if name in COSTS else 1.02))
        axis.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if name not in COSTS:
            axis.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axis.grid(alpha=0.3)
    labels = [printable(f"{by}: {group}")[:60] for by, group in table.index]
    axes[0].set_yticks(place, labels, parse_math=False)
    axes[0].set_ylim(len(table) - 0.5, -0.5)
    return figure


def _views(audit: AuditResults) -> Figure:
    ranking, *curves = audit.views
    lines = max((len(curves) + 1) // 2, 1)
    top = 1.2 + 0.2 * min(len(ranking.table), 20)
    figure = Figure(figsize=(10, top + 3.2 * lines), layout="constrained")
    halves = figure.add_gridspec(2, height_ratios=[top, 3.2 * lines])
    above = figure.add_subfigure(halves[0])
    below = figure.add_subfigure(halves[1])
    ranking.plot(above.subplots())
    for place, view in enumerate(curves, 1):
        view.plot(below.add_subplot(lines, 2, place))
    return figure
