"""Toy worlds that each agent must learn, and then solve with no look-ahead to help it."""

from dataclasses import replace
from functools import cache

import pandas as pd
import pytest
from savers import ACTIONS, ROWS, margin, savers

import recourse as rc
from helpers import quick_pdqn, quick_ppo
from recourse.testing.toys import grid

ALONE = {"beam": 1, "tighten": False}
AGENTS = [rc.PPO, rc.PDQN]
STEPS = 20_000
DATA = grid(points=range(21))

# In each, the step that gains most for its cost is the wrong one to start with.
WORLDS = {
    "the order matters": (
        {
            "add": rc.Action(sets={"points": "points + 4"}),
            "double": rc.Action(sets={"points": "2 * points"}, cost=0.5),
        },
        [4, 5],
        ["add", "double"],
    ),
    "a costly step pays later": (
        {
            "work": rc.Action(sets={"points": "points + 2 + 4 * skill"}, times=None),
            "study": rc.Action(sets={"skill": 1}, cost=1.5),
        },
        [4, 5],
        ["study", "work", "work"],
    ),
    "the safe action beats the cheap one": (
        {
            "bet": rc.Action(
                sets={"points": "points + 8"}, chance=0.7, otherwise={"points": 0}, cost=0.1
            ),
            "earn": rc.Action(sets={"points": "points + 8"}, cost=2),
        },
        [8, 9, 12],
        ["earn"],
    ),
}


def toy(actions, horizon=6):
    return rc.Problem(
        lambda rows: rows["points"] * 1.0,
        DATA,
        target=rc.Target(at_least=16),
        actions=actions,
        state={"skill": 0},
        horizon=horizon,
        failure_cost=15,
    )


@cache
def trained(agent, world):
    return agent(steps=STEPS, hidden=[32, 32], **ALONE).fit(toy(WORLDS[world][0]))


def paths(plans):
    return plans.steps.groupby("row")["action"].agg(list).tolist()


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_alone_learns_the_best_path(agent, world):
    _, starts, path = WORLDS[world]
    rows = pd.DataFrame({"points": starts})
    method = trained(agent, world)
    plans = method.explain(rows)
    best = rc.explain(method.problem, rows)
    assert paths(plans) == paths(best) == [path] * len(rows)
    assert set(plans.summary["found_by"]) == {"policy"}
    assert plans.summary["expected_cost"].tolist() == best.summary["expected_cost"].tolist()


def test_pdqn_alone_learns_how_much():
    """There is one try. Too little fails, and too much is dear."""
    amount = rc.Numeric(bounds=(0.25, 30), step=0.25)
    earn = rc.Action(sets={"points": "points + x"}, amount=amount, cost="x / 4")
    agent = rc.PDQN(steps=2 * STEPS, hidden=[32, 32], **ALONE).fit(toy({"earn": earn}, horizon=1))
    rows = DATA[2:14]
    excess = agent.act(rows)["amount"] - (16 - rows["points"])
    assert excess.between(0, 3).all(), excess.tolist()


@pytest.mark.parametrize("agent", AGENTS)
def test_fine_tuning_follows_a_change_and_leaves_the_first_agent_alone(agent):
    world = "the safe action beats the cheap one"
    actions, starts, _ = WORLDS[world]
    rows = pd.DataFrame({"points": starts})
    first = trained(agent, world)
    tuned = first.fine_tune(
        toy(actions | {"bet": replace(actions["bet"], chance=0.99)}), steps=STEPS
    )
    assert set(tuned.act(rows)["action"]) == {"bet"}
    assert set(first.act(rows)["action"]) == {"earn"}
    around = first.fine_tune(around=rows[:1], steps=500)
    assert around.act(rows[:1])["action"].tolist() == ["earn"]


@pytest.mark.parametrize("settings", [{}, ALONE])
@pytest.mark.parametrize("agent", [quick_ppo, quick_pdqn])
def test_a_loaded_agent_gives_the_same_advice(agent, settings, tmp_path):
    housing = {"move": rc.Action(sets={"housing": "own"}, requires='housing == "rent"')}
    problem = savers(actions=ACTIONS | housing, features=["debt"], rules=["debt >= old(debt) - 9"])
    fitted = agent(steps=2_000, **settings).fit(problem)
    fitted.save(tmp_path / "agent.rc")
    for source in (margin, problem):
        loaded = rc.load(tmp_path / "agent.rc", source)
        assert loaded.explain(ROWS).to_json() == fitted.explain(ROWS).to_json()
        pd.testing.assert_frame_equal(loaded.act(ROWS, {"ask": 1}), fitted.act(ROWS, {"ask": 1}))
        assert loaded.problem.failure_cost == problem.failure_cost
    assert len(loaded.fine_tune(steps=500).learning_curve) > 0


@pytest.mark.parametrize("agent", [quick_ppo, quick_pdqn])
def test_what_cannot_be_learned_with_actions_is_refused(agent):
    with pytest.raises(rc.SettingError, match="teacher is for problems that have only features"):
        agent(teacher=rc.Greedy()).fit(savers())
    features = savers(actions=None, state=None, horizon=None, failure_cost=None, features=["debt"])
    with pytest.raises(rc.SettingError, match="Train a new one"):
        agent().fit(savers()).fine_tune(features)
