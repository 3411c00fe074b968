"""`recourse fit`."""

from pathlib import Path

import recourse

from ..options import make
from ..output_kinds import Kind
from ..outputs import Output, claimed, publish
from .shared import opened, problem_inputs, tell


def run(
    path: Path,
    output: Path,
    method: str,
    steps: int | None,
    seed: int,
    start: Path | None,
    device: str,
    allow_pickle: bool,
) -> None:
    saved = Output(output, Kind.AGENT)
    # `start` is no input here, since fine-tuning an agent in place is ordinary.
    with claimed([saved], inputs=problem_inputs(path)):
        problem = opened(path, allow_pickle).problem
        tell(problem.describe().splitlines())
        if start is None:
            agent = make(method, steps=steps, seed=seed, device=device).fit(problem)
        else:
            agent = recourse.fine_tune(start, problem, steps=steps, device=device)
        agent.save(saved.draft)
        publish([saved])
    tell([f"Trained {agent.name} in {agent.fit_seconds:.0f} s, and wrote {output}."])
