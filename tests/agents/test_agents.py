import numpy as np
import pandas as pd
import pytest
import torch

import recourse as rc
from helpers import Nothing, quick_pdqn, quick_ppo
from recourse.agents.curiosity import Curiosity
from recourse.agents.hybrid import BUMPS, amounts_from, nudges_for, q_values
from recourse.agents.pdqn_learner import inverted, targets
from recourse.agents.replay import Replay, Transitions
from recourse.agents.weights import Weights
from recourse.testing.loans import denied_loans, loan_features, loan_model, loan_problem, loans
from recourse.testing.toys import grid, toy

ALONE = {"beam": 1, "tighten": False}
TRAP_DATA = grid(lure=[0, 1], rest=[0, 1], a=[0, 1], b=[0, 1])
both = pytest.mark.parametrize("make", [quick_ppo, quick_pdqn])


def trap():
    """`lure` helps most at first, but needs the dear `rest`; `a` and `b` work only together."""
    weights = {"lure": 1, "rest": 5, "a": 1, "b": 1}
    features = {name: rc.Numeric(scale=1, weight=w) for name, w in weights.items()}
    return toy(lambda x: np.maximum(0.6 * x.lure + 0.4 * x.rest, x.a * x.b), TRAP_DATA, features)


def first_cost(method):
    return method.explain(TRAP_DATA[:1]).summary["cost"].item()


def test_ppo_learns_the_optimum_that_greed_misses():
    agent = rc.PPO(hidden=[32], steps=500_000, patience=4, **ALONE).fit(trap())
    assert first_cost(rc.Greedy(**ALONE).fit(trap())) == pytest.approx(6.2)
    assert first_cost(agent) == pytest.approx(2.2)
    curve = agent.learning_curve
    assert curve["reward"].iloc[-1] > curve["reward"].iloc[0] + 1
    assert curve["steps"].iloc[-1] < 250_000  # it stopped early
    line = agent.plot_learning_curve().axes[0].lines[0]
    np.testing.assert_array_equal(line.get_ydata(), curve["reward"])


@pytest.mark.long
def test_pdqn_learns_it_too_with_a_guide_and_curiosity():
    settings = {"guide": rc.CounterfactualSHAP(), "curiosity": 0.02, "learning_rate": 0.01}
    assert first_cost(quick_pdqn(learning_rate=1e-9, **ALONE).fit(trap())) == pytest.approx(6.2)
    assert first_cost(quick_pdqn(steps=30_000, **settings, **ALONE).fit(trap())) == pytest.approx(
        2.2
    )


def test_pdqn_learns_how_much_to_change_a_regression():
    """The discrete sizes nearest the 40 that are needed are 38 and 52."""
    data, features = grid(a=[0.0, 100.0]), {"a": rc.Numeric(step=0.01, bounds=(0, 100), scale=10)}
    problem = toy(lambda x: x["a"] / 40, data, features)
    agent = quick_pdqn(
        steps=40_000,
        learning_rate=0.01,
        reward=rc.rewards.Cost() + rc.rewards.Success(0, 8),
        **ALONE,
    )
    assert 40 <= agent.fit(problem).explain(data[:1]).counterfactuals["a"].item() < 49


def test_a_teacher_passes_on_the_optimum_at_once():
    assert first_cost(quick_ppo(**ALONE).fit(trap())) == pytest.approx(6.2)
    assert first_cost(quick_ppo(teacher=rc.Auto(), **ALONE).fit(trap())) == pytest.approx(2.2)


def test_pdqn_follows_its_teacher_where_the_reward_is_silent():
    costs = []
    settings = {"steps": 30_000, "learning_rate": 0.005, "reward": lambda step: 0.0, **ALONE}
    watch = {"callback": lambda _, agent: costs.append(first_cost(agent))}
    quick_pdqn(teacher=rc.Greedy().fit(trap()), **watch, **settings).fit(trap())
    assert costs[2] == pytest.approx(2.2)  # lessons end halfway


@both
def test_a_teacher_with_no_plans_changes_nothing(make):
    curves = [make(teacher=t).fit(loan_problem()).learning_curve for t in (None, Nothing())]
    pd.testing.assert_frame_equal(*curves)


def test_targets_on_known_values():
    choosing = torch.tensor([[1.0, 9.0, 2.0], [3.0, 1.0, 2.0], [5.0, 5.0, 5.0]])
    valuing = torch.tensor([[70.0, 80.0, 10.0], [20.0, 90.0, 60.0], [40.0, 40.0, 40.0]])
    masks = torch.tensor([[True, False, True], [True, True, True], [False, False, False]])
    assert targets(torch.tensor([1.0, 2.0, 3.0]), choosing, valuing, masks).tolist() == [11, 22, 3]


def test_a_gradient_shrinks_at_its_limit_and_turns_round_past_it():
    nudges, ascent = torch.tensor([0.0, 3.0, 3.0, 5.0, -5.0]), torch.tensor([1.0, 1, -1, 1, -1])
    assert inverted(ascent, nudges, torch.tensor(-4), torch.tensor(4)).tolist() == [
        1,
        0.5,
        -1,
        -0.5,
        0.5,
    ]


def test_a_value_depends_on_its_own_amount_alone():
    rng = np.random.default_rng(0)
    seen, nudges = rng.uniform(-0.5, 0.5, (4, 9)), rng.normal(size=(4, 3))
    outputs = rng.normal(size=(4, 2 + 3 * (1 + len(BUMPS))))
    moved = q_values(seen, outputs, nudges + np.array([0, 1, 0])) != q_values(seen, outputs, nudges)
    assert moved.tolist() == [[False, True, False]] * 4
    np.testing.assert_allclose(nudges_for(seen, amounts_from(seen, nudges)), nudges)
    on_torch = q_values(*map(torch.tensor, (seen, outputs, nudges)))
    np.testing.assert_allclose(on_torch, q_values(seen, outputs, nudges))


def test_replay_forgets_the_oldest_and_favours_large_errors():
    replay = Replay(capacity=4)
    for first in (0, 3):
        replay.add(Transitions(*[torch.arange(first, first + 3.0)] * 7))
    replay.update(torch.arange(4), torch.tensor([0.99, -0.99, 0.99, 31.99]))  # 32 ** 0.6 is 8
    _, drawn, weights = replay.draw(1_100, correction=1.0)
    counts = pd.Series(drawn.reward).value_counts().sort_index()
    assert counts.to_dict() == pytest.approx({2: 100, 3: 800, 4: 100, 5: 100}, abs=1)
    assert (weights * drawn.reward).mean().item() == pytest.approx(3.5, abs=0.01)


def test_what_has_been_seen_stops_being_new():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        curiosity, seen = Curiosity(4), torch.eye(4)[:2]
    for _ in range(100):
        curiosity.learn(seen)
    assert curiosity(seen).max() < 2
    assert curiosity(torch.eye(4)[2:]).min() == 5


@both
def test_the_seed_decides_the_agent_whatever_a_callback_draws(make):
    calls = []

    def callback(steps, agent):
        calls.append((steps, len(agent.explain(loans(9)[0]).summary), torch.rand(1)))

    settings = [{"seed": 1}, {"seed": 1, "callback": callback}, {"seed": 2}]
    curves = [make(steps=8_192, **more).fit(loan_problem()).learning_curve for more in settings]
    assert curves[0].equals(curves[1])
    assert not curves[0].equals(curves[2])
    assert [call[:2] for call in calls] == [(4_096, 9), (8_192, 9)]


def test_fine_tuning_keeps_what_was_learned_and_leaves_the_agent_alone():
    agent = quick_ppo(teacher=rc.Auto(), **ALONE).fit(trap())
    agent.teacher, problem, curve = None, agent.problem, agent.learning_curve
    tuned = agent.fine_tune(trap(), steps=1)
    assert first_cost(tuned) == pytest.approx(2.2)
    assert agent.problem is problem is not tuned.problem
    assert agent.learning_curve is curve


def test_local_fine_tuning_needs_no_training_rows(tmp_path):
    quick_pdqn(learning_rate=0.05, **ALONE).fit(trap()).save(tmp_path / "agent.rc")
    agent = rc.load(tmp_path / "agent.rc", trap().model)
    assert first_cost(agent.fine_tune(around=TRAP_DATA.iloc[0], steps=20_000)) == pytest.approx(2.2)
    with pytest.raises(rc.DataError, match="one applicant"):
        agent.fine_tune(around=TRAP_DATA[:2])
    with pytest.raises(rc.DataError, match="meets the target"):
        agent.fine_tune(around=TRAP_DATA[-1:])


@both
def test_fine_tuning_takes_new_levels_gaps_and_limits(make):
    data = loans()[0].dropna().query("housing != 'free'")
    features = loan_features() | {"late": rc.Numeric(bounds=(0, 3)), "housing": rc.Categorical()}
    model = loan_model("logit")
    problem = rc.Problem(model, data, target=rc.Target("good"), features=features)
    agent = make(teacher=Nothing().fit(problem)).fit(problem)
    tuned = agent.fine_tune(loan_problem("forest"))
    assert len(tuned.explain(denied_loans(loan_model("forest"))).counterfactuals) >= 57


def test_weights_are_carried_over_by_name():
    layer = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([5.0, 6.0])
    old = Weights({"net": [layer]}, ["a", "b"], {"net": ["x", "y"]})
    ((weights, biases),) = old.fitted_into(
        Weights({}, ["b", "c"], {"net": ["y", "z", "x"]})
    ).networks["net"]
    assert (weights.tolist(), biases.tolist()) == ([[4, 0, 3], [0, 0, 0]], [6, 0, 5])


@both
def test_with_no_denied_rows_it_names_a_method_that_works(make):
    with pytest.raises(rc.ProblemError, match="Greedy"):
        make().fit(toy(lambda x: x["a"] + 1.0, grid(a=range(3)), ["a"]))


@pytest.mark.parametrize(
    "setting",
    ["steps", "beam", "hidden", "learning_rate", "patience", "guide", "teacher", "callback"],
)
@pytest.mark.parametrize("kind", [rc.PPO, rc.PDQN])
def test_a_bad_setting_is_refused(kind, setting):
    with pytest.raises(rc.SettingError, match=setting):
        kind(**{setting: 0})
