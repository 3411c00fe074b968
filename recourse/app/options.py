"""The arguments, options and names of methods that commands share. It stays light, for --help."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import recourse

_CLASSES = (
    "Auto", "Greedy", "TreeSearch", "LinearSearch", "MIP", "Prototype", "BayesOpt", "DACE",
    "PPO", "PDQN", "CGAN", "CSVAE",
)  # fmt: skip
TAKE_A_START = ("auto", "treesearch", "linearsearch", "mip", "dace")


class Solver(StrEnum):
    auto = "auto"
    greedy = "greedy"
    treesearch = "treesearch"
    linearsearch = "linearsearch"
    mip = "mip"
    prototype = "prototype"
    bayesopt = "bayesopt"
    dace = "dace"


class AgentKind(StrEnum):
    ppo = "ppo"
    pdqn = "pdqn"
    cgan = "cgan"
    csvae = "csvae"


AnyMethod = StrEnum("AnyMethod", [*Solver.__members__, *AgentKind.__members__])  # type: ignore[misc]


def make(name: str, **settings: Any) -> Any:
    """Settings that are None keep their defaults."""
    given = {key: value for key, value in settings.items() if value is not None}
    classes = {title.lower(): title for title in _CLASSES}
    return getattr(recourse, classes[name])(**given)


FILES = "Reading files"


class Mark(StrEnum):
    point = "."
    comma = ","


ProblemPath = Annotated[Path, Argument(metavar="PROBLEM", help="The problem file, from init.")]
ApplicantsPath = Annotated[
    Path, Argument(metavar="APPLICANTS", help="CSV, TSV or JSON Lines (also .gz), Parquet or xlsx.")
]
AgentPath = Annotated[Path | None, Option("--agent", help="An agent, from fit.")]
SolverName = Annotated[
    Solver | None,
    Option(
        "--method",
        metavar="NAME",
        help=f"One of {', '.join(Solver)}. With --agent, it starts from the agent's plans.",
        show_default="the agent, or else auto",
    ),
]
Device = Annotated[str, Option(help="A torch device, such as cuda.")]
MaxCalls = Annotated[
    int | None, Option(help="The most rows that the model may score for an applicant's plan.")
]
TrainCalls = Annotated[
    int | None,
    Option(help="The most rows that a black box may score in training.", show_default="280,000"),
]
Decimal = Annotated[
    Mark | None,
    Option(help="The decimal mark, if 1.234 could be read two ways.", rich_help_panel=FILES),
]
Sheet = Annotated[
    str | None, Option(help="The sheet, if several hold such a table.", rich_help_panel=FILES)
]
AllowPickle = Annotated[
    bool,
    Option(
        "--allow-pickle",
        help="Open a pickle or joblib model. That runs any code in the file.",
        rich_help_panel=FILES,
    ),
]
TablePath = Annotated[
    Path | None,
    Option("--output", "-o", help="A file of any of those kinds.", show_default="CSV, printed"),
]
Frozen = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A feature, action or column that must stay. Repeatable."),
]
Taken = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="An action that every row has tried. Repeat it for each try."),
]
OriginalPath = Annotated[
    Path | None, Option(help="The applicants before any action, if a formula reads old().")
]
Inputs = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Each of the model's columns in order, if it does not name them.",
        rich_help_panel=FILES,
    ),
]
TextColumns = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="A column that is text, though it looks like numbers.",
        rich_help_panel=FILES,
    ),
]
MethodNames = Annotated[
    list[AnyMethod] | None,
    Option(
        metavar="NAME",
        help=f"Any of {', '.join(AnyMethod)}. Repeatable.",
        show_default="greedy, auto and, without actions, prototype",
    ),
]
