"""Stalled clients, signals, a failing model, and what the service's schema lets through."""

import asyncio
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pandas as pd
import pytest
from starlette.testclient import TestClient

import recourse as rc
from recourse.app.service.api import make_app
from recourse.app.service.guard import Access, Guard
from recourse.app.service.server import make_server

HEAD = b"POST /explain HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
SLOW_MODEL = """
import sys, time

def score(rows):
    if (rows["debt"] == 41.5).any():
        print("busy", file=sys.stderr, flush=True)
        time.sleep(600)
    return rows["debt"]
"""


async def slow_answer(scope, receive, send):
    if scope["type"] == "http":
        await asyncio.sleep(0.4 if scope["path"] == "/slow" else 0)
        await send({"type": "http.response.start", "status": 204, "headers": []})
        await send({"type": "http.response.body"})


@pytest.fixture
def line(monkeypatch):
    """A connection to a server of this test's own, whose time limits are short."""
    monkeypatch.setattr("recourse.app.service.server.LONGEST_HEADERS", 0.3)
    monkeypatch.setattr("recourse.app.service.guard.LONGEST_PAUSE", 0.3)
    monkeypatch.setattr("recourse.app.service.guard.LONGEST_UPLOAD", 0.5)
    server = make_server(Guard(slow_answer, Access()))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with socket.create_connection(listener.getsockname(), timeout=4) as connection:
                yield connection
        finally:
            server.should_exit = True
            thread.join()


def until_closed(line):
    received = b""
    with suppress(ConnectionResetError):
        while piece := line.recv(4_096):
            received += piece
    return received


@pytest.mark.parametrize(
    ("sent", "answer"),
    [(b"", b""), (HEAD, b""), (HEAD + b"Content-Length: 9\r\n\r\n{", b"HTTP/1.1 408")],
    ids=["nothing", "headers", "body"],
)
def test_a_stalled_request_loses_its_connection(sent, answer, line):
    line.sendall(sent)
    assert until_closed(line)[:12] == answer


@pytest.mark.parametrize("start", [HEAD + b"X: ", HEAD + b"Content-Length: 999\r\n\r\n"])
def test_a_byte_now_and_then_does_not_keep_a_connection(start, line):
    def trickle():
        for _ in range(80):
            line.sendall(b"1")
            time.sleep(0.05)

    line.sendall(start)
    with pytest.raises(ConnectionError):
        trickle()


def test_a_slow_answer_is_no_stall_but_the_next_request_may_be(line):
    line.sendall(b"GET /slow HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert line.recv(4_096).startswith(b"HTTP/1.1 204")
    line.sendall(HEAD)
    assert until_closed(line) == b""


def test_sigterm_stops_the_service_despite_a_long_call_and_a_stalled_client(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_MODEL)
    pd.DataFrame({"debt": range(60)}).to_csv(tmp_path / "train.csv", index=False)
    (tmp_path / "p.toml").write_text(
        'model = "slow:score"\ndata = "train.csv"\n[target]\nat_most = 30\n[features.debt]'
    )
    program = "import recourse.app.service.server as s; s.GRACE = 0.3; import recourse.__main__"
    command = [sys.executable, "-c", program, "serve", "p.toml", "--method=greedy", "--port=0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = ("127.0.0.1", int(server.stderr.readline().split(":")[2].split("/")[0]))
            with (
                socket.create_connection(address, 20) as stalled,
                socket.create_connection(address, 20) as waiting,
            ):
                stalled.sendall(HEAD + b"Content-Length: 9\r\n\r\n{")
                body = b'{"applicant": {"debt": 41.5}}'
                waiting.sendall(HEAD + b"Content-Length: %d\r\n\r\n" % len(body) + body)
                assert server.stderr.readline() == "busy\n"
                server.send_signal(signal.SIGTERM)
                assert server.wait(8) == 0
                assert waiting.recv(12) == b"HTTP/1.1 503"
            assert "Traceback" not in server.stderr.read()
        finally:
            server.kill()


def test_the_service_takes_what_the_library_takes_and_blames_nobody_for_the_model():
    data = pd.DataFrame({"debt": range(60), "owner": [0, 1] * 30, "plan": ["a", "b"] * 30})
    data["note"] = [f"note {i}" for i in range(60)]
    outage = []

    def model(rows):
        if outage:
            raise ConnectionError("no answer")
        return rows["debt"] - rows["owner"] + (rows["plan"] == "b")

    problem = rc.Problem(model, data, target=rc.Target(at_most=30), features=["debt", "plan"])
    desk = rc.Desk(rc.Greedy().fit(problem), top=0)
    usual = {"debt": 40, "owner": 1, "plan": "a", "note": "x"}
    with TestClient(make_app(desk, Access()), "http://localhost") as client:
        for odd in ({"debt": "40"}, {"owner": True}, {"plan": "c"}, {"note": "x" * 2_000}):
            answer = client.post("/explain", json={"applicant": usual | odd}).json()
            assert answer | {"id": 0} == desk.decide(usual | odd).entries()[0]
        outage.append(True)
        assert client.post("/explain/batch", json={"applicants": [usual]}).status_code == 503
        outage.clear()
        assert client.post("/explain", json={"applicant": usual}).json()["score"] == 39
