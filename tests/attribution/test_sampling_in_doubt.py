"""After its first round, sampling spends scores only on the values that are in doubt."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import recourse as rc
from recourse.attribution import settling
from recourse.attribution.settling import SettlingShapley
from recourse.problem.query import make_query

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 16))).add_prefix("x").round(2)


def bent(rows):
    return np.tanh(rows.to_numpy() @ 0.9 ** np.arange(16) / 3)


def problem(model):
    return rc.Problem(model, ROWS, target=rc.Target(at_least=0.3), features=["x0"])


def sample(own, columns):
    """Return two rows' values and the scores spent, with `columns` for ever in doubt."""
    group, _ = make_query(own, ROWS[:64])
    query, _ = make_query(own, ROWS[-2:])

    def doubts(row, values, errors):
        return np.tile(np.isin(np.arange(16), columns), (len(row), 1))

    before = own.gate.tally.model_rows
    values = SettlingShapley(group, "score")(query, query.own_verdict(), doubts)
    return values, own.gate.tally.model_rows - before


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("copied", [False, True])
def test_columns_sampled_by_themselves_get_the_values_that_they_get_among_all(copied):
    network = MLPRegressor(hidden_layer_sizes=(8,), max_iter=30, random_state=0)
    own = problem(network.fit(ROWS, bent(ROWS)) if copied else bent)
    assert (own.copy is not None) == copied
    alone, _ = sample(own, [1, 5])
    together, _ = sample(own, range(16))
    assert alone[:, [1, 5]] == pytest.approx(together[:, [1, 5]], abs=1e-9)


def test_two_columns_in_doubt_cost_a_fraction_of_all():
    own = problem(bent)
    assert sample(own, [1, 5])[1] < 0.3 * sample(own, range(16))[1]


def test_rows_that_need_different_rounds_get_the_same_reasons_alone_and_together():
    own = problem(bent)
    denied = ROWS[bent(ROWS) < 0.3][:6]
    alone = pd.concat(rc.reasons(own, denied.loc[[label]]) for label in denied.index)
    together = rc.reasons(own, denied)
    pd.testing.assert_frame_equal(alone.drop(columns="row"), together.drop(columns="row"))


def test_no_applicant_costs_more_than_the_limit(monkeypatch):
    monkeypatch.setattr(settling, "MOST_MIXES", 5_000)
    own = problem(bent)
    fixed = sample(own, [])[1] - 2 * 32 * 2 * 17  # what is scored besides the draws
    assert 2 * 2_500 < sample(own, range(16))[1] - fixed <= 2 * 5_000


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["network", "calibrated trees"])
def test_a_copy_is_sampled_as_its_model_is_with_levels_and_gaps(kind):
    rows = ROWS.iloc[:, :8].assign(x1=ROWS["x1"].mask(ROWS["x9"] > 0.5))
    rows["level"] = np.array(list("abc"))[np.digitize(ROWS["x8"], [-0.5, 0.5])]
    encoder = make_column_transformer(
        (OneHotEncoder(), ["level"]), remainder=SimpleImputer(add_indicator=True)
    )
    last = MLPClassifier((8, 4), max_iter=60, learning_rate_init=0.02, random_state=0)
    if kind != "network":
        last = CalibratedClassifierCV(RandomForestClassifier(4, max_depth=4, random_state=0), cv=2)
    model = make_pipeline(encoder, last).fit(rows, bent(ROWS) > 0)
    values = []
    for copied in (True, False):
        own = rc.Problem(model, rows, target=rc.Target(1), features=["x0"], exact_copy=copied)
        assert (own.copy is not None) == copied
        group, _ = make_query(own, rows[:64])
        query, _ = make_query(own, rows[-6:])
        shapley = SettlingShapley(group, "log-odds")
        values.append(shapley(query, query.own_verdict(), lambda row, found, errors: errors < 0))
    assert values[0] == pytest.approx(values[1], abs=1e-4)
