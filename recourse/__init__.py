"""Tell a person turned down by a model what to change to be accepted."""

from __future__ import annotations

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import gymnasium

from .errors import (
    DataError,
    FileError,
    ModelError,
    NotFittedError,
    ProblemError,
    RecourseError,
    SettingError,
)

if TYPE_CHECKING:
    from . import attribution, testing, views
    from .agents.agent import Agent
    from .agents.cgan import CGAN
    from .agents.csvae import CSVAE
    from .agents.pdqn import PDQN
    from .agents.ppo import PPO
    from .agents.saving import fine_tune, load
    from .app.problem_file import read_problem
    from .attribution import CounterfactualSHAP, Shapley
    from .envs import rewards
    from .evaluation.evaluate import evaluate
    from .evaluation.faithfulness import evaluate_attributions
    from .evaluation.report import Report
    from .lending.audit.audit import audit
    from .lending.audit.report import Audit
    from .lending.decisions import Decisions
    from .lending.desk import Desk
    from .lending.notices import Letterhead
    from .lending.reasons import reasons
    from .lending.verify import verify
    from .lending.wording import ReasonCode, Wording
    from .models.scorecard import Scorecard
    from .plans.method import Findings, Method, Proposals
    from .plans.plans import Plans
    from .problem.features import Categorical, Effect, Numeric, OneHot, Ordinal, Valid
    from .problem.problem import Problem
    from .problem.query import Query
    from .problem.target import Target
    from .search.methods import Greedy, Policy
    from .search.tighten import tightened
    from .solvers.auto import Auto, explain
    from .solvers.bayes.method import BayesOpt
    from .solvers.linear.method import LinearSearch
    from .solvers.mip.dace import DACE
    from .solvers.mip.method import MIP
    from .solvers.prototype import Prototype
    from .solvers.tree.method import TreeSearch

__all__ = [
    "CGAN",
    "CSVAE",
    "DACE",
    "MIP",
    "PDQN",
    "PPO",
    "Agent",
    "Audit",
    "Auto",
    "BayesOpt",
    "Categorical",
    "CounterfactualSHAP",
    "DataError",
    "Decisions",
    "Desk",
    "Effect",
    "FileError",
    "Findings",
    "Greedy",
    "Letterhead",
    "LinearSearch",
    "Method",
    "ModelError",
    "NotFittedError",
    "Numeric",
    "OneHot",
    "Ordinal",
    "Plans",
    "Policy",
    "Problem",
    "ProblemError",
    "Proposals",
    "Prototype",
    "Query",
    "ReasonCode",
    "RecourseError",
    "Report",
    "Scorecard",
    "SettingError",
    "Shapley",
    "Target",
    "TreeSearch",
    "Valid",
    "Wording",
    "attribution",
    "audit",
    "evaluate",
    "evaluate_attributions",
    "explain",
    "fine_tune",
    "load",
    "read_problem",
    "reasons",
    "rewards",
    "testing",
    "tightened",
    "verify",
    "views",
]  # fmt: skip

# Imported on first use, so that `recourse --help` does not wait for scikit-learn and Numba.
_HOMES = {
    "agents.agent": ["Agent"],
    "agents.pdqn": ["PDQN"],
    "agents.ppo": ["PPO"],
    "agents.saving": ["fine_tune", "load"],
    "app.problem_file": ["read_problem"],
    "attribution": ["CounterfactualSHAP", "Shapley"],
    "envs": ["rewards"],
    "evaluation.evaluate": ["evaluate"],
    "evaluation.faithfulness": ["evaluate_attributions"],
    "evaluation.report": ["Report"],
    "lending.audit.audit": ["audit"],
    "lending.audit.report": ["Audit"],
    "lending.decisions": ["Decisions"],
    "lending.desk": ["Desk"],
    "lending.notices": ["Letterhead"],
    "lending.reasons": ["reasons"],
    "lending.verify": ["verify"],
    "lending.wording": ["ReasonCode", "Wording"],
    "agents.cgan": ["CGAN"],
    "agents.csvae": ["CSVAE"],
    "solvers.bayes.method": ["BayesOpt"],
    "solvers.mip.dace": ["DACE"],
    "models.scorecard": ["Scorecard"],
    "plans.method": ["Findings", "Method", "Proposals"],
    "plans.plans": ["Plans"],
    "problem.features": ["Categorical", "Effect", "Numeric", "OneHot", "Ordinal", "Valid"],
    "problem.problem": ["Problem"],
    "problem.query": ["Query"],
    "problem.target": ["Target"],
    "search.methods": ["Greedy", "Policy"],
    "search.tighten": ["tightened"],
    "solvers.auto": ["Auto", "explain"],
    "solvers.linear.method": ["LinearSearch"],
    "solvers.mip.method": ["MIP"],
    "solvers.prototype": ["Prototype"],
    "solvers.tree.method": ["TreeSearch"],
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return version("recourse-rl")
    if name in ("attribution", "testing", "views"):
        return import_module(f".{name}", __name__)
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module 'recourse' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


gymnasium.register(
    "recourse/Recourse-v0",
    entry_point="recourse.envs:RecourseEnv",
    vector_entry_point="recourse.envs:RecourseVectorEnv",
)
