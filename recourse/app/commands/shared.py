"""What several commands do alike."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import typer

import recourse

from ...devices import CPU
from ...errors import SettingError
from ...plans.method import Method
from ...plans.view import printable
from ...progress import progress_bar
from ..choices import TAKE_A_START, make
from ..outputs import check_outputs
from ..problem_file import Setup, open_setup
from ..statement import read_keys


def tell(lines: Iterable[str]) -> None:
    """Remarks go to standard error, so that results can be piped."""
    for line in lines:
        typer.echo(printable(line), err=True)


def opened(
    path: Path,
    allow_pickle: bool,
    outputs: Iterable[Path | None] = (),
    inputs: Iterable[Path | None] = (),
) -> Setup:
    """Open a problem file, once it is clear that no output would replace an input."""
    check_outputs(outputs, [*inputs, *read_keys(path).files(path)])
    with progress_bar(True) as bar:
        bar.add_task("Opening the model and the data", total=None)
        return open_setup(path, allow_pickle)


def fitted_method(setup: Setup, agent: Path | None, name: str | None, device: str = CPU) -> Method:
    if agent is not None and name not in (None, *TAKE_A_START):
        raise SettingError(f"{name} cannot start from an agent. Drop --agent or --method.")
    if device != CPU and agent is None:
        raise SettingError("--device is for an agent's search. Give --agent too.")
    start = None if agent is None else recourse.load(agent, setup.problem, device=device)
    if start is not None and name is None:
        return start
    method: Method = make(name or "auto", start=start).fit(setup.problem)
    return method
