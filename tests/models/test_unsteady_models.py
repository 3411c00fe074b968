"""Models that fail, die, draw at random, or read more than a row's own cells."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.dummy import DummyClassifier

import recourse as rc
from helpers import quick_pdqn, quick_ppo
from other_device import NAME, other_device
from recourse.testing.toys import toy

RNG = np.random.default_rng(0)
X = pd.DataFrame({"income": RNG.integers(20, 90, 300), "debt": RNG.integers(0, 60, 300) * 1.0})
X["home"] = np.where(X.index % 7, "rent", "own")
DENIED = X[X["income"] - X["debt"] < 30][:12]
BY_NUMBER = pd.Series(np.arange(300) % 40)
BY_ID = BY_NUMBER.rename(lambda number: f"id{number}")


def steady(rows):
    return (rows["income"] - rows["debt"]).to_numpy(copy=True)


def problem_for(score, data=X):
    return toy(score, data, ["income", "debt"], at_least=30)


@pytest.mark.parametrize(
    ("score", "index"),
    [
        (lambda rows: steady(rows) + rows.index % 5, X.index),
        (lambda rows: steady(rows) + BY_NUMBER[rows.index], X.index[::-1]),
        (lambda rows: steady(rows) + BY_ID.loc[rows.index], BY_ID.index),
        (lambda rows: steady(rows) + BY_ID.reindex(rows.index), BY_ID.index),
        (lambda rows: steady(rows) + BY_ID.reindex(rows.index).fillna(0), BY_ID.index),
        (lambda rows: steady(rows) + rows.index.month, pd.date_range("2020", periods=300)),
    ],
)
def test_a_function_that_reads_the_index_is_refused(score, index):
    with pytest.raises(rc.ModelError, match="index"):
        problem_for(score, X.set_axis(index))


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (lambda rows: steady(rows) + RNG.normal(0, 0.01, len(rows)), "differently twice"),
        (lambda rows: np.sort(steady(rows)), "order of the rows"),
        (lambda rows: steady(rows) - rows["income"].mean(), "other rows"),
        (lambda rows: rows["income"].rank(), "other rows"),
        (lambda rows: steady(rows) + rows["home"].astype("category").cat.codes, "other rows"),
        (lambda rows: steady(rows) + pd.get_dummies(rows["home"])["own"], "other rows"),
        (lambda rows: rows["income"] - rows["debt"].fillna(rows["debt"].median()), "other rows"),
    ],
)
def test_a_score_that_is_not_the_rows_own_is_refused(score, cause):
    one_gap = X.assign(debt=X["debt"].mask(X.index == 290))
    with pytest.raises(rc.ModelError, match=cause):
        problem_for(score, one_gap)


def test_labels_that_are_drawn_at_random_are_refused():
    model = DummyClassifier(strategy="uniform").fit(X, X.index % 2)
    with pytest.raises(rc.ModelError, match="differently twice"):
        rc.Problem(model, X, target=rc.Target(1), features=["debt"])


def squeezing(rows):
    cells = rows[["income", "debt"]].to_numpy().squeeze()
    return cells[:, 0] - cells[:, 1]


def limited(rows):
    assert len(rows) <= 20
    return steady(rows)


@pytest.mark.parametrize("index", [X.index[::-1], X.index // 2, BY_ID.index])
@pytest.mark.parametrize(
    "score",
    [
        lambda rows: steady(rows) * (1 + RNG.normal(0, 1e-7, len(rows))),
        lambda rows: pd.Series(steady(rows)),
        lambda rows: (rows["income"] - rows["debt"]).sort_index(kind="stable"),
        squeezing,
        limited,
    ],
)
def test_rounding_and_harmless_habits_pass(score, index):
    method = rc.Greedy().fit(problem_for(score, X.set_axis(index)))
    summary = method.explain(DENIED[:1]).summary
    assert summary["status"].item() == "found"
    assert summary["score_before"].item() == pytest.approx(steady(DENIED)[0])


@pytest.mark.parametrize("fails_by", ["error", "nan"])
@pytest.mark.parametrize("position", [0, 5])
def test_a_function_that_fails_on_one_row_scores_the_rest(position, fails_by):
    data = X.assign(debt=X["debt"].mask(X.index == position, 12.345))

    def decide(rows):
        bad = rows["debt"] == 12.345
        assert fails_by == "nan" or not bad.any()
        return pd.Series(np.where(steady(rows) >= 30, "yes", "no")).mask(bad.to_numpy())

    problem = rc.Problem(decide, data, target=rc.Target("yes"), features=["income", "debt"])
    status = rc.Greedy().fit(problem).explain(data[:8]).summary["status"]
    assert status.index[status == "invalid"].tolist() == [position]
    assert status.drop(position).isin(["found", "already_met"]).all()


def test_the_models_own_error_is_quoted():
    with pytest.raises(rc.ModelError, match="KeyError: 'salary'"):
        problem_for(lambda rows: rows["salary"])


def raising(scores):
    raise RuntimeError("The licence has run out.")


def half_nan(scores):
    scores[len(scores) // 2 :] = np.nan
    return scores


@pytest.mark.parametrize("spoil", [raising, half_nan, lambda scores: scores * np.nan])
@pytest.mark.parametrize("lasting", [True, False], ids=["for good", "once"])
def test_a_failure_at_any_call_never_changes_an_answer(spoil, lasting):
    calls = itertools.count()
    first_bad = np.inf

    def score(rows):
        call = next(calls)
        is_bad = call >= first_bad if lasting else call == first_bad
        return spoil(steady(rows)) if is_bad else steady(rows)

    method = rc.Greedy().fit(problem_for(score))
    calls = itertools.count()
    expected = method.explain(DENIED[:3]).summary
    for first_bad in range(next(calls)):  # noqa: B007 - `score` reads it
        calls = itertools.count()
        if spoil is raising and not lasting:
            pd.testing.assert_frame_equal(method.explain(DENIED[:3]).summary, expected)
        else:
            with pytest.raises(rc.ModelError, match="stopped working"):
                method.explain(DENIED[:3])


def test_a_torch_module_that_turns_to_nan_stops_the_work():
    module = torch.nn.Linear(2, 1)
    method = rc.Greedy().fit(problem_for(module, X[["income", "debt"]]))
    module.bias.data[:] = torch.nan
    with pytest.raises(rc.ModelError, match="stopped working"):
        method.explain(DENIED)


def torch_settings():
    return (
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.empty(0).device,
        torch.distributions.Distribution._validate_args,
    )


@pytest.mark.parametrize("make", [quick_ppo, quick_pdqn])
@pytest.mark.parametrize("grad", [True, False])
def test_training_leaves_torch_as_the_user_set_it(make, grad, request):
    seen = set()

    def score(rows):
        seen.add(torch_settings())
        return steady(rows)

    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(2)
    with torch.set_grad_enabled(grad):
        own = torch_settings()
        make(callback=lambda *_: seen.add(torch_settings())).fit(problem_for(score))
        assert seen == {own} == {torch_settings()}


def test_the_users_model_does_not_run_under_the_training_device():
    seen = set()

    def score(rows):
        seen.add(torch.empty(0).device.type)
        return steady(rows)

    with other_device() as work:
        quick_pdqn(device=NAME).fit(problem_for(score))
    assert work["backward"] > 0
    assert seen == {"cpu"}
