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
