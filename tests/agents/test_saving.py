import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy

import recourse as rc
from helpers import quick_pdqn, quick_ppo
from recourse.testing.loans import denied_loans, loan_model, loan_problem, loans
from recourse.testing.toys import toy


@pytest.fixture(scope="module", params=[quick_ppo, quick_pdqn])
def saved(request, tmp_path_factory):
    problem = loan_problem(
        "forest", rules=["debt <= 200 * income"], effects={"savings": {"age": 1}}, cost="percentile"
    )
    agent, path = (
        request.param(beam=3, tighten=np.True_).fit(problem),
        tmp_path_factory.mktemp("agent") / "agent.rc",
    )
    agent.save(path)
    return agent, path


def test_a_loaded_agent_is_the_same(saved, tmp_path):
    agent, path = saved
    loaded, rows = rc.load(path, loan_model("forest")), denied_loans(loan_model("forest"))
    assert loaded.explain(rows, n_plans=2).to_json() == agent.explain(rows, n_plans=2).to_json()
    assert loaded.problem.spec == agent.problem.spec
    pd.testing.assert_frame_equal(loaded.learning_curve, agent.learning_curve)
    loaded.save(tmp_path / "again.rc")
    assert rc.load(tmp_path / "again.rc", loan_model("forest")).beam == 3


@pytest.mark.long
def test_a_new_process_gives_the_same_plans_without_torch(saved):
    agent, path = saved
    script = (
        "import sys, recourse as rc; from recourse.testing import loans;"
        "model = loans.loan_model('forest');"
        "print(rc.load(sys.argv[1], model).explain(loans.denied_loans(model)).to_json());"
        "assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, path],
        text=True,
    )
    assert printed.strip() == agent.explain(denied_loans(loan_model("forest"))).to_json()


@pytest.mark.parametrize(
    "other", [loan_model("logit"), lambda rows: 1 / 0], ids=["logit", "broken"]
)
def test_another_model_is_refused(saved, other):
    with pytest.raises(rc.FileError, match="another model"):
        rc.load(saved[1], other)


def test_the_file_holds_no_ones_values(tmp_path):
    X, _ = loans(150)
    X = X.assign(name=[f"person-{i}" for i in range(150)], kind=pd.cut(X["age"], [0, 30, 99]))
    problem = toy(lambda x: x["income"].fillna(0) / 40, X, ["income"], cost="percentile")
    quick_ppo().fit(problem).save(path := tmp_path / "agent.rc")
    content = path.read_bytes()
    assert b"person-" not in content
    for value in X["income"].dropna():
        assert repr(value)[:10].encode() not in content
        assert np.float64(value).tobytes() not in content
    assert rc.load(path, problem.model).problem.spec == problem.spec


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: b"", "not a saved agent"),
        (lambda content: b"\x80\x04pickle", "not a saved agent"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b"200 * income", b"900 * income"), "checksum"),
        (lambda content: content.replace(b'_format":"3"', b'_format":"7"'), "format 7.*Upgrade"),
        (lambda content: safetensors.numpy.save({"x": np.zeros(1)}), "not a saved agent"),
    ],
)
def test_a_spoilt_file_is_refused(saved, tmp_path, spoil, complaint):
    (path := tmp_path / "spoilt.rc").write_bytes(spoil(saved[1].read_bytes()))
    with pytest.raises(rc.FileError, match=complaint):
        rc.load(path, loan_model("forest"))


def test_the_header_is_strict_json(saved):
    with safetensors.safe_open(saved[1], "numpy") as file:
        assert (
            json.loads(file.metadata()["agent"], parse_constant=pytest.fail)["kind"]
            == saved[0].name
        )


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "agent.rc").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(rc.FileError, match="No space"):
        saved[0].save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_saved_agent_is_fine_tuned_for_another_model(saved):
    problem = loan_problem("mlp")
    agent = rc.fine_tune(saved[1], problem, steps=1)
    assert (type(agent), agent.beam, agent.problem) == (type(saved[0]), 3, problem)
    assert len(agent.explain(denied_loans(problem.model)).counterfactuals) >= 57
