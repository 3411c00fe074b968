"""No output replaces what cannot be made again, and a stopped job loses and leaks nothing."""

import gzip
import json
import os
import shutil
import sys
import time
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from distributed import LocalCluster

import recourse as rc
from lender import applicants, refusal, run
from recourse.app.output_kinds import Kind
from recourse.app.outputs import Output, claimed
from recourse.app.work import BlockProcessor

RELEASED = Path(__file__).parents[1] / "released"
EXPLAIN = "explain problem.toml rows.csv --method greedy --reasons 0"
NOTICES = "explain problem.toml rows.csv --method greedy --notices letters"
MODEL = """
import os

def score(rows):
    if os.path.exists("down"):
        raise ConnectionError("no answer")
    if os.path.exists("nan"):
        return rows["debt"] * float("nan")
    return 100 * rows["late"] + rows["debt"]
"""
PROBLEM = """
model = "fragile_model:score"
data = "train.csv"
id = "id"
[target]
at_most = 3000
[features.debt]
direction = "down"
step = 50
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    rows = applicants(100)[["id", "debt", "late"]].dropna()
    rows.to_csv("train.csv", index=False)
    rows[:12].to_csv("rows.csv", index=False)
    Path("fragile_model.py").write_text(MODEL)
    Path("problem.toml").write_text(PROBLEM)
    usual = os.umask(0o022)
    yield tmp_path
    os.umask(usual)


def listing():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def open_to_others(*paths):
    found = [inner for path in map(Path, paths) for inner in (path, *path.rglob("*"))]
    return [path for path in found if path.stat().st_mode & 0o077]


@pytest.fixture
def valuables():
    records = (RELEASED / "card.jsonl").read_bytes()
    Path("r.jsonl").write_bytes(records)
    Path("r.jsonl.gz").write_bytes(gzip.compress(records))
    Path("cut.csv.gz").write_bytes(gzip.compress(records)[:-30])
    Path("r.json").write_text(json.dumps(list(map(json.loads, records.splitlines())), indent=2))
    Path("soft.csv").symlink_to("r.jsonl")
    Path("hard.csv").hardlink_to("train.csv")
    shutil.copy(RELEASED / "ppo.agent", "agent.csv")
    theirs = pd.DataFrame({"id": [1], "status": ["open"], "plan": ["gold"]})
    theirs.to_csv("theirs.csv", index=False)
    theirs.to_excel("theirs.xlsx", sheet_name="plans")
    theirs.to_parquet("theirs.parquet")
    theirs.to_json("theirs.jsonl", orient="records", lines=True)
    theirs.to_html("theirs.html")
    Path("notes.md").write_text("# Notes\n")
    Path("book").mkdir()
    pd.read_csv("rows.csv").to_parquet("book/0.parquet")
    Path("shelf").symlink_to("book")
    Path("empty").mkdir()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *[
            (f"{EXPLAIN} -o {name}", "holds earlier records")
            for name in ("r.jsonl", "r.jsonl.gz", "cut.csv.gz", "soft.csv", "book/../r.jsonl")
        ],
        *[
            (f"{EXPLAIN} -o {name}", "not a table of plans")
            for name in ("theirs.csv", "theirs.xlsx", "theirs.parquet", "theirs.jsonl", "agent.csv")
        ],
        (f"{EXPLAIN} --records theirs.jsonl", "not a file of records"),
        (f"{EXPLAIN} -o hard.csv", "it is an input"),
        (f"{EXPLAIN} -o empty/p.csv --notices empty", "holds another output"),
        ("explain problem.toml book -o shelf/0.parquet", "inside one"),
        ("fit problem.toml -o fragile_model.py", "it is an input"),
        ("fit problem.toml -o rows.csv", "not a saved agent"),
        ("fit problem.toml -o r.jsonl", "holds earlier records"),
        ("compare problem.toml rows.csv --answers theirs.csv -o theirs.csv", "it is an input"),
        ("compare problem.toml rows.csv -o theirs.csv", "not a comparison"),
        ("compare problem.toml rows.csv -o notes.md", "not a comparison"),
        ("audit problem.toml rows.csv -o theirs.html", "not an audit"),
        ("audit problem.toml rows.csv -o r.json", "holds earlier records"),
    ],
)
def test_an_output_that_would_lose_a_file_is_refused(line, cause, valuables):
    before = listing()
    assert cause in refusal(line)
    assert listing() == before


@pytest.mark.parametrize("name", ["p.csv", "p.tsv.gz", "p.jsonl", "p.parquet", "p.xlsx"])
def test_plans_replace_earlier_plans_and_are_private(name):
    run(f"{EXPLAIN} -o {name} --plans 2")
    Path(name).chmod(0o644)
    run(f"{EXPLAIN} -o {name}")
    assert not open_to_others(name)


def test_plans_that_somebody_has_added_to_are_kept():
    run(f"{EXPLAIN} -o p.xlsx")
    pd.read_excel("p.xlsx").assign(called="yes").to_csv("p.csv", index=False)
    book = openpyxl.load_workbook("p.xlsx")
    book.create_sheet("calls")
    book.save("p.xlsx")
    assert "not a table of plans" in refusal(f"{EXPLAIN} -o p.csv")
    assert "not a table of plans" in refusal(f"{EXPLAIN} -o p.xlsx")


def test_plans_with_a_column_of_notes_in_the_middle_are_kept():
    run(f"{EXPLAIN} -o p.csv")
    plans = pd.read_csv("p.csv")
    plans.insert(2, "called", "yes")
    plans.to_csv("p.csv", index=False)
    assert "not a table of plans" in refusal(f"{EXPLAIN} -o p.csv")


def test_each_report_is_private_and_known_as_its_own_kind_alone():
    problem = rc.read_problem("problem.toml")
    rows = pd.read_csv("rows.csv").assign(branch=["north", "south"] * 6)
    method = rc.Greedy().fit(problem)
    comparison = rc.evaluate(problem, {"greedy": method}, rows, singles=0, metrics=[])
    audit = rc.audit(problem, rows, by=["branch"], method=method)
    writers = {
        "c.html": (comparison.to_html, Kind.COMPARISON),
        "c.md": (comparison.to_markdown, Kind.COMPARISON),
        "c.tex": (comparison.to_latex, Kind.COMPARISON),
        "c.csv": (comparison.to_csv, Kind.COMPARISON),
        "c.json": (comparison.to_json, Kind.COMPARISON),
        "a.html": (audit.to_html, Kind.AUDIT),
        "a.json": (audit.to_json, Kind.AUDIT),
        "p.csv": (method.explain(rows).to_csv, Kind.PLANS),
    }
    for name, (write, own) in writers.items():
        write(name)
        assert [kind for kind in Kind if kind.may_replace(Path(name))] == [own], name
    assert not open_to_others(*writers)
    assert [kind for kind in Kind if kind.may_replace(RELEASED / "ppo.agent")] == [Kind.AGENT]


def test_python_writers_never_replace_records(valuables):
    plans = rc.Greedy().fit(rc.read_problem("problem.toml")).explain(pd.read_csv("rows.csv"))
    before = listing()
    for name in ("r.jsonl", "r.jsonl.gz", "r.json", "soft.csv"):
        with pytest.raises(rc.FileError, match="never replaced"):
            plans.to_json(name)
    assert listing() == before


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"{EXPLAIN} -o p.csv --records r.jsonl", "r.jsonl"),
        (f"{NOTICES} -o p.csv", "letters"),
        ("fit problem.toml", "agent.rc"),
        ("audit problem.toml rows.csv -o a.json", "a.json"),
        ("init fragile_model:score train.csv -o new.toml", "new.toml"),
    ],
)
def test_two_runs_cannot_write_one_file(line, name, folder):
    before = listing()
    with claimed([Output(folder / name, Kind.PLANS)], inputs=[]):
        assert f"Another run is writing {name}" in refusal(line)
    assert listing() == before


def after_first_block(monkeypatch, action):
    """Have jobs work in blocks of 4 rows, and call `action` before each but the first."""
    monkeypatch.setattr("recourse.Method.chunk_rows", 4)
    explain_block = BlockProcessor.__call__

    def interrupted(work, block, first):
        if not first:
            action()
        return explain_block(work, block, first)

    monkeypatch.setattr(BlockProcessor, "__call__", interrupted)


def test_a_file_that_appears_meanwhile_is_kept_and_so_is_the_work(monkeypatch):
    after_first_block(monkeypatch, lambda: Path("r.jsonl").write_text("mine"))
    line = f"{EXPLAIN} -o p.csv --records r.jsonl -j 1"
    assert "not a file of records" in refusal(line)
    assert not Path("p.csv").exists()
    Path("r.jsonl").rename("mine.txt")
    assert "Went on after 12 rows" in run(line).stderr


@pytest.mark.parametrize("failure", ["down", "nan"])
def test_a_model_that_fails_midway_stops_the_job_which_then_goes_on(failure, monkeypatch):
    expected = run(EXPLAIN).stdout_bytes
    line = f"{EXPLAIN} -o p.csv -j 1"
    with monkeypatch.context() as patch:
        after_first_block(patch, Path(failure).touch)
        assert "Finished rows are kept" in refusal(line)
    assert not Path("p.csv").exists()
    assert not open_to_others(".p.csv.parts")
    monkeypatch.setattr("recourse.Method.chunk_rows", 4)
    refusal(line)  # neither a try that is too early nor a mistyped one costs the blocks
    Path(failure).unlink()
    refusal(f"{line} --freeze dept")
    assert "Went on after 4 rows" in run(line).stderr
    assert Path("p.csv").read_bytes() == expected


def test_a_model_that_fails_on_a_cluster_stops_the_job_too(monkeypatch):
    expected = run(EXPLAIN).stdout_bytes
    line = f"{EXPLAIN} -o p.csv"

    def fail_once_a_block_is_kept():
        deadline = time.monotonic() + 10
        while not list(Path().glob(".p.csv.parts/*/*.tally")) and time.monotonic() < deadline:
            time.sleep(0.01)
        Path("down").touch()

    settings = {"n_workers": 1, "threads_per_worker": 1, "processes": False}
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings, **local) as cluster, monkeypatch.context() as patch:
        after_first_block(patch, fail_once_a_block_is_kept)
        told = refusal(f"{line} --scheduler {cluster.scheduler_address}")
    assert "stopped working" in told
    Path("down").unlink()
    monkeypatch.setattr("recourse.Method.chunk_rows", 4)
    assert "Went on after" in run(line).stderr
    assert Path("p.csv").read_bytes() == expected


def test_a_resumed_job_removes_the_drafts_that_a_kill_left(folder, tmp_path_factory, monkeypatch):
    line = f"{NOTICES} -o p.xlsx --records r.jsonl"
    snapshot = tmp_path_factory.mktemp("killed")

    def kill(outputs):
        shutil.copytree(folder, snapshot, dirs_exist_ok=True)  # before any clearing up
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("recourse.app.job.publish", kill)
        run(line, code=130)
    shutil.copytree(snapshot, folder, dirs_exist_ok=True)
    assert list(folder.glob(".letters.parts/drafts/letters/*.txt"))
    assert not open_to_others(*folder.glob(".*"))
    assert "Went on after 12 rows" in run(line).stderr
    assert not list(folder.glob(".*"))
    assert not open_to_others("p.xlsx", "r.jsonl", "letters")
