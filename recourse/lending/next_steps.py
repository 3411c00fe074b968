"""`Desk.act`: the next step for applicants who are under way, in the lender's words."""

from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, SettingError
from ..plans.acting import overused, read_taken
from ..plans.method import Method
from ..plans.paths import APPROVED
from ..problem.actions.dynamics import STOP
from ..problem.problem import Problem
from ..problem.query import make_query
from ..problem.schema import Faults, as_frame
from .action_wording import Teller
from .row_limits import RowLimits
from .wording import Words


def check_over_time(problem: Problem) -> None:
    if not problem.over_time:
        raise SettingError(
            "This problem has no actions, so no step can fail. Use explain on the applicants as "
            "they are now, and freeze what cannot change."
        )


def next_steps(
    method: Method,
    words: Words,
    rows: Any,
    *,
    taken: Any,
    original: Any,
    freeze: Any,
    faults: Faults,
) -> pd.DataFrame:
    """Ask `method.act` about the rows that can be used, and call the others invalid."""
    problem = method.problem
    check_over_time(problem)
    frame, _ = as_frame(rows, "rows", problem.spec.data_columns)
    names = problem.dynamics.names
    counts = pd.DataFrame(read_taken(taken, names, frame.index), frame.index, names)
    frozen = RowLimits.of_call(frame.index, freeze, None).freeze
    first_rows = _first_rows(original, frame)

    query, found = make_query(problem, frame, frozen, under_way=True)
    found = _faults_before_acting(problem, frame, counts, first_rows) | found
    verdict = query.own_verdict()
    unscored = query.position[np.isnan(verdict.score)].tolist()
    faults = dict.fromkeys(unscored, "The model gives this row no score.") | found | faults
    score = np.full(len(frame), np.nan)
    score[query.position] = verdict.score
    score[list(faults)] = np.nan
    usable = np.flatnonzero(~np.isnan(score))

    status = np.full(len(frame), "stop", object)
    status[query.position[verdict.met]] = "already_met"
    status[list(faults)] = "invalid"
    action, amount = np.full((2, len(frame)), None)
    teller = Teller(problem, words)
    endings = {"already_met": teller.text(APPROVED, np.nan), "stop": teller.text(STOP, np.nan)}
    text = np.array([endings.get(own, "") for own in status], object)
    if len(usable):
        steps = method.act(
            frame.iloc[usable],
            counts.iloc[usable],
            original=None if first_rows is None else first_rows.iloc[usable],
            freeze={name: flags[usable] for name, flags in frozen.items()},
        )
        for row, name, own in zip(usable, steps["action"], steps["amount"], strict=True):
            if not pd.isna(name):
                status[row] = "next_step"
                action[row] = name
                amount[row] = None if pd.isna(own) else own
                text[row] = teller.named(name, amount[row])
    message = np.array([faults.get(row, "") for row in range(len(frame))], object)
    table = pd.DataFrame({"status": status, "score": score}, frame.index)
    cells = {"action": action, "amount": amount, "text": text, "message": message}
    return table.assign(**{n: pd.Series(c, frame.index, object) for n, c in cells.items()})


def _faults_before_acting(
    problem: Problem, frame: pd.DataFrame, counts: pd.DataFrame, first_rows: pd.DataFrame | None
) -> Faults:
    """Screen the counts and, as `explain` does, the rows that no action has changed."""
    faults = overused(problem, counts.to_numpy())
    if first_rows is not None:
        _, found = make_query(problem, first_rows)
        faults |= {row: f"In the original row: {fault}" for row, fault in found.items()}
    untried = np.flatnonzero(~counts.any(axis=1))
    _, found = make_query(problem, frame.iloc[untried])
    return faults | {int(untried[row]): fault for row, fault in found.items()}


def _first_rows(original: Any, frame: pd.DataFrame) -> pd.DataFrame | None:
    """Line the `original` rows up with `frame`: by label if that can be done, or by place."""
    if original is None:
        return None
    given, _ = as_frame(original, "original", list(frame.columns))
    if given.index.is_unique and frame.index.isin(given.index).all():
        return given.loc[frame.index]
    if frame.index.name is not None and given.index.name == frame.index.name:
        if not given.index.equals(frame.index):
            raise DataError(f"original must hold each row's {frame.index.name} exactly once.")
    elif len(given) != len(frame):
        raise DataError(f"original has {len(given):,} lines for {len(frame):,} rows.")
    return given.set_axis(frame.index)
