"""The `recourse` command. Commands import what they need when run, to keep --help quick."""

from __future__ import annotations

from importlib.metadata import version
from typing import Annotated

import typer

# Local variables in a traceback could show applicants' rows.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"recourse {version('recourse-rl')}")
        raise typer.Exit


@app.callback()
def main(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tell a person turned down by a model what to change to be accepted."""


@app.command()
def demo(
    show: Annotated[int, typer.Option(min=0, help="How many applicants' plans to print.")] = 5,
    steps: Annotated[int, typer.Option(min=1, help="The most steps to train for.")] = 300_000,
) -> None:
    """Fit a credit model, train an agent, and show plans for denied applicants."""
    from .demo import run

    run(show, steps)
