import gc
import re
import subprocess
import sys
from pathlib import Path

import joblib
import pandas as pd
import pytest
from typer.testing import CliRunner

from lender import lay_out, run
from recourse.app import demo
from recourse.app.cli import app
from recourse.datasets import german_credit
from recourse.testing.loans import loan_model

ROOT = Path(__file__).parents[2]


def test_help_does_not_import_torch():
    script = (
        "import atexit, sys; from recourse.app.cli import app;"
        "atexit.register(lambda: print({'torch', 'sklearn', 'numba'} & set(sys.modules)));"
        "app(['--help'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "demo" in printed
    assert printed.strip().endswith("set()")


def test_a_command_that_trains_ends_without_a_report_of_leaks(tmp_path):
    lay_out(tmp_path, family="logit")
    command = [sys.executable, "-m", "recourse", "fit", "problem.toml", "--steps", "1"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "leaked" not in result.stderr


def test_explaining_with_an_agent_imports_nothing_that_it_does_not_use(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path)
    problem = tmp_path / "problem.toml"
    joblib.dump(loan_model("forest"), "model.joblib")
    problem.write_text(problem.read_text().replace("model.skops", "model.joblib"))
    run("fit problem.toml --steps 1 --allow-pickle")
    script = (
        "import sys; from recourse.app.cli import app;"
        "app(standalone_mode=False); print(*sys.modules)"
    )
    command = "explain problem.toml rows.csv --agent agent.rc -o plans.csv --allow-pickle"
    printed = subprocess.check_output([sys.executable, "-c", script, *command.split()], text=True)
    imported = set(printed.split())
    assert "recourse.agents.ppo" in imported
    unused = {
        "httpx", "torch", "stable_baselines3", "matplotlib", "openpyxl", "pulp", "highspy", "skops",
        "xgboost", "lightgbm", "catboost", "onnxruntime", "shap", "fastapi", "dask", "polars",
        "recourse.app.model_files.skops_file", "recourse.lending.audit", "recourse.solvers",
    }  # fmt: skip
    assert not imported & unused


def test_a_command_leaves_the_garbage_collector_as_it_was(tmp_path):
    run(["verify", str(tmp_path / "absent.toml"), "records.jsonl"], code=2)
    assert gc.isenabled()
    assert gc.get_freeze_count() == 0


@pytest.mark.long
def test_the_demo_gives_valid_plans():
    result = CliRunner().invoke(app, ["demo", "--steps", "1"])
    assert result.exit_code == 0, result.exception
    assert "1. " in result.output
    valid, denied = map(int, re.search(r"PPO\W+(\d+) of (\d+)", result.output).groups())
    assert valid >= 0.95 * denied > 50


def test_the_demo_scores_no_protected_column():
    scored = set(demo.fit_model(*german_credit()).feature_names_in_)
    assert "savings" in scored
    assert not scored & {"personal_status_sex", "age", "foreign_worker"}


def follow(page, names):
    """Run a page's Python, write its named files, and run its commands, with little training."""
    for kind, body in re.findall(r"```([^\n]*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if kind == "python":
            exec(
                re.sub(r"rc\.(PPO|PDQN)\(", r"\g<0>steps=1, ", body).replace("20_000)", "1)"), names
            )
        elif kind.startswith("toml "):
            Path(kind.removeprefix("toml ")).write_text(body, "utf-8")
        elif kind == "sh":
            for line in body.splitlines():
                run(line.removeprefix("recourse ").replace("fit ", "fit --steps 1 "))
    return names


@pytest.fixture(scope="module")
def readme():
    return follow(ROOT / "README.md", {})


PAGES = sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/walkthrough.md"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_the_docs_run(page, readme, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = follow(page, dict(readme))  # each page carries on from the README's example
    assert len(names["plans"].counterfactuals) > 0


@pytest.mark.long
def test_the_walk_through_ends_in_notices_and_an_audit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(ROOT / "docs/walkthrough.md", {})
    plans = pd.read_csv("plans.csv", dtype={"applicant_id": str}, index_col="applicant_id")
    denied = plans.index[plans["score_before"] < 0.7]
    letters = {path.stem[7:]: path.read_text("utf-8") for path in Path("notices").glob("*.txt")}
    assert sorted(letters) == denied.tolist()
    assert all(f"1. {plans.loc[label, 'reason_1']}" in text for label, text in letters.items())
    assert any(
        re.search(r"Reduce Loan amount from [\d,]+ DM to at most", t) for t in letters.values()
    )
    assert f"300 applicants, {len(denied)} denied" in Path("audit.html").read_text("utf-8")
