"""The walk over sets of rows against the tables of patterns, which share no code for values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

import recourse as rc
from recourse.attribution.pooled import pooled
from recourse.attribution.trees import TreeShapley


def test_more_rows_than_a_set_holds_get_exact_values():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(1_100, 5)).round(1), columns=list("abcde"))
    labels = rows["a"] * rows["b"] + rows["c"] > 0
    rows = rows.mask(rng.random(rows.shape) < 0.1)
    forest = RandomForestRegressor(2, random_state=0).fit(rows, labels)
    copy = rc.Problem(forest, rows, target=rc.Target(at_least=0.5), features=["a"]).copy
    matrix = rows.to_numpy()
    applicants = matrix[:530]
    expected = pooled(copy, np.ones(1), matrix)(applicants)
    walk = TreeShapley(copy.parts[0])
    everyone = np.arange(len(matrix))[None]
    assert walk(applicants, matrix, everyone) == pytest.approx(expected, abs=1e-12)
    assert walk(applicants, matrix, everyone.repeat(530, 0)) == pytest.approx(expected, abs=1e-12)
