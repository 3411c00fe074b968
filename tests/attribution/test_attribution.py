import itertools
import math

import gymnasium
import numpy as np
import pandas as pd
import pytest
import shap
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.tree import DecisionTreeRegressor

import recourse as rc
from recourse.testing.loans import (
    CUT_OFF,
    SAVINGS,
    TEXTS,
    denied_loans,
    loan_model,
    loan_problem,
    loan_score,
    loans,
    pipeline,
)
from recourse.testing.toys import changed_sets, grid, toy

X, Y = loans()
NATIVE = X.astype(dict.fromkeys(TEXTS, "category"))
THREE = np.where(X["late"] > 2, "late", Y)


def enumerated(output, row, background):
    """Shapley values by their definition, from the model's own scores. `row` is a frame."""
    n, size = row.shape[1], len(background)
    sets = list(itertools.product([False, True], repeat=n))
    both, own = pd.concat([background, row]), np.repeat(sets, size, axis=0)
    picks = np.where(own, size, np.tile(np.arange(size), len(sets))[:, None])
    mixes = pd.DataFrame({c: both[c].array.take(picks[:, j]) for j, c in enumerate(both)})
    worth = dict(zip(sets, np.reshape(output(mixes), (-1, size)).mean(axis=1), strict=True))
    return [
        sum(
            (worth[(*s[:j], True, *s[j + 1 :])] - worth[s]) / (n * math.comb(n - 1, sum(s)))
            for s in sets
            if not s[j]
        )
        for j in range(n)
    ]


def booster(kind=LGBMClassifier):
    return kind(n_estimators=12, verbose=-1, min_data_per_group=5, min_child_samples=5)


def small_forest():
    return RandomForestClassifier(4, random_state=0)  # deep trees


# The model, its data and labels, the label of the target, and the unit of the values.
MODELS = {
    "logit": (lambda: pipeline(LogisticRegression()), X, Y, "good", "log-odds"),
    "other class": (lambda: pipeline(LogisticRegression()), X, Y, "bad", "log-odds"),
    "scorecard": (
        lambda: pipeline(LogisticRegression(), KBinsDiscretizer(3, strategy="uniform")),
        X,
        Y,
        "good",
        "log-odds",
    ),
    "booster": (booster, NATIVE, Y, "bad", "log-odds"),
    "forest": (lambda: pipeline(small_forest()), X, Y, "good", "probability"),
    "three-class forest": (lambda: pipeline(small_forest()), X, THREE, "good", "probability"),
    "three-class booster": (booster, NATIVE, THREE, "good", "log-odds"),
    "calibrated": (
        lambda: CalibratedClassifierCV(booster(), cv=2, ensemble=False),
        NATIVE,
        Y,
        "good",
        "log-odds",
    ),
    "network": (lambda: loan_model("mlp"), X, None, "good", "log-odds"),
    "regression": (lambda: booster(LGBMRegressor), NATIVE, X["late"] * X["age"], None, "score"),
    "log link": (lambda: pipeline(PoissonRegressor()), X, X["late"], None, "score"),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("exact_copy", [True, False])
def test_values_equal_enumeration(name, exact_copy):
    make, data, outcome, label, unit = MODELS[name]
    model = make() if outcome is None else make().fit(data, outcome)

    def output(rows):
        if label is None:
            return model.predict(rows)
        score = model.predict_proba(rows)[:, list(model.classes_).index(label)]
        return logit(score) if unit == "log-odds" else score

    target = rc.Target(label, at_least=0.5)
    problem = rc.Problem(model, data, target=target, features=["debt"], exact_copy=exact_copy)
    gappy = data[data["income"].isna()]
    rows, background = pd.concat([data[:1], gappy[:1]]), pd.concat([data[10:20], gappy[1:3]])
    result = rc.Shapley(background=background).fit(problem).explain(rows)
    assert (result.unit, problem.copy is not None) == (unit, exact_copy)
    expected = [enumerated(output, rows[i : i + 1], background) for i in range(2)]
    np.testing.assert_allclose(result.values, expected, atol=1e-8)
    np.testing.assert_allclose(result.base_values, output(background).mean(), atol=1e-8)
    np.testing.assert_allclose(result.outputs, output(rows), atol=1e-8)


@pytest.mark.parametrize("size", [1, 64, 65, 128, 300])
def test_trees_agree_with_the_shap_package(size):
    rng = np.random.default_rng(size)
    data = pd.DataFrame(rng.integers(0, 9, (400, 14)).astype(float)).add_prefix("x")
    model = DecisionTreeRegressor(random_state=0).fit(data, np.sin(data).prod(axis=1))
    masker = shap.maskers.Independent(data[:size], max_samples=size)
    theirs = shap.TreeExplainer(model, masker)(data[-9:])
    ours = rc.Shapley(background=data[:size]).fit(toy(model, data, ["x0"])).explain(data[-9:])
    ours = ours.to_shap()
    assert ours.feature_names == theirs.feature_names
    for part in ("values", "base_values", "data"):
        np.testing.assert_allclose(getattr(ours, part), getattr(theirs, part), atol=1e-8)


def wide_problem(score):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 12))).add_prefix("x")
    return data, toy(lambda rows: score(rows.to_numpy()), data, ["x0"])


def test_antithetic_pairs_are_exact_for_pairwise_effects():
    data, problem = wide_problem(lambda x: x[:, 0] * x[:, 1] + x[:, 2:].sum(axis=1) ** 2)
    result = rc.Shapley(background=data[:3], budget=1).fit(problem).explain(data[-1:])
    np.testing.assert_allclose(result.values, [enumerated(problem.model, data[-1:], data[:3])])


def test_sampling_closes_in_within_its_budget_and_alike_in_any_batch():
    data, problem = wide_problem(lambda x: np.tanh(x.sum(axis=1)))
    truth, errors = enumerated(problem.model, data[-1:], data[:5]), []
    for budget in (200, 12_800):
        method = rc.Shapley(background=data[:5], budget=budget).fit(problem)
        before = problem.gate.tally.model_rows
        alone = method.explain(data[-1:]).values
        assert problem.gate.tally.model_rows - before <= budget + 1
        pd.testing.assert_frame_equal(method.explain(data[-4:]).values[-1:], alone)
        errors.append(np.abs(alone.to_numpy() - truth).mean())
    assert 0 < 4 * errors[1] < errors[0]


def nearest_approved(model, row, k):
    ranked = X.assign(savings=X["savings"].map(SAVINGS.index).astype(int))
    own, distance = {**row, "savings": SAVINGS.index(row["savings"])}, 0
    for name, cells in ranked.items():
        if name in ("housing", "sex"):
            distance += cells != own[name]
        elif pd.isna(own[name]):
            distance += cells.notna()
        else:
            place = ((cells < own[name]).sum() + (cells == own[name]).sum() / 2) / cells.count()
            distance += ((cells.rank() - 0.5) / cells.count() - place).abs().fillna(1)
    return X.loc[distance[loan_score(model, X) >= CUT_OFF].nsmallest(k).index]


@pytest.mark.parametrize("family", ["logit", "forest"])
def test_the_background_is_the_nearest_approved_rows(family):
    problem = loan_problem(family)
    rows = denied_loans(problem.model)
    rows = pd.concat([rows[:3], rows[rows["income"].isna()][:1]])
    result = rc.CounterfactualSHAP(k=7).fit(problem).explain(rows)
    for label, row in rows.iterrows():
        near = nearest_approved(problem.model, row, 7)
        fixed = rc.Shapley(background=near).fit(problem).explain(row)
        np.testing.assert_allclose(result.values.loc[label], fixed.values.iloc[0], atol=1e-12)
        trends = np.sign(near[["income", "debt"]].mean() - row[["income", "debt"]].astype(float))
        assert result.trends.loc[label, ["income", "debt", "sex"]].tolist() == [
            *trends.fillna(0),
            0,
        ]


def test_text_that_only_the_model_reads_gets_its_share():
    data = pd.DataFrame({"a": range(300), "note": [f"{'x' * (i % 7)}{i:03}" for i in range(300)]})
    problem = toy(lambda x: x["a"] + x["note"].str.len() * 1.0, data, ["a"])
    result = rc.Shapley(background=data[:7]).fit(problem).explain({"a": 5, "note": "y" * 16})
    np.testing.assert_allclose(result.values, [[2, 10]])


@pytest.fixture(scope="module")
def method():
    return rc.CounterfactualSHAP().fit(loan_problem())


def test_bad_rows_are_named_and_the_others_go_on(method):
    rows = X[:3].astype({"debt": object}).set_axis(["a", "a", "b"]).assign(extra=1)
    rows.iloc[1, 1] = "lots"
    result = method.explain(rows)
    assert result.values.index.equals(rows.index)
    assert list(result.values) == list(X)
    assert result.values.iloc[1].isna().all()
    assert [text[:14] for text in result.messages] == ["", "debt is 'lots'", ""]
    np.testing.assert_allclose(result.values.iloc[[0, 2]], method.explain(X[:3:2]).values)
    assert len(method.explain(X[:0])) == 0
    with pytest.raises(rc.SettingError, match="lots"):
        result.plot(1)


def test_plots_show_the_largest_values(method):
    result = method.explain(X[:20])
    largest = result.values.iloc[3].sort_values(key=abs, ascending=False)
    axis = result.plot(3, top=2).axes[0]
    assert [bar.get_width() for bar in axis.patches] == pytest.approx(
        [*largest[:2], largest[2:].sum()]
    )
    assert axis.get_yticklabels()[0].get_text().startswith(f"{largest.index[0]} = ")
    assert len(result.plot().axes[0].collections[0].get_offsets()) == 20 * 7


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: rc.CounterfactualSHAP(k=1), rc.SettingError, "at least 5"),
        (lambda: rc.Shapley(background=1), rc.SettingError, "at least 5"),
        (lambda: rc.Shapley().explain(X), rc.NotFittedError, "fit"),
        (lambda: rc.Shapley(background=X[:0]).fit(loan_problem()), rc.DataError, "empty"),
        (lambda: rc.Shapley(background=X.assign(sex="?")).fit(loan_problem()), rc.DataError, "sex"),
        (
            lambda: rc.CounterfactualSHAP().fit(toy(lambda x: x.a / 9, grid(a=range(4)), ["a"])),
            rc.ProblemError,
            "scores 4",
        ),
    ],
)
def test_refusals(make, error, words):
    with pytest.raises(error, match=words):
        make()


LINE = grid(a=range(11), b=range(11), c=range(11))


def line_problem(sign=1):
    target = rc.Target(at_least=30) if sign > 0 else rc.Target(at_most=-30)
    return rc.Problem(
        lambda x: sign * (4.0 * x.a + 2 * x.b - x.c), LINE, target=target, features=list(LINE)
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_induced_plans_move_the_most_harmful_features_in_proportion(sign):
    """Against (8, 8, 8), a does twice the harm of b, and c helps."""
    method = rc.Shapley(background=LINE.query("a == b == c == 8")).fit(line_problem(sign))
    one, two = method.induce(LINE[:1], top=1), method.induce(LINE[:1])
    assert changed_sets(one) == [{"a"}]
    assert two.counterfactuals.to_numpy().tolist() == [[6, 3, 0]]


def test_the_reward_pays_for_harm_undone_and_leaves_the_ranking_of_plans_alone():
    calls = []

    class Counted(rc.Shapley):
        def attribute(self, query):
            calls.append(len(query))
            return super().attribute(query)

    reward = rc.rewards.Attributed(Counted(background=LINE.query("a == b == c == 8")))
    envs = gymnasium.make_vec(
        "recourse/Recourse-v0", 3, problem=line_problem(), reward=reward, actions="hybrid"
    )
    envs.reset(seed=0, options={"row": LINE[:1]})
    whole = envs.episodes.state.distance[0]
    _, first, *_ = envs.step((np.array([0, 1, 2]), np.full(3, -0.2)))  # each goes halfway, to 4
    _, second, ended, *_ = envs.step((np.array([1, 0, 0]), np.ones(3)))
    np.testing.assert_allclose(first, [whole / 3, whole / 6, 0])
    np.testing.assert_allclose(first + second, whole)
    assert ended.all()
    assert calls == [1]


def test_a_drawn_background_holds_only_rows_that_the_model_scores():
    data = grid(a=[1.0, 2, 3, 4, 5] + [np.nan] * 20)
    method = rc.Shapley(background=5).fit(toy(lambda x: x["a"], data, ["a"]))
    assert method.explain({"a": 9}).base_values.item() == 3


def test_an_attributor_of_the_wrong_shape_is_refused():
    class ByFeature(rc.attribution.Attributor):
        def attribute(self, query):
            return rc.attribution.Shares(query.start, query.own_gap, query.start)

    with pytest.raises(rc.SettingError, match="column for each"):
        rc.PPO(steps=1, guide=ByFeature()).fit(loan_problem())
