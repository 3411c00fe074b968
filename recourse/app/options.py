"""Arguments and options that several commands share."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .choices import Solver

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
