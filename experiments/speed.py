"""Time every feature and every interface, on models and data that nothing was tuned on."""

import http.client
import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import polars

import recourse as rc
from recourse.envs import RecourseEnv, RecourseVectorEnv

from on_disk import RECOURSE, as_json, lay_out, serving
from runner import options, run_all, show, steps_a_second, timed
from unseen import MODELS, denied, unseen

SIZES = (1, 1_000, 100_000)
FEWEST_ROWS = {"+ audit": 5}  # it refuses fewer
BRIEF = {"steps": 4_096, "progress": False}  # training changes an agent's speed little


def features(problem):
    """Yield each feature's name, and a function of the rows."""
    yield "model", problem.model.predict_proba
    for method in (rc.PPO(**BRIEF), rc.PDQN(**BRIEF), rc.Prototype(), rc.Auto()):
        yield type(method).__name__, method.fit(problem).explain
    greedy = rc.Greedy().fit(problem)
    desk, plain = rc.Desk(greedy), rc.Desk(greedy, top=0)
    yield "Greedy", greedy.explain
    yield "+ reasons", lambda rows: desk.decide(rows).table
    yield "+ ranges", lambda rows: plain.decide(rows).entries(ranges=True)
    yield "+ verify", lambda rows: rc.verify(problem, plain.decide(rows).records())
    yield (
        "+ evaluate",
        partial(rc.evaluate, problem, {"": greedy}, metrics=[], singles=0, progress=False),
    )
    yield "+ audit", partial(rc.audit, problem, by="c4", method=greedy, proofs=0)
    yield "CF-SHAP", rc.CounterfactualSHAP().fit(problem).explain


def at_sizes(work, rows, sizes, seconds, fewest=1):
    """Time each size, or as many of its rows as `seconds` allow."""
    work(rows[:fewest])
    one = min(timed(work, rows[i : i + fewest]) for i in range(3))
    count, spent, times = 32, timed(work, rows[:32]), {1: (fewest, one)}
    for size in sizes[1:]:
        each = max(spent - one, spent / 10) / count
        wanted = int(min(size, (seconds if size > 1_000 else seconds / 8) / each))
        if wanted > count:
            count, spent = wanted, timed(work, rows[:wanted])
        times[size] = count, spent
    return " / ".join(f"{written(1e3 * t / n)}{'*' * (n < size)}" for size, (n, t) in times.items())


def written(value):
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def time_features(large, seconds, model, width):
    problem, sizes = unseen(model, width)(), SIZES[: 3 if f"{model}-{width}" in large else 2]
    rows = denied(problem, sizes[-1])
    return [
        {"feature": name, "ms": at_sizes(work, rows, sizes, seconds, FEWEST_ROWS.get(name, 1))}
        for name, work in features(problem)
    ]


def time_interfaces(seconds, model, width):
    problem = unseen(model, width)()
    rows, agent = denied(problem, SIZES[-1]), rc.PPO(**BRIEF).fit(problem)
    desk, measure = rc.Desk(agent), partial(at_sizes, sizes=SIZES, seconds=seconds)
    times = {
        "pandas": measure(lambda part: desk.decide(part).table, rows),
        "polars": measure(lambda part: desk.decide(part).table, polars.from_pandas(rows)),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lay_out(problem, folder, independent=[] if model == "rules" else ["ratio"])
        subprocess.run(
            [*RECOURSE, "fit", "problem.toml", "--steps", "4096", "--allow-pickle"],
            cwd=folder,
            check=True,
            capture_output=True,
        )
        with serving(folder, "--agent", "agent.rc") as port:
            times["HTTP"] = measure(partial(post, port), as_json(rows))
        each = float(times["pandas"].split("/")[-1].strip("* ")) / 1e3
        counts = [min(size, int(seconds / each)) for size in SIZES]
        times["command line"] = " / ".join(
            f"{written(1e3 * command(folder, rows[:n]) / n)}{'*' * (n < size)}"
            for n, size in zip(counts, SIZES, strict=True)
        )
        times["first call, s"] = written(
            command(folder, rows[:1], NUMBA_CACHE_DIR=str(folder / "new"))
        )
    rates = (
        steps_a_second(RecourseEnv(problem), 1, 1),
        steps_a_second(RecourseVectorEnv(problem, 1_000), 1_000, 1),
    )
    times["environment"] = " / ".join(written(1e3 / rate) for rate in rates)
    return [{"feature": name, "ms": cell} for name, cell in times.items()]


def post(port, applicants):
    line = http.client.HTTPConnection("127.0.0.1", port)
    for first in range(0, len(applicants), 500):
        body = json.dumps({"applicants": applicants[first : first + 500]}).encode()
        line.request("POST", "/explain/batch", body, {"Content-Type": "application/json"})
        if (reply := line.getresponse()).status != 200:
            raise SystemExit(reply.read())
        json.loads(reply.read())


def command(folder, rows, **variables):
    rows.to_csv(folder / "rows.csv", index=False)
    line = [
        "explain",
        "problem.toml",
        "rows.csv",
        "--agent",
        "agent.rc",
        "-o",
        "plans.csv",
        "--allow-pickle",
    ]
    settings = {"cwd": folder, "env": os.environ | variables, "capture_output": True}
    return timed(subprocess.run, [*RECOURSE, *line], check=True, **settings)


def main():
    settings = options(
        __doc__,
        models=list(MODELS),
        widths=["10", "200"],
        large=["rules-10", "xgboost-10", "rules-200"],
        seconds=15,
    )
    os.environ |= {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "NUMBA")}
    jobs = [{"model": m, "width": int(w)} for w in settings.widths for m in settings.models]
    large = [job for job in jobs if f"{job['model']}-{job['width']}" in settings.large]
    for title, work, own in (
        ("features", partial(time_features, settings.large, settings.seconds), jobs),
        ("interfaces", partial(time_interfaces, settings.seconds), large),
    ):
        results = run_all(work, own, settings.out / title)
        for width, lines in results.groupby("width") if own else ():
            table = pd.DataFrame(
                {
                    m: dict(zip(g["feature"], g["ms"], strict=True))
                    for m, g in lines.groupby("model", sort=False)
                }
            )
            show(f"{title}, {width} columns: ms a row", table.rename_axis("").reset_index())


if __name__ == "__main__":
    main()
