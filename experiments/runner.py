"""What the experiments share: options, and a loop that picks up where it was stopped."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track
from scipy import stats
from threadpoolctl import threadpool_limits

from recourse.threads import using


def options(description, **more):
    """Each of `more` is an option's default; a list takes several values."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--data", default="results/data", help="where data is read or downloaded")
    parser.add_argument("--out", type=Path, default="results", help="where results are kept")
    for name, default in more.items():
        many = {"nargs": "+"} if isinstance(default, list) else {"type": type(default)}
        parser.add_argument(f"--{name}", default=default, help=" ", **many)
    return parser.parse_args()


def run_all(work, jobs, folder):
    """Call `work(**job)`, on one thread, for each job that has no result in `folder` yet.

    `work` returns a list of records. All of them come back as one table, with their jobs' keys.
    """
    folder.mkdir(parents=True, exist_ok=True)
    records = []
    for job in track(jobs, folder.name, console=Console(stderr=True)):
        path = folder / f"{'_'.join(map(str, job.values()))}.json".replace(" ", "-")
        if not path.exists():
            with threadpool_limits(1), using(1):
                text = pd.DataFrame(work(**job)).to_json(orient="records")
            path.with_suffix(".part").write_text(text)
            path.with_suffix(".part").replace(path)
        for record in json.loads(path.read_text()):
            records.append(job | {key: value for key, value in record.items() if value is not None})
    return pd.DataFrame(records)


def margin(values):
    """Half the width of the 95% interval of the mean, by Student's t."""
    return stats.t.ppf(0.975, len(values) - 1) * values.sem()


def with_margin(values, digits=3):
    return f"{values.mean():.{digits}f} ± {margin(values):.{digits}f}"


def show(title, table):
    """Print a table as Markdown."""
    lines = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy(object).tolist()]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n")


def timed(work, *arguments, **settings):
    began = time.perf_counter()
    work(*arguments, **settings)
    return time.perf_counter() - began


def steps_a_second(env, count, seconds=2):
    """Take random legal actions in a single environment or a vector of `count`."""
    rng, (_, info) = np.random.default_rng(0), env.reset(seed=0)
    steps = spent = 0
    while spent < seconds:
        mask = info["action_mask"]
        action, began = np.argmax(mask * rng.random(mask.shape), axis=-1), time.perf_counter()
        *_, ended, cut, info = env.step(action)
        if mask.ndim == 1 and (ended or cut):
            _, info = env.reset()
        steps, spent = steps + count, spent + time.perf_counter() - began
    return steps / spent
