"""A reward of the user's own decides which plan an agent returns."""

import numpy as np
import pytest

import recourse as rc
from helpers import quick_pdqn, quick_ppo
from recourse.testing.loans import denied_loans, loan_model, loan_problem

DEBT = 1  # the feature's position


def no_repayment(step):
    return -1.0 * (step.ended & step.after.changed[:, DEBT])


REWARD = rc.rewards.default() + no_repayment


def prices(plans):
    """What each row's plan loses of the reward."""
    steps = plans.steps
    repays = np.isin(np.arange(len(plans.summary)), steps["row"][steps["feature"] == "debt"])
    return plans.summary["cost"] + repays


@pytest.mark.parametrize(
    ("make", "family", "settings", "exact_copy"),
    [
        (quick_ppo, "logit", {}, True),
        (quick_pdqn, "forest", {}, True),
        (quick_ppo, "logit", {"stand_in": False}, False),
        (quick_ppo, "mlp", {"train_calls": 8_000}, False),
    ],
)
def test_the_search_returns_the_plan_that_earns_most(make, family, settings, exact_copy):
    rows = denied_loans(loan_model(family), 40)
    search = rc.Greedy(beam=16).fit(loan_problem(family))
    cheapest = prices(search.explain(rows))
    best = np.fmin(cheapest, prices(search.explain(rows, freeze=["debt"])))
    assert cheapest.mean() > best.mean() + 0.15  # so the reward matters here
    agent = make(reward=REWARD, **settings).fit(loan_problem(family, exact_copy=exact_copy))
    earned = prices(agent.explain(rows))
    assert earned.notna().equals(best.notna())
    assert earned.mean() < 1.02 * best.mean()
    first_of_three = agent.explain(rows, n_plans=3).counterfactuals
    assert first_of_three.equals(agent.explain(rows).counterfactuals)


def test_load_asks_for_the_reward_again(tmp_path):
    problem = loan_problem()
    rows = denied_loans(problem.model, 20)
    agent = quick_ppo(reward=REWARD).fit(problem)
    agent.save(path := tmp_path / "agent.rc")
    for opening in (rc.load, rc.fine_tune):
        with pytest.raises(rc.FileError, match="reward="):
            opening(path, problem)
    assert (
        rc.load(path, problem.model, reward=REWARD)
        .explain(rows)
        .steps.equals(agent.explain(rows).steps)
    )
    by_cost = rc.load(path, problem.model, reward=rc.rewards.default()).explain(rows)
    assert by_cost.summary["cost"].mean() < agent.explain(rows).summary["cost"].mean()


def test_a_reward_that_only_shapes_is_not_needed_again(tmp_path):
    shaped = rc.rewards.Success(bonus=3) + 2 * rc.rewards.Cost() + 5 * rc.rewards.Progress()
    quick_ppo(reward=shaped).fit(loan_problem()).save(tmp_path / "agent.rc")
    assert rc.load(tmp_path / "agent.rc", loan_model("logit")).reward is None
