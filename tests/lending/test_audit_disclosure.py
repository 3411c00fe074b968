"""No single person shows in an audit, and its optimality drops no hard row."""

import json

import numpy as np
import pandas as pd
import pytest

import recourse as rc
from recourse.evaluation.optimum import Bracket
from recourse.lending.audit import validation
from recourse.problem.query import make_query


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "income": rng.uniform(2_000, 9_000, 120).round(2),
            "job": ["Astronaut", *rng.choice(["clerk", "cook"], 119)],
            "sex": ["unique", *"f" * 70, *"m" * 49],
            "town": [*(f"Hamlet{i}" for i in range(6)), *["city"] * 114],
        }
    )
    denied = np.flatnonzero(rows["income"] < 5_000)
    rows["club"] = np.where(rows["income"] < 5_000, np.where(rows.index % 3, "a", "b"), "c")
    rows.loc[denied[0], "club"] = "c"  # its only denied member
    problem = rc.Problem(
        lambda t: t["income"] + 100.0 * (t["job"] == "clerk") * (t["income"] > 5_000),
        rows,
        target=rc.Target(at_least=5_000),
        features={"income": rc.Numeric("up", step=10), "job": rc.Categorical()},
    )
    outcomes = (rows["income"] > 4_000) | (rows["club"] == "c")
    outcomes[rows.index[rows["club"] == "c"][-1]] = False  # its only bad case
    by = ["sex", "town", "club", "income"]
    audit = rc.audit(problem, rows, by=by, method=rc.Greedy(), outcomes=outcomes, good=True)
    return audit, rows, problem


def test_rare_groups_are_pooled_so_that_subtraction_finds_nobody(case):
    sizes = case[0].groups["rows"]
    assert sizes["sex"].to_dict() == {"f and others": 71, "m": 49}
    assert sizes["town"].to_dict() == {"city": 114, "(others)": 6}
    assert sizes.min() >= 5


def test_a_mean_over_one_person_is_withheld_with_a_second_group(case):
    audit = case[0]
    assert audit.groups.loc["club", "denied"]["c"] == 1
    for measure in ("cost", "with_recourse", "cost_high"):
        assert audit.groups.loc["club", measure].isna().to_dict() == {"a": 0, "b": 1, "c": 1}
    assert audit.gaps.loc["club"].xs("cost", level="measure")["gap"].isna().all()
    assert audit.rates.loc["club", "c"].isna().tolist() == [False, True, True, True]


def test_no_rare_level_own_amount_or_own_curve_is_written(case):
    audit, rows, _ = case
    written = audit.to_json() + repr(audit)
    page = audit.to_html()
    for name in ("Astronaut", "Hamlet", "unique"):
        assert name not in written + page
    for amount in rows["income"][rows["income"] % 1 > 0]:
        assert not any(text in written for text in (f"{amount},", f"{amount:,}"))
    assert "clerk" in json.loads(audit.to_json())["limits"]
    assert all(view.lines is None for view in audit.views)
    [effects] = [view for view in audit.views if view.title.startswith("Accumulated")]
    assert np.histogram(rows["income"], effects.table.index)[0].min() >= 5
    assert audit.influence.loc["income", "largest_shift"] < np.ptp(rows["income"]) - 100


def test_an_audit_of_a_few_people_is_refused(case):
    _, rows, problem = case
    with pytest.raises(rc.DataError, match="needs 5 rows"):
        rc.audit(problem, rows[:4], by="sex")


def test_optimality_counts_the_rows_that_were_not_proved(case, monkeypatch):
    _, rows, problem = case
    known = Bracket(
        lower_bound=np.array([1.0, 2.0, 1.0]),
        best_known=np.array([1.0, 3.0, 2.0]),
        counted=np.ones(3, bool),
        least_cost=0.1,
    )
    monkeypatch.setattr(validation, "bracket", lambda query, count: known)
    summary = pd.DataFrame({"cost": [1, 5, np.nan]})
    found = validation.optimality(make_query(problem, rows[:3])[0], summary, 3)
    assert found[["proved", "missed", "gap_at_least", "gap"]].tolist() == [1, 1, 2 / 4, 3 / 3]
