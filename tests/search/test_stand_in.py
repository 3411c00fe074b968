"""Answering from a stand-in for a black box, and the limits on the rows that it scores."""

from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import LinearRegression

import recourse as rc
from helpers import quick_first, quick_pdqn, quick_ppo
from recourse.envs import RecourseEnv
from recourse.problem.query import make_query
from recourse.search.stand_in import networks, trees
from recourse.search.stand_in.errors import Posterior
from recourse.search.stand_in.stand_in import copy_of
from recourse.testing.loans import denied_loans, loan_features, loan_model, loans
from recourse.testing.toys import grid, toy

KINDS = {"logit": "linear model", "forest": "trees", "mlp": "ReLU network"}


class Counting:
    """A loan model as a function. It counts each applicant's rows, by an ID that it ignores."""

    def __init__(self, family):
        self._model = loan_model(family)
        self.clear()

    def clear(self):
        self.calls = 0
        self.rows = Counter()

    def __call__(self, rows):
        self.calls += 1
        self.rows.update(rows["id"])
        return self._model.predict_proba(rows)[:, 1]


def with_ids(rows):
    return rows.assign(id=[f"person {i}" for i in range(len(rows))])


def hidden(family, **settings):
    settings = {"target": rc.Target(1, at_least=0.7), "features": loan_features()} | settings
    return rc.Problem(Counting(family), with_ids(loans()[0]), max_changes=3, **settings)


def denied(family, count=40):
    return with_ids(denied_loans(loan_model(family), count))


@cache
def learned(family):
    return rc.Greedy(stand_in=True, train_calls=12_000).fit(hidden(family))


def sharing(family, make=rc.Greedy, **settings):
    return make(stand_in=learned(family), **settings).fit(learned(family).problem)


def optimum(family, rows):
    problem = rc.Problem(
        loan_model(family),
        loans()[0],
        target=rc.Target("good", at_least=0.7),
        features=loan_features(),
        max_changes=3,
    )
    method = rc.Greedy(beam=16) if family == "mlp" else rc.Auto()
    return method.fit(problem).explain(rows).summary["cost"]


@pytest.mark.parametrize("family", KINDS)
def test_twenty_rows_in_five_calls_give_nearly_the_optimum(family):
    method = sharing(family, max_calls=20)
    assert KINDS[family] in method.stand_in_.problem.copy.describe()
    rows = denied(family)
    box = method.problem.model
    box.clear()
    summary = method.explain(rows).summary
    assert max(box.rows.values()) <= 20
    assert box.calls <= (2 if family == "logit" else 5)
    best = optimum(family, rows)
    assert summary["cost"].notna().sum() >= best.notna().sum() - 1
    most = 1.15 if family == "forest" else 1.05  # the jumps of trees are the hardest to learn
    assert summary["cost"].sum() / best[summary["cost"].notna()].sum() < most
    assert set(summary["status"]) <= {"found", "not_found"}  # it claims no proof


@pytest.mark.parametrize("family", KINDS)
def test_by_default_plans_are_tight_and_do_not_depend_on_the_batch(family):
    method = sharing(family)
    rows = denied(family, 24)
    plans = method.explain(rows)
    query, _ = make_query(method.problem, rows)
    proposals = rc.Proposals(plans.checked.row, plans.checked.values)
    assert len(proposals) == optimum(family, rows).notna().sum()
    for plan, feature in np.argwhere(proposals.values != query.start[proposals.row]):
        own = query.start[proposals.row[plan], feature]
        value = proposals.values[plan, feature]
        step = method.problem.space.features[feature].step
        is_level = method.problem.space.nominal[feature]
        for cut in [own] if is_level else [own, round(value + np.sign(own - value) * step, 6)]:
            values = proposals.values[[plan]]
            values[0, feature] = cut
            allowed = cut == own or query.permits(proposals.row[plan], feature, np.array(cut))
            assert not (allowed and query.succeeds(proposals.row[[plan]], values)[0])
    alone = pd.concat(method.explain(rows[i : i + 1]).counterfactuals for i in range(6))
    pd.testing.assert_frame_equal(alone, plans.counterfactuals.loc[alone.index])


SEARCHES = {
    "stand-in": lambda problem: sharing("forest"),
    "greedy": lambda problem: rc.Greedy().fit(problem),
    "prototype": lambda problem: rc.Prototype().fit(problem),
    "ppo": lambda problem: sharing("forest", quick_ppo),
    "pdqn": lambda problem: sharing("forest", quick_pdqn),
    "measuring ppo": lambda problem: quick_ppo(stand_in=False).fit(problem),
    "policy": lambda problem: rc.Policy(lambda _, masks: masks * 1.0).fit(problem),
    "csvae": lambda problem: rc.CSVAE(steps=3).fit(problem),
}


@pytest.mark.parametrize("name", quick_first(SEARCHES, 4))
def test_max_calls_is_a_hard_limit(name):
    method = SEARCHES[name](learned("forest").problem)
    box = method.problem.model
    rows = with_ids(loans(30, seed=2)[0])
    for max_calls, n_plans in [(5, 1), (9, 1), (20, 2), (150, 1)]:
        method.max_calls = max_calls
        box.clear()
        summary = method.explain(rows, n_plans).summary
        assert max(box.rows.values()) <= max_calls * n_plans
    assert (summary["status"] == "found").sum() > 5


def test_max_calls_bounds_the_final_check_of_a_copied_model():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(99, 6)), columns=list("abcdef"))
    model = LinearRegression().fit(data, data.sum(axis=1))
    problem = rc.Problem(model, data, target=rc.Target(at_least=4.5), features=list("abcdef"))
    nothing = data[:1] * 0
    assert rc.Greedy(max_calls=6).fit(problem).explain(nothing).summary["n_changes"].item() == 5
    assert (
        rc.Greedy(max_calls=5).fit(problem).explain(nothing).summary["status"].item() == "not_found"
    )


@pytest.mark.parametrize("family", quick_first(["forest", "mlp", "logit"], 1))
def test_train_calls_bounds_all_of_fit(family):
    problem = hidden(family)
    problem.model.clear()
    helpers = {"guide": rc.CounterfactualSHAP(k=5), "teacher": rc.Greedy()}
    quick_ppo(train_calls=900, **helpers).fit(problem)
    assert 100 < problem.model.rows.total() <= 900


def test_a_target_with_two_ends_is_reached_from_both_sides():
    problem = hidden("mlp", target=rc.Target(1, at_least=0.55, at_most=0.6))
    method = rc.Greedy(stand_in=True, train_calls=6_000, max_calls=20).fit(problem)
    rows = with_ids(loans(60, seed=3)[0])
    summary = method.explain(rows).summary
    found = summary[summary["status"] == "found"]
    assert (found["score_before"] > 0.6).sum() > 5
    assert (found["score_before"] < 0.55).sum() > 5
    assert len(found) >= 0.85 * (rc.Greedy().fit(problem).explain(rows).summary["cost"] > 0).sum()


def test_scores_in_whole_points_may_land_on_the_cut_off():
    data = grid(a=range(12), b=range(12))
    problem = toy(lambda x: np.floor(x["a"] * x["b"] / 10), data, ["a", "b"], at_least=4)
    stand_in = rc.Greedy(stand_in=True, train_calls=6_000).fit(problem).stand_in_
    query, _ = make_query(problem, data)
    np.testing.assert_array_equal(stand_in.imagined(query).own_gap <= 0, query.own_gap <= 0)


def test_an_applicant_unlike_the_training_rows_falls_back_on_the_model_itself():
    def score(rows):
        return np.where(rows["age"] > 90, rows["b"] == 7, rows["a"] / 8)

    data = grid(a=range(10), b=range(10), age=[20, 30, 40, 50, 60, 70, 80, 85])
    method = rc.Greedy(stand_in=True, train_calls=2_000).fit(toy(score, data, ["a", "b"]))
    plans = method.explain({"a": 0, "b": 0, "age": 95})
    assert plans.counterfactuals["b"].item() == 7
    assert plans.summary["found_by"].item() in ("fallback search", "extreme values")


def test_a_hopeless_applicant_is_not_measured_all_over():
    data = grid(a=range(50), b=range(50), barred=[0, 1])
    problem = toy(lambda x: (x["a"] + x["b"]) / 60 - 5 * x["barred"], data, ["a", "b"])
    method = rc.Greedy(stand_in=True, train_calls=2_000).fit(problem)
    before = problem.gate.tally.model_rows
    assert method.explain({"a": 1, "b": 1, "barred": 1}).summary["status"].item() == "not_found"
    assert problem.gate.tally.model_rows - before < 12


@pytest.mark.parametrize("family", ["forest", "mlp"])
def test_the_stand_in_is_saved_with_the_agent_and_holds_nobodys_value(family, tmp_path):
    agent = sharing(family, quick_ppo, max_calls=20)
    agent.save(tmp_path / "agent.rc")
    loaded = rc.load(tmp_path / "agent.rc", box := Counting(family))
    box.clear()
    rows = denied(family, 12)
    pd.testing.assert_frame_equal(loaded.explain(rows).steps, agent.explain(rows).steps)
    assert max(box.rows.values()) <= loaded.max_calls == 20
    stored = safetensors.numpy.load_file(tmp_path / "agent.rc")
    numbers = np.concatenate([array.ravel() for array in stored.values()])
    incomes = loans()[0]["income"].dropna()
    assert not np.isin(incomes.astype(np.float32), numbers.astype(np.float32)).any()


def test_damaged_trees_are_refused_before_compiled_code_walks_them():
    stand_in = learned("forest").stand_in_
    nodes = stand_in.arrays[trees.NODES].copy()
    nodes[0, 2] = 10**6
    with pytest.raises(rc.FileError, match="damaged"):
        copy_of(stand_in.problem, stand_in.arrays | {trees.NODES: nodes})


def test_both_kinds_read_levels_blanks_and_codes_as_they_were_taught():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.choice([1, 2, 3, 4, -9, np.nan], 800), "y": rng.random(800)})
    data["kind"] = rng.choice(["p", "q", "r", None], 800)
    problem = toy(lambda rows: rows["y"], data, ["y"], special=[-9])
    matrix, _ = problem.schema.encode(data)
    leads = np.select([data["x"] == -9, data["x"].isna()], [0.25, 1.0], data["x"] / 2)
    leads += data["kind"].map({"p": 1.0, "q": -1.0, "r": 0.5}).fillna(0)
    cuts = {0: np.array([-9.0, 1, 2, 3]), 1: np.array([0.5])}
    for arrays in (
        networks.fit_linear(problem, matrix, leads.to_numpy()),
        trees.fit(matrix, leads.to_numpy(), cuts=cuts, effort=30, seed=0),
    ):
        np.testing.assert_allclose(copy_of(problem, arrays).margins(matrix)[:, 0], leads, atol=1e-3)


def test_the_correction_is_that_of_a_gaussian_process():
    places, errors = np.array([[0.0], [0.4], [1.5]]), np.array([0.3, -0.1, 0.2])
    wanted = np.array([[0.4], [0.9], [6.0]])
    oracle = GaussianProcessRegressor(Matern(nu=0.5), optimizer=None).fit(places, errors)
    posterior = Posterior(0.2, places, errors)
    mean, deviation = posterior.at(wanted)
    expected = oracle.predict(wanted, return_std=True)
    np.testing.assert_allclose([mean, deviation / posterior.size], expected, atol=1e-4)


def test_the_same_seed_learns_the_same_and_leaves_global_state_alone():
    state = torch.get_rng_state()
    first, second = (rc.Greedy(stand_in=True, train_calls=600).fit(hidden("mlp")) for _ in "ab")
    np.testing.assert_equal(first.stand_in_.arrays, second.stand_in_.arrays)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: rc.PPO(max_calls=4), "max_calls must be a whole number of at least 5"),
        (lambda: rc.PDQN(train_calls=10), "train_calls must be a whole number of at least 500"),
        (lambda: rc.Greedy(train_calls=1_000), "Set stand_in"),
        (lambda: rc.Greedy(stand_in="yes"), "stand_in must be True, False or"),
        (lambda: rc.Greedy(stand_in=learned("logit")).fit(hidden("logit")), "this very Problem"),
        (lambda: rc.Desk(rc.Greedy().fit(hidden("logit")), max_calls=99), "needs a stand-in"),
    ],
)
def test_mistakes_are_named(make, words):
    with pytest.raises(rc.SettingError, match=words):
        make()


ACTIONS = {
    "raise": rc.Action(sets={"income": "income + 8"}, chance=0.6, times=2),
    "repay": rc.Action(
        sets={"debt": "debt - x"},
        amount=rc.Numeric(bounds=(100, 4_000), step=100),
        requires="x <= debt",
        cost="0.2 + x / 1500",
    ),
}


def test_actions_over_time_are_chosen_on_the_stand_in():
    problem = rc.Problem(
        Counting("mlp"),
        with_ids(loans()[0]),
        target=rc.Target(1, at_least=0.7),
        actions=ACTIONS,
        failure_cost=10,
    )
    rows = denied("mlp", 20)
    box = problem.model
    best = rc.explain(problem, rows).summary["expected_cost"].mean()
    box.clear()
    method = rc.Greedy(stand_in=True, train_calls=12_000).fit(problem)
    assert box.rows.total() <= 12_000
    assert best <= method.explain(rows).summary["expected_cost"].mean() < 1.03 * best
    for own in (method, rc.Greedy().fit(problem)):
        own.max_calls = 6
        box.clear()
        assert own.act(rows)["action"].notna().any()
        assert max(box.rows.values()) <= 6
    with pytest.raises(rc.SettingError, match="Use act"):
        method.explain(rows)


@pytest.mark.parametrize("actions", [None, ACTIONS])
def test_the_environment_scores_rows_as_episodes_need_them(actions):
    data = with_ids(loans()[0])
    settings = {"features": loan_features()} if actions is None else {"actions": actions}
    problem = rc.Problem(Counting("logit"), data, target=rc.Target(1, at_least=0.7), **settings)
    env = RecourseEnv(problem)
    problem.model.clear()
    first, _ = env.reset(seed=0)
    assert len(problem.model.rows) < 16  # applicants
    assert problem.model.rows.total() < 80
    for seed in range(1, 30):
        env.reset(seed=seed)
    np.testing.assert_array_equal(env.reset(seed=0)[0], first)
    with pytest.raises(rc.ProblemError, match="No row of the data misses"):
        RecourseEnv(
            rc.Problem(Counting("logit"), data, target=rc.Target(at_least=0), **settings)
        ).reset()


def test_a_lazy_environment_shows_what_one_that_is_given_the_row_does():
    problem = learned("logit").problem
    env = RecourseEnv(problem, actions="hybrid")
    for seed in range(4):
        seen, _ = env.reset(seed=seed)
        query = env.episodes.population.query
        row = query.source.iloc[query.position[env.episodes.state.row]]
        given, _ = RecourseEnv(problem, actions="hybrid").reset(options={"row": row})
        np.testing.assert_allclose(seen, given, atol=1e-6)


@pytest.mark.parametrize("family", ["forest", "mlp"])
def test_reasons_and_ranges_keep_to_a_budget(family):
    method = sharing(family, max_calls=20)
    box = method.problem.model
    rows = denied(family, 20)
    full = rc.Desk(method).decide(rows)
    desk = rc.Desk(method, max_calls=100)
    for i in range(5):  # mixes carry other people's IDs, so count one applicant at a time
        box.clear()
        desk.decide(rows[i : i + 1])
        assert 20 < box.rows.total() <= 20 + 100
    decisions = desk.decide(rows)
    both = full.reasons.merge(decisions.reasons, on=["row", "code"])
    assert (decisions.table["reason_1"] == full.table["reason_1"]).mean() >= 0.85
    assert (both["can_change_x"] == both["can_change_y"]).mean() >= 0.9
    assert (both["shortfall_x"] - both["shortfall_y"]).abs().mean() < 0.25 * both[
        "shortfall_x"
    ].mean()

    def ranges(own):
        return own._desk.ranges.far_ends(own._query, own.plans.checked)

    box.clear()
    ends = ranges(decisions)
    assert max(box.rows.values()) <= 100
    has_range = ends != decisions.plans.checked.values
    assert has_range.any()
    checked = decisions.plans.checked
    assert full._desk.ranges.hold(full._query, checked.row, checked.values, ends).all()


def test_a_reason_that_the_stand_in_cannot_read_is_still_given():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 7)), columns=list("abcdefg"))
    data["since"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=400), "D")

    def score(rows):
        return rows["a"] / 2 - (rows["since"] - pd.Timestamp("2021-01-01")).dt.days / 100

    method = rc.Greedy(stand_in=True, train_calls=2_000).fit(toy(score, data, ["a"], at_least=0))
    rows = data[score(data) < -2].head(20)
    reasons = rc.Desk(method, max_calls=100).decide(rows).table["reason_1"]
    assert reasons.tolist() == rc.Desk(method).decide(rows).table["reason_1"].tolist()
    with pytest.raises(rc.SettingError, match="at least 16"):
        rc.Desk(method, max_calls=15)


def test_a_way_out_that_training_never_saw_is_found_by_default():
    def score(rows):
        return rows["a"] / 100 + ((rows["age"] > 90) & (rows["home"] == "own"))

    data = grid(a=range(50), home=["rent", "own", "free"], age=[20, 40, 60, 85])
    problem = toy(score, data, ["a", "home"], at_least=0.6)
    method = rc.Greedy(stand_in=True, train_calls=2_000).fit(problem)
    assert method.explain({"a": 3, "home": "rent", "age": 95}).steps["after"].tolist() == ["own"]


def test_rows_with_no_score_do_not_make_a_budget_depend_on_the_batch():
    def score(rows):
        return np.where(rows["debt"] % 150 == 0, np.nan, Counting("logit")(rows))

    problem = rc.Problem(
        score, with_ids(loans()[0]), target=rc.Target(at_least=0.7), features=loan_features()
    )
    method = rc.Greedy(max_calls=40).fit(problem)
    rows = denied("logit", 30)
    alone = pd.concat(method.explain(rows[i : i + 1]).summary for i in range(len(rows)))
    pd.testing.assert_series_equal(alone["cost"], method.explain(rows).summary["cost"])


def test_an_agent_trains_where_the_stand_in_misses_the_few_denials():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(100, size=(900, 3)), columns=list("abc"))
    problem = toy(lambda x: 1.0 * ((x["a"] * 7 + x["b"] * 13) % 97 > 0), data, ["a", "b"])
    agent = quick_ppo(train_calls=1_000).fit(problem)
    assert (agent.stand_in_.imagined(make_query(problem, data)[0]).own_gap <= 0).all()
    assert set(agent.explain(data).summary["status"]) == {"already_met", "found"}


def test_a_loaded_stand_in_keeps_its_units_without_the_rare_levels(tmp_path):
    data = grid(a=range(40), b=range(5))
    data["town"] = ["big"] * 194 + ["p", "p", "q", "q", "r", "r"]

    def score(rows):
        return rows["a"] + 3.0 * rows["b"] + rows["town"].map({"p": 40, "q": -40}).fillna(0)

    agent = quick_ppo().fit(toy(score, data, ["a", "b"], at_least=30))
    agent.save(tmp_path / "agent.rc")
    both = (agent, rc.load(tmp_path / "agent.rc", score))
    np.testing.assert_allclose(*(make_query(own.problem, data[:100])[0].own_gap for own in both))


def test_a_clone_learns_the_stand_in_that_it_borrowed():
    cloned = clone(sharing("logit")).fit(hidden("logit"))
    assert cloned.stand_in_.problem.copy.describe() == "linear model"
