import gymnasium
import numpy as np
import pandas as pd
import pytest
import stable_baselines3
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_sb3_env
from stable_baselines3.common.logger import Logger

import recourse as rc
from recourse.envs.rewards import Cost, DataDistance, Progress, Sparsity, Success
from recourse.envs.sb3 import RecourseVecEnv
from recourse.testing.loans import CUT_OFF, SAVINGS, denied_loans, loan_problem, loan_score
from recourse.testing.toys import grid, toy

NAME = "recourse/Recourse-v0"
KINDS = ["discrete", "hybrid"]


@pytest.mark.filterwarnings("ignore:.*not based off a numpy array", "ignore:.*Tuple")
@pytest.mark.parametrize("actions", KINDS)
def test_both_checkers_pass(actions):
    env = gymnasium.make(NAME, problem=loan_problem("forest"), actions=actions)
    check_env(env.unwrapped)
    check_sb3_env(env)


def random_actions(env, rng, masks, legal_share=0.8):
    noise = rng.random(masks.shape)
    choice = (noise + masks * (rng.random((len(masks), 1)) < legal_share)).argmax(axis=1)
    return (choice, rng.uniform(-1, 1, (len(masks), 1))) if env.episodes.hybrid else choice


@pytest.mark.parametrize("actions", KINDS)
@pytest.mark.parametrize("family", ["logit", "forest"])
def test_any_actions_keep_every_limit_and_success_keeps_every_rule(family, actions):
    problem = loan_problem(family, rules=["if late > 1 then debt <= 2000"])
    seen = []
    env = gymnasium.make_vec(
        NAME, 64, problem=problem, actions=actions, reward=lambda step: seen.append(step) or 0.0
    )
    rng, (_, info) = np.random.default_rng(0), env.reset(seed=0)
    for _ in range(12):
        *_, info = env.step(random_actions(env, rng, info["action_mask"]))

    def table(matrices):
        return problem.schema.decode(np.vstack(matrices), None, None)

    before = table([step.query.origin[step.after.row] for step in seen])
    after = table([step.after.matrix for step in seen])
    moved = (before != after) & before.notna()
    assert (moved.sum(axis=1) <= 3).all()
    assert not moved[["age", "sex"]].any().any()
    assert after["income"].isna().equals(before["income"].isna())
    new, old = after[moved["income"]]["income"], before[moved["income"]]["income"]
    assert ((new == new.round(1)) & new.between(old.clip(10), (old + 25).clip(upper=90))).all()
    new, old = after[moved["debt"]]["debt"], before[moved["debt"]]["debt"]
    assert ((new % 50 == 0) & new.between(500, old)).all()
    assert (after["savings"].map(SAVINGS.index) >= before["savings"].map(SAVINGS.index)).all()
    housing = (before["housing"] + ">" + after["housing"])[moved["housing"]]
    assert set(housing) == {"rent>own", "free>rent"}
    lawful = (after["late"] <= 1) | (after["debt"] <= 2000)
    succeeded = np.concatenate([step.succeeded for step in seen])
    assert succeeded.sum() > 50
    assert list(succeeded) == list(lawful & (loan_score(problem.model, after) >= CUT_OFF))


def two_steps():
    features = {name: rc.Numeric(direction="up", scale=2) for name in "ab"}
    return toy(
        lambda x: (x["a"] + x["b"]) / 6, grid(a=range(4), b=range(4)), features, special=[-9]
    )


def play(actions, row=None, **settings):
    env = gymnasium.make(NAME, problem=two_steps(), **settings)
    first = env.reset(options={"row": row or {"a": 0, "b": 0}})
    return first, [env.step(action) for action in actions]


@pytest.mark.parametrize(
    ("reward", "actions", "total"),
    [
        (Cost(), [2, 5], -3.2),
        (Cost() + Success(bonus=7, penalty=4), [2, 5], 3.8),
        (Cost() + Success(bonus=7, penalty=4), [0, 5], -6.2),
        (0.5 * Sparsity() + (lambda step: 10.0 * step.ended), [2, 5], 9),
        (2 * (Sparsity() + Cost()), [2, 5], -10.4),
        (DataDistance(), [2, 5], 0),
    ],
)
def test_rewards_add_up(reward, actions, total):
    _, steps = play(actions, reward=reward)
    assert [step[2] for step in steps] == [False, True]
    assert sum(step[1] for step in steps) == pytest.approx(total)


def test_shaping_pays_the_same_on_every_route():
    returns = [sum(s[1] for s in play(route, reward=Progress())[1]) for route in ([2, 5], [3, 0])]
    assert returns[0] == pytest.approx(returns[1])
    assert returns[0] > 0


def test_distance_from_the_data():
    env = gymnasium.make(NAME, problem=two_steps(), reward=DataDistance())
    env.reset(options={"row": {"a": 0, "b": 5}})
    assert env.step(0)[1] == pytest.approx(
        -2 / env.unwrapped.episodes.problem.spec.profiles[1].scale
    )


def test_an_illegal_action_is_a_penalised_no_op():
    _, (first, second) = play([0, 1], reward=Cost(), illegal_penalty=3)
    assert list(first[4]["action_mask"]) == [0, 0, 0, 1, 1, 1]
    np.testing.assert_array_equal(first[0], second[0])
    assert (second[1], second[2], second[4]["illegal"]) == (-3, False, True)
    assert play([0] * 16)[1][-1][3]  # truncated in the end


def test_a_state_with_no_legal_action_ends_the_episode():
    (_, info), (step,) = play([0], row={"a": 3, "b": -9})
    assert not info["action_mask"].any()
    assert step[2]
    assert not step[4]["is_success"]


@pytest.mark.parametrize("action", [-1, 6, 0.5])
def test_an_action_outside_the_space_is_refused(action):
    with pytest.raises(rc.SettingError, match="from 0 to 5"):
        play([action])


def test_the_vector_environment_steps_like_single_ones():
    problem = loan_problem("forest")
    rows, rng = denied_loans(problem.model, 6), np.random.default_rng(0)
    vector = gymnasium.make_vec(NAME, 6, problem=problem)
    _, info = vector.reset(options={"row": rows})
    actions = random_actions(vector, rng, info["action_mask"], 1)
    observations, rewards, ended, _, info = vector.step(actions)
    single = gymnasium.make(NAME, problem=problem)
    for i in range(6):
        single.reset(options={"row": rows.iloc[i]})
        observation, reward, done, *_ = single.step(actions[i])
        np.testing.assert_allclose(info["final_obs"][i] if done else observations[i], observation)
        assert (reward, done) == (pytest.approx(rewards[i]), ended[i])


def test_features_are_frozen_at_random():
    env = gymnasium.make_vec(NAME, 400, problem=two_steps(), actions="hybrid", freeze_rate=0.5)
    plain = gymnasium.make_vec(NAME, 400, problem=two_steps(), actions="hybrid")
    masks = [e.reset(seed=0)[1]["action_mask"] for e in (env, plain)]
    assert masks[0].any(axis=1).all()
    assert 0.8 < masks[0].sum() / masks[1].sum() < 0.95


@pytest.mark.parametrize("actions", KINDS)
def test_an_outside_agent_gives_plans_through_policy(actions):
    problem = loan_problem()
    env = RecourseVecEnv(problem, 16, actions=actions)
    agent = stable_baselines3.PPO("MlpPolicy", env, n_steps=8, batch_size=128, seed=0)
    agent.set_logger(Logger(None, []))
    agent.learn(128)

    def policy(observations, masks):
        chosen = agent.predict(observations, deterministic=True)[0]
        return tuple(np.hsplit(chosen, 2)) if actions == "hybrid" else chosen

    rows = denied_loans(problem.model, 20)
    after = rc.Policy(policy, actions=actions).fit(problem).explain(rows).counterfactuals
    assert len(after) == 20
    assert loan_score(problem.model, after).min() >= CUT_OFF


def test_the_policy_alone_does_what_it_does_in_the_environment():
    problem = loan_problem("forest")
    env = gymnasium.make(NAME, problem=problem)
    weights = np.random.default_rng(0).normal(
        size=(*env.observation_space.shape, env.action_space.n)
    )
    rows, costs = denied_loans(problem.model, 12), []
    for _, row in rows.iterrows():
        (observation, info), done = env.reset(options={"row": row}), False
        while not done:
            action = np.where(info["action_mask"], observation @ weights, -np.inf).argmax()
            observation, _, done, _, info = env.step(action)
        costs.append(info["cost"] if info["is_success"] else np.nan)
    method = rc.Policy(lambda seen, masks: seen @ weights, beam=1, tighten=False).fit(problem)
    assert pd.notna(costs).any()
    np.testing.assert_allclose(method.explain(rows).summary["cost"], costs)
