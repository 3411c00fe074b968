import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import Mock

import cloudpickle
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client

import recourse as rc
from helpers import quick_ppo
from lender import applicants, lay_out, refusal, run
from recourse.app.output_kinds import Kind
from recourse.app.outputs import Output, claimed
from recourse.testing.loans import loan_model, loan_problem, loans

EXPLAIN = "explain problem.toml rows --method greedy"
SMALL_BLOCKS = "import recourse; recourse.Method.chunk_rows = 50; import recourse.__main__"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("recourse.plans.method._FEWEST_ROWS", 5)
    monkeypatch.setattr("recourse.Method.chunk_rows", 50)


@pytest.mark.parametrize(("make", "family"), [(quick_ppo, "mlp"), (rc.TreeSearch, "forest")])
def test_chunks_on_threads_give_what_one_batch_does(make, family, request):
    method, rows = make().fit(loan_problem(family)), loans(130, seed=3)[0].astype({"debt": object})
    rows.loc[70, "debt"] = "much"
    limits = {"freeze": rows[["late"]] > 1, "bounds": {"income": (None, rows["income"] + 9)}}
    expected = method.explain(rows, 2, **limits, n_jobs=1)
    request.getfixturevalue("small_chunks")
    for n_jobs in (1, 3):
        found = method.explain(rows, 2, **limits, n_jobs=n_jobs)
        for table in ("summary", "steps", "all_counterfactuals"):
            pd.testing.assert_frame_equal(getattr(found, table), getattr(expected, table))


def test_a_black_box_is_called_from_other_threads_only_on_request(small_chunks, monkeypatch):
    monkeypatch.setattr("recourse.threads._all_cores", lambda: 4)
    callers = set()

    def model(rows):
        callers.add(threading.current_thread())
        return loan_model("logit").predict_proba(rows)[:, 1]

    method = rc.Greedy().fit(loan_problem(model=model, target=rc.Target(at_least=0.7)))
    method.explain(loans(20)[0])
    assert callers == {threading.current_thread()}
    method.explain(loans(20)[0], n_jobs=2)
    assert len(callers) > 1
    with pytest.raises(rc.SettingError, match="n_jobs must be"):
        method.explain(loans(20)[0], n_jobs=0)


@pytest.fixture
def folder(tmp_path, monkeypatch, small_chunks):
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path, '[notice]\nacknowledge_protected = ["sex"]')
    (tmp_path / "rows").mkdir()
    rows = applicants(1_200)
    for i, first in enumerate(range(0, len(rows), 100)):
        rows[first : first + 100].to_parquet(f"rows/part.{i}.parquet")
    run(f"{EXPLAIN} -o expected.csv -j 1")
    assert pd.read_csv("expected.csv", dtype=str)["id"].tolist() == rows["id"].tolist()
    return tmp_path


def wait_for_blocks(count, alive):
    while len(list(Path().glob(".*.parts/*/*.tally"))) < count:
        assert alive()
        time.sleep(0.005)


@pytest.mark.long
def test_a_job_that_is_killed_goes_on_with_no_row_lost_or_doubled(folder):
    line = f"{EXPLAIN} -o p.csv --records r.jsonl"
    with subprocess.Popen([sys.executable, "-c", SMALL_BLOCKS, *line.split()]) as job:
        wait_for_blocks(3, lambda: job.poll() is None)
        job.kill()
    assert not Path("p.csv").exists()
    assert "rows from an earlier run" in run(line).stderr
    assert Path("p.csv").read_bytes() == Path("expected.csv").read_bytes()
    ids = [json.loads(record)["id"] for record in Path("r.jsonl").read_text().splitlines()]
    assert ids == applicants(1_200)["id"].tolist()
    assert not list(folder.glob(".*"))


@pytest.mark.long
def test_blocks_are_not_taken_up_once_the_input_has_changed(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("recourse.app.job._write", Mock(side_effect=KeyboardInterrupt))
        run(f"{EXPLAIN} -o p.csv", code=130)
    applicants(100).assign(debt=0).to_parquet("rows/part.0.parquet")
    assert "earlier run" not in run(f"{EXPLAIN} -o p.csv").stderr
    assert not pd.read_csv("p.csv")["plan"][:100].str.contains("debt").any()
    with claimed([Output(folder / "p.csv", Kind.PLANS)], inputs=[]):
        assert "Another run" in refusal(f"{EXPLAIN} -o p.csv")


@contextmanager
def started(*arguments):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        where = ["--scheduler-file", str(tmp_path / "scheduler.json")]
        stack.enter_context(
            started("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0", *where)
        )
        options = [
            "worker",
            "--no-nanny",
            "--nthreads",
            "1",
            "--dashboard-address",
            "127.0.0.1:0",
            *where,
        ]
        workers = [stack.enter_context(started(*options)) for _ in range(2)]
        client = stack.enter_context(Client(scheduler_file=where[1], timeout=60))
        client.wait_for_workers(2, 60)
        yield client, workers


@pytest.mark.long
def test_a_cluster_gives_the_one_process_output_even_if_a_worker_is_killed(folder, cluster):
    (client, workers), line = cluster, f"{EXPLAIN} --scheduler {cluster[0].scheduler.address}"
    run(f"{line} -o both.csv")
    assert Path("both.csv").read_bytes() == Path("expected.csv").read_bytes()
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    method, rows = rc.Greedy().fit(loan_problem("forest")), loans(90, seed=3)[0]
    lazy = method.explain(dd.from_pandas(rows, npartitions=6), 2, ["late"])
    pd.testing.assert_frame_equal(lazy.compute(), method.explain(rows, 2, ["late"]).to_frame())

    def kill_midway():
        wait_for_blocks(3, lambda: not Path("one.csv").exists())
        workers[0].kill()

    (killer := threading.Thread(target=kill_midway)).start()
    run(f"{line} -o one.csv")
    killer.join()
    assert workers[0].wait(10) != 0
    assert Path("one.csv").read_bytes() == Path("expected.csv").read_bytes()


def test_a_dask_frame_gives_one_with_the_method_in_its_graph_once():
    method, rows = rc.Greedy().fit(loan_problem()), loans(40, seed=3)[0].set_axis(range(100, 140))
    lazy = method.explain(
        parts := dd.from_pandas(rows, npartitions=4), bounds={"debt": (900, None)}
    )
    found, plans = lazy.compute(), method.explain(rows, bounds={"debt": (900, None)})
    pd.testing.assert_frame_equal(found, plans.to_frame())
    label, changes = plans.counterfactuals.index[0], found["changes"]
    assert {**rows.loc[label], **json.loads(changes[label])[0]} == {
        **plans.counterfactuals.loc[label]
    }
    held = [b"LogisticRegression" in cloudpickle.dumps(t) for t in lazy.optimize().dask.values()]
    assert sum(held) == 1
    for settings in ({"freeze": rows[["debt"]] > 1}, {"bounds": {"debt": (rows["debt"], None)}}):
        with pytest.raises(rc.SettingError, match="the same for all rows"):
            method.explain(parts, **settings)


PAST_LIMITS = """
import gzip, resource, sys
import numpy as np, pandas as pd
import recourse as rc
from recourse.app.tables.text import open_text
from pathlib import Path

def problem(width=2, features=None, **settings):
    data = pd.DataFrame(np.arange(9.0)[:, None] + np.zeros(width)).add_prefix("c")
    settings |= {"features": features or ["c0"], "target": rc.Target(at_least=5)}
    return rc.Problem(lambda rows: rows["c0"], data, **settings)

Path("bomb.csv.gz").write_bytes(gzip.compress(b"\\n" * 2**24) * 640)
with open("huge.rc", "wb") as file:
    file.truncate(2**33)
many = rc.Ordinal(range(900))
cases = [
    lambda: problem(50_000),
    lambda: problem(2_000, [f"c{i}" for i in range(2_000)]),
    lambda: problem(features={"c0": rc.Ordinal(range(10**5))}),
    lambda: problem(features={"c0": rc.Categorical(range(10**5))}),
    lambda: problem(30, {f"c{i}": many for i in range(30)}),
    lambda: problem(rules=["c0 < 9"] * 10**5),
    lambda: problem(rules=["c0 < 9" + " " * 10**7 + "+ 1"]),
    lambda: problem(rules=["c0 < 9" + "+1" * 999]),
    lambda: problem(rules=["c0 < " + "(" * 99 + "9" + ")" * 99]),
    lambda: open_text(Path("bomb.csv.gz")),
    lambda: rc.load("huge.rc", None),
]
problem(), rc.load
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
for case in cases:
    try:
        case()
        print("accepted")
    except rc.RecourseError as error:
        print(str(error)[-120:])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory is Linux's")
@pytest.mark.long
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path):
    said = subprocess.check_output([sys.executable, "-c", PAST_LIMITS], cwd=tmp_path, text=True)
    assert [line for line in said.splitlines() if "limit of" not in line] == []
    assert len(said.splitlines()) == 11
