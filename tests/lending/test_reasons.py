import itertools

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier

import recourse as rc
from recourse.testing.loans import denied_loans, loan_problem, loan_score, loans

POINTS = {
    "income": {0: 0, 1: 20, 2: 45},
    "late": {0: 30, 1: 10, 2: 0, -9: 5},
    "age": {0: 0, 1: 15},
    "phone": {0: 0, 1: 15},
}


def card_problem(**settings):
    lines = [
        {"feature": name, "level": level, "points": points}
        for name, bins in POINTS.items()
        for level, points in bins.items()
    ]
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.choice(list(bins), 2_000) for name, bins in POINTS.items()})
    features = {"income": rc.Numeric("up", (0, 2)), "late": rc.Numeric("up", (0, 2))}
    defaults = {"target": rc.Target(at_least=70), "features": features, "special": [-9]}
    return rc.Problem(rc.Scorecard(lines), data, **defaults | settings)


def points_of(rows):
    return pd.DataFrame({name: rows[name].map(bins) for name, bins in POINTS.items()})


def person(**cells):
    return pd.DataFrame([{"income": 0, "late": 2, "age": 0, "phone": 0} | cells], index=["x"])


@pytest.mark.parametrize("against", ["cut_off", "average"])
def test_on_a_scorecard_a_shortfall_is_the_points_lost(against):
    problem, row = card_problem(), person(phone=1)
    points = points_of(problem.data)
    if against == "cut_off":
        passing = points.sum(axis=1)[lambda total: total >= 70]
        last = passing.sort_values().iloc[round(len(passing) / 10) - 1]
        points = points.loc[passing.index[passing <= last]]
    lost = (points.mean() - points_of(row).iloc[0]).sort_values(ascending=False)
    found = rc.reasons(problem, row, against=against)
    assert found["code"].tolist() == lost.index[lost > 0].tolist()
    assert "phone" not in set(found["code"])
    np.testing.assert_allclose(found["shortfall"], lost[lost > 0])
    assert found.index.tolist() == ["x"] * 3


def test_a_reason_is_marked_if_it_is_immutable_or_may_only_get_worse():
    found = rc.reasons(card_problem(), person(late=1), against="average").set_index("code")
    assert found["can_change"].to_dict() == {
        "income": True,
        "late": False,
        "age": False,
        "phone": False,
    }


def test_a_change_that_helps_only_beside_another_is_not_marked():
    data = pd.DataFrame(list(itertools.product([0, 1, 2], repeat=2)) * 9, columns=["a", "b"])
    problem = rc.Problem(
        lambda rows: 1.0 * ((rows["a"] >= 1) & (rows["b"] >= 1)),
        data, target=rc.Target(at_least=1), features=["a", "b"],
    )  # fmt: skip
    found = rc.reasons(problem, {"a": 0, "b": 0})
    assert found[["code", "shortfall", "can_change"]].to_numpy().tolist() == [
        ["a", 0.5, True],
        ["b", 0.5, True],
    ]


@pytest.mark.parametrize("order", [["age", "phone"], ["phone", "age"]])
def test_ties_go_in_the_order_of_the_codes(order):
    data = pd.DataFrame(itertools.product(*POINTS.values()), columns=list(POINTS))
    problem = rc.Problem(
        card_problem().model, data, target=rc.Target(at_least=80), features=["income"]
    )
    wording = rc.Wording(codes={name.upper(): rc.ReasonCode(name, [name]) for name in order})
    found = rc.reasons(problem, person(income=2, late=0), against="average", wording=wording)
    assert found["reason"].tolist() == order


def test_columns_add_up_under_a_code_and_a_special_code_has_its_own():
    codes = {"A": rc.ReasonCode("Stability", ["age", "phone", "late"])}
    problem, row = card_problem(), person(late=-9)
    single = rc.reasons(problem, row, against="average").set_index("code")["shortfall"]
    found = rc.reasons(problem, row, against="average", wording=rc.Wording(codes=codes))
    expected = {
        "income": single["income"],
        "A": single["age"] + single["phone"],
        "late=-9": single["late=-9"],
    }
    assert dict(zip(found["code"], found["shortfall"], strict=True)) == pytest.approx(expected)
    codes["Z"] = rc.ReasonCode("No bureau record", special=[-9])
    found = rc.reasons(problem, row, against="average", wording=rc.Wording(codes=codes))
    assert found.iloc[-1][["code", "reason", "can_change"]].tolist() == [
        "Z",
        "No bureau record",
        False,
    ]


def test_a_ceiling_on_the_bad_label_gives_the_same_reasons():
    good = loan_problem()
    bad, rows = loan_problem(target=rc.Target("bad", at_most=0.3)), denied_loans(good.model)
    pd.testing.assert_frame_equal(rc.reasons(good, rows), rc.reasons(bad, rows))


@pytest.mark.parametrize("family", ["logit", "forest", "mlp"])
def test_every_denial_and_nothing_else_has_reasons_the_same_in_any_batch(family):
    problem, rows = loan_problem(family), loans(30, seed=2)[0].astype({"debt": object})
    denied = set(rows.index[loan_score(problem.model, rows) < 0.7]) - {3}
    rows.loc[3, "debt"] = "much"
    found = rc.reasons(problem, rows, top=2)
    assert set(found.index) == denied
    assert found.groupby("row").size().max() == 2
    assert (found["shortfall"] > 0).all()
    alone = rc.reasons(problem, rows.loc[[max(denied)]], top=2)
    pd.testing.assert_frame_equal(
        alone.drop(columns="row"), found.loc[[max(denied)]].drop(columns="row")
    )


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(n_estimators=8, min_child_samples=3, verbose=-1),
        RandomForestClassifier(4, max_depth=7, random_state=0),
    ],
)
def test_a_pooled_background_gives_what_mixing_every_row_does(model):
    rows, outcome = loans()
    rows = rows[["income", "debt", "late", "age"]]
    settings = {"target": rc.Target("good", at_least=0.7), "features": ["debt"]}
    model.fit(rows, outcome)
    values = [
        rc.Shapley(background=rows[:300])
        .fit(rc.Problem(model, rows, **settings, exact_copy=exact))
        .explain(rows[-9:])
        .values
        for exact in (True, False)
    ]
    np.testing.assert_allclose(*values, atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"against": "best"}, "against must be"),
        ({"top": 0}, "top must be"),
        ({"wording": rc.Wording(labels={"incme": "x"})}, "Did you mean 'income'"),
        ({"wording": rc.Wording(codes={"A": rc.ReasonCode("x")})}, "needs columns"),
        (
            {"wording": rc.Wording(codes={c: rc.ReasonCode(c, ["age"]) for c in "AB"})},
            "both stand for 'age'",
        ),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(rc.SettingError, match=message):
        rc.reasons(card_problem(), person(), **settings)
