"""`ActionReport`: what `evaluate` returns for a problem with actions."""

from __future__ import annotations

import re
from typing import Any

from ...files import FilePath, saved_as
from ...plans.view import printable
from ..columns import written
from ..formats import _LATEX, INTERVALS, _grid, plain_text
from ..report import Report
from ..sheets import notes
from .sheets import sheets


class ActionReport(Report):
    """A comparison of policies. Its figures are over all the outcomes of their actions.

    `violations` counts illegal choices, `samples` has likeliest paths, and `passes` is empty.
    """

    def to_html(self, path: FilePath | None = None) -> str:
        from matplotlib.figure import Figure

        from ..page import TEMPLATES, embedded
        from .plots import draw

        count = len(self.table)
        samples = self.samples.assign(cost=self.samples["cost"].map(written)).to_dict("records")
        page = TEMPLATES.get_template("evaluation/page.html").render(
            heading=f"{self.heading} {INTERVALS}",
            notes=notes(self),
            sheets=sheets(self),
            plot=embedded(draw(self, Figure())),
            samples=[samples[first : first + count] for first in range(0, len(samples), count)],
        )
        return saved_as(path, page)

    def to_markdown(self, path: FilePath | None = None) -> str:
        def escape(words: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(words))

        parts = [f"{escape(self.heading)} {INTERVALS}"]
        for sheet in sheets(self):
            header, *lines = _grid(sheet, escape)
            rule = ["---", *["---:"] * (len(header) - 1)]
            table = "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *lines))
            parts += [f"### {sheet.title}", table]
        parts.append("\n".join(f"- {escape(note)}" for note in notes(self)))
        return saved_as(path, "\n\n".join(parts).rstrip() + "\n")

    def to_latex(self, path: FilePath | None = None) -> str:
        def escape(words: str) -> str:
            return words.translate(str.maketrans(_LATEX))

        parts = [f"% {printable(line)}" for line in (self.heading, INTERVALS, *notes(self))]
        for sheet in sheets(self):
            header, *lines = (" & ".join(line) + r" \\" for line in _grid(sheet, escape))
            alignment = "l" + "r" * (len(sheet.header) - 1)
            parts += ["", f"% {sheet.title}", rf"\begin{{tabular}}{{{alignment}}}"]
            parts += [r"\toprule", header, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}"]
        return saved_as(path, "\n".join(parts) + "\n")

    def plot(self) -> Any:
        from matplotlib import pyplot

        from .plots import draw

        return draw(self, pyplot.figure())

    def __repr__(self) -> str:
        return plain_text(self.heading, sheets(self), notes(self))
