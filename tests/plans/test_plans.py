import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

import recourse as rc
from recourse.testing.toys import grid, toy


class Fixed(rc.Method):
    """Proposes the same values for the first applicant, right or wrong."""

    def __init__(self, *values):
        self.values = values

    def propose(self, query):
        return rc.Proposals(np.zeros(len(self.values), int), np.array(self.values))


@pytest.fixture(scope="module")
def problem():
    features = {
        "a": rc.Numeric(direction="up", bounds=(0, 8), step=2, special=[6]),
        "b": rc.Numeric(bounds=(0, 9), max_change=3),
        "c": rc.Categorical(levels=["y"]),
    }
    data = grid(a=range(9), b=range(9), c=["x", "y", "z"])

    def score(rows):
        return (rows["a"] - 2).abs() + (rows["b"] - 5).abs() / 2 + (rows["c"] != "x")

    return toy(score, data, features, rules=["b != 8"], max_changes=2)


START = {"a": 2, "b": 5, "c": "x"}


@pytest.mark.parametrize(
    "values",
    [
        [2, 5, 0],  # no change
        [2, 6, 0],  # not enough
        [0, 5, 0],  # against the direction
        [10, 5, 0],  # out of bounds
        [3, 5, 0],  # off the grid
        [6, 5, 0],  # a special code
        [2, 1, 0],  # too far
        [2, 8, 0],  # against the rule
        [2, 5, 2],  # a closed level
        [2, 5, 7],  # no level at all
        [4, 7, 1],  # too many changes
        [np.nan, 5, 1],
    ],
)
def test_the_final_check_trusts_no_method(problem, values):
    assert Fixed(values).fit(problem).explain(START).summary["status"].item() == "not_found"
    assert len(Fixed(values, [4, 5, 0]).fit(problem).explain(START, n_plans=2).steps) == 1


def test_the_final_check_sorts_and_drops_supersets(problem):
    method = Fixed([4, 7, 0], [8, 5, 0], [2, 5, 1], [4, 5, 0]).fit(problem)
    steps = method.explain(START, n_plans=9).steps
    assert steps[["plan", "feature", "after"]].to_numpy().tolist() == [[1, "a", 4], [2, "c", "y"]]


def test_malformed_proposals_are_refused(problem):
    with pytest.raises(rc.SettingError, match=r"Fixed\.propose"):
        Fixed([4, 5]).fit(problem).explain(START)


def test_the_view_reads_as_advice():
    data = grid(amount=range(1_000, 10_000, 500))
    features = {"amount": rc.Numeric(step=50)}
    method = rc.Greedy().fit(toy(lambda x: 7_460 / x["amount"], data, features))
    plans = method.explain(pd.DataFrame({"amount": [9_000] * 12}))
    assert "1. Reduce amount from 9,000 to 7,450" in str(plans)
    assert "<li>Reduce amount from 9,000 to 7,450</li>" in plans._repr_html_()
    assert "and 2 more" in str(plans)
    assert plans.to_text().count("Reduce") == 12


def test_users_text_stays_text(tmp_path):
    data = grid(**{"<b>": ["=1+1", "<script>\x1b[2J"]})
    method = rc.Greedy().fit(toy(lambda x: (x["<b>"] != "=1+1") * 1.0, data, ["<b>"]))
    plans = method.explain(data.set_axis(["=cmd()", "Zoë"]))
    assert "<script>" not in plans._repr_html_()
    assert "\x1b" not in str(plans)
    plans.to_csv(tmp_path / "plans.csv")
    text = (tmp_path / "plans.csv").read_bytes().decode()
    assert [line["id"] for line in csv.DictReader(io.StringIO(text))] == ["'=cmd()", "Zoë"]
    assert json.loads(plans.to_json())[0]["plans"][0]["steps"][0]["before"] == "=1+1"


@pytest.mark.parametrize(
    ("index", "first"),
    [
        (pd.MultiIndex.from_tuples([("a", 1)]), ["a", 1]),
        (pd.to_datetime(["2020-01-02"]), "2020-01-02 00:00:00"),
        (pd.Index([np.nan]), None),
    ],
)
def test_any_index_is_exported(problem, index, first):
    plans = rc.Greedy().fit(problem).explain(pd.DataFrame(START, index))
    assert json.loads(plans.to_json())[0]["id"] == first
