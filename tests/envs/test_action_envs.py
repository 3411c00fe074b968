import gymnasium
import numpy as np
import pytest
import stable_baselines3
from careers import ANN, ANN_OPTIMUM, DENIED, career
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_sb3_env
from stable_baselines3.common.logger import Logger

import recourse as rc
from recourse.envs import ActionObserver, Observer
from recourse.envs.rewards import Attributed, Cost, DataDistance, Progress, Sparsity, Success
from recourse.envs.sb3 import RecourseVecEnv
from recourse.testing.loans import denied_loans, loan_problem

NAME = "recourse/Recourse-v0"
KINDS = ["discrete", "hybrid"]
ASK, COURSE, REPAY, GIVE_UP = 0, 1, 2, 6  # repaying has four amounts
IN_DEBT = {"income": 50, "debt": 3, "home": "rent"}


@pytest.fixture(scope="module")
def problem():
    return career()


def play(problem, actions, row=ANN, **settings):
    env = gymnasium.make(NAME, problem=problem, **settings)
    first = env.reset(seed=0, options={"row": row})
    return first, [env.step(action) for action in actions]


def play_hybrid(problem, action):
    env = gymnasium.make(NAME, problem=problem, actions="hybrid")
    env.reset(options={"row": IN_DEBT})
    return env.step(action)


@pytest.mark.filterwarnings("ignore:.*not based off a numpy array", "ignore:.*Tuple")
@pytest.mark.parametrize("actions", KINDS)
def test_both_checkers_pass(problem, actions):
    env = gymnasium.make(NAME, problem=problem, actions=actions)
    check_env(env.unwrapped)
    check_sb3_env(env)


def returns_of_first_legal(problem, seed):
    env = gymnasium.make_vec(NAME, 4_000, problem=problem)
    _, info = env.reset(seed=seed, options={"row": ANN})
    returns = np.zeros(env.num_envs)
    running = np.ones(env.num_envs, bool)
    while running.any():
        _, reward, ended, _, info = env.step(info["action_mask"].argmax(axis=1))
        returns += reward * running
        running &= ~ended
    return returns


def test_the_mean_return_is_minus_the_expected_cost_and_outcomes_are_seeded(problem):
    returns = returns_of_first_legal(problem, seed=0)
    assert set(returns) == {-1, -2, -6}
    assert returns.mean() == pytest.approx(-ANN_OPTIMUM, abs=0.12)
    assert (returns == returns_of_first_legal(problem, seed=0)).all()
    assert (returns != returns_of_first_legal(problem, seed=1)).any()


def test_giving_up_and_the_horizon_cost_the_failure(problem):
    (_, info), (step,) = play(problem, [GIVE_UP], row=IN_DEBT)
    assert list(info["action_mask"]) == [1, 1, 1, 1, 1, 0, 1]  # the cash is 1.5
    assert step[1:4] == (-20, True, False)
    _, (step,) = play(career(horizon=1), [REPAY], row=IN_DEBT)
    assert step[1:4] == (-20.25, True, False)
    assert not step[4]["is_success"]


def test_stalling_on_illegal_actions_does_not_escape_the_failure(problem):
    first, steps = play(problem, [REPAY] * 24, illegal_penalty=0.01)
    np.testing.assert_array_equal(first[0], steps[0][0])
    assert all(step[4]["illegal"] for step in steps)
    assert [step[2] for step in steps] == [False] * 23 + [True]
    assert sum(step[1] for step in steps) == pytest.approx(-20.24)


def test_an_approved_row_ends_at_no_cost(problem):
    _, (step,) = play(problem, [GIVE_UP], row=ANN.assign(income=60))
    assert (step[1], step[2], step[4]["is_success"]) == (0, True, True)


@pytest.mark.parametrize(("amount", "cost"), [(-1.0, 0.25), (0.0, 0.5), (1.0, 0.75)])
def test_a_hybrid_amount_runs_over_what_is_allowed(problem, amount, cost):
    assert play_hybrid(problem, (REPAY, amount))[1] == -cost


def test_the_last_hybrid_choice_gives_up_and_the_next_is_refused(problem):
    assert play_hybrid(problem, (3, 0.0))[1:3] == (-20, True)
    with pytest.raises(rc.SettingError, match="from 0 to 3"):
        play_hybrid(problem, (4, 0.0))


def test_actions_are_frozen_at_random(problem):
    frozen, plain = (
        gymnasium.make_vec(NAME, 600, problem=problem, actions="hybrid", freeze_rate=rate).reset(
            seed=0
        )[1]["action_mask"][:, :-1]
        for rate in (0.5, 0)
    )
    assert frozen.any(axis=1).all()
    assert 0.75 < frozen.sum() / plain.sum() < 0.9


@pytest.mark.parametrize(
    ("reward", "actions", "total"),
    [
        (Cost() + Success(), [REPAY, COURSE], -3.25),
        (Success(), [REPAY, GIVE_UP], -20),
        (Success(penalty=3), [GIVE_UP], -3),
        (Sparsity(), [REPAY, COURSE], -2),
        (lambda step: step.before.months - step.after.months, [REPAY, COURSE], -6),
    ],
)
def test_rewards_add_up(problem, reward, actions, total):
    _, steps = play(problem, actions, row=IN_DEBT, reward=reward)
    assert sum(step[1] for step in steps) == pytest.approx(total)


def test_shaping_and_distance_work_and_attribution_is_refused(problem):
    def total(route, reward):
        return sum(step[1] for step in play(problem, route, row=IN_DEBT, reward=reward)[1])

    assert total([REPAY, COURSE], Progress()) == pytest.approx(total([GIVE_UP], Progress()))
    assert total([REPAY, COURSE], DataDistance()) < total([COURSE], DataDistance())
    with pytest.raises(rc.SettingError, match="Use Progress"):
        total([], Cost() + Attributed(rc.Shapley()))


@pytest.mark.parametrize("actions", KINDS)
def test_an_outside_agent_trains_and_plans_through_policy(problem, actions):
    env = RecourseVecEnv(problem, 16, actions=actions)
    agent = stable_baselines3.PPO("MlpPolicy", env, n_steps=8, batch_size=128, seed=0)
    agent.set_logger(Logger(None, []))
    agent.learn(128)

    def policy(observations, masks):
        chosen = agent.predict(observations, deterministic=True)[0]
        return tuple(np.hsplit(chosen, 2)) if actions == "hybrid" else chosen

    summary = rc.Policy(policy, actions=actions).fit(problem).explain(ANN).summary
    assert summary["expected_cost"].item() == pytest.approx(ANN_OPTIMUM)


@pytest.mark.parametrize("actions", KINDS)
def test_the_policy_alone_does_what_it_does_in_the_environment(actions):
    sure = career(actions={"step": rc.Action(sets={"income": "income + 4"}, times=None)},
                  features={"debt": rc.Numeric(bounds=(0, 3), step=0.01)})  # fmt: skip
    env = gymnasium.make(NAME, problem=sure, actions=actions)
    _, info = env.reset(seed=0)
    shape = (*env.observation_space.shape, len(info["action_mask"]))
    weights = np.random.default_rng(0).normal(size=shape)

    def policy(observations, masks):
        liking = observations @ weights - 10 * (np.arange(shape[1]) == shape[1] - 1)
        return (liking, np.tanh(liking / 9)) if actions == "hybrid" else liking

    costs = []
    for _, row in DENIED.iterrows():
        observation, info = env.reset(options={"row": row})
        costs.append(0.0)
        done = False
        while not done:
            answer = policy(observation, None)
            liking = answer[0] if actions == "hybrid" else answer
            choice = np.where(info["action_mask"], liking, -np.inf).argmax()
            action = (choice, answer[1][choice]) if actions == "hybrid" else choice
            observation, reward, done, _, info = env.step(action)
            costs[-1] -= reward
    method = rc.Policy(policy, actions=actions, beam=1, tighten=False).fit(sure)
    assert len(set(costs)) > 3
    np.testing.assert_allclose(method.explain(DENIED).summary["expected_cost"], costs)


def test_with_many_options_the_look_ahead_tries_the_favourites():
    actions = {f"try {k}": rc.Action(sets={"income": "income + 5"}, cost=1 + k) for k in range(30)}
    many = career(actions=actions, failure_cost=100)

    def dearest(observations, masks):
        return np.broadcast_to(np.r_[np.arange(30.0), -1], masks.shape)

    def only_the_dearest(observations, masks):
        return np.full(len(masks), 29)

    assert rc.Policy(dearest).fit(many).act(ANN)["action"].item() == "try 18"
    assert rc.Policy(only_the_dearest).fit(many).act(ANN)["action"].item() == "try 0"


class OnlyTheGap(ActionObserver):
    size = 1

    def __call__(self, states, ranges):
        return np.tanh(states.gap[:, None]).astype(np.float32)


class OnlyTheFeaturesGap(Observer):
    size = 1

    def __call__(self, state, action_table):
        return np.tanh(state.gap[:, None]).astype(np.float32)


@pytest.mark.parametrize("over_time", [True, False])
def test_policy_sees_through_the_observer_of_the_environment(problem, over_time):
    problem = problem if over_time else loan_problem()
    row = ANN if over_time else denied_loans(problem.model, 1)
    own, other = (OnlyTheGap, OnlyTheFeaturesGap)[:: 1 if over_time else -1]
    seen = []

    def policy(observations, masks):
        seen.append(observations)
        return masks.argmax(axis=1)

    rc.Policy(policy, observer=own, beam=1, tighten=False).fit(problem).explain(row)
    (observation, _), _ = play(problem, [], row=row, observer=own)
    np.testing.assert_array_equal(seen[0], [observation])
    for make in (
        lambda: rc.Policy(policy, observer=other).fit(problem),
        lambda: play(problem, [], observer=other),
    ):
        with pytest.raises(rc.SettingError, match=f"subclass of {own.__base__.__name__}"):
            make()


def test_a_faulty_policy_is_refused_though_the_look_ahead_tries_every_option(problem):
    with pytest.raises(rc.SettingError):
        rc.Policy(lambda observations, masks: [99] * len(masks)).fit(problem).explain(ANN)
