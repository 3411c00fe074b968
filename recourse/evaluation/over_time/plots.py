"""Expected cost against latency, the chance of approval against cost, and the worst tenth."""

from __future__ import annotations

from typing import Any

from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from ...plans.view import printable
from ..plots import _mark, _span, _style
from ..results import Results


def draw(report: Results, figure: Any) -> Any:
    """A policy that crashed or overran is left out, since it would dwarf the others."""
    figure.set(size_inches=(12, 3.8), layout_engine="constrained")
    speed, chance, tail = figure.subplots(1, 3)
    names = list(report.table.index[report.table["status"] == "ok"])
    marks = []
    for place, name in enumerate(names):
        style = _style(place)
        cost = _span(report, name, "expected_cost")
        _mark(speed, _span(report, name, "decision_ms"), cost, style)
        _mark(chance, _span(report, name, "spent"), _span(report, name, "chance"), style)
        marks.append(_mark(tail, cost, _span(report, name, "worst_tenth"), style))
    speed.set(title="Cost against latency", xlabel="ms a decision", ylabel="Expected cost")
    chance.set(title="Chance against spending", xlabel="Spent", ylabel="Chance of approval")
    tail.set(title="The worst tenth", xlabel="Expected cost", ylabel="Cost in the worst tenth")
    if names:
        speed.set_xscale("log")
        low, high = speed.get_xlim()
        speed.set_xlim(low / 3, high * 3)  # so that a power of ten is always in view
        speed.xaxis.set(
            major_formatter=FuncFormatter(lambda x, _: f"{x:g}"), minor_formatter=NullFormatter()
        )
    chance.set_ylim(min(chance.get_ylim()[0], 0.9), 1.02)
    chance.yaxis.set_major_formatter(PercentFormatter(1, 0))
    for axis in (speed, chance, tail):
        axis.grid(alpha=0.3)
    legend = figure.legend(marks, ["-"] * len(names), loc="outside right center", frameon=False)
    for label, name in zip(legend.get_texts(), names, strict=True):
        label.set(text=printable(name)[:40], parse_math=False)
    return figure
