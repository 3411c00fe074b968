"""An action outside the action space is an error, wherever it is given."""

import numpy as np
import pytest

import recourse as rc
from recourse.envs.gym import RecourseEnv, RecourseVectorEnv
from recourse.envs.sb3 import RecourseVecEnv
from recourse.testing.toys import grid, toy

PROBLEM = toy(lambda x: (x["a"] + x["b"]) / 12, grid(a=range(10), b=range(10)), ["a", "b"])
ROWS = grid(a=[0, 1], b=[0, 1])
BAD_CHOICES = [-7, -1, 10_000, 0.5, np.nan, np.inf, "1", None]
BAD_AMOUNTS = [-1.5, 7, np.nan, np.inf, "1", None]


def explained(policy, **settings):
    return rc.Policy(policy, **settings).fit(PROBLEM).explain(ROWS).summary


def started(kind, *args, **settings):
    env = kind(PROBLEM, *args, **settings)
    env.reset()
    return env


@pytest.mark.parametrize("choice", BAD_CHOICES)
def test_a_bad_choice_is_refused_everywhere(choice):
    attempts = [
        lambda: explained(lambda _, masks: [choice] * len(masks)),
        lambda: explained(lambda _, m: ([choice] * len(m), np.ones(len(m))), actions="hybrid"),
        lambda: started(RecourseEnv).step(choice),
        lambda: started(RecourseEnv, actions="hybrid").step((choice, 0.5)),
        lambda: started(RecourseVectorEnv, 2).step([0, choice]),
        lambda: started(RecourseVecEnv, 2).step(np.array([0, choice])),
    ]
    for attempt in attempts:
        with pytest.raises(rc.SettingError, match="action"):
            attempt()


@pytest.mark.parametrize("amount", BAD_AMOUNTS)
def test_a_bad_amount_is_refused_everywhere(amount):
    attempts = [
        lambda: explained(lambda _, m: (m * 1.0, [amount] * len(m)), actions="hybrid"),
        lambda: started(RecourseEnv, actions="hybrid").step((0, amount)),
        lambda: started(RecourseVectorEnv, 2, actions="hybrid").step(([0, 1], [0, amount])),
        lambda: started(RecourseVecEnv, 1, actions="hybrid").step(np.array([[0, 1, 0, amount]])),
        lambda: started(RecourseVecEnv, 1, actions="hybrid").step(np.array([[amount, 1, 0, 0]])),
    ]
    for attempt in attempts:
        with pytest.raises(rc.SettingError, match="action"):
            attempt()


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: explained(lambda _, masks: np.full(masks.shape, np.nan)),
        lambda: explained(lambda _, masks: masks[:, 1:]),
        lambda: explained(lambda _, masks: (masks.argmax(axis=1), None)),
        lambda: started(RecourseEnv).step([0, 1]),
        lambda: started(RecourseEnv, actions="hybrid").step(np.array(0)),
        lambda: started(RecourseVectorEnv, 4).step(np.zeros((2, 2), int)),
        lambda: started(RecourseVecEnv, 2, actions="hybrid").step(np.zeros((2, 3))),
    ],
)
def test_a_wrong_shape_or_a_preference_of_nan_is_refused(attempt):
    with pytest.raises(rc.SettingError, match="action"):
        attempt()


def test_what_a_policy_says_of_masked_actions_does_not_matter():
    summaries = [
        explained(lambda _, masks, filler=filler: np.where(masks, 1.0, filler))
        for filler in (0.0, -np.inf, np.nan)
    ]
    assert set(summaries[0]["status"]) == {"found"}
    assert all(summary.equals(summaries[0]) for summary in summaries)


def test_a_masked_action_and_a_rounded_amount_are_no_errors():
    env = RecourseEnv(PROBLEM, actions="hybrid")
    env.reset(options={"row": ROWS[:1]})
    just_over = np.nextafter(np.float32(1), np.float32(2))
    assert not env.step((0, just_over))[-1]["illegal"]
    assert env.step((0.0, 1))[-1]["illegal"]
