"""Tables and models as people really have them."""

import datetime
import decimal
import traceback

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from catboost import CatBoostClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC

import recourse as rc
from helpers import quick_ppo
from recourse.testing.toys import grid, toy

A = grid(a=range(10), k=range(6))


def explain(problem, rows, **arguments):
    return rc.Greedy().fit(problem).explain(rows, **arguments)


def third(rows):
    return rows["a"].astype(float) / 3


def encoded(column, last=None):
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, [column]), ("passthrough", ["a"]))
    return make_pipeline(columns, last or LogisticRegression())


@pytest.mark.parametrize("dtype", [object, "str"])
def test_the_model_sees_none_where_the_row_has_none(dtype):
    data = A.assign(home=pd.Series([np.nan, "own"] * 30, dtype=dtype))
    model = encoded("home").fit(data, data["a"] + 4 * data["home"].isna() > 6)
    rows = data[:12].assign(home=pd.Series([None, np.nan] * 6, dtype=object))
    after = explain(rc.Problem(model, data, target=rc.Target(True), features=["a"]), rows)
    assert list(model.predict(after.counterfactuals)) == [True] * 12
    assert after.counterfactuals["a"].nunique() == 2


def test_a_gap_in_one_row_does_not_change_the_dtype_of_others():
    valid = {"k": rc.Valid(missing=True)}
    problem = toy(lambda x: x["a"] / 9 + (x["k"].astype(str) == "5") / 3, A, ["a"], valid=valid)
    rows = pd.DataFrame({"a": 0, "k": pd.array([5, None], "Int64")})
    assert list(explain(problem, rows).counterfactuals["a"]) == [6, 9]


def test_a_fraction_that_the_model_refuses_is_named():
    model = CatBoostClassifier(5, cat_features=["k"], verbose=0, allow_writing_files=False)
    problem = rc.Problem(model.fit(A, 1 * (A["a"] > 4)), A, target=rc.Target(1), features=["a"])
    summary = explain(problem, pd.DataFrame({"a": 0, "k": [1, 1.5]})).summary
    assert list(summary["status"]) == ["found", "invalid"]
    assert summary["message"][1].startswith("k is 1.5")


@pytest.mark.parametrize(
    "model",
    [
        encoded("k", SVC()),
        CatBoostClassifier(5, cat_features=["k"], verbose=0, allow_writing_files=False),
    ],
    ids=["svc", "catboost"],
)
def test_numbers_that_a_black_box_reads_as_categories_stay_categories(model):
    problem = rc.Problem(model.fit(A, A["k"] % 2), A, target=rc.Target(1), features=["a", "k"])
    assert [feature.kind for feature in problem.space.features] == ["numeric", "categorical"]


@pytest.mark.parametrize(
    "people",
    [
        [f"p{i}@x.org" if i < 25 else None for i in range(60)],
        [f"p{i // 2}@x.org" for i in range(60)],
        [f"p{i}@x.org" for i in range(6)],
    ],
    ids=["mostly missing", "two rows each", "tiny"],
)
def test_identifiers_stay_out_of_a_saved_agent(people, tmp_path):
    quick_ppo().fit(
        toy(third, A.sample(len(people), random_state=0).assign(email=people), ["a"])
    ).save(tmp_path / "a.rc")
    assert b"@x.org" not in (tmp_path / "a.rc").read_bytes()


def test_rare_levels_that_the_model_reads_keep_their_copy():
    data = A.assign(town=[f"t{i // 3}" for i in range(60)])
    model = encoded("town").fit(data, data["a"] > 4)
    assert rc.Problem(model, data, target=rc.Target(True), features=["a"]).gate.no_copy is None


def test_a_model_with_other_labels_is_refused_at_load(tmp_path):
    ours = LogisticRegression().fit(A, np.where(A["a"] > 4, "good", "bad"))
    theirs = LogisticRegression().fit(A, np.where(A["a"] > 4, "denied", "approved"))
    quick_ppo().fit(rc.Problem(ours, A, target=rc.Target("good"), features=["a"])).save(
        tmp_path / "a"
    )
    with pytest.raises(rc.FileError, match="another model"):
        rc.load(tmp_path / "a", theirs)


def test_polars_integers_and_dates_are_kept():
    data = pl.DataFrame({"a": range(4), "id": [None, 2**60 + 1, 2**60 + 2, 5]})
    data = data.with_columns(day=datetime.date(2020, 1, 2))

    def score(rows):
        assert rows.schema == data.schema
        return rows["a"] / 3

    frozen = pl.DataFrame({"a": [False, False, True, False]})
    after = explain(toy(score, data, ["a"]), data, freeze=frozen).counterfactuals
    assert list(after["id"]) == [pd.NA, 2**60 + 1]


def as_polars_only(rows):
    return rows.select(pl.col("a"))


def test_a_pipeline_that_needs_polars_gets_it():
    data = pl.from_pandas(A)
    model = make_pipeline(FunctionTransformer(as_polars_only), LogisticRegression())
    problem = rc.Problem(model.fit(data, A["a"] > 4), data, target=rc.Target(True), features=["a"])
    assert list(explain(problem, data[:1]).counterfactuals["a"]) == [5]


@pytest.mark.parametrize(
    "column",
    [
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.to_timedelta(range(60), "D"),
        [datetime.date(2020, 1 + i % 12, 1) for i in range(60)],
        [None, *[[1]] * 59],
        pd.array([decimal.Decimal("1.5")] * 60, pd.ArrowDtype(pa.decimal128(4, 1))),
        pd.array(["x"] * 60, pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
        pd.arrays.SparseArray([0.0, 1.0] * 30),
    ],
    ids=["period", "duration", "date", "list", "decimal", "dictionary", "sparse"],
)
def test_any_dtype_passes_through_and_saves(column, tmp_path):
    data = A.assign(other=column)
    quick_ppo().fit(toy(third, data, ["a"])).save(tmp_path / "a.rc")
    after = rc.load(tmp_path / "a.rc", third).explain(data[:2]).counterfactuals
    pd.testing.assert_frame_equal(after, data[:2].assign(a=3))


@pytest.mark.parametrize("dtype", ["Sparse[int64]", "int32", "UInt8", "int64[pyarrow]", "float32"])
def test_a_changed_column_keeps_its_dtype(dtype):
    for data in (A, A.astype({"a": "category"})):
        problem = toy(lambda x: 1.0 * (x["a"] == 3), data, ["a"])
        after = explain(problem, A[:1].astype({"a": dtype})).counterfactuals
        pd.testing.assert_frame_equal(after, A[:1].assign(a=3).astype({"a": dtype}))


def test_a_function_may_sort_or_squeeze_its_answer():
    for score in (lambda x: third(x).sort_values(), lambda x: third(x).to_numpy().squeeze()):
        plans = explain(toy(score, A, ["a"]), A[::-6])
        assert list(plans.summary["score_before"]) == list(third(A[::-6]))
        assert list(explain(toy(score, A, ["a"]), {"a": 9, "k": 5}).summary["cost"]) == [0]


def test_torch_with_a_protected_column_and_independent_outputs():
    module = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.Sigmoid())
    module[0].load_state_dict({"weight": torch.ones(2, 1), "bias": torch.tensor([0, -4.5])})
    target = rc.Target(1, at_least=0.5)
    problem = rc.Problem(module, A, target=target, features=["a"], protected=["k"])
    assert list(explain(problem, A[:1]).counterfactuals["a"]) == [5]


def test_codes_given_as_text_or_never_seen():
    data = grid(a=[-9, *range(9)], home=["own", "rent"])
    problem = toy(
        lambda x: (x["a"] > 0) | (x["home"] == "own"), data, ["a", "home"], special=["-9", "n/a"]
    )
    assert list(explain(problem, {"a": -9, "home": "n/a"}).summary["status"]) == ["impossible"]


def test_bounds_that_leave_one_row_no_room():
    plans = explain(toy(third, A, ["a"]), A[:2], bounds={"a": (2, [1, 9])})
    assert list(plans.summary["status"]) == ["impossible", "found"]


def test_labels_alone_with_three_conditions():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 100, (99, 3)), columns=list("abc"))

    def decide(x):
        return (x["a"] >= 60) & (x["b"] <= 20) & (x["c"] >= 80)

    plans = explain(rc.Problem(decide, data, target=rc.Target(True), features=list("abc")), data)
    expected = data.clip(lower=[60, 0, 80], upper=[99, 20, 99], axis=1)[~decide(data)]
    pd.testing.assert_frame_equal(plans.counterfactuals, expected)


def test_a_failing_model_quotes_no_one():
    with pytest.raises(rc.ModelError) as caught:
        toy(
            lambda x: x["who"].astype(float) / 0 + int(""),
            A.assign(who=A.index.map("Mr {}".format)),
            ["a"],
        )
    assert "Mr 0" not in "".join(traceback.format_exception(caught.value))
