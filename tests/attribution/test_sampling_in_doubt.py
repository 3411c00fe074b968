"""After its first round, sampling spends scores only on the values that are in doubt."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neural_network import MLPRegressor

import recourse as rc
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

    before = own.judge.tally.model_rows
    values = SettlingShapley(group, "score")(query, query.own_verdict(), doubts)
    return values, own.judge.tally.model_rows - before


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("copied", [False, True])
def test_columns_sampled_by_themselves_get_the_values_that_whole_orders_give(copied):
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
