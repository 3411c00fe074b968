import gymnasium
import numpy as np
import pytest
from careers import ANN, career
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

import recourse as rc
from recourse.envs.sb3 import RecourseVecEnv
from recourse.testing.loans import loan_problem

NAME = "recourse/Recourse-v0"
MODES = [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP]


@pytest.fixture(scope="module", params=[career, loan_problem])
def problem(request):
    return request.param()


def first_legal(env, info):
    choice = info["action_mask"].argmax(axis=1)
    is_hybrid = isinstance(env.single_action_space, gymnasium.spaces.Tuple)
    return (choice, np.zeros(len(choice), np.float32)) if is_hybrid else choice


def test_the_default_is_the_same_step(problem):
    gymnasium.make_vec(NAME, 2, problem=problem, autoreset_mode="NextStep")
    env = gymnasium.make_vec(NAME, 2, problem=problem)
    assert env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("limit", [None, 2])
def test_episodes_restart_as_in_gymnasiums_own_vector_environment(mode, limit):
    """With one denied row and no chance, the two must agree at every step."""
    actions = {"save": rc.Action(sets={"income": "income + 2"}, times=None)}
    data = ANN.iloc[[0, 0]].assign(income=[45, 60])
    problem = rc.Problem(career().model, data, target=rc.Target(at_least=50), actions=actions)
    settings = {"problem": problem, "max_episode_steps": limit}
    ours = gymnasium.make_vec(NAME, 3, autoreset_mode=mode, **settings)
    theirs = gymnasium.make_vec(NAME, 3, "sync", {"autoreset_mode": mode}, **settings)
    np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    ends = 0
    for choices in (np.random.default_rng(0).random((20, 3)) < 0.15).astype(int):
        *own, own_info = ours.step(choices)
        *other, other_info = theirs.step(choices)
        np.testing.assert_equal(own, other)
        np.testing.assert_array_equal(own_info["cost"], other_info["cost"])
        ends += own[2 if limit is None else 3].sum()
    assert ends > 5


@pytest.mark.parametrize("actions", ["discrete", "hybrid"])
@pytest.mark.parametrize("vectorization", ["vector_entry_point", "sync"])
def test_the_standard_wrappers_work(problem, actions, vectorization):
    mode = {} if vectorization == "sync" else {"autoreset_mode": AutoresetMode.NEXT_STEP}
    env = gymnasium.make_vec(
        NAME, 3, vectorization, problem=problem, actions=actions, max_episode_steps=2, **mode
    )
    recorded = wrappers.RecordEpisodeStatistics(env)
    env = wrappers.NormalizeReward(wrappers.NormalizeObservation(recorded))
    env = wrappers.DictInfoToList(wrappers.ClipReward(env, -5, 5))
    _, infos = env.reset(seed=0)
    for _ in range(9):
        masks = {"action_mask": np.array([info["action_mask"] for info in infos])}
        observations, rewards, terminated, truncated, infos = env.step(first_legal(env, masks))
        assert np.isfinite(observations).all()
        assert np.isfinite(rewards).all()
        assert ["episode" in info for info in infos] == list(terminated | truncated)
    assert len(recorded.length_queue) >= 9
    assert set(recorded.length_queue) <= {1, 2}


def test_the_same_step_works_with_the_wrappers_that_allow_it(problem):
    env = gymnasium.make_vec(NAME, 3, problem=problem, max_episode_steps=1)
    env = wrappers.DictInfoToList(wrappers.RecordEpisodeStatistics(env))
    env.reset(seed=0)
    _, rewards, _, truncated, infos = env.step(np.zeros(3, int))
    assert truncated.all()
    assert [info["episode"]["r"] for info in infos] == list(rewards)
    assert all("cost" in info["final_info"] for info in infos)


def test_stable_baselines_bootstraps_only_from_an_episode_that_was_cut_short():
    env = RecourseVecEnv(career(), 2, max_episode_steps=1)
    env.set_options({"row": {"income": 50, "debt": 3, "home": "rent"}})
    env.reset()
    *_, infos = env.step(np.array([1, 2]))  # the course is enough, and repaying is not
    assert [info["TimeLimit.truncated"] for info in infos] == [False, True]


def test_wrong_settings_are_refused(problem):
    with pytest.raises(rc.SettingError, match="SAME_STEP or NEXT_STEP"):
        gymnasium.make_vec(NAME, problem=problem, autoreset_mode=AutoresetMode.DISABLED)
    with pytest.raises(rc.SettingError, match="max_episode_steps"):
        gymnasium.make_vec(NAME, problem=problem, max_episode_steps=0)
    with pytest.raises(rc.SettingError, match="same step"):
        RecourseVecEnv(problem, autoreset_mode=AutoresetMode.NEXT_STEP)


def test_a_setting_that_does_not_exist_is_named(problem):
    name = "recourse/Recourse-v0"
    with pytest.raises(rc.SettingError, match="Did you mean 'reward'"):
        gymnasium.make(name, problem=problem, rewards=None)
    with pytest.raises(rc.SettingError, match="vector_kwargs"):
        gymnasium.make_vec(name, 2, "sync", problem=problem, autoreset_mode="NextStep")
