import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

import recourse as rc
from recourse.arrays import best_in_groups
from recourse.testing.loans import (
    CUT_OFF,
    SAVINGS,
    denied_loans,
    loan_model,
    loan_problem,
    loan_score,
)
from recourse.testing.toys import grid, toy


@pytest.mark.parametrize("family", ["logit", "forest", "mlp"])
def test_plans_cost_little_more_than_brute_force(family):
    features = {
        "debt": rc.Numeric(bounds=(0, 5_000), step=100, scale=1_500),
        "late": rc.Numeric(bounds=(0, 6), scale=1.5),
        "savings": rc.Ordinal(SAVINGS, weight=0.6),
    }
    model = loan_model(family)
    rows, best = denied_loans(model, 25), []
    for _, row in rows.iterrows():
        options = grid(debt=[row.debt, *range(0, 5_001, 100)], late=range(7), savings=SAVINGS)
        sizes = (options[["debt", "late"]] - [row.debt, row.late]).abs() / [1_500, 1.5]
        rank = options["savings"].map(SAVINGS.index).astype(int)
        sizes["savings"] = 0.6 * (rank - SAVINGS.index(row.savings)).abs()
        approved = loan_score(model, options.assign(**row.drop(list(features)))) >= CUT_OFF
        best.append((sizes + 0.1 * (sizes > 0)).sum(axis=1)[approved].min())
    costs = rc.Greedy().fit(loan_problem(family, features=features)).explain(rows).summary["cost"]
    assert list(costs.isna()) == list(np.isnan(best))
    assert not (costs < np.array(best) - 1e-9).any()
    assert costs.mean() <= 1.02 * np.nanmean(best)


SMALL = st.integers(0, 3)


@given(st.lists(st.tuples(SMALL, SMALL, SMALL), min_size=1), st.integers(1, 3), st.booleans())
def test_best_in_groups(items, count, tagged):
    table = pd.DataFrame(items, columns=["group", "key", "tag"])
    table = table.sort_values("group", kind="stable", ignore_index=True)
    ranked = table.sort_values(["group", "key"], kind="stable")
    ranked = ranked.drop_duplicates(["group", "tag"]) if tagged else ranked
    group, key, tag = (table[name].to_numpy() for name in table)
    found = best_in_groups(group, key, count, tag if tagged else None)
    assert found.tolist() == list(ranked.groupby("group").head(count).index)


def test_a_plan_that_needs_two_exact_thresholds_is_found():
    data = grid(a=range(60, 120), b=range(60))
    noise = (data["a"] * 7 % 5 + data["b"] * 3 % 7) / 100  # so that every value is a threshold
    near = 0.5 * (data["a"] == 101)
    y = near + 0.5 * ((data["a"] == 101) & (data["b"] == 54)) + noise
    problem = toy(DecisionTreeRegressor().fit(data, y), data, ["a", "b"])
    after = rc.Greedy().fit(problem).explain(data[:1]).counterfactuals
    assert after.to_numpy().tolist() == [[101, 54]]


def test_whole_steps_are_not_mistaken_for_cheap_ones():
    """One step of `big` overshoots by far, but cannot be shortened."""
    features = {
        "big": rc.Numeric(scale=1 / 3),
        "small": rc.Numeric(scale=50),
        "other": rc.Numeric(scale=50),
    }
    data = grid(big=[0, 1], small=[0, 30], other=[0, 30])
    problem = toy(lambda x: 99.0 * x["big"] + (x["small"] + x["other"]) / 40, data, features)
    cost = rc.Greedy().fit(problem).explain(data[:1]).summary["cost"].item()
    assert cost == pytest.approx(40 / 50 + 0.2)


@pytest.mark.parametrize("family", ["logit", "mlp"])
def test_small_batches_give_the_same_plans(family, monkeypatch):
    method, rows = rc.Greedy().fit(loan_problem(family)), denied_loans(loan_model(family))
    whole = method.explain(rows, n_plans=2).steps
    monkeypatch.setattr("recourse.envs.actions._OPTIONS_ON_COPY", 1)
    pd.testing.assert_frame_equal(method.explain(rows, n_plans=2).steps, whole)


@pytest.mark.parametrize("family", ["forest", "mlp"])
def test_a_black_box_costs_little_more_than_the_same_model_in_plain_sight(family):
    rows = denied_loans(loan_model(family), 40)
    seen, blind = (
        rc.Greedy().fit(loan_problem(family, exact_copy=copied)).explain(rows).summary["cost"]
        for copied in (True, False)
    )
    assert list(blind.isna()) == list(seen.isna())
    assert blind.mean() <= 1.03 * seen.mean()


def test_changes_that_each_hurt_alone_are_found_beside_a_decoy():
    data = grid(a=[0, 100], b=[0, 100], c=[0, 100], decoy=[0, 100], more=[0, 100])

    def score(x):
        together = (x[["a", "b", "c"]].min(axis=1) - 60).clip(0) / 20
        return together + (x["decoy"] + x["more"] - x["a"] - x["b"] - x["c"]) / 1_000

    plans = rc.Greedy().fit(toy(score, data, list(data), max_changes=3)).explain(data[:1])
    assert list(plans.counterfactuals.iloc[0] > 60) == [True] * 3 + [False] * 2


def test_no_plan_leads_into_a_gap_between_a_scorecards_bins():
    bins = [("a", 0, 10, -30), ("a", 12, None, -5), ("b", 0, 5, 0), ("b", 5, None, 3)]
    card = rc.Scorecard(pd.DataFrame(bins, columns=["feature", "low", "high", "points"]))
    data = grid(a=[*range(10), *range(12, 21)], b=range(10))
    problem = toy(card, data, {"a": rc.Numeric(bounds=(0, 20), step=1)}, at_least=-6)
    assert rc.Greedy().fit(problem).explain(data[:1]).counterfactuals["a"].tolist() == [12]


def test_five_changes_that_work_only_together_are_found_on_a_tree():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 10, (6_000, 8))).add_prefix("x")
    passes = (data.iloc[:, :5] >= 6).all(axis=1)
    problem = toy(DecisionTreeRegressor(random_state=0).fit(data, passes), data, list(data))
    assert len(rc.Greedy().fit(problem).explain(data[~passes][:60]).counterfactuals) == 60


@pytest.mark.parametrize(
    "settings",
    [
        {"rules": ["debt == 100 * income"]},
        {
            "rules": ["debt == 1000 * late"],  # neither fits the other's present value
            "features": {
                "debt": rc.Numeric("down", step=50),
                "late": rc.Numeric("down"),
                "income": rc.Numeric(step=1),
            },
        },
        {"rules": ["late == 0 or debt == 1250"]},
        {
            "features": {"debt": rc.Numeric(step=50, weight=0), "income": rc.Numeric(step=1)},
            "change_cost": 0,
        },
    ],
    ids=["an equation", "two repairs", "an equation in one branch", "a free change"],
)
def test_odd_problems_get_plans_near_the_proved_cheapest(settings):
    problem = loan_problem("logit", **settings)
    rows = denied_loans(problem.model, 20)
    found = rc.Greedy().fit(problem).explain(rows).summary["cost"]
    proved = rc.MIP().fit(problem).explain(rows).summary["cost"]
    assert list(found.isna()) == list(proved.isna())
    assert found.mean() <= 1.03 * proved.mean()


def test_a_very_fine_grid_is_searched():
    features = {"a": rc.Numeric(bounds=(0, 1e12), step=0.01)}
    problem = toy(lambda x: x["a"] / 12.34, grid(a=range(20)), features)
    assert rc.Greedy().fit(problem).explain({"a": 1.0}).counterfactuals["a"].tolist() == [12.34]
