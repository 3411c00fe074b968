"""The exact search, and what `explain` says of any method, against plain enumeration."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from enumeration import Person, as_choice, followed
from pytest import approx  # noqa: PT013
from random_worlds import problem_of, random_world, rows_of, score

import recourse as rc
from helpers import quick_first, quick_pdqn, quick_ppo

METHODS = {
    "auto": rc.Auto,
    "auto past its budget": lambda: rc.Auto(max_states=12),
    "greedy": rc.Greedy,
    "greedy alone": lambda: rc.Greedy(beam=1, tighten=False),
    "ppo": quick_ppo,
    "pdqn": quick_pdqn,
}


@cache
def case(seed):
    world = random_world(seed)
    rows = rows_of(world, seed)
    people = [Person(world, row) for row in rows.to_dict("records")]
    limits = {name: world[name] for name in ("freeze", "bounds", "weights")}
    return problem_of(world), rows, people, limits


@pytest.mark.parametrize("seed", quick_first(range(150), 15))
def test_auto_finds_the_least_expected_cost(seed):
    problem, rows, people, limits = case(seed)
    summary = rc.explain(problem, rows, **limits).summary
    optimum = np.array([person.optimum() for person in people])
    assert summary["expected_cost"].tolist() == approx(optimum)
    assert summary["lower_bound"].tolist()[:-1] == approx(optimum[:-1])
    statuses = np.where(optimum[:-1] < problem.failure_cost, "optimal", "impossible")
    assert summary["status"].tolist() == [*statuses, "already_met"]


@pytest.mark.parametrize("seed", quick_first(range(50), 5))
def test_past_its_budget_auto_claims_no_more_than_is_true(seed):
    problem, rows, people, limits = case(seed)
    optimum = np.array([person.optimum() for person in people])
    for max_states in (1, 12, 100):
        summary = rc.Auto(max_states=max_states).fit(problem).explain(rows, **limits).summary
        cost = summary["expected_cost"].to_numpy()
        is_proved = summary["status"].isin(["optimal", "impossible"]).to_numpy()
        assert cost[is_proved] == approx(optimum[is_proved])
        assert (cost >= optimum - 1e-9).all()
        assert not (summary["lower_bound"] > optimum + 1e-9).any()
        assert max_states > 1 or "optimal" not in summary["status"].tolist()


def methods_and_seeds():
    for number, name in enumerate(METHODS):
        is_agent = name in ("ppo", "pdqn")
        for seed in range(10 if is_agent else 50):
            is_quick = seed < 15 and seed % len(METHODS) == number and not is_agent
            yield pytest.param(name, seed, marks=() if is_quick else pytest.mark.long)


@pytest.mark.parametrize(("name", "seed"), list(methods_and_seeds()))
def test_explain_tells_what_comes_of_following_act(name, seed):
    problem, rows, people, limits = case(seed)
    method = METHODS[name]().fit(problem)
    plans = method.explain(rows, **limits)
    prospects = followed(
        people, lambda now, taken, original: method.act(now, taken, original=original, **limits)
    )
    for row, (person, prospect) in enumerate(zip(people, prospects, strict=True)):
        line = plans.summary.iloc[row]
        assert line["chance_error"] == 0
        assert line["chance"] == approx(prospect.chance)
        assert line["expected_cost"] == approx(prospect.expected_cost)
        assert (line["status"] in ("not_found", "impossible")) == (prospect.chance == 0)
        if line["status"] in ("found", "optimal"):
            assert line["path_chance"] == approx(prospect.path_chance)
            check_path(person, prospect.policy, plans, row)


def check_path(person, policy, plans, row):
    """Walk a plan's steps, and compare all that it states with the world."""
    line = plans.summary.iloc[row]
    steps = plans.steps[plans.steps["row"] == row]
    state = person.start
    path_chance = 1.0
    for step in steps.itertuples():
        choice = as_choice(step.action, step.amount)
        assert choice == policy[state]
        move = person.moves(state)[choice]
        odds, state = move.outcomes[step.works]
        path_chance *= odds
        assert (step.cost, step.months) == approx((move.cost, move.months))
        assert step.chance == approx(odds if step.works else 1 - odds)
        assert (step.otherwise is None) == (len(move.outcomes) == 1)
    assert person.approved[state]
    assert line["path_chance"] == approx(path_chance)
    assert (line["cost"], line["months"]) == approx((steps["cost"].sum(), steps["months"].sum()))
    final = person.frame([state]).set_axis([line.name])
    assert line["score_after"] == approx(score(person.world["family"], final)[0])
    pd.testing.assert_frame_equal(plans.counterfactuals.loc[[line.name]], final, check_dtype=False)


def test_a_sampled_chance_lies_within_its_error():
    """Ten tries, each of its own size and in a fixed order, have a thousand outcomes."""
    actions = {
        f"try {k}": {
            "sets": {"income": f"income + {1 + 2**k / 1024}", "turn": "turn + 1"},
            "otherwise": {"turn": "turn + 1"},
            "requires": f"turn == {k}",
            "chance": 0.35 + 0.03 * k,
            "cost": 0.01,
        }
        for k in range(10)
    }
    limits = {name: {} for name in ("features", "derived", "causes", "valid", "bounds", "weights")}
    world = limits | {"rules": [], "effects": [], "freeze": [], "levels": [], "price": None}
    world |= {"actions": actions, "horizon": 10, "failure_cost": 10, "max_changes": 0}
    world["accepts"] = lambda rows: rows["income"] >= 10
    problem = rc.Problem(
        lambda rows: rows["income"],
        pd.DataFrame({"income": np.arange(0, 20, 0.25)}),
        target=rc.Target(at_least=10),
        actions={name: rc.Action(**action) for name, action in actions.items()},
        state={"turn": 0},
        failure_cost=10,
    )
    rows = pd.DataFrame({"income": [4.0, 4.75, 5.5], "turn": 0.0})
    method = rc.Auto().fit(problem)
    summary = method.explain(rows).summary
    people = [Person(world, row) for row in rows.to_dict("records")]
    prospects = followed(people, lambda now, taken, _: method.act(now, taken))
    assert summary["chance_error"].between(1e-4, 0.1).all()
    missed = summary["chance"] - [prospect.chance for prospect in prospects]
    assert (missed.abs() <= summary["chance_error"]).all()
    assert summary["expected_cost"].tolist() == approx([person.optimum() for person in people])
