"""What several commands do alike."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from ...devices import CPU
from ...errors import SettingError
from ...plans.method import Method
from ...plans.view import printable
from ...progress import progress_bar
from ..model_files.loading import is_code
from ..options import TAKE_A_START, make
from ..output_kinds import Kind
from ..outputs import Output, by_suffix, claimed, publish
from ..problem_file import Setup, open_setup
from ..problem_keys import read_keys


def tell(lines: Iterable[str]) -> None:
    """Remarks go to standard error, so that results can be piped."""
    for line in lines:
        typer.echo(printable(line), err=True)


def opened(path: Path, allow_pickle: bool) -> Setup:
    """Open a problem file, with a sign of life for the user."""
    with progress_bar(True) as bar:
        bar.add_task("Opening the model and the data", total=None)
        return open_setup(path, allow_pickle)


def problem_inputs(path: Path) -> list[Path]:
    """List the problem file at `path`, and all that it names."""
    keys = read_keys(path)
    return [*keys.files(path), model_file(keys.model, path.parent)]


def model_file(name: str, folder: Path) -> Path:
    """Return the file that holds a model: for `module:function`, the module's in `folder`."""
    if not is_code(name):
        return folder / name
    module = name.rpartition(":")[0]
    return folder / (module if module.endswith(".py") else f"{module.replace('.', '/')}.py")


@contextmanager
def report_writer(
    path: Path | None, kind: Kind, methods: dict[str, str], inputs: Iterable[Path | None]
) -> Iterator[Callable[[object], None]]:
    """Claim a report's file, and give a function that writes a report to it.

    Args:
        path: The file. With None, nothing is written.
        kind: What kind of report it is.
        methods: For each extension, the name of the report's method that writes it.
        inputs: What the command reads.
    """
    if path is None:
        yield lambda report: None
        return
    method = by_suffix(path, methods)
    output = Output(path, kind)

    def write(report: object) -> None:
        getattr(report, method)(output.draft)
        publish([output])
        tell([f"Wrote {path}."])

    with claimed([output], inputs):
        yield write


def saved_agent(path: Path, setup: Setup, device: str = CPU) -> Method:
    from ...agents.saving import open_agent  # most runs need no agent's code

    return open_agent(path, setup.problem, device=device, unchanged=True)


def fitted_method(setup: Setup, agent: Path | None, name: str | None, device: str = CPU) -> Method:
    if agent is not None and name not in (None, *TAKE_A_START):
        raise SettingError(f"{name} cannot start from an agent. Drop --agent or --method.")
    if device != CPU and agent is None:
        raise SettingError("--device scores a network for an agent's search. Give --agent too.")
    start = None if agent is None else saved_agent(agent, setup, device)
    if start is not None and name is None:
        return start
    return make(name or "auto", start=start).fit(setup.problem)
