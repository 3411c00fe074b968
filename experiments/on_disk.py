"""A problem as the files that the command line takes, and the commands on them."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager

import joblib

RECOURSE = [sys.executable, "-m", "recourse"]


def lay_out(problem, folder, model=None, independent=()):
    """Write `problem.toml` and what it names. `model` may name a function as module:name."""
    folder.mkdir(parents=True, exist_ok=True)
    problem.data.to_parquet(folder / "train.parquet", index=False)
    if model is None and hasattr(problem.model, "booster_"):
        problem.model.booster_.save_model(folder / (model := "model.txt"))
    elif model is None:
        joblib.dump(problem.model, folder / (model := "model.joblib"))
    stated = problem.spec
    top = {"model": model, "data": "train.parquet", "rules": stated.rules}
    top["independent"] = list(independent)
    tables = {"": top | {"max_changes": stated.max_changes}, "target": vars(stated.target)}
    tables |= {"derived": dict(stated.derived)}
    tables |= {f"features.{json.dumps(f.name)}": _limits(f) for f in stated.features}
    lines = []
    for name, table in tables.items():
        lines += [f"[{name}]"] * bool(name)
        lines += [
            f"{key} = {json.dumps(value)}" for key, value in table.items() if value is not None
        ]
    (folder / "problem.toml").write_text("\n".join(lines))


def _limits(feature):
    if feature.kind != "numeric":
        return {"kind": feature.kind}
    own = {name: getattr(feature, name) for name in ("direction", "step", "scale")}
    return own | {"bounds": [feature.low, feature.high]}


@contextmanager
def serving(folder, *options):
    """Give the port of `recourse serve`, on loopback."""
    command = [*RECOURSE, "serve", "problem.toml", "--allow-pickle", "--port", "0", *options]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = server.stderr.readline()
            if not (address := re.search(r"http://127.0.0.1:(\d+)", line)):
                raise SystemExit(line)
            yield int(address[1])
        finally:
            server.terminate()


def as_json(rows):
    return rows.astype(object).where(rows.notna(), None).to_dict("records")
