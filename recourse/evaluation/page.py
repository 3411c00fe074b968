"""The report as one self-contained page."""

import base64
import io

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from .columns import written
from .formats import INTERVALS
from .results import Results
from .sheets import Sheet, notes

TEMPLATES = Environment(
    loader=PackageLoader("recourse", "."), autoescape=True, undefined=StrictUndefined
)


def embedded(figure: Figure) -> str:
    """Return a figure as the address of an image."""
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def page(report: Results, tables: list[Sheet], figure: Figure, *, plot_text: str) -> str:
    count = len(report.table)
    samples = report.samples.assign(cost=report.samples["cost"].map(written)).to_dict("records")
    return TEMPLATES.get_template("evaluation/page.html").render(
        heading=f"{report.heading} {INTERVALS}",
        notes=notes(report),
        sheets=tables,
        plot=embedded(figure),
        plot_text=plot_text,
        samples=[samples[first : first + count] for first in range(0, len(samples), count)],
    )
