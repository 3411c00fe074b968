"""Formulas, percentages and Parquet folders."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.dataset
import pytest

import recourse as rc
from lender import refusal, run
from recourse.app.service.paste import pasted_applicant
from recourse.app.tables.applicants import ColumnParser, read_all
from recourse.app.tables.blocks import Source, read_blocks, read_whole
from recourse.app.tables.header import Wanted

EXPLAIN = "explain problem.toml {} --method greedy --reasons 0"
PROBLEM = """
model = "odd_cells_model:score"
data = "{data}"
inputs = ["income", "debt"]
[target]
at_least = 20
[features.income]
direction = "up"
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("odd_cells_model.py").write_text("def score(t):\n    return t.income - t.debt.fillna(0)\n")
    Path("problem.toml").write_text(PROBLEM.format(data="train.csv"))
    debts = [None, *(7 * k % 59 for k in range(59))]
    pd.DataFrame({"income": range(20, 80), "debt": debts}).to_csv("train.csv", index=False)


def save_book(lines, formats=(), edits=()):
    """Write in.xlsx. `edits` change its XML, to give what openpyxl itself does not write."""
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line)
    for coordinate, number_format in dict(formats).items():
        book.active[coordinate].number_format = number_format
    book.save(content := io.BytesIO())
    with zipfile.ZipFile(content) as plain, zipfile.ZipFile("in.xlsx", "w") as edited:
        for name in plain.namelist():
            text = plain.read(name).decode().replace("<v></v>", "<v/>").replace(" />", "/>")
            for old, new in dict(edits).items():
                text = text.replace(old, new)
            edited.writestr(name, text)


def explained(name, options=""):
    printed = run(f"{EXPLAIN.format(name)} {options}").stdout
    return pd.read_csv(io.StringIO(printed)).fillna({"message": ""})


def test_only_a_needed_formula_with_no_stored_value_makes_its_row_invalid():
    lines = [
        ["income", "debt", "remark"],
        [60, "=25*2"],
        [60, "=5*9"],
        [60, "=T(1)"],
        [60, 30, "=A5"],
        [None, None, "=A6"],
        [60, True],
        [60, 30, "", "slipped"],
    ]
    edits = {
        "<f>5*9</f><v/>": "<f>5*9</f><v>45</v>",
        "><f>T(1)</f>": ' t="str"><f>T(1)</f>',
    }
    save_book(lines, edits=edits)
    found = explained("in.xlsx")
    assert found["score_before"].fillna(-1).tolist() == [-1, 15, 60, 30, -1, 30]
    assert "debt is a formula with no stored value, in cell B2" in found["message"][0]
    assert found["message"][4] == "debt is True, not a number."
    assert "Line 8 has cells past the header's end" in found["message"][5]
    Path("problem.toml").write_text(PROBLEM.format(data="in.xlsx"))
    assert "no stored value, in cell B2" in refusal(EXPLAIN.format("train.csv"))


@pytest.mark.parametrize(
    ("flag", "status"), [('fullCalcOnLoad="1"', "invalid"), ("", "already_met")]
)
def test_a_stored_zero_counts_only_if_the_workbook_was_calculated(flag, status):
    edits = {"</f><v/>": "</f><v>0</v>", 'fullCalcOnLoad="1"': flag}
    save_book([["income", "debt"], [60, "=A2-60"]], edits=edits)
    assert explained("in.xlsx")["status"].tolist() == [status]


def rate_problem(low, high):
    data = pd.DataFrame({"rate": np.linspace(low, high, 60).round(4)})
    target = rc.Target(at_most=(low + high) / 2)
    return rc.Problem(lambda rows: rows["rate"], data, target=target, features=["rate"])


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0, 60, [35, 7, 0.5, 0]),
        (0, 1, [0.35, 0.07, 0.005, 0]),
        (0.2, 0.9, [0.35, 0.07, None, 0]),  # 0.5% may be a monthly rate in points
        (0, 8, [0.35, None, None, 0]),
        (900, 12_000, [None, None, None, 0]),
    ],
)
def test_a_percentage_is_read_on_the_scale_of_the_training_data(low, high, expected):
    Path("in.csv").write_text('rate\n35%\n7 %\n"0,5%"\n0%\n')
    formats = dict.fromkeys(["A2", "A3", "A4", "A5"], "0.0%")
    save_book([["rate"], [0.35], [0.07], [0.005], [0]], formats)
    problem = rate_problem(low, high)
    for name in ("in.csv", "in.xlsx"):
        found = read_all(Source(Path(name)), ColumnParser(problem, None, None))
        values = [None if isinstance(cell, str) else cell for cell in found.rows["rate"]]
        assert values == expected
        doubted = [row for row, note in found.notes.items() if "% may be" in note]
        assert doubted == [row for row, value in enumerate(expected) if value is None]
        as_stored = name == "in.xlsx" and expected[0] == 0.35
        read = [row for row, value in enumerate(expected) if value]
        assert [row for row, note in found.notes.items() if "read as" in note] == (
            [] if as_stored else read
        )


def test_how_a_percentage_was_read_is_in_the_output_and_the_record():
    save_book([["income", "debt"], [60, 0.35], [60, 35]], {"B2": "0%", "B3": '0"%"'})
    found = explained("in.xlsx", "--records r.jsonl")
    assert found["score_before"].tolist() == [25, 25]
    assert found["message"].str.contains("debt is '35%', read as 35").tolist() == [True, False]
    record = json.loads(Path("r.jsonl").read_text().splitlines()[0])
    assert record["message"] == found["message"][0]
    run("verify problem.toml r.jsonl")
    with pytest.raises(rc.FileError, match=r"read as 35 .* a plain number on that scale"):
        pasted_applicant(rc.read_problem("problem.toml"), "income\tdebt\n60\t35%")


def test_percent_text_in_training_data_is_refused_with_its_cause():
    rows = pd.read_csv("train.csv").dropna()
    rows.assign(debt=[f"{debt + 35:g}%" for debt in rows["debt"]]).to_csv("train.csv", index=False)
    told = refusal(EXPLAIN.format("train.csv"))
    assert "line 2: debt is '35%', which the model may have seen as 35 or 0.35" in told


def save_parts(parts):
    for name, columns in parts.items():
        path = Path("year=1999", "book", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(columns).to_parquet(path)
    return Path("year=1999", "book")


def test_a_folder_is_read_as_pyarrow_reads_it():
    book = save_parts(
        {
            "term=36/region=a%2Fb/0.parquet": {"income": [60, 61], "debt": [1.0, 2.0]},
            "term=36/region=c/deep/000000_0": {"debt": [3.0], "income": [62], "extra": [1]},
            "term=60/region=__HIVE_DEFAULT_PARTITION__/0.pq": {"income": [63]},
            "_temporary/0.parquet": {"income": [0], "debt": [0.0]},
            "term=36/region=c/.0.parquet": {"income": [0], "debt": [0.0]},
        }
    )
    (book / "_SUCCESS").touch()
    found = read_whole(Source(book), Wanted(["income", "debt", "term"]))
    expected = pyarrow.dataset.dataset(book, partitioning="hive").to_table().to_pandas()
    assert len(expected) == 4
    assert found.cells.to_json() == expected.to_json()
    assert found.cells["term"].dtype.kind == "i"
    messages = explained(book)["message"]
    assert messages.str.contains("no column debt").tolist() == [False, False, False, True]


def test_ids_that_parquet_holds_only_as_a_range_are_read():
    rows = pd.DataFrame({"income": range(5)}, pd.RangeIndex(100, 110, 2, name="Loan ID"))
    rows.to_parquet("in.parquet")
    blocks = read_blocks(Source(Path("in.parquet")), Wanted(["income", "loan id"]), size=3)
    assert [block.cells["loan id"].tolist() for block in blocks] == [[100, 102, 104], [106, 108]]
    # A model of unnamed columns must not be given a column that nobody asked for.
    assert list(read_whole(Source(Path("in.parquet")), Wanted()).cells) == ["income"]


def test_each_file_of_a_folder_has_its_own_ids():
    Path("book").mkdir()
    for part, ids in enumerate([pd.RangeIndex(1, 3), pd.Index([9, 4]), pd.RangeIndex(20, 22)]):
        pd.DataFrame({"income": [60, 61]}, ids.rename("id")).to_parquet(f"book/{part}.parquet")
    found = read_whole(Source(Path("book")), Wanted(["income", "id"]))
    assert found.cells["id"].tolist() == [1, 2, 9, 4, 20, 21]


def test_an_audit_counts_odd_cells_and_quotes_none():
    rows = pd.read_csv("train.csv").assign(branch=["north", "south"] * 30).astype(object)
    rows.loc[3, "debt"] = "37.5%"
    rows.to_csv("in.csv", index=False)
    told = run("audit problem.toml in.csv --by branch --method greedy").stderr
    assert "Rows with odd cells, such as percentages: 1." in told
    assert "37.5" not in told


def test_a_stray_file_in_a_folder_is_named():
    book = save_parts({"0.parquet": {"income": [60], "debt": [1]}})
    (book / "notes.txt").write_text("Exported on Monday.")
    assert "notes.txt is not a Parquet file" in refusal(EXPLAIN.format(book))
