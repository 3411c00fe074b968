"""Expected cost against latency, the chance of approval against cost, and the worst tenth."""

from typing import Any

from matplotlib.ticker import PercentFormatter

from ..plots import add_legend, mark, span, style, use_log_time
from ..results import Results


def draw(report: Results, figure: Any) -> Any:
    """A policy that crashed or overran is left out, since it would dwarf the others."""
    figure.set(size_inches=(12, 3.8), layout_engine="constrained")
    speed, chance, tail = figure.subplots(1, 3)
    names = list(report.table.index[report.table["status"] == "ok"])
    marks = []
    for place, name in enumerate(names):
        look = style(place)
        cost = span(report, name, "expected_cost")
        mark(speed, span(report, name, "decision_ms"), cost, look)
        mark(chance, span(report, name, "spent"), span(report, name, "chance"), look)
        marks.append(mark(tail, cost, span(report, name, "worst_tenth"), look))
    speed.set(title="Cost against latency", xlabel="ms a decision", ylabel="Expected cost")
    chance.set(title="Chance against spending", xlabel="Spent", ylabel="Chance of approval")
    tail.set(title="The worst tenth", xlabel="Expected cost", ylabel="Cost in the worst tenth")
    if names:
        use_log_time(speed)
    chance.set_ylim(min(chance.get_ylim()[0], 0.9), 1.02)
    chance.yaxis.set_major_formatter(PercentFormatter(1, 0))
    for axis in (speed, chance, tail):
        axis.grid(alpha=0.3)
    add_legend(figure, marks, names)
    return figure
