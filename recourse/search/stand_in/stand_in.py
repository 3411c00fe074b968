"""A stand-in: a model of our own that imitates a black box.

It predicts a row's *lead*: how far the black box's score lies past the start of the target, in the
units of the gap. A lead from 0 up to the problem's `ceiling` is a success.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ...arrays import Floats, Ints, NamedArrays
from ...envs.actions import Actions
from ...models.copies.copy import Copy
from ...models.model import Model
from ...problem.decision import Decision
from ...problem.gate import Gate
from ...problem.problem import Problem
from ...problem.query import Query
from ...problem.schema import Schema
from ...problem.target import Target
from . import networks, trees
from .errors import Errors

JUMPS = "jumps"
SLACK = "slack"
UNIT = "unit"
ROUNDING = 3e-9  # of a lead


class StandIn:
    """What was learned of a problem's model.

    Args:
        problem: The problem, with the black box.
        arrays: What is saved: the trees or the network, its errors, and the model's jumps.

    Attributes:
        problem: The same problem, with the stand-in as its model and as that model's exact copy.
            So every search, environment and attribution method works on it as it is.
        slack: How far a predicted lead may miss the target, and still be taken for a success.
        denied: If it was learned just now, training rows that the black box denies. None is saved.
        errors: How far off it tends to be.
    """

    def __init__(self, problem: Problem, arrays: NamedArrays) -> None:
        if problem.data is None:  # a loaded problem may lack rare levels, and so has another spread
            problem.gate.distance.spread = float(arrays[UNIT][0])
        self.arrays = arrays
        self.denied: Query | None = None
        self._copy = copy_of(problem, arrays)
        self.slack = ROUNDING + float(arrays[SLACK][0])
        self.problem = _with_model(problem, self._copy, self.slack)
        self.errors = Errors.of(problem, arrays)
        self._real = problem

    @cached_property
    def actions(self) -> Actions:
        return Actions(self.problem)

    @cached_property
    def actions_on_black_box(self) -> Actions:
        return Actions(self._real)

    def jumps(self, column: int) -> Floats:
        """Return the last value before each jump that the black box was seen to make."""
        return self.arrays.get(f"{JUMPS}.{column}", np.empty(0))

    def leads(self, matrix: Floats) -> Floats:
        """Predict the lead of each row."""
        return self._copy.margins(matrix)[:, 0]

    def imagined(self, query: Query, correction: Floats | None = None) -> Query:
        """Put applicants to the stand-in, with a `correction` added to each one's leads."""
        plain = Query(**query.fields())  # which no budget limits
        return replace(plain, problem=self.problem, on_copy=True, side=0, correction=correction)

    def right_about(self, query: Query) -> Query:
        """Do as `imagined`, with the corrections that make it right about the applicants' rows."""
        leads = real_leads(query, np.arange(len(query)), query.origin)
        return self.imagined(query, correction=leads - self.leads(query.origin))


def copy_of(problem: Problem, arrays: NamedArrays) -> Copy:
    """Make what `trees.fit` or `networks.fit` returned ready to score rows."""
    kind = trees if trees.NODES in arrays else networks
    return kind.as_copy(problem, arrays)


def rising(query: Query) -> Query:
    """Return the query whose gap is minus the lead. A gap to two ends would not say which side."""
    return replace(query, side=1) if query.problem.target.two_sided else query


def real_leads(query: Query, row: Ints, matrix: Floats) -> Floats:
    """Ask the black box. A row that it does not score has the lead -inf."""
    return -rising(query).gap(row, matrix)


def ceiling(problem: Problem) -> float:
    """Return the highest lead that is a success."""
    distance = problem.gate.distance
    if not problem.target.two_sided:
        return np.inf
    return max(distance.bounds.high - distance.bounds.low, 0.0) / distance.spread


@dataclass(frozen=True)
class _AsFunction:
    """The stand-in as a function of a table, which is the form that a model has."""

    inputs: Schema
    copy: Copy

    def __call__(self, rows: pd.DataFrame) -> Floats:
        matrix, _ = self.inputs.encode(rows)
        return self.copy.margins(matrix)[:, 0]


def _with_model(problem: Problem, copy: Copy, slack: float) -> Problem:
    schema = problem.schema
    at_most = ceiling(problem) + slack if problem.target.two_sided else None
    target = Target(at_least=-slack, at_most=at_most)
    function = _AsFunction(Schema(schema.inputs, len(schema.inputs)), copy)
    gate = Gate(Model.plain(function, "pandas"), target, schema, problem.gate.probes)
    gate = gate.with_copy(copy)
    gate.distance.spread = 1.0  # leads are in the black box's spreads already
    spec = replace(
        problem.spec, target=target, container="pandas", form="values", classes=None, no_copy=None
    )
    return problem.variant(spec, decision=Decision([gate]))
