"""`Report`: what `evaluate` returns."""

from typing import Any

from ..files import FilePath, saved_as
from . import formats
from .results import Results
from .sheets import Sheet, notes, sheets


class Report(Results):
    """The comparison of methods that `evaluate` returns. Print it to read the main figures.

    Attributes:
        table: A line for each method.
        intervals: The `low` and `high` end of each figure's 95% bootstrap interval.
        pairwise: Costs on the rows that both of two methods solved.
        violations: How many answers break each kind of limit.
        passes: The share of rows whose valid answer each of a method's passes found.
        rows: A line for each method, seed and row that needs a plan.
        samples: Every method's answer to a few rows, in words.

    On a problem with actions, the figures are over all outcomes: see `ActionReport`.

    Example:
        >>> report = rc.evaluate(problem, {"ppo": agent}, denied, metrics=[], singles=0)
        >>> report.table["proximity"].round(2).to_dict()  # the mean cost of a plan
        {'ppo': 0.5}
    """

    _PLOT_TEXT = (
        "Plots of each method's cost against its latency, its validity against its cost, and its "
        "gap to the optimum"
    )

    def to_html(self, path: FilePath | None = None) -> str:
        """Make one page that needs no other file and no network.

        Args:
            path: A file to write, if one is wanted.

        Returns:
            The page's HTML.

        Example:
            >>> report = rc.evaluate(problem, {"ppo": agent}, denied, metrics=[], singles=0)
            >>> page = report.to_html("report.html")
        """
        from matplotlib.figure import Figure

        from .page import page

        figure = self._draw(Figure())
        return saved_as(path, page(self, self._sheets(), figure, plot_text=self._PLOT_TEXT))

    def to_markdown(self, path: FilePath | None = None) -> str:
        """Export the report as Markdown.

        Args:
            path: A file to write, if one is wanted.

        Returns:
            The Markdown text.

        Example:
            >>> report = rc.evaluate(problem, {"ppo": agent}, denied, metrics=[], singles=0)
            >>> "| ppo " in report.to_markdown("report.md")
            True
        """
        return saved_as(path, formats.markdown(self, self._sheets()))

    def to_latex(self, path: FilePath | None = None) -> str:
        """Export the tables for LaTeX's booktabs package.

        Args:
            path: A file to write, if one is wanted.

        Returns:
            The LaTeX source.

        Example:
            >>> report = rc.evaluate(problem, {"ppo": agent}, denied, metrics=[], singles=0)
            >>> "toprule" in report.to_latex("report.tex")
            True
        """
        return saved_as(path, formats.latex(self, self._sheets()))

    def to_csv(self, path: FilePath | None = None) -> str:
        """Export `table`, with each figure's interval beside it.

        Args:
            path: A file to write, if one is wanted.

        Returns:
            The CSV text.

        Example:
            >>> report = rc.evaluate(problem, {"ppo": agent}, denied, metrics=[], singles=0)
            >>> text = report.to_csv("report.csv")
            >>> pd.read_csv("report.csv")["validity"].tolist()
            [1.0]
        """
        return saved_as(path, formats.csv(self))

    def to_json(self, path: FilePath | None = None) -> str:
        """Export all the tables.

        Args:
            path: A file to write, if one is wanted.

        Returns:
            Strict JSON, in which an unknown or infinite figure is null.

        Example:
            >>> import json
            >>> report = rc.evaluate(problem, {"ppo": agent}, denied, metrics=[], singles=0)
            >>> json.loads(report.to_json())["table"][0]["validity"]
            1.0
        """
        return saved_as(path, formats.json(self))

    def plot(self) -> Any:
        """Draw cost against latency, validity against cost, and the gaps to the optimum.

        Returns:
            A matplotlib figure.

        Example:
            >>> figure = rc.evaluate(problem, {"ppo": agent}, denied, metrics=[], singles=2).plot()
        """
        from matplotlib import pyplot

        return self._draw(pyplot.figure())

    def __repr__(self) -> str:
        return formats.plain_text(self.heading, self._sheets(), notes(self))

    def _sheets(self) -> list[Sheet]:
        return sheets(self)

    def _draw(self, figure: Any) -> Any:
        from .plots import draw  # brings in matplotlib

        return draw(self, figure)
