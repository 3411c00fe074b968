import json

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence

import recourse as rc
from recourse import views
from recourse.testing.loans import loan_problem, loans
from recourse.testing.toys import toy


def people(count, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.random((count, 3)), columns=list("abc"))
    return rows.assign(sex=rng.choice(["f", "m"], count))


def problem_of(score, data=None, **settings):
    return toy(score, people(3_000) if data is None else data, ["a"], **settings)


@pytest.mark.parametrize("column", ["debt", "savings"])
def test_curves_agree_with_scikit_learn(column):
    problem, rows = loan_problem("mlp"), loans()[0][:50]
    view = views.ice(problem, rows, column)
    grid = {column: view.table.index.to_numpy()}
    floats = rows.astype({"debt": float})
    theirs = partial_dependence(problem.model, floats, [column], custom_values=grid, kind="both")
    np.testing.assert_allclose(view.lines, theirs["individual"][0])
    mean = views.partial_dependence(problem, rows, column)
    np.testing.assert_allclose(mean.table["score"], theirs["average"][0])
    assert mean.plot().axes[0].get_xlabel() == column


def test_ale_stays_where_the_data_is():
    rows = people(2_000).assign(b=lambda x: x.a + x.b / 100)
    problem = problem_of(lambda x: 2 * x.a + 50 * (abs(x.a - x.b) > 0.3) * x.a, rows)
    effect = views.ale(problem, rows, "a").table["effect"]
    np.testing.assert_allclose(effect, 2 * (effect.index - 0.5), atol=0.03)
    assert np.ptp(views.partial_dependence(problem, rows, "a").table["score"]) > 20


@pytest.mark.long
def test_intervals_cover_closed_forms():
    problem, covered = (
        problem_of(lambda x: 6 * x.a * x.b),
        {"importance": [], "mean": [], "ale": []},
    )
    for seed in range(1, 121):
        rows = people(500, seed)
        line = views.importance(problem, rows, seed=seed).table.loc[["a", "b"]]
        covered["importance"] += line.eval("low <= 1 <= high").tolist()  # 6 E|a - a'| E b
        for name, view, centre in (("mean", views.partial_dependence, 0), ("ale", views.ale, 0.5)):
            table = view(problem, rows, "a", points=5).table
            truth = 3 * (table.index - centre)
            covered[name] += ((table["low"] <= truth) & (truth <= table["high"])).tolist()
    for name, own in covered.items():
        assert 0.92 <= np.mean(own) <= 0.98, name


def test_importance_against_outcomes_is_twice_the_variance_explained():
    rows = people(2_000, 1).assign(y=lambda x: 6 * x.a)
    table = views.importance(problem_of(lambda x: 6 * x.a), rows, "y").table["importance"]
    assert table.to_dict() == pytest.approx({"a": 6, "b": 0, "c": 0, "sex": 0}, rel=0.05)


def test_the_test_of_no_importance_holds_its_level_and_has_power():
    problem = problem_of(lambda x: x.a + 0.2 * (x.sex == "f"), protected=["sex"])

    def chance(seed, effect):
        rows = people(200, seed)
        outcomes = rows["a"] + effect * (rows["sex"] == "f") + rows["c"]
        return views.no_importance_test(problem, rows, "sex", outcomes, shuffles=19, seed=seed)

    assert 0.02 <= np.mean([chance(seed, 0) <= 0.05 for seed in range(150)]) <= 0.08
    assert chance(0, 0.3) == 0.05
    assert [views.no_importance_test(problem, people(50), c) for c in ("sex", "b")] == [0.005, 1]


def test_an_anchor_is_the_planted_rule_and_is_measured_on_held_out_rows():
    problem, held = problem_of(lambda x: 1.0 * ((x.a > 0.45) & (x.sex == "m"))), people(500, 1)
    rows = pd.DataFrame({"a": [0.9, 0.9, np.inf], "b": 0.5, "c": 0.5, "sex": ["m", "f", "f"]})
    table = views.anchors(problem, rows, held_out=held)
    cut = float(table["rule"][0].removeprefix("a > ").removesuffix(" and sex is m"))
    assert 0.45 < cut < 0.55
    assert table["rule"][1] == "sex is f"
    coverage = [np.mean((held["a"] > cut) & (held["sex"] == "m")), np.mean(held["sex"] == "f")]
    assert table["coverage"][:2].tolist() == pytest.approx(coverage)
    assert table["precision"].fillna(-1).tolist() == [1, 1, -1]


def test_the_audit_shows_what_the_model_leans_on():
    problem = problem_of(lambda x: 2 * x.b + 0.5 * (x.sex == "f") + x.a / 9, protected=["sex"])
    audit = rc.audit(problem, people(100, 1), proofs=0)
    shown = [own["of"] for own in json.loads(audit.to_json())["views"]]
    assert shown == ["column", "b", "b", "sex", "a", "a"]
    assert audit.to_html().count("<img") == 2


def test_a_curve_shows_no_extreme_amount_and_ale_spans_empty_bins():
    data = people(500)
    data.loc[0, "a"] = 4.321
    problem = problem_of(lambda x: 3 * x.a, data)
    assert (
        views.ice(problem, data, "a", points=600).table.index.max() == data["a"].nlargest(5).min()
    )
    effect = views.ale(problem, data[1:4], "a").table["effect"]
    np.testing.assert_allclose(np.diff(effect), 3 * np.diff(effect.index))


def test_rows_that_the_model_refuses_do_not_pass_for_no_effect():
    data = pd.get_dummies(people(500), dtype=int)
    sex = {"sex": rc.OneHot(["sex_f", "sex_m"])}
    problem = toy(lambda x: x.sex_f.where(x.sex_f + x.sex_m == 1), data, sex)
    assert views.importance(problem, data).table["importance"]["sex_f"] == pytest.approx(0.5, 0.1)
    problem = problem_of(lambda x: x.b.where(x.a + x.b < 1.5))
    curve = views.partial_dependence(problem, people(500), "a").table["score"]
    assert curve.isna().iloc[[0, -1]].tolist() == [False, True]


def test_an_anchor_has_one_bound_a_side_and_does_not_overrate_itself():
    line = views.anchors(problem_of(lambda x: x.a / 0.6), people(1).assign(a=0.61)).iloc[0]
    assert line["rule"].count("a >") == 1
    assert line["search_precision"] < 0.9


def test_no_view_shows_a_name():
    data = people(300).assign(name=[f"Person {i}" for i in range(300)])
    problem = problem_of(lambda x: x.a + x.name.str[-1].astype(int), data, protected=["sex"])
    audit = rc.audit(problem, data[:40], proofs=0)
    assert audit.views[0].table.index[0] == "name"
    assert "Person" not in audit.to_json()
    with pytest.raises(rc.SettingError, match="in 5 rows"):
        views.ice(problem, data, "name")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda p, rows: views.ale(p, rows, "sex"), "no order"),
        (lambda p, rows: views.ice(p, rows, "sx"), "Did you mean 'sex'"),
        (lambda p, rows: views.importance(p, rows, "sex"), "numbers for a regressor"),
        (lambda p, rows: views.importance(p, rows, rows[["a"]]), "one value for each row"),
        (lambda p, rows: views.ice(p, rows, rows["a"]), "name of a column"),
        (lambda p, rows: views.no_importance_test(p, rows[:1], "sex"), "same in all rows"),
        (lambda *_: views.importance(loan_problem(), loans()[0][:2], ["Good", "bad"]), "labels"),
        (lambda p, rows: views.importance(p, rows[:0]), "none can be scored"),
        (lambda p, rows: views.anchors(p, rows, precision=95), "between 0 and 1"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(rc.RecourseError, match=words):
        call(problem_of(lambda x: x.a), people(9))
