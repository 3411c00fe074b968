"""What a method promises on a problem with actions, unless it refuses the problem."""

import json
from typing import Any

import numpy as np
import pandas as pd

import recourse as rc

from .loans import CUT_OFF, denied_loans, loan_model, loan_problem, loan_score
from .subject import Fit, check
from .toys import grid

HORIZON = 4
FAILURE_COST = 12.0
ACTIONS = {
    "save": rc.Action(sets={"cash": "cash + 1000"}, cost=0.3, months=1, times=None),
    "repay": rc.Action(
        sets={"debt": "debt - x", "cash": "cash - x"},
        amount=rc.Numeric(bounds=(1000, 3000), step=1000),
        requires="x <= cash and x <= debt",
        cost="x / 4000",
    ),
    "dispute": rc.Action(sets={"late": "late - 1"}, requires="late > 0", chance=0.6, cost=0.4),
    "buy": rc.Action(sets={"housing": "own"}, chance=0.3, otherwise={"cash": 0}, cost=1.1, times=2),
}

Row = dict[str, Any]
Taken = tuple[str, ...]
Choice = tuple[str, float]


def choices(row: Row, taken: Taken) -> dict[Choice, tuple[float, list[tuple[float, Row]]]]:
    """`ACTIONS` again, in plain Python: each legal choice's cost, and its outcomes' chances."""
    if len(taken) == HORIZON:
        return {}
    legal = {("save", 0.0): (0.3, [(1.0, row | {"cash": row["cash"] + 1000})])}
    for x in (1000.0, 2000.0, 3000.0):
        if "repay" not in taken and x <= min(row["cash"], row["debt"]):
            after = row | {"debt": row["debt"] - x, "cash": row["cash"] - x}
            legal["repay", x] = x / 4000, [(1.0, after)]
    if "dispute" not in taken and row["late"] > 0:
        legal["dispute", 0.0] = 0.4, [(0.6, row | {"late": row["late"] - 1}), (0.4, row)]
    if taken.count("buy") < 2:
        legal["buy", 0.0] = 1.1, [(0.3, row | {"housing": "own"}), (0.7, row | {"cash": 0})]
    return legal


def fitted(fit: Fit, family: str, count: int) -> tuple[rc.Method, pd.DataFrame]:
    """Fit the method to the loan problem with `ACTIONS`, and list denied rows."""
    copied = family != "black box"
    model = loan_model(family if copied else "logit")
    problem = loan_problem(
        model=model,
        features=(),
        max_changes=None,
        actions=ACTIONS,
        state={"cash": 0},
        horizon=HORIZON,
        failure_cost=FAILURE_COST,
        exact_copy=copied,
    )
    return fit(problem), denied_loans(model, count).assign(cash=1000)


def chosen(steps: pd.DataFrame) -> list[Choice]:
    return list(zip(steps["action"], np.nan_to_num(steps["amount"].astype(float)), strict=True))


@check("actions on logit", "actions on forest", "actions on black box")
def a_path_is_legal_and_ends_in_approval(fit: Fit, case: str) -> None:
    method, rows = fitted(fit, case.removeprefix("actions on "), 12)
    plans = method.explain(rows)
    after = plans.counterfactuals
    assert len(after) >= 3
    assert (loan_score(method.problem.model, after) >= CUT_OFF).all()
    for position, steps in plans.steps.groupby("row"):
        row = rows.iloc[position].to_dict()
        taken: Taken = ()
        for choice, step in zip(chosen(steps), steps.itertuples(), strict=True):
            cost, outcomes = choices(row, taken)[choice]
            assert np.isclose(step.cost, cost)
            _, row = outcomes[0 if step.works else 1]
            taken += (step.action,)
        assert (
            after.loc[rows.index[position]].dropna().to_dict() == pd.Series(row).dropna().to_dict()
        )


@check("actions on logit", "actions on forest", "actions on black box")
def the_chance_and_cost_are_those_of_following_act(fit: Fit, case: str) -> None:
    method, rows = fitted(fit, case.removeprefix("actions on "), 12)
    chance = np.zeros(len(rows))
    cost = np.zeros(len(rows))
    ways: list[tuple[int, float, Row, Taken]] = [
        (person, 1.0, row, ()) for person, row in enumerate(rows.to_dict("records"))
    ]
    while ways:
        now = pd.DataFrame([row for _, _, row, _ in ways])
        counts = {name: [taken.count(name) for *_, taken in ways] for name in ACTIONS}
        advice = chosen(method.act(now, counts))
        approved = loan_score(method.problem.model, now) >= CUT_OFF
        following = []
        for (person, reach, row, taken), choice, done in zip(ways, advice, approved, strict=True):
            if choice[0] is None:
                chance[person] += reach * done
                cost[person] += reach * FAILURE_COST * (not done)
                continue
            assert not done, "One who is approved must be told to stop."
            price, outcomes = choices(row, taken)[choice]
            cost[person] += reach * price
            following += [(person, reach * p, new, (*taken, choice[0])) for p, new in outcomes]
        ways = following
    summary = method.explain(rows).summary
    assert np.allclose(summary["chance"], chance)
    assert np.allclose(summary["expected_cost"], cost)


@check()
def no_claim_about_the_expected_cost_is_false(fit: Fit) -> None:
    def least(a: int, tries: int) -> float:
        if a >= 3 or tries == 0:
            return 0.0 if a >= 3 else 5.0
        hop = 0.4 + 0.5 * least(a + 2, tries - 1) + 0.5 * least(a - 1, tries - 1)
        return min(5.0, 1 + least(a + 1, tries - 1), hop)

    actions = {
        "walk": rc.Action(sets={"a": "a + 1"}, times=None),
        "hop": rc.Action({"a": "a + 2"}, chance=0.5, otherwise={"a": "a - 1"}, cost=0.4, times=3),
    }
    data = grid(a=range(-5, 6))
    settings: dict[str, Any] = {"actions": actions, "horizon": 3, "failure_cost": 5}
    problem = rc.Problem(lambda x: x["a"] * 1.0, data, target=rc.Target(at_least=3), **settings)
    summary = fit(problem).explain(data).summary
    best = np.array([least(a, 3) for a in data["a"]])
    is_proved = summary["status"].isin(["optimal", "impossible"])
    assert (summary["expected_cost"] >= best - 1e-9).all()
    assert not (summary["lower_bound"] > best + 1e-9).any()
    assert np.allclose(summary["expected_cost"][is_proved], best[is_proved])


@check()
def a_row_gets_the_same_advice_in_any_batch(fit: Fit) -> None:
    method, rows = fitted(fit, "logit", 12)
    together = method.explain(rows).to_frame()
    pd.testing.assert_frame_equal(method.explain(rows[::-1]).to_frame()[::-1], together)
    for row in range(3):
        alone = rows.iloc[[row]]
        pd.testing.assert_frame_equal(method.explain(alone).to_frame(), together.iloc[[row]])
        assert chosen(method.act(alone)) == chosen(method.act(rows))[row : row + 1]


@check()
def freeze_and_bounds_bind_every_branch(fit: Fit) -> None:
    method, rows = fitted(fit, "logit", 24)
    limits: dict[str, Any] = {"freeze": ["dispute", "housing"], "bounds": {"repay": (None, 2000)}}
    for advice in (method.explain(rows, **limits).branches, method.act(rows, **limits)):  # type: ignore[attr-defined]
        assert set(advice["action"]) <= {"save", "repay", None}
        assert not (advice["amount"].astype(float) > 2000).any()


@check()
def bad_rows_and_no_rows_with_actions(fit: Fit) -> None:
    method, rows = fitted(fit, "logit", 3)
    plans = method.explain(rows.assign(debt=[np.inf, *rows["debt"][1:]]))
    records = json.loads(plans.to_json(), parse_constant=int)  # which refuses NaN
    assert [record["status"] == "invalid" for record in records] == [True, False, False]
    assert method.explain(rows[:0]).summary.empty
    assert method.act(rows[:0]).empty
