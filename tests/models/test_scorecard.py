import io

import numpy as np
import pandas as pd
import pytest

import recourse as rc
from recourse.testing.toys import grid

TABLE = """feature,low,high,level,points
debt,,1000,,40
debt,1000,2500,,25
debt,2500,,,0
debt,,,-9,10
debt,,,,5
housing,,,own,30
housing,,,rent,10
"""
PAIRS = {
    "feature": ["debt"] * 5 + ["housing"] * 2,
    "bin": [
        (None, 1000),
        (1000, 2500),
        pd.Interval(2500, np.inf, "left"),
        -9,
        None,
        "own",
        ["rent"],
    ],
    "points": [40, 25, 0, 10, 5, 30, 10],
}


@pytest.fixture(params=["columns", "pairs"])
def card(request):
    return rc.Scorecard(
        pd.read_csv(io.StringIO(TABLE)) if request.param == "columns" else PAIRS, 500
    )


def test_points(card):
    rows = pd.DataFrame({"debt": [999, 1000, 2500, -9, None], "housing": ["own"] + ["rent"] * 4})
    assert list(card.predict(rows)) == [570, 535, 510, 520, 515]


def test_a_plan_stops_at_the_edge_of_a_bin(card):
    data = grid(debt=range(0, 4000, 100), housing=["own", "rent"])
    problem = rc.Problem(
        card, data, target=rc.Target(at_least=535), features=["debt"], special=[-9]
    )
    rows = pd.DataFrame({"debt": [3000, -9, 3000], "housing": ["rent", "rent", "boat"]})
    plans = rc.Greedy().fit(problem).explain(rows)
    assert "sum of 2 trees" in problem.describe()
    assert list(plans.counterfactuals["debt"]) == [2499]
    assert list(plans.summary["status"]) == ["found", "impossible", "invalid"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("debt,900,1100,,1", "overlap"),
        ("debt,9,1,,1", "low first"),
        ("housing,,,own,1", "twice"),
        ("debt,,,,1", "two lines for missing"),
        ("debt,,,lots,1", "must be numbers"),
        ("age,1,2,,", "needs a feature and points"),
    ],
)
def test_a_bad_table_is_refused(line, complaint):
    with pytest.raises(rc.ModelError, match=complaint):
        rc.Scorecard(pd.read_csv(io.StringIO(TABLE + line)))
