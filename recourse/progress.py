"""The progress bar of long jobs."""

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


def progress_bar(wanted: bool) -> Progress:
    """It shows only on a terminal or in a notebook, and leaves nothing behind."""
    console = Console(stderr=True)
    shown = wanted and (console.is_terminal or console.is_jupyter)
    text = TextColumn("{task.description}", markup=False)
    columns = text, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not shown)
