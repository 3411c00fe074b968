"""Verifying and auditing do no more work than their checks need."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import recourse as rc
from recourse.problem import fingerprint

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 40))).add_prefix("x").round(1)


def test_a_model_is_copied_again_only_once_it_has_changed(monkeypatch):
    forest = RandomForestRegressor(3, random_state=0).fit(ROWS, ROWS["x0"])
    problem = rc.Problem(forest, ROWS, target=rc.Target(at_least=0.5), features=["x0"])
    records = rc.Desk(rc.Greedy().fit(problem), top=0).decide(ROWS[:2]).records()
    assert rc.verify(problem, records)["ok"].all()
    copied = []
    build = fingerprint.build_copy
    monkeypatch.setattr(fingerprint, "build_copy", lambda *given: copied.append(1) or build(*given))
    assert rc.verify(problem, records)["ok"].all()
    assert not copied
    forest[0].tree_.threshold[0] += 1e-5  # no score shows this
    for _ in range(2):
        assert rc.verify(problem, records)["faults"].str.contains("another model").all()


def test_the_columns_of_a_ranking_share_calls_of_the_model():
    def model(rows):
        return 3 * rows["x7"] + rows["x30"]

    problem = rc.Problem(model, ROWS, target=rc.Target(at_least=1), features=["x7"])
    before = problem.gate.tally.model_calls
    table = rc.views.importance(problem, ROWS[:20]).table
    assert problem.gate.tally.model_calls - before < 10
    assert table.index[table["importance"] > 0].tolist() == ["x7", "x30"]
