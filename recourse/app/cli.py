"""The `recourse` command. Commands import what they need when run, to keep --help quick."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from ..errors import RecourseError
from .collector import importing, skip_last_collection
from .options import (
    AgentKind,
    AgentPath,
    AllowPickle,
    ApplicantsPath,
    Decimal,
    Device,
    Frozen,
    Inputs,
    MaxCalls,
    MethodNames,
    OriginalPath,
    ProblemPath,
    Sheet,
    SolverName,
    TablePath,
    Taken,
    TextColumns,
    TrainCalls,
)

FAILED = 1  # exit codes
REFUSED = 2


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as under `| head`, which typer passes over in silence
            raise
        except (RecourseError, OSError) as error:
            from ..plans.view import printable

            typer.echo(f"Error: {printable(str(error))}", err=True)
            raise typer.Exit(REFUSED) from None
        finally:
            gc.unfreeze()  # the caller may live on, as under CliRunner


# Local variables in a traceback could show applicants' rows.
app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    epilog="Exit codes: 0 done; 1 a record failed verify; 2 bad input or a failed model, "
    "and nothing was written.",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"recourse {version('recourse-rl')}")
        raise typer.Exit


@app.callback()
def main(
    show_version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tell a person turned down by a model what to change to be accepted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    sys.setswitchinterval(0.0005)  # a thread back from NumPy should not wait 5 ms for its turn
    atexit.register(skip_last_collection)


@app.command()
def init(
    model: Annotated[
        str,
        Argument(help="A skops, booster or ONNX file, a scorecard, module:function, or a URL."),
    ],
    data: Annotated[Path, Argument(help="The rows that the model was trained on.")],
    output: Annotated[Path, Option("--output", "-o", help="It must be new.")] = Path(
        "problem.toml"
    ),
    label: Annotated[str | None, Option(help="The label whose probability is judged.")] = None,
    at_least: Annotated[float | None, Option(help="Approve from this score up.")] = None,
    at_most: Annotated[float | None, Option(help="Approve up to this score.")] = None,
    id_column: Annotated[str | None, Option("--id", help="The column of IDs.")] = None,
    outcome: Annotated[str | None, Option(help="The column of outcomes.")] = None,
    scores: Annotated[str | None, Option(help="The column of your own system's scores.")] = None,
    inputs: Inputs = None,
    token_env: Annotated[
        str | None, Option(metavar="NAME", help="The variable that holds a service's token.")
    ] = None,
    text: TextColumns = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    allow_pickle: AllowPickle = False,
) -> None:
    """Write a problem file to edit, with limits inferred from the data."""
    with importing():
        from .commands.init import run

    target = {"label": label, "at_least": at_least, "at_most": at_most}
    keys = {"model": model, "data": str(data), "id": id_column, "outcome": outcome, "sheet": sheet}
    more = {"inputs": inputs, "text": text, "decimal": decimal and decimal.value, "target": target}
    remote = None if token_env is None else {"token_env": token_env}
    run(keys | more | {"scores": scores, "remote": remote}, output, allow_pickle)


@app.command()
def fit(
    problem: ProblemPath,
    output: Annotated[Path, Option("--output", "-o", help="Where to save it.")] = Path("agent.rc"),
    method: Annotated[AgentKind, Option(help="The kind of agent.")] = AgentKind.ppo,
    steps: Annotated[int | None, Option(min=1, help="The most steps to train for.")] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same agent.")] = 0,
    max_calls: MaxCalls = None,
    train_calls: TrainCalls = None,
    start: Annotated[
        Path | None, Option(help="An agent to train on from, as after the model was retrained.")
    ] = None,
    device: Device = "cpu",
    allow_pickle: AllowPickle = False,
) -> None:
    """Train an agent, which then guides the search for plans."""
    with importing():
        from .commands.fit import run

    run(
        problem,
        output=output,
        method=method,
        steps=steps,
        seed=seed,
        max_calls=max_calls,
        train_calls=train_calls,
        start=start,
        device=device,
        allow_pickle=allow_pickle,
    )


@app.command()
def explain(
    problem: ProblemPath,
    applicants: ApplicantsPath,
    output: TablePath = None,
    agent: AgentPath = None,
    method: SolverName = None,
    plans: Annotated[
        int | None,
        Option(min=1, max=20, help="The most plans a row.", show_default="1; 3 with notices"),
    ] = None,
    reasons: Annotated[
        int | None,
        Option(min=0, max=100, help="The most reasons a row; 0 is quicker.", show_default="4"),
    ] = None,
    freeze: Frozen = None,
    notices: Annotated[
        Path | None, Option(help="A new folder, for a notice to each denied applicant.")
    ] = None,
    records: Annotated[
        Path | None, Option(help="A new .jsonl file, for a record of each decision.")
    ] = None,
    jobs: Annotated[
        int | None, Option("--jobs", "-j", min=1, help="Cores to use.", show_default="all")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, to run on its workers.")
    ] = None,
    device: Device = "cpu",
    decimal: Decimal = None,
    sheet: Sheet = None,
    allow_pickle: AllowPickle = False,
) -> None:
    """Give each applicant a status, reasons and a plan.

    If it is stopped, the same command goes on from where it was.
    """
    with importing():
        from .commands.explain import Machines, Request, run
        from .job import Outputs
        from .output_kinds import Kind
        from .outputs import Output
        from .tables.blocks import Source

    request = Request(
        agent=agent,
        method=method,
        n_plans=plans or (3 if notices else 1),
        reasons=reasons,
        freeze=freeze or [],
        device=device,
    )
    source = Source(applicants, decimal, sheet)
    outputs = Outputs(
        table=Output(output, Kind.PLANS) if output else None,
        records=Output(records, Kind.RECORDS) if records else None,
        notices=Output(notices, Kind.NOTICES) if notices else None,
    )
    run(
        problem,
        source=source,
        request=request,
        outputs=outputs,
        machines=Machines(jobs, scheduler),
        allow_pickle=allow_pickle,
    )


@app.command()
def act(
    problem: ProblemPath,
    applicants: ApplicantsPath,
    output: TablePath = None,
    taken: Taken = None,
    original: OriginalPath = None,
    freeze: Frozen = None,
    agent: AgentPath = None,
    method: SolverName = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    allow_pickle: AllowPickle = False,
) -> None:
    """Give the next step to applicants who are under way, as after a setback.

    The file has them as they are now. A column such as "taken: save" counts each one's tries.
    """
    with importing():
        from .commands.act import History, run
        from .tables.blocks import Source

    run(
        problem,
        source=Source(applicants, decimal, sheet),
        history=History(taken=taken or [], original=original, freeze=freeze or []),
        agent=agent,
        method=method,
        output=output,
        allow_pickle=allow_pickle,
    )


@app.command()
def compare(
    problem: ProblemPath,
    applicants: ApplicantsPath,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A report: .html, .md, .tex, .csv or .json.")
    ] = None,
    method: MethodNames = None,
    agent: Annotated[
        list[Path] | None, Option(metavar="PATH", help="An agent, from fit. Repeatable.")
    ] = None,
    answers: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Another tool's changed rows, with the IDs. Repeatable."),
    ] = None,
    rows: Annotated[int | None, Option(min=1, help="Use only so many rows.")] = None,
    plans: Annotated[int, Option(min=1, max=20, help="Plans a row, for diversity.")] = 1,
    seeds: Annotated[int | None, Option(min=1, help="Run each method so many times.")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds for each run.")] = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    allow_pickle: AllowPickle = False,
) -> None:
    """Compare methods on validity, cost, sparsity and speed."""
    with importing():
        from .commands.compare import Entrants, run
        from .tables.blocks import Source

    entrants = Entrants(method or [], agent or [], answers or [])
    settings = {"n_plans": plans, "seeds": seeds, "time_limit": time_limit}
    run(
        problem,
        source=Source(applicants, decimal, sheet),
        entrants=entrants,
        most_rows=rows,
        settings=settings,
        output=output,
        allow_pickle=allow_pickle,
    )


@app.command()
def audit(
    problem: ProblemPath,
    applicants: ApplicantsPath,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A report: .html or .json.")
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A column to group by. Repeatable.",
            show_default="the protected ones",
        ),
    ] = None,
    outcome: Annotated[
        str | None,
        Option(help="The column of outcomes.", show_default="the problem's, if the file has it"),
    ] = None,
    good: Annotated[str | None, Option(help="The good outcome, if not the target's label.")] = None,
    second_model: Annotated[str | None, Option(help="Another model to try the plans on.")] = None,
    agent: AgentPath = None,
    method: SolverName = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    allow_pickle: AllowPickle = False,
) -> None:
    """Report approval, recourse and cost by group, and checks for model validation."""
    with importing():
        from .commands.audit import Questions, run
        from .tables.blocks import Source

    questions = Questions(by or [], outcome, good, second_model)
    run(
        problem,
        source=Source(applicants, decimal, sheet),
        asked=questions,
        agent=agent,
        method=method,
        output=output,
        allow_pickle=allow_pickle,
    )


@app.command()
def verify(
    problem: ProblemPath,
    records: Annotated[Path, Argument(help="Records, from explain --records.")],
    allow_pickle: AllowPickle = False,
) -> None:
    """Recheck records of decisions against the model and the problem."""
    with importing():
        from .commands.verify import run

    if not run(problem, records, allow_pickle):
        raise typer.Exit(FAILED)


@app.command()
def serve(
    problem: ProblemPath,
    agent: AgentPath = None,
    method: SolverName = None,
    host: Annotated[
        str, Option(help="Any address but loopback needs a token in RECOURSE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes any that is free.")] = 8_000,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A host name that clients use. Repeatable.")
    ] = None,
    allow_pickle: AllowPickle = False,
) -> None:
    """Answer over HTTP, with a page for loan officers."""
    with importing():
        from .commands.serve import run

    run(
        problem,
        agent=agent,
        method=method,
        address=(host, port),
        names=allow_host or [],
        allow_pickle=allow_pickle,
    )


@app.command()
def demo(
    show: Annotated[int, Option(min=0, help="How many applicants' plans to print.")] = 5,
    steps: Annotated[int, Option(min=1, help="The most steps to train for.")] = 300_000,
) -> None:
    """Fit a credit model, train an agent, and show plans for denied applicants."""
    with importing():
        from .demo import run

    run(show, steps)
