"""The methods that commands know by name. This stays light, for --help."""

from __future__ import annotations

from enum import StrEnum
from typing import Any

import recourse

_CLASSES = {
    "auto": "Auto", "greedy": "Greedy", "treesearch": "TreeSearch", "mip": "MIP",
    "prototype": "Prototype", "ppo": "PPO", "pdqn": "PDQN", "cgan": "CGAN", "csvae": "CSVAE",
    "bayesopt": "BayesOpt", "dace": "DACE", "linearsearch": "LinearSearch",
}  # fmt: skip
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
    return getattr(recourse, _CLASSES[name])(**given)
