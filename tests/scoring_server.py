"""A scoring service on loopback, which a test can make misbehave."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd

TOKEN = "s3cret-token"


@dataclass
class Service:
    """Each request first takes one of the `faults`: a function of the handler and the reply."""

    score: object
    needs_token: bool = False
    faults: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    url: str = ""
    closed: threading.Event = field(default_factory=threading.Event)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        service = self.server.service
        rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["rows"]
        service.requests.append(rows)
        given = self.headers["Authorization"]
        if service.needs_token and given != f"Bearer {TOKEN}":
            return self.send({"error": f"{given} is wrong"}, status=401)
        try:
            scores = service.score(pd.DataFrame([row["values"] for row in rows]))
        except ValueError:
            return self.send({"error": f"cannot score {rows}"}, status=422)
        lines = [
            {"id": row["id"], "score": None if pd.isna(score) else float(score)}
            for row, score in zip(rows, scores, strict=True)
        ]
        answer = service.faults.pop(0) if service.faults else Handler.send
        with suppress(ConnectionError):  # the client may have given up
            answer(self, {"scores": lines[::-1]})  # never in the order of the request

    def send(self, reply, status=200, headers=()):
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(score, **settings):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.service = Service(score, url=f"http://127.0.0.1:{server.server_port}/v1", **settings)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.service
        finally:
            server.service.closed.set()
            server.shutdown()
