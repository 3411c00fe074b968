"""`rc.Remote`, against a service that the tests start on loopback."""

import logging
import pickle
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import recourse as rc
from helpers import quick_ppo
from lender import FEATURES, lay_out, refusal, run
from recourse.testing.loans import loan_model, loans
from recourse.testing.toys import grid
from scoring_server import TOKEN, serving

COLUMNS = ["income", "debt", "housing"]
DATA = grid(income=range(20, 80, 5), debt=range(0, 30, 3), housing=["own", "rent"], sex=["f", "m"])
ROWS = DATA.query("income - debt < 40").iloc[::37]


def margin(rows):
    return rows["income"] - rows["debt"] + 5 * (rows["housing"] == "own")


def problem_on(model, data=DATA):
    target = rc.Target(at_least=50)
    return rc.Problem(model, data, target=target, features=COLUMNS, protected=["sex"])


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses between tries, which no test sits through."""
    waits = []
    monkeypatch.setattr("recourse.models.remote.sleep", waits.append)
    return waits


@pytest.fixture
def service():
    with serving(margin) as service:
        yield service


def status(code, *headers):
    return lambda handler, reply: handler.send({"error": TOKEN}, code, headers)


def rewritten(change):
    return lambda handler, reply: handler.send({"scores": change(reply["scores"])})


def silent(handler, reply):
    handler.server.service.closed.wait()


def hung_up(handler, reply):
    handler.connection.close()


def trickling(handler, reply):
    handler.send_response(200)
    handler.end_headers()
    while not handler.server.service.closed.wait(0.02):
        handler.wfile.write(b" ")


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas])
def test_plans_are_those_of_the_same_model_as_a_function(service, table):
    remote = rc.Remote(service.url, columns=COLUMNS, batch_rows=50)
    plans = rc.Greedy().fit(problem_on(remote, table(DATA))).explain(table(ROWS))
    expected = rc.Greedy().fit(problem_on(margin)).explain(ROWS)
    assert set(plans.summary["status"]) == {"found"}
    assert plans.summary["cost"].tolist() == expected.summary["cost"].tolist()
    assert max(map(len, service.requests)) == 50
    assert {tuple(row["values"]) for rows in service.requests for row in rows} == {tuple(COLUMNS)}


def test_cells_arrive_as_they_are():
    rows = pd.DataFrame(
        {
            "amount": [0.1 + 0.2, np.nan],
            "count": pd.array([2**53 + 1, None], "Int64"),
            "level": pd.Categorical(["ä", None]),
            "flag": [True, False],
        },
        index=[7, 7],
    )
    with serving(lambda rows: [1.5, None]) as service:
        np.testing.assert_equal(rc.Remote(service.url, columns=list(rows))(rows), [1.5, np.nan])
    assert [list(row["values"].values()) for row in service.requests[0]] == [
        [0.1 + 0.2, 2**53 + 1, "ä", True],
        [None, None, None, False],
    ]


@pytest.mark.parametrize("fault", [status(503), status(429), hung_up, silent, trickling])
def test_a_passing_fault_is_tried_again_but_not_for_ever(service, fault, waits):
    remote = rc.Remote(service.url, columns=COLUMNS, timeout=0.3, retries=1)
    service.faults = [fault] * 5
    with pytest.raises(rc.ServiceError, match="on try 2"):
        remote(ROWS)
    assert (len(service.requests), waits) == (2, [0.25])
    service.faults = [fault]
    remote.retries = 10  # so that a slow machine may miss the timeout too
    assert remote(ROWS).tolist() == margin(ROWS).tolist()


def test_a_request_to_wait_is_heeded_up_to_a_limit(service, waits):
    remote = rc.Remote(service.url, columns=COLUMNS)
    service.faults = [status(429, ("Retry-After", 7)), status(429, ("Retry-After", 3_600))]
    with pytest.raises(rc.ServiceError, match="429 Too Many Requests"):
        remote(ROWS)
    assert waits == [7]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (rewritten(lambda lines: lines[1:]), "gave 2 scores for 3 rows"),
        (rewritten(lambda lines: [lines[0], *lines[:2]]), "other ids"),
        (rewritten(lambda lines: [line | {"id": line["id"] + 1} for line in lines]), "other ids"),
        (rewritten(lambda lines: [line | {"score": "high"} for line in lines]), "in the form"),
        (rewritten(lambda lines: [line["score"] for line in lines]), "in the form"),
        (rewritten(lambda lines: "x" * 10**6), "over 262,144 bytes"),
        (lambda handler, reply: handler.send(b"<html>"), "JSON"),
        (status(307, ("Location", "/v2")), "no redirect"),
        (status(404), "404 Not Found"),
    ],
)
def test_a_reply_that_cannot_be_used_is_an_error_at_once(service, fault, words):
    service.faults = [fault]
    with pytest.raises(rc.ServiceError, match=words):
        rc.Remote(service.url, columns=COLUMNS)(ROWS[:3])
    assert len(service.requests) == 1


def test_a_row_that_the_service_refuses_is_invalid_alone(service):
    def picky(rows):
        if (rows["debt"] == 4).any():
            raise ValueError
        return margin(rows)

    method = rc.Greedy().fit(problem_on(rc.Remote(service.url, columns=COLUMNS)))
    service.score = picky
    summary = method.explain(ROWS[:3].assign(debt=[6, 4, 9])).summary
    assert summary["status"].tolist() == ["found", "invalid", "found"]


@pytest.mark.long
def test_an_outage_at_any_time_is_blamed_on_neither_rows_nor_files(service, tmp_path):
    def work():
        remote = rc.Remote(service.url, columns=COLUMNS, retries=0)
        rc.load(tmp_path / "agent.rc", problem_on(remote)).explain(ROWS[:2])

    agent = quick_ppo().fit(problem_on(rc.Remote(service.url, columns=COLUMNS)))
    agent.save(tmp_path / "agent.rc")
    service.requests.clear()
    work()
    for good in range(len(service.requests)):
        service.requests.clear()
        service.faults = [rewritten(list)] * good + [status(503)] * 99
        with pytest.raises(rc.ServiceError, match="503 Service Unavailable"):
            work()
        assert len(service.requests) == good + 1


def test_the_token_is_sent_and_is_nowhere_else(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with serving(margin, needs_token=True) as service:
        remote = rc.Remote(f"{service.url}?v=2", columns=COLUMNS, token_env="VENDOR")
        told = []
        for token, words in [("", "not set"), (f"{TOKEN}x", "401"), (f"{TOKEN}\nx", "character")]:
            monkeypatch.setenv("VENDOR", token)
            with pytest.raises(rc.ServiceError, match=words) as caught:
                remote(ROWS)
            told += traceback.format_exception(caught.value)
        monkeypatch.setenv("VENDOR", f"{TOKEN}\n")
        assert remote(ROWS).tolist() == margin(ROWS).tolist()
        pickled = pickle.dumps(remote)
        assert pickle.loads(pickled)(ROWS).tolist() == margin(ROWS).tolist()
    assert TOKEN not in f"{told}{caplog.text}{remote!r}{pickled}"
    assert "v=2" not in f"{told}{remote!r}"


def test_a_subclass_reads_another_form_of_reply(service):
    class Vendor(rc.Remote):
        def scores(self, reply, count):
            return reply["risk"]

    remote = Vendor(service.url, columns=COLUMNS)
    service.faults = [lambda handler, reply: handler.send({"risk": [3, None]})]
    np.testing.assert_equal(remote(ROWS[:2]), [3, np.nan])
    with pytest.raises(rc.ServiceError, match="raised KeyError"):
        remote(ROWS[:2])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"url": "scores.example.com"}, "https://"),
        ({"url": None}, "https://"),
        ({"url": "https://me:word@scores.example.com"}, "no password"),
        ({"url": "http://scores.example.com", "token_env": "VENDOR"}, "only over https"),
        ({"token_env": TOKEN}, "name of an environment variable.$"),
        ({"columns": "income"}, "columns"),
        ({"columns": None}, "columns"),
        ({"columns": ["debt", "debt"]}, "each once"),
        ({"timeout": 0}, "timeout"),
        ({"retries": 11}, "retries"),
        ({"batch_rows": 0}, "batch_rows"),
    ],
)
def test_a_wrong_setting_is_named(settings, words):
    with pytest.raises(rc.SettingError, match=words):
        rc.Remote(**{"url": "https://scores.example.com", "columns": COLUMNS} | settings)


@pytest.mark.long
def test_a_service_in_the_problem_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VENDOR", TOKEN)
    lay_out(tmp_path, family="logit")
    model = loan_model("logit")
    names = list(loans()[0])
    with serving(lambda rows: model.predict_proba(rows)[:, 1], needs_token=True) as service:
        init = f"init {service.url} train.csv -o remote.toml --id id --label 1 --at-least 0.7"
        assert "inputs" in refusal(init)
        init += "".join(f" --inputs {name}" for name in names)
        assert "token_env" in refusal(init)
        run(f"{init} --token-env VENDOR")
        head = Path("remote.toml").read_text().partition("\n[features")[0]
        Path("remote.toml").write_text(head + FEATURES)
        run("explain remote.toml rows.csv -o remote.csv --records records.jsonl")
        run("verify remote.toml records.jsonl")
    run("explain problem.toml rows.csv -o local.csv")
    remote, local = (pd.read_csv(f"{name}.csv") for name in ("remote", "local"))
    np.testing.assert_allclose(remote["score_before"], local["score_before"])
    assert remote["cost"].sum() == pytest.approx(local["cost"].sum(), rel=0.05)
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.glob("*.*"))
    assert "could not be reached" in refusal("explain remote.toml rows.csv")


def test_an_outage_does_not_settle_how_a_level_is_spelled(service, tmp_path):
    DATA.assign(flag=["true", "false"] * (len(DATA) // 2)).to_csv(
        tmp_path / "data.csv", index=False
    )
    init = f"init {service.url} {tmp_path}/data.csv -o {tmp_path}/problem.toml --at-least 50"
    service.faults = [status(404)]
    assert "404" in refusal(init + "".join(f" --inputs {name}" for name in [*COLUMNS, "flag"]))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas])
def test_whole_numbers_stay_whole_beside_a_gap(table):
    rows = pd.DataFrame({"count": [2, np.nan], "key": pd.array([2**53 + 1, None], "Int64")})
    with serving(lambda rows: [0, 0]) as service:
        rc.Remote(service.url, columns=list(rows))(table(rows))
    assert repr(service.requests[0][0]["values"]) == "{'count': 2, 'key': 9007199254740993}"
