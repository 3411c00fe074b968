"""The outlier limit, the squared cost and DACE, against brute force; and the convex models."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import NearestCentroid

import recourse as rc
from helpers import quick_pdqn, quick_ppo
from recourse.problem import outliers
from recourse.testing.loans import (
    CUT_OFF,
    SAVINGS,
    denied_loans,
    loan_problem,
    loan_score,
    loans,
    pipeline,
)
from recourse.testing.toys import grid

FEATURES = {
    "debt": rc.Numeric(bounds=(0, 5_000), step=250, scale=1_500),
    "late": rc.Numeric(bounds=(0, 6), scale=1.5, weight=0.7),
    "savings": rc.Ordinal(SAVINGS, weight=0.6),
}


def every_plan(row, power=1):
    """Return each row that a plan can make, its cost, and how many features it changes."""
    options = grid(
        debt=[row.debt, *range(0, 5_001, 250)], late=sorted({row.late, *range(7)}), savings=SAVINGS
    )
    sizes = ((options[["debt", "late"]] - [row.debt, row.late]).abs() / [1_500, 1.5]) ** power * [
        1,
        0.7,
    ]
    sizes["savings"] = (
        0.6 * (options["savings"].map(SAVINGS.index).astype(int) - SAVINGS.index(row.savings)).abs()
    )
    final = options.assign(**row.drop(list(FEATURES)))
    return final, (sizes + 0.1 * (sizes > 0)).sum(axis=1), (sizes > 0).sum(axis=1)


def within_limit(problem, rows):
    matrix, _ = problem.schema.encode(rows)
    return problem.formulas.violation(matrix, matrix) == 0


def cheapest(problem, rows, power=1):
    for _, row in rows.iterrows():
        final, cost, _ = every_plan(row, power)
        yield cost[
            (loan_score(problem.model, final) >= CUT_OFF) & within_limit(problem, final)
        ].min()


@pytest.mark.parametrize(
    ("family", "method", "settings"),
    [
        ("forest", rc.TreeSearch, {"outliers": 0.3}),
        ("logit", rc.MIP, {"outliers": 0.3}),
        ("forest", rc.TreeSearch, {"cost": "squared"}),
        ("logit", rc.MIP, {"cost": "squared"}),
        ("mlp", rc.MIP, {"cost": "squared"}),
    ],
)
@pytest.mark.long
def test_the_solvers_prove_what_brute_force_finds(family, method, settings):
    problem = loan_problem(family, features=FEATURES, **settings)
    rows = denied_loans(problem.model, 10)
    best = list(cheapest(problem, rows, 2 if "cost" in settings else 1))
    summary = method(start=rc.Greedy(beam=1)).fit(problem).explain(rows).summary
    np.testing.assert_allclose(summary["cost"], best, atol=1e-6)
    assert set(summary["status"]) <= {"optimal", "impossible"}
    assert not np.allclose(best, list(cheapest(loan_problem(family, features=FEATURES), rows)))


def test_a_squared_cost_on_a_linear_model_is_the_projection():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 3)), columns=list("abc"))
    model = LinearRegression().fit(data, data @ [1, 2, -2])
    features = dict.fromkeys("abc", rc.Numeric(bounds=(-9, 9), step=1e-3, scale=1))
    problem = rc.Problem(
        model, data, target=rc.Target(at_least=9), features=features, cost="squared", change_cost=0
    )
    plans = rc.MIP().fit(problem).explain(dict.fromkeys("abc", 0.0))
    np.testing.assert_allclose(plans.counterfactuals, [[1, 2, -2]], atol=2e-3)
    assert plans.summary["cost"].item() == pytest.approx(9, abs=1e-5)


def test_the_forest_scores_as_scikit_learns_does(monkeypatch):
    monkeypatch.setattr(outliers, "_grain", lambda profile: 0.0)
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    settings = {"target": rc.Target(at_least=-9), "features": ["a"], "outliers": 0.1}
    limit = rc.Problem(lambda rows: rows["a"], data, **settings).formulas.outliers
    theirs = IsolationForest(n_estimators=60, max_samples=64, random_state=0).fit(data.to_numpy())
    depth = (
        -np.log2(-theirs.score_samples(data.to_numpy()))
        * 2
        * (np.log(63) + np.euler_gamma - 63 / 64)
    )
    np.testing.assert_allclose(limit.depth(data.to_numpy())[:, 0], depth, atol=1e-9)
    assert np.mean(limit.violation(data.to_numpy()) > 0) == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize(
    "make",
    [
        rc.Greedy,
        quick_ppo,
        quick_pdqn,
        rc.Prototype,
        rc.BayesOpt,
        lambda: rc.CGAN(steps=3),
        lambda: rc.CSVAE(steps=3),
    ],
)
def test_every_search_keeps_the_outlier_limit(make):
    problem = loan_problem("logit", outliers=0.3)
    rows = denied_loans(problem.model, 15)
    after = make().fit(problem).explain(rows).counterfactuals
    assert len(after) >= 12
    assert within_limit(problem, after).all()


def test_the_limit_is_saved_judged_and_blind_to_protected_columns(tmp_path):
    problem = loan_problem(outliers=0.3)
    rows = denied_loans(problem.model, 30)
    (agent := quick_ppo().fit(problem)).save(tmp_path / "a.rc")
    for given in (problem.model, problem):
        pd.testing.assert_frame_equal(
            rc.load(tmp_path / "a.rc", given).explain(rows).steps, agent.explain(rows).steps
        )
    free = rc.Greedy().fit(loan_problem()).explain(rows).counterfactuals
    report = rc.evaluate(problem, {"free": free}, rows, metrics=[])
    assert report.violations.loc["free", "outlier"] == np.sum(~within_limit(problem, free)) > 0
    assert problem.schema.position["sex"] not in problem.formulas.outliers.depth.cuts
    with pytest.raises(rc.ProblemError, match="outliers must be"):
        loan_problem(outliers=5)


@pytest.mark.parametrize(("family", "weight"), [("logit", 0.0), ("logit", 3.0), ("forest", 1.0)])
def test_dace_minimises_its_own_cost(family, weight):
    problem = loan_problem(family, features=FEATURES)
    method = rc.DACE(
        lof_weight=weight, prototypes=6, stretch=99, tighten=False, max_nodes=10**5
    ).fit(problem)
    rows = denied_loans(problem.model, 4)

    def dace(row, final, changes):
        origin, matrix = (problem.schema.encode(t)[0] for t in (row.to_frame().T, final))
        size, factor = method.measure(origin, matrix)
        return size + weight * factor + 0.1 * changes

    plans = method.explain(rows)
    assert set(plans.summary["status"]) == {"found"}
    for label, row in rows.iterrows():
        final, _, changes = every_plan(row)
        best = dace(row, final, changes)[loan_score(problem.model, final) >= CUT_OFF].min()
        found = dace(row, plans.counterfactuals.loc[[label]], plans.summary["n_changes"][label])
        assert found.item() == pytest.approx(best, abs=1e-5)


def test_the_mahalanobis_size_favours_changes_that_go_together():
    first = np.random.default_rng(0).normal(size=2_000)
    data = pd.DataFrame({"a": first, "b": first + np.random.default_rng(1).normal(0, 0.3, 2_000)})
    problem = rc.Problem(
        LinearRegression().fit(data, data["a"]),
        data,
        target=rc.Target(at_least=1),
        features=["a", "b"],
    )
    method = rc.DACE(lof_weight=0, stretch=5, tighten=False).fit(problem)
    assert method.explain({"a": -1.0, "b": -1.0}).counterfactuals["b"].item() > 0


@pytest.mark.parametrize(
    ("last", "target"),
    [
        (NearestCentroid(), rc.Target(1)),
        (NearestCentroid(priors="empirical"), rc.Target(1)),
        (NearestCentroid(), rc.Target(1, at_least=0.9)),
        (LinearDiscriminantAnalysis(), rc.Target(1)),
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_centroids_and_lda_are_solved_exactly(last, target, classes):
    rows, outcome = loans()
    model = pipeline(last).fit(
        rows, np.where(outcome == "good", 1, 2 * (classes == 3) * (rows["late"] > 1))
    )
    problem = rc.Problem(model, rows, target=target, features=FEATURES, cost="squared")
    assert problem.copy.linear

    def approved(final):
        return (
            model.predict_proba(final)[:, 1] >= 0.9 if target.bounded else model.predict(final) == 1
        )

    denied = rows[~approved(rows)][:4]
    best = [
        cost[approved(final)].min()
        for final, cost, _ in (every_plan(r, 2) for _, r in denied.iterrows())
    ]
    summary = rc.MIP().fit(problem).explain(denied).summary
    np.testing.assert_allclose(summary["cost"], best, atol=1e-6)
    assert set(summary["status"]) <= {"optimal", "impossible"}
