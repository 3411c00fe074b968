"""Reasons are the same however the model is passed, and whatever the target."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import recourse as rc

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(1_500, 8)).round(2), columns=list("abcdefgh"))
MERIT = ROWS @ 0.8 ** np.arange(8) + ROWS["a"] * ROWS["b"] / 2
LABELS = (MERIT + RNG.logistic(size=len(ROWS)) / 2 > 0).astype(int)


def problem(model, target, **settings):
    return rc.Problem(model, ROWS, target=target, features=["a"], **settings)


def scorecard():
    edges = [None, -1, 0, 1, None]
    points = np.random.default_rng(1).integers(0, 30, (8, 4))
    return rc.Scorecard(
        {"feature": name, "low": edges[k], "high": edges[k + 1], "points": own[k]}
        for name, own in zip(ROWS, points, strict=True)
        for k in range(4)
    )


@pytest.mark.parametrize("against", ["cut_off", "average"])
def test_a_scorecard_as_a_function_gets_the_very_same_reasons_from_few_scores(against):
    card = scorecard()
    target = rc.Target(at_least=np.median(card.predict(ROWS)))
    expected = rc.reasons(problem(card, target), ROWS[:200], against=against)
    wrapped = problem(lambda rows: card.predict(rows), target)
    pd.testing.assert_frame_equal(rc.reasons(wrapped, ROWS[:200], against=against), expected)
    assert wrapped.gate.tally.model_rows < 200 * 200


def test_an_interaction_that_the_group_never_shows_is_not_taken_for_a_sum():
    def model(rows):
        return rows["a"] + rows["b"] - 4.0 * ((rows["a"] < -1) & (rows["b"] < -1))

    found = rc.reasons(problem(model, rc.Target(at_least=1)), ROWS[:1].assign(a=-2.0, b=-1.5))
    near = ROWS[model(ROWS) >= 1].pipe(lambda own: own.loc[model(own).nsmallest(36).index])
    assert found["shortfall"].sum() == pytest.approx(model(near).mean() + 7.5, abs=0.02)


@pytest.mark.parametrize(
    ("model", "against"),
    [
        (LogisticRegression(), "cut_off"),
        (LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1), "average"),
        (RandomForestClassifier(8, max_depth=4, random_state=0), "cut_off"),
        (RandomForestClassifier(8, random_state=0), "cut_off"),
    ],
)
def test_order_and_scale_do_not_depend_on_how_the_model_is_passed(model, against):
    model.fit(ROWS, LABELS)
    target = rc.Target(1, at_least=0.6)
    exact, *others = (
        rc.reasons(own, ROWS[:24], against=against, top=2)
        for own in (
            problem(model, target),
            problem(model, target, exact_copy=False),
            problem(lambda rows: model.predict_proba(rows)[:, 1], target),
        )
    )
    for other in others:
        assert other["code"].tolist() == exact["code"].tolist()
        assert other["shortfall"].sum() == pytest.approx(exact["shortfall"].sum(), rel=0.05)


@pytest.mark.parametrize("approved", [0, 1, 4])
def test_a_target_that_few_rows_meet_gets_reasons_and_plans(approved):
    score = ROWS["a"] + ROWS["b"]
    cut_off = score.nlargest(approved + 1).iloc[-1] + 0.001
    own = rc.Problem(
        lambda rows: rows["a"] + rows["b"],
        ROWS,
        target=rc.Target(at_least=cut_off),
        features={"a": rc.Numeric("up", (-5, 20))},
    )
    decisions = rc.Desk(rc.Greedy().fit(own)).decide(ROWS[:3])
    assert (decisions.table["status"] == "found").all()
    expected = ROWS.loc[score.nlargest(5).index].mean() - ROWS.iloc[0]
    found = decisions.reasons.loc[[0]].set_index("code")["shortfall"]
    assert found.to_dict() == pytest.approx(expected[["a", "b"]].to_dict())
    assert rc.CounterfactualSHAP().fit(own).explain(ROWS[:1]).values["a"].iloc[0] < 0
