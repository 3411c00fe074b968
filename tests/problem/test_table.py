import warnings

import numpy as np
import pandas as pd
import pytest

import recourse as rc
from recourse.problem.space import ValueLists
from recourse.problem.table import Table

DAYS = pd.date_range("2020-01-01", periods=3)
ODD_COLUMNS = {
    "id": np.array([2**62 + 1, 2**62 + 3, 5]),
    "flag": [True, False, True],
    "half": np.array([0.1, np.nan, -0.0], np.float16),
    "complex": [1j, 2, 3],
    "day": DAYS,
    "zoned": DAYS.tz_localize("Asia/Tokyo"),
    "wait": DAYS - DAYS[0],
    "month": DAYS.to_period("M"),
    "band": pd.interval_range(0, 3),
    "count": pd.array([1, None, 3], "Int8"),
    "text": ["a", "b", None],
    "objects": pd.Series(["a", None, np.nan], dtype=object),
    "object days": pd.Series(list(DAYS), dtype=object),
    "lists": [[1], [2], [3]],
    "grade": pd.Categorical(["b", None, "a"], ["b", "a"], ordered=True),
    "sparse": pd.arrays.SparseArray([0, 1, 0]),
}


def numbers(width):
    dtypes = ["int64", "float32", "uint8", "float64", "bool"]
    return pd.DataFrame({f"x{j}": np.array([0, j, 1], dtypes[j % 5]) for j in range(width)})


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(ODD_COLUMNS),
        numbers(15),
        numbers(15).assign(id=ODD_COLUMNS["id"]),
        numbers(20).assign(**{k: v for k, v in ODD_COLUMNS.items() if k != "id"}),
        numbers(2).set_axis(pd.MultiIndex.from_arrays([[1, 1, 2], list("abc")], names=["n", "m"])),
    ],
)
@pytest.mark.parametrize("row", [[2, 0, 0], [1], []])
def test_rows_come_back_from_a_table_as_pandas_would_take_them(frame, row):
    frame = frame.rename_axis(columns="field")
    frame.attrs["source"] = "bureau"
    row = np.array(row, int)
    taken = Table.of(frame).take(row).to_frame()
    pd.testing.assert_frame_equal(taken, frame.take(row), check_exact=True)
    assert taken.attrs == frame.attrs


def test_a_wide_result_takes_a_new_column_without_a_warning():
    frame = Table.of(numbers(150)).to_frame()
    with warnings.catch_warnings(action="error"):
        frame["new"] = 1
    assert frame.shape == (3, 151)


@pytest.fixture(scope="module")
def method():
    data = pd.DataFrame({"income": np.arange(60.0), "home": pd.Categorical(["rent", "own"] * 30)})
    problem = rc.Problem(
        lambda rows: rows["income"] + 5 * (rows["home"] == "own"),
        data,
        target=rc.Target(at_least=40),
        features={"income": rc.Numeric(step=1)},
    )
    return rc.Greedy().fit(problem)


def test_results_share_no_memory_with_the_rows_or_with_each_other(method):
    ages = np.array([30.0])
    home = pd.Categorical(["own"], ["own", "rent"])
    rows = pd.DataFrame({"income": [10.0], "age": ages, "home": home}, copy=False)
    expected = rows.assign(income=35.0).copy()
    plans = method.explain(rows)
    ages[0] = 99.0
    rows.loc[0, "home"] = "rent"
    pd.testing.assert_frame_equal(plans.counterfactuals, expected)
    plans.counterfactuals.loc[0, ["income", "age", "home"]] = [0.0, 0.0, "rent"]
    plans.summary.index.name = "applicant"
    plans.summary.columns.name = "field"
    pd.testing.assert_frame_equal(plans.all_counterfactuals, expected)
    assert rows.index.name is None
    assert method.explain(rows).summary.columns.name is None


def test_categories_in_another_order_are_read_anew(method):
    for levels in (["own", "rent"], ["rent", "own"], ["own"], ["own", "rent"]):
        rows = pd.DataFrame({"income": [10.0], "home": pd.Categorical(["own"], levels)})
        assert method.explain(rows).summary["score_before"].tolist() == [15.0]


def test_each_value_is_sought_in_its_own_list_only():
    lists = ValueLists([np.array([5.0, -1.0, 0.0]), np.array([]), np.array([7.0, 5.0])])
    values = np.array([[5.0, 5.0, 5.0], [-0.0, np.nan, 8.0], [7.0, 0.0, 7.0]])
    expected = [[0, np.nan, 1], [2, np.nan, np.nan], [np.nan, np.nan, 0]]
    np.testing.assert_array_equal(lists.positions(np.arange(3), values), expected)
