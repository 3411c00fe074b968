"""`recourse fit`."""

from __future__ import annotations

from pathlib import Path

import recourse

from ...files import check_replaceable
from ..choices import make
from .shared import opened, tell


def run(
    path: Path, output: Path, method: str, steps: int | None, seed: int, start: Path | None,
    device: str, allow_pickle: bool,
) -> None:  # fmt: skip
    check_replaceable(output)
    problem = opened(path, allow_pickle, [output]).problem
    tell(problem.describe().splitlines())
    if start is None:
        agent = make(method, steps=steps, seed=seed, device=device).fit(problem)
    else:
        agent = recourse.fine_tune(start, problem, steps=steps, device=device)
    agent.save(output)
    tell([f"Trained {agent.name} in {agent.fit_seconds:.0f} s, and wrote {output}."])
