"""`act` and `explain` on problems with actions, as a user calls them."""

import csv
import io
import json
import re
from dataclasses import replace
from functools import cache
from html import escape

import numpy as np
import pandas as pd
import polars as pl
import pytest
from random_worlds import applicants, problem_of, random_world
from savers import ACTIONS, DATA, ROWS, margin, pairs, savers

import recourse as rc

ASK = ("ask", None)
SAVE = ("save", None)
STOP = (None, None)


@cache
def auto():
    return rc.Auto().fit(savers())


def test_the_advice_is_that_worked_out_by_hand():
    summary = auto().explain(ROWS).summary
    assert summary["status"].tolist() == ["optimal", "optimal", "already_met", "impossible"]
    assert summary["expected_cost"].tolist() == pytest.approx([0.95, 0.725, 0, 20])
    assert summary["chance"].tolist() == [1, 1, 1, 0]
    assert set(summary["method"]) == {"exact"}
    assert pairs(auto().act(ROWS)) == [ASK, ASK, STOP, STOP]


@pytest.mark.parametrize(
    "taken",
    [
        {"ask": [1, 0]},
        {"ask": np.array([True, False])},
        {"ask": pd.Series({"Bob": 0, "Ann": 1, "Ed": 1})},
        pd.DataFrame({"ask": [1.0, 0.0], "save": 0}, index=["Ann", "Bob"]),
        pd.DataFrame({"ask": [0, 1]}, index=["Bob", "Ann"]),
        pd.DataFrame({"ask": [1, 0]}, index=["Ann", "Bob"], dtype="Int8"),
        pl.DataFrame({"ask": [1, 0]}),
    ],
)
def test_taken_is_lined_up_with_the_rows(taken):
    assert pairs(auto().act(ROWS[:2], taken)) == [SAVE, ASK]


@pytest.mark.parametrize("taken", [{"ask": 1}, pd.Series({"ask": 1, "save": 0})])
def test_one_count_stands_for_all_rows(taken):
    assert pairs(auto().act(ROWS[:2], taken)) == [SAVE, SAVE]


@pytest.mark.parametrize(
    ("taken", "words"),
    [
        ({"aks": 1}, "unknown action 'aks'.*ask"),
        ({"ask": -1}, "whole numbers"),
        ({"ask": 0.5}, "whole numbers"),
        ({"ask": "once"}, "whole numbers"),
        ({"ask": [1, None]}, "whole numbers"),
        ({"ask": [1, 0, 0]}, "3 values for 2 rows"),
        (pd.DataFrame({"ask": [1, 0]}), "index of the rows"),
        (pl.DataFrame({"ask": [1]}), "taken has 1 line"),
        (["ask"], "a count for each action"),
    ],
)
def test_a_mistake_in_taken_is_named(taken, words):
    with pytest.raises(rc.SettingError, match=words):
        auto().act(ROWS[:2], taken)


def test_the_horizon_counts_what_has_been_taken():
    bob = ROWS.loc[["Bob"]].assign(cash=4)
    assert pairs(auto().act(bob, {"ask": 1, "save": 4})) == [("repay", 4)]
    assert pairs(auto().act(bob, {"ask": 1, "save": 5})) == [STOP]
    assert pairs(auto().act(bob, {"save": 500})) == [STOP]


def test_a_blank_state_has_its_default():
    twins = ROWS.loc[["Bob", "Bob"]].assign(cash=[np.nan, 4])
    assert pairs(auto().act(twins, {"ask": 1})) == [SAVE, ("repay", 4)]


def test_old_reads_the_original():
    actions = {"ask": rc.Action(sets={"income": "income + 5"}, times=None)}
    method = rc.Auto().fit(savers(actions=actions, rules=["income <= old(income) + 5"]))
    now = pd.DataFrame({"income": 45, "debt": 0, "housing": "own"}, index=["a", "b"])
    original = now.assign(income=[40, 45])
    assert pairs(method.act(now)) == [ASK, ASK]
    assert pairs(method.act(now, original=original)) == [STOP, ASK]
    assert pairs(method.act(now, original=original[::-1])) == [STOP, ASK]
    assert pairs(method.act(now, original=pl.from_pandas(original))) == [STOP, ASK]
    with pytest.raises(rc.DataError, match="original has 1 line"):
        method.act(now, original=original[:1])
    with pytest.raises(rc.DataError, match=r"original.*income"):
        method.act(now, original=original.drop(columns="income"))
    with pytest.raises(rc.DataError, match="original: row 'b'"):
        method.act(now, original=original.assign(income=[40, "many"]))


def test_actions_may_lead_past_inferred_limits_but_not_past_stated_ones():
    far = pd.DataFrame({"income": [5_000], "debt": [4_955], "housing": "own"}, index=["Ed"])
    assert auto().explain(far).summary["status"].tolist() == ["invalid"]
    assert pairs(auto().act(far)) == [ASK]
    stated = rc.Auto().fit(savers(valid={"income": rc.Valid(high=200)}))
    with pytest.raises(rc.DataError, match=r"row 'Ed'.*income"):
        stated.act(far)


def test_a_row_that_cannot_be_used_is_not_told_to_stop():
    with pytest.raises(rc.DataError, match=r"row 'Bob'.*debt"):
        auto().act(ROWS.assign(debt=[8, "nine", 3, 27]))
    with pytest.raises(rc.DataError, match="row 'Bob'"):
        auto().act(ROWS.assign(debt=[8, np.nan, 3, 27]))


def test_polars_and_numpy_rows():
    expected = pairs(auto().act(ROWS))
    assert pairs(auto().act(pl.from_pandas(ROWS))) == expected
    assert pairs(auto().act(ROWS.loc["Ann"])) == [ASK]
    assert pairs(auto().act(ROWS.loc["Bob"].to_dict() | {"cash": 4}, {"ask": 1})) == [("repay", 4)]
    numbers = rc.Auto().fit(savers(data=DATA[["income", "debt"]]))
    matrix = ROWS[["income", "debt"]].to_numpy()
    assert pairs(numbers.act(matrix)) == expected
    assert pairs(numbers.act(matrix, original=matrix)) == expected
    assert numbers.explain(matrix).summary["chance"].tolist() == [1, 1, 1, 0]


def test_actions_on_the_numbered_columns_of_an_array():
    actions = {"ask": rc.Action(sets={0: "`0` + 10"})}
    data = DATA[["income", "debt"]].to_numpy()
    problem = savers(lambda x: x[:, 0] - x[:, 1] * 1.0, data, actions=actions)
    plans = rc.explain(problem, np.array([[50, 8]]))
    assert plans.counterfactuals[[0, 1]].to_numpy().tolist() == [[60, 8]]


@pytest.mark.parametrize("method", [rc.Auto, rc.Greedy])
@pytest.mark.parametrize("rows", [ROWS[:0], ROWS[2:3], ROWS[3:], ROWS[:1].assign(debt="none")])
def test_a_batch_with_no_plan_has_all_its_tables(method, rows):
    method = method().fit(savers())
    plans = method.explain(rows)
    full = auto().explain(ROWS)
    for table in ("steps", "branches", "counterfactuals"):
        assert getattr(plans, table).empty
        assert list(getattr(plans, table)) == list(getattr(full, table))
    assert len(plans.to_frame()) == len(json.loads(plans.to_json())) == len(rows)
    assert plans.to_csv().splitlines()[0] == full.to_csv().splitlines()[0]
    assert "Chance of approval" not in plans.to_text() + plans._repr_html_()
    assert list(method.act(rows[:0], {"ask": 1}, original=rows[:0])) == ["action", "amount"]


def test_an_index_may_repeat():
    rows = ROWS.set_axis(["a", "a", "b", "a"])
    steps = auto().act(rows, pd.DataFrame({"ask": [0, 1, 0, 0]}, rows.index), original=rows)
    assert steps.index.equals(rows.index)
    assert pairs(steps) == [ASK, SAVE, STOP, STOP]
    plans = auto().explain(rows)
    assert plans.counterfactuals["income"].tolist() == [60, 65]
    assert [record["id"] for record in json.loads(plans.to_json())] == list(rows.index)


def test_limits_and_weights_may_differ_by_row():
    rows = ROWS.loc[["Bob"] * 4].reset_index(drop=True).assign(cash=2)
    limits = {
        "freeze": {"ask": [False, True, False, False]},
        "bounds": {"income": (None, [99, 99, 60, 99])},
        "weights": {"ask": [0.1, 1, 1, 9]},
    }
    assert pairs(auto().act(rows, **limits)) == [ASK, SAVE, SAVE, SAVE]
    assert auto().explain(rows, **limits).summary["months"].tolist() == [3, 1, 1, 1]


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"freeze": ["aks"]}, "unknown action or column 'aks'"),
        ({"bounds": {"ask": (0, 1)}}, "'ask' has no amounts"),
        ({"bounds": {"repay": (5, 1)}}, "low end first"),
        ({"weights": {"debt": 2}}, "'debt' cannot be weighted"),
    ],
)
def test_a_mistake_in_a_limit_is_named(limits, words):
    for call in (auto().act, auto().explain):
        with pytest.raises(rc.SettingError, match=words):
            call(ROWS, **limits)


@pytest.mark.parametrize("method", [rc.Auto, rc.Greedy, lambda: rc.Auto(max_states=30)])
def test_results_depend_on_neither_the_batch_nor_the_cores(method):
    method = method().fit(problem_of(random_world(6)))
    rows = applicants()[:70]
    plans = method.explain(rows, n_jobs=1)
    assert plans.summary["path_chance"].between(0, 1, inclusive="neither").sum() >= 5
    assert method.explain(rows, n_jobs=2).to_json() == plans.to_json()
    pd.testing.assert_frame_equal(method.explain(rows[::-1]).to_frame()[::-1], plans.to_frame())
    pd.testing.assert_frame_equal(method.act(rows[::-1], n_jobs=2)[::-1], method.act(rows))
    for row in plans.positions[:3]:
        alone = method.explain(rows.iloc[[row]]).to_frame()
        pd.testing.assert_frame_equal(alone, plans.to_frame().iloc[[row]])


@pytest.mark.parametrize(
    ("requires", "bounds"),
    [
        ("x == 1201 or x == 3750", None),
        ("x in [1201, 2500, 4999]", None),
        (None, {"income": (50, 59)}),
    ],
)
def test_no_amount_on_a_fine_grid_is_missed_by_a_proof(requires, bounds):
    amount = rc.Numeric(bounds=(0, 5000), step=1)
    earn = rc.Action(sets={"income": "x - 1143"}, amount=amount, requires=requires, cost="x / 1000")
    plans = rc.explain(savers(actions={"earn": earn}), ROWS[:1], bounds=bounds)
    assert plans.summary["status"].tolist() == ["optimal"]
    assert plans.steps["amount"].tolist() == [1201]


def test_a_grid_too_fine_to_search_is_answered_without_a_proof():
    amount = rc.Numeric(bounds=(0, 10**9), step=1)
    earn = rc.Action(sets={"income": "income + x"}, amount=amount, requires="x <= 9", cost="x")
    plans = rc.explain(savers(actions={"earn": earn}), ROWS[:1])
    assert plans.summary["status"].tolist() == ["found"]
    assert plans.steps["amount"].tolist() == [8]


def test_a_cost_function_that_is_cheaper_than_the_default_misleads_no_proof():
    actions = {
        "creep": rc.Action(sets={"income": "income + 4"}, times=None),
        "jump": rc.Action(sets={"income": "income + 8"}),
    }

    def cost(before, after):
        return ((after["income"] - before["income"]) / 20) ** 2

    summary = rc.explain(savers(actions=actions, cost=cost), ROWS[:1]).summary
    assert summary["expected_cost"].tolist() == pytest.approx([0.08])


def test_a_margin_binds_plans_but_not_applicants():
    method = rc.Auto().fit(savers(target=rc.Target(at_least=50, margin=5)))
    rows = ROWS[:1].assign(income=60)
    assert method.explain(rows).summary["status"].tolist() == ["already_met"]
    assert pairs(method.act(rows)) == [STOP]
    assert pairs(method.act(rows, {"save": 1})) == [ASK]
    assert (margin(method.explain(ROWS).counterfactuals) >= 55).all()


def test_every_status_and_any_text_is_exported():
    text = '=HYPERLINK("a"),<script>\x1b[2J\n'
    actions = ACTIONS | {"ask": replace(ACTIONS["ask"], text=text)}
    rows = pd.concat([ROWS, ROWS[:1].assign(debt=np.inf)]).set_axis([text, *"bcde"])
    problem = savers(actions=actions)
    seen = set()
    for plans in (rc.explain(problem, rows), rc.Greedy().fit(problem).explain(rows)):
        statuses = plans.summary["status"].tolist()
        seen |= set(statuses)
        records = json.loads(plans.to_json(), parse_constant=int)  # which refuses NaN
        lines = list(csv.DictReader(io.StringIO(plans.to_csv())))
        assert [r["status"] for r in records] == [line["status"] for line in lines] == statuses
        assert [record["chance"] for record in records] == [1, 1, 1, 0, None]
        assert records[0]["plans"][0]["steps"][0]["text"] == text
        assert lines[0]["plan"].startswith("'=")
        assert lines[0]["id"].startswith("'=")
        assert json.loads(plans.to_frame()["changes"].iloc[0]) == [{"income": 60}]
        assert "\x1b" not in plans.to_text()
        assert "<script>" not in plans._repr_html_()
        assert escape(text) in plans._repr_html_()
    assert seen == {"optimal", "found", "already_met", "impossible", "not_found", "invalid"}


def drawn(plans):
    lines = re.split(r"<[^>]+>", plans._repr_html_().replace("&#8594; ", ""))
    lines = [line for line in lines if line.strip()]
    return lines[[line.startswith(("Likeliest", "Plan:")) for line in lines].index(True) + 1 :]


def test_the_drawing_has_durations_folds_repeats_and_marks_the_likeliest_path():
    assert drawn(auto().explain(ROWS[:1])) == [
        "Ask (3 months)",
        "If it works (75%): likeliest path",
        "Approved",
        "If it fails (25%)",
        "Save 2 (4 times, 4 months in all)",
        "Pay off 8",
        "Approved",
    ]


def test_the_likeliest_path_may_be_one_of_a_setback():
    actions = ACTIONS | {"ask": replace(ACTIONS["ask"], chance=0.4)}
    plans = rc.explain(savers(actions=actions), ROWS[:1])
    assert [line for line in drawn(plans) if "If" in line] == [
        "If it works (40%)",
        "If it fails (60%): likeliest path",
    ]
    assert plans.steps["works"].tolist() == [False, True, True, True, True, True]
    assert "If it works: Nothing more is needed" in plans.to_text()


def test_act_asks_for_the_original_once_old_cannot_be_read_off_the_row():
    method = rc.Greedy().fit(savers(rules=["debt >= old(debt) - 5"]))
    assert pairs(method.act(ROWS, {"ask": 1})) == pairs(method.act(ROWS, {"ask": 1}, original=ROWS))
    with pytest.raises(rc.SettingError, match=r"'repay' can change.*original"):
        method.act(ROWS, {"repay": 1})


def test_a_huge_cost_of_failure_hides_no_small_saving():
    actions = {
        "dear": rc.Action(sets={"income": "income + 10"}, cost=1.0001),
        "cheap": rc.Action(sets={"income": "income + 10"}, cost=1),
    }
    plans = rc.explain(savers(actions=actions, failure_cost=1e9), ROWS[:1])
    assert plans.steps["action"].tolist() == ["cheap"]
    assert plans.summary["status"].tolist() == ["optimal"]


@pytest.mark.parametrize("method", [rc.Greedy, rc.Auto])
def test_by_default_a_long_shot_is_worth_a_try(method):
    appeal = rc.Action(sets={"income": "income + 10"}, chance=0.08)
    problem = savers(actions={"appeal": appeal}, failure_cost=None, horizon=None)
    assert method().fit(problem).explain(ROWS[:1]).summary["chance"].tolist() == [0.08]


def test_an_amount_that_must_wait_for_savings_is_not_spent_early():
    """Ann must save four times, and then repay 8. Any smaller payment uses up her one turn."""
    actions = {name: ACTIONS[name] for name in ("save", "repay")}
    plans = rc.Greedy(beam=1).fit(savers(actions=actions, horizon=5)).explain(ROWS[:1])
    assert plans.steps["action"].tolist() == ["save"] * 4 + ["repay"]
    assert plans.summary["chance"].tolist() == [1]


def test_more_tries_than_an_action_allows_are_not_read_as_advice_to_stop():
    taken = {"ask": [11, 1, 0, 0]}
    with pytest.raises(rc.DataError, match=r"row 'Ann'.*'ask' is counted 11 times"):
        auto().act(ROWS, taken)
    steps = rc.Desk(auto()).act(ROWS, taken)
    assert steps["status"].tolist()[:3] == ["invalid", "next_step", "already_met"]


def test_rows_that_repeat_are_searched_once():
    scored = []

    def counted(rows):
        scored.append(len(rows))
        return margin(rows)

    method = rc.Greedy().fit(savers(counted))
    method.act(ROWS)  # the first call may test the model
    scored.clear()
    once = pairs(method.act(ROWS))
    rows_for_four = sum(scored)
    scored.clear()
    order = [3, 0, 0, 2, 1, 3] * 20
    assert pairs(method.act(ROWS.iloc[order])) == [once[row] for row in order]
    assert sum(scored) <= rows_for_four + len(order)


@pytest.mark.parametrize(
    ("seen", "cells"),
    [
        (pd.date_range("2020", periods=len(DATA)), pd.to_datetime(["2040", "2041"])),
        ([f"branch {i // 2}" for i in range(len(DATA))], ["new", "newer"]),
        (pd.Series(["a", "b", None] * (len(DATA) // 3), dtype=object), [None, np.nan]),
    ],
)
def test_rows_that_differ_only_in_cells_that_are_not_encoded_get_their_own_advice(seen, cells):
    def model(rows):
        return margin(rows) + [100 * (repr(cell) == repr(cells[0])) for cell in rows["own"]]

    problem = savers(model, DATA.assign(own=seen), valid={"own": rc.Valid(new_levels=True)})
    rows = ROWS.iloc[[0, 0]].assign(own=pd.Index(cells, dtype=object).to_series().array)
    assert pairs(rc.Greedy().fit(problem).act(rows)) == [STOP, ASK]
