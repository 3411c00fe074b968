import numpy as np
import pandas as pd
import pytest

import recourse as rc
from recourse.problem.decision import Decision

DATA = pd.DataFrame({"a": np.arange(40.0), "b": np.arange(40.0) * 7 % 40})


def gate_on(column):
    def score(rows):
        return rows[column].to_numpy()

    return rc.Problem(score, DATA, target=rc.Target(at_least=20), features=["a", "b"]).gate


def test_every_gate_must_be_met_and_the_shortfalls_add():
    gates = [gate_on("a"), gate_on("b")]
    rows = pd.DataFrame({"a": [25.0, 39.0, 10.0], "b": [30.0, 19.0, 15.0]})
    asked = rows.to_numpy(), rows, np.arange(3)
    decision = Decision(gates)

    verdict = decision.verdict(*asked)
    assert verdict.met.tolist() == [True, False, False]
    assert verdict.score.tolist() == rows["a"].tolist()

    on_a, on_b = (gate.gap_on_model(*asked, side=0) for gate in gates)
    both_met, one_met, none_met = decision.gap_on_model(*asked, side=0)
    assert both_met < 0
    assert one_met == pytest.approx(on_b[1])  # the room to spare in a does not help
    assert none_met == pytest.approx(on_a[2] + on_b[2])
