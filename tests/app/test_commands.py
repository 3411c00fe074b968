import io
import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import recourse as rc
from lender import FEATURES, HEAD, TARGET, applicants, lay_out, refusal, run
from recourse.testing.loans import loan_model, loans

EXPLAIN = "explain problem.toml rows.csv --method greedy"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path, family="logit")
    return tmp_path


def listing():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_init_lets_nothing_change_until_the_user_says_so_and_in_which_direction():
    train = pd.read_csv("train.csv")
    train.loc[:30, "age"], train.loc[:30, "late"] = 999, -9
    train.to_csv("train.csv", index=False)
    Path("sub").mkdir()
    told = run("init model.skops train.csv -o sub/p.toml --label GOOD --at-least 0.7").stderr
    assert "[-9] in late" in told
    assert "[999] in age" in told
    assert "nothing may change yet" in refusal("explain sub/p.toml rows.csv")
    text = re.sub(
        r"# \[features.late\].*?\n\n",
        lambda own: re.sub("(?m)^# ", "", own[0]),
        Path("sub/p.toml").read_text(),
        flags=re.S,
    )
    Path("sub/p.toml").write_text(text)
    assert "say which way" in refusal("explain sub/p.toml rows.csv")
    Path("sub/p.toml").write_text(text.replace('\ndirection = "?"', '\ndirection = "down"'))
    problem = rc.read_problem("sub/p.toml")
    assert re.search(r"late: direction down; bounds 0 to \d;.*special -9", problem.describe())
    assert (problem.space.names, problem.spec.protected) == (["late"], ("age", "sex"))
    assert 'id = "id"\noutcome = "result"' in text
    assert "may hold your edits" in refusal("init model.skops train.csv -o sub/p.toml")


def test_explain_writes_what_the_library_gives_with_a_line_for_every_row():
    rows = applicants().astype({"debt": object})
    rows.loc[1, "debt"] = "lots"
    rows.to_csv("rows.csv", index=False)
    result = run(EXPLAIN)
    found = pd.read_csv(io.StringIO(result.stdout), dtype={"id": str}, index_col="id")
    features = {
        "debt": rc.Numeric("down", step=50),
        "income": rc.Numeric("up", step=0.1),
        "savings": rc.Ordinal(["none", "little", "some", "plenty"], "up"),
    }
    problem = rc.Problem(
        loan_model("logit"), loans()[0], target=rc.Target("good", at_least=0.7), features=features
    )
    expected = rc.Greedy().fit(problem).explain(rows.set_index("id")).summary
    pd.testing.assert_frame_equal(
        found[list(expected)].fillna({"message": "", "found_by": ""}), expected, check_dtype=False
    )
    first = rc.reasons(problem, rows.set_index("id"), top=1)["reason"]
    assert found["reason_1"].dropna().to_dict() == first.to_dict()
    assert (found["plan"].notna() == (found["status"] == "found")).all()
    assert "Row 00001 is invalid: debt is 'lots'" in result.stderr


@pytest.mark.parametrize("name", ["p.tsv", "p.csv.gz", "p.jsonl", "p.parquet", "p.xlsx"])
@pytest.mark.long
def test_every_format_holds_the_same_and_users_text_stays_text(name, monkeypatch):
    monkeypatch.setattr("recourse.Method.chunk_rows", 5)
    ids = ["=1+1", "<b>", *applicants()["id"][2:]]
    applicants().assign(id=ids).to_csv("rows.csv", index=False)
    expected = pd.read_csv(io.StringIO(run(EXPLAIN).stdout))
    run(f"{EXPLAIN} -o {name}")
    readers = {
        ".jsonl": lambda: pd.read_json(name, lines=True, dtype=False),
        ".parquet": lambda: pd.read_parquet(name),
        ".xlsx": lambda: pd.read_excel(name, engine="openpyxl", dtype={"id": str}),
    }
    reader = readers.get(Path(name).suffix)
    found = reader() if reader else pd.read_csv(name, sep="\t" if "tsv" in name else ",")
    assert found["id"].tolist() == (ids if reader else ["'=1+1", *ids[1:]])
    np.testing.assert_allclose(found["cost"].astype(float), expected["cost"])
    if name == "p.xlsx":
        assert openpyxl.load_workbook(name).active["A2"].data_type == "s"


def test_notices_need_an_acknowledgement_and_stay_in_their_folder(folder):
    applicants().assign(id="../x").to_csv("rows.csv", index=False)
    before, line = listing(), f"{EXPLAIN} -o p.csv --notices out"
    assert "acknowledge_protected" in refusal(line)
    assert listing() == before
    Path("own.txt").write_text("{{ reasons[0].code }} for {{ id }}")
    lay_out(folder, '[notice]\nacknowledge_protected = ["sex"]\ntext_template = "own.txt"', "logit")
    applicants().assign(id="../x").to_csv("rows.csv", index=False)
    run(line)
    denied = pd.read_csv("p.csv")["reason_1"].dropna()
    expected = {f"{row + 1:06}-_x.txt": f"{code} for ../x" for row, code in denied.items()}
    assert {path.name: path.read_text() for path in Path("out").glob("*.txt")} == expected
    assert len(list(Path("out").glob("*.html"))) == len(denied) > 0
    assert "new or empty folder" in refusal(line)


def test_verify_fails_on_an_altered_record():
    run(f"{EXPLAIN} -o p.csv --records r.jsonl")
    assert "never replaced" in refusal(f"{EXPLAIN} -o p.csv --records r.jsonl")
    assert "12 of 12 records hold" in run("verify problem.toml r.jsonl").stderr
    Path("r.jsonl").write_text(Path("r.jsonl").read_text().replace('"00003"', '"00033"')[:-20])
    failed = run("verify problem.toml r.jsonl", code=1).stdout.splitlines()
    assert [line.partition(":")[0] for line in failed] == ["Line 4 (ID 00033)", "Line 12"]


def test_an_agent_is_refused_once_the_problem_or_the_model_has_changed(folder):
    run("fit problem.toml --steps 1")
    line = "explain problem.toml rows.csv --agent agent.rc"
    assert ",ppo," in run(line).stdout
    assert ",optimal," in run(f"{line} --method mip").stdout
    Path("problem.toml").write_text(HEAD + TARGET.replace("0.7", "0.8") + FEATURES)
    assert "differs in its target" in refusal(line)
    lay_out(folder)
    assert "another model" in refusal(line)


def test_audit_and_compare_read_their_extra_columns_and_files():
    train = pd.read_csv("train.csv", dtype={"id": str})[:60]
    train.assign(Branch=["north", "NORTH ", "south"] * 20).to_csv("rows.csv", index=False)
    run("audit problem.toml rows.csv --by branch --second-model model.skops -o a.json")
    audit = json.loads(Path("a.json").read_text())
    assert [(g["group"], g["rows"], g["survival"]) for g in audit["groups"][2:]] == [
        ("south", 20, 1)
    ]
    assert len(audit["rates"]) == 2
    train.assign(debt=100, savings="plenty").to_csv("theirs.csv", index=False)
    run("compare problem.toml rows.csv --method greedy --answers theirs.csv --rows 9 -o c.csv")
    validity = pd.read_csv("c.csv", index_col=0)["validity"]
    assert validity["greedy"] == 1
    assert validity["theirs.csv"] > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{EXPLAIN} -o rows.csv", "it is an input"),
        (f"{EXPLAIN} -o train.csv", "it is an input"),
        (f"{EXPLAIN} -o p.jsonl --records p.jsonl", "another output"),
        (f"{EXPLAIN} -o nowhere/p.csv", "no folder"),
        (f"{EXPLAIN} -o p.doc", "must end in"),
        (f"{EXPLAIN} -o p.csv --freeze dept", "Did you mean 'debt'"),
        (f"{EXPLAIN} --agent train.csv", "cannot start from an agent"),
        ("explain problem.toml rows.csv --agent train.csv", "not a saved agent"),
        ("explain rows.csv problem.toml", "not valid TOML"),
        ("fit problem.toml -o model.skops", "it is an input"),
        ("init train.csv model.skops -o q.toml", "train.csv"),
        ("init model.skops train.csv -o q.toml --label fine", "no label 'fine'"),
        ("audit problem.toml rows.csv --by race", "lacks the column 'race'"),
        ("verify problem.toml none.jsonl", "no file"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(line, message):
    before = listing()
    assert message in refusal(line)
    assert listing() == before


def test_a_fault_late_in_the_file_leaves_the_old_output(monkeypatch):
    monkeypatch.setattr("recourse.Method.chunk_rows", 2)
    run(f"{EXPLAIN} -o p.csv")
    Path("rows.csv").write_text(Path("rows.csv").read_text() + '"unclosed')
    before = listing()
    assert "line 14" in refusal(f"{EXPLAIN} -o p.csv")
    assert listing() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "step = 50",
            "setp = 50",
            "features.debt (numeric): unknown key 'setp'. Did you mean 'step'?",
        ),
        ("step = 50", "step = 0", "step must be a number above 0"),
        ("features.debt", "features.dept", "Did you mean 'debt'"),
        ("at_least = 0.7", "at_least = 0,7", "without commas"),
        ("at_least = 0.7", "at_least = 0.7\nmax_changes = 2", "above the first [table]"),
        ('"good"', "\u201cgood\u201d", "straight quotation marks"),
        ('"train.csv"', '"data\\train.csv"', "write / for"),
        ('"train.csv"', "7", "data: it should be a valid string"),
        ('levels = ["none", "little", "some", "plenty"]', "", "needs levels, lowest first"),
        (TARGET, "", "what counts as approved"),
        (TARGET, TARGET + "[labels]\nwage = 'x'\n", "no column 'wage'"),
        ('id = "id"', "format = 2", "Upgrade"),
    ],
)
def test_a_fault_in_the_problem_file_is_named(old, new, message):
    Path("problem.toml").write_text((HEAD + TARGET + FEATURES).replace(old, new), "utf-8")
    assert message in refusal(EXPLAIN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_problem_file_from_notepad(encoding):
    text = HEAD + TARGET + FEATURES + '[labels]\nincome = "Revenu déclaré"\n'
    Path("problem.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert "Revenu déclaré" in run(EXPLAIN).stdout


def test_none_is_read_alike_in_both_files_and_init_keeps_an_assumed_order():
    Path("own_gaps.py").write_text(
        "def f(rows):\n    return rows['debt'] + 9_000 * rows['savings'].isna()\n"
    )
    rows = applicants(60)[["id", "debt", "savings"]].replace("none", "None")
    rows.to_csv("rows.csv", index=False)
    Path("sub").mkdir()
    run("init own_gaps:f rows.csv --id id --at-most 900 -o sub/p.toml")
    text = Path("sub/p.toml").read_text()
    assert 'model = "../own_gaps.py:f"' in text
    assert 'inputs = ["debt", "savings"]' in text
    Path("sub/p.toml").write_text(text + "[features.debt]")
    found = pd.read_csv(io.StringIO(run("explain sub/p.toml rows.csv").stdout))
    assert found["score_before"].tolist() == list(
        rows["debt"] + 9_000 * (rows["savings"] == "None")
    )
