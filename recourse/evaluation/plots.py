"""Cost against latency, validity against cost, and the gap to the optimum."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from ..arrays import Floats
from ..plans.view import printable
from .results import Results

_MARKERS = "osD^vPX<>h*"


def draw(report: Results, figure: Any) -> Any:
    has_gaps = "gap_at_least" in report.table and report.table["gap_at_least"].notna().any()
    figure.set(size_inches=(12 if has_gaps else 10, 3.8), layout_engine="constrained")
    speed, validity, *gaps = figure.subplots(1, 3 if has_gaps else 2)
    validity.set(title="Validity against cost", xlabel="Mean cost", ylabel="Validity")
    names = list(report.table.index)
    marks = []
    for i, name in enumerate(names):
        cost, valid, rate = (
            span(report, name, c) for c in ("proximity", "validity", "rows_per_second")
        )
        look = style(i)
        mark(speed, 1e3 / rate[[0, 2, 1]], cost, look)
        marks.append(mark(validity, cost, valid, look))
    _mark_own_validity(report, validity)
    if has_gaps:
        _draw_gaps(report, gaps[0])
    if np.isfinite(report.table["rows_per_second"] + report.table["proximity"]).any():
        use_log_time(speed)
    else:
        speed.text(0.5, 0.5, "No method was timed", ha="center", transform=speed.transAxes)
    speed.set(title="Cost against latency", xlabel="ms a row, in a batch", ylabel="Mean cost")
    validity.set_ylim(min(validity.get_ylim()[0], 0.9), 1.02)
    validity.yaxis.set_major_formatter(PercentFormatter(1, 0))
    for axis in (speed, validity):
        axis.grid(alpha=0.3)
    add_legend(figure, marks, names)
    return figure


def use_log_time(axis: Any) -> None:
    """Run the horizontal axis over whole powers of ten."""
    axis.set_xscale("log")
    low, high = np.log10(axis.get_xlim())
    axis.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
    axis.xaxis.set(
        major_formatter=FuncFormatter(lambda x, _: f"{x:g}"), minor_formatter=NullFormatter()
    )


def add_legend(figure: Any, marks: list[Any], names: list[str]) -> None:
    legend = figure.legend(marks, ["-"] * len(names), loc="outside right center", frameon=False)
    for label, name in zip(legend.get_texts(), names, strict=True):
        label.set(text=printable(name)[:40], parse_math=False)


def style(place: int) -> dict[str, str]:
    return {"color": f"C{place % 10}", "marker": _MARKERS[place % len(_MARKERS)]}


def _mark_own_validity(report: Results, axis: Any) -> None:
    """Hang a hollow mark below each method that owes some of its validity to help."""
    helped = report.table["own_validity"] < report.table["validity"]
    for place in np.flatnonzero(helped).tolist():
        line = report.table.iloc[place]
        axis.plot(
            [line["proximity"]] * 2,
            [line["own_validity"], line["validity"]],
            linestyle=":",
            markevery=[0],
            markerfacecolor="white",
            **style(place),
        )
    if helped.any():
        axis.set_ylabel("Validity (hollow: by itself)")


def _draw_gaps(report: Results, axis: Any) -> None:
    """Draw a bar for each method from its least gap to its greatest, or an arrow if it has none."""
    for place, (least, most) in enumerate(report.table[["gap_at_least", "gap"]].to_numpy()):
        axis.plot([least, most], [place] * 2, linewidth=3, **style(place))
        if np.isnan(most) and not np.isnan(least):
            arrow = {"arrowstyle": "<-", "color": style(place)["color"]}
            axis.annotate("", (least, place), (30, 0), textcoords="offset points", arrowprops=arrow)
    axis.set(title="Gap to the optimum", xlabel="From at least to at most", yticks=[])
    axis.set_ylim(len(report.table) - 0.5, -0.5)
    largest = max(axis.get_xlim()[1], 0.01)
    axis.set_xlim(-0.04 * largest, largest)
    axis.xaxis.set_major_formatter(PercentFormatter(1))
    axis.locator_params(axis="x", nbins=4)
    axis.grid(alpha=0.3)


def span(report: Results, method: str, name: str) -> Floats:
    """Return a figure and the ends of its interval."""
    value = report.table.loc[method, name]
    return np.array([value, *report.intervals[name].loc[method].fillna(value)], float)


def mark(axis: Any, x: Floats, y: Floats, look: dict[str, str]) -> Any:
    axis.plot(x[1:], [y[0]] * 2, [x[0]] * 2, y[1:], color=look["color"], linewidth=1, alpha=0.6)
    return axis.plot(x[:1], y[:1], linestyle="", markersize=7, alpha=0.85, **look)[0]
