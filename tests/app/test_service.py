import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2 as httpx
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from starlette.testclient import TestClient

import recourse as rc
from lender import applicants, lay_out, lay_out_actions, refusal
from recourse.app.problem_file import open_setup
from recourse.app.service.api import make_app
from recourse.app.service.guard import MOST_BYTES, Access
from recourse.testing.loans import denied_loans, loan_model, loan_problem, loans

TOKEN = "a-long-enough-secret"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
LABEL = "<b>Debt</b>"
ROWS = (
    denied_loans(loan_model("forest"), 40)
    .astype(object)
    .where(lambda rows: rows.notna(), None)
    .to_dict("records")
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    lay_out(path := tmp_path_factory.mktemp("service"), f'[labels]\ndebt = "{LABEL}"')
    return path


@pytest.fixture(scope="module")
def address(folder):
    command = [
        sys.executable,
        "-m",
        "recourse",
        "serve",
        "problem.toml",
        "--method",
        "greedy",
        "--port",
        "0",
    ]
    settings = {"cwd": folder, "env": os.environ | {"RECOURSE_TOKEN": TOKEN}, "text": True}
    with subprocess.Popen(
        command, stderr=subprocess.STDOUT, stdout=subprocess.PIPE, **settings
    ) as server:
        try:
            yield re.search(r"(http://127\.0\.0\.1:\d+)/", server.stdout.readline())[1]
        finally:
            server.terminate()
        assert set(server.stdout.read().splitlines()) <= {
            "WARNING:  Invalid HTTP request received."
        }


@pytest.fixture(scope="module")
def client(address):
    with httpx.Client(base_url=address, headers=HEADERS, timeout=60, trust_env=False) as own:
        yield own


@pytest.mark.long
def test_clients_at_once_each_get_their_own_answer(client, folder):
    desk = rc.Desk(
        rc.Greedy().fit(rc.read_problem(folder / "problem.toml")),
        wording=rc.Wording(labels={"debt": LABEL}),
    )
    asked = [
        {"applicant": row, "id": i, "n_plans": 1 + i % 2, "freeze": ["debt"] * (i % 3 == 0)}
        for i, row in enumerate(ROWS)
    ]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda body: client.post("/explain", json=body).json(), asked))
    for body, answer in zip(asked, answers, strict=True):
        [alone] = desk.decide(body["applicant"], body["n_plans"], body["freeze"]).entries()
        assert answer == alone | {"id": body["id"]}


def test_a_bad_applicant_in_a_batch_is_invalid_and_alone_is_refused(client):
    bad = [ROWS[0] | {"debt": "lots"}, {"debt": 1}, ROWS[0] | {"housing": "tent"}]
    answers = client.post("/explain/batch", json={"applicants": [*bad, ROWS[0]]}).json()
    assert [answer["status"] for answer in answers] == ["invalid"] * 3 + ["found"]
    assert [answer["message"].split()[0] for answer in answers[:3]] == [
        "debt:",
        "income:",
        "housing",
    ]
    assert client.post("/explain", json={"applicant": bad[0]}).json() == {
        "detail": "applicant.debt: Input should be a valid number."
    }
    assert client.post("/explain/batch", json={"applicants": []}).json() == []
    assert client.post("/explain/batch", json={"applicants": [{}] * 1_001}).status_code == 422


def test_the_schema_is_drawn_from_the_problem(client):
    shapes = client.get("/openapi.json").json()["components"]["schemas"]
    assert set(shapes["Applicant"]["required"]) == set(ROWS[0])
    assert set(shapes["Applicant"]["properties"]["savings"]["enum"]) == {
        "none",
        "little",
        "some",
        "plenty",
        None,
    }


def test_the_token_and_the_host_are_checked(client):
    stranger = {"Authorization": "Bearer wrong"}
    statuses = {
        path: client.get(path, headers=stranger).status_code
        for path in ("/health", "/", "/problem", "/openapi.json")
    }
    assert list(statuses.values()) == [200, 200, 401, 401]
    hosts = {
        "localhost:1": 200,
        "[::1]:80": 200,
        "evil.example": 400,
        "localhost.evil.example": 400,
        "10.0.0.1": 400,
    }
    assert {
        host: client.get("/health", headers={"Host": host}).status_code for host in hosts
    } == hosts


def test_a_large_request_is_refused_before_it_is_read(client, address):
    with socket.create_connection(("127.0.0.1", httpx.URL(address).port), 10) as line:
        head = f"POST /explain HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        line.sendall(f"{head}Content-Length: {MOST_BYTES + 1}\r\n\r\n".encode())
        assert line.recv(12) == b"HTTP/1.1 413"
    assert client.post("/explain", content=iter([b" " * 2**20] * 5)).status_code == 413


def test_another_address_needs_a_token(monkeypatch):
    for token in (None, "short"):
        with pytest.raises(rc.SettingError, match="RECOURSE_TOKEN"):
            Access.at("192.0.2.1", [], token)
    access = Access.at("192.0.2.1", ["Loans.example"], TOKEN)
    assert [access.knows(host) for host in ("loans.example:80", "192.0.2.1", "other.example")] == [
        True,
        True,
        False,
    ]


def test_a_busy_port_is_named(address):
    assert "Cannot listen" in refusal(f"serve problem.toml --port {httpx.URL(address).port}")


def test_a_failure_logs_nothing_of_the_applicant(caplog):
    class Fragile(rc.Greedy):
        def propose(self, query):
            if (query.source["debt"] == 4_321).any():
                raise ValueError("debt is 4321")
            return super().propose(query)

    app = make_app(rc.Desk(Fragile().fit(loan_problem("forest"))), Access())
    with TestClient(app, "http://localhost") as local:
        answer = local.post("/explain", json={"applicant": ROWS[0] | {"debt": 4_321}})
        assert local.post("/explain", json={"applicant": ROWS[0]}).status_code == 200
    assert answer.status_code == 500
    assert "ValueError" in caplog.text
    assert "4321" not in caplog.text + answer.text


@pytest.mark.long
def test_schemathesis_finds_no_server_error(address, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [
        shutil.which("schemathesis", path=os.path.dirname(sys.executable)),
        "run",
        f"{address}/openapi.json",
    ]
    options = ["-H", f"Authorization: Bearer {TOKEN}", "-c", checks, "-n", "20", "--seed", "0"]
    result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@contextmanager
def browser_page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_the_page_shows_a_plan_with_actions_and_takes_a_state(tmp_path):
    lay_out_actions(tmp_path)
    setup = open_setup(tmp_path / "problem.toml", allow_pickle=False)
    app = make_app(setup.desk(rc.Auto().fit(setup.problem)), Access.at("127.0.0.1", [], None))
    with TestClient(app, base_url="http://127.0.0.1") as own, browser_page() as page:

        def answer(route, request):
            response = own.request(
                request.method, request.url, content=request.post_data, headers=request.headers
            )
            route.fulfill(body=response.content, content_type=response.headers["content-type"])

        page.route("**/*", answer)
        page.goto("http://127.0.0.1/")
        page.fill("#paste", applicants().iloc[[3]].to_csv(index=False))
        plan = page.locator(".plan")
        expect(plan).to_contain_text("approve today at about 4 in 10")
        expect(plan).to_contain_text("Put 500 aside (4 times, 4 months in all)")
        expect(plan).to_contain_text("Pay off <b>2,000</b>")
        page.get_by_placeholder("0 if left empty").fill("1500")
        page.click("#decide")
        expect(plan).to_contain_text("Put 500 aside (1 month)")


def test_a_loan_officer_pastes_an_applicant_and_rules_out_a_change(address, client):
    row = applicants(40).dropna().query("debt > 4000 and late < 2").head(1)
    expected = client.post(
        "/explain",
        json={"applicant": json.loads(row.iloc[0].to_json()), "n_plans": 3, "ranges": True},
    ).json()
    with browser_page() as page:
        asked, faults = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", faults.append)
        page.goto(address)
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_text("Open").click()
        page.get_by_label("Paste an applicant").fill(row.to_csv(sep="\t", index=False))
        expect(page.locator("#verdict")).to_have_text("Denied")
        expect(page.locator("#reasons li")).to_contain_text(
            [r["text"] for r in expected["reasons"]]
        )
        expect(page.locator(".plan li")).to_have_text(
            [s["text"] for p in expected["plans"] for s in p["steps"]]
        )
        expect(page.locator("#plans")).to_contain_text(LABEL)
        page.locator("#frozen").get_by_label(LABEL).check()
        expect(page.locator("#plans")).not_to_contain_text(LABEL)
        page.locator("#fields").get_by_label("age").fill("30")
        expect(page.locator("#decision")).to_be_hidden()  # an answer never outlives its applicant
        assert page.locator("b").count() == 0
    assert not faults
    assert all(url.startswith(address) for url in asked)


def test_dates_bands_and_rare_levels():
    rows = loans(60)[0][["debt"]].assign(since=pd.date_range("2000", periods=60, freq="YS"))
    rows = rows.assign(band=pd.cut(rows["debt"], 2), job=["Dr Roe", *["clerk"] * 59])

    def model(rows):
        return rows["since"].dt.year + 100 * rows["band"].cat.codes - rows["debt"]

    problem = rc.Problem(model, rows, target=rc.Target(at_least=0), features=["debt"])
    good = {"debt": 10, "since": "2020-01-01", "band": str(rows["band"].max()), "job": "clerk"}
    with TestClient(
        make_app(rc.Desk(rc.Greedy().fit(problem), top=0), Access()), "http://localhost"
    ) as local:
        batch = {"applicants": [good, good | {"since": "soon"}, None]}
        assert [a["score"] for a in local.post("/explain/batch", json=batch).json()] == [
            2_110,
            None,
            None,
        ]
        assert "Roe" not in local.get("/problem").text + local.get("/openapi.json").text
