"""A small problem with actions, whose figures can be worked out by hand."""

import pandas as pd

import recourse as rc

# Ann needs 5 more. Her best policy asks twice (cost 1 each), and then takes the course (4).
ANN = pd.DataFrame({"income": [45], "debt": [0], "home": ["rent"]}, index=["Ann"])
ANN_OPTIMUM = 1 + 0.5 * (1 + 0.5 * 4)
ACTIONS = {
    "ask": rc.Action(sets={"income": "income + 5"}, chance=0.5, cost=1, times=2, months=2),
    "course": rc.Action(sets={"income": "income + 10"}, cost=4, months=6),
    "repay": rc.Action(
        sets={"debt": "debt - x", "cash": "cash - x"},
        amount=rc.Numeric(bounds=(0.5, 2), step=0.5),
        requires="x <= cash and x <= debt",
        cost="x / 2",
    ),
}
DATA = pd.DataFrame(
    [
        (income, debt, home)
        for income in range(35, 65, 5)
        for debt in range(4)
        for home in ("rent", "own")
    ],
    columns=["income", "debt", "home"],
)
DENIED = DATA[DATA["income"] - DATA["debt"] + 5 * (DATA["home"] == "own") < 50]


def points(rows):
    return (rows["income"] - rows["debt"] + 5 * (rows["home"] == "own")).to_numpy(float)


def career(model=points, **settings):
    usual = {"actions": ACTIONS, "state": {"cash": 1.5}, "horizon": 4, "failure_cost": 20}
    return rc.Problem(model, DATA, target=rc.Target(at_least=50), **usual | settings)
