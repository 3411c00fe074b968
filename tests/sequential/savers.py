"""A small world whose best advice can be worked out by hand."""

import numpy as np
import pandas as pd

import recourse as rc
from recourse.testing.toys import grid

DATA = grid(income=range(20, 80, 5), debt=range(0, 30, 3), housing=["own", "rent"])
ACTIONS = {
    "save": rc.Action(sets={"cash": "cash + 2"}, cost=0.25, months=1, times=None, text="Save 2"),
    "repay": rc.Action(
        sets={"debt": "debt - x", "cash": "cash - x"},
        amount=rc.Numeric(bounds=(1, 20), step=1),
        requires="x <= cash and x <= debt",
        cost="x / 10",
        text="Pay off {x}",
    ),
    "ask": rc.Action(sets={"income": "income + 10"}, chance=0.75, cost=0.5, months=3),
}
ROWS = pd.DataFrame(
    {"income": [50, 55, 75, 20], "debt": [8, 9, 3, 27], "housing": "rent"},
    index=["Ann", "Bob", "Cy", "Di"],
)


def margin(rows):
    return np.asarray(rows["income"] - rows["debt"], float)


def savers(model=margin, data=DATA, **settings):
    """Ann is 8 short and Bob 4. Cy is approved, and Di is too far away."""
    defaults = {
        "target": rc.Target(at_least=50),
        "actions": ACTIONS,
        "state": {"cash": 0},
        "horizon": 6,
        "failure_cost": 20,
    }
    return rc.Problem(model, data, **defaults | settings)


def pairs(steps):
    """List what `act` returns as (action, amount), with None for no amount."""
    amounts = [None if pd.isna(amount) else amount for amount in steps["amount"]]
    return list(zip(steps["action"], amounts, strict=True))
