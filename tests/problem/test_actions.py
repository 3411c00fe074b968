"""Stating actions: mistakes, limits, defaults and `describe`."""

import math
from dataclasses import replace

import numpy as np
import pytest

import recourse as rc
from recourse.testing.toys import grid

DATA = grid(income=range(20, 80, 5), debt=range(0, 30, 3), housing=["own", "rent"], age=[30, 50])
EARN = rc.Action(sets={"income": "income + 5"})
UP_TO_9 = rc.Numeric(bounds=(1, 9), step=1)
BY_X = {"sets": {"income": "income + x"}}


def problem(data=DATA, **settings):
    settings = {"target": rc.Target(at_least=50), "actions": {"earn": EARN}} | settings
    return rc.Problem(lambda rows: rows["income"] - rows["debt"] * 1.0, data, **settings)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"sets": {}}, "sets is empty"),
        ({"sets": None}, "sets is empty"),
        ({"sets": "income + 5"}, "sets must map"),
        ({"sets": {"incme": 5}}, "incme.*income"),
        ({"sets": {"income": "incme + 5"}}, "incme.*income"),
        ({"sets": {"income": "income +"}}, r"sets\['income'\]"),
        ({"sets": {"income": "income > 5"}}, r"sets\['income'\]"),
        ({"sets": {"income": "housing"}}, "housing"),
        ({"sets": {"income": None}}, "formula or a number"),
        ({"sets": {"income": math.nan}}, "formula or a number"),
        ({"sets": {"income": "1 / 0"}}, r"sets\['income'\]"),
        ({"sets": {"housing": "onw"}}, "not one of its levels.*own"),
        ({"sets": {"housing": 'where(debt > 3, "onw", "rent")'}}, "onw"),
        ({"sets": {"housing": "where(debt > 3, income, housing)"}}, "level"),
        (BY_X, "reads x, but the action has no amount"),
        ({"amount": UP_TO_9}, "none of its formulas reads x"),
        (BY_X | {"amount": (1, 9)}, "must be a Numeric"),
        (BY_X | {"amount": rc.Numeric(bounds=(1, 9), weight=2)}, "only bounds and a step"),
        (BY_X | {"amount": rc.Numeric(step=1)}, "needs bounds"),
        (BY_X | {"amount": rc.Numeric(bounds=(9, 1))}, "needs bounds"),
        (BY_X | {"amount": rc.Numeric(bounds=(1, math.inf))}, "needs bounds"),
        (BY_X | {"amount": rc.Numeric(bounds=(1, 9), step=0)}, "step must be"),
        (BY_X | {"amount": rc.Numeric(bounds=(1, 9), step=10)}, "no multiple"),
        (BY_X | {"amount": rc.Numeric(bounds=(1, 1e13), step=1)}, "steps from 0"),
        (BY_X | {"amount": UP_TO_9, "text": "Earn more"}, "must say how much"),
        ({"text": "Earn {x}"}, "holds {x}"),
        ({"text": " "}, "some words"),
        ({"requires": True}, "requires"),
        ({"requires": ["debt > 3"]}, "requires"),
        ({"requires": 'housing == "onw"'}, "onw"),
        ({"cost": -1}, "cost must be"),
        ({"cost": "-1"}, "cost must be"),
        ({"cost": "1 / 0"}, "cost"),
        ({"cost": "log(-1)"}, "cost"),
        ({"cost": math.inf}, "cost must be"),
        ({"cost": len}, "cost must be"),
        ({"cost": "40 - income"}, "cost must be 0 or more"),
        ({"chance": 40}, "chance must be.*from 0 to 1"),
        ({"chance": 0}, "never works"),
        ({"chance": "income / 50"}, "chance must be from 0 to 1"),
        ({"otherwise": {"debt": 0}}, "cannot fail"),
        ({"otherwise": {"dept": 0}, "chance": 0.5}, "dept.*debt"),
        ({"months": -1}, "months must be"),
        ({"times": 0}, "times"),
        ({"times": 1.5}, "times"),
    ],
)
def test_a_mistake_in_an_action_is_refused_by_name(fields, words):
    with pytest.raises(rc.ProblemError, match=rf"(?s)^(?=.*actions\['earn'\]).*{words}"):
        problem(actions={"earn": replace(EARN, **fields)})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"actions": [EARN]}, "must map names to Actions"),
        ({"actions": {"earn": {"sets": {"income": 5}}}}, "must be an Action"),
        ({"actions": {1: EARN}}, "name must be text"),
        ({"actions": {}}, "give actions"),
        ({"actions": {"debt": EARN}, "features": ["debt"]}, "name of a feature"),
        ({"actions": {f"earn {k}": EARN for k in range(201)}}, "200"),
        ({"protected": ["income"]}, "'income', which is protected"),
        ({"data": DATA.eval("income = debt * 2"), "derived": {"income": "debt * 2"}}, "derived"),
        ({"state": ["cash"]}, "state must map"),
        ({"state": {"cash": "none"}}, r"state\['cash'\] must be a number"),
        ({"state": {"cash": math.nan}}, r"state\['cash'\] must be a number"),
        ({"state": {"housing": 0}}, r"state\['housing'\]"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 2.5}, "horizon"),
        ({"horizon": 121}, "horizon.*120"),
        ({"failure_cost": 0}, "failure_cost"),
        ({"failure_cost": math.inf}, "failure_cost"),
        ({"actions": None, "features": ["debt"], "horizon": 3}, "horizon is for actions"),
        ({"actions": None, "features": ["debt"], "state": {"cash": 0}}, "state is for actions"),
        ({"actions": None, "features": ["debt"], "failure_cost": 3}, "failure_cost is for actions"),
        (
            {"actions": {"earn": rc.Action(**BY_X, amount=UP_TO_9)}, "state": {"x": 0}},
            "x is the amount and a column",
        ),
    ],
)
def test_a_mistake_in_the_problem_is_refused(settings, words):
    with pytest.raises(rc.ProblemError, match=words):
        problem(**settings)


def test_the_most_actions_and_the_longest_horizon_are_planned():
    row = {"income": 20, "debt": 0, "housing": "own", "age": 30}
    many = {f"earn {k}": rc.Action({"income": "income + 30"}, cost=200 - k) for k in range(200)}
    assert rc.explain(problem(actions=many), row).steps["action"].tolist() == ["earn 199"]
    slowly = {"earn": rc.Action({"income": "income + 0.25"}, months=1, times=None)}
    summary = rc.explain(problem(actions=slowly, horizon=120), row).summary
    assert summary[["status", "months"]].to_numpy().tolist() == [["optimal", 120]]


def test_the_defaults_leave_room_for_every_action_and_make_failure_dear():
    limited = problem(actions={"earn": replace(EARN, times=3, cost=2)}, features=["debt"])
    assert limited.spec.horizon == 4
    assert limited.failure_cost >= 60
    assert problem(actions={"earn": replace(EARN, times=None)}).spec.horizon == 12


def test_a_figure_may_be_out_of_range_where_the_action_is_ruled_out():
    earn = replace(EARN, cost="50 - income", requires="income <= 50")
    row = {"income": 45, "debt": 0, "housing": "own", "age": 30}
    assert rc.explain(problem(actions={"earn": earn}), row).summary["cost"].tolist() == [5]


def test_amounts_are_decimal_multiples_of_their_step():
    earn = rc.Action(**BY_X, amount=rc.Numeric(bounds=(0.1, 0.9), step=0.1), cost="x")
    row = {"income": 49.75, "debt": 0, "housing": "own", "age": 30}
    steps = rc.explain(problem(actions={"earn": earn}), row).steps
    assert steps[["amount", "text"]].to_numpy().tolist() == [[0.3, "Earn: 0.3"]]


def test_a_protected_column_may_follow_a_state():
    wait = rc.Action(sets={"years": "years + 1", "income": "income + 2"}, times=None)
    settings = {"state": {"years": 0}, "effects": {"years": {"age": 1}}, "protected": ["age"]}
    row = {"income": 45, "debt": 0, "housing": "own", "age": 30}
    after = rc.explain(problem(actions={"wait": wait}, **settings), row).counterfactuals
    assert after[["income", "age", "years"]].to_numpy().tolist() == [[51, 33, 3]]


def test_stating_a_problem_leaves_the_data_alone():
    data = DATA.assign(cash=np.nan)
    problem(data, state={"cash": 1, "years": 0})
    assert data.equals(DATA.assign(cash=np.nan))


@pytest.mark.parametrize(
    "method",
    [rc.MIP, rc.TreeSearch, rc.Prototype, rc.BayesOpt, rc.DACE, rc.CGAN, rc.CSVAE],
)
def test_other_methods_refuse_and_name_one_that_can(method):
    with pytest.raises(rc.ProblemError, match=f"{method.__name__} cannot plan actions.*Use Auto"):
        method().fit(problem())


def test_describe_states_all_about_each_action():
    repay = rc.Action(
        sets={"debt": "debt - x", "cash": "cash - x"},
        amount=rc.Numeric(bounds=(2, 18), step=2),
        requires="x <= cash",
        cost="x / 7",
        chance=0.35,
        otherwise={"housing": "rent"},
        times=3,
        months=11,
    )
    stated = problem(actions={"<repay>": repay}, state={"cash": 13}, horizon=5, failure_cost=77)
    description = stated.describe()
    parts = ["<repay>", "debt - x", "x <= cash", "x / 7", "18", "35", "rent", "11", "13", "77"]
    assert [part for part in parts if part not in str(description)] == []
    assert repr(stated) == "Problem(the score is at least 50; actions: <repay>)"
