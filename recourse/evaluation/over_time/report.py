"""`ActionReport`: what `evaluate` returns for a problem with actions."""

from typing import Any

from ..report import Report
from ..sheets import Sheet
from .sheets import sheets


class ActionReport(Report):
    """A comparison of policies. Its figures are over all the outcomes of their actions.

    `violations` counts illegal choices, `samples` has likeliest paths, and `passes` is empty.
    """

    _PLOT_TEXT = (
        "Plots of each policy's expected cost against its latency, its chance of approval against "
        "what it spends, and its worst tenth against its expected cost"
    )

    def _sheets(self) -> list[Sheet]:
        return sheets(self)

    def _draw(self, figure: Any) -> Any:
        from .plots import draw  # brings in matplotlib

        return draw(self, figure)
