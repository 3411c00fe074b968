import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recourse as rc
from recourse.app.tables.applicants import ColumnParser, read_all, read_applicants
from recourse.app.tables.blocks import Source
from recourse.app.tables.numbers import readings
from recourse.app.tables.text import open_text

CLEAN = pd.DataFrame(
    {
        "id": ["007", "=1+1", "NA"],
        "amount": [1_250, 12_000, 900],
        "rate": [0.25, 1_234.5, np.nan],
        "region": ["NA", "none", "Côte d\u2019Or"],
        "flag": [True, False, True],
    }
)
CSV = CLEAN.to_csv(index=False)
GERMAN = (
    "id;amount;rate;region;flag\n007;1.250;0,25;NA;TRUE\n"
    "=1+1;12.000;1.234,5;none;no\nNA;900;;Côte d\u2019Or;yes\n"
)


@pytest.fixture(scope="module")
def problem():
    data = pd.concat([CLEAN.drop(columns="id")] * 10)
    return rc.Problem(
        lambda rows: rows["amount"], data, target=rc.Target(at_least=0), features=["amount"]
    )


@pytest.fixture
def read(problem, tmp_path):
    def reading(content, name="rows.csv", **answers):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_all(
            Source(tmp_path / name, **answers), ColumnParser(problem, "id", answers.get("decimal"))
        )

    return reading


def assert_clean(found):
    assert not found.faults
    assert found.rows.index.tolist() == CLEAN["id"].tolist()
    for name in CLEAN.columns[1:]:
        assert found.rows[name].tolist() == pytest.approx(CLEAN[name].tolist(), nan_ok=True)


def book(*sheets):
    made = openpyxl.Workbook()
    for lines in sheets:
        sheet = made.create_sheet()
        for line in lines:
            sheet.append(line)
        for cell in (cell for row in sheet.rows for cell in row):
            cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type
            cell.number_format = "000" if cell.value == 7 else "General"
    made.save(content := io.BytesIO())
    return content.getvalue()


SHEET = [
    ["Declined"],
    [],
    list(CLEAN),
    *CLEAN.replace("007", 7).to_numpy(object, na_value=None).tolist(),
]
FORMS = {
    "plain.csv": CSV,
    "bom.CSV": CSV.encode("utf-8-sig"),
    "windows.csv": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode.txt": GERMAN.replace(";", "\t").encode("utf-16"),
    "big-endian.txt": f"\ufeff{CSV}".encode("utf-16-be"),
    "mac.csv": CSV.replace("\n", "\r"),
    "title.csv": f'Declined; in "May", by amount\n\nsep=;\n{GERMAN};;;;\n  \n',
    "stray.csv": CSV.replace("amount", " Amount ").replace("none", " NONE").replace("NA,T", "na,T"),
    "thousands.csv": CSV.replace("1250", '"$1,250"')
    .replace("1234.5", '"1,234.5"')
    .replace("12000", "12\u00a0000"),
    "joined.csv": CSV.replace("\n=", "\n" + ",".join(CLEAN) + "\n="),
    "index.csv": CLEAN.to_csv(na_rep="n/a"),
    "spaces.data": CLEAN.to_csv(sep=" ", index=False, na_rep="?"),
    "rows.tsv.gz": gzip.compress(CLEAN.to_csv(sep="\t", index=False).encode()),
    "rows.jsonl": CLEAN.to_json(orient="records", lines=True)
    .replace('"rate":null,', "")
    .replace('"id"', '"ID"', 1),
    "rows.parquet": CLEAN.astype({"region": "category"}).set_index("id").to_parquet(),
    "rows.xlsx": book([["Notes"]], SHEET),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(name, read):
    assert_clean(read(FORMS[name], name))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", None, "no file"),
        ("a.csv", "", "is empty"),
        ("a.csv", CSV.partition("\n")[2], "no header"),
        (
            "a.csv",
            CSV.replace("amount", "amuont"),
            "lacks the column 'amount'. Did you mean 'amuont'",
        ),
        ("a.csv", CSV.replace("flag", "flag,rate"), "two columns named 'rate'"),
        ("a.csv", CSV.replace("none", '"none'), "line 3: a quotation mark"),
        (
            "a.csv",
            "id;amount;rate;region;flag\n1;900;1.234;NA;no",
            "line 2: rate is '1.234', which may be 1.234 or 1234",
        ),
        ("a.csv", "id,amount,rate,region,flag\n1,1.250,1,NA,no", "may be 1.25 or 1250"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "damaged"),
        ("a.csv.gz", gzip.compress(bytes(3 << 20)), "line past the limit"),
        ("a.jsonl", '{"id": 1}\n[1]', "line 2"),
        ("a.parquet", CSV, "damaged"),
        ("a.xlsx", book(SHEET, SHEET), "sheet option"),
        ("a.xls", "", "Save it as"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_names_the_cause(name, content, message, read):
    with pytest.raises(rc.FileError, match=message):
        read(content, name)


def test_options_settle_what_is_open(read):
    text = "id;amount;rate;region;flag\n1;1.250;1.234;NA;no"
    assert read(text, decimal=",").rows["rate"].tolist() == [1_234]
    assert read(text, decimal=".").rows["rate"].tolist() == [1.234]
    assert read(text.replace("1.234", "1")).rows["amount"].tolist() == [
        1_250
    ]  # it is a whole number
    assert_clean(read(book(SHEET[:-1], SHEET), "a.xlsx", sheet="Sheet2"))


def test_a_bad_line_is_a_fault_of_its_own(read):
    found = read(CSV + "8,1,250,0.2,NA,True\n9,100\n10,35%,1,EU,True\nTotal,14150,,,\n")
    assert found.faults == {
        3: "Line 5 has 6 fields, and the header 5.",
        4: "Line 6 has 2 fields, and the header 5.",
        6: "Line 8 is a row of totals.",
    }
    assert found.rows.loc["10", "amount"] == "35%"
    assert found.rows.loc["10", "region"] == "EU"


def test_blocks_read_like_the_whole(problem, read, tmp_path):
    whole = read(GERMAN + "4;2.500;1.250;NA;no\n")
    blocks = read_applicants(Source(tmp_path / "rows.csv"), ColumnParser(problem, "id", None), 2)
    pd.testing.assert_frame_equal(
        pd.concat(b.rows for b in blocks)[["amount", "rate"]],
        whole.rows[["amount", "rate"]],
        check_index_type=False,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_a_file_decides_its_encoding(encoding, tmp_path):
    text = "a,b\n" * (2**19 - 1) + "a,bé" + "é,ü\n"  # in UTF-8, é lies across two blocks
    (tmp_path / "a.csv").write_text(text, encoding)
    with open_text(tmp_path / "a.csv") as file:
        assert file.read()[-9:] == text[-9:]


@given(
    st.text("abc 019,;\néüßñÅ€£\u2019ç", min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_western_text_comes_back(tmp_path_factory, cells, encoding):
    path, text = tmp_path_factory.getbasetemp() / "any.csv", f"name,amount\n{cells}\n"
    path.write_text(text, encoding)
    with open_text(path) as file:
        assert file.read() == text


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_written_number_is_among_its_readings(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert readings(text) == {marks[1]: cents / 100}


def test_a_workbook_that_unpacks_past_the_limit_is_refused_unread(read):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("sheet.xml", "")
        archive.infolist()[0].file_size = 2**31
    with pytest.raises(rc.FileError, match="limit of 1,024 MB"):
        read(content.getvalue(), "a.xlsx")
