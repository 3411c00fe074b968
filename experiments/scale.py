"""Whole portfolios: growth through the command line, cores, the vector environment and a GPU."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd

import recourse as rc
from recourse.envs import RecourseEnv, RecourseVectorEnv

from lending import case
from on_disk import RECOURSE, lay_out
from runner import options, show, steps_a_second, timed

# A child's peak memory starts from its parent's, so a small process must be the parent.
WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def many(own, count):
    return own.denied.sample(count, replace=True, random_state=0).reset_index(drop=True)


def command(folder, *arguments):
    """Return the seconds and the peak megabytes of one command."""
    line = [sys.executable, "-S", "-c", WATCHER, *RECOURSE, *arguments]
    began = time.perf_counter()
    peak = subprocess.check_output(line, cwd=folder, stderr=subprocess.DEVNULL)
    return time.perf_counter() - began, int(peak) / 1_024


def explained(folder, name, *more):
    output = f"plans.{name.rpartition('.')[2]}"
    return command(
        folder, "explain", "problem.toml", name, "--agent", "agent.rc", "-o", output, *more
    )


def growth(own, folder, agent):
    """Approved rows need no search, so they show how reading and writing alone grow."""
    for rows, kind in (("denied", "csv"), ("approved", "parquet")):
        small, large = (explained(folder, f"{count}.{kind}") for count in (100_000, 1_000_000))
        yield {
            "File": f"{kind}, all {rows}",
            "100,000 rows": f"{small[0]:.0f} s, {small[1]:.0f} MB",
            "1,000,000 rows": f"{large[0]:.0f} s, {large[1]:.0f} MB",
            "Ratios": f"{large[0] / small[0]:.1f}, {large[1] / small[1]:.2f}",
        }


def ratio(name, first, second, rounds):
    """Take turns, because a machine's speed drifts."""
    times = np.array([(first(), second()) for _ in range(rounds)])
    (a, b), ratios = np.median(times, axis=0), times[:, 0] / times[:, 1]
    spread = f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
    return {"Compared": name, "Seconds": f"{a:.1f}, {b:.1f}", "Ratio": spread}


def cores(own, folder, agent):
    for method, count in ((agent, 60_000), (rc.TreeSearch().fit(agent.problem), 12_000)):
        method.explain((rows := many(own, count))[:50])
        one, two = (lambda n=n, m=method, r=rows: timed(m.explain, r, n_jobs=n) for n in (1, 2))
        yield ratio(f"{method.name}, {count:,} rows: one core, two", one, two, 3)


def overhead(own, folder, agent):
    agent.explain((rows := many(own, 100_000))[:50])
    yield ratio(
        "100,000 rows: the command, with start-up and reasons; `explain` in Python",
        lambda: explained(folder, "100000.csv")[0],
        lambda: timed(lambda: agent.explain(rows).summary),
        3,
    )


def environment(own, folder, agent):
    single = steps_a_second(RecourseEnv(own.problem), 1)
    for count in (256, 1_024):
        rate = steps_a_second(RecourseVectorEnv(own.problem, count), count)
        yield {
            "Episodes": count,
            "Steps a second": f"{rate:,.0f}",
            "Over one": f"{rate / single:.0f}x",
        }


def accelerator(data, device):
    """Train and answer on the CPU, and then on the device."""
    own = case("heloc-mlp", data)
    rows = many(own, 20_000)
    for where in ("cpu", device):
        rc.PPO(device=where, steps=1).fit(own.problem).explain(rows[:50])  # compiles the kernels
        agent = rc.PPO(device=where, patience=None)
        training = timed(agent.fit, own.problem)
        cost = agent.explain(rows[:2_000]).summary["cost"]
        yield {
            "Device": where,
            "Training, s": f"{training:.0f}",
            "Rows a second": f"{len(rows) / timed(agent.explain, rows):,.0f}",
            "Valid": f"{cost.notna().mean():.1%}",
            "Mean cost": f"{cost.mean():.3f}",
        }


PARTS = {part.__name__: part for part in (growth, cores, overhead, environment)}


def main():
    settings = options(__doc__, parts=list(PARTS), device="cpu")
    if settings.device != "cpu":
        show("heloc-mlp", pd.DataFrame(accelerator(settings.data, settings.device)))
        return
    own, folder = case("heloc-lgbm", settings.data), settings.out / "scale"
    if not (folder / "agent.rc").exists():
        lay_out(own.problem, folder)
        approved = own.train[own.problem.model.predict_proba(own.train)[:, 1] >= own.lender.cut_off]
        for count in (100_000, 1_000_000):
            many(own, count).to_csv(folder / f"{count}.csv", index=False)
            approved.sample(count, replace=True, random_state=0).to_parquet(
                folder / f"{count}.parquet", index=False
            )
        command(folder, "fit", "problem.toml")
    agent = rc.load(folder / "agent.rc", own.problem.model)
    for part in settings.parts:
        show(part, pd.DataFrame(PARTS[part](own, folder, agent)))


if __name__ == "__main__":
    main()
