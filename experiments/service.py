"""Load on `recourse serve`, beside the rate that treecf's one-row call allows."""

import http.client
import itertools
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pandas as pd

import recourse as rc

from lending import case
from on_disk import RECOURSE, as_json, lay_out, serving
from rivals import TreeCF
from runner import options, show


def client(port, bodies, expected, seconds, first):
    """Ask one applicant after another, and check each answer against that applicant's own."""
    line, lines, end = http.client.HTTPConnection("127.0.0.1", port), [], time.monotonic() + seconds
    for i in itertools.islice(itertools.cycle(range(len(bodies))), first, None):
        if (began := time.monotonic()) > end:
            return lines
        line.request("POST", "/explain", bodies[i], {"Content-Type": "application/json"})
        reply = line.getresponse()
        answer, failed = json.loads(reply.read()), reply.status != 200
        lines.append((time.monotonic() - began, failed, not failed and gist(answer) != expected[i]))


def gist(answer):
    steps = [step["text"] for plan in answer["plans"] for step in plan["steps"]]
    return answer["id"], round(answer["score"], 9), [r["code"] for r in answer["reasons"]], steps


def load(port, bodies, expected, clients, seconds):
    with ThreadPoolExecutor(clients) as pool:
        firsts = range(0, 61 * clients, 61)
        runs = pool.map(lambda first: client(port, bodies, expected, seconds, first), firsts)
        waits, failed, mixed = np.concatenate(list(runs)).T
    return {
        "Clients": clients,
        "Requests a second": round(len(waits) / seconds),
        "Median, ms": round(1e3 * np.median(waits)),
        "99th pct., ms": round(1e3 * np.quantile(waits, 0.99)),
        "Errors": int(failed.sum()),
        "Wrong answers": int(mixed.sum()),
    }


def rival_rate(problem, rows):
    (rival := TreeCF()).fit(problem)
    began = time.perf_counter()
    for row in range(len(rows)):
        rival.explain(rows[row : row + 1])
    return len(rows) / (time.perf_counter() - began)


def main():
    settings = options(__doc__, case="heloc-lgbm", seconds=60)
    own, folder = case(settings.case, settings.data), settings.out / "service" / settings.case
    lay_out(own.problem, folder)
    if not (folder / "agent.rc").exists():
        subprocess.run([*RECOURSE, "fit", "problem.toml", "--allow-pickle"], cwd=folder, check=True)
    rows = own.denied[:1_000].reset_index(drop=True)
    agent = rc.load(
        folder / "agent.rc", rc.read_problem(folder / "problem.toml", allow_pickle=True)
    )
    expected = list(map(gist, rc.Desk(agent).decide(rows).entries()))
    bodies = [
        json.dumps({"id": i, "applicant": row}).encode() for i, row in enumerate(as_json(rows))
    ]
    with serving(folder, "--agent", "agent.rc") as port:
        runs = ((1, settings.seconds / 6), (16, settings.seconds))
        show(settings.case, pd.DataFrame(load(port, bodies, expected, *run) for run in runs))
    if find_spec("treecf"):
        print(f"\ntreecf, one row at a time: {rival_rate(own.problem, rows[:200]):.0f} a second")


if __name__ == "__main__":
    main()
