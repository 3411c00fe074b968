"""`Method.act`: the next step from any state."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..errors import DataError, SettingError, suggest
from ..models.columns import Name
from ..problem.actions.dynamics import STOP, Choices
from ..problem.actions.kernels import Counts
from ..problem.arguments import spellings
from ..problem.narrowing import by_row, in_pandas
from ..problem.problem import Problem
from ..problem.query import Query
from ..problem.schema import Faults, as_frame
from ..problem.table import Table
from ..sequential.planner import Planner, decided
from ..sequential.world import World, state_keys
from .action_words import ActionWords
from .plans import Plans

_MOST_COUNT = 10_000


def read_taken(given: Any, names: Sequence[Name], index: pd.Index) -> Counts:
    """Return how often each row has tried each action. An action that is left out has 0."""
    taken = np.zeros((len(index), len(names)), np.int16)
    given = in_pandas(given, index, "taken")
    if given is None:
        return taken
    if isinstance(given, pd.Series):
        given = given.to_dict()
    if not isinstance(given, pd.DataFrame | Mapping):
        raise SettingError("taken must be a frame or a mapping, with a count for each action.")
    known = spellings(names)
    for name in given:
        if str(name) not in known:
            raise SettingError(f"taken: unknown action {name!r}. {suggest(name, names)}")
    counts = _counts(given, index)
    if not ((counts >= 0) & (counts % 1 == 0) & (counts <= _MOST_COUNT)).all():
        raise SettingError("taken must hold whole numbers, 0 or more.")
    taken[:, [names.index(known[str(name)]) for name in given]] = counts
    return taken


def _counts(given: pd.DataFrame | Mapping[Any, Any], index: pd.Index) -> Floats:
    if not (isinstance(given, pd.DataFrame) and given.index.equals(index)):
        lined_up = {name: by_row("taken", given[name], index) for name in given}
        given = pd.DataFrame(lined_up, index=range(len(index)))
    try:
        return np.asarray(given.to_numpy(float, na_value=np.nan))
    except TypeError, ValueError:
        raise SettingError("taken must hold whole numbers, 0 or more.") from None


def overused(problem: Problem, taken: Counts) -> Faults:
    """Name the counts over an action's `times`. They would use up the horizon, and read as stop."""
    dynamics = problem.dynamics
    too_often = (taken > dynamics.times) & (dynamics.times < dynamics.horizon)
    return {
        row: f"{dynamics.names[action]!r} is counted {taken[row, action]} times, "
        f"and may be tried at most {dynamics.times[action]}."
        for row, action in np.argwhere(too_often).tolist()
    }


def refuse_faults(field: str, faults: Faults, index: pd.Index) -> None:
    """No action would read as advice to stop, so a row that cannot be used is an error."""
    if faults:
        row = min(faults)
        others = f" {len(faults) - 1:,} more rows have faults." * (len(faults) > 1)
        raise DataError(f"{field}: row {index[row]!r} cannot be used: {faults[row]}{others}")


def read_original(problem: Problem, given: Any, index: pd.Index) -> Floats | None:
    if given is None:
        return None
    frame, _ = as_frame(given, "original", problem.spec.data_columns)
    if len(frame) != len(index):
        raise DataError(f"original has {len(frame):,} lines for {len(index):,} rows.")
    if not frame.index.equals(index) and frame.index.is_unique and index.isin(frame.index).all():
        frame = frame.reindex(index)
    try:
        origin, faults = problem.schema.encode(frame)
    except DataError as error:
        raise DataError(f"original: {error}") from None
    refuse_faults("original", faults, index)
    return origin


def check_needs_no_original(problem: Problem, taken: Counts) -> None:
    """Today's row cannot stand in for the first, if an action may have changed what `old` reads."""
    dynamics = problem.dynamics
    hiding = np.flatnonzero(dynamics.hides_old & taken.any(axis=0))
    if len(hiding):
        raise SettingError(
            f"A formula or rule reads the old value of a column that {dynamics.names[hiding[0]]!r} "
            "can change. Give the applicants as they first applied, as original."
        )


def distinct_states(query: Query, *, taken: Counts, origin: Floats | None) -> tuple[Ints, Ints]:
    """Return the first applicant of each set that must get the same advice, and each one's set.

    A simulation reaches the same state along many paths.
    """
    if query.problem.cost_function is not None:  # it may read any other column of the rows
        return np.arange(len(query)), np.arange(len(query))
    own = (query.origin, origin, query.amount_limits, query.cell_limits, query.weights)
    lines = [part.reshape(len(part), math.prod(part.shape[1:])) for part in own if part is not None]
    remembered = query.problem.dynamics.remembered
    keys = state_keys(_sets_by_unencoded_cells(query), np.hstack(lines), taken, remembered)
    _, first, alike = np.unique(keys, return_index=True, return_inverse=True)
    in_order = np.sort(first)  # so that an error names the first row at fault
    return in_order, in_order.searchsorted(first)[alike]


def _sets_by_unencoded_cells(query: Query) -> Ints:
    """Number the applicants by the cells that the model gets from their rows, not from the matrix.

    Those are opaque cells, unseen levels, and the kind of a blank level: None or NaN.
    """
    sets = np.zeros(len(query), np.int64)
    for j, column in enumerate(query.problem.schema.inputs):
        if column.kind == "number":
            continue
        is_held = (query.origin[:, j] < len(column.levels)) & (column.kind == "level")
        if not is_held.all():
            cells = query.source[column.name].iloc[query.position[~is_held]]
            codes = np.zeros(len(query), np.int64)
            codes[~is_held] = pd.Index(map(repr, cells)).factorize()[0]
            sets = pd.factorize(sets * len(query) + codes)[0]
    return sets


def next_choices(query: Query, plan: Planner, *, taken: Counts, origin: Floats | None) -> Choices:
    """Decide for each applicant. One who is approved, or has no step left, stops."""
    world = World(query, origin)
    states = world.confirmed(world.start(taken))
    unscored = dict.fromkeys(
        query.position[np.isinf(states.gap) & (states.gap > 0)].tolist(),
        "The model gives it no score.",
    )
    refuse_faults("rows", unscored, query.source.index)
    is_open = world.is_open(states)
    if query.problem.target.margin:  # which binds plans, and not those who need none
        is_open &= taken.any(axis=1) | query.own_verdict().denied
    return decided(plan(world, states[is_open]).decide, world, states, is_open)


def as_steps(problem: Problem, choices: Choices, index: pd.Index) -> pd.DataFrame:
    """Make the frame that `act` returns."""
    dynamics = problem.dynamics
    action = np.fromiter([*dynamics.names, None], object)[choices.action]
    amount: Any = dynamics.amounts(choices.action, choices.index)
    if not problem.space.numeric.all():
        words = ActionWords(problem)
        pairs = zip(choices.action.tolist(), amount.tolist(), strict=True)
        labels = (None if a == STOP else words.amount(a, x) for a, x in pairs)
        amount = np.fromiter(labels, object, len(action))
    return Table([action, amount], names=pd.Index(["action", "amount"]), index=index).to_frame()


def is_memoryless(problem: Problem) -> bool:
    """Say whether a problem with only features can be taken up again from any row on the way."""
    formulas = problem.formulas
    has_limit = problem.max_changes < len(problem.space)
    return not (has_limit or formulas.rules or formulas.links.is_caused.any())


def first_steps(plans: Plans, problem: Problem) -> pd.DataFrame:
    """Make the frame that `act` returns from the plans of a problem that has only features."""
    index = plans.summary.index
    invalid = np.flatnonzero(plans.summary["status"] == "invalid").tolist()
    refuse_faults("rows", {row: plans.summary["message"].iloc[row] for row in invalid}, index)
    first = plans.steps[(plans.steps["plan"] == 1) & (plans.steps["step"] == 1)]
    action, amount = np.full((2, len(index)), None)
    action[first["row"]] = first["feature"]
    amount[first["row"]] = first["after"]
    amounts = amount.astype(float) if problem.space.numeric.all() else amount
    return Table([action, amounts], names=pd.Index(["action", "amount"]), index=index).to_frame()
