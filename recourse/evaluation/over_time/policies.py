"""Any policy as a way to decide. An outside policy's choices are checked before they count."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Ints
from ...errors import DataError, SettingError
from ...plans.method import Method
from ...problem.actions.dynamics import STOP, Choices, States
from ...problem.arguments import spellings
from ...problem.problem import Problem
from ...problem.schema import as_frame, changed_rows
from ...sequential.planner import Strategy, once_each, stops
from ...sequential.world import World
from ..refitting import accepted

VIOLATIONS = ("unknown action", "bad amount", "not allowed")
_ROUNDING = 2e-7  # of an amount, as a share of it: what float32 can lose


def check_policy(name: str, policy: Any) -> None:
    if isinstance(policy, type) or not (callable(policy) or _has_act(policy)):
        raise SettingError(
            f"methods[{name!r}] must be a method such as Greedy(), or a function from rows and "
            f"taken to an action a row, not {policy!r:.60}. With actions that may fail, a table "
            "of answers cannot be judged."
        )


def _has_act(policy: Any) -> bool:
    return callable(getattr(policy, "act", None))


def strategy_of(
    policy: Any, world: World, start: States, *, seed: int | None, faults: Ints
) -> Strategy:
    """Make a fitted policy ready to decide from some open states on.

    Args:
        faults: (applicants, `VIOLATIONS`), to which each illegal choice is added.
    """
    if _is_native(policy, world.problem):
        own: Strategy = policy.strategy(world, start)
        proved = own.proved if policy.bounds_trusted else None
        return replace(own, decide=once_each(own.decide), proved=proved)

    def decide(world: World, states: States) -> Choices:
        answer = question(policy, world, states, seed)()
        choices, fault = _checked(world, states, *_read(answer, len(states)))
        is_illegal = fault >= 0
        np.add.at(faults, (states.row[is_illegal], fault[is_illegal]), 1)
        return choices

    return Strategy(decide, found_by="")


def _is_native(policy: Any, problem: Problem) -> bool:
    """Whether a policy may plan in the evaluator's world.

    A method of another problem must see only its own model, so it is asked through `act`.
    """
    is_ours = isinstance(policy, Method) and type(policy).act is Method.act
    return is_ours and policy.problem is problem


def question(policy: Any, world: World, states: States, seed: int | None) -> Callable[[], Any]:
    """Prepare the call that asks a policy about some states, as a user would."""
    act = policy.act if _has_act(policy) else policy
    query = world.query
    names = world.dynamics.names
    origin = query.origin[states.row]

    def as_rows(cells: Floats) -> pd.DataFrame:
        schema = world.problem.schema
        own = query.table.take(query.position[states.row])
        rows = changed_rows(schema, rows=own, origin=origin, final=cells)
        return rows.reset_index(drop=True).fillna(schema.defaults)

    extras = accepted(act, seed=seed)
    if accepted(act, original=True):
        extras["original"] = as_rows(origin)
    if query.weights is not None:
        extras |= accepted(act, weights=pd.DataFrame(query.weights[states.row], columns=names))
    taken = pd.DataFrame(states.taken.astype(np.int64), columns=names)
    return partial(act, as_rows(states.cells), taken, **extras)


def _read(answer: Any, count: int) -> tuple[list[Any], list[Any]]:
    """Return the action and the amount that a policy gave each of `count` rows."""
    if hasattr(answer, "columns"):
        frame, _ = as_frame(answer, "What the policy returned")
    elif isinstance(answer, pd.Series):
        frame = answer.to_frame("action")
    elif np.iterable(answer) and not isinstance(answer, str | dict):
        frame = pd.Series(list(answer), dtype=object).to_frame("action")
    else:
        frame = pd.DataFrame()
    if "action" not in frame or len(frame) != count:
        raise DataError(
            f"A policy must return an action for each of its {count:,} rows, or a frame of "
            "`action` and `amount` with a line for each."
        )
    if set(frame.index) == set(range(count)):  # the policy may have sorted or grouped its rows
        frame = frame.sort_index()
    amounts = frame["amount"].tolist() if "amount" in frame else [None] * count
    return frame["action"].tolist(), amounts


def _checked(
    world: World, states: States, names: list[Any], amounts: list[Any]
) -> tuple[Choices, Ints]:
    """Return the choices, with STOP for each that is illegal, and its place in `VIOLATIONS`."""
    dynamics = world.dynamics
    numbers = {key: dynamics.names.index(name) for key, name in spellings(dynamics.names).items()}
    choices = stops(len(states))
    choices.action[:] = [
        STOP if _is_blank(name) else numbers.get(str(name), STOP) for name in names
    ]
    is_unknown = (choices.action == STOP) & ~np.array([_is_blank(name) for name in names])

    acting = np.flatnonzero(choices.action != STOP)
    given = [amounts[i] for i in acting]
    choices.index[acting] = _indices(world.problem, choices.action[acting], given)
    is_off_grid = choices.index < 0

    acting = acting[~is_off_grid[acting]]
    is_refused = np.zeros(len(states), bool)
    is_refused[acting] = ~world.allows(states, choices[acting])

    fault = np.select([is_unknown, is_off_grid, is_refused], range(len(VIOLATIONS)), default=-1)
    choices.action[fault >= 0] = STOP
    choices.index[fault >= 0] = 0
    return choices, fault


def _indices(problem: Problem, action: Ints, given: list[Any]) -> Ints:
    """Find each amount in its action's grid, or else give -1."""
    dynamics = problem.dynamics
    amounts = np.array([_number(problem, *pair) for pair in zip(action, given, strict=True)], float)
    above = np.minimum(dynamics.first_index(action, amounts), dynamics.sizes[action] - 1)
    near = np.maximum([above, above - 1], 0)
    distance = np.abs([dynamics.amounts(action, index) - amounts for index in near])
    is_on_grid = np.isfinite(amounts) & (
        distance.min(axis=0) <= _ROUNDING * np.abs(amounts) + 1e-12
    )
    index = np.where(is_on_grid, np.where(distance[0] <= distance[1], *near), -1)
    return np.where(dynamics.has_amount[action], index, 0)


def _number(problem: Problem, action: int, amount: Any) -> float:
    """Read an amount, or a feature's level as its position. It is NaN if it is neither."""
    space = problem.space
    if _is_blank(amount) or not pd.api.types.is_scalar(amount):
        return np.nan
    if action < len(space) and not space.numeric[action]:
        levels = list(space.features[action].levels)
        return levels.index(amount) if amount in levels else np.nan
    try:
        return float(amount)
    except TypeError, ValueError, OverflowError:
        return np.nan


def _is_blank(cell: Any) -> bool:
    return pd.api.types.is_scalar(cell) and bool(pd.isna(cell))
