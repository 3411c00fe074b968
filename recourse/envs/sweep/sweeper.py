"""One face for the kinds of model that can be swept."""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...kernels import by_type, called_kernel, inner_kernel
from ...problem.query import Query
from ..transition import Moves, State
from . import linked, lists, measured, networks, trees
from .checks import Checks, add_violations, make_checks
from .linked import LinkedModel
from .measured import MeasuredModel, measure
from .networks import NetworkModel, NetworkTables
from .tree_tables import TreeTables
from .trees import TreeModel
from .workspace import Places, Sweep, added, narrow


class TwoGates(NamedTuple):
    """Trees with an outlier limit, which is a sum of trees too. Their distances add."""

    target: TreeModel | LinkedModel
    outliers: TreeModel | LinkedModel
    unit: float  # of distance, for missing the limit by 1
    shortfall: Floats  # working space, by option


Model = TreeModel | LinkedModel | TwoGates | NetworkModel | MeasuredModel


class Sweeper(NamedTuple):
    """All that kernels need to sweep the states of a batch of applicants.

    Attributes:
        checks: None if there are no rules and no links. Kernels then compile without them.
        unit: The distance that a sweep gives for a gap of 1.
        successes: If the model was measured, the moves that took an anchor to success.
    """

    model: Model
    checks: Checks | None
    work: Sweep
    unit: float = 1.0
    successes: Moves | None = None

    @classmethod
    def on_trees(cls, query: Query, gates: list[TreeTables]) -> Sweeper:
        """`gates` holds the target's tables, and those of the outlier limit if there is one."""
        unit = query.problem.gate.distance.spread
        checks = _checks_if_needed(query, unit)
        work = gates[0].workspace()
        models = [gate.for_applicants(query, checks) for gate in gates]
        if len(models) == 1:
            return cls(models[0], checks, work, unit)
        both = TwoGates(models[0], models[1], unit, shortfall=np.empty(len(work.cost)))
        return cls(both, checks, work, unit)

    @classmethod
    def on_network(
        cls, query: Query, tables: NetworkTables, root: State, options: Moves
    ) -> Sweeper:
        model, work = tables.for_applicants(query, root, options)
        return cls(model, _checks_if_needed(query, unit=1.0), work)

    @classmethod
    def measured(
        cls, query: Query, anchors: State, options: Moves, *, limit: Floats | None = None
    ) -> Sweeper:
        """The arguments are those of `measure`."""
        model, work, successes = measure(query, anchors, options, limit)
        formulas = query.problem.formulas
        # What causes do is in the measurements, and they forbid nothing but by a call's limits.
        only_causes = 0 < len(formulas.caused) == len(formulas.followers)
        is_free = only_causes and not formulas.rules and query.narrowed is None
        checks = None if is_free else _checks_if_needed(query, unit=1.0)
        return cls(model, checks, work, successes=successes)

    def within(self, changes: int) -> Sweeper:
        """Trust a measured model only for states within so many changes of the anchor."""
        assert isinstance(self.model, MeasuredModel)
        return self._replace(model=self.model._replace(trust=changes))


def _checks_if_needed(query: Query, unit: float) -> Checks | None:
    formulas = query.problem.formulas
    return make_checks(query, unit) if formulas.rules or not formulas.simple else None


@called_kernel
def sweep(model: Model, checks: Checks | None, work: Sweep, state: Places) -> float:
    """Fill `work.distance` and `work.nearest` for a state, and return its own distance."""
    distance: float = _sweep_model(model, work, state)
    if checks is not None:
        distance = add_violations(checks, work, state, distance)
    return distance


@inner_kernel
def _take_up_both(gates: TwoGates, work: Sweep) -> None:
    _take_up_one_gate(gates.outliers, work)
    _take_up_one_gate(gates.target, work)


@inner_kernel
def _sweep_both(gates: TwoGates, work: Sweep, state: Places) -> float:
    movable = work.movable[: work.n_movable[0]]
    own_shortfall = _sweep_one_gate(gates.outliers, work, state)
    for feature in movable:
        for option in range(work.begin[feature], work.end[feature]):
            gates.shortfall[option] = work.distance[option]
    own = _sweep_one_gate(gates.target, work, state)
    for feature in movable:
        work.nearest[feature] = np.inf
        for option in range(work.begin[feature], work.end[feature]):
            distance = added(work.distance[option], gates.unit * gates.shortfall[option])
            work.distance[option] = distance
            work.nearest[feature] = min(work.nearest[feature], distance)
    return float(added(own, gates.unit * own_shortfall))


@inner_kernel
def _nothing_between(
    model: Any, work: Sweep, feature: int, limit: float
) -> tuple[np.int64, float, float]:
    return np.int64(-1), 0.0, 0.0


@inner_kernel
def _narrow_closely(model: Any, work: Sweep, limit: float) -> None:
    narrow(work, limit, 0)


_STEPPED = [TreeModel, LinkedModel, TwoGates]  # nothing changes between two options
_SMOOTH = [NetworkModel, MeasuredModel]

_take_up_one_gate = by_type({TreeModel: trees.take_up, LinkedModel: linked.take_up})
_sweep_one_gate = by_type({TreeModel: trees.sweep, LinkedModel: linked.sweep})
take_up = by_type(
    {
        TreeModel: trees.take_up,
        LinkedModel: linked.take_up,
        TwoGates: _take_up_both,
        NetworkModel: networks.take_up,
        MeasuredModel: lists.take_up,
    }
)
_sweep_model = by_type(
    {
        TreeModel: trees.sweep,
        LinkedModel: linked.sweep,
        TwoGates: _sweep_both,
        NetworkModel: networks.sweep,
        MeasuredModel: measured.sweep,
    }
)
between_options = by_type(
    dict.fromkeys(_STEPPED, _nothing_between) | dict.fromkeys(_SMOOTH, lists.between_options)
)
give_up_from = by_type(
    dict.fromkeys(_STEPPED, _narrow_closely) | dict.fromkeys(_SMOOTH, lists.give_up_from)
)
