"""`recourse fit`."""

from pathlib import Path

import recourse

from ...errors import SettingError
from ...problem.meter import check_max_calls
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
    max_calls: int | None,
    train_calls: int | None,
    start: Path | None,
    device: str,
    allow_pickle: bool,
) -> None:
    if train_calls is not None and method not in ("ppo", "pdqn"):
        raise SettingError(f"--train-calls is for ppo and pdqn. {method} learns no stand-in.")
    check_max_calls(max_calls)
    saved = Output(output, Kind.AGENT)
    # `start` is no input here, since fine-tuning an agent in place is ordinary.
    with claimed([saved], inputs=problem_inputs(path)):
        problem = opened(path, allow_pickle).problem
        tell(problem.describe().splitlines())
        if start is None:
            agent = make(method, steps=steps, seed=seed, train_calls=train_calls, device=device)
            agent.fit(problem)
        else:
            agent = recourse.fine_tune(
                start, problem, steps=steps, train_calls=train_calls, device=device
            )
        agent.max_calls = max_calls or agent.max_calls
        if agent.max_calls and problem.over_time:
            tell(["With actions, max_calls holds for act alone, and explain refuses this agent."])
        agent.save(saved.draft)
        publish([saved])
    tell([f"Trained {agent.name} in {agent.fit_seconds:.0f} s, and wrote {output}."])
