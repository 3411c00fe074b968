"""What version 0.1.0 stored still opens, answers and verifies. See released/write.py."""

import json
from pathlib import Path

import pandas as pd
import pytest
from lightgbm import Booster

import recourse as rc
from lender import run

FOLDER = Path(__file__).parent / "released"
KINDS = ["ppo", "pdqn", "cgan", "csvae"]


@pytest.fixture(scope="module")
def problem():
    return rc.read_problem(FOLDER / "booster.toml")


@pytest.mark.parametrize("with_problem", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_answers_with_todays_safeguards(problem, tmp_path, kind, with_problem):
    model = Booster(model_file=FOLDER / "booster.txt")
    agent = rc.load(FOLDER / f"{kind}.agent", problem if with_problem else model)
    rows = problem.data.head(30)
    plans = agent.explain(rows)
    after = plans.counterfactuals
    released = pd.Series(json.loads((FOLDER / "costs.json").read_text())[kind], dtype=float)
    assert agent.name == kind
    assert (plans.summary["cost"] == 0).tolist() == (released == 0).tolist()
    assert len(after) >= 0.8 * (released > 0).sum()
    assert (model.predict(after[model.feature_name()]) >= 0.6).all()
    assert set(after["term"]) <= {36, 60}
    assert (after["savings"] >= 0).all()
    assert (agent.explain(rows.assign(term=-12)).summary["status"] == "invalid").all()

    agent.save(tmp_path / "again.rc")
    again = rc.load(tmp_path / "again.rc", model).explain(rows)
    pd.testing.assert_frame_equal(again.counterfactuals, after)
    if with_problem:
        assert b"houseboat" not in (tmp_path / "again.rc").read_bytes()


@pytest.mark.parametrize("kind", KINDS[:2])
def test_an_agent_is_fine_tuned(problem, kind):
    agent = rc.fine_tune(FOLDER / f"{kind}.agent", problem, steps=1)
    assert len(agent.explain(problem.data.head(30)).counterfactuals) >= 5


def test_an_agent_still_refuses_another_problem():
    with pytest.raises(rc.FileError, match="another problem"):
        rc.load(FOLDER / "ppo.agent", rc.read_problem(FOLDER / "card.toml"))


@pytest.mark.parametrize("name", ["booster", "card"])
def test_records_verify_against_their_own_model_alone(name):
    records = str(FOLDER / f"{name}.jsonl")
    assert "16 of 16 records hold" in run(["verify", str(FOLDER / f"{name}.toml"), records]).stderr
    other = "card" if name == "booster" else "booster"
    assert "another model" in run(["verify", str(FOLDER / f"{other}.toml"), records], 1).stdout


def test_the_fingerprints_that_are_stored_today_never_change(problem):
    assert problem.fingerprint.structure[:16] == "e7ea3e759a1e4ac6"
    assert problem.fingerprint.sums()[:2] == pytest.approx(
        [-7.933570332813122, -25.739933011913877]
    )
