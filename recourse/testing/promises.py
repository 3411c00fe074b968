"""What every method promises, checked with the model and with plain pandas."""

import random
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import recourse as rc

from .loans import CUT_OFF, SAVINGS, denied_loans, loan_model, loan_problem, loan_score
from .subject import Fit, Trial, check, on_loans
from .toys import changed_sets, grid, toy


def accepted(model: Any, rows: pd.DataFrame) -> Any:
    keeps_rule = (rows["housing"] != "own") | (rows["debt"] <= 3000)
    return (loan_score(model, rows) >= CUT_OFF) & keeps_rule


@on_loans
def plans_are_approved_and_keep_every_limit(trial: Trial) -> None:
    method, rows, plans = trial
    after = plans.counterfactuals
    before = rows.loc[after.index]
    assert len(after) >= 0.95 * len(rows)
    assert accepted(method.problem.model, after).all()
    moved = (after != before) & before.notna()
    assert not moved[["age", "sex"]].any().any()
    assert moved.sum(axis=1).between(1, 3).all()
    income = after["income"][moved["income"]]
    debt = after["debt"][moved["debt"]]
    assert (income == income.round(1)).all()
    assert income.between(10, 90).all()
    assert (income - before["income"]).dropna().between(0, 25).all()
    assert (debt % 50 == 0).all()
    assert debt.between(500, before["debt"][moved["debt"]]).all()
    assert (after["savings"].map(SAVINGS.index) >= before["savings"].map(SAVINGS.index)).all()
    housing = (before["housing"] + ">" + after["housing"])[moved["housing"]]
    assert housing.isin(["rent>own", "free>rent"]).all()


@on_loans
def the_tables_agree_with_the_model_and_the_stated_cost(trial: Trial) -> None:
    method, rows, plans = trial
    after = plans.counterfactuals
    model = method.problem.model
    before = rows.loc[after.index]
    summary = plans.summary.loc[after.index]
    sizes = (after[["income", "debt", "late"]] - before[["income", "debt", "late"]]).abs().fillna(0)
    sizes /= [15, 1_500, 1.5]
    ranks = [table["savings"].map(SAVINGS.index).astype(int) for table in (after, before)]
    sizes["savings"] = 0.6 * (ranks[0] - ranks[1])
    sizes["housing"] = 1.2 * (after["housing"] != before["housing"])
    np.testing.assert_allclose(summary["cost"], (sizes + 0.1 * (sizes > 0)).sum(axis=1))
    np.testing.assert_array_equal(summary["n_changes"], (sizes > 0).sum(axis=1))
    np.testing.assert_allclose(plans.summary["score_before"], loan_score(model, rows))
    np.testing.assert_allclose(summary["score_after"], loan_score(model, after))
    by_row = plans.steps.groupby("row")
    np.testing.assert_allclose(by_row["cost"].sum(), summary["cost"])
    np.testing.assert_allclose(by_row["score"].last(), summary["score_after"])


@on_loans
def unchanged_cells_come_back_bit_for_bit(trial: Trial) -> None:
    _, rows, plans = trial
    expected = rows.copy()
    for step in plans.steps.itertuples():
        assert expected.iloc[step.row][step.feature] == step.before
        expected.iloc[step.row, rows.columns.get_loc(step.feature)] = step.after
    after = plans.counterfactuals
    pd.testing.assert_frame_equal(after, expected.loc[after.index], check_exact=True)


@on_loans
def no_change_can_be_dropped_or_shortened(trial: Trial) -> None:
    method, rows, plans = trial
    trials: list[dict[str, Any]] = []
    for step in plans.steps.itertuples():
        values = [step.before]
        if step.feature == "savings":
            values.append(SAVINGS[SAVINGS.index(step.after) - 1])
        elif step.feature != "housing":
            size = {"income": 0.1, "debt": 50, "late": 1}[step.feature]
            shorter = round(step.after - np.sign(step.after - step.before) * size, 1)
            low, high = sorted([step.before, step.after])
            values += [shorter] * bool(max(low, 10 * (step.feature == "income")) <= shorter <= high)
        final = plans.counterfactuals.loc[rows.index[step.row]]
        trials += [{**final, step.feature: value} for value in values]
    assert not accepted(method.problem.model, pd.DataFrame(trials)).any()


@on_loans
def a_row_gets_the_same_plan_alone_and_in_any_batch(trial: Trial) -> None:
    method, rows, plans = trial
    pd.testing.assert_frame_equal(
        method.explain(rows[::-1]).counterfactuals[::-1], plans.counterfactuals
    )
    for label in plans.counterfactuals.index[:3]:
        alone = method.explain(rows.loc[[label]]).counterfactuals
        pd.testing.assert_frame_equal(alone, plans.counterfactuals.loc[[label]])


@on_loans
def columns_match_by_name_and_any_index_works(trial: Trial) -> None:
    method, rows, plans = trial
    odd = rows[rows.columns[::-1]].assign(note="x").set_axis(["same"] * len(rows))
    answer = method.explain(odd)
    assert answer.summary.index.equals(odd.index)
    assert list(answer.counterfactuals.columns) == list(odd.columns)
    pd.testing.assert_frame_equal(answer.steps, plans.steps)


@on_loans
def several_plans_are_cheapest_first_and_none_holds_another(trial: Trial) -> None:
    method, rows, _ = trial
    plans = method.explain(rows[:12], n_plans=3)
    assert plans.steps["plan"].max() == 3
    assert (plans.steps.groupby(["row", "plan"])["score"].last() >= CUT_OFF).all()
    for row, steps in plans.steps.groupby("row"):
        assert steps.groupby("plan")["cost"].sum().round(9).is_monotonic_increasing
        sets = changed_sets(plans, row)
        assert not any(a <= b for i, a in enumerate(sets) for b in sets[:i] + sets[i + 1 :])


@on_loans
def freeze_and_bounds_narrow_the_whole_call(trial: Trial) -> None:
    method, rows, _ = trial
    steps = method.explain(rows, freeze=["late"], bounds={"debt": (2_000, None)}).steps
    assert "late" not in set(steps["feature"])
    assert steps[steps["feature"] == "debt"]["after"].min() >= 2_000


@on_loans
def freeze_and_bounds_narrow_row_by_row(trial: Trial) -> None:
    method, rows, plans = trial
    first = plans.steps.drop_duplicates("row").set_index("row")["feature"]
    freeze = pd.DataFrame(False, rows.index, ["income", "debt", "late", "savings", "housing"])
    for row, feature in first.items():
        freeze.loc[rows.index[row], feature] = True
    floor = rows["debt"] - 1_000
    answer = method.explain(rows, freeze=freeze[::-1], bounds={"debt": (floor, None)})
    steps = answer.steps
    after = answer.counterfactuals
    assert len(after) >= len(rows) / 3
    assert not (steps["feature"] == steps["row"].map(first)).any()
    assert (after["debt"] >= floor[after.index]).all()


@on_loans
def bad_rows_are_named_and_the_others_go_on(trial: Trial) -> None:
    method, rows, plans = trial
    bad = rows.astype({"debt": object})
    bad.iloc[0, bad.columns.get_loc("debt")] = "lots"
    bad.iloc[1, bad.columns.get_loc("income")] = np.inf
    bad.iloc[2, bad.columns.get_loc("savings")] = "heaps"
    bad.iloc[3, bad.columns.get_loc("sex")] = "x"
    summary = method.explain(bad).summary
    assert list(summary["status"][:4]) == ["invalid"] * 4
    causes = ["debt is 'lots'", "income is inf", "savings is 'heaps'", "sex is 'x'"]
    assert all(map(str.startswith, summary["message"][:4], causes, strict=True))
    pd.testing.assert_frame_equal(summary[4:], plans.summary[4:])


@on_loans
def no_rows_and_nothing_to_change(trial: Trial) -> None:
    method, rows, _ = trial
    empty = method.explain(rows[:0])
    assert len(empty.summary) == len(empty.steps) == len(empty.counterfactuals) == 0
    stuck = method.explain(rows[:2], freeze=list(rows.columns)).summary
    assert list(stuck["status"]) == ["impossible"] * 2
    assert "Nothing can change" in stuck["message"].iloc[0]


@check()
def global_random_state_and_inputs_are_left_alone(fit: Fit) -> None:
    import torch

    def states() -> tuple[Any, ...]:
        numpy: Any = np.random.get_state()  # noqa: NPY002
        return random.getstate(), numpy[1].tolist(), numpy[2], torch.get_rng_state().tolist()

    rows = denied_loans(loan_model("logit"), 5)
    before = states()
    kept = rows.copy()
    after = fit(loan_problem()).explain(rows).counterfactuals
    after.iloc[:, 3] = 0
    assert states() == before
    pd.testing.assert_frame_equal(rows, kept)


@check()
def the_real_model_is_called_once_for_a_batch(fit: Fit) -> None:
    method = fit(loan_problem())
    model = method.problem.model
    rows = denied_loans(model)
    with patch.object(model, "predict_proba", wraps=model.predict_proba) as spy:
        plans = method.explain(rows)
    assert spy.call_count == 1
    assert len(spy.call_args.args[0]) >= len(rows) + len(plans.steps)


@check("logit", "forest")
def no_bound_or_proof_is_false(fit: Fit, family: str) -> None:
    features: dict[str, Any] = {
        "debt": rc.Numeric(bounds=(0, 5_000), step=250, scale=1_500),
        "late": rc.Numeric(bounds=(0, 6), scale=1.5),
    }
    method = fit(loan_problem(family, features=features))
    rows = denied_loans(method.problem.model, 12)
    summary = method.explain(rows).summary
    for (_, row), (_, line) in zip(rows.iterrows(), summary.iterrows(), strict=True):
        options = grid(debt=[row.debt, *range(0, 5_001, 250)], late=[row.late, *range(7)])
        sizes = (options - [row.debt, row.late]).abs() / [1_500, 1.5]
        score = loan_score(method.problem.model, options.assign(**row.drop(list(features))))
        best = (sizes + 0.1 * (sizes > 0)).sum(axis=1)[score >= CUT_OFF].min()
        assert not line["lower_bound"] > best + 1e-6
        assert line["status"] != "impossible" or np.isnan(best)


@check()
def steps_keep_the_rules_on_the_way(fit: Fit) -> None:
    features = {"a": rc.Numeric(weight=5), "b": rc.Numeric()}
    data = grid(a=range(6), b=range(6))
    method = fit(toy(lambda x: x["a"] / 3, data, features, rules=["a <= b"]))
    assert list(method.explain(data[:1]).steps["feature"]) == ["b", "a"]


@check()
def a_rule_of_equality_is_met_exactly(fit: Fit) -> None:
    data = grid(a=range(0, 1001, 100), b=range(0, 1001, 100))
    method = fit(toy(lambda x: x["a"] / 333, data, ["a", "b"], rules=["a + b == 977"]))
    after = method.explain(pd.DataFrame({"a": [100], "b": [877]})).counterfactuals.iloc[0]
    assert after["a"] >= 333
    assert after.sum() == 977


@check()
def a_narrow_band_is_not_stepped_over(fit: Fit) -> None:
    data = grid(a=range(0, 1001, 10))
    target = rc.Target(at_least=611, at_most=612)
    method = fit(rc.Problem(lambda x: x["a"] * 1.0, data, target=target, features=["a"]))
    assert list(method.explain(data.iloc[[0, -1]]).counterfactuals["a"]) == [611, 612]


@check()
def a_margin_binds_plans_but_not_applicants(fit: Fit) -> None:
    data = grid(a=range(11))
    target = rc.Target(at_least=5, margin=2)
    method = fit(rc.Problem(lambda x: x["a"] * 1.0, data, target=target, features=["a"]))
    plans = method.explain(data.iloc[[4, 5]])
    assert list(plans.summary["status"]) == ["found", "already_met"]
    assert list(plans.counterfactuals["a"]) == [7]
