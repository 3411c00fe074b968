"""The sweep and the compiled beam, against scoring one move at a time and against proofs."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import recourse as rc
from recourse.envs.action_table import make_action_table, sweeper_at_start
from recourse.envs.actions import Actions
from recourse.envs.transition import score_moves, start
from recourse.problem.query import make_query
from recourse.testing.loans import denied_loans, loan_problem
from recourse.testing.toys import grid, toy

MODELS = {
    "boosted": lambda: LGBMRegressor(n_estimators=20, verbose=-1, min_data_per_group=5),
    "two blocks": lambda: LGBMRegressor(n_estimators=140, num_leaves=5, verbose=-1),
    "forest": lambda: RandomForestRegressor(8, max_depth=6, random_state=0),
}


def random_problem(family, seed):
    rng = np.random.default_rng(seed)
    count = 500
    rows = pd.DataFrame(
        {
            "a": rng.normal(0, 1, count).round(2),
            "b": np.where(rng.random(count) < 0.1, np.nan, rng.integers(0, 40, count)),
            "term": rng.choice([12, 36, 60], count),
            "fixed": rng.normal(0, 1, count),
            "grade": rng.integers(0, 4, count),
            "city": pd.Categorical(rng.integers(0, 6, count)),
            "unread": 1.0,
        }
    )
    bonus = np.array([0, 2, -1, 1, 3, 0])[rows["city"].cat.codes]
    outcome = np.sin(2 * rows.a) * rows.grade + rows.b.fillna(9) / 10 - rows.term / 30 + bonus
    model = MODELS[family]().fit(rows, outcome + rows.fixed + rng.normal(0, 0.3, count))
    features = {
        "a": rc.Numeric(rng.choice(["any", "up"]), bounds=(-1.5, 1.5), step=0.1),
        "b": rc.Numeric(max_change=rng.choice([None, 9])),
        "term": rc.Numeric(),
        "grade": rc.Ordinal(range(4), weight=0.4),
        "city": rc.Categorical(transitions={0: [1, 4], 2: [0, 3], 5: [4]}),
        "unread": rc.Numeric(bounds=(0, 2)),
    }
    problem = rc.Problem(
        model,
        rows,
        target=rc.Target(at_least=float(np.quantile(model.predict(rows), 0.8))),
        features=features,
        cost=["scale", "squared", "percentile"][seed % 3],
        max_changes=[None, 2, 3][seed % 3],
    )
    return problem, rows[:150]


@pytest.fixture(scope="module", params=[(f, seed) for f in MODELS for seed in range(3)], ids=str)
def case(request):
    return random_problem(*request.param)


def assert_gains_are_true(problem, rows, **limits):
    """Score each action's move on its own, and compare with what one sweep said of them all."""
    query, _ = make_query(problem, rows, **limits)
    root = start(query, np.arange(len(query)))
    table = make_action_table(query, Actions(problem))
    moves = table.moves(root, *np.nonzero(table.mask(root)))
    assert len(moves) > 5 * len(rows)
    assert query.permits(moves.parent, moves.feature, moves.value).all()
    gains = table.gain[table.mask(root)]
    after = score_moves(query, root, moves)
    if problem.formulas.outliers is None:
        np.testing.assert_allclose(gains, root.distance[moves.parent] - after.distance, atol=1e-5)
    else:  # the sweep counts how far the limit is missed, with no fixed part
        denied = root.distance[moves.parent] > 0
        best = np.zeros(len(query))
        np.maximum.at(best, moves.parent[after.solved], gains[after.solved])
        reaches = np.isclose(gains, best[moves.parent]) & (best[moves.parent] > 0)
        assert after.solved[denied].any()
        np.testing.assert_array_equal(reaches[denied], after.solved[denied])


def test_a_sweep_gives_the_gains_that_scoring_each_move_gives(case):
    problem, rows = case
    assert Actions(problem).tree_tables
    assert_gains_are_true(problem, rows, bounds={"b": (rows["b"] - 5, 30)})


RULE = {"rules": ["if housing == 'own' then debt <= 60 * income"]}
EFFECT = {"effects": {"savings": {"age": 2}, "income": {"debt": 10}}}


@pytest.mark.parametrize(
    ("family", "settings", "kind"),
    [
        ("forest", RULE, "TreeModel"),
        ("forest", RULE | EFFECT, "LinkedModel"),
        ("forest", {"outliers": 0.2}, "TwoGates"),
        ("mlp", RULE, "NetworkModel"),
        ("mlp", RULE | EFFECT, "MeasuredModel"),
        ("logit", {"exact_copy": False}, "MeasuredModel"),
    ],
)
def test_every_kind_of_sweep_gives_true_gains(family, settings, kind):
    problem = loan_problem(family, **settings)
    rows = denied_loans(problem.model, 40)
    sweeper = sweeper_at_start(make_query(problem, rows)[0], Actions(problem))
    assert type(sweeper.model).__name__ == kind
    assert_gains_are_true(problem, rows)


def test_plans_are_near_the_proved_cheapest(case):
    problem, rows = case
    found = rc.Greedy().fit(problem).explain(rows).summary
    proved = rc.TreeSearch().fit(problem).explain(rows).summary
    solved = found["status"] == "found"
    assert solved.sum() == (proved["status"] == "optimal").sum() > 20
    assert (found["cost"][solved] >= proved["cost"][solved] - 1e-9).all()
    assert found["cost"][solved].mean() <= 1.03 * proved["cost"][solved].mean()


def test_changes_that_help_only_together_are_found():
    data = grid(a=range(12), b=range(12), c=range(12))
    inside = data["a"].between(4, 6) & data["b"].between(7, 8)
    model = DecisionTreeRegressor().fit(data, inside * 1.0)
    plans = rc.Greedy().fit(toy(model, data, list(data))).explain({"a": 0, "b": 0, "c": 0})
    assert plans.counterfactuals.iloc[0].to_dict() == {"a": 4, "b": 7, "c": 0}


@pytest.mark.parametrize("free", [rc.Numeric(weight=0), rc.Ordinal(range(20), weight=0)])
def test_a_change_whose_size_costs_nothing_is_still_as_short_as_it_can_be(free):
    data = grid(a=range(20), b=range(20))
    outcome = sum(1.0 * (data["a"] <= most) for most in (10, 5, 2))
    problem = toy(DecisionTreeRegressor().fit(data, outcome), data, {"a": free})
    plans = rc.Greedy().fit(problem).explain({"a": 15, "b": 0})
    assert plans.counterfactuals["a"].tolist() == [10]


def test_a_column_that_the_trees_ask_only_for_being_missing():
    data = grid(a=[np.nan, 1.0], b=range(30))
    model = DecisionTreeRegressor().fit(data, 0.5 * data["a"].notna() + 0.5 * (data["b"] > 9))
    plans = rc.Greedy().fit(toy(model, data, ["a", "b"])).explain({"a": 1.0, "b": 0})
    assert plans.counterfactuals.to_numpy().tolist() == [[1, 10]]
